//! Generated arrays, such as `rand:4x8`.

use mlir_exec::half::{bf16, f16};
use mlir_exec::num_complex::{Complex32, Complex64};
use mlir_exec::{DynBuffer, Element, ElementType, ValueType, float8};

use crate::Result;

fn split(text: &str) -> Option<(Pattern, &str)> {
    let (name, shape) = text.split_once(':').unwrap_or((text, ""));
    Pattern::named(name)
        .filter(|_| !shape.ends_with(".npy"))
        .zip(Some(shape))
}

pub fn names_a_pattern(text: &str) -> bool {
    split(text).is_some()
}

pub fn generated(text: &str, ty: &ValueType, seed: u64) -> Result<DynBuffer> {
    let (pattern, shape) = split(text).ok_or("there is no such pattern")?;
    pattern.generate(ty.element(), &parse_shape(shape, ty)?, seed)
}

/// Without sizes, the array has those of a static type, or rank 0 if the type is unranked.
fn parse_shape(text: &str, ty: &ValueType) -> Result<Vec<usize>> {
    if text.is_empty() {
        let sizes: Option<_> = ty.shape().unwrap_or_default().iter().copied().collect();
        return sizes.ok_or_else(|| format!("{ty} needs a shape, as in rand:1024x768").into());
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
        // A whole number of steps of the element's precision cannot round up to the end of the range.
        let steps = 2f64.powi(match element {
            E::BF16 => bf16::MANTISSA_DIGITS,
            E::F16 => f16::MANTISSA_DIGITS,
            E::F32 | E::Complex32 => f32::MANTISSA_DIGITS,
            _ if E::FLOAT8.contains(&element) => 3,
            _ => f64::MANTISSA_DIGITS,
        } as i32);
        let mut next = |index: usize, scale: f64| match self {
            Self::Zeros => 0.0,
            Self::Ones => 1.0,
            Self::Iota => index as f64,
            Self::Random => (random.f64() * steps) as u64 as f64 / steps * scale,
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
            E::F8E3M4 => fill(&mut array, |index| {
                float8::F8E3M4::from_f64(next(index, 1.0))
            }),
            E::F8E4M3 => fill(&mut array, |index| {
                float8::F8E4M3::from_f64(next(index, 1.0))
            }),
            E::F8E4M3B11FNUZ => fill(&mut array, |index| {
                float8::F8E4M3B11FNUZ::from_f64(next(index, 1.0))
            }),
            E::F8E4M3FN => fill(&mut array, |index| {
                float8::F8E4M3FN::from_f64(next(index, 1.0))
            }),
            E::F8E4M3FNUZ => fill(&mut array, |index| {
                float8::F8E4M3FNUZ::from_f64(next(index, 1.0))
            }),
            E::F8E5M2 => fill(&mut array, |index| {
                float8::F8E5M2::from_f64(next(index, 1.0))
            }),
            E::F8E5M2FNUZ => fill(&mut array, |index| {
                float8::F8E5M2FNUZ::from_f64(next(index, 1.0))
            }),
            E::F8E8M0FNU => fill(&mut array, |index| {
                float8::F8E8M0FNU::from_f64(next(index, 1.0))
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
