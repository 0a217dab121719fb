//! Matrix products and convolutions.
//!
//! A task packs a block of the right factor into panels that stay in the second-level cache, then
//! runs a register tile over it for each few rows of the left factor. The left factor is read in
//! place, unless it must be converted or is not contiguous along the reduction.

mod pack;
mod shape;
mod tile;

pub(in crate::optimize) use shape::Contraction;

use super::walk::{unflatten, walk};
use crate::optimize::emit::Value;
use crate::optimize::model::{Access, Kind, Nest, Ty};
use crate::optimize::vectorize::{Codegen, Frame, Span};
use crate::optimize::{PARALLEL_CYCLES, symbols};

/// The rows of a register tile.
const TILE_ROWS: i64 = 6;
/// The rows of the left factor that are prepared together.
const BLOCK_ROWS: i64 = 48;
/// The most steps of the reduction between visits to the output.
const BLOCK_DEPTH: i64 = 768;

/// Everything that the parts of one contraction's code share.
struct Product<'e> {
    codegen: &'e Codegen<'e>,
    nest: &'e Nest,
    shape: &'e Contraction,
    extents: Vec<Value<'e>>,
    /// The lanes of one register, and the most registers in a tile's row.
    lanes: u32,
    vectors: u32,
    /// The left factor's access, if it is read in place.
    direct: Option<&'e Access>,
    /// The types in which the factors are packed.
    left_type: Ty,
    right_type: Ty,
    /// The columns of a panel.
    panel_width: Value<'e>,
    /// The steps of the reduction in one block.
    depth: Value<'e>,
}

/// One block of the reduction, for one block of panels.
struct Block<'e> {
    frame: Frame<'e>,
    steps: Span<'e>,
    panels: Span<'e>,
    packed_right: Value<'e>,
    packed_left: Value<'e>,
}

/// Writes the code for `nest`, and says what was done.
pub(super) fn generate<'e>(
    codegen: &'e Codegen<'e>,
    nest: &'e Nest,
    shape: &'e Contraction,
) -> String {
    let product = Product::new(codegen, nest, shape);
    product.run();
    format!(
        "contraction in cache blocks with a {TILE_ROWS}x{} register tile, {} packed, parallel",
        product.lanes * product.vectors,
        if product.direct.is_some() {
            "one factor"
        } else {
            "both factors"
        },
    )
}

impl<'e> Product<'e> {
    fn new(codegen: &'e Codegen<'e>, nest: &'e Nest, shape: &'e Contraction) -> Self {
        let packed = |id| match nest.graph[id].ty {
            Ty::F16 | Ty::BF16 => Ty::F32,
            ty => ty,
        };
        let (left_type, right_type) = (packed(shape.left), packed(shape.right));
        let sum = shape.combiner.ty;
        let lanes = codegen
            .target
            .lanes(sum)
            .min(codegen.target.lanes(right_type));
        let vectors = (codegen.target.registers / 8 / sum.parts()).max(1);
        let along_k = |access: &Access| {
            shape
                .k
                .iter()
                .any(|&of| access.likely_stride(of, codegen.operands) <= 1)
        };
        let direct = match &nest.graph[shape.left].kind {
            Kind::Read(access) if nest.graph[shape.left].ty == left_type && along_k(access) => {
                Some(access)
            }
            _ => None,
        };
        let extents: Vec<_> = nest
            .extents
            .iter()
            .map(|extent| codegen.size(extent))
            .collect();
        let columns = extents[shape.n[shape.n.len() - 1]];
        let panel_width = columns
            .max(1)
            .round_up(i64::from(lanes))
            .min(i64::from(lanes * vectors));
        let steps = codegen
            .product(shape.k.iter().map(|&of| extents[of]))
            .max(1);
        let most = BLOCK_DEPTH.min(
            codegen.target.level2_bytes
                / 4
                / (i64::from(lanes * vectors) * right_type.bytes()).max(256)
                * 2,
        );
        let depth = steps.div_ceil(steps.div_ceil(most));
        Self {
            codegen,
            nest,
            shape,
            extents,
            lanes,
            vectors,
            direct,
            left_type,
            right_type,
            panel_width,
            depth,
        }
    }

