//! What a kernel returns, as Rust values.

use ndarray::{Array, Dimension};

use super::sealed::Sealed;
use super::{Buffer, DynBuffer, DynValue, ForeignArray, Scalar};
use crate::CallState;
use crate::abi::RawMemRef;
use crate::for_all_elements;
use crate::strided::{Strided, byte_length};
use crate::{Element, Error, ErrorKind, Result, ValueType};

/// The memref of type `ty` whose lowered form starts at `words`.
///
/// # Safety
/// `words` holds such a memref, and an unranked one's descriptor outlives it.
pub unsafe fn memref_in<'a>(ty: &ValueType, words: &'a [u64]) -> RawMemRef<'a> {
    let (descriptor, rank) = match &ty.shape {
        Some(shape) => (words.as_ptr(), shape.len()),
        None => (
            std::ptr::with_exposed_provenance(words[1] as usize),
            words[0] as usize,
        ),
    };
    // SAFETY: the caller guarantees a descriptor of this rank.
    unsafe { RawMemRef::read(descriptor, rank) }
}

/// The results of a finished call that have not been read yet.
pub struct Returned<'a> {
    types: std::slice::Iter<'a, ValueType>,
    words: &'a [u64],
    call: &'a CallState,
}

impl<'a> Returned<'a> {
    /// # Safety
    /// `call` has just returned `words` for `types`, and its arguments are still borrowed.
    #[inline]
    pub(super) unsafe fn new(
        types: &'a [ValueType],
        words: &'a [u64],
        call: &'a CallState,
    ) -> Self {
        Self {
            types: types.iter(),
            words,
            call,
        }
    }

    fn rest(&mut self) -> Result<Vec<DynValue>> {
        (0..self.types.len()).map(|_| self.next()).collect()
    }

    /// Results may share a block, so every value must be kept until the last one has been read.
    fn next(&mut self) -> Result<DynValue> {
        let ty = self
            .types
            .next()
            .ok_or_else(|| Error::new(ErrorKind::Type, "the kernel has no further result"))?;
        let (words, rest) = self.words.split_at(ty.words());
        self.words = rest;
        if !ty.is_array() {
            return Ok(DynValue::Scalar(Scalar::from_words(ty.element, words)));
        }
        // SAFETY: the kernel returned a memref here, and the call still owns an unranked descriptor.
        let memref = unsafe { memref_in(ty, words) };
        let size = ty.element.size();
        if byte_length(memref.shape, size).is_none() {
            let shape: Vec<_> = memref.shape.iter().map(|&size| size as isize).collect();
            return Err(Error::new(
                ErrorKind::Kernel,
                format!("the kernel returned an array with the impossible shape {shape:?}"),
            ));
        }
        let strides = memref.byte_strides(size);
        let memory = Strided {
            first: memref.first(size),
            shape: memref.shape,
            strides: &strides,
            size,
        };
        if !memory.may_overlap_itself()
            && memory.first.addr().is_multiple_of(ty.element.alignment())
            && let Some(block) = self.call.claim(memref.allocated)
        {
            // SAFETY: a memref lies in its allocation, and the rest was just checked.
            return Ok(DynValue::Array(unsafe {
                DynBuffer::adopt(block, ty.element, &memory)
            }));
        }
        // It is an argument, a global, a broadcast, or part of an earlier result.
        // SAFETY: all of those are still alive.
        DynBuffer::copy_of(&unsafe {
            ForeignArray::new(ty.element, memory.first, memory.shape, &strides)
        })
        .map(DynValue::Array)
    }
}

/// A Rust type for one result: a scalar, a [`Buffer`], a [`DynBuffer`], a [`DynValue`], or an
/// [`ndarray::Array`], which costs a copy.
pub trait FromResult: Sealed + Sized {
    /// Whether a result of type `ty` can become a `Self`.
    #[doc(hidden)]
    fn fits(ty: &ValueType) -> bool;

    #[doc(hidden)]
    fn from_value(value: DynValue) -> Result<Self>;
}

