//! Reading a compiled GPU module. It is made from text, which checks it.

use crate::{Attribute, Context, Error, Result, ffi, sys};

/// The parts of a `#gpu.object`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuObject<'c> {
    /// The device that it was compiled for.
    pub target: Attribute,
    /// The value of its `CompilationTarget`.
    pub format: u32,
    /// The code.
    pub object: &'c [u8],
    /// A dictionary of options for loading it.
    pub properties: Option<Attribute>,
    /// The table of its kernels.
    pub kernels: Option<Attribute>,
}

impl Attribute {
    /// The parts of a `#gpu.object`.
    pub fn gpu_object_parts(self, ctx: &Context) -> Result<GpuObject<'_>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the attribute is live.
        if !unsafe { sys::mlirAttributeIsAGPUObjectAttr(raw) } {
            let text = self.to_text(ctx)?;
            return Err(Error::invalid(format!("{text} is not a GPU object")));
        }
        // SAFETY: it is a live object, whose bytes last as long as the context.
        Ok(unsafe {
            GpuObject {
                target: Self::wrap(ctx.id, sys::mlirGPUObjectAttrGetTarget(raw)),
                format: sys::mlirGPUObjectAttrGetFormat(raw),
                object: ffi::bytes(sys::mlirGPUObjectAttrGetObject(raw)),
                properties: Self::nullable(ctx.id, sys::mlirGPUObjectAttrGetProperties(raw)),
                kernels: Self::nullable(ctx.id, sys::mlirGPUObjectAttrGetKernels(raw)),
            }
        })
    }
}
