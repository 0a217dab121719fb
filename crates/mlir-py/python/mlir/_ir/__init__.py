"""The Python half of `mlir.ir`."""
