//! The register tiles: a few rows by one panel, summed over one block of the reduction.

use mlir_runtime::abi::{TILE_ROWS, Tile};

use super::{accumulate, sum_offset};
use crate::codegen::emit::Value;
use crate::codegen::pairs;
use crate::codegen::vectorize::{Datum, Frame, Lanes, PREFETCH_BYTES, load, store};
use crate::model::Ty;
use crate::plan::Blocked;

/// Where the left factor starts for each row.
fn left_rows<'e>(tile: &Tile<Value<'e>>) -> Vec<Value<'e>> {
    let table = tile.left_rows.as_pointer();
    (0..TILE_ROWS)
        .map(|row| table.offset(Ty::I64, row).load(Ty::Pointer, 1, None))
        .collect()
}

/// `sums`, a row of them for each of `lefts`, after one step with these factors.
fn step<'e>(
    frame: &Frame<'e>,
    blocked: &Blocked,
    sums: &[Value<'e>],
    lefts: impl Iterator<Item = Datum<'e>>,
    rights: &[Datum<'e>],
) -> Vec<Value<'e>> {
    let shape = &blocked.shape;
    let mut sums = Datum::unflatten(
        &vec![shape.combiner.ty; TILE_ROWS as usize * rights.len()],
        sums,
    );
    for (left, row) in lefts.zip(sums.chunks_mut(rights.len())) {
        for (sum, &right) in row.iter_mut().zip(rights) {
            if blocked.steps_per_lane > 1 {
                *sum = sum.map(|sum| sum + pairs::multiply(left.real(), right.real()));
                continue;
            }
            let frame = frame.with_lanes(Lanes::all(blocked.lanes));
            *sum = accumulate(frame, [(shape.left, left), (shape.right, right)], *sum);
        }
    }
    Datum::flatten(&sums, blocked.lanes)
}

fn empty_sums<'e>(frame: &Frame<'e>, blocked: &Blocked, columns: u32) -> Vec<Value<'e>> {
    let identity = frame.identity(&blocked.shape.combiner);
    Datum::flatten(
        &vec![identity; TILE_ROWS as usize * columns as usize],
        blocked.lanes,
    )
}

/// The tile whose lanes run along the columns, with `vectors` registers in each row.
pub(super) fn by_rows<'e>(
    frame: &Frame<'e>,
    blocked: &Blocked,
    tile: Tile<Value<'e>>,
    vectors: u32,
) {
    let (emitter, shape, lanes) = (
        frame.codegen.emitter,
        &blocked.shape,
        Lanes::all(blocked.lanes),
    );
    let (rows, panel) = (left_rows(&tile), tile.right.as_pointer());
    let columns = (0..vectors).map(|vector| i64::from(vector * lanes.count));
    let left_type = if blocked.steps_per_lane > 1 {
        Ty::I32
    } else {
        blocked.left.ty
    };
    let has_offsets = shape.k.len() > 1 && blocked.left.in_place.is(true);
    // A factor that is read in place may end inside the last register.
    let last = i64::from((vectors - 1) * lanes.count);
    let may_overrun = frame.codegen.target.has_masks && !blocked.right.in_place.is(false);
    let edge = if may_overrun {
        Lanes::first(tile.columns - last, lanes.count)
    } else {
        lanes
    };
    let steps = (0, tile.steps.div_ceil(blocked.steps_per_lane));
    let totals = emitter.fold(
        steps,
        1,
        &empty_sums(frame, blocked, vectors),
        |at, sums| {
            let line = panel.offset(Ty::BYTE, at * tile.right_stride);
            if may_overrun && vectors == 1 {
                line.offset(Ty::BYTE, PREFETCH_BYTES).prefetch();
            }
            let right = |column| {
                let mut parts = [0, 1].into_iter();
                Datum::from_parts(blocked.right.ty, || {
                    let start = line.offset(
                        Ty::BYTE,
                        (tile.right_stride >> 1) * parts.next().unwrap_or(0_i64),
                    );
                    let (offset, lanes) = (
                        Datum::counting_from(at.same(column)),
                        if column == last { edge } else { lanes },
                    );
                    load(start, blocked.right.ty.computed_as(), offset, lanes).real()
                })
            };
            let rights: Vec<_> = columns.clone().map(right).collect();
            let offset = match has_offsets {
                true => tile
                    .left_steps
                    .as_pointer()
                    .offset(Ty::I64, at)
                    .load(Ty::I64, 1, None),
                false => at * tile.left_steps,
            };
            let lefts = rows.iter().map(|row| {
                let left = load(
                    row.offset(Ty::BYTE, offset),
                    left_type,
                    Datum::Real(at.same(0)),
                    lanes,
                );
                left.map(|part| part.splat(lanes.count))
            });
            step(frame, blocked, sums, lefts, &rights)
        },
    );
    let (mut totals, sums) = (totals.into_iter(), tile.sums.as_pointer());
    for (row, column) in
        (0..TILE_ROWS).flat_map(|row| columns.clone().map(move |column| (row, column)))
    {
        for (part, total) in (0..i64::from(shape.combiner.ty.parts())).zip(&mut totals) {
            let offset = Datum::counting_from(sum_offset(blocked, emitter.int(row), part) + column);
            store(sums, total.ty, offset, Datum::Real(total), lanes);
        }
    }
}

