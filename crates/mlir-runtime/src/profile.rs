//! Times the kernels of code that was compiled for profiling.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::abi::names;
use crate::symbols;

/// The sums over the runs of one kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub runs: u64,
    pub time: Duration,
    pub operations: f64,
    pub bytes: f64,
}

/// By each kernel's fingerprint.
pub type Tallies = BTreeMap<u64, Tally>;

thread_local!(static TALLIES: RefCell<Option<Tallies>> = const { RefCell::new(None) });

/// Runs `work`, and tallies the kernels that this thread launches meanwhile.
pub fn record<T>(work: impl FnOnce() -> T) -> (T, Tallies) {
    struct Restore(Option<Tallies>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TALLIES.set(self.0.take());
        }
    }
    let _restore = Restore(TALLIES.replace(Some(Tallies::new())));
    (work(), TALLIES.take().unwrap_or_default())
}

extern "C" fn clock() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

extern "C" fn tally(kernel: u64, start: u64, operations: i64, bytes: i64) {
    let time = Duration::from_nanos(clock().saturating_sub(start));
    // A program's destructors may launch kernels while the thread ends.
    _ = TALLIES.try_with(|tallies| {
        if let Some(tallies) = &mut *tallies.borrow_mut() {
            let tally = tallies.entry(kernel).or_default();
            tally.runs += 1;
            tally.time += time;
            tally.operations += operations as f64;
            tally.bytes += bytes as f64;
        }
    });
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![names::CLOCK => clock, names::TALLY => tally]
}
