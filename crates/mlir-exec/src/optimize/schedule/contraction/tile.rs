//! The register tile: a few rows by one panel, summed over one block of the reduction.

use super::pack::RowTable;
use super::{Block, Product, STREAMED_DEPTH, TILE_ROWS, pairs};
use crate::optimize::emit::Value;
use crate::optimize::model::Ty;
use crate::optimize::schedule::sweep::{initial_values, write_sums};
use crate::optimize::schedule::walk::unflatten;
use crate::optimize::vectorize::{Datum, Frame, Lanes, PREFETCH_BYTES, Span, Width, load, store};

pub(super) struct Tile<'a, 'e> {
    pub table: &'a RowTable<'e>,
    /// As numbered in the table.
    pub rows: Span<'e>,
    pub columns: Span<'e>,
    pub panel: Value<'e>,
    pub step_offsets: Option<Value<'e>>,
}

impl<'e> Product<'e> {
    pub(super) fn run_tile(&self, block: &Block<'e>, tile: &Tile<'_, 'e>) {
        let emitter = self.codegen.emitter;
        let sum = self.shape.combiner.ty;
        let sums = emitter.stack(
            self.slot(emitter.int(TILE_ROWS), 0).known().unwrap_or(0) * sum.computed_as().bytes(),
        );
        // A short block ends before a prefetch would arrive.
        emitter.when(self.depth.gt(STREAMED_DEPTH), || {
            self.prefetch_output(block, tile)
        });
        let needed = (tile.columns.1 - tile.columns.0).div_ceil(i64::from(self.lanes));
        let most = self
            .panel_width
            .known()
            .map_or(self.vectors, |width| width as u32 / self.lanes);
        emitter.branch(
            self.by_dots,
            || emitter.apart(|| self.accumulate_dots(block, tile, sums)),
            || self.narrowest(block, tile, sums, needed, most),
        );
        self.each_run(block, tile.columns, |frame, run, shift| {
            let sums = sums.offset(sum.computed_as(), shift);
            self.write_back(block, tile, (frame, run), sums)
        });
    }

    /// Where one part of a row of sums starts on the stack.
    pub(super) fn slot(&self, row: Value<'e>, part: i64) -> Value<'e> {
        (row * i64::from(self.shape.combiner.ty.parts()) + part)
            * i64::from(self.lanes * self.vectors)
    }

    fn row_frame(&self, frame: &Frame<'e>, tile: &Tile<'_, 'e>, row: Value<'e>) -> Frame<'e> {
        frame.at_all(&self.shape.m, &tile.table.positions(row))
    }

