"""The kernels' inputs, and the same work for NumPy, JAX and Numba."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import loops
import ml_dtypes
import numpy as np

Array = Any
Shape = int | tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    kernel: str
    size: str
    inputs: Callable[[], list[Array]]
    # Takes `numpy` or `jax.numpy` first. NumPy's result is the reference.
    formula: Callable[..., Array]
    # NumPy writing into a last argument, where it can.
    into: Callable[..., object] | None = None
    numba: Callable[..., None] | None = None
    # Multiplies and adds, for a kernel that arithmetic bounds; else its bytes are counted.
    flops: float = 0
    # False where neither peak is a bound, as for loops of unknown length.
    has_peak: bool = True
    jax: bool = True

    @property
    def name(self) -> str:
        return f"{self.kernel} {self.size}"


def normal(dtype: Any, *shapes: Shape) -> Callable[[], list[Array]]:
    def draw() -> list[Array]:
        rng = np.random.default_rng(0)
        imaginary = 1j if np.dtype(dtype).kind == "c" else 0
        scale = 30 if np.dtype(dtype).kind == "i" else 1
        return [
            ((rng.standard_normal(s) + imaginary * rng.standard_normal(s)) * scale).astype(dtype)
            for s in shapes
        ]

    return draw


def after(first: Array, rest: Callable[[], list[Array]]) -> Callable[[], list[Array]]:
    return lambda: [first, *rest()]


def matmul(kernel: str, dtype: str, m: int, k: int, n: int) -> Case:
    flops = (8 if dtype[0] == "c" else 2) * m * k * n
    inputs = normal(dtype, (m, k), (k, n))
    return Case(kernel, f"{m}×{k}×{n}", inputs, lambda xp, a, b: a @ b, np.matmul, flops=flops)


def widened(result: str) -> Callable[..., Array]:
    def product(xp: Any, a: Array, b: Array) -> Array:
        if xp is not np:
            return xp.matmul(a, b, preferred_element_type=result)
        # NumPy is fast only through BLAS, where f32 holds these sums exactly enough.
        return (a.astype("f4") @ b.astype("f4")).astype(result, copy=False)

    return product


def windows(image: Array, shape: tuple[int, ...], axes: tuple[int, int]) -> Array:
    return np.lib.stride_tricks.sliding_window_view(image, shape, axis=axes)


def convolve(image: Array, weights: Array, layout: str, groups: int = 1) -> Array:
    from jax import lax

    numbers = (layout, "HWIO" if layout == "NHWC" else "OIHW", layout)
    return lax.conv_general_dilated(
        image, weights, (1, 1), "VALID", dimension_numbers=numbers, feature_group_count=groups
    )


def conv_nhwc(xp: Any, image: Array, weights: Array) -> Array:
    if xp is not np:
        return convolve(image, weights, "NHWC")
    return np.tensordot(windows(image, weights.shape[:2], (1, 2)), weights, ([4, 5, 3], [0, 1, 2]))


def conv_nchw(xp: Any, image: Array, weights: Array) -> Array:
    if xp is not np:
        return convolve(image, weights, "NCHW")
    patches = windows(image, weights.shape[2:], (2, 3))
    return np.tensordot(weights, patches, ([1, 2, 3], [1, 4, 5])).swapaxes(0, 1)


def shifted(image: Array, size: int, step: int = 1) -> list[Array]:
    """The views of an NHWC image that each position of a square window sees."""
    rows, cols = (extent - size + 1 for extent in image.shape[1:3])
    return [image[:, i : i + rows : step, j : j + cols : step] for i, j in np.ndindex(size, size)]


def depthwise(xp: Any, image: Array, weights: Array) -> Array:
    taps = weights.reshape(-1, weights.shape[-1])
    return sum(view * tap for view, tap in zip(shifted(image, len(weights)), taps, strict=True))


def blur(xp: Any, image: Array, weights: Array) -> Array:
    return depthwise(xp, image[None, :, :, None], weights[:, :, None])[0, :, :, 0]


def max_pool(xp: Any, image: Array) -> Array:
    most, *others = shifted(image, 3, 2)
    for view in others:
        most = xp.maximum(most, view)
    return most


def softmax(xp: Any, x: Array) -> Array:
    weights = xp.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Array, gain: Array, shift: Array) -> Array:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5) * gain + shift


def gelu(xp: Any, x: Array) -> Array:
    if xp is np:
        from scipy.special import erf
    else:
        from jax.scipy.special import erf
    return x * (erf(x * np.float32(0.5**0.5)) + 1) / 2


def laplacian(xp: Any, a: Array) -> Array:
    inner = slice(1, -1)
    planes = a[:-2, inner, inner] + a[2:, inner, inner]
    rows = a[inner, :-2, inner] + a[inner, 2:, inner]
    return planes + rows + a[inner, inner, :-2] + a[inner, inner, 2:] - 6 * a[inner, inner, inner]


def nbody(xp: Any, at: Array) -> Array:
    apart = at[None] - at[:, None]
    squares = (apart * apart).sum(axis=2, keepdims=True) + 0.01
    return (apart / (squares * xp.sqrt(squares))).sum(axis=1)


def collatz(xp: Any, start: Array) -> Array:
    steps, value = np.zeros_like(start), start.copy()
    while len(left := np.flatnonzero(value > 1)):
        value[left] = np.where(value[left] % 2, 3 * value[left] + 1, value[left] // 2)
        steps[left] += 1
    return steps


def mandelbrot(xp: Any, re: Array, im: Array) -> Array:
    c = re + 1j * im[:, None]
    z, steps = np.zeros_like(c), np.zeros(c.shape, "i4")
    for _ in range(200):
        inside = abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        steps += inside
    return steps


N = 1 << 22
SQUARE = (2048, 2048)
CONV_FLOPS = 2 * 4 * 56 * 56 * 64 * 9 * 64
CASES = [
    matmul("matmul_f32", "f4", 1024, 1024, 1024),
    matmul("matmul_f32", "f4", 1001, 515, 777),
    matmul("matmul_f32", "f4", 64, 64, 64),
    matmul("matmul_f32", "f4", 4, 2048, 2048),
    matmul("matmul_f32", "f4", 8192, 512, 8),
    matmul("matmul_f32", "f4", 32, 65536, 32),
    matmul("matmul_f32", "f4", 100_000, 16, 4),
    matmul("matmul_f64", "f8", 768, 768, 768),
    matmul("matmul_c64", "c8", 512, 512, 512),
    matmul("matmul_c64", "c8", 50_000, 24, 1),
    Case(
        "matmul_f16", "768³", normal("f2", (768, 768), (768, 768)), widened("f4"), flops=2 * 768**3
    ),
    Case("matmul_i8", "768³", normal("i1", (768, 768), (768, 768)), widened("i4"), has_peak=False),
    Case(
        "matmul_i8",
        "4000×256×1",
        normal("i1", (4000, 256), (256, 1)),
        widened("i4"),
        numba=loops.widened_product,
    ),
    Case(
        "matmul_bt_f32",
        "1024³",
        normal("f4", (1024, 1024), (1024, 1024)),
        lambda xp, a, b: a @ b.T,
        lambda a, b, out: np.matmul(a, b.T, out),
        flops=2 * 1024**3,
    ),
    Case(
        "matmul_at_f64",
        "768³",
        normal("f8", (768, 768), (768, 768)),
        lambda xp, a, b: a.T @ b,
        lambda a, b, out: np.matmul(a.T, b, out),
        flops=2 * 768**3,
    ),
    Case(
        "batch_matmul_f32",
        "64×96³",
        normal("f4", (64, 96, 96), (64, 96, 96)),
        lambda xp, a, b: a @ b,
        np.matmul,
        flops=128 * 96**3,
    ),
    Case(
        "batch_matmul_f32",
        "4096×8³",
        normal("f4", (4096, 8, 8), (4096, 8, 8)),
        lambda xp, a, b: a @ b,
        np.matmul,
        flops=8192 * 8**3,
    ),
    Case(
        "dense_relu_f32",
        "512×512×1024",
        normal("f4", (512, 512), (512, 1024), 1024),
        lambda xp, x, w, b: xp.maximum(x @ w + b, 0),
        flops=2 * 512 * 512 * 1024,
    ),
    Case(
        "attention_f32",
        "8×512×64",
        after(np.float32(0.125), normal("f4", *[(8, 512, 64)] * 3)),
        lambda xp, s, q, k, v: softmax(xp, q @ k.swapaxes(1, 2) * s) @ v,
        flops=4 * 8 * 512 * 512 * 64,
    ),
    Case(
        "min_plus_f32",
        "384³",
        normal("f4", (384, 384), (384, 384)),
        lambda xp, a, b: (a[:, :, None] + b).min(axis=1),
        numba=loops.min_plus,
        has_peak=False,
    ),
    Case(
        "conv2d_f32",
        "4×56×56×64",
        normal("f4", (4, 58, 58, 64), (3, 3, 64, 64)),
        conv_nhwc,
        flops=CONV_FLOPS,
    ),
    Case(
        "conv2d_nchw_f32",
        "4×64×56×56",
        normal("f4", (4, 64, 58, 58), (64, 64, 3, 3)),
        conv_nchw,
        flops=CONV_FLOPS,
    ),
    Case("depthwise_f32", "4×56×56×128", normal("f4", (4, 58, 58, 128), (3, 3, 128)), depthwise),
    Case("blur_f32", "1024², 5×5", normal("f4", (1028, 1028), (5, 5)), blur, flops=50 * 1024**2),
    Case("max_pool_f32", "4×113×113×64", normal("f4", (4, 113, 113, 64)), max_pool),
    Case(
        "upsample_f32",
        "360×640×3",
        normal("f4", (1, 360, 640, 3)),
        lambda xp, image: image.repeat(2, axis=2).repeat(2, axis=1),
    ),
    Case("gemv_f32", "2048²", normal("f4", SQUARE, 2048), lambda xp, a, b: a @ b, np.matmul),
    Case("dot_f32", "4M", normal("f4", N, N), lambda xp, a, b: xp.dot(a, b), numba=loops.dot),
    Case("column_sum_f32", "2048²", normal("f4", SQUARE), lambda xp, a: a.sum(axis=0)),
    Case("row_max_f32", "2048²", normal("f4", SQUARE), lambda xp, a: a.max(axis=1)),
    Case("argmax_f32", "2048²", normal("f4", SQUARE), lambda xp, a: a.argmax(axis=1)),
    Case("softmax_f32", "2048×1024", normal("f4", (2048, 1024)), softmax),
    Case(
        "layer_norm_f32",
        "2048×1024",
        normal("f4", (2048, 1024), 1024, 1024),
        layer_norm,
        numba=loops.layer_norm,
    ),
    Case(
        "saxpy_f32",
        "4M",
        after(np.float32(1.5), normal("f4", N, N)),
        lambda xp, a, x, y: a * x + y,
        numba=loops.saxpy,
    ),
    Case("add_f16", "2048²", normal("f2", SQUARE, SQUARE), lambda xp, a, b: a + b, np.add),
    Case(
        "bias_bf16",
        "2048²",
        normal(ml_dtypes.bfloat16, SQUARE, 2048),
        lambda xp, a, b: a + b,
        np.add,
    ),
    Case(
        "mul_c64",
        "1M",
        normal("c8", N // 4, N // 4),
        lambda xp, a, b: a * b,
        np.multiply,
        loops.multiply,
    ),
    Case("gate_f32", "2M", normal("f4", N // 2, N // 2), lambda xp, a, b: xp.tanh(a) * b + a),
    Case("gelu_f32", "2M", normal("f4", N // 2), gelu),
    Case(
        "waves_f64",
        "256K",
        lambda: [np.linspace(-9, 9, N // 16), np.linspace(0.1, 3, N // 16)],
        lambda xp, a, b: xp.sin(a) * xp.log(b) + xp.cos(a) * b**a,
        has_peak=False,
    ),
    Case(
        "transpose_f32",
        "2048²",
        normal("f4", SQUARE),
        lambda xp, a: a.T.copy(),
        lambda a, out: np.copyto(out, a.T),
    ),
    Case(
        "permute_f32",
        "8×56×56×96",
        normal("f4", (8, 56, 56, 96)),
        lambda xp, a: a.transpose(0, 3, 1, 2).copy(),
    ),
    Case(
        "jacobi_f64",
        "1024²",
        normal("f8", (1026, 1026)),
        lambda xp, a: (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) / 4,
        numba=loops.jacobi,
    ),
    Case("stencil3d_f32", "128³", normal("f4", (130, 130, 130)), laplacian, numba=loops.laplacian),
    Case("nbody_f32", "2048", normal("f4", (2048, 3)), nbody, numba=loops.nbody, has_peak=False),
    Case(
        "collatz_i64",
        "50K",
        lambda: [np.arange(1, 50_000)],
        collatz,
        numba=loops.collatz,
        has_peak=False,
        jax=False,
    ),
    Case(
        "mandelbrot_f64",
        "512²",
        lambda: [np.linspace(-2, 1, 512), np.linspace(-1.5, 1.5, 512)],
        mandelbrot,
        numba=loops.mandelbrot,
        has_peak=False,
        jax=False,
    ),
]
