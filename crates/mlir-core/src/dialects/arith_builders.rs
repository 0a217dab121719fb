//! Constants from Rust numbers.

use super::arith::constant;
use crate::{Attribute, Builder, Result, Type, ValueId};

/// Builds a constant of an integer or index type.
pub fn constant_int(b: &mut Builder<'_>, ty: Type, value: i128) -> Result<ValueId> {
    let value = Attribute::integer(b, ty, value)?;
    constant(b, value)
}

/// Builds a constant of type `index`.
pub fn constant_index(b: &mut Builder<'_>, value: i64) -> Result<ValueId> {
    let index = Type::index(b);
    constant_int(b, index, value.into())
}

/// Builds a constant of a float type.
pub fn constant_float(b: &mut Builder<'_>, ty: Type, value: f64) -> Result<ValueId> {
    let value = Attribute::float(b, ty, value)?;
    constant(b, value)
}
