//! Dense and sparse elements.

use super::dense_element::{Shape, Storage};
use crate::error::in_range;
use crate::{
    Attribute, AttributeKind, Context, DenseElement, Error, ErrorKind, Location, Result, Type,
    TypeKind, check_memory, ffi, native, sys,
};
use std::borrow::Cow;

impl Attribute {
    /// Dense elements of a static tensor or vector type, copied in row-major order. One value stands for all.
    pub fn dense<T: DenseElement>(ctx: &Context, ty: Type, values: &[T]) -> Result<Self> {
        Shape::of(ctx, ty)?.check_matches::<T>(ctx)?;
        Self::dense_from_bytes(ctx, ty, bytemuck::cast_slice(values))
    }

    /// As [`Attribute::dense`], for elements of any integer, float or complex type.
    ///
    /// Each number takes the fewest whole bytes that hold it, in the host's byte order; a bool takes one.
    pub fn dense_from_bytes(ctx: &Context, ty: Type, bytes: &[u8]) -> Result<Self> {
        let (shape, raw_type) = (Shape::of(ctx, ty)?, ty.as_raw(ctx)?);
        let storage = shape.storage(ctx)?;
        if !bytes.len().is_multiple_of(storage.size()) {
            return Err(Error::invalid(format!(
                "{} bytes are not a whole number of elements of {} bytes",
                bytes.len(),
                storage.size()
            )));
        }
        shape.check_count(bytes.len() / storage.size())?;
        // MLIR's copy, and one to clear the padding.
        check_memory(
            bytes.len()
                * if storage.width.is_multiple_of(8) {
                    1
                } else {
                    2
                },
        )?;
        let bytes = without_padding(if shape.count == 0 { &[] } else { bytes }, storage)?;
        let bytes = if storage.width == 1 {
            Cow::Owned(pack_bools(&bytes))
        } else {
            bytes
        };
        // SAFETY: the type is live, static and of numbers, and the bytes, which are copied, are all its elements or one.
        let dense = unsafe {
            Self::nullable(
                ctx.id,
                sys::mlirDenseElementsAttrRawBufferGet(
                    raw_type,
                    bytes.len(),
                    bytes.as_ptr().cast(),
                ),
            )
        };
        dense.ok_or_else(|| Error::invalid("the bytes do not match the type"))
    }

    /// As [`Attribute::dense`], from attributes of the element type. A complex element is an array of
    /// two, and an element that is not a number is a string.
    pub fn dense_from_attributes(ctx: &Context, ty: Type, values: &[Self]) -> Result<Self> {
        let shape = Shape::of(ctx, ty)?;
        shape.check_count(values.len())?;
        let element = shape.element.kind(ctx)?;
        let is_number = |value: Self, ty: Type| -> Result<bool> {
            let numeric = matches!(
                value.kind(ctx)?,
                AttributeKind::Bool(_) | AttributeKind::Integer(_) | AttributeKind::Float(_)
            );
            Ok(numeric && value.ty(ctx)? == Some(ty))
        };
        for &value in values {
            let matches = match (&element, value.kind(ctx)?) {
                (TypeKind::Integer { .. } | TypeKind::Index | TypeKind::Float(_), _) => {
                    is_number(value, shape.element)?
                }
                (&TypeKind::Complex(part), AttributeKind::Array(pair)) => {
                    pair.len() == 2 && is_number(pair[0], part)? && is_number(pair[1], part)?
                }
                (TypeKind::Complex(_), _) => false,
                (_, kind) => matches!(kind, AttributeKind::String(_)),
            };
            if !matches {
                return Err(Error::invalid(format!(
                    "{} is not an element of type {}",
                    value.to_text(ctx)?,
                    shape.element.to_text(ctx)?
                )));
            }
        }
        if let TypeKind::Complex(_) | TypeKind::Integer { .. } = element {
            shape.storage(ctx)?;
        }
        let raw = values
            .iter()
            .take(shape.count)
            .map(|value| value.as_raw(ctx))
            .collect::<Result<Vec<_>>>()?;
        // SAFETY: the type is live and static, and the values are all its elements or one, of its element type.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirDenseElementsAttrGet(ty.as_raw(ctx)?, raw.len() as isize, raw.as_ptr()),
            )
        })
    }

    /// Sparse elements: `indices` is dense `i64` elements with a row for each of the dense `values`.
    pub fn sparse(ctx: &Context, ty: Type, indices: Self, values: Self) -> Result<Self> {
        let element_of = |attribute: Self| match attribute.kind(ctx)? {
            AttributeKind::DenseElements(dense) => dense.ty().element(ctx),
            _ => Ok(None),
        };
        if element_of(indices)? != Some(Type::i64(ctx))
            || element_of(values)? != Some(Shape::of(ctx, ty)?.element)
        {
            return Err(Error::invalid(
                "sparse elements need dense i64 indices, and dense values of the element type",
            ));
        }
        let (at, ty, indices, values) = (
            Location::unknown(ctx).as_raw(ctx)?,
            ty.as_raw(ctx)?,
            indices.as_raw(ctx)?,
            values.as_raw(ctx)?,
        );
        // SAFETY: the handles are live, and of the kinds that were just checked.
        let get = || unsafe {
            Self::nullable(
                ctx.id,
                native::mlirCoreSparseElements(at, ty, indices, values),
            )
        };
        ctx.attempt(ErrorKind::InvalidArgument, "invalid sparse elements", get)
    }
}

