//! Arrays of any element type and layout, with margins that show a stray write.

use fastrand::Rng;
use half::{bf16, f16};
use mlir_exec::{DynBuffer, DynValue, ElementType as E, Foreign, ForeignArray, Kernel};

/// Elements before and after the array.
const MARGIN: usize = 3;
/// Values repeat after this many, a prime, which keeps an unoptimized test quick.
const PERIOD: usize = 4099;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Dense,
    /// Contiguous rows, with gaps between them.
    Padded,
    /// Any order of dimensions, with steps and reversals.
    Scattered,
}

#[derive(Clone, Copy, Debug)]
pub enum Equality {
    /// The same bits, but any NaN is as good as another.
    Bits,
    /// Within this share of the largest finite value.
    Within(f64),
}

#[derive(Clone, Debug)]
pub struct Array {
    pub element: E,
    pub shape: Vec<usize>,
    strides: Vec<isize>,
    first: usize,
    /// Gaps and margins included.
    memory: Vec<u8>,
}

/// The type of each part of an element, and their number.
fn parts(element: E) -> (E, usize) {
    match element {
        E::Complex32 => (E::F32, 2),
        E::Complex64 => (E::F64, 2),
        other => (other, 1),
    }
}

fn bytes(part: E) -> usize {
    match part {
        E::Bool | E::I8 => 1,
        E::I16 | E::F16 | E::BF16 => 2,
        E::I32 | E::F32 => 4,
        _ => 8,
    }
}

fn encode(part: E, value: f64) -> u64 {
    match part {
        E::F16 => f16::from_f64(value).to_bits().into(),
        E::BF16 => bf16::from_f64(value).to_bits().into(),
        E::F32 => (value as f32).to_bits().into(),
        E::F64 => value.to_bits(),
        E::Bool => (value > 0.0).into(),
        _ => value as i64 as u64 & (u64::MAX >> (64 - 8 * bytes(part))),
    }
}

fn decode_float(part: E, word: u64) -> Option<f64> {
    match part {
        E::F16 => Some(f16::from_bits(word as u16).into()),
        E::BF16 => Some(bf16::from_bits(word as u16).into()),
        E::F32 => Some(f32::from_bits(word as u32).into()),
        E::F64 => Some(f64::from_bits(word)),
        _ => None,
    }
}

impl Array {
    pub fn new(
        element: E,
        shape: &[usize],
        layout: Layout,
        rng: &mut Rng,
        mut value: impl FnMut(&mut Rng) -> f64,
    ) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if layout == Layout::Scattered && rng.bool() {
            rng.shuffle(&mut order);
        }
        let (mut strides, mut first, mut span) = (vec![0; shape.len()], MARGIN, 1);
        for (place, dim) in order.into_iter().enumerate() {
            let step = match layout {
                Layout::Padded if place > 0 => span + rng.usize(..3),
                Layout::Scattered if rng.usize(..4) == 0 => span * 2,
                _ => span,
            };
            strides[dim] = step as isize;
            if layout == Layout::Scattered && rng.usize(..5) == 0 {
                strides[dim] = -strides[dim];
                first += step * shape[dim].saturating_sub(1);
            }
            span = step * shape[dim].max(1);
        }
        let (part, count) = parts(element);
        let length = (span + 2 * MARGIN) * count;
        let mut memory = Vec::new();
        for _ in 0..length.min(PERIOD) {
            memory.extend_from_slice(&encode(part, value(rng)).to_le_bytes()[..bytes(part)]);
        }
        let mut memory = memory.repeat(length.div_ceil(PERIOD));
        memory.truncate(length * bytes(part));
        Self {
            element,
            shape: shape.to_vec(),
            strides,
            first,
            memory,
        }
    }

    /// A dense array of whole numbers in `range`, whose sums and products are exact.
    pub fn whole(
        element: E,
        shape: &[usize],
        range: std::ops::RangeInclusive<i32>,
        rng: &mut Rng,
    ) -> Self {
        Self::new(element, shape, Layout::Dense, rng, |rng| {
            rng.i32(range.clone()).into()
        })
    }

    fn from_result(buffer: &DynBuffer) -> Self {
        let dense = DynBuffer::copy_of(&buffer.as_foreign()).unwrap();
        let (part, count) = parts(dense.element());
        let length = dense.shape().iter().product::<usize>() * count * bytes(part);
        let mut memory = vec![0; length];
        // SAFETY: the copy is contiguous, and this long.
        unsafe { memory.as_mut_ptr().copy_from(dense.as_ptr(), length) };
        Self {
            element: dense.element(),
            shape: dense.shape().to_vec(),
            strides: Vec::new(),
            first: 0,
            memory,
        }
    }

    pub fn difference(&self, expected: &Self, equality: Equality) -> Option<String> {
        if self.shape != expected.shape {
            return Some(format!(
                "the shape is {:?}, not {:?}",
                self.shape, expected.shape
            ));
        }
        if self.memory == expected.memory {
            return None;
        }
        let part = parts(self.element).0;
        let [words, wanted] = [self, expected].map(|array| unpack(&array.memory, part));
        let decode = |word| decode_float(part, word);
        let sizes = wanted.iter().filter_map(|&word| decode(word)).map(f64::abs);
        let largest = sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
        let agree = |got, wanted| match (decode(got).zip(decode(wanted)), equality) {
            _ if got == wanted => true,
            (Some((got, wanted)), _) if got.is_nan() && wanted.is_nan() => true,
            (Some((got, wanted)), Equality::Within(share)) => {
                (got - wanted).abs() <= share * largest
            }
            _ => false,
        };
        let at = words
            .iter()
            .zip(&wanted)
            .position(|(&got, &wanted)| !agree(got, wanted))?;
        let show = |word| decode(word).map_or(format!("{word:#x}"), |value| value.to_string());
        Some(format!(
            "word {at} is {}, not {}",
            show(words[at]),
            show(wanted[at])
        ))
    }
}

fn unpack(memory: &[u8], part: E) -> Vec<u64> {
    let word = |chunk: &[u8]| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        u64::from_le_bytes(word)
    };
    memory.chunks(bytes(part)).map(word).collect()
}

/// Calls `kernel` on copies of `arguments`, and returns those copies, then the results.
pub fn call(kernel: &Kernel, arguments: &[Array]) -> Vec<Array> {
    let element_bytes = |array: &Array| bytes(parts(array.element).0) * parts(array.element).1;
    let mut after = arguments.to_vec();
    let in_bytes = |array: &Array| {
        array
            .strides
            .iter()
            .map(|stride| stride * element_bytes(array) as isize)
            .collect()
    };
    let strides: Vec<Vec<_>> = arguments.iter().map(in_bytes).collect();
    let foreign: Vec<_> = (0..arguments.len())
        .map(|number| {
            let array = &arguments[number];
            let first = after[number]
                .memory
                .as_mut_ptr()
                .wrapping_add(array.first * element_bytes(array));
            // SAFETY: `Array::new` made the memory large enough for the strides, and it outlives the call.
            Foreign::Array(unsafe {
                ForeignArray::new(array.element, first, &array.shape, &strides[number])
                    .writable(true)
            })
        })
        .collect();
    let results = kernel.call_foreign(&foreign).unwrap();

    let returned = results.iter().map(|result| match result {
        DynValue::Array(buffer) => Array::from_result(buffer),
        _ => panic!("these kernels return only arrays"),
    });
    after.into_iter().chain(returned).collect()
}
