//! One module's steps from LLVM IR to machine code.

use mlir_core::Op;

use mlir_runtime::Site;
use mlir_runtime::abi::names;

use super::glue::{self, Glue};
use super::llvm::{Effort, Machine, Module};
use crate::codegen::{Functions, Piece};
use crate::ir::FOLD;
use crate::{Error, Result, Signature, Target};

/// The generated functions that run a module's global constructors and destructors.
pub(crate) const CONSTRUCT: &str = "mlir_exec_construct";
pub(crate) const DESTROY: &str = "mlir_exec_destroy";

/// The C library's functions for memory, each with the runtime's that keeps track of it.
pub(crate) const ALLOCATORS: [(&str, &str); 3] = [
    ("malloc", names::MALLOC),
    ("aligned_alloc", names::ALIGNED_ALLOC),
    ("free", names::FREE),
];

/// The prefixes of intrinsics for other processors, on which LLVM's code generator would abort.
const FOREIGN_INTRINSICS: &[&str] = &[
    "llvm.nvvm.",
    "llvm.amdgcn.",
    "llvm.spv.",
    "llvm.riscv.",
    "llvm.wasm.",
    "llvm.ppc.",
    "llvm.arm.",
];

pub(crate) struct Unit {
    pub module: Module,
    machine: Machine,
    pub glue: Glue,
}

impl Unit {
    /// A generated piece, optimized.
    pub fn of_piece(piece: &Piece, target: &Target) -> Result<Self> {
        let mut unit = Self::read(
            piece.text.as_bytes(),
            Machine::new(target, Effort::Kernel, true)?,
        )?;
        unit.machine.adopt(&mut unit.module)?;
        unit.track_allocations();
        unit.module.propagate_failures()?;
        unit.machine.optimize(&mut unit.module)?;
        if piece.polls {
            unit.add_polls()?;
        }
        for function in unit.module.functions() {
            if let Some(task) = function.name().strip_prefix(Piece::ENTRY) {
                function.rename(&(piece.symbol() + task));
            }
        }
        if let Some(label) = &piece.label {
            unit.module.label_functions(label);
        }
        Ok(unit)
    }

    /// Translates a module in the LLVM dialect.
    pub fn translate(op: Op<'_>, target: &Target, effort: Effort) -> Result<Self> {
        let (machine, module) = (Machine::new(target, effort, true)?, Module::translate(op)?);
        module.verify_inline_assembly()?;
        module.verify()?;
        let mut names = module
            .functions()
            .into_iter()
            .map(|function| function.name());
        if let Some(name) = names.find(|name| {
            let other = if target.is_x86() {
                "llvm.aarch64."
            } else {
                "llvm.x86."
            };
            (FOREIGN_INTRINSICS.iter().chain([&other])).any(|prefix| name.starts_with(prefix))
        }) {
            return Err(Error::compile(format!(
                "`{name}` is an instruction of another kind of processor"
            )));
        }
        if !target.has("sve") && module.uses_scalable_vectors() {
            return Err(Error::compile("this processor has no scalable vectors"));
        }
        Ok(Self {
            module,
            machine,
            glue: Glue::default(),
        })
    }

    /// Reads LLVM IR, as text or bitcode.
    pub fn read(source: &[u8], machine: Machine) -> Result<Self> {
        Ok(Self {
            module: Module::read(source)?,
            machine,
            glue: Glue::default(),
        })
    }

    /// Defines the kernels that the module calls.
    pub fn add_launchers(&mut self, launchers: &Functions) -> Result<()> {
        if launchers.is_empty() {
            return Ok(());
        }
        self.module.append(launchers.to_string())
    }

    /// Adds the function through which the host calls `symbol`. With `disjoint`, LLVM is told that an
    /// array that is written overlaps no other.
    ///
    /// Fails, with the reason, if the function's type is no longer that of `signature`.
    pub fn add_entry(
        &mut self,
        symbol: &str,
        signature: &Signature,
        disjoint: bool,
    ) -> Result<(), String> {
        let function = self
            .module
            .function(symbol)
            .filter(|function| !function.is_declaration() && !function.is_local());
        let function =
            function.ok_or_else(|| format!("lowering removed or hid @{}", signature.name))?;
        if !glue::implements(function, signature) {
            return Err(format!(
                "after lowering, {signature} does not have MLIR's default calling convention"
            ));
        }
        if disjoint {
            glue::data_pointer_positions(signature)
                .into_iter()
                .for_each(|position| function.add_attribute(position, "noalias", 0));
        }
        self.glue.add_entry(function, &signature.name, signature);
        Ok(())
    }

