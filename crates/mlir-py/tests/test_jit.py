import array
import ctypes
import fractions
import gc
import io
import runpy
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mlir.jit
from mlir import ir

EXAMPLES = Path(__file__).parents[1] / "examples"
SOURCE = """
func.func @square(%a: memref<?xf32>, %out: memref<?xf32>) {
  linalg.square ins(%a : memref<?xf32>) outs(%out : memref<?xf32>)
  return
}
func.func @twice(%a: tensor<?xbf16>) -> tensor<?xbf16> {
  %r = arith.addf %a, %a : tensor<?xbf16>
  return %r : tensor<?xbf16>
}
func.func @echo(%b: i1, %n: i8, %x: f32, %z: complex<f64>) -> (i1, i8, f32, complex<f64>) {
  return %b, %n, %x, %z : i1, i8, f32, complex<f64>
}
func.func @pick(%a: memref<?xf32>, %i: index) -> f32 {
  %v = memref.load %a[%i] : memref<?xf32> loc("pick.src":3:9)
  return %v : f32
}"""
CALLS_BACK = """
func.func private @host(memref<?xf32>) -> f32
func.func @relay(%a: memref<?xf32>) -> f32 {
  %r = call @host(%a) : (memref<?xf32>) -> f32
  return %r : f32
}"""
ANSWER = "func.func @answer() -> i32 {\n%c = arith.constant 42 : i32\nreturn %c : i32 }"


@pytest.fixture(scope="module")
def lib():
    return mlir.jit.compile(SOURCE, checked=True)


class OnlyDLPack:
    """Offers an array through DLPack alone. With `type_code`, it calls the elements that."""

    def __init__(self, data, type_code=None, **forced):
        self.data, self.type_code, self.forced = data, type_code, forced

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()

    def __dlpack__(self, **options):
        if self.type_code is None:
            return self.data.__dlpack__(**options | self.forced)
        capsule = self.data.__dlpack__()
        unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = self.type_code
        return capsule


def test_array_forms(lib):
    base = np.arange(8, dtype="f4")
    for given in (
        base[::-1],
        base.astype(">f4"),
        np.broadcast_to(base[3], 8),
        array.array("f", base),
        base.view(np.recarray),
        np.rec.fromarrays([base.astype("u1"), base]).f1,
    ):
        out = np.zeros(16, "f4")[::2]
        assert lib.square(given, out) is None
        assert np.array_equal(out, np.square(given))
    shifted = base.copy()
    lib.square(shifted[:-1], shifted[1:])
    assert np.array_equal(shifted[1:], base[:-1] ** 2)
    out = array.array("f", base)
    lib.square(OnlyDLPack(base), out)
    assert list(out) == list(base**2)


def test_bfloat16_results_outlive_the_kernel():
    x = np.arange(5).astype(ml_dtypes.bfloat16)
    results = [mlir.jit.compile(SOURCE).twice(given) for given in (x, OnlyDLPack(x.view("u2"), 4))]
    gc.collect()
    for result in results:
        assert result.dtype == x.dtype and result.flags.writeable and np.array_equal(result, x + x)


def test_scalars(lib):
    assert lib.echo(True, -3, 2, 1j) == (True, -3, 2.0, 1j)
    assert lib.echo(np.False_, np.int64(7), np.array(0.5, "f2"), np.complex64(2)) == (
        False,
        7,
        0.5,
        2,
    )


