//! What an op's attribute or a type's parameter may hold, and the Rust types that stand for it.

use super::constraint::{self, TypeConstraint};
use super::native::mlirCoreClassName;
use crate::{Attribute, AttributeKind, Context, DenseArray, Error, Result, Type, ffi};
use std::{fmt, ops::Deref, sync::Arc};

type Predicate = dyn Fn(&Context, Attribute) -> Result<bool> + Send + Sync;

/// Which attributes are allowed in a place, and how custom syntax writes them.
#[derive(Clone)]
#[non_exhaustive]
pub enum AttributeForm {
    /// Any attribute, written in full.
    Any,
    /// `true` or `false`.
    Bool,
    /// An `i64`, written `3`.
    Integer,
    /// An `f64`, written `1.5`.
    Float,
    /// A string, written in quotes. One that is named `sym_name` is written `@name`.
    String,
    /// One of these strings, written without quotes.
    Keyword(Vec<String>),
    /// A reference to a symbol, written `@name`. In an op, the symbol must exist.
    Symbol,
    /// A type.
    Type(TypeConstraint),
    /// An `array<i64>`, written `[1, 2]`.
    Integers,
    /// An `array<i64>` of sizes, written `2x?x3`, where `?` is [`Type::DYNAMIC`].
    Shape,
    /// The attribute of a user's dialect that has this full name, written without that name: `<1, 2>`.
    Defined(String),
    /// An attribute of the class that has this full name, such as `builtin.affine_map`, written in full.
    Named(String),
    /// An attribute that the function accepts, written in full. The string describes those.
    Satisfying(String, Arc<Predicate>),
}

impl AttributeForm {
    fn accepts(&self, ctx: &Context, attribute: Attribute) -> Result<bool> {
        use AttributeKind as Kind;
        let is_of = |ty| Ok::<_, Error>(attribute.ty(ctx)? == ty);
        Ok(match self {
            Self::Any => true,
            Self::Named(class) | Self::Defined(class) => {
                let raw = attribute.as_raw(ctx)?;
                // SAFETY: the attribute is live, and the context keeps its class's name.
                unsafe { ffi::name(ctx.raw, mlirCoreClassName(raw.ptr, false)) == class }
            }
            Self::Satisfying(_, accepts) => ctx.call_hook(|| accepts(ctx, attribute))?,
            _ => match (self, attribute.kind(ctx)?) {
                (Self::Bool, Kind::Bool(_)) | (Self::Symbol, Kind::SymbolRef(_)) => true,
                (Self::Integer, Kind::Integer(_)) => is_of(Some(Type::i64(ctx)))?,
                (Self::Float, Kind::Float(_)) => is_of(Some(Type::f64(ctx)))?,
                (Self::String, Kind::String(_)) => is_of(None)?,
                (Self::Keyword(cases), Kind::String(text)) => {
                    is_of(None)? && cases.iter().any(|case| case.as_bytes() == text)
                }
                (Self::Type(constraint), Kind::Type(ty)) => constraint.accepts(ctx, ty)?,
                (Self::Integers, Kind::DenseArray(DenseArray::I64(_))) => true,
                (Self::Shape, Kind::DenseArray(DenseArray::I64(sizes))) => {
                    sizes.iter().all(|&size| size >= 0 || size == Type::DYNAMIC)
                }
                _ => false,
            },
        })
    }

    /// Refuses an attribute of another form. `role` is "attribute" or "parameter".
    pub(super) fn check(
        &self,
        ctx: &Context,
        (role, name): (&str, &str),
        attribute: Attribute,
    ) -> Result<()> {
        if self.accepts(ctx, attribute)? {
            return Ok(());
        }
        let given = attribute.to_text(ctx)?;
        Err(Error::invalid(format!(
            "{role} '{name}' must be {self}, but is {given}"
        )))
    }
}

impl fmt::Display for AttributeForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "any attribute",
            Self::Bool => "true or false",
            Self::Integer => "an i64",
            Self::Float => "an f64",
            Self::String => "a string",
            Self::Keyword(cases) => return write!(f, "one of {}", cases.join(", ")),
            Self::Symbol => "a reference to a symbol",
            Self::Type(constraint) => return constraint.fmt(f),
            Self::Integers => "an array<i64>",
            Self::Shape => "an array<i64> of sizes that are not negative",
            Self::Named(class) | Self::Defined(class) => {
                return write!(f, "an attribute of the class '{class}'");
            }
            Self::Satisfying(description, _) => description,
        })
    }
}

impl fmt::Debug for AttributeForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AttributeForm({self})")
    }
}

/// A Rust type that an attribute or a parameter can have in [`dialect!`](crate::dialect).
pub trait Parameter: Sized {
    /// The attributes that stand for values of this type.
    fn form() -> AttributeForm;

    /// The attribute for this value.
    fn to_attribute(&self, ctx: &Context) -> Result<Attribute>;

    /// The value of an attribute, or an error if it has another form.
    fn from_attribute(ctx: &Context, attribute: Attribute) -> Result<Self>;
}

/// Sizes, as a [`Parameter`] that is written `2x?x3`. It dereferences to a slice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape(pub Vec<i64>);

impl<T: Into<Vec<i64>>> From<T> for Shape {
    fn from(sizes: T) -> Self {
        Self(sizes.into())
    }
}

impl Deref for Shape {
    type Target = [i64];

    fn deref(&self) -> &[i64] {
        &self.0
    }
}

/// The name of a symbol that is referred to, as a [`Parameter`] that is written `@name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(pub String);

impl<T: Into<String>> From<T> for Symbol {
    fn from(name: T) -> Self {
        Self(name.into())
    }
}

macro_rules! parameters {
    (|$ctx:ident, $value:ident, $attribute:ident| $($ty:ty: $form:expr, $to:expr, $from:expr;)*) => {$(
        impl Parameter for $ty {
            fn form() -> AttributeForm {
                $form
            }

            fn to_attribute(&self, $ctx: &Context) -> Result<Attribute> {
                let $value = self;
                $to
            }

            fn from_attribute($ctx: &Context, $attribute: Attribute) -> Result<Self> {
                $from
            }
        }
    )*};
}

parameters! { |ctx, value, attribute|
    bool: AttributeForm::Bool, Ok(Attribute::bool(ctx, *value)), attribute.to_bool(ctx);
    i64: AttributeForm::Integer, Attribute::integer(ctx, Type::i64(ctx), (*value).into()), attribute.to_i64(ctx);
    f64: AttributeForm::Float, Attribute::float(ctx, Type::f64(ctx), *value), attribute.to_f64(ctx);
    String: AttributeForm::String, Ok(Attribute::string(ctx, value)), attribute.to_str(ctx).map(Into::into);
    Symbol: AttributeForm::Symbol, Ok(Attribute::symbol_ref(ctx, &value.0)), attribute.to_str(ctx).map(Into::into);
    Type: AttributeForm::Type(constraint::any()), Attribute::of_type(ctx, *value), attribute.to_type(ctx);
    Vec<i64>: AttributeForm::Integers, Ok(Attribute::i64_array(ctx, value)), attribute.to_i64s(ctx);
    Shape: AttributeForm::Shape, Ok(Attribute::i64_array(ctx, value)), attribute.to_i64s(ctx).map(Shape);
    Attribute: AttributeForm::Any, value.as_raw(ctx).map(|_| *value), attribute.as_raw(ctx).map(|_| attribute);
}
