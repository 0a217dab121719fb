"""Loops from numerical codes. Each leaves its result in its last argument.

Numba runs `prange` in parallel. To our compiler it is a loop like any other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import prange

A = Any
rng = np.random.default_rng(0)


class Workload(NamedTuple):
    loops: Callable[..., None]
    arguments: Callable[[], list[A]]
    # The same work by NumPy, where that can call BLAS or a loop of its own.
    arrays: Callable[..., A] | None


WORKLOADS: list[Workload] = []


def workload(
    arguments: Callable[[], list[A]], arrays: Callable[..., A] | None = None
) -> Callable[[Callable[..., None]], None]:
    return lambda loops: WORKLOADS.append(Workload(loops, arguments, arrays))


def normal(dtype: str, *shapes: int | tuple[int, ...]) -> list[A]:
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def whole(limit: int, *shapes: int | tuple[int, ...]) -> list[A]:
    return [rng.integers(0, limit, shape, "i4") for shape in shapes]


def dominant(n: int) -> A:
    square = rng.standard_normal((n, n))
    return square @ square.T + n * np.eye(n)


@workload(
    lambda: normal("f4", (384, 700), (700, 500), 500, (384, 500)),
    lambda x, w, bias, out: np.maximum(x @ w + bias, 0, out=out),
)
def dense_layer(x: A, w: A, bias: A, out: A) -> None:
    for i in prange(x.shape[0]):
        for j in range(w.shape[1]):
            total = bias[j]
            for k in range(x.shape[1]):
                total += x[i, k] * w[k, j]
            out[i, j] = max(total, 0)


@workload(
    lambda: normal("f8", (400, 500), (400, 500), (400, 400)),
    lambda a, b, out: np.add(0.5 * out, np.tril(a @ b.T + b @ a.T), out=out),
)
def syr2k(a: A, b: A, out: A) -> None:
    for i in prange(a.shape[0]):
        for j in range(a.shape[0]):
            out[i, j] *= 0.5
        for j in range(i + 1):
            for k in range(a.shape[1]):
                out[i, j] += a[j, k] * b[i, k] + b[j, k] * a[i, k]


@workload(lambda: normal("f8", (60, 70, 128), (128, 128), (60, 70, 128)), np.matmul)
def doitgen(a: A, c: A, out: A) -> None:
    row = np.empty(c.shape[1], c.dtype)
    for r in range(a.shape[0]):
        for q in range(a.shape[1]):
            for p in range(c.shape[1]):
                row[p] = 0
                for s in range(c.shape[0]):
                    row[p] += a[r, q, s] * c[s, p]
            for p in range(c.shape[1]):
                out[r, q, p] = row[p]


@workload(lambda: normal("f4", (900, 40), (900, 900)))
def distances(x: A, out: A) -> None:
    for i in prange(x.shape[0]):
        for j in range(x.shape[0]):
            total = np.float32(0)
            for k in range(x.shape[1]):
                step = x[i, k] - x[j, k]
                total += step * step
            out[i, j] = np.sqrt(total)


@workload(
    lambda: normal("f8", (1900, 1900), 1900, 1900, (2, 1900)),
    lambda a, p, r, out: np.stack([r @ a, a @ p], out=out),
)
def bicg(a: A, p: A, r: A, out: A) -> None:
    s = np.empty(a.shape[1], a.dtype)
    for j in range(a.shape[1]):
        s[j] = 0
    for i in range(a.shape[0]):
        out[1, i] = 0
        for j in range(a.shape[1]):
            s[j] += r[i] * a[i, j]
            out[1, i] += a[i, j] * p[j]
    for j in range(a.shape[1]):
        out[0, j] = s[j]


@workload(
    lambda: normal("f8", (1300, 1300), (1300, 1300), 1300, 1300),
    lambda a, b, x, out: np.add(1.5 * (a @ x), 1.2 * (b @ x), out=out),
)
def gesummv(a: A, b: A, x: A, out: A) -> None:
    first = np.empty(x.shape[0], x.dtype)
    for i in prange(a.shape[0]):
        first[i] = 0
        out[i] = 0
        for j in range(a.shape[1]):
            first[i] += a[i, j] * x[j]
            out[i] += b[i, j] * x[j]
        out[i] = 1.5 * first[i] + 1.2 * out[i]


@workload(lambda: [dominant(1500), *normal("f8", 1500, 1500)])
def trisolv(a: A, b: A, out: A) -> None:
    for i in range(b.shape[0]):
        out[i] = b[i]
        for j in range(i):
            out[i] -= a[i, j] * out[j]
        out[i] /= a[i, i]


@workload(lambda: [dominant(400), np.zeros((400, 400))])
def cholesky(a: A, out: A) -> None:
    for i in range(a.shape[0]):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= out[i, k] * out[j, k]
            if i == j:
                out[i, j] = np.sqrt(total)
            else:
                out[i, j] = total / out[j, j]


@workload(lambda: [dominant(400), np.zeros((400, 400))])
def lu(a: A, out: A) -> None:
    n = a.shape[0]
    for i in prange(n):
        for j in range(n):
            out[i, j] = a[i, j]
    for k in range(n):
        for i in prange(k + 1, n):
            out[i, k] /= out[k, k]
            for j in range(k + 1, n):
                out[i, j] -= out[i, k] * out[k, j]


@workload(lambda: [10, *normal("f8", (80, 80, 80), (80, 80, 80))])
def heat_3d(rounds: int, b: A, a: A) -> None:
    n = a.shape[0] - 1
    for _ in range(rounds):
        for i in prange(1, n):
            for j in range(1, n):
                for k in range(1, n):
                    plane = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                    b[i, j, k] = (
                        0.125 * (plane + a[i, j, k - 1] + a[i, j, k + 1]) + 0.25 * a[i, j, k]
                    )
        for i in prange(1, n):
            for j in range(1, n):
                for k in range(1, n):
                    a[i, j, k] = b[i, j, k]


@workload(lambda: [20, *normal("f8", (500, 600), (500, 600), (500, 600))])
def fdtd_2d(rounds: int, ex: A, ey: A, hz: A) -> None:
    for _ in range(rounds):
        for i in prange(1, hz.shape[0]):
            for j in range(hz.shape[1]):
                ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
        for i in prange(hz.shape[0]):
            for j in range(1, hz.shape[1]):
                ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
        for i in prange(hz.shape[0] - 1):
            for j in range(hz.shape[1] - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


@workload(lambda: [50, *normal("f4", 400_000, 400_000)])
def jacobi_1d(rounds: int, b: A, a: A) -> None:
    for _ in range(rounds):
        for i in prange(1, a.shape[0] - 1):
            b[i] = np.float32(0.333) * (a[i - 1] + a[i] + a[i + 1])
        for i in prange(1, a.shape[0] - 1):
            a[i] = np.float32(0.333) * (b[i - 1] + b[i] + b[i + 1])


@workload(lambda: normal("f8", (1000, 1000)))
def seidel(a: A) -> None:
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            above = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
            a[i, j] = (above + a[i, j - 1] + a[i, j] + a[i, j + 1] + a[i + 1, j]) / 7


@workload(lambda: whole(4, 1500, 1700, (1501, 1701)))
def edit_distance(a: A, b: A, d: A) -> None:
    for i in range(1, a.shape[0] + 1):
        for j in range(1, b.shape[0] + 1):
            change = d[i - 1, j - 1] if a[i - 1] == b[j - 1] else d[i - 1, j - 1] + 1
            d[i, j] = min(change, min(d[i - 1, j], d[i, j - 1]) + 1)


@workload(lambda: normal("f8", 1_000_000, 1_000_000), lambda x, out: np.cumsum(x, out=out))
def running_sum(x: A, out: A) -> None:
    total = 0.0
    for i in range(x.shape[0]):
        total += x[i]
        out[i] = total


@workload(lambda: normal("f4", (1500, 1500), (1500, 1500)))
def summed_area(x: A, out: A) -> None:
    for i in prange(x.shape[0]):
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
            out[i, j] = total
    for i in range(1, x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] += out[i - 1, j]


@workload(lambda: [*whole(5000, 2_000_000), *normal("f8", 2_000_000, 5000)])
def scatter_add(index: A, x: A, out: A) -> None:
    for i in range(x.shape[0]):
        out[index[i]] += x[i]


@workload(lambda: [*normal("f4", (40_000, 16), (24, 16)), *whole(1, 40_000)])
def nearest_centre(x: A, centres: A, out: A) -> None:
    for i in prange(x.shape[0]):
        least = np.float32(1e30)
        best = 0
        for c in range(centres.shape[0]):
            total = np.float32(0)
            for k in range(x.shape[1]):
                step = x[i, k] - centres[c, k]
                total += step * step
            if total < least:
                least = total
                best = c
        out[i] = best


@workload(lambda: normal("f4", (1000, 1000), (5, 5), (996, 996)))
def convolution(image: A, weights: A, out: A) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            total = np.float32(0)
            for u in range(weights.shape[0]):
                for v in range(weights.shape[1]):
                    total += image[i + u, j + v] * weights[u, v]
            out[i, j] = total


@workload(lambda: normal("f4", (1000, 1000), (1000, 1000)))
def clamped_blur(image: A, out: A) -> None:
    for i in prange(image.shape[0]):
        for j in range(image.shape[1]):
            across = image[i, max(j - 1, 0)] + image[i, min(j + 1, image.shape[1] - 1)]
            out[i, j] = across + image[max(i - 1, 0), j] + image[min(i + 1, image.shape[0] - 1), j]


@workload(lambda: normal("f4", (2000, 700), (2000, 700)))
def softmax_rows(x: A, out: A) -> None:
    for i in prange(x.shape[0]):
        most = x[i, 0]
        for j in range(x.shape[1]):
            most = max(most, x[i, j])
        total = np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - most)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total


@workload(lambda: normal("f8", 2000, 2000, 1))
def pair_energy(x: A, y: A, out: A) -> None:
    total = 0.0
    for i in prange(x.shape[0]):
        for j in range(i + 1, x.shape[0]):
            square = (x[i] - x[j]) * (x[i] - x[j]) + (y[i] - y[j]) * (y[i] - y[j])
            if square < 4:
                total += 1 / (square + 1)
    out[0] = total


@workload(lambda: normal("f8", 3_000_000, 1), lambda x, out: out.fill(x.argmax()))
def argmax(x: A, out: A) -> None:
    most = x[0]
    best = 0
    for i in range(x.shape[0]):
        if x[i] > most:
            most = x[i]
            best = i
    out[0] = best


@workload(
    lambda: normal("f8", (480, 480), (480, 520), (480, 520)),
    lambda a, b, out: np.matmul(np.tril(a), b, out=out),
)
def trmm(a: A, b: A, out: A) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = 0
        for k in range(i + 1):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


@workload(
    lambda: normal("f8", (1800, 1800), 1800, 1800, (2, 1800)),
    lambda a, y, z, out: np.add(out, [a @ y, z @ a], out=out),
)
def mvt(a: A, y: A, z: A, out: A) -> None:
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            out[0, i] += a[i, j] * y[j]
    for i in prange(a.shape[1]):
        for j in range(a.shape[0]):
            out[1, i] += a[j, i] * z[j]


@workload(lambda: normal("f8", (400, 200), (200, 200), (400, 200)))
def gram_schmidt(a: A, r: A, q: A) -> None:
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            q[i, j] = a[i, j]
    for k in range(a.shape[1]):
        square = 0.0
        for i in range(a.shape[0]):
            square += q[i, k] * q[i, k]
        for i in range(a.shape[0]):
            q[i, k] /= np.sqrt(square)
        for j in prange(k + 1, a.shape[1]):
            r[k, j] = 0
            for i in range(a.shape[0]):
                r[k, j] += q[i, k] * q[i, j]
            for i in range(a.shape[0]):
                q[i, j] -= q[i, k] * r[k, j]


@workload(lambda: [*whole(60, 400, 400), *whole(1, (401, 8000))])
def knapsack(weights: A, values: A, best: A) -> None:
    for i in range(weights.shape[0]):
        for room in range(best.shape[1]):
            most = best[i, room]
            if int(weights[i]) <= room:
                most = max(most, best[i, room - int(weights[i])] + values[i])
            best[i + 1, room] = most


@workload(lambda: normal("f8", (900, 900), (900, 900)))
def column_sweeps(x: A, out: A) -> None:
    for j in prange(x.shape[1]):
        out[0, j] = x[0, j]
        for i in range(1, x.shape[0]):
            out[i, j] = x[i, j] / (4 - 0.1 * out[i - 1, j])


@workload(lambda: normal("f4", (3000, 600), (3000, 600)))
def smoothed_rows(x: A, out: A) -> None:
    row = np.empty(x.shape[1], x.dtype)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            row[j] = np.exp(x[i, j])
        for j in range(1, x.shape[1]):
            out[i, j] = row[j] + row[j - 1]


@workload(lambda: [*normal("f4", (60_000, 8)), *whole(20, 60_000), *normal("f4", (20, 8))])
def cluster_sums(x: A, labels: A, out: A) -> None:
    for i in range(x.shape[0]):
        for k in range(x.shape[1]):
            out[labels[i], k] += x[i, k]


@workload(lambda: normal("f4", 500_000, 64, 499_937))
def fir(x: A, taps: A, out: A) -> None:
    for i in prange(out.shape[0]):
        total = np.float32(0)
        for k in range(taps.shape[0]):
            total += taps[k] * x[i + k]
        out[i] = total


@workload(lambda: [dominant(500), *normal("f8", (500, 300), (500, 300))])
def trsm(a: A, b: A, out: A) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = b[i, j]
        for k in range(i):
            for j in range(b.shape[1]):
                out[i, j] -= a[i, k] * out[k, j]
        for j in range(b.shape[1]):
            out[i, j] /= a[i, i]
