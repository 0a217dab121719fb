//! The constructors that programs call most. Python's classes hold them as their own methods, which
//! spares a Python frame and the search for a recipe in [`make`](super::make).

use mlir_core::{Attribute, BigInt, Context, Location, Type};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::make::refusal;
use super::{Argument, Entity, classes};
use crate::context::{Turns, defaults};
use crate::gil::Few;

type Any<'py> = Bound<'py, PyAny>;

#[inline]
fn made<'py, T: Into<Entity>>(
    py: Python<'py>,
    context: Option<&Any<'py>>,
    make: impl FnOnce(&Context) -> mlir_core::Result<T>,
) -> PyResult<Any<'py>> {
    let context = defaults::context(py, context)?;
    classes::wrap(&context, context.with(|ctx| make(ctx))?)
}

macro_rules! without_parameters {
    ($($name:ident: $make:path),*) => {$(
        #[pyfunction]
        #[pyo3(signature = (context = None))]
        pub fn $name<'py>(py: Python<'py>, context: Option<&Any<'py>>) -> PyResult<Any<'py>> {
            made(py, context, |ctx| Ok($make(ctx)))
        }
    )*};
}
without_parameters!(index_type: Type::index, f32_type: Type::f32, f64_type: Type::f64);

#[pyfunction]
#[pyo3(signature = (width, context = None))]
pub fn signless_type<'py>(
    py: Python<'py>,
    width: u32,
    context: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    made(py, context, |ctx| Type::integer(ctx, width))
}

#[pyfunction]
#[pyo3(signature = (shape, element_type, encoding = None, loc = None))]
pub fn tensor_type<'py>(
    shape: &Any<'py>,
    element_type: &Any<'py>,
    encoding: Option<&Any<'py>>,
    loc: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    let (sizes, element): (Few<i64>, Type) =
        (Argument::extract(shape)?, Argument::extract(element_type)?);
    let encoding: Option<Attribute> = encoding.map(Argument::extract).transpose()?;
    let at: Option<Location> = loc.map(Argument::extract).transpose()?;
    let context = defaults::context(shape.py(), Some(element_type))?;
    let made = context.attempt(|ctx| Type::tensor_with(ctx, &sizes, element, encoding))?;
    let made = made.map_err(|error| refusal(&context, error, "Invalid type", at))?;
    classes::wrap(&context, made)
}

/// An integer of any width. A signless type takes the signed and the unsigned range.
#[pyfunction]
pub fn integer_attribute<'py>(r#type: &Any<'py>, value: &Any<'py>) -> PyResult<Any<'py>> {
    let ty: Type = Argument::extract(r#type)?;
    let context = defaults::context(value.py(), Some(r#type))?;
    let made = match value.extract::<i64>() {
        Ok(small) => context.with(|ctx| Attribute::integer(ctx, ty, small.into()))?,
        Err(_) => {
            let big: BigInt = value.extract()?;
            context.with(|ctx| Attribute::big_integer(ctx, ty, &big))?
        }
    };
    // An `i1` would otherwise be a `BoolAttr`.
    classes::wrap_as_broadest(&context, made.into())
}

#[pyfunction]
#[pyo3(signature = (value, context = None))]
pub fn string_attribute<'py>(value: &Any<'py>, context: Option<&Any<'py>>) -> PyResult<Any<'py>> {
    let bytes: PyBackedBytes = Argument::extract(value)?;
    made(value.py(), context, |ctx| {
        mlir_core::check_memory(bytes.len())?;
        Ok(Attribute::string(ctx, &*bytes))
    })
}

#[pyfunction]
pub fn dense_elements<'py>(
    shaped: &Any<'py>,
    data: &[u8],
    context: &Any<'py>,
) -> PyResult<Any<'py>> {
    let ty: Type = Argument::extract(shaped)?;
    let context = defaults::context(shaped.py(), Some(context))?;
    let made = context.with(|ctx| Attribute::dense_from_bytes(ctx, ty, data))?;
    classes::wrap_as_broadest(&context, made.into())
}
