//! The context: the owner of all IR.

pub(crate) mod diagnostics;
pub(crate) mod global;
mod handles;
pub(crate) mod live;
mod pins;
pub(crate) mod scope;
mod symbol_index;
pub(crate) mod table;

pub(crate) use pins::destroy_roots;

use crate::edit::infer::CheckedInputs;
use crate::ffi::string_ref;
use crate::uniqued::depth::Depths;
use crate::{ContextId, Error, ErrorKind, Result, sys};
use std::cell::{Cell, RefCell};
use std::{fmt, ptr};

/// Defines an unsized struct, and a sized twin with the same fields to build it from.
macro_rules! unsized_struct {
    ($(#[$doc:meta])* pub struct $name:ident from $twin:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[repr(C)]
        pub struct $name { $($fields)* _unsized: [()] }

        #[repr(C)]
        struct $twin { $($fields)* }

        impl $twin {
            fn into_unsized(self) -> Box<$name> {
                let start = Box::into_raw(Box::new(self)).cast::<()>();
                // SAFETY: both are `repr(C)` with the same fields, and the tail takes no room.
                unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(start, 0) as *mut $name) }
            }
        }
    };
}

unsized_struct! {
    /// Owns an MLIR context and every operation made in it.
    ///
    /// Operations live until they are erased or the context is dropped. Reading takes `&Context` and
    /// editing `&mut Context`, so no view can outlive an edit:
    ///
    /// ```compile_fail,E0502
    /// let mut ctx = mlir_core::Context::new();
    /// let module = ctx.parse_module("").unwrap();
    /// let view = ctx.op(module).unwrap();
    /// ctx.erase(module).unwrap();
    /// view.name();
    /// ```
    ///
    /// A context can move to another thread, but cannot be shared between threads:
    ///
    /// ```compile_fail,E0277
    /// let ctx = mlir_core::Context::new();
    /// std::thread::scope(|threads| {
    ///     threads.spawn(|| ctx.live_module_count());
    /// });
    /// ```
    ///
    /// It is unsized, so that a pass cannot swap away, and then drop, the context that it is running in:
    ///
    /// ```compile_fail,E0277
    /// fn steal(ctx: &mut mlir_core::Context) {
    ///     std::mem::swap(ctx, &mut *mlir_core::Context::new());
    /// }
    /// ```
    pub struct Context from Fields {
        pub(crate) raw: sys::MlirContext,
        pub(crate) id: ContextId,
        pub(crate) table: RefCell<table::Table>,
        pub(crate) scopes: Vec<scope::Scope>,
        pub(crate) diagnostics: diagnostics::Diagnostics,
        pub(crate) depths: RefCell<Depths>,
        pub(crate) op_kinds: RefCell<crate::edit::op_kinds::OpKinds>,
        pub(crate) checked_inputs: RefCell<CheckedInputs>,
        symbol_indexes: RefCell<symbol_index::SymbolIndexes>,
        /// The address of a root that verifies and shares no use with another tree; 0 after any edit.
        pub(crate) sound_root: Cell<usize>,
        revision: Cell<u64>,
        /// The owners of dense resources' bytes. Fields drop after the MLIR context is destroyed.
        pub(crate) buffers: RefCell<Vec<Box<dyn Send>>>,
        pub(crate) translations_registered: Cell<bool>,
        pub(crate) hosting: crate::define::Hosting,
        multithreaded: bool,
    }
}

// SAFETY: an MLIR context is not tied to a thread, and all that points into this one borrows it.
// Handlers and buffers are `Send`. Scopes exist only while a run holds `&mut` on its own thread.
// Only its own sandboxes share its registry, and their hooks are `Send + Sync`.
unsafe impl Send for Context {}

impl Context {
    /// A context that knows every upstream dialect, and loads each when it is first needed.
    #[must_use]
    pub fn new() -> Box<Self> {
        // SAFETY: the registry is live, and is only read.
        let raw = unsafe { sys::mlirContextCreateWithRegistry(global::registry(), false) };
        let id = global::lock(&global::LIVE).add(raw);
        // SAFETY: the context is live, and `drop` destroys it before its fields.
        let diagnostics = unsafe { diagnostics::Diagnostics::attach(raw, id) };
        Self::assemble(raw, (id, id), diagnostics, Default::default())
    }

