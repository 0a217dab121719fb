//! Runs the patterns that `mlir.rewrite` describes.

use mlir_core::{
    Attribute, Context, GreedyOptions, InsertionPoint, OpId, Patterns, PdlFunctions, PdlValue,
    RegionSimplification, Strictness, Type, ValueId,
};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{BaseContext, Ctx, Turns};
use crate::gil::{self, Few};
use crate::ir::{OpView, Operation, OperationBase, Value};
use crate::uniqued;

type Functions = Vec<(String, Py<PyAny>)>;

/// The fields of a `GreedyRewriteConfig`, whose enums are `IntEnum`s.
#[derive(FromPyObject)]
pub struct Config {
    max_iterations: i64,
    max_num_rewrites: i64,
    use_top_down_traversal: bool,
    enable_folding: bool,
    enable_constant_cse: bool,
    strictness: u8,
    region_simplification_level: u8,
}

impl From<Config> for GreedyOptions {
    fn from(config: Config) -> Self {
        let mut options = Self::default();
        // A negative number means no limit.
        options.max_iterations = config.max_iterations.try_into().ok();
        options.max_rewrites = config.max_num_rewrites.try_into().ok();
        options.top_down = config.use_top_down_traversal;
        options.fold = config.enable_folding;
        options.cse_constants = config.enable_constant_cse;
        options.strictness = match config.strictness {
            0 => Strictness::AnyOp,
            1 => Strictness::ExistingAndNewOps,
            _ => Strictness::ExistingOps,
        };
        options.region_simplification = match config.region_simplification_level {
            0 => RegionSimplification::Disabled,
            1 => RegionSimplification::Normal,
            _ => RegionSimplification::Aggressive,
        };
        options
    }
}

fn to_python<'py>(context: &Ctx<'py>, value: &PdlValue) -> PyResult<Any<'py>> {
    let list = |items: PyResult<Vec<_>>| Ok(PyList::new(context.py(), items?)?.into_any());
    match value {
        PdlValue::Attribute(attribute) => uniqued::wrap(context, *attribute),
        PdlValue::Op(op) => Operation::wrap(context, *op).map(Bound::into_any),
        PdlValue::Type(ty) => uniqued::wrap(context, *ty),
        PdlValue::Types(types) => {
            list(types.iter().map(|ty| uniqued::wrap(context, *ty)).collect())
        }
        PdlValue::Value(value) => Value::wrap(context, *value),
        PdlValue::Values(values) => list(
            values
                .iter()
                .map(|value| Value::wrap(context, *value))
                .collect(),
        ),
        #[allow(unreachable_patterns, reason = "the enum may grow")]
        _ => Ok(context.py().None().into_bound(context.py())),
    }
}

fn from_python(given: &Any<'_>) -> PyResult<PdlValue> {
    <ValueId as Argument>::extract(given)
        .map(PdlValue::Value)
        .or_else(|_| <OpId as Argument>::extract(given).map(PdlValue::Op))
        .or_else(|_| <Type as Argument>::extract(given).map(PdlValue::Type))
        .or_else(|_| <Attribute as Argument>::extract(given).map(PdlValue::Attribute))
        .or_else(|_| {
            <Few<ValueId> as Argument>::extract(given).map(|all| PdlValue::Values(all.into_vec()))
        })
        .or_else(|_| {
            <Few<Type> as Argument>::extract(given).map(|all| PdlValue::Types(all.into_vec()))
        })
        .map_err(|_| gil::wrong_type("a Value, Operation, Type or Attribute", given))
}

/// Calls `function(root, values)`, which gives its results, or `None` if it fails.
fn call_native(
    owner: &Py<BaseContext>,
    ctx: &mut Context,
    function: &Py<PyAny>,
    root: Option<OpId>,
    values: &[PdlValue],
) -> mlir_core::Result<Option<Vec<PdlValue>>> {
    BaseContext::lend(owner, ctx, |context| {
        let root = root
            .map(|root| Operation::wrap(context, root))
            .transpose()?;
        let values = values
            .iter()
            .map(|value| to_python(context, value))
            .collect::<PyResult<Vec<_>>>()?;
        let results = function.bind(context.py()).call1((root, values))?;
        (!results.is_none())
            .then(|| gil::each(&results, from_python).map(Few::into_vec))
            .transpose()
    })
}

/// Each pattern is a root's name, a benefit and a function that says whether it rewrote the op.
/// With a `config` this is the greedy driver, and says whether it converged.
#[pyfunction]
pub fn apply_patterns(
    py: Python<'_>,
    op: &OperationBase,
    patterns: Vec<(String, u32, Py<PyAny>)>,
    pdl: Option<(Bound<'_, OperationBase>, Functions, Functions)>,
    config: Option<Config>,
) -> PyResult<bool> {
    let (context, root) = (op.handle()?.context(py), op.handle()?.id);
    let owner = context.as_unbound();
    let pdl = match &pdl {
        Some((module, constraints, rewrites)) => {
            Some((module.get().handle()?.id, constraints, rewrites))
        }
        None => None,
    };
    context.with_detached("Failure while applying patterns", |ctx| {
        let mut set = Patterns::new();
        for (name, benefit, function) in &patterns {
            set.add_with(Some(name), *benefit, move |ctx, op| {
                BaseContext::lend(owner, ctx, |context| {
                    function
                        .bind(context.py())
                        .call1((OpView::wrap(context, op)?,))?
                        .is_truthy()
                })
            });
        }
        if let Some((module, constraints, rewrites)) = pdl {
            let mut functions = PdlFunctions::new();
            for (name, function) in constraints {
                functions = functions.constraint(name, move |ctx, values| {
                    call_native(owner, ctx, function, None, values)
                });
            }
            for (name, function) in rewrites {
                functions = functions.rewrite(name, move |builder, values| {
                    let root = match builder.insertion_point() {
                        InsertionPoint::Before(root) => Some(root),
                        _ => None,
                    };
                    Ok(call_native(owner, builder, function, root, values)?.unwrap_or_default())
                });
            }
            set.add_pdl(ctx, module, functions)?;
        }
        ctx.collect_all();
        match config {
            Some(config) => set.apply_greedily(ctx, root, &config.into()),
            None => set.apply_in_walk(ctx, root).map(|()| true),
        }
    })
}