    /// Where the left factor starts for each row. Rows past the edge repeat the last one.
    pub(super) fn left_rows(&self, tile: &Tile<'_, 'e>) -> Vec<Value<'e>> {
        (0..TILE_ROWS)
            .map(|row| tile.table.left((tile.rows.0 + row).min(tile.rows.1 - 1)))
            .collect()
    }

    /// `sum` after one step with these factors.
    pub(super) fn add_term(
        &self,
        frame: &Frame<'e>,
        sum: Datum<'e>,
        [left, right]: [Datum<'e>; 2],
    ) -> Datum<'e> {
        let (output, accumulator) = self
            .nest
            .accumulators()
            .next()
            .expect("a contraction accumulates");
        let mut frame = frame.with_lanes(Lanes::all(self.lanes));
        frame.bind(self.shape.left, left);
        frame.bind(self.shape.right, right);
        frame.bind(accumulator.current, sum);
        frame.get(output.value)
    }

    /// Fetches the output while the sums are computed.
    fn prefetch_output(&self, block: &Block<'e>, tile: &Tile<'_, 'e>) {
        let access = &self.nest.outputs[0].access;
        let bytes =
            i64::from(self.lanes * self.vectors) * block.frame.element(access.buffer).bytes();
        let corner = unflatten(&self.extents_of(&self.shape.n), tile.columns.0);
        let frame = block.frame.at_all(&self.shape.n, &corner);
        self.codegen.emitter.each(tile.rows, 1, |row| {
            let start = self.row_frame(&frame, tile, row).address(access);
            (0..=bytes / 64).for_each(|line| {
                start
                    .offset(Ty::BYTE, (64 * line).min(bytes - 1))
                    .prefetch()
            });
        });
    }

    /// Picks the tile of `needed` registers a row, among those of at most `vectors`.
    fn narrowest(
        &self,
        block: &Block<'e>,
        tile: &Tile<'_, 'e>,
        sums: Value<'e>,
        needed: Value<'e>,
        vectors: u32,
    ) {
        let this = || {
            self.codegen
                .emitter
                .apart(|| self.accumulate(block, tile, sums, vectors))
        };
        let columns = self.total(&self.shape.n).known();
        let last = columns.map(|columns| {
            ((columns - 1).max(0) as u64 / u64::from(self.lanes) % u64::from(self.vectors)) as u32
                + 1
        });
        // With a known width, only the last panel's tile is needed besides the widest.
        match last.unwrap_or(vectors - 1) {
            next if next == 0 || next >= vectors => this(),
            next => self
                .codegen
                .emitter
                .branch(needed.gt(i64::from(next)), this, || {
                    self.narrowest(block, tile, sums, needed, next)
                }),
        }
    }

    /// Where the right factor's first step is, and the distance between steps.
    fn right_rows(&self, block: &Block<'e>, tile: &Tile<'_, 'e>) -> (Value<'e>, Value<'e>) {
        let packed = (
            tile.panel,
            self.panel_width * i64::from(self.right_type.parts()),
        );
        let Some(access) = self.right_access else {
            return packed;
        };
        let loops = [self.shape.k[0], self.column_loop()];
        let corner = block.frame.at_all(&loops, &[block.steps.0, tile.columns.0]);
        let in_place = self.right_in_place;
        (
            in_place.select(corner.address(access), packed.0),
            in_place.select(corner.stride(access, loops[0]), packed.1),
        )
    }

    fn accumulate(&self, block: &Block<'e>, tile: &Tile<'_, 'e>, sums: Value<'e>, vectors: u32) {
        let (emitter, shape) = (self.codegen.emitter, self.shape);
        let (lanes, columns) = (
            Lanes::all(self.lanes),
            (0..vectors).map(|vector| i64::from(vector * self.lanes)),
        );
        let count = TILE_ROWS as usize * columns.len();
        let types = vec![shape.combiner.ty; count];
        let rows = self.left_rows(tile);
        let empty = Datum::flatten(
            &vec![block.frame.identity(&shape.combiner); count],
            lanes.count,
        );
        let left_offset = |step: Value<'e>| match tile.step_offsets {
            Some(table) => table.offset(Ty::I64, step).load(Ty::I64, 1, None),
            None => step * self.left_step(),
        };
        let paired = self.steps_per_lane > 1;
        let left_type = if paired { Ty::I32 } else { self.left_type };
        let (panel, stride) = self.right_rows(block, tile);
        let last = i64::from((vectors - 1) * self.lanes);
        let may_overrun = self.right_access.is_some() && self.codegen.target.has_masks;
        let edge = if may_overrun {
            Lanes::first(tile.columns.1 - tile.columns.0 - last, self.lanes)
        } else {
            lanes
        };
        let right_at = |step: Value<'e>, column: i64| {
            let mut offset = step * stride + column - self.panel_width;
            Datum::from_parts(self.right_type, || {
                offset = offset + self.panel_width;
                let lanes = if column == last { edge } else { lanes };
                load(
                    panel,
                    self.right_type.computed_as(),
                    Datum::counting_from(offset),
                    lanes,
                )
                .real()
            })
        };
        let totals = emitter.fold(
            (
                0,
                (block.steps.1 - block.steps.0).div_ceil(self.steps_per_lane),
            ),
            1,
            &empty,
            |step, carried| {
                if may_overrun && vectors == 1 {
                    let row = panel.offset(self.right_type, step * stride);
                    row.offset(Ty::BYTE, PREFETCH_BYTES).prefetch();
                }
                let rights: Vec<_> = columns
                    .clone()
                    .map(|column| right_at(step, column))
                    .collect();
                let (offset, mut next) = (
                    Datum::Real(left_offset(step)),
                    Datum::unflatten(&types, carried),
                );
                for (&row, row_sums) in rows.iter().zip(next.chunks_mut(rights.len())) {
                    let left =
                        load(row, left_type, offset, lanes).map(|part| part.splat(lanes.count));
                    for (sum, &right) in row_sums.iter_mut().zip(&rights) {
                        if paired {
                            *sum = sum.map(|sum| sum + pairs::multiply(left.real(), right.real()));
                            continue;
                        }
                        *sum = self.add_term(&block.frame, *sum, [left, right]);
                    }
                }
                Datum::flatten(&next, lanes.count)
            },
        );
        let places =
            (0..TILE_ROWS).flat_map(|row| columns.clone().map(move |column| (row, column)));
        for ((row, column), total) in places.zip(Datum::unflatten(&types, &totals)) {
            for (index, part) in (0..).zip(total.parts(lanes.count)) {
                let offset = Datum::counting_from(self.slot(emitter.int(row), index) + column);
                store(sums, part.ty, offset, Datum::Real(part), lanes);
            }
        }
    }

    /// Adds the sums of one run to the output, and runs the epilogue after the last block.
    fn write_back(
        &self,
        block: &Block<'e>,
        tile: &Tile<'_, 'e>,
        (frame, run): (&Frame<'e>, Span<'e>),
        sums: Value<'e>,
    ) {
        let (emitter, combiner) = (self.codegen.emitter, &self.shape.combiner);
        let access = &self.nest.outputs[0].access;
        emitter.each(tile.rows, 1, |row| {
            let frame = self.row_frame(frame, tile, row);
            Width {
                main: self.lanes * self.vectors,
                tail: self.lanes,
            }
            .each(run, &|column, lanes| {
                let frame = frame.across(self.column_loop(), column, lanes);
                let mut part = -1;
                let sum = Datum::from_parts(combiner.ty, || {
                    part += 1;
                    let offset = self.slot(row - tile.rows.0, part) + column;
                    load(
                        sums,
                        combiner.ty.computed_as(),
                        Datum::counting_from(offset),
                        self.panel_lanes(lanes),
                    )
                    .real()
                });
                let stored = || Datum::flatten(&[frame.read_memory(access)], lanes.count);
                let before = emitter.choose(block.steps.0.gt(0), stored, || {
                    Datum::flatten(&initial_values(&frame), lanes.count)
                });
                write_sums(
                    &frame,
                    &[frame.combine(combiner, Datum::unflatten(&[combiner.ty], &before)[0], sum)],
                );
            });
        });
        let Some(epilogue) = &self.nest.epilogue else {
            return;
        };
        emitter.when(block.steps.1.eq(self.total(&self.shape.k)), || {
            let width = self.codegen.width(epilogue, &epilogue.live(), 0);
            emitter.each(tile.rows, 1, |row| {
                let frame = self
                    .row_frame(frame, tile, row)
                    .for_nest(epilogue)
                    .hoisted();
                width.each(run, &|column, lanes| {
                    drop(frame.across(self.column_loop(), column, lanes).iterate(&[]))
                });
            });
        });
    }
}
