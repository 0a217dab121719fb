//! Drives a matrix product or a convolution, whose arithmetic is generated code.
//!
//! A task packs a block of the right factor into panels that stay in the second-level cache, then
//! runs a register tile over it for each few rows of the left factor.

mod cut;
mod long_sums;
mod task;
mod walk;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;

use crate::abi::{
    BLOCK_ROWS, Deferred, Loop, PARALLEL_CYCLES, Product, STACK_SCRATCH, TILE_ROWS, resolve,
};
use crate::{pool, state};
use cut::Cut;
use task::Task;
use walk::Group;

/// A generated part, which takes the kernel's arguments and a record.
type Part = unsafe extern "C" fn(i64, *const c_void);

/// A product with what follows from its sizes.
struct Driver<'a> {
    product: &'a Product,
    batch: Group<'a>,
    rows: Group<'a>,
    columns: Group<'a>,
    steps: Group<'a>,
    panels: i64,
    panel_bytes: i64,
    /// The elements between packed rows of the left factor.
    left_stride: i64,
    pack_left: Option<Part>,
    pack_right: Option<Part>,
    finish: Part,
    /// The tile of a whole panel, and that of the last one.
    tiles: [Part; 2],
}

fn div_ceil(value: i64, divisor: i64) -> i64 {
    (value as u64).div_ceil(divisor as u64) as i64
}

/// # Safety
/// `address` is that of a [`Deferred`] whose function is a [`Part`].
unsafe fn part(address: i64) -> Option<Part> {
    // SAFETY: the caller vouches for both, and null is `None`.
    unsafe {
        let deferred = &*std::ptr::with_exposed_provenance::<Deferred>(address as usize);
        std::mem::transmute::<*mut c_void, Option<Part>>(resolve(deferred))
    }
}

/// # Safety
/// `product` is followed by its loops, and describes live arrays and parts that were generated for it.
pub(crate) unsafe extern "C" fn run(product: *const Product) {
    // SAFETY: the caller's promise is passed on.
    let Some(driver) = (unsafe { Driver::new(product) }) else {
        return;
    };
    let cycles = driver.product.cycles as u64;
    let is_small = cycles < PARALLEL_CYCLES;
    let threads = if is_small { 1 } else { pool::threads() as i64 };
    if threads > 1 && driver.has_long_sums() {
        return driver.run_by_steps();
    }
    let cut = driver.cut(threads);
    let count = (cut.rows * cut.columns * driver.batch.total) as usize;
    let work = |tasks| driver.run_tasks(cut, tasks);
    if is_small || count == 1 {
        return work(0..count);
    }
    pool::run_in_call(count, cycles / count as u64, &work);
}

impl Driver<'_> {
    /// It is `None` if there is nothing to do, or the call has failed.
    ///
    /// # Safety
    /// As for [`run`], for as long as the driver is used.
    unsafe fn new(record: *const Product) -> Option<Self> {
        // SAFETY: the caller vouches for the record.
        let product = unsafe { &*record };
        let counts = [
            product.batch_loops,
            product.row_loops,
            product.column_loops,
            product.step_loops,
        ];
        let mut first = 0;
        let [batch, rows, columns, steps] = counts.map(|count| {
            first += count as usize;
            let start = first - count as usize;
            // SAFETY: the loops follow the record.
            let loops = unsafe {
                std::slice::from_raw_parts(record.add(1).cast::<Loop>().add(start), count as usize)
            };
            Group::new(loops, start)
        });
        if [batch.total, rows.total, columns.total].contains(&0) {
            return None;
        }
        let (width, line) = (product.panel_width, 64 / product.left_bytes);
        let panels = div_ceil(columns.total, width);
        let tiles = [product.tile1, product.tile2, product.tile3, product.tile4];
        // SAFETY: the caller vouches for the parts.
        let part = |address| unsafe { part(address) };
        let tile = |columns| part(tiles[div_ceil(columns, product.lanes) as usize - 1]);
        let packer = |in_place, address| match in_place == 0 && address != 0 {
            true => part(address).map(Some),
            false => Some(None),
        };
        let lines = div_ceil(product.depth, product.steps_per_lane);
        Some(Self {
            product,
            panels,
            panel_bytes: div_ceil(lines * width * product.right_bytes, 64) * 64,
            // An odd number of cache lines, so that the rows share no cache set.
            left_stride: ((div_ceil(product.depth, line) + 1) | 1) * line,
            pack_left: packer(product.left_in_place, product.pack_left)?,
            pack_right: packer(product.right_in_place, product.pack_right)?,
            finish: part(product.finish)?,
            tiles: [tile(width)?, tile(columns.total - (panels - 1) * width)?],
            batch,
            rows,
            columns,
            steps,
        })
    }

    fn run_tasks(&self, cut: Cut, tasks: Range<usize>) {
        self.with_task(div_ceil(self.panels, cut.columns), |task| {
            for number in tasks {
                let (batch, rows, panels) = self.share(cut, number as i64);
                task.go_to(batch, panels);
                // SAFETY: the driver's maker vouched for it, and the scratch has room for these panels.
                if !unsafe { task.run(rows) } {
                    break;
                }
            }
        });
    }

    /// Runs `work` with a task that has room to pack this many panels.
    #[inline(always)]
    fn with_task(&self, panels: i64, work: impl FnOnce(&mut Task<'_>)) {
        #[repr(align(64))]
        struct Scratch(MaybeUninit<[u8; STACK_SCRATCH]>);
        let product = self.product;
        let panels = panels * (1 - product.right_in_place);
        let tiles = div_ceil(self.rows.total.min(BLOCK_ROWS), TILE_ROWS);
        let rows = tiles * TILE_ROWS * (1 - product.left_in_place);
        let right_bytes = panels * self.panel_bytes;
        let bytes = (right_bytes + rows * self.left_stride * product.left_bytes) as usize;
        let mut on_stack = Scratch(MaybeUninit::uninit());
        let scratch = match bytes {
            ..=STACK_SCRATCH => on_stack.0.as_mut_ptr().cast(),
            _ => state::aligned_alloc(64, bytes),
        };
        if scratch.is_null() {
            return;
        }
        let right = scratch.expose_provenance() as i64;
        work(&mut Task::new(self, right + right_bytes, right));
        if bytes > STACK_SCRATCH {
            // SAFETY: the block was allocated above, and is not used again.
            unsafe { state::free(scratch) };
        }
    }
}
