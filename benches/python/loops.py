"""The kernels as loops for Numba. Each writes its last argument."""

from typing import Any

import numpy as np
from numba import prange

Array = Any


def saxpy(a: float, x: Array, y: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a * x[i] + y[i]


def multiply(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a[i] * b[i]


def dot(a: Array, b: Array, out: Array) -> None:
    total = np.float32(0)
    for i in prange(a.size):
        total += a[i] * b[i]
    out[()] = total


def widened_product(a: Array, b: Array, out: Array) -> None:
    for i in prange(len(a)):
        for j in range(b.shape[1]):
            total = np.int32(0)
            for k in range(len(b)):
                total = np.int32(total + a[i, k] * b[k, j])
            out[i, j] = total


def min_plus(a: Array, b: Array, out: Array) -> None:
    for i in prange(len(a)):
        out[i] = np.inf
        for k in range(len(b)):
            first = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] = min(out[i, j], first + b[k, j])


def layer_norm(x: Array, gain: Array, shift: Array, out: Array) -> None:
    count = np.float32(x.shape[1])
    for i in prange(len(x)):
        total, squares = np.float32(0), np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
        mean = total / count
        for j in range(x.shape[1]):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        inverse = np.float32(1 / np.sqrt(squares / count + 1e-5))
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] - mean) * inverse * gain[j] + shift[j]


def jacobi(a: Array, out: Array) -> None:
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = (a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2]) * 0.25


def laplacian(a: Array, out: Array) -> None:
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                planes = a[i, j + 1, k + 1] + a[i + 2, j + 1, k + 1]
                rows = a[i + 1, j, k + 1] + a[i + 1, j + 2, k + 1]
                columns = a[i + 1, j + 1, k] + a[i + 1, j + 1, k + 2]
                out[i, j, k] = planes + rows + columns - np.float32(6) * a[i + 1, j + 1, k + 1]


def nbody(at: Array, out: Array) -> None:
    for i in prange(len(at)):
        ax, ay, az = np.float32(0), np.float32(0), np.float32(0)
        for j in range(len(at)):
            dx, dy, dz = at[j, 0] - at[i, 0], at[j, 1] - at[i, 1], at[j, 2] - at[i, 2]
            square = dx * dx + dy * dy + dz * dz + np.float32(0.01)
            weight = np.float32(1) / (square * np.sqrt(square))
            ax += dx * weight
            ay += dy * weight
            az += dz * weight
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def collatz(start: Array, out: Array) -> None:
    for i in prange(out.size):
        value, steps = start[i], 0
        while value > 1:
            value = 3 * value + 1 if value & 1 else value >> 1
            steps += 1
        out[i] = steps


def mandelbrot(re: Array, im: Array, out: Array) -> None:
    for i in prange(im.size):
        for j in range(re.size):
            x, y, steps = 0.0, 0.0, 0
            while x * x + y * y <= 4 and steps < 200:
                x, y = (x + y) * (x - y) + re[j], 2 * x * y + im[i]
                steps += 1
            out[i, j] = steps
