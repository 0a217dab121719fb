//! Bounds on sums and products that hold in whatever order they are taken.

use super::{Float, Format};

/// What a reduction needs to know about where a float came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Other,
    /// A multiplication that was rounded, which a sum may take in unrounded.
    RoundedProduct,
    Sum(Terms),
    /// No product of some of the factors is further than this many binades from one.
    Product(f64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    count: i32,
    /// Every term is a multiple of two to this power.
    grain: i32,
    /// The sum of the finite terms' magnitudes.
    magnitude: f64,
    /// The sum of the terms' own errors.
    error: f64,
}

/// The exponent of the lowest bit that is set.
fn grain(x: f64) -> i32 {
    if x == 0.0 || !x.is_finite() {
        return f64::MAX_EXP;
    }
    let (fraction, exponent) = libm::frexp(x.abs());
    exponent - 53 + (libm::scalbn(fraction, 53) as u64).trailing_zeros() as i32
}

impl Float {
    fn terms(self, format: Format) -> Terms {
        let rounding = match self.origin {
            Origin::Sum(terms) => return terms,
            Origin::RoundedProduct if self.value.is_infinite() => f64::INFINITY,
            Origin::RoundedProduct => format.ulp(self.value),
            _ => 0.0,
        };
        Terms {
            count: 1,
            grain: grain(self.value),
            magnitude: if self.value.is_finite() {
                self.value.abs()
            } else {
                0.0
            },
            error: self.error + rounding,
        }
    }

    /// One step of a sum.
    pub(super) fn add_reordered(self, other: Self, format: Format) -> Option<Self> {
        let (a, b) = (self.terms(format), other.terms(format));
        let terms = Terms {
            count: a.count.saturating_add(b.count),
            grain: a.grain.min(b.grain),
            magnitude: a.magnitude + b.magnitude,
            error: a.error + b.error,
        };
        let value = format.round(self.value + other.value);
        // Then every partial sum is a float, and nothing is ever rounded.
        let is_exact = terms.error == 0.0
            && terms.magnitude < libm::scalbn(1.0, terms.grain + format.precision());
        let growth = libm::expm1(f64::from(terms.count) * format.ulp(1.0) / 2.0);
        let error = terms.error + 2.0 * growth * (terms.magnitude + terms.error);
        // Some order might overflow.
        Self::within(format, terms.magnitude, error)?;
        Some(Self {
            value,
            error: if is_exact || !value.is_finite() {
                0.0
            } else {
                error
            },
            origin: Origin::Sum(terms),
        })
    }

    /// An ordinary multiplication, which remembers whether it was rounded.
    pub(super) fn multiply(self, other: Self, format: Format) -> Option<Self> {
        let mut product = Self::rounded(format, &[self, other], |x| x[0] * x[1])?;
        let is_ordinary = |x: Self| x.value.is_finite() && x.value != 0.0;
        if is_ordinary(self)
            && is_ordinary(other)
            && (!is_ordinary(product)
                || grain(product.value) != grain(self.value) + grain(other.value))
        {
            product.origin = Origin::RoundedProduct;
        }
        Some(product)
    }

    /// One step of a product.
    pub(super) fn multiply_reordered(self, other: Self, format: Format) -> Option<Self> {
        let binades = |x: Self| match x.origin {
            Origin::Product(binades) => binades,
            _ if x.value == 0.0 || !x.value.is_finite() => 0.0,
            _ => x.value.abs().log2().abs(),
        };
        let binades = binades(self) + binades(other);
        // Some order might overflow or underflow.
        if binades > f64::from(format.max_exponent() - 2) {
            return None;
        }
        let mut product = self.multiply(other, format)?;
        if product.value.is_normal()
            && (product.error > 0.0 || matches!(product.origin, Origin::RoundedProduct))
        {
            product.error += 2.0 * format.ulp(product.value);
        }
        product.origin = Origin::Product(binades);
        Some(product)
    }
}
