//! The clocks and the strided copy of MLIR's runner utilities.

use std::time::{Duration, SystemTime};

use super::{CallState, Failure, names, report, symbols};
use crate::call::{Strided, UnrankedDescriptor};
use crate::{Error, ErrorKind};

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
unsafe extern "C" fn memref_copy(
    size: usize,
    source: &UnrankedDescriptor<'_>,
    target: &UnrankedDescriptor<'_>,
) {
    let (source, target) = (source.raw(), target.raw());
    let site = CallState::take_site();
    // Only here are the shapes of unranked memrefs known.
    if source.shape != target.shape {
        let message = format!(
            "memref.copy needs equal shapes, but they are {:?} and {:?}",
            source.shape, target.shape
        );
        return report(site, Failure::Other(Error::new(ErrorKind::Shape, message)));
    }
    let (from, to) = (source.byte_strides(size), target.byte_strides(size));
    let from = Strided {
        first: source.first(size),
        shape: source.shape,
        strides: &from,
        size,
    };
    let to = Strided {
        first: target.first(size),
        shape: target.shape,
        strides: &to,
        size,
    };
    // SAFETY: the shapes are equal, and this function's contract covers the rest.
    unsafe { from.copy_to(&to) }
}

pub(super) fn symbols() -> Vec<(&'static str, usize)> {
    symbols![
        "nanoTime" => nano_time,
        "_mlir_ciface_nanoTime" => nano_time,
        "rtclock" => rtclock,
        "_mlir_ciface_rtclock" => rtclock,
        names::COPY => memref_copy,
    ]
}
