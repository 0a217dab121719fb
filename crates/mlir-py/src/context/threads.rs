//! Names threads, and knows which of them will never run again.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;

use crate::calls::is_finalizing;
use crate::gil::GilCell;

/// Unlike an address, it is never given to a second thread.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadKey(u64);

static NEXT_KEY: AtomicU64 = AtomicU64::new(0);

/// In a forked child: the thread that forked, and the first key that was given out afterwards.
static FORK: GilCell<Option<(ThreadKey, u64)>> = GilCell::new(None);

impl ThreadKey {
    #[inline]
    pub fn current() -> Self {
        thread_local!(static KEY: u64 = NEXT_KEY.fetch_add(1, Ordering::Relaxed));
        KEY.with(|key| Self(*key))
    }

    /// Whether a `fork` has left the thread behind, or the interpreter's exit has stopped it.
    pub fn is_gone(self, py: Python<'_>) -> bool {
        let left_behind = |(forker, first_new)| self != forker && self.0 < first_new;
        self != Self::current()
            && (is_finalizing() || FORK.with(py, |fork| fork.is_some_and(left_behind)))
    }
}

/// Python calls this in the child of a `fork`.
#[pyfunction]
pub fn after_fork(py: Python<'_>) {
    let now = (ThreadKey::current(), NEXT_KEY.load(Ordering::Relaxed));
    FORK.with(py, |fork| *fork = Some(now));
}
