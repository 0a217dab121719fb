"""Times one engine on the cases, and prints a line of JSON for each."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cases import CASES, Array, Case
from timing import seconds

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
Run = Callable[[], Array]


def filling(kernel: Callable[..., object], inputs: list[Array], out: Array) -> Run:
    return lambda: (kernel(*inputs, out), out)[1]


def ours(case: Case, inputs: list[Array], out: Array) -> Run | None:
    import mlir.jit

    source = (KERNELS / f"{case.kernel}.mlir").read_text()
    kernel = mlir.jit.compile(source, cache=False)["kernel"]
    return (lambda: kernel(*inputs)) if "tensor<?" in source else filling(kernel, inputs, out)


def numpy(case: Case, inputs: list[Array], out: Array) -> Run | None:
    return filling(case.into, inputs, out) if case.into else lambda: case.formula(np, *inputs)


def numba(case: Case, inputs: list[Array], out: Array) -> Run | None:
    from numba import njit

    compiled = njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    return filling(compiled(case.numba), inputs, out) if case.numba else None


def jax(case: Case, inputs: list[Array], out: Array) -> Run | None:
    import jax

    jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
    traced = jax.jit(lambda *arrays: case.formula(jax.numpy, *arrays))
    resident = [jax.device_put(array) for array in inputs]
    return (lambda: traced(*resident).block_until_ready()) if case.jax else None


ENGINES = {engine.__name__: engine for engine in (ours, numpy, numba, jax)}


def is_close(got: Array, expected: Array) -> bool:
    wide, reference = (np.asarray(array).astype("c16") for array in (got, expected))
    wrong = ~(abs(wide - reference) <= 2e-3 * abs(reference).max())
    # A few step counts on the edge of a fractal depend on rounding.
    return bool(wrong.mean() <= (1e-3 if expected.dtype == "i4" else 0))


def peak_seconds(case: Case, inputs: list[Array], out: Array) -> float:
    """The time for the case's arithmetic at the peak rate, or else to move its bytes once."""
    import mlir.jit

    peaks = mlir.jit.compile(Path(__file__).with_name("peaks.mlir"))
    if case.flops:
        sums, steps = np.zeros((64, 16), "f4"), 20_000
        rate = sums.size * steps * 24 / seconds(lambda: peaks["multiply_add"](steps, sums))
        return case.flops / rate * (2 if out.real.itemsize == 8 else 1)
    moved = sum(array.nbytes for array in [*inputs, out])
    words = np.ones((64, max(moved // (64 * 256), 1) * 64), "f4")
    return seconds(lambda: peaks["read"](words, np.zeros(64, "f4"))) * moved / words.nbytes


def start_up(engine: str) -> None:
    """Runs a small case, so that no compile time includes the engine's start."""
    case = next(case for case in CASES if case.kernel == "mul_c64")
    a, b, out = np.ones((3, 8), "c8")
    if run := ENGINES[engine](case, [a, b], out):
        run()


def main(engine: str, only: str) -> None:
    if engine in ENGINES:
        start_up(engine)
    for case in (case for case in CASES if only in case.name):
        inputs = case.inputs()
        expected = np.asarray(case.formula(np, *inputs), order="C")
        out = np.empty_like(expected)
        time.sleep(0.15)  # BLAS's threads spin for a while after the reference.
        row: dict[str, Any] = {"case": case.name}
        if engine == "peak":
            if case.has_peak:
                row["FMA" if case.flops else "read"] = peak_seconds(case, inputs, out)
                print(json.dumps(row), flush=True)
            continue
        start = time.perf_counter()
        if run := ENGINES[engine](case, inputs, out):
            got = run()
            row[f"{engine} compile"] = time.perf_counter() - start
            if not is_close(got, expected):
                sys.exit(f"{case.name}: {engine} gave a wrong result")
            print(json.dumps(row | {engine: seconds(run)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
