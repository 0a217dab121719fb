//! Strings and callbacks across the C boundary.

use crate::sys::{self, MlirContext, MlirStringCallback, MlirStringRef};
use std::{ffi::c_void, slice, str};

pub(crate) fn string_ref(text: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = text.as_ref();
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

/// # Safety
/// The bytes must stay alive and unchanged for `'a`.
#[inline]
pub(crate) unsafe fn bytes<'a>(text: MlirStringRef) -> &'a [u8] {
    if text.length == 0 {
        return &[];
    }
    // SAFETY: the pointer is not null, since there are bytes, and the caller vouches for them.
    unsafe { slice::from_raw_parts(text.data.cast(), text.length) }
}

/// Reads a name. MLIR allows any bytes in one; each that is not UTF-8 reads as U+FFFD.
///
/// # Safety
/// As for [`bytes`], and the context must live for `'a`.
#[inline]
pub(crate) unsafe fn name<'a>(context: MlirContext, text: MlirStringRef) -> &'a str {
    // SAFETY: the caller's promise.
    let bytes = unsafe { bytes(text) };
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return unsafe { str::from_utf8_unchecked(bytes) };
    }
    str::from_utf8(bytes).unwrap_or_else(|_| {
        let mended = String::from_utf8_lossy(bytes);
        // SAFETY: the context keeps its copy of the text, which is UTF-8.
        unsafe {
            let kept =
                sys::mlirIdentifierStr(sys::mlirIdentifierGet(context, string_ref(&*mended)));
            str::from_utf8_unchecked(self::bytes(kept))
        }
    })
}

/// A string callback whose user data is a `Vec<u8>`.
unsafe extern "C" fn append(text: MlirStringRef, buffer: *mut c_void) {
    // SAFETY: whoever passed this callback passed a live, unshared vector with it.
    unsafe { (*buffer.cast::<Vec<u8>>()).extend_from_slice(bytes(text)) }
}

/// Gathers a short text that a printing function writes.
pub(crate) fn gather(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    let mut buffer = Vec::new();
    print(Some(append), data(&mut buffer));
    into_text(buffer)
}

/// A callback whose user data is a `&mut dyn FnMut()`.
pub(crate) unsafe extern "C" fn call(work: *mut c_void) {
    // SAFETY: whoever passed this callback passed a live, unshared closure with it.
    unsafe { (*work.cast::<&mut dyn FnMut()>())() }
}

/// Runs native code, and gives what LLVM would have written to standard error.
pub(crate) fn gather_errors(mut work: impl FnMut()) -> String {
    let mut work: &mut dyn FnMut() = &mut work;
    // SAFETY: each callback gets the data that it expects.
    gather(|write, buffer| unsafe {
        crate::native::mlirCoreDivertErrors(call, data(&mut work), write, buffer)
    })
}

pub(crate) fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// The user data of a callback.
pub(crate) fn data<T>(value: &mut T) -> *mut c_void {
    std::ptr::from_mut(value).cast()
}
