//! Cuts a contraction's output into tasks. The cut never changes the order of any sum.

use super::{BLOCK_ROWS, Block, Product, TILE_ROWS};
use crate::optimize::emit::Value;
use crate::optimize::model::Ty;
use crate::optimize::schedule::walk::walk;
use crate::optimize::vectorize::{Frame, Span};
use crate::optimize::{PARALLEL_CYCLES, symbols};

/// With fewer rows for each thread, packing the right factor in each would take a large share.
const FEWEST_ROWS: i64 = 96;
/// With this many rows in a task, packing is negligible, so more tasks only improve the balance.
const AMPLE_ROWS: i64 = 512;

/// How many parts the rows and the panels are cut into.
#[derive(Clone, Copy)]
struct Cut<'e> {
    rows: Value<'e>,
    columns: Value<'e>,
}

impl<'e> Product<'e> {
    fn panels(&self) -> Value<'e> {
        self.total(&self.shape.n).div_ceil(self.panel_width)
    }

    fn tiles(&self) -> Value<'e> {
        self.total(&self.shape.m).div_ceil(TILE_ROWS)
    }

    fn cycles(&self) -> Value<'e> {
        let parts = i64::from(self.shape.combiner.ty.parts());
        let step = self.panel_width / i64::from(self.lanes) * (TILE_ROWS / 2 * parts * parts);
        let steps = self.total(&self.shape.k) + 16;
        self.total(&self.shape.batch) * self.panels() * (self.tiles() + 1) * steps * step
    }

    fn cut(&self, threads: Value<'e>) -> Cut<'e> {
        let (batches, rows) = (self.total(&self.shape.batch), self.total(&self.shape.m));
        let cache = threads.same(self.codegen.target.level2_bytes / 2);
        let fewest = self.panels().div_ceil((cache / self.panel_bytes()).max(1));
        // Cutting the rows balances best, but each part packs the right factor again.
        let many_panels = self.panels().gt(threads * 4 - 1);
        let costly = self.codegen.emitter.flag(self.transposes_right()) & many_panels;
        let tall = rows.gt(threads * costly.select(threads.same(2 * AMPLE_ROWS), FEWEST_ROWS));
        let shared_out = fewest.round_up(threads).min(self.panels());
        let columns = (tall | batches.gt(threads * 4)).select(fewest, shared_out);
        let tasks = batches * columns;
        let fine = threads * (rows / (threads * AMPLE_ROWS)).max(1).min(8);
        let rows = tall.select(fine, threads.div_ceil(tasks)).min(self.tiles());
        let enough = threads.eq(1) | tasks.gt(threads * 8);
        Cut {
            rows: enough.select(threads.same(1), rows),
            columns,
        }
    }

    pub(super) fn run(&self) {
        let (emitter, shape) = (self.codegen.emitter, self.shape);
        let (batches, rows) = (self.total(&shape.batch), self.total(&shape.m));
        emitter.when((batches * self.panels() * rows).gt(0), || {
            let cycles = self.cycles();
            let ask = || vec![emitter.ask_runtime(symbols::THREADS, Ty::I64)];
            let small = cycles.lt(PARALLEL_CYCLES as i64);
            let cut = self.cut(emitter.choose(small, || vec![emitter.int(1)], ask)[0]);

            let panels = (!self.right_in_place).select(self.panels().div_ceil(cut.columns), 0);
            let right_bytes = panels * self.panel_bytes();
            let packed_rows = (!self.left_in_place).select(rows.min(BLOCK_ROWS), 0);
            let left_bytes = packed_rows * self.left_stride() * self.left_type.bytes();
            let space = [vec![cut.rows, cut.columns], self.extents_of(&shape.batch)].concat();
            let tasks = cut.rows * cut.columns * batches;
            emitter.parallel(tasks, cycles / tasks, |first, end| {
                emitter.with_scratch(right_bytes + left_bytes, |scratch| {
                    let packed = [scratch.offset(Ty::BYTE, right_bytes), scratch];
                    walk(&space, (first, end), |outer, run, _| {
                        emitter.each(run, 1, |last| {
                            self.task(cut, &[outer, &[last]].concat(), packed)
                        });
                    });
                });
            });
        });
    }

    /// Runs the task `at` a part of the rows, a part of the panels, and a position in the batch.
    fn task(&self, cut: Cut<'e>, at: &[Value<'e>], [packed_left, packed_right]: [Value<'e>; 2]) {
        let part = |total: Value<'e>, index: Value<'e>, parts: Value<'e>| -> Span<'e> {
            (total * index / parts, total * (index + 1) / parts)
        };
        let (first, end) = part(self.tiles(), at[0], cut.rows);
        let rows = (
            first * TILE_ROWS,
            (end * TILE_ROWS).min(self.total(&self.shape.m)),
        );
        let panels = part(self.panels(), at[1], cut.columns);
        let frame = Frame::new(self.codegen, self.nest).at_all(&self.shape.batch, &at[2..]);
        let all_steps = self.total(&self.shape.k);
        // An empty reduction must still write its initial values.
        self.codegen
            .emitter
            .each((0, all_steps.max(1)), self.depth, |step| {
                let steps = (step, (step + self.depth).min(all_steps));
                self.multiply(
                    &Block {
                        frame,
                        steps,
                        panels,
                        packed_right,
                        packed_left,
                    },
                    rows,
                );
            });
    }
}
