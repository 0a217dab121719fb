//! The Rust types that dense elements convert to and from, and how elements are stored.

use crate::{Context, Error, FloatKind, Result, Signedness, Type, TypeKind};
use half::{bf16, f16};
use num_complex::Complex;
use sealed::Sealed;

/// A Rust type that matches MLIR element types: `bool`, the integers, `f16`, `bf16`, `f32`, `f64`
/// and `Complex` of those. A signless integer type matches both Rust types of its width, and `index`
/// those of 64 bits.
///
/// It is sealed: no other type can implement it.
pub trait DenseElement: Copy + Sealed {}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
        #[doc(hidden)]
        fn matches(ctx: &crate::Context, kind: &crate::TypeKind) -> bool;
    }
}

macro_rules! elements {
    ($($rust:ty => $kind:pat,)*) => {$(
        impl DenseElement for $rust {}

        impl Sealed for $rust {
            fn matches(_: &Context, kind: &TypeKind) -> bool {
                matches!(kind, $kind)
            }
        }
    )*};
}

macro_rules! integer {
    ($width:literal, $sign:ident) => {
        TypeKind::Integer {
            width: $width,
            signedness: Signedness::Signless | Signedness::$sign,
        }
    };
}

elements! {
    bool => TypeKind::Integer { width: 1, .. },
    i8 => integer!(8, Signed),
    i16 => integer!(16, Signed),
    i32 => integer!(32, Signed),
    i64 => integer!(64, Signed) | TypeKind::Index,
    i128 => integer!(128, Signed),
    u8 => integer!(8, Unsigned),
    u16 => integer!(16, Unsigned),
    u32 => integer!(32, Unsigned),
    u64 => integer!(64, Unsigned) | TypeKind::Index,
    u128 => integer!(128, Unsigned),
    f16 => TypeKind::Float(FloatKind::F16),
    bf16 => TypeKind::Float(FloatKind::BF16),
    f32 => TypeKind::Float(FloatKind::F32),
    f64 => TypeKind::Float(FloatKind::F64),
}

impl<T: DenseElement> DenseElement for Complex<T> where Self: Sealed {}

impl<T: Sealed + bytemuck::Pod> Sealed for Complex<T> {
    fn matches(ctx: &Context, kind: &TypeKind) -> bool {
        matches!(kind, TypeKind::Complex(part) if part.kind(ctx).is_ok_and(|part| T::matches(ctx, &part)))
    }
}

/// A type that elements can have: ranked, static, and with a count that fits.
pub(super) struct Shape {
    pub element: Type,
    pub count: usize,
    pub scalable: bool,
}

/// How one element is stored: as `parts` numbers of `width` bits, each in whole bytes.
#[derive(Clone, Copy)]
pub(super) struct Storage {
    pub width: usize,
    pub parts: usize,
}

impl Storage {
    pub fn part_size(self) -> usize {
        self.width.div_ceil(8)
    }

    pub fn size(self) -> usize {
        self.parts * self.part_size()
    }
}

impl Shape {
    pub fn of(ctx: &Context, ty: Type) -> Result<Self> {
        ctx.check_parts([ty])?;
        let refuse = |why: &str| {
            Error::invalid(format!(
                "elements cannot have the type {}: {why}",
                ty.to_text(ctx).unwrap_or_default()
            ))
        };
        let (shape, element, scalable) = match ty.kind(ctx)? {
            TypeKind::Tensor { shape, element, .. } | TypeKind::MemRef { shape, element, .. } => {
                (shape, element, false)
            }
            TypeKind::Vector {
                shape,
                element,
                scalable,
            } => (shape, element, scalable.contains(&true)),
            _ => return Err(refuse("it is not a ranked tensor, memref or vector")),
        };
        if shape.contains(&Type::DYNAMIC) {
            return Err(refuse("its shape is not static"));
        }
        let count = shape
            .iter()
            .try_fold(1_i64, |count, &size| count.checked_mul(size))
            .ok_or_else(|| refuse("it is too large"))?;
        Ok(Self {
            element,
            count: count as usize,
            scalable,
        })
    }

    pub fn storage(&self, ctx: &Context) -> Result<Storage> {
        let (part, parts) = match self.element.kind(ctx)? {
            TypeKind::Complex(part) => (part.kind(ctx)?, 2),
            kind => (kind, 1),
        };
        match part {
            TypeKind::Integer { width, .. } if width as usize >= parts => Ok(Storage {
                width: width as usize,
                parts,
            }),
            TypeKind::Index => Ok(Storage { width: 64, parts }),
            TypeKind::Float(kind) => Ok(Storage {
                width: kind.width() as usize,
                parts,
            }),
            _ => Err(Error::invalid(format!(
                "elements of type {} are not stored as bytes",
                self.element.to_text(ctx)?
            ))),
        }
    }

    pub fn check_matches<T: DenseElement>(&self, ctx: &Context) -> Result<()> {
        if !T::matches(ctx, &self.element.kind(ctx)?) {
            let (rust, mlir) = (std::any::type_name::<T>(), self.element.to_text(ctx)?);
            return Err(Error::invalid(format!(
                "the Rust type {rust} does not match the element type {mlir}"
            )));
        }
        Ok(())
    }

    /// One value stands for all.
    pub fn check_count(&self, given: usize) -> Result<()> {
        match given {
            1 => Ok(()),
            _ if self.scalable => Err(Error::invalid(
                "a scalable vector's elements must be given as one value",
            )),
            _ if given == self.count => Ok(()),
            _ => Err(Error::invalid(format!(
                "the type has {} elements, but {given} were given",
                self.count
            ))),
        }
    }
}
