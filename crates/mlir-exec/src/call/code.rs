//! Machine code on its way into the process: symbols, linking, constructors and destructors.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::ThreadId;

use mlir_runtime::{CallState, Site};

use super::Libraries;
use crate::engine::{CONSTRUCT, DESTROY, Linked};
use crate::{Error, ErrorKind, Result};

/// One object file. It is linked on first use, so that symbols can be registered until then.
pub(crate) struct Code {
    pub object: Vec<u8>,
    sites: Arc<[Site]>,
    pending: Mutex<Pending>,
    linked: OnceLock<Linked>,
    constructed: OnceLock<Result<(), String>>,
    libraries: Libraries,
}

#[derive(Default)]
struct Pending {
    registered: HashMap<String, usize>,
    constructing: Option<ThreadId>,
}

impl Code {
    pub fn new(object: Vec<u8>, sites: Vec<Site>, libraries: Libraries) -> Self {
        Self {
            object,
            sites: sites.into(),
            libraries,
            pending: Mutex::default(),
            linked: OnceLock::new(),
            constructed: OnceLock::new(),
        }
    }

    pub fn sites(&self) -> &Arc<[Site]> {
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
        } else if self.linked.get().is_some_and(|linked| linked.imports(name)) {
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

    fn link(&self) -> Result<&Linked> {
        let pending = self.pending();
        if let Some(linked) = self.linked.get() {
            return Ok(linked);
        }
        let lookup = |name: &str| {
            (pending.registered.get(name).copied()).or_else(|| self.libraries.lookup(name))
        };
        let linked = Linked::new(&self.object, &lookup)?;
        Ok(self.linked.get_or_init(|| linked))
    }

    /// Runs one of the two generated functions without parameters, if the code has it.
    fn run(&self, linked: &Linked, name: &str) -> Result<()> {
        let Ok(address) = linked.lookup(name) else {
            return Ok(());
        };
        // SAFETY: both functions take and return nothing.
        let function =
            unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn()>(address) };
        // SAFETY: whoever made this code vouched for it.
        Ok(CallState::run_alone(&self.sites, || unsafe { function() })?)
    }

    /// Links the code and runs its global constructors, once.
    pub fn initialize(&self) -> Result<&Linked> {
        let linked = self.link()?;
        let this_thread = Some(std::thread::current().id());
        // A constructor may call the host, and the host come back here.
        if self.constructed.get().is_none() && self.pending().constructing == this_thread {
            return Ok(linked);
        }
        let constructed = self.constructed.get_or_init(|| {
            self.pending().constructing = this_thread;
            self.run(linked, CONSTRUCT)
                .map_err(|error| format!("a global constructor failed: {error}"))
        });
        constructed
            .clone()
            .map(|()| linked)
            .map_err(|message| Error::new(ErrorKind::Kernel, message))
    }

    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        self.initialize()?.lookup(name)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let (Some(linked), Some(Ok(()))) = (self.linked.get(), self.constructed.get()) {
            // A destructor's failure has nobody to go to.
            let _ = self.run(linked, DESTROY);
        }
    }
}
