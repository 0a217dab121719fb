import ctypes
import gc
import sys
import threading
import weakref
from functools import partial

import numpy as np
import pytest

import mlir
from mlir import ir
from mlir.passmanager import PassManager


def body(module):
    return module.body.operations[0].regions[0].blocks[0]


def test_objects_are_unique_and_counted():
    ctx = ir.Context()
    module = ir.Module.parse("%c = arith.constant 1 : i32", ctx)
    op = module.body.operations[0].operation
    assert op.result.owner.operation is op
    assert ir.Operation._CAPICreate(op._CAPIPtr) is op
    assert ir.Module._CAPICreate(module._CAPIPtr) is module
    assert ir.Context._CAPICreate(ctx._CAPIPtr) is ctx is op.context
    assert (ctx._get_live_module_count(), ctx._get_live_operation_count()) == (1, 1)
    assert {id(ctx), id(module), id(op)} <= set(map(id, ir.live_objects()))
    del module, op
    assert (ctx._get_live_module_count(), ctx._get_live_operation_count()) == (0, 0)


def test_print_leaks_names_ops_and_their_locations(ctx, capsys):
    op = ir.Operation.create("t.leak", loc=ir.Location.file("model.py", 7, 1))
    ir.print_leaks()
    assert f"Operation t.leak at {op.location}" in capsys.readouterr().err


def test_a_value_keeps_its_tree_and_context():
    value = ir.Module.parse("%c = arith.constant 1 : i32", ir.Context()).body.operations[0].result
    gc.collect()
    assert "arith.constant 1" in str(value.owner.parent)


def test_a_cycle_through_a_context_is_collected():
    ctx = ir.Context()
    module = ir.Module.parse("%c = arith.constant 1 : i32", ctx)
    op = module.body.operations[0]
    ctx.kept = [module, op, op.result, op.result.type, op.results, module.body, iter(module.body)]
    alive = weakref.ref(ctx)
    del ctx, module, op
    gc.collect()
    assert alive() is None


USES = {
    "op": lambda op: op.operation.get_asm,
    "result": lambda op: lambda value=op.result: value.type,
    "operands": lambda op: lambda operands=op.operands: operands[0],
    "attributes": lambda op: op.attributes.keys,
    "block": lambda op: lambda block=op.operation.block: block.arguments,
    "iterator": lambda op: iter(op.operation.block).__next__,
    "insertion point": lambda op: partial(ir.Operation.create, "t.a", ip=ir.InsertionPoint(op)),
    "capsule": lambda op: lambda capsule=op._CAPIPtr: ir.Operation._CAPICreate(capsule),
}


@pytest.mark.parametrize("handle", USES)
@pytest.mark.parametrize("cause", ["erased", "pass"])
def test_stale_handles_raise_and_say_why(function, handle, cause):
    use = USES[handle](body(function).operations[1])
    if cause == "erased":
        function.body.operations[0].erase()
    else:
        PassManager.parse("builtin.module(cse)").run(function.operation)
    with pytest.raises(RuntimeError, match=f"invalidated.*{cause}"):
        use()
    assert function.operation.verify()


def test_refused_edits_change_nothing(function):
    before = str(function)
    _, add, _ = body(function).operations
    other = ir.Module.parse("%c = arith.constant 1 : i32", ir.Context())
    for edit in (
        add.erase,
        lambda: body(function).erase_argument(0),
        lambda: function.body.operations[0].move_before(add),
        lambda: add.operands.__setitem__(0, other.body.operations[0].result),
        lambda: add.attributes.__setitem__("a", ir.UnitAttr.get(other.context)),
    ):
        with pytest.raises((RuntimeError, ValueError)):
            edit()
    assert str(function) == before


@pytest.mark.parametrize("what", ["op", "argument"])
def test_uses_by_a_long_chain_that_was_dropped_do_not_count(ctx, what):
    module = ir.Module.parse('%x = "t.a"() ({^b(%y: i1):}) : () -> i1')
    op = module.body.operations[0]
    block = op.regions[0].blocks[0]
    last = op.result if what == "op" else block.arguments[0]
    for _ in range(100):
        last = ir.Operation.create("t.link", [last.type], [last]).result
    del last
    op.erase() if what == "op" else block.erase_argument(0)
    assert "^bb0(" not in str(module)


