//! Closures with static types as callbacks.

use std::sync::Arc;

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};

use super::callback::{Callback, ClosureParameter, ClosureTypes};
use super::sealed::{Sealed, SealedClosure};
use super::{DynBuffer, DynValue, Foreign, ForeignArray};
use crate::{BoxError, Element, Error, ErrorKind, Result, ValueType};
use mlir_runtime::array_fits;
use mlir_runtime::for_all_elements;
use mlir_runtime::strided::PerAxis;

/// A type that a callback can take: a scalar, an [`ArrayView`] or an [`ArrayViewMut`].
pub trait CallbackParameter: Sealed {
    #[doc(hidden)]
    type Lent<'a>;
    #[doc(hidden)]
    const WRITES: bool = false;

    #[doc(hidden)]
    fn fits(ty: &ValueType) -> bool;

    /// # Safety
    /// `all[index]` has a type that fits, and no other view of it is made.
    #[doc(hidden)]
    unsafe fn lend<'a>(all: &[Foreign<'a>], index: usize) -> Result<Self::Lent<'a>>;
}

fn array_at<'a, D: Dimension>(all: &[Foreign<'a>], index: usize) -> Result<ForeignArray<'a>> {
    match all[index] {
        Foreign::Array(array)
            if !array
                .as_ptr()
                .addr()
                .is_multiple_of(array.element().alignment())
                && !array.memory().is_empty() =>
        {
            Err(Error::new(
                ErrorKind::Layout,
                format!("argument {index} is misaligned"),
            ))
        }
        Foreign::Array(array) if D::NDIM.is_none_or(|rank| rank == array.shape().len()) => {
            Ok(array)
        }
        _ => Err(Error::new(
            ErrorKind::Shape,
            format!("argument {index} does not have the rank that the closure takes"),
        )),
    }
}

impl<T: Element, D: Dimension> CallbackParameter for ArrayView<'_, T, D> {
    type Lent<'a> = ArrayView<'a, T, D>;

    fn fits(ty: &ValueType) -> bool {
        array_fits::<T, D>(ty)
    }

    unsafe fn lend<'a>(all: &[Foreign<'a>], index: usize) -> Result<Self::Lent<'a>> {
        let array = array_at::<D>(all, index)?;
        // SAFETY: type and rank fit, and a mutable view that overlaps it is refused.
        Ok(unsafe { array.memory().view().deref_into_view() })
    }
}

impl<T: Element, D: Dimension> CallbackParameter for ArrayViewMut<'_, T, D> {
    type Lent<'a> = ArrayViewMut<'a, T, D>;
    const WRITES: bool = true;

    fn fits(ty: &ValueType) -> bool {
        array_fits::<T, D>(ty) && !ty.is_tensor()
    }

    unsafe fn lend<'a>(all: &[Foreign<'a>], index: usize) -> Result<Self::Lent<'a>> {
        let array = array_at::<D>(all, index)?;
        if !array.is_writable() {
            return Err(Error::new(
                ErrorKind::ReadOnly,
                format!("argument {index} is read-only, so it has no mutable view"),
            ));
        }
        let memory = array.memory();
        let overlaps = |(position, other): (usize, &Foreign<'_>)| matches!(other, Foreign::Array(other) if position != index && memory.may_overlap(&other.memory()));
        if memory.may_overlap_itself() || all.iter().enumerate().any(overlaps) {
            let message =
                format!("argument {index} overlaps itself or another, so it has no mutable view");
            return Err(Error::new(ErrorKind::Layout, message));
        }
        // SAFETY: type and rank fit, and the elements are writable and in no other view.
        Ok(unsafe { memory.view_mut().deref_into_view_mut() })
    }
}

/// A type for one result of a callback: a scalar, or an [`Array`], which is copied.
pub trait CallbackResult: Sealed {
    #[doc(hidden)]
    fn fits(ty: &ValueType) -> bool;

    #[doc(hidden)]
    fn into_value(self) -> Result<DynValue>;
}

impl<T: Element, D: Dimension> CallbackResult for Array<T, D> {
    fn fits(ty: &ValueType) -> bool {
        array_fits::<T, D>(ty)
    }

    fn into_value(self) -> Result<DynValue> {
        let strides: PerAxis<isize> = self
            .strides()
            .iter()
            .map(|stride| stride.wrapping_mul(size_of::<T>() as isize))
            .collect();
        // SAFETY: `self` outlives the copy.
        let array = unsafe {
            ForeignArray::new(
                T::TYPE,
                self.as_ptr().cast_mut().cast(),
                self.shape(),
                &strides,
            )
        };
        DynBuffer::copy_of(&array).map(DynValue::Array)
    }
}

