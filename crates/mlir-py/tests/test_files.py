"""Files as people save them, through each function that reads one."""

import io

import numpy as np
import pytest

import mlir.jit
from mlir import ir

TEXT = """// Größe: 大きさ
func.func @"größe"() -> i32 {
  %c = arith.constant 42 : i32 // naïve
  return %c : i32
}
"""
SAVED = {
    "plain": TEXT.encode(),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "UTF-16LE": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16BE": ("\ufeff" + TEXT).encode("utf-16-be"),
    "no final newline": (TEXT + "// the end").encode(),
}


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def bytecode():
    return written(ir.Module.parse(TEXT, ir.Context()).operation.write_bytecode)


BROKEN = {
    "truncated text": (lambda: TEXT.encode()[:-3], "expected"),
    "truncated bytecode": (lambda: bytecode()[:-9], "bytecode"),
    "truncated UTF-16": (lambda: SAVED["UTF-16LE"][:-1], "UTF-16"),
    "an array": (
        lambda: written(lambda file: np.save(file, np.ones(3))),
        "MLIR bytecode",
    ),
    "a program": (lambda: b"\x7fELF\x02\x01\x01" + bytes(57), "MLIR bytecode"),
}


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "my données"
    folder.mkdir()
    return folder / "größe 1.mlir"


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_ir(ctx, path, form):
    path.write_bytes(SAVED[form])
    clean = str(ir.Module.parse(TEXT))
    assert str(ir.Module.parseFile(path)) == str(ir.Module.parseFile(str(path))) == clean
    assert str(ir.Module.parse(SAVED[form])) == clean
    assert str(ir.Operation.parse(SAVED[form])).strip() in clean.replace("\n  ", "\n")
    for source in (path, SAVED[form]):
        assert mlir.jit.compile(source, optimize=False).größe() == 42


def test_text_that_was_read_with_its_byte_order_mark(ctx):
    assert str(ir.Module.parse("\ufeff" + TEXT)) == str(ir.Module.parse(TEXT))


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_refused_with_the_cause(ctx, path, kind):
    contents, cause = BROKEN[kind]
    path.write_bytes(contents())
    for read in (ir.Module.parseFile, mlir.jit.compile):
        with pytest.raises(ir.MLIRError, match=cause):
            read(path)


def test_an_empty_file_is_an_empty_module_and_no_program(ctx, path):
    path.touch()
    assert len(ir.Module.parseFile(path).body.operations) == 0
    with pytest.raises(mlir.jit.CompileError, match="empty"):
        mlir.jit.compile(path)


def test_a_missing_file_and_a_folder(ctx, path):
    for given, error in (path, FileNotFoundError), (path.parent, IsADirectoryError):
        with pytest.raises(error, match="données"):
            mlir.jit.compile(given)
        with pytest.raises(ir.MLIRError, match="données"):
            ir.Module.parseFile(given)
