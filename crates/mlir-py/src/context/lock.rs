//! Turns in a context. Its state is guarded by the GIL, so an uncontended turn costs no atomics.
//!
//! No Python code runs during a turn, except in a pass or pattern. That gets the context on loan
//! from the turn that runs it, so that its calls reborrow the one `&mut` that is live.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::thread::{self, Thread};
use std::time::Duration;

use mlir_core::Context;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::gil::GilCell;

/// How often a waiting thread looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
struct ThreadKey(usize);

impl ThreadKey {
    #[inline]
    fn current() -> Self {
        thread_local!(static MARK: u8 = const { 0 });
        MARK.with(|mark| Self(std::ptr::from_ref(mark).addr()))
    }
}

#[derive(Clone, Copy)]
enum Access {
    Free,
    InUse(ThreadKey),
    /// Only this thread may take a turn, and through this pointer.
    Lent(ThreadKey, NonNull<Context>),
    /// The next turn is this thread's, which has waited out a long one.
    Promised(ThreadKey),
}

struct State {
    access: Access,
    waiting: VecDeque<(ThreadKey, Thread)>,
}

// SAFETY: the pointer of a loan is followed only on the thread that it names.
unsafe impl Send for State {}

pub struct Lock {
    context: NonNull<Context>,
    state: GilCell<State>,
}

// SAFETY: a context is `Send`, and only the one thread that has the turn touches it.
unsafe impl Send for Lock {}
// SAFETY: as above.
unsafe impl Sync for Lock {}

/// Exclusive use of the context until it is dropped.
pub struct Turn<'a, 'py> {
    lock: &'a Lock,
    py: Python<'py>,
    context: NonNull<Context>,
    before: Access,
    /// Whether the GIL was released during the turn.
    pub long: bool,
}

impl Lock {
    pub fn new(context: Box<Context>) -> Self {
        let state = State {
            access: Access::Free,
            waiting: VecDeque::new(),
        };
        Self {
            context: NonNull::from(Box::leak(context)),
            state: GilCell::new(state),
        }
    }

    /// A turn, if one is to be had without waiting.
    #[inline]
    pub fn try_turn<'py>(&self, py: Python<'py>) -> Option<Turn<'_, 'py>> {
        let me = ThreadKey::current();
        self.state.with(py, |state| {
            let (context, before) = match state.access {
                Access::Free => (self.context, Access::Free),
                Access::Promised(thread) if thread == me => (self.context, Access::Free),
                Access::Lent(thread, loan) if thread == me => (loan, state.access),
                _ => return None,
            };
            state.access = Access::InUse(me);
            Some(Turn {
                lock: self,
                py,
                context,
                before,
                long: false,
            })
        })
    }

    #[inline]
    pub fn turn<'py>(&self, py: Python<'py>) -> PyResult<Turn<'_, 'py>> {
        self.try_turn(py).map_or_else(|| self.wait(py), Ok)
    }

    #[cold]
    fn wait<'py>(&self, py: Python<'py>) -> PyResult<Turn<'_, 'py>> {
        let me = ThreadKey::current();
        if matches!(self.state.with(py, |state| state.access), Access::InUse(user) if user == me) {
            let message = "the MLIR context is in the middle of another call on this thread";
            return Err(PyRuntimeError::new_err(message));
        }
        loop {
            self.state
                .with(py, |state| state.waiting.push_back((me, thread::current())));
            py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
            self.state.with(py, |state| {
                state.waiting.retain(|(thread, _)| *thread != me)
            });
            if let Some(turn) = self.try_turn(py) {
                return Ok(turn);
            }
            py.check_signals()?;
        }
    }

    /// Runs Python code in the middle of this thread's turn, letting it take turns of its own.
    pub fn lend<R>(
        &self,
        py: Python<'_>,
        context: &mut Context,
        borrower: impl FnOnce() -> R,
    ) -> R {
        let loan = Access::Lent(ThreadKey::current(), NonNull::from(context));
        let before = self
            .state
            .with(py, |state| std::mem::replace(&mut state.access, loan));
        // Ends the loan, even on a panic.
        let _restore = Turn {
            lock: self,
            py,
            context: self.context,
            before,
            long: false,
        };
        borrower()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box, and no turn outlives the lock.
        drop(unsafe { Box::from_raw(self.context.as_ptr()) });
    }
}

impl Turn<'_, '_> {
    #[inline]
    pub fn context(&mut self) -> &mut Context {
        // SAFETY: there is one turn at a time, and a lender does not use its reference meanwhile.
        unsafe { self.context.as_mut() }
    }
}

impl Drop for Turn<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.lock.state.with(self.py, |state| {
            state.access = self.before;
            if let (Access::Free, Some((next, thread))) = (self.before, state.waiting.front()) {
                // A thread that runs pass after pass gives up the GIL only while it has the turn.
                if self.long {
                    state.access = Access::Promised(*next);
                }
                thread.unpark();
            }
        });
    }
}
