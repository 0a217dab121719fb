//! Matrix products and convolutions.
//!
//! The runtime drives a [`Blocked`] product, and calls the parts that are written here. They take
//! every size as an argument, so all products of one form share them.

mod bytes;
mod finish;
mod pack;
pub(super) mod panels;
mod tile;
pub(super) mod tiled;

use mlir_runtime::abi::{Loop, Patch, Product, Tile, names};

use super::emit::Value;
use super::vectorize::{Datum, Frame, Span};
use super::{Codegen, Pieces, Sizes};
use crate::model::{Access, Inputs, Kernel, Kind, NodeId, Ty};
use crate::plan::{Blocked, Formula};

/// The packers of the left and the right factor, the finish, and the tile of each width.
type Parts<T> = [T; 7];
type Part<'a> = dyn for<'e> Fn(&Frame<'e>, Words<'e>) + 'a;

/// Writes the parts that the product may need, and gives the symbols that stand for them.
pub(super) fn write_parts(
    kernel: &Kernel,
    blocked: &Blocked,
    pieces: &mut Pieces<'_>,
    is_likely: bool,
) -> Parts<Option<String>> {
    let (nest, shape) = (&kernel.nests[0], &blocked.shape);
    let mut part = |inputs, is_needed: bool, write: &Part<'_>| {
        let piece = pieces.write(
            kernel,
            Sizes::General,
            inputs,
            is_likely && is_needed,
            &|codegen, [_, address]| {
                write(
                    &Frame::new(codegen, &codegen.kernel.nests[0]),
                    Words { address, next: 0 },
                )
            },
        );
        piece.deferred_symbol()
    };
    let (inputs, left, right) = (
        Inputs::of([nest]),
        &blocked.left.in_place,
        &blocked.right.in_place,
    );
    let pack_left = (!left.is(true) && !blocked.copies_left).then(|| {
        part(&inputs, left.is(false), &|frame, words| {
            pack::left(frame, blocked, words.patch())
        })
    });
    let pack_right = (!right.is(true) && !blocked.copies_right).then(|| {
        part(&inputs, right.is(false), &|frame, words| {
            pack::right(frame, blocked, words.patch())
        })
    });
    let finish = Some(part(&inputs, true, &|frame, words| {
        finish::run(frame, blocked, words.patch())
    }));

    // A tile reads no buffer of the kernel's, so it suits every product with the same term.
    let (mut inputs, term) = (Inputs::default(), nest.graph.needed([shape.combiner.term]));
    inputs.add_nodes(
        nest,
        term.into_iter()
            .filter(|&id| !matches!(nest.graph[id].kind, Kind::Read(_))),
    );
    if blocked.by_dots {
        let tile = Some(part(&inputs, true, &|frame, words| {
            tile::by_dots(frame, blocked, words.tile())
        }));
        return [
            pack_left,
            pack_right,
            finish,
            tile.clone(),
            tile.clone(),
            tile.clone(),
            tile,
        ];
    }
    let columns = Formula::product(
        shape
            .n
            .iter()
            .map(|&level| kernel.size(&nest.extents[level])),
    );
    // The registers in a row of a whole panel, and in a row of the last.
    let (registers, most) = (
        columns.max(1).div_ceil(i64::from(blocked.lanes)).known(),
        i64::from(blocked.vectors),
    );
    let used = registers.map(|registers| [registers.min(most), (registers - 1) % most + 1]);
    let [tile1, tile2, tile3, tile4] = [1, 2, 3, 4].map(|vectors| {
        let write: &Part<'_> =
            &|frame, words| tile::by_rows(frame, blocked, words.tile(), vectors as u32);
        (used.map_or(vectors <= most, |used| used.contains(&vectors)))
            .then(|| part(&inputs, used.is_some() || vectors == most, write))
    });
    [pack_left, pack_right, finish, tile1, tile2, tile3, tile4]
}

