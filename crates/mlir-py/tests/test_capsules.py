"""Native code uses the handles of engines and pattern sets."""

import ctypes

import mlir
from mlir import ir, rewrite
from mlir.execution_engine import ExecutionEngine


class StringRef(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("length", ctypes.c_size_t)]


def c_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.PyDLL(mlir.get_c_api_path())))


def test_an_engine_is_called_through_its_handle(ctx, capsules):
    source = """llvm.func @outer(i32) -> i32
    llvm.func @f(%x: i32) -> i32 {
      %y = llvm.call @outer(%x) : (i32) -> i32
      llvm.return %y : i32
    }"""
    engine, unary = (
        ExecutionEngine(ir.Module.parse(source)),
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int),
    )
    engine.raw_register_runtime("outer", unary(lambda x: x + 1))
    name = b"mlir.execution_engine.ExecutionEngine._CAPIPtr"
    lookup = c_function("mlirExecutionEngineLookup", ctypes.c_void_p, ctypes.c_void_p, StringRef)
    assert unary(lookup(capsules.pointer(engine._CAPIPtr, name), StringRef(b"f", 1)))(41) == 42
    assert ExecutionEngine._CAPICreate(engine._CAPIPtr) is engine


def test_pdl_patterns_are_applied_through_their_handle(ctx, capsules):
    patterns = ir.Module.parse("""pdl.pattern : benefit(1) {
      %x = pdl.operand
      %type = pdl.type
      %op = pdl.operation "math.absf"(%x : !pdl.value) -> (%type : !pdl.type)
      pdl.rewrite %op { pdl.replace %op with (%x : !pdl.value) }
    }""")
    frozen = rewrite.PDLModule(patterns).freeze()
    module = ir.Module.parse(
        "func.func @f(%x: f32) -> f32 { %y = math.absf %x : f32  return %y : f32 }"
    )
    c_function("mlirWalkAndApplyPatterns", None, ctypes.c_void_p, ctypes.c_void_p)(
        capsules.pointer(module.operation._CAPIPtr, b"mlir.ir.Operation._CAPIPtr"),
        capsules.pointer(frozen._CAPIPtr, b"mlir.rewrite.FrozenRewritePatternSet._CAPIPtr"),
    )
    assert "math.absf" not in str(module)
