//! Translation to LLVM IR.

use crate::{Error, ErrorKind, Op, Result, ffi, native, stack, sys};
use std::ffi::{CStr, c_char};
use std::ptr;

const FAILED: &str = "the module could not be translated to LLVM IR";

unsafe extern "C" {
    fn LLVMContextCreate() -> sys::LLVMContextRef;
    fn LLVMContextDispose(context: sys::LLVMContextRef);
    fn LLVMPrintModuleToString(module: sys::LLVMModuleRef) -> *mut c_char;
    fn LLVMDisposeMessage(message: *mut c_char);
}

impl Op<'_> {
    /// The LLVM IR, as text, of a module that is lowered to the LLVM dialect.
    pub fn to_llvm_ir(self) -> Result<String> {
        // SAFETY: the LLVM context is new, and frees the module when it is disposed of. The text is
        // copied before it is freed.
        unsafe {
            let context = LLVMContextCreate();
            let text = self.to_llvm_module(context).map(|module| {
                let message = stack::for_ir(|| LLVMPrintModuleToString(module));
                let text = CStr::from_ptr(message).to_string_lossy().into_owned();
                LLVMDisposeMessage(message);
                text
            });
            LLVMContextDispose(context);
            text
        }
    }

    /// Translates a module that is lowered to the LLVM dialect. The op is not changed, and the caller owns the result.
    ///
    /// # Safety
    /// `context` must be a live LLVM context that no other thread is using.
    pub unsafe fn to_llvm_module(self, context: sys::LLVMContextRef) -> Result<sys::LLVMModuleRef> {
        let ctx = self.context();
        if !self.is_symbol_table() || !self.is_isolated_from_above() {
            return Err(Error::new(
                ErrorKind::Export,
                format!(
                    "only a module can be translated to LLVM IR, not '{}'",
                    self.name()
                ),
            ));
        }
        self.check_self_contained()?;
        if !ctx.translations_registered.replace(true) {
            // SAFETY: the context is live, and no other thread is working in it.
            unsafe { sys::mlirRegisterAllLLVMTranslations(ctx.raw) };
        }
        ctx.load_dialect("llvm")?;
        // SAFETY: the op is live.
        let screen = || stack::for_ir(|| unsafe { native::mlirCoreScreenLlvmTypes(self.as_raw()) });
        ctx.require(ErrorKind::Export, FAILED, screen)?;
        // Translation adds blocks and rewrites attributes in its input.
        let (_holder, copy) = self.scratch_copy();
        let mut module = ptr::null_mut();
        let (complaints, diagnostics) = ctx.capture(|| {
            stack::for_ir(|| {
                ffi::gather_errors(|| {
                    // SAFETY: the copy is a live module that verifies, and the caller vouches for the LLVM context.
                    module = unsafe { sys::mlirTranslateModuleToLLVMIR(copy, context) }
                })
            })
        });
        let translated = Some(module)
            .filter(|module| !module.is_null())
            .ok_or_else(|| {
                let message = format!("{FAILED}\n{complaints}");
                Error::new(ErrorKind::Export, message.trim_end())
            });
        ctx.conclude(translated, diagnostics)
    }
}
