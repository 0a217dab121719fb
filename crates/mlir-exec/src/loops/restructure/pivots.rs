//! Blocks a loop whose step `k` updates each row from row `k`, as in Gaussian elimination or in
//! Floyd and Warshall's method.
//!
//! The rows of a block of steps go through those steps first, and each pivot row is saved before and
//! after its own. Every other row then takes all the block's steps while it is in the cache.

use mlir_core::{InsertionPoint, Op, OpId, Value, ValueId};

use super::Rewritten;
use super::edit::{self, Loop, counted, divide_up, may_repeat};
use crate::ir::{Emitter, Expr, Module};
use crate::read::{Counted, Dependences, INDEPENDENT, LEFT_PLAIN, Touch, subscript};
use crate::{Options, Result};

const BLOCK_STEPS: i64 = 16;
/// The rows that take each step together. It divides the steps of a block.
const TILE_ROWS: i64 = 4;

/// A written array whose pivot row is read.
struct Pivoted {
    buffer: ValueId,
    /// Each load of that row, with whether it is in the loop over the rows.
    loads: Vec<(OpId, bool)>,
}

struct Elimination {
    steps: Loop,
    rows: Loop,
    /// For the start and the end of the rows, their distance from the step, if they follow it.
    offsets: [Option<i64>; 2],
    arrays: Vec<Pivoted>,
}

impl Elimination {
    fn of(steps: Counted<'_>) -> Option<Self> {
        let (touches, rows) = (
            Dependences::of(steps).ok()?.touches,
            steps.op.children().find_map(Counted::of)?,
        );
        let is_in_row = |touch: &Touch<'_>, around: Counted<'_>| {
            touch.indices.first() == Some(&Some(subscript(around.counter)))
                && Touch::of_element(touch.op).is_some_and(|own| own.buffer == touch.buffer)
        };
        let mut arrays = Vec::<Pivoted>::new();
        let is_written = |touch: &&Touch<'_>| {
            (touches.iter()).any(|other| other.writes && other.buffer == touch.buffer)
        };
        for touch in touches
            .iter()
            .filter(is_written)
            .filter(|touch| !is_in_row(touch, rows))
        {
            (!touch.writes && is_in_row(touch, steps)).then_some(())?;
            let (buffer, load) = (
                touch.buffer.id(),
                (touch.op.id(), rows.op.contains(touch.op)),
            );
            match arrays.iter_mut().find(|array| array.buffer == buffer) {
                Some(array) => array.loads.push(load),
                None => arrays.push(Pivoted {
                    buffer,
                    loads: vec![load],
                }),
            }
        }
        let may_stay = |op: Op<'_>| {
            let is_early = op.name() == "memref.load" && op.is_before(rows.op).unwrap_or(false);
            op == rows.op || is_early || may_repeat(op, &touches)
        };
        let offset = |bound: Value<'_>| match crate::read::is_inside(bound, steps.op) {
            true => (subscript(bound) - subscript(steps.counter))
                .known()
                .map(Some),
            false => Some(None),
        };
        let offsets = [offset(rows.start)?, offset(rows.end)?];
        let suits = |around: Counted<'_>| around.steps_by_one() && around.op.result_count() == 0;
        // A band of rows would not repay saving whole pivot rows.
        (suits(steps)
            && suits(rows)
            && offsets.contains(&None)
            && !arrays.is_empty()
            && steps.op.children().all(may_stay))
        .then(|| Self {
            steps: Loop::of(steps),
            rows: Loop::of(rows),
            offsets,
            arrays,
        })
    }

    /// Copies the current pivot rows to `place` in the `saved` ones.
    fn save(&self, emit: &mut Emitter<'_>, saved: &[ValueId], place: &Expr) -> Result<()> {
        let pivot = Expr::from(self.steps.counter);
        for (array, &saved) in self.arrays.iter().zip(saved) {
            let sizes = emit.sizes(array.buffer)?;
            let copy = |emit: &mut Emitter<'_>, at: &[Expr]| {
                let value = edit::load(emit, array.buffer, at)?;
                edit::store(
                    emit,
                    value.into(),
                    saved,
                    &[std::slice::from_ref(place), &at[1..]].concat(),
                )
                .map(drop)
            };
            emit.when(pivot.is_below(&sizes[0]), &[], |emit| {
                edit::each_element(emit, (&sizes, std::slice::from_ref(&pivot)), &copy)
                    .map(|()| Vec::new())
            })?;
        }
        Ok(())
    }

    /// Adds the loops that take the rows outside the `block` of steps through it.
    fn update_others(
        &self,
        emit: &mut Emitter<'_>,
        saved: &[ValueId],
        [first, end]: &[Expr; 2],
    ) -> Result<OpId> {
        let top = self.offsets[0].map_or(self.rows.start.clone(), |offset| first + offset);
        let bottom = self.offsets[1].map_or(self.rows.end.clone(), |offset| end + (offset - 1));
        // Tiles start where the block does, so that none has rows on both sides of a pivot.
        let top =
            Expr::from(emit.build(&top - (&top - first).binary("arith.andi", TILE_ROWS - 1))?);
        let bounds = [
            0.into(),
            divide_up(&(bottom.max(&top) - &top), &TILE_ROWS.into()),
            1.into(),
        ];
        edit::repeat(emit, bounds, INDEPENDENT, &mut |emit, tile| {
            let row = Expr::from(emit.build(&top + tile * TILE_ROWS)?);
            let is_above = row.lt(first);
            let parts = emit.build_all([
                is_above.select(&row, row.max(end)),
                &row + TILE_ROWS,
                is_above.select(0, 1),
            ])?;
            let copies = edit::copy(emit.ctx, self.steps.id, emit.place())?;
            let steps = Loop::at(emit.ctx, copies[&self.steps.id])?;
            steps.set_range(emit, [first.clone(), end.clone()])?;
            Loop::at(emit.ctx, copies[&self.rows.id])?
                .restrict(emit, [parts[0].into(), parts[1].into()])?;
            for (array, &saved) in self.arrays.iter().zip(saved) {
                for &(load, is_in_rows) in &array.loads {
                    let mut at = edit::indices(emit.ctx.op(copies[&load])?);
                    let is_after = if is_in_rows {
                        parts[2].into()
                    } else {
                        Expr::from(0)
                    };
                    at[0] = (Expr::from(steps.counter) - first) * 2 + is_after;
                    edit::redirect(emit, copies[&load], saved, &at)?;
                }
            }
            Ok(())
        })
    }
}