def test_refusals_name_the_cause_and_write_nothing(lib):
    a, out = np.ones(3, "f4"), np.zeros(3, "f4")
    for call, error, words in [
        (lambda: lib.square(a), TypeError, "2"),
        (lambda: lib.square(a.astype("f8"), out), TypeError, "f32"),
        (lambda: lib.square(a.astype("O"), out), TypeError, "object"),
        (lambda: lib.square([1.0, 1.0, 1.0], out), TypeError, "list"),
        (lambda: lib.square(np.ma.array(a), out), TypeError, "mask"),
        (lambda: lib.echo(True, 1, np.ma.masked, 0), TypeError, "mask"),
        (lambda: lib.square(a, OnlyDLPack(out, copy=True)), ValueError, "read-only"),
        (lambda: lib.square(a[:2], out), ValueError, "2"),
        (lambda: lib.square(a, np.broadcast_to(out, 3)), ValueError, "read-only"),
        (lambda: lib.echo(True, 300, 0, 0), ValueError, "300"),
        (lambda: lib.echo(True, 1.5, 0, 0), TypeError, "1.5"),
        (lambda: lib.pick(a, 3), mlir.jit.KernelError, "pick.src"),
        (lambda: lib["nothing"], KeyError, "square"),
        (lambda: lib.nothing, AttributeError, "square"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not out.any()


def test_sources(ctx, tmp_path):
    module, image, path = ir.Module.parse(ANSWER), io.BytesIO(), tmp_path / "my kernel.mlir"
    before = str(module)
    module.operation.write_bytecode(image)
    path.write_text(ANSWER, encoding="utf-8-sig")
    for source in (path, str(path), image.getvalue(), module, module.body.operations[0]):
        assert mlir.jit.compile(source).answer() == 42
    assert str(module) == before
    for source, error in [
        (7, TypeError),
        ("gone.mlir", FileNotFoundError),
        ("func.", mlir.jit.CompileError),
    ]:
        with pytest.raises(error):
            mlir.jit.compile(source)


def test_callbacks_write_keep_and_raise():
    kept = []

    def host(a):
        kept.append(a)
        a += 1
        return 1 / float(a[0])

    relay = mlir.jit.compile(CALLS_BACK, symbols={"host": host}).relay
    data = np.array([1, 2], "f4")
    assert relay(data) == 0.5 and data.tolist() == [2, 3]
    assert not np.shares_memory(kept[0], data)
    with pytest.raises(ZeroDivisionError):
        relay(np.array([-1], "f4"))
    with pytest.raises(mlir.jit.CompileError, match="host"):
        mlir.jit.compile(CALLS_BACK)


def test_a_callback_loses_no_write_of_its_own_or_of_others():
    data = np.zeros(3, "f4")

    def host(a):
        a[0], data[1] = 1, 2
        raise KeyError

    with pytest.raises(KeyError):
        mlir.jit.compile(CALLS_BACK, symbols={"host": host}).relay(data)
    assert data.tolist() == [1, 2, 0]


def test_a_callback_cannot_change_a_read_only_array():
    def host(a):
        a.flags.writeable = True

    relay = mlir.jit.compile(CALLS_BACK, symbols={"host": host}).relay
    with pytest.raises(ValueError, match="WRITEABLE"):
        relay(np.frombuffer(bytes(8), "f4"))


def test_a_callbacks_booleans_may_be_any_byte():
    source = """func.func private @host() -> memref<3xi1>
    func.func @relay() -> memref<3xi1> {
      %r = call @host() : () -> memref<3xi1>
      return %r : memref<3xi1>
    }"""
    mask = np.array([0, 2, 255], "u1").view(bool)
    relay = mlir.jit.compile(source, symbols={"host": lambda: mask}).relay
    assert relay().view("u1").tolist() == [0, 1, 1]
    assert "[false, true, true]" in str(ir.DenseElementsAttr.get(mask, context=ir.Context()))


def test_a_float_parameter_takes_any_real_number_in_its_range(lib):
    for number in (2**70, fractions.Fraction(1, 4), np.longdouble(1.5), np.inf):
        assert lib.echo(True, 0, number, number)[2:] == (number, number)
    for number in (1e39, 2**200, 10**400):
        with pytest.raises(ValueError, match="does not fit"):
            lib.echo(True, 0, number, 0)


def test_a_long_double_may_be_out_of_range(lib):
    with pytest.raises(ValueError, match="does not fit"):
        lib.echo(True, 0, np.longdouble("1e400"), 0)


def test_numpy_scalars_are_numbers(lib):
    for integer in (np.int8(-3), np.uint16(7), np.int64(100)):
        assert lib.echo(True, integer, np.float32(0.25), 0)[1:3] == (integer, 0.25)


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]"])
def test_times_are_not_integers(lib, ctx, dtype):
    times, tensor = np.ones(1, dtype), ir.Type.parse("tensor<1xi64>")
    for time in (times[0], times.reshape(())):
        with pytest.raises(TypeError, match="64.ns"):
            lib.echo(True, time, 0, 0)
    with pytest.raises(ValueError, match="64.ns"):
        ir.DenseElementsAttr.get(times, type=tensor)
    with pytest.raises(ValueError, match="64.ns"):
        ir.DenseResourceElementsAttr.get_from_buffer(times, "times", tensor)


@pytest.mark.parametrize("device", [1, 3, 11])
def test_unversioned_dlpack_in_host_memory_is_written(lib, device):
    out = np.zeros(2, "f4")

    class Old:
        def __dlpack_device__(self):
            return device, 0

        def __dlpack__(self, stream=None):
            return out.__dlpack__()

    lib.square(np.array([2, 3], "f4"), Old())
    assert out.tolist() == [4, 9]


def test_a_running_kernel_releases_the_gil():
    spin = mlir.jit.compile("""func.func @spin(%flags: memref<2xi32>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1 : i32
      %started = memref.atomic_rmw addi %one, %flags[%c0] : (i32, memref<2xi32>) -> i32
      scf.while : () -> () {
        %seen = memref.atomic_rmw andi %one, %flags[%c1] : (i32, memref<2xi32>) -> i32
        %wait = arith.cmpi ne, %seen, %one : i32
        scf.condition(%wait)
      } do {
        scf.yield
      }
      return
    }""").spin
    flags = np.zeros(2, "i4")
    thread = threading.Thread(target=spin, args=(flags,))
    thread.start()
    while not flags[0]:
        pass
    flags[1] = 1
    thread.join()
    assert flags.tolist() == [1, 1]


def test_an_array_cannot_be_resized_under_a_kernel():
    arguments = (np.zeros(4, "f4"),)
    relay = mlir.jit.compile(CALLS_BACK, symbols={"host": lambda _: arguments[0].resize(1)}).relay
    with pytest.raises(ValueError, match="cannot resize"):
        relay(*arguments)


def test_a_callback_that_refers_to_its_program_is_collected():
    class Host:
        def __call__(self, a):
            return 1.0

    host = Host()
    host.program = mlir.jit.compile(CALLS_BACK, symbols={"host": host})
    relay, alive = host.program.relay, weakref.ref(host)
    del host
    gc.collect()
    assert relay(np.ones(1, "f4")) == 1
    del relay
    gc.collect()
    assert alive() is None


def test_endless_recursion_through_a_kernel_raises():
    relay = mlir.jit.compile(CALLS_BACK, symbols={"host": lambda a: relay(a)}).relay
    with pytest.raises(RecursionError):
        relay(np.ones(1, "f4"))


def test_a_schedule_and_a_pipeline_reach_the_compiler():
    with pytest.raises(mlir.jit.CompileError, match="__transform_main"):
        mlir.jit.compile(ANSWER, schedule="module attributes {transform.with_named_sequence} {}")
    with pytest.raises((mlir.jit.CompileError, ValueError), match="no-such-pass"):
        mlir.jit.compile(ANSWER, pipeline="no-such-pass")
    with pytest.raises(TypeError, match="`pipeline` must be str"):
        mlir.jit.compile(ANSWER, pipeline=["cse"])


def test_the_dask_example():
    example = EXAMPLES / "dask_blocks.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    blocks, error = (float(part.split(":")[1]) for part in done.stdout.split(","))
    assert blocks == 12 and error < 1e-6


def test_the_tracing_example():
    example = runpy.run_path(str(EXAMPLES / "trace_model.py"))
    shapes = [(5, 4), (4, 3), (1, 3), (3, 2), (1, 2)]
    arrays = [np.random.default_rng(0).standard_normal(shape, "f4") for shape in shapes]
    module = example["trace"](example["classify"], [(None, 4), *shapes[1:]])
    assert np.allclose(mlir.jit.compile(module).classify(*arrays), example["classify"](*arrays))
