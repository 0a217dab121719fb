"""Traces a function written with NumPy's operators into linalg, and runs it as one kernel.

The batch size stays dynamic, so the function is traced and compiled once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import mlir.jit
from mlir import ir
from mlir.dialects import arith, func, linalg, math, tensor
from mlir.extras import types as T

Operand: TypeAlias = "Traced | float"
Scalars: TypeAlias = Callable[..., ir.Value]


@dataclass(frozen=True)
class Traced:
    """Stands for a matrix of `float32`. Computing with it builds ops."""

    value: ir.Value

    def size(self, axis: int) -> int | ir.Value:
        shaped = self.value.type
        if shaped.is_dynamic_dim(axis):
            return tensor.dim(self.value, arith.constant(T.index(), axis))
        return shaped.shape[axis]

    def __matmul__(self, other: "Traced") -> "Traced":
        zeros = full([self.size(0), other.size(1)], 0)
        return Traced(linalg.matmul(self.value, other.value, outs=[zeros]))

    def __add__(self, other: Operand) -> "Traced":
        return elementwise(arith.addf, self, other)

    def __sub__(self, other: Operand) -> "Traced":
        return elementwise(arith.subf, self, other)

    def __truediv__(self, other: Operand) -> "Traced":
        return elementwise(arith.divf, self, other)

    def max(self, *, axis: int, keepdims: bool) -> "Traced":
        return self._reduce(arith.maximumf, -np.inf, axis, keepdims)

    def sum(self, *, axis: int, keepdims: bool) -> "Traced":
        return self._reduce(arith.addf, 0, axis, keepdims)

    def _reduce(self, combine: Scalars, start: float, axis: int, keepdims: bool) -> "Traced":
        if not keepdims:
            raise ValueError("only matrices are traced")
        initial = full([1 if other == axis else self.size(other) for other in (0, 1)], start)
        kinds = ["reduction" if other == axis else "parallel" for other in (0, 1)]
        maps = [indexing(self.value), indexing(initial)]
        return Traced(linalg.generic([self.value], [initial], maps, kinds)(combine))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Operand) -> Any:
        known: dict[Any, Scalars] = {np.exp: math.exp, np.maximum: arith.maximumf}
        if method != "__call__" or ufunc not in known:
            return NotImplemented
        return elementwise(known[ufunc], *operands)


def full(sizes: Sequence[int | ir.Value], fill: float) -> ir.Value:
    return linalg.fill(arith.constant(T.f32(), fill), outs=[tensor.empty(sizes, T.f32())])


def indexing(matrix: ir.Value) -> ir.AffineMap:
    """An axis of size 1 is broadcast."""
    zero, loop = ir.AffineExpr.get_constant(0), ir.AffineExpr.get_dim
    indices = [zero if size == 1 else loop(axis) for axis, size in enumerate(matrix.type.shape)]
    return ir.AffineMap.get(2, 0, indices)


def elementwise(compute: Scalars, *operands: Operand) -> Traced:
    matrices = [one if isinstance(one, Traced) else Traced(full([1, 1], one)) for one in operands]

    def size(axis: int) -> int | ir.Value:
        wide = (one for one in matrices if one.value.type.shape[axis] != 1)
        return next(wide, matrices[0]).size(axis)

    inputs, output = [one.value for one in matrices], tensor.empty([size(0), size(1)], T.f32())
    maps = [indexing(matrix) for matrix in (*inputs, output)]

    @linalg.generic(inputs, [output], maps, ["parallel", "parallel"])
    def result(*scalars: ir.Value) -> ir.Value:
        return compute(*scalars[:-1])

    return Traced(result)


def trace(function: Callable[..., Any], shapes: Sequence[Sequence[int | None]]) -> ir.Module:
    """A module with `function`, for matrices of these shapes. `None` is any size."""
    dynamic = ir.ShapedType.get_dynamic_size()
    with ir.Context(), ir.Location.unknown(), ir.loc_tracebacks():
        module = ir.Module.create()
        types = [T.tensor(*(size or dynamic for size in shape), T.f32()) for shape in shapes]
        with ir.InsertionPoint(module.body):

            @func.func(*types, name=function.__name__)
            def _(*arguments: ir.Value) -> ir.Value:
                return function(*map(Traced, arguments)).value

    return module


def classify(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    """A perceptron with one hidden layer, and a softmax. It takes NumPy's arrays too."""
    scores = np.maximum(x @ w1 + b1, 0) @ w2 + b2
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def main() -> None:
    random = np.random.default_rng(0)
    shapes = [(64, 48), (1, 48), (48, 10), (1, 10)]
    parameters = [random.standard_normal(shape, np.float32) / 4 for shape in shapes]
    kernel = mlir.jit.compile(trace(classify, [(None, 64), *shapes])).classify
    for batch in (1, 333):
        x = random.standard_normal((batch, 64), np.float32)
        error = abs(kernel(x, *parameters) - classify(x, *parameters)).max()
        print(f"batch: {batch}, largest error: {error:.1e}")


if __name__ == "__main__":
    main()
