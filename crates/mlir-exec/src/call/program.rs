//! A compiled program, linked into this process.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::ptr::from_ref;
use std::sync::Arc;

use mlir_runtime::abi::{Deferred, names};
use mlir_runtime::interrupt::InterruptCheck;
use mlir_runtime::{Entry, Surroundings};
use serde_bytes::ByteBuf;

use super::callback::{BoundCallback, dispatch_callback};
use super::globals::Memory;
use super::{Callback, Code, Kernel, Libraries, Part, compile_all};
use crate::artifact::{Artifact, Interface, Key, Saved, Settings, encode, write_whole};
use crate::engine::{callback_symbol, entry_name};
use crate::signatures::comma_separated;
use crate::source::Bytes;
use crate::{Error, ErrorKind, Report, Result, Timings};

/// A program that is ready to be linked.
pub(crate) struct Compiled {
    pub settings: Settings,
    pub source: Bytes,
    pub key: Key,
    pub artifact: Artifact,
    /// One for each of the artifact's pieces.
    pub pieces: Vec<Arc<Part>>,
    /// The values that a saved program's variables had.
    pub variables: Vec<(String, ByteBuf)>,
    pub timings: Timings,
}

/// What this process lends to a program.
#[derive(Clone, Default)]
pub(crate) struct Host {
    pub symbols: BTreeMap<String, usize>,
    pub callbacks: BTreeMap<String, Callback>,
    pub interrupt: Option<Arc<InterruptCheck>>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_list()
            .entries(self.symbols.keys().chain(self.callbacks.keys())))
        .finish()
    }
}

pub(super) struct ProgramParts {
    /// It points to the callbacks, the pieces and the memory, and its destructors may use them, so it is dropped first.
    pub code: Code,
    pub interface: Interface,
    pub interrupt: Option<Arc<InterruptCheck>>,
    _callbacks: Vec<BoundCallback>,
    _deferred: Vec<Deferred>,
    pieces: Vec<Arc<Part>>,
    memory: Memory,
    /// A hash of the variables in `code`, from before any call.
    first_state: blake3::Hash,
    settings: Settings,
    source_name: String,
    allows_unregistered: bool,
    key: Key,
    report: Report,
    timings: Timings,
}

/// Compiled code. It is cheap to clone, and needs neither its source nor a context.
#[derive(Clone)]
pub struct Program(pub(super) Arc<ProgramParts>);

impl Compiled {
    /// Links the program, and runs its global constructors.
    pub fn link(self, host: &Host, libraries: Libraries) -> Result<Program> {
        let Self {
            source,
            artifact,
            pieces,
            mut timings,
            ..
        } = self;
        let (interface, mut symbols) = (artifact.interface, host.symbols.clone());
        let bind = |signature: &crate::Signature| {
            host.callbacks[&signature.name].bind(signature.clone(), interface.globals_are_writable)
        };
        let callbacks = interface
            .callbacks
            .iter()
            .map(bind)
            .collect::<Result<Vec<_>>>()?;
        let deferred: Vec<_> = pieces.iter().map(Part::deferred).collect();
        let mut memory = Memory::new(artifact.globals, source.bytes, source.literals)?;
        symbols.extend(memory.addresses());
        symbols.insert(
            names::CALLBACK.into(),
            dispatch_callback as *const () as usize,
        );
        for callback in &callbacks {
            symbols.insert(
                callback_symbol(&callback.signature.name),
                from_ref(callback).expose_provenance(),
            );
        }
        for (part, deferred) in pieces.iter().zip(&deferred) {
            symbols.insert(
                part.piece.deferred_symbol(),
                from_ref(deferred).expose_provenance(),
            );
            if part.piece.is_likely {
                symbols.insert(
                    part.piece.symbol(),
                    part.address()?.as_ptr().expose_provenance(),
                );
            }
        }
        let code = Code::new(artifact.object, artifact.sites, libraries);
        (symbols.iter()).try_for_each(|(name, &address)| code.register(name, address))?;
        // SAFETY: nobody else can run the code yet.
        let first_state = unsafe { code.initialize()?.hash_of_variables() };
        memory.restore(&self.variables);
        timings.end("link");
        Ok(Program(Arc::new(ProgramParts {
            code,
            interface,
            interrupt: host.interrupt.clone(),
            _callbacks: callbacks,
            _deferred: deferred,
            pieces,
            memory,
            first_state,
            settings: self.settings,
            source_name: source.name,
            allows_unregistered: source.allows_unregistered,
            key: self.key,
            report: artifact.report,
            timings,
        })))
    }
}

