//! Memref descriptors, as lowered code lays them out.

use std::marker::PhantomData;

use ndarray::{ArrayRef, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Dim, Dimension};

use crate::{Element, Error, ErrorKind, Result};
use mlir_runtime::abi::{Origin, RawMemRef};

/// The descriptor of a ranked memref, laid out as `_mlir_ciface_` functions take and return it.
///
/// [`Kernel`](crate::Kernel) needs none. It is for code that you lower yourself and call through an
/// [`Engine`](crate::Engine). Converting to and from ndarray never copies.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Descriptor<'a, T, const RANK: usize> {
    /// What the memref's owner passes to `free`. For a borrowed array it is a marker, not an address.
    pub allocated: *mut T,
    /// The pointer from which elements are addressed.
    pub aligned: *mut T,
    /// The distance from `aligned` to the element at index zero, in elements.
    pub offset: isize,
    /// The size of each dimension.
    pub shape: [usize; RANK],
    /// The stride of each dimension, in elements.
    pub strides: [isize; RANK],
    borrow: PhantomData<&'a [T]>,
}

impl<T, const RANK: usize> Default for Descriptor<'_, T, RANK> {
    /// A null descriptor, for a function to write its result into.
    fn default() -> Self {
        let null = std::ptr::null_mut();
        Self {
            allocated: null,
            aligned: null,
            offset: 0,
            shape: [0; RANK],
            strides: [0; RANK],
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Element, const RANK: usize> Descriptor<'a, T, RANK> {
    fn describe<D: Dimension>(
        array: &ArrayRef<T, D>,
        first: *mut T,
        origin: usize,
    ) -> Result<Self> {
        let (Ok(shape), Ok(strides)) = (array.shape().try_into(), array.strides().try_into())
        else {
            let message = format!(
                "expected an array of rank {RANK}, but it has rank {}",
                array.ndim()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let allocated = std::ptr::without_provenance_mut(origin);
        Ok(Self {
            allocated,
            aligned: first,
            offset: 0,
            shape,
            strides,
            borrow: PhantomData,
        })
    }

    /// Describes an array for code that only reads it.
    ///
    /// # Errors
    /// If the array's rank is not `RANK`.
    pub fn from_array<D: Dimension>(array: &'a ArrayRef<T, D>) -> Result<Self> {
        Self::describe(array, array.as_ptr().cast_mut(), Origin::READ_ONLY_ARGUMENT)
    }

    /// Describes an array for code that may write it.
    ///
    /// # Errors
    /// If the array's rank is not `RANK`.
    pub fn from_array_mut<D: Dimension>(array: &'a mut ArrayRef<T, D>) -> Result<Self> {
        let first = array.as_mut_ptr();
        Self::describe(array, first, Origin::WRITABLE_ARGUMENT)
    }

    /// The unranked descriptor of the same memref.
    pub fn unranked(&self) -> UnrankedDescriptor<'_> {
        UnrankedDescriptor {
            rank: RANK,
            ranked: std::ptr::from_ref(self).cast(),
            borrow: PhantomData,
        }
    }
}

impl<T: Element, const RANK: usize> Descriptor<'_, T, RANK>
where
    Dim<[usize; RANK]>: Dimension,
{
    /// The memref as an ndarray view. Above rank 6, go through [`unranked`](Self::unranked).
    ///
    /// # Safety
    /// The fields describe live, aligned elements, and nothing writes them while the view exists.
    pub unsafe fn view(&self) -> ArrayView<'_, T, Dim<[usize; RANK]>> {
        // SAFETY: the caller vouches for the elements.
        unsafe { self.unranked().raw().view() }
    }

    /// The memref as a mutable ndarray view.
    ///
    /// # Errors
    /// If the elements overlap, or the descriptor was made from a read-only array.
    ///
    /// # Safety
    /// The fields describe live, aligned, writable elements that nothing else uses while the view exists.
    pub unsafe fn view_mut(&mut self) -> Result<ArrayViewMut<'_, T, Dim<[usize; RANK]>>> {
        // SAFETY: the caller vouches for the elements.
        unsafe { self.unranked().raw().view_mut() }.map_err(Error::from)
    }
}

/// The descriptor of an unranked memref: a rank, and a pointer to a [`Descriptor`] of that rank.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct UnrankedDescriptor<'a> {
    rank: usize,
    ranked: *const u64,
    borrow: PhantomData<&'a ()>,
}

impl<'a> UnrankedDescriptor<'a> {
    /// Puts together the two values that lowered code passes for an unranked memref.
    ///
    /// # Safety
    /// `ranked` points to a descriptor of rank `rank` that stays unchanged for `'a`.
    pub unsafe fn from_raw_parts(rank: usize, ranked: *const std::ffi::c_void) -> Self {
        Self {
            rank,
            ranked: ranked.cast(),
            borrow: PhantomData,
        }
    }

    /// The rank of the memref.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The address of the ranked descriptor. Where a function returned it, the caller frees it.
    pub fn ranked(&self) -> *const std::ffi::c_void {
        self.ranked.cast()
    }

    pub(crate) fn raw(&self) -> RawMemRef<'a> {
        // SAFETY: every way to make this type guarantees a descriptor of this rank.
        unsafe { RawMemRef::read(self.ranked, self.rank) }
    }

    /// The memref as an ndarray view.
    ///
    /// # Safety
    /// Its elements are live, aligned values of `T`, and nothing writes them while the view exists.
    pub unsafe fn view<T: Element>(&self) -> ArrayViewD<'_, T> {
        // SAFETY: the caller vouches for the elements.
        unsafe { self.raw().view() }
    }

    /// The memref as a mutable ndarray view.
    ///
    /// # Errors
    /// If the elements overlap, or the descriptor was made from a read-only array.
    ///
    /// # Safety
    /// Its elements are live, aligned, writable values of `T` that nothing else uses while the view exists.
    pub unsafe fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        // SAFETY: the caller vouches for the elements.
        unsafe { self.raw().view_mut() }.map_err(Error::from)
    }
}
