//! Rust values as a kernel's arguments.

use std::marker::PhantomData;

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::sealed::Sealed;
use super::{Buffer, DynBuffer, DynValue, Scalar};
use crate::abi::{Origin, RawArgument};
use crate::for_all_elements;
use crate::{Element, ElementType};

/// A scalar or a borrowed array, with its type erased.
///
/// Use a slice or `Vec` of these to call a kernel whose signature is known only at run time. Make
/// them with `From`: of a scalar, `&array` or `&mut array`.
// Generated entry functions read it as a `RawArgument`.
#[derive(Debug)]
#[repr(C)]
pub struct Argument<'a> {
    /// An array's first element and its sizes, or the bytes of a scalar.
    head: [*const u8; 2],
    strides: *const isize,
    /// [`Self::SCALAR`] for a scalar.
    rank: usize,
    origin: usize,
    element: ElementType,
    borrow: PhantomData<&'a mut ()>,
}

const _: () = {
    use std::mem::offset_of;
    assert!(size_of::<Argument<'_>>() == size_of::<RawArgument>());
    assert!(offset_of!(Argument<'_>, strides) == offset_of!(RawArgument, strides));
    assert!(offset_of!(Argument<'_>, rank) == offset_of!(RawArgument, rank));
    assert!(offset_of!(Argument<'_>, origin) == offset_of!(RawArgument, origin));
};

// SAFETY: an argument stands for a shared or an exclusive borrow of elements that are `Send + Sync`.
unsafe impl Send for Argument<'_> {}

impl<'a> Argument<'a> {
    const SCALAR: usize = usize::MAX;

    /// # Safety
    /// For `'a` the parts describe live elements, with `strides` in elements and as long as `shape`.
    /// If `writable`, nothing else uses the elements; if not, nothing writes them.
    #[inline]
    pub(crate) unsafe fn array(
        element: ElementType,
        first: *const u8,
        shape: &'a [usize],
        strides: &'a [isize],
        writable: bool,
    ) -> Self {
        Self {
            head: [first, shape.as_ptr().cast()],
            strides: strides.as_ptr(),
            rank: shape.len(),
            origin: if writable {
                Origin::WRITABLE_ARGUMENT
            } else {
                Origin::READ_ONLY_ARGUMENT
            },
            element,
            borrow: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn element(&self) -> ElementType {
        self.element
    }

    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.origin == Origin::WRITABLE_ARGUMENT
    }

    /// An array's address, sizes and strides.
    #[inline]
    pub(crate) fn geometry(&self) -> Option<(usize, &[usize], &[isize])> {
        // SAFETY: an array's pointers come from slices of `rank` items that live for `'a`.
        (self.rank != Self::SCALAR).then(|| unsafe {
            let shape = std::slice::from_raw_parts(self.head[1].cast(), self.rank);
            (
                self.head[0].addr(),
                shape,
                std::slice::from_raw_parts(self.strides, self.rank),
            )
        })
    }
}

impl From<Scalar> for Argument<'_> {
    #[inline]
    fn from(scalar: Scalar) -> Self {
        let head = scalar
            .words()
            .map(|word| std::ptr::without_provenance(word as usize));
        Self {
            head,
            strides: std::ptr::null(),
            rank: Self::SCALAR,
            origin: 0,
            element: scalar.element(),
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for Argument<'a> {
    #[inline]
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        // SAFETY: the array is borrowed for `'a`.
        unsafe {
            Self::array(
                T::TYPE,
                array.as_ptr().cast(),
                array.shape(),
                array.strides(),
                false,
            )
        }
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for Argument<'a> {
    #[inline]
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        let first = array.as_mut_ptr();
        // SAFETY: the array is borrowed exclusively for `'a`.
        unsafe { Self::array(T::TYPE, first.cast(), array.shape(), array.strides(), true) }
    }
}

/// A value that can stand in a tuple of arguments.
///
/// That is a scalar, a reference to an ndarray array, [`Buffer`], [`DynBuffer`] or [`DynValue`], or an
/// ndarray view. Implement it to pass array types of your own.
pub trait AsArgument {
    /// Borrows the value for one call.
    fn as_argument(&mut self) -> Argument<'_>;
}

/// Makes references to a type arguments, given how to turn each into one.
macro_rules! array_arguments {
    ($([$($generics:tt)*] $owner:ty, where [$($writable:tt)*] => $target:ty;)*) => {$(
        impl<'a, $($generics)*> From<&'a $owner> for Argument<'a> {
            #[inline]
            fn from(array: &'a $owner) -> Self {
                let array: &$target = array;
                array.into()
            }
        }
        impl<'a, $($generics)*> From<&'a mut $owner> for Argument<'a> where $($writable)* {
            #[inline]
            fn from(array: &'a mut $owner) -> Self {
                let array: &mut $target = array;
                array.into()
            }
        }
        reference_arguments!([$($generics)*] $owner, where [$($writable)*]);
    )*};
}

macro_rules! reference_arguments {
    ([$($generics:tt)*] $owner:ty, where [$($writable:tt)*]) => {
        impl<$($generics)*> AsArgument for &$owner {
            #[inline]
            fn as_argument(&mut self) -> Argument<'_> {
                Argument::from(&**self)
            }
        }
        impl<$($generics)*> AsArgument for &mut $owner where $($writable)* {
            #[inline]
            fn as_argument(&mut self) -> Argument<'_> {
                Argument::from(&mut **self)
            }
        }
    };
}

array_arguments! {
    [T: Element, S: Data<Elem = T>, D: Dimension] ArrayBase<S, D>, where [S: DataMut] => ArrayRef<T, D>;
    [T: Element, D: Dimension] Buffer<T, D>, where [] => ArrayRef<T, D>;
}
reference_arguments!([T: Element, D: Dimension] ArrayRef<T, D>, where []);
reference_arguments!([] DynBuffer, where []);
reference_arguments!([] DynValue, where []);

impl<T: Element, D: Dimension> AsArgument for ArrayView<'_, T, D> {
    #[inline]
    fn as_argument(&mut self) -> Argument<'_> {
        Argument::from(&*self)
    }
}

impl<T: Element, D: Dimension> AsArgument for ArrayViewMut<'_, T, D> {
    #[inline]
    fn as_argument(&mut self) -> Argument<'_> {
        Argument::from(self)
    }
}

