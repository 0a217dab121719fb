//! The helpers that LLVM calls for operations that the processor lacks.

use half::{bf16, f16};

use crate::symbols;

/// A 16-bit float as the C ABI passes it: in the low bits of a floating-point register.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct HalfRegister(f32);

impl HalfRegister {
    fn new(bits: u16) -> Self {
        Self(f32::from_bits(bits.into()))
    }

    fn bits(self) -> u16 {
        self.0.to_bits() as u16
    }
}

/// Narrows so that rounding again, to a 16-bit float, gives what rounding once would.
pub fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

extern "C" fn f32_to_f16(value: f32) -> HalfRegister {
    HalfRegister::new(f16::from_f32(value).to_bits())
}

extern "C" fn f64_to_f16(value: f64) -> HalfRegister {
    f32_to_f16(round_to_odd(value))
}

extern "C" fn f32_to_bf16(value: f32) -> HalfRegister {
    HalfRegister::new(bf16::from_f32(value).to_bits())
}

extern "C" fn f64_to_bf16(value: f64) -> HalfRegister {
    f32_to_bf16(round_to_odd(value))
}

extern "C" fn f16_to_f32(value: HalfRegister) -> f32 {
    f16::from_bits(value.bits()).to_f32()
}

extern "C" fn f16_to_f64(value: HalfRegister) -> f64 {
    f16_to_f32(value).into()
}

extern "C" fn bf16_to_f32(value: HalfRegister) -> f32 {
    bf16::from_bits(value.bits()).to_f32()
}

extern "C" fn powi_f32(base: f32, exponent: i32) -> f32 {
    base.powi(exponent)
}

extern "C" fn powi_f64(base: f64, exponent: i32) -> f64 {
    base.powi(exponent)
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![
        "__truncsfhf2" => f32_to_f16,
        "__truncdfhf2" => f64_to_f16,
        "__truncsfbf2" => f32_to_bf16,
        "__truncdfbf2" => f64_to_bf16,
        "__extendhfsf2" => f16_to_f32,
        "__extendhfdf2" => f16_to_f64,
        "__extendbfsf2" => bf16_to_f32,
        "__powisf2" => powi_f32,
        "__powidf2" => powi_f64,
    ]
}
