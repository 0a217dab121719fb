//! Elements, and the arithmetic on them.

pub(crate) mod complex;
mod float;
mod format;
pub(crate) mod integer;
pub(crate) mod real;
mod reordered;

use mlir_core::{Attribute, AttributeKind, Context, FloatKind, Type, TypeKind};

pub use float::Float;
pub(crate) use format::Format;

use crate::fault::{FaultKind, Result, unsupported};

/// Why an element may have any value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undefined {
    /// It comes from memory that was never written.
    Uninitialised,
    /// It comes from poison.
    Poison,
    /// It depends on a choice left to the compiler, such as a rounding or a NaN's sign.
    Unspecified,
}

/// A scalar, or one element of an array.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// An integer or an index, extended by its sign. A true `i1` is thus -1.
    Integer(i64),
    /// A float of any type.
    Float(Float),
    /// The real and the imaginary part.
    Complex(Float, Float),
    /// Any value at all.
    Undefined(Undefined),
}

pub(crate) const POISON: Number = Number::Undefined(Undefined::Poison);
pub(crate) const UNINITIALISED: Number = Number::Undefined(Undefined::Uninitialised);
pub(crate) const UNSPECIFIED: Number = Number::Undefined(Undefined::Unspecified);

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Float(value.into())
    }
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Self::Integer(-i64::from(value))
    }
}

impl From<Option<Float>> for Number {
    fn from(value: Option<Float>) -> Self {
        value.map_or(UNSPECIFIED, Self::Float)
    }
}

impl Number {
    /// Whether a correct compiler may give `actual` where the interpreter gave this.
    pub fn admits(self, actual: Self) -> bool {
        match (self, actual) {
            (Self::Undefined(_), _) => true,
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.admits(b.value()),
            (Self::Complex(a, b), Self::Complex(c, d)) => {
                a.admits(c.value()) && b.admits(d.value())
            }
            _ => false,
        }
    }

    /// The integer, for a use that has no meaning unless it is defined.
    pub(crate) fn integer(self) -> Result<i64> {
        match self {
            Self::Integer(value) => Ok(value),
            other => Err(FaultKind::Undefined.because(format!("it depends on {other}"))),
        }
    }

    pub(crate) fn from_attribute(ctx: &Context, attribute: Attribute) -> Result<Self> {
        Ok(match attribute.kind(ctx)? {
            AttributeKind::Bool(value) => value.into(),
            AttributeKind::Integer(_) => Self::Integer(attribute.to_i64(ctx)?),
            AttributeKind::Float(value) => value.into(),
            AttributeKind::Array(parts) if parts.len() == 2 => {
                Self::Complex(parts[0].to_f64(ctx)?.into(), parts[1].to_f64(ctx)?.into())
            }
            _ => return unsupported(&attribute.to_text(ctx)?),
        })
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::Complex(re, im) => write!(f, "({re}, {im})"),
            Self::Undefined(why) => write!(f, "{why:?}"),
        }
    }
}

/// The type of a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Element {
    Integer(u32),
    Float(Format),
    Complex(Format),
}

impl Element {
    /// The type itself, or that of its elements.
    pub fn of_type(ctx: &Context, ty: Type) -> Result<Self> {
        Ok(match ty.kind(ctx)? {
            TypeKind::Index => Self::Integer(64),
            TypeKind::Integer { width, .. } if (1..=64).contains(&width) => Self::Integer(width),
            TypeKind::Float(FloatKind::F16) => Self::Float(Format::F16),
            TypeKind::Float(FloatKind::BF16) => Self::Float(Format::BF16),
            TypeKind::Float(FloatKind::F32) => Self::Float(Format::F32),
            TypeKind::Float(FloatKind::F64) => Self::Float(Format::F64),
            TypeKind::Complex(part) => Self::Complex(Self::of_type(ctx, part)?.format()?),
            _ => match ty.element(ctx)? {
                Some(element) if element.shape(ctx)?.is_none() => Self::of_type(ctx, element)?,
                _ => return unsupported(&ty.to_text(ctx)?),
            },
        })
    }

    pub fn format(self) -> Result<Format> {
        match self {
            Self::Float(format) | Self::Complex(format) => Ok(format),
            Self::Integer(_) => unsupported("an integer in place of a float"),
        }
    }

    pub fn width(self) -> u32 {
        match self {
            Self::Integer(width) => width,
            Self::Float(format) => format.width(),
            Self::Complex(format) => 2 * format.width(),
        }
    }
}

/// One application of a scalar op.
#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    /// Without its dialect.
    pub name: &'a str,
    /// The type of the first operand.
    pub from: Element,
    /// The type of the first result.
    pub to: Element,
    /// Whether it is a step of a reduction that may be reordered.
    pub reordered: bool,
    /// Where its attributes are, if it has any.
    pub op: Option<mlir_core::Op<'a>>,
}

impl<'a> Operation<'a> {
    /// An op without attributes, whose operands and result have one type.
    pub fn new(name: &'a str, element: Element) -> Self {
        Self {
            name,
            from: element,
            to: element,
            reordered: false,
            op: None,
        }
    }

    /// The same, as a step of a reduction that has no order.
    pub fn reducing(name: &'a str, element: Element) -> Self {
        Self {
            reordered: true,
            ..Self::new(name, element)
        }
    }

    pub fn attribute(self, name: &str) -> Option<String> {
        let op = self.op?;
        op.attribute(name)?.to_text(op.context()).ok()
    }

    pub fn enum_attribute(self, name: &str) -> Option<i64> {
        let op = self.op?;
        op.attribute(name)?.to_i64(op.context()).ok()
    }

    /// The op's only result, or its first.
    pub fn apply(self, operands: &[Number]) -> Result<Number> {
        if self.name == "select" {
            return Ok(match operands[0] {
                Number::Integer(condition) => operands[if condition != 0 { 1 } else { 2 }],
                undefined => undefined,
            });
        }
        integer::check_division(self, operands)?;
        if let Some(undefined) = operands.iter().find(|x| matches!(x, Number::Undefined(_))) {
            return Ok(*undefined);
        }
        match (self.from, self.to) {
            (Element::Complex(format), _) | (_, Element::Complex(format)) => {
                complex::apply(self, format, operands)
            }
            (Element::Float(format), _) => real::apply(self, format, operands),
            (Element::Integer(width), _) => integer::apply(self, width, operands),
        }
    }
}
