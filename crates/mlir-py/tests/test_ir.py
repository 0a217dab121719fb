import io
import pickle
import time

import pytest

from mlir import ir
from mlir.dialects import arith, func


def test_with_blocks_nest_and_unwind():
    assert ir.Context.current is None
    with pytest.raises(RuntimeError, match="requires a Context"):
        ir.F32Type.get()
    with ir.Context() as outer, ir.Location.name("a") as a:
        with ir.Context() as inner:
            assert (ir.Context.current, ir.Location.current) == (inner, None)
            with pytest.raises(RuntimeError, match="requires a Location"):
                ir.Operation.create("builtin.module")
        assert (ir.Context.current, ir.Location.current) == (outer, a)
        with pytest.raises(ValueError, match="No current InsertionPoint"):
            _ = ir.InsertionPoint.current


def test_lists_slice_and_concatenate(ctx):
    types = [ir.IntegerType.get_signless(width) for width in range(1, 6)]
    op = ir.Operation.create("t.a", results=types)
    assert op.results.types == types
    assert op.results[1:][::2].types == types[1::2]
    assert op.results[::-1][0] == op.results[-1]
    assert [r.result_number for r in op.results[:1] + op.results[3:]] == [0, 3, 4]
    assert list(reversed(op.results)) == list(op.results)[::-1]
    assert isinstance(op.results[:2], ir.OpResultList) and not op.results[5:]
    with pytest.raises(IndexError):
        op.results[5]
    with pytest.raises(ValueError, match="5 results"):
        _ = op.result


def test_attribute_map(ctx):
    op = ir.Operation.create("t.a", attributes={"b": ir.UnitAttr.get()})
    op.attributes["a"] = ir.StringAttr.get("x")
    assert list(op.attributes) == op.attributes.keys() == ["a", "b"]
    assert dict(op.attributes)["a"].value == "x"
    assert repr(op.attributes[0]) == 'NamedAttribute(a="x")'
    del op.attributes["a"]
    assert op.attributes.get("a", 3) == 3 and "a" not in op.attributes
    for access in (op.attributes.__getitem__, op.attributes.__delitem__):
        with pytest.raises(KeyError):
            access("a")


def test_insertion_points(ctx):
    module = ir.Module.parse('func.func @f() {\n"t.b"() : () -> ()\nreturn }')
    block = module.body.operations[0].entry_block
    ir.Operation.create("t.a", ip=ir.InsertionPoint.at_block_begin(block))
    ir.Operation.create("t.d", ip=ir.InsertionPoint.at_block_terminator(block))
    with ir.InsertionPoint.after(block.operations[1]) as point:
        ir.Operation.create("t.c")
        assert not ir.Operation.create("t.loose", ip=False).attached
        assert (point.block, point.ref_operation.name) == (block, "t.d")
    assert [op.name for op in block] == ["t.a", "t.b", "t.c", "t.d", "func.return"]
    with pytest.raises(IndexError, match="terminator"):
        ir.Operation.create("t.late", ip=ir.InsertionPoint(block))


def test_blocks_and_successors(ctx):
    holder = ir.Operation.create("t.holder", regions=2)
    entry = ir.Block.create_at_start(holder.regions[0])
    last = entry.create_after(ir.F32Type.get())
    middle = last.create_before()
    branch = ir.Operation.create("t.br", successors=[last], ip=ir.InsertionPoint(entry))
    assert list(holder.regions[0]) == [entry, middle, last]
    assert (list(entry.successors), list(last.predecessors)) == ([last], [entry])
    branch.successors[0] = middle
    last.append_to(holder.regions[1])
    assert last.region == holder.regions[1] and last.owner == holder
    assert last.add_argument(ir.IndexType.get(), holder.location).arg_number == 1


