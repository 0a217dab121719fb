//! Signals that would end the program in the middle of saving.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

static RECEIVED: AtomicI32 = AtomicI32::new(0);

/// From `begin` until it is dropped, a request to end the program waits.
#[derive(Default)]
pub struct Postponed {
    earlier_handlers: Vec<(c_int, libc::sighandler_t)>,
}

impl Postponed {
    pub fn begin(&mut self) {
        // A mask would not do, since any thread of the pool can take the signal.
        extern "C" fn record(signal: c_int) {
            RECEIVED.store(signal, Ordering::SeqCst);
        }
        if self.earlier_handlers.is_empty() {
            for signal in [
                libc::SIGINT,
                libc::SIGTERM,
                libc::SIGHUP,
                libc::SIGQUIT,
                libc::SIGXFSZ,
            ] {
                // SAFETY: the handler only stores to an atomic.
                let earlier = unsafe { libc::signal(signal, record as *const () as usize) };
                self.earlier_handlers.push((signal, earlier));
            }
        }
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        for &(signal, handler) in &self.earlier_handlers {
            // SAFETY: this is the handler that the signal had.
            unsafe { libc::signal(signal, handler) };
        }
        if let signal @ 1.. = RECEIVED.swap(0, Ordering::SeqCst) {
            // SAFETY: no preconditions.
            unsafe { libc::raise(signal) };
        }
    }
}
