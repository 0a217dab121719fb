//! Calls a compiled kernel with the interpreter's values, laid out in memory as a case asks.

use itertools::Itertools;
use mlir_core::Context;
use mlir_exec::{DynValue, ElementType, Foreign, ForeignArray, Kernel, Scalar, Signature};
use mlir_interpreter::{Array, Number, Value};

use crate::case::{Argument, float_bits};

/// What lies between and around an argument's elements.
const FILLER: u8 = 0x5a;
const MARGIN: usize = 64;

pub struct Outputs {
    /// The results, and then the arguments.
    pub values: Vec<Value>,
    pub results: usize,
    /// An argument around whose elements something was written.
    pub strayed: Option<usize>,
}

fn float_name(element: ElementType) -> Option<&'static str> {
    match element {
        ElementType::F16 => Some("f16"),
        ElementType::BF16 => Some("bf16"),
        ElementType::F32 | ElementType::Complex32 => Some("f32"),
        ElementType::F64 | ElementType::Complex64 => Some("f64"),
        _ => None,
    }
}

fn encode(element: ElementType, number: Number) -> Vec<u8> {
    let bits = |x: mlir_interpreter::Float| {
        u128::from(float_bits(float_name(element).unwrap(), x.value()))
    };
    let bits = match number {
        Number::Integer(value) if element == ElementType::Bool => (value & 1) as u128,
        Number::Integer(value) => value as u128,
        Number::Float(x) => bits(x),
        Number::Complex(re, im) => bits(re) | bits(im) << (4 * element.size()),
        Number::Undefined(_) => 0,
    };
    bits.to_le_bytes()[..element.size()].to_vec()
}

pub fn decode(element: ElementType, bytes: &[u8]) -> Number {
    let bits = |bytes: &[u8]| {
        bytes
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    let float = |bytes| match float_name(element) {
        Some("f16") => half::f16::from_bits(bits(bytes) as u16).into(),
        Some("bf16") => half::bf16::from_bits(bits(bytes) as u16).into(),
        Some("f32") => f32::from_bits(bits(bytes) as u32).into(),
        _ => f64::from_bits(bits(bytes)),
    };
    match element {
        ElementType::Bool => Number::Integer(-i64::from(bytes[0])),
        ElementType::Complex32 | ElementType::Complex64 => {
            let (re, im) = bytes.split_at(bytes.len() / 2);
            Number::Complex(float(re).into(), float(im).into())
        }
        _ if float_name(element).is_some() => float(bytes).into(),
        _ => {
            let unused = 64 - 8 * bytes.len();
            Number::Integer((bits(bytes) as i64) << unused >> unused)
        }
    }
}

/// How far each element is from the first, in row-major order.
fn offsets(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    shape
        .iter()
        .zip(strides)
        .fold(vec![0], |outer, (&size, stride)| {
            outer
                .into_iter()
                .cartesian_product(0..size as isize)
                .map(|(start, at)| start + at * stride)
                .collect()
        })
}

/// An argument's memory.
pub struct Memory {
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub byte_strides: Vec<isize>,
    pub bytes: Vec<u8>,
    pub first: usize,
    /// Where each element starts.
    places: Vec<usize>,
}

impl Memory {
    fn new(element: ElementType, value: &Value, strides: &[isize]) -> Self {
        let (shape, size) = (value.shape().to_vec(), element.size());
        let row_major = |d: usize| shape[d + 1..].iter().product::<usize>() as isize;
        let byte_strides = (0..shape.len())
            .map(|d| strides.get(d).copied().unwrap_or(row_major(d)) * size as isize)
            .collect_vec();
        let offsets = offsets(&shape, &byte_strides);
        let first = MARGIN + offsets.iter().min().map_or(0, |least| least.unsigned_abs());
        let places = offsets
            .iter()
            .map(|&offset| first.strict_add_signed(offset))
            .collect_vec();
        let mut bytes = vec![FILLER; places.iter().max().unwrap_or(&first) + size + MARGIN];
        for (&place, number) in places.iter().zip(value.numbers()) {
            bytes[place..place + size].copy_from_slice(&encode(element, number));
        }
        Self {
            element,
            shape,
            byte_strides,
            bytes,
            first,
            places,
        }
    }

    fn value(&self) -> Value {
        let numbers = self
            .places
            .iter()
            .map(|&at| decode(self.element, &self.bytes[at..at + self.element.size()]));
        Array::new(&self.shape, numbers).into()
    }

    fn has_strayed(mut self) -> bool {
        for &place in &self.places {
            self.bytes[place..place + self.element.size()].fill(FILLER);
        }
        self.bytes.iter().any(|&byte| byte != FILLER)
    }

    fn foreign(&mut self, is_array: bool) -> Foreign<'_> {
        if !is_array {
            return Foreign::Scalar(match self.value().numbers()[0] {
                Number::Integer(value) if self.element == ElementType::Bool => {
                    Scalar::from(value != 0)
                }
                Number::Integer(value) => value.into(),
                Number::Float(x) => x.value().into(),
                Number::Complex(re, im) => {
                    num_complex::Complex64::new(re.value(), im.value()).into()
                }
                Number::Undefined(_) => unreachable!("bytes decode to numbers"),
            });
        }
        let first = self.bytes.as_mut_ptr().wrapping_add(self.first);
        // SAFETY: every element lies in `bytes`, which stays borrowed exclusively.
        Foreign::Array(unsafe {
            ForeignArray::new(self.element, first, &self.shape, &self.byte_strides).writable(true)
        })
    }
}

