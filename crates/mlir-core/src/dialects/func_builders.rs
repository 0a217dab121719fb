//! Functions with a closure for their body.

use super::support::fill_and_yield;
use crate::{Attribute, Builder, OpId, OpSpec, Result, Type, ValueId};

/// Builds a function. `body` gets its arguments, and gives the values to return. If it fails, nothing is left.
pub fn func(
    b: &mut Builder<'_>,
    name: &str,
    inputs: &[Type],
    results: &[Type],
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<OpId> {
    let ty = Attribute::of_type(b, Type::function(b, inputs, results)?)?;
    let attributes = [
        ("sym_name", Attribute::string(b, name)),
        ("function_type", ty),
    ];
    b.create_then(
        OpSpec::new("func.func").attributes(&attributes).regions(1),
        |b, op| fill_and_yield(b, (op, 0), (inputs, "func.return"), body).map(|()| op),
    )
}
