//! The tests of mlir-exec, in one binary because each links all of LLVM.

mod optimizer;
