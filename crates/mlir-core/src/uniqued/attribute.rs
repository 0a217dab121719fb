//! Making attributes, other than numbers and elements.

use super::{check_namespace, parse_with};
use crate::ffi::string_ref;
use crate::{AffineMap, Context, DenseArray, IntegerSet, Result, Type, TypeId, sys};

uniqued! {
    /// A constant attached to an op. [`Attribute::kind`] reads its parts.
    Attribute, "attribute", MlirAttribute, mlirAttributeGetContext, mlirAttributePrint, mlirCoreLargestDataOf
}

impl Attribute {
    /// Parses an attribute of any dialect.
    pub fn parse(ctx: &Context, text: &str) -> Result<Self> {
        // SAFETY: the context is live, and the text is terminated.
        parse_with(ctx, "attribute", text, |text| unsafe {
            Self::nullable(ctx.id, sys::mlirAttributeParseGet(ctx.raw, text))
        })
    }

    /// `unit`, whose presence is its meaning.
    pub fn unit(ctx: &Context) -> Self {
        // SAFETY: the context is live.
        unsafe { Self::wrap(ctx.id, sys::mlirUnitAttrGet(ctx.raw)) }
    }

    /// `true` or `false`.
    pub fn bool(ctx: &Context, value: bool) -> Self {
        // SAFETY: the context is live.
        unsafe { Self::wrap(ctx.id, sys::mlirBoolAttrGet(ctx.raw, value.into())) }
    }

    /// A string of any bytes.
    pub fn string(ctx: &Context, value: impl AsRef<[u8]>) -> Self {
        // SAFETY: the context is live, and copies the bytes.
        unsafe { Self::wrap(ctx.id, sys::mlirStringAttrGet(ctx.raw, string_ref(&value))) }
    }

