//! Dense elements, copied from bytes or from a NumPy array.

use mlir_core::{Attribute, Context, FloatKind, Signedness, Type};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, npyffi};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use super::classes;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Turns, defaults};
use crate::gil::Few;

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

/// The elements of a contiguous NumPy array of plain numbers, or `None` for anything else.
#[pyfunction]
#[pyo3(signature = (array, signless, context, /))]
pub fn dense_of_plain_array<'py>(
    array: &Any<'py>,
    signless: &Any<'py>,
    context: Option<&Any<'py>>,
) -> PyResult<Option<Any<'py>>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (py, signless) = (array.py(), signless.is_truthy()?);
    if !array.is_exact_instance(NDARRAY.import(py, "numpy", "ndarray")?) {
        return Ok(None);
    }
    let (array, context) = (
        array.cast::<PyUntypedArray>()?,
        defaults::context(py, context)?,
    );
    // The array is read inside the turn: waiting for that lets other threads change it.
    let made = context.with(|ctx| {
        let dtype = array.dtype();
        let is_plain = array.is_c_contiguous()
            && !array.is_empty()
            && dtype.is_native_byteorder() != Some(false);
        // Other packages' dtypes, such as 8-bit floats, are numbered from 256.
        let element = element(ctx, dtype.kind(), dtype.itemsize(), signless)?;
        let Some(element) = element.filter(|_| is_plain && dtype.num() < 256) else {
            return Ok(None);
        };
        let shape: Few<i64> = array.shape().iter().map(|&size| size as i64).collect();
        // SAFETY: a contiguous array has that many bytes, and no Python code runs during a turn.
        let bytes = unsafe {
            let start = (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()))
                .data
                .cast::<u8>();
            std::slice::from_raw_parts(start, array.len() * dtype.itemsize())
        };
        Attribute::dense_from_bytes(ctx, Type::tensor(ctx, &shape, element)?, bytes).map(Some)
    })?;
    made.map(|made| classes::wrap_as_broadest(&context, made.into()))
        .transpose()
}

fn element(
    ctx: &Context,
    kind: u8,
    size: usize,
    signless: bool,
) -> mlir_core::Result<Option<Type>> {
    let integer = |signedness| Type::integer_with(ctx, 8 * size as u32, signedness);
    Ok(Some(match (kind, size) {
        (b'f', 2) => Type::float(ctx, FloatKind::F16),
        (b'f', 4) => Type::f32(ctx),
        (b'f', 8) => Type::f64(ctx),
        (b'i' | b'u', _) if signless => integer(Signedness::Signless)?,
        (b'i', _) => integer(Signedness::Signed)?,
        (b'u', _) => integer(Signedness::Unsigned)?,
        _ => return Ok(None),
    }))
}
