//! Lays a patch of a factor out for the register tile.

use mlir_runtime::abi::Patch;

use super::enter;
use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Datum, Frame, Lanes, store};
use crate::codegen::{pairs, stage};
use crate::model::Ty;
use crate::plan::{Blocked, Width};

/// Gives each row its steps side by side.
pub(super) fn left<'e>(frame: &Frame<'e>, blocked: &Blocked, patch: Patch<Value<'e>>) {
    let (shape, ty, memory) = (&blocked.shape, blocked.left.ty, patch.memory.as_pointer());
    let (frame, spans) = enter(frame, blocked, &patch, [&shape.m, &shape.k]);
    let loops = [shape.row_loop(), shape.step_loop()];
    let lanes = frame.codegen.target.lanes(frame.nest.graph[shape.left].ty);
    let narrow = |part: Value<'e>| {
        if part.ty.is_int() {
            part.resize(ty)
        } else {
            part
        }
    };
    stage::tiles(
        &frame,
        &blocked.left.staged,
        loops,
        spans,
        |frame, rows, steps| {
            memory.emitter.each(rows, 1, |row| {
                let start =
                    (patch.row + row - spans[0].0) * patch.stride + patch.column - spans[1].0;
                let frame = frame.at(loops[0], row);
                Width::masked(lanes, lanes).each(steps, &|step, lanes| {
                    let value = frame
                        .across(loops[1], step, lanes)
                        .get(shape.left)
                        .map(narrow);
                    store(memory, ty, Datum::counting_from(start + step), value, lanes);
                });
                if blocked.steps_per_lane > 1 {
                    // The tile reads whole pairs. A row has room for this, and later steps overwrite it.
                    let zero = memory.emitter.int(0).resize(ty);
                    memory.offset(ty, start + steps.1).store(zero, None);
                }
            });
        },
    );
}

/// Gives a panel one row for each step, with the parts of complex numbers apart.
pub(super) fn right<'e>(frame: &Frame<'e>, blocked: &Blocked, patch: Patch<Value<'e>>) {
    if blocked.by_dots {
        return columns(frame, blocked, patch);
    }
    let (shape, right, memory) = (&blocked.shape, &blocked.right, patch.memory.as_pointer());
    let (frame, spans) = enter(frame, blocked, &patch, [&shape.k, &shape.n]);
    let (loops, has_runs) = ([shape.step_loop(), shape.column_loop()], shape.n.len() > 1);
    let vectors = if right.staged.is_empty() && !has_runs {
        blocked.vectors
    } else {
        1
    };
    let width = Width::masked(blocked.lanes * vectors, blocked.lanes);
    stage::tiles(
        &frame,
        &right.staged,
        loops,
        spans,
        |frame, steps, columns| {
            memory.emitter.each(steps, 1, |step| {
                let number = patch.row + step - spans[0].0;
                let line = number / blocked.steps_per_lane * i64::from(right.ty.parts());
                let (start, frame) = (
                    line * patch.stride + patch.column - spans[1].0,
                    frame.at(loops[0], step),
                );
                width.each(columns, &|column, lanes| {
                    let column = column.opaque();
                    let value = frame.across(loops[1], column, lanes).get(shape.right);
                    // Whole vectors, so that a tile never meets stale values, unless other runs lie beside.
                    let lanes = if has_runs {
                        lanes
                    } else {
                        Lanes::all(lanes.count)
                    };
                    if blocked.steps_per_lane > 1 {
                        let value = value.real().splat(lanes.count);
                        return pairs::store(
                            memory.offset(Ty::I32, start + column),
                            number,
                            value,
                            lanes.mask,
                        );
                    }
                    for (index, part) in (0_i64..).zip(value.parts(lanes.count)) {
                        let offset = Datum::counting_from(start + column + patch.stride * index);
                        store(memory, part.ty, offset, Datum::Real(part), lanes);
                    }
                });
            });
        },
    );
}

/// Gives a panel one run of steps for each column.
fn columns<'e>(frame: &Frame<'e>, blocked: &Blocked, patch: Patch<Value<'e>>) {
    let (shape, lanes, memory) = (&blocked.shape, blocked.lanes, patch.memory.as_pointer());
    let (frame, [steps, columns]) = enter(frame, blocked, &patch, [&shape.k, &shape.n]);
    memory.emitter.each(columns, 1, |column| {
        let start = (patch.column + column - columns.0) * patch.stride + patch.row - steps.0;
        let frame = frame.at(shape.column_loop(), column);
        Width::masked(lanes, lanes).each(steps, &|step, lanes| {
            let value = frame
                .across(shape.step_loop(), step, lanes)
                .get(shape.right);
            store(
                memory,
                blocked.right.ty,
                Datum::counting_from(start + step),
                value,
                lanes,
            );
        });
    });
}
