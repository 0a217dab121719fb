//! One thread's share of a product: some rows by some panels, block after block of the reduction.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{from_ref, with_exposed_provenance, with_exposed_provenance_mut};

use smallvec::SmallVec;

use super::walk::{Run, blocks};
use super::{Driver, Part};
use crate::abi::{BLOCK_ROWS, MOST_DEPTH, Patch, TILE_ROWS, Tile};
use crate::interrupt;

/// The steps of the right factor that are packed side by side, each streaming from memory.
const STREAMS: i64 = 8;
/// How far ahead a transposed left factor is fetched.
const STEPS_AHEAD: i64 = 4;
/// A shorter block ends before a prefetch of its output would arrive.
const PREFETCH_DEPTH: i64 = 64;

/// Room for the results of a tile: for each row, four registers of 64 bytes.
pub(super) const TILE_BYTES: i64 = TILE_ROWS * 256;

#[repr(align(64))]
struct Sums(MaybeUninit<[u8; TILE_BYTES as usize]>);

pub(super) struct Task<'a> {
    driver: &'a Driver<'a>,
    packed_left: i64,
    packed_right: i64,
    corner: SmallVec<[Cell<i64>; 16]>,
    /// Where the task is in the batch, and its block of the reduction.
    batch: Run,
    steps: Range<i64>,
    panels: Range<i64>,
}

fn address<T>(pointer: *const T) -> i64 {
    pointer.expose_provenance() as i64
}

#[inline(always)]
fn prefetch(address: i64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch takes any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address as usize));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch takes any address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

// Every unsafe function here needs what `run` needs.
impl<'a> Task<'a> {
    pub fn new(driver: &'a Driver<'a>, packed_left: i64, packed_right: i64) -> Self {
        let groups = [driver.batch, driver.rows, driver.columns, driver.steps];
        let loops = groups.iter().map(|group| group.loops.len()).sum();
        Self {
            driver,
            packed_left,
            packed_right,
            corner: SmallVec::from_elem(Cell::new(0), loops),
            batch: Run::default(),
            steps: 0..0,
            panels: 0..0,
        }
    }

    pub fn go_to(&mut self, batch: i64, panels: Range<i64>) {
        (self.batch, self.panels) = (self.driver.batch.seek(&self.corner, batch), panels);
    }

    /// Returns false if the call has failed.
    ///
    /// # Safety
    /// The driver is valid, no other task has these results, and the packed factors have room.
    pub unsafe fn run(&mut self, rows: Range<i64>) -> bool {
        let mut offsets = [MaybeUninit::uninit(); MOST_DEPTH as usize];
        // An empty reduction must still write its initial values.
        for steps in blocks(0..self.driver.steps.total.max(1), self.driver.product.depth) {
            // SAFETY: the caller's promise is passed on.
            let left_steps = unsafe { self.start_block(steps.start, &mut offsets) };
            for (number, rows) in blocks(rows.clone(), BLOCK_ROWS).enumerate() {
                // SAFETY: as above.
                unsafe { self.multiply(rows, left_steps, None) };
                if (number > 0 || steps.start > 0) && interrupt::poll() != 0 {
                    return false;
                }
            }
        }
        true
    }

    /// Leaves the sums of the block that starts at `step` in `sums`, one tile after another.
    ///
    /// # Safety
    /// As for [`Self::run`]. The product has one panel and one block of rows, whose tiles fit `sums`.
    pub unsafe fn compute_block(&mut self, step: i64, sums: i64) {
        let mut offsets = [MaybeUninit::uninit(); MOST_DEPTH as usize];
        // SAFETY: the caller's promise is passed on.
        unsafe {
            let left_steps = self.start_block(step, &mut offsets);
            self.multiply(0..self.driver.rows.total, left_steps, Some(sums));
        }
    }

