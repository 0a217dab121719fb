"""Checks that the time and the memory of compiling grow in step with the program.

Each program is compiled in a new process, without the cache, after one trivial program.
"""

import argparse
import gc
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mlir.jit
from mlir import ir

#: How much more than ten times as much a program of ten times the size may take.
SLACK = 1.5
#: The most copies of the weights at the peak, and afterwards, beside the caller's own.
PEAK_COPIES, KEPT_COPIES = 2.5, 1.2


def layers(count: int) -> str | ir.Module:
    """Dense layers with a ReLU, each of another width."""
    widths = [64 + 8 * index for index in range(count + 1)]
    parameters, body = [f"%x0: tensor<64x{widths[0]}xf32>"], []
    for index, (before, after) in enumerate(zip(widths, widths[1:], strict=False)):
        x, y, w = (f"tensor<{m}x{n}xf32>" for m, n in [(64, before), (64, after), (before, after)])
        parameters.append(f"%w{index}: {w}")
        body.append(f"""%zero{index} = arith.constant dense<0.0> : {y}
          %sum{index} = linalg.matmul ins(%x{index}, %w{index} : {x}, {w})
            outs(%zero{index} : {y}) -> {y}
          %x{index + 1} = arith.maximumf %sum{index}, %zero{index} : {y}""")
    head = f"func.func @f({', '.join(parameters)}) -> {y}"
    return f"{head} {{ {' '.join(body)} return %x{count} : {y} }}"


def functions(count: int) -> str | ir.Module:
    """Each adds another number to its argument."""
    return "".join(
        f"""func.func @f{index}(%x: tensor<999xf32>) -> tensor<999xf32> {{
          %k = arith.constant dense<{index}.5> : tensor<999xf32>
          %y = arith.addf %x, %k : tensor<999xf32>
          return %y : tensor<999xf32>
        }}"""
        for index in range(count)
    )


def weights(megabytes: int) -> str | ir.Module:
    values = np.arange(megabytes << 18, dtype="i4")
    ty = f"tensor<{len(values)}xi32>"
    with ir.Context():
        module = ir.Module.parse(f"""func.func @f(%x: {ty}) -> {ty} {{
          %w = arith.constant dense<0> : {ty}
          %y = arith.addi %x, %w : {ty}
          return %y : {ty}
        }}""")
        constant = module.body.operations[0].regions[0].blocks[0].operations[0]
        constant.attributes["value"] = ir.DenseResourceElementsAttr.get_from_buffer(
            values, "weights", ir.Type.parse(ty)
        )
    return module


CASES: dict[str, tuple[Callable[[int], str | ir.Module], int]] = {
    "distinct layers": (layers, 10),
    "functions": (functions, 100),
    "MB of weights": (weights, 20),
}


def resident() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def measure(name: str, size: int) -> None:
    """Prints the milliseconds, and the megabytes that are added at the peak and that stay."""
    mlir.jit.compile(functions(1), cache=False)
    source, before, start = CASES[name][0](size), resident(), time.perf_counter()
    program = mlir.jit.compile(source, cache=False)
    milliseconds = (time.perf_counter() - start) * 1e3
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(milliseconds, peak - before, resident() - before)
    del program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        measure(arguments.child[0], int(arguments.child[1]))
        return 0
    print("| Program | Milliseconds | MB at the peak | MB kept |\n|---|--:|--:|--:|")
    missed = []
    for name, (_, small) in CASES.items():
        rows = []
        for size in (small, 10 * small):
            command = [sys.executable, "-B", __file__, "--child", name, str(size)]
            rows.append([float(word) for word in subprocess.check_output(command).split()])
            print(f"| {size} {name} | {' | '.join(f'{figure:.0f}' for figure in rows[-1])} |")
        if any(large > 10 * SLACK * max(first, 5) for first, large in zip(*rows, strict=True)):
            missed.append(f"{name} do not scale")
    if rows[1][1] > PEAK_COPIES * size or rows[1][2] > KEPT_COPIES * size:
        missed.append("weights are held too often")
    print("\n".join(missed))
    return int(arguments.check and bool(missed))


if __name__ == "__main__":
    sys.exit(main())
