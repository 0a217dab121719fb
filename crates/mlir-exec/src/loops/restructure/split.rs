//! Cuts a loop around the one iteration that the others depend on, as in Floyd and Warshall's method.

use mlir_core::{OpId, ValueId};

use super::Rewritten;
use super::edit::{self, Loop, counted};
use crate::ir::{Expr, Module};
use crate::read::{Counted, Dependences, INDEPENDENT, Meeting, Side};
use crate::{Options, Result};

/// An outer counter such that the iterations below it are independent, and so are those above it.
fn pivot(around: Counted<'_>) -> Option<ValueId> {
    let found = Dependences::of(around)
        .ok()
        .filter(|found| !found.carried.is_empty())?;
    let separates = |outer: &Counted<'_>| {
        found.carried.iter().all(|[first, second]| {
            let meeting = Meeting::of(first, second, around.op);
            let above = |side| meeting.at(around.counter, side) - meeting.at(outer.counter, side);
            let is_later = meeting.lead(around) - 1;
            !meeting.may_be([is_later.clone(), above(Side::First) - 1])
                && !meeting.may_be([is_later, -above(Side::Second) - 1])
        })
    };
    (around.steps_by_one() && around.op.result_count() == 0).then_some(())?;
    Counted::around(around.op)
        .find(separates)
        .map(|outer| outer.counter.id())
}

/// Runs the loop in three parts, each of which is independent. Gives the loop over those, if it does.
pub(super) fn in_three(module: &mut Module<'_>, id: OpId) -> Result<Option<OpId>> {
    let Some(pivot) = pivot(counted(module.ctx, id)?).map(Expr::from) else {
        return Ok(None);
    };
    let (whole, emit) = (Loop::at(module.ctx, id)?, &mut module.before(id)?);
    edit::mark(emit.ctx, id, INDEPENDENT)?;
    emit.repeat(3.into(), &[], &mut |emit, part, _| {
        emit.ctx.move_op(id, emit.place())?;
        let part = Expr::from(part);
        let start = part.eq(0).select(&whole.start, &pivot + &part - 1);
        let end = part.eq(2).select(&whole.end, &pivot + &part);
        whole.restrict(emit, [start, end]).map(|()| Vec::new())
    })?;
    Ok(emit.ctx.op(id)?.parent().map(|parts| parts.id()))
}

pub(super) fn at_outer_counter(
    module: &mut Module<'_>,
    id: OpId,
    _: &Options,
) -> Result<Rewritten> {
    let Some(parts) = in_three(module, id)? else {
        return Ok(None);
    };
    edit::mark(module.ctx, parts, crate::read::LEFT_PLAIN)?;
    Ok(Some((
        "split around the one iteration that the others depend on",
        vec![id],
    )))
}