/// The tile whose lanes run along the reduction, so that each sum is a dot product.
pub(super) fn by_dots<'e>(frame: &Frame<'e>, blocked: &Blocked, tile: Tile<Value<'e>>) {
    let (emitter, combiner, lanes) = (
        frame.codegen.emitter,
        &blocked.shape.combiner,
        blocked.lanes,
    );
    let (rows, group) = (left_rows(&tile), blocked.vectors.min(lanes));
    // Each row is too short a stream for the processor to run ahead of.
    let next_tile = (rows[1].as_integer() - rows[0].as_integer()) * TILE_ROWS;
    let split = tile.steps & -i64::from(lanes);
    emitter.each((0, tile.columns), i64::from(group), |first| {
        // Columns past the edge repeat the last one.
        let column = |number| {
            (tile.right + (first + number).min(tile.columns - 1) * tile.right_stride).as_pointer()
        };
        let columns: Vec<_> = (0..i64::from(group)).map(column).collect();
        let add = |at, lanes: Lanes<'e>, sums: &[Value<'e>]| {
            let read = |start: &Value<'e>, ty| load(*start, ty, Datum::counting_from(at), lanes);
            let rights: Vec<_> = columns
                .iter()
                .map(|column| read(column, blocked.right.ty))
                .collect();
            let lefts = rows.iter().map(|row| read(row, blocked.left.ty));
            lanes.merge(&step(frame, blocked, sums, lefts, &rights), sums)
        };
        let most = emitter.fold(
            (0, split),
            i64::from(lanes),
            &empty_sums(frame, blocked, group),
            |at, sums| {
                for row in rows.iter().filter(|_| blocked.left.stored.is_some()) {
                    row.offset(Ty::BYTE, next_tile)
                        .offset(blocked.left.ty, at)
                        .prefetch();
                }
                add(at, Lanes::all(lanes), sums)
            },
        );
        let rest = || add(split, Lanes::first(tile.steps - split, lanes), &most);
        let all = emitter.choose(split.lt(tile.steps), rest, || most.clone());
        let totals: Vec<_> = (all.chunks(lanes as usize))
            .map(|some| {
                frame.totals(
                    combiner,
                    some.iter().copied().map(Datum::Real).collect(),
                    lanes,
                )
            })
            .collect();
        for row in 0..TILE_ROWS {
            let number = row as u32 * group;
            let total =
                totals[(number / lanes) as usize].map(|part| part.slice(number % lanes, group));
            let offset = Datum::counting_from(sum_offset(blocked, emitter.int(row), 0) + first);
            store(
                tile.sums.as_pointer(),
                combiner.ty.computed_as(),
                offset,
                total,
                Lanes::all(group),
            );
        }
    });
}
