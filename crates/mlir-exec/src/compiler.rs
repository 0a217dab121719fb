//! The compiler's options, and the order of its stages.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::Arc;

use mlir_core::{Op, PrintOptions};

use crate::call::{BoundCallback, Callback, ProgramParts};
use crate::engine::{Library, Unit};
use crate::lower::{
    ENTRY, Lowering, Sites, Step, allocates_by_hand, is_public_function, keeps_buffers, linked_name,
};
use crate::signatures::{Access, Recorder};
use crate::source::Loaded;
use crate::{
    BoxError, DynValue, Error, ErrorKind, Foreign, IntoCallback, Options, Program, Report, Result,
    Signature, Source, Target, ValueType, runtime,
};

const OPTIMIZATION_LEVEL: u8 = 3;

/// A form of a program that [`Compiler::emit`] can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// MLIR text, after the optimizer and before the lowering to LLVM.
    Optimized,
    /// LLVM IR text, after LLVM's optimizer.
    Llvm,
    /// The assembly text of the code that would run.
    Asm,
    /// An object file for this processor, to be linked into any program. Its functions have MLIR's
    /// calling convention, its parallel loops run on one thread, and a failed check aborts.
    Object,
}

/// Turns MLIR into a [`Program`] for this machine.
///
/// By default it vectorizes, runs parallel work on rayon, and checks that sizes agree.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compiler {
    checked: bool,
    strict: bool,
    optimize: bool,
    max_vector_bits: Option<usize>,
    steps: Vec<Step>,
    libraries: Vec<PathBuf>,
    symbols: BTreeMap<String, usize>,
    callbacks: BTreeMap<String, Callback>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new()
    }
}

/// What a module offers to the host, and needs from it.
struct Interface {
    functions: Vec<(String, Result<Signature, String>)>,
    callbacks: Vec<Arc<BoundCallback>>,
    keeps_buffers: bool,
}

impl Compiler {
    /// A compiler with the default options.
    pub fn new() -> Self {
        Self {
            checked: false,
            strict: false,
            optimize: true,
            max_vector_bits: None,
            steps: Vec::new(),
            libraries: Vec::new(),
            symbols: BTreeMap::new(),
            callbacks: BTreeMap::new(),
        }
    }

