//! Runs a running sum of integers in chunks: first each chunk's total, and then all chunks at once.
//!
//! Floats keep their order, since a running sum in another could fall where its terms are positive.

use std::collections::HashSet;

use mlir_core::{Op, OpId};

use super::edit::{self, Loop, counted, divide_up};
use super::{Rewritten, distribute};
use crate::ir::{Emitter, Expr, Module, is_loop, with_contents};
use crate::read::{Counted, Dependences, INDEPENDENT, LEFT_PLAIN, Reduction, has_loops};
use crate::{Options, Result};

const CHUNKS: i64 = 32;
/// Fewer iterations do not repay a second pass.
const FEWEST_TRIPS: i64 = 1 << 16;

/// The sum that `around` carries, if its terms come from nothing that the loop changes.
fn recognize(around: Counted<'_>) -> Option<Reduction> {
    let (op, body) = (around.op, around.op.body().ok()?);
    let is_simple = op.result_count() == 1 && around.steps_by_one() && !has_loops(op);
    (is_simple && !op.ancestors().any(is_loop)).then_some(())?;
    let found = Dependences::of(around).ok().filter(Dependences::is_empty)?;
    let (current, next) = (body.argument(1).ok()?, body.terminator()?.operand(0).ok()?);
    let (sum, term) = Reduction::of_step(current, next)?;
    let is_written = |buffer| {
        found
            .touches
            .iter()
            .any(|touch| touch.writes && touch.buffer == buffer)
    };
    let (mut seen, mut pending) = (HashSet::new(), vec![term]);
    while let Some(value) = pending.pop() {
        (value != current && !is_written(value)).then_some(())?;
        let source = value
            .defining_op()
            .filter(|&source| op.contains(source) && seen.insert(source));
        pending.extend(
            source
                .into_iter()
                .flat_map(with_contents)
                .flat_map(Op::operands),
        );
    }
    (found.touches.iter().any(|touch| touch.writes) && !sum.rounds()).then_some(sum)
}

pub(super) fn in_two_passes(
    module: &mut Module<'_>,
    id: OpId,
    options: &Options,
) -> Result<Rewritten> {
    let around = counted(module.ctx, id)?;
    let (whole, sum) = (
        Loop::of(around),
        recognize(around).filter(|_| !options.standalone),
    );
    let is_short = whole
        .trips()
        .known()
        .is_some_and(|trips| trips < FEWEST_TRIPS);
    // The first pass has no checks, and one that depends on the sum could not move there.
    let Some(sum) = sum.filter(|_| !is_short && !around.op.descendants().any(crate::ir::is_check))
    else {
        return Ok(None);
    };
    let (initial, emit) = (around.op.operand(3)?.id(), &mut module.before(id)?);
    let branch = edit::unless(emit, whole.trips().lt(FEWEST_TRIPS), id, |emit| {
        let totals = edit::allocate(emit, initial, &[CHUNKS.into()])?;
        let length = Expr::from(emit.build(divide_up(&whole.trips(), &CHUNKS.into()))?);
        let chunk = |emit: &mut Emitter<'_>, number: &Expr, first| -> Result<OpId> {
            let (copy, start) = (
                emit.ctx.clone_op(id, emit.place())?,
                &whole.start + &length * number,
            );
            emit.ctx.set_operand(copy, 3, first)?;
            Loop::at(emit.ctx, copy)?.restrict(emit, [start.clone(), start + &length])?;
            Ok(copy)
        };
        let bounds = || [0.into(), CHUNKS.into(), 1.into()];
        edit::repeat(emit, bounds(), INDEPENDENT, &mut |emit, number| {
            let identity = sum.identity(emit, initial)?;
            let copy = chunk(emit, &number, identity)?;
            for store in crate::ir::find(emit.ctx, copy, |op| op.name() == "memref.store")? {
                emit.ctx.erase(store)?;
            }
            distribute::remove_unused(emit.ctx, copy)?;
            edit::store(emit, emit.ctx.result(copy, 0)?.into(), totals, &[number]).map(drop)
        })?;
        let last = emit.repeat(CHUNKS.into(), &[initial], &mut |emit, number, before| {
            let own = edit::owner(emit.ctx, number)?;
            edit::mark(emit.ctx, own, LEFT_PLAIN)?;
            let total = edit::load(emit, totals, &[number.into()])?;
            edit::store(emit, before[0].into(), totals, &[number.into()])?;
            emit.build_all([sum.merge(before[0], total)])
        })?;
        edit::repeat(emit, bounds(), INDEPENDENT, &mut |emit, number| {
            let first = edit::load(emit, totals, std::slice::from_ref(&number))?;
            chunk(emit, &number, first).map(drop)
        })?;
        Ok(last)
    })?;
    Ok(Some((
        "in two parallel passes over chunks, if it is long enough",
        vec![branch],
    )))
}