impl AsArgument for Scalar {
    #[inline]
    fn as_argument(&mut self) -> Argument<'_> {
        (*self).into()
    }
}

macro_rules! scalar_arguments {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Argument<'_> {
            #[inline]
            fn from(value: $rust) -> Self {
                Scalar::from(value).into()
            }
        }
        impl AsArgument for $rust {
            #[inline]
            fn as_argument(&mut self) -> Argument<'_> {
                (*self).into()
            }
        }
    )*};
}
for_all_elements!(scalar_arguments);

/// All the arguments of one call: a tuple of up to 16 [`AsArgument`] values, or any number of
/// [`Argument`]s in a `Vec`, an array or a mutable slice.
pub trait Arguments: Sealed {
    #[doc(hidden)]
    fn lend<R>(self, call: impl FnOnce(&mut [Argument<'_>]) -> R) -> R;
}

impl Arguments for &mut [Argument<'_>] {
    #[inline]
    fn lend<R>(self, call: impl FnOnce(&mut [Argument<'_>]) -> R) -> R {
        call(self)
    }
}

impl Arguments for Vec<Argument<'_>> {
    #[inline]
    fn lend<R>(mut self, call: impl FnOnce(&mut [Argument<'_>]) -> R) -> R {
        call(&mut self)
    }
}

impl<const N: usize> Arguments for [Argument<'_>; N] {
    #[inline]
    fn lend<R>(mut self, call: impl FnOnce(&mut [Argument<'_>]) -> R) -> R {
        call(&mut self)
    }
}

macro_rules! tuple_arguments {
    ($($item:ident $value:ident)*) => {
        impl<$($item: AsArgument),*> Arguments for ($($item,)*) {
            #[inline(always)]
            fn lend<R>(self, call: impl FnOnce(&mut [Argument<'_>]) -> R) -> R {
                let ($(mut $value,)*) = self;
                call(&mut [$($value.as_argument()),*])
            }
        }
    };
}
crate::for_all_tuples!(tuple_arguments);
