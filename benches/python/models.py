"""Times whole models beside XLA, onnxruntime and IREE, and prints the table of docs/models.md.

One published model is downloaded. The others are generated, with seeded weights.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from model_suite.prepare import NAMES, prepare
from publish import parse_arguments, publish

ENGINES = ("ours", "xla", "onnxruntime", "iree")
# onnxruntime does not compile, and IREE's compiler has a process of its own.
RIVALS = {"run": ENGINES[1:], "compile": ("xla", "iree"), "memory": ("xla", "onnxruntime")}

#: The least figure for each quantity and engine.
Row = dict[tuple[str, str], float]


def measure(name: str, rounds: int) -> Row:
    """A peer that fails on the model is left out. If we fail, the benchmark does."""
    row: Row = {}
    with tempfile.TemporaryDirectory() as folder:
        engines = ["ours", prepare(name, Path(folder)), "iree"]
        for engine in (engine for _ in range(rounds) for engine in list(engines)):
            command = [sys.executable, "-B", "-m", "model_suite.engines", engine, folder]
            child = subprocess.run(
                command, cwd=Path(__file__).parent, capture_output=True, text=True
            )
            if child.returncode:
                failure = f"{name}: {engine} failed with status {child.returncode}"
                if engine == "ours":
                    sys.exit(f"{failure}\n{child.stderr}")
                print(f"{failure}\n{child.stderr[-500:]}", file=sys.stderr)
                engines.remove(engine)
                continue
            for quantity, value in json.loads(child.stdout).items():
                row[quantity, engine] = min(value, row.get((quantity, engine), value))
    return row


def ratio(row: Row, quantity: str) -> float | None:
    """Our figure over the least of the rivals'."""
    theirs = [row[quantity, engine] for engine in RIVALS[quantity] if (quantity, engine) in row]
    return row[quantity, "ours"] / min(theirs) if theirs else None


def speedups(rows: dict[str, Row]) -> dict[str, float]:
    return {name: 1 / slower for name, row in rows.items() if (slower := ratio(row, "run"))}


def table(rows: dict[str, Row]) -> str:
    titles = "Ours, ms | XLA | onnxruntime | IREE | Fastest peer / ours | Compile, s | Memory, MB"
    lines, faster = [f"| Model | {titles} |", "|---|" + "--:|" * 7], speedups(rows)
    for name, row in rows.items():
        cells = [
            f"{row['run', each] * 1e3:.3g}" if ("run", each) in row else "" for each in ENGINES
        ]
        cells.append(f"{faster[name]:.2f}" if name in faster else "")
        for quantity, digits in ("compile", 2), ("memory", 0):
            share = ratio(row, quantity)
            cells.append(
                f"{row[quantity, 'ours']:.{digits}f}" + (f" ({share:.2f}×)" if share else "")
            )
        lines.append(f"| {name} | {' | '.join(cells)} |")
    lines.append("")
    if faster:
        mean = statistics.geometric_mean(faster.values())
        lines.append(f"The geometric mean is {mean:.2f} times the fastest peer's speed.")
    for quantity, words in ("compile", "Compile time"), ("memory", "Peak memory"):
        if shares := [share for row in rows.values() if (share := ratio(row, quantity))]:
            mean = statistics.geometric_mean(shares)
            lines.append(f"{words} is {mean:.2f} times the best peer's.")
    return "\n".join(lines) + "\n"


def main() -> None:
    arguments = parse_arguments(__doc__, "models")
    rows = {}
    for name in (name for name in NAMES if arguments.only.lower() in name.lower()):
        print(f"timing {name}", file=sys.stderr)
        rows[name] = measure(name, max(arguments.rounds, 1))
    if not rows:
        sys.exit(f"no model's name holds `{arguments.only}`")
    print(table(rows), end="")
    if arguments.update_docs:
        picture = "\n![Each model's speed, as a multiple of the fastest peer's](models.svg)\n"
        publish("models", table(rows) + picture, speedups(rows), "XLA, onnxruntime and IREE")


if __name__ == "__main__":
    main()
