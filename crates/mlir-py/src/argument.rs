//! Python arguments as the plain values that `mlir-core` takes.

use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyString};

use crate::gil::{Few, each, wrong_type};

pub trait Argument: Sized {
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self>;
}

macro_rules! as_pyo3_has_it {
    ($($plain:ty),*) => {$(
        impl Argument for $plain {
            #[inline]
            fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
                PyAnyMethods::extract::<Self>(given).map_err(Into::into)
            }
        }
    )*};
}
as_pyo3_has_it!(i8, i16, i32, i64, u32, usize, f32, f64, PyBackedStr);

impl Argument for bool {
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        given.is_truthy()
    }
}

/// Bytes, or text as UTF-8.
impl Argument for PyBackedBytes {
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        match given.cast::<PyString>() {
            Ok(text) => Ok(text.encode_utf8()?.into()),
            Err(_) => Ok(given
                .cast::<PyBytes>()
                .map_err(|_| wrong_type("str or bytes", given))?
                .clone()
                .into()),
        }
    }
}

impl<T: Argument> Argument for Option<T> {
    #[inline]
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        if given.is_none() {
            Ok(None)
        } else {
            T::extract(given).map(Some)
        }
    }
}

impl<T: Argument> Argument for Few<T> {
    #[inline]
    fn extract(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        if given.is_instance_of::<PyString>() {
            return Err(wrong_type("a sequence", given));
        }
        each(given, T::extract)
    }
}
