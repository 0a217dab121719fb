import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import mlir.jit

STEP = """
!t = tensor<4xf32>
func.func @step(%x: !t, %state: !t) -> (!t, !t) {
  %new = linalg.add ins(%x, %state : !t, !t) outs(%state : !t) -> !t
  %y = linalg.mul ins(%new, %state : !t, !t) outs(%x : !t) -> !t
  return %new, %y : !t, !t
}
"""


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "f4")


def test_a_donated_argument_stands_in_its_results_place():
    compiled = mlir.jit.compile(STEP, donate={"step": {1: 0}}).step
    for step in compiled, pickle.loads(pickle.dumps(compiled)):
        # The strided one is copied in and out.
        for state in np.ones(4, "f4"), np.ones(8, "f4")[::2]:
            x = np.arange(4, dtype="f4")
            new, y = step(x, state)
            assert new is state
            assert state.tolist() == y.tolist() == [1, 2, 3, 4] and x.tolist() == [0, 1, 2, 3]
    assert compiled(x, x)[1].tolist() == [0, 2, 8, 18] and x.tolist() == [0, 2, 4, 6]
    with pytest.raises(ValueError, match="argument 1.*read-only"):
        compiled(x, np.broadcast_to(x, 4))
    with pytest.raises(TypeError, match="function: {argument: result}"):
        mlir.jit.compile(STEP, donate=[1])
    with pytest.raises(mlir.jit.CompileError, match="no result 2"):
        mlir.jit.compile(STEP, donate={"step": {1: 2}})


def test_a_profile_names_the_ops_and_passes_errors_on(tmp_path):
    x = normal(4)
    plain = mlir.jit.compile(STEP)
    with pytest.raises(ValueError, match="option `profile`"):
        plain.step.profile(x, x)
    plain.save(tmp_path / "step")
    for program in (
        mlir.jit.compile(STEP, profile=True),
        mlir.jit.load(tmp_path / "step", profile=True),
    ):
        profile = program.step.profile(x, x)
        ops = {op for kernel in profile.kernels for op in kernel.ops}
        assert {"linalg.add at 4:10", "linalg.mul at 5:8"} <= ops
        assert sum(kernel.seconds for kernel in profile.kernels) <= profile.seconds
        assert "linalg.add" in str(profile)
    with pytest.raises(ValueError, match="argument 1"):
        program.step.profile(x, x[:2])


@pytest.fixture
def write_onnx(tmp_path):
    import onnx

    def write(text, opset=17, **weights):
        imports = f'<ir_version: 8, opset_import: ["mine" : 1, "" : {opset}]>'
        model = onnx.parser.parse_model(imports + text)
        for name, weight in weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
        path = tmp_path / "-a model.onnx"
        onnx.save(model, path, save_as_external_data=True, location="weights")
        return path

    return write


LAYER = """
layer (float[batch, 64] "input.1", float[64] scale, float[64, 32] w) => (float[batch, 32] y) {
  scaled = Mul("input.1", scale)
  product = MatMul(scaled, w)
  y = Relu(product)
}"""


def test_an_onnx_model_takes_its_inputs_by_position_or_name(write_onnx, tmp_path):
    w, scale = normal(64, 32), normal(64)
    model = mlir.jit.from_onnx(write_onnx(LAYER, opset=11, w=w), profile=True)
    assert (model.inputs, model.outputs) == (("input.1", "scale"), ("y",))
    for x in normal(1, 64), normal(7, 64):
        expected = np.maximum(x * scale @ w, 0)
        for y in model(x, scale), model(x, scale=scale), model(scale=scale, **{"input.1": x}):
            np.testing.assert_allclose(y, expected, atol=1e-4)
    assert np.array_equal(pickle.loads(pickle.dumps(model))(x, scale.tolist()), y)
    model.save(tmp_path / "saved")
    assert np.array_equal(mlir.jit.load(tmp_path / "saved").main(x, scale), y)
    assert any('"product"' in op for kernel in model.profile(x, scale).kernels for op in kernel.ops)
    for args, kwargs in [([x], {}), ([x, scale], {"scale": scale}), ([x], {"other": x})]:
        with pytest.raises(TypeError, match=r"takes \['input.1', 'scale'\]"):
            model(*args, **kwargs)
    with pytest.raises(TypeError, match="'scale'.*float32.*float64"):
        model(x, scale.astype("f8"))


def test_an_onnx_model_may_fix_its_sizes_and_update_its_state(write_onnx):
    path = write_onnx("""count (uint8[n] x, float[n] total) => (uint8[n] same, float[n] new) {
      same = Identity(x)
      wide = Cast <to = 1> (x)
      axis = Constant <value = int64 {0}> ()
      sums = CumSum(wide, axis)
      new = Add(total, sums)
    }""")
    model = mlir.jit.from_onnx(path, sizes={"n": 3}, donate={"total": "new"})
    x, total = np.array([1, 2, 200], "u1"), np.ones(3, "f4")
    same, new = model(x, total)
    assert new is total and total.tolist() == [2, 4, 204] and same.tolist() == [1, 2, 200]
    with pytest.raises(ValueError, match="tensor<3xi8>"):
        model(x[:2], total[:2])
    with pytest.raises(ValueError, match=r"no size 'm'; it has \['n'\]"):
        mlir.jit.from_onnx(path, sizes={"m": 3})
    with pytest.raises(ValueError, match="no output 'total'"):
        mlir.jit.from_onnx(path, donate={"total": "total"})


def test_what_cannot_be_imported_is_named(write_onnx, tmp_path):
    path = write_onnx("g (float[3] x) => (float[3] y) { y = mine.Wobble(x) }")
    with pytest.raises(mlir.jit.CompileError, match="model.onnx: .*cannot convert `onnx.Wobble`"):
        mlir.jit.from_onnx(path)
    path = write_onnx("g (float[3] x) => (float[3] y) { y = Relu(nothing) }")
    with pytest.raises(mlir.jit.CompileError, match="cannot import .*'nothing'"):
        mlir.jit.from_onnx(path)
    for contents in b"", b"not a model":
        path.write_bytes(contents)
        with pytest.raises(mlir.jit.CompileError, match="not an ONNX model"):
            mlir.jit.from_onnx(path)
    with pytest.raises(FileNotFoundError):
        mlir.jit.from_onnx(tmp_path / "missing.onnx")


def test_a_missing_extra_is_named(run_python):
    script = """
import sys, mlir.jit
assert not {"jax", "onnx", "iree"} & sys.modules.keys()
sys.modules["iree"] = None
for attempt in lambda: mlir.jit.from_onnx("model.onnx"), lambda: mlir.jit.from_jax(abs, 1):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""
    assert re.findall(r"mlir-py\[(\w+)\]", run_python(script)) == ["onnx", "jax"]


# JAX starts threads that the tests of `fork` must not meet, so it runs in a process of its own.
@pytest.mark.parametrize(
    "script",
    sorted(Path(__file__).with_name("jax_models").glob("*.py")),
    ids=lambda path: path.stem,
)
def test_jax(script, run_python):
    assert run_python(script.read_text()) == "passed\n"


def test_the_manuals_examples_run(run_python):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)
    assert "outside the kernels" in run_python("\n".join(examples))
