//! Dense resources: elements that stay in the caller's buffer.

use super::dense_element::Shape;
use crate::ffi::string_ref;
use crate::{Attribute, Context, DenseElement, Error, Result, Type, sys};
use std::ptr;
use std::sync::Arc;

/// Bytecode pads to a resource's alignment, and is read back from a buffer that has this one.
const MAX_RECORDED_ALIGNMENT: usize = 4096;

impl Attribute {
    /// Elements that are read from `buffer` in place. [`Attribute::kind`] reads them back.
    ///
    /// The context keeps the buffer, and drops it once, when and where it is itself dropped. A buffer
    /// that is refused is dropped at once. It may be longer than the type needs. If the name is
    /// taken, a number is added to it.
    pub fn dense_resource<T: DenseElement>(
        ctx: &Context,
        ty: Type,
        name: &str,
        buffer: impl AsRef<[T]> + Send + Sync + 'static,
    ) -> Result<Self> {
        Shape::of(ctx, ty)?.check_matches::<T>(ctx)?;
        Self::borrow_buffer(ctx, ty, name, 1, buffer, |buffer| {
            bytemuck::cast_slice(buffer.as_ref())
        })
    }

    /// As [`Attribute::dense_resource`], with elements laid out as for [`Attribute::dense_from_bytes`].
    ///
    /// The bytes must be aligned for the element type, and to `alignment` if that is given.
    pub fn dense_resource_from_bytes(
        ctx: &Context,
        ty: Type,
        name: &str,
        buffer: impl AsRef<[u8]> + Send + Sync + 'static,
        alignment: Option<usize>,
    ) -> Result<Self> {
        Self::borrow_buffer(ctx, ty, name, alignment.unwrap_or(1), buffer, |buffer| {
            buffer.as_ref()
        })
    }

    fn borrow_buffer<B: Send + Sync + 'static>(
        ctx: &Context,
        ty: Type,
        name: &str,
        alignment: usize,
        buffer: B,
        bytes: impl FnOnce(&B) -> &[u8],
    ) -> Result<Self> {
        let shape = Shape::of(ctx, ty)?;
        let storage = shape.storage(ctx)?;
        if name.is_empty() || !alignment.is_power_of_two() {
            return Err(Error::invalid(
                "a resource needs a name, and an alignment that is a power of two",
            ));
        }
        let alignment = alignment.max(1 << storage.part_size().trailing_zeros().min(3));
        // Unlike a box, a shared pointer can move while pointers into it are held.
        let buffer = Arc::new(buffer);
        let bytes = bytes(&buffer);
        let needed = shape.count.saturating_mul(storage.size());
        if bytes.len() < needed {
            return Err(Error::invalid(format!(
                "{} needs {needed} bytes, but the buffer has {}",
                ty.to_text(ctx)?,
                bytes.len()
            )));
        }
        let data = if needed == 0 {
            ptr::without_provenance(alignment)
        } else {
            bytes.as_ptr()
        };
        if !data.addr().is_multiple_of(alignment) {
            return Err(Error::invalid(format!(
                "the buffer for {} is not aligned to {alignment} bytes",
                ty.to_text(ctx)?
            )));
        }
        let (ty, name) = (ty.as_raw(ctx)?, string_ref(name));
        ctx.buffers.borrow_mut().push(Box::new(Arc::clone(&buffer)));
        // SAFETY: the type is live and shaped. The bytes are marked immutable, and stay where they
        // are, untouched, until the MLIR context is gone.
        Ok(unsafe {
            let data = data.cast_mut().cast();
            Self::wrap(
                ctx.id,
                sys::mlirUnmanagedDenseResourceElementsAttrGet(
                    ty,
                    name,
                    data,
                    needed,
                    alignment.min(MAX_RECORDED_ALIGNMENT),
                    false,
                    None,
                    ptr::null_mut(),
                ),
            )
        })
    }
}
