"""The attribute builders for TableGen's common attribute kinds."""

from collections.abc import Callable
from typing import Any

from . import attributes as attrs
from . import dense
from .attributes import Attribute
from .context import Context
from .registry import AttrBuilder, offer_attribute_builder
from .shaped import RankedTensorType
from .types import F32Type, F64Type, IndexType, IntegerType, Type

Builder = Callable[[Any, Context | None], Attribute]
TypeMaker = Callable[[Context | None], Type]


def _register(kinds: str, build: Builder) -> Builder:
    # Generated code passes `context` by keyword, whatever the constructor calls it.
    def builder(x: Any, context: Context | None = None) -> Attribute:
        return x if isinstance(x, Attribute) else build(x, context)

    for kind in kinds.split():
        offer_attribute_builder(kind, builder)
    return builder


def _array_of(item: Builder) -> Builder:
    return lambda x, context: attrs.ArrayAttr.get([item(v, context) for v in x], context)


def _register_with_array(stem: str, build: Builder) -> Builder:
    one = _register(f"{stem}Attr", build)
    _register(f"{stem}ArrayAttr", _array_of(one))
    return one


def _register_numbers(stem: str, element: TypeMaker, number: Callable[..., Attribute]) -> None:
    def elements(x: Any, context: Context | None) -> Attribute:
        import numpy as np

        values, scalar = np.asarray(x), element(context)
        shaped = RankedTensorType.get(values.shape, scalar)
        items = [number(scalar, value) for value in values.ravel().tolist()]
        return dense.DenseElementsAttr.get(items, type=shaped, context=scalar.context)

    _register_with_array(stem, lambda x, context: number(element(context), x))
    _register(f"{stem}ElementsAttr", elements)


def _integer_type(width: int, signedness: IntegerType.Signedness) -> TypeMaker:
    return lambda context: IntegerType.get(width, signedness, context)


def _symbol_ref(x: Any, context: Context | None) -> Attribute:
    return attrs.SymbolRefAttr.get([x] if isinstance(x, str) else x, context)


def register_common_builders() -> None:
    for prefix, signedness in zip(("I", "SI", "UI"), IntegerType.Signedness, strict=True):
        for width in (1, 8, 16, 32, 64):
            element = _integer_type(width, signedness)
            _register_numbers(f"{prefix}{width}", element, attrs.IntegerAttr.get)
    _register_numbers("Index", IndexType.get, attrs.IntegerAttr.get)
    _register_numbers("F32", F32Type.get, attrs.FloatAttr.get)
    _register_numbers("F64", F64Type.get, attrs.FloatAttr.get)

    _register_with_array("Bool", attrs.BoolAttr.get)
    _register_with_array("Str", attrs.StringAttr.get)
    _register_with_array("Type", attrs.TypeAttr.get)
    _register_with_array("SymbolRef", _symbol_ref)
    _register_with_array("FlatSymbolRef", attrs.FlatSymbolRefAttr.get)
    _register_with_array("AffineMap", lambda x, _: attrs.AffineMapAttr.get(x))
    _register("SymbolNameAttr Builtin_StringAttr", attrs.StringAttr.get)
    _register("MemRefTypeAttr", attrs.TypeAttr.get)
    _register("IntegerSetAttr", lambda x, _: attrs.IntegerSetAttr.get(x))
    _register("ArrayAttr DeviceMappingArrayAttr", attrs.ArrayAttr.get)
    _register("DictArrayAttr", _array_of(_register("DictionaryAttr", attrs.DictAttr.get)))
    _register(
        "IndexListArrayAttr I64SmallVectorArrayAttr", _array_of(AttrBuilder.get("I64ArrayAttr"))
    )
    offer_attribute_builder(
        "UnitAttr", lambda x, context: attrs.UnitAttr.get(context) if x else None
    )
    for element_name in ("Bool", "I8", "I16", "I32", "I64", "F32", "F64"):
        name = f"Dense{element_name}ArrayAttr"
        _register(name, getattr(dense, name).get)
