//! Constants from Rust numbers.

use crate::{Attribute, Builder, OpSpec, Result, Type, ValueId};

/// Builds a constant of an integer or index type.
pub fn constant_int(b: &mut Builder<'_>, ty: Type, value: i128) -> Result<ValueId> {
    let value = Attribute::integer(b, ty, value)?;
    typed_constant(b, ty, value)
}

/// Builds a constant of type `index`.
pub fn constant_index(b: &mut Builder<'_>, value: i64) -> Result<ValueId> {
    let index = Type::index(b);
    constant_int(b, index, value.into())
}

/// Builds a constant of a float type.
pub fn constant_float(b: &mut Builder<'_>, ty: Type, value: f64) -> Result<ValueId> {
    let value = Attribute::float(b, ty, value)?;
    typed_constant(b, ty, value)
}

/// The type is at hand, so it is not inferred.
fn typed_constant(b: &mut Builder<'_>, ty: Type, value: Attribute) -> Result<ValueId> {
    b.create_value(
        OpSpec::new("arith.constant")
            .attributes(&[("value", value)])
            .results(&[ty]),
    )
}
