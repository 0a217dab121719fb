import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest

from mlir import ir
from mlir import runtime as rt
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

SOURCE = """
memref.global constant @primes : memref<2xi32> = dense<[2, 3]>
func.func private @host(i32) -> i32 attributes {llvm.emit_c_interface}
func.func @relay(%n: i32) -> i32 attributes {llvm.emit_c_interface} {
  %zero = arith.constant 0 : i32
  %ok = arith.cmpi sgt, %n, %zero : i32
  cf.assert %ok, "not positive"
  %r = call @host(%n) : (i32) -> i32
  return %r : i32
}
func.func @double(%a: memref<4xf32>) attributes {llvm.emit_c_interface} {
  linalg.add ins(%a, %a : memref<4xf32>, memref<4xf32>) outs(%a : memref<4xf32>)
  return
}
func.func @table() -> memref<2xi32> attributes {llvm.emit_c_interface} {
  %g = memref.get_global @primes : memref<2xi32>
  return %g : memref<2xi32>
}"""
LOWER = """builtin.module(
  convert-linalg-to-loops, convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts)"""
Host = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)


def make_engine(host=lambda n: n + 1):
    with ir.Context():
        module = ir.Module.parse(SOURCE)
        PassManager.parse(LOWER).run(module.operation)
    engine = ExecutionEngine(module)
    if host is not None:
        engine.register_runtime("host", Host(host))
    return engine


@pytest.fixture(scope="module")
def engine():
    return make_engine()


def ref(descriptor):
    return ctypes.pointer(ctypes.pointer(descriptor))


def memref(array):
    return ref(rt.get_ranked_memref_descriptor(array))


@pytest.mark.parametrize(
    "wrap", [ctypes.pointer, ctypes.byref, lambda x: (ctypes.c_int32 * 1).from_buffer(x)]
)
def test_scalars_and_callbacks(engine, wrap):
    gc.collect()
    result = ctypes.c_int32()
    engine.invoke("relay", wrap(ctypes.c_int32(41)), wrap(result))
    assert result.value == 42


def test_a_failed_assertion_raises(engine):
    with pytest.raises(RuntimeError, match="not positive"):
        engine.invoke("relay", ctypes.pointer(ctypes.c_int32(0)), ctypes.pointer(ctypes.c_int32()))


def test_wrong_arguments_raise_and_write_nothing(engine):
    data = np.ones(8, "f4")
    frozen = np.frombuffer(data.tobytes(), "f4")
    number = ctypes.pointer(ctypes.c_int32(1))
    for name, arguments, error in [
        ("relay", [number], TypeError),
        ("relay", [ctypes.pointer(ctypes.c_float(1)), number], TypeError),
        ("relay", [1, number], TypeError),
        ("relay", [ctypes.POINTER(ctypes.c_int32)(), number], ValueError),
        ("double", [memref(data)], ValueError),
        ("double", [memref(data[::2])], ValueError),
        ("double", [memref(frozen[:4])], ValueError),
        ("double", [memref(data.view("f8"))], TypeError),
        ("double", [memref(data.reshape(4, 2))], ValueError),
        ("double", [memref(data[:4])[0]], TypeError),
        ("missing", [], RuntimeError),
    ]:
        with pytest.raises(error):
            engine.invoke(name, *arguments)
    engine.invoke("double", memref(data[4:]))
    assert data.tolist() == [1] * 4 + [2] * 4


def test_callbacks_are_checked():
    engine = make_engine(None)
    for wrong in (
        ctypes.CFUNCTYPE(ctypes.c_int32),
        ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_double),
    ):
        with pytest.raises(TypeError, match="host"):
            engine.register_runtime("host", wrong(lambda *_: 0))
    with pytest.raises(RuntimeError, match="host"):
        engine.lookup("relay")


def test_results_and_functions_keep_their_engine():
    engine = make_engine()
    out = ref(rt.make_nd_memref_descriptor(1, ctypes.c_int32)())
    engine.invoke("table", out)
    table = rt.ranked_memref_to_numpy(out[0])
    relay = make_engine().lookup("relay")
    del engine, out
    gc.collect()
    cell = ctypes.c_int32(6)
    relay((ctypes.c_void_p * 2)(*[ctypes.addressof(cell)] * 2))
    assert (table.tolist(), cell.value) == ([2, 3], 7)


def test_only_lowered_ir_makes_an_engine(ctx):
    with pytest.raises(RuntimeError, match="Failure while creating the ExecutionEngine"):
        ExecutionEngine(ir.Module.parse(SOURCE))
    with pytest.raises(TypeError, match="Module or Operation"):
        ExecutionEngine(SOURCE)


@pytest.mark.parametrize(
    "dtype", ["?", "i2", "f2", "f8", "c8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_descriptors_round_trip_and_keep_their_arrays(dtype):
    def make():
        return (np.arange(4000) % 7).astype(dtype).reshape(40, 100)[::-2, 1::3]

    ranked = rt.ranked_memref_to_numpy(ctypes.pointer(rt.get_ranked_memref_descriptor(make())))
    unranked = rt.unranked_memref_to_numpy(
        ctypes.pointer(rt.get_unranked_memref_descriptor(make())), dtype
    )
    churn = [np.zeros(4000, dtype) for _ in range(8)]
    for back in (ranked, unranked):
        assert back.dtype == churn[0].dtype and np.array_equal(back, make())


def test_descriptors_refuse_what_a_memref_cannot_hold():
    for array in (np.ones(2, ">f4"), np.frombuffer(bytearray(9), "f4", offset=1)):
        with pytest.raises(ValueError):
            rt.get_ranked_memref_descriptor(array)


def test_a_view_of_a_read_only_array_is_read_only():
    for array, writable in (np.zeros(2, "f4"), True), (np.frombuffer(bytes(8), "f4"), False):
        descriptor = ctypes.pointer(rt.get_ranked_memref_descriptor(array))
        assert rt.ranked_memref_to_numpy(descriptor).flags.writeable == writable
