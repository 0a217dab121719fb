"""Models that are given as ONNX."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import ModelProto

from .data import Array, normal, sentence
from .onnx_graph import Graph


@dataclass(frozen=True)
class OnnxModel:
    graph: Callable[[], ModelProto]
    inputs: Callable[[], list[Array]]
    #: The named sizes that are fixed for every engine.
    sizes: dict[str, int] = field(default_factory=dict)
    #: In a quantized model, one value that rounds the other way changes all that follows.
    tolerance: float = 1e-4


def batch_norm(g: Graph, x: str, n: int) -> str:
    return g.BatchNormalization(x, g.w(n, mean=1), g.w(n), g.w(n), g.w(n, mean=1))


def head(g: Graph, x: str, channels: int, batch: int | str, classes: int = 100) -> ModelProto:
    pooled = g.Flatten(g.GlobalAveragePool(x))
    scores = g.Gemm(pooled, g.w(classes, channels), g.w(classes), transB=1)
    return g.finish(scores, batch, classes)


def resnext() -> ModelProto:
    g, into = Graph(2, 3, 128, 128), 64

    def unit(x: str, into: int, out: int, size: int, stride: int = 1, groups: int = 1) -> str:
        return batch_norm(g, g.conv(x, into, out, size, stride, groups), out)

    x = g.MaxPool(
        g.Relu(unit(g.input, 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    for out, stride in [(256, 1), (256, 1), (512, 2), (512, 1), (1024, 2)]:
        y = g.Relu(unit(g.Relu(unit(x, into, out // 2, 1)), out // 2, out // 2, 3, stride, 32))
        x, into = (
            g.Relu(
                g.Add(
                    unit(y, out // 2, out, 1), x if into == out else unit(x, into, out, 1, stride)
                )
            ),
            out,
        )
    return head(g, x, into, 2)


def efficientnet() -> ModelProto:
    g, into = Graph(1, 3, 192, 192), 32

    def silu(x: str) -> str:
        return g.Mul(x, g.Sigmoid(x))

    x = silu(g.conv(g.input, 3, 32, 3, 2))
    stages = [
        (1, 16, 3, 1),
        (6, 24, 3, 2),
        (6, 24, 3, 1),
        (6, 40, 5, 2),
        (6, 40, 5, 1),
        (6, 80, 3, 2),
        (6, 80, 3, 1),
    ]
    for expansion, out, size, stride in stages + [
        (6, 112, 5, 1),
        (6, 112, 5, 1),
        (6, 192, 5, 2),
        (6, 192, 5, 1),
    ]:
        wide = into * expansion
        y = x if expansion == 1 else silu(g.conv(x, into, wide, 1))
        y = silu(g.conv(y, wide, wide, size, stride, wide))
        gate = g.conv(silu(g.conv(g.GlobalAveragePool(y), wide, into // 4, 1)), into // 4, wide, 1)
        y = g.conv(g.Mul(y, g.Sigmoid(gate)), wide, out, 1)
        x, into = g.Add(x, y) if into == out else y, out
    return head(g, silu(g.conv(x, into, 768, 1)), 768, 1)


def unet() -> ModelProto:
    g = Graph(1, 3, 96, 96)

    def block(x: str, into: int, out: int) -> str:
        return g.LeakyRelu(
            g.conv(g.LeakyRelu(g.conv(x, into, out, 3), alpha=0.1), out, out, 3), alpha=0.1
        )

    x, into, skips = g.input, 3, []
    for out in (16, 32, 64):
        skips.append((block(x, into, out), out))
        x, into = g.MaxPool(skips[-1][0], kernel_shape=[2, 2], strides=[2, 2]), out
    x = block(x, 64, 128)
    for (skip, out), size in zip(reversed(skips), (2, 0, 4), strict=True):
        if size:
            kernel = g.w(2 * out, out, size, size, std=(out * size * size / 2) ** -0.5)
            x = g.ConvTranspose(
                x,
                kernel,
                g.w(out),
                kernel_shape=[size] * 2,
                strides=[2, 2],
                pads=[size // 2 - 1] * 4,
            )
        else:
            scales = np.array([1, 1, 2, 2], "f4")
            x = g.Resize(
                x,
                "",
                scales,
                mode="nearest",
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
            x = g.conv(x, 2 * out, out, 1)
        x = block(g.Concat(skip, x, axis=1), 2 * out, out)
    return g.finish(g.conv(x, 16, 2, 1), 1, 2, 96, 96)


def audio() -> ModelProto:
    g = Graph(1, 1, 16000)

    def conv1d(x: str, into: int, out: int, size: int, stride: int = 1, dilation: int = 1) -> str:
        kernel, pads = g.w(out, into, size, std=(into * size) ** -0.5), [dilation * (size // 2)] * 2
        return g.Conv(
            x,
            kernel,
            g.w(out),
            kernel_shape=[size],
            strides=[stride],
            dilations=[dilation],
            pads=pads,
        )

    x = g.Relu(conv1d(g.Relu(conv1d(g.input, 1, 64, 11, 5)), 64, 96, 5, 4))
    for dilation in (1, 2, 4, 8, 16):
        gated = g.Mul(
            g.Tanh(conv1d(x, 96, 96, 3, 1, dilation)), g.Sigmoid(conv1d(x, 96, 96, 3, 1, dilation))
        )
        x = g.Add(x, conv1d(gated, 96, 96, 1))
    return g.finish(
        g.LogSoftmax(g.Transpose(conv1d(x, 96, 32, 1), perm=[0, 2, 1]), axis=2), 1, 800, 32
    )


def plain_cnn(batch: int | str) -> ModelProto:
    g, into = Graph(batch, 3, 64, 64), 3
    x = g.input
    for out, stride in [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2)]:
        y = g.Relu(g.conv(x, into, out, 3, stride))
        x, into = g.Add(x, y) if into == out else y, out
    return head(g, x, into, batch)


def resnet18() -> ModelProto:
    g, into = Graph(1, 3, 224, 224), 64
    x = g.Relu(g.conv(g.input, 3, 64, 7, 2))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for out in (64, 64, 128, 128, 256, 256, 512, 512):
        y = g.conv(g.Relu(g.conv(x, into, out, 3, out // into)), out, out, 3)
        x, into = g.Relu(g.Add(y, x if into == out else g.conv(x, into, out, 1, 2))), out
    return head(g, x, into, 1, 1000)


def mobilenet_v2() -> ModelProto:
    g, into = Graph(1, 3, 224, 224), 16

    def clipped(x: str, *sizes: int) -> str:
        return g.Clip(g.conv(x, *sizes), np.float32(0), np.float32(6))

    x = g.conv(clipped(clipped(g.input, 3, 32, 3, 2), 32, 32, 3, 1, 32), 32, 16, 1)
    for out in [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]:
        wide, stride = 6 * into, 1 if out in (into, 96, 320) else 2
        y = clipped(clipped(x, into, wide, 1), wide, wide, 3, stride, wide)
        y = g.conv(y, wide, out, 1)
        x, into = g.Add(x, y) if into == out else y, out
    return head(g, clipped(x, into, 1280, 1), 1280, 1, 1000)


def four_images() -> list[Array]:
    return [normal(4, 3, 64, 64)]


def quantized_cnn(form: str, ops: list[str] | None = None) -> ModelProto:
    from onnxruntime import quantization

    samples = SimpleNamespace(get_next=partial(next, iter([{"input": four_images()[0]}]), None))
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            plain_cnn(4),
            f"{folder}/int8.onnx",
            samples,
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=ops,
        )
        return onnx.load(f"{folder}/int8.onnx")


def minilm(file: str, sizes: dict[str, int], tolerance: float = 1e-4) -> OnnxModel:
    """A published sentence embedder, which is downloaded."""

    def graph() -> ModelProto:
        from huggingface_hub import hf_hub_download

        return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))

    def inputs() -> list[Array]:
        return [array.astype("i8") for array in (*sentence(8192), np.zeros((1, 128)))]

    return OnnxModel(graph, inputs, {"batch_size": 1} | sizes, tolerance)


MODELS = {
    "ResNet-18, ONNX": OnnxModel(resnet18, lambda: [normal(1, 3, 224, 224)]),
    "MobileNetV2": OnnxModel(mobilenet_v2, lambda: [normal(1, 3, 224, 224)]),
    "EfficientNet": OnnxModel(efficientnet, lambda: [normal(1, 3, 192, 192)]),
    "ResNeXt, batch 2": OnnxModel(resnext, lambda: [normal(2, 3, 128, 128)]),
    "U-Net, ONNX": OnnxModel(unet, lambda: [normal(1, 3, 96, 96)]),
    "Audio, 1-D convolutions": OnnxModel(audio, lambda: [normal(1, 1, 16000)]),
    "CNN, dynamic batch": OnnxModel(partial(plain_cnn, "batch"), four_images),
    "CNN, int8 QDQ": OnnxModel(partial(quantized_cnn, "QDQ"), four_images, tolerance=0.05),
    "CNN, int8 QLinearConv": OnnxModel(
        partial(quantized_cnn, "QOperator", ["Conv", "Relu"]), four_images, tolerance=0.05
    ),
    "MiniLM": minilm("model", {"sequence_length": 128}),
    "MiniLM, dynamic length": minilm("model", {}),
    "MiniLM, int8": minilm("model_quantized", {"sequence_length": 128}, tolerance=0.1),
}
