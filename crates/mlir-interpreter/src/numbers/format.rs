//! The formats of floats. An `f64` holds a value of any of them.

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F16,
    BF16,
    F32,
    F64,
}

impl Format {
    /// The bits of the significand, with the hidden one.
    pub fn precision(self) -> i32 {
        match self {
            Self::F16 => 11,
            Self::BF16 => 8,
            Self::F32 => 24,
            Self::F64 => 53,
        }
    }

    pub fn width(self) -> u32 {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    pub fn max_exponent(self) -> i32 {
        (1 << (self.width() as i32 - self.precision() - 1)) - 1
    }

    pub fn largest(self) -> f64 {
        libm::scalbn(2.0 - self.ulp(1.0), self.max_exponent())
    }

    /// The distance between the floats around `x`.
    pub fn ulp(self, x: f64) -> f64 {
        let exponent = ((x.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - self.max_exponent());
        libm::scalbn(1.0, exponent + 1 - self.precision())
    }

    /// To the nearest, with ties to even.
    pub fn round(self, x: f64) -> f64 {
        match self {
            Self::F64 => x,
            Self::F32 => f64::from(x as f32),
            _ => self.round_by(x, f64::round_ties_even),
        }
    }

    /// In the direction in which `to_integer` rounds.
    pub fn round_by(self, x: f64, to_integer: fn(f64) -> f64) -> f64 {
        if !x.is_finite() {
            return x;
        }
        let rounded = to_integer(x / self.ulp(x)) * self.ulp(x);
        if rounded.abs() <= self.largest() {
            rounded
        } else if to_integer(0.75f64.copysign(x)) == 0.0 {
            self.largest().copysign(x)
        } else {
            f64::INFINITY.copysign(x)
        }
    }

    pub fn round_integer(self, x: i128) -> f64 {
        if self == Self::F64 || x.unsigned_abs() < 1 << 53 {
            return self.round(x as f64);
        }
        // One sticky bit for those that an `f64` would drop avoids rounding twice.
        let sticky = i128::from(x & 0xfff != 0) << 11;
        self.round((x & !0xfff | sticky) as f64)
    }

    pub fn encode(self, x: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f64(x).to_bits().into(),
            Self::BF16 => bf16::from_f32(x as f32).to_bits().into(),
            Self::F32 => (x as f32).to_bits().into(),
            Self::F64 => x.to_bits(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }
}
