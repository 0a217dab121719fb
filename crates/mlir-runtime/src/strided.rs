//! Untyped strided memory: its extent, its overlaps, and copies of it.

use std::ops::Range;

use ndarray::{Axis, Dimension, RawArrayView, RawArrayViewMut, ShapeBuilder};
use smallvec::SmallVec;

/// One value for each dimension, without an allocation at the usual ranks.
pub type PerAxis<T> = SmallVec<[T; 6]>;

/// The strides of a row-major array whose elements are `unit` apart.
pub fn row_major_strides(shape: &[usize], unit: usize) -> PerAxis<isize> {
    let mut strides: PerAxis<isize> = SmallVec::from_elem(0, shape.len());
    let mut step = unit;
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        *stride = step as isize;
        step = step.wrapping_mul(size.max(1));
    }
    strides
}

/// The bytes that a row-major array takes, or `None` if no array can have this shape.
pub fn byte_length(shape: &[usize], size: usize) -> Option<usize> {
    let bytes = shape
        .iter()
        .try_fold(size, |bytes, &extent| bytes.checked_mul(extent.max(1)))?;
    isize::try_from(bytes).ok()?;
    Some(if shape.contains(&0) { 0 } else { bytes })
}

/// Elements of `size` bytes, with strides in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    pub first: *mut u8,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    pub size: usize,
}

impl Strided<'_> {
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The sizes and strides of the dimensions whose stride matters.
    pub fn steps(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape
            .iter()
            .copied()
            .zip(self.strides.iter().copied())
            .filter(|&(size, _)| size > 1)
    }

    /// The addresses from the lowest element to the end of the highest.
    #[inline]
    pub fn extent(&self) -> Range<usize> {
        let (mut low, mut high) = (self.first.addr(), self.first.addr() + self.size);
        for (&size, &stride) in self.shape.iter().zip(self.strides) {
            if size == 0 {
                return 0..0;
            }
            let reach = stride.wrapping_mul(size as isize - 1);
            low = low.wrapping_add_signed(reach.min(0));
            high = high.wrapping_add_signed(reach.max(0));
        }
        low..high
    }

    /// Whether the two may share memory. Interleaved arrays are told apart where every stride is a
    /// multiple of one period, and the elements fall in different parts of it.
    #[inline]
    pub fn may_overlap(&self, other: &Strided<'_>) -> bool {
        let (mine, theirs) = (self.extent(), other.extent());
        theirs.start < mine.end && mine.start < theirs.end && self.may_interlock(other)
    }

    #[cold]
    fn may_interlock(&self, other: &Strided<'_>) -> bool {
        let (mine, theirs) = (self.extent(), other.extent());
        let separates = |period: usize| {
            // How far the dimensions that do not step by whole periods reach from the lowest element.
            let width = |array: &Strided<'_>| {
                let inner = array
                    .steps()
                    .filter(|(_, stride)| !stride.unsigned_abs().is_multiple_of(period));
                inner.fold(array.size, |width, (size, stride)| {
                    width + (size - 1) * stride.unsigned_abs()
                })
            };
            let gap = (theirs.start % period + period - mine.start % period) % period;
            width(self) <= gap && gap + width(other) <= period
        };
        !self
            .steps()
            .any(|(_, stride)| stride != 0 && separates(stride.unsigned_abs()))
    }

    /// Whether two indices may name the same memory.
    #[inline]
    pub fn may_overlap_itself(&self) -> bool {
        let mut covered = self.size as isize;
        let is_row_major = self
            .shape
            .iter()
            .zip(self.strides)
            .rev()
            .all(|(&size, &stride)| {
                let follows = stride == covered;
                covered = covered.wrapping_mul(size as isize);
                follows
            });
        !is_row_major && self.has_overlapping_steps()
    }

    fn has_overlapping_steps(&self) -> bool {
        let mut steps: PerAxis<_> = self
            .steps()
            .map(|(size, stride)| (stride.unsigned_abs(), size))
            .collect();
        steps.sort_unstable();
        let mut covered = self.size;
        for (stride, size) in steps {
            if stride < covered {
                return !self.is_empty();
            }
            covered = covered.saturating_add(stride.saturating_mul(size - 1));
        }
        false
    }

    /// Copies every element to the same index of `target`.
    ///
    /// # Safety
    /// Both are live and have the same shape and element size, and `target` is writable.
    pub unsafe fn copy_to(&self, target: &Strided<'_>) {
        if self.is_empty() {
            return;
        }
        let mut axes: PerAxis<CopyAxis> = (0..self.shape.len())
            .filter(|&axis| self.shape[axis] > 1)
            .map(|axis| CopyAxis {
                count: self.shape[axis],
                from: self.strides[axis],
                to: target.strides[axis],
            })
            .collect();
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.to.unsigned_abs()));
        let mut run = self.size;
        while let Some(axis) = axes.last()
            && axis.from == run as isize
            && axis.to == run as isize
        {
            run *= axis.count;
            axes.pop();
        }
        // Reading along the second innermost axis keeps a transposing copy in cache.
        if let Some((_, outer)) = axes.split_last_mut()
            && let Some(closest) =
                (0..outer.len()).min_by_key(|&axis| outer[axis].from.unsigned_abs())
        {
            outer[closest..].rotate_left(1);
        }
        let copy = match run {
            1 => copy_runs::<1>,
            2 => copy_runs::<2>,
            4 => copy_runs::<4>,
            8 => copy_runs::<8>,
            16 => copy_runs::<16>,
            _ => copy_runs::<0>,
        };
        // SAFETY: the axes and the run together cover exactly the elements of both arrays.
        unsafe { copy(self.first, target.first, &axes, run) }
    }

    /// The pointer, shape and non-negative strides with which ndarray can describe this memory.
    fn normalized<T, D: Dimension>(&self) -> (*mut T, ndarray::StrideShape<D>) {
        let (mut shape, mut strides) = (D::zeros(self.shape.len()), D::zeros(self.shape.len()));
        shape.slice_mut().copy_from_slice(self.shape);
        if self.is_empty() {
            return (std::ptr::dangling_mut(), shape.into());
        }
        for (axis, stride) in strides
            .slice_mut()
            .iter_mut()
            .enumerate()
            .filter(|(axis, _)| self.shape[*axis] > 1)
        {
            *stride = self.strides[axis].unsigned_abs() / self.size;
        }
        (
            self.first.with_addr(self.extent().start).cast(),
            shape.strides(strides),
        )
    }

    fn reversed_axes(&self) -> impl Iterator<Item = Axis> {
        (0..self.shape.len())
            .filter(|&axis| self.strides[axis] < 0 && !self.is_empty())
            .map(Axis)
    }

    /// # Safety
    /// This describes one live allocation of aligned `T`, and its rank fits `D`.
    pub unsafe fn view<T, D: Dimension>(&self) -> RawArrayView<T, D> {
        let (lowest, shape) = self.normalized::<T, D>();
        // SAFETY: every offset from `lowest` is one of the array's elements.
        let mut view = unsafe { RawArrayView::from_shape_ptr(shape, lowest) };
        self.reversed_axes().for_each(|axis| view.invert_axis(axis));
        view
    }

    /// # Safety
    /// As for [`view`](Self::view), and the array does not overlap itself.
    pub unsafe fn view_mut<T, D: Dimension>(&self) -> RawArrayViewMut<T, D> {
        let (lowest, shape) = self.normalized::<T, D>();
        // SAFETY: every offset from `lowest` is a different one of the array's elements.
        let mut view = unsafe { RawArrayViewMut::from_shape_ptr(shape, lowest) };
        self.reversed_axes().for_each(|axis| view.invert_axis(axis));
        view
    }
}

