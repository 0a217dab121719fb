//! Puts off the columns outside a block of an elimination's steps, which then form a product.
//!
//! The block's own columns take each step first, and what each row reads from them is saved.

#![expect(clippy::mutable_key_type, reason = "a handle hashes only its id")]

use std::collections::HashMap;

use mlir_core::{InsertionPoint, Op, OpId, ValueId};

use super::super::distribute;
use super::super::edit::{self, Loop};
use super::{BLOCK_STEPS, PRODUCT_ROWS, Range, slot};
use crate::Result;
use crate::ir::{Emitter, Expr, is_check};
use crate::read::{Counted, Touch, has_loops, ignores_memory, subscript};

/// The loop along a row, if its iterations meet only in the pivot column.
pub(super) struct Columns {
    pub range: Range,
    /// The loads from the row that it needs, apart from each element's own, with whether they are inside it.
    loads: Vec<(OpId, bool)>,
}

impl Columns {
    pub fn of(steps: Counted<'_>, rows: Counted<'_>, touches: &[Touch<'_>]) -> Option<Self> {
        let columns = rows.op.children().find_map(Counted::of)?;
        let is_plain = |op: Op<'_>| {
            op == columns.op
                || op.region_count() == 0
                    && (op.is_terminator()
                        || is_check(op)
                        || Touch::of_element(op).is_some()
                        || ignores_memory(op) && !op.name().contains("alloc"))
        };
        let is_inside = |touch: &Touch<'_>| columns.op.contains(touch.op);
        let buffer = (touches.iter())
            .find(|touch| touch.writes && is_inside(touch))?
            .buffer;
        let is_at = |touch: &Touch<'_>, dim: usize, around: Counted<'_>| {
            touch.indices.get(dim) == Some(&Some(subscript(around.counter)))
        };
        let needed = distribute::needed(rows.op, columns.op.descendants());
        let mut loads = Vec::new();
        for touch in touches.iter().filter(|touch| is_at(touch, 0, rows)) {
            let is_own = touch.buffer == buffer && touch.indices.len() == 2;
            let is_written =
                (touches.iter()).any(|other| other.writes && other.buffer == touch.buffer);
            if !is_written || is_own && is_inside(touch) && is_at(touch, 1, columns) {
                continue;
            }
            let is_safe = match touch.buffer == buffer {
                true => is_own && is_at(touch, 1, steps) && !(touch.writes && is_inside(touch)),
                false => !is_inside(touch),
            };
            is_safe.then_some(())?;
            if needed.contains(&touch.op) {
                loads.push((touch.op.id(), is_inside(touch)));
            }
        }
        let range = Range::of(columns, steps).filter(Range::is_whole_outside_block)?;
        (!has_loops(columns.op) && rows.op.children().all(is_plain))
            .then_some(Self { range, loads })
    }

    /// Makes a table for each load, for the rows of one product.
    pub fn tables(&self, emit: &mut Emitter<'_>) -> Result<Vec<ValueId>> {
        let sizes = [PRODUCT_ROWS, 2 * BLOCK_STEPS].map(Expr::from);
        let table = |&(load, _): &(OpId, bool)| {
            let like = emit.ctx.result(load, 0)?;
            edit::allocate(emit, like, &sizes)
        };
        self.loads.iter().map(table).collect()
    }

    /// Keeps a copy of the steps to the `block`'s columns, and makes it fill the `tables`.
    pub fn keep_to_block(
        &self,
        emit: &mut Emitter<'_>,
        copy: &Steps,
        tables: &[ValueId],
        block: &[Expr; 2],
    ) -> Result<()> {
        let columns = Loop::at(emit.ctx, copy.ops[&self.range.whole.id])?;
        for (&(load, is_inside), &table) in self.loads.iter().zip(tables) {
            let load = copy.ops[&load];
            let (buffer, mut at) = (
                emit.ctx.op(load)?.operand(0)?.id(),
                edit::indices(emit.ctx.op(load)?),
            );
            let save = |emit: &mut Emitter<'_>, at: &[Expr], is_after: i64| {
                let value = edit::load(emit, buffer, at)?;
                let to = [copy.place.clone(), slot(copy.step, block, &is_after.into())];
                edit::store(emit, value.into(), table, &to).map(|_| Vec::new())
            };
            if !is_inside {
                save(&mut emit.after(load)?, &at, 0)?;
                continue;
            }
            at = vec![copy.row.into(), copy.step.into()];
            let sizes = emit.at(InsertionPoint::Before(copy.id)).sizes(buffer)?;
            // The source reads nothing for a row without columns.
            let exists =
                (at[0].is_below(&sizes[0])).binary("arith.andi", at[1].is_below(&sizes[1]));
            (emit.at(InsertionPoint::Before(columns.id)))
                .when(exists.clone(), &[], |emit| save(emit, &at, 0))?;
            emit.after(columns.id)?
                .when(exists, &[], |emit| save(emit, &at, 1))?;
        }
        columns.restrict(emit, block.clone())
    }

    /// Leaves of a copy of the steps only the loop along each row, over `range`, fed from the `tables`.
    pub fn feed_from(
        &self,
        emit: &mut Emitter<'_>,
        copy: &Steps,
        tables: &[ValueId],
        (block, range, is_after): (&[Expr; 2], [Expr; 2], &Expr),
    ) -> Result<()> {
        let columns = Loop::at(emit.ctx, copy.ops[&self.range.whole.id])?;
        columns.set_range(emit, range)?;
        for (&(load, is_inside), &table) in self.loads.iter().zip(tables) {
            let is_after = if is_inside { is_after } else { &0.into() };
            let at = [copy.place.clone(), slot(copy.step, block, is_after)];
            edit::redirect(emit, copy.ops[&load], table, &at)?;
        }
        distribute::keep_only(emit.ctx, copy.id, columns.id)
    }
}

/// A copy of the loop over the steps.
pub(super) struct Steps {
    pub id: OpId,
    pub ops: HashMap<OpId, OpId>,
    /// The counters of the steps and of the rows.
    pub step: ValueId,
    pub row: ValueId,
    /// The row's place in its tile.
    pub place: Expr,
}
