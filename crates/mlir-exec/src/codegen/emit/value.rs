//! Scalars and vectors in generated code, with their arithmetic.

use std::{fmt, ops};

use super::{Emitter, type_text, typed};
use crate::model::{Opcode, Ty};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Name {
    Numbered(u32),
    Int(i64),
    Float(f64),
    /// A place in the emitter's constants.
    Constant(usize),
}

/// A scalar, or a vector if it has several lanes. Constants fold. Integers are signed, but
/// `/` and `%` take none below zero.
#[derive(Clone, Copy)]
pub(in crate::codegen) struct Value<'e> {
    pub emitter: &'e Emitter,
    pub(super) name: Name,
    pub ty: Ty,
    pub lanes: u32,
}

/// A value, or a Rust number that takes the type of the value beside it.
pub(in crate::codegen) trait Operand<'e>: Copy {
    fn like(self, emitter: &'e Emitter, ty: Ty) -> Value<'e>;
}

impl<'e> Operand<'e> for Value<'e> {
    fn like(self, _: &'e Emitter, _: Ty) -> Value<'e> {
        self
    }
}

impl<'e> Operand<'e> for i64 {
    fn like(self, emitter: &'e Emitter, ty: Ty) -> Value<'e> {
        emitter.int_of(ty, self)
    }
}

impl<'e> Operand<'e> for f64 {
    fn like(self, emitter: &'e Emitter, ty: Ty) -> Value<'e> {
        emitter.float(ty, self)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name, self.ty) {
            (Name::Numbered(number), _) => write!(f, "%v{number}"),
            (Name::Constant(index), _) => f.write_str(&self.emitter.constants.borrow()[index]),
            _ if self.lanes > 1 => write!(f, "splat ({})", self.splat(1).typed()),
            (Name::Int(_), Ty::Pointer) => f.write_str("null"),
            (Name::Int(value), _) => write!(f, "{value}"),
            (Name::Float(value), Ty::F32) => {
                write!(f, "0x{:016X}", f64::from(value as f32).to_bits())
            }
            (Name::Float(value), _) => write!(f, "0x{:016X}", value.to_bits()),
        }
    }
}

impl<'e> Value<'e> {
    pub(super) fn type_text(self) -> impl fmt::Display {
        type_text(self.ty, self.lanes)
    }

    pub(super) fn typed(self) -> impl fmt::Display {
        fmt::from_fn(move |f| write!(f, "{} {self}", self.type_text()))
    }

    pub fn known(self) -> Option<i64> {
        if let Name::Int(value) = self.name {
            Some(value)
        } else {
            None
        }
    }

    pub fn known_float(self) -> Option<f64> {
        if let Name::Float(value) = self.name {
            Some(value)
        } else {
            None
        }
    }

    pub fn is_scalar(self) -> bool {
        self.lanes == 1
    }

    /// A number of this value's type.
    pub fn same(self, number: impl Operand<'e>) -> Self {
        number.like(self.emitter, self.ty)
    }

    pub fn splat(self, lanes: u32) -> Self {
        if self.lanes == lanes || matches!(self.name, Name::Int(_) | Name::Float(_)) {
            return Self { lanes, ..self };
        }
        let (emitter, vector, mask) = (
            self.emitter,
            type_text(self.ty, lanes),
            type_text(Ty::I32, lanes),
        );
        let scalar = self.typed();
        let first = emitter.define(
            self.ty,
            lanes,
            format_args!("insertelement {vector} poison, {scalar}, i64 0"),
        );
        let text =
            format_args!("shufflevector {vector} {first}, {vector} poison, {mask} zeroinitializer");
        emitter.define(self.ty, lanes, text)
    }

    /// Picks lanes from this vector followed by `other`.
    pub fn shuffle(self, other: Self, picks: impl ExactSizeIterator<Item = u32>) -> Self {
        let picks = self.emitter.ints(Ty::I32, picks.map(i64::from));
        let operands = typed([self, other, picks]);
        (self.emitter).define(
            self.ty,
            picks.lanes,
            format_args!("shufflevector {operands}"),
        )
    }

