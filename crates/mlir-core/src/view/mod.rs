//! Views: checked once, then read with plain C calls for as long as they borrow the context.
//!
//! Every view's handle is live, because erasing needs `&mut Context`. Every block is in an op.

/// Defines a view's struct, constructors and identity.
macro_rules! view {
    ($(#[$doc:meta])* $name:ident, $raw:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'c> {
            ctx: &'c $crate::Context,
            raw: $crate::sys::$raw,
        }

        impl<'c> $name<'c> {
            /// # Safety
            /// The handle must be live, of this context, and in a tree that the context owns.
            #[inline]
            pub(crate) unsafe fn new(ctx: &'c $crate::Context, raw: $crate::sys::$raw) -> Self {
                Self { ctx, raw }
            }

            /// The context that owns this.
            #[inline]
            pub fn context(self) -> &'c $crate::Context {
                self.ctx
            }

            /// The C API's handle, valid until the next edit.
            #[inline]
            pub fn as_raw(self) -> $crate::sys::$raw {
                self.raw
            }
        }

        impl PartialEq for $name<'_> {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.raw.ptr == other.raw.ptr
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.raw.ptr.hash(state);
            }
        }

        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.raw.ptr).finish()
            }
        }
    };
}

/// Defines the count, the checked getter and the iterator of a list that the C API indexes.
macro_rules! indexed {
    ($what:literal, $item:ident, $count:ident = $c_count:ident, $one:ident = $c_one:ident, $all:ident) => {
        #[doc = concat!("How many ", $what, "s there are.")]
        #[inline]
        pub fn $count(self) -> usize {
            // SAFETY: a view's handle is live.
            unsafe { $crate::sys::$c_count(self.raw) as usize }
        }

        #[doc = concat!("The ", $what, " at an index.")]
        #[inline]
        pub fn $one(self, index: usize) -> $crate::Result<$item<'c>> {
            let index = $crate::error::in_range($what, index, self.$count())?;
            // SAFETY: a view's handle is live, and the index is in range.
            Ok(unsafe { $item::new(self.ctx, $crate::sys::$c_one(self.raw, index)) })
        }

        #[doc = concat!("The ", $what, "s, in order.")]
        #[inline]
        pub fn $all(
            self,
        ) -> impl ExactSizeIterator<Item = $item<'c>> + DoubleEndedIterator + Clone + use<'c> {
            // SAFETY: a view's handle is live, and the index is in range.
            (0..self.$count()).map(move |index| unsafe {
                $item::new(self.ctx, $crate::sys::$c_one(self.raw, index as isize))
            })
        }
    };
}

mod block;
mod boundary;
mod linalg;
mod op;
mod region;
mod symbols;
mod value;
mod verify;

pub use block::Block;
pub use linalg::{ContractionLoops, ConvolutionLoops};
pub use op::Op;
pub use region::Region;
pub use symbols::SymbolTable;
pub use value::{Use, Value, ValueOwner};
pub(crate) use verify::Scratch;
