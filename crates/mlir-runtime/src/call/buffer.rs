//! Arrays that own memory that a kernel allocated.

use std::fmt;
use std::ops::{Deref, DerefMut};

use ndarray::{ArrayRef, ArrayViewD, ArrayViewMut, ArrayViewMutD, Dimension};

use super::{Argument, ForeignArray, Scalar};
use crate::Block;
use crate::strided::{PerAxis, Strided, byte_length, row_major_strides};
use crate::{Element, ElementType, Error, ErrorKind, Result};

/// A whole cache line, and the widest vector.
const ALIGNMENT: usize = 64;

/// An array whose element type and rank are known only at run time. It owns its memory alone.
#[derive(Debug)]
pub struct DynBuffer {
    block: Block,
    first: *mut u8,
    element: ElementType,
    shape: PerAxis<usize>,
    /// In elements. No two indices name the same one.
    strides: PerAxis<isize>,
    byte_strides: PerAxis<isize>,
}

// SAFETY: the buffer owns the memory that `first` points into.
unsafe impl Send for DynBuffer {}
// SAFETY: the elements can only be changed through `&mut self`, or through a raw pointer.
unsafe impl Sync for DynBuffer {}

pub(crate) fn too_large(shape: &[usize], element: ElementType) -> Error {
    Error::new(
        ErrorKind::Kernel,
        format!("cannot allocate an array of {element} with shape {shape:?}"),
    )
}

impl DynBuffer {
    /// # Safety
    /// `memory` lies in `block`, is aligned, and does not overlap itself.
    pub(crate) unsafe fn adopt(block: Block, element: ElementType, memory: &Strided<'_>) -> Self {
        let strides = memory
            .strides
            .iter()
            .map(|stride| stride / memory.size as isize)
            .collect();
        Self {
            block,
            first: memory.first,
            element,
            shape: memory.shape.into(),
            strides,
            byte_strides: memory.strides.into(),
        }
    }

    /// An uninitialized array with these strides, which must not make elements overlap.
    fn allocate(
        element: ElementType,
        shape: &[usize],
        strides: &[isize],
        alignment: usize,
    ) -> Result<Self> {
        let size = element.size();
        let allocate = || {
            byte_length(shape, size)?;
            let strides: PerAxis<isize> = strides
                .iter()
                .map(|stride| stride.checked_mul(size as isize))
                .collect::<Option<_>>()?;
            let mut memory = Strided {
                first: std::ptr::null_mut(),
                shape,
                strides: &strides,
                size,
            };
            let reach = |backward: bool| {
                let mut steps = memory
                    .steps()
                    .filter(|(_, stride)| (*stride < 0) == backward && !memory.is_empty());
                steps.try_fold(0usize, |reach, (count, stride)| {
                    reach.checked_add(stride.unsigned_abs().checked_mul(count - 1)?)
                })
            };
            let (below, above) = (
                reach(true)?.checked_next_multiple_of(alignment)?,
                reach(false)?,
            );
            let block = Block::new(below.checked_add(above)?.checked_add(size)?, alignment)?;
            memory.first = block.start().wrapping_add(below);
            // SAFETY: the block reaches as far below and above `first` as the strides do.
            Some(unsafe { Self::adopt(block, element, &memory) })
        };
        allocate().ok_or_else(|| too_large(shape, element))
    }

