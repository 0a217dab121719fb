//! Shares out the blocks of the reduction, where a product has too few results to share those.
//!
//! Each block's sums are kept, and then added in order. So the result is that of one thread.

use super::task::TILE_BYTES;
use super::walk::blocks;
use super::{Driver, div_ceil};
use crate::abi::{BLOCK_ROWS, TILE_ROWS};
use crate::{interrupt, pool, state};

const FEWEST_BLOCKS: i64 = 8;
/// The most memory that holds sums which wait for their turn.
const KEPT_BYTES: i64 = 512 << 10;

impl Driver<'_> {
    pub(super) fn has_long_sums(&self) -> bool {
        self.batch.total == 1
            && self.panels == 1
            && self.rows.total <= BLOCK_ROWS
            && self.steps.total >= FEWEST_BLOCKS * self.product.depth
    }

    pub(super) fn run_by_steps(&self) {
        let (depth, rows) = (self.product.depth, self.rows.total);
        let (count, bytes) = (
            div_ceil(self.steps.total, depth),
            div_ceil(rows, TILE_ROWS) * TILE_BYTES,
        );
        let together = count.min(KEPT_BYTES / bytes);
        let memory = state::aligned_alloc(64, (together * bytes) as usize);
        if memory.is_null() {
            return;
        }
        let (kept, cycles) = (
            memory.expose_provenance() as i64,
            (self.product.cycles / count) as u64,
        );
        for round in blocks(0..count, together) {
            let place = |number: usize| {
                (
                    (round.start + number as i64) * depth,
                    kept + number as i64 * bytes,
                )
            };
            let numbers = 0..(round.end - round.start) as usize;
            pool::run_in_call(numbers.len(), cycles.max(1), &|numbers| {
                self.with_task(1, |task| {
                    task.go_to(0, 0..1);
                    // SAFETY: the driver's maker vouched for it, and each block has its own place.
                    (numbers.map(place))
                        .for_each(|(step, sums)| unsafe { task.compute_block(step, sums) });
                })
            });
            if interrupt::poll() != 0 {
                break;
            }
            self.with_task(0, |task| {
                task.go_to(0, 0..1);
                // SAFETY: as above, and the call has not failed, so every block was computed.
                (numbers.map(place)).for_each(|(step, sums)| unsafe { task.add_block(step, sums) });
            });
        }
        // SAFETY: the block was allocated above, and is not used again.
        unsafe { state::free(memory) };
    }
}
