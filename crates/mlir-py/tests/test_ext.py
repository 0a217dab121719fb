"""Dialects that are defined in Python."""

import gc
import inspect
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlir import ir
from mlir.conversion import Conversion, Decline, TypeConverter
from mlir.dialects import arith, scf
from mlir.dialects.ext import (
    Dialect,
    Operand,
    Region,
    Result,
    Shape,
    Successor,
    Symbol,
    Trait,
    arguments_from,
    infer_type,
)
from mlir.passmanager import PassManager

T = TypeVar("T", bound=ir.IntegerType)
I32 = ir.IntegerType[32]


class Demo(Dialect, name="demo"):
    pass


class Grid(Demo.Type, name="grid", syntax="`<` $shape `x` $element `>`"):
    shape: Shape
    element: ir.Type

    @staticmethod
    def verify_invariants(shape, element):
        if len(shape) > 3:
            raise ValueError(f"a grid cannot have {len(shape)} axes")


class Pair(Demo.Type, name="pair"):
    first: ir.Type
    second: ir.Type


class Token(Demo.Type, name="token"):
    pass


class Tuning(Demo.Attribute, name="tuning"):
    mode: Literal["fast", "exact"]
    steps: list[int]
    on: bool


class ConstantOp(Demo.Operation, name="constant", traits=[Trait.CONSTANT], syntax="$value"):
    value: ir.IntegerAttr
    output: Result[ir.IntegerType] = infer_type()


class Binary(Demo.Operation, traits=[Trait.PURE], syntax="$lhs `,` $rhs `:` type($lhs)"):
    lhs: Operand[T]
    rhs: Operand[T]
    output: Result[T] = infer_type()


class AddOp(Binary, name="add", traits=[Trait.COMMUTATIVE]):
    def fold(self, lhs, rhs):
        if lhs is not None and rhs is not None:
            return ir.IntegerAttr.get(self.output.type, lhs.value + rhs.value)
        return self.lhs if rhs is not None and rhs.value == 0 else None


class SumTwiceOp(Binary, name="sum_twice"):
    def canonicalize(self):
        once = AddOp(self.lhs, self.rhs)
        return AddOp(once, once)


class FlipOp(Demo.Operation, name="flip", syntax="$input `:` type($input)"):
    input: Operand[Grid[Any, ir.F32Type]]
    output: Result[Grid] = infer_type()

    def infer_types(self):
        return Grid.get(self.input.type.shape[::-1], self.input.type.element)


class MixOp(Demo.Operation, name="mix"):
    outputs: Sequence[Result[Any]]
    flag: Result[ir.IntegerType[1]] = infer_type()
    first: Operand[I32 | ir.F32Type]
    rest: Sequence[Operand[Any]]
    bias: Operand["f32"] | None = None  # noqa: F821
    scale: float = 1.0
    tuning: Tuning | None = None

    def verify_invariants(self):
        return self.scale > 0


class PackOp(Demo.Operation, name="pack", syntax="$items `:` functional-type($items, $pair)"):
    items: Sequence[Operand[Any]]
    pair: Result[Pair]


class ScopeOp(Demo.Operation, name="scope", traits=[Trait.RECURSIVE_EFFECTS]):
    outputs: Sequence[Result[Any]]
    body: Region


class YieldOp(
    Demo.Operation, name="yield", traits=[Trait.TERMINATOR, Trait.PURE], parent="demo.scope"
):
    values: Sequence[Operand[Any]]


class JumpOp(Demo.Operation, name="jump", traits=[Trait.TERMINATOR]):
    values: Sequence[Operand[Any]]
    target: Successor = arguments_from("values")


class PeekOp(Demo.Operation, name="peek", reads="*", syntax="$callee"):
    callee: Symbol
    token: Result[Token] = infer_type()


class TuneOp(Demo.Operation, name="tune", syntax="$tuning `:` $at"):
    tuning: Tuning
    at: Operand[ir.IndexType]
    done: Result[ir.F32Type] = infer_type()


@pytest.fixture
def demo():
    with ir.Context() as context, ir.Location.unknown():
        Demo.load()
        yield context


def run(module, passes):
    PassManager.parse(f"builtin.module({passes})").run(module.operation)


def body_of(module):
    return module.body.operations[0].entry_block


