//! The native base of `Context`, and the ways to work in one.

pub mod defaults;
mod errors;
mod handle;
mod lock;
mod registry;
mod threads;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;
use mlir_core::{AnyId, BlockId, Context, ContextId, Diagnostic, OpId, Type, sys};
use mlir_exec::Signatures;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyDict, PyTuple};

pub use errors::{Failure, Raised, Signalled, plain_error};
pub use handle::Handle;
pub use registry::DialectRegistry;

use crate::calls::Invoke;
use crate::capsule::{self, Subject};
use crate::gil::{GilCell, Unowned};

pub type Ctx<'py> = Bound<'py, BaseContext>;

#[pyclass(frozen, subclass, module = "mlir._native")]
pub struct BaseContext {
    lock: lock::Lock,
    pub id: ContextId,
    inbox: Arc<Inbox>,
    pub state: GilCell<State>,
}

#[derive(Default)]
pub struct State {
    /// The one `Operation` of each op, and the one `Module` of each module, that Python holds.
    pub operations: HashMap<OpId, Unowned>,
    pub modules: HashMap<OpId, Unowned>,
    /// Objects of types that Python holds, which can be given out again.
    pub types: HashMap<Type, Unowned>,
    /// The version of the registry of classes that chose their classes.
    pub types_version: u64,
    /// Where `block.operations` was last read, so that a loop over its indices takes linear time.
    pub cursor: Option<Cursor>,
    /// Whether native code has been given IR, to which it may then add unnoticed.
    pub is_exposed: bool,
    /// Pins whose wrappers went while the context was in use.
    released: Vec<AnyId>,
    /// What each tree's functions took and returned before passes lowered them.
    pub signatures: HashMap<OpId, Signatures>,
}

/// What is known of a block's list of ops, for as long as its context stays at that revision.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub revision: u64,
    pub block: BlockId,
    pub length: Option<usize>,
    /// An op and its index, which is negative if it was counted from the end.
    pub last_read: Option<(isize, OpId)>,
}

/// Diagnostics wait here until the turn is over and Python may run.
#[derive(Default)]
struct Inbox {
    filled: AtomicBool,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl Inbox {
    fn diagnostics(&self) -> std::sync::MutexGuard<'_, Vec<Diagnostic>> {
        self.diagnostics
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ways to take a turn in a context. The work may run no Python code, except through `lend`.
pub trait Turns<'py> {
    /// Gives back the error of `mlir-core`, for the caller to translate.
    fn attempt<R>(&self, work: impl FnOnce(&mut Context) -> R) -> PyResult<R>;

    /// As `attempt`, with the GIL released.
    fn attempt_detached<R: Send>(&self, work: impl FnOnce(&mut Context) -> R + Send)
    -> PyResult<R>;

    fn raise(&self, error: mlir_core::Error, failure: Failure) -> PyErr;

    #[inline]
    fn with<R>(&self, work: impl FnOnce(&mut Context) -> mlir_core::Result<R>) -> PyResult<R> {
        self.attempt(work)?
            .map_err(|error| self.raise(error, Failure::default()))
    }

    /// A failure of MLIR's is an `MLIRError` with this summary.
    fn with_detached<R: Send>(
        &self,
        summary: &'static str,
        work: impl FnOnce(&mut Context) -> mlir_core::Result<R> + Send,
    ) -> PyResult<R> {
        self.attempt_detached(work)?
            .map_err(|error| self.raise(error, Failure::titled(summary)))
    }
}

impl<'py> Turns<'py> for Ctx<'py> {
    #[inline]
    fn attempt<R>(&self, work: impl FnOnce(&mut Context) -> R) -> PyResult<R> {
        let result = work(self.get().turn(self.py())?.context());
        deliver_diagnostics(self).map(|()| result)
    }

    fn attempt_detached<R: Send>(
        &self,
        work: impl FnOnce(&mut Context) -> R + Send,
    ) -> PyResult<R> {
        let mut turn = self.get().turn(self.py())?;
        turn.prolong();
        let context = turn.context();
        let result = self.py().detach(|| work(context));
        drop(turn);
        deliver_diagnostics(self).map(|()| result)
    }

    fn raise(&self, error: mlir_core::Error, failure: Failure) -> PyErr {
        errors::translate(self, error, failure).unwrap_or_else(|another| another)
    }
}

#[inline(always)]
fn deliver_diagnostics(context: &Ctx<'_>) -> PyResult<()> {
    match context.get().inbox.filled.load(Ordering::Relaxed) {
        true => empty_inbox(context),
        false => Ok(()),
    }
}

#[cold]
fn empty_inbox(context: &Ctx<'_>) -> PyResult<()> {
    let inbox = &context.get().inbox;
    inbox.filled.store(false, Ordering::Relaxed);
    let diagnostics = std::mem::take(&mut *inbox.diagnostics());
    errors::report(context, &diagnostics)
}

