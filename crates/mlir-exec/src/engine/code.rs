//! Machine code on its way into the process: symbols, linking, constructors and destructors.

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;

use super::library::Libraries;
use super::llvm::{Jit, Machine, Module, undefined_symbols};
use crate::runtime::{CallState, Site};
use crate::signatures::comma_separated;
use crate::{Error, ErrorKind, Result};

pub(super) const CONSTRUCT: &str = "mlir_exec_construct";
pub(super) const DESTROY: &str = "mlir_exec_destroy";

/// One object file. It is linked on first use, so that symbols can be registered until then.
pub(crate) struct Code {
    sites: Vec<Site>,
    /// The symbols that the object lacks, each with whether it may stay null.
    imports: Vec<(String, bool)>,
    pending: Mutex<Pending>,
    jit: OnceLock<Jit>,
    constructed: OnceLock<Result<(), String>>,
    libraries: Libraries,
}

struct Pending {
    /// Emptied once it is linked.
    object: Vec<u8>,
    registered: HashMap<String, usize>,
    constructing: Option<ThreadId>,
}

impl Code {
    /// Generates code for an optimized module.
    pub(super) fn new(
        machine: &Machine,
        module: Module,
        sites: Vec<Site>,
        libraries: Libraries,
    ) -> Result<Self> {
        let globals = module.functions().into_iter().chain(module.variables());
        let optional: HashSet<_> = globals
            .filter(|global| global.is_optional())
            .map(|global| global.name())
            .collect();
        let object = machine.emit_object(module)?;
        let imports = undefined_symbols(&object)?
            .into_iter()
            .map(|name| (name.clone(), optional.contains(&name)))
            .collect();
        let pending = Mutex::new(Pending {
            object,
            registered: HashMap::new(),
            constructing: None,
        });
        Ok(Self {
            sites,
            libraries,
            imports,
            pending,
            jit: OnceLock::new(),
            constructed: OnceLock::new(),
        })
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn register(&self, name: &str, address: usize) -> Result<()> {
        let mut pending = self.pending();
        let problem = if address == 0 {
            "its address is null"
        } else if pending.registered.contains_key(name) {
            "it is already registered"
        } else if self.jit.get().is_some() && self.imports.iter().any(|(import, _)| import == name)
        {
            "the code is already linked to another definition; register symbols before the first lookup"
        } else {
            pending.registered.insert(name.to_owned(), address);
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Link,
            format!("cannot register `{name}`: {problem}"),
        ))
    }

    fn link(&self) -> Result<&Jit> {
        let mut pending = self.pending();
        if let Some(jit) = self.jit.get() {
            return Ok(jit);
        }
        let (mut resolved, mut missing) = (Vec::new(), Vec::new());
        for (name, optional) in &self.imports {
            let address =
                (pending.registered.get(name).copied()).or_else(|| self.libraries.lookup(name));
            match address.or(optional.then_some(0)) {
                Some(address) => resolved.push((name.clone(), address)),
                None => missing.push(format!("`{name}`")),
            }
        }
        if !missing.is_empty() {
            let message = format!(
                "nothing defines {}: give a callback, a symbol or a shared library that does",
                comma_separated(missing)
            );
            return Err(Error::new(ErrorKind::Link, message));
        }
        let jit = Jit::new(&pending.object, &resolved)?;
        jit.lookup(CONSTRUCT)?;
        pending.object = Vec::new();
        Ok(self.jit.get_or_init(|| jit))
    }

    /// Runs one of the two generated functions without parameters.
    fn run(&self, jit: &Jit, name: &str) -> Result<()> {
        // SAFETY: both functions take and return nothing.
        let function = unsafe {
            std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn()>(jit.lookup(name)?)
        };
        let call = CallState::default();
        // SAFETY: whoever made this code vouched for it.
        call.run(|| unsafe { function() });
        call.release_blocks();
        if call.failed() {
            Err(call.take_error(&self.sites))
        } else {
            Ok(())
        }
    }

    /// Links the code and runs its global constructors, once.
    pub fn initialize(&self) -> Result<&Jit> {
        let jit = self.link()?;
        let this_thread = Some(std::thread::current().id());
        // A constructor may call the host, and the host come back here.
        if self.constructed.get().is_none() && self.pending().constructing == this_thread {
            return Ok(jit);
        }
        let constructed = self.constructed.get_or_init(|| {
            self.pending().constructing = this_thread;
            self.run(jit, CONSTRUCT)
                .map_err(|error| format!("a global constructor failed: {error}"))
        });
        constructed
            .clone()
            .map(|()| jit)
            .map_err(|message| Error::new(ErrorKind::Kernel, message))
    }

    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        self.initialize()?.lookup(name)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let (Some(jit), Some(Ok(()))) = (self.jit.get(), self.constructed.get()) {
            // A destructor's failure has nobody to go to.
            let _ = self.run(jit, DESTROY);
        }
    }
}
