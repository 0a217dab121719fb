//! Single numbers whose type is known only at run time.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::round_to_odd;
use crate::{Element, ElementType, Error, ErrorKind, Result, ValueType};

/// One value of any [`ElementType`]. Make it with `From`.
#[derive(Clone, Copy)]
pub struct Scalar {
    element: ElementType,
    /// The value's bytes come first, and the rest are zero.
    words: [u64; 2],
}

/// A scalar's value in the widest type of its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number {
    /// An `i1`.
    Bool(bool),
    /// Any other integer, or an index.
    Integer(i128),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex64),
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(value: T) -> Self {
        let mut words = [0u64; 2];
        // SAFETY: an element has at most 16 bytes, no padding, and an alignment of at most 8.
        unsafe { words.as_mut_ptr().cast::<T>().write(value) };
        Self {
            element: T::TYPE,
            words,
        }
    }
}

impl Scalar {
    /// Takes the value from the start of `words`, whatever the rest holds.
    #[doc(hidden)]
    pub fn from_words(element: ElementType, words: &[u64]) -> Self {
        let words = match (element, element.size()) {
            (ElementType::Bool, _) => [words[0] & 1, 0],
            (_, 16) => [words[0], words[1]],
            (_, size) => [words[0] & (u64::MAX >> (64 - 8 * size)), 0],
        };
        Self { element, words }
    }

    #[inline]
    #[doc(hidden)]
    pub fn words(&self) -> [u64; 2] {
        self.words
    }

    /// Its type.
    #[inline]
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The value as a `T`, if that is its type. As in MLIR, an integer may be read as the signed or
    /// the unsigned type of its width.
    pub fn get<T: Element>(&self) -> Option<T> {
        let same_bits = self.element.signless_set() & T::TYPE.bit() != 0;
        // SAFETY: the words start with a valid value of a type with the bits of `T`.
        same_bits.then(|| unsafe { self.words.as_ptr().cast::<T>().read() })
    }

    /// The value, widened without loss.
    pub fn number(&self) -> Number {
        use ElementType as E;
        let [low, high] = self.words;
        let single = |bits: u64| f64::from(f32::from_bits(bits as u32));
        match self.element {
            E::Bool => Number::Bool(low != 0),
            E::I8 => Number::Integer((low as i8).into()),
            E::I16 => Number::Integer((low as i16).into()),
            E::I32 => Number::Integer((low as i32).into()),
            E::I64 | E::Index => Number::Integer((low as i64).into()),
            E::U8 | E::U16 | E::U32 | E::U64 => Number::Integer(low.into()),
            E::F16 => Number::Float(f16::from_bits(low as u16).into()),
            E::BF16 => Number::Float(bf16::from_bits(low as u16).into()),
            E::F32 => Number::Float(single(low)),
            E::F64 => Number::Float(f64::from_bits(low)),
            E::Complex32 => Number::Complex(Complex64::new(single(low), single(low >> 32))),
            E::Complex64 => {
                Number::Complex(Complex64::new(f64::from_bits(low), f64::from_bits(high)))
            }
            float8 => Number::Float(
                float8
                    .float8_format()
                    .map_or(f64::NAN, |format| format.decode(low)),
            ),
        }
    }

    /// The same number as the element type of `ty`, rounded if that is a narrower float.
    ///
    /// # Errors
    /// If the number is out of range, or the conversion would drop a fraction or an imaginary part.
    pub fn convert(self, ty: &ValueType) -> Result<Self> {
        use ElementType as E;
        let element = ty.element;
        if self.element == element {
            return Ok(self);
        }
        let (integer, real, complex) = match self.number() {
            Number::Bool(value) => (
                Some(value.into()),
                Some(value.into()),
                f64::from(value).into(),
            ),
            Number::Integer(value) => (Some(value), Some(value as f64), (value as f64).into()),
            Number::Float(value) => (None, Some(value), value.into()),
            Number::Complex(value) => (None, None, value),
        };
        let converted = match element {
            E::Complex64 => Some(complex.into()),
            E::Complex32 => Some(Complex32::new(complex.re as f32, complex.im as f32).into()),
            E::F64 => real.map(Self::from),
            // By way of f64, a large integer would be rounded twice.
            E::F32 => (integer.map(|integer| integer as f32))
                .or(real.map(|real| real as f32))
                .map(Self::from),
            E::F16 => real.map(|real| f16::from_f32(round_to_odd(real)).into()),
            E::BF16 => real.map(|real| bf16::from_f32(round_to_odd(real)).into()),
            _ if E::FLOAT8.contains(&element) => (real.zip(element.float8_format()))
                .map(|(real, format)| Self::from_words(element, &[format.encode(real)])),
            _ => integer
                .map(|integer| Self::from_integer(integer, ty))
                .transpose()?,
        };
        let converted = converted.ok_or_else(|| {
            Error::new(
                ErrorKind::Type,
                format!(
                    "expected {element}, but was given the {} {self}",
                    self.element
                ),
            )
        })?;
        let rounded = match converted.number() {
            Number::Float(value) => value.into(),
            Number::Complex(value) => value,
            _ => complex,
        };
        let overflows = |exact: f64, rounded: f64| exact.is_finite() && !rounded.is_finite();
        if overflows(complex.re, rounded.re) || overflows(complex.im, rounded.im) {
            let message = format!("{self} does not fit in {element}");
            return Err(Error::new(ErrorKind::Range, message));
        }
        Ok(converted)
    }

    fn from_integer(value: i128, ty: &ValueType) -> Result<Self> {
        use ElementType as E;
        let accepts = |set: [E; 4]| set.into_iter().any(|element| ty.accepts(element));
        let half = 1i128 << (8 * ty.element.size() - 1);
        let range = match (
            accepts([E::I8, E::I16, E::I32, E::I64]),
            accepts([E::U8, E::U16, E::U32, E::U64]),
        ) {
            (true, true) => -half..2 * half,
            (true, false) => -half..half,
            (false, true) => 0..2 * half,
            (false, false) => 0..2,
        };
        if !range.contains(&value) {
            return Err(Error::new(
                ErrorKind::Range,
                format!("{value} does not fit in {}", ty.element),
            ));
        }
        Ok(Self::from_words(ty.element, &[value as u64]))
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.element == other.element && self.number() == other.number()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.number(), self.element) {
            (Number::Bool(value), _) => value.fmt(f),
            (Number::Integer(value), _) => value.fmt(f),
            (Number::Float(value), ElementType::F64) => fmt::Debug::fmt(&value, f),
            (Number::Float(value), _) => fmt::Debug::fmt(&(value as f32), f),
            (Number::Complex(value), ElementType::Complex64) => value.fmt(f),
            (Number::Complex(value), _) => Complex32::new(value.re as f32, value.im as f32).fmt(f),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} : {}", self.element)
    }
}
