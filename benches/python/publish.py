"""Writes a benchmark's table and plot into the manual."""

import argparse
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
MARKS = ("<!-- table -->\n", "<!-- end of table -->\n")


def parse_arguments(description: str | None, what: str) -> argparse.Namespace:
    """The command line of a benchmark that times several of `what`, and may publish them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "only", nargs="?", default="", help=f"just the {what} whose name holds this"
    )
    parser.add_argument("--rounds", type=int, default=2, help="keep the best of this many")
    parser.add_argument("--update-docs", action="store_true", help="rewrite the table and the plot")
    arguments = parser.parse_args()
    if arguments.update_docs and arguments.only:
        parser.error(f"--update-docs needs all the {what}")
    return arguments


def publish(page: str, table: str, speedups: dict[str, float], peers: str) -> None:
    """Replaces the table in `docs/{page}.md`, and draws `docs/{page}.svg`."""
    path = DOCS / f"{page}.md"
    text = path.read_text()
    before, after = text.split(MARKS[0])[0], text.split(MARKS[1])[1]
    path.write_text(before + MARKS[0] + table + MARKS[1] + after)
    plot(speedups, peers, path.with_suffix(".svg"))


def plot(speedups: dict[str, float], peers: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kernels", "font.size": 8})
    names = sorted(speedups, key=speedups.__getitem__)
    ratios = [speedups[name] for name in names]
    figure = Figure(figsize=(7, 0.18 * len(names) + 0.8), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set(xscale="log", xlabel=f"Speed, as a multiple of the fastest of {peers}")
    least, most = min(*ratios, 1), max(*ratios, 1)
    ticks = [2.0**power for power in range(-6, 7) if least / 2 < 2.0**power < most * 2]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.minorticks_off()
    axes.margins(y=0.01)
    figure.savefig(path, metadata={"Date": None})
