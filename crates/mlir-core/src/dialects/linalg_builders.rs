//! `linalg.generic` with a closure for its body.

use super::linalg::IteratorType;
use super::support::{fill_and_yield, lengths, tensor_types, types_of};
use crate::{AffineMap, Attribute, Builder, OpId, OpSpec, Result, ValueId};

/// Builds a structured op with a result for each tensor among `outputs`. `body` gets an element of
/// each input and output, and gives the outputs' new elements. If it fails, nothing is left.
pub fn generic(
    b: &mut Builder<'_>,
    inputs: &[ValueId],
    outputs: &[ValueId],
    maps: &[AffineMap],
    iterators: &[IteratorType],
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<OpId> {
    let maps = maps
        .iter()
        .map(|&map| Attribute::affine_map(b, map))
        .collect::<Result<Vec<_>>>()?;
    let iterators = iterators
        .iter()
        .map(|iterator| iterator.to_attribute(b))
        .collect::<Result<Vec<_>>>()?;
    let attributes = [
        ("indexing_maps", Attribute::array(b, &maps)?),
        ("iterator_types", Attribute::array(b, &iterators)?),
        ("operandSegmentSizes", lengths(b, &[inputs, outputs])?),
    ];
    let (operands, results) = ([inputs, outputs].concat(), tensor_types(b, outputs)?);
    let elements = types_of(b, &operands)?
        .into_iter()
        .map(|ty| Ok(ty.element(b)?.unwrap_or(ty)))
        .collect::<Result<Vec<_>>>()?;
    let spec = OpSpec::new("linalg.generic")
        .operands(&operands)
        .attributes(&attributes)
        .results(&results)
        .regions(1);
    b.create_then(spec, |b, op| {
        fill_and_yield(b, (op, 0), (&elements, "linalg.yield"), body).map(|()| op)
    })
}
