//! Integer and float attributes.

use crate::{
    Attribute, BigInt, Context, Error, FloatKind, Result, Signedness, Type, TypeKind, native, sys,
};
use num_bigint::{BigUint, Sign};

fn integer_format(ctx: &Context, ty: Type) -> Result<(u32, Signedness)> {
    match ty.kind(ctx)? {
        TypeKind::Integer { width, signedness } => Ok((width, signedness)),
        TypeKind::Index => Ok((64, Signedness::Signless)),
        _ => Err(Error::invalid(format!(
            "an integer attribute needs an integer or index type, not {}",
            ty.to_text(ctx)?
        ))),
    }
}

/// `magnitude` is the number of bits in the value, or in its complement if it is negative.
fn fits(negative: bool, magnitude: u64, (width, signedness): (u32, Signedness)) -> bool {
    let needs_sign_bit = negative || (signedness == Signedness::Signed && magnitude > 0);
    !(negative && signedness == Signedness::Unsigned)
        && magnitude + u64::from(needs_sign_bit) <= u64::from(width)
}

fn does_not_fit(ctx: &Context, value: impl std::fmt::Display, ty: Type) -> Error {
    Error::invalid(format!(
        "{value} does not fit in {}",
        ty.to_text(ctx).unwrap_or_default()
    ))
}

impl Attribute {
    /// An integer of an integer or index type. A signless type takes the signed and the unsigned range.
    pub fn integer(ctx: &Context, ty: Type, value: i128) -> Result<Self> {
        let format = integer_format(ctx, ty)?;
        if format.0 > 128 {
            return Self::big_integer(ctx, ty, &value.into());
        }
        let magnitude = i128::BITS - if value < 0 { !value } else { value }.leading_zeros();
        if !fits(value < 0, magnitude.into(), format) {
            return Err(does_not_fit(ctx, value, ty));
        }
        let words = [value as u64, (value >> 64) as u64];
        // SAFETY: the type is a live integer or index type of that width, and there are two words.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                native::mlirCoreIntegerAttr(ty.as_raw(ctx)?, format.0, words.as_ptr(), 2),
            )
        })
    }

    /// The value of an integer attribute of up to 64 bits, if it is an `i64`. This is quicker than [`Attribute::kind`].
    ///
    /// A signless one reads as signed, so `true` is -1.
    #[inline]
    pub fn small_integer(self, ctx: &Context) -> Result<Option<i64>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the attribute is live.
        if !unsafe { sys::mlirAttributeIsAInteger(raw) } {
            return Ok(None);
        }
        // SAFETY: it is a live integer, and so has a type.
        let ty = unsafe { Type::wrap(ctx.id, sys::mlirAttributeGetType(raw)) };
        let (width @ 1..=64, signedness) = integer_format(ctx, ty)? else {
            return Ok(None);
        };
        let mut word = 0;
        // SAFETY: an integer of that width has one word.
        unsafe { native::mlirCoreIntegerWords(raw, &mut word, 1) };
        Ok(match signedness {
            Signedness::Unsigned => i64::try_from(word).ok(),
            _ => Some((word << (64 - width)) as i64 >> (64 - width)),
        })
    }

    /// As [`Attribute::integer`], of any size.
    pub fn big_integer(ctx: &Context, ty: Type, value: &BigInt) -> Result<Self> {
        let (format, negative) = (integer_format(ctx, ty)?, value.sign() == Sign::Minus);
        let magnitude = if negative { !value } else { value.clone() };
        if !fits(negative, magnitude.bits(), format) {
            return Err(match magnitude.bits() {
                0..=256 => does_not_fit(ctx, value, ty),
                bits => does_not_fit(ctx, format!("an integer of {bits} bits"), ty),
            });
        }
        let mut words = magnitude.magnitude().to_u64_digits();
        words.resize(format.0.div_ceil(64) as usize, 0);
        words
            .iter_mut()
            .filter(|_| negative)
            .for_each(|word| *word = !*word);
        // SAFETY: the type is a live integer or index type of that width, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                native::mlirCoreIntegerAttr(ty.as_raw(ctx)?, format.0, words.as_ptr(), words.len()),
            )
        })
    }

    /// A float, rounded to its type. A value that the type cannot hold even roughly is refused.
    pub fn float(ctx: &Context, ty: Type, value: f64) -> Result<Self> {
        let TypeKind::Float(kind) = ty.kind(ctx)? else {
            return Err(Error::invalid(format!(
                "a float attribute needs a float type, not {}",
                ty.to_text(ctx)?
            )));
        };
        // LLVM saturates in formats that have no NaN, and does not expect a sign in one that has none.
        let convertible = match kind {
            FloatKind::F4E2M1FN => value.abs() <= 6.0,
            FloatKind::F6E2M3FN => value.abs() <= 7.5,
            FloatKind::F6E3M2FN => value.abs() <= 28.0,
            FloatKind::F8E8M0FNU => value.is_sign_positive() && value != 0.0,
            _ => true,
        };
        if convertible {
            // SAFETY: the type is a live float type that can take the value, and the result is a float attribute.
            let (attribute, rounded) = unsafe {
                let raw = sys::mlirFloatAttrDoubleGet(ctx.raw, ty.as_raw(ctx)?, value);
                (
                    Self::wrap(ctx.id, raw),
                    sys::mlirFloatAttrGetValueDouble(raw),
                )
            };
            if (rounded.is_finite(), rounded.is_nan()) == (value.is_finite(), value.is_nan()) {
                return Ok(attribute);
            }
        }
        Err(does_not_fit(ctx, format!("{value:e}"), ty))
    }
}

/// The value of an integer attribute. A signless one reads as signed.
///
/// # Safety
/// The attribute must be a live integer attribute of this context.
pub(super) unsafe fn integer_value(ctx: &Context, raw: sys::MlirAttribute) -> Result<BigInt> {
    // SAFETY: the caller's promise.
    let (width, signedness) = integer_format(ctx, unsafe {
        Type::wrap(ctx.id, sys::mlirAttributeGetType(raw))
    })?;
    let mut words = smallvec::SmallVec::<[u64; 2]>::from_elem(0, width.div_ceil(64) as usize);
    // SAFETY: the caller's promise, and the list has the length given.
    unsafe { native::mlirCoreIntegerWords(raw, words.as_mut_ptr(), words.len()) };
    let bits = BigInt::from(BigUint::new(
        words
            .iter()
            .flat_map(|&word| [word as u32, (word >> 32) as u32])
            .collect(),
    ));
    let negative =
        signedness != Signedness::Unsigned && width > 0 && bits.bit(u64::from(width) - 1);
    Ok(if negative {
        bits - (BigInt::from(1) << width)
    } else {
        bits
    })
}
