//! Runs in tiles two loops that both carry dependences, as in an edit distance.
//!
//! A tile needs only those above it and to its left, so those on one diagonal run in parallel.

use mlir_core::OpId;

use super::Rewritten;
use super::edit::{self, Loop, counted, divide_up, may_repeat};
use crate::ir::{Expr, Module};
use crate::read::{Counted, Dependences, LEFT_PLAIN, Meeting};
use crate::{Options, Result};

const TILE_ROWS: i64 = 48;
const TILE_COLUMNS: i64 = 256;

/// The inner loop, and how far each row must lag behind the one above it.
fn recognize(rows: Counted<'_>) -> Option<(Loop, i64)> {
    let found = Dependences::of(rows).ok()?;
    let columns = rows.op.children().find_map(Counted::of)?;
    let suits = |around: Counted<'_>| around.steps_by_one() && around.op.result_count() == 0;
    (suits(rows)
        && suits(columns)
        && columns.is_fixed_in(rows.op)
        && rows
            .op
            .children()
            .all(|op| op == columns.op || may_repeat(op, &found.touches))
        && !Dependences::of(columns).ok()?.carried.is_empty())
    .then_some(())?;
    let keeps_order = |&skew: &i64| {
        found.carried.iter().all(|[first, second]| {
            let meeting = Meeting::of(first, second, rows.op);
            let across = meeting.lead(columns) + meeting.lead(rows) * skew;
            !meeting.may_be([meeting.lead(rows) - 1, -across - 1])
        })
    };
    Some((Loop::of(columns), (0..=2).find(keeps_order)?))
}

pub(super) fn in_tiles(module: &mut Module<'_>, id: OpId, options: &Options) -> Result<Rewritten> {
    let Some((columns, skew)) = recognize(counted(module.ctx, id)?).filter(|_| !options.standalone)
    else {
        return Ok(None);
    };
    let (rows, emit) = (Loop::at(module.ctx, id)?, &mut module.before(id)?);
    let down = divide_up(&rows.trips(), &TILE_ROWS.into());
    let across = divide_up(
        &(columns.trips() + rows.trips() * skew),
        &TILE_COLUMNS.into(),
    );
    if down.min(&across).known().is_some_and(|fewer| fewer < 2) {
        return Ok(None);
    }
    let [down, across] = [emit.build(down)?, emit.build(across)?].map(Expr::from);
    let mut tiles = id;
    edit::repeat(
        emit,
        [0.into(), &down + &across - 1, 1.into()],
        LEFT_PLAIN,
        &mut |emit, diagonal| {
            // The tiles that the skewed rows reach.
            let (edge, lag) = (&diagonal * TILE_COLUMNS, skew * TILE_ROWS);
            let first = (&edge - columns.trips() - lag)
                .max(0)
                .div_unsigned(lag + TILE_COLUMNS);
            let end = divide_up(&(edge + TILE_COLUMNS), &(lag + TILE_COLUMNS).into());
            let bounds = [first, down.min(end), 1.into()];
            tiles = edit::repeat(emit, bounds, LEFT_PLAIN, &mut |emit, tile| {
                emit.ctx.move_op(id, emit.place())?;
                let top = &rows.start + &tile * TILE_ROWS;
                rows.restrict(emit, [top.clone(), top + TILE_ROWS])?;
                let lag = (Expr::from(rows.counter) - &rows.start) * skew;
                let left = &columns.start + (&diagonal - tile) * TILE_COLUMNS - lag;
                columns.restrict(emit, [left.clone(), left + TILE_COLUMNS])
            })?;
            Ok(())
        },
    )?;
    // LLVM keeps in registers what one iteration leaves for the next, which a kernel would not.
    edit::leave_plain(emit.ctx, id)?;
    edit::to_tasks(emit, tiles)?;
    Ok(Some((
        "tiled, so that the tiles on each diagonal run in parallel",
        Vec::new(),
    )))
}
