//! The primitives in `native/llvm.cpp`.

use std::ffi::{CStr, c_char, c_void};

use llvm_sys::error::LLVMErrorRef;
use llvm_sys::prelude::{LLVMMemoryBufferRef, LLVMModuleRef, LLVMValueRef};
use llvm_sys::target_machine::LLVMTargetMachineRef;

/// What a link asks and tells. Each function gets `host` first.
#[repr(C)]
pub(super) struct LinkHooks {
    pub host: *mut c_void,
    /// Finds the address of a name, and says whether the link can go on.
    pub resolve: unsafe extern "C" fn(*mut c_void, *const u8, usize, bool, &mut usize) -> bool,
    /// Notes the address of a name that the object exports.
    pub define: unsafe extern "C" fn(*mut c_void, *const u8, usize, usize),
    /// Notes the address and the length of memory that the code may write.
    pub writable: unsafe extern "C" fn(*mut c_void, usize, usize),
    /// Notes the name, the address and the length of a function, if perf is to be told.
    pub function: unsafe extern "C" fn(*mut c_void, *const u8, usize, usize, usize),
    pub tells_debugger: bool,
    pub tells_perf: bool,
}

unsafe extern "C" {
    /// Maps an object file into this process. `linked` stands for it until [`mlirExecUnlink`].
    pub(super) fn mlirExecLink(
        object: *const u8,
        length: usize,
        hooks: &LinkHooks,
        linked: &mut *mut c_void,
    ) -> LLVMErrorRef;

    pub(super) fn mlirExecUnlink(linked: *mut c_void);

    fn mlirExecRecover(
        work: unsafe extern "C" fn(*mut c_void),
        job: *mut c_void,
        reason: *mut c_char,
        room: usize,
    ) -> bool;

    /// Generates code, without the passes whose names `unwanted` lists with spaces between them.
    /// Gives null if the machine cannot write that format.
    pub(super) fn mlirExecEmit(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        as_text: bool,
        unwanted: *const c_char,
    ) -> LLVMMemoryBufferRef;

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
