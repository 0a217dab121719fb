//! Which types an operand or a result may have. Inside [`dialect!`](crate::dialect), these functions need no import.

use super::native::mlirCoreClassName;
use crate::{Context, Result, Type, TypeKind, ffi};
use std::{fmt, sync::Arc};

type Predicate = dyn Fn(&Context, Type) -> Result<bool> + Send + Sync;

/// A set of types. A string converts to one, as [`exactly`] does.
#[derive(Clone)]
#[must_use]
pub struct TypeConstraint {
    test: Test,
    pub(super) variable: Option<String>,
}

#[derive(Clone)]
enum Test {
    Any,
    Exactly(String),
    Named(String),
    AnyOf(Vec<TypeConstraint>),
    Satisfying(String, Arc<Predicate>),
}

impl From<Test> for TypeConstraint {
    fn from(test: Test) -> Self {
        let variable = None;
        Self { test, variable }
    }
}

impl From<&str> for TypeConstraint {
    fn from(text: &str) -> Self {
        exactly(text)
    }
}

/// Any type.
pub fn any() -> TypeConstraint {
    Test::Any.into()
}

/// The one type that has this text, such as `f32`.
pub fn exactly(text: &str) -> TypeConstraint {
    Test::Exactly(text.to_owned()).into()
}

/// Every type of the class that has this full name, such as `builtin.tensor`, whatever its parameters.
pub fn named(class: &str) -> TypeConstraint {
    Test::Named(class.to_owned()).into()
}

/// Any integer type, which does not include `index`.
pub fn integer() -> TypeConstraint {
    named("builtin.integer")
}

/// Any floating-point type.
pub fn float() -> TypeConstraint {
    satisfying("a floating-point type", |ctx, ty| {
        Ok(matches!(ty.kind(ctx)?, TypeKind::Float(_)))
    })
}

/// The types that meet at least one of the choices. Variables that the choices bind are ignored.
pub fn any_of<C: Into<TypeConstraint>>(choices: impl IntoIterator<Item = C>) -> TypeConstraint {
    Test::AnyOf(choices.into_iter().map(Into::into).collect()).into()
}

/// The types that a function accepts. An error says that the type "must be" the description.
pub fn satisfying(
    description: &str,
    accepts: impl Fn(&Context, Type) -> Result<bool> + Send + Sync + 'static,
) -> TypeConstraint {
    Test::Satisfying(description.to_owned(), Arc::new(accepts)).into()
}

/// The type that the op's other operands and results of this variable have. See [`TypeConstraint::bind`].
pub fn same(variable: &str) -> TypeConstraint {
    any().bind(variable)
}

impl TypeConstraint {
    /// Names the type. All of an op's operands and results that bind one name must have one type, so
    /// the syntax and the builder need give it only once.
    pub fn bind(mut self, variable: &str) -> Self {
        self.variable = Some(variable.to_owned());
        self
    }

    /// The text of the only type that meets this.
    pub(super) fn only_type(&self) -> Option<&str> {
        match &self.test {
            Test::Exactly(text) => Some(text),
            _ => None,
        }
    }

    /// This constraint and those inside it that name a type or a class, each with whether it is a class.
    pub(super) fn names(&self) -> Vec<(&str, bool)> {
        match &self.test {
            Test::Exactly(text) => vec![(text, false)],
            Test::Named(class) => vec![(class, true)],
            Test::AnyOf(choices) => choices.iter().flat_map(Self::names).collect(),
            Test::Any | Test::Satisfying(..) => Vec::new(),
        }
    }

    pub(super) fn accepts(&self, ctx: &Context, ty: Type) -> Result<bool> {
        Ok(match &self.test {
            Test::Any => true,
            Test::Exactly(text) => ctx.registry().parsed_type(ctx, text)? == ty,
            Test::Named(class) => {
                let raw = ty.as_raw(ctx)?;
                // SAFETY: the type is live, and the context keeps its class's name.
                unsafe { ffi::name(ctx.raw, mlirCoreClassName(raw.ptr, true)) == class }
            }
            Test::AnyOf(choices) => {
                for choice in choices {
                    if choice.accepts(ctx, ty)? {
                        return Ok(true);
                    }
                }
                false
            }
            Test::Satisfying(_, accepts) => ctx.call_hook(|| accepts(ctx, ty))?,
        })
    }
}

impl fmt::Display for TypeConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            Test::Any => f.write_str("any type"),
            Test::Exactly(text) | Test::Satisfying(text, _) => f.write_str(text),
            Test::Named(class) => write!(f, "a type of the class '{class}'"),
            Test::AnyOf(choices) => {
                let choices: Vec<_> = choices.iter().map(Self::to_string).collect();
                f.write_str(&choices.join(" or "))
            }
        }
    }
}

impl fmt::Debug for TypeConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypeConstraint({self})")
    }
}