def test_classes_build_and_view_ops(demo):
    module = ir.Module.parse("func.func @f(%a: i32, %b: f32, %g: !demo.grid<2x3xf32>) { return }")
    entry = body_of(module)
    a, b, grid = entry.arguments
    entry.operations[0].erase()
    with ir.InsertionPoint(entry):
        seven = ConstantOp(ir.IntegerAttr.get(a.type, 7))
        tuning = Tuning.get("fast", steps=[1, 2], on=True)
        MixOp([a.type], AddOp(a, seven), [FlipOp(grid), PeekOp("f")], bias=b, tuning=tuning)
        with ir.InsertionPoint(ScopeOp([]).body.blocks.append()):
            YieldOp([])
        target = entry.create_after(a.type)
        JumpOp([a], target)
    ir.Operation.create("func.return", ip=ir.InsertionPoint(target))
    module.operation.verify()

    again = ir.Module.parse(str(module))
    assert str(again) == str(module)
    mix, _, jump = list(body_of(again).operations)[-3:]
    assert isinstance(mix, MixOp) and isinstance(mix.first.owner.opview, AddOp)
    assert (mix.scale, mix.tuning.mode, mix.tuning.steps) == (1.0, "fast", [1, 2])
    assert [str(value.type) for value in mix.rest] == ["!demo.grid<3x2xf32>", "!demo.token"]
    assert (mix.rest[0].type.shape, mix.bias.type, str(mix.flag.type)) == ([3, 2], b.type, "i1")
    assert len(mix.outputs) == len(jump.target.arguments) == 1
    expected = "(outputs, first, rest, *, bias=None, scale=None, tuning=None, loc=None, ip=None)"
    assert str(inspect.signature(MixOp)) == expected


def test_syntax_leaves_out_what_is_known(demo):
    op = "%0 = demo.tune <fast, [1], true> : %arg0"
    module = ir.Module.parse(f"func.func @f(%arg0: index) {{ {op}\n return }}")
    assert op in str(module)
    assert body_of(module).operations[0].done.type == ir.F32Type.get()


def test_constraints_and_verifiers_refuse(demo):
    for op, words in [
        ("demo.add %f, %f : f32", "must be a type of the class 'builtin.integer'"),
        ("demo.flip %g : !demo.grid<1xi8>", r"must be Grid\[Any, F32Type\]"),
        ("demo.constant 1.0", "must be IntegerAttr"),
        ("demo.peek @nothing", "which is not defined"),
        (
            '"demo.mix"(%f) {scale = 0.0, operandSegmentSizes = array<i32: 1, 0, 0>} : (f32) -> i1',
            "its verifier",
        ),
    ]:
        with pytest.raises(ir.MLIRError, match=words):
            ir.Module.parse(f"func.func @f(%f: f32, %g: !demo.grid<1xi8>) {{ {op}\n return }}")
    with pytest.raises(ValueError, match="a grid cannot have 4 axes"):
        Grid.get([1, 1, 1, 1], ir.F32Type.get())
    with pytest.raises(ValueError, match="one of fast, exact"):
        Tuning.get("slow", [], False)
    with pytest.raises(ValueError, match="Cannot cast"):
        Grid(ir.F32Type.get())
    with pytest.raises(TypeError, match="only a base"):
        Binary()


def test_a_bad_class_is_refused(demo):
    class Bad(Dialect, name="bad"):
        pass

    def define(hint, *default):
        members = {"__annotations__": {"x": hint}, **dict(zip("x", default, strict=False))}
        return type("Op", (Bad.Operation,), members, name="op", syntax="$y")

    for hint, *default in [(dict,), (Sequence[int],), (Region | None,), (Operand[Any], 3)]:
        with pytest.raises(TypeError, match="the field 'x' of Op"):
            define(hint, *default)
    define(int)
    with pytest.raises(ValueError, match="line 1, column 1: nothing is named 'y'"):
        Bad.load()
    Bad.operations.clear()
    Bad.load()
    define(int)
    with pytest.raises(RuntimeError, match="has grown"):
        Bad.load()


def test_stock_passes_use_traits_folders_and_patterns(demo):
    module = ir.Module.parse("""func.func @f(%a: i32) -> (i32, i32) {
      %zero = demo.constant 0 : i32
      %two = demo.constant 2 : i32
      %unused = demo.peek @f
      %same = demo.add %zero, %a : i32
      %eight = demo.sum_twice %two, %two : i32
      return %same, %eight : i32, i32
    }""")
    run(module, "canonicalize")
    constant, returned = body_of(module).operations
    assert constant.value.value == 8
    assert list(returned.operands) == [body_of(module).arguments[0], constant.output]


