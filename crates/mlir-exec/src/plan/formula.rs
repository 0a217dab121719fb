//! Integer expressions over a kernel's sizes, strides and addresses. Constants fold.

use std::rc::Rc;
use std::{fmt, ops};

use crate::model::{BufferId, ScalarId};

#[derive(Clone, PartialEq)]
pub(crate) struct Formula(pub Rc<Term>);

#[derive(PartialEq)]
pub(crate) enum Term {
    Int(i64),
    Flag(bool),
    Scalar(ScalarId),
    Size(BufferId, usize),
    /// In elements.
    Stride(BufferId, usize),
    /// That of the element at index zero.
    Address(BufferId),
    Binary(Operator, Formula, Formula),
    Select(Formula, Formula, Formula),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    Less,
    Equal,
    And,
    Or,
}

impl From<Term> for Formula {
    fn from(term: Term) -> Self {
        Self(Rc::new(term))
    }
}

impl From<i64> for Formula {
    fn from(value: i64) -> Self {
        Term::Int(value).into()
    }
}

impl From<bool> for Formula {
    fn from(value: bool) -> Self {
        Term::Flag(value).into()
    }
}

impl From<&Formula> for Formula {
    fn from(formula: &Formula) -> Self {
        formula.clone()
    }
}

impl Formula {
    pub fn known(&self) -> Option<i64> {
        match *self.0 {
            Term::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Whether this is known to be the truth value `flag`.
    pub fn is(&self, flag: bool) -> bool {
        *self.0 == Term::Flag(flag)
    }

    fn binary(&self, operator: Operator, other: impl Into<Self>) -> Self {
        use Operator::*;
        use Term::{Flag, Int};
        let other = other.into();
        match (operator, &*self.0, &*other.0) {
            (Add, Int(a), Int(b)) => a.saturating_add(*b).into(),
            (Sub, Int(a), Int(b)) => a.saturating_sub(*b).into(),
            (Mul, Int(a), Int(b)) => a.saturating_mul(*b).into(),
            (Div, Int(a @ 0..), Int(b @ 1..)) => (a / b).into(),
            (Rem, Int(a @ 0..), Int(b @ 1..)) => (a % b).into(),
            (Min, Int(a), Int(b)) => (*a.min(b)).into(),
            (Max, Int(a), Int(b)) => (*a.max(b)).into(),
            (Less, Int(a), Int(b)) => (a < b).into(),
            (Equal, Int(a), Int(b)) => (a == b).into(),
            (Equal, Flag(a), Flag(b)) => (a == b).into(),
            (Add | Sub, _, Int(0))
            | (Mul | Div, _, Int(1))
            | (Mul, Int(0), _)
            | (And, Flag(false), _)
            | (And, _, Flag(true))
            | (Or, Flag(true), _)
            | (Or, _, Flag(false)) => self.clone(),
            (Add, Int(0), _)
            | (Mul, Int(1), _)
            | (Mul, _, Int(0))
            | (And | Or, Flag(_), _)
            | (And | Or, _, Flag(_)) => other,
            _ => Term::Binary(operator, self.clone(), other).into(),
        }
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Min, other)
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Max, other)
    }

    pub fn lt(&self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Less, other)
    }

    pub fn gt(&self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    pub fn equals(&self, other: impl Into<Self>) -> Self {
        self.binary(Operator::Equal, other)
    }

    /// Whether this is from 1 to `most`.
    pub fn is_up_to(&self, most: impl Into<Self>) -> Self {
        self.gt(0) & !self.gt(most)
    }

    /// How often a loop with a positive `step` goes round, even if its bounds are 2⁶³ or more apart.
    pub fn trips(start: &Self, end: &Self, step: &Self) -> Self {
        // This is unsigned, as a division takes it at run time.
        let span = |less: i64| match start.known().zip(end.known()) {
            Some((start, end)) => end.max(start).wrapping_sub(start).wrapping_sub(less).into(),
            None => end.max(start) - start - less,
        };
        let trips = match step.known() {
            Some(1) => span(0),
            _ => span(0).equals(0).select(0, span(1) / step + 1),
        };
        match start.known() {
            Some(0..) => trips,
            _ => trips.lt(0).select(i64::MAX, &trips),
        }
    }

    pub fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + (&divisor - 1)) / divisor
    }

    pub fn round_up(&self, multiple: i64) -> Self {
        self.div_ceil(multiple) * multiple
    }

    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        match *self.0 {
            Term::Flag(true) => then.into(),
            Term::Flag(false) => otherwise.into(),
            _ => Term::Select(self.clone(), then.into(), otherwise.into()).into(),
        }
    }

    pub fn product(factors: impl IntoIterator<Item = Self>) -> Self {
        factors.into_iter().fold(1.into(), |all, one| all * one)
    }

    pub fn sum(terms: impl IntoIterator<Item = Self>) -> Self {
        terms.into_iter().fold(0.into(), |all, one| all + one)
    }

    pub fn all(tests: impl IntoIterator<Item = Self>) -> Self {
        tests.into_iter().fold(true.into(), |all, one| all & one)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident,)*) => {$(
        impl<T: Into<Formula>> ops::$trait<T> for &Formula {
            type Output = Formula;

            fn $method(self, other: T) -> Formula {
                self.binary(Operator::$operator, other)
            }
        }

        impl<T: Into<Formula>> ops::$trait<T> for Formula {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Operator::$operator, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitAnd bitand And, BitOr bitor Or,
}

impl ops::Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        self.equals(false)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Term::Int(value) => write!(f, "{value}"),
            Term::Flag(value) => write!(f, "{value}"),
            Term::Scalar(id) => write!(f, "scalar{id}"),
            Term::Size(buffer, dim) => write!(f, "size{buffer}[{dim}]"),
            Term::Stride(buffer, dim) => write!(f, "stride{buffer}[{dim}]"),
            Term::Address(buffer) => write!(f, "address{buffer}"),
            Term::Binary(Operator::Equal, test, no) if no.is(false) => write!(f, "!{test:?}"),
            Term::Binary(operator, a, b) => {
                let signs = ["+", "-", "*", "/", "%", "min", "max", "<", "==", "&", "|"];
                write!(f, "({a:?} {} {b:?})", signs[*operator as usize])
            }
            Term::Select(test, a, b) => write!(f, "({test:?} ? {a:?} : {b:?})"),
        }
    }
}