#[derive(Clone, Copy)]
struct CopyAxis {
    count: usize,
    from: isize,
    to: isize,
}

/// Copies `run` bytes at each index of `axes`. A `RUN` other than 0 is `run`, known in advance.
///
/// # Safety
/// Every such run is readable from `from`, and writable from `to`.
unsafe fn copy_runs<const RUN: usize>(from: *const u8, to: *mut u8, axes: &[CopyAxis], run: usize) {
    const STRIP: usize = 64;
    const ONCE: CopyAxis = CopyAxis {
        count: 1,
        from: 0,
        to: 0,
    };
    let (rows, columns) = match *axes {
        [] => (ONCE, ONCE),
        [columns] => (ONCE, columns),
        [rows, columns] => (rows, columns),
        [outer, ..] => {
            for index in 0..outer.count as isize {
                let (from, to) = (
                    from.wrapping_offset(index * outer.from),
                    to.wrapping_offset(index * outer.to),
                );
                // SAFETY: `index` is inside the outer axis.
                unsafe { copy_runs::<RUN>(from, to, &axes[1..], run) };
            }
            return;
        }
    };
    let strip = if rows.from.unsigned_abs() < columns.from.unsigned_abs() {
        STRIP
    } else {
        columns.count
    };
    for start in (0..columns.count).step_by(strip) {
        for row in 0..rows.count as isize {
            for column in start as isize..(start + strip).min(columns.count) as isize {
                let from = from.wrapping_offset(row * rows.from + column * columns.from);
                let to = to.wrapping_offset(row * rows.to + column * columns.to);
                // SAFETY: the row and the column are inside their axes.
                unsafe { std::ptr::copy(from, to, if RUN == 0 { run } else { RUN }) };
            }
        }
    }
}
