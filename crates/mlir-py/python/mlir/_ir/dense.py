"""Dense arrays, dense elements and resources. NumPy is imported only when it is needed."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from .. import _native
from .._native import make
from . import iterators
from .attributes import Attribute, ConcreteAttribute
from .context import Context
from .shaped import RankedTensorType, ShapedType
from .types import ComplexType, F32Type, F64Type, FloatType, IntegerType, Type

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

Number = TypeVar("Number", bool, int, float)


class _DenseArray(ConcreteAttribute, Generic[Number]):
    __slots__ = ("_decoded",)
    _decoded: list[Number]
    _iterator: ClassVar[Any]

    @classmethod
    def get(cls, values: Iterable[Number], context: Context | None = None) -> Self:
        return make(cls._kind, context, values)

    def _numbers(self) -> list[Number]:
        """Decoded once, or a loop over the indices would take quadratic time."""
        if not hasattr(self, "_decoded"):
            self._decoded = self._part(0)
        return self._decoded

    def __len__(self) -> int:
        return len(self._numbers())

    def __getitem__(self, index: int, /) -> Number:
        return self._numbers()[index]

    def __iter__(self) -> Iterator[Number]:
        return self._iterator(self._part(0))

    def __add__(self, extra: Iterable[Number], /) -> Self:
        return make(self._kind, self, [*self, *extra])


class DenseBoolArrayAttr(_DenseArray[bool], name="bool_array"):
    __slots__ = ()
    _iterator = iterators.DenseBoolArrayIterator


class DenseI8ArrayAttr(_DenseArray[int], name="i8_array"):
    __slots__ = ()
    _iterator = iterators.DenseI8ArrayIterator


class DenseI16ArrayAttr(_DenseArray[int], name="i16_array"):
    __slots__ = ()
    _iterator = iterators.DenseI16ArrayIterator


class DenseI32ArrayAttr(_DenseArray[int], name="i32_array"):
    __slots__ = ()
    _iterator = iterators.DenseI32ArrayIterator


class DenseI64ArrayAttr(_DenseArray[int], name="i64_array"):
    __slots__ = ()
    _iterator = iterators.DenseI64ArrayIterator


class DenseF32ArrayAttr(_DenseArray[float], name="f32_array"):
    __slots__ = ()
    _iterator = iterators.DenseF32ArrayIterator


class DenseF64ArrayAttr(_DenseArray[float], name="f64_array"):
    __slots__ = ()
    _iterator = iterators.DenseF64ArrayIterator


def _static_shaped(type: Type) -> ShapedType:
    if not (ShapedType.isinstance(type) and ShapedType(type).has_static_shape):
        raise ValueError(f"Expected a static ShapedType, got {type}")
    return ShapedType(type)


def _stored_size(element: Type) -> int:
    if isinstance(element, ComplexType):
        return 2 * _stored_size(element.element_type)
    return -(-element.width // 8) if isinstance(element, (IntegerType, FloatType)) else 8


def _of_attributes(items: Sequence[Attribute], type: Type | None) -> Any:
    if not items:
        raise ValueError("Attributes list must be non-empty.")
    if not all(isinstance(item, Attribute) for item in items):
        raise TypeError("dense elements are made from a buffer, or from a list of attributes")
    if type is None:
        type = RankedTensorType.get([len(items)], items[0].type)
    return DenseElementsAttr(make("dense_of_attributes", type, _static_shaped(type), items))


def _refuse_times(array: Any) -> None:
    """Their bits mean nothing without their unit."""
    if getattr(getattr(array, "dtype", None), "kind", None) in ("m", "M"):
        raise ValueError(f"elements cannot be made from an array of {array.dtype}")


def _of_buffer(
    buffer: Any,
    signless: bool,
    type: Type | None,
    shape: Sequence[int] | None,
    context: Context | None,
) -> Any:
    np = _numpy()
    is_numpy = isinstance(buffer, (np.ndarray, np.generic))
    array = np.asarray(buffer if is_numpy else memoryview(buffer))
    if array.dtype.hasobject:
        raise ValueError("dense elements cannot be made from an array of Python objects")
    _refuse_times(array)
    if array.dtype.kind == "b":
        # NumPy takes any byte but 0 for true.
        array = array.view("u1") != 0
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    sizes = array.shape if shape is None else shape
    if type is None:
        element = _element_of(array.dtype, bool(signless))(context)
        shaped: ShapedType = RankedTensorType.get(sizes, element)
    else:
        if not ShapedType.isinstance(type):
            type = RankedTensorType.get(sizes, type)
        elif shape is not None:
            raise ValueError("Shape can only be specified explicitly when the type is not shaped.")
        shaped = _static_shaped(type)
        array = _as_stored(array, shaped)
    return _native.dense_elements(shaped, array.tobytes(), context or shaped)


@cache
def _numpy() -> Any:
    import numpy

    return numpy


@cache
def _element_of(dtype: Any, signless: bool) -> Callable[[Context | None], Type]:
    """What makes the dtype's type in a context."""
    from .._dtypes import element_name

    if (name := element_name(dtype)) is None:
        raise ValueError(f"unimplemented array format conversion from format: {dtype}")
    if dtype.kind not in "iu":
        return {"f32": F32Type.get, "f64": F64Type.get}.get(name, partial(Type.parse, name))
    signed = IntegerType.get_signed if dtype.kind == "i" else IntegerType.get_unsigned
    return partial(IntegerType.get_signless if signless else signed, 8 * dtype.itemsize)


