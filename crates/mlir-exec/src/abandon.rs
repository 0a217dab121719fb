//! Runs work that cannot be stopped on a thread of its own, so that its caller can be interrupted.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, Once, PoisonError};

use crate::{Error, Result};
use mlir_runtime::interrupt::{self, InterruptCheck};

/// As much as a process's first thread has, since LLVM recurses.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// How many threads are still at work that nobody waits for.
static ABANDONED: AtomicUsize = AtomicUsize::new(0);

/// Tells the work that nobody waits for it any more.
#[derive(Default)]
pub(crate) struct Waiter(AtomicBool);

impl Waiter {
    /// Fails if the work may as well stop.
    pub fn is_there(&self) -> Result<()> {
        match self.0.load(Relaxed) {
            true => Err(Error::compile("interrupted")),
            false => Ok(()),
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        ABANDONED.fetch_sub(usize::from(*self.0.get_mut()), SeqCst);
    }
}

/// Runs `work`, and gives up on it as soon as `check` fails.
pub(crate) fn run<T: Send + 'static>(
    check: Option<&InterruptCheck>,
    work: impl FnOnce(&Waiter) -> Result<T> + Send + 'static,
) -> Result<T> {
    let Some(check) = check else {
        return work(&Waiter::default());
    };
    let (waiter, (sender, outcome)) = (Arc::new(Waiter::default()), channel());
    let job = {
        let waiter = waiter.clone();
        Arc::new(Mutex::new(Some(move || drop(sender.send(work(&waiter))))))
    };
    let take_job = move || {
        let job = job.lock().unwrap_or_else(PoisonError::into_inner).take();
        job.into_iter().for_each(|job| job());
    };
    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(take_job.clone());
    if thread.is_err() {
        take_job();
    }
    loop {
        match outcome.recv_timeout(interrupt::PERIOD) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {
                interrupt::ask(check).inspect_err(|_| abandon(&waiter))?
            }
            Err(RecvTimeoutError::Disconnected) => {
                let panic = thread.ok().and_then(|thread| thread.join().err());
                std::panic::resume_unwind(
                    panic.expect("only a panic ends the work without an outcome"),
                )
            }
        }
    }
}

fn abandon(waiter: &Waiter) {
    static GUARDED: Once = Once::new();
    ABANDONED.fetch_add(1, SeqCst);
    waiter.0.store(true, Relaxed);
    GUARDED.call_once(guard_exit);
}

/// C++ destroys its globals at exit, which would crash a thread that is still in LLVM.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn guard_exit() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    extern "C" fn leave_at_once(status: c_int, _: *mut c_void) {
        if ABANDONED.load(SeqCst) > 0 {
            // SAFETY: the process is ending, and loses none of its output.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status)
            }
        }
    }
    // SAFETY: the handler has the type that the C library expects, and needs no data.
    unsafe { on_exit(leave_at_once, std::ptr::null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn guard_exit() {}
