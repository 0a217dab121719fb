//! The clocks and the strided copy of MLIR's runner utilities.

use std::time::{Duration, SystemTime};

use crate::abi::{Unranked, names};
use crate::{CallState, ErrorKind, Failure, Fault, report, symbols};

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

extern "C" fn nano_time() -> i64 {
    now().as_nanos() as i64
}

extern "C" fn rtclock() -> f64 {
    now().as_secs_f64()
}

/// # Safety
/// The memrefs have elements of `size` bytes, and `target` is writable.
unsafe extern "C" fn memref_copy(size: usize, source: &Unranked, target: &Unranked) {
    let (source, target) = (source.raw(), target.raw());
    let site = CallState::take_site();
    // Only here are the shapes of unranked memrefs known.
    if source.shape != target.shape {
        let message = format!(
            "memref.copy needs equal shapes, but they are {:?} and {:?}",
            source.shape, target.shape
        );
        return report(site, Failure::Other(Fault::new(ErrorKind::Shape, message)));
    }
    let (from, to) = (source.byte_strides(size), target.byte_strides(size));
    let (from, to) = (source.strided(size, &from), target.strided(size, &to));
    // SAFETY: the shapes are equal, and this function's contract covers the rest.
    unsafe { from.copy_to(&to) }
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![
        "nanoTime" => nano_time,
        "_mlir_ciface_nanoTime" => nano_time,
        "rtclock" => rtclock,
        "_mlir_ciface_rtclock" => rtclock,
        names::COPY => memref_copy,
    ]
}
