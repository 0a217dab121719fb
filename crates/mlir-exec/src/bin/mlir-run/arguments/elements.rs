//! Values whose element type is known only at run time.

use std::io::Read;

use mlir_exec::{DynBuffer, DynValue, ElementType, Scalar};

use crate::Result;

/// Evaluates `$body`, an `Option`, with `$rust` as the Rust type of `$element`.
macro_rules! with_element_type {
    ($element:expr, $rust:ident => $body:expr) => {
        with_element_type!($element, $rust => $body; Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, Index i64, U8 u8, U16 u16,
            U32 u32, U64 u64, F16 mlir_exec::half::f16, BF16 mlir_exec::half::bf16, F32 f32, F64 f64,
            Complex32 mlir_exec::num_complex::Complex32, Complex64 mlir_exec::num_complex::Complex64,
            F8E3M4 mlir_exec::float8::F8E3M4, F8E4M3 mlir_exec::float8::F8E4M3,
            F8E4M3B11FNUZ mlir_exec::float8::F8E4M3B11FNUZ, F8E4M3FN mlir_exec::float8::F8E4M3FN,
            F8E4M3FNUZ mlir_exec::float8::F8E4M3FNUZ, F8E5M2 mlir_exec::float8::F8E5M2,
            F8E5M2FNUZ mlir_exec::float8::F8E5M2FNUZ, F8E8M0FNU mlir_exec::float8::F8E8M0FNU)
    };
    ($element:expr, $rust:ident => $body:expr; $($variant:ident $ty:ty),*) => {
        match $element {
            $(mlir_exec::ElementType::$variant => {
                type $rust = $ty;
                $body
            })*
            _ => None,
        }
    };
}
pub(crate) use with_element_type;

/// An array of rank 0.
pub fn array_of(scalar: Scalar) -> Result<DynBuffer> {
    let mut array = DynBuffer::zeros(scalar.element(), &[])?;
    with_element_type!(scalar.element(), T => array.view_mut::<T>().zip(scalar.get()).map(|(mut view, value)| view.fill(value)))
        .ok_or("the scalar has an unknown type")?;
    Ok(array)
}

/// A row-major array of the bytes that come next.
pub fn read_array(mut file: impl Read, element: ElementType, shape: &[usize]) -> Result<DynBuffer> {
    let array = DynBuffer::zeros(element, shape)?;
    let length = shape.iter().product::<usize>() * element.size();
    // SAFETY: a new array's elements are the bytes from its first one on, and nothing else refers to them.
    let bytes = unsafe { std::slice::from_raw_parts_mut(array.as_ptr(), length) };
    file.read_exact(bytes)?;
    if element == ElementType::Bool {
        bytes
            .iter_mut()
            .for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(array)
}

/// The first element.
pub fn scalar_in(array: &DynBuffer) -> Result<Scalar> {
    let first = with_element_type!(array.element(), T => array.view::<T>().and_then(|view| view.first().copied()).map(Scalar::from));
    Ok(first.ok_or("the array is empty")?)
}

pub fn row_major_copy(value: &DynValue) -> Result<DynValue> {
    match value {
        DynValue::Scalar(scalar) => Ok(DynValue::Scalar(*scalar)),
        DynValue::Array(array) => Ok(DynValue::Array(DynBuffer::copy_of(&array.as_foreign())?)),
        _ => Err("the value is neither a scalar nor an array".into()),
    }
}
