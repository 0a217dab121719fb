"""Runs IREE's importers. They hold an LLVM of their own, so each gets a process of its own."""

import importlib.util
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

#: The dialects of the frameworks and of IREE. An op of these that is left has no form in linalg.
_LEFTOVER = re.compile(
    rb'^\s*(?:%[^=\n]*= )?"?((?:torch|torch_c|tm_tensor|stablehlo|chlo|flow|util|iree_\w+)\.[\w.]+)'
    rb'(?: "(onnx\.\w+)")?',
    re.MULTILINE,
)
#: linalg has no scatter, scan or sort, so those become loops over copies of their operands.
_TO_LOOPS = [
    "func.func(torch-iree-tm-tensor-to-linalg-ext)",
    "one-shot-bufferize{dialect-filter=iree_linalg_ext allow-unknown-ops copy-before-write}",
    "func.func(iree-linalg-ext-to-loops)",
]


class ConversionError(Exception):
    """The importer does not accept the model."""


def require(extra: str) -> None:
    """`extra` is the name of both the package's extra and the framework's module."""
    for name in (extra, "iree", "iree.compiler"):
        if importlib.util.find_spec(name) is None:
            advice = f'install it with `pip install "mlir-py[{extra}]"`'
            raise ModuleNotFoundError(f"from_{extra} needs `{name}`; {advice}", name=name)


def run(*arguments: str | Path, stdin: bytes) -> bytes:
    """What a new interpreter with these arguments prints."""
    # Without -P, a file in the script's folder or the current one would hide a package.
    done = subprocess.run([sys.executable, "-P", *arguments], input=stdin, capture_output=True)
    if done.returncode:
        raise ConversionError(_cause(done.stderr.decode(errors="replace"), done.returncode))
    return done.stdout


def _cause(report: str, status: int) -> str:
    if lacking := re.search(r"failed to legalize operation '([\w.]+)'", report):
        named = re.search(r'name = "(onnx\.\w+)"', report)
        return f"the importer cannot convert `{(named or lacking)[1]}`"
    errors = re.findall(r"error: (.*)", report) or report.strip().splitlines()[-1:]
    return errors[0][:500] if errors else f"the importer ended with status {status}"


def _optimize(module: bytes, passes: Sequence[str]) -> bytes:
    """The result is text, since IREE's bytecode may be newer than ours."""
    pipeline = f"--pass-pipeline=builtin.module({','.join(passes)})"
    flags = [pipeline, "--mlir-print-debuginfo", "--allow-unregistered-dialect"]
    return run("-m", "iree.compiler.tools.scripts.iree_opt", *flags, stdin=module)


def to_linalg(module: bytes, passes: Sequence[str]) -> bytes:
    text = _optimize(module, passes)
    if _LEFTOVER.search(text):
        # Each of these buffers is new, which our bufferization has to be told.
        text = re.sub(
            rb"= bufferization.to_tensor %\S+", rb"\g<0> restrict", _optimize(text, _TO_LOOPS)
        )
    if left := _LEFTOVER.search(text):
        raise ConversionError(f"the importer cannot convert `{(left[2] or left[1]).decode()}`")
    return text