    /// Defines the external function `symbol` as a call of the host.
    pub fn add_callback(&mut self, symbol: &str, signature: &Signature) -> Result<()> {
        match self.module.function(symbol) {
            None => {}
            Some(function) if glue::implements(function, signature) => {
                self.glue.add_callback(symbol, signature)
            }
            Some(_) => {
                return Err(Error::compile(format!(
                    "after lowering, the callback {signature} does not have MLIR's default calling convention"
                )));
            }
        }
        Ok(())
    }

    /// Keeps LLVM from taking the functions that `is_given` picks for the C library's.
    pub fn forget_builtins(&mut self, is_given: impl Fn(&str) -> bool) {
        for function in self.module.functions() {
            if function.is_declaration() && is_given(&function.name()) {
                function.add_attribute(llvm_sys::LLVMAttributeFunctionIndex, "nobuiltin", 0);
            }
        }
    }

    /// For code that calls no foreign function. Unwind tables take a tenth of the time to link it.
    pub fn drop_unwind_tables(&mut self) {
        let functions = self.module.functions();
        if !functions
            .iter()
            .any(|function| function.catches_exceptions())
        {
            for function in functions {
                function.add_attribute(llvm_sys::LLVMAttributeFunctionIndex, "nounwind", 0);
            }
        }
    }

    /// Hides each function that `is_exported` does not pick.
    pub fn export_only(&mut self, is_exported: impl Fn(&str) -> bool) {
        for function in self.module.functions() {
            if !function.is_declaration() && !is_exported(&function.name()) {
                function.make_local();
            }
        }
    }

    /// Lets the host interrupt every loop. It follows [`finish`](Self::finish).
    pub fn add_polls(&mut self) -> Result<()> {
        self.module.add_polls()
    }

    /// A coroutine may go on after its call, whose state and memory are gone by then.
    pub fn refuse_coroutines(&self) -> Result<()> {
        match self.module.function("llvm.coro.begin") {
            Some(_) => Err(Error::compile(
                "a kernel cannot hold coroutines, such as `convert-async-to-llvm` makes",
            )),
            None => Ok(()),
        }
    }

    /// Sends allocations to the runtime, which frees what a call leaves behind.
    pub fn track_allocations(&mut self) {
        for (name, tracked) in ALLOCATORS {
            if let Some(function) = self
                .module
                .function(name)
                .filter(|function| function.is_declaration())
            {
                function.rename(tracked);
            }
        }
    }

    /// Readies the module to run in this process, and optimizes it. With `entries_only`, nothing else
    /// can be looked up, which lets LLVM inline and drop the rest.
    pub fn finish(&mut self, entries_only: bool, keeps_lines: bool) -> Result<()> {
        let module = &mut self.module;
        if let Some(variable) = module
            .variables()
            .into_iter()
            .find(|variable| variable.is_thread_local())
        {
            return Err(Error::compile(format!(
                "@{} is thread-local, which compiled code in memory cannot be",
                variable.name()
            )));
        }
        if !keeps_lines {
            module.strip_debug_info();
        }
        module.append(std::mem::take(&mut self.glue).text)?;
        module.gather_structors("llvm.global_ctors", Some(FOLD), CONSTRUCT, false)?;
        module.gather_structors("llvm.global_dtors", None, DESTROY, true)?;
        module.propagate_failures()?;
        if keeps_lines {
            module.label_callers();
        }
        if entries_only {
            let entry = glue::entry_name("");
            for global in module
                .functions()
                .into_iter()
                .chain(module.variables())
                .filter(|global| !global.is_declaration())
            {
                if ![entry.as_str(), CONSTRUCT, DESTROY, "llvm."]
                    .iter()
                    .any(|kept| global.name().starts_with(kept))
                {
                    global.make_local();
                }
            }
        }
        self.machine.optimize(module)
    }

    pub fn to_llvm_ir(&self) -> String {
        self.module.to_text()
    }

    pub fn into_assembly(self) -> Result<Vec<u8>> {
        self.machine.emit_assembly(self.module)
    }

    pub fn into_object(self) -> Result<Vec<u8>> {
        self.machine.emit_object(self.module)
    }

    /// An object file that needs nothing of this crate. Use it instead of [`finish`](Self::finish).
    pub fn into_standalone_object(mut self, sites: &[Site]) -> Result<Vec<u8>> {
        let needs =
            |name| (self.module.function(name)).is_some_and(|function| function.is_declaration());
        if needs(names::REQUIRE) || needs(names::AT) {
            self.glue.add_standalone_checks(sites);
        }
        if needs(names::PARALLEL) {
            self.glue.add_serial_loop();
        }
        let sweeps = needs(names::MARK);
        self.module.append(&self.glue.text)?;
        if sweeps {
            self.track_allocations();
            self.module.append(include_str!("standalone.ll"))?;
        }
        self.export_only(|name| !name.starts_with("mlir_exec_"));
        self.machine.optimize(&mut self.module)?;
        self.machine.emit_object(self.module)
    }
}
