//! Memrefs, as lowered code lays them out.

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use crate::strided::{PerAxis, Strided};
use crate::{ErrorKind, Fault};

/// Marks, in a descriptor's `allocated` pointer, memory that no kernel may free.
pub struct Origin;

impl Origin {
    /// What MLIR's lowering gives a `memref.global`.
    pub const GLOBAL: usize = 0xdead_beef;
    pub const READ_ONLY_ARGUMENT: usize = 0xdead_bee1;
    pub const WRITABLE_ARGUMENT: usize = 0xdead_bee3;
}

/// The fields of a ranked descriptor of any rank and element type.
#[derive(Clone, Copy)]
pub struct RawMemRef<'a> {
    pub allocated: usize,
    pub aligned: *mut u8,
    pub offset: isize,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
}

impl RawMemRef<'_> {
    /// # Safety
    /// `words` points to a descriptor of rank `rank` that outlives the result.
    pub unsafe fn read(words: *const u64, rank: usize) -> Self {
        // SAFETY: a descriptor is two pointers, an offset, `rank` sizes and `rank` strides.
        unsafe {
            Self {
                allocated: words.cast::<usize>().read(),
                aligned: words.add(1).cast::<*mut u8>().read(),
                offset: words.add(2).cast::<isize>().read(),
                shape: std::slice::from_raw_parts(words.add(3).cast(), rank),
                strides: std::slice::from_raw_parts(words.add(3 + rank).cast(), rank),
            }
        }
    }

    /// The address of the element at index zero, for elements of `size` bytes.
    pub fn first(&self, size: usize) -> *mut u8 {
        self.aligned
            .wrapping_offset(self.offset.wrapping_mul(size as isize))
    }

    pub fn byte_strides(&self, size: usize) -> PerAxis<isize> {
        self.strides
            .iter()
            .map(|stride| stride.wrapping_mul(size as isize))
            .collect()
    }

    pub fn strided<'s>(&'s self, size: usize, byte_strides: &'s [isize]) -> Strided<'s> {
        Strided {
            first: self.first(size),
            shape: self.shape,
            strides: byte_strides,
            size,
        }
    }

    /// # Safety
    /// The elements are live, aligned values of `T` that nothing writes during `'v`.
    pub unsafe fn view<'v, T, D: Dimension>(&self) -> ArrayView<'v, T, D> {
        let strides = self.byte_strides(size_of::<T>());
        let memory = self.strided(size_of::<T>(), &strides);
        // SAFETY: the caller vouches for the elements.
        unsafe { memory.view().deref_into_view() }
    }

    /// # Safety
    /// The elements are live, aligned, writable values of `T` that nothing else uses during `'v`.
    pub unsafe fn view_mut<'v, T, D: Dimension>(&self) -> Result<ArrayViewMut<'v, T, D>, Fault> {
        let strides = self.byte_strides(size_of::<T>());
        let memory = self.strided(size_of::<T>(), &strides);
        if self.allocated == Origin::READ_ONLY_ARGUMENT {
            return Err(Fault::new(
                ErrorKind::ReadOnly,
                "the descriptor was made from a read-only array",
            ));
        }
        if memory.may_overlap_itself() {
            return Err(Fault::new(
                ErrorKind::Layout,
                "a memref whose elements overlap has no mutable view",
            ));
        }
        // SAFETY: the caller vouches for the elements, and they are distinct.
        Ok(unsafe { memory.view_mut().deref_into_view_mut() })
    }
}

/// An unranked memref that compiled code lends to the runtime.
#[repr(C)]
pub(crate) struct Unranked {
    rank: usize,
    ranked: *const u64,
}

impl Unranked {
    pub fn raw(&self) -> RawMemRef<'_> {
        // SAFETY: only compiled code makes this type, with a descriptor of this rank.
        unsafe { RawMemRef::read(self.ranked, self.rank) }
    }
}

/// What an entry function reads of each argument.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawArgument {
    /// An array's first element and its sizes, or the bytes of a scalar.
    pub head: [*const u8; 2],
    pub strides: *const isize,
    pub rank: usize,
    /// One of [`Origin`]'s marks.
    pub origin: usize,
    /// The host's number for the type of the elements.
    pub element: u8,
}
