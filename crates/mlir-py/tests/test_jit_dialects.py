"""The manual's tutorial on dialects, and `mlir.jit` on the language that it builds."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mlir.jit
from mlir import ir

X = np.arange(6, dtype="f4").reshape(3, 2)


@pytest.fixture(scope="module")
def tutorial():
    manual = (Path(__file__).parents[3] / "docs" / "dialects.md").read_text()
    names = {"PROGRAM": re.findall(r"```text\n(.*?)```", manual, flags=re.DOTALL)[0]}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, flags=re.DOTALL)), names)
    return SimpleNamespace(**names)


def test_the_tutorial_runs_and_its_pickle_needs_no_dialect(tutorial, run_python):
    script = f"""
import pickle, numpy
x = numpy.ones((3, 2), "f4")
print(pickle.loads({pickle.dumps(tutorial.program)!r}).main(x, x).sum())"""
    assert run_python(script) == "48.0\n"


def test_ir_is_compiled_without_being_changed(tutorial):
    with ir.Context():
        tutorial.Arr.load()
        module = ir.Module.parse(tutorial.PROGRAM)
        before = str(module)
        for source in (module, module.body.operations[1]):
            program = mlir.jit.compile(
                source, dialects=[tutorial.Arr], passes={"lower": tutorial.arr_to_linalg}
            )
            assert (program.main(X, X) == 4 * X.T @ X).all()
        assert str(module) == before


def test_errors_name_the_users_file(tutorial, tmp_path):
    path = tmp_path / "gram.mlir"
    path.write_text(tutorial.PROGRAM)
    program = mlir.jit.compile(path, dialects=[tutorial.Arr], passes=[tutorial.arr_to_linalg])
    with pytest.raises(ValueError, match=r"gram\.mlir:8:10"):
        program.main(X, X[:1])
    with pytest.raises(mlir.jit.CompileError, match=r"no pass lowered 'arr.transpose' at .*gram"):
        mlir.jit.compile(path, dialects=[tutorial.Arr])
    path.write_text(tutorial.PROGRAM.replace("<2x?>, !arr.matrix<?x2>", "<2x?>, f32"))
    with pytest.raises(mlir.jit.CompileError, match=r"gram\.mlir\":3:8"):
        mlir.jit.compile(path, dialects=[tutorial.Arr])
    with pytest.raises(TypeError, match="list of functions"):
        mlir.jit.compile(path, passes=tutorial.arr_to_linalg)
