//! Making types.

use super::{check_namespace, parse_with};
use crate::ffi::string_ref;
use crate::{
    Attribute, Context, Error, ErrorKind, FloatKind, Location, Result, Signedness, TypeId,
    TypeKind, native, sys,
};
use std::ptr;

uniqued! {
    /// The type of a value. [`Type::kind`] reads its parts.
    Type, "type", MlirType, mlirTypeGetContext, mlirTypePrint
}

const MAX_INTEGER_WIDTH: u32 = (1 << 24) - 1;

pub(super) fn raw_or_null(
    ctx: &Context,
    attribute: Option<Attribute>,
) -> Result<sys::MlirAttribute> {
    ctx.check_parts(attribute)?;
    attribute.map_or(Ok(sys::MlirAttribute { ptr: ptr::null() }), |attribute| {
        attribute.as_raw(ctx)
    })
}

fn raw_types(ctx: &Context, types: &[Type]) -> Result<smallvec::SmallVec<[sys::MlirType; 8]>> {
    ctx.check_parts(types.iter().copied())?;
    types.iter().map(|ty| ty.as_raw(ctx)).collect()
}

macro_rules! shorthands {
    ($($name:ident = $get:ident($($width:literal)?)),*) => {$(
        #[doc = concat!("The type `", stringify!($name), "`.")]
        pub fn $name(ctx: &Context) -> Self {
            // SAFETY: the context is live, and any width is within the limit.
            unsafe { Self::wrap(ctx.id, sys::$get(ctx.raw $(, $width)?)) }
        }
    )*};
}

impl Type {
    /// A size, stride or offset that is known only at run time: `?` in text.
    pub const DYNAMIC: i64 = i64::MIN;

    shorthands!(
        i1 = mlirIntegerTypeGet(1),
        i8 = mlirIntegerTypeGet(8),
        i16 = mlirIntegerTypeGet(16),
        i32 = mlirIntegerTypeGet(32),
        i64 = mlirIntegerTypeGet(64),
        index = mlirIndexTypeGet(),
        f16 = mlirF16TypeGet(),
        bf16 = mlirBF16TypeGet(),
        f32 = mlirF32TypeGet(),
        f64 = mlirF64TypeGet(),
        none = mlirNoneTypeGet()
    );

    /// Parses a type of any dialect.
    pub fn parse(ctx: &Context, text: &str) -> Result<Self> {
        // SAFETY: the context is live, and the text is terminated.
        parse_with(ctx, "type", text, |text| unsafe {
            Self::nullable(ctx.id, sys::mlirTypeParseGet(ctx.raw, text))
        })
    }

    /// A signless integer type.
    pub fn integer(ctx: &Context, width: u32) -> Result<Self> {
        Self::integer_with(ctx, width, Signedness::Signless)
    }

    /// An integer type of any signedness.
    pub fn integer_with(ctx: &Context, width: u32, signedness: Signedness) -> Result<Self> {
        if width > MAX_INTEGER_WIDTH {
            return Err(Error::invalid(format!(
                "an integer type has at most {MAX_INTEGER_WIDTH} bits, not {width}"
            )));
        }
        let get = match signedness {
            Signedness::Signless => sys::mlirIntegerTypeGet,
            Signedness::Signed => sys::mlirIntegerTypeSignedGet,
            Signedness::Unsigned => sys::mlirIntegerTypeUnsignedGet,
        };
        // SAFETY: the context is live, and the width is within the limit.
        Ok(unsafe { Self::wrap(ctx.id, get(ctx.raw, width)) })
    }

    /// A floating-point type.
    pub fn float(ctx: &Context, kind: FloatKind) -> Self {
        // SAFETY: the context is live, and the text is a builtin type's name.
        unsafe { Self::wrap(ctx.id, kind.get(ctx.raw)) }
    }

    /// A complex number of two integers or floats.
    pub fn complex(ctx: &Context, element: Self) -> Result<Self> {
        if !matches!(
            element.kind(ctx)?,
            TypeKind::Integer { .. } | TypeKind::Float(_)
        ) {
            return Err(Error::invalid(format!(
                "a complex type needs an integer or float element, not {}",
                element.to_text(ctx)?
            )));
        }
        // SAFETY: the element is live, and of a kind that a complex type allows.
        Ok(unsafe { Self::wrap(ctx.id, sys::mlirComplexTypeGet(element.as_raw(ctx)?)) })
    }

    fn shaped(
        ctx: &Context,
        element: Self,
        get: impl FnOnce(sys::MlirLocation, sys::MlirType) -> sys::MlirType,
    ) -> Result<Self> {
        ctx.check_parts([element])?;
        let (location, element) = (Location::unknown(ctx).as_raw(ctx)?, element.as_raw(ctx)?);
        // SAFETY: a checked constructor gives a type of this context, or null.
        ctx.attempt(ErrorKind::InvalidArgument, "invalid type", || unsafe {
            Self::nullable(ctx.id, get(location, element))
        })
    }

    /// A vector of fixed size.
    pub fn vector(ctx: &Context, shape: &[i64], element: Self) -> Result<Self> {
        Self::scalable_vector(ctx, shape, &vec![false; shape.len()], element)
    }

