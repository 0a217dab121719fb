//! Command-line arguments as a kernel's arguments.

mod dtypes;
pub mod elements;
mod files;
pub mod generate;
pub mod npy;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use mlir_exec::num_complex::Complex64;
use mlir_exec::{DynValue, Scalar, Signature, ValueType};

use crate::Result;

/// Puts a space before a scalar such as `-inf` or `-1e-3+2j`, which would pass for an option.
pub fn protect_negative_scalar(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text) if text.starts_with('-') && text != "-" && parse_scalar(text).is_some() => {
            format!(" {text}").into()
        }
        _ => argument,
    }
}

fn parse_scalar(text: &str) -> Option<Scalar> {
    let text = text.trim();
    let hexadecimal = || u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    (text.parse::<bool>().ok().map(Scalar::from))
        .or_else(|| text.parse::<i64>().ok().map(Scalar::from))
        .or_else(|| {
            text.parse::<u64>()
                .ok()
                .or_else(hexadecimal)
                .map(Scalar::from)
        })
        .or_else(|| text.parse::<f64>().ok().map(Scalar::from))
        .or_else(|| text.parse::<Complex64>().ok().map(Scalar::from))
}

pub fn load_all(texts: &[OsString], signature: &Signature) -> Result<Vec<DynValue>> {
    let (expected, given) = (signature.parameters().len(), texts.len());
    if expected != given {
        return Err(format!(
            "{signature} takes {expected} argument{}, but was given {given}",
            if expected == 1 { "" } else { "s" }
        )
        .into());
    }
    let load = |(index, (text, parameter)): (usize, (&OsString, &mlir_exec::Parameter))| {
        load(text, parameter.ty(), index as u64)
            .map_err(|error| format!("argument {index} of @{}: {error}", signature.name()).into())
    };
    texts
        .iter()
        .zip(signature.parameters())
        .enumerate()
        .map(load)
        .collect()
}

fn load(word: &OsStr, ty: &ValueType, seed: u64) -> Result<DynValue> {
    let (text, path) = (word.to_string_lossy(), Path::new(word));
    let unexpected = |given: &str| Err(format!("expected {ty}, but was given {given}").into());
    if let Some(scalar) = parse_scalar(&text) {
        let infinite_parts = scalar.to_string().matches("inf").count();
        if infinite_parts > text.to_lowercase().matches("inf").count() {
            return Err(format!("{} does not fit in {}", text.trim(), ty.element()).into());
        }
        return match ty.shape() {
            _ if !ty.is_array() => Ok(DynValue::Scalar(scalar.convert(ty)?)),
            None | Some([]) => elements::array_of(scalar.convert(ty)?).map(DynValue::Array),
            Some(_) => unexpected(&format!("the scalar {}", text.trim())),
        };
    }
    if generate::names_a_pattern(&text) {
        return match ty.is_array() {
            true => generate::generated(&text, ty, seed).map(DynValue::Array),
            false => unexpected(&format!("the array {text}")),
        };
    }
    if ![".npy", ".npz", ".safetensors"]
        .iter()
        .any(|end| text.ends_with(end))
        && !path.exists()
    {
        return unexpected(&format!(
            "`{text}`, which is no .npy file, scalar or generated array (rand:4x8, zeros:4x8, ones:4x8, iota:4x8)"
        ));
    }
    match files::read(path, ty.element()).map_err(|error| format!("cannot read {text}: {error}"))? {
        array if ty.is_array() || !array.shape().is_empty() => Ok(DynValue::Array(array)),
        array => Ok(DynValue::Scalar(elements::scalar_in(&array)?)),
    }
}
