//! The compiler's options and entry points. [`job`] runs the stages.

mod export;
mod interface;
mod job;
#[cfg(test)]
mod tests;

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use job::Job;
use mlir_core::define::Dialect;
use mlir_core::{Context, OpId};

use crate::abandon::{self, Waiter};
use crate::artifact::{Saved, Settings};
use crate::call::{Callback, Compiled, Host, Libraries};
use crate::ir::donations::Donation;
use crate::prepare::Step;
use crate::source::Frontend;
use crate::{
    BoxError, Cache, DynValue, Error, Foreign, IntoCallback, Program, Report, Result, Source,
    ValueType,
};

/// A form of a program that [`Compiler::emit`] can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// MLIR text, in which calls of kernels have replaced the loop nests.
    Optimized,
    /// LLVM IR text, after LLVM's optimizer.
    Llvm,
    /// The assembly text of the code that would run, one object after another.
    Asm,
    /// An object file to be linked into any program. Its functions have MLIR's
    /// calling convention, its parallel loops run on one thread, and a failed check aborts.
    Object,
}

/// Turns MLIR into a [`Program`] for this machine.
///
/// By default it vectorizes, runs parallel work on rayon, and checks sizes, accesses and divisions.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compiler {
    settings: Settings,
    frontend: Frontend,
    host: Host,
    cache: Option<Cache>,
    profile: bool,
    /// The machine that is named in place of this one.
    triple: Option<String>,
    cpu: Option<String>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new()
    }
}

impl Compiler {
    /// A compiler with the default options.
    pub fn new() -> Self {
        Self {
            settings: Settings {
                checked: true,
                strict: false,
                optimize: true,
                max_vector_bits: None,
                steps: Vec::new(),
                libraries: Vec::new(),
            },
            frontend: Frontend::default(),
            host: Host::default(),
            cache: None,
            profile: false,
            triple: None,
            cpu: None,
        }
    }

    /// By default an access out of bounds, an integer division that traps and a stack that would
    /// overflow end the call with an error. With `false`, the source is trusted, as C is.
    pub fn checked(mut self, checked: bool) -> Self {
        self.settings.checked = checked;
        self
    }

    /// Keeps floating-point operations in the source's order, and so gives the stock lowering's bits.
    /// Otherwise reductions may be reordered, and fuse their multiply-adds.
    pub fn strict(mut self, strict: bool) -> Self {
        self.settings.strict = strict;
        self
    }