macro_rules! scalar_callback_types {
    ($($rust:ty => $variant:ident),*) => {$(
        impl CallbackParameter for $rust {
            type Lent<'a> = Self;

            fn fits(ty: &ValueType) -> bool {
                <Self as crate::FromResult>::fits(ty)
            }

            unsafe fn lend(all: &[Foreign<'_>], index: usize) -> Result<Self> {
                let scalar = match all[index] {
                    Foreign::Scalar(scalar) => scalar.get(),
                    _ => None,
                };
                scalar.ok_or_else(|| Error::new(ErrorKind::Type, format!("argument {index} is not of type {}", Self::TYPE)))
            }
        }

        impl CallbackResult for $rust {
            fn fits(ty: &ValueType) -> bool {
                <Self as crate::FromResult>::fits(ty)
            }

            fn into_value(self) -> Result<DynValue> {
                Ok(DynValue::Scalar(self.into()))
            }
        }
    )*};
}
for_all_elements!(scalar_callback_types);

/// What a callback returns: nothing, one [`CallbackResult`], a tuple of them, or a `Result` of any of
/// these, whose error ends the kernel's call.
pub trait CallbackResults: Sealed {
    #[doc(hidden)]
    fn fit(types: &[ValueType]) -> bool;

    #[doc(hidden)]
    fn into_values(self) -> Result<Vec<DynValue>, BoxError>;
}

impl<T: CallbackResult> CallbackResults for T {
    fn fit(types: &[ValueType]) -> bool {
        <(T,)>::fit(types)
    }

    fn into_values(self) -> Result<Vec<DynValue>, BoxError> {
        (self,).into_values()
    }
}

impl<T: CallbackResults, E: Into<BoxError>> CallbackResults for Result<T, E> {
    fn fit(types: &[ValueType]) -> bool {
        T::fit(types)
    }

    fn into_values(self) -> Result<Vec<DynValue>, BoxError> {
        self.map_err(Into::into)?.into_values()
    }
}

/// A closure that kernels can call: see [`Compiler::callback`](crate::Compiler::callback).
pub trait IntoCallback<Types>: SealedClosure<Types> {
    #[doc(hidden)]
    fn into_callback(self) -> Callback;
}

macro_rules! tuple_callbacks {
    ($($item:ident $value:ident)*) => {
        impl<$($item: CallbackResult),*> CallbackResults for ($($item,)*) {
            fn fit(types: &[ValueType]) -> bool {
                matches!(types, [$($value),*] if true $(&& $item::fits($value))*)
            }

            fn into_values(self) -> Result<Vec<DynValue>, BoxError> {
                let ($($value,)*) = self;
                Ok(vec![$($value.into_value()?),*])
            }
        }

        // The first bound lets the types be inferred. The second keeps views from escaping the call.
        impl<Closure, Output: CallbackResults, $($item: CallbackParameter),*> IntoCallback<(Output, $($item,)*)> for Closure
        where
            Closure: Fn($($item),*) -> Output + for<'a> Fn($($item::Lent<'a>),*) -> Output + Send + Sync + 'static,
        {
            #[allow(unused_mut, unused_variables, clippy::too_many_arguments, reason = "one macro serves every arity")]
            fn into_callback(self) -> Callback {
                fn call<Output, $($item),*>(closure: impl Fn($($item),*) -> Output, $($value: $item),*) -> Output {
                    closure($($value),*)
                }
                let function = move |all: &[Foreign<'_>], _: &[ValueType]| {
                    let mut indices = 0..;
                    // SAFETY: `bind` checked the types, and each argument is lent once.
                    $(let $value = unsafe { $item::lend(all, indices.next().unwrap_or_default()) }?;)*
                    call::<Output, $($item::Lent<'_>),*>(&self, $($value),*).into_values()
                };
                let parameters = vec![$(ClosureParameter { fits: $item::fits, writes: $item::WRITES, name: std::any::type_name::<$item>() }),*];
                let types = ClosureTypes { parameters, results_fit: Output::fit, results_name: std::any::type_name::<Output>() };
                Callback { function: Arc::new(function), types: Some(types) }
            }
        }
    };
}
mlir_runtime::for_all_tuples!(tuple_callbacks);
