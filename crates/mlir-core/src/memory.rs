//! MLIR ends the process when an allocation fails, so a large one is tried here first.

use crate::ffi;
use crate::sys::{MlirStringCallback, MlirStringRef};
use crate::{Error, ErrorKind, Result};
use std::ffi::c_void;

/// What is left for the small allocations around a large one. Anything below it is not worth a check.
const MARGIN: usize = 1 << 20;

/// For each byte of dense data, the printer makes two digits, and then a copy of them.
pub(crate) const PRINTED_BYTE: usize = 4;

/// Checks that `bytes` can be allocated now. Call it before giving that much to a function that cannot fail.
///
/// # Errors
/// [`ErrorKind::OutOfMemory`], if they cannot.
pub fn check_memory(bytes: usize) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    if bytes < MARGIN
        || trial
            .try_reserve_exact(bytes.saturating_add(MARGIN))
            .is_ok()
    {
        // The optimizer would otherwise remove the allocation, and take it to succeed.
        std::hint::black_box(&trial);
        return Ok(());
    }
    Err(lacking(bytes))
}

#[cold]
fn lacking(bytes: usize) -> Error {
    Error::new(
        ErrorKind::OutOfMemory,
        format!("there is not enough memory for {bytes} bytes"),
    )
}

/// Output that grows only while `headroom` bytes stay free for its writer.
pub(crate) struct Sink {
    pub bytes: Result<Vec<u8>>,
    headroom: usize,
}

impl Sink {
    pub fn new(headroom: usize) -> Result<Self> {
        check_memory(headroom)?;
        Ok(Self {
            bytes: Ok(Vec::new()),
            headroom,
        })
    }

    /// A string callback whose user data is a sink.
    pub unsafe extern "C" fn append(piece: MlirStringRef, sink: *mut c_void) {
        // SAFETY: the callback is passed with a live, unshared sink, and gets live bytes.
        unsafe { (*sink.cast::<Self>()).write(ffi::bytes(piece)) }
    }

    fn write(&mut self, piece: &[u8]) {
        let Ok(bytes) = &mut self.bytes else { return };
        if bytes.capacity() - bytes.len() < piece.len() {
            let needed = bytes.len() + piece.len();
            let grown = bytes
                .try_reserve(piece.len())
                .or_else(|_| bytes.try_reserve_exact(piece.len() + needed / 16));
            let headroom = self.headroom.max(needed.min(MARGIN));
            if let Err(error) = grown
                .map_err(|_| lacking(needed))
                .and_then(|()| check_memory(headroom))
            {
                self.bytes = Err(error);
                return;
            }
        }
        bytes.extend_from_slice(piece);
    }
}

/// Gathers output of any size, from a function that itself allocates up to `headroom` bytes.
pub(crate) fn gather(
    headroom: usize,
    write: impl FnOnce(MlirStringCallback, *mut c_void),
) -> Result<Vec<u8>> {
    let mut sink = Sink::new(headroom)?;
    write(Some(Sink::append), ffi::data(&mut sink));
    sink.bytes
}
