//! Reading attributes.

use super::number::integer_value;
use crate::ffi::{self, string_ref};
use crate::{
    AffineMap, Attribute, BigInt, Context, DenseElements, Error, IntegerSet, Location, Result,
    Type, native, sys,
};

/// The numbers of an `array<...>` attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum DenseArray {
    /// `array<i1>`
    Bool(Vec<bool>),
    /// `array<i8>`
    I8(Vec<i8>),
    /// `array<i16>`
    I16(Vec<i16>),
    /// `array<i32>`
    I32(Vec<i32>),
    /// `array<i64>`
    I64(Vec<i64>),
    /// `array<f32>`
    F32(Vec<f32>),
    /// `array<f64>`
    F64(Vec<f64>),
}

/// An attribute's parts. [`Attribute::ty`] gives the type of those that have one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AttributeKind<'c> {
    /// `unit`
    Unit,
    /// An integer of type `i1`.
    Bool(bool),
    /// Any other integer. A signless one reads as signed.
    Integer(BigInt),
    /// A float, rounded to `f64`.
    Float(f64),
    /// A string, which need not be UTF-8.
    String(&'c [u8]),
    /// A type.
    Type(Type),
    /// `[a, b]`
    Array(Vec<Attribute>),
    /// `{name = a}`, sorted by name.
    Dictionary(Vec<(&'c str, Attribute)>),
    /// `@root::@nested`, with the root first.
    SymbolRef(Vec<&'c str>),
    /// `affine_map<...>`
    AffineMap(AffineMap),
    /// `affine_set<...>`
    IntegerSet(IntegerSet),
    /// `strided<[4, 1], offset: ?>`
    #[non_exhaustive]
    StridedLayout {
        /// The offset, or [`Type::DYNAMIC`].
        offset: i64,
        /// The strides, any of which may be [`Type::DYNAMIC`].
        strides: Vec<i64>,
    },
    /// `array<i64: 1, 2>`
    DenseArray(DenseArray),
    /// `dense<[1, 2]> : tensor<2xi32>`
    DenseElements(DenseElements<'c>),
    /// `dense_resource<name> : tensor<2xi32>`
    #[non_exhaustive]
    DenseResource {
        /// The resource's name.
        name: &'c str,
        /// The resource's bytes, unless the text that it came from left them out.
        bytes: Option<&'c [u8]>,
    },
    /// `sparse<[[0]], [1]> : tensor<2xi32>`
    #[non_exhaustive]
    SparseElements {
        /// The positions of the values, as dense elements.
        indices: Attribute,
        /// The values, as dense elements.
        values: Attribute,
    },
    /// `loc(...)`
    Location(Location),
    /// `distinct[0]<a>`, with the attribute that it refers to.
    Distinct(Attribute),
    /// An attribute of an unregistered dialect.
    #[non_exhaustive]
    Opaque {
        /// The dialect's namespace.
        dialect: &'c str,
        /// The rest of the attribute's text.
        data: &'c [u8],
    },
    /// An attribute of a dialect other than the builtin one.
    Other,
}

/// # Safety
/// The attribute must be a live dictionary of this context.
pub(crate) unsafe fn entries(ctx: &Context, raw: sys::MlirAttribute) -> Vec<(&str, Attribute)> {
    // SAFETY: the caller's promise, the indices are in range, and the context keeps the names.
    unsafe {
        let named = (0..sys::mlirDictionaryAttrGetNumElements(raw))
            .map(|index| sys::mlirDictionaryAttrGetElement(raw, index));
        named
            .map(|entry| {
                (
                    ffi::name(ctx.raw, sys::mlirIdentifierStr(entry.name)),
                    Attribute::wrap(ctx.id, entry.attribute),
                )
            })
            .collect()
    }
}

/// # Safety
/// The attribute must be live.
unsafe fn dense_array(raw: sys::MlirAttribute) -> Option<DenseArray> {
    macro_rules! read {
        ($($variant:ident: $is:ident, $get:ident;)*) => {$(
            // SAFETY: the caller's promise, and the getter is used on its own kind with an index in range.
            unsafe {
                if sys::$is(raw) {
                    return Some(DenseArray::$variant((0..sys::mlirDenseArrayGetNumElements(raw)).map(|index| sys::$get(raw, index)).collect()));
                }
            }
        )*};
    }
    read! {
        I64: mlirAttributeIsADenseI64Array, mlirDenseI64ArrayGetElement;
        I32: mlirAttributeIsADenseI32Array, mlirDenseI32ArrayGetElement;
        I16: mlirAttributeIsADenseI16Array, mlirDenseI16ArrayGetElement;
        I8: mlirAttributeIsADenseI8Array, mlirDenseI8ArrayGetElement;
        Bool: mlirAttributeIsADenseBoolArray, mlirDenseBoolArrayGetElement;
        F32: mlirAttributeIsADenseF32Array, mlirDenseF32ArrayGetElement;
        F64: mlirAttributeIsADenseF64Array, mlirDenseF64ArrayGetElement;
    }
    None
}

impl Attribute {
    /// The parts of this attribute.
    pub fn kind(self, ctx: &Context) -> Result<AttributeKind<'_>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the attribute is live, each getter is used on its own kind of attribute with an index
        // in range, and the context keeps the parts.
        unsafe {
            Ok(if sys::mlirAttributeIsAString(raw) {
                AttributeKind::String(ffi::bytes(sys::mlirStringAttrGetValue(raw)))
            } else if sys::mlirAttributeIsABool(raw) {
                AttributeKind::Bool(sys::mlirBoolAttrGetValue(raw))
            } else if sys::mlirAttributeIsAInteger(raw) {
                AttributeKind::Integer(integer_value(ctx, raw)?)
            } else if sys::mlirAttributeIsAFloat(raw) {
                AttributeKind::Float(sys::mlirFloatAttrGetValueDouble(raw))
            } else if sys::mlirAttributeIsAUnit(raw) {
                AttributeKind::Unit
            } else if sys::mlirAttributeIsAType(raw) {
                AttributeKind::Type(Type::wrap(ctx.id, sys::mlirTypeAttrGetValue(raw)))
            } else if sys::mlirAttributeIsAAffineMap(raw) {
                AttributeKind::AffineMap(AffineMap::wrap(
                    ctx.id,
                    sys::mlirAffineMapAttrGetValue(raw),
                ))
            } else if sys::mlirAttributeIsAIntegerSet(raw) {
                AttributeKind::IntegerSet(IntegerSet::wrap(
                    ctx.id,
                    sys::mlirIntegerSetAttrGetValue(raw),
                ))
            } else if sys::mlirAttributeIsALocation(raw) {
                AttributeKind::Location(Location::wrap(ctx.id, sys::mlirLocationFromAttribute(raw)))
            } else if sys::mlirAttributeIsAOpaque(raw) {
                let dialect = ffi::name(ctx.raw, sys::mlirOpaqueAttrGetDialectNamespace(raw));
                AttributeKind::Opaque {
                    dialect,
                    data: ffi::bytes(sys::mlirOpaqueAttrGetData(raw)),
                }
            } else if let Some(referent) =
                Self::nullable(ctx.id, native::mlirCoreDistinctReferent(raw))
            {
                AttributeKind::Distinct(referent)
            } else {
                self.collection_kind(ctx)?
            })
        }
    }

    fn collection_kind(self, ctx: &Context) -> Result<AttributeKind<'_>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: as in `kind`. A resource's bytes last as long as the context.
        unsafe {
            let attribute = |raw| Self::wrap(ctx.id, raw);
            Ok(if sys::mlirAttributeIsAArray(raw) {
                AttributeKind::Array(
                    (0..sys::mlirArrayAttrGetNumElements(raw))
                        .map(|i| attribute(sys::mlirArrayAttrGetElement(raw, i)))
                        .collect(),
                )
            } else if sys::mlirAttributeIsADictionary(raw) {
                AttributeKind::Dictionary(entries(ctx, raw))
            } else if sys::mlirAttributeIsASymbolRef(raw) {
                let nested = (0..sys::mlirSymbolRefAttrGetNumNestedReferences(raw))
                    .map(|i| sys::mlirSymbolRefAttrGetNestedReference(raw, i));
                AttributeKind::SymbolRef(
                    [raw]
                        .into_iter()
                        .chain(nested)
                        .map(|part| {
                            ffi::name(ctx.raw, sys::mlirSymbolRefAttrGetRootReference(part))
                        })
                        .collect(),
                )
            } else if sys::mlirAttributeIsAStridedLayout(raw) {
                let strides = (0..sys::mlirStridedLayoutAttrGetNumStrides(raw))
                    .map(|i| sys::mlirStridedLayoutAttrGetStride(raw, i));
                AttributeKind::StridedLayout {
                    offset: sys::mlirStridedLayoutAttrGetOffset(raw),
                    strides: strides.collect(),
                }
            } else if sys::mlirAttributeIsADenseElements(raw) {
                AttributeKind::DenseElements(DenseElements::new(ctx, raw))
            } else if sys::mlirAttributeIsADenseResourceElements(raw) {
                let (mut name, mut bytes) = (string_ref(""), string_ref(""));
                let present = native::mlirCoreResource(raw, &mut name, &mut bytes);
                AttributeKind::DenseResource {
                    name: ffi::name(ctx.raw, name),
                    bytes: present.then(|| ffi::bytes(bytes)),
                }
            } else if sys::mlirAttributeIsASparseElements(raw) {
                let (indices, values) = (
                    sys::mlirSparseElementsAttrGetIndices(raw),
                    sys::mlirSparseElementsAttrGetValues(raw),
                );
                AttributeKind::SparseElements {
                    indices: attribute(indices),
                    values: attribute(values),
                }
            } else {
                dense_array(raw).map_or(AttributeKind::Other, AttributeKind::DenseArray)
            })
        }
    }

    fn read<'c, T>(
        self,
        ctx: &'c Context,
        what: &str,
        pick: impl FnOnce(AttributeKind<'c>) -> Option<T>,
    ) -> Result<T> {
        match pick(self.kind(ctx)?) {
            Some(value) => Ok(value),
            None => Err(Error::invalid(format!(
                "expected {what}, but the attribute is {}",
                self.to_text(ctx)?
            ))),
        }
    }

    /// The value of a bool.
    pub fn to_bool(self, ctx: &Context) -> Result<bool> {
        self.read(ctx, "a bool", |kind| {
            if let AttributeKind::Bool(value) = kind {
                Some(value)
            } else {
                None
            }
        })
    }

    /// The value of an integer that fits, or 0 or 1 for a bool.
    pub fn to_i64(self, ctx: &Context) -> Result<i64> {
        self.read(ctx, "an integer that fits in 64 bits", |kind| match kind {
            AttributeKind::Integer(value) => value.try_into().ok(),
            AttributeKind::Bool(value) => Some(value.into()),
            _ => None,
        })
    }

    /// The value of a float.
    pub fn to_f64(self, ctx: &Context) -> Result<f64> {
        self.read(ctx, "a float", |kind| {
            if let AttributeKind::Float(value) = kind {
                Some(value)
            } else {
                None
            }
        })
    }

    /// The text of a UTF-8 string, or the name in a flat symbol reference.
    pub fn to_str(self, ctx: &Context) -> Result<&str> {
        self.read(
            ctx,
            "a UTF-8 string or a flat symbol reference",
            |kind| match kind {
                AttributeKind::String(bytes) => std::str::from_utf8(bytes).ok(),
                AttributeKind::SymbolRef(path) if path.len() == 1 => Some(path[0]),
                _ => None,
            },
        )
    }

    /// The type that a type attribute holds.
    pub fn to_type(self, ctx: &Context) -> Result<Type> {
        self.read(ctx, "a type", |kind| {
            if let AttributeKind::Type(ty) = kind {
                Some(ty)
            } else {
                None
            }
        })
    }

    /// The map that an affine map attribute holds.
    pub fn to_affine_map(self, ctx: &Context) -> Result<AffineMap> {
        self.read(ctx, "an affine map", |kind| {
            if let AttributeKind::AffineMap(map) = kind {
                Some(map)
            } else {
                None
            }
        })
    }

    /// The elements of an array.
    pub fn to_array(self, ctx: &Context) -> Result<Vec<Self>> {
        self.read(ctx, "an array", |kind| {
            if let AttributeKind::Array(items) = kind {
                Some(items)
            } else {
                None
            }
        })
    }

    /// The integers of a dense array, an array or dense elements.
    pub fn to_i64s(self, ctx: &Context) -> Result<Vec<i64>> {
        self.read(ctx, "a list of integers", |kind| match kind {
            AttributeKind::DenseArray(DenseArray::I64(values)) => Some(values),
            AttributeKind::DenseArray(DenseArray::I32(values)) => {
                Some(values.into_iter().map(i64::from).collect())
            }
            AttributeKind::DenseArray(DenseArray::I16(values)) => {
                Some(values.into_iter().map(i64::from).collect())
            }
            AttributeKind::DenseArray(DenseArray::I8(values)) => {
                Some(values.into_iter().map(i64::from).collect())
            }
            AttributeKind::Array(items) => items
                .into_iter()
                .map(|item| item.to_i64(ctx).ok())
                .collect(),
            AttributeKind::DenseElements(dense) => {
                let mut values = Vec::new();
                values.try_reserve_exact(dense.len()).ok()?;
                for index in 0..dense.len() {
                    values.push(dense.get(index).ok()?.to_i64(ctx).ok()?);
                }
                Some(values)
            }
            _ => None,
        })
    }
}