/// Writes the call of the driver. `arguments` is the record that the parts get.
pub(super) fn drive<'e>(
    caller: &'e Codegen<'e>,
    blocked: &Blocked,
    arguments: Value<'e>,
    parts: Parts<Value<'e>>,
) {
    let (emitter, nest, shape) = (caller.emitter, &caller.kernel.nests[0], &blocked.shape);
    let ([pack_left, pack_right, finish, tile1, tile2, tile3, tile4], none) =
        (parts, emitter.int(0));
    let (frame, out) = (Frame::new(caller, nest), Some(&nest.outputs[0].access));
    let [left, right] = [&blocked.left, &blocked.right].map(|factor| factor.stored.as_ref());
    let address =
        |access: Option<&Access>| access.map_or(none, |access| frame.address(access).as_integer());
    let (int, flag) = (
        |value| emitter.int(value),
        |test| caller.evaluate(test).select(emitter.int(1), 0),
    );
    let product = Product {
        arguments: arguments.as_integer(),
        left: address(left),
        right: address(right),
        out: address(out),
        batch_loops: int(shape.batch.len() as i64),
        row_loops: int(shape.m.len() as i64),
        column_loops: int(shape.n.len() as i64),
        step_loops: int(shape.k.len() as i64),
        cycles: caller.evaluate(&blocked.cycles),
        depth: caller.evaluate(&blocked.depth),
        panel_width: caller.evaluate(&blocked.panel_width),
        lanes: int(blocked.lanes.into()),
        cache_bytes: int(blocked.cache_bytes),
        left_bytes: int(blocked.left.ty.bytes()),
        right_bytes: int(blocked.right.ty.bytes()),
        steps_per_lane: int(blocked.steps_per_lane),
        left_in_place: flag(&blocked.left.in_place),
        right_in_place: flag(&blocked.right.in_place),
        by_dots: int(blocked.by_dots.into()),
        packs_slowly: int((!blocked.right.staged.is_empty()).into()),
        pack_left,
        pack_right,
        finish,
        tile1,
        tile2,
        tile3,
        tile4,
    };
    let describe = |&level: &usize| {
        let bytes =
            |access: &Access| frame.stride(access, level) * frame.element(access.buffer).bytes();
        let [left, right, out] = [left, right, out].map(|access| access.map_or(none, bytes));
        Loop {
            extent: frame.extent(level),
            left,
            right,
            out,
        }
        .into_words()
    };
    let mut words = product.into_words();
    words.extend(driven_loops(blocked).iter().flat_map(describe));
    emitter.perform(names::PRODUCT, &[emitter.record(&words)]);
}

/// The loops in the order in which the driver counts them.
fn driven_loops(Blocked { shape, .. }: &Blocked) -> Vec<usize> {
    [&shape.batch[..], &shape.m, &shape.n, &shape.k].concat()
}

/// Reads a record word by word.
struct Words<'e> {
    address: Value<'e>,
    next: i64,
}

impl<'e> Words<'e> {
    fn take(&mut self) -> Value<'e> {
        self.next += 1;
        self.address
            .offset(Ty::I64, self.next - 1)
            .load(Ty::I64, 1, None)
    }

    fn tile(mut self) -> Tile<Value<'e>> {
        Tile::from_words(|| self.take())
    }

    fn patch(mut self) -> Patch<Value<'e>> {
        Patch::from_words(|| self.take())
    }
}

/// A frame inside the batch and the outer loops of two groups, and the patch's spans along their last loops.
fn enter<'e>(
    frame: &Frame<'e>,
    blocked: &Blocked,
    patch: &Patch<Value<'e>>,
    groups: [&[usize]; 2],
) -> (Frame<'e>, [Span<'e>; 2]) {
    let (corner, order) = (patch.corner.as_pointer(), driven_loops(blocked));
    let position = |level: &usize| {
        let place = order
            .iter()
            .position(|other| other == level)
            .expect("every loop is driven");
        corner.offset(Ty::I64, place as i64).load(Ty::I64, 1, None)
    };
    let [down, across] = groups.map(|loops| loops.split_last().expect("a group has a loop"));
    let outer = [&blocked.shape.batch, down.1, across.1].concat();
    let frame = frame.at_all(&outer, &outer.iter().map(position).collect::<Vec<_>>());
    let (row, column) = (position(down.0), position(across.0));
    (
        frame,
        [(row, row + patch.rows), (column, column + patch.columns)],
    )
}

/// Where one part of a row of a tile's sums starts, in elements.
fn sum_offset<'e>(blocked: &Blocked, row: Value<'e>, part: i64) -> Value<'e> {
    (row * i64::from(blocked.shape.combiner.ty.parts()) + part)
        * i64::from(blocked.lanes * blocked.vectors)
}

/// `sum` after one step with these `factors`.
fn accumulate<'e>(
    mut frame: Frame<'e>,
    factors: [(NodeId, Datum<'e>); 2],
    sum: Datum<'e>,
) -> Datum<'e> {
    let nest = frame.nest;
    let (output, accumulator) = nest
        .accumulators()
        .next()
        .expect("a contraction accumulates");
    for (id, value) in factors.into_iter().chain([(accumulator.current, sum)]) {
        frame.bind(id, value);
    }
    frame.get(output.value)
}
