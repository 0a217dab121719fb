//! Adds a tile's sums to the output. After the last block, they pass through the epilogue on the way.

use mlir_runtime::abi::Patch;

use super::{enter, sum_offset};
use crate::codegen::emit::Value;
use crate::codegen::traversal::initial_values;
use crate::codegen::vectorize::{Datum, Frame, Lanes, load, round};
use crate::model::Role;
use crate::plan::Blocked;

pub(super) fn run<'e>(frame: &Frame<'e>, blocked: &Blocked, patch: Patch<Value<'e>>) {
    let (emitter, nest, shape) = (frame.codegen.emitter, frame.nest, &blocked.shape);
    let (frame, [rows, columns]) = enter(frame, blocked, &patch, [&shape.m, &shape.n]);
    let (combiner, result, sums) = (
        &shape.combiner,
        &nest.outputs[0].access,
        patch.memory.as_pointer(),
    );
    let (is_first, is_last) = (patch.is_first.gt(0), patch.is_last.gt(0));
    emitter.each(rows, 1, |row| {
        let frame = frame.at(shape.row_loop(), row);
        blocked.finish.each(columns, &|column, lanes| {
            let column = column.opaque();
            let (frame, mut part) = (frame.across(shape.column_loop(), column, lanes), -1);
            let sum = Datum::from_parts(combiner.ty, || {
                part += 1;
                let line = sum_offset(blocked, patch.row + row - rows.0, part);
                let offset = Datum::counting_from(line + patch.column + column - columns.0);
                let lanes = if shape.n.len() > 1 {
                    lanes
                } else {
                    Lanes::all(lanes.count)
                };
                load(sums, combiner.ty.computed_as(), offset, lanes).real()
            });
            let before = emitter.choose(
                is_first,
                || Datum::flatten(&initial_values(&frame), lanes.count),
                || Datum::flatten(&[frame.read_memory(result)], lanes.count),
            );
            let before = Datum::unflatten(&[combiner.ty], &before)[0];
            let total = round(frame.combine(combiner, before, sum), combiner.ty);
            let Some(epilogue) = &nest.epilogue else {
                return frame.write(result, total);
            };
            let finish = || conclude(&frame, Some(frame.for_nest(epilogue)), total);
            emitter.branch(is_last, finish, || frame.write(result, total));
        });
    });
}

/// Stores a finished sum where that is needed, and runs the epilogue, whose frame is at the same place.
pub(super) fn conclude<'e>(frame: &Frame<'e>, epilogue: Option<Frame<'e>>, total: Datum<'e>) {
    let result = &frame.nest.outputs[0].access;
    let Some(mut epilogue) = epilogue else {
        return frame.write(result, total);
    };
    let (nest, buffers) = (epilogue.nest, &frame.codegen.kernel.operands.buffers);
    if buffers[result.buffer].role != Role::Scratch && !nest.writes().any(|access| access == result)
    {
        frame.write(result, total);
    }
    for (id, _) in nest.reads().filter(|read| read.1 == result) {
        epilogue.bind(id, total);
    }
    epilogue.iterate(&[]);
}
