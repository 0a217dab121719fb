"""Times the workloads as sequential loops with checks, beside Numba's parallel ones and NumPy."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from language import translate
from workloads import WORKLOADS, Workload

ENGINES = ("ours", "numba", "numpy")


def prepare(engine: str, work: Workload) -> Callable[..., object] | None:
    if engine == "ours":
        import mlir.jit

        return mlir.jit.compile(translate(work.loops, work.arguments()))["kernel"]
    if engine == "numba":
        import numba

        is_parallel = "prange" in work.loops.__code__.co_names
        compiled: Callable[..., object] = numba.njit(
            work.loops, parallel=is_parallel, fastmath={"reassoc", "contract"}
        )
        return compiled
    return work.arrays


def measure(engine: str, chosen: list[Workload]) -> None:
    """Prints each one's name, its best time, and a weighted sum of its result."""
    for work, arguments in [(work, work.arguments()) for work in chosen]:
        if run := prepare(engine, work):
            run(*arguments)
            result = arguments[-1].ravel().astype("f8")
            digest = np.abs(result) @ np.linspace(1, 2, result.size)
            time.sleep(0.15)  # for BLAS's threads to fall asleep
            best, end = float("inf"), time.perf_counter() + 0.3
            while (start := time.perf_counter()) < end:
                run(*arguments)
                best = min(best, time.perf_counter() - start)
            print(json.dumps([work.loops.__name__, best, digest]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="just the workloads whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--engine", choices=ENGINES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    chosen = [w for w in WORKLOADS if any(part in w.loops.__name__ for part in args.only or [""])]
    if args.engine:
        return measure(args.engine, chosen)

    times: dict[str, dict[str, float]] = {}
    digests: dict[str, float] = {}
    for engine in ENGINES * args.rounds:
        command = [sys.executable, "-B", __file__, "--engine", engine, *args.only]
        for line in subprocess.check_output(command, text=True).splitlines():
            name, seconds, digest = json.loads(line)
            if not np.isclose(digests.setdefault(name, digest), digest, rtol=1e-5):
                sys.exit(f"{name}: {engine} gives another result than ours")
            row = times.setdefault(name, {})
            row[engine] = min(seconds, row.get(engine, seconds))

    print(f"{'ms':16}" + "".join(f"{engine:>9}" for engine in ENGINES) + "  fastest peer / ours")
    ratios = {
        name: min(row["numba"], row.get("numpy", np.inf)) / row["ours"]
        for name, row in times.items()
    }
    for name, row in times.items():
        cells = "".join(
            f"{row[engine] * 1e3:9.3f}" if engine in row else " " * 9 for engine in ENGINES
        )
        print(f"{name:16}{cells}  {ratios[name]:.2f}")
    mean = statistics.geometric_mean(ratios.values())
    print(f"geometric mean {mean:.2f}, least {min(ratios.values()):.2f}")


if __name__ == "__main__":
    main()
