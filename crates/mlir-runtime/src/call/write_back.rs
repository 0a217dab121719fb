//! Handing back what was written to a copy of an array.
//!
//! Others may write the original meanwhile, so only the elements that changed go back.

use std::sync::atomic::{AtomicU32, Ordering};

use ndarray::Zip;

use super::ForeignArray;
use crate::{ElementType, Error, ErrorKind, Result};

/// The right to compare and write. It holds the owner's process id, so a forked child finds it free.
struct Turn;

static OWNER: AtomicU32 = AtomicU32::new(0);

impl Turn {
    fn take() -> Self {
        let process = std::process::id();
        while OWNER.swap(process, Ordering::Acquire) == process {
            std::thread::yield_now();
        }
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        OWNER.store(0, Ordering::Release);
    }
}

impl ForeignArray<'_> {
    /// Writes to this array each element in which `after` differs from `before`.
    ///
    /// `before` is what [`DynBuffer::copy_of`](crate::DynBuffer::copy_of) made of this array, and
    /// `after` a copy of that which has since been changed.
    ///
    /// # Errors
    /// If this array is read-only, or the three differ in shape or element type. After writing, if
    /// one of those elements had been changed in this array too, where it is then left as it is.
    pub fn write_changes(&self, before: &ForeignArray<'_>, after: &ForeignArray<'_>) -> Result<()> {
        if !self.is_writable() {
            return Err(Error::new(ErrorKind::ReadOnly, "the array is read-only"));
        }
        let is_copy = |copy: &ForeignArray<'_>| {
            (copy.shape(), copy.element(), copy.is_byte_swapped())
                == (self.shape(), self.element(), false)
        };
        if !is_copy(before) || !is_copy(after) {
            let message = "a copy differs from its array in shape, element type or byte order";
            return Err(Error::new(ErrorKind::Type, message));
        }
        let merge = match self.element().size() {
            1 => merge::<1>,
            2 => merge::<2>,
            4 => merge::<4>,
            8 => merge::<8>,
            _ => merge::<16>,
        };
        // SAFETY: the three were just checked.
        match unsafe { merge(self, before, after) } {
            0 => Ok(()),
            count => Err(Error::new(
                ErrorKind::Layout,
                format!(
                    "a write is lost: the array had to be copied, and {count} of its elements \
                     changed both in the copy and in the original"
                ),
            )),
        }
    }
}

/// Gives the number of elements that changed on both sides.
///
/// # Safety
/// All have one shape and elements of `SIZE` bytes, and `target` is writable.
unsafe fn merge<const SIZE: usize>(
    target: &ForeignArray<'_>,
    before: &ForeignArray<'_>,
    after: &ForeignArray<'_>,
) -> usize {
    let (element, swapped) = (target.element(), target.is_byte_swapped());
    let reorder = |mut bytes: [u8; SIZE]| {
        if swapped {
            bytes
                .chunks_mut(element.alignment())
                .for_each(<[u8]>::reverse);
        }
        bytes
    };
    // SAFETY: it is given only the addresses of the arrays' elements.
    let read = |at: *const u8| unsafe { at.cast::<[u8; SIZE]>().read() };
    let value = |at| match element {
        ElementType::Bool => read(at).map(|byte| byte.min(1)),
        _ => read(at),
    };
    let [target, before, after] = [target, before, after].map(|array| array.addresses());
    let (mut turn, mut conflicts) = (None, 0);
    Zip::from(target)
        .and(before)
        .and(after)
        .for_each(|at, old, new| {
            let (old, new) = (value(old), value(new));
            if old != new {
                turn.get_or_insert_with(Turn::take);
                // The other write stays, since whoever made it was told that it succeeded.
                if reorder(value(at)) != old {
                    conflicts += 1;
                    return;
                }
                // SAFETY: this is an element of `target`.
                unsafe { at.cast_mut().cast::<[u8; SIZE]>().write(reorder(new)) };
            }
        });
    conflicts
}