    /// One step of a transpose: this vector's odd blocks of lanes trade with `other`'s even ones.
    pub fn swap_blocks(self, other: Self, block: u32) -> [Self; 2] {
        let source = |lane: u32| {
            if lane & block == 0 {
                lane
            } else {
                self.lanes + lane - block
            }
        };
        [0, block]
            .map(|shift| self.shuffle(other, (0..self.lanes).map(|lane| source(lane) + shift)))
    }

    pub fn lane(self, lane: impl Operand<'e>) -> Self {
        let operands = typed([self, lane.like(self.emitter, Ty::I64)]);
        (self.emitter).define(self.ty, 1, format_args!("extractelement {operands}"))
    }

    /// A vector of these scalars.
    pub fn of_lanes(scalars: &[Self]) -> Self {
        let (first, lanes) = (scalars[0], scalars.len() as u32);
        let insert = |vector: Self, (lane, &scalar): (usize, &Self)| {
            let operands = typed([vector, scalar]);
            let text = format_args!("insertelement {operands}, i64 {lane}");
            first.emitter.define(first.ty, lanes, text)
        };
        let zeros = first.emitter.zero(first.ty).splat(lanes);
        scalars.iter().enumerate().fold(zeros, insert)
    }

    /// One part of a complex parameter.
    pub fn part(self, index: u32) -> Self {
        let whole = self.typed();
        (self.emitter).define(
            self.ty.computed_as(),
            1,
            format_args!("extractvalue {whole}, {index}"),
        )
    }

    /// The same bits, as other lanes.
    pub fn reinterpret(self, ty: Ty, lanes: u32) -> Self {
        self.convert("bitcast", ty, lanes)
    }

    /// The lanes `start..start + count`.
    pub fn slice(self, start: u32, count: u32) -> Self {
        match count {
            _ if count == self.lanes => self,
            1 => self.lane(i64::from(start)),
            _ => self.shuffle(self, start..start + count),
        }
    }

    /// The lanes of all the `parts`, whose number is a power of two.
    pub fn joined(mut parts: Vec<Self>) -> Self {
        while parts.len() > 1 {
            let join = |pair: &[Self]| pair[0].shuffle(pair[1], 0..2 * pair[0].lanes);
            parts = parts.chunks(2).map(join).collect();
        }
        parts[0]
    }

    /// Combines the two halves with `pick` until `lanes` are left.
    pub fn halved_to(mut self, lanes: u32, pick: &dyn Fn(Self, Self) -> Self) -> Self {
        while self.lanes > lanes {
            let half = self.lanes / 2;
            self = pick(self.slice(0, half), self.slice(half, half));
        }
        self
    }

    /// The first lane for which `condition` holds. There is one.
    pub fn first_where(self, condition: Self) -> Self {
        let places = condition.select(
            self.emitter.lane_numbers(Ty::I32, self.lanes),
            i64::from(i32::MAX),
        );
        self.lane(places.halved_to(1, &|a, b| a.min(b)))
    }

    /// Whether any lane is true.
    pub fn any(self) -> Self {
        match self.lanes {
            1 => self,
            _ => self
                .emitter
                .call("llvm.vector.reduce.or", &[self], Ty::BOOL, 1),
        }
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        self.emitter.apply(opcode, &[self], self.ty)
    }

    pub fn binary(self, opcode: Opcode, other: impl Operand<'e>) -> Self {
        self.emitter
            .apply(opcode, &[self, self.same(other)], self.ty)
    }

    pub fn cast(self, opcode: Opcode, ty: Ty) -> Self {
        if ty == self.ty {
            self
        } else {
            self.emitter.apply(opcode, &[self], ty)
        }
    }

    pub fn bitcast(self, ty: Ty) -> Self {
        self.cast(Opcode::Bitcast, ty)
    }

    /// Sign-extends or truncates an integer.
    pub fn resize(self, ty: Ty) -> Self {
        match (self.known(), self.ty, ty) {
            (Some(value), ..) => self.emitter.int_of(ty, value).splat(self.lanes),
            (_, Ty::Int(from), Ty::Int(to)) if from > to => self.cast(Opcode::TruncI, ty),
            _ => self.cast(Opcode::ExtSI, ty),
        }
    }

