import ml_dtypes
import numpy as np
import pytest

from mlir import ir

pytestmark = pytest.mark.usefixtures("ctx")


@pytest.mark.parametrize(
    "text, cls, fields",
    [
        ("si7", ir.IntegerType, {"width": 7, "is_signed": True}),
        ("f8E4M3FN", ir.Float8E4M3FNType, {"width": 8}),
        ("vector<2x[4]xf32>", ir.VectorType, {"shape": [2, 4], "scalable_dims": [False, True]}),
        ("tensor<?x4xf32>", ir.RankedTensorType, {"rank": 2, "has_static_shape": False}),
        ("memref<*xf32>", ir.UnrankedMemRefType, {"has_rank": False, "memory_space": None}),
        ("tuple<i1, f32>", ir.TupleType, {"num_types": 2}),
        ("!t.handle", ir.OpaqueType, {"dialect_namespace": "t", "data": "handle"}),
    ],
)
def test_types_downcast(text, cls, fields):
    parsed = ir.Type.parse(text)
    assert repr(parsed) == f"{cls.__name__}({text})" and parsed.typeid == cls.static_typeid
    assert {name: getattr(parsed, name) for name in fields} == fields
    assert repr(ir.Type(parsed)) == f"Type({text})" and ir.Type(parsed) == parsed
    with pytest.raises(ValueError, match="Cannot cast type to NoneType"):
        ir.NoneType(parsed)


@pytest.mark.parametrize(
    "text, cls, value",
    [
        ("true", ir.BoolAttr, True),
        ("200 : ui8", ir.IntegerAttr, 200),
        (f"{-(2**77)} : i128", ir.IntegerAttr, -(2**77)),
        ("0.5 : f16", ir.FloatAttr, 0.5),
        ('"caf\\C3\\A9"', ir.StringAttr, "café"),
        ("@f", ir.FlatSymbolRefAttr, "f"),
        ("@m::@f", ir.SymbolRefAttr, ["m", "f"]),
    ],
)
def test_attributes_downcast(text, cls, value):
    parsed = ir.Attribute.parse(text)
    assert (type(parsed), parsed.value) == (cls, value)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ir.IntegerType.get_signless(2**30),
        lambda: ir.IntegerAttr.get(ir.IntegerType.get_signless(8), 1000),
        lambda: ir.IntegerAttr.get(ir.F32Type.get(), 1),
        lambda: ir.FloatAttr.get(ir.IndexType.get(), 1.0),
        lambda: ir.RankedTensorType.get([-1], ir.F32Type.get()),
        lambda: ir.VectorType.get([2], ir.NoneType.get()),
        lambda: ir.MemRefType.get([2], ir.F32Type.get(), layout=ir.UnitAttr.get()),
        lambda: ir.TupleType.get_tuple([ir.F32Type.get(ir.Context())]),
        lambda: ir.AffineMap.get(1, 0, [ir.AffineDimExpr.get(3)]),
        lambda: ir.DenseElementsAttr.get(np.arange(4), shape=[5]),
        lambda: ir.DenseElementsAttr.get(np.arange(2, dtype="i4"), type=ir.IndexType.get()),
    ],
)
def test_bad_parts_raise(build):
    with pytest.raises((ValueError, ir.MLIRError)):
        build()


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ml_dtypes.bfloat16]
)
def test_dense_elements_round_trip(dtype):
    array = (np.arange(12) % 5).reshape(3, 4).astype(dtype)
    for form in (array, array.T, array[:, :0], np.ones_like(array), array[0, 1, ...]):
        back = np.array(ir.DenseElementsAttr.get(form, signless=array.dtype.kind != "u"))
        assert back.dtype == form.dtype and np.array_equal(back, form)


def test_dense_elements_from_other_forms():
    expected = ir.Attribute.parse("dense<[1, 2]> : tensor<2xi32>")
    i32 = expected.type.element_type
    assert ir.DenseElementsAttr.get(np.array([1, 2], ">i4")) == expected
    assert ir.DenseElementsAttr.get([ir.IntegerAttr.get(i32, n) for n in (1, 2)]) == expected
    assert list(expected) == memoryview(expected).tolist() == [1, 2]
    splat = ir.DenseElementsAttr.get_splat(expected.type, ir.IntegerAttr.get(i32, 9))
    assert splat.is_splat and splat.get_splat_value().value == splat.maybe_downcast()[-1] == 9
    bits = ir.DenseElementsAttr.get(np.array([0x3F80], "u2"), type=ir.BF16Type.get())
    assert ir.DenseFPElementsAttr(bits)[0] == 1.0


def test_floats_round_to_infinity_where_there_is_one():
    assert ir.FloatAttr.get(ir.F16Type.get(), -1e9).value == -np.inf
    with pytest.raises(ir.MLIRError, match="does not fit"):
        ir.FloatAttr.get(ir.Float8E4M3FNType.get(), 1e9)


def test_containers():
    array = ir.ArrayAttr.get([ir.UnitAttr.get()]) + [ir.BoolAttr.get(False)]
    assert (len(array), array[-1].value) == (2, False)
    assert ir.DictAttr.get({"k": array})["k"] == array
    assert list(ir.DenseI16ArrayAttr.get([1]) + [-2]) == [1, -2]
    with pytest.raises((OverflowError, ValueError)):
        ir.DenseI8ArrayAttr.get([300])


def test_affine():
    d0, d1, s0 = ir.AffineDimExpr.get(0), ir.AffineDimExpr.get(1), ir.AffineSymbolExpr.get(0)
    expr = (d0 * 2 + s0 - 1) % 4
    assert str(expr) == "(d0 * 2 + s0 - 1) mod 4" and expr.rhs.value == 4
    swap = ir.AffineMap.get_permutation([1, 0])
    assert swap.is_permutation and list(swap.results) == [d1, d0]
    assert str(swap.get_minor_submap(1)) == "(d0, d1) -> (d0)"
    assert d0.compose(swap) == d1 == d0.shift_dims(1, 1)
    positive = ir.IntegerSet.get(1, 0, [d0], [False])
    assert str(positive.get_replaced([s0], [], 0, 1)) == "()[s0] : (s0 >= 0)"


def test_integers_read_back_at_every_width():
    with ir.Context():
        for name, value in [
            ("i1", -1),
            ("i7", -64),
            ("ui7", 127),
            ("i64", -(2**63)),
            ("ui64", 2**64 - 1),
            ("index", -5),
            ("i65", 2**63),
            ("i0", 0),
        ]:
            attribute = ir.IntegerAttr.get(ir.Type.parse(name), value)
            assert attribute.value == int(attribute) == value


def test_a_type_caster_applies_to_types_that_are_already_held(run_python):
    script = """
from mlir import ir
with ir.Context():
    held = ir.F32Type.get()
    ir.register_type_caster(held.typeid, replace=True)(str)
    print(repr(ir.F32Type.get()))
"""
    assert run_python(script) == "'f32'\n"


def test_a_library_may_register_a_builder_that_upstream_lacks():
    builder = ir.AttrBuilder.get("DeviceMappingArrayAttr")
    ir.register_attribute_builder("DeviceMappingArrayAttr")(builder)
    with pytest.raises(RuntimeError, match="already registered"):
        ir.register_attribute_builder("DeviceMappingArrayAttr")(builder)
