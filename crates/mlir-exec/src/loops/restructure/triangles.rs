//! Covers a product over a triangle with narrow rectangles, each of which runs as a contraction.
//!
//! A triangle of results is cut into strips of columns, so each part of the right factor is packed
//! once. A triangular factor is cut into blocks of rows, which leave small triangles to plain loops.

use mlir_core::{InsertionPoint, OpId};

use super::edit::{self, Loop, divide_up};
use super::{Rewritten, distribute};
use crate::Result;
use crate::ir::{Emitter, Expr, Module};
use crate::read::{Counted, LEFT_PLAIN, is_inside, subscript};

/// More strips would waste less, but each reads the left factor again.
const STRIPS: i64 = 16;
/// Strips and blocks are multiples of this, which suits every register tile.
const SIDE: i64 = 32;
/// The multiplications that repay handing a strip to a thread.
const FEWEST_PRODUCTS: i64 = 1 << 19;

/// A loop one of whose bounds is the outermost counter plus a constant.
#[derive(Clone, Copy)]
pub(super) struct Diagonal {
    pub level: usize,
    pub is_end: bool,
    pub offset: i64,
}

impl Diagonal {
    pub fn of(loops: &[Counted<'_>], level: usize) -> Option<Self> {
        let (root, inner) = (loops[0], loops[level]);
        let is_end = is_inside(inner.end, root.op);
        let [varying, fixed] = if is_end {
            [inner.end, inner.start]
        } else {
            [inner.start, inner.end]
        };
        let offset = (subscript(varying) - subscript(root.counter)).known()?;
        // From a small start, no bound wraps around before an index has left its array.
        (subscript(root.start).known().is_some() && !is_inside(fixed, root.op)).then_some(Self {
            level,
            is_end,
            offset,
        })
    }

    /// Runs the nest around `pivot`, whose sums have `steps`, on each strip of `columns`.
    pub fn cover(
        self,
        emit: &mut Emitter<'_>,
        pivot: OpId,
        columns: &[Expr; 2],
        steps: &Expr,
    ) -> Result<()> {
        let around = Counted::around(emit.ctx.op(pivot)?);
        let mut loops: Vec<_> = around
            .take_while(|around| around.op.attribute(LEFT_PLAIN).is_none())
            .map(Loop::of)
            .collect();
        loops.reverse();
        let (rows, emit) = (&loops[0], &mut emit.at(InsertionPoint::Before(loops[0].id)));
        let [first, end] = columns;
        let all = end.max(first) - first;
        let least = Expr::from(FEWEST_PRODUCTS).div_unsigned((rows.trips() * steps).max(1));
        let width = divide_up(&all.div_unsigned(STRIPS).max(least).max(1), &SIDE.into()) * SIDE;
        let width = Expr::from(emit.build(width)?);
        let count = Expr::from(emit.build(divide_up(&all, &width))?);
        let bounds = [0.into(), count.clone(), 1.into()];
        let strips = edit::repeat(emit, bounds, LEFT_PLAIN, &mut |emit, turn| {
            // Long and short strips take turns, so that the threads' shares are equal.
            let half = turn.div_unsigned(2);
            let strip = (&half * 2).eq(&turn).select(&half, &count - &half - 1);
            let start = Expr::from(emit.build(first + strip * &width)?);
            let bounds = emit.build_all([start.clone(), &start + width.min(end - &start)])?;
            emit.ctx.move_op(rows.id, emit.place())?;
            (0..2).try_for_each(|at| emit.ctx.set_operand(loops[self.level].id, at, bounds[at]))?;
            rows.restrict(emit, self.rows_that_reach(rows, [start, bounds[1].into()]))
        })?;
        distribute::remove_unused(emit.ctx, rows.id)?;
        edit::to_tasks(emit, strips).map(drop)
    }

    /// Runs the loop `rows` in blocks, and cuts from the sum's loop `steps` the part that all the rows of a block have.
    pub fn split_steps(
        self,
        module: &mut Module<'_>,
        rows: OpId,
        steps: OpId,
    ) -> Result<Rewritten> {
        let (rows, steps, emit) = (
            Loop::at(module.ctx, rows)?,
            Loop::at(module.ctx, steps)?,
            &mut module.before(rows)?,
        );
        if rows.trips().known().is_some_and(|trips| trips < 2 * SIDE) {
            return Ok(None);
        }
        let height =
            Expr::from(emit.build(rows.trips().div_unsigned(STRIPS * SIDE).max(1) * SIDE)?);
        edit::repeat(
            emit,
            [0.into(), rows.trips(), height.clone()],
            LEFT_PLAIN,
            &mut |emit, done| {
                let top = Expr::from(emit.build(&rows.start + &done)?);
                let bottom = &top + height.min(rows.trips() - done);
                let cut = match self.is_end {
                    true => (&top + self.offset).max(&steps.start),
                    false => (&bottom + (self.offset - 1)).min(&steps.end),
                };
                let cut = emit.build(cut)?;
                emit.ctx.move_op(rows.id, emit.place())?;
                rows.set_range(emit, [top, bottom])?;
                let first = emit
                    .ctx
                    .clone_op(steps.id, InsertionPoint::Before(steps.id))?;
                emit.ctx.set_operand(first, 1, cut)?;
                let resumed = [cut].into_iter().chain(emit.ctx.results(first)?);
                ([0, 3].into_iter().zip(resumed))
                    .try_for_each(|(at, value)| Ok(emit.ctx.set_operand(steps.id, at, value)?))
            },
        )?;
        Ok(Some((
            "in blocks of rows, so that most of its triangle is rectangles",
            vec![rows.id],
        )))
    }

    fn rows_that_reach(self, rows: &Loop, [start, end]: [Expr; 2]) -> [Expr; 2] {
        match self.is_end {
            true => [
                start.min(&rows.end + self.offset) + (1 - self.offset),
                rows.end.clone(),
            ],
            false => [
                rows.start.clone(),
                end.max(&rows.start + self.offset) - self.offset,
            ],
        }
    }
}
