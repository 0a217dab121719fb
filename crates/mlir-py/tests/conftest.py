import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import pytest

from mlir import ir

SOAK_SECONDS = float(os.environ.get("MLIR_SOAK_SECONDS", 0))
hypothesis.settings.register_profile(
    "mlir",
    derandomize=not SOAK_SECONDS,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("mlir")
hypothesis.configuration.set_hypothesis_home_dir(Path(__file__).parents[3] / "target/hypothesis")


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """With MLIR_SOAK_SECONDS, each Hypothesis test is repeated for that long, on fresh seeds."""
    end = time.monotonic() + SOAK_SECONDS
    result = yield
    while pyfuncitem.get_closest_marker("hypothesis") and time.monotonic() < end:
        pyfuncitem.obj()
    return result


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """No test reads what another compiled, or writes to the user's cache."""
    monkeypatch.setenv("MLIR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def ctx():
    """A current context that allows unknown dialects, and a current location."""
    with ir.Context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        yield context


@pytest.fixture
def module(ctx):
    """An empty module whose body is the current insertion point."""
    made = ir.Module.create()
    with ir.InsertionPoint(made.body):
        yield made


@pytest.fixture
def function(ctx):
    """A module with a function of three ops: a dead constant, an addition and a return."""
    return ir.Module.parse("""func.func @f(%a: i32) -> i32 {
      %dead = arith.constant 7 : i32
      %x = arith.addi %a, %a : i32
      return %x : i32
    }""")


@pytest.fixture
def run_python():
    """Runs a script in a new interpreter, and returns what it printed."""

    def run(source):
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", source]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


class Capsules:
    """What native code does with capsules."""

    _get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    _new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )

    def pointer(self, capsule, name):
        return self._get(capsule, name)

    def make(self, pointer, name):
        return self._new(pointer, name, None)

    def round_trip(self, item, name):
        """As a binding library passes an object through C: it drops each capsule at once."""
        return type(item)._CAPICreate(self.make(self.pointer(item._CAPIPtr, name), name))


@pytest.fixture
def capsules():
    return Capsules()
