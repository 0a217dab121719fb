//! What the loops of a linalg op are for.

use crate::{AffineMap, Attribute, Context, Error, Op, Result, sys};

/// The positions of a contraction's loops, by role.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContractionLoops {
    /// Loops that index both inputs and the output.
    pub batch: Vec<i64>,
    /// Loops that index the first input and the output.
    pub m: Vec<i64>,
    /// Loops that index the second input and the output.
    pub n: Vec<i64>,
    /// Loops that are reduced.
    pub k: Vec<i64>,
}

/// The positions of a convolution's loops, by role, and its strides and dilations.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvolutionLoops {
    /// Loops that index the image and the output, but not the filter.
    pub batch: Vec<i64>,
    /// Loops over the output's positions.
    pub output_image: Vec<i64>,
    /// Loops that index the filter and the output, but not the image.
    pub output_channel: Vec<i64>,
    /// Loops over the filter's window.
    pub filter_loop: Vec<i64>,
    /// Loops that index the image and the filter, and are reduced.
    pub input_channel: Vec<i64>,
    /// Loops that index all three.
    pub depth: Vec<i64>,
    /// The stride for each of `output_image`.
    pub strides: Vec<i64>,
    /// The dilation for each of `filter_loop`.
    pub dilations: Vec<i64>,
}

/// # Safety
/// Each must be null, or a live attribute of this context.
unsafe fn lists<const N: usize>(
    ctx: &Context,
    raw: [sys::MlirAttribute; N],
) -> Result<Option<[Vec<i64>; N]>> {
    let mut lists = [const { Vec::new() }; N];
    for (list, raw) in lists.iter_mut().zip(raw) {
        // SAFETY: the caller's promise.
        let Some(attribute) = (unsafe { Attribute::nullable(ctx.id, raw) }) else {
            return Ok(None);
        };
        *list = attribute.to_i64s(ctx)?;
    }
    Ok(Some(lists))
}

impl ContractionLoops {
    /// The loops of a contraction with these three indexing maps, if they describe one.
    pub fn of_maps(ctx: &Context, maps: &[AffineMap]) -> Result<Option<Self>> {
        let &[lhs, rhs, out] = maps else {
            return Ok(None);
        };
        let loops = out.dim_count(ctx)?;
        if lhs.dim_count(ctx)? != loops || rhs.dim_count(ctx)? != loops {
            return Err(Error::invalid(
                "the indexing maps must have the same number of dimensions",
            ));
        }
        let raw = [lhs.as_raw(ctx)?, rhs.as_raw(ctx)?, out.as_raw(ctx)?];
        // SAFETY: these are three live maps over the same loops.
        unsafe {
            Self::read(
                ctx,
                sys::mlirLinalgInferContractionDimensionsFromMaps(raw.as_ptr(), raw.len()),
            )
        }
    }

    /// # Safety
    /// As for `lists`.
    unsafe fn read(
        ctx: &Context,
        raw: sys::MlirLinalgContractionDimensions,
    ) -> Result<Option<Self>> {
        // SAFETY: the caller's promise.
        let lists = unsafe { lists(ctx, [raw.batch, raw.m, raw.n, raw.k])? };
        Ok(lists.map(|[batch, m, n, k]| Self { batch, m, n, k }))
    }
}

impl Op<'_> {
    /// The indexing maps of a structured linalg op, named or generic, as an array. It must verify.
    pub fn linalg_indexing_maps(self) -> Result<Option<Attribute>> {
        if !self.name().starts_with("linalg.") {
            return Ok(None);
        }
        self.verify()?;
        // SAFETY: the op verifies. The result is null if it is not a structured op.
        Ok(unsafe {
            Attribute::nullable(
                self.context().id,
                sys::mlirLinalgGetIndexingMapsAttribute(self.as_raw()),
            )
        })
    }

    /// Whether this is a linalg op that multiplies and accumulates, as `linalg.matmul` does.
    pub fn is_linalg_contraction(self) -> Result<bool> {
        // SAFETY: it is a structured op that verifies.
        Ok(self.linalg_indexing_maps()?.is_some()
            && unsafe { sys::mlirLinalgIsAContractionOp(self.as_raw()) })
    }

    /// Whether this is a linalg op that slides a window, as convolutions and poolings do.
    pub fn is_linalg_convolution(self) -> Result<bool> {
        // SAFETY: it is a structured op that verifies.
        Ok(self.linalg_indexing_maps()?.is_some()
            && unsafe { sys::mlirLinalgIsAConvolutionOp(self.as_raw()) })
    }

    /// The loops of a linalg op with two inputs and an output, read as a contraction's.
    pub fn contraction_loops(self) -> Result<Option<ContractionLoops>> {
        if self.linalg_indexing_maps()?.is_none() {
            return Ok(None);
        }
        // SAFETY: it is a structured op that verifies.
        unsafe {
            ContractionLoops::read(
                self.context(),
                sys::mlirLinalgInferContractionDimensions(self.as_raw()),
            )
        }
    }

    /// The loops of a linalg op with two inputs and an output, read as a convolution's.
    pub fn convolution_loops(self) -> Result<Option<ConvolutionLoops>> {
        if self.linalg_indexing_maps()?.is_none() {
            return Ok(None);
        }
        // SAFETY: it is a structured op that verifies.
        let found = unsafe {
            let raw = sys::mlirLinalgInferConvolutionDimensions(self.as_raw());
            let loops = [
                raw.batch,
                raw.outputImage,
                raw.outputChannel,
                raw.filterLoop,
                raw.inputChannel,
                raw.depth,
                raw.strides,
                raw.dilations,
            ];
            lists(self.context(), loops)?
        };
        Ok(found.map(
            |[
                batch,
                output_image,
                output_channel,
                filter_loop,
                input_channel,
                depth,
                strides,
                dilations,
            ]| {
                ConvolutionLoops {
                    batch,
                    output_image,
                    output_channel,
                    filter_loop,
                    input_channel,
                    depth,
                    strides,
                    dilations,
                }
            },
        ))
    }
}