SOURCE = "func.func @f(%a: i32) -> i32 { %x = t.op %a  %y = t.op %x  return %y : i32 }"


def load_op(**hooks):
    class Test(Dialect, name="t"):
        pass

    members = {"__annotations__": {"x": Operand[I32], "y": Result[I32]}, **hooks}
    type("Op", (Test.Operation,), members, name="op", syntax="$x")
    Test.load()


def fail(*_):
    raise KeyError("oh no")


@pytest.mark.parametrize(
    ("hooks", "error", "words"),
    [
        ({"verify_invariants": fail}, ir.MLIRError, "KeyError: 'oh no'"),
        ({"verify_invariants": lambda op: op.verify()}, ir.MLIRError, "from inside a hook"),
        ({"verify_invariants": lambda op: op.erase()}, ir.MLIRError, "from inside a hook"),
        ({"infer_types": lambda op: 3}, ir.MLIRError, "must give a type"),
        ({"fold": fail}, KeyError, "oh no"),
        (
            {"fold": lambda op, _: ir.BoolAttr.get(True)},
            ir.MLIRError,
            "true is not of the type i32",
        ),
        ({"fold": lambda op, _: arith.AddIOp(op.x, op.x)}, ValueError, "result of a new op"),
        ({"canonicalize": fail}, KeyError, "oh no"),
        (
            {"canonicalize": lambda op: op.y.replace_all_uses_with(op.x)},
            RuntimeError,
            "inside a hook",
        ),
        ({"canonicalize": lambda op: arith.AddIOp(op.y, op.x)}, ir.MLIRError, "not defined before"),
    ],
)
def test_a_hook_that_fails_changes_nothing(demo, hooks, error, words):
    load_op(**hooks)
    module = None
    with pytest.raises(error, match=words):
        module = ir.Module.parse(SOURCE)
        before = str(module)
        run(module, "canonicalize")
    assert module is None or str(module) == before


def test_handles_neither_leave_a_hook_nor_enter_one(demo, capsys):
    kept, outside = [], [ir.Module.parse("")]

    def verify(op):
        kept.append(op)
        if outside:
            with pytest.raises(ValueError, match="into or out of a hook"):
                outside.pop().operation.verify()

    load_op(verify_invariants=verify)
    module = ir.Module.parse(SOURCE)
    with pytest.raises(ValueError, match="into or out of a hook"):
        str(kept[0])
    ir.print_leaks()
    assert "Operation (invalidated)" in capsys.readouterr().err
    kept.clear()
    gc.collect()
    assert demo._get_live_module_count() == 1
    assert "t.op" in str(module)


