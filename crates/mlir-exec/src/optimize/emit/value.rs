//! Scalars and vectors in generated code, with their arithmetic.

use std::{fmt, ops};

use super::{Emitter, join, type_text};
use crate::optimize::model::Ty;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Name {
    Ssa(u32),
    Int(i64),
    Float(f64),
}

/// A scalar, or a vector if it has several lanes. Integers are signed, and constants fold.
#[derive(Clone, Copy)]
pub(in crate::optimize) struct Value<'e> {
    pub emitter: &'e Emitter,
    pub(super) name: Name,
    pub ty: Ty,
    pub lanes: u32,
}

/// A value, or a Rust number that takes the type of the value beside it.
pub(in crate::optimize) trait Operand<'e>: Copy {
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
        let literal = match (self.name, self.ty) {
            (Name::Ssa(number), _) => {
                self.emitter.mention(number, self.ty);
                return write!(f, "%v{number}");
            }
            (Name::Int(value), Ty::BOOL) if self.lanes > 1 => (value != 0).to_string(),
            (Name::Int(value), Ty::BOOL) => (value & 1).to_string(),
            (Name::Int(value), _) => value.to_string(),
            (Name::Float(value), Ty::F32) => format!("0x{:08X}", (value as f32).to_bits()),
            (Name::Float(value), _) => format!("0x{:016X}", value.to_bits()),
        };
        let literal = if self.lanes == 1 {
            literal
        } else {
            format!("dense<{literal}>")
        };
        write!(
            f,
            "%v{}",
            self.emitter
                .constant(format!("{literal} : {}", self.type_text()))
        )
    }
}

impl<'e> Value<'e> {
    pub fn type_text(self) -> String {
        type_text(self.ty, self.lanes)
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
        if self.lanes == lanes || !matches!(self.name, Name::Ssa(_)) {
            return Self { lanes, ..self };
        }
        let text = format!(
            "vector.broadcast {self} : {} to {}",
            self.ty,
            type_text(self.ty, lanes)
        );
        self.emitter.define(self.ty, lanes, &text)
    }

