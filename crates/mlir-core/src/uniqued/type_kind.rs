//! Reading types.

use crate::ffi::{self, string_ref};
use crate::{AffineExpr, AffineMap, Attribute, AttributeKind, Context, Error, Result, Type, sys};

/// How an integer type's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signedness {
    /// As each op sees fit: `i32`.
    Signless,
    /// As signed: `si32`.
    Signed,
    /// As unsigned: `ui32`.
    Unsigned,
}

macro_rules! float_kinds {
    ($($kind:ident = $name:literal, $width:literal $(, $is:ident, $get:ident)?;)*) => {
        /// A floating-point format.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum FloatKind {
            $(#[doc = concat!("`", $name, "`")] $kind,)*
        }

        impl FloatKind {
            /// The type's name in text.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            /// The number of bits.
            pub fn width(self) -> u32 {
                match self { $(Self::$kind => $width,)* }
            }

            /// # Safety
            /// The context must be live.
            pub(super) unsafe fn get(self, context: sys::MlirContext) -> sys::MlirType {
                // SAFETY: the caller's promise. The C API can only parse the widest two, from terminated text.
                unsafe {
                    match self {
                        $($(Self::$kind => sys::$get(context),)?)*
                        Self::F80 => sys::mlirTypeParseGet(context, string_ref(c"f80".to_bytes())),
                        Self::F128 => sys::mlirTypeParseGet(context, string_ref(c"f128".to_bytes())),
                    }
                }
            }

            /// # Safety
            /// The type must be a live float type.
            unsafe fn of(ty: sys::MlirType) -> Option<Self> {
                // SAFETY: the caller's promise.
                unsafe {
                    $($(if sys::$is(ty) { return Some(Self::$kind); })?)*
                    [Self::F80, Self::F128].into_iter().find(|kind| kind.width() == sys::mlirFloatTypeGetWidth(ty))
                }
            }
        }
    };
}

float_kinds! {
    F32 = "f32", 32, mlirTypeIsAF32, mlirF32TypeGet;
    F64 = "f64", 64, mlirTypeIsAF64, mlirF64TypeGet;
    F16 = "f16", 16, mlirTypeIsAF16, mlirF16TypeGet;
    BF16 = "bf16", 16, mlirTypeIsABF16, mlirBF16TypeGet;
    TF32 = "tf32", 19, mlirTypeIsATF32, mlirTF32TypeGet;
    F80 = "f80", 80;
    F128 = "f128", 128;
    F4E2M1FN = "f4E2M1FN", 4, mlirTypeIsAFloat4E2M1FN, mlirFloat4E2M1FNTypeGet;
    F6E2M3FN = "f6E2M3FN", 6, mlirTypeIsAFloat6E2M3FN, mlirFloat6E2M3FNTypeGet;
    F6E3M2FN = "f6E3M2FN", 6, mlirTypeIsAFloat6E3M2FN, mlirFloat6E3M2FNTypeGet;
    F8E3M4 = "f8E3M4", 8, mlirTypeIsAFloat8E3M4, mlirFloat8E3M4TypeGet;
    F8E4M3 = "f8E4M3", 8, mlirTypeIsAFloat8E4M3, mlirFloat8E4M3TypeGet;
    F8E4M3FN = "f8E4M3FN", 8, mlirTypeIsAFloat8E4M3FN, mlirFloat8E4M3FNTypeGet;
    F8E4M3FNUZ = "f8E4M3FNUZ", 8, mlirTypeIsAFloat8E4M3FNUZ, mlirFloat8E4M3FNUZTypeGet;
    F8E4M3B11FNUZ = "f8E4M3B11FNUZ", 8, mlirTypeIsAFloat8E4M3B11FNUZ, mlirFloat8E4M3B11FNUZTypeGet;
    F8E5M2 = "f8E5M2", 8, mlirTypeIsAFloat8E5M2, mlirFloat8E5M2TypeGet;
    F8E5M2FNUZ = "f8E5M2FNUZ", 8, mlirTypeIsAFloat8E5M2FNUZ, mlirFloat8E5M2FNUZTypeGet;
    F8E8M0FNU = "f8E8M0FNU", 8, mlirTypeIsAFloat8E8M0FNU, mlirFloat8E8M0FNUTypeGet;
}

