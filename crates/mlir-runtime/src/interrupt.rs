//! Lets the host end a long call.
//!
//! While such calls run, a thread advances `TICK` ten times a second. A loop compares it with the
//! value that its function last saw, which costs two loads, and calls `poll` when they differ.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use crate::abi::names;
use crate::{BoxError, CallState, ErrorKind, Failure, Fault, symbols};

/// Asked now and then whether the work should go on.
pub type InterruptCheck = dyn Fn() -> Result<(), BoxError> + Send + Sync;

pub const PERIOD: Duration = Duration::from_millis(100);

/// The thread ends after this many ticks that no call saw. Starting it costs as much as a small call.
const MOST_UNHEEDED: u32 = 20;

/// Set in [`TICK`] while no thread advances it. What a function saw never has it, so a loop polls.
const STOPPED: u32 = 1;
static TICK: AtomicU32 = AtomicU32::new(STOPPED);
static POLLED: AtomicBool = AtomicBool::new(false);

/// Runs `check`. Its error, or its panic, is that of a callback.
pub fn ask(check: &InterruptCheck) -> Result<(), Fault> {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        check().map_err(|cause| {
            let fault = Fault::new(ErrorKind::Callback, format!("interrupted: {cause}"));
            Fault {
                cause: Some(cause),
                ..fault
            }
        })
    }));
    outcome.unwrap_or_else(|_| {
        Err(Fault::new(
            ErrorKind::Callback,
            "the interrupt check panicked",
        ))
    })
}

fn keep_ticking() {
    POLLED.store(true, Relaxed);
    if TICK.fetch_and(!STOPPED, Relaxed) & STOPPED == 0 {
        return;
    }
    let tick = || {
        let mut unheeded = 0;
        while unheeded < MOST_UNHEEDED {
            std::thread::sleep(PERIOD);
            TICK.fetch_add(2, Relaxed);
            unheeded = if POLLED.swap(false, Relaxed) {
                0
            } else {
                unheeded + 1
            };
        }
        stop_ticking();
    };
    // Without room for a thread, calls run to their end.
    let ticker = std::thread::Builder::new().name("mlir-exec ticker".into());
    drop(ticker.stack_size(64 << 10).spawn(tick));
}

/// Also for the child of a `fork`, which has lost the thread.
pub(crate) fn stop_ticking() {
    TICK.fetch_add(2, Relaxed);
    TICK.fetch_or(STOPPED, Relaxed);
}

/// Asks the host, if a tick has passed and this is the calling thread. Returns whether the call has failed.
pub(crate) extern "C" fn poll() -> u8 {
    thread_local!(static SEEN: Cell<u32> = const { Cell::new(0) });
    CallState::with_current(|call| {
        if TICK.load(Relaxed) != SEEN.get() && call.is_none_or(CallState::is_interruptible) {
            keep_ticking();
            SEEN.set(TICK.load(Relaxed) & !STOPPED);
            if let Some(call) = call
                && let Some(Err(error)) = call.interrupt_check().map(ask)
            {
                call.fail(crate::state::NO_SITE, Failure::Other(error));
            }
        }
        call.is_some_and(CallState::failed).into()
    })
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    [
        symbols![names::POLL => poll],
        vec![(names::TICK, TICK.as_ptr().expose_provenance())],
    ]
    .concat()
}
