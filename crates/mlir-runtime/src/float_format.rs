//! The floating-point formats of fewer than 32 bits.

/// Which bit patterns of a format are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// Those with the highest exponent, as in IEEE 754.
    TopExponent,
    /// All ones is NaN, whatever the sign.
    AllOnes,
    /// What would be -0 is NaN.
    NegativeZero,
    None,
}

/// One with no fraction has no sign and no zero either.
#[derive(Clone, Copy, Debug)]
pub struct FloatFormat {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    pub bias: i32,
    pub special: Special,
}

/// MLIR's name for each format, and its position in LLVM's `APFloat::Semantics`.
const FORMATS: [(&str, i32, u32, u32, i32, Special); 15] = [
    ("f16", 0, 5, 10, 15, Special::TopExponent),
    ("bf16", 1, 8, 7, 127, Special::TopExponent),
    ("f32", 2, 8, 23, 127, Special::TopExponent),
    ("f8E5M2", 7, 5, 2, 15, Special::TopExponent),
    ("f8E5M2FNUZ", 8, 5, 2, 16, Special::NegativeZero),
    ("f8E4M3", 9, 4, 3, 7, Special::TopExponent),
    ("f8E4M3FN", 10, 4, 3, 7, Special::AllOnes),
    ("f8E4M3FNUZ", 11, 4, 3, 8, Special::NegativeZero),
    ("f8E4M3B11FNUZ", 12, 4, 3, 11, Special::NegativeZero),
    ("f8E3M4", 13, 3, 4, 3, Special::TopExponent),
    ("tf32", 14, 8, 10, 127, Special::TopExponent),
    ("f8E8M0FNU", 15, 8, 0, 127, Special::AllOnes),
    ("f6E3M2FN", 16, 3, 2, 3, Special::None),
    ("f6E2M3FN", 17, 2, 3, 1, Special::None),
    ("f4E2M1FN", 18, 2, 1, 1, Special::None),
];

impl FloatFormat {
    fn find(is_it: impl Fn(&str, i32) -> bool) -> Option<Self> {
        let &(_, _, exponent_bits, fraction_bits, bias, special) =
            FORMATS.iter().find(|format| is_it(format.0, format.1))?;
        Some(Self {
            exponent_bits,
            fraction_bits,
            bias,
            special,
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::find(|own, _| own == name)
    }

    pub(crate) fn numbered(semantics: i32) -> Option<Self> {
        Self::find(|_, own| own == semantics)
    }

    pub fn width(self) -> u32 {
        self.exponent_bits + self.fraction_bits + u32::from(self.fraction_bits > 0)
    }

    /// All bits but the sign.
    pub fn magnitude_mask(self) -> i64 {
        (1 << (self.exponent_bits + self.fraction_bits)) - 1
    }

    /// The bits of the largest finite value.
    pub fn largest(self) -> i64 {
        self.magnitude_mask()
            - match self.special {
                Special::TopExponent => 1 << self.fraction_bits,
                Special::AllOnes => 1,
                Special::NegativeZero | Special::None => 0,
            }
    }

    /// The bits that a NaN becomes. In a format that has none, those are of -0.
    pub fn nan(self) -> i64 {
        let quiet = if self.special == Special::TopExponent {
            1 << (self.fraction_bits - 1)
        } else {
            0
        };
        self.largest() + 1 + quiet
    }

    /// The step between subnormal values.
    pub fn least(self) -> f64 {
        2f64.powi(1 - self.bias - self.fraction_bits as i32)
    }

    pub fn decode(self, bits: u64) -> f64 {
        let magnitude = bits as i64 & self.magnitude_mask();
        let is_negative = self.fraction_bits > 0 && bits >> (self.width() - 1) & 1 == 1;
        let (exponent, one) = (magnitude >> self.fraction_bits, 1 << self.fraction_bits);
        let size = match self.special {
            Special::TopExponent if magnitude == self.largest() + 1 => f64::INFINITY,
            Special::NegativeZero if is_negative && magnitude == 0 => return f64::NAN,
            _ if magnitude > self.largest() => f64::NAN,
            _ if exponent == 0 && self.fraction_bits > 0 => magnitude as f64 * self.least(),
            _ => (one + magnitude % one) as f64 * self.least() * 2f64.powi(exponent as i32 - 1),
        };
        if is_negative { -size } else { size }
    }

    /// Rounds to the nearest value, and a tie to the even one. What is too large becomes infinite,
    /// or else NaN, or else the largest value.
    pub fn encode(self, value: f64) -> u64 {
        let (size, has_fraction) = (value.abs(), self.fraction_bits > 0);
        let lowest = i64::from(has_fraction);
        let exponent = ((size.to_bits() >> 52) as i64 - 1023 + i64::from(self.bias))
            .clamp(lowest, 1 << self.exponent_bits);
        let steps = (size / self.least() / 2f64.powi(exponent as i32 - 1))
            .round_ties_even()
            .min(f64::from(u32::MAX));
        let magnitude = (((exponent - 1) << self.fraction_bits) + steps as i64).max(0);
        let sign = i64::from(value.is_sign_negative()) * (self.magnitude_mask() + 1);
        let bits = match self.special {
            _ if !has_fraction && (value <= 0.0 || value.is_nan()) => self.nan(),
            Special::NegativeZero | Special::None if value.is_nan() => self.nan(),
            Special::NegativeZero if magnitude > self.largest() => self.nan(),
            Special::NegativeZero if magnitude == 0 => 0,
            Special::None => sign | magnitude.min(self.largest()),
            _ if value.is_nan() => sign | self.nan(),
            _ => sign | magnitude.min(self.largest() + 1),
        };
        bits as u64
    }
}

#[cfg(test)]
mod tests {
    use mlir_core::{Attribute, Context, Type};

    use super::{FORMATS, FloatFormat};

    #[test]
    fn values_are_those_that_mlir_gives() {
        let ctx = Context::new();
        for (name, ..) in FORMATS {
            let (format, ty) = (
                FloatFormat::named(name).unwrap(),
                Type::parse(&ctx, name).unwrap(),
            );
            // LLVM widens this format's NaN to infinity.
            let count = (1u64 << format.width()) - u64::from(name == "f8E8M0FNU");
            for bits in (0..count).step_by(1 << (format.width().max(8) - 8)) {
                let parsed = Attribute::parse(&ctx, &format!("{bits:#x} : {name}")).unwrap();
                let value = format.decode(bits);
                assert_eq!(
                    value.to_string(),
                    parsed.to_f64(&ctx).unwrap().to_string(),
                    "{name} {bits:#x}"
                );
                assert!(
                    value.is_nan() || format.encode(value) == bits,
                    "{name} {bits:#x}"
                );
                let next = format.decode(bits + 1);
                if value.is_finite() && next.is_finite() && next.abs() > value.abs() {
                    for part in [0.25, 0.5, 0.75] {
                        let between = value + (next - value) * part;
                        let rounded = Attribute::float(&ctx, ty, between)
                            .unwrap()
                            .to_f64(&ctx)
                            .unwrap();
                        let is_checked = format.fraction_bits > 0;
                        assert!(
                            !is_checked || format.decode(format.encode(between)) == rounded,
                            "{name} {between}"
                        );
                    }
                }
            }
        }
    }
}
