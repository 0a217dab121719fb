//! Printing options, and `AsmState`.

use hashbrown::HashMap;
use mlir_core::{Op, OpId, PrintOptions, ValueId, ValueOwner};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::objects::{OperationBase, Value};
use crate::context::Handle;
use crate::gil::GilCell;
use crate::text::Text;

/// The options of printing, under upstream's names.
#[derive(Default)]
pub struct PrintFlags {
    pub large_elements_limit: Option<usize>,
    pub large_resource_limit: Option<usize>,
    pub enable_debug_info: bool,
    pub pretty_debug_info: bool,
    pub print_generic_op_form: bool,
    pub use_local_scope: bool,
    pub use_name_loc_as_prefix: bool,
    pub assume_verified: bool,
    pub skip_regions: bool,
}

impl PrintFlags {
    pub fn options(&self) -> PrintOptions {
        let mut options = PrintOptions::default();
        options.elide_elements_above = self.large_elements_limit;
        options.elide_resources_above = self.large_resource_limit;
        options.locations = self.enable_debug_info;
        options.pretty_locations = self.enable_debug_info && self.pretty_debug_info;
        options.generic = self.print_generic_op_form;
        options.local_scope = self.use_local_scope;
        options.names_from_locations = self.use_name_loc_as_prefix;
        options.assume_verified = self.assume_verified;
        options.skip_regions = self.skip_regions;
        options
    }
}

/// One numbering of the values in an op, for naming many of them.
#[pyclass(frozen, module = "mlir.ir")]
pub struct AsmState {
    top: Handle<OpId>,
    options: PrintOptions,
    /// MLIR's own state cannot outlive an edit, so the names are all taken when one is first wanted.
    names: GilCell<HashMap<ValueId, String>>,
}

impl AsmState {
    pub fn name_of(&self, py: Python<'_>, value: ValueId) -> PyResult<String> {
        let known = |names: &mut HashMap<_, String>| names.get(&value).cloned();
        self.top.with(py, |ctx, _| ctx.value(value).map(drop))?;
        if let Some(name) = self.names.with(py, known) {
            return Ok(name);
        }
        let all = self.top.with(py, |ctx, top| {
            let top = ctx.op(top)?;
            let printer = top.printer(&self.options)?;
            let ops = || std::iter::once(top).chain(top.descendants());
            let arguments = ops()
                .flat_map(Op::regions)
                .flat_map(|region| region.blocks())
                .flat_map(|block| block.arguments());
            let values = ops().flat_map(Op::results).chain(arguments);
            values
                .map(|value| Ok((value.id(), printer.value_name(value)?)))
                .collect()
        })?;
        let name = self.names.with(py, |names| {
            *names = all;
            known(names)
        });
        name.ok_or_else(|| {
            PyValueError::new_err("the value is not inside the AsmState's operation")
        })
    }
}

#[pymethods]
impl AsmState {
    #[new]
    #[pyo3(signature = (value = None, use_local_scope = false, *, op = None))]
    fn new(
        py: Python<'_>,
        value: Option<&Bound<'_, PyAny>>,
        use_local_scope: bool,
        op: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let subject = value.or(op).ok_or_else(|| {
            pyo3::exceptions::PyTypeError::new_err("AsmState takes a value or an operation")
        })?;
        let top = match subject.cast::<Value>() {
            Ok(value) => {
                let value = value.get().handle()?;
                let top = value.with(py, |ctx, id| {
                    let holder = match ctx.value(id)?.owner() {
                        ValueOwner::Result(op, _) => op,
                        ValueOwner::Argument(block, _) => block.owner(),
                    };
                    let mut outwards = std::iter::once(holder).chain(holder.ancestors());
                    let local = outwards.find(|op| use_local_scope && op.is_isolated_from_above());
                    Ok(local.unwrap_or_else(|| holder.root()).id())
                })?;
                Handle::new(value.context(py), top)?
            }
            Err(_) => subject
                .cast::<OperationBase>()?
                .get()
                .handle()?
                .duplicate(py)?,
        };
        let options = PrintFlags {
            use_local_scope,
            ..PrintFlags::default()
        }
        .options();
        Ok(Self {
            top,
            options,
            names: GilCell::default(),
        })
    }

    fn _text_of(&self, py: Python<'_>, op: &OperationBase) -> PyResult<Text> {
        let op = op.handle()?.id;
        self.top.with(py, |ctx, top| {
            ctx.op(top)?
                .printer(&self.options)?
                .op(ctx.op(op)?)
                .map(Text)
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.top.traverse(&visit)
    }
}
