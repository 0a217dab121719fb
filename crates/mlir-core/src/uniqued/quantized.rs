//! Reading the types of the `quant` dialect. They are made from text, which checks them.

use crate::{Attribute, Context, Error, Result, Type, sys};

/// The parts of a type of the `quant` dialect.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quantized {
    /// The type of the stored numbers. A calibrated type has none yet.
    pub storage: Option<Type>,
    /// Whether they are signed.
    pub signed: bool,
    /// The least and the greatest of them.
    pub range: (i64, i64),
    /// The type that they stand for, which `!quant.any` may leave out.
    pub expressed: Option<Type>,
    /// How the one becomes the other.
    pub scheme: Quantization,
}

/// How stored numbers stand for real ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Quantization {
    /// Not decided yet.
    Any,
    /// A scale and a zero point.
    Uniform(f64, i64),
    /// A dimension, with the scale and the zero point of each index along it.
    PerAxis(i32, Vec<(f64, i64)>),
    /// Dimensions with their block sizes, then the dense scales and zero points of the blocks.
    SubChannel(Vec<(i32, i64)>, Attribute, Attribute),
    /// The least and the greatest real number that was seen.
    Calibrated(f64, f64),
}

impl Type {
    /// The parts of a quantized type.
    pub fn quantized_parts(self, ctx: &Context) -> Result<Quantized> {
        let ty = self.as_raw(ctx)?;
        // SAFETY: the type is live.
        if !unsafe { sys::mlirTypeIsAQuantizedType(ty) } {
            let text = self.to_text(ctx)?;
            return Err(Error::invalid(format!("{text} is not a quantized type")));
        }
        // SAFETY: the type is live and quantized.
        Ok(unsafe {
            Quantized {
                storage: Self::nullable(ctx.id, sys::mlirQuantizedTypeGetStorageType(ty)),
                signed: sys::mlirQuantizedTypeIsSigned(ty),
                range: (
                    sys::mlirQuantizedTypeGetStorageTypeMin(ty),
                    sys::mlirQuantizedTypeGetStorageTypeMax(ty),
                ),
                expressed: Self::nullable(ctx.id, sys::mlirQuantizedTypeGetExpressedType(ty)),
                scheme: scheme(ctx, ty),
            }
        })
    }
}

/// # Safety
/// The type must be live, and of this context.
unsafe fn scheme(ctx: &Context, ty: sys::MlirType) -> Quantization {
    use sys::*;
    // SAFETY: each getter is used only on the kind that it reads, with an index in range.
    unsafe {
        if mlirTypeIsAUniformQuantizedType(ty) {
            let zero = mlirUniformQuantizedTypeGetZeroPoint(ty);
            Quantization::Uniform(mlirUniformQuantizedTypeGetScale(ty), zero)
        } else if mlirTypeIsAUniformQuantizedPerAxisType(ty) {
            let pairs = (0..mlirUniformQuantizedPerAxisTypeGetNumDims(ty)).map(|at| {
                let zero = mlirUniformQuantizedPerAxisTypeGetZeroPoint(ty, at);
                (mlirUniformQuantizedPerAxisTypeGetScale(ty, at), zero)
            });
            let dimension = mlirUniformQuantizedPerAxisTypeGetQuantizedDimension(ty);
            Quantization::PerAxis(dimension, pairs.collect())
        } else if mlirTypeIsAUniformQuantizedSubChannelType(ty) {
            let blocks = (0..mlirUniformQuantizedSubChannelTypeGetNumBlockSizes(ty)).map(|at| {
                let dimension = mlirUniformQuantizedSubChannelTypeGetQuantizedDimension(ty, at);
                (
                    dimension,
                    mlirUniformQuantizedSubChannelTypeGetBlockSize(ty, at),
                )
            });
            Quantization::SubChannel(
                blocks.collect(),
                Attribute::wrap(ctx.id, mlirUniformQuantizedSubChannelTypeGetScales(ty)),
                Attribute::wrap(ctx.id, mlirUniformQuantizedSubChannelTypeGetZeroPoints(ty)),
            )
        } else if mlirTypeIsACalibratedQuantizedType(ty) {
            let least = mlirCalibratedQuantizedTypeGetMin(ty);
            Quantization::Calibrated(least, mlirCalibratedQuantizedTypeGetMax(ty))
        } else {
            Quantization::Any
        }
    }
}