pub(super) fn in_blocks(module: &mut Module<'_>, id: OpId, _: &Options) -> Result<Rewritten> {
    let is_long = |found: &Elimination| {
        (found.steps.trips().known()).is_none_or(|trips| trips > 2 * BLOCK_STEPS)
    };
    let Some(found) = Elimination::of(counted(module.ctx, id)?).filter(is_long) else {
        return Ok(None);
    };
    let (steps, emit, mut saved) = (&found.steps, &mut module.before(id)?, Vec::new());
    for array in &found.arrays {
        let mut sizes = emit.sizes(array.buffer)?;
        sizes[0] = steps.trips().min(BLOCK_STEPS) * 2;
        saved.push(edit::allocate(emit, array.buffer, &sizes)?);
    }
    let bounds = [0.into(), steps.trips(), BLOCK_STEPS.into()];
    let blocks = edit::repeat(emit, bounds, LEFT_PLAIN, &mut |emit, done| {
        let first = Expr::from(emit.build(&steps.start + &done)?);
        let end = emit.build(&first + (steps.trips() - done).min(BLOCK_STEPS))?;
        let block = [first.clone(), end.into()];
        let others = found.update_others(emit, &saved, &block)?;
        emit.ctx.move_op(id, InsertionPoint::Before(others))?;
        edit::mark(emit.ctx, id, LEFT_PLAIN)?;
        steps.set_range(emit, block.clone())?;
        let place = (Expr::from(steps.counter) - first) * 2;
        found.save(
            &mut emit.at(InsertionPoint::Before(found.rows.id)),
            &saved,
            &place,
        )?;
        found.save(&mut emit.after(found.rows.id)?, &saved, &(place + 1))?;
        found.rows.restrict(emit, block)
    })?;
    Ok(Some((
        "in blocks, so that each row takes several of its steps from saved pivot rows",
        vec![blocks],
    )))
}
