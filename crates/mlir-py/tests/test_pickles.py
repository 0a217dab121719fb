import copy
import functools
import hashlib
import json
import math
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mlir.jit
from mlir import ir

# Released versions wrote these. Never write them anew: add a file for a new format.
STORED = Path(__file__).with_name("pickles")
CALLS_BACK = """
func.func private @host(f64) -> f64
func.func @relay(%x: f64) -> f64 {
  %r = call @host(%x) : (f64) -> f64
  return %r : f64
}"""
PICK = """func.func @pick(%a: memref<?xf32>, %i: index) -> f32 {
  %v = memref.load %a[%i] : memref<?xf32>
  return %v : f32
}"""


def round_trip(item):
    return pickle.loads(pickle.dumps(item))


class Scale:
    factor = 2

    def __call__(self, x):
        return self.factor * x


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_stays_readable(version):
    program, kernel = pickle.loads((STORED / f"format_{version}.pickle").read_bytes())
    assert program.relay(9) == 3
    assert kernel(np.arange(3, dtype="f4"), 2) == 2
    with pytest.raises(mlir.jit.KernelError, match="pick.mlir"):
        kernel(np.arange(3, dtype="f4"), 3)


def test_options_and_the_files_name_travel_and_a_program_compiles_once(tmp_path):
    path = tmp_path / "größe 1.mlir"
    path.write_text(PICK)
    options = dict(strict=True, optimize=False, max_vector_bits=128, shared_libs=["libm.so.6"])
    program = mlir.jit.compile(path, checked=True, pipeline="cse", **options)
    path.unlink()
    loaded = round_trip(program)
    assert loaded._compiled.to_bytes() == program._compiled.to_bytes()
    assert loaded.pick is round_trip(program.pick) is copy.deepcopy(program.pick)
    with pytest.raises(mlir.jit.KernelError, match="1.mlir"):
        loaded.pick(np.ones(1, "f4"), 1)


def test_a_program_made_from_ir_travels_as_it_was(ctx):
    module = ir.Module.parse("""
      func.func @get() -> tensor<2xi32> attributes {my.note = #my.unregistered<1>} {
        %c = arith.constant dense_resource<blob> : tensor<2xi32>
        return %c : tensor<2xi32>
      }
      {-# dialect_resources: {builtin: {blob: "0x040000000700000008000000"}} #-}""")
    programs = [mlir.jit.compile(source) for source in (module, module.body.operations[0])]
    module.body.operations[0].erase()
    assert [round_trip(program).get().tolist() for program in programs] == [[7, 8]] * 2


def test_a_callback_has_the_state_that_was_pickled_with_it():
    scale = Scale()
    scale.program = mlir.jit.compile(CALLS_BACK, symbols={"host": scale})
    assert round_trip(scale.program).relay(1) == 2
    scale.factor = 3
    assert round_trip(scale.program.relay)(1) == round_trip(scale).program.relay(1) == 3


GLOBAL = """
memref.global "private" @level : memref<i64> = dense<3>
func.func private @put(%cell: memref<i64>, %value: i64) {
  memref.store %value, %cell[] : memref<i64>
  return
}
func.func @cell() -> memref<i64> {
  %level = memref.get_global @level : memref<i64>
  return %level : memref<i64>
}
func.func @set(%value: i64) {
  %level = call @cell() : () -> memref<i64>
  call @put(%level, %value) : (memref<i64>, i64) -> ()
  return
}
func.func @get() -> i64 {
  %level = memref.get_global @level : memref<i64>
  %value = memref.load %level[] : memref<i64>
  return %value : i64
}"""


@pytest.mark.parametrize("read", [str, ir.Module.parse])
def test_a_program_travels_with_what_it_wrote_to_a_global(ctx, read):
    program = mlir.jit.compile(read(GLOBAL))
    assert program.get() == round_trip(program).get() == 3
    program.set(4)
    copied = round_trip(program)
    program.set(0)
    assert (copied.get(), round_trip(program).get()) == (4, 0)


