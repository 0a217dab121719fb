//! Translation to SMT-LIB.

use crate::{ErrorKind, Op, Result, ffi, stack, sys};

impl Op<'_> {
    /// The script of each `smt.solver` in this op. A value with one use is written in its place if
    /// `inline_single_uses`, and each `let` is indented further if `indent_lets`.
    pub fn to_smtlib(self, inline_single_uses: bool, indent_lets: bool) -> Result<String> {
        self.check_self_contained()?;
        let failed = "the operation could not be translated to SMT-LIB";
        self.context().attempt(ErrorKind::Export, failed, || {
            let mut succeeded = false;
            let text = ffi::gather(|write, data| {
                // SAFETY: the op is live and verifies, and the callback gets the data that it expects.
                let result = stack::for_ir(|| unsafe {
                    let op = self.as_raw();
                    sys::mlirTranslateOperationToSMTLIB(
                        op,
                        write,
                        data,
                        inline_single_uses,
                        indent_lets,
                    )
                });
                succeeded = result.value != 0;
            });
            succeeded.then_some(text)
        })
    }
}
