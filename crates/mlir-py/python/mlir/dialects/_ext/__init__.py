"""The parts of `mlir.dialects.ext`."""
