//! Dialects of your own, with no C++.
//!
//! A [`Dialect`] is data, and is not tied to a context. [`dialect!`](crate::dialect) writes one, along
//! with typed builders and views, and [`Context::define_dialect`](crate::Context::define_dialect) loads it.
//!
//! A *hook* is a function in a definition that MLIR calls: a verifier, a folder, type inference or a
//! canonicalization pattern. It can read the IR, but not change it. The ids that it makes last until it
//! returns, and ids from outside do not work in it. Its error or panic fails the call that ran it.

pub mod constraint;
mod dialect;
mod fold;
mod form;
mod hooks;
mod infer;
mod load;
mod macros;
mod native;
mod op;
mod parametric;
mod registry;
mod replace;
mod sandbox;
#[doc(hidden)]
pub mod support;
mod syntax;
mod verify;

pub use constraint::TypeConstraint;
pub use dialect::Dialect;
pub use fold::Folded;
pub use form::{AttributeForm, Parameter, Shape, Symbol};
pub use op::{Arity, OpDefinition, Trait};
pub use parametric::ParametricDefinition;
pub(crate) use sandbox::{Hosting, is_hook_table};
