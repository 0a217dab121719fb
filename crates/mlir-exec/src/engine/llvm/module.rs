//! An LLVM module with a context of its own.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMAttributeIndex, LLVMDiagnosticSeverity, LLVMLinkage,
    LLVMTypeKind,
};
use mlir_core::Op;

use super::{LoweredType, c_name, chain, native, new_buffer, take_bytes, take_error, take_message};
use crate::{Error, Result};

pub(crate) struct Module {
    pub(super) context: LLVMContextRef,
    pub(super) raw: LLVMModuleRef,
    /// Without a handler, LLVM prints an error and ends the process.
    errors: Box<RefCell<Vec<String>>>,
    /// After a fatal error, the context is in no state to be freed.
    is_wrecked: Cell<bool>,
}

extern "C" fn collect_diagnostic(diagnostic: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the list that the module registered.
    unsafe {
        if matches!(
            LLVMGetDiagInfoSeverity(diagnostic),
            LLVMDiagnosticSeverity::LLVMDSError
        ) {
            (*errors.cast::<RefCell<Vec<String>>>())
                .borrow_mut()
                .push(take_message(LLVMGetDiagInfoDescription(diagnostic)));
        }
    }
}

impl Module {
    /// A context that has no module yet.
    fn empty() -> Self {
        let errors = Box::<RefCell<Vec<String>>>::default();
        // SAFETY: the list is boxed, and outlives the context.
        let context = unsafe {
            let context = LLVMContextCreate();
            LLVMContextSetDiagnosticHandler(
                context,
                Some(collect_diagnostic),
                std::ptr::from_ref(&*errors).cast_mut().cast(),
            );
            context
        };
        Self {
            context,
            raw: null_mut(),
            errors,
            is_wrecked: Cell::new(false),
        }
    }

    /// Translates a module in the LLVM dialect.
    pub fn translate(op: Op<'_>) -> Result<Self> {
        let mut module = Self::empty();
        // SAFETY: the context is live, and takes ownership of the module.
        module.raw = unsafe { op.to_llvm_module(module.context.cast()) }?.cast();
        // SAFETY: the module is live. A file name would become a symbol without a section.
        unsafe { LLVMSetSourceFileName(module.raw, c"".as_ptr(), 0) };
        Ok(module)
    }

    /// Reads text or bitcode.
    pub fn read(source: &[u8]) -> Result<Self> {
        let mut module = Self::empty();
        module.raw = module.parse(source)?;
        Ok(module)
    }

    /// Reads text or bitcode into a new module that the context owns.
    fn parse(&self, source: &[u8]) -> Result<LLVMModuleRef> {
        let (buffer, mut parsed, mut message) = (new_buffer(source), null_mut(), null_mut());
        // SAFETY: the context is live, and the buffer stays ours.
        let message = unsafe {
            llvm_sys::ir_reader::LLVMParseIRInContext2(
                self.context,
                buffer,
                &mut parsed,
                &mut message,
            );
            LLVMDisposeMemoryBuffer(buffer);
            take_message(message)
        };
        if parsed.is_null() {
            Err(Error::compile(format!(
                "LLVM refused generated code: {message}"
            )))
        } else {
            Ok(parsed)
        }
    }

    /// Adds the definitions in `source`, which is LLVM IR as text or bitcode.
    pub fn append(&mut self, source: impl AsRef<[u8]>) -> Result<()> {
        let addition = self.parse(source.as_ref())?;
        // SAFETY: both modules are in one context, and the linker consumes the second.
        unsafe { llvm_sys::linker::LLVMLinkModules2(self.raw, addition) };
        self.take_errors()
    }

