//! `verifyMemRef*` of MLIR's runner utilities, which counts the elements in which two arrays differ.

use half::{bf16, f16};
use ndarray::IxDyn;
use num_complex::{Complex32, Complex64};

use crate::abi::{RawMemRef, Unranked};
use crate::symbols;

trait Close: Copy {
    fn is_close(self, other: Self) -> bool;
}

macro_rules! close_if {
    ($($($rust:ty),*: |$a:ident, $b:ident| $test:expr;)*) => {$($(
        impl Close for $rust {
            fn is_close(self, $b: Self) -> bool {
                let $a = self;
                $test
            }
        }
    )*)*};
}

close_if! {
    i8, i16, i32, i64, f16, bf16, Complex32, Complex64: |a, b| a == b;
    f32: |a, b| a.is_finite() && (a - b).abs() <= 1e-6 * b.abs() && b.is_finite();
    f64: |a, b| a.is_finite() && (a - b).abs() <= 1e-12 * b.abs() && b.is_finite();
}

/// It is -1 if the shapes differ.
///
/// # Safety
/// Both hold live elements of type `T`.
unsafe fn differences<T: Close>(actual: RawMemRef<'_>, expected: RawMemRef<'_>) -> i64 {
    if actual.shape != expected.shape {
        return -1;
    }
    // SAFETY: this function's contract.
    let (actual, expected) = unsafe { (actual.view::<T, IxDyn>(), expected.view::<T, IxDyn>()) };
    actual
        .iter()
        .zip(&expected)
        .filter(|(a, b)| !a.is_close(**b))
        .count() as i64
}

unsafe extern "C" fn verify<T: Close>(actual: &Unranked, expected: &Unranked) -> i64 {
    // SAFETY: the kernel passes live memrefs of `T`.
    unsafe { differences::<T>(actual.raw(), expected.raw()) }
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    macro_rules! for_elements {
        ($($suffix:literal => $rust:ty),*) => {
            symbols![$(concat!("_mlir_ciface_verifyMemRef", $suffix) => verify::<$rust>),*]
        };
    }
    for_elements!("I8" => i8, "I16" => i16, "I32" => i32, "I64" => i64, "Ind" => i64, "F16" => f16, "BF16" => bf16,
        "F32" => f32, "F64" => f64, "C32" => Complex32, "C64" => Complex64)
}
