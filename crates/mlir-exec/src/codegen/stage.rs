//! Reads that run across the lanes are first transposed into the stack, a tile at a time.

use crate::codegen::emit::Value;
use crate::codegen::vectorize::{Frame, Lanes, PREFETCH_BYTES, Span, Staged};
use crate::model::{Kind, NodeId, Ty};
use crate::plan::{STAGED_COLUMNS as COLUMNS, STAGED_ROWS as ROWS};

/// Runs `body` on tiles that cover the spans of two loops, with `reads` staged for each.
pub(super) fn tiles<'e>(
    frame: &Frame<'e>,
    reads: &[NodeId],
    loops: [usize; 2],
    [rows, columns]: [Span<'e>; 2],
    body: impl FnOnce(&Frame<'e>, Span<'e>, Span<'e>),
) {
    if reads.is_empty() {
        return body(frame, rows, columns);
    }
    let emitter = frame.codegen.emitter;
    emitter.blocks(rows, ROWS, |row, row_end| {
        emitter.blocks(columns, COLUMNS, |column, column_end| {
            let sizes = [row_end - row, column_end - column];
            let inner = staged(frame, reads, loops, [row, column], |source, tile, ty| {
                let side = frame.codegen.target.lanes(ty).min(16);
                transpose(source, tile, ty, side, sizes)
            });
            body(&inner, (row, row_end), (column, column_end));
        });
    });
}

/// `frame` with `reads` staged for the whole of two loops, whose `sizes` are from one to `side`.
pub(super) fn square<'e>(
    frame: &Frame<'e>,
    reads: &[NodeId],
    loops: [usize; 2],
    sizes: [Value<'e>; 2],
    side: u32,
) -> Frame<'e> {
    staged(
        frame,
        reads,
        loops,
        [sizes[0].same(0); 2],
        |source, tile, ty| store_transposed(tile, ragged_lines(source, ty, side, sizes)),
    )
}

/// `frame` with a tile for each read, which `fill` is given the corner and stride to fill from.
fn staged<'e>(
    frame: &Frame<'e>,
    reads: &[NodeId],
    loops: [usize; 2],
    [row, column]: [Value<'e>; 2],
    fill: impl Fn((Value<'e>, Value<'e>), Value<'e>, Ty),
) -> Frame<'e> {
    let corner = frame.at_all(&loops, &[row, column]);
    let mut inner = frame.clone();
    for &read in reads {
        let Kind::Read(access) = &frame.nest.graph[read].kind else {
            unreachable!("only reads are staged")
        };
        let ty = frame.element(access.buffer).as_bits();
        let tile = row.emitter.stack(ROWS * COLUMNS * ty.bytes());
        fill(
            (corner.address(access), corner.stride(access, loops[1])),
            tile,
            ty,
        );
        inner.staged.push(Staged {
            read,
            base: tile.offset(ty, -(row * COLUMNS + column)),
            strides: [(loops[0], COLUMNS), (loops[1], 1)],
        });
    }
    inner
}

/// Copies `source[column * stride + row]` to `tile[row * COLUMNS + column]`, in squares of `side`.
fn transpose<'e>(
    (source, stride): (Value<'e>, Value<'e>),
    tile: Value<'e>,
    ty: Ty,
    side: u32,
    [rows, columns]: [Value<'e>; 2],
) {
    let emitter = source.emitter;
    let step = i64::from(side);
    emitter.each((0, columns), step, |column| {
        emitter.each((0, rows), step, |row| {
            let row = row.opaque();
            let corner = source.offset(ty, column * stride + row);
            let whole = || {
                // The processor does not follow this many streams by itself.
                let ahead = corner.offset(ty, ROWS);
                (0..step).for_each(|line| ahead.offset(ty, stride * line).prefetch());
                (0..step)
                    .map(|line| corner.offset(ty, stride * line).load(ty, side, None))
                    .collect()
            };
            let left = [rows - row, columns - column];
            let ragged = || ragged_lines((corner, stride), ty, side, left);
            let lines = emitter.choose(left[0].min(left[1]).gt(step - 1), whole, ragged);
            store_transposed(tile.offset(ty, row * COLUMNS + column), lines);
        });
    });
}

/// Loads a square that may reach past the edges. Lines past the last one repeat it.
fn ragged_lines<'e>(
    (corner, stride): (Value<'e>, Value<'e>),
    ty: Ty,
    side: u32,
    [rows, columns]: [Value<'e>; 2],
) -> Vec<Value<'e>> {
    let mask = Lanes::first(rows, side).mask;
    let load = |line| {
        let start = corner.offset(ty, stride * (columns - 1).min(line));
        start.offset(Ty::BYTE, PREFETCH_BYTES).prefetch();
        start.load(ty, side, mask)
    };
    (0..i64::from(side)).map(load).collect()
}

fn store_transposed<'e>(target: Value<'e>, lines: Vec<Value<'e>>) {
    for (line, vector) in (0_i64..).zip(transpose_square(lines)) {
        target.offset(vector.ty, line * COLUMNS).store(vector, None);
    }
}

/// Swaps the off-diagonal blocks at each scale.
fn transpose_square(mut lines: Vec<Value<'_>>) -> Vec<Value<'_>> {
    let side = lines.len() as u32;
    for block in (0..side.ilog2()).map(|scale| 1 << scale) {
        for upper in (0..side).filter(|line| line & block == 0) {
            let (upper, lower) = (upper as usize, (upper + block) as usize);
            [lines[upper], lines[lower]] = lines[upper].swap_blocks(lines[lower], block);
        }
    }
    lines
}