def test_a_program_is_saved_to_a_file(tmp_path):
    path = tmp_path / "größe.mlirp"
    mlir.jit.compile(CALLS_BACK, symbols={"host": math.sqrt}).save(path)
    loaded = mlir.jit.load(path, symbols={"host": abs})
    assert loaded.relay(-9) == 9 and "engine" not in loaded.timings()
    with pytest.raises(mlir.jit.CompileError, match="host"):
        mlir.jit.load(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(OSError, match="damaged"):
        mlir.jit.load(path)
    assert mlir.jit.compile(PICK.replace("@pick", "@save")).save(np.ones(1, "f4"), 0) == 1


def test_the_cache_is_on_unless_it_is_turned_off(tmp_path, monkeypatch):
    def compiles(**options):
        return "engine" in mlir.jit.compile(PICK, **options).timings()

    monkeypatch.delenv("MLIR_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert compiles(cache=False) and not list(tmp_path.iterdir())
    assert [compiles(), compiles(), compiles(cache=False)] == [True, False, True]
    assert list((tmp_path / "mlir-exec").iterdir())
    monkeypatch.setenv("MLIR_CACHE_MB", "0")
    assert compiles()


def test_dropped_programs_are_kept_only_while_they_are_small_or_have_state(monkeypatch):
    monkeypatch.setattr(mlir.jit, "_RECENT_BYTES", 1)
    sources = [GLOBAL, PICK, PICK, PICK, PICK]
    stored = [pickle.dumps(mlir.jit.compile(source)) for source in sources]
    pickle.loads(stored[0]).set(4)
    dropped, held = weakref.ref(pickle.loads(stored[1])), pickle.loads(stored[2]).pick
    pickle.loads(stored[3]), pickle.loads(stored[4])
    assert dropped() is None and held(np.ones(1, "f4"), 0) == 1
    assert pickle.loads(stored[0]).get() == 4


@functools.cache
def kernel():
    """One whose source is bytecode, which MLIR reads without care."""
    module = ir.Module.parse(CALLS_BACK, ir.Context())
    return mlir.jit.compile(module, symbols={"host": math.sqrt}).relay


def state():
    return list(kernel().__reduce__()[1])


@functools.cache
def old_state():
    """That of the stored program of format 1."""

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return (lambda *state: state) if name == "_load" else super().find_class(module, name)

    with open(STORED / "format_1.pickle", "rb") as file:
        return list(Reader(file).load()[0])


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(pickle.UnpicklingError, match="format 3; upgrade"):
        mlir.jit._load(3, {"anything": "else"})


def test_every_truncated_pickle_is_refused():
    whole = (STORED / "format_1.pickle").read_bytes()
    for length in range(len(whole)):
        with pytest.raises((pickle.UnpicklingError, EOFError)):
            pickle.loads(whole[:length])


TEXT = st.text("a1é\0")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=4,
)


@st.composite
def damaged_states(draw):
    whole = draw(st.sampled_from([state, old_state]))()
    # Any text is an id, and `None` stands for the whole program.
    parts, index = list(whole), draw(st.sampled_from([0, 2, 3]))
    how = draw(st.sampled_from(["splice", "splice", "replace", "cut", "extend"]))
    if how == "splice":
        index = draw(st.integers(1, 3)) if parts[0] == 1 else 2
        start = draw(st.integers(0, len(parts[index])))
        end = start + draw(st.sampled_from([0, 1, 2, 8, len(parts[index])]))
        parts[index] = parts[index][:start] + draw(st.binary(max_size=8)) + parts[index][end:]
    elif how == "replace":
        parts[index] = draw(JSON | st.binary() | st.tuples(JSON))
    elif how == "cut":
        del parts[index:]
    else:
        parts.insert(index, draw(JSON))
    assume(repr(parts) != repr(whole))
    return parts


@given(damaged_states())
def test_damaged_state_is_refused(parts):
    with pytest.raises(pickle.UnpicklingError, match="damaged|upgrade|not a saved"):
        mlir.jit._load(*parts)


@given(st.data())
def test_a_header_of_the_wrong_form_is_refused_whatever_its_checksum(data):
    version, _, header, source, symbols = old_state()
    fields = json.loads(header)
    name, value = data.draw(st.sampled_from([*fields, "unknown"])), data.draw(JSON)
    nullable = {"kernel": str, "schedule": str, "pipeline": str, "max_vector_bits": int}
    allowed = (type(None), nullable[name]) if name in nullable else (type(fields.get(name, ...)),)
    assume(type(value) not in allowed)
    without = {key: item for key, item in fields.items() if key != name}
    wrong = data.draw(st.sampled_from([fields | {name: value}, without, value]))
    # An option that is left out has its default.
    assume(wrong != fields and (wrong is not without or name in ("id", "kernel", "symbols")))
    header = json.dumps(wrong).encode()
    checksum = hashlib.sha256(header + b"\0" + source).digest()
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        mlir.jit._load(version, checksum, header, source, symbols)
