//! Reads that run across the lanes are first transposed into the stack, a tile at a time.

use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Kind, NodeId, Operands, Ty};
use crate::optimize::vectorize::{Frame, Lanes, Span, Staged};

/// A tile's length along the loop that its source is contiguous in.
pub(super) const ROWS: i64 = 64;
/// A tile's length along the lanes.
pub(super) const COLUMNS: i64 = 64;
/// More staged reads would crowd the first-level cache and the stack.
const MOST_READS: usize = 4;

/// Those of `reads` that are better transposed, when `columns` runs across the lanes.
pub(super) fn candidates<'a>(
    reads: impl Iterator<Item = (NodeId, &'a Access)>,
    [rows, columns]: [usize; 2],
    operands: &Operands,
) -> Vec<NodeId> {
    let suits = |access: &Access| {
        let buffer = &operands.buffers[access.buffer];
        let mut dims = access
            .indices
            .iter()
            .zip(&buffer.strides)
            .filter(|(index, _)| index.uses(rows));
        let unit = dims
            .next()
            .is_some_and(|(index, stride)| index.terms.contains(&(rows, 1)) && *stride == Some(1));
        unit && dims.next().is_none()
            && buffer.element != Ty::C64
            && access.likely_stride(columns, operands) > 4
    };
    reads
        .filter(|read| suits(read.1))
        .map(|read| read.0)
        .take(MOST_READS)
        .collect()
}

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
            let corner = frame.at_all(&loops, &[row, column]);
            let mut inner = frame.clone();
            for &read in reads {
                let Kind::Read(access) = &frame.nest.graph[read].kind else {
                    unreachable!("only reads are staged")
                };
                let ty = frame.element(access.buffer).as_bits();
                let tile = emitter.stack(ROWS * COLUMNS * ty.bytes());
                let side = frame.codegen.target.lanes(ty).min(16);
                let source = (corner.address(access), corner.stride(access, loops[1]));
                transpose(source, tile, ty, side, [row_end - row, column_end - column]);
                let base = tile.offset(ty, -(row * COLUMNS + column));
                inner.staged.push(Staged {
                    read,
                    base,
                    strides: [(loops[0], COLUMNS), (loops[1], 1)],
                });
            }
            body(&inner, (row, row_end), (column, column_end));
        });
    });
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
            let corner = source.offset(ty, column * stride + row);
            let whole = || {
                // The processor does not follow this many streams by itself.
                let ahead = corner.offset(ty, ROWS);
                (0..step).for_each(|line| ahead.offset(ty, stride * line).prefetch());
                (0..step)
                    .map(|line| corner.offset(ty, stride * line).load(ty, side, None))
                    .collect()
            };
            // Lines past the edge repeat the last one.
            let ragged = || {
                let (mask, last) = (Lanes::first(rows - row, side).mask, columns - column - 1);
                (0..step)
                    .map(|line| {
                        corner
                            .offset(ty, stride * last.min(line))
                            .load(ty, side, mask)
                    })
                    .collect()
            };
            let fits = (rows - row).min(columns - column).gt(step - 1);
            let target = tile.offset(ty, row * COLUMNS + column);
            for (line, vector) in
                (0_i64..).zip(transpose_square(emitter.choose(fits, whole, ragged)))
            {
                target.offset(ty, line * COLUMNS).store(vector, None);
            }
        });
    });
}

/// Swaps the off-diagonal blocks at each scale.
fn transpose_square(mut lines: Vec<Value<'_>>) -> Vec<Value<'_>> {
    let side = lines.len() as u32;
    for block in (0..side.ilog2()).map(|scale| 1 << scale) {
        for upper in (0..side).filter(|line| line & block == 0) {
            let lower = (upper + block) as usize;
            let (a, b) = (lines[upper as usize], lines[lower]);
            let pick = |shift| {
                (0..side).map(move |lane| {
                    if lane & block == 0 {
                        lane + shift
                    } else {
                        side + lane - block + shift
                    }
                })
            };
            (lines[upper as usize], lines[lower]) =
                (a.shuffle(b, pick(0)), a.shuffle(b, pick(block)));
        }
    }
    lines
}
