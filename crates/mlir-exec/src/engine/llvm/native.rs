//! The primitives in `native/llvm.cpp`.

use std::ffi::{CStr, c_char, c_void};

use llvm_sys::error::LLVMErrorRef;
use llvm_sys::prelude::LLVMValueRef;

unsafe extern "C" {
    fn mlirExecRecover(
        work: unsafe extern "C" fn(*mut c_void),
        job: *mut c_void,
        reason: *mut c_char,
        room: usize,
    ) -> bool;

    /// Whether the constraints of an inline assembly value fit its type.
    pub fn mlirExecVerifyInlineAsm(code: LLVMValueRef) -> LLVMErrorRef;

    /// Runs a library's `__mlir_execution_engine_init`, and calls `define` with each symbol that it exports.
    pub fn mlirExecRunLoadHook(
        hook: *const c_void,
        define: unsafe extern "C" fn(
            table: *mut c_void,
            name: *const u8,
            length: usize,
            address: usize,
        ),
        table: *mut c_void,
    );
}

/// Runs `work`, and returns the reason of a fatal error with which LLVM would have ended the process.
///
/// # Safety
/// `work` only calls LLVM and holds nothing that needs dropping, since a fatal error jumps out of it.
/// After one, nothing that it worked on may be used or freed.
pub(super) unsafe fn recovering<F: FnMut()>(mut work: F) -> Result<(), String> {
    unsafe extern "C" fn run<F: FnMut()>(work: *mut c_void) {
        // SAFETY: this is the closure below, which is borrowed for the call.
        unsafe { (*work.cast::<F>())() }
    }
    let mut reason = [0_u8; 1024];
    // SAFETY: the buffer has that much room, and the caller vouches for the jump.
    if unsafe {
        mlirExecRecover(
            run::<F>,
            (&raw mut work).cast(),
            reason.as_mut_ptr().cast(),
            reason.len(),
        )
    } {
        return Ok(());
    }
    Err(CStr::from_bytes_until_nul(&reason)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned())
}