def _as_stored(array: Any, shaped: ShapedType) -> Any:
    """Checks that the array's items are the elements, their raw bytes, or their packed bits."""
    count, element = math.prod(shaped.shape), shaped.element_type
    if array.dtype == "uint8" and array.size != count:
        is_packed = str(element) == "i1" and array.size == -(-count // 8)
        return _numpy().unpackbits(array, count=count, bitorder="little") if is_packed else array
    if isinstance(element, ComplexType) and array.dtype.kind != "c" and array.size == 2 * count:
        element = element.element_type
    if array.itemsize != _stored_size(element):
        raise ValueError(f"an array of {array.dtype} cannot be read as elements of {element}")
    return array


class DenseElementsAttr(_native.UniquedBuffer, ConcreteAttribute, name="dense"):
    """Constant elements. `numpy.array(attr)` and `memoryview(attr)` read them."""

    __slots__ = ()

    @staticmethod
    def get(
        array: Any = None,
        signless: Any = True,
        type: Type | None = None,
        shape: Sequence[int] | None = None,
        context: Context | None = None,
        *,
        attrs: Sequence[Attribute] | None = None,
    ) -> "DenseElementsAttr":
        """Copy a buffer, or with `get(attrs, type=None)` gather a list of attributes.

        `type` is the element type or the whole shaped type. A buffer's bits are taken as they
        are, so its items must have the size of that element.
        """
        if attrs is None and type is None and shape is None:
            if (plain := _native.dense_of_plain_array(array, signless, context)) is not None:
                return plain
        if attrs is None and not isinstance(array, (list, tuple)):
            return _of_buffer(array, signless, type, shape, context)
        given = signless if isinstance(signless, Type) else type
        return _of_attributes(array if attrs is None else attrs, given)

    @staticmethod
    def get_splat(shaped_type: Type, element_attr: Attribute) -> "DenseElementsAttr":
        return _of_attributes([element_attr], shaped_type)

    @property
    def is_splat(self) -> bool:
        return self._part(0)

    def get_splat_value(self) -> Attribute:
        if not self.is_splat:
            raise ValueError("get_splat_value called on a non-splat attribute")
        return self._item(0)

    def __len__(self) -> int:
        return self._length()

    def _to_array(self) -> "NDArray[Any]":
        from .._dtypes import numpy_dtype

        np, shaped = _numpy(), ShapedType(self.type)
        dtype = numpy_dtype(str(shaped.element_type))
        stored = np.frombuffer(make("dense_bytes", self, self), dtype)
        if stored.size == 1:
            return np.broadcast_to(stored.reshape(()), shaped.shape)
        return stored.reshape(shaped.shape)

    def __array__(
        self, dtype: "DTypeLike | None" = None, copy: bool | None = None
    ) -> "NDArray[Any]":
        """For the element types, such as bf16, that the buffer protocol cannot name."""
        array = self._to_array()
        return array.astype(dtype or array.dtype, copy=bool(copy))


class DenseIntElementsAttr(DenseElementsAttr, name="dense_int"):
    __slots__ = ()

    def __getitem__(self, index: int, /) -> int:
        return int(self._item(index).value)


class DenseFPElementsAttr(DenseElementsAttr, name="dense_fp"):
    __slots__ = ()

    def __getitem__(self, index: int, /) -> float:
        return self._item(index).value


class DenseResourceElementsAttr(ConcreteAttribute, name="builtin.dense_resource_elements"):
    __slots__ = ()

    @staticmethod
    def get_from_buffer(
        array: Any,
        name: str,
        type: Type,
        alignment: int | None = None,
        is_mutable: bool = False,
        context: Context | None = None,
    ) -> "DenseResourceElementsAttr":
        """Elements that stay in a contiguous buffer, which is held until the context is freed.

        MLIR only ever reads the buffer, whatever `is_mutable` says.
        """
        _refuse_times(array)
        made = _native.dense_resource(array, name, type, alignment, context or type)
        return DenseResourceElementsAttr(made)
