import importlib
import pkgutil

import numpy as np
import pytest

import mlir.dialects
import mlir.jit
from mlir import ir
from mlir.dialects import (
    affine,
    arith,
    builtin,
    func,
    linalg,
    llvm,
    memref,
    pdl,
    scf,
    tensor,
    transform,
)
from mlir.dialects.transform import structured
from mlir.extras import types as T


def test_every_module_imports_and_names_real_ops(ctx):
    found = pkgutil.walk_packages(mlir.dialects.__path__, "mlir.dialects.")
    names = set()
    for info in found:
        members = vars(importlib.import_module(info.name)).values()
        names |= {
            m.OPERATION_NAME
            for m in members
            if isinstance(m, type) and hasattr(m, "OPERATION_NAME")
        }
    assert len(names) > 2000
    assert [name for name in names if not ctx.is_registered_operation(name)] == []


def test_parsed_ops_get_their_classes_without_an_import(run_python):
    script = """
from mlir import ir
print(type(ir.Module.parse("%c = index.constant 1", ir.Context()).body.operations[0]).__name__)
"""
    assert run_python(script) == "ConstantOp\n"


def test_structured_control_flow_runs(module):
    @func.func(T.index())
    def odd_sum(n):
        zero, one, two = (arith.constant(T.index(), k) for k in range(3))
        for i, total, result in scf.for_(n, iter_args=[zero]):  # noqa: B007
            branch = scf.IfOp(
                arith.cmpi(arith.CmpIPredicate.eq, arith.remui(i, two), one),
                [T.index()],
                has_else=True,
            )
            with ir.InsertionPoint(branch.then_block):
                scf.yield_([arith.addi(total, i)])
            with ir.InsertionPoint(branch.else_block):
                scf.yield_([total])
            scf.yield_(branch.results)
        return result

    @func.func(T.index())
    def pick(n):
        return scf.index_switch(
            [T.index()],
            n,
            [3],
            lambda op, position, value: scf.yield_([arith.constant(T.index(), -value)]),
            lambda op: scf.yield_([odd_sum(n)]),
        )

    lib = mlir.jit.compile(module)
    assert (lib.pick(3), lib.pick(10)) == (-3, 25)


def test_linalg_helpers_run(module):
    @func.func(T.tensor(2, 3, T.f32()), T.tensor(4, 3, T.f32()))
    def layer(a, b):
        zero = arith.constant(T.f32(), 0.0)
        turned = linalg.transpose(b, outs=[tensor.empty([3, 4], T.f32())], permutation=[1, 0])
        start = linalg.fill(zero, outs=[tensor.empty([2, 4], T.f32())])
        product = linalg.matmul(a, turned, outs=[start])
        same = ir.AffineMap.get_identity(2)

        @linalg.generic([product], [start], [same, same], [linalg.IteratorType.parallel] * 2)
        def relu(x, _):
            return arith.maximumf(x, zero)

        return linalg.elementwise(relu, outs=[start], kind=linalg.ElementwiseKind.square)

    a, b = (np.arange(n, dtype="f4").reshape(-1, 3) - 4 for n in (6, 12))
    assert np.array_equal(mlir.jit.compile(module).layer(a, b), np.maximum(a @ b.T, 0) ** 2)


def test_linalg_dimension_inference(module):
    image, window, out = (
        tensor.empty(shape, T.f32()) for shape in ([1, 8, 8, 3], [2, 2, 3, 5], [1, 4, 4, 5])
    )
    conv = linalg.conv_2d_nhwc_hwcf(image, window, outs=[out], strides=[2, 2]).owner
    square = tensor.empty([2, 2], T.f32())
    matmul = linalg.matmul(square, square, outs=[square]).owner
    assert module.operation.verify()
    assert linalg.infer_convolution_dimensions(conv).strides == [2, 2]
    assert linalg.isa_convolution_op(conv) and not linalg.isa_contraction_op(conv)
    maps = [attribute.value for attribute in linalg.get_indexing_maps(matmul)]
    expected = linalg.ContractionDimensions(batch=[], m=[0], n=[1], k=[2])
    assert linalg.infer_contraction_dimensions(matmul) == expected
    assert linalg.infer_contraction_dimensions_from_maps(maps) == expected
    assert linalg.infer_contraction_dimensions(square.owner) is None


