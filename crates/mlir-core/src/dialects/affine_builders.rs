//! Affine loops with a closure for their body.

use super::support::{counted_loop, lengths};
use crate::{AffineExpr, AffineMap, Attribute, Builder, OpSpec, Result, Type, ValueId};
use std::ops::Range;

/// Builds a loop with constant bounds, and gives its results. `body` gets the induction variable and
/// the carried values, and gives the next ones.
pub fn for_(
    b: &mut Builder<'_>,
    range: Range<i64>,
    step: i64,
    initial: &[ValueId],
    body: impl FnOnce(&mut Builder<'_>, ValueId, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    let bound = |value| {
        Attribute::affine_map(
            b,
            AffineMap::new(b, 0, 0, &[AffineExpr::constant(b, value)])?,
        )
    };
    let index = Type::index(b);
    let attributes = [
        ("lowerBoundMap", bound(range.start)?),
        ("upperBoundMap", bound(range.end)?),
        ("step", Attribute::integer(b, index, step.into())?),
        ("operandSegmentSizes", lengths(b, &[&[], &[], initial])?),
    ];
    let spec = OpSpec::new("affine.for")
        .operands(initial)
        .attributes(&attributes);
    counted_loop(b, (spec, "affine.yield"), (index, initial), body)
}
