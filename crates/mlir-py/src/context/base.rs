//! What a `Context` object holds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;
use mlir_core::{AnyId, BlockId, Context, ContextId, Diagnostic, OpId, sys};
use mlir_exec::Signatures;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::errors::Raised;
use super::lock;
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

impl BaseContext {
    pub(super) fn create() -> Self {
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

    /// Whether a turn would start at once.
    pub fn is_idle(&self, py: Python<'_>) -> bool {
        self.lock.try_turn(py).is_some()
    }

    #[inline(always)]
    pub(super) fn has_diagnostics(&self) -> bool {
        self.inbox.filled.load(Ordering::Relaxed)
    }

    pub(super) fn take_diagnostics(&self) -> Vec<Diagnostic> {
        self.inbox.filled.store(false, Ordering::Relaxed);
        std::mem::take(&mut *self.inbox.diagnostics())
    }

    #[inline(always)]
    pub(super) fn turn<'py>(&self, py: Python<'py>) -> PyResult<lock::Turn<'_, 'py>> {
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
    pub(super) fn release(&self, py: Python<'_>, id: AnyId) {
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
            result.map_err(|error| mlir_core::Error::callback(Raised(error)))
        })
    }

    /// The context with this handle, if it is one of ours that Python still holds.
    pub fn of_raw(py: Python<'_>, raw: sys::MlirContext) -> PyResult<Option<Ctx<'_>>> {
        static LIVE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let live = LIVE.import(py, "mlir._ir.context", "live_contexts")?;
        Ok(live
            .call_method1("get", (raw.ptr.addr(),))?
            .cast_into()
            .ok())
    }
}