    /// A row-major array of zeros.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn zeros(element: ElementType, shape: &[usize]) -> Result<Self> {
        let buffer = Self::allocate(element, shape, &row_major_strides(shape, 1), ALIGNMENT)?;
        // SAFETY: a row-major array's elements are the bytes from its first one on.
        unsafe { buffer.first.write_bytes(0, buffer.memory().extent().len()) };
        Ok(buffer)
    }

    /// A row-major copy of `array`, aligned, in the machine's byte order, and with booleans of 0 or 1.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn copy_of(array: &ForeignArray<'_>) -> Result<Self> {
        Self::copy_with_strides(array, &row_major_strides(array.shape(), 1), 1)
    }

    /// `strides` must not make elements overlap.
    pub(crate) fn copy_with_strides(
        array: &ForeignArray<'_>,
        strides: &[isize],
        alignment: usize,
    ) -> Result<Self> {
        let mut buffer = Self::allocate(
            array.element(),
            array.shape(),
            strides,
            alignment.max(ALIGNMENT),
        )?;
        // SAFETY: a `ForeignArray` is live, and the new buffer has its shape and element type.
        unsafe { array.memory().copy_to(&buffer.memory()) };
        if array.is_byte_swapped() {
            buffer.swap_bytes();
        }
        if buffer.as_foreign().has_stray_booleans() {
            // SAFETY: the buffer is new.
            unsafe { buffer.as_foreign().mend_booleans() };
        }
        Ok(buffer)
    }

    /// Reverses the bytes of every number.
    fn swap_bytes(&mut self) {
        fn swap<const N: usize>(memory: &Strided<'_>) {
            let (mut shape, mut strides) =
                (PerAxis::from(memory.shape), PerAxis::from(memory.strides));
            // The parts of a complex number are swapped apart.
            shape.push(memory.size / N);
            strides.push(N as isize);
            let numbers = Strided {
                first: memory.first,
                shape: &shape,
                strides: &strides,
                size: N,
            };
            // SAFETY: the buffer is borrowed mutably, and its numbers are distinct.
            let mut numbers: ArrayViewMutD<'_, [u8; N]> =
                unsafe { numbers.view_mut().deref_into_view_mut() };
            numbers.map_inplace(|bytes| bytes.reverse());
        }
        match self.element.alignment() {
            2 => swap::<2>(&self.memory()),
            4 => swap::<4>(&self.memory()),
            8 => swap::<8>(&self.memory()),
            _ => {}
        }
    }

    pub(crate) fn memory(&self) -> Strided<'_> {
        Strided {
            first: self.first,
            shape: &self.shape,
            strides: &self.byte_strides,
            size: self.element.size(),
        }
    }

    #[doc(hidden)]
    pub fn into_block(self) -> Block {
        self.block
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The stride of each dimension, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The address of the element at index zero. It stays valid when the buffer moves.
    pub fn as_ptr(&self) -> *mut u8 {
        self.first
    }

    /// The array, read-only and with strides in bytes.
    pub fn as_foreign(&self) -> ForeignArray<'_> {
        // SAFETY: the buffer is borrowed for as long as the result lives.
        unsafe { ForeignArray::new(self.element, self.first, &self.shape, &self.byte_strides) }
    }

    fn holds<T: Element>(&self) -> bool {
        self.element.signless_set() & T::TYPE.bit() != 0
    }

    /// A view, if the elements are of type `T`. Integers may be viewed as signed or unsigned.
    pub fn view<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        // SAFETY: the elements are of type `T`, and borrowed with `self`.
        self.holds::<T>()
            .then(|| unsafe { self.memory().view().deref_into_view() })
    }

    /// A mutable view, if the elements are of type `T`.
    pub fn view_mut<T: Element>(&mut self) -> Option<ArrayViewMutD<'_, T>> {
        // SAFETY: the elements are distinct, of type `T`, and borrowed mutably with `self`.
        self.holds::<T>()
            .then(|| unsafe { self.memory().view_mut().deref_into_view_mut() })
    }

    /// The same memory with a static element type and rank.
    ///
    /// # Errors
    /// If the array has another element type or rank.
    pub fn into_typed<T: Element, D: Dimension>(self) -> Result<Buffer<T, D>> {
        if !self.holds::<T>() {
            return Err(Error::new(
                ErrorKind::Type,
                format!(
                    "expected an array of {}, but it holds {}",
                    T::TYPE,
                    self.element
                ),
            ));
        }
        if let Some(rank) = D::NDIM.filter(|&rank| rank != self.shape.len()) {
            return Err(Error::new(
                ErrorKind::Shape,
                format!(
                    "expected an array of rank {rank}, but it has shape {:?}",
                    self.shape
                ),
            ));
        }
        // SAFETY: type and rank fit, and the view never leaves the `Buffer` that owns its block.
        let view = unsafe { self.memory().view_mut().deref_into_view_mut() };
        Ok(Buffer {
            view,
            _block: self.block,
        })
    }
}

impl<'a> From<&'a DynBuffer> for Argument<'a> {
    fn from(buffer: &'a DynBuffer) -> Self {
        // SAFETY: the buffer is borrowed for `'a`.
        unsafe {
            Self::array(
                buffer.element,
                buffer.first,
                &buffer.shape,
                &buffer.strides,
                false,
            )
        }
    }
}

impl<'a> From<&'a mut DynBuffer> for Argument<'a> {
    fn from(buffer: &'a mut DynBuffer) -> Self {
        // SAFETY: the buffer is borrowed exclusively for `'a`.
        unsafe {
            Self::array(
                buffer.element,
                buffer.first,
                &buffer.shape,
                &buffer.strides,
                true,
            )
        }
    }
}

/// An array that a kernel returned, in the memory that the kernel allocated.
///
/// It dereferences to ndarray's [`ArrayRef`], so it has the methods of any array. `to_owned()`
/// copies it into an [`ndarray::Array`].
pub struct Buffer<T: 'static, D> {
    view: ArrayViewMut<'static, T, D>,
    _block: Block,
}

impl<T, D> Deref for Buffer<T, D> {
    type Target = ArrayRef<T, D>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<T, D: Dimension> DerefMut for Buffer<T, D> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.view
    }
}

impl<T: fmt::Debug, D: Dimension> fmt::Debug for Buffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl<T: fmt::Display, D: Dimension> fmt::Display for Buffer<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

impl<T: PartialEq, S: ndarray::Data<Elem = T>, D: Dimension> PartialEq<ndarray::ArrayBase<S, D>>
    for Buffer<T, D>
{
    fn eq(&self, other: &ndarray::ArrayBase<S, D>) -> bool {
        self.view == *other
    }
}

/// A result whose type is known only at run time.
#[derive(Debug)]
#[non_exhaustive]
#[allow(
    clippy::large_enum_variant,
    reason = "a box would cost every array result an allocation"
)]
pub enum DynValue {
    /// A single number.
    Scalar(Scalar),
    /// A memref or a tensor.
    Array(DynBuffer),
}

impl<'a> From<&'a DynValue> for Argument<'a> {
    fn from(value: &'a DynValue) -> Self {
        match value {
            DynValue::Scalar(scalar) => (*scalar).into(),
            DynValue::Array(buffer) => buffer.into(),
        }
    }
}

impl<'a> From<&'a mut DynValue> for Argument<'a> {
    fn from(value: &'a mut DynValue) -> Self {
        match value {
            DynValue::Scalar(scalar) => (*scalar).into(),
            DynValue::Array(buffer) => buffer.into(),
        }
    }
}
