//! Gives generated functions a place in the source, for debuggers and profilers.

use std::ptr::null_mut;

use llvm_sys::LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorWarning;
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMDWARFEmissionKind::LLVMDWARFEmissionKindFull;
use llvm_sys::debuginfo::LLVMDWARFSourceLanguage::LLVMDWARFSourceLanguageC;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;

use super::{Global, Module};
use crate::ir::GENERATED;
use crate::report::Label;

const NOTHING: *const std::ffi::c_char = c"".as_ptr();

fn subprogram(function: Global<'_>) -> Option<LLVMMetadataRef> {
    // SAFETY: it is a live function.
    Some(unsafe { LLVMGetSubprogram(function.raw) }).filter(|found| !found.is_null())
}

impl Module {
    /// Puts every function at the line of `label`.
    pub fn label_functions(&self, label: &Label) {
        let functions = self.functions().into_iter();
        let bodies = functions.filter(|function| !function.is_declaration());
        self.describe(
            &label.file,
            bodies.map(|function| (function, label.name.clone(), label.line)),
        );
    }

    /// LLVM drops the lines of code that it inlines into a function without any, such as an entry.
    /// So each such caller gets the line of the function that it calls.
    pub fn label_callers(&self) {
        let (mut callers, mut file) = (Vec::new(), String::new());
        for function in self
            .functions()
            .into_iter()
            .filter(|&function| subprogram(function).is_none())
        {
            // SAFETY: the instruction is live, and each question fits the answer before it.
            let called = function
                .instructions()
                .into_iter()
                .find_map(|instruction| unsafe {
                    let call = Some(LLVMIsACallInst(instruction)).filter(|call| !call.is_null())?;
                    let callee = Some(LLVMIsAFunction(LLVMGetCalledValue(call)))
                        .filter(|callee| !callee.is_null())?;
                    let (found, mut length) = (LLVMGetSubprogram(callee), 0);
                    let name =
                        (!found.is_null()).then(|| LLVMGetDebugLocFilename(callee, &mut length))?;
                    if file.is_empty() && length > 0 {
                        file = String::from_utf8_lossy(std::slice::from_raw_parts(
                            name.cast(),
                            length as usize,
                        ))
                        .into();
                    }
                    Some(LLVMDISubprogramGetLine(found))
                });
            callers.extend(called.map(|line| (function, function.name(), line)));
        }
        self.describe(&file, callers.into_iter());
    }

    /// Gives each function a name and one line of `file`.
    fn describe<'m>(
        &'m self,
        file: &str,
        functions: impl Iterator<Item = (Global<'m>, String, u32)>,
    ) {
        // LLVM refuses a file without a name.
        let file = if file.is_empty() { GENERATED } else { file };
        const VERSION: &str = "Debug Info Version";
        // SAFETY: every node is made for this module, each string comes with its length, and the
        // builder is ours.
        unsafe {
            if LLVMGetModuleFlag(self.raw, VERSION.as_ptr().cast(), VERSION.len()).is_null() {
                let version = LLVMConstInt(
                    LLVMInt32TypeInContext(self.context),
                    LLVMDebugMetadataVersion().into(),
                    0,
                );
                LLVMAddModuleFlag(
                    self.raw,
                    LLVMModuleFlagBehaviorWarning,
                    VERSION.as_ptr().cast(),
                    VERSION.len(),
                    LLVMValueAsMetadata(version),
                );
            }
            let builder = LLVMCreateDIBuilder(self.raw);
            let file =
                LLVMDIBuilderCreateFile(builder, file.as_ptr().cast(), file.len(), NOTHING, 0);
            #[rustfmt::skip]
            LLVMDIBuilderCreateCompileUnit(
                builder, LLVMDWARFSourceLanguageC, file, NOTHING, 0, 1, NOTHING, 0, 0, NOTHING, 0,
                LLVMDWARFEmissionKindFull, 0, 0, 0, NOTHING, 0, NOTHING, 0,
            );
            let ty = LLVMDIBuilderCreateSubroutineType(builder, file, null_mut(), 0, 0);
            for (function, name, line) in functions {
                #[rustfmt::skip]
                let scope = LLVMDIBuilderCreateFunction(
                    builder, file, name.as_ptr().cast(), name.len(), NOTHING, 0, file, line, ty, 1, 1, line, 0, 1,
                );
                LLVMSetSubprogram(function.raw, scope);
                let place =
                    LLVMDIBuilderCreateDebugLocation(self.context, line, 0, scope, null_mut());
                for instruction in function.instructions() {
                    LLVMInstructionSetDebugLoc(instruction, place);
                }
            }
            LLVMDIBuilderFinalize(builder);
            LLVMDisposeDIBuilder(builder);
        }
    }
}

/// Puts `builder` before `instruction`, without taking its line for all that the builder adds or moves.
///
/// # Safety
/// Both are live, and the instruction is in a block.
pub(super) unsafe fn position_before(builder: LLVMBuilderRef, instruction: LLVMValueRef) {
    // SAFETY: the caller's promise.
    unsafe {
        LLVMPositionBuilderBefore(builder, instruction);
        LLVMSetCurrentDebugLocation2(builder, null_mut());
    }
}
