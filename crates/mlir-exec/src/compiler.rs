//! The compiler's options, and the order of its stages.

use std::collections::{BTreeMap, HashSet};
use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::Arc;

use mlir_core::define::Dialect;
use mlir_core::{Context, Op, OpId, PrintOptions};

use crate::abandon::{self, Waiter};
use crate::call::{BoundCallback, Callback, ProgramParts};
use crate::engine::{Libraries, Unit};
use crate::ir::{ENTRY, Module, Sites, is_public_function};
use crate::memory::deallocate::{allocates_by_hand, keeps_buffers};
use crate::prepare::{Step, linked_name, prepare};
use crate::runtime::GlobalMemory;
use crate::runtime::interrupt::InterruptCheck;
use crate::signatures::{Access, Recorder};
use crate::source::{Bytes, Frontend, Loaded};
use crate::{
    BoxError, DynValue, Error, ErrorKind, Foreign, IntoCallback, Options, Program, Report, Result,
    Signature, Source, Target, ValueType, lower, runtime,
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
/// By default it vectorizes, runs parallel work on rayon, and checks sizes, accesses and divisions.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compiler {
    checked: bool,
    strict: bool,
    optimize: bool,
    max_vector_bits: Option<usize>,
    frontend: Frontend,
    steps: Vec<Step>,
    libraries: Vec<PathBuf>,
    symbols: BTreeMap<String, usize>,
    callbacks: BTreeMap<String, Callback>,
    interrupt: Option<Interrupt>,
}

#[derive(Clone)]
struct Interrupt(Arc<InterruptCheck>);

impl std::fmt::Debug for Interrupt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Interrupt").finish_non_exhaustive()
    }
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

impl Interface {
    fn callback_names(&self) -> Vec<String> {
        self.callbacks
            .iter()
            .map(|callback| callback.signature.name.clone())
            .collect()
    }
}

/// A module in LLVM IR, with what the earlier stages set aside.
struct Translated {
    unit: Unit,
    report: Report,
    globals: Vec<(String, GlobalMemory)>,
}

impl Compiler {
    /// A compiler with the default options.
    pub fn new() -> Self {
        Self {
            checked: true,
            strict: false,
            optimize: true,
            max_vector_bits: None,
            frontend: Frontend::default(),
            steps: Vec::new(),
            libraries: Vec::new(),
            symbols: BTreeMap::new(),
            callbacks: BTreeMap::new(),
            interrupt: None,
        }
    }

    /// By default an access out of bounds, an integer division that traps and a stack that would
    /// overflow end the call with an error. With `false`, the source is trusted, as C is.
    pub fn checked(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// Keeps floating-point operations in the source's order, and so gives the stock lowering's bits.
    /// Otherwise reductions may be reordered, and fuse their multiply-adds.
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

    /// Adds a dialect of your own that the source may use. Your [passes](Self::pass) must lower all of it.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.frontend.dialects.push(dialect);
        self
    }

    /// Adds a pass of your own, which may change the functions' signatures.
    ///
    /// It runs on the module before all else, unless a [`pipeline`](Self::pipeline) names it. Such
    /// pipelines run next, ahead of the other pipelines and the schedules.
    pub fn pass(
        mut self,
        name: impl Into<String>,
        pass: impl Fn(&mut Context, OpId) -> mlir_core::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.frontend.passes.push((name.into(), Arc::new(pass)));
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

    /// Lets `check` end a long compilation or a long call of a kernel, as for Ctrl-C or a deadline.
    ///
    /// It runs about ten times a second, on the thread that compiles or calls. Its `Err` ends that
    /// work as a callback's does, and [`Error::into_callback_error`] gives it back.
    pub fn interrupt_check(
        self,
        check: impl Fn() -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            interrupt: Some(Interrupt(Arc::new(check))),
            ..self
        }
    }