def test_a_dialect_keeps_no_context_alive_and_serves_threads():
    def work(results):
        with ir.Context() as context:
            Demo.load()
            module = ir.Module.parse("%a = demo.constant 1 : i8\n%b = demo.sum_twice %a, %a : i8")
            run(module, "canonicalize")
            results.append((weakref.ref(context), len(module.body.operations)))

    results = []
    threads = [threading.Thread(target=work, args=(results,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    gc.collect()
    assert [(context(), count) for context, count in results] == [(None, 0)] * 3


def test_a_hook_that_refers_to_its_context_does_not_keep_it_alive():
    def work():
        with ir.Context() as context:
            seen = [ir.IndexType.get(), context]
            load_op(verify_invariants=lambda op: seen.append(op))
            gc.collect()
            ir.Module.parse(SOURCE)
            assert len(seen) > 2
        return weakref.ref(context)

    # The latest dialect of a name stays registered, and so does what its functions refer to.
    first, _ = work(), work()
    gc.collect()
    assert first() is None


ACTIONS = [
    lambda op, seen: op.x,
    lambda op, seen: None,
    lambda op, seen: arith.AddIOp(op.x, op.x),
    lambda op, seen: arith.AddIOp(op.x, op.x, ip=False),
    lambda op, seen: seen[0].y,
    lambda op, seen: op.parent.clone(),
    lambda op, seen: op.detach_from_parent(),
    lambda op, seen: run(ir.Module.parse(SOURCE), "cse"),
    lambda op, seen: seen.clear(),
    lambda op, seen: op.parent.parent.erase(),
]


@given(st.lists(st.sampled_from(ACTIONS), max_size=8))
def test_whatever_hooks_do_the_ir_stays_sound(actions):
    seen = []

    def act(op, *_):
        seen.append(op)
        return actions.pop()(op, seen) if actions else None

    with ir.Context() as context:
        load_op(fold=act, canonicalize=act)
        module = ir.Module.parse(SOURCE)
        while actions and "t.op" in str(module):
            try:
                run(module, "canonicalize")
            except (ir.MLIRError, ValueError, RuntimeError) as error:
                assert "panicked" not in str(error)
            assert module.operation.verify()
        assert context._get_live_module_count() == 1


def test_a_pass_can_be_named_in_pipeline_text(demo):
    seen, manager = [], PassManager("builtin.module")
    manager.define("note", lambda op, _: seen.append(op.name))
    manager.add("note,func.func(cse,note)")
    manager.run(ir.Module.parse("func.func @f() { return }"))
    assert seen == ["builtin.module", "func.func"]


def lowering():
    types = TypeConverter()
    types.rule(lambda t: types.convert(t.first, t.second) if isinstance(t, Pair) else None)
    types.rule(lambda t: ir.IntegerType.get_signless(32) if str(t) == "i16" else None)
    conversion = Conversion(types).illegal(Demo).legal(arith)

    @conversion.pattern(AddOp)
    def decline(op, rewriter):
        arith.muli(*rewriter.operands)
        raise Decline("it is Sunday")

    conversion.pattern(PackOp)(lambda op, rewriter: rewriter.replace(rewriter.operands))
    return conversion


def lower_add(op, rewriter):
    rewriter.replace(arith.addi(*rewriter.operands))


def test_a_conversion_changes_types_signatures_and_regions(demo):
    module = ir.Module.parse("""func.func @f(%a: i16) -> !demo.pair<i16, i16> {
      %r = "demo.scope"() ({
        %x = demo.add %a, %a : i16
        %p = demo.pack %a, %x : (i16, i16) -> !demo.pair<i16, i16>
        "demo.yield"(%p) : (!demo.pair<i16, i16>) -> ()
      }) : () -> !demo.pair<i16, i16>
      return %r : !demo.pair<i16, i16>
    }""")
    conversion = lowering().convert_signatures()
    conversion.pattern(AddOp)(lower_add)

    @conversion.pattern(ScopeOp)
    def scope(op, rewriter):
        new = scf.ExecuteRegionOp(rewriter.result_types)
        new.region.blocks.append()
        rewriter.move_region(0, new.region)
        rewriter.replace(new)

    @conversion.pattern(YieldOp)
    def yield_(op, rewriter):
        scf.YieldOp(rewriter.operand(0))
        rewriter.replace()

    conversion.apply_full(module)
    expected = ir.Module.parse("""func.func @f(%a: i32) -> (i32, i32) {
      %r:2 = scf.execute_region -> (i32, i32) {
        %x = arith.addi %a, %a : i32
        scf.yield %a, %x : i32, i32
      }
      return %r#0, %r#1 : i32, i32
    }""")
    assert str(module) == str(expected)


def test_a_failed_conversion_says_why_and_changes_nothing(demo):
    module = ir.Module.parse(
        "func.func @f(%a: i16) -> i16 {\n%x = demo.add %a, %a : i16\nreturn %x : i16 }"
    )
    before, conversion = str(module), lowering()
    with pytest.raises(ir.MLIRError, match=r"(?s)2:6.*'demo.add' is not legal.*it is Sunday"):
        conversion.apply_partial(module)
    failing = lowering()
    failing.pattern(AddOp)(lambda op, rewriter: (lower_add(op, rewriter), fail()))
    with pytest.raises(KeyError):
        failing.apply_partial(module)
    conversion.pattern(AddOp)(lower_add)
    with pytest.raises(ir.MLIRError, match="no materialization"):
        conversion.apply_partial(module)
    assert str(module) == before

    lowering().legal_if(AddOp, lambda op: op.lhs.type.width == 16).apply_partial(module)
    assert not conversion.types.is_legal(body_of(module).operations[0])

    @conversion.types.materialization
    def resize(values, types):
        return (arith.extsi if types[0].width == 32 else arith.trunci)(types[0], values[0])

    conversion.apply_partial(module)
    names = [op.name for op in body_of(module).operations]
    assert names == ["arith.extsi", "arith.addi", "arith.trunci", "func.return"]