def test_erasing_while_iterating(ctx):
    module = ir.Module.parse('"t.a"() : () -> ()\n"t.b"() : () -> ()\n"t.c"() : () -> ()')
    seen = []
    for op in module.body:
        seen.append(op.name)
        (module.body.operations[1] if op.name == "t.a" else op).erase()
    assert seen == ["t.a", "t.c"]
    assert [op.name for op in module.body] == ["t.a"]


def test_a_capsule_of_a_dropped_context_raises():
    capsule = ir.Type.parse("f32", ir.Context())._CAPIPtr
    with pytest.raises(RuntimeError, match="context"):
        ir.Type._CAPICreate(capsule)


def test_a_capsule_of_the_wrong_kind_raises(ctx):
    for wrong in (ir.UnitAttr.get()._CAPIPtr, "text"):
        with pytest.raises(TypeError, match="mlir.ir.Type._CAPIPtr"):
            ir.Type._CAPICreate(wrong)


def test_native_code_can_take_and_make_capsules(ctx, capsules):
    get_f16 = ctypes.CDLL(mlir.get_c_api_path()).mlirF16TypeGet
    get_f16.argtypes, get_f16.restype = [ctypes.c_void_p], ctypes.c_void_p
    made = get_f16(capsules.pointer(ctx._CAPIPtr, b"mlir.ir.Context._CAPIPtr"))
    assert ir.Type._CAPICreate(capsules.make(made, b"mlir.ir.Type._CAPIPtr")) == ir.F16Type.get()


def test_a_registry_that_native_code_hands_back_keeps_its_one_owner(capsules):
    registry = ir.DialectRegistry()
    assert capsules.round_trip(registry, b"mlir.ir.DialectRegistry._CAPIPtr") is registry


def test_a_resource_holds_its_buffer_until_the_context_goes_on_any_thread():
    data = np.arange(4, dtype=np.int32)
    before = sys.getrefcount(data)
    shaped = ir.Type.parse("tensor<4xi32>", ir.Context())
    box = [ir.DenseResourceElementsAttr.get_from_buffer(data, "blob", shaped)]
    del shaped
    assert sys.getrefcount(data) > before
    thread = threading.Thread(target=box.clear)
    thread.start()
    thread.join()
    assert sys.getrefcount(data) == before


def test_exit_with_live_ir_and_a_resource(run_python):
    script = """
from mlir import ir
ctx = ir.Context().__enter__()
shaped = ir.Type.parse("tensor<4xi8>")
cycle = [ir.DenseResourceElementsAttr.get_from_buffer(b"abcd", "blob", shaped), ir.Module.parse("")]
cycle.append(cycle)
print(cycle[0])
"""
    assert run_python(script) == "dense_resource<blob> : tensor<4xi8>\n"


def test_threads_take_turns_in_one_context(ctx):
    results = []

    def work(n):
        source = f"""func.func @f() -> i32 {{
          %a = arith.constant {n} : i32
          %b = arith.addi %a, %a : i32
          return %b : i32 }}"""
        for _ in range(25):
            module = ir.Module.parse(source, ctx)
            manager = PassManager.parse("builtin.module(canonicalize)", ctx)
            manager.add(lambda op, _: results.append(f"constant {2 * n} :" in str(op)))
            manager.run(module.operation)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 100


def test_objects_that_are_shared_inside_a_with_block_do_not_keep_its_context():
    gc.collect()
    before = ir.Context._get_live_count()
    with ir.Context(), ir.Location.unknown():
        assert ir.StringAttr.get("a") is ir.StringAttr.get("a")
        ir.F32Type.get(ir.Context())
        assert ir.Context._get_live_count() == before + 1
        true = ir.IntegerAttr.get(ir.IntegerType.get_signless(1), 1)
        assert (type(true), type(true.maybe_downcast())) == (ir.IntegerAttr, ir.BoolAttr)
        del true
    assert ir.Context._get_live_count() == before
