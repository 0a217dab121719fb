//! Ownership and uniquing over the MLIR C API.