    /// Fails with the errors that LLVM has reported since the last time.
    pub(super) fn take_errors(&self) -> Result<()> {
        let errors = self.errors.take();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::compile(errors.join("\n")))
        }
    }

    /// Runs `work` on this module, and turns a fatal error of LLVM's into an ordinary one.
    ///
    /// # Safety
    /// `work` only calls LLVM, and the module is not used after an error.
    pub(super) unsafe fn survive(&self, work: impl FnMut()) -> Result<()> {
        // SAFETY: the caller's promise is passed on, and a wrecked module is never freed.
        unsafe { native::recovering(work) }.map_err(|reason| {
            self.is_wrecked.set(true);
            Error::compile(format!("LLVM cannot compile this: {reason}"))
        })
    }

    /// A function of the runtime that takes `parameters` of 64 bits, and returns an integer or nothing.
    pub(super) fn runtime_function(
        &self,
        name: &str,
        result_bits: Option<u32>,
        parameters: u32,
    ) -> Result<LLVMValueRef> {
        if let Some(declared) = self.function(name) {
            return Ok(declared.raw);
        }
        let name = c_name(name)?;
        // SAFETY: the module and its context are live, and there are that many types.
        unsafe {
            let result = result_bits.map_or(LLVMVoidTypeInContext(self.context), |bits| {
                LLVMIntTypeInContext(self.context, bits)
            });
            let mut types = vec![LLVMInt64TypeInContext(self.context); parameters as usize];
            Ok(LLVMAddFunction(
                self.raw,
                name.as_ptr(),
                LLVMFunctionType(result, types.as_mut_ptr(), parameters, 0),
            ))
        }
    }

    /// LLVM's verifier and code generator both trust the constraints of inline assembly.
    pub fn verify_inline_assembly(&self) -> Result<()> {
        for instruction in self.functions().into_iter().flat_map(Global::instructions) {
            // SAFETY: the instruction is live, and each question fits the answer before it.
            unsafe {
                if !LLVMIsACallInst(instruction).is_null()
                    && !LLVMIsAInlineAsm(LLVMGetCalledValue(instruction)).is_null()
                {
                    take_error(native::mlirExecVerifyInlineAsm(LLVMGetCalledValue(
                        instruction,
                    )))
                    .map_err(|reason| {
                        Error::compile(format!("inline assembly has bad constraints: {reason}"))
                    })?;
                }
            }
        }
        Ok(())
    }

    pub fn verify(&self) -> Result<()> {
        let mut message = null_mut();
        // SAFETY: the module is live, and the message is ours.
        let (broken, message) = unsafe {
            let broken = LLVMVerifyModule(
                self.raw,
                LLVMVerifierFailureAction::LLVMReturnStatusAction,
                &mut message,
            );
            (broken != 0, take_message(message))
        };
        if broken {
            Err(Error::compile(format!(
                "the LLVM IR is not valid: {}",
                message.trim_end()
            )))
        } else {
            Ok(())
        }
    }

    pub fn to_text(&self) -> String {
        // SAFETY: the module is live, and the text is ours.
        unsafe { take_message(LLVMPrintModuleToString(self.raw)) }
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the buffer is ours.
        unsafe {
            take_bytes(llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer(
                self.raw,
            ))
        }
    }

    pub fn strip_debug_info(&mut self) {
        // SAFETY: the module is live.
        unsafe { llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.raw) };
    }

    pub fn functions(&self) -> Vec<Global<'_>> {
        // SAFETY: the module is live, and this is its list of functions.
        unsafe { chain(LLVMGetFirstFunction(self.raw), LLVMGetNextFunction) }
            .into_iter()
            .map(|raw| Global { raw, module: self })
            .collect()
    }

    pub fn variables(&self) -> Vec<Global<'_>> {
        // SAFETY: the module is live, and this is its list of variables.
        unsafe { chain(LLVMGetFirstGlobal(self.raw), LLVMGetNextGlobal) }
            .into_iter()
            .map(|raw| Global { raw, module: self })
            .collect()
    }

    pub fn function(&self, name: &str) -> Option<Global<'_>> {
        let name = c_name(name).ok()?;
        // SAFETY: the module is live.
        let raw = unsafe { LLVMGetNamedFunction(self.raw, name.as_ptr()) };
        (!raw.is_null()).then_some(Global { raw, module: self })
    }

    /// Replaces `llvm.global_ctors` or `llvm.global_dtors` by a function `name` that runs its entries, if any,
    /// by rising priority or, if `reversed`, by falling.
    pub fn gather_structors(
        &mut self,
        list: &str,
        first: Option<&str>,
        name: &str,
        reversed: bool,
    ) -> Result<()> {
        let first = first.and_then(|name| self.function(name));
        let mut entries = Vec::from_iter(first.map(|function| (0, function.raw)));
        if let Some(list) = self
            .variables()
            .into_iter()
            .find(|variable| variable.name() == list)
        {
            // SAFETY: the verifier accepted the list, so it is an array of `{ i32, ptr, ptr }`.
            unsafe {
                let array = LLVMGetInitializer(list.raw);
                for index in 0..if array.is_null() {
                    0
                } else {
                    LLVMGetNumOperands(array) as u32
                } {
                    let field =
                        |field| LLVMGetAggregateElement(LLVMGetOperand(array, index), field);
                    entries.push((LLVMConstIntGetZExtValue(field(0)), field(1)));
                }
                LLVMDeleteGlobal(list.raw);
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        entries.sort_by_key(|&(priority, _)| priority);
        if reversed {
            entries.reverse();
        }
        let name = c_name(name)?;
        // SAFETY: every value is this module's, and the entries take and return nothing.
        unsafe {
            let ty = LLVMFunctionType(LLVMVoidTypeInContext(self.context), null_mut(), 0, 0);
            let block = LLVMAppendBasicBlockInContext(
                self.context,
                LLVMAddFunction(self.raw, name.as_ptr(), ty),
                c"".as_ptr(),
            );
            let builder = LLVMCreateBuilderInContext(self.context);
            LLVMPositionBuilderAtEnd(builder, block);
            for (_, function) in entries {
                LLVMBuildCall2(builder, ty, function, null_mut(), 0, c"".as_ptr());
            }
            LLVMBuildRetVoid(builder);
            LLVMDisposeBuilder(builder);
        }
        Ok(())
    }

    /// Whether any instruction works on vectors whose length is only known at run time.
    pub fn uses_scalable_vectors(&self) -> bool {
        // SAFETY: the instructions are this module's.
        let is_scalable = |value| unsafe { LLVMGetTypeKind(LLVMTypeOf(value)) } == LLVMTypeKind::LLVMScalableVectorTypeKind;
        self.functions()
            .into_iter()
            .any(|function| function.instructions().into_iter().any(is_scalable))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if !self.is_wrecked.get() {
            // SAFETY: the context is ours, and frees its modules.
            unsafe { LLVMContextDispose(self.context) }
        }
    }
}

/// A function or a variable. Whatever could delete one borrows the module mutably.
#[derive(Clone, Copy)]
pub(crate) struct Global<'m> {
    pub(super) raw: LLVMValueRef,
    module: &'m Module,
}

