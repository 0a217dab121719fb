//! Element types, in MLIR and in Rust.

use std::fmt;

use crate::FloatFormat;

/// The type of a scalar, or of an array's elements.
///
/// MLIR's signless `i32` and signed `si32` are both [`I32`](Self::I32), and `ui32` is
/// [`U32`](Self::U32). A signless parameter takes either: see [`ValueType::accepts`](crate::ValueType::accepts).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
#[repr(u8)]
pub enum ElementType {
    /// `i1`, stored as one byte that is 0 or 1.
    Bool,
    /// A signed integer of 8 bits.
    I8,
    /// A signed integer of 16 bits.
    I16,
    /// A signed integer of 32 bits.
    I32,
    /// A signed integer of 64 bits.
    I64,
    /// An unsigned integer of 8 bits.
    U8,
    /// An unsigned integer of 16 bits.
    U16,
    /// An unsigned integer of 32 bits.
    U32,
    /// An unsigned integer of 64 bits.
    U64,
    /// `index`, an integer of 64 bits.
    Index,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// `complex<f32>`.
    Complex32,
    /// `complex<f64>`.
    Complex64,
    /// [`f8E3M4`](crate::float8::F8E3M4).
    F8E3M4,
    /// [`f8E4M3`](crate::float8::F8E4M3).
    F8E4M3,
    /// [`f8E4M3B11FNUZ`](crate::float8::F8E4M3B11FNUZ).
    F8E4M3B11FNUZ,
    /// [`f8E4M3FN`](crate::float8::F8E4M3FN).
    F8E4M3FN,
    /// [`f8E4M3FNUZ`](crate::float8::F8E4M3FNUZ).
    F8E4M3FNUZ,
    /// [`f8E5M2`](crate::float8::F8E5M2).
    F8E5M2,
    /// [`f8E5M2FNUZ`](crate::float8::F8E5M2FNUZ).
    F8E5M2FNUZ,
    /// [`f8E8M0FNU`](crate::float8::F8E8M0FNU).
    F8E8M0FNU,
}

impl ElementType {
    /// The floats of 8 bits.
    pub const FLOAT8: [Self; 8] = [
        Self::F8E3M4,
        Self::F8E4M3,
        Self::F8E4M3B11FNUZ,
        Self::F8E4M3FN,
        Self::F8E4M3FNUZ,
        Self::F8E5M2,
        Self::F8E5M2FNUZ,
        Self::F8E8M0FNU,
    ];

    pub(crate) fn float8_format(self) -> Option<FloatFormat> {
        Self::FLOAT8
            .contains(&self)
            .then(|| FloatFormat::named(&self.to_string()))?
    }

    /// The size of one element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::Index | Self::F64 | Self::Complex32 => 8,
            Self::Complex64 => 16,
            _ => 1,
        }
    }

    /// The alignment of one element in bytes.
    #[inline]
    pub const fn alignment(self) -> usize {
        match self {
            Self::Complex32 | Self::Complex64 => self.size() / 2,
            _ => self.size(),
        }
    }

    /// This type as a member of a set of types.
    #[inline]
    #[doc(hidden)]
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }

    /// The set of types whose bits mean the same to MLIR's signless integer of this width.
    #[doc(hidden)]
    pub const fn signless_set(self) -> u32 {
        match self {
            Self::I8 | Self::U8 => Self::I8.bit() | Self::U8.bit(),
            Self::I16 | Self::U16 => Self::I16.bit() | Self::U16.bit(),
            Self::I32 | Self::U32 => Self::I32.bit() | Self::U32.bit(),
            Self::I64 | Self::U64 | Self::Index => {
                Self::I64.bit() | Self::U64.bit() | Self::Index.bit()
            }
            _ => self.bit(),
        }
    }
}

impl fmt::Display for ElementType {
    /// Writes the type as MLIR does.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "i1",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "ui8",
            Self::U16 => "ui16",
            Self::U32 => "ui32",
            Self::U64 => "ui64",
            Self::Index => "index",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Complex32 => "complex<f32>",
            Self::Complex64 => "complex<f64>",
            Self::F8E3M4 => "f8E3M4",
            Self::F8E4M3 => "f8E4M3",
            Self::F8E4M3B11FNUZ => "f8E4M3B11FNUZ",
            Self::F8E4M3FN => "f8E4M3FN",
            Self::F8E4M3FNUZ => "f8E4M3FNUZ",
            Self::F8E5M2 => "f8E5M2",
            Self::F8E5M2FNUZ => "f8E5M2FNUZ",
            Self::F8E8M0FNU => "f8E8M0FNU",
        })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that kernels take and return, alone or in arrays.
///
/// It is implemented for `bool`, the integers of 8 to 64 bits, `usize` (`index`), `isize`,
/// the [floats of 8 bits](crate::float8), [`half::f16`], [`half::bf16`], `f32`, `f64`, and the complex numbers of the last two.
pub trait Element: sealed::Sealed + Copy + Send + Sync + fmt::Debug + 'static {
    /// The MLIR type with the same bits.
    const TYPE: ElementType;
}

/// Expands `$each!(RustType => Variant, ...)` with every [`Element`].
#[doc(hidden)]
#[macro_export]
macro_rules! for_all_elements {
    ($each:ident) => {
        $each!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32,
            u64 => U64, usize => Index, isize => I64, half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64,
            num_complex::Complex32 => Complex32, num_complex::Complex64 => Complex64,
            $crate::float8::F8E3M4 => F8E3M4, $crate::float8::F8E4M3 => F8E4M3,
            $crate::float8::F8E4M3B11FNUZ => F8E4M3B11FNUZ, $crate::float8::F8E4M3FN => F8E4M3FN,
            $crate::float8::F8E4M3FNUZ => F8E4M3FNUZ, $crate::float8::F8E5M2 => F8E5M2,
            $crate::float8::F8E5M2FNUZ => F8E5M2FNUZ, $crate::float8::F8E8M0FNU => F8E8M0FNU);
    };
}

macro_rules! implement_element {
    ($($rust:ty => $variant:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        }
        const _: () = assert!(size_of::<$rust>() == ElementType::$variant.size());
    )*};
}
for_all_elements!(implement_element);
