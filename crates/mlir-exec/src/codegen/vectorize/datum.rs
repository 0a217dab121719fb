//! The value of a node across the lanes.

use crate::codegen::emit::{Emitter, Value};
use crate::model::{Kind, Ty};

/// A scalar [`Value`] in here is the same in every lane.
#[derive(Clone, Copy)]
pub(in crate::codegen) enum Datum<'e> {
    Real(Value<'e>),
    Complex(Value<'e>, Value<'e>),
    /// The 64-bit integers `base + lane * step`.
    Linear {
        base: Value<'e>,
        step: Value<'e>,
    },
}

impl<'e> Datum<'e> {
    pub fn counting_from(base: Value<'e>) -> Self {
        Self::Linear {
            base,
            step: base.same(1),
        }
    }

    /// An [`Kind::Int`] or [`Kind::Float`], in each part of `ty`.
    pub fn constant(emitter: &'e Emitter, ty: Ty, kind: &Kind) -> Self {
        let part = match *kind {
            Kind::Int(value) => emitter.int_of(ty, value),
            Kind::Float(value) => emitter.float(ty.computed_as(), f64::from_bits(value)),
            _ => unreachable!("only numbers are constants"),
        };
        Self::from_parts(ty, || part)
    }

    pub fn from_parts(ty: Ty, mut next: impl FnMut() -> Value<'e>) -> Self {
        if ty.is_complex() {
            Self::Complex(next(), next())
        } else {
            Self::Real(next())
        }
    }

    /// The value of a datum that is known to be [`Self::Real`].
    pub fn real(self) -> Value<'e> {
        match self {
            Self::Real(value) => value,
            _ => unreachable!("the value is real and not linear"),
        }
    }

    /// The real and imaginary parts, or the one value, with a linear datum spelled out.
    pub fn parts(self, lanes: u32) -> Vec<Value<'e>> {
        match self {
            Self::Real(value) => vec![value],
            Self::Complex(re, im) => vec![re, im],
            Self::Linear { base, step } => {
                vec![base.emitter.lane_numbers(Ty::I64, lanes) * step + base]
            }
        }
    }

    /// Applies `change` to each part of a datum that is not linear.
    pub fn map(self, change: impl Fn(Value<'e>) -> Value<'e>) -> Self {
        match self {
            Self::Complex(re, im) => Self::Complex(change(re), change(im)),
            _ => Self::Real(change(self.real())),
        }
    }

    pub fn is_uniform(self) -> bool {
        match self {
            Self::Real(value) => value.is_scalar(),
            Self::Complex(re, im) => re.is_scalar() && im.is_scalar(),
            Self::Linear { .. } => false,
        }
    }

    /// The base and step, if this is a linear or uniform integer.
    pub fn as_linear(self) -> Option<(Value<'e>, Value<'e>)> {
        match self {
            Self::Linear { base, step } => Some((base, step)),
            Self::Real(base) if base.is_scalar() && base.ty == Ty::I64 => {
                Some((base, base.same(0)))
            }
            _ => None,
        }
    }

    fn linear(base: Value<'e>, step: Value<'e>) -> Self {
        if step.known() == Some(0) {
            Self::Real(base)
        } else {
            Self::Linear { base, step }
        }
    }

    /// The sum of two integers.
    pub fn plus(self, other: Self, lanes: u32) -> Self {
        match self.as_linear().zip(other.as_linear()) {
            Some((a, b)) => Self::linear(a.0 + b.0, a.1 + b.1),
            None => Self::Real(self.parts(lanes)[0] + other.parts(lanes)[0]),
        }
    }

    /// An integer times a scalar.
    pub fn times(self, factor: Value<'e>) -> Self {
        match self {
            Self::Linear { base, step } => Self::linear(base * factor, step * factor),
            _ => Self::Real(self.real() * factor),
        }
    }

    /// The parts of all of `data`, each with every lane, as loops and branches carry them.
    pub fn flatten(data: &[Self], lanes: u32) -> Vec<Value<'e>> {
        data.iter()
            .flat_map(|datum| datum.parts(lanes))
            .map(|part| part.splat(lanes))
            .collect()
    }

    /// The reverse of [`Self::flatten`].
    pub fn unflatten(types: &[Ty], parts: &[Value<'e>]) -> Vec<Self> {
        let mut parts = parts.iter().copied();
        types
            .iter()
            .map(|&ty| Self::from_parts(ty, || parts.next().expect("each type has its parts")))
            .collect()
    }
}
