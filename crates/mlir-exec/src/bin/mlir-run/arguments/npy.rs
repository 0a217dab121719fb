//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use mlir_exec::{DynBuffer, DynValue, ElementType, ForeignArray};
use npyz::{DType, NpyHeader, Order};

use super::elements::array_of;
use crate::Result;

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

pub fn read_file(path: &Path, expected: ElementType) -> Result<DynBuffer> {
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() {
        return read(BufReader::new(file), expected);
    }
    // A pipe cannot tell its length.
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    read(Cursor::new(bytes), expected)
}

/// Reads the header, or says what the file is instead.
fn header(file: &mut impl BufRead, file_length: u64) -> Result<NpyHeader> {
    let text_length = match *file.fill_buf()? {
        [] => return Err("it is empty".into()),
        [b'P', b'K', ..] => {
            return Err(
                "it is a zip archive, such as an .npz file: unzip it, and name an array in it"
                    .into(),
            );
        }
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
        _ => return Err("it is not a .npy file, as numpy.save writes".into()),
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
    NpyHeader::from_reader(bytes.as_slice())
        .map_err(|error| format!("it is not a .npy file of numbers ({error})").into())
}

/// Reads an array in any order and byte order. `expected` only decides whether opaque bytes are bf16.
pub fn read(mut file: impl BufRead + Seek, expected: ElementType) -> Result<DynBuffer> {
    let file_length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    let header = header(&mut file, file_length)?;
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
    let present = file_length - file.stream_position()?;
    if present < length as u64 {
        return Err(format!(
            "it is cut short: its shape {shape:?} needs {length} bytes, and it has {present}"
        )
        .into());
    }
    let stored = DynBuffer::zeros(element, &shape)?;
    // SAFETY: a new array's elements are the bytes from its first one on, and nothing else refers to them.
    let bytes = unsafe { std::slice::from_raw_parts_mut(stored.as_ptr(), length) };
    file.read_exact(bytes)?;
    if element == ElementType::Bool {
        bytes
            .iter_mut()
            .for_each(|byte| *byte = u8::from(*byte != 0));
    }
    let swapped = code.starts_with('>');
    if header.order() == Order::C && !swapped {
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