    /// Compiles text, bytecode, a file or an op.
    ///
    /// # Errors
    /// If the source does not parse or verify, holds an op that cannot be lowered, or calls a function
    /// that nothing defines, or if a callback does not match its declaration.
    ///
    /// # Safety
    /// The program's kernels are safe to call, so you vouch that they have no undefined behaviour on
    /// any arguments that you will pass and that fit their signatures: they read only what was written,
    /// use no buffer after freeing it, and do not race. Pointers of the `llvm` dialect stay in bounds,
    /// and so do all accesses if [`checked`](Self::checked) is turned off. Returning an
    /// array, or lending it to a callback, counts as reading it, and each byte of an array of `i1` must
    /// stay 0 or 1. You also vouch for the symbols and the shared libraries.
    pub unsafe fn compile<'a>(&self, source: impl Into<Source<'a>>) -> Result<Program> {
        let (compiler, source) = (self.clone(), source.into().read()?);
        // SAFETY: the caller vouches for the libraries.
        let libraries = unsafe { Libraries::open(&self.libraries) }?;
        let check = self.interrupt.as_ref().map(|check| &*check.0);
        let parts = abandon::run(check, move |waiter| {
            compiler.build(compiler.load(source)?, libraries, waiter)
        })?;
        parts.code.initialize()?;
        Ok(Program(Arc::new(parts)))
    }

    fn build(
        &self,
        mut loaded: Loaded,
        libraries: Libraries,
        waiter: &Waiter,
    ) -> Result<ProgramParts> {
        let options = self.options(false)?;
        let mut interface = self.interface(loaded.context.op(loaded.module)?)?;
        let Translated {
            mut unit,
            report,
            globals,
        } = self.translate(&mut loaded, &options, &mut interface, waiter)?;
        drop(loaded.context);
        unit.forget_builtins(|name| {
            self.symbols.contains_key(name) || libraries.own(name).is_some()
        });
        self.connect(&mut unit, &interface)?;
        waiter.is_there()?;
        let code = unit.into_code(libraries)?;
        let own: BTreeMap<_, _> = globals
            .iter()
            .map(|(name, memory)| (name, memory.address))
            .collect();
        let given = self
            .symbols
            .iter()
            .filter(|(name, _)| !own.contains_key(name));
        for (name, address) in given
            .map(|(name, &address)| (name, address))
            .chain(own.clone())
        {
            code.register(name, address)?;
        }
        Ok(ProgramParts {
            code,
            functions: interface.functions,
            keeps_buffers: interface.keeps_buffers,
            interrupt: self.interrupt.clone().map(|check| check.0),
            report,
            source: loaded.bytes,
            _callbacks: interface.callbacks,
            _globals: globals.into_iter().map(|(_, memory)| memory).collect(),
        })
    }

    /// Compiles as far as `stage`, and runs nothing.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), except that external functions may stay undefined.
    pub fn emit<'a>(&self, source: impl Into<Source<'a>>, stage: Stage) -> Result<Vec<u8>> {
        let (options, mut loaded) = (
            self.options(stage == Stage::Object)?,
            self.load(source.into().read()?)?,
        );
        let (mut interface, waiter) = (
            self.interface(loaded.context.op(loaded.module)?)?,
            &Waiter::default(),
        );
        if stage == Stage::Optimized {
            self.optimize_module(
                &mut loaded.module(&mut Sites::default()),
                &options,
                &interface,
                waiter,
            )?;
            return Ok(loaded
                .context
                .op(loaded.module)?
                .to_text(&PrintOptions::default())?
                .into_bytes());
        }
        let mut unit = self
            .translate(&mut loaded, &options, &mut interface, waiter)?
            .unit;
        if stage == Stage::Object {
            let exports: HashSet<_> = interface
                .functions
                .iter()
                .map(|(name, _)| linked_name(name))
                .collect();
            unit.export_only(|name| {
                exports.contains(name.strip_prefix("_mlir_ciface_").unwrap_or(name))
            });
            return unit.into_standalone_object();
        }
        self.connect(&mut unit, &interface)?;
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
        let (options, mut loaded) = (self.options(false)?, self.load(source.into().read()?)?);
        let interface = self.interface(loaded.context.op(loaded.module)?)?;
        self.optimize_module(
            &mut loaded.module(&mut Sites::default()),
            &options,
            &interface,
            &Waiter::default(),
        )
    }

    /// Loads the source, as the user's own passes leave it.
    fn load(&self, source: Bytes) -> Result<Loaded> {
        let pipelines: Vec<_> = self.steps.iter().filter_map(Step::pipeline).collect();
        self.frontend.load(source, &pipelines)
    }

    fn later_steps(&self) -> Vec<Step> {
        let has_run = |step: &Step| step.pipeline().is_some_and(|text| self.frontend.runs(text));
        self.steps
            .iter()
            .filter(|step| !has_run(step))
            .cloned()
            .collect()
    }

    fn options(&self, standalone: bool) -> Result<Options> {
        Ok(Options {
            standalone,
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

    fn optimize_module(
        &self,
        module: &mut Module<'_>,
        options: &Options,
        interface: &Interface,
        waiter: &Waiter,
    ) -> Result<Report> {
        prepare(
            module,
            options,
            &self.later_steps(),
            &interface.callback_names(),
        )?;
        waiter.is_there()?;
        lower::optimize(module, options)
    }

    /// Lowers to LLVM IR, and notes in `interface` the functions that did not survive that.
    fn translate(
        &self,
        loaded: &mut Loaded,
        options: &Options,
        interface: &mut Interface,
        waiter: &Waiter,
    ) -> Result<Translated> {
        let mut sites = Sites::default();
        let module = &mut loaded.module(&mut sites);
        let report = self.optimize_module(module, options, interface, waiter)?;
        waiter.is_there()?;
        let globals = if options.standalone {
            Vec::new()
        } else {
            lower::take_large_globals(module)?
        };
        lower::to_llvm(module, options, &interface.callback_names())?;
        waiter.is_there()?;
        let module = loaded.context.op(loaded.module)?;
        let mut unit = Unit::translate(
            module,
            sites.into_vec(),
            &options.target,
            OPTIMIZATION_LEVEL,
        )?;
        let symbols = module.symbol_table()?;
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
        Ok(Translated {
            unit,
            report,
            globals,
        })
    }

    /// Ties `unit` to this process's runtime and to the callbacks.
    fn connect(&self, unit: &mut Unit, interface: &Interface) -> Result<()> {
        interface.callbacks.iter().try_for_each(|callback| {
            unit.add_callback(&linked_name(&callback.signature.name), callback)
        })?;
        unit.refuse_coroutines()?;
        unit.track_allocations();
        unit.finish(true)?;
        self.interrupt.iter().try_for_each(|_| unit.add_polls())
    }
}
