//! Cuts a product's output into tasks. The cut never changes the order of any sum.

use std::ops::Range;

use super::{Driver, div_ceil};
use crate::abi::TILE_ROWS;

/// With fewer rows for each thread, packing the right factor in each would take a large share.
const FEWEST_ROWS: i64 = 96;
/// With this many rows in a task, packing is negligible, so more tasks only improve the balance.
const AMPLE_ROWS: i64 = 512;

/// How many parts the rows and the panels are cut into.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub rows: i64,
    pub columns: i64,
}

impl Driver<'_> {
    pub(super) fn cut(&self, threads: i64) -> Cut {
        let (batches, rows, panels) = (self.batch.total, self.rows.total, self.panels);
        let fewest = div_ceil(panels, (self.product.cache_bytes / self.panel_bytes).max(1));
        if threads == 1 {
            return Cut {
                rows: 1,
                columns: fewest,
            };
        }
        // Cutting the rows balances best, but each part packs the right factor again.
        let is_costly = self.product.packs_slowly != 0 && panels >= 4 * threads;
        let is_tall = rows
            > threads
                * if is_costly {
                    2 * AMPLE_ROWS
                } else {
                    FEWEST_ROWS
                };
        let columns = match is_tall || batches > 4 * threads {
            true => fewest,
            false => (div_ceil(fewest, threads) * threads).min(panels),
        };
        let tasks = batches * columns;
        let parts = match () {
            () if tasks > 8 * threads => 1,
            () if is_tall => threads * (rows / (threads * AMPLE_ROWS)).clamp(1, 8),
            () => div_ceil(threads, tasks),
        };
        Cut {
            rows: parts.min(div_ceil(rows, TILE_ROWS)),
            columns,
        }
    }

    /// The position in the batch, the rows and the panels of one task.
    pub(super) fn share(&self, cut: Cut, task: i64) -> (i64, Range<i64>, Range<i64>) {
        if cut.rows == 1 && cut.columns == 1 {
            return (task, 0..self.rows.total, 0..self.panels);
        }
        let part = |total, index, parts| total * index / parts..total * (index + 1) / parts;
        let (batch, rest) = (task % self.batch.total, task / self.batch.total);
        let tiles = part(
            div_ceil(self.rows.total, TILE_ROWS),
            rest / cut.columns,
            cut.rows,
        );
        let rows = tiles.start * TILE_ROWS..self.rows.total.min(tiles.end * TILE_ROWS);
        (
            batch,
            rows,
            part(self.panels, rest % cut.columns, cut.columns),
        )
    }
}