fn result(value: &DynValue) -> Value {
    match value {
        DynValue::Scalar(scalar) => Value::Scalar(match scalar.number() {
            mlir_exec::Number::Bool(value) => value.into(),
            mlir_exec::Number::Integer(value) => Number::Integer(value as i64),
            mlir_exec::Number::Float(value) => value.into(),
            mlir_exec::Number::Complex(z) => Number::Complex(z.re.into(), z.im.into()),
            other => panic!("{other:?} is a new kind of number"),
        }),
        DynValue::Array(buffer) => {
            let array = buffer.as_foreign();
            let numbers = offsets(array.shape(), array.byte_strides())
                .into_iter()
                .map(|offset| {
                    // SAFETY: the offset is that of one of the buffer's elements.
                    let bytes = unsafe {
                        std::slice::from_raw_parts(
                            array.as_ptr().offset(offset),
                            array.element().size(),
                        )
                    };
                    decode(array.element(), bytes)
                });
            Array::new(array.shape(), numbers).into()
        }
        other => panic!("{other:?} is a new kind of result"),
    }
}

pub fn lay_out(signature: &Signature, ctx: &Context, arguments: &[Argument]) -> Vec<Memory> {
    let elements = (signature.parameters().iter()).map(|parameter| parameter.ty().element());
    (elements.zip(arguments))
        .map(|(element, argument)| Memory::new(element, &argument.value(ctx), &argument.strides))
        .collect()
}

impl Outputs {
    pub fn new(results: Vec<Value>, memories: Vec<Memory>) -> Self {
        Self {
            results: results.len(),
            values: (results
                .into_iter()
                .chain(memories.iter().map(Memory::value)))
            .collect(),
            strayed: memories.into_iter().position(Memory::has_strayed),
        }
    }
}

pub fn call(kernel: &Kernel, ctx: &Context, arguments: &[Argument]) -> mlir_exec::Result<Outputs> {
    let mut memories = lay_out(kernel.signature(), ctx, arguments);
    let foreign = (memories.iter_mut().zip(kernel.signature().parameters()))
        .map(|(memory, parameter)| memory.foreign(parameter.ty().is_array()));
    let results = kernel.call_foreign(&foreign.collect_vec())?;
    Ok(Outputs::new(results.iter().map(result).collect(), memories))
}
