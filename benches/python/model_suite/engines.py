"""Checks and times one engine on a prepared model, and prints a line of JSON.

Each engine imports only its own library, so that the process's peak memory is its own.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import seconds

from .data import Array

Facts = dict[str, Any]
#: A call of the model, and the seconds that compiling or loading took, if that was done just now.
Loaded = tuple[Callable[[], Any], float | None]

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=1048576",
]


def ours(folder: Path, facts: Facts, arguments: list[Array]) -> Loaded:
    import mlir.jit

    start, donate = time.perf_counter(), {"main": dict(facts["donated"])}
    kernel = mlir.jit.compile(folder / "linalg.mlir", donate=donate, cache=False)["main"]
    return lambda: kernel(*arguments), time.perf_counter() - start


def xla(folder: Path, facts: Facts, arguments: list[Array]) -> Loaded:
    import jax

    from .jax_models import MODELS

    donated, function = dict(facts["donated"]), MODELS[facts["name"]].function()[0]
    arguments[:] = map(jax.numpy.array, arguments)
    lowered = jax.jit(function, donate_argnums=list(donated)).lower(*arguments)
    start = time.perf_counter()
    compiled = lowered.compile()

    def run() -> Any:
        results = jax.block_until_ready(compiled(*arguments))
        for argument, result in donated.items():
            arguments[argument] = results[result]
        return results

    return run, time.perf_counter() - start


def onnxruntime(folder: Path, facts: Facts, arguments: list[Array]) -> Loaded:
    from onnxruntime import InferenceSession

    start = time.perf_counter()
    session = InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    feed = dict(zip((given.name for given in session.get_inputs()), arguments, strict=True))
    return lambda: session.run(None, feed), time.perf_counter() - start


def iree(folder: Path, facts: Facts, arguments: list[Array]) -> Loaded:
    from iree import runtime
    from iree.compiler.tools import compile_file

    binary, took = folder / "iree.vmfb", None
    if not binary.exists():
        start = time.perf_counter()
        compile_file(str(folder / "source.mlir"), output_file=str(binary), extra_args=IREE_FLAGS)
        took = time.perf_counter() - start
    config = runtime.Config("local-task")
    main = runtime.load_vm_module(
        runtime.VmModule.mmap(config.vm_instance, str(binary)), config
    ).main
    arguments[:] = (runtime.asdevicearray(config.device, array) for array in arguments)
    return lambda: main(*arguments), took


ENGINES = {engine.__name__: engine for engine in (ours, xla, onnxruntime, iree)}


def arrays(path: Path) -> list[Array]:
    with np.load(path) as stored:
        return list(stored.values())


def peak_megabytes() -> float:
    """Unlike `getrusage`, this leaves out the memory of the process that started this one."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def check(results: Any, expected: list[Array], tolerance: float) -> None:
    several = results if isinstance(results, tuple | list) else [results]
    for index, (got, wanted) in enumerate(zip(map(np.asarray, several), expected, strict=True)):
        if got.shape != wanted.shape:
            sys.exit(f"result {index} has the shape {got.shape}")
        # BLAS is avoided, since its threads would spin during the timing.
        error = (np.square(got - wanted).sum() / np.square(wanted).sum()) ** 0.5
        if not error <= tolerance:
            sys.exit(f"result {index} is wrong by {error:.2g} of its norm")


def main(engine: str, folder: Path) -> None:
    facts = json.loads((folder / "facts.json").read_text())
    run, compiling = ENGINES[engine](folder, facts, arrays(folder / "arguments.npz"))
    results, memory = run(), peak_megabytes()
    check(results, arrays(folder / "expected.npz"), facts["tolerance"])
    found = {"run": seconds(run), "memory": memory, "compile": compiling}
    print(json.dumps({key: value for key, value in found.items() if value is not None}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
