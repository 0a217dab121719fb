//! MLIR recurses over nested IR, so calls into it first make sure of enough stack.

/// How deep blocks may nest, and how deep a type, attribute, location or affine expression may be built.
///
/// Text may nest its brackets four times as deep, since one level of IR takes several of them.
pub const MAX_NESTING: usize = 1024;

pub(crate) const MAX_SOURCE_NESTING: usize = 4 * MAX_NESTING;

const MIB: usize = 1 << 20;
const FOR_IR: usize = 6 * MIB;
const SPARE: usize = 2 * MIB;
/// The stack of a thread of the pool, which verifies and transforms ops.
pub(crate) const FOR_A_WORKER: usize = FOR_IR + 2 * SPARE;

/// Runs `work` on this stack if `bytes` of it are left, and otherwise on a new one.
#[inline]
pub(crate) fn with<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(bytes, bytes + SPARE, work)
}

/// As [`with`], for a size that depends on the input, and that the process may not have.
pub(crate) fn try_with<T>(bytes: usize, work: impl FnOnce() -> T) -> crate::Result<T> {
    if stacker::remaining_stack().is_none_or(|left| left < bytes) {
        crate::check_memory(bytes + SPARE)?;
    }
    Ok(with(bytes, work))
}

/// For walking or destroying ops, and for printing types and attributes.
#[inline]
pub(crate) fn for_data<T>(work: impl FnOnce() -> T) -> T {
    with(3 * MIB / 2, work)
}

/// For verifying, printing, cloning and transforming ops.
pub(crate) fn for_ir<T>(work: impl FnOnce() -> T) -> T {
    with(FOR_IR, work)
}

pub(crate) fn too_deep(what: &str) -> crate::Error {
    crate::Error::new(
        crate::ErrorKind::TooDeep,
        format!("{what} would nest deeper than the limit of {MAX_NESTING}"),
    )
}
