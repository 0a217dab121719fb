//! NumPy's `.npy` files.

use std::io::{BufRead, Read, Seek, SeekFrom, Write};

use mlir_exec::{DynBuffer, DynValue, ElementType, ForeignArray};
use ndarray_npy::npy::header;
use py_literal::Value;

use super::dtypes;
use super::elements::{array_of, read_array};
use crate::Result;

struct Header {
    dtype: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    fn from_literal(literal: &Value) -> Option<Self> {
        let field = |name: &str| {
            let mut fields = literal.as_dict()?.iter();
            let (_, value) =
                fields.find(|(key, _)| key.as_string().is_some_and(|key| key == name))?;
            Some(value)
        };
        let shape = field("shape")?;
        let sizes = shape.as_tuple().or(shape.as_list())?.iter();
        Some(Self {
            dtype: field("descr")?.as_string()?.clone(),
            fortran_order: field("fortran_order")?.as_boolean()?,
            shape: sizes
                .map(|size| size.as_integer()?.try_into().ok())
                .collect::<Option<_>>()?,
        })
    }
}

/// Reads the header, or says what the file is instead.
fn header(file: &mut impl BufRead, file_length: u64) -> Result<Header> {
    let text_length = match *file.fill_buf()? {
        [] => return Err("it is empty".into()),
        [0x93, b'N', b'U', b'M', b'P', b'Y', major, _, a, b, c, d, ..] => match major {
            1 => u32::from_le_bytes([a, b, 0, 0]),
            2 | 3 => u32::from_le_bytes([a, b, c, d]),
            _ => {
                return Err(
                    format!("it has format version {major}, and only 1 to 3 are known").into(),
                );
            }
        },
        [0x93, ..] if file_length < 12 => u32::MAX,
        _ => return Err("it is not a .npy file, nor an .npz or .safetensors file".into()),
    };
    if u64::from(text_length) + 10 > file_length {
        return Err("it is cut short, in its header".into());
    }
    let mut bytes = Vec::new();
    let start = if file.fill_buf()?[6] == 1 { 10 } else { 12 };
    file.take(start + u64::from(text_length))
        .read_to_end(&mut bytes)?;
    let text = bytes.get_mut(start as usize..).unwrap_or_default();
    let holds = |part: &[u8]| text.windows(part.len()).any(|window| window == part);
    if holds(b"'|O'") {
        return Err("it holds Python objects, not numbers".into());
    }
    // A plain array's header has two brackets. The parser's time is exponential in their depth.
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err("it holds records or dates, not numbers".into());
    }
    // Python 2 wrote long integers as `3L`.
    for index in 1..text.len() {
        if text[index] == b'L' && text[index - 1].is_ascii_digit() {
            text[index] = b' ';
        }
    }
    let literal = str::from_utf8(text)
        .ok()
        .and_then(|text| text.trim().parse().ok());
    let header = literal.as_ref().and_then(Header::from_literal);
    Ok(header
        .ok_or("it is not a .npy file of numbers: its header lacks a dtype, an order or a shape")?)
}

/// Reads an array in any order and byte order. `expected` only decides which kind of float opaque bytes are.
pub fn read(mut file: impl BufRead + Seek, expected: ElementType) -> Result<DynBuffer> {
    let file_length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let Header {
        dtype,
        fortran_order,
        shape,
    } = header(&mut file, file_length)?;
    let element = dtypes::element(&dtype)
        .filter(|&element| element != ElementType::BF16 || expected == element)
        .or(
            (dtypes::is_float8(&dtype) && ElementType::FLOAT8.contains(&expected))
                .then_some(expected),
        )
        .ok_or_else(|| format!("it has the dtype {dtype}, where {expected} is expected"))?;
    let (mut axes, mut strides, mut length) = (
        Vec::from_iter(0..shape.len()),
        vec![0; shape.len()],
        element.size(),
    );
    if !fortran_order {
        axes.reverse();
    }
    for axis in axes {
        strides[axis] = length as isize;
        length = length
            .checked_mul(shape[axis])
            .ok_or_else(|| format!("no array can have its shape {shape:?}"))?;
    }
    let present = file_length - file.stream_position()?;
    if present < length as u64 {
        return Err(format!(
            "it is cut short: its shape {shape:?} needs {length} bytes, and it has {present}"
        )
        .into());
    }
    let stored = read_array(file, element, &shape)?;
    let swapped = dtype.starts_with('>');
    if !fortran_order && !swapped {
        return Ok(stored);
    }
    // SAFETY: the strides cover exactly the bytes of `stored`, which hold valid elements.
    let array = unsafe { ForeignArray::new(element, stored.as_ptr(), &shape, &strides) };
    Ok(DynBuffer::copy_of(&array.byte_swapped(swapped))?)
}

fn is_row_major(array: &DynBuffer) -> bool {
    let mut axes = array.shape().iter().zip(array.strides()).rev();
    let elements = axes.try_fold(1, |inner: usize, (&size, &stride)| {
        (size == 1 || stride == inner as isize).then_some(inner * size)
    });
    elements.is_some()
}

pub fn write(file: &mut dyn Write, value: &DynValue) -> Result<()> {
    let array = match value {
        DynValue::Array(array) if is_row_major(array) => array,
        DynValue::Array(array) => &DynBuffer::copy_of(&array.as_foreign())?,
        DynValue::Scalar(scalar) => &array_of(*scalar)?,
        _ => return Err("the value is neither a scalar nor an array".into()),
    };
    let element = array.element();
    let dtype = dtypes::name(element).ok_or("NumPy has no such dtype")?;
    let header = header::Header {
        type_descriptor: Value::String(dtype),
        layout: header::Layout::Standard,
        shape: array.shape().to_vec(),
    };
    header.write(&mut *file)?;
    let length = array.shape().iter().product::<usize>() * element.size();
    // SAFETY: a row-major array's elements are the bytes from its first one on.
    Ok(file.write_all(unsafe { std::slice::from_raw_parts(array.as_ptr(), length) })?)
}
