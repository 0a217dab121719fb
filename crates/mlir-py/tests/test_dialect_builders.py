"""The builders of `gpu`, `irdl`, `pdl`, `smt` and the transform extensions."""

import pytest

from mlir import ir
from mlir.dialects import arith, func, gpu, irdl, pdl, scf, smt, transform
from mlir.dialects.transform import debug, tune, xegpu
from mlir.dialects.transform import smt as transform_smt


def test_the_generated_class_is_the_base():
    for extended in (func.FuncOp, scf.ForOp, irdl.DialectOp, transform.SequenceOp):
        assert extended.__base__.__module__.endswith("_ops_gen")


def test_gpu_launches(module):
    module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    with ir.InsertionPoint(gpu.GPUModuleOp("kernels").regions[0].blocks.append()):
        kernel = gpu.GPUFuncOp(
            ir.FunctionType.get([], []),
            "k",
            kernel=True,
            known_block_size=[2, 1, 1],
            body_builder=lambda op: gpu.ReturnOp([]),
        )
    assert kernel.is_kernel and kernel.name.value == "k"

    @func.func()
    def host():
        token = gpu.launch_func(["kernels", "k"], (4, 1, 1), (2, 1, 1), [], [gpu.wait()])
        gpu.wait(None, [token])  # The generated form.
        gpu.launch((1, 1, 1), (8, 1, 1))(lambda *ids: gpu.printf("%d %d", *ids[:2]))

    assert module.operation.verify()
    assert "gpu.launch_func async [%0] @kernels::@k" in str(module)
    assert 'gpu.printf "%d %d", %arg0, %arg1' in str(module)


def test_an_irdl_dialect_verifies_its_ops(module):
    with ir.InsertionPoint(irdl.dialect("d").body), ir.InsertionPoint(irdl.operation_("o").body):
        irdl.operands_([irdl.any()], ["x"], [irdl.Variadicity.optional])
    irdl.load_dialects(module)
    ir.Module.parse('"d.o"() : () -> ()')
    with pytest.raises(ir.MLIRError):
        ir.Module.parse('%r = "d.o"() : () -> i1')


def test_pdl_decorators(module):
    @pdl.pattern(benefit=1)
    def match():
        op = pdl.OperationOp("arith.negf")
        pdl.rewrite(op)(lambda: pdl.erase(op))

    assert module.operation.verify() and "erase %0" in str(module)


def test_a_solver_exports(module):
    @smt.solver
    def problem():
        smt.assert_(smt.declare_fun(smt.bool_t(), name_prefix="p"))

    script = smt.export_smtlib(module)
    assert "(declare-const p Bool)" in script and "(assert p)" in script
    with ir.InsertionPoint.at_block_begin(problem.regions[0].blocks[0]):
        arith.constant(ir.IndexType.get(), 1)
    with pytest.raises(ValueError, match="SMT"):
        smt.export_smtlib(module)


def test_transform_extensions(module):
    param = transform.ParamType.get(ir.IntegerType.get_signless(64))
    script = transform.SequenceOp(
        transform.FailurePropagationMode.Propagate, [], transform.any_op_t()
    )
    with ir.InsertionPoint(script.body):
        root, size = script.bodyTarget, tune.knob(param, "size", [8, 16], selected=16).result
        for region in tune.alternatives([], "way", 2, selected_region=1).regions:
            transform.YieldOp(ip=ir.InsertionPoint(region.blocks[0]))
        limits = transform_smt.constrain_params([], [size], [smt.IntType.get()])
        smt.YieldOp([], ip=ir.InsertionPoint(limits.body))
        debug.emit_remark_at(root, "here")
        debug.emit_param_as_remark(size, anchor=root)
        value = transform.get_operand(transform.AnyValueType.get(), root, [0])
        xegpu.set_desc_layout(xegpu.get_desc_op(value), [size, 4], [32, 16])
        xegpu.set_op_layout_attr(root, [6, 4], [32, 16], inst_data=[8, 16], result=True)
        xegpu.set_gpu_launch_threads(root, [8, size, 1])
        xegpu.insert_prefetch(value, nb_prefetch=2)
        xegpu.convert_layout(value, [1, 2], [3, 4], [5, 6], [7, 8])
        transform.YieldOp()
    assert module.operation.verify()
    for part in (
        "= 16 : i64 from options = [8, 16]",
        "sg_layout = [%0, 4]",
        "nb_prefetch = 2",
        "threads = [8, %0, 1]",
        "target_sg_data = [7, 8]",
    ):
        assert part in str(module)


def test_handles_chain(run_python):
    # In a process of its own, since the module changes the class of every handle.
    script = """
from mlir import ir
from mlir.dialects import arith
from mlir.dialects.transform import extras, interpreter, AnnotateOp

def mark(root):
    constant = root.match_ops(["func.func"]).match_ops(arith.ConstantOp)
    assert constant.parent.children == [constant]
    AnnotateOp(constant.get_result().get_defining_op(), "mark", param=extras.constant_param(7))

with ir.Context():
    payload = ir.Module.parse("func.func @f() { %c = arith.constant 1 : i8 return }")
    script = ir.Module.parse("module attributes {transform.with_named_sequence} {}")
    extras.insert_transform_script(script.body, mark)
    interpreter.apply_named_sequence(payload, script.body.operations[0], script)
    print(payload)
"""
    assert "arith.constant {mark = 7 : i64} 1" in run_python(script)
