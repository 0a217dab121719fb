//! LLVM's optimizer and code generator.

use std::ptr::null_mut;

use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::*;

use super::native::mlirExecEmit;
use super::{Module, c_name, take_bytes, take_error, take_message};
use crate::target::TargetMachine;
use crate::{Error, Result, Target};

/// How hard LLVM works on a module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// One of LLVM's own levels, from 0 to 3, for code that the user wrote.
    Level(u8),
    /// For generated kernels, whose vectors and unrolling are already chosen.
    Kernel,
    /// For a program that only checks sizes, allocates and launches kernels.
    Launches,
    /// For such a program with small kernels inside it.
    InlinedKernels,
    /// For such a program whose kernels take far longer than any code around them could.
    LongLaunches,
}

impl Effort {
    fn passes(self) -> String {
        const TIDY: &str = "early-cse,instcombine<no-verify-fixpoint>,simplifycfg";
        const LOOPS: &str = "loop-mssa(licm),loop(loop-unroll-full)";
        // This inliner takes the smallest callee first, so a launcher is copied only once.
        const INLINE: &str = "globaldce,module-inline,globaldce";
        match self {
            Self::Level(level) => format!("default<O{level}>"),
            Self::Kernel => format!("function({TIDY},{LOOPS})"),
            Self::Launches => format!("{INLINE},function({TIDY})"),
            Self::InlinedKernels => format!("{INLINE},function({TIDY},{LOOPS})"),
            Self::LongLaunches => {
                format!("function(instsimplify,dce),deadargelim,{INLINE},function(simplifycfg)")
            }
        }
    }

    /// The passes of LLVM's code generator that would only take time. Each is optional.
    fn needless_passes(self) -> String {
        /// For features that generated code does not use, or with nothing to gain in it.
        const IN_KERNELS: &str = "mergeicmps expand-memcmp gc-lowering shadow-stack-gc-lowering \
            consthoist replace-with-veclib partially-inline-libcalls post-inline-ee-instrument \
            indirectbr-expand objc-arc-contract callbrprepare safe-stack early-tailduplication \
            lrshrink removeredundantdebugvalues fixup-statepoint-caller-saved postra-machine-sink \
            shrink-wrap machine-latecleanup tailduplication kcfi gc-analysis fentry-insert \
            xray-instrumentation patchable-function funclet-layout remove-loads-into-fake-uses \
            stackmap-liveness machine-sanmd stack-frame-layout pseudo-probe-inserter \
            regallocscoringpass tilepreconfig x86-tile-config x86-lower-tile-copy \
            x86-lower-amx-intrinsics x86-avoid-sfb x86-cf-opt x86-optimize-leas x86-slh x86-seses \
            x86-lvi-load x86-lvi-ret x86-return-thunks";
        /// For loops and vectors.
        const AROUND_KERNELS: &str = "canon-freeze loop-reduce interleaved-access machine-combiner \
            early-machinelicm machinelicm machine-scheduler machine-sink opt-phis break-false-deps \
            x86-partial-reduction x86-domain-reassignment x86-cmov-conversion \
            x86-execution-domain-fix x86-fixup-bw-insts x86-fixup-leas x86-fixup-vector-constants";
        match self {
            Self::Level(_) => String::new(),
            Self::Kernel | Self::InlinedKernels => IN_KERNELS.into(),
            Self::Launches | Self::LongLaunches => format!("{IN_KERNELS} {AROUND_KERNELS}"),
        }
    }

    fn code_generation(self) -> LLVMCodeGenOptLevel {
        match self {
            Self::Level(0) | Self::LongLaunches => LLVMCodeGenOptLevel::LLVMCodeGenLevelNone,
            // The next level only adds a second scheduler, which gains nothing on vector loops.
            Self::Level(1) | Self::Launches | Self::InlinedKernels | Self::Kernel => {
                LLVMCodeGenOptLevel::LLVMCodeGenLevelLess
            }
            Self::Level(2) => LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
            Self::Level(_) => LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive,
        }
    }
}

pub(crate) struct Machine {
    machine: TargetMachine,
    effort: Effort,
    vector_bits: u32,
}

impl Machine {
    pub fn new(target: &Target, effort: Effort, position_independent: bool) -> Result<Self> {
        let relocation = if position_independent {
            LLVMRelocMode::LLVMRelocPIC
        } else {
            LLVMRelocMode::LLVMRelocDefault
        };
        Ok(Self {
            machine: TargetMachine::new(target, effort.code_generation(), relocation)?,
            effort,
            vector_bits: 8 * target.vector_bytes,
        })
    }

    /// Gives `module` this machine's triple and data layout.
    pub fn adopt(&self, module: &mut Module) -> Result<()> {
        let layout = c_name(&self.machine.data_layout())?;
        // SAFETY: the machine and the module are live, and the strings are copied.
        unsafe {
            let triple = c_name(&take_message(LLVMGetTargetMachineTriple(
                self.machine.as_raw(),
            )))?;
            llvm_sys::core::LLVMSetTarget(module.raw, triple.as_ptr());
            llvm_sys::core::LLVMSetDataLayout(module.raw, layout.as_ptr());
        }
        Ok(())
    }

    pub fn optimize(&self, module: &mut Module) -> Result<()> {
        // Every test verifies the generated kernels.
        if cfg!(debug_assertions) || self.effort != Effort::Kernel {
            module.verify()?;
        }
        for function in module
            .functions()
            .into_iter()
            .filter(|function| !function.is_declaration())
        {
            function.add_setting("prefer-vector-width", &self.vector_bits.to_string());
            if self.effort != Effort::Kernel {
                // The user's code may have a frame that would step over the stack's guard page.
                function.add_setting("probe-stack", "inline-asm");
            }
            // Or a call of the module's own `@abs` would be taken for one of the C library's.
            function.add_attribute(llvm_sys::LLVMAttributeFunctionIndex, "nobuiltin", 0);
        }
        let (pipeline, mut error) = (c_name(&self.effort.passes())?, null_mut());
        // SAFETY: the module is valid, and the options are ours. The closure only calls LLVM.
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            LLVMPassBuilderOptionsSetSLPVectorization(
                options,
                matches!(self.effort, Effort::Level(2..)).into(),
            );
            module.survive(|| {
                error = LLVMRunPasses(
                    module.raw,
                    pipeline.as_ptr(),
                    self.machine.as_raw(),
                    options,
                )
            })?;
            LLVMDisposePassBuilderOptions(options);
            take_error(error).map_err(Error::compile)?;
        }
        module.take_errors()
    }

    pub fn emit_object(self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, false)
    }

    pub fn emit_assembly(self, module: Module) -> Result<Vec<u8>> {
        self.emit(module, true)
    }

    fn emit(self, module: Module, as_text: bool) -> Result<Vec<u8>> {
        let (unwanted, mut buffer) = (c_name(&self.effort.needless_passes())?, null_mut());
        // SAFETY: the module is valid, the buffer is ours, and the closure only calls LLVM.
        let bytes = unsafe {
            let (machine, raw) = (self.machine.as_raw(), module.raw);
            module.survive(|| buffer = mlirExecEmit(machine, raw, as_text, unwanted.as_ptr()))?;
            (!buffer.is_null()).then(|| take_bytes(buffer))
        };
        module.take_errors()?;
        self.machine.recycle();
        bytes.ok_or_else(|| Error::compile("LLVM cannot write code for this machine"))
    }
}
