"""The build backend: maturin's, after `cargo xtask llvm` has found or downloaded LLVM."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin

# Maturin does not know that this backend calls it.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _require_cargo() -> None:
    if shutil.which("cargo"):
        return
    rustup = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "bin"
    if not (rustup / "cargo").is_file():
        raise SystemExit("Building mlir-py needs Rust, and there is no `cargo` on PATH.")
    os.environ["PATH"] = os.pathsep.join([str(rustup), os.environ.get("PATH", os.defpath)])


def _set_up_llvm() -> None:
    _require_cargo()
    if subprocess.run(["cargo", "xtask", "llvm"]).returncode:
        raise SystemExit("Could not get LLVM 22; see the message above and docs/installing.md.")


def build_wheel(*args: Any, **kwargs: Any) -> str:
    _set_up_llvm()
    return maturin.build_wheel(*args, **kwargs)


def prepare_metadata_for_build_wheel(*args: Any, **kwargs: Any) -> str:
    _require_cargo()
    return maturin.prepare_metadata_for_build_wheel(*args, **kwargs)


def build_sdist(*args: Any, **kwargs: Any) -> str:
    _require_cargo()
    return maturin.build_sdist(*args, **kwargs)


def build_editable(*args: Any, **kwargs: Any) -> str:
    raise SystemExit("For an editable install of mlir-py, use `cargo xtask python`.")
