//! Loops and branches with closures for their bodies. If a closure fails, nothing is left.

use super::support::{counted_loop, fill_and_yield, fill_region, lengths, types_of};
use crate::{Attribute, Builder, OpId, OpSpec, Result, Type, ValueId};

/// Builds a loop, and gives its results. `body` gets the induction variable and the carried values,
/// and gives the next ones.
pub fn for_(
    b: &mut Builder<'_>,
    lower: ValueId,
    upper: ValueId,
    step: ValueId,
    initial: &[ValueId],
    body: impl FnOnce(&mut Builder<'_>, ValueId, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    let (operands, induction) = (
        [&[lower, upper, step], initial].concat(),
        b.value(lower)?.ty(),
    );
    counted_loop(
        b,
        (OpSpec::new("scf.for").operands(&operands), "scf.yield"),
        (induction, initial),
        body,
    )
}

/// Builds a branch, and gives its results. Each closure gives values of those types.
pub fn if_(
    b: &mut Builder<'_>,
    condition: ValueId,
    results: &[Type],
    then: impl FnOnce(&mut Builder<'_>) -> Result<Vec<ValueId>>,
    otherwise: impl FnOnce(&mut Builder<'_>) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    b.create_then(
        OpSpec::new("scf.if")
            .operands(&[condition])
            .results(results)
            .regions(2),
        |b, op| {
            fill_and_yield(b, (op, 0), (&[], "scf.yield"), |b, _| then(b))?;
            fill_and_yield(b, (op, 1), (&[], "scf.yield"), |b, _| otherwise(b))?;
            b.results(op)
        },
    )
}

/// Builds a loop that carries values while `condition` gives true, and gives the last ones.
pub fn while_(
    b: &mut Builder<'_>,
    initial: &[ValueId],
    condition: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<ValueId>,
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    let types = types_of(b, initial)?;
    b.create_then(
        OpSpec::new("scf.while")
            .operands(initial)
            .results(&types)
            .regions(2),
        |b, op| {
            fill_and_yield(b, (op, 0), (&types, "scf.condition"), |b, carried| {
                Ok([&[condition(b, carried)?], carried].concat())
            })?;
            fill_and_yield(b, (op, 1), (&types, "scf.yield"), body)?;
            b.results(op)
        },
    )
}

/// Builds a parallel loop with no reduction. `body` gets an induction variable for each axis.
pub fn parallel(
    b: &mut Builder<'_>,
    lower: &[ValueId],
    upper: &[ValueId],
    steps: &[ValueId],
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<()>,
) -> Result<OpId> {
    let groups = [lower, upper, steps, &[]];
    let (attributes, axes) = (
        [("operandSegmentSizes", lengths(b, &groups)?)],
        vec![Type::index(b); lower.len()],
    );
    b.create_then(
        OpSpec::new("scf.parallel")
            .operands(&groups.concat())
            .attributes(&attributes)
            .regions(1),
        |b, op| {
            fill_and_yield(b, (op, 0), (&axes, "scf.reduce"), |b, indices| {
                body(b, indices).map(|()| Vec::new())
            })
            .map(|()| op)
        },
    )
}

/// Builds a parallel loop from zero to each of `counts`, with no results. `body` gets an induction variable for each axis.
pub fn forall(
    b: &mut Builder<'_>,
    counts: &[ValueId],
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<()>,
) -> Result<OpId> {
    let each = |value| Attribute::i64_array(b, &vec![value; counts.len()]);
    let attributes = [
        ("staticLowerBound", each(0)),
        ("staticUpperBound", each(Type::DYNAMIC)),
        ("staticStep", each(1)),
        ("operandSegmentSizes", lengths(b, &[&[], counts, &[], &[]])?),
    ];
    let axes = vec![Type::index(b); counts.len()];
    b.create_then(
        OpSpec::new("scf.forall")
            .operands(counts)
            .attributes(&attributes)
            .regions(1),
        |b, op| {
            fill_region(b, (op, 0), &axes, |b, indices| {
                body(b, indices)?;
                let end = b.create(OpSpec::new("scf.forall.in_parallel").regions(1))?;
                fill_region(b, (end, 0), &[], |_, _| Ok(op))
            })
        },
    )
}