def test_uses_and_replacement(function):
    entry = function.body.operations[0].entry_block
    dead, add, _ = entry.operations
    argument = entry.arguments[0]
    assert {(use.owner, use.operand_number) for use in argument.uses} == {(add, 0), (add, 1)}
    argument.replace_all_uses_except(dead.result, add)
    assert add.lhs == argument
    add.operation.replace_uses_of_with(argument, dead.result)
    assert list(add.operands) == [dead.result] * 2
    assert add.result.get_name() == add.result.get_name(ir.AsmState(add.parent)) == "%0"
    assert str(argument) == "BlockArgument(<block argument> of type 'i32' at index: 0)"


def test_walk_orders_skips_and_exceptions(function):
    def names(order, answer=lambda op: ir.WalkResult.ADVANCE):
        seen = []
        function.operation.walk(lambda op: seen.append(op.name) or answer(op), order)
        return seen

    inner = ["arith.constant", "arith.addi", "func.return"]
    assert names(ir.WalkOrder.POST_ORDER) == [*inner, "func.func", "builtin.module"]
    assert names(ir.WalkOrder.PRE_ORDER) == ["builtin.module", "func.func", *inner]
    assert names(ir.WalkOrder.PRE_ORDER, lambda _: ir.WalkResult.SKIP) == ["builtin.module"]
    assert names(ir.WalkOrder.POST_ORDER, lambda _: ir.WalkResult.INTERRUPT) == inner[:1]
    with pytest.raises(ZeroDivisionError):
        function.operation.walk(lambda _: 1 / 0)


def test_bytecode_and_files_round_trip(function, tmp_path):
    image = io.BytesIO()
    function.operation.write_bytecode(image)
    path = tmp_path / "a b.mlirbc"
    path.write_bytes(image.getvalue())
    assert str(ir.Module.parse(image.getvalue())) == str(ir.Module.parseFile(path)) == str(function)
    with pytest.raises(ValueError, match="999"):
        function.operation.write_bytecode(image, desired_version=999)
    with pytest.raises(ir.MLIRError, match="missing"):
        ir.Module.parseFile(str(tmp_path / "missing.mlir"))


def test_symbol_table(ctx):
    module = ir.Module.parse(
        "func.func private @f()\nfunc.func @g() { call @f() : () -> ()\nreturn }"
    )
    table = ir.SymbolTable(module.operation)
    assert table.insert(func.FuncOp("f", ([], []), visibility="private")).value != "f"
    ir.SymbolTable.replace_all_symbol_uses("f", "h", table["g"])
    ir.SymbolTable.set_symbol_name(table["f"], "h")
    assert "h" in table and "f" not in table and module.operation.verify()
    del table["g"]
    with pytest.raises(KeyError):
        table["g"]


def test_a_symbol_table_follows_edits_after_many_lookups(ctx):
    module = ir.Module.parse("\n".join(f"func.func private @f{n}()" for n in range(100)))
    table = ir.SymbolTable(module.operation)
    symbols = [table[f"f{n}"] for n in range(100)]
    assert symbols == list(module.body)
    symbols[0].erase()
    symbols[1].detach_from_parent()
    ir.SymbolTable.set_symbol_name(symbols[2], "g")
    assert [name in table for name in ("f0", "f1", "f2", "g", "f3")] == [False] * 3 + [True] * 2


def test_errors_carry_diagnostics(ctx):
    with pytest.raises(ir.MLIRError) as caught:
        ir.Module.parse("func.func @f( {")
    text = 'Unable to parse module assembly:\nerror: "-":1:14: expected non-function type'
    assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == text
    assert caught.value.error_diagnostics[0].location.start_col == 14


def test_diagnostic_handlers(ctx, capsys):
    seen = []
    here = ir.Location.name("here")
    with ctx.attach_diagnostic_handler(lambda d: seen.append(d.message) or True):
        with ctx.attach_diagnostic_handler(lambda d: 1 / 0) as failing:
            here.emit_error("one")
    here.emit_error("two")
    assert seen == ["one"] and failing.had_error and not failing.attached
    assert capsys.readouterr().err.endswith('loc("here"): error: two\n')


