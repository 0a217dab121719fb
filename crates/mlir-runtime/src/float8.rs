//! The floats of 8 bits. Each is named as in MLIR, and rounds as `ml_dtypes` does.
//!
//! `EnMm` has n bits of exponent and m of fraction. `FN` means that it has no infinities, `UZ` no
//! negative zero, and `U` no sign.

use std::fmt;

use crate::FloatFormat;

macro_rules! floats {
    ($($rust:ident $name:literal),*) => {$(
        #[doc = concat!("An `", $name, "`.")]
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $rust(u8);

        impl $rust {
            fn format() -> FloatFormat {
                FloatFormat::named($name).expect("the runtime knows each format")
            }

            /// The number with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest number. One that is too large becomes infinite, or else NaN.
            pub fn from_f64(value: f64) -> Self {
                Self(Self::format().encode(value) as u8)
            }
        }

        impl From<$rust> for f64 {
            fn from(value: $rust) -> Self {
                $rust::format().decode(value.0.into())
            }
        }

        impl PartialEq for $rust {
            fn eq(&self, other: &Self) -> bool {
                f64::from(*self) == f64::from(*other)
            }
        }

        impl fmt::Display for $rust {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&f64::from(*self), f)
            }
        }

        impl fmt::Debug for $rust {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&f64::from(*self), f)
            }
        }
    )*};
}

floats!(
    F8E3M4 "f8E3M4",
    F8E4M3 "f8E4M3",
    F8E4M3B11FNUZ "f8E4M3B11FNUZ",
    F8E4M3FN "f8E4M3FN",
    F8E4M3FNUZ "f8E4M3FNUZ",
    F8E5M2 "f8E5M2",
    F8E5M2FNUZ "f8E5M2FNUZ",
    F8E8M0FNU "f8E8M0FNU"
);