    fn arithmetic(
        self,
        other: Self,
        opcodes: &[Opcode],
        fold: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        match self
            .known()
            .zip(other.known())
            .and_then(|(a, b)| fold(a, b))
        {
            Some(folded) => self.same(folded).splat(self.lanes.max(other.lanes)),
            None => self.binary(opcodes[usize::from(!self.ty.is_int())], other),
        }
    }

    /// Integer `min`. For floats, a NaN in `self` is kept.
    pub fn min(self, other: impl Operand<'e>) -> Self {
        let other = self.same(other);
        if self.ty.is_int() {
            self.arithmetic(other, &[Opcode::MinSI], |a, b| Some(a.min(b)))
        } else {
            other.lt(self).select(other, self)
        }
    }

    /// Integer `max`. For floats, a NaN in `self` is kept.
    pub fn max(self, other: impl Operand<'e>) -> Self {
        let other = self.same(other);
        if self.ty.is_int() {
            self.arithmetic(other, &[Opcode::MaxSI], |a, b| Some(a.max(b)))
        } else {
            other.gt(self).select(other, self)
        }
    }

    pub fn div_ceil(self, divisor: impl Operand<'e>) -> Self {
        let divisor = self.same(divisor);
        (self + (divisor - 1)) / divisor
    }

    pub fn abs(self) -> Self {
        self.unary(Opcode::AbsF)
    }

    pub fn copy_sign(self, sign: Self) -> Self {
        self.binary(Opcode::CopySign, sign)
    }

    fn ordered(self, other: Self, [int, float]: [i64; 2], fold: fn(&i64, &i64) -> bool) -> Self {
        match self.known().zip(other.known()) {
            Some((a, b)) => self
                .emitter
                .int_of(Ty::BOOL, fold(&a, &b).into())
                .splat(self.lanes.max(other.lanes)),
            None => self.compare(if self.ty.is_int() { int } else { float }, other),
        }
    }

    pub fn eq(self, other: impl Operand<'e>) -> Self {
        self.ordered(self.same(other), [0, 1], i64::eq)
    }

    pub fn lt(self, other: impl Operand<'e>) -> Self {
        self.ordered(self.same(other), [2, 4], i64::lt)
    }

    pub fn gt(self, other: impl Operand<'e>) -> Self {
        self.same(other).lt(self)
    }

    pub fn is_nan(self) -> Self {
        const UNORDERED: i64 = 14;
        self.compare(UNORDERED, self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $names:expr, $fold:expr, $neutral:expr, $commutes:expr;)*) => {$(
        impl<'e, T: Operand<'e>> ops::$trait<T> for Value<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let other = self.same(other);
                let lanes = self.lanes.max(other.lanes);
                if other.known().is_some() && other.known() == $neutral {
                    self.splat(lanes)
                } else if $commutes && self.known() == $neutral {
                    other.splat(lanes)
                } else if matches!($names[0], Opcode::MulI | Opcode::AndI) && [self.known(), other.known()].contains(&Some(0)) {
                    self.same(0).splat(lanes)
                } else {
                    self.arithmetic(other, &$names, $fold)
                }
            }
        }
    )*};
}

operators! {
    Add add [Opcode::AddI, Opcode::AddF], i64::checked_add, Some(0), true;
    Sub sub [Opcode::SubI, Opcode::SubF], i64::checked_sub, Some(0), false;
    Mul mul [Opcode::MulI, Opcode::MulF], i64::checked_mul, Some(1), true;
    Div div [Opcode::DivUI, Opcode::DivF], |a: i64, b| a.checked_div(b).filter(|_| a | b >= 0), Some(1), false;
    Rem rem [Opcode::RemUI, Opcode::RemF], |a: i64, b| a.checked_rem(b).filter(|_| a | b >= 0), None, false;
    BitAnd bitand [Opcode::AndI], |a, b| Some(a & b), Some(-1), true;
    BitOr bitor [Opcode::OrI], |a, b| Some(a | b), Some(0), true;
    BitXor bitxor [Opcode::XorI], |a, b| Some(a ^ b), Some(0), true;
    Shl shl [Opcode::ShlI], |_, _| None, Some(0), false;
    Shr shr [Opcode::ShrSI], |_, _| None, Some(0), false;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_int() {
            self.same(0) - self
        } else {
            self.unary(Opcode::NegF)
        }
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}