    fn extents_of(&self, loops: &[usize]) -> Vec<Value<'e>> {
        loops.iter().map(|&of| self.extents[of]).collect()
    }

    fn total(&self, loops: &[usize]) -> Value<'e> {
        self.codegen.product(self.extents_of(loops))
    }

    /// The loop that runs across the lanes.
    fn column_loop(&self) -> usize {
        self.shape.n[self.shape.n.len() - 1]
    }

    /// The space of panels: the outer loops of `n`, then the pieces of the last.
    fn panel_space(&self) -> Vec<Value<'e>> {
        let mut space = self.extents_of(&self.shape.n);
        let last = space.len() - 1;
        space[last] = space[last].div_ceil(self.panel_width);
        space
    }

    fn panel_bytes(&self) -> Value<'e> {
        (self.depth * self.panel_width * self.right_type.bytes()).round_up(64)
    }

    /// Runs `body` for each panel of a block, with its frame, its columns and its packed data.
    fn each_panel(&self, block: &Block<'e>, body: impl FnOnce(&Frame<'e>, Span<'e>, Value<'e>)) {
        let (width, bytes) = (self.panel_width, self.panel_bytes());
        walk(
            &self.panel_space(),
            block.panels,
            |coordinates, run, flat| {
                let frame = block.frame.at_all(&self.shape.n, coordinates);
                self.codegen.emitter.each(run, 1, |panel| {
                    let columns = (
                        panel * width,
                        (panel * width + width).min(self.extents[self.column_loop()]),
                    );
                    let number = flat - run.0 + panel - block.panels.0;
                    body(
                        &frame,
                        columns,
                        block.packed_right.offset(Ty::BYTE, number * bytes),
                    );
                });
            },
        );
    }

    /// Cuts the output into tasks. The cut never changes the order of any sum.
    fn run(&self) {
        let (emitter, shape) = (self.codegen.emitter, self.shape);
        let (batches, rows, steps) = (
            self.total(&shape.batch),
            self.total(&shape.m),
            self.total(&shape.k),
        );
        let panels = self.codegen.product(self.panel_space());
        let tiles = rows.div_ceil(TILE_ROWS);
        let parts = i64::from(shape.combiner.ty.parts());
        let step_cycles =
            self.panel_width / i64::from(self.lanes) * (TILE_ROWS / 2 * parts * parts);
        let cycles = batches * panels * (tiles + 1) * (steps + 16) * step_cycles;

        emitter.when((batches * panels * rows).gt(0), || {
            let ask = || vec![emitter.ask_runtime(symbols::THREADS, Ty::I64)];
            let threads = emitter.choose(
                cycles.lt(PARALLEL_CYCLES as i64),
                || vec![emitter.int(1)],
                ask,
            )[0];
            let fitting =
                (emitter.int(self.codegen.target.level2_bytes / 2) / self.panel_bytes()).max(1);
            let fewest = panels.div_ceil(fitting);
            // Cutting the rows balances best, but each cut packs the right factor again.
            let tall = rows.gt(threads * 96);
            let enough = tall | batches.gt(threads * 4);
            let column_parts = enough.select(fewest, fewest.round_up(threads).min(panels));
            let columns = batches * column_parts;
            let fine = threads * (rows / (threads * 512)).max(1).min(8);
            let row_parts = tall.select(fine, threads.div_ceil(columns)).min(tiles);
            let row_parts =
                (threads.eq(1) | columns.gt(threads * 8)).select(emitter.int(1), row_parts);

            let right_bytes = panels.div_ceil(column_parts) * self.panel_bytes();
            let left_rows = if self.direct.is_some() {
                emitter.int(0)
            } else {
                rows.min(BLOCK_ROWS)
            };
            let scratch_bytes =
                right_bytes + left_rows * self.left_stride() * self.left_type.bytes();
            let space = [
                vec![row_parts],
                self.extents_of(&shape.batch),
                vec![column_parts],
            ]
            .concat();
            let tasks = row_parts * columns;
            emitter.parallel(tasks, cycles / tasks, |first, end| {
                emitter.with_scratch(scratch_bytes, |scratch| {
                    emitter.each((first, end), 1, |task| {
                        let at = unflatten(&space, task);
                        let cut = |total: Value<'e>, dim: usize| {
                            (
                                total * at[dim] / space[dim],
                                total * (at[dim] + 1) / space[dim],
                            )
                        };
                        let (first_tile, end_tile) = cut(tiles, 0);
                        let own_rows = (first_tile * TILE_ROWS, (end_tile * TILE_ROWS).min(rows));
                        let frame =
                            Frame::new(self.codegen, self.nest).at_all(&shape.batch, &at[1..]);
                        let panels = cut(panels, space.len() - 1);
                        // An empty reduction must still write its initial values.
                        emitter.each((0, steps.max(1)), self.depth, |step| {
                            let steps = (step, (step + self.depth).min(steps));
                            let packed_left = scratch.offset(Ty::BYTE, right_bytes);
                            self.multiply(
                                &Block {
                                    frame,
                                    steps,
                                    panels,
                                    packed_right: scratch,
                                    packed_left,
                                },
                                own_rows,
                            );
                        });
                    });
                });
            });
        });
    }

    fn multiply(&self, block: &Block<'e>, rows: Span<'e>) {
        self.pack_right(block);
        let step_offsets = self.step_offsets(block);
        self.codegen.emitter.blocks(rows, BLOCK_ROWS, |start, end| {
            let table = self.prepare_rows(block, (start, end));
            self.codegen
                .emitter
                .blocks((0, end - start), TILE_ROWS, |first, end| {
                    self.each_panel(block, |frame, columns, panel| {
                        let tile = tile::Tile {
                            frame,
                            table: &table,
                            rows: (first, end),
                            columns,
                            panel,
                            step_offsets,
                        };
                        self.run_tile(block, &tile);
                    });
                });
        });
    }
}
