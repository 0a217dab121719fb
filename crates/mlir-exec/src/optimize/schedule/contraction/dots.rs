//! A register tile whose lanes run along the reduction, so that each sum is a dot product.
//!
//! It fills the lanes when there are few columns. When there are few rows, it saves transposing a
//! right factor that is contiguous along the reduction.

use super::tile::Tile;
use super::{BLOCK_ROWS, Block, Product, TILE_ROWS};
use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Ty};
use crate::optimize::vectorize::{Datum, Frame, Lanes, Width, load, store};

/// Shorter sums do not repay combining their lanes.
const FEWEST_VECTORS: i64 = 4;
/// Fewer rows do not repay gathering the columns of the right factor.
const FEWEST_ROWS: i64 = 128;

impl<'e> Product<'e> {
    /// Decides whether to use this tile. `right` is that factor's access, if it runs along the steps.
    pub(super) fn consider_dots(&mut self, right: Option<&'e Access>) {
        let (shape, lanes) = (self.shape, i64::from(self.lanes));
        let frame = Frame::new(self.codegen, self.nest);
        let is_unit = |access| frame.stride(access, shape.k[0]).eq(1);
        let no = self.codegen.emitter.flag(false);
        let (rows, steps) = (self.total(&shape.m), self.total(&shape.k));

        let in_place = right.map_or(no, is_unit);
        let narrow = !self.total(&shape.n).gt(lanes * 3 / 4);
        let short = !rows.gt(BLOCK_ROWS) & !steps.lt(4 * FEWEST_VECTORS * lanes);
        let pays = in_place.select(narrow | short, narrow & !rows.lt(FEWEST_ROWS));
        let possible = self.left_step().eq(1) & !steps.lt(FEWEST_VECTORS * lanes);
        self.by_dots = possible & pays;
        self.right_columns = right;
        self.right_in_place = self.by_dots.select(in_place, self.right_in_place);
    }

    /// Fills each panel with one run of steps for each column.
    pub(super) fn pack_columns(&self, block: &Block<'e>) {
        let width = Width {
            main: self.lanes,
            tail: self.lanes,
        };
        self.each_panel(block, |columns, panel| {
            self.codegen.emitter.each(columns, 1, |column| {
                let frame = block.frame.at(self.column_loop(), column);
                let start = (column - columns.0) * self.depth - block.steps.0;
                width.each(block.steps, &|step, lanes| {
                    let right = frame
                        .across(self.shape.k[0], step, lanes)
                        .get(self.shape.right);
                    store(
                        panel,
                        self.right_type,
                        Datum::counting_from(start + step),
                        right,
                        lanes,
                    );
                });
            });
        });
    }

    /// Where the block's steps start for one column of the right factor.
    fn column_start(&self, block: &Block<'e>, tile: &Tile<'_, 'e>, column: Value<'e>) -> Value<'e> {
        let packed = tile
            .panel
            .offset(self.right_type, (column - tile.columns.0) * self.depth);
        self.right_columns.map_or(packed, |access| {
            let loops = [self.shape.k[0], self.column_loop()];
            let stored = block
                .frame
                .at_all(&loops, &[block.steps.0, column])
                .address(access);
            self.right_in_place.select(stored, packed)
        })
    }

    pub(super) fn accumulate_dots(&self, block: &Block<'e>, tile: &Tile<'_, 'e>, sums: Value<'e>) {
        let (emitter, combiner) = (self.codegen.emitter, &self.shape.combiner);
        let (group, whole) = (self.vectors.min(self.lanes), Lanes::all(self.lanes));
        let rows = self.left_rows(tile);
        // Each row is too short a stream for the processor to run ahead of.
        let next_tile = (rows[1].as_integer() - rows[0].as_integer()) * TILE_ROWS;
        let types = vec![combiner.ty; rows.len() * group as usize];
        let empty = Datum::flatten(
            &vec![block.frame.identity(combiner); types.len()],
            self.lanes,
        );
        let steps = block.steps.1 - block.steps.0;
        let split = steps & -i64::from(self.lanes);

        emitter.each(tile.columns, i64::from(group), |first| {
            // Columns past the edge repeat the last one.
            let columns: Vec<_> = (0..i64::from(group))
                .map(|column| {
                    self.column_start(block, tile, (first + column).min(tile.columns.1 - 1))
                })
                .collect();
            let add = |step, lanes: Lanes<'e>, carried: &[Value<'e>]| {
                let at = Datum::counting_from(step);
                let rights: Vec<_> = (columns.iter())
                    .map(|&column| load(column, self.right_type, at, lanes))
                    .collect();
                let mut next = Datum::unflatten(&types, carried);
                for (&row, row_sums) in rows.iter().zip(next.chunks_mut(rights.len())) {
                    let left = load(row, self.left_type, at, lanes);
                    for (sum, &right) in row_sums.iter_mut().zip(&rights) {
                        *sum = self.add_term(&block.frame, *sum, [left, right]);
                    }
                }
                lanes.merge(&Datum::flatten(&next, self.lanes), carried)
            };
            let most = emitter.fold(
                (0, split),
                i64::from(self.lanes),
                &empty,
                |step, carried| {
                    for row in rows.iter().filter(|_| self.left_access.is_some()) {
                        row.offset(Ty::BYTE, next_tile)
                            .offset(self.left_type, step)
                            .prefetch();
                    }
                    add(step, whole, carried)
                },
            );
            let rest = || add(split, Lanes::first(steps - split, self.lanes), &most);
            let all = Datum::unflatten(
                &types,
                &emitter.choose(split.lt(steps), rest, || most.clone()),
            );

            let totals: Vec<_> = (all.chunks(self.lanes as usize))
                .map(|some| block.frame.totals(combiner, some.to_vec(), self.lanes))
                .collect();
            for row in 0..TILE_ROWS {
                let number = row as u32 * group;
                let total = totals[(number / self.lanes) as usize]
                    .map(|part| part.slice(number % self.lanes, group));
                let offset =
                    Datum::counting_from(self.slot(emitter.int(row), 0) + first - tile.columns.0);
                store(
                    sums,
                    combiner.ty.computed_as(),
                    offset,
                    total,
                    Lanes::all(group),
                );
            }
        });
    }
}