/// A type's parts. A size may be [`Type::DYNAMIC`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    /// `i32`, `si8`, `ui64`
    #[non_exhaustive]
    Integer {
        /// The number of bits.
        width: u32,
        /// How they are read.
        signedness: Signedness,
    },
    /// `index`
    Index,
    /// `f32` and the other formats
    Float(FloatKind),
    /// `complex<f32>`, with its element type
    Complex(Type),
    /// `vector<4x[8]xf32>`
    #[non_exhaustive]
    Vector {
        /// The sizes.
        shape: Vec<i64>,
        /// Which axes are scalable.
        scalable: Vec<bool>,
        /// The element type.
        element: Type,
    },
    /// `tensor<?x4xf32>`
    #[non_exhaustive]
    Tensor {
        /// The sizes.
        shape: Vec<i64>,
        /// The element type.
        element: Type,
        /// The encoding, if any.
        encoding: Option<Attribute>,
    },
    /// `tensor<*xf32>`, with its element type
    UnrankedTensor(Type),
    /// `memref<?x4xf32>`
    #[non_exhaustive]
    MemRef {
        /// The sizes.
        shape: Vec<i64>,
        /// The element type.
        element: Type,
        /// The layout, which is an identity map where the text shows none.
        layout: Attribute,
        /// The memory space, unless it is the default one.
        memory_space: Option<Attribute>,
    },
    /// `memref<*xf32>`
    #[non_exhaustive]
    UnrankedMemRef {
        /// The element type.
        element: Type,
        /// The memory space, unless it is the default one.
        memory_space: Option<Attribute>,
    },
    /// `tuple<i32, f32>`
    Tuple(Vec<Type>),
    /// `(i32) -> f32`
    #[non_exhaustive]
    Function {
        /// The arguments' types.
        inputs: Vec<Type>,
        /// The results' types.
        results: Vec<Type>,
    },
    /// `none`
    None,
    /// A type of an unregistered dialect.
    #[non_exhaustive]
    Opaque {
        /// The dialect's namespace.
        dialect: String,
        /// The rest of the type's text.
        data: String,
    },
    /// A type of a dialect other than the builtin one. Read it through [`Type::to_text`].
    Other,
}

