//! Compiling ahead of time, and for other machines.

use std::path::{Path, PathBuf};

use super::{Compiler, Job};
use crate::library::{Library, Name, Runtime};
use crate::{Error, ErrorKind, Result, Source, Target, abandon};

impl Compiler {
    /// Makes libraries and [`emit`](Self::emit) generate code for this kind of machine:
    /// `x86_64-linux-gnu` or `aarch64-linux-gnu`. Unless [`cpu`](Self::cpu) names one, it runs on
    /// every such processor.
    pub fn target(mut self, triple: impl Into<String>) -> Self {
        self.triple = Some(triple.into());
        self
    }

    /// Makes libraries and [`emit`](Self::emit) generate code for this processor and later ones. The
    /// names are LLVM's, such as `x86-64-v3`, `znver4` and `neoverse-n1`.
    pub fn cpu(mut self, name: impl Into<String>) -> Self {
        self.cpu = Some(name.into());
        self
    }

    pub(super) fn chosen_target(&self) -> Result<Target> {
        Target::named(self.triple.as_deref(), self.cpu.as_deref())?
            .capped(self.settings.max_vector_bits)
    }

    pub(super) fn refuse_other_machines(&self) -> Result<()> {
        let message = "a `target` or a `cpu` is for code that is written to a file, not for code that runs here";
        match self.triple.is_some() || self.cpu.is_some() {
            true => Err(Error::new(ErrorKind::InvalidOption, message)),
            false => Ok(()),
        }
    }

    /// Writes a C library to `path`, which ends in `libNAME.so` or `libNAME.a`, and the header
    /// `NAME.h` beside it. The library is checked and parallel, and needs neither LLVM nor Rust.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile), except that external functions are left to the linker. Also
    /// if this compiler has a callback or a symbol, or if a shared library finds no C compiler to link it.
    pub fn write_library<'a>(
        &self,
        source: impl Into<Source<'a>>,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let (name, kind) = Name::of_file(path.as_ref())?;
        let runtime = Runtime::of(&self.chosen_target()?)?;
        self.library(source.into(), name, |job| Ok(job))?
            .write_for_c(path.as_ref(), kind, runtime)
    }

    /// In a build script, compiles `source` into the crate that is being built, for its target.
    ///
    /// The crate depends on `mlir-runtime`, and gets a safe, typed function for each public one from
    /// `include!(concat!(env!("OUT_DIR"), "/NAME.rs"))`.
    ///
    /// # Errors
    /// As for [`compile_safe`](Self::compile_safe) and [`write_library`](Self::write_library), and
    /// outside a build script.
    pub fn build_into_crate<'a>(&self, source: impl Into<Source<'a>>, name: &str) -> Result<()> {
        self.refuse_unchecked_options()?;
        let variable = |name| {
            let message = format!("{name} is not set, as it is for a build script");
            std::env::var(name).map_err(|_| Error::new(ErrorKind::InvalidOption, message))
        };
        let (folder, triple) = (PathBuf::from(variable("OUT_DIR")?), variable("TARGET")?);
        let mut compiler = self.clone();
        if triple != variable("HOST")? {
            compiler.triple.get_or_insert(triple);
        }
        compiler
            .library(source.into(), Name::new(name)?, |job| job.made_safe())?
            .write_for_rust(&folder)?;
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-lib=static={name}");
        Ok(())
    }

    fn library(
        &self,
        source: Source<'_>,
        name: Name,
        secure: fn(Job<'_>) -> Result<Job<'_>>,
    ) -> Result<Library> {
        if let Some(symbol) = self
            .host
            .callbacks
            .keys()
            .chain(self.host.symbols.keys())
            .next()
        {
            let message =
                format!("a library cannot hold this process's `{symbol}`; leave it to the linker");
            return Err(Error::new(ErrorKind::InvalidOption, message));
        }
        let (source, mut compiler) = (source.read()?, self.clone());
        compiler.profile = false;
        // The check may end the compilation, but the code must not look for it.
        let check = compiler.host.interrupt.take();
        abandon::run(check.as_deref(), move |waiter| {
            let mut job = secure(Job::start(&compiler, source, waiter)?)?;
            job.options.debug_info = true;
            let compiled = job.compile()?;
            Library::new(name, compiler.chosen_target()?, compiled, || {
                waiter.is_there()
            })
        })
    }
}