    /// A string with a type.
    pub fn typed_string(ctx: &Context, value: impl AsRef<[u8]>, ty: Type) -> Result<Self> {
        ctx.check_parts([ty])?;
        crate::check_memory(value.as_ref().len())?;
        // SAFETY: the type is live, and the bytes are copied.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirStringAttrTypedGet(ty.as_raw(ctx)?, string_ref(&value)),
            )
        })
    }

    /// A type, as an attribute.
    pub fn of_type(ctx: &Context, ty: Type) -> Result<Self> {
        ctx.check_parts([ty])?;
        // SAFETY: the type is live.
        Ok(unsafe { Self::wrap(ctx.id, sys::mlirTypeAttrGet(ty.as_raw(ctx)?)) })
    }

    /// A list of attributes.
    pub fn array(ctx: &Context, elements: &[Self]) -> Result<Self> {
        ctx.check_parts(elements.iter().copied())?;
        let raw = elements
            .iter()
            .map(|element| element.as_raw(ctx))
            .collect::<Result<smallvec::SmallVec<[_; 8]>>>()?;
        // SAFETY: the attributes are live, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirArrayAttrGet(ctx.raw, raw.len() as isize, raw.as_ptr()),
            )
        })
    }

    /// Attributes by name. The names must be distinct, and not empty.
    pub fn dictionary(ctx: &Context, entries: &[(&str, Self)]) -> Result<Self> {
        ctx.check_parts(entries.iter().map(|&(_, value)| value))?;
        let raw = ctx.named_attributes(entries)?;
        // SAFETY: the entries are live and distinct, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirDictionaryAttrGet(ctx.raw, raw.len() as isize, raw.as_ptr()),
            )
        })
    }

    /// A reference to a symbol: `@name`.
    pub fn symbol_ref(ctx: &Context, name: &str) -> Self {
        Self::nested_symbol_ref(ctx, name, &[])
    }

    /// A reference to a symbol inside others: `@root::@nested`.
    pub fn nested_symbol_ref(ctx: &Context, root: &str, nested: &[&str]) -> Self {
        // SAFETY: the context is live and copies the names, and the nested references are flat.
        unsafe {
            let nested: Vec<_> = nested
                .iter()
                .map(|name| sys::mlirFlatSymbolRefAttrGet(ctx.raw, string_ref(name)))
                .collect();
            Self::wrap(
                ctx.id,
                sys::mlirSymbolRefAttrGet(
                    ctx.raw,
                    string_ref(root),
                    nested.len() as isize,
                    nested.as_ptr(),
                ),
            )
        }
    }

    /// An affine map, as an attribute.
    pub fn affine_map(ctx: &Context, map: AffineMap) -> Result<Self> {
        // SAFETY: the map is live.
        Ok(unsafe { Self::wrap(ctx.id, sys::mlirAffineMapAttrGet(map.as_raw(ctx)?)) })
    }

    /// An integer set, as an attribute.
    pub fn integer_set(ctx: &Context, set: IntegerSet) -> Result<Self> {
        // SAFETY: the set is live.
        Ok(unsafe { Self::wrap(ctx.id, sys::mlirIntegerSetAttrGet(set.as_raw(ctx)?)) })
    }

    /// A memref's layout, in elements. A stride or the offset may be [`Type::DYNAMIC`].
    pub fn strided_layout(ctx: &Context, offset: i64, strides: &[i64]) -> Self {
        // SAFETY: the context is live, and the list has the length given.
        unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirStridedLayoutAttrGet(
                    ctx.raw,
                    offset,
                    strides.len() as isize,
                    strides.as_ptr(),
                ),
            )
        }
    }

    /// A flat list of numbers: `array<i64: 1, 2>`.
    pub fn dense_array(ctx: &Context, values: &DenseArray) -> Self {
        let context = ctx.raw;
        // SAFETY: the context is live, and each list has the length given.
        unsafe {
            let raw = match values {
                DenseArray::Bool(v) => {
                    let wide: Vec<_> = v.iter().map(|&value| value.into()).collect();
                    sys::mlirDenseBoolArrayGet(context, wide.len() as isize, wide.as_ptr())
                }
                DenseArray::I8(v) => {
                    sys::mlirDenseI8ArrayGet(context, v.len() as isize, v.as_ptr())
                }
                DenseArray::I16(v) => {
                    sys::mlirDenseI16ArrayGet(context, v.len() as isize, v.as_ptr())
                }
                DenseArray::I32(v) => {
                    sys::mlirDenseI32ArrayGet(context, v.len() as isize, v.as_ptr())
                }
                DenseArray::I64(v) => {
                    sys::mlirDenseI64ArrayGet(context, v.len() as isize, v.as_ptr())
                }
                DenseArray::F32(v) => {
                    sys::mlirDenseF32ArrayGet(context, v.len() as isize, v.as_ptr())
                }
                DenseArray::F64(v) => {
                    sys::mlirDenseF64ArrayGet(context, v.len() as isize, v.as_ptr())
                }
            };
            Self::wrap(ctx.id, raw)
        }
    }

    /// `array<i32: ...>`, as segment sizes are.
    pub fn i32_array(ctx: &Context, values: &[i32]) -> Self {
        Self::dense_array(ctx, &DenseArray::I32(values.to_vec()))
    }

    /// `array<i64: ...>`, as static sizes and positions are.
    pub fn i64_array(ctx: &Context, values: &[i64]) -> Self {
        Self::dense_array(ctx, &DenseArray::I64(values.to_vec()))
    }

    /// An attribute of an unregistered dialect, kept as text.
    pub fn opaque(ctx: &Context, dialect: &str, data: &[u8], ty: Type) -> Result<Self> {
        check_namespace(dialect)?;
        ctx.check_parts([ty])?;
        let (dialect, ty) = (string_ref(dialect), ty.as_raw(ctx)?);
        // SAFETY: the handles are live, and the bytes are copied.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirOpaqueAttrGet(
                    ctx.raw,
                    dialect,
                    data.len() as isize,
                    data.as_ptr().cast(),
                    ty,
                ),
            )
        })
    }

    /// A new attribute that refers to another, and equals only itself.
    pub fn distinct(ctx: &Context, referent: Self) -> Result<Self> {
        ctx.check_parts([referent])?;
        // SAFETY: the attribute is live.
        Ok(unsafe { Self::wrap(ctx.id, sys::mlirDisctinctAttrCreate(referent.as_raw(ctx)?)) })
    }

    /// The type of this attribute's value, if attributes of its kind have one.
    pub fn ty(self, ctx: &Context) -> Result<Option<Type>> {
        // SAFETY: the attribute is live, and its type is of its context. An untyped one gives `none`.
        unsafe {
            let ty = sys::mlirAttributeGetType(self.as_raw(ctx)?);
            Ok(Type::nullable(ctx.id, ty).filter(|_| !sys::mlirTypeIsANone(ty)))
        }
    }

    /// The class of this attribute.
    pub fn type_id(self, ctx: &Context) -> Result<TypeId> {
        // SAFETY: the attribute is live.
        Ok(TypeId::from_raw(unsafe {
            sys::mlirAttributeGetTypeID(self.as_raw(ctx)?)
        }))
    }
}
