//! Memory for buffers that kernels allocate.
//!
//! A page fault costs more than most kernels spend on a page, and the C library gives large blocks
//! back to the system as soon as they are freed. So a few recently freed ones are kept for reuse.

use std::ptr::NonNull;
use std::sync::Mutex;

/// Smaller blocks are left to the C library, which keeps them.
const LARGE: usize = 64 << 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// What `malloc` guarantees.
const MALLOC_ALIGNMENT: usize = 16;
const MOST_SPARE_BLOCKS: usize = 16;
const MOST_SPARE_BYTES: usize = 256 << 20;

/// Oldest first. It is only ever tried, never waited for, so a `fork` cannot leave a child stuck.
static SPARE: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct Allocation {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: an allocation is plain memory with one owner.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference only reveals the address.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(size: usize, alignment: usize) -> Option<Self> {
        let mut start = std::ptr::null_mut();
        if alignment <= MALLOC_ALIGNMENT {
            // SAFETY: `malloc` takes any size.
            start = unsafe { libc::malloc(size.max(MALLOC_ALIGNMENT)) };
        // SAFETY: `start` is a place for the result; a bad alignment is reported as an error.
        } else if unsafe { libc::posix_memalign(&mut start, alignment, size.max(1)) } != 0 {
            return None;
        }
        Some(Self {
            start: NonNull::new(start.cast())?,
            size,
        })
    }

    fn large(size: usize, alignment: usize) -> Option<Self> {
        let unit = if size >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let allocation = Self::new(size.checked_next_multiple_of(PAGE)?, alignment.max(unit))?;
        allocation.prefer_huge_pages();
        Some(allocation)
    }

    /// They spare page faults and misses of the TLB, where the block holds whole ones.
    fn prefer_huge_pages(&self) {
        let (start, end) = (self.start.addr().get(), self.start.addr().get() + self.size);
        let (first, end) = (start.next_multiple_of(HUGE_PAGE), end / PAGE * PAGE);
        #[cfg(target_os = "linux")]
        if first + HUGE_PAGE <= end {
            let first_page = self.start.as_ptr().with_addr(first).cast();
            // SAFETY: the range is ours, and the advice does not change its contents.
            unsafe { libc::madvise(first_page, end - first, libc::MADV_HUGEPAGE) };
        }
    }

    fn spare(size: usize, alignment: usize) -> Option<Self> {
        let mut spare = SPARE.try_lock().ok()?;
        let fits = |block: &Self| {
            block.size >= size
                && block.size - size <= size / 4
                && block.start.addr().get().is_multiple_of(alignment)
        };
        let index = spare.iter().rposition(fits)?;
        Some(spare.remove(index))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the memory came from the C library, and this is its one owner.
        unsafe { libc::free(self.start.as_ptr().cast()) }
    }
}

/// Uninitialized memory with one owner.
#[derive(Debug)]
pub struct Block(std::mem::ManuallyDrop<Allocation>);

impl Block {
    /// `None` if the system has no such block.
    pub fn new(size: usize, alignment: usize) -> Option<Self> {
        let allocation = match size {
            ..LARGE => Allocation::new(size, alignment),
            _ if size > isize::MAX as usize => None,
            _ => Allocation::spare(size, alignment).or_else(|| Allocation::large(size, alignment)),
        };
        allocation.map(|allocation| Self(std::mem::ManuallyDrop::new(allocation)))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.start.as_ptr()
    }

    /// Gives the memory up to whoever will pass it to the C library's `free`.
    pub fn release(self) -> *mut u8 {
        std::mem::ManuallyDrop::new(self).start()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let allocation = unsafe { std::mem::ManuallyDrop::take(&mut self.0) };
        if (LARGE..=MOST_SPARE_BYTES).contains(&allocation.size)
            && let Ok(mut spare) = SPARE.try_lock()
        {
            spare.push(allocation);
            while spare.len() > MOST_SPARE_BLOCKS
                || spare.iter().map(|block| block.size).sum::<usize>() > MOST_SPARE_BYTES
            {
                spare.remove(0);
            }
        }
    }
}

/// The memory of a global that LLVM does not see.
pub struct GlobalMemory {
    allocation: Allocation,
    first: NonNull<u8>,
    size: usize,
}

// SAFETY: it is plain memory with one owner.
unsafe impl Send for GlobalMemory {}
// SAFETY: a shared reference only reveals the address.
unsafe impl Sync for GlobalMemory {}

impl GlobalMemory {
    /// It is `None` if the system has no such block.
    pub fn zeroed(size: usize, alignment: usize) -> Option<Self> {
        let alignment = alignment.max(64);
        let padded = size.checked_add(alignment)?;
        // SAFETY: `calloc` takes any size. It touches no page of a large block.
        let start = NonNull::new(unsafe { libc::calloc(padded, 1) }.cast::<u8>())?;
        let aligned = |address: usize| address.next_multiple_of(alignment);
        Some(Self {
            allocation: Allocation {
                start,
                size: padded,
            },
            first: NonNull::new(start.as_ptr().map_addr(aligned))?,
            size,
        })
    }

    /// Says that all of it will be written, and then read again and again.
    pub fn expect_streaming(&self) {
        self.allocation.prefer_huge_pages();
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block has `size` initialized bytes after `first`, and is ours.
        unsafe { self.bytes().as_mut() }
    }

    pub fn bytes(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.first, self.size)
    }
}