    /// Picks lanes from this vector followed by `other`.
    pub fn shuffle(self, other: Self, picks: impl ExactSizeIterator<Item = u32>) -> Self {
        let lanes = picks.len() as u32;
        let picks = join(picks, |pick| pick.to_string());
        let text = format!(
            "llvm.shufflevector {self}, {other} [{picks}] : {}",
            self.type_text()
        );
        self.emitter.define(self.ty, lanes, &text)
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

    pub fn lane(self, lane: u32) -> Self {
        let text = format!(
            "llvm.extractelement {self}[{} : i64] : {}",
            self.emitter.int(lane.into()),
            self.type_text()
        );
        self.emitter.define(self.ty, 1, &text)
    }

    /// The same bits, as other lanes.
    pub fn reinterpret(self, ty: Ty, lanes: u32) -> Self {
        let text = format!(
            "llvm.bitcast {self} : {} to {}",
            self.type_text(),
            type_text(ty, lanes)
        );
        self.emitter.define(ty, lanes, &text)
    }

    /// The lanes `start..start + count`.
    pub fn slice(self, start: u32, count: u32) -> Self {
        match count {
            _ if count == self.lanes => self,
            1 => self.lane(start),
            _ => self.shuffle(self, start..start + count),
        }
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
        let first = places.halved_to(1, &|a, b| a.min(b));
        let text = format!(
            "llvm.extractelement {self}[{first} : i32] : {}",
            self.type_text()
        );
        self.emitter.define(self.ty, 1, &text)
    }

    /// Whether any lane is true.
    pub fn any(self) -> Self {
        if self.is_scalar() {
            return self;
        }
        let text = format!(
            "\"llvm.intr.vector.reduce.or\"({self}) : ({}) -> i1",
            self.type_text()
        );
        self.emitter.define(Ty::BOOL, 1, &text)
    }

    pub fn unary(self, name: &str) -> Self {
        self.emitter.apply(name, "", &[self], self.ty)
    }

    pub fn binary(self, name: &str, other: impl Operand<'e>) -> Self {
        self.emitter
            .apply(name, "", &[self, self.same(other)], self.ty)
    }

    /// Gives the operation that was just written, whose result this is, a location in MLIR's syntax.
    pub fn located(self, location: &str) -> Self {
        self.emitter.line(location);
        self
    }

    pub fn cast(self, name: &str, ty: Ty) -> Self {
        if ty == self.ty {
            self
        } else {
            self.emitter.apply(name, "", &[self], ty)
        }
    }

    pub fn bitcast(self, ty: Ty) -> Self {
        self.cast("arith.bitcast", ty)
    }

    /// Sign-extends or truncates an integer.
    pub fn resize(self, ty: Ty) -> Self {
        match (self.known(), self.ty, ty) {
            (Some(value), ..) => self.emitter.int_of(ty, value).splat(self.lanes),
            (_, Ty::Int(from), Ty::Int(to)) if from > to => self.cast("arith.trunci", ty),
            _ => self.cast("arith.extsi", ty),
        }
    }

    fn arithmetic(
        self,
        other: Self,
        [int, float]: [&str; 2],
        fold: fn(i64, i64) -> Option<i64>,
    ) -> Self {
        match self
            .known()
            .zip(other.known())
            .and_then(|(a, b)| fold(a, b))
        {
            Some(folded) => self.same(folded).splat(self.lanes.max(other.lanes)),
            None => self.binary(if self.ty.is_int() { int } else { float }, other),
        }
    }

    /// Integer `min`. For floats, a NaN in `self` is kept.
    pub fn min(self, other: impl Operand<'e>) -> Self {
        let other = self.same(other);
        if self.ty.is_int() {
            self.arithmetic(other, ["arith.minsi", ""], |a, b| Some(a.min(b)))
        } else {
            other.lt(self).select(other, self)
        }
    }

    /// Integer `max`. For floats, a NaN in `self` is kept.
    pub fn max(self, other: impl Operand<'e>) -> Self {
        let other = self.same(other);
        if self.ty.is_int() {
            self.arithmetic(other, ["arith.maxsi", ""], |a, b| Some(a.max(b)))
        } else {
            other.gt(self).select(other, self)
        }
    }

    pub fn div_ceil(self, divisor: impl Operand<'e>) -> Self {
        let divisor = self.same(divisor);
        (self + (divisor - 1)) / divisor
    }

    pub fn round_up(self, multiple: impl Operand<'e>) -> Self {
        self.div_ceil(multiple) * multiple
    }

    pub fn abs(self) -> Self {
        self.unary("math.absf")
    }

    pub fn copy_sign(self, sign: Self) -> Self {
        self.binary("math.copysign", sign)
    }

    /// `self * factor + addend`, rounded once where the processor can.
    pub fn mul_add(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Self {
        self.emitter.apply(
            "llvm.intr.fmuladd",
            "",
            &[self, self.same(factor), self.same(addend)],
            self.ty,
        )
    }

    /// Compares by one of `arith`'s predicates.
    pub fn compare(self, predicate: i64, other: Self) -> Self {
        let name = if self.ty.is_int() {
            "arith.cmpi"
        } else {
            "arith.cmpf"
        };
        self.emitter.apply(
            name,
            &format!("predicate = {predicate} : i64"),
            &[self, other],
            Ty::BOOL,
        )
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

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand<'e>) -> Self {
        let otherwise = then.same(otherwise);
        let lanes = self.lanes.max(then.lanes).max(otherwise.lanes);
        match self.known() {
            Some(0) => otherwise.splat(lanes),
            Some(_) => then.splat(lanes),
            None => self
                .emitter
                .apply("arith.select", "", &[self, then, otherwise], then.ty),
        }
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
                } else if matches!($names[0], "arith.muli" | "arith.andi") && [self.known(), other.known()].contains(&Some(0)) {
                    self.same(0).splat(lanes)
                } else {
                    self.arithmetic(other, $names, $fold)
                }
            }
        }
    )*};
}

operators! {
    Add add ["arith.addi", "arith.addf"], i64::checked_add, Some(0), true;
    Sub sub ["arith.subi", "arith.subf"], i64::checked_sub, Some(0), false;
    Mul mul ["arith.muli", "arith.mulf"], i64::checked_mul, Some(1), true;
    Div div ["arith.divsi", "arith.divf"], i64::checked_div, Some(1), false;
    Rem rem ["arith.remsi", "arith.remf"], i64::checked_rem, None, false;
    BitAnd bitand ["arith.andi", ""], |a, b| Some(a & b), Some(-1), true;
    BitOr bitor ["arith.ori", ""], |a, b| Some(a | b), Some(0), true;
    BitXor bitxor ["arith.xori", ""], |a, b| Some(a ^ b), Some(0), true;
    Shl shl ["arith.shli", ""], |_, _| None, Some(0), false;
    Shr shr ["arith.shrsi", ""], |_, _| None, Some(0), false;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.ty.is_int() {
            self.same(0) - self
        } else {
            self.unary("arith.negf")
        }
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1
    }
}