impl DynValue {
    /// The value with a static type, as `Kernel::call_as` would give it.
    ///
    /// # Errors
    /// If it is of another kind, element type or rank.
    pub fn into_typed<T: FromResult>(self) -> Result<T> {
        T::from_value(self)
    }
}

fn wrong_kind(expected: &str) -> Error {
    Error::new(ErrorKind::Type, format!("the result is not {expected}"))
}

impl FromResult for DynValue {
    fn fits(_: &ValueType) -> bool {
        true
    }

    fn from_value(value: DynValue) -> Result<Self> {
        Ok(value)
    }
}

impl FromResult for DynBuffer {
    fn fits(ty: &ValueType) -> bool {
        ty.is_array()
    }

    fn from_value(value: DynValue) -> Result<Self> {
        match value {
            DynValue::Array(buffer) => Ok(buffer),
            DynValue::Scalar(_) => Err(wrong_kind("an array")),
        }
    }
}

/// Whether an array of type `ty` may have elements of type `T` and the rank of `D`.
pub fn array_fits<T: Element, D: Dimension>(ty: &ValueType) -> bool {
    ty.is_array()
        && ty.accepts(T::TYPE)
        && ty
            .shape()
            .zip(D::NDIM)
            .is_none_or(|(shape, rank)| shape.len() == rank)
}

impl<T: Element, D: Dimension> FromResult for Buffer<T, D> {
    fn fits(ty: &ValueType) -> bool {
        array_fits::<T, D>(ty)
    }

    fn from_value(value: DynValue) -> Result<Self> {
        DynBuffer::from_value(value)?.into_typed()
    }
}

impl<T: Element, D: Dimension> FromResult for Array<T, D> {
    fn fits(ty: &ValueType) -> bool {
        array_fits::<T, D>(ty)
    }

    fn from_value(value: DynValue) -> Result<Self> {
        Ok(Buffer::<T, D>::from_value(value)?.to_owned())
    }
}

macro_rules! scalar_results {
    ($($rust:ty => $variant:ident),*) => {$(
        impl FromResult for $rust {
            #[inline]
            fn fits(ty: &ValueType) -> bool {
                !ty.is_array() && ty.accepts(Self::TYPE)
            }

            #[inline]
            fn from_value(value: DynValue) -> Result<Self> {
                let scalar = match value {
                    DynValue::Scalar(scalar) => scalar.get(),
                    DynValue::Array(_) => None,
                };
                scalar.ok_or_else(|| wrong_kind(concat!("a scalar of type ", stringify!($rust))))
            }
        }
    )*};
}
for_all_elements!(scalar_results);

/// A Rust type for all the results of a call: one [`FromResult`], a tuple of up to 16, or `Vec<DynValue>`.
pub trait Results: Sealed + Sized {
    #[doc(hidden)]
    fn fit(types: &[ValueType]) -> bool;

    #[doc(hidden)]
    fn read(returned: Returned<'_>) -> Result<Self>;
}

impl Results for Vec<DynValue> {
    #[inline]
    fn fit(_: &[ValueType]) -> bool {
        true
    }

    #[inline(always)]
    fn read(mut returned: Returned<'_>) -> Result<Self> {
        match returned.types.len() {
            0 => Ok(Vec::new()),
            _ => returned.rest(),
        }
    }
}

impl<T: FromResult> Results for T {
    #[inline]
    fn fit(types: &[ValueType]) -> bool {
        matches!(types, [ty] if T::fits(ty))
    }

    #[inline]
    fn read(mut returned: Returned<'_>) -> Result<Self> {
        T::from_value(returned.next()?)
    }
}

macro_rules! tuple_results {
    ($($item:ident $value:ident)*) => {
        impl<$($item: FromResult),*> Results for ($($item,)*) {
            #[inline]
            fn fit(types: &[ValueType]) -> bool {
                matches!(types, [$($value),*] if true $(&& $item::fits($value))*)
            }

            #[inline]
            #[allow(unused_mut, unused_variables, reason = "the empty tuple reads nothing")]
            fn read(mut returned: Returned<'_>) -> Result<Self> {
                $(let $value = returned.next()?;)*
                Ok(($($item::from_value($value)?,)*))
            }
        }
    };
}
crate::for_all_tuples!(tuple_results);
