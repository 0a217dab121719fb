"""`Type`, and a class for each builtin type."""

from typing import ClassVar, Self

from .. import _native
from .._native import TypeID, Uniqued, make
from .concrete import Concrete
from .context import Context
from .descriptors import Enum, native_constructor


class Type(Uniqued):
    """A type. Every function that returns one returns its most specific class."""

    __slots__ = ()

    def __init__(self, cast_from_type: "Type") -> None:
        if not isinstance(cast_from_type, Type):
            raise TypeError(f"expected a Type, got {type(cast_from_type).__name__}")
        super().__init__(cast_from_type)

    @staticmethod
    def parse(asm: str, context: Context | None = None) -> "Type":
        return make("parse_type", context, asm)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "Type":
        return _native.from_capsule("Type", capsule)

    @property
    def typeid(self) -> TypeID:
        return self._typeid()

    def maybe_downcast(self) -> "Type":
        return self._downcast()


class ConcreteType(Concrete, Type):
    __slots__ = ()
    type_name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls._bind(name)
        if name is not None and "." in name:
            cls.type_name = name

    def __init__(self, cast_from_type: Type) -> None:
        self._cast("type", cast_from_type)

    @classmethod
    def _parse(cls, text: str, context: Context | None) -> Self:
        """A dialect's types are made from text, since its parser checks their parameters."""
        return cls(Type.parse(text, context))


class _Mnemonic(ConcreteType):
    """A dialect's type that is written as its name alone."""

    __slots__ = ()

    @classmethod
    def get(cls, context: Context | None = None) -> Self:
        return cls._parse(f"!{cls.type_name}", context)


class IntegerType(ConcreteType, name="builtin.integer"):
    __slots__ = ()

    class Signedness(Enum):
        SIGNLESS = 0
        SIGNED = 1
        UNSIGNED = 2

    SIGNLESS, SIGNED, UNSIGNED = Signedness.SIGNLESS, Signedness.SIGNED, Signedness.UNSIGNED

    @staticmethod
    def get(
        width: int, signedness: Signedness = Signedness.SIGNLESS, context: Context | None = None
    ) -> "IntegerType":
        return make("integer_type", context, width, IntegerType.Signedness(signedness).value)

    get_signless = native_constructor(_native.signless_type)

    @staticmethod
    def get_signed(width: int, context: Context | None = None) -> "IntegerType":
        return make("integer_type", context, width, 1)

    @staticmethod
    def get_unsigned(width: int, context: Context | None = None) -> "IntegerType":
        return make("integer_type", context, width, 2)

    @property
    def width(self) -> int:
        return self._part(0)

    @property
    def signedness(self) -> Signedness:
        return IntegerType.Signedness(self._part(1))

    @property
    def is_signless(self) -> bool:
        return self._part(1) == 0

    @property
    def is_signed(self) -> bool:
        return self._part(1) == 1

    @property
    def is_unsigned(self) -> bool:
        return self._part(1) == 2


class _Singleton(ConcreteType):
    """A type without parameters."""

    __slots__ = ()

    @classmethod
    def get(cls, context: Context | None = None) -> Self:
        return make(cls._kind, context)


class IndexType(ConcreteType, name="builtin.index"):
    __slots__ = ()

    get = native_constructor(_native.index_type)


class NoneType(_Singleton, name="builtin.none"):
    __slots__ = ()


class FloatType(ConcreteType, name="float"):
    __slots__ = ()

    @property
    def width(self) -> int:
        return self._part(0)


class BF16Type(FloatType, _Singleton, name="builtin.bf16"):
    __slots__ = ()


class F16Type(FloatType, _Singleton, name="builtin.f16"):
    __slots__ = ()


class F32Type(FloatType, name="builtin.f32"):
    __slots__ = ()

    get = native_constructor(_native.f32_type)


class F64Type(FloatType, name="builtin.f64"):
    __slots__ = ()

    get = native_constructor(_native.f64_type)


class FloatTF32Type(FloatType, _Singleton, name="builtin.tf32"):
    __slots__ = ()


class Float4E2M1FNType(FloatType, _Singleton, name="builtin.f4E2M1FN"):
    __slots__ = ()


class Float6E2M3FNType(FloatType, _Singleton, name="builtin.f6E2M3FN"):
    __slots__ = ()


class Float6E3M2FNType(FloatType, _Singleton, name="builtin.f6E3M2FN"):
    __slots__ = ()


class Float8E3M4Type(FloatType, _Singleton, name="builtin.f8E3M4"):
    __slots__ = ()


class Float8E4M3Type(FloatType, _Singleton, name="builtin.f8E4M3"):
    __slots__ = ()


class Float8E4M3B11FNUZType(FloatType, _Singleton, name="builtin.f8E4M3B11FNUZ"):
    __slots__ = ()


class Float8E4M3FNType(FloatType, _Singleton, name="builtin.f8E4M3FN"):
    __slots__ = ()


class Float8E4M3FNUZType(FloatType, _Singleton, name="builtin.f8E4M3FNUZ"):
    __slots__ = ()


class Float8E5M2Type(FloatType, _Singleton, name="builtin.f8E5M2"):
    __slots__ = ()


class Float8E5M2FNUZType(FloatType, _Singleton, name="builtin.f8E5M2FNUZ"):
    __slots__ = ()


class Float8E8M0FNUType(FloatType, _Singleton, name="builtin.f8E8M0FNU"):
    __slots__ = ()


class ComplexType(ConcreteType, name="builtin.complex"):
    __slots__ = ()

    @staticmethod
    def get(element_type: Type, /) -> "ComplexType":
        return make("complex_type", element_type, element_type)

    @property
    def element_type(self) -> Type:
        return self._part(0)


class TupleType(ConcreteType, name="builtin.tuple"):
    __slots__ = ()

    get_tuple = native_constructor(_native.tuple_type)

    def get_type(self, pos: int) -> Type:
        return self._part(0)[pos]

    @property
    def num_types(self) -> int:
        return len(self._part(0))


class FunctionType(ConcreteType, name="builtin.function"):
    __slots__ = ()

    get = native_constructor(_native.function_type)

    @property
    def inputs(self) -> list[Type]:
        return self._part(0)

    @property
    def results(self) -> list[Type]:
        return self._part(1)


class OpaqueType(ConcreteType, name="builtin.opaque"):
    __slots__ = ()

    @staticmethod
    def get(dialect_namespace: str, buffer: str, context: Context | None = None) -> "OpaqueType":
        return make("opaque_type", context, dialect_namespace, buffer)

    @property
    def dialect_namespace(self) -> str:
        return self._part(0)

    @property
    def data(self) -> str:
        return self._part(1)
