//! Command-line arguments as a kernel's arguments.

use std::ffi::OsString;
use std::path::Path;

use mlir_exec::half::{bf16, f16};
use mlir_exec::num_complex::{Complex32, Complex64};
use mlir_exec::{DynBuffer, DynValue, Element, ElementType, Scalar, Signature, ValueType};

use crate::{Result, npy};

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

pub fn load_all(texts: &[String], signature: &Signature) -> Result<Vec<DynValue>> {
    let (expected, given) = (signature.parameters().len(), texts.len());
    if expected != given {
        return Err(format!(
            "{signature} takes {expected} argument{}, but was given {given}",
            if expected == 1 { "" } else { "s" }
        )
        .into());
    }
    let load = |(index, (text, parameter)): (usize, (&String, &mlir_exec::Parameter))| {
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

fn load(text: &str, ty: &ValueType, seed: u64) -> Result<DynValue> {
    let (name, shape) = text.split_once(':').unwrap_or((text, ""));
    let unexpected = |given: &str| format!("expected {ty}, but was given {given}").into();
    match (parse_scalar(text), Pattern::named(name)) {
        (Some(scalar), _) if !ty.is_array() => Ok(DynValue::Scalar(scalar.convert(ty)?)),
        (Some(scalar), _) if ty.shape().is_none_or(<[_]>::is_empty) => {
            npy::array_of(scalar.convert(ty)?).map(DynValue::Array)
        }
        (Some(_), _) => Err(unexpected(&format!("the scalar {}", text.trim()))),
        (None, Some(pattern)) if ty.is_array() => pattern
            .generate(ty.element(), &parse_shape(shape, ty)?, seed)
            .map(DynValue::Array),
        (None, Some(_)) => Err(unexpected(&format!("the array {text}"))),
        _ if !text.ends_with(".npy") && !Path::new(text).exists() => Err(unexpected(&format!(
            "`{text}`, which is no .npy file, scalar or generated array (rand:4x8, zeros:4x8, ones:4x8, iota:4x8)"
        ))),
        _ => match npy::read(Path::new(text), ty.element())
            .map_err(|error| format!("cannot read {text}: {error}"))?
        {
            array if ty.is_array() || !array.shape().is_empty() => Ok(DynValue::Array(array)),
            array => Ok(DynValue::Scalar(npy::scalar_in(&array)?)),
        },
    }
}

/// Without sizes, the array has those of a static type, or else rank 0.
fn parse_shape(text: &str, ty: &ValueType) -> Result<Vec<usize>> {
    if text.is_empty() {
        return Ok(ty
            .shape()
            .and_then(|shape| shape.iter().copied().collect())
            .unwrap_or_default());
    }
    let sizes = text
        .split(['x', 'X', ','])
        .map(str::parse)
        .collect::<std::result::Result<_, _>>();
    sizes.map_err(|_| format!("`{text}` is not a shape such as 1024x768").into())
}

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    Zeros,
    Ones,
    /// 0, 1, 2 and so on, in row-major order.
    Iota,
    /// Uniform in [0, 1), or in [0, 100) for integers, and the same on every run.
    Random,
}

impl Pattern {
    fn named(name: &str) -> Option<Self> {
        let all = [
            ("zeros", Self::Zeros),
            ("ones", Self::Ones),
            ("iota", Self::Iota),
            ("rand", Self::Random),
        ];
        all.into_iter()
            .find_map(|(known, pattern)| (known == name).then_some(pattern))
    }

    fn generate(self, element: ElementType, shape: &[usize], seed: u64) -> Result<DynBuffer> {
        use ElementType as E;
        let mut array = DynBuffer::zeros(element, shape)?;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut next = |index: usize, scale: f64| match self {
            Self::Zeros => 0.0,
            Self::Ones => 1.0,
            Self::Iota => index as f64,
            Self::Random => random.f64() * scale,
        };
        let imaginary = f64::from(self == Self::Random);
        match element {
            _ if self == Self::Zeros => {}
            E::Bool => fill(&mut array, |index| next(index, 2.0) as u64 % 2 == 1),
            E::I8 | E::U8 => fill(&mut array, |index| next(index, 100.0) as u64 as u8),
            E::I16 | E::U16 => fill(&mut array, |index| next(index, 100.0) as u64 as u16),
            E::I32 | E::U32 => fill(&mut array, |index| next(index, 100.0) as u64 as u32),
            E::I64 | E::U64 | E::Index => fill(&mut array, |index| next(index, 100.0) as u64),
            E::F16 => fill(&mut array, |index| f16::from_f64(next(index, 1.0))),
            E::BF16 => fill(&mut array, |index| bf16::from_f64(next(index, 1.0))),
            E::F32 => fill(&mut array, |index| next(index, 1.0) as f32),
            E::F64 => fill(&mut array, |index| next(index, 1.0)),
            E::Complex32 => fill(&mut array, |index| {
                Complex32::new(
                    next(index, 1.0) as f32,
                    (next(index, 1.0) * imaginary) as f32,
                )
            }),
            E::Complex64 => fill(&mut array, |index| {
                Complex64::new(next(index, 1.0), next(index, 1.0) * imaginary)
            }),
            _ => return Err(format!("cannot generate elements of type {element}").into()),
        }
        Ok(array)
    }
}

fn fill<T: Element>(array: &mut DynBuffer, mut value: impl FnMut(usize) -> T) {
    let elements = array
        .view_mut()
        .and_then(|view| view.into_slice())
        .expect("a new array of this type is contiguous");
    elements
        .iter_mut()
        .enumerate()
        .for_each(|(index, element)| *element = value(index));
}