impl BaseContext {
    #[inline(always)]
    fn turn<'py>(&self, py: Python<'py>) -> PyResult<lock::Turn<'_, 'py>> {
        let mut turn = self.lock.turn(py)?;
        if self.state.with(py, |state| !state.released.is_empty()) {
            self.undo_released_pins(py, turn.context());
        }
        Ok(turn)
    }

    #[cold]
    fn undo_released_pins(&self, py: Python<'_>, ctx: &mut Context) {
        if ctx.is_sandbox() {
            return;
        }
        let released = self
            .state
            .with(py, |state| std::mem::take(&mut state.released));
        released.into_iter().for_each(|id| ctx.unpin(id));
        ctx.collect();
    }

    /// Undoes a pin without waiting, as a finalizer must.
    #[inline]
    fn release(&self, py: Python<'_>, id: AnyId) {
        match self.lock.try_turn(py) {
            // A hook's sandbox frees its own trees, and knows nothing of other pins.
            Some(mut turn) if !turn.is_in_sandbox() => {
                turn.context().unpin(id);
                turn.context().collect();
            }
            _ => self.state.with(py, |state| state.released.push(id)),
        }
    }

    /// Runs Python code for a pass or pattern, whose exception becomes the run's error.
    pub fn lend<R>(
        this: &Py<Self>,
        context: &mut Context,
        borrower: impl for<'py> FnOnce(&Ctx<'py>) -> PyResult<R>,
    ) -> mlir_core::Result<R> {
        Python::attach(|py| {
            let _stack = crate::stack::CurrentStack::announce(py);
            let result = this
                .get()
                .lock
                .lend(py, context, || borrower(this.bind(py)));
            result.map_err(|error| mlir_core::Error::callback(errors::Raised(error)))
        })
    }

    /// The context with this handle, if it is one of ours that Python still holds.
    pub fn of_raw(py: Python<'_>, raw: sys::MlirContext) -> PyResult<Option<Ctx<'_>>> {
        static LIVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let live = LIVE.import(py, "mlir._ir.context", "live_contexts")?;
        Ok(live
            .invoke_method("get", (raw.ptr.addr(),))?
            .cast_into()
            .ok())
    }
}

#[pymethods]
impl BaseContext {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        let (context, inbox) = (Context::new(), Arc::<Inbox>::default());
        let sink = inbox.clone();
        context.attach_diagnostic_handler(move |diagnostic| {
            sink.diagnostics().push(diagnostic.clone());
            sink.filled.store(true, Ordering::Relaxed);
            true
        });
        Self {
            id: context.id(),
            lock: lock::Lock::new(context),
            inbox,
            state: GilCell::default(),
        }
    }

    fn __enter__(slf: Ctx<'_>) -> PyResult<Ctx<'_>> {
        defaults::enter(&slf).map(|()| slf)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(slf: &Ctx<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        defaults::leave(slf)
    }

    #[getter]
    fn _address(slf: &Ctx<'_>) -> PyResult<usize> {
        slf.attempt(|ctx| ctx.as_raw().ptr.addr())
    }

    #[getter(_CAPIPtr)]
    fn capsule<'py>(slf: &Ctx<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsule::make(slf, Subject::Context)
    }

    #[staticmethod]
    #[pyo3(name = "_CAPICreate", signature = (capsule, /))]
    fn from_capsule<'py>(capsule: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        capsule::from_capsule("Context", capsule)
    }

    #[staticmethod]
    fn _get_live_count() -> usize {
        Context::live_count()
    }

    fn _get_live_module_count(&self, py: Python<'_>) -> usize {
        self.state.with(py, |state| state.modules.len())
    }

    fn _get_live_operation_count(&self, py: Python<'_>) -> usize {
        self.state.with(py, |state| state.operations.len())
    }

    fn _live_objects<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        self.state.with(py, |state| {
            let held = state.modules.values().chain(state.operations.values());
            // SAFETY: an object takes itself out of these tables before its memory is freed.
            held.filter_map(|object| unsafe { object.upgrade(py) })
                .collect()
        })
    }

    #[getter]
    fn allow_unregistered_dialects(slf: &Ctx<'_>) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.allows_unregistered_dialects())
    }

    #[setter]
    fn set_allow_unregistered_dialects(slf: &Ctx<'_>, allow: bool) -> PyResult<()> {
        slf.attempt(|ctx| ctx.set_allow_unregistered_dialects(allow))
    }

    fn enable_multithreading(slf: &Ctx<'_>, enable: bool) -> PyResult<()> {
        slf.attempt(|ctx| ctx.set_multithreading(enable))
    }

    fn get_num_threads(slf: &Ctx<'_>) -> PyResult<usize> {
        slf.attempt(|ctx| ctx.thread_count())
    }

    fn is_registered_operation(slf: &Ctx<'_>, operation_name: &str) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.is_registered_op(operation_name))
    }

    fn load_all_available_dialects(slf: &Ctx<'_>) -> PyResult<()> {
        slf.attempt(|ctx| ctx.load_all_dialects())
    }

    fn _load_dialect(slf: &Ctx<'_>, namespace: &str) -> PyResult<bool> {
        slf.attempt(|ctx| ctx.load_dialect(namespace).is_ok())
    }

    fn append_dialect_registry(slf: &Ctx<'_>, registry: &DialectRegistry) -> PyResult<()> {
        // SAFETY: both are live, and the context copies what the registry holds.
        slf.attempt(|ctx| unsafe {
            sys::mlirContextAppendDialectRegistry(ctx.as_raw(), registry.as_raw())
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use defaults::*;
    crate::export!(module: BaseContext, DialectRegistry;
        enter, leave, current_context, current_location, current_insertion_point,
        default_loc_context, set_location_source, errors::emit_error, threads::after_fork)
}
