//! Values that MLIR uniques and keeps for as long as their context lives.
//!
//! Each is an address and its context's id. The address is used only once that id has matched a
//! live context, so a value that outlives its context is merely foreign to every other.

/// Defines a uniqued value's struct, its conversions and its text.
macro_rules! uniqued {
    ($(#[$doc:meta])* $name:ident, $what:literal, $raw:ident, $context:ident, $print:ident $(, $largest_data:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name {
            address: usize,
            context: $crate::ContextId,
        }

        impl $name {
            /// # Safety
            /// The handle must be live, and of that context.
            #[inline]
            pub(crate) unsafe fn wrap(context: $crate::ContextId, raw: $crate::sys::$raw) -> Self {
                Self { address: raw.ptr.expose_provenance(), context }
            }

            /// # Safety
            /// As for `wrap`, unless the handle is null.
            #[inline]
            #[allow(dead_code, reason = "some kinds of value are never optional")]
            pub(crate) unsafe fn nullable(context: $crate::ContextId, raw: $crate::sys::$raw) -> Option<Self> {
                // SAFETY: the caller's promise.
                (!raw.ptr.is_null()).then(|| unsafe { Self::wrap(context, raw) })
            }

            /// Wraps a handle from the C API, unless it is null or of another context.
            ///
            /// # Safety
            /// The handle must be null or live.
            pub unsafe fn from_raw(ctx: &$crate::Context, raw: $crate::sys::$raw) -> $crate::Result<Self> {
                // SAFETY: the caller's promise; `owns` looks at the context only of a handle that is not null.
                unsafe {
                    ctx.owns($what, raw.ptr, || $crate::sys::$context(raw))?;
                    Ok(Self::wrap(ctx.id, raw))
                }
            }

            /// The C API's handle, valid while the context lives.
            #[inline]
            pub fn as_raw(self, ctx: &$crate::Context) -> $crate::Result<$crate::sys::$raw> {
                if self.context != ctx.id {
                    return Err($crate::Error::foreign($what));
                }
                Ok($crate::sys::$raw { ptr: std::ptr::with_exposed_provenance(self.address) })
            }

            /// The context that this belongs to.
            pub fn context_id(self) -> $crate::ContextId {
                self.context
            }

            /// The text that MLIR prints for this.
            pub fn to_text(self, ctx: &$crate::Context) -> $crate::Result<String> {
                let raw = self.as_raw(ctx)?;
                // SAFETY: the handle is live.
                let text = $crate::stack::for_data(|| unsafe {
                    let headroom = 0 $(+ $crate::memory::PRINTED_BYTE * $crate::native::$largest_data(raw))?;
                    $crate::memory::gather(headroom, |write, data| $crate::sys::$print(raw, write, data))
                });
                text.map($crate::ffi::into_text)
            }
        }
    };
}

mod affine_expr;
mod affine_map;
mod attribute;
pub(crate) mod attribute_kind;
mod dense;
mod dense_element;
pub(crate) mod depth;
mod gpu_object;
mod integer_set;
mod llvm_struct;
mod location;
mod number;
mod quantized;
mod resource;
mod sparse_encoding;
mod ty;
mod type_kind;

pub use affine_expr::{AffineExpr, AffineExprKind, AffineOperator};
pub use affine_map::AffineMap;
pub use attribute::Attribute;
pub use attribute_kind::{AttributeKind, DenseArray};
pub use dense::DenseElements;
pub use dense_element::DenseElement;
pub use gpu_object::GpuObject;
pub use integer_set::{AffineConstraint, IntegerSet};
pub use llvm_struct::LlvmStruct;
pub use location::{Location, LocationKind};
pub use quantized::{Quantization, Quantized};
pub use sparse_encoding::SparseEncoding;
pub use ty::Type;
pub use type_kind::{FloatKind, Signedness, TypeKind};

use crate::{Error, Result, sys};

/// Names a class of types or attributes, such as all integer types. It is the same in every context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(usize);

impl TypeId {
    /// Wraps a handle from the C API. It is only ever compared.
    pub fn from_raw(raw: sys::MlirTypeID) -> Self {
        Self(raw.ptr.expose_provenance())
    }

    /// The C API's handle.
    pub fn as_raw(self) -> sys::MlirTypeID {
        sys::MlirTypeID {
            ptr: std::ptr::with_exposed_provenance(self.0),
        }
    }
}

fn check_namespace(dialect: &str) -> Result<()> {
    let starts_well = dialect.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well
        || !dialect
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
    {
        return Err(Error::invalid(format!(
            "'{dialect}' is not a valid dialect namespace"
        )));
    }
    Ok(())
}

/// Runs one of the C API's parsers for a type or an attribute, which read one byte past their text.
fn parse_with<T>(
    ctx: &crate::Context,
    what: &str,
    text: &str,
    parse: impl FnOnce(sys::MlirStringRef) -> Option<T>,
) -> Result<T> {
    crate::check_memory(text.len())?;
    let terminated = [text.as_bytes(), &[0]].concat();
    let text = &terminated[..text.len()];
    let summary = format!("the {what} could not be parsed");
    crate::text::nesting::with_room_for(text, || {
        ctx.attempt(crate::ErrorKind::Parse, &summary, || {
            parse(crate::ffi::string_ref(text))
        })
        .map_err(|error| crate::text::nesting::explain(error, text))
    })?
}
