"""Times the kernels beside NumPy, Numba and JAX, and prints the table of docs/performance.md.

Each engine has a process of its own, so that no idle thread pool spins against another.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from publish import parse_arguments, publish

HERE = Path(__file__).resolve().parent
PEERS = ("numpy", "numba", "jax")
# They would hold OpenBLAS to another processor's kernels.
HINDRANCES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

Row = dict[str, float]


def measure(rounds: int, only: str) -> dict[str, Row]:
    """The least seconds of each measurement of each case."""
    environment = {name: value for name, value in os.environ.items() if name not in HINDRANCES}
    rows: dict[str, Row] = {}
    for engine in ("ours", *PEERS, "peak") * rounds:
        print(f"timing {engine}", file=sys.stderr)
        command = [sys.executable, "-B", str(HERE / "measure.py"), engine, only]
        child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        if child.returncode:
            sys.exit(f"{engine} failed with status {child.returncode}")
        for found in map(json.loads, child.stdout.splitlines()):
            row = rows.setdefault(found.pop("case"), {})
            row.update({key: min(time, row.get(key, time)) for key, time in found.items()})
    return rows


def speedup(row: Row) -> float:
    return min(row[peer] for peer in PEERS if peer in row) / row["ours"]


def table(rows: dict[str, Row]) -> str:
    lines = [
        "| Kernel | Ours | NumPy | Numba | JAX | Fastest peer / ours | Share of peak | Compile |",
        "|---|" + "--:|" * 7,
    ]
    for name, row in rows.items():
        times = [f"{row[engine] * 1e3:.3g}" if engine in row else "" for engine in ("ours", *PEERS)]
        peaks = [f"{row[kind] / row['ours']:.0%} {kind}" for kind in ("FMA", "read") if kind in row]
        cells = [
            name,
            *times,
            f"{speedup(row):.2f}",
            "".join(peaks),
            f"{row['ours compile'] * 1e3:.0f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    mean = statistics.geometric_mean(map(speedup, rows.values()))
    lines += ["", f"The geometric mean is {mean:.2f} times the fastest peer's speed."]
    for engine, name in (("ours", "our kernels"), ("numba", "Numba's loops")):
        if times_s := [row[key] for row in rows.values() if (key := f"{engine} compile") in row]:
            median, longest = statistics.median(times_s) * 1e3, max(times_s) * 1e3
            lines.append(
                f"Compiling {name} takes {median:.0f} ms at the median, {longest:.0f} ms at most."
            )
    return "\n".join(lines) + "\n"


def main() -> None:
    arguments = parse_arguments(__doc__, "cases")
    rows = measure(arguments.rounds, arguments.only)
    if not rows:
        sys.exit(f"no case's name holds `{arguments.only}`")
    print(table(rows), end="")
    if arguments.update_docs:
        ratios = {name: speedup(row) for name, row in rows.items()}
        publish("performance", table(rows), ratios, "NumPy, Numba and JAX")


if __name__ == "__main__":
    main()