    /// The second id is that of the table, which differs from the first only in a sandbox.
    pub(crate) fn assemble(
        raw: sys::MlirContext,
        (id, table): (ContextId, ContextId),
        diagnostics: diagnostics::Diagnostics,
        hosting: crate::define::Hosting,
    ) -> Box<Self> {
        Fields {
            raw,
            id,
            table: RefCell::new(table::Table::new(table)),
            scopes: Vec::new(),
            diagnostics,
            hosting,
            depths: RefCell::default(),
            op_kinds: RefCell::default(),
            checked_inputs: RefCell::default(),
            symbol_indexes: RefCell::default(),
            sound_root: Cell::new(0),
            revision: Cell::new(0),
            buffers: RefCell::default(),
            translations_registered: Cell::new(false),
            multithreaded: true,
        }
        .into_unsized()
    }

    /// The identity of this context.
    pub fn id(&self) -> ContextId {
        self.id
    }

    /// A number that changes whenever this crate may have added, moved or removed an op.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision.get()
    }

    #[inline]
    pub(crate) fn note_edit(&self) {
        self.sound_root.set(0);
        self.revision.set(self.revision.get() + 1);
    }

    /// The C API's handle, valid while this context lives.
    ///
    /// Code that edits IR through the C API must go through [`Context::edit_raw`].
    pub fn as_raw(&self) -> sys::MlirContext {
        self.raw
    }

    /// The identity of the live context that has this handle, if it is one of this crate's.
    pub fn id_of_raw(raw: sys::MlirContext) -> Option<ContextId> {
        let live = global::lock(&global::LIVE);
        live.by_address
            .iter()
            .find(|(address, _)| *address == raw.ptr.addr())
            .map(|&(_, id)| id)
    }

    /// Whether ops, types and attributes of unknown dialects are accepted. They are not, at first.
    pub fn allows_unregistered_dialects(&self) -> bool {
        // SAFETY: the context is live.
        unsafe { sys::mlirContextGetAllowUnregisteredDialects(self.raw) }
    }

    /// Accepts or refuses ops, types and attributes of unknown dialects.
    pub fn set_allow_unregistered_dialects(&mut self, allow: bool) {
        self.sound_root.set(0);
        // SAFETY: the context is live, and no other thread is working in it.
        unsafe { sys::mlirContextSetAllowUnregisteredDialects(self.raw, allow) }
    }

    /// Loads a dialect now. Parsing and creating ops load what they need without this.
    pub fn load_dialect(&self, namespace: &str) -> Result<()> {
        // SAFETY: the context is live, and no other thread is working in it.
        let dialect = unsafe { sys::mlirContextGetOrLoadDialect(self.raw, string_ref(namespace)) };
        if dialect.ptr.is_null() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no dialect named '{namespace}'"),
            ));
        }
        Ok(())
    }

    /// Loads every dialect now.
    pub fn load_all_dialects(&self) {
        // SAFETY: the context is live, and no other thread is working in it.
        unsafe { sys::mlirContextLoadAllAvailableDialects(self.raw) }
    }

    /// How many dialects have been loaded so far.
    pub fn loaded_dialect_count(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { sys::mlirContextGetNumLoadedDialects(self.raw) as usize }
    }

    /// Lets the verifier and passes use the thread pool that all contexts share, as they do at first.
    pub fn set_multithreading(&mut self, enabled: bool) {
        self.multithreaded = enabled;
    }

    /// How many threads the verifier and passes may use.
    pub fn thread_count(&self) -> usize {
        // SAFETY: the context is live.
        self.with_threads(true, || unsafe {
            sys::mlirContextGetNumThreads(self.raw) as usize
        })
    }

    /// Runs native work with the pool attached. It is detached otherwise, which spares uniquing its locks.
    pub(crate) fn with_threads<T>(&self, wanted: bool, work: impl FnOnce() -> T) -> T {
        let wanted = wanted && !self.is_sandbox() && !self.has_defined_dialects();
        if !(wanted && self.multithreaded && self.scopes.is_empty()) {
            return work();
        }
        // SAFETY: threading is off, as this call requires, and the pool is never destroyed.
        unsafe { sys::mlirContextSetThreadPool(self.raw, global::thread_pool()) };
        let result = work();
        // SAFETY: MLIR waits for its tasks before it returns.
        unsafe { sys::mlirContextEnableMultithreading(self.raw, false) };
        result
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_sandbox() {
            return;
        }
        global::lock(&global::LIVE)
            .by_address
            .retain(|&(_, id)| id != self.id);
        let roots = self.table.get_mut().roots();
        let roots: Vec<_> = roots
            .map(|(_, at)| sys::MlirOperation {
                ptr: ptr::with_exposed_provenance_mut(at),
            })
            .collect();
        // SAFETY: these are all the trees, so nothing else uses them or, after them, the context.
        unsafe {
            destroy_roots(&roots);
            sys::mlirContextDestroy(self.raw);
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.id.0).finish()
    }
}
