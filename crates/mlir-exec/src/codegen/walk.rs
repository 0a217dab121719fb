//! Loops over a flat range of a space with several dimensions.

use crate::codegen::emit::Value;
use crate::codegen::vectorize::Span;

/// The coordinates of `flat` in a row-major space.
pub(super) fn unflatten<'e>(extents: &[Value<'e>], mut flat: Value<'e>) -> Vec<Value<'e>> {
    let mut coordinates = vec![flat; extents.len()];
    for (dim, extent) in extents.iter().enumerate().skip(1).rev() {
        let extent = extent.max(1);
        coordinates[dim] = flat % extent;
        flat = flat / extent;
        coordinates[0] = flat;
    }
    coordinates
}

/// Visits the flat positions `span` in runs along the last dimension, without dividing for each.
///
/// `body` gets the other coordinates, the run, and the flat position where it starts.
pub(super) fn walk<'e>(
    extents: &[Value<'e>],
    span: Span<'e>,
    body: impl FnOnce(&[Value<'e>], Span<'e>, Value<'e>),
) {
    let last = extents.len() - 1;
    if last == 0 {
        return body(&[], span, span.0);
    }
    let first = [vec![span.0], unflatten(extents, span.0)].concat();
    let unfinished = |state: &[Value<'e>]| (state[0].lt(span.1), state.to_vec());
    span.0.emitter.repeat(&first, unfinished, |state| {
        let (flat, coordinates) = (state[0], &state[1..]);
        let start = coordinates[last];
        let length = (extents[last] - start).min(span.1 - flat);
        body(&coordinates[..last], (start, start + length), flat);

        let mut next = vec![flat.same(0); state.len()];
        next[0] = flat + length;
        let mut carry = flat.same(1);
        for dim in (0..last).rev() {
            let stepped = coordinates[dim] + carry;
            let wraps = stepped.eq(extents[dim]);
            next[dim + 1] = wraps.select(flat.same(0), stepped);
            carry = wraps.select(flat.same(1), 0);
        }
        next
    });
}
