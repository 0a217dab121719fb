import subprocess
import sys

import pytest

from mlir import ir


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
        done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
