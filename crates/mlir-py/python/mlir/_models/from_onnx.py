"""Converts an ONNX model."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import iree
from .model import Interface

_PASSES = [
    "torch-onnx-to-torch-backend-pipeline",
    "torch-backend-to-linalg-on-tensors-backend-pipeline",
]


def convert(
    path: str | os.PathLike[str], sizes: Mapping[str, int], donate: Mapping[str, str]
) -> tuple[bytes, Interface]:
    iree.require("onnx")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(Path(path).read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    graph = model.graph
    if not graph.output:
        raise iree.ConversionError("it is not an ONNX model")
    _fix_sizes(graph, sizes)
    weights = {weight.name for weight in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    names = [tuple(value.name for value in values) for values in (inputs, graph.output)]
    interface = Interface(
        inputs=names[0],
        outputs=names[1],
        arguments=[(value.name, _dtype(value)) for value in inputs],
        result_dtypes=[_dtype(value) for value in graph.output],
        donated={
            _position(given, names[0], "input"): _position(made, names[1], "output")
            for given, made in donate.items()
        },
    )
    script, folder = Path(__file__).with_name("read_onnx.py"), Path(path).absolute().parent
    module = iree.run(script, folder, stdin=model.SerializeToString())
    return iree.to_linalg(module, _PASSES), interface


def _position(name: str, names: tuple[str, ...], kind: str) -> int:
    if name not in names:
        raise ValueError(f"the model has no {kind} {name!r}; it has {list(names)}")
    return names.index(name)


def _dtype(value: Any) -> Any:
    from onnx.helper import tensor_dtype_to_np_dtype

    if not value.type.tensor_type.elem_type:
        raise iree.ConversionError(f"{value.name!r} is not a tensor")
    return tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _fix_sizes(graph: Any, sizes: Mapping[str, int]) -> None:
    values = [*graph.input, *graph.value_info, *graph.output]
    named = [
        size for value in values for size in value.type.tensor_type.shape.dim if size.dim_param
    ]
    names = tuple(sorted({size.dim_param for size in named}))
    for name, number in sizes.items():
        _position(name, names, "size")
        if operator.index(number) < 0:
            raise ValueError(f"the size {name!r} cannot be negative")
    for size in named:
        if size.dim_param in sizes:
            size.dim_value = operator.index(sizes[size.dim_param])