/// Clears the bits above each number's width, which may only have extended its sign.
fn without_padding(bytes: &[u8], storage: Storage) -> Result<Cow<'_, [u8]>> {
    let used = storage.width % 8;
    if used == 0 {
        return Ok(Cow::Borrowed(bytes));
    }
    let mut cleared = bytes.to_vec();
    for (index, number) in cleared.chunks_exact_mut(storage.part_size()).enumerate() {
        let top = &mut number[if cfg!(target_endian = "little") {
            storage.part_size() - 1
        } else {
            0
        }];
        if *top >> used != 0 && (*top as i8) >> (used - 1) != -1 {
            return Err(Error::invalid(format!(
                "element {} does not fit in {} bits",
                index / storage.parts,
                storage.width
            )));
        }
        *top &= (1 << used) - 1;
    }
    Ok(Cow::Owned(cleared))
}

/// MLIR stores bools eight to a byte, and a splat as one byte of that bit.
fn pack_bools(bools: &[u8]) -> Vec<u8> {
    match bools {
        [first, rest @ ..] if rest.iter().all(|bit| bit == first) => vec![first.wrapping_neg()],
        _ => bools
            .chunks(8)
            .map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit))
            .collect(),
    }
}

/// The elements of a `dense<...>` attribute, in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct DenseElements<'c> {
    ctx: &'c Context,
    raw: sys::MlirAttribute,
}

impl<'c> DenseElements<'c> {
    /// # Safety
    /// The attribute must be live dense elements of this context.
    pub(super) unsafe fn new(ctx: &'c Context, raw: sys::MlirAttribute) -> Self {
        Self { ctx, raw }
    }

    /// The shaped type.
    pub fn ty(self) -> Type {
        // SAFETY: the attribute is live, and has a type of its context.
        unsafe { Type::wrap(self.ctx.id, sys::mlirAttributeGetType(self.raw)) }
    }

    /// How many elements there are.
    pub fn len(self) -> usize {
        // SAFETY: the attribute is live elements.
        usize::try_from(unsafe { sys::mlirElementsAttrGetNumElements(self.raw) }).unwrap_or(0)
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether one stored value stands for all.
    pub fn is_splat(self) -> bool {
        // SAFETY: the attribute is live dense elements.
        unsafe { sys::mlirDenseElementsAttrIsSplat(self.raw) }
    }

    /// One element, as an attribute. A complex element is an array of two.
    pub fn get(self, index: usize) -> Result<Attribute> {
        let index = in_range("element", index, self.len())?;
        // SAFETY: the attribute is live dense elements, and the index is in range.
        Ok(unsafe { Attribute::wrap(self.ctx.id, native::mlirCoreDenseElement(self.raw, index)) })
    }

    /// The stored numbers, as [`Attribute::dense_from_bytes`] takes them: just one for a splat.
    /// Only bools are copied.
    pub fn bytes(self) -> Result<Cow<'c, [u8]>> {
        let storage = Shape::of(self.ctx, self.ty())?.storage(self.ctx)?;
        // SAFETY: the attribute is live, and the context keeps its bytes.
        let bytes = unsafe { ffi::bytes(native::mlirCoreDenseBytes(self.raw)) };
        if storage.width > 1 {
            return Ok(Cow::Borrowed(bytes));
        }
        check_memory(16 * bytes.len())?;
        let bits = bytes
            .iter()
            .flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1));
        Ok(bits
            .take(if self.is_splat() { 1 } else { self.len() })
            .collect())
    }

    /// All elements, as a Rust type that matches the element type.
    pub fn to_vec<T: DenseElement>(self) -> Result<Vec<T>> {
        Shape::of(self.ctx, self.ty())?.check_matches::<T>(self.ctx)?;
        let (bytes, mut values) = (self.bytes()?, Vec::new());
        values.try_reserve_exact(self.len()).map_err(|_| {
            Error::invalid(format!("there is no memory for {} elements", self.len()))
        })?;
        values.extend(
            bytes
                .chunks_exact(size_of::<T>())
                .map(bytemuck::checked::pod_read_unaligned::<T>)
                .cycle()
                .take(self.len()),
        );
        Ok(values)
    }
}
