//! LLVM's optimizer and code generator.

use std::ptr::null_mut;
use std::sync::{LazyLock, Once};

use llvm_sys::core::LLVMSetTarget;
use llvm_sys::target::*;
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::*;

use super::{Module, c_name, take_bytes, take_error, take_message};
use crate::{Error, Result, Target};

pub(super) fn initialize() {
    static ONCE: Once = Once::new();
    #[cfg(target_arch = "x86_64")]
    let steps = [
        LLVMInitializeX86TargetInfo,
        LLVMInitializeX86Target,
        LLVMInitializeX86TargetMC,
        LLVMInitializeX86AsmPrinter,
        LLVMInitializeX86AsmParser,
    ];
    #[cfg(target_arch = "aarch64")]
    let steps = [
        LLVMInitializeAArch64TargetInfo,
        LLVMInitializeAArch64Target,
        LLVMInitializeAArch64TargetMC,
        LLVMInitializeAArch64AsmPrinter,
        LLVMInitializeAArch64AsmParser,
    ];
    // SAFETY: they only register the target, and run on one thread.
    ONCE.call_once(|| steps.into_iter().for_each(|step| unsafe { step() }));
}

/// The host processor's name and features, as LLVM spells them.
pub(crate) fn host_cpu() -> (String, String) {
    // SAFETY: both strings are ours to dispose of.
    static HOST: LazyLock<(String, String)> = LazyLock::new(|| unsafe {
        (
            take_message(LLVMGetHostCPUName()),
            take_message(LLVMGetHostCPUFeatures()),
        )
    });
    HOST.clone()
}

pub(crate) struct Machine {
    raw: LLVMTargetMachineRef,
    level: u8,
    vector_bits: usize,
}

impl Machine {
    /// `level` is from 0 to 3.
    pub fn new(target: &Target, level: u8, position_independent: bool) -> Result<Self> {
        use LLVMCodeGenOptLevel as L;
        initialize();
        // SAFETY: the string is ours to dispose of.
        let triple = c_name(&unsafe { take_message(LLVMGetDefaultTargetTriple()) })?;
        let (cpu, features) = (c_name(&target.cpu)?, c_name(&target.features)?);
        let (mut backend, mut message) = (null_mut(), null_mut());
        // SAFETY: both results have a place, and the message is ours.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &mut backend, &mut message) != 0 {
                return Err(Error::compile(format!(
                    "LLVM cannot generate code for this machine: {}",
                    take_message(message)
                )));
            }
        }
        let effort = match level {
            0 => L::LLVMCodeGenLevelNone,
            1 => L::LLVMCodeGenLevelLess,
            2 => L::LLVMCodeGenLevelDefault,
            _ => L::LLVMCodeGenLevelAggressive,
        };
        let relocation = if position_independent {
            LLVMRelocMode::LLVMRelocPIC
        } else {
            LLVMRelocMode::LLVMRelocDefault
        };
        let model = LLVMCodeModel::LLVMCodeModelDefault;
        // SAFETY: the backend was just found, and the strings are copied.
        let raw = unsafe {
            LLVMCreateTargetMachine(
                backend,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                effort,
                relocation,
                model,
            )
        };
        Ok(Self {
            raw,
            level,
            vector_bits: target.vector_bits,
        })
    }

    /// Gives `module` this machine's triple and data layout.
    pub fn adopt(&self, module: &mut Module) -> Result<()> {
        // SAFETY: the machine is live, and the string is ours.
        let triple = c_name(&unsafe { take_message(LLVMGetTargetMachineTriple(self.raw)) })?;
        // SAFETY: the module copies both.
        unsafe {
            LLVMSetTarget(module.raw, triple.as_ptr());
            let layout = LLVMCreateTargetDataLayout(self.raw);
            LLVMSetModuleDataLayout(module.raw, layout);
            LLVMDisposeTargetData(layout);
        }
        Ok(())
    }

    pub fn optimize(&self, module: &mut Module) -> Result<()> {
        module.verify()?;
        for function in module
            .functions()
            .into_iter()
            .filter(|function| !function.is_declaration())
        {
            function.add_setting("prefer-vector-width", &self.vector_bits.to_string());
            // Or a call of the module's own `@abs` would be taken for one of the C library's.
            function.add_attribute(llvm_sys::LLVMAttributeFunctionIndex, "nobuiltin", 0);
        }
        let pipeline = c_name(&format!("default<O{}>", self.level))?;
        // SAFETY: the module is valid, and the options are ours.
        let outcome = unsafe {
            let options = LLVMCreatePassBuilderOptions();
            LLVMPassBuilderOptionsSetSLPVectorization(options, (self.level > 1).into());
            let error = LLVMRunPasses(module.raw, pipeline.as_ptr(), self.raw, options);
            LLVMDisposePassBuilderOptions(options);
            take_error(error)
        };
        outcome.map_err(Error::compile)?;
        module.take_errors()
    }

    pub fn emit_object(&self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, LLVMCodeGenFileType::LLVMObjectFile)
    }

    pub fn emit_assembly(&self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, LLVMCodeGenFileType::LLVMAssemblyFile)
    }

    fn emit(&self, module: Module, format: LLVMCodeGenFileType) -> Result<Vec<u8>> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        // SAFETY: the module is valid, and the message and the buffer are ours.
        let (failed, message, bytes) = unsafe {
            let failed = LLVMTargetMachineEmitToMemoryBuffer(
                self.raw,
                module.raw,
                format,
                &mut message,
                &mut buffer,
            );
            (failed != 0, take_message(message), take_bytes(buffer))
        };
        module.take_errors()?;
        if failed {
            Err(Error::compile(message))
        } else {
            Ok(bytes)
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: the machine is ours.
        unsafe { LLVMDisposeTargetMachine(self.raw) }
    }
}
