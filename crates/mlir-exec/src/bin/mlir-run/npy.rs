//! NumPy's `.npy` files.

use std::io::{BufReader, Read, Write};
use std::path::Path;

use mlir_exec::{DynBuffer, DynValue, ElementType, ForeignArray, Scalar};
use npyz::{DType, NpyHeader, Order};

use crate::Result;
use crate::output::with_element_type;

/// NumPy's codes. It has none for bf16, which `ml_dtypes` saves as two opaque bytes.
const CODES: [(&str, ElementType); 16] = [
    ("b1", ElementType::Bool),
    ("i1", ElementType::I8),
    ("i2", ElementType::I16),
    ("i4", ElementType::I32),
    ("i8", ElementType::I64),
    ("i8", ElementType::Index),
    ("u1", ElementType::U8),
    ("u2", ElementType::U16),
    ("u4", ElementType::U32),
    ("u8", ElementType::U64),
    ("f2", ElementType::F16),
    ("V2", ElementType::BF16),
    ("f4", ElementType::F32),
    ("f8", ElementType::F64),
    ("c8", ElementType::Complex32),
    ("c16", ElementType::Complex64),
];

/// Reads an array in any order and byte order. `expected` only decides whether opaque bytes are bf16.
pub fn read(path: &Path, expected: ElementType) -> Result<DynBuffer> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let header = NpyHeader::from_reader(&mut file)
        .map_err(|error| format!("it is not a .npy file of numbers ({error})"))?;
    let DType::Plain(code) = header.dtype() else {
        return Err("it holds records, not numbers".into());
    };
    let code = code.to_string();
    let known = CODES.into_iter().find(|&(known, element)| {
        known == &code[1..] && (element != ElementType::BF16 || expected == element)
    });
    let (_, element) =
        known.ok_or_else(|| format!("it has the dtype {code}, where {expected} is expected"))?;

    let shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
    let (mut axes, mut strides, mut length) = (
        Vec::from_iter(0..shape.len()),
        vec![0; shape.len()],
        element.size(),
    );
    if header.order() == Order::C {
        axes.reverse();
    }
    for axis in axes {
        strides[axis] = length as isize;
        length = length
            .checked_mul(shape[axis])
            .ok_or_else(|| format!("no array can have its shape {shape:?}"))?;
    }
    let mut bytes = Vec::new();
    file.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() < length {
        return Err(format!(
            "it is cut short: its shape {shape:?} needs {length} bytes, and it has {}",
            bytes.len()
        )
        .into());
    }
    if element == ElementType::Bool {
        bytes
            .iter_mut()
            .for_each(|byte| *byte = u8::from(*byte != 0));
    }
    // SAFETY: the strides cover exactly `bytes`, in which any bits are valid elements.
    let array = unsafe { ForeignArray::new(element, bytes.as_mut_ptr(), &shape, &strides) };
    Ok(DynBuffer::copy_of(
        &array.byte_swapped(code.starts_with('>')),
    )?)
}

/// An array of rank 0.
pub fn array_of(scalar: Scalar) -> Result<DynBuffer> {
    let mut array = DynBuffer::zeros(scalar.element(), &[])?;
    with_element_type!(scalar.element(), T => array.view_mut::<T>().zip(scalar.get()).map(|(mut view, value)| view.fill(value)))
        .ok_or("the scalar has an unknown type")?;
    Ok(array)
}

/// The first element.
pub fn scalar_in(array: &DynBuffer) -> Result<Scalar> {
    let first = with_element_type!(array.element(), T => array.view::<T>().and_then(|view| view.first().copied()).map(Scalar::from));
    Ok(first.ok_or("the array is empty")?)
}

pub fn write(file: &mut dyn Write, value: &DynValue) -> Result<()> {
    let array = match crate::output::row_major_copy(value)? {
        DynValue::Array(array) => array,
        DynValue::Scalar(scalar) => array_of(scalar)?,
        _ => return Err("the value is neither a scalar nor an array".into()),
    };
    let (code, element) = CODES
        .into_iter()
        .find(|&(_, element)| element == array.element())
        .ok_or("NumPy has no such dtype")?;
    let (order, shape) = (
        if element.size() == 1 { '|' } else { '<' },
        array.shape().iter().map(|size| format!("{size}, ")),
    );
    let mut header = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({}), }}",
        shape.collect::<String>()
    );
    // With the ten bytes before it and a newline, the header fills whole cache lines.
    header += &" ".repeat(63 - (10 + header.len()) % 64);
    header.push('\n');
    file.write_all(
        &[
            b"\x93NUMPY\x01\x00",
            &u16::try_from(header.len())?.to_le_bytes()[..],
            header.as_bytes(),
        ]
        .concat(),
    )?;
    let length = array.shape().iter().product::<usize>() * element.size();
    // SAFETY: a row-major array's elements are the bytes from its first one on.
    Ok(file.write_all(unsafe { std::slice::from_raw_parts(array.as_ptr(), length) })?)
}
