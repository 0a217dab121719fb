//! LLVM's description of a target.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::{Mutex, Once};

use llvm_sys::core::LLVMDisposeMessage;
use llvm_sys::target::*;
use llvm_sys::target_machine::*;

use super::Target;
use crate::{Error, Result};

/// # Safety
/// `message` is null, or a string that LLVM gave the caller to dispose of.
pub(crate) unsafe fn take_message(message: *mut c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: it is a string, and ours to free.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

pub(super) fn register_backends() {
    static ONCE: Once = Once::new();
    let steps = [
        LLVMInitializeX86TargetInfo,
        LLVMInitializeX86Target,
        LLVMInitializeX86TargetMC,
        LLVMInitializeX86AsmPrinter,
        LLVMInitializeX86AsmParser,
        LLVMInitializeAArch64TargetInfo,
        LLVMInitializeAArch64Target,
        LLVMInitializeAArch64TargetMC,
        LLVMInitializeAArch64AsmPrinter,
        LLVMInitializeAArch64AsmParser,
    ];
    // SAFETY: they only register the targets, and run on one thread.
    ONCE.call_once(|| steps.into_iter().for_each(|step| unsafe { step() }));
}

/// Making the tables of a processor takes as long as compiling a small kernel, so a few machines
/// wait here to be used again. It is only ever tried, so a `fork` cannot leave a child stuck.
static IDLE: Mutex<Vec<TargetMachine>> = Mutex::new(Vec::new());
const MOST_IDLE: usize = 16;

pub(crate) struct TargetMachine(
    LLVMTargetMachineRef,
    (Target, LLVMCodeGenOptLevel, LLVMRelocMode),
);

// SAFETY: a machine belongs to no context, and has one user at a time.
unsafe impl Send for TargetMachine {}

impl TargetMachine {
    pub fn new(
        target: &Target,
        effort: LLVMCodeGenOptLevel,
        relocation: LLVMRelocMode,
    ) -> Result<Self> {
        let recipe = (target.clone(), effort, relocation);
        if let Ok(mut idle) = IDLE.try_lock()
            && let Some(place) = idle.iter().rposition(|machine| machine.1 == recipe)
        {
            return Ok(idle.remove(place));
        }
        register_backends();
        let [triple, cpu, features] = [&target.triple, &target.cpu, &target.features]
            .map(|name| CString::new(name.as_str()).unwrap_or_default());
        let (mut backend, mut message) = (null_mut(), null_mut());
        // SAFETY: both results have a place, the message is ours, and the strings are copied.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut backend, &mut message) != 0 {
                return Err(Error::compile(format!(
                    "LLVM cannot generate code for this machine: {}",
                    take_message(message)
                )));
            }
            Ok(Self(
                LLVMCreateTargetMachine(
                    backend,
                    triple.as_ptr(),
                    cpu.as_ptr(),
                    features.as_ptr(),
                    effort,
                    relocation,
                    LLVMCodeModel::LLVMCodeModelDefault,
                ),
                recipe,
            ))
        }
    }

    /// Keeps a machine that has met no error for the next module.
    pub fn recycle(self) {
        if let Ok(mut idle) = IDLE.try_lock() {
            if idle.len() == MOST_IDLE {
                idle.remove(0);
            }
            idle.push(self);
        }
    }

    pub fn as_raw(&self) -> LLVMTargetMachineRef {
        self.0
    }

    pub fn data_layout(&self) -> String {
        // SAFETY: the machine is live, and the layout and its text are ours.
        unsafe {
            let layout = LLVMCreateTargetDataLayout(self.0);
            let text = take_message(LLVMCopyStringRepOfTargetData(layout));
            LLVMDisposeTargetData(layout);
            text
        }
    }
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: the machine is ours.
        unsafe { LLVMDisposeTargetMachine(self.0) }
    }
}

impl Target {
    /// In LLVM's form.
    pub fn data_layout(&self) -> Result<String> {
        let effort = LLVMCodeGenOptLevel::LLVMCodeGenLevelNone;
        let machine = TargetMachine::new(self, effort, LLVMRelocMode::LLVMRelocPIC)?;
        let layout = machine.data_layout();
        machine.recycle();
        Ok(layout)
    }
}
