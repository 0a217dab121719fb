"""Whole models for `mlir.jit`. IREE's importers turn them into linalg on tensors."""
