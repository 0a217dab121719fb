import pytest

from mlir import ir, rewrite
from mlir.dialects import arith
from mlir.passmanager import PassManager


def names(module):
    return [op.name for op in module.body.operations[0].entry_block]


def test_python_passes_run_between_native_ones(function):
    seen = []

    def census(op, _):
        seen.append(len(op.regions[0].blocks[0].operations[0].entry_block.operations))

    manager = PassManager("builtin.module")
    manager.add(census, argument="census")
    manager.add("func.func(cse)")
    manager.add(census, argument="census")
    assert str(manager) == "builtin.module(census,func.func(cse),census)"
    manager.run(function.operation)
    assert seen == [3, 2]


def test_failures_of_python_passes(function):
    def refuse(op, running):
        op.location.emit_error("not today")
        running.signal_pass_failure()

    for body, error, words in (
        (refuse, ir.MLIRError, "not today"),
        (lambda *_: 1 / 0, ZeroDivisionError, "zero"),
    ):
        manager = PassManager()
        manager.add(body)
        with pytest.raises(error, match=words):
            manager.run(function.operation)


def test_a_pass_cannot_edit_outside_its_op(function):
    manager = PassManager("func.func")
    manager.add(lambda op, _: op.erase())
    with pytest.raises(RuntimeError):
        manager.run(function.body.operations[0])
    assert len(names(function)) == 3


def test_bad_pipelines(function):
    with pytest.raises(ValueError, match="no-such-pass"):
        PassManager.parse("builtin.module(no-such-pass)")
    with pytest.raises(ValueError, match="another context"):
        PassManager(context=ir.Context()).run(function.operation)


def test_ir_printing(function, capfd, tmp_path):
    for folder in (None, str(tmp_path)):
        manager = PassManager.parse("builtin.module(cse)")
        manager.enable_ir_printing(tree_printing_dir_path=folder)
        manager.run(function.operation)
    assert capfd.readouterr().err.count("IR Dump After CSE") == 1
    assert ["func.func" in path.read_text() for path in tmp_path.rglob("*.mlir")] == [True]


def double_to_shift(op, rewriter):
    if op.lhs != op.rhs:
        return True
    with rewriter.ip:
        shifted = arith.shli(op.lhs, arith.constant(op.result.type, 1))
    rewriter.replace_op(op, shifted.owner)


@pytest.mark.parametrize(
    "driver", [rewrite.apply_patterns_and_fold_greedily, rewrite.walk_and_apply_patterns]
)
def test_patterns(function, driver):
    patterns = rewrite.RewritePatternSet()
    patterns.add(arith.AddIOp, double_to_shift)
    driver(function.operation, patterns.freeze())
    assert "arith.shli" in names(function) and "arith.addi" not in names(function)


def test_an_exception_in_a_pattern_reaches_the_caller(function):
    patterns = rewrite.RewritePatternSet()
    patterns.add("arith.addi", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rewrite.apply_patterns_and_fold_greedily(function, patterns.freeze())
    assert function.operation.verify()


@pytest.mark.parametrize("refuse", [False, True])
def test_pdl_with_native_functions(function, refuse):
    patterns = rewrite.PDLModule(
        ir.Module.parse("""pdl.pattern : benefit(1) {
          %type = type
          %x = operand
          %add = operation "arith.addi"(%x, %x : !pdl.value, !pdl.value) -> (%type : !pdl.type)
          apply_native_constraint "allowed"(%add : !pdl.operation)
          rewrite %add {
            %value = apply_native_rewrite "five"(%type : !pdl.type) : !pdl.attribute
            %new = operation "arith.constant" {"value" = %value} -> (%type : !pdl.type)
            replace %add with %new
          }
        }""")
    )
    patterns.register_constraint_function("allowed", lambda rewriter, results, values: refuse)
    patterns.register_rewrite_function(
        "five", lambda rewriter, results, values: results.append(ir.IntegerAttr.get(values[0], 5))
    )
    rewrite.apply_patterns_and_fold_greedily(function, patterns.freeze())
    assert ("arith.constant 5" in str(function)) != refuse


def test_native_code_can_read_a_pass_managers_capsule(ctx, capsules):
    manager = PassManager.parse("builtin.module(cse)")
    manager.add("symbol-dce")
    assert PassManager._CAPICreate(manager._CAPIPtr) is manager
    name = b"mlir.passmanager.PassManager._CAPIPtr"
    assert str(capsules.round_trip(manager, name)) == "builtin.module(cse,symbol-dce)"
    manager.add("sccp")
    assert str(capsules.round_trip(manager, name)) == "builtin.module(cse,symbol-dce,sccp)"


def test_without_the_verifier_only_built_in_passes_need_valid_ir(function):
    held = []

    def take_type(op, pass_):
        held.append(op.attributes["function_type"])
        del op.attributes["function_type"]

    def put_back(op, pass_):
        op.attributes["function_type"] = held.pop()

    def run(*steps):
        manager = PassManager("builtin.module")
        manager.enable_verifier(False)
        for step in steps:
            manager.add(step, **{} if isinstance(step, str) else {"op_name": "func.func"})
        manager.run(function)

    run(take_type, put_back, "canonicalize")
    assert "arith.constant" not in str(function) and function.operation.verify()
    with pytest.raises(ir.MLIRError, match="function_type"):
        run(take_type, "canonicalize")
    with pytest.raises(ir.MLIRError, match="Failure while executing"):
        run(put_back, lambda op, pass_: pass_.signal_pass_failure())
    assert function.operation.verify()
