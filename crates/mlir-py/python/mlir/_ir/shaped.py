"""Vector, tensor and memref types. A `get_unchecked` checks just as `get` does."""

from collections.abc import Sequence

from .. import _native
from .._native import make
from .affine import AffineMap
from .attributes import Attribute
from .context import Context
from .descriptors import native_constructor, native_property
from .location import Location
from .types import ConcreteType, Type

# The size, stride or offset that is known only at run time.
_DYNAMIC = -(2**63)


class ShapedType(ConcreteType, name="shaped"):
    __slots__ = ()

    element_type = native_property(_native.element_type_of)

    @property
    def has_rank(self) -> bool:
        return self._part(1) is not None

    shape = native_property(_native.shape_of)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def has_static_shape(self) -> bool:
        return self.has_rank and _DYNAMIC not in self.shape

    def get_dim_size(self, dim: int) -> int:
        shape = self.shape
        if not 0 <= dim < len(shape):
            raise IndexError(f"{self} has no dimension {dim}")
        return shape[dim]

    def is_dynamic_dim(self, dim: int) -> bool:
        return self.get_dim_size(dim) == _DYNAMIC

    def is_static_dim(self, dim: int) -> bool:
        return self.get_dim_size(dim) != _DYNAMIC

    @staticmethod
    def is_dynamic_size(dim_size: int) -> bool:
        return dim_size == _DYNAMIC

    @staticmethod
    def is_static_size(dim_size: int) -> bool:
        return dim_size != _DYNAMIC

    @staticmethod
    def get_dynamic_size() -> int:
        return _DYNAMIC

    is_dynamic_stride_or_offset = is_dynamic_size
    is_static_stride_or_offset = is_static_size
    get_dynamic_stride_or_offset = get_dynamic_size


class VectorType(ShapedType, name="builtin.vector"):
    __slots__ = ()

    @staticmethod
    def get(
        shape: Sequence[int],
        element_type: Type,
        *,
        scalable: Sequence[bool] | None = None,
        scalable_dims: Sequence[int] | None = None,
        loc: Location | None = None,
    ) -> "VectorType":
        if scalable is not None and scalable_dims is not None:
            raise ValueError("'scalable' and 'scalable_dims' kwargs are mutually exclusive.")
        if scalable is None:
            chosen = set(scalable_dims or ())
            if not chosen <= set(range(len(shape))):
                raise ValueError("Scalable dimension index out of bounds.")
            scalable = [dim in chosen for dim in range(len(shape))]
        if len(scalable) != len(shape):
            raise ValueError("Expected len(scalable) == len(shape).")
        flags = [bool(flag) for flag in scalable]
        return make("vector_type", element_type, loc, element_type, shape, flags)

    @staticmethod
    def get_unchecked(
        shape: Sequence[int],
        element_type: Type,
        *,
        scalable: Sequence[bool] | None = None,
        scalable_dims: Sequence[int] | None = None,
        context: Context | None = None,
    ) -> "VectorType":
        return VectorType.get(shape, element_type, scalable=scalable, scalable_dims=scalable_dims)

    @property
    def scalable(self) -> bool:
        return any(self.scalable_dims)

    @property
    def scalable_dims(self) -> list[bool]:
        return self._part(2)


class RankedTensorType(ShapedType, name="builtin.tensor"):
    __slots__ = ()

    get = native_constructor(_native.tensor_type)

    @staticmethod
    def get_unchecked(
        shape: Sequence[int],
        element_type: Type,
        encoding: Attribute | None = None,
        context: Context | None = None,
    ) -> "RankedTensorType":
        return RankedTensorType.get(shape, element_type, encoding)

    @property
    def encoding(self) -> Attribute | None:
        return self._part(2)


class UnrankedTensorType(ShapedType, name="builtin.unranked_tensor"):
    __slots__ = ()

    @staticmethod
    def get(element_type: Type, loc: Location | None = None) -> "UnrankedTensorType":
        return make("unranked_tensor_type", element_type, loc, element_type)

    @staticmethod
    def get_unchecked(element_type: Type, context: Context | None = None) -> "UnrankedTensorType":
        return UnrankedTensorType.get(element_type)


class MemRefType(ShapedType, name="builtin.memref"):
    __slots__ = ()

    @staticmethod
    def get(
        shape: Sequence[int],
        element_type: Type,
        layout: Attribute | None = None,
        memory_space: Attribute | None = None,
        loc: Location | None = None,
    ) -> "MemRefType":
        return make("memref_type", element_type, loc, element_type, shape, layout, memory_space)

    @staticmethod
    def get_unchecked(
        shape: Sequence[int],
        element_type: Type,
        layout: Attribute | None = None,
        memory_space: Attribute | None = None,
        context: Context | None = None,
    ) -> "MemRefType":
        return MemRefType.get(shape, element_type, layout, memory_space)

    @property
    def memory_space(self) -> Attribute | None:
        return self._part(2)

    @property
    def layout(self) -> Attribute:
        return self._part(3)

    @property
    def affine_map(self) -> AffineMap:
        return make("memref_map", self.context, self)

    def get_strides_and_offset(self) -> tuple[list[int], int]:
        try:
            return make("memref_strides", self, self)
        except ValueError as error:
            raise RuntimeError(f"Failed to extract strides and offset: {error}") from None


class UnrankedMemRefType(ShapedType, name="builtin.unranked_memref"):
    __slots__ = ()

    @staticmethod
    def get(
        element_type: Type, memory_space: Attribute | None, loc: Location | None = None
    ) -> "UnrankedMemRefType":
        return make("unranked_memref_type", element_type, loc, element_type, memory_space)

    @staticmethod
    def get_unchecked(
        element_type: Type, memory_space: Attribute | None, context: Context | None = None
    ) -> "UnrankedMemRefType":
        return UnrankedMemRefType.get(element_type, memory_space)

    @property
    def memory_space(self) -> Attribute | None:
        return self._part(2)