    /// A vector whose `scalable` axes are a multiple of their size that is known at run time.
    pub fn scalable_vector(
        ctx: &Context,
        shape: &[i64],
        scalable: &[bool],
        element: Self,
    ) -> Result<Self> {
        if scalable.len() != shape.len() {
            return Err(Error::invalid(format!(
                "a vector of rank {} needs as many scalable flags, not {}",
                shape.len(),
                scalable.len()
            )));
        }
        // SAFETY: the handles are live, and both lists have the length given.
        Self::shaped(ctx, element, |at, element| unsafe {
            sys::mlirVectorTypeGetScalableChecked(
                at,
                shape.len() as isize,
                shape.as_ptr(),
                scalable.as_ptr(),
                element,
            )
        })
    }

    /// A ranked tensor. A size may be [`Type::DYNAMIC`].
    pub fn tensor(ctx: &Context, shape: &[i64], element: Self) -> Result<Self> {
        Self::tensor_with(ctx, shape, element, None)
    }

    /// A ranked tensor with an encoding.
    pub fn tensor_with(
        ctx: &Context,
        shape: &[i64],
        element: Self,
        encoding: Option<Attribute>,
    ) -> Result<Self> {
        let encoding = raw_or_null(ctx, encoding)?;
        // SAFETY: the handles are live, the encoding may be null, and the list has the length given.
        Self::shaped(ctx, element, |at, element| unsafe {
            sys::mlirRankedTensorTypeGetChecked(
                at,
                shape.len() as isize,
                shape.as_ptr(),
                element,
                encoding,
            )
        })
    }

    /// A tensor of unknown rank.
    pub fn unranked_tensor(ctx: &Context, element: Self) -> Result<Self> {
        // SAFETY: the handles are live.
        Self::shaped(ctx, element, |at, element| unsafe {
            sys::mlirUnrankedTensorTypeGetChecked(at, element)
        })
    }

    /// A ranked, contiguous memref. A size may be [`Type::DYNAMIC`].
    pub fn memref(ctx: &Context, shape: &[i64], element: Self) -> Result<Self> {
        Self::memref_with(ctx, shape, element, None, None)
    }

    /// A ranked memref with a layout (an affine map or a strided layout) and a memory space.
    pub fn memref_with(
        ctx: &Context,
        shape: &[i64],
        element: Self,
        layout: Option<Attribute>,
        memory_space: Option<Attribute>,
    ) -> Result<Self> {
        let (raw_layout, space) = (raw_or_null(ctx, layout)?, raw_or_null(ctx, memory_space)?);
        // SAFETY: the layout is live.
        if let Some(layout) = layout.filter(|_| !unsafe { native::mlirCoreIsLayout(raw_layout) }) {
            return Err(Error::invalid(format!(
                "{} is not a memref layout",
                layout.to_text(ctx)?
            )));
        }
        // SAFETY: the handles are live or null, the layout is one, and the list has the length given.
        Self::shaped(ctx, element, |at, element| unsafe {
            sys::mlirMemRefTypeGetChecked(
                at,
                element,
                shape.len() as isize,
                shape.as_ptr(),
                raw_layout,
                space,
            )
        })
    }

    /// A memref of unknown rank.
    pub fn unranked_memref(
        ctx: &Context,
        element: Self,
        memory_space: Option<Attribute>,
    ) -> Result<Self> {
        let space = raw_or_null(ctx, memory_space)?;
        // SAFETY: the handles are live, and the memory space may be null.
        Self::shaped(ctx, element, |at, element| unsafe {
            sys::mlirUnrankedMemRefTypeGetChecked(at, element, space)
        })
    }

    /// A tuple.
    pub fn tuple(ctx: &Context, elements: &[Self]) -> Result<Self> {
        let raw = raw_types(ctx, elements)?;
        // SAFETY: the types are live, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirTupleTypeGet(ctx.raw, raw.len() as isize, raw.as_ptr()),
            )
        })
    }

    /// A function's type.
    pub fn function(ctx: &Context, inputs: &[Self], results: &[Self]) -> Result<Self> {
        let (ins, outs) = (raw_types(ctx, inputs)?, raw_types(ctx, results)?);
        // SAFETY: the types are live, and the lists have the lengths given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirFunctionTypeGet(
                    ctx.raw,
                    ins.len() as isize,
                    ins.as_ptr(),
                    outs.len() as isize,
                    outs.as_ptr(),
                ),
            )
        })
    }

    /// A type of an unregistered dialect, kept as text.
    pub fn opaque(ctx: &Context, dialect: &str, data: &str) -> Result<Self> {
        check_namespace(dialect)?;
        // SAFETY: the context is live, and copies both strings.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirOpaqueTypeGet(ctx.raw, string_ref(dialect), string_ref(data)),
            )
        })
    }

    /// The class of this type.
    #[inline]
    pub fn type_id(self, ctx: &Context) -> Result<TypeId> {
        // SAFETY: the type is live.
        Ok(TypeId::from_raw(unsafe {
            sys::mlirTypeGetTypeID(self.as_raw(ctx)?)
        }))
    }
}
