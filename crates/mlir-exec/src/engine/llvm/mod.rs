//! The parts of LLVM's C API that the engine uses.
//!
//! MLIR's own engine prints its errors, fixes the processor's features and offers no way to edit the
//! LLVM IR, so the engine talks to LLVM directly.

mod early_return;
mod lines;
mod link;
mod machine;
mod module;
mod native;
mod polls;
mod types;

use std::ffi::{CStr, CString};

use llvm_sys::core::{
    LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMemoryBuffer, LLVMGetBufferSize,
    LLVMGetBufferStart,
};
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::prelude::LLVMMemoryBufferRef;

pub(crate) use link::Linked;
pub(crate) use machine::{Effort, Machine};
pub(crate) use module::Global;
pub(crate) use module::Module;
pub(crate) use native::mlirExecRunLoadHook;
pub use types::{LoweredKind, LoweredType};

use crate::target::take_message;
use crate::{Error, ErrorKind, Result};

/// # Safety
/// `error` is null, or an error that has not been consumed.
unsafe fn take_error(error: LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: asking for the message consumes the error, and the message is ours to free.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

/// # Safety
/// `buffer` is live and the caller's to dispose of.
unsafe fn take_bytes(buffer: LLVMMemoryBufferRef) -> Vec<u8> {
    // SAFETY: the bytes are copied before the buffer goes.
    unsafe {
        let bytes = std::slice::from_raw_parts(
            LLVMGetBufferStart(buffer).cast(),
            LLVMGetBufferSize(buffer),
        )
        .to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        bytes
    }
}

/// A copy of `bytes` that the caller must hand to LLVM or dispose of.
fn new_buffer(bytes: &[u8]) -> LLVMMemoryBufferRef {
    // SAFETY: the range is a slice's.
    unsafe {
        LLVMCreateMemoryBufferWithMemoryRangeCopy(
            bytes.as_ptr().cast(),
            bytes.len(),
            c"kernel".as_ptr(),
        )
    }
}

fn c_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| {
        Error::new(
            ErrorKind::NotFound,
            format!("no symbol can be named {name:?}"),
        )
    })
}

/// Follows one of LLVM's linked lists from `first`.
///
/// # Safety
/// `first` is null or an item of the list that `next` steps through.
unsafe fn chain<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    // SAFETY: each item is one of the list's.
    std::iter::successors(present(first), |&item| present(unsafe { next(item) })).collect()
}