def test_subclasses_and_casters(module):
    class Tagged(ir.Value):
        def __init__(self, value, tag="default"):
            super().__init__(value)
            self.tag = tag

    class Session(ir.Context):
        def __init__(self, label):
            super().__init__()
            self.label = label

    class Widget(ir.OpView):
        OPERATION_NAME = "t.widget"
        _ODS_OPERAND_SEGMENTS = [1, 0, -1]

    tf32 = ir.FloatTF32Type.get()
    ir.register_value_caster(tf32.typeid, replace=True)(Tagged)
    value = arith.constant(tf32, 1.0)
    assert (type(value), value.tag) == (Tagged, "default")
    assert ir.IndexType.get(Session("s")).context.label == "s"
    widget = Widget.build_generic(results=[], operands=[value, None, [value, value]])
    assert list(widget.attributes["operandSegmentSizes"]) == [1, 0, 2]
    with pytest.raises(RuntimeError, match="already registered"):
        ir.register_type_caster(tf32.typeid)(lambda t: t)


def test_a_subclass_that_skips_init_raises(ctx):
    class Forgetful(ir.OpView):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match="__init__"):
        _ = Forgetful().results


def test_type_inference_interfaces(module):
    one = arith.constant(ir.IndexType.get(), 1)
    assert ir.InferTypeOpInterface(arith.AddIOp).inferReturnTypes([one, one]) == [one.type]
    assert ir.InferTypeOpInterface(one.owner).opview == one.owner
    with pytest.raises(ValueError, match="does not implement"):
        ir.InferTypeOpInterface(module.operation)
    source = ir.Operation.create("t.a", results=[ir.Type.parse("tensor<2x3xf32>")]).result
    from mlir.dialects import tosa

    (shaped,) = ir.InferShapedTypeOpInterface(tosa.AbsOp).inferReturnTypeComponents([source])
    assert (shaped.has_rank, shaped.shape) == (True, [2, 3])


def test_traceback_locations(module):
    with ir.loc_tracebacks(max_depth=1):
        location = arith.constant(ir.IndexType.get(), 1).location
    assert location.name_str == "test_traceback_locations"
    assert location.child_loc.filename == __file__


def test_lists_match_as_sequences_and_have_their_own_iterators():
    with ir.Context():
        module = ir.Module.parse("func.func @f(%x: i1) -> i1 { return %x : i1 }")
        match module.body.operations:
            case [ir.OpView(attributes={"sym_name": name}, regions=[ir.Region(blocks=[block])])]:
                assert name.value == "f"
        assert type(iter(block.region)) is ir.BlockIterator
        assert type(iter(block.owner.regions)) is ir.RegionIterator
        assert type(block.arguments[0].uses) is ir.OpOperandIterator
        numbers = iter(ir.DenseI8ArrayAttr.get([1, 2]))
        assert (type(numbers), list(numbers)) == (ir.DenseI8ArrayIterator, [1, 2])


def test_indexing_a_block_follows_its_edits():
    with ir.Context(), ir.Location.unknown():
        text = "".join(f"%{n} = arith.constant {n} : i8\n" for n in range(6))
        block = ir.Module.parse(text).body
        for edit in (
            lambda ops: None,
            lambda ops: ops[1].erase(),
            lambda ops: ops[4].move_before(ops[0]),
            lambda ops: ops[2].detach_from_parent(),
            lambda ops: ops[0].clone(ir.InsertionPoint(ops[1])),
        ):
            edit(list(block))
            ops = list(block)
            assert len(block.operations) == len(ops)
            for index in (3, 2, 0, 1, 3, -1, -3, -4, -2, 3):
                assert block.operations[index] == ops[index]
        for index in (5, -6, 2**62):
            with pytest.raises(IndexError):
                block.operations[index]


def test_a_loop_over_a_blocks_indices_takes_linear_time():
    with ir.Context():
        block = ir.Module.parse('"builtin.module"() ({^b:}) : () -> ()\n' * 20_000).body
        start = time.process_time()
        ops = list(block)
        middle = time.process_time()
        assert [block.operations[i] for i in range(len(block.operations))] == ops
        assert time.process_time() - middle < 20 * (middle - start)