impl Global<'_> {
    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: the value is live, and its name has the length that LLVM reports.
        let name = unsafe {
            std::slice::from_raw_parts(LLVMGetValueName2(self.raw, &mut length).cast(), length)
        };
        String::from_utf8_lossy(name).into_owned()
    }

    pub fn rename(self, name: &str) {
        // SAFETY: the value is live.
        unsafe { LLVMSetValueName2(self.raw, name.as_ptr().cast(), name.len()) }
    }

    pub fn is_declaration(self) -> bool {
        // SAFETY: the value is a live global.
        unsafe { LLVMIsDeclaration(self.raw) != 0 }
    }

    fn linkage(self) -> LLVMLinkage {
        // SAFETY: the value is a live global.
        unsafe { LLVMGetLinkage(self.raw) }
    }

    pub fn is_local(self) -> bool {
        matches!(
            self.linkage(),
            LLVMLinkage::LLVMInternalLinkage | LLVMLinkage::LLVMPrivateLinkage
        )
    }

    /// Hides a definition, so that LLVM may inline it and drop it.
    pub fn make_local(self) {
        if !self.is_local() {
            // SAFETY: the value is a live global.
            unsafe { LLVMSetLinkage(self.raw, LLVMLinkage::LLVMInternalLinkage) }
        }
    }

    pub fn is_thread_local(self) -> bool {
        // SAFETY: the value is live, and is asked only if it is a variable.
        unsafe { !LLVMIsAGlobalVariable(self.raw).is_null() && LLVMIsThreadLocal(self.raw) != 0 }
    }

    fn is_function(self) -> bool {
        // SAFETY: the value is live.
        unsafe { !LLVMIsAFunction(self.raw).is_null() }
    }

    /// A function's parameters and result. It is `None` for a variable, or a variadic function.
    pub fn lowered_type(self) -> Option<(Vec<LoweredType>, Option<LoweredType>)> {
        // SAFETY: the value is a live global, and its type is only taken apart if it is a function's.
        unsafe {
            let ty = LLVMGlobalGetValueType(self.raw);
            if !self.is_function() || LLVMIsFunctionVarArg(ty) != 0 {
                return None;
            }
            let mut parameters = vec![null_mut(); LLVMCountParamTypes(ty) as usize];
            LLVMGetParamTypes(ty, parameters.as_mut_ptr());
            let describe = |ty| LoweredType::describe(ty, self.module);
            let result = Some(LLVMGetReturnType(ty))
                .filter(|&ty| LLVMGetTypeKind(ty) != LLVMTypeKind::LLVMVoidTypeKind);
            Some((
                parameters.into_iter().map(describe).collect(),
                result.map(describe),
            ))
        }
    }

    pub fn catches_exceptions(self) -> bool {
        // SAFETY: the value is a live function.
        self.is_function() && unsafe { LLVMHasPersonalityFn(self.raw) } != 0
    }

    /// The number of a function's calling convention.
    pub fn calling_convention(self) -> u32 {
        if self.is_function() {
            // SAFETY: the value is a live function.
            unsafe { LLVMGetFunctionCallConv(self.raw) }
        } else {
            0
        }
    }

    /// Gives a function's result (position 0), a parameter (from 1) or the function itself an attribute.
    pub fn add_attribute(self, position: LLVMAttributeIndex, name: &str, value: u64) {
        assert!(self.is_function());
        // SAFETY: the value is a live function. The callers name attributes that LLVM has.
        unsafe {
            let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            LLVMAddAttributeAtIndex(
                self.raw,
                position,
                LLVMCreateEnumAttribute(self.module.context, kind, value),
            );
        }
    }

    /// Gives a function an attribute whose value is text.
    pub fn add_setting(self, key: &str, value: &str) {
        assert!(self.is_function());
        // SAFETY: the value is a live function, and the strings are copied.
        unsafe {
            let attribute = LLVMCreateStringAttribute(
                self.module.context,
                key.as_ptr().cast(),
                key.len() as u32,
                value.as_ptr().cast(),
                value.len() as u32,
            );
            LLVMAddAttributeAtIndex(self.raw, LLVMAttributeFunctionIndex, attribute);
        }
    }

    /// The instructions of a function, in order.
    pub(super) fn instructions(self) -> Vec<LLVMValueRef> {
        assert!(self.is_function());
        // SAFETY: these are the lists of a live function and of its blocks.
        unsafe {
            let blocks = chain(LLVMGetFirstBasicBlock(self.raw), LLVMGetNextBasicBlock);
            blocks
                .into_iter()
                .flat_map(|block| chain(LLVMGetFirstInstruction(block), LLVMGetNextInstruction))
                .collect()
        }
    }
}
