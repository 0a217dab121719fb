//! A JIT for MLIR kernels, called with `ndarray` views.