def test_a_refused_linalg_op_leaves_nothing_behind(module):
    out = tensor.empty([2], T.f32())
    with pytest.raises((ValueError, ir.MLIRError)):
        linalg.add(out, outs=[out])
    assert len(module.body.operations) == 1


def test_affine_forall_and_subview_verify(module):
    @builtin.module(sym_name="inner")
    def inner():
        @func.func(T.memref(8, 8, T.f32()), T.index())
        def f(m, n):
            for i in affine.for_(0, n):
                view = memref.subview(m, [i, 2], [1, 4], [1, 1])
                assert str(view.type) == "memref<1x4xf32, strided<[8, 1], offset: ?>>"
                affine.yield_([])
            scf.ForallOp([0], [n], [2]).terminator()

    assert module.operation.verify() and "scf.forall (%" in str(inner)


def test_dialect_types(ctx):
    node = llvm.StructType.get_identified('a "node"')
    assert node.opaque
    node.set_body([llvm.PointerType.get(3), T.i32()])
    assert (node.name, node.body[0].address_space) == ('a "node"', 3)
    with pytest.raises(ValueError):
        node.set_body([T.i8()])
    assert str(llvm.StructType.get_literal([T.i8()], packed=True)) == "!llvm.struct<packed (i8)>"
    assert pdl.RangeType.get(pdl.ValueType.get()).element_type == pdl.ValueType.get()
    assert transform.OperationType.get('x">y').operation_name == 'x">y'
    assert transform.ParamType.get(T.i64()).type == T.i64()


def test_a_transform_script_tiles(module):
    payload = ir.Module.parse("""func.func @f(%a: memref<8x8xf32>) {
      linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%a : memref<8x8xf32>)
      return
    }""")
    module.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    entry = transform.named_sequence("__transform_main", [transform.any_op_t()], [])
    with ir.InsertionPoint(entry.body):
        matched = structured.MatchOp.match_op_names(entry.bodyTarget, "linalg.matmul")
        tiled = structured.TileUsingForallOp(matched, tile_sizes=[4, 0])
        structured.TileUsingForOp(tiled.tiled_op, sizes=[0, 2, 4])
        transform.yield_()
    text = str(entry.apply(payload))
    assert (text.count("scf.forall"), text.count("scf.for ")) == (1, 2)


def test_structured_transform_helpers_verify(module):
    handle = transform.AnyOpType.get()
    sequence = transform.SequenceOp(transform.FailurePropagationMode.Propagate, [], handle)

    def match():
        return structured.MatchOp.match_op_names(sequence.bodyTarget, ["linalg.generic"])

    with ir.InsertionPoint(sequence.body):
        structured.BufferizeToAllocationOp(match(), memory_space=3)
        structured.FuseIntoContainingOp(match(), match())
        fused = structured.FuseOp(match(), tile_sizes=[4, 0, 8])
        structured.PadOp(
            match(), pad_to_multiple_of=[128], transpose_paddings=[[1, 0]], padding_dimensions=[0]
        )
        structured.SplitOp(match(), 1, match())
        structured.TileUsingForallOp(handle, handle, match(), num_threads=match())
        vectorized = structured.VectorizeOp(match(), [16, [4], match()])
        transform.apply_registered_pass(
            handle, match(), "canonicalize", options={"top-down": False}
        )
        transform.yield_()
        with pytest.raises(TypeError, match="result type"):
            structured.FuseIntoContainingOp(handle, match, match)
    assert module.operation.verify() and len(fused.loops) == 2
    assert list(vectorized.scalable_sizes) == [False, True, False]
