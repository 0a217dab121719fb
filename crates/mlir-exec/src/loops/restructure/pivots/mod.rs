//! Blocks a loop whose step `k` updates each row from row `k`, as in Gaussian elimination or in
//! Floyd and Warshall's method.
//!
//! The rows of a block of steps go through those steps first, and each pivot row is saved before and
//! after its own. Every other row then takes all the block's steps while it is in the cache.

mod columns;

use columns::{Columns, Steps};
use mlir_core::{InsertionPoint, Op, OpId, Value, ValueId};

use super::Rewritten;
use super::edit::{self, Loop, counted, divide_up, may_repeat};
use crate::ir::{Emitter, Expr, Module};
use crate::read::{Counted, Dependences, INDEPENDENT, LEFT_PLAIN, Touch, is_inside, subscript};
use crate::{Options, Result};

const BLOCK_STEPS: i64 = 16;
/// The rows that take each step together. It divides the steps of a block.
const TILE_ROWS: i64 = 4;
/// The rows of one product, which suits every register tile.
const PRODUCT_ROWS: i64 = 48;

/// A loop over rows or columns.
struct Range {
    whole: Loop,
    /// For its start and its end, their distance from the step, if they follow it.
    offsets: [Option<i64>; 2],
}

impl Range {
    fn of(inner: Counted<'_>, steps: Counted<'_>) -> Option<Self> {
        let offset = |bound: Value<'_>| match is_inside(bound, steps.op) {
            true => (subscript(bound) - subscript(steps.counter))
                .known()
                .map(Some),
            false => Some(None),
        };
        let (whole, offsets) = (Loop::of(inner), [offset(inner.start)?, offset(inner.end)?]);
        // A band would not repay saving whole pivot rows.
        (is_plain(inner) && offsets.contains(&None)).then_some(Self { whole, offsets })
    }

    /// All that it reaches in a `block` of steps.
    fn during(&self, [first, end]: &[Expr; 2]) -> [Expr; 2] {
        [
            self.offsets[0].map_or(self.whole.start.clone(), |offset| first + offset),
            self.offsets[1].map_or(self.whole.end.clone(), |offset| end + (offset - 1)),
        ]
    }

    /// Whether, outside a block, it reaches the same places in each of the block's steps.
    fn is_whole_outside_block(&self) -> bool {
        (self.offsets.iter().flatten()).all(|offset| (0..=1).contains(offset))
    }
}

fn is_plain(around: Counted<'_>) -> bool {
    around.steps_by_one() && around.op.result_count() == 0
}

/// Where a row or a column is saved, before a `step` of the `block` or after it.
fn slot(step: ValueId, [first, end]: &[Expr; 2], is_after: &Expr) -> Expr {
    Expr::from(step) - first + (end - first) * is_after
}

/// A written array whose pivot row is read.
struct Pivoted {
    buffer: ValueId,
    /// Each load of that row, with whether it is in the loop over the rows.
    loads: Vec<(OpId, bool)>,
}

struct Elimination {
    steps: Loop,
    rows: Range,
    columns: Option<Columns>,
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
        let range = Range::of(rows, steps)?;
        (is_plain(steps) && !arrays.is_empty() && steps.op.children().all(may_stay)).then(|| Self {
            steps: Loop::of(steps),
            columns: Columns::of(steps, rows, &touches).filter(|_| range.is_whole_outside_block()),
            rows: range,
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

    /// Adds a copy of a `block` of steps that reads the `saved` pivot rows.
    fn copy(
        &self,
        emit: &mut Emitter<'_>,
        saved: &[ValueId],
        block: &[Expr; 2],
        [top, is_below]: [&Expr; 2],
    ) -> Result<(Steps, Loop)> {
        let ops = edit::copy(emit.ctx, self.steps.id, emit.place())?;
        let steps = Loop::at(emit.ctx, ops[&self.steps.id])?;
        steps.set_range(emit, block.clone())?;
        for (array, &saved) in self.arrays.iter().zip(saved) {
            for &(load, is_in_rows) in &array.loads {
                let mut at = edit::indices(emit.ctx.op(ops[&load])?);
                let is_after = if is_in_rows { is_below } else { &0.into() };
                at[0] = slot(steps.counter, block, is_after);
                edit::redirect(emit, ops[&load], saved, &at)?;
            }
        }
        let rows = Loop::at(emit.ctx, ops[&self.rows.whole.id])?;
        let (id, step, row) = (steps.id, steps.counter, rows.counter);
        let place = Expr::from(row) - top;
        Ok((
            Steps {
                id,
                ops,
                step,
                row,
                place,
            },
            rows,
        ))
    }

    /// Adds the loops that take the rows outside the `block` of steps through it.
    fn update_others(
        &self,
        emit: &mut Emitter<'_>,
        saved: &[ValueId],
        block: &[Expr; 2],
    ) -> Result<OpId> {
        let ([first, end], [top, bottom]) = (block, self.rows.during(block));
        let height = self.columns.as_ref().map_or(TILE_ROWS, |_| PRODUCT_ROWS);
        // Tiles start where the block does, so that none has rows on both sides of a pivot.
        let above = (first - &top).binary("arith.ceildivsi", height);
        let origin = Expr::from(emit.build(first - above * height)?);
        let tiles = divide_up(&(bottom.max(&origin) - &origin), &height.into());
        let bounds = [0.into(), tiles, 1.into()];
        let tiles = edit::repeat(emit, bounds, INDEPENDENT, &mut |emit, tile| {
            let row = Expr::from(emit.build(&origin + tile * height)?);
            let is_above = row.lt(first);
            let parts = emit.build_all([
                is_above.select(&row, row.max(end)).max(&top),
                (&row + height).min(&bottom),
                is_above.select(0, 1),
            ])?;
            let (range, is_below) = ([parts[0], parts[1]].map(Expr::from), &parts[2].into());
            let (copy, rows) = self.copy(emit, saved, block, [&row, is_below])?;
            let Some(columns) = &self.columns else {
                return rows.restrict(emit, range);
            };
            rows.set_range(emit, range.clone())?;
            let tables = &columns.tables(&mut emit.at(InsertionPoint::Before(copy.id)))?;
            columns.keep_to_block(emit, &copy, tables, block)?;
            let sides = [0.into(), 2.into(), 1.into()];
            edit::repeat(emit, sides, LEFT_PLAIN, &mut |emit, side| {
                let ([left, right], is_left) = (columns.range.during(block), side.eq(0));
                let ends = emit.build_all([
                    is_left.select(&left, left.max(end)),
                    is_left.select(right.min(first), &right),
                ])?;
                let (copy, rows) = self.copy(emit, saved, block, [&row, is_below])?;
                rows.set_range(emit, range.clone())?;
                let ends = [ends[0], ends[1]].map(Expr::from);
                columns.feed_from(emit, &copy, tables, (block, ends, &side))
            })
            .map(drop)
        })?;
        match self.columns {
            Some(_) => edit::to_tasks(emit, tiles),
            None => Ok(tiles),
        }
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
        let rows = &found.rows.whole;
        let [before, after] = [0, 1].map(|turn| slot(steps.counter, &block, &turn.into()));
        found.save(
            &mut emit.at(InsertionPoint::Before(rows.id)),
            &saved,
            &before,
        )?;
        found.save(&mut emit.after(rows.id)?, &saved, &after)?;
        rows.restrict(emit, block)
    })?;
    Ok(Some((
        "in blocks, so that each row takes several of its steps from saved pivot rows",
        vec![blocks],
    )))
}
