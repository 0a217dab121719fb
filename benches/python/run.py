"""Times the kernels beside NumPy, Numba and JAX, and prints the table of docs/performance.md.

Each engine has a process of its own, so that no idle thread pool spins against another.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent.parent / "docs"
PEERS = ("numpy", "numba", "jax")
MARKS = ("<!-- table -->\n", "<!-- end of table -->\n")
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


def plot(rows: dict[str, Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kernels", "font.size": 8})
    names = sorted(rows, key=lambda name: speedup(rows[name]))
    ratios = [speedup(rows[name]) for name in names]
    figure = Figure(figsize=(7, 0.18 * len(names) + 0.8), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set(xscale="log", xlabel="Speed, as a multiple of the fastest of NumPy, Numba and JAX")
    ticks = [0.5, 1, 2, 4, 8, 16]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.margins(y=0.01)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="just the cases whose name holds this")
    parser.add_argument("--rounds", type=int, default=1, help="keep the best of this many")
    parser.add_argument("--update-docs", action="store_true", help="rewrite the table and the plot")
    arguments = parser.parse_args()
    if arguments.update_docs and arguments.only:
        parser.error("--update-docs needs all the cases")
    rows = measure(arguments.rounds, arguments.only)
    if not rows:
        sys.exit(f"no case's name holds `{arguments.only}`")
    print(table(rows), end="")
    if arguments.update_docs:
        page = DOCS / "performance.md"
        text = page.read_text()
        before, after = text.split(MARKS[0])[0], text.split(MARKS[1])[1]
        page.write_text(before + MARKS[0] + table(rows) + MARKS[1] + after)
        plot(rows, DOCS / "performance.svg")


if __name__ == "__main__":
    main()
