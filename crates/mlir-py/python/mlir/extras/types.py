"""Short names for the builtin types of the current context: `T.f32()`, `T.tensor(2, T.i8())`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import ir

__all__ = [
    "bf16",
    "bool",
    "complex",
    "f16",
    "f32",
    "f4E2M1FN",
    "f64",
    "f6E2M3FN",
    "f6E3M2FN",
    "f8E3M4",
    "f8E4M3",
    "f8E4M3B11FNUZ",
    "f8E4M3FN",
    "f8E4M3FNUZ",
    "f8E5M2",
    "f8E5M2FNUZ",
    "f8E8M0FNU",
    "function",
    "i",
    "i16",
    "i32",
    "i64",
    "i8",
    "index",
    "memref",
    "none",
    "opaque",
    "si",
    "si16",
    "si32",
    "si64",
    "si8",
    "tensor",
    "tf32",
    "tuple",
    "ui",
    "ui16",
    "ui32",
    "ui64",
    "ui8",
    "vector",
]

index = ir.IndexType.get
none = ir.NoneType.get
i = ir.IntegerType.get_signless
i8 = partial(i, 8)
i16 = partial(i, 16)
i32 = partial(i, 32)
i64 = partial(i, 64)
si = ir.IntegerType.get_signed
si8 = partial(si, 8)
si16 = partial(si, 16)
si32 = partial(si, 32)
si64 = partial(si, 64)
ui = ir.IntegerType.get_unsigned
ui8 = partial(ui, 8)
ui16 = partial(ui, 16)
ui32 = partial(ui, 32)
ui64 = partial(ui, 64)
bool = partial(i, 1)
f16 = ir.F16Type.get
f32 = ir.F32Type.get
f64 = ir.F64Type.get
bf16 = ir.BF16Type.get
tf32 = ir.FloatTF32Type.get
f4E2M1FN = ir.Float4E2M1FNType.get
f6E2M3FN = ir.Float6E2M3FNType.get
f6E3M2FN = ir.Float6E3M2FNType.get
f8E3M4 = ir.Float8E3M4Type.get
f8E4M3 = ir.Float8E4M3Type.get
f8E4M3FN = ir.Float8E4M3FNType.get
f8E4M3FNUZ = ir.Float8E4M3FNUZType.get
f8E4M3B11FNUZ = ir.Float8E4M3B11FNUZType.get
f8E5M2 = ir.Float8E5M2Type.get
f8E5M2FNUZ = ir.Float8E5M2FNUZType.get
f8E8M0FNU = ir.Float8E8M0FNUType.get
complex = ir.ComplexType.get
opaque = ir.OpaqueType.get


def _split(shape: Sequence[Any], element_type: ir.Type | None) -> Any:
    """The element type is the keyword argument or the last positional one."""
    sizes = list(shape)
    trailing = sizes.pop() if sizes and isinstance(sizes[-1], ir.Type) else None
    if trailing is not None and element_type is None:
        return sizes, trailing
    if trailing is None and element_type is not None:
        return sizes, element_type
    raise ValueError("give the element type once: last, or as `element_type`")


def vector(
    *shape: int | ir.Type,
    element_type: ir.Type | None = None,
    scalable: Sequence[Any] | None = None,
    scalable_dims: Sequence[int] | None = None,
) -> ir.VectorType:
    sizes, element = _split(shape, element_type)
    return ir.VectorType.get(sizes, element, scalable=scalable, scalable_dims=scalable_dims)


def tensor(
    *shape: int | ir.Type, element_type: ir.Type | None = None, encoding: str | None = None
) -> ir.ShapedType:
    """A ranked tensor, or an unranked one if no size is given."""
    sizes, element = _split(shape, element_type)
    if sizes:
        attribute = None if encoding is None else ir.StringAttr.get(encoding)
        return ir.RankedTensorType.get(sizes, element, attribute)
    if encoding is not None:
        raise ValueError("an unranked tensor has no encoding")
    return ir.UnrankedTensorType.get(element)


def memref(
    *shape: int | ir.Type,
    element_type: ir.Type | None = None,
    memory_space: int | ir.Attribute | None = None,
    layout: ir.Attribute | None = None,
) -> ir.ShapedType:
    """A ranked memref, or an unranked one if no size is given."""
    sizes, element = _split(shape, element_type)
    space = None if memory_space is None else ir.AttrBuilder.get("I64Attr")(memory_space, None)
    if sizes:
        return ir.MemRefType.get(sizes, element, layout, space)
    return ir.UnrankedMemRefType.get(element, space)


def tuple(*elements: ir.Type) -> ir.TupleType:
    return ir.TupleType.get_tuple(elements)


def function(*, inputs: Sequence[ir.Type], results: Sequence[ir.Type]) -> ir.FunctionType:
    return ir.FunctionType.get(inputs, results)