    /// Makes an out-of-bounds access or an integer division by zero end the call with an error.
    pub fn checked(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// Keeps floating-point operations in the source's order, and so gives the stock lowering's bits.
    /// Otherwise reductions may be reordered and multiply-adds fused.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// With `false`, kernels get MLIR's stock lowering and run on one thread.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Generates code as for a processor whose vectors have at most this many bits: 128, 256 or 512.
    pub fn max_vector_bits(self, bits: usize) -> Self {
        Self {
            max_vector_bits: Some(bits),
            ..self
        }
    }

    /// Adds a pass pipeline, as `mlir-opt` takes it, with or without the outer `builtin.module(...)`.
    ///
    /// Pipelines and schedules run in the order given, before the optimizer, which works on what they
    /// leave. They may lower all the way, but must keep the public functions' signatures.
    pub fn pipeline(mut self, pipeline: impl Into<String>) -> Self {
        self.steps.push(Step::Pipeline(pipeline.into()));
        self
    }

    /// Adds a transform-dialect schedule: the text of a module with a `@__transform_main` sequence.
    /// It runs as a [`pipeline`](Self::pipeline) does. A schedule in the source itself runs first.
    pub fn schedule(mut self, schedule: impl Into<String>) -> Self {
        self.steps.push(Step::Schedule(schedule.into()));
        self
    }

    /// Adds a library in which external functions are looked up. It stays loaded.
    pub fn shared_lib(mut self, path: impl Into<PathBuf>) -> Self {
        self.libraries.push(path.into());
        self
    }

    /// Defines an external symbol by its address, which must have the type that the source declares
    /// and stay valid for as long as the program.
    pub fn symbol(mut self, name: impl Into<String>, address: *const c_void) -> Self {
        self.symbols
            .insert(name.into(), address.expose_provenance());
        self
    }

    /// Defines the external function `name` by a closure, whose types are checked against the declaration.
    ///
    /// It takes scalars, and memrefs of any layout as [`ArrayView`](ndarray::ArrayView) or
    /// [`ArrayViewMut`](ndarray::ArrayViewMut). An `Err` or a panic ends the kernel's call with an
    /// error. A parallel loop calls it from several threads.
    pub fn callback<Types>(
        mut self,
        name: impl Into<String>,
        closure: impl IntoCallback<Types>,
    ) -> Self {
        self.callbacks.insert(name.into(), closure.into_callback());
        self
    }

    /// As [`callback`](Self::callback), for any signature. The closure gets the arguments, and the
    /// types that it must return. An array is writable unless the kernel's caller gave it read-only,
    /// it is a tensor, or it may be a constant.
    pub fn dynamic_callback(
        mut self,
        name: impl Into<String>,
        closure: impl Fn(&[Foreign<'_>], &[ValueType]) -> Result<Vec<DynValue>, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.callbacks
            .insert(name.into(), Callback::dynamic(Arc::new(closure)));
        self
    }

    /// Compiles text, bytecode, a file or an op.
    ///
    /// # Errors
    /// If the source does not parse or verify, holds an op that cannot be lowered, or calls a function
    /// that nothing defines, or if a callback does not match its declaration.
    ///
    /// # Safety
    /// The program's kernels are safe to call, so you vouch that they have no undefined behaviour on
    /// any arguments that you will pass and that fit their signatures: they stay in bounds, read only
    /// what was written, and do not race. [`checked`](Self::checked) proves the first. Returning an
    /// array, or lending it to a callback, counts as reading it, and each byte of an array of `i1` must
    /// stay 0 or 1. You also vouch for the symbols and the shared libraries.
    pub unsafe fn compile<'a>(&self, source: impl Into<Source<'a>>) -> Result<Program> {
        let (options, mut loaded) = (self.options()?, source.into().load()?);
        let mut interface = self.interface(loaded.context.op(loaded.module)?)?;
        let (mut unit, report) = self.translate(&mut loaded, &options, &mut interface)?;
        drop(loaded.context);
        Self::connect(&mut unit, &interface)?;
        // SAFETY: the caller vouches for the libraries.
        let libraries = self
            .libraries
            .iter()
            .map(|path| unsafe { Library::open(path) })
            .collect::<Result<_>>()?;
        let code = unit.into_code(libraries)?;
        self.symbols
            .iter()
            .try_for_each(|(name, &address)| code.register(name, address))?;
        code.initialize()?;
        let Interface {
            functions,
            callbacks,
            keeps_buffers,
        } = interface;
        Ok(Program(Arc::new(ProgramParts {
            code,
            functions,
            keeps_buffers,
            report,
            source: loaded.bytes,
            _callbacks: callbacks,
        })))
    }

    /// Compiles as far as `stage`, and runs nothing.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), except that external functions may stay undefined.
    pub fn emit<'a>(&self, source: impl Into<Source<'a>>, stage: Stage) -> Result<Vec<u8>> {
        let (options, mut loaded) = (self.options()?, source.into().load()?);
        let mut interface = self.interface(loaded.context.op(loaded.module)?)?;
        if stage == Stage::Optimized {
            self.optimize_module(&mut loaded, &options, &interface)?;
            return Ok(loaded
                .context
                .op(loaded.module)?
                .to_text(&PrintOptions::default())?
                .into_bytes());
        }
        let (mut unit, _) = self.translate(&mut loaded, &options, &mut interface)?;
        if stage == Stage::Object {
            return unit.into_standalone_object();
        }
        Self::connect(&mut unit, &interface)?;
        if stage == Stage::Llvm {
            Ok(unit.to_llvm_ir().into_bytes())
        } else {
            unit.into_assembly()
        }
    }

    /// What the optimizer would do to each operation. Nothing is run.
    ///
    /// # Errors
    /// If the source does not parse or verify, or cannot be bufferized.
    pub fn explain<'a>(&self, source: impl Into<Source<'a>>) -> Result<Report> {
        let (options, mut loaded) = (self.options()?, source.into().load()?);
        let interface = self.interface(loaded.context.op(loaded.module)?)?;
        Ok(self
            .optimize_module(&mut loaded, &options, &interface)?
            .report)
    }

