//! Users' dialects and conversions, from the descriptions that `mlir.dialects.ext` and `mlir.conversion` make.

mod conversion;
mod dialect;
mod hook;

use mlir_core::{Attribute, Type, TypeId};
use pyo3::prelude::*;

use crate::argument::Argument;
use crate::calls::Any;
use crate::context::entity::{Entity, Uniqued};
use crate::context::{Turns, defaults};
use crate::gil::Few;
use crate::ir::{Operation, OperationBase};
use crate::uniqued::{self, Part, PyTypeId, tuple};

/// As `Module.parse`, with the file name that locations show, in the current context.
#[pyfunction]
fn parse_named_module<'py>(
    py: Python<'py>,
    source: &[u8],
    name: &str,
) -> PyResult<Bound<'py, Operation>> {
    let context = defaults::context(py, None)?;
    let parse = |ctx: &mut mlir_core::Context| ctx.parse_module_named(source, name);
    Operation::wrap(
        &context,
        context.with_detached("Unable to parse the source", parse)?,
    )
}

#[pyfunction]
fn defined_type_id(name: &str, is_type: bool) -> PyTypeId {
    PyTypeId(TypeId::of_defined(name, is_type))
}

#[pyfunction]
fn make_defined<'py>(
    context: &Any<'py>,
    name: &str,
    is_type: bool,
    parameters: &Any<'py>,
) -> PyResult<Any<'py>> {
    let context = defaults::context(context.py(), Some(context))?;
    let parameters: Few<Attribute> = Argument::extract(parameters)?;
    let made = context.with(|ctx| match is_type {
        true => Type::defined(ctx, name, &parameters).map(Entity::from),
        false => Attribute::defined(ctx, name, &parameters).map(Entity::from),
    })?;
    uniqued::wrap(&context, made)
}

/// The full name and the parameters of a type or an attribute of a user's dialect, or else `None`.
#[pyfunction]
fn defined_parts<'py>(whole: &Bound<'py, Uniqued>) -> PyResult<Any<'py>> {
    let context = whole.get().owner(whole.py())?;
    let show = |parts: Option<(&str, Vec<Attribute>)>| -> Part {
        parts
            .map(|(name, parameters)| tuple!(name, parameters))
            .into()
    };
    let parts = if let Ok(ty) = <Type as Argument>::extract(whole) {
        context.with(|ctx| ty.defined_parts(ctx).map(show))?
    } else {
        let attribute: Attribute = Argument::extract(whole)?;
        context.with(|ctx| attribute.defined_parts(ctx).map(show))?
    };
    parts.into_python(context)
}

/// Where the operand or result of that name starts and ends.
#[pyfunction]
fn range_of(py: Python<'_>, op: &OperationBase, name: &str) -> PyResult<(usize, usize)> {
    op.read(py, |op| {
        op.range_of(name).map(|range| (range.start, range.end))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use conversion::*;
    crate::export!(module: ;
        parse_named_module, defined_type_id, make_defined, defined_parts, range_of, dialect::define_dialect,
        apply_conversion, convert_types, has_legal_types, move_converted, replace_converted)
}
