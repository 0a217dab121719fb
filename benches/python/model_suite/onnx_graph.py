"""Builds ONNX graphs whose images have their channels first, as PyTorch exports them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from .data import Weights


class Graph:
    """Any attribute is an op, as in `g.Relu(x)`. An operand is a value's name or an array."""

    input = "input"

    def __init__(self, *shape: int | str) -> None:
        self.w, self.proto = Weights(), onnx.GraphProto(name="main")
        self.proto.input.append(
            helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, shape)
        )

    def __getattr__(self, op: str) -> Callable[..., str]:
        def add(*operands: Any, **attributes: Any) -> str:
            names, result = list(map(self._name, operands)), f"{op}{len(self.proto.node)}"
            self.proto.node.append(helper.make_node(op, names, [result], **attributes))
            return result

        return add

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"weight{len(self.proto.initializer)}"
        self.proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(operand), name))
        return name

    def conv(self, x: str, into: int, out: int, size: int, stride: int = 1, groups: int = 1) -> str:
        depth = into // groups
        kernel = self.w(out, depth, size, size, std=(1.5 / (depth * size * size)) ** 0.5)
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.Conv(x, kernel, self.w(out), group=groups, **window)

    def finish(self, result: str, *shape: int | str) -> onnx.ModelProto:
        self.proto.output.append(
            helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, shape)
        )
        return helper.make_model(
            self.proto, opset_imports=[helper.make_opsetid("", 17)], ir_version=8
        )
