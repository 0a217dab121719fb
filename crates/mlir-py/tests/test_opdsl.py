import numpy as np
import pytest

import mlir.jit
from mlir import ir
from mlir.dialects import func, linalg
from mlir.dialects.linalg.opdsl import dump_oplib
from mlir.dialects.linalg.opdsl.lang import (
    TV,
    BinaryFn,
    BinaryFnAttrDef,
    D,
    IndexAttrDef,
    S,
    ScalarDef,
    T,
    TensorDef,
    TypeFn,
    U,
    UnaryFn,
    const,
    domain,
    index,
    linalg_structured_op,
)

# ruff: noqa: B008 (a definition's operands are its parameters' defaults)


@linalg_structured_op
def pool(
    x=TensorDef(T, S.N * S.STEP + S.K),
    window=TensorDef(TV.W, S.K, index_dims=[D.k]),
    out=TensorDef(U, S.N, output=True),
    reduce=BinaryFnAttrDef(default=BinaryFn.max_signed),
    strides=IndexAttrDef(S.STEP, default=[1]),
):
    domain(D.n, D.k)
    out[D.n] = reduce[D.k](TypeFn.cast_signed(U, x[D.n * S.STEP + D.k]))


@linalg_structured_op
def ramp(x=TensorDef(T, S.M, S.N), out=TensorDef(T, S.M, output=True)):
    out[D.m] += x[D.m, D.n] * TypeFn.cast_signed(T, index(D.n)) + TypeFn.cast_signed(T, const(0.1))


@linalg_structured_op
def scaled_root(x=TensorDef(T), k=ScalarDef(T), out=TensorDef(T, output=True)):
    out[None] = UnaryFn.sqrt(x[None]) / k


@linalg_structured_op
def dot(a=TensorDef(T, S.K), b=TensorDef(T, S.K), out=TensorDef(T, output=True)):
    out[None] += a[D.k] * b[D.k]


def build(op, arguments, **attributes):
    def type_of(array):
        element = ir.Type.parse(f"{array.dtype.kind}{8 * array.itemsize}")
        return (
            ir.RankedTensorType.get(array.shape, element) if type(array) is np.ndarray else element
        )

    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            define = func.FuncOp.from_py_func(*map(type_of, arguments), name="f")
            define(lambda *values: op(*values[:-1], outs=values[-1:], **attributes))
        return module


def run(op, *arguments, **attributes):
    return mlir.jit.compile(build(op, arguments, **attributes), optimize=False)["f"](*arguments)


def test_attributes_choose_strides_and_functions():
    arrays = np.int8([3, -1, 4, 1, 5, -9]), np.empty(2, "f4"), np.zeros(3, "f4")
    assert run(pool, *arrays).tolist() == [3, 4, 4]
    assert run(pool, *arrays, strides=[2], reduce=BinaryFn.add).tolist() == [2, 5, -4]


def test_indices_and_constants():
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(run(ramp, x, np.zeros(2)), x @ np.arange(3) + 0.3, 1e-14)


def test_an_op_without_a_shape_takes_any_rank():
    x = np.float32([[4, 9], [16, 25]])
    assert run(scaled_root, x, np.float32(2), np.zeros_like(x)).tolist() == [[1, 1.5], [2, 2.5]]


@pytest.mark.parametrize("op", [dot, linalg.dot])
def test_a_named_op_can_be_built_as_a_generic_one(op):
    arrays = np.int32([1, 2]), np.int32([3, 4]), np.zeros((), "i4")
    assert "linalg.dot" in str(build(op, arrays))
    assert 'iterator_types = ["reduction"]' in str(build(op, arrays, emit_generic=True))
    assert run(op, *arrays, emit_generic=True) == 11


def test_mistakes_raise():
    floats, integers = np.zeros(2, "f4"), np.zeros(2, "i4")
    with pytest.raises(ValueError, match="type variable"):
        build(dot, (floats, integers, floats))
    with pytest.raises(ValueError, match="sqrt cannot take i32"):
        build(scaled_root, (integers, np.int32(1), integers))
    with pytest.raises(ValueError, match="kind of function"):
        build(pool, (floats,) * 3, reduce=UnaryFn.exp)
    with pytest.raises(TypeError, match="no attribute stride"):
        build(pool, (floats,) * 3, stride=[2])
    with pytest.raises(ValueError, match="only inside"):
        domain(D.i)


def test_definitions_dump_as_yaml(capsys):
    dump_oplib.main(dump_oplib.create_arg_parser().parse_args(["--file", __file__]))
    text = capsys.readouterr().out
    assert text.count("--- !LinalgOpConfig") == 4
    assert "- affine_map<(d0, d1)[s0, s1, s2] -> (d0 * s1 + d1)>" in text
    assert "scalar_index: 1" in text and "default_fn: max_signed" in text
