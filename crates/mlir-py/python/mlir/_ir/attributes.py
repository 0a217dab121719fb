"""`Attribute`, and a class for each builtin attribute that is not dense."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, overload

from .. import _native
from .._native import TypeID, Uniqued, make
from .affine import AffineMap, IntegerSet
from .concrete import Concrete
from .context import Context
from .descriptors import native_constructor, native_property
from .iterators import ArrayAttributeIterator
from .types import F32Type, F64Type, Type


class Attribute(Uniqued):
    """An attribute. Every function that returns one returns its most specific class."""

    __slots__ = ()

    def __init__(self, cast_from_type: "Attribute") -> None:
        if not isinstance(cast_from_type, Attribute):
            raise TypeError(f"expected an Attribute, got {type(cast_from_type).__name__}")
        super().__init__(cast_from_type)

    @staticmethod
    def parse(asm: str, context: Context | None = None) -> "Attribute":
        return make("parse_attribute", context, asm)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "Attribute":
        return _native.from_capsule("Attribute", capsule)

    @property
    def type(self) -> Type:
        return make("attribute_type", self, self)

    @property
    def typeid(self) -> TypeID:
        return self._typeid()

    def maybe_downcast(self) -> "Attribute":
        return self._downcast()

    def get_named(self, name: str, /) -> "NamedAttribute":
        return NamedAttribute(name, self)


@dataclass(frozen=True, slots=True, repr=False)
class NamedAttribute:
    name: str
    attr: Attribute

    def __repr__(self) -> str:
        return f"NamedAttribute({self.name}={self.attr})"


class ConcreteAttribute(Concrete, Attribute):
    __slots__ = ()
    attr_name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls._bind(name and f"#{name}")
        if name is not None and "." in name:
            cls.attr_name = name

    def __init__(self, cast_from_attr: Attribute) -> None:
        self._cast("attribute", cast_from_attr)


class UnitAttr(ConcreteAttribute, name="builtin.unit"):
    __slots__ = ()

    get = native_constructor(_native.unit_attribute)


class BoolAttr(ConcreteAttribute, name="bool"):
    __slots__ = ()

    get = native_constructor(_native.bool_attribute)

    @property
    def value(self) -> bool:
        return bool(self._part(0))

    def __bool__(self) -> bool:
        return self.value


class IntegerAttr(ConcreteAttribute, name="builtin.integer"):
    __slots__ = ()

    get = native_constructor(_native.integer_attribute)

    value = native_property(_native.integer_of)

    def __int__(self) -> int:
        return self.value


class FloatAttr(ConcreteAttribute, name="builtin.float"):
    __slots__ = ()

    get = native_constructor(_native.float_attribute)

    @staticmethod
    def get_unchecked(type: Type, value: float, context: Context | None = None) -> "FloatAttr":
        return FloatAttr.get(type, value)

    @staticmethod
    def get_f32(value: float, context: Context | None = None) -> "FloatAttr":
        return FloatAttr.get(F32Type.get(context), value)

    @staticmethod
    def get_f64(value: float, context: Context | None = None) -> "FloatAttr":
        return FloatAttr.get(F64Type.get(context), value)

    @property
    def value(self) -> float:
        return self._part(0)

    def __float__(self) -> float:
        return self._part(0)


class StringAttr(ConcreteAttribute, name="builtin.string"):
    __slots__ = ()

    get = native_constructor(_native.string_attribute)

    @staticmethod
    def get_typed(type: Type, value: str) -> "StringAttr":
        return make("typed_string", type, type, value)

    value = native_property(_native.text_of)

    @property
    def value_bytes(self) -> bytes:
        return self._part(0)


class TypeAttr(ConcreteAttribute, name="builtin.type"):
    __slots__ = ()

    @staticmethod
    def get(value: Type, context: Context | None = None) -> "TypeAttr":
        return make("type", context or value, value)

    @property
    def value(self) -> Type:
        return self._part(0)


class FlatSymbolRefAttr(ConcreteAttribute, name="flat_symbol_ref"):
    __slots__ = ()
    attr_name = "builtin.symbol_ref"

    @staticmethod
    def get(value: str, context: Context | None = None) -> "FlatSymbolRefAttr":
        return make("symbol_ref", context, value, ())

    @property
    def value(self) -> str:
        return self._part(0)[0]


class SymbolRefAttr(ConcreteAttribute, name="builtin.symbol_ref"):
    __slots__ = ()

    @staticmethod
    def get(symbols: Sequence[str], context: Context | None = None) -> "SymbolRefAttr":
        if isinstance(symbols, str):
            raise TypeError("a SymbolRefAttr is made from a list of names")
        if not symbols:
            raise RuntimeError("SymbolRefAttr must be composed of at least one symbol.")
        return SymbolRefAttr(make("symbol_ref", context, symbols[0], symbols[1:]))

    @property
    def value(self) -> list[str]:
        return self._part(0)


class ArrayAttr(ConcreteAttribute, name="builtin.array"):
    __slots__ = ()

    get = native_constructor(_native.array_attribute)

    def __len__(self) -> int:
        return self._length()

    def __getitem__(self, index: int, /) -> Any:
        return self._item(index)

    def __iter__(self) -> Iterator[Any]:
        return ArrayAttributeIterator(self._part(0))

    def __add__(self, extra: Iterable[Attribute], /) -> "ArrayAttr":
        return ArrayAttr.get([*self, *extra], self.context)


class DictAttr(ConcreteAttribute, name="builtin.dictionary"):
    __slots__ = ()

    @staticmethod
    def get(value: Mapping[str, Attribute] = {}, context: Context | None = None) -> "DictAttr":
        return make("dictionary", context, list(value), value.values())

    def __len__(self) -> int:
        return len(self._part(0))

    def __contains__(self, name: str, /) -> bool:
        return name in self._part(0)

    def __iter__(self) -> Iterator[NamedAttribute]:
        return map(NamedAttribute, *self._parts())

    @overload
    def __getitem__(self, key: str, /) -> Any: ...

    @overload
    def __getitem__(self, key: int, /) -> NamedAttribute: ...

    def __getitem__(self, key: str | int, /) -> Any:
        names, values = self._parts()
        if not isinstance(key, str):
            if not 0 <= key < len(names):
                raise IndexError("attempt to access out of bounds attribute")
            return NamedAttribute(names[key], values[key])
        if key not in names:
            raise KeyError("attempt to access a non-existent attribute")
        return values[names.index(key)]


class AffineMapAttr(ConcreteAttribute, name="builtin.affine_map"):
    __slots__ = ()

    @staticmethod
    def get(affine_map: AffineMap) -> "AffineMapAttr":
        return make("affine_map_attribute", affine_map, affine_map)

    @property
    def value(self) -> AffineMap:
        return self._part(0)


class IntegerSetAttr(ConcreteAttribute, name="builtin.integer_set"):
    __slots__ = ()

    @staticmethod
    def get(integer_set: IntegerSet) -> "IntegerSetAttr":
        return make("integer_set_attribute", integer_set, integer_set)

    @property
    def value(self) -> IntegerSet:
        return self._part(0)


class StridedLayoutAttr(ConcreteAttribute, name="builtin.strided_layout"):
    __slots__ = ()

    @staticmethod
    def get(
        offset: int, strides: Sequence[int], context: Context | None = None
    ) -> "StridedLayoutAttr":
        return make("strided_layout", context, offset, strides)

    @staticmethod
    def get_fully_dynamic(rank: int, context: Context | None = None) -> "StridedLayoutAttr":
        dynamic = -(2**63)
        return StridedLayoutAttr.get(dynamic, [dynamic] * rank, context)

    @property
    def offset(self) -> int:
        return self._part(0)

    @property
    def strides(self) -> list[int]:
        return self._part(1)


class OpaqueAttr(ConcreteAttribute, name="builtin.opaque"):
    __slots__ = ()

    @staticmethod
    def get(
        dialect_namespace: str, buffer: Any, type: Type, context: Context | None = None
    ) -> "OpaqueAttr":
        data = memoryview(buffer).tobytes()
        return make("opaque", context or type, dialect_namespace, data, type)

    @property
    def dialect_namespace(self) -> str:
        return self._part(0)

    @property
    def data(self) -> bytes:
        return self._part(1)