impl Type {
    /// The parts of this type.
    pub fn kind(self, ctx: &Context) -> Result<TypeKind> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the type is live, each getter is used on its own kind of type with an index in
        // range, and the parts of a type are of its context.
        unsafe {
            let ty = |raw| Self::wrap(ctx.id, raw);
            let list = |count, get: unsafe extern "C" fn(_, isize) -> _| {
                (0..count).map(|index| ty(get(raw, index))).collect()
            };
            Ok(if sys::mlirTypeIsAInteger(raw) {
                let signedness = match (
                    sys::mlirIntegerTypeIsSignless(raw),
                    sys::mlirIntegerTypeIsSigned(raw),
                ) {
                    (true, _) => Signedness::Signless,
                    (_, true) => Signedness::Signed,
                    _ => Signedness::Unsigned,
                };
                TypeKind::Integer {
                    width: sys::mlirIntegerTypeGetWidth(raw),
                    signedness,
                }
            } else if sys::mlirTypeIsAIndex(raw) {
                TypeKind::Index
            } else if sys::mlirTypeIsAFloat(raw) {
                FloatKind::of(raw).map_or(TypeKind::Other, TypeKind::Float)
            } else if let Some(element) = self.element(ctx)? {
                self.shaped_kind(ctx, element)?
            } else if sys::mlirTypeIsAComplex(raw) {
                TypeKind::Complex(ty(sys::mlirComplexTypeGetElementType(raw)))
            } else if sys::mlirTypeIsAFunction(raw) {
                TypeKind::Function {
                    inputs: list(
                        sys::mlirFunctionTypeGetNumInputs(raw),
                        sys::mlirFunctionTypeGetInput,
                    ),
                    results: list(
                        sys::mlirFunctionTypeGetNumResults(raw),
                        sys::mlirFunctionTypeGetResult,
                    ),
                }
            } else if sys::mlirTypeIsATuple(raw) {
                TypeKind::Tuple(list(
                    sys::mlirTupleTypeGetNumTypes(raw),
                    sys::mlirTupleTypeGetType,
                ))
            } else if sys::mlirTypeIsANone(raw) {
                TypeKind::None
            } else if sys::mlirTypeIsAOpaque(raw) {
                let text = |text| String::from_utf8_lossy(ffi::bytes(text)).into_owned();
                TypeKind::Opaque {
                    dialect: text(sys::mlirOpaqueTypeGetDialectNamespace(raw)),
                    data: text(sys::mlirOpaqueTypeGetData(raw)),
                }
            } else {
                TypeKind::Other
            })
        }
    }

    fn shaped_kind(self, ctx: &Context, element: Self) -> Result<TypeKind> {
        let (raw, shape) = (self.as_raw(ctx)?, self.shape(ctx)?.unwrap_or_default());
        // SAFETY: as in `kind`.
        unsafe {
            let attribute = |raw| Attribute::nullable(ctx.id, raw);
            Ok(if sys::mlirTypeIsAMemRef(raw) {
                let layout = Attribute::wrap(ctx.id, sys::mlirMemRefTypeGetLayout(raw));
                TypeKind::MemRef {
                    shape,
                    element,
                    layout,
                    memory_space: attribute(sys::mlirMemRefTypeGetMemorySpace(raw)),
                }
            } else if sys::mlirTypeIsARankedTensor(raw) {
                TypeKind::Tensor {
                    shape,
                    element,
                    encoding: attribute(sys::mlirRankedTensorTypeGetEncoding(raw)),
                }
            } else if sys::mlirTypeIsAVector(raw) {
                let scalable = (0..shape.len())
                    .map(|axis| sys::mlirVectorTypeIsDimScalable(raw, axis as isize))
                    .collect();
                TypeKind::Vector {
                    shape,
                    scalable,
                    element,
                }
            } else if sys::mlirTypeIsAUnrankedTensor(raw) {
                TypeKind::UnrankedTensor(element)
            } else if sys::mlirTypeIsAUnrankedMemRef(raw) {
                TypeKind::UnrankedMemRef {
                    element,
                    memory_space: attribute(sys::mlirUnrankedMemrefGetMemorySpace(raw)),
                }
            } else {
                TypeKind::Other
            })
        }
    }

    /// The element type of a vector, tensor, memref or other shaped type.
    pub fn element(self, ctx: &Context) -> Result<Option<Self>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the type is live, and the getter is used only if it is shaped.
        Ok(unsafe {
            sys::mlirTypeIsAShaped(raw)
                .then(|| Self::wrap(ctx.id, sys::mlirShapedTypeGetElementType(raw)))
        })
    }

    /// The sizes of a shaped type that has a rank.
    pub fn shape(self, ctx: &Context) -> Result<Option<Vec<i64>>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the type is live, and the getters are used only if it has a rank, with axes below it.
        Ok(unsafe {
            (sys::mlirTypeIsAShaped(raw) && sys::mlirShapedTypeHasRank(raw)).then(|| {
                (0..sys::mlirShapedTypeGetRank(raw))
                    .map(|axis| sys::mlirShapedTypeGetDimSize(raw, axis as isize))
                    .collect()
            })
        })
    }

    fn as_memref(self, ctx: &Context) -> Result<(sys::MlirType, usize)> {
        match self.kind(ctx)? {
            TypeKind::MemRef { shape, .. } => Ok((self.as_raw(ctx)?, shape.len())),
            _ => Err(Error::invalid(format!(
                "{} is not a ranked memref",
                self.to_text(ctx)?
            ))),
        }
    }

    /// Whether MLIR can look for strides in a memref's layout, which it simplifies first.
    fn has_plain_layout(self, ctx: &Context) -> Result<bool> {
        let TypeKind::MemRef { layout, .. } = self.kind(ctx)? else {
            return Ok(false);
        };
        let AttributeKind::AffineMap(map) = layout.kind(ctx)? else {
            return Ok(true);
        };
        let plain = |plain, result: AffineExpr| Ok(plain && result.can_be_simplified(ctx)?);
        map.results(ctx)?.into_iter().try_fold(true, plain)
    }

    /// The strides and the offset of a ranked memref, in elements. Any may be [`Type::DYNAMIC`].
    pub fn strides_and_offset(self, ctx: &Context) -> Result<(Vec<i64>, i64)> {
        let (raw, rank) = self.as_memref(ctx)?;
        let (mut strides, mut offset) = (vec![0; rank], 0);
        // SAFETY: the type is a live memref, and there is room for one stride an axis.
        let read = || unsafe {
            sys::mlirMemRefTypeGetStridesAndOffset(raw, strides.as_mut_ptr(), &mut offset).value
                != 0
        };
        if !self.has_plain_layout(ctx)? || !crate::stack::for_data(read) {
            return Err(Error::invalid(format!(
                "the layout of {} is not strided",
                self.to_text(ctx)?
            )));
        }
        Ok((strides, offset))
    }

    /// The layout of a ranked memref, as an affine map.
    pub fn layout_map(self, ctx: &Context) -> Result<AffineMap> {
        let (raw, _) = self.as_memref(ctx)?;
        // SAFETY: the type is a live memref, and its map is of its context.
        Ok(unsafe { AffineMap::wrap(ctx.id, sys::mlirMemRefTypeGetAffineMap(raw)) })
    }
}
