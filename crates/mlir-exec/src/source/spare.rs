//! One context that waits for the next compilation.
//!
//! Loading dialects into a new context takes a sixth of the time to compile a small kernel.

use std::sync::Mutex;

use mlir_core::{Context, Result};

/// A context never forgets a type or an attribute, so it is dropped once it has seen this much source.
const MOST_BYTES: usize = 256 << 10;
/// What a compilation is counted as at least, for the attributes that its passes make.
const LEAST_BYTES: usize = 8 << 10;

/// With the bytes that it has seen. It is only ever tried, so a `fork` cannot leave a child stuck.
static SPARE: Mutex<Option<(Box<Context>, usize)>> = Mutex::new(None);

/// Whether `source` can share a context. What is named here gives names that outlive a module,
/// or runs passes of its own.
pub(super) fn suits(source: &[u8]) -> bool {
    let holds = |word: &[u8]| memchr::memmem::find(source, word).is_some();
    let is_utf16 = source.iter().take(4).any(|&byte| byte == 0);
    source.len() < MOST_BYTES
        && !is_utf16
        && ![&b"llvm"[..], b"spirv", b"resource", b"irdl", b"transform"]
            .into_iter()
            .any(holds)
}

pub(super) fn take() -> Option<(Box<Context>, usize)> {
    SPARE.try_lock().ok()?.take()
}

pub(super) fn keep(mut context: Box<Context>, seen: usize) -> Result<()> {
    if seen + LEAST_BYTES < MOST_BYTES {
        (context.roots().into_iter()).try_for_each(|root| context.erase(root))?;
        if let Ok(mut spare) = SPARE.try_lock() {
            *spare = Some((context, seen + LEAST_BYTES));
        }
    }
    Ok(())
}
