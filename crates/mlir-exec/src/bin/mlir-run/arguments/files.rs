//! Files that hold one array, told apart by their content.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use mlir_exec::{DynBuffer, ElementType};
use safetensors::{Dtype, SafeTensors};

use super::npy;
use crate::Result;

pub fn read(path: &Path, expected: ElementType) -> Result<DynBuffer> {
    let file = File::open(path)?;
    if file.metadata()?.is_file() {
        return read_any(BufReader::new(file), expected);
    }
    // A pipe cannot tell its length.
    read_any(Cursor::new(all_of(file)?), expected)
}

fn all_of(mut file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_any(mut file: impl BufRead + Seek, expected: ElementType) -> Result<DynBuffer> {
    match file.fill_buf()? {
        // The length of a JSON header, and its start.
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => read_safetensors(&all_of(file)?),
        [b'P', b'K', ..] => read_npz(file, expected),
        _ => npy::read(file, expected),
    }
}

fn only_name(mut names: Vec<String>) -> Result<String> {
    names.sort();
    match names.len() {
        0 => Err("it holds no array".into()),
        1 => Ok(names.remove(0)),
        count => Err(format!(
            "it holds {count} arrays, and an argument is one: {:.200}",
            names.join(", ")
        )
        .into()),
    }
}

fn read_npz(file: impl Read + Seek, expected: ElementType) -> Result<DynBuffer> {
    let mut archive = zip::ZipArchive::new(file)
        .map_err(|error| format!("it is not a whole .npz file ({error})"))?;
    let names = archive.file_names().map(|name| Ok(name?.to_string()));
    only_name(names.collect::<Result<_>>()?)?;
    npy::read(Cursor::new(all_of(archive.by_index(0)?)?), expected)
}

fn read_safetensors(bytes: &[u8]) -> Result<DynBuffer> {
    let tensors = SafeTensors::deserialize(bytes)
        .map_err(|error| format!("it is not a whole .safetensors file ({error})"))?;
    let tensor = tensors.tensor(&only_name(
        tensors.names().into_iter().map(String::from).collect(),
    )?)?;
    let element = match tensor.dtype() {
        Dtype::BOOL => ElementType::Bool,
        Dtype::I8 => ElementType::I8,
        Dtype::I16 => ElementType::I16,
        Dtype::I32 => ElementType::I32,
        Dtype::I64 => ElementType::I64,
        Dtype::U8 => ElementType::U8,
        Dtype::U16 => ElementType::U16,
        Dtype::U32 => ElementType::U32,
        Dtype::U64 => ElementType::U64,
        Dtype::F8_E4M3 => ElementType::F8E4M3FN,
        Dtype::F8_E5M2 => ElementType::F8E5M2,
        Dtype::F8_E8M0 => ElementType::F8E8M0FNU,
        Dtype::F16 => ElementType::F16,
        Dtype::BF16 => ElementType::BF16,
        Dtype::F32 => ElementType::F32,
        Dtype::F64 => ElementType::F64,
        Dtype::C64 => ElementType::Complex32,
        other => return Err(format!("a kernel cannot take its dtype {other}").into()),
    };
    super::elements::read_array(tensor.data(), element, tensor.shape())
}
