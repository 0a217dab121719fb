//! Floats that know how far a correct compiler's value may be from theirs.

use itertools::Itertools;

use super::Format;
use super::reordered::Origin;

/// A float, and a bound on how far a correct compiler's may be from it.
#[derive(Clone, Copy, Debug)]
pub struct Float {
    /// The middle of the values that it admits.
    pub value: f64,
    pub(super) error: f64,
    pub(super) origin: Origin,
}

impl From<f64> for Float {
    fn from(value: f64) -> Self {
        Self {
            value,
            error: 0.0,
            origin: Origin::Other,
        }
    }
}

impl Float {
    /// The value when every op is taken in the source's order.
    pub fn value(self) -> f64 {
        self.value
    }

    /// The bound. At zero all bits must agree, except those of a NaN.
    pub fn error(self) -> f64 {
        self.error
    }

    pub(super) fn admits(self, actual: f64) -> bool {
        self.value.to_bits() == actual.to_bits()
            || (self.value.is_nan() && actual.is_nan())
            || (self.error > 0.0 && (self.value - actual).abs() <= self.error)
    }

    /// None if the bound reaches infinity, and so says nothing.
    pub(super) fn within(format: Format, value: f64, error: f64) -> Option<Self> {
        (value.abs() + error < format.largest()).then_some(Self {
            error,
            ..value.into()
        })
    }

    /// The least and the greatest value that it may have.
    pub(super) fn range(self) -> [f64; 2] {
        if self.error == 0.0 {
            return [self.value; 2];
        }
        [
            (self.value - self.error).next_down(),
            (self.value + self.error).next_up(),
        ]
    }

    pub(super) fn negated(self) -> Self {
        Self {
            value: -self.value,
            ..self
        }
    }

    /// A function that is correctly rounded. It must stray furthest at the ends of its operands' ranges.
    pub(super) fn rounded(
        format: Format,
        operands: &[Self],
        function: impl Fn(&[f64]) -> f64,
    ) -> Option<Self> {
        let value = format.round(function(&operands.iter().map(|x| x.value).collect_vec()));
        if operands.iter().all(|x| x.error == 0.0) {
            return Some(value.into());
        }
        let mut ends = operands
            .iter()
            .map(|x| x.range())
            .multi_cartesian_product()
            .map(|corner| format.round(function(&corner)));
        if !value.is_finite() {
            let exact = Self::from(value);
            return ends.all(|end| exact.admits(end)).then_some(exact);
        }
        let spread = ends.try_fold(0.0, |most: f64, end| {
            end.is_finite().then(|| most.max((end - value).abs()))
        })?;
        Self::within(format, value, spread + format.ulp(value.abs() + spread))
    }

    /// As `rounded`, for a function that is computed to within `ulps` of its exact result.
    pub(super) fn approximated(
        format: Format,
        ulps: f64,
        operands: &[Self],
        function: impl Fn(&[f64]) -> f64,
    ) -> Option<Self> {
        let near = Self::rounded(format, operands, function)?;
        let is_special =
            |x: &Self| x.error == 0.0 && [0.0, 1.0, f64::INFINITY].contains(&x.value.abs());
        if !near.value.is_finite() || (near.value == 0.0 && operands.iter().all(is_special)) {
            return Some(near);
        }
        // The reference is itself rounded, and in `f64` approximated.
        let ulps = ulps + if format == Format::F64 { 2.0 } else { 0.5 };
        let error = near.error + ulps * format.ulp(near.value.abs() + near.error);
        Self::within(format, near.value, error)
    }
}

impl std::fmt::Display for Float {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.value)?;
        if self.error > 0.0 {
            write!(f, " ± {:.1e}", self.error)?;
        }
        Ok(())
    }
}
