//! Dense elements, copied from bytes or from a NumPy array.

use mlir_core::{Attribute, Context, FloatKind, Signedness, Type};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, npyffi};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};

use super::classes;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::remembered::Question;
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
    let py = array.py();
    let is_list =
        array.is_none() || array.is_instance_of::<PyList>() || array.is_instance_of::<PyTuple>();
    if is_list || !array.is_exact_instance(NDARRAY.import(py, "numpy", "ndarray")?) {
        return Ok(None);
    }
    // SAFETY: its class is `ndarray`.
    let (array, signless) = (
        unsafe { array.cast_unchecked::<PyUntypedArray>() },
        signless.is_truthy()?,
    );
    let mut question = Question::empty();
    // SAFETY: no Python code runs while the question is written.
    let is_asked = context.is_none()
        && unsafe { plain_elements(array) }.is_some_and(|elements| {
            let words = elements.bytes.chunks(size_of::<usize>()).map(|chunk| {
                chunk
                    .iter()
                    .fold(0, |word, &byte| word << 8 | usize::from(byte))
            });
            let head = [
                elements.kind.into(),
                elements.size,
                signless.into(),
                array.ndim(),
            ];
            let mut all = head
                .into_iter()
                .chain(array.shape().iter().copied())
                .chain(words);
            question
                .start((&raw const NDARRAY).addr())
                .and_then(|()| all.try_for_each(|word| question.push(word)))
                .is_some()
        });
    if let Some(answer) = is_asked.then(|| question.answer(py)).flatten() {
        return Ok(Some(answer));
    }
    let context = defaults::context(py, context)?;
    // Waiting for the turn lets other threads change the array.
    let is_unchanged = context.get().is_idle(py);
    let made = context.with(|ctx| {
        // SAFETY: no Python code runs during a turn.
        let Some(Elements { kind, size, bytes }) = (unsafe { plain_elements(array) }) else {
            return Ok(None);
        };
        let shape: Few<i64> = array.shape().iter().map(|&size| size as i64).collect();
        let dense =
            |element| Attribute::dense_from_bytes(ctx, Type::tensor(ctx, &shape, element)?, bytes);
        element(ctx, kind, size, signless)?.map(dense).transpose()
    })?;
    let made = made
        .map(|made| classes::wrap_as_broadest(&context, made.into()))
        .transpose()?;
    if let Some(made) = made
        .as_ref()
        .filter(|_| is_asked && is_unchanged && question.is_repeated(py, 0))
    {
        question.remember(made, Vec::new());
    }
    Ok(made)
}

struct Elements<'a> {
    /// NumPy's letter for the kind of number.
    kind: u8,
    size: usize,
    bytes: &'a [u8],
}

/// # Safety
/// No Python code may run while the result lives.
#[inline]
unsafe fn plain_elements<'a>(array: &'a Bound<'_, PyUntypedArray>) -> Option<Elements<'a>> {
    let dtype = array.dtype();
    let (kind, size) = (dtype.kind(), dtype.itemsize());
    // Other packages' dtypes, such as 8-bit floats, are numbered from 256.
    let is_plain = array.is_c_contiguous()
        && !array.is_empty()
        && dtype.is_native_byteorder() != Some(false)
        && dtype.num() < 256;
    // SAFETY: a contiguous array has that many bytes, and the caller keeps them from changing.
    let bytes = is_plain.then(|| unsafe {
        let start = (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()))
            .data
            .cast::<u8>();
        std::slice::from_raw_parts(start, array.len() * size)
    })?;
    Some(Elements { kind, size, bytes })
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
