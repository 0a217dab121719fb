//! Keeps other crates from implementing the traits that describe a callback, so that they can change.

use ndarray::{Array, ArrayView, ArrayViewMut};

use super::{Buffer, DynBuffer, DynValue};

pub trait Sealed {}

macro_rules! seal_elements {
    ($($rust:ty => $variant:ident),*) => {$(impl Sealed for $rust {})*};
}
mlir_runtime::for_all_elements!(seal_elements);
impl<T, D> Sealed for Array<T, D> {}
impl<T, D> Sealed for ArrayView<'_, T, D> {}
impl<T, D> Sealed for ArrayViewMut<'_, T, D> {}
impl<T, D> Sealed for Buffer<T, D> {}
impl Sealed for DynBuffer {}
impl Sealed for DynValue {}
impl Sealed for Vec<DynValue> {}
impl<T, E> Sealed for Result<T, E> {}

pub trait SealedClosure<Types> {}

macro_rules! seal_tuple {
    ($($item:ident $value:ident)*) => {
        impl<$($item),*> Sealed for ($($item,)*) {}
        impl<Closure: Fn($($item),*) -> Output, Output, $($item),*> SealedClosure<(Output, $($item,)*)> for Closure {}
    };
}
mlir_runtime::for_all_tuples!(seal_tuple);
