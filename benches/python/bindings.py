"""Times the Python layer beside upstream's bindings, as jaxlib ships them, and Numba's dispatcher.

Rounds alternate between the two sides, and each side's best round counts. It fails if a peer is
faster at any step.
"""

import importlib
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from jax._src.interpreters.mlir import make_ir_context

import mlir.jit
from mlir import ir

ROUNDS, REPEATS = 15, 5000
STEPS = {
    "arith.addi": "arith.addi(x, x)",
    "Operation.create": "ir.Operation.create('arith.addi', [i32], [x, x]).result",
    "Read an op": "op.name, op.result.type, len(op.operands)",
    "Call a kernel": "add(array, array, out)",
    "IntegerAttr.get": "ir.IntegerAttr.get(i32, 1)",
    "RankedTensorType.get": "ir.RankedTensorType.get([2, 3], i32)",
    "ShapedType.shape": "tensor.shape",
    "DenseElementsAttr.get": "ir.DenseElementsAttr.get(array)",
}
ADD = """func.func @add(%a: memref<?xf32>, %b: memref<?xf32>, %out: memref<?xf32>) {
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%out : memref<?xf32>)
  return
}"""


def add(a: Any, b: Any, out: Any) -> None:
    for i in range(len(out)):
        out[i] = a[i] + b[i]


def nanoseconds(package: str, context: Any, kernel: Callable[..., None], statement: str) -> float:
    ir = importlib.import_module(f"{package}.ir")
    arith = importlib.import_module(f"{package}.dialects.arith")
    with context, ir.Location.unknown():
        module, i32 = ir.Module.create(), ir.IntegerType.get_signless(32)
        with ir.InsertionPoint(module.body):
            x = arith.constant(i32, 1)
            names = {
                "ir": ir,
                "arith": arith,
                "i32": i32,
                "x": x,
                "op": arith.AddIOp(x, x),
                "tensor": ir.RankedTensorType.get([2, 3], i32),
                "add": kernel,
                "array": np.ones(4, "f4"),
                "out": np.ones(4, "f4"),
            }
            return timeit.timeit(statement, globals=names, number=REPEATS) / REPEATS * 1e9


def main() -> int:
    sides = [
        ("mlir", ir.Context(), mlir.jit.compile(ADD).add),
        ("jaxlib.mlir", make_ir_context(), numba.njit(add)),
    ]
    slower = []
    print("| Step | Ours, ns | Peer, ns | Our speed |\n|---|---|---|---|")
    for name, statement in STEPS.items():
        rounds = [[nanoseconds(*side, statement) for side in sides] for _ in range(ROUNDS)]
        ours, peer = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.0f} | {peer:.0f} | {peer / ours:.2f}× |")
        if ours > peer:
            slower.append(name)
    if slower:
        print(f"slower than the peer: {', '.join(slower)}", file=sys.stderr)
    return int(bool(slower))


if __name__ == "__main__":
    sys.exit(main())
