//! The root of the object file that C libraries carry. `main.rs` builds it as a crate of its own.

use std::ffi::{c_char, c_int};

use mlir_runtime::library::{Library, Slot};

#[unsafe(no_mangle)]
unsafe extern "C" fn mlir_runtime_call(
    library: &'static Library,
    function: usize,
    slots: *const Slot,
) -> c_int {
    // SAFETY: the library's own wrapper has filled a slot with each of the function's parameters.
    unsafe { library.call_from_c(function, slots) }
}

#[unsafe(no_mangle)]
extern "C" fn mlir_runtime_last_error(library: &'static Library) -> *const c_char {
    library.last_error()
}
