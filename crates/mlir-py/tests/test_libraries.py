"""`mlir.jit.write_library`."""

import ctypes
from pathlib import Path

import pytest

import mlir.jit
from mlir import ir

SOURCE = """
func.func @divide(%a: i32, %b: i32) -> i32 {
  %quotient = arith.divsi %a, %b : i32
  return %quotient : i32
}"""


def test_a_library_of_a_module_runs_and_reports_errors(tmp_path: Path) -> None:
    with ir.Context():
        mlir.jit.write_library(ir.Module.parse(SOURCE), tmp_path / "libsums.so", strict=True)
    assert "int sums_divide(int32_t arg0" in (tmp_path / "sums.h").read_text()
    library, result = ctypes.CDLL(str(tmp_path / "libsums.so")), ctypes.c_int32()
    library.sums_last_error.restype = ctypes.c_char_p
    assert (library.sums_divide(42, 5, ctypes.byref(result)), result.value) == (0, 8)
    assert library.sums_divide(1, 0, ctypes.byref(result)) != 0
    assert b"division by zero" in library.sums_last_error()


def test_mistakes_are_named(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="libNAME.so"):
        mlir.jit.write_library(SOURCE, tmp_path / "sums.dll")
    with pytest.raises(ValueError, match="riscv64"):
        mlir.jit.write_library(SOURCE, tmp_path / "libsums.a", target="riscv64-linux-gnu")
    with pytest.raises(ValueError, match="pentium9"):
        mlir.jit.write_library(SOURCE, tmp_path / "libsums.a", cpu="pentium9")
    with pytest.raises(TypeError, match="symbols"):
        mlir.jit.write_library(SOURCE, tmp_path / "libsums.a", symbols={})
    assert not list(tmp_path.iterdir())
