"""Writes a model into a folder, in each engine's form, with its framework's results."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

from mlir._models import from_jax, from_onnx

from . import jax_models, onnx_models

NAMES = [*jax_models.MODELS, *onnx_models.MODELS]


def prepare(name: str, folder: Path) -> str:
    """Returns the engine of the model's own framework."""
    if jax_model := jax_models.MODELS.get(name):
        function, arguments = jax_model.function()
        state = range(len(arguments) - jax_model.state, len(arguments))
        linalg, interface = from_jax.convert(function, arguments, state)
        traced = jax.jit(function, keep_unused=True)
        (folder / "source.mlir").write_text(traced.lower(*arguments).as_text())
        expected, tolerance = jax.tree.leaves(traced(*arguments)), 1e-4
    else:
        model, path = onnx_models.MODELS[name], folder / "model.onnx"
        proto, arguments, tolerance = model.graph(), model.inputs(), model.tolerance
        proto.graph.name = "main"
        for size, number in model.sizes.items():
            make_dim_param_fixed(proto.graph, size, number)
        onnx.save(proto, path)
        linalg, interface = from_onnx.convert(path, {}, {})
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", "--opset-version=17"]
        subprocess.run([*importer, path, "-o", folder / "source.mlir"], check=True)
        plain = onnxruntime.SessionOptions()
        plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        feed = dict(zip(interface.inputs, arguments, strict=True))
        expected = onnxruntime.InferenceSession(path, plain).run(None, feed)
    (folder / "linalg.mlir").write_bytes(linalg)
    np.savez(folder / "arguments.npz", *arguments)
    np.savez(folder / "expected.npz", *expected)
    facts = {"name": name, "tolerance": tolerance, "donated": list(interface.donated.items())}
    (folder / "facts.json").write_text(json.dumps(facts))
    return "xla" if jax_model else "onnxruntime"
