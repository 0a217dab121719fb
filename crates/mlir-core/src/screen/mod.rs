//! What MLIR's verifiers take for granted, checked before they run.

mod devices;
mod directives;
pub(crate) mod inputs;
mod operands;
mod ops;
pub(crate) mod transform;

use crate::ffi::{self, string_ref};
use crate::{Context, Op, native, sys};
use std::ffi::c_void;

/// How much of an op to screen.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Own,
    Nested,
}

unsafe extern "C" fn inspect(raw: sys::MlirOperation, ctx: *mut c_void) -> bool {
    // SAFETY: `ctx` is what was passed with this callback, and the op is a live one of its.
    unsafe {
        let op = Op::new(*ctx.cast::<&Context>(), raw);
        let flaw = operands::flaw_of(op).or_else(|| ops::flaw_of(op));
        flaw.inspect(|flaw| native::mlirCoreComplain(raw, string_ref(flaw)))
            .is_none()
    }
}

impl Op<'_> {
    /// Whether a verifier can be run on this op. If not, a diagnostic says why.
    pub(crate) fn screen(self, extent: Extent) -> bool {
        let (deep, mut ctx) = (extent == Extent::Nested, self.context());
        // SAFETY: the op is live, no other thread is working in its context, and the callback gets
        // the data that it expects.
        unsafe {
            native::mlirCoreScreen(
                self.as_raw(),
                deep,
                inspect,
                ffi::data(&mut ctx),
                transform::admits,
            )
        }
    }
}
