//! Runs the conversions that `mlir.conversion` describes.

use mlir_core::convert::{Conversion, Rewriter, TypeConverter};
use mlir_core::{Builder, Error, InsertionPoint, Result, Type, ValueId};
use pyo3::prelude::*;

use super::hook::Hook;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Ctx, Turns};
use crate::gil::Few;
use crate::ir::{OperationBase, Region, Value};
use crate::uniqued::{self, Part};

/// A converter whose one rule is a function that gives a list of types, or `None`.
fn converter(rule: &Hook) -> TypeConverter<'_> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, _| {
        rule.read((ctx, None), |call, _| {
            let given = call.invoke((uniqued::wrap(call.context, ty)?,))?;
            Ok(<Option<Few<Type>> as Argument>::extract(&given)?.map(Few::into_vec))
        })
    });
    types
}

fn wrap_values<'py>(context: &Ctx<'py>, values: &[ValueId]) -> PyResult<Vec<Any<'py>>> {
    values
        .iter()
        .map(|&value| Value::wrap(context, value))
        .collect()
}

#[pyfunction]
pub fn convert_types<'py>(
    rule: &Any<'py>,
    context: &Ctx<'py>,
    types: &Any<'py>,
) -> PyResult<Any<'py>> {
    let (rule, types): (_, Few<Type>) = (Hook::new(context, rule)?, Argument::extract(types)?);
    let converted = context.with(|ctx| converter(&rule).convert_all(ctx, &types))?;
    Part::from(converted).into_python(context)
}

#[pyfunction]
pub fn has_legal_types(rule: &Any<'_>, op: &OperationBase) -> PyResult<bool> {
    let (py, rule) = (rule.py(), Hook::new(op.handle()?.context(rule.py()), rule)?);
    op.read(py, |op| converter(&rule).is_legal(op))
}

#[pyfunction]
pub fn move_converted(rule: &Any<'_>, source: &Region, to: &Region) -> PyResult<()> {
    let context = source.0.context(rule.py());
    let rule = Hook::new(context, rule)?;
    context.with(|ctx| converter(&rule).move_region(ctx, source.0.id, to.0.id))
}

#[pyfunction]
pub fn replace_converted(rule: &Any<'_>, op: &OperationBase, values: &Any<'_>) -> PyResult<()> {
    let (py, values): (_, Few<ValueId>) = (rule.py(), Argument::extract(values)?);
    let rule = Hook::new(op.handle()?.context(py), rule)?;
    op.handle()?
        .without_garbage(py, |ctx, op| converter(&rule).replace_op(ctx, op, &values))
}

/// Calls `pattern(op, operands)`, which gives `None` or its reason to decline.
fn apply_pattern(pattern: &Hook, rewriter: &mut Rewriter<'_>) -> Result<()> {
    let (op, count) = (rewriter.matched(), rewriter.view()?.operand_count());
    let operands = (0..count).map(|index| rewriter.operand(index));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let reason: Option<String> = pattern.edit(rewriter, |call| {
        let operands = operands
            .iter()
            .map(|values| wrap_values(call.context, values));
        let operands = operands.collect::<PyResult<Vec<_>>>()?;
        call.invoke((call.op(Some(op))?, operands))?.extract()
    })?;
    reason.map_or(Ok(()), |reason| Err(Error::decline(reason)))
}

/// Calls `build(cast, values, types)`, which builds before the cast and gives values or `None`.
fn materialize(
    build: &Hook,
    builder: &mut Builder<'_>,
    (values, types): (&[ValueId], &[Type]),
) -> Result<Option<Vec<ValueId>>> {
    let InsertionPoint::Before(cast) = builder.insertion_point() else {
        return Ok(None);
    };
    build.edit(builder, |call| {
        let types = Part::from(types.to_vec()).into_python(call.context)?;
        let given = call.invoke((
            call.op(Some(cast))?,
            wrap_values(call.context, values)?,
            types,
        ))?;
        Ok(<Option<Few<ValueId>> as Argument>::extract(&given)?.map(Few::into_vec))
    })
}

/// Each step is the name of a method of the Rust conversion or its converter, a name and a function.
#[pyfunction]
pub fn apply_conversion(
    rule: &Any<'_>,
    op: &OperationBase,
    steps: Vec<(String, String, Any<'_>)>,
    is_full: bool,
) -> PyResult<()> {
    let (context, root) = (op.handle()?.context(rule.py()), op.handle()?.id);
    let rule = Hook::new(context, rule)?;
    let steps = (steps.into_iter())
        .map(|(method, name, function)| Ok((method, name, Hook::new(context, &function)?)))
        .collect::<PyResult<Vec<_>>>()?;
    context.with_detached("Failure while converting", |ctx| {
        let mut types = converter(&rule);
        for (.., hook) in steps
            .iter()
            .filter(|(method, ..)| method == "materialization")
        {
            types.materialization(|builder, values, types| {
                materialize(hook, builder, (values, types))
            });
        }
        let mut conversion = Conversion::new(types);
        for (method, name, hook) in &steps {
            match &**method {
                "legal" => conversion.legal(name),
                "illegal" => conversion.illegal(name),
                "legal_if" => conversion.legal_if(name, |op, _| {
                    hook.read((op.context(), Some(op)), |call, op| {
                        call.invoke((call.op(op)?,))?.is_truthy()
                    })
                }),
                "pattern" => conversion.pattern(name, |rewriter| apply_pattern(hook, rewriter)),
                "convert_types_of" => conversion.convert_types_of(name),
                "convert_signatures" => conversion.convert_signatures(),
                _ => continue,
            };
        }
        ctx.collect_all();
        match is_full {
            true => conversion.apply_full(ctx, root),
            false => conversion.apply_partial(ctx, root),
        }
    })
}