    /// With `false`, kernels get MLIR's stock lowering and run on one thread.
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.settings.optimize = optimize;
        self
    }

    /// Generates code as for a processor whose vectors have at most this many bits: 128, 256 or 512.
    pub fn max_vector_bits(mut self, bits: usize) -> Self {
        self.settings.max_vector_bits = Some(bits);
        self
    }

    /// Puts a timer around each kernel, for [`Program::profile`]. Without it, the code has none.
    pub fn profile(mut self, profile: bool) -> Self {
        self.profile = profile;
        self
    }

    /// Lets `function` leave one of its results in a tensor argument of the same type, and so update
    /// that in place. Callers then pass the argument mutably, and the result is no longer returned.
    ///
    /// Both are counted from zero, as the source has them. The argument's attribute
    /// `{exec.donated_to = 1}` says the same in the source itself.
    pub fn donate(mut self, function: impl Into<String>, argument: usize, result: usize) -> Self {
        (self.frontend.donations).push((function.into(), Donation { argument, result }));
        self
    }

    /// Adds a pass pipeline, as `mlir-opt` takes it, with or without the outer `builtin.module(...)`.
    ///
    /// Pipelines and schedules run in the order given, before the optimizer, which works on what they
    /// leave. They may lower all the way, but must keep the public functions' signatures.
    pub fn pipeline(mut self, pipeline: impl Into<String>) -> Self {
        self.settings.steps.push(Step::Pipeline(pipeline.into()));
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
        self.settings.steps.push(Step::Schedule(schedule.into()));
        self
    }

    /// Adds a library in which external functions are looked up. It stays loaded.
    pub fn shared_lib(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.libraries.push(path.into().into());
        self
    }

    /// Defines an external symbol by its address, which must have the type that the source declares
    /// and stay valid for as long as the program.
    pub fn symbol(mut self, name: impl Into<String>, address: *const c_void) -> Self {
        self.host
            .symbols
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
        self.host
            .callbacks
            .insert(name.into(), closure.into_callback());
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
        self.host
            .callbacks
            .insert(name.into(), Callback::dynamic(Arc::new(closure)));
        self
    }

    /// Lets `check` end a long compilation or a long call of a kernel, as for Ctrl-C or a deadline.
    ///
    /// It runs about ten times a second, on the thread that compiles or calls. Its `Err` ends that
    /// work as a callback's does, and [`Error::into_callback_error`] gives it back.
    pub fn interrupt_check(
        mut self,
        check: impl Fn() -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.host.interrupt = Some(Arc::new(check));
        self
    }

    /// Keeps compiled code on disk, so that no later process compiles it again. [`Cache::user`] is the usual cache.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Compiles text, bytecode, a file or an op into kernels that have no undefined behaviour.
    ///
    /// Each access is checked, new buffers start as zeros, a `memref.dealloc` is left to the
    /// compiler, and a parallel loop runs in order unless its iterations are proved independent.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile). Also if the source holds an op that cannot be checked, which
    /// the error names, or if this compiler has a symbol or a shared library, or is not `checked`.
    pub fn compile_safe<'a>(&self, source: impl Into<Source<'a>>) -> Result<Program> {
        self.refuse_unchecked_options()?;
        let source = source.into().read()?;
        let compile = move |compiler: &Self, waiter: &Waiter| {
            Job::start(compiler, source, waiter)?.made_safe()?.compile()
        };
        // SAFETY: there is no native code, and the checks cover all that `made_safe` lets through.
        unsafe { self.link(None, compile) }
    }

    fn refuse_unchecked_options(&self) -> Result<()> {
        let unchecked = [
            (!self.settings.checked, "checked(false)"),
            (!self.settings.libraries.is_empty(), "shared_lib"),
            (!self.host.symbols.is_empty(), "symbol"),
        ];
        if let Some((_, option)) = unchecked.iter().find(|option| option.0) {
            let message = format!("a compiler with `{option}` cannot compile safely");
            return Err(Error::compile(message));
        }
        Ok(())
    }

    /// As [`compile_safe`](Self::compile_safe), for a source that you trust. It may hold any op and
    /// call native code, and its parallel loops, frees and new buffers stay as they are written.
    ///
    /// # Errors
    /// If the source does not parse or verify, holds an op that cannot be lowered, or calls a function
    /// that nothing defines, or if a callback does not match its declaration.
    ///
    /// # Safety
    /// The program's kernels are safe to call, so you vouch that they have no undefined behaviour on
    /// any arguments that you will pass and that fit their signatures: they read only what was written,
    /// use no buffer after freeing it, and race neither with each other nor with [`Program::save`]. No
    /// index in a loop overflows 64 bits and lands in bounds again. Pointers of the `llvm` dialect stay
    /// in bounds, and so do all accesses if [`checked`](Self::checked) is turned off. Returning an
    /// array, or lending it to a callback, counts as reading it, and each byte of an array of `i1` must
    /// stay 0 or 1. You also vouch for the symbols and the shared libraries.
    pub unsafe fn compile<'a>(&self, source: impl Into<Source<'a>>) -> Result<Program> {
        let source = source.into().read()?;
        let known = Job::recall(self, &source);
        let compile =
            move |compiler: &Self, waiter: &Waiter| Job::start(compiler, source, waiter)?.compile();
        // SAFETY: the caller vouches for the source and the libraries.
        unsafe { self.link(known, compile) }
    }

    /// Reads a program that [`Program::save`] wrote, with the options that it was compiled with.
    ///
    /// This compiler lends it callbacks, symbols, further libraries, an interrupt check and a cache. A
    /// program from another release or another kind of processor is compiled again from its source.
    ///
    /// # Errors
    /// If the file cannot be read or is damaged, and as for [`compile`](Self::compile).
    ///
    /// # Safety
    /// The file holds machine code, so it must come from someone whom you trust. You also vouch for
    /// all that [`compile`](Self::compile) asks.
    pub unsafe fn load(&self, path: impl AsRef<Path>) -> Result<Program> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.load_bytes(bytes) }
            .map_err(|error| error.context(format_args!("cannot load {}", path.display())))
    }

    /// As [`load`](Self::load), of what [`Program::to_bytes`] gave.
    ///
    /// # Errors
    /// As for `load`.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn load_bytes(&self, bytes: impl AsRef<[u8]>) -> Result<Program> {
        let saved = Saved::read(bytes.as_ref())?;
        let mut compiler = Self {
            settings: saved.settings.clone(),
            frontend: Frontend::default(),
            ..self.clone()
        };
        let known = &mut compiler.settings.libraries;
        let further = self
            .settings
            .libraries
            .iter()
            .filter(|path| !known.contains(path));
        // Those that are given now may stand in for those that have moved.
        *known = further
            .chain(
                known
                    .iter()
                    .filter(|path| self.settings.libraries.is_empty() || is_findable(path)),
            )
            .cloned()
            .collect();
        let restored = job::Restored::of(saved)?;
        drop(bytes);
        // SAFETY: the caller vouches for the program and the libraries.
        unsafe {
            compiler.link(None, move |compiler, waiter| {
                restored.compile(compiler, waiter)
            })
        }
    }

    /// Links the program that is `known`, or else what `compile` gives.
    ///
    /// # Safety
    /// That program and the libraries will run.
    unsafe fn link(
        &self,
        known: Option<Compiled>,
        compile: impl FnOnce(&Self, &Waiter) -> Result<Compiled> + Send + 'static,
    ) -> Result<Program> {
        self.refuse_other_machines()?;
        // SAFETY: the caller vouches for the libraries.
        let libraries = unsafe { Libraries::open(&self.settings.libraries) }?;
        let anew = || {
            let (compiler, check) = (self.clone(), self.host.interrupt.as_deref());
            abandon::run(check, move |waiter| compile(&compiler, waiter))
        };
        known.map_or_else(anew, Ok)?.link(&self.host, libraries)
    }

    /// Compiles as far as `stage`, and runs nothing.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), except that external functions may stay undefined.
    pub fn emit<'a>(&self, source: impl Into<Source<'a>>, stage: Stage) -> Result<Vec<u8>> {
        Job::start(self, source.into().read()?, &Waiter::default())?.emit(stage)
    }

    /// What the optimizer would do to each operation. Nothing is run.
    ///
    /// # Errors
    /// If the source does not parse or verify, or cannot be bufferized.
    pub fn explain<'a>(&self, source: impl Into<Source<'a>>) -> Result<Report> {
        Job::start(self, source.into().read()?, &Waiter::default())?.explain()
    }
}

/// Whether a library's path names a file, or is a bare name for the system to look for.
fn is_findable(path: &impl AsRef<Path>) -> bool {
    path.as_ref().exists() || path.as_ref().components().count() == 1
}

impl Program {
    /// Reads a saved program that needs no callbacks. See [`Compiler::load`].
    ///
    /// # Errors
    /// As for `Compiler::load`.
    ///
    /// # Safety
    /// As for `Compiler::load`.
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Compiler::new().load(path) }
    }
}
