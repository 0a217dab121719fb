//! The usual arguments of a kernel, read straight from their objects onto the stack.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use mlir_exec::{ElementType, Foreign, ForeignArray, Parameter};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::arrays::number;

/// Room for the sizes and strides of all the arrays of a call.
pub type Layouts = [MaybeUninit<isize>; 64];
pub type Values<'a> = SmallVec<[Foreign<'a>; 8]>;
/// `ndarray.resize` frees the elements if it counts one holder, and the tuple of arguments may be it.
pub type Holds<'py> = SmallVec<[Bound<'py, PyAny>; 8]>;

#[inline]
fn native_element(type_number: c_int, byte_order: c_char) -> Option<ElementType> {
    use {ElementType as E, NPY_TYPES::*};
    const COMMON: [(NPY_TYPES, ElementType); 9] = [
        (NPY_FLOAT, E::F32),
        (NPY_DOUBLE, E::F64),
        (NPY_INT, E::I32),
        (
            NPY_LONG,
            if size_of::<std::ffi::c_long>() == 8 {
                E::I64
            } else {
                E::I32
            },
        ),
        (NPY_BYTE, E::I8),
        (NPY_UBYTE, E::U8),
        (NPY_HALF, E::F16),
        (NPY_CFLOAT, E::Complex32),
        (NPY_CDOUBLE, E::Complex64),
    ];
    let found = COMMON
        .iter()
        .find(|(number, _)| *number as c_int == type_number)?;
    matches!(byte_order as u8, b'=' | b'|').then_some(found.1)
}

/// Fills `values` if every argument is a plain `ndarray` of a common dtype, or a Python number.
/// The layouts are copies: once the GIL is released, another thread may reshape an array.
#[inline]
pub fn read<'a, 'py>(
    args: &'a Bound<'py, PyTuple>,
    parameters: &[Parameter],
    layouts: &'a mut Layouts,
    values: &mut Values<'a>,
    holds: &mut Holds<'py>,
) -> Option<()> {
    // SAFETY: NumPy's classes live as long as the interpreter.
    let ndarray = unsafe { npyffi::get_type_object(args.py(), NpyTypes::PyArray_Type) };
    let mut room = layouts.as_mut_slice();
    for (index, parameter) in parameters.iter().enumerate() {
        // SAFETY: this is a tuple. An index out of range gives null.
        let given = unsafe {
            Borrowed::from_ptr_or_err(
                args.py(),
                ffi::PyTuple_GetItem(args.as_ptr(), index as isize),
            )
        }
        .ok()?;
        if !parameter.ty().is_array() {
            values.push(Foreign::Scalar(number(&given).ok()??));
            continue;
        }
        if given.get_type_ptr() != ndarray {
            return None;
        }
        // SAFETY: this is an `ndarray`, which the tuple keeps alive, so its fields are as NumPy
        // declares them. The rest is as in `HeldArray::as_foreign`.
        let array = unsafe {
            let fields = &*npyffi::_PyArray_GET_ITEM_DATA(given.as_ptr().cast());
            let dtype = &*npyffi::_PyDataType_GET_ITEM_DATA(fields.descr);
            let (element, rank) = (
                native_element(dtype.type_num, dtype.byteorder)?,
                fields.nd as usize,
            );
            let layout;
            (layout, room) = room.split_at_mut_checked(2 * rank)?;
            for axis in 0..rank {
                layout[axis].write(*fields.dimensions.add(axis));
                layout[rank + axis].write(*fields.strides.add(axis));
            }
            let shape = std::slice::from_raw_parts(layout.as_ptr().cast(), rank);
            let strides = std::slice::from_raw_parts(layout.as_ptr().add(rank).cast(), rank);
            ForeignArray::new(element, fields.data.cast(), shape, strides)
                .writable(fields.flags & NPY_ARRAY_WRITEABLE != 0)
        };
        values.push(Foreign::Array(array));
        holds.push(given.to_owned());
    }
    Some(())
}