    /// Adds to the output what [`Self::compute_block`] left.
    ///
    /// # Safety
    /// As for that function, which has run.
    pub unsafe fn add_block(&mut self, step: i64, sums: i64) {
        self.steps = self.block(step);
        for (rows, tile) in blocks(0..self.driver.rows.total, TILE_ROWS).zip(0..) {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.finish(rows, self.panel(0).0, sums + tile * TILE_BYTES) };
        }
    }

    fn block(&self, step: i64) -> Range<i64> {
        step..self
            .driver
            .steps
            .total
            .min(step + self.driver.product.depth)
    }

    /// Packs the right factor for the block that starts at `step`, and gives [`Self::left_steps`].
    #[inline(always)]
    unsafe fn start_block(&mut self, step: i64, offsets: &mut [MaybeUninit<i64>]) -> i64 {
        self.steps = self.block(step);
        if self.driver.product.right_in_place == 0 {
            // SAFETY: the caller's promise is passed on.
            unsafe { self.pack_right() };
        }
        self.left_steps(offsets)
    }

    #[inline(always)]
    unsafe fn call(&self, part: Part, patch: Patch) {
        let corner = address(self.corner.as_ptr());
        let patch = Patch { corner, ..patch };
        // SAFETY: the part takes a patch, and this one is inside the product.
        unsafe { part(self.driver.product.arguments, from_ref(&patch).cast()) }
    }

    /// The columns of a panel, and where it is packed.
    #[inline(always)]
    fn panel(&self, panel: i64) -> (Range<i64>, i64) {
        let (driver, width) = (self.driver, self.driver.product.panel_width);
        (
            panel * width..driver.columns.total.min((panel + 1) * width),
            self.packed_right + (panel - self.panels.start) * driver.panel_bytes,
        )
    }

    unsafe fn pack_right(&self) {
        let (driver, product) = (self.driver, self.driver.product);
        let has_runs = driver.columns.loops.len() > 1;
        let streams = product.packs_slowly == 0 && product.by_dots == 0 && !has_runs;
        for steps in blocks(
            self.steps.clone(),
            if streams { STREAMS } else { MOST_DEPTH },
        ) {
            for (columns, memory) in self.panels.clone().map(|panel| self.panel(panel)) {
                // A tile reads whole registers, and stale numbers could be slow to compute with.
                let fills_lanes = driver.pack_right.is_some() && !has_runs;
                let is_ragged = columns.end - columns.start < product.panel_width;
                if is_ragged && !fills_lanes && steps.start == self.steps.start {
                    let panel = with_exposed_provenance_mut::<u8>(memory as usize);
                    // SAFETY: the panel is this task's.
                    unsafe { panel.write_bytes(0, driver.panel_bytes as usize) };
                }
                driver
                    .columns
                    .walk(&self.corner, columns.clone(), |across| {
                        driver.steps.walk(&self.corner, steps.clone(), |down| {
                            let patch = Patch {
                                rows: down.count,
                                columns: across.count,
                                memory,
                                stride: match product.by_dots {
                                    0 => product.panel_width,
                                    _ => product.depth,
                                },
                                row: down.start - self.steps.start,
                                column: across.start - columns.start,
                                ..Patch::default()
                            };
                            // SAFETY: the patch is inside the factor and the panel.
                            unsafe {
                                match driver.pack_right {
                                    Some(part) => self.call(part, patch),
                                    None => self.copy_right(&patch, across.right + down.right),
                                }
                            }
                        });
                    });
            }
        }
    }

    /// Packs a patch of a factor whose rows are contiguous, and need no conversion.
    #[inline(always)]
    unsafe fn copy_right(&self, patch: &Patch, offset: i64) {
        let (product, bytes) = (self.driver.product, self.driver.product.right_bytes);
        let first = product.right + self.batch.right + offset;
        for row in 0..patch.rows {
            let from = first + row * self.driver.steps.last().right;
            let to = patch.memory + ((patch.row + row) * patch.stride + patch.column) * bytes;
            // SAFETY: the row is inside the factor and the panel.
            unsafe {
                with_exposed_provenance::<u8>(from as usize).copy_to_nonoverlapping(
                    with_exposed_provenance_mut(to as usize),
                    (patch.columns * bytes) as usize,
                )
            };
        }
    }

    fn copies_left(&self) -> bool {
        self.driver.product.left_in_place == 0 && self.driver.pack_left.is_none()
    }

    /// As [`Self::prepare_rows`] for a transposed factor of `T`. A tile gets its rows side by side.
    unsafe fn copy_left<T: Copy>(&self, rows: Range<i64>, starts: &mut [i64]) {
        const ROWS: usize = TILE_ROWS as usize;
        let (driver, count) = (self.driver, (rows.end - rows.start) as usize);
        let (down, across) = (driver.steps.last().left, size_of::<T>() as i64);
        let packed = with_exposed_provenance_mut::<T>(self.packed_left as usize);
        let place = |row: usize, step: usize| {
            packed
                .wrapping_add((row / ROWS * driver.left_stride as usize + step) * ROWS + row % ROWS)
        };
        for (row, start) in starts[..count].iter_mut().enumerate() {
            *start = address(place(row, 0));
        }
        let whole = count - count % ROWS;
        for (number, step) in self.steps.clone().enumerate() {
            let first = driver.product.left + self.batch.left + rows.start * across + step * down;
            // The steps lie too far apart for the processor to see them coming.
            let ahead = first.wrapping_add(STEPS_AHEAD.wrapping_mul(down));
            ((0..count as i64 * across + 63).step_by(64))
                .for_each(|at| prefetch(ahead.wrapping_add(at)));
            let first = with_exposed_provenance::<T>(first as usize);
            // SAFETY: these rows are inside the factor, and the scratch has room for whole tiles.
            let copy = |row, length| unsafe {
                first
                    .add(row)
                    .copy_to_nonoverlapping(place(row, number), length)
            };
            (0..whole).step_by(ROWS).for_each(|row| copy(row, ROWS));
            (whole..count).for_each(|row| copy(row, 1));
        }
    }

    /// What a [`Tile`] needs to find the left factor's steps. That may be the address of `offsets`.
    fn left_steps(&self, offsets: &mut [MaybeUninit<i64>]) -> i64 {
        let (product, steps) = (self.driver.product, self.driver.steps);
        match steps.loops {
            _ if self.copies_left() => product.left_bytes * TILE_ROWS,
            _ if product.left_in_place == 0 => product.left_bytes * product.steps_per_lane,
            [only] => only.left,
            _ => {
                steps.walk(&self.corner, self.steps.clone(), |run| {
                    let places = &mut offsets[(run.start - self.steps.start) as usize..];
                    for (place, step) in places.iter_mut().zip(0..run.count) {
                        place.write(run.left + step * steps.last().left);
                    }
                });
                address(offsets.as_ptr())
            }
        }
    }

    /// Packs the left factor of `rows` if need be, and lists where each row starts in it.
    unsafe fn prepare_rows(&self, rows: Range<i64>, starts: &mut [i64]) {
        let (driver, product) = (self.driver, self.driver.product);
        driver.rows.walk(&self.corner, rows.clone(), |down| {
            let row = down.start - rows.start;
            let (first, stride) = match (driver.pack_left, driver.steps.loops) {
                (Some(_), _) => {
                    let stride = driver.left_stride * product.left_bytes;
                    (self.packed_left + row * stride, stride)
                }
                (None, steps) => {
                    let skipped = if let [only] = steps {
                        only.left * self.steps.start
                    } else {
                        0
                    };
                    let first = product.left + self.batch.left + down.left + skipped;
                    (first, driver.rows.last().left)
                }
            };
            for (start, row) in starts[row as usize..].iter_mut().zip(0..down.count) {
                *start = first + row * stride;
            }
            let Some(part) = driver.pack_left else {
                return;
            };
            driver
                .steps
                .walk(&self.corner, self.steps.clone(), |across| {
                    let patch = Patch {
                        rows: down.count,
                        columns: across.count,
                        memory: self.packed_left,
                        stride: driver.left_stride,
                        row,
                        column: across.start - self.steps.start,
                        ..Patch::default()
                    };
                    // SAFETY: the patch is inside the factor and its packed rows.
                    unsafe { self.call(part, patch) }
                });
        });
    }

    /// Adds this block of the reduction to at most [`BLOCK_ROWS`] of the output, unless its sums are to be `kept`.
    unsafe fn multiply(&self, block: Range<i64>, left_steps: i64, kept: Option<i64>) {
        let (driver, product) = (self.driver, self.driver.product);
        let (mut starts, count) = ([0; BLOCK_ROWS as usize], block.end - block.start);
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match (self.copies_left(), product.left_bytes) {
                (false, _) => self.prepare_rows(block.clone(), &mut starts),
                (true, 4) => self.copy_left::<[u8; 4]>(block.clone(), &mut starts),
                (true, _) => self.copy_left::<[u8; 8]>(block.clone(), &mut starts),
            }
        };
        // A tile's rows past the edge repeat the last one.
        let last = starts[count as usize - 1];
        starts[count as usize..].fill(last);

        let mut sums = Sums(MaybeUninit::uninit());
        let sums = address(sums.0.as_mut_ptr());
        let (step, column) = (driver.steps.last(), driver.columns.last());
        for (rows, tile) in blocks(block.clone(), TILE_ROWS).zip(0..) {
            let sums = kept.map_or(sums, |first| first + tile * TILE_BYTES);
            let left_rows = address(starts[(rows.start - block.start) as usize..].as_ptr());
            for panel in self.panels.clone() {
                let (columns, packed) = self.panel(panel);
                let stored = self.steps.start * step.right + columns.start * column.right;
                let stored = product.right + self.batch.right + stored;
                let (right, right_stride) = match (product.right_in_place, product.by_dots) {
                    (0, 0) => (packed, product.panel_width * product.right_bytes),
                    (0, _) => (packed, product.depth * product.right_bytes),
                    (_, 0) => (stored, step.right),
                    _ => (stored, column.right),
                };
                let tile = Tile {
                    left_rows,
                    left_steps,
                    right,
                    right_stride,
                    steps: self.steps.end - self.steps.start,
                    columns: columns.end - columns.start,
                    sums,
                };
                if product.depth > PREFETCH_DEPTH && kept.is_none() {
                    self.prefetch_output(&rows, &columns);
                }
                let part = driver.tiles[usize::from(panel + 1 == driver.panels)];
                // SAFETY: the part takes a tile of this width, and the factors are ready for it.
                unsafe { part(product.arguments, from_ref(&tile).cast()) };
                if kept.is_none() {
                    // SAFETY: the tile has left its sums.
                    unsafe { self.finish(rows.clone(), columns, sums) };
                }
            }
        }
    }

    /// Fetches the output while its sums are computed.
    #[inline(always)]
    fn prefetch_output(&self, rows: &Range<i64>, columns: &Range<i64>) {
        let (driver, corner) = (self.driver, &*self.corner);
        let offset = driver.rows.seek(corner, rows.start).out
            + driver.columns.seek(corner, columns.start).out;
        let bytes = ((columns.end - columns.start) * driver.columns.last().out).clamp(1, 256);
        for row in 0..rows.end - rows.start {
            let start = driver.product.out + self.batch.out + offset + row * driver.rows.last().out;
            (0..=256)
                .step_by(64)
                .for_each(|line| prefetch(start + line.min(bytes - 1)));
        }
    }

    #[inline(always)]
    unsafe fn finish(&self, rows: Range<i64>, columns: Range<i64>, sums: i64) {
        let driver = self.driver;
        driver.rows.walk(&self.corner, rows.clone(), |down| {
            driver
                .columns
                .walk(&self.corner, columns.clone(), |across| {
                    let patch = Patch {
                        rows: down.count,
                        columns: across.count,
                        memory: sums,
                        row: down.start - rows.start,
                        column: across.start - columns.start,
                        is_first: (self.steps.start == 0).into(),
                        is_last: (self.steps.end == driver.steps.total).into(),
                        ..Patch::default()
                    };
                    // SAFETY: the patch is inside the output and the tile.
                    unsafe { self.call(driver.finish, patch) }
                });
        });
    }
}
