//! The constructors that programs call most. Python's classes hold them as their own methods, which
//! spares a Python frame and the search for a recipe in [`make`](super::make).

use mlir_core::{AffineExpr, AffineMap, Attribute, BigInt, Context, Location, Type};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::classes;
use super::make::refusal;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::entity::Entity;
use crate::context::{Turns, defaults};
use crate::gil::{Few, wrong_type};

#[inline]
fn made<'py, T: Into<Entity>>(
    py: Python<'py>,
    context: Option<&Any<'py>>,
    make: impl FnOnce(&Context) -> mlir_core::Result<T>,
) -> PyResult<Any<'py>> {
    let context = defaults::context(py, context)?;
    classes::wrap(&context, context.with(|ctx| make(ctx))?)
}

/// Each entry is `name(parameters) => result`. The function takes a `context` after those parameters.
macro_rules! constructors {
    ($ctx:ident; $($name:ident($($parameter:ident: $ty:ty),*) => $result:expr;)*) => {
        $(#[pyfunction]
        #[pyo3(signature = ($($parameter,)* context = None))]
        fn $name<'py>(
            py: Python<'py>,
            $($parameter: &Any<'py>,)*
            context: Option<&Any<'py>>,
        ) -> PyResult<Any<'py>> {
            $(let $parameter: $ty = Argument::extract($parameter)?;)*
            made(py, context, |$ctx| $result)
        })*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            crate::export!(module: ; $($name,)* tensor_type, string_attribute, integer_attribute, float_attribute, file_location)
        }
    };
}
constructors! { ctx;
    index_type() => Ok(Type::index(ctx));
    f32_type() => Ok(Type::f32(ctx));
    f64_type() => Ok(Type::f64(ctx));
    signless_type(width: u32) => Type::integer(ctx, width);
    tuple_type(elements: Few<Type>) => Type::tuple(ctx, &elements);
    function_type(inputs: Few<Type>, results: Few<Type>) => Type::function(ctx, &inputs, &results);
    unit_attribute() => Ok(Attribute::unit(ctx));
    bool_attribute(value: bool) => Ok(Attribute::bool(ctx, value));
    array_attribute(attributes: Few<Attribute>) => Attribute::array(ctx, &attributes);
    unknown_location() => Ok(Location::unknown(ctx));
    constant_expr(value: i64) => Ok(AffineExpr::constant(ctx, value));
    dim_expr(position: usize) => AffineExpr::dim(ctx, position);
    symbol_expr(position: usize) => AffineExpr::symbol(ctx, position);
    affine_map(dim_count: usize, symbol_count: usize, exprs: Few<AffineExpr>) =>
        AffineMap::new(ctx, dim_count, symbol_count, &exprs);
    minor_identity_map(n_dims: usize, n_results: usize) =>
        AffineMap::minor_identity(ctx, n_dims, n_results);
}

/// Makes something in the context of `part`. A refusal is an `MLIRError` at `loc`.
#[inline]
fn checked<'py, T: Into<Entity>>(
    part: &Any<'py>,
    (summary, loc): (&'static str, Option<&Any<'py>>),
    make: impl FnOnce(&Context) -> mlir_core::Result<T>,
) -> PyResult<Any<'py>> {
    let at: Option<Location> = loc.map(Argument::extract).transpose()?;
    let context = defaults::context(part.py(), Some(part))?;
    let made = context.attempt(|ctx| make(ctx))?;
    let made = made.map_err(|error| refusal(&context, error, summary, at))?;
    classes::wrap(&context, made)
}

#[pyfunction]
#[pyo3(signature = (shape, element_type, encoding = None, loc = None))]
fn tensor_type<'py>(
    shape: &Any<'py>,
    element_type: &Any<'py>,
    encoding: Option<&Any<'py>>,
    loc: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    let (sizes, element): (Few<i64>, Type) =
        (Argument::extract(shape)?, Argument::extract(element_type)?);
    let encoding: Option<Attribute> = encoding.map(Argument::extract).transpose()?;
    checked(element_type, ("Invalid type", loc), |ctx| {
        Type::tensor_with(ctx, &sizes, element, encoding)
    })
}

#[pyfunction]
#[pyo3(signature = (value, context = None))]
fn string_attribute<'py>(value: &Any<'py>, context: Option<&Any<'py>>) -> PyResult<Any<'py>> {
    let bytes = match value.cast::<PyString>() {
        Ok(text) => text.to_str()?.as_bytes(),
        Err(_) => value
            .cast::<PyBytes>()
            .map_err(|_| wrong_type("str or bytes", value))?
            .as_bytes(),
    };
    made(value.py(), context, |ctx| {
        mlir_core::check_memory(bytes.len()).map(|()| Attribute::string(ctx, bytes))
    })
}

/// An integer of any width. A signless type takes the signed and the unsigned range.
#[pyfunction]
fn integer_attribute<'py>(r#type: &Any<'py>, value: &Any<'py>) -> PyResult<Any<'py>> {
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

/// As upstream, a number too large for its type rounds to infinity, if the type has that.
#[pyfunction]
#[pyo3(signature = (r#type, value, loc = None))]
fn float_attribute<'py>(
    r#type: &Any<'py>,
    value: f64,
    loc: Option<&Any<'py>>,
) -> PyResult<Any<'py>> {
    let ty: Type = Argument::extract(r#type)?;
    checked(r#type, ("Invalid attribute", loc), |ctx| {
        Attribute::float(ctx, ty, value).or_else(|refusal| match value.abs() > 1.0 {
            true => Attribute::float(ctx, ty, f64::INFINITY.copysign(value)).map_err(|_| refusal),
            false => Err(refusal),
        })
    })
}

/// A point, as `(filename, line, col, context=None)`, or a range, as
/// `(filename, start_line, start_col, end_line, end_col, context=None)`.
#[pyfunction]
#[pyo3(signature = (filename, line = None, col = None, end_line = None, end_col = None, context = None, *, start_line = None, start_col = None), text_signature = "(filename, *args, **kwargs)")]
#[expect(clippy::too_many_arguments, reason = "upstream's two signatures")]
fn file_location<'py>(
    py: Python<'py>,
    filename: &str,
    line: Option<u32>,
    col: Option<u32>,
    end_line: Option<&Any<'py>>,
    end_col: Option<u32>,
    context: Option<&Any<'py>>,
    start_line: Option<u32>,
    start_col: Option<u32>,
) -> PyResult<Any<'py>> {
    match (line.xor(start_line), col.xor(start_col), end_line, end_col) {
        (Some(line), Some(col), Some(end_line), Some(end_col)) => {
            let end = (end_line.extract()?, end_col);
            made(py, context, |ctx| {
                Ok(Location::file_range(ctx, filename, (line, col), end))
            })
        }
        (Some(line), Some(col), fourth, None) if fourth.and(context).is_none() => {
            made(py, fourth.or(context), |ctx| {
                Ok(Location::file(ctx, filename, line, col))
            })
        }
        _ => Err(PyTypeError::new_err(
            "a file location takes a line and a column, or those of its start and its end",
        )),
    }
}