impl Program {
    /// The public function `name`.
    ///
    /// # Errors
    /// If there is none, or it takes or returns a type that the host cannot pass.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Some((_, signature)) = self
            .0
            .interface
            .functions
            .iter()
            .find(|(function, _)| function == name)
        else {
            let known = match comma_separated(self.kernel_names().map(|name| format!("@{name}"))) {
                names if names.is_empty() => "none".to_owned(),
                names => names,
            };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no public function @{name}; the program has {known}"),
            ));
        };
        let signature = signature
            .clone()
            .map_err(|reason| Error::new(ErrorKind::Unsupported, reason))?;
        let address = self.0.code.lookup(&entry_name(name))?;
        let surroundings = Surroundings {
            sites: self.0.code.sites().clone(),
            interrupt: self.0.interrupt.clone(),
            keeps_buffers: self.0.interface.keeps_buffers,
        };
        Ok(Kernel {
            // SAFETY: that is the entry of this function, and the kernel keeps its code.
            entry: unsafe { Entry::new(address, signature, surroundings) },
            program: self.clone(),
        })
    }

    /// The names of the public functions, in the source's order.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0
            .interface
            .functions
            .iter()
            .map(|(name, _)| name.as_str())
    }

    /// What the optimizer did to each operation, or why it did nothing.
    pub fn explain(&self) -> &Report {
        &self.0.report
    }

    /// Text or bytecode that compiles to this program again, on any machine.
    pub fn source(&self) -> &[u8] {
        self.0.memory.source()
    }

    /// Whether it has a global that is not constant, and so may remember something from call to call.
    pub fn has_variables(&self) -> bool {
        self.0.memory.has_variables() || self.0.first_state != blake3::hash(&[])
    }

    /// How long each stage of its compilation took.
    pub fn timings(&self) -> &Timings {
        &self.0.timings
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, which appears whole or not at all.
    ///
    /// # Errors
    /// As for `to_bytes`, and if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path.as_ref(), &self.to_bytes()?)
    }

    /// The program in the form that [`Compiler::load`](crate::Compiler::load) reads: its source, its
    /// options, all of its machine code, and the values that its `memref.global` variables have now.
    ///
    /// # Errors
    /// If a kernel has changed a global of another kind, whose value would be lost.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let parts = &*self.0;
        // SAFETY: whoever compiled the program vouched that saving it does not race with a kernel.
        let (state, variables) = unsafe {
            (
                parts.code.initialize()?.hash_of_variables(),
                parts.memory.variables(),
            )
        };
        if state != parts.first_state {
            let message = "a kernel has changed a global that is not a `memref.global` of numbers, and a \
                copy of the program would lose that value; save it before the first call";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        compile_all(&parts.pieces, || Ok(()))?;
        let artifact = encode(&Artifact {
            object: parts.code.object.clone(),
            pieces: parts.pieces.iter().map(|part| part.piece.clone()).collect(),
            globals: parts.memory.globals(),
            sites: parts.code.sites().to_vec(),
            interface: parts.interface.clone(),
            report: parts.report.clone(),
        });
        let objects = parts
            .pieces
            .iter()
            .map(|part| part.object().map(Into::into));
        let saved = Saved {
            settings: parts.settings.clone(),
            source_name: parts.source_name.clone(),
            allows_unregistered: parts.allows_unregistered,
            source: parts.memory.spell_source(),
            variables,
            key: parts.key,
            artifact: artifact.as_slice().into(),
            objects: objects.collect::<Result<_>>()?,
        };
        Ok(saved.to_bytes())
    }

    /// Whether `bytes` start as a saved program does.
    pub fn is_saved(bytes: &[u8]) -> bool {
        Saved::is_start_of(bytes)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program")
            .field(&self.kernel_names().collect::<Vec<_>>())
            .finish()
    }
}
