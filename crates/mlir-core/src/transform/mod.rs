//! Passes, rewrites and whatever else hands IR to native code to transform or translate.

mod anchors;
mod closure_pass;
pub mod convert;
mod greedy;
mod interpreter;
mod irdl;
mod llvm_export;
mod passes;
mod patterns;
mod pdl;
mod pipeline;
mod smt_export;

pub use greedy::{GreedyOptions, RegionSimplification, Strictness};
pub use interpreter::TransformOptions;
pub use passes::{IrPrinting, PassManager, PassReport};
pub use patterns::Patterns;
pub use pdl::{PdlFunctions, PdlValue};

use crate::{Context, ErrorKind, OpId, Result, native, sys};

impl Context {
    /// Checks that native code may transform an isolated op, and makes the ids inside it stale.
    fn hand_over(&mut self, op: OpId) -> Result<sys::MlirOperation> {
        let view = self.op(op)?;
        if !view.is_isolated_from_above() {
            let message = format!(
                "cannot run passes or the greedy driver on '{}', which is not isolated from above",
                view.name()
            );
            return Err(self.error_at(
                ErrorKind::Pass,
                "the operation cannot anchor a run",
                view.location(),
                &message,
            ));
        }
        self.check_can_run_on(view)?;
        view.check_sound_tree()?;
        let raw = view.as_raw();
        self.invalidate_inside(op)?;
        if self.scopes.is_empty() {
            self.reset_hooks();
        }
        Ok(raw)
    }

    /// Call after native code may have left an op unsound: it can null operands, which views trust.
    fn take_back(&mut self, op: OpId) -> Result<()> {
        // SAFETY: the op is live. This only adds ops and uses inside it.
        unsafe { native::mlirCoreFillDroppedUses(self.op(op)?.as_raw()) };
        Ok(())
    }
}
