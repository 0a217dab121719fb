//! Keeps other crates from implementing the traits that describe a call, so that they can change.

use ndarray::Array;

use super::{Argument, Buffer, DynBuffer, DynValue};
use crate::Element;

pub trait Sealed {}

impl<T: Element> Sealed for T {}
impl<T, D> Sealed for Array<T, D> {}
impl<T, D> Sealed for Buffer<T, D> {}
impl Sealed for DynBuffer {}
impl Sealed for DynValue {}
impl Sealed for Vec<DynValue> {}
impl Sealed for Vec<Argument<'_>> {}
impl Sealed for &mut [Argument<'_>] {}
impl<const N: usize> Sealed for [Argument<'_>; N] {}

macro_rules! seal_tuple {
    ($($item:ident $value:ident)*) => {
        impl<$($item),*> Sealed for ($($item,)*) {}
    };
}
crate::for_all_tuples!(seal_tuple);
