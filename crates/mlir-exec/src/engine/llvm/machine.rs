//! LLVM's optimizer and code generator.

use std::ptr::null_mut;
use std::sync::{LazyLock, Once};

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

/// This machine, as LLVM spells it.
#[derive(Clone)]
pub(crate) struct Host {
    pub triple: String,
    pub data_layout: String,
    pub cpu: String,
    pub features: String,
}

impl Host {
    pub fn get() -> Result<Self> {
        static HOST: LazyLock<Result<Host, String>> = LazyLock::new(|| {
            // SAFETY: the strings are ours to dispose of.
            let [triple, cpu, features] = [
                LLVMGetDefaultTargetTriple,
                LLVMGetHostCPUName,
                LLVMGetHostCPUFeatures,
            ]
            .map(|ask| unsafe { take_message(ask()) });
            let machine = create(
                [&triple, &cpu, ""],
                LLVMCodeGenOptLevel::LLVMCodeGenLevelNone,
                LLVMRelocMode::LLVMRelocPIC,
            );
            let machine = machine.map_err(|error| error.to_string())?;
            // SAFETY: the machine, the layout and its text are ours.
            let data_layout = unsafe {
                let layout = LLVMCreateTargetDataLayout(machine);
                let text = take_message(LLVMCopyStringRepOfTargetData(layout));
                LLVMDisposeTargetData(layout);
                LLVMDisposeTargetMachine(machine);
                text
            };
            Ok(Host {
                triple,
                data_layout,
                cpu,
                features,
            })
        });
        HOST.clone().map_err(Error::compile)
    }
}

fn create(
    names: [&str; 3],
    effort: LLVMCodeGenOptLevel,
    relocation: LLVMRelocMode,
) -> Result<LLVMTargetMachineRef> {
    initialize();
    let [triple, cpu, features] = [c_name(names[0])?, c_name(names[1])?, c_name(names[2])?];
    let (mut backend, mut message) = (null_mut(), null_mut());
    // SAFETY: both results have a place, the message is ours, and the strings are copied.
    unsafe {
        if LLVMGetTargetFromTriple(triple.as_ptr(), &mut backend, &mut message) != 0 {
            return Err(Error::compile(format!(
                "LLVM cannot generate code for this machine: {}",
                take_message(message)
            )));
        }
        let model = LLVMCodeModel::LLVMCodeModelDefault;
        Ok(LLVMCreateTargetMachine(
            backend,
            triple.as_ptr(),
            cpu.as_ptr(),
            features.as_ptr(),
            effort,
            relocation,
            model,
        ))
    }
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
        let raw = create(
            [&target.triple, &target.cpu, &target.features],
            effort,
            relocation,
        )?;
        Ok(Self {
            raw,
            level,
            vector_bits: target.vector_bits,
        })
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
        let mut error = null_mut();
        // SAFETY: the module is valid, and the options are ours. The closure only calls LLVM.
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            LLVMPassBuilderOptionsSetSLPVectorization(options, (self.level > 1).into());
            module.survive(|| {
                error = LLVMRunPasses(module.raw, pipeline.as_ptr(), self.raw, options)
            })?;
            LLVMDisposePassBuilderOptions(options);
            take_error(error).map_err(Error::compile)?;
        }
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
        // SAFETY: the module is valid, the message and the buffer are ours, and the closure only calls LLVM.
        let (failed, message, bytes) = unsafe {
            let mut failed = 0;
            module.survive(|| {
                failed = LLVMTargetMachineEmitToMemoryBuffer(
                    self.raw,
                    module.raw,
                    format,
                    &mut message,
                    &mut buffer,
                )
            })?;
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
