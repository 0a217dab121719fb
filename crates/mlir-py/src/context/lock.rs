//! Turns in a context. Its state is guarded by the GIL, so an uncontended turn costs no atomics.
//!
//! No Python code runs during a turn, except in a pass or pattern. That gets the context on loan
//! from the turn that runs it, so that its calls reborrow the one `&mut` that is live.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::thread::{self, Thread};
use std::time::Duration;

use mlir_core::Context;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::threads::ThreadKey;
use crate::gil::GilCell;

/// How often a waiting thread looks for Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The lock that each waiting thread wants, by its address.
static WANTED: GilCell<Vec<(ThreadKey, usize)>> = GilCell::new(Vec::new());

#[derive(Clone, Copy)]
enum Access {
    Free,
    /// A turn that keeps the GIL, so only its own thread can see this.
    InUse,
    /// A turn that has released the GIL.
    InLongUse(ThreadKey),
    /// Only this thread may take a turn, and through this pointer.
    Lent(ThreadKey, NonNull<Context>),
    /// The next turn is this thread's, which has waited out a long one.
    Promised(ThreadKey),
}

/// Lets the GIL guard the lock's state.
struct State(Cell<Access>);

impl State {
    #[inline(always)]
    fn get(&self, _: Python<'_>) -> Access {
        self.0.get()
    }

    #[inline(always)]
    fn set(&self, _: Python<'_>, access: Access) {
        self.0.set(access);
    }
}

pub struct Lock {
    context: NonNull<Context>,
    access: State,
    waiting: GilCell<VecDeque<(ThreadKey, Thread)>>,
}

// SAFETY: a context is `Send`, and only the thread that has the turn or the loan touches it.
// The rest is touched only under the GIL.
unsafe impl Send for Lock {}
// SAFETY: as above.
unsafe impl Sync for Lock {}

/// Exclusive use of the context until it is dropped.
pub struct Turn<'a, 'py> {
    lock: &'a Lock,
    py: Python<'py>,
    context: NonNull<Context>,
    before: Access,
}

impl Lock {
    pub fn new(context: Box<Context>) -> Self {
        Self {
            context: NonNull::from(Box::leak(context)),
            access: State(Cell::new(Access::Free)),
            waiting: GilCell::default(),
        }
    }

    /// A turn, if one is to be had without waiting.
    #[inline(always)]
    pub fn try_turn<'py>(&self, py: Python<'py>) -> Option<Turn<'_, 'py>> {
        let (context, before) = match self.access.get(py) {
            Access::Free => (self.context, Access::Free),
            Access::Promised(thread) if thread == ThreadKey::current() => {
                (self.context, Access::Free)
            }
            lent @ Access::Lent(thread, loan) if thread == ThreadKey::current() => (loan, lent),
            _ => return None,
        };
        self.access.set(py, Access::InUse);
        Some(Turn {
            lock: self,
            py,
            context,
            before,
        })
    }

    #[inline(always)]
    pub fn turn<'py>(&self, py: Python<'py>) -> PyResult<Turn<'_, 'py>> {
        match self.try_turn(py) {
            Some(turn) => Ok(turn),
            None => self.wait(py),
        }
    }

    /// The thread that is in the middle of a turn.
    fn user(&self, py: Python<'_>) -> Option<ThreadKey> {
        match self.access.get(py) {
            Access::InUse => Some(ThreadKey::current()),
            Access::InLongUse(user) | Access::Lent(user, _) => Some(user),
            Access::Free | Access::Promised(_) => None,
        }
    }

    /// Why a turn would never come, if so.
    fn hopeless(&self, py: Python<'_>) -> Option<&'static str> {
        let (me, mut user) = (ThreadKey::current(), self.user(py)?);
        if user == me {
            return Some("the MLIR context is in the middle of another call on this thread");
        }
        if user.is_gone(py) {
            return Some(
                "the MLIR context was in use by another thread when the process forked or began to exit",
            );
        }
        WANTED.with(py, |wanted| {
            wanted.retain(|(thread, _)| !thread.is_gone(py));
            for _ in 0..wanted.len() {
                let (_, address) = wanted.iter().find(|(thread, _)| *thread == user)?;
                // SAFETY: a thread borrows the lock for as long as its entry is there.
                user = unsafe { &*std::ptr::with_exposed_provenance::<Self>(*address) }.user(py)?;
                if user == me {
                    return Some(
                        "deadlock: the MLIR context is in use by a pass that waits for one that this thread's pass is using",
                    );
                }
            }
            None
        })
    }

    #[cold]
    fn wait<'py>(&self, py: Python<'py>) -> PyResult<Turn<'_, 'py>> {
        let me = ThreadKey::current();
        let address = std::ptr::from_ref(self).expose_provenance();
        loop {
            if matches!(self.access.get(py), Access::Promised(next) if next.is_gone(py)) {
                self.access.set(py, Access::Free);
            }
            if let Some(turn) = self.try_turn(py) {
                return Ok(turn);
            }
            if let Some(reason) = self.hopeless(py) {
                return Err(PyRuntimeError::new_err(reason));
            }
            self.waiting.with(py, |waiting| {
                waiting.retain(|(thread, _)| !thread.is_gone(py));
                waiting.push_back((me, thread::current()));
            });
            WANTED.with(py, |wanted| wanted.push((me, address)));
            py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
            WANTED.with(py, |wanted| wanted.retain(|(thread, _)| *thread != me));
            self.waiting
                .with(py, |waiting| waiting.retain(|(thread, _)| *thread != me));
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
        let before = self.access.get(py);
        self.access.set(py, loan);
        // Ends the loan, even on a panic.
        let _restore = Turn {
            lock: self,
            py,
            context: self.context,
            before,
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
    /// Call before releasing the GIL.
    pub fn prolong(&mut self) {
        self.lock
            .access
            .set(self.py, Access::InLongUse(ThreadKey::current()));
    }

    #[cold]
    fn end_and_wake(&self) {
        let (access, py) = (&self.lock.access, self.py);
        let was_long = matches!(access.get(py), Access::InLongUse(_));
        access.set(py, self.before);
        self.lock.waiting.with(py, |waiting| {
            if let (Access::Free, Some((next, thread))) = (self.before, waiting.front()) {
                // A thread that runs pass after pass gives up the GIL only while it has the turn.
                if was_long {
                    access.set(py, Access::Promised(*next));
                }
                thread.unpark();
            }
        });
    }

    #[inline]
    pub fn is_in_sandbox(&self) -> bool {
        // SAFETY: as in `context`.
        unsafe { self.context.as_ref() }.is_sandbox()
    }

    #[inline]
    pub fn context(&mut self) -> &mut Context {
        // SAFETY: there is one turn at a time, and a lender does not use its reference meanwhile.
        unsafe { self.context.as_mut() }
    }
}

impl Drop for Turn<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self
            .lock
            .waiting
            .with(self.py, |waiting| waiting.is_empty())
        {
            self.lock.access.set(self.py, self.before);
        } else {
            self.end_and_wake();
        }
    }
}