    fn options(&self) -> Result<Options> {
        Ok(Options {
            checked: self.checked,
            strict: self.strict,
            optimize: self.optimize,
            target: Target::host(self.max_vector_bits)?,
        })
    }

    fn interface(&self, module: Op<'_>) -> Result<Interface> {
        let external = |name: &str, index| match self.callbacks.get(name) {
            Some(callback) => callback.access(index),
            None if runtime::only_reads(name) => Access::Read,
            None => Access::Write,
        };
        let recorder = Recorder::new(module, &external);
        let describe = |function| {
            (
                Op::symbol_name(function).unwrap_or_default().to_owned(),
                recorder
                    .signature(function)
                    .map_err(|error| error.to_string()),
            )
        };
        let functions = module
            .children()
            .filter(|&op| is_public_function(op))
            .map(describe)
            .collect();
        // Bufferization makes a constant global of each constant tensor.
        let is_constant = |op: Op<'_>| {
            op.attribute("constant").is_some() || op.name() == "bufferization.to_buffer"
        };
        let (globals_are_writable, mut callbacks) =
            (!module.descendants().any(is_constant), Vec::new());
        for (name, callback) in &self.callbacks {
            match module.lookup_symbol(name) {
                None => {}
                Some(op) if op.name() == "func.func" && op.body().is_err() => callbacks.push(
                    Arc::new(callback.bind(recorder.signature(op)?, globals_are_writable)?),
                ),
                Some(_) => {
                    return Err(Error::new(
                        ErrorKind::Link,
                        format!(
                            "@{name} cannot be a callback: it is not a `func.func` without a body"
                        ),
                    ));
                }
            }
        }
        Ok(Interface {
            functions,
            callbacks,
            keeps_buffers: allocates_by_hand(module) || keeps_buffers(module),
        })
    }

    fn optimize_module<'a>(
        &self,
        loaded: &'a mut Loaded,
        options: &'a Options,
        interface: &Interface,
    ) -> Result<Lowering<'a>> {
        let callbacks = interface
            .callbacks
            .iter()
            .map(|callback| callback.signature.name.clone())
            .collect();
        let mut lowering = Lowering {
            ctx: &mut loaded.context,
            module: loaded.module,
            options,
            callbacks,
            sites: Sites::default(),
            report: Report::default(),
        };
        lowering.optimize(&self.steps)?;
        Ok(lowering)
    }

    /// Lowers to LLVM IR, and notes in `interface` the functions that did not survive that.
    fn translate(
        &self,
        loaded: &mut Loaded,
        options: &Options,
        interface: &mut Interface,
    ) -> Result<(Unit, Report)> {
        let mut lowering = self.optimize_module(loaded, options, interface)?;
        lowering.lower_to_llvm()?;
        let module = lowering.ctx.op(lowering.module)?;
        let (mut unit, symbols) = (
            Unit::translate(
                module,
                lowering.sites.into_vec(),
                &options.target,
                OPTIMIZATION_LEVEL,
            )?,
            module.symbol_table()?,
        );
        for (name, signature) in &mut interface.functions {
            let symbol = linked_name(name);
            // The host may reach an argument's memory from inside a callback, by a way of its own.
            let disjoint = interface.callbacks.is_empty()
                && symbols
                    .get(&symbol)
                    .is_some_and(|function| function.attribute(ENTRY).is_some());
            if let Ok(Err(reason)) = signature
                .as_ref()
                .map(|signature| unit.add_entry(&symbol, signature, disjoint))
            {
                *signature = Err(reason);
            }
        }
        Ok((unit, lowering.report))
    }

    /// Ties `unit` to this process's runtime and to the callbacks.
    fn connect(unit: &mut Unit, interface: &Interface) -> Result<()> {
        interface.callbacks.iter().try_for_each(|callback| {
            unit.add_callback(&linked_name(&callback.signature.name), callback)
        })?;
        unit.track_allocations();
        unit.finish(true)
    }
}
