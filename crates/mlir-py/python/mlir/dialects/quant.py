"""The `quant` dialect."""

from collections.abc import Sequence
from typing import Any, Self

from .. import ir
from .._ir.types import ConcreteType
from .._native import make
from ._exports import declare_exports
from ._quant_ops_gen import *


def _element(type: ir.Type) -> ir.Type:
    type = type.maybe_downcast()
    return type.element_type if isinstance(type, ir.ShapedType) else type


def _exchange(whole: ir.Type, old: ir.Type | None, new: ir.Type | None) -> ir.Type:
    """A scalar, tensor or vector of `old`, as one of `new`."""
    whole = whole.maybe_downcast()
    if new is not None and _element(whole) == old:
        if whole == old:
            return new
        if isinstance(whole, ir.RankedTensorType):
            return ir.RankedTensorType.get(whole.shape, new)
        if isinstance(whole, ir.UnrankedTensorType):
            return ir.UnrankedTensorType.get(new)
        if isinstance(whole, ir.VectorType):
            return ir.VectorType.get(whole.shape, new, scalable=whole.scalable_dims)
    raise TypeError(f"Invalid cast of {whole}.")


def _quantized_element(type: ir.Type) -> "QuantizedType":
    if not QuantizedType.isinstance(element := _element(type)):
        raise TypeError(f"Invalid cast of {type}, which is not quantized.")
    return QuantizedType(element)


def _stored(flags: int, storage: ir.Type, least: int, greatest: int, expressed: ir.Type) -> str:
    """The start of a type's text. It says "unsigned" in the name of the storage type."""
    name, is_signed = str(ir.Type(storage)), bool(flags & QuantizedType.FLAG_SIGNED)
    if not is_signed and name.startswith("i"):
        name = f"u{name[1:]}"
    if is_signed == name.startswith("u"):
        raise ValueError(f"the flags {flags} do not fit the storage type {storage}")
    return f"{name}<{least:d}:{greatest:d}>:{ir.Type(expressed)}"


def _pairs(scales: Sequence[float], zero_points: Sequence[int]) -> list[str]:
    if len(scales) != len(zero_points):
        raise ValueError("Mismatching number of scales and zero points.")
    return [f"{scale:.17e}:{zero:d}" for scale, zero in zip(scales, zero_points, strict=True)]


def _nested(items: list[str], shape: Sequence[int]) -> str:
    for size in reversed(shape):
        rows = (items[start : start + size] for start in range(0, len(items), size))
        items = ["{" + ", ".join(row) + "}" for row in rows]
    return items[0]


def _field(index: int) -> Any:
    return property(lambda self: make("quantized_parts", self, self)[index])


def _parameter(index: int) -> Any:
    return property(lambda self: self._parameters[index])


class QuantizedType(ConcreteType, name="quantized"):
    """Stored numbers that stand for those of an expressed type."""

    FLAG_SIGNED = 1

    is_signed: bool = _field(0)
    storage_type: ir.Type | None = _field(1)
    expressed_type: ir.Type | None = _field(2)
    storage_type_min: int = _field(3)
    storage_type_max: int = _field(4)
    _parameters: tuple[Any, ...] = _field(5)

    @staticmethod
    def default_minimum_for_integer(is_signed: bool, integral_width: int) -> int:
        return -(1 << integral_width - 1) if is_signed else 0

    @staticmethod
    def default_maximum_for_integer(is_signed: bool, integral_width: int) -> int:
        return (1 << integral_width - bool(is_signed)) - 1

    @property
    def flags(self) -> int:
        return self.FLAG_SIGNED if self.is_signed else 0

    @property
    def storage_type_integral_width(self) -> int:
        if not isinstance(storage := self.storage_type, (ir.IntegerType, ir.FloatType)):
            raise ValueError(f"{self} has no storage type")
        return storage.width

    @property
    def quantized_element_type(self) -> ir.Type:
        return self.maybe_downcast()

    def is_compatible_expressed_type(self, candidate: ir.Type) -> bool:
        return _element(candidate) == self.expressed_type

    def cast_from_storage_type(self, candidate: ir.Type) -> ir.Type:
        return _exchange(candidate, self.storage_type, self)

    def cast_from_expressed_type(self, candidate: ir.Type) -> ir.Type:
        return _exchange(candidate, self.expressed_type, self)

    def cast_expressed_to_storage_type(self, candidate: ir.Type) -> ir.Type:
        return _exchange(candidate, self.expressed_type, self.storage_type)

    @staticmethod
    def cast_to_storage_type(type: ir.Type) -> ir.Type:
        element = _quantized_element(type)
        return _exchange(type, element, element.storage_type)

    @staticmethod
    def cast_to_expressed_type(type: ir.Type) -> ir.Type:
        element = _quantized_element(type)
        return _exchange(type, element, element.expressed_type)


class AnyQuantizedType(QuantizedType, name="quant.any"):
    @classmethod
    def get(
        cls,
        flags: int,
        storage_type: ir.Type,
        expressed_type: ir.Type,
        storage_type_min: int,
        storage_type_max: int,
        context: ir.Context | None = None,
    ) -> Self:
        stored = _stored(flags, storage_type, storage_type_min, storage_type_max, expressed_type)
        return cls._parse(f"!quant.any<{stored}>", context or storage_type.context)


class UniformQuantizedType(QuantizedType, name="quant.uniform"):
    scale: float = _parameter(0)
    zero_point: int = _parameter(1)

    @classmethod
    def get(
        cls,
        flags: int,
        storage_type: ir.Type,
        expressed_type: ir.Type,
        scale: float,
        zero_point: int,
        storage_type_min: int,
        storage_type_max: int,
        context: ir.Context | None = None,
    ) -> Self:
        stored = _stored(flags, storage_type, storage_type_min, storage_type_max, expressed_type)
        (pair,) = _pairs([scale], [zero_point])
        return cls._parse(f"!quant.uniform<{stored}, {pair}>", context or storage_type.context)

    @property
    def is_fixed_point(self) -> bool:
        return self.is_signed and self.zero_point == 0


class UniformQuantizedPerAxisType(QuantizedType, name="quant.uniform_per_axis"):
    scales: list[float] = _parameter(0)
    zero_points: list[int] = _parameter(1)
    quantized_dimension: int = _parameter(2)

    @classmethod
    def get(
        cls,
        flags: int,
        storage_type: ir.Type,
        expressed_type: ir.Type,
        scales: Sequence[float],
        zero_points: Sequence[int],
        quantized_dimension: int,
        storage_type_min: int,
        storage_type_max: int,
        context: ir.Context | None = None,
    ) -> Self:
        stored = _stored(flags, storage_type, storage_type_min, storage_type_max, expressed_type)
        pairs = ", ".join(_pairs(scales, zero_points))
        text = f"!quant.uniform<{stored}:{quantized_dimension:d}, {{{pairs}}}>"
        return cls._parse(text, context or storage_type.context)

    @property
    def is_fixed_point(self) -> bool:
        return self.is_signed and not any(self.zero_points)


class UniformQuantizedSubChannelType(QuantizedType, name="quant.uniform_sub_channel"):
    scales: ir.DenseElementsAttr = _parameter(0)
    zero_points: ir.DenseElementsAttr = _parameter(1)
    quantized_dimensions: list[int] = _parameter(2)
    block_sizes: list[int] = _parameter(3)

    @classmethod
    def get(
        cls,
        flags: int,
        storage_type: ir.Type,
        expressed_type: ir.Type,
        scales: ir.Attribute,
        zero_points: ir.Attribute,
        quantized_dimensions: Sequence[int],
        block_sizes: Sequence[int],
        storage_type_min: int,
        storage_type_max: int,
        context: ir.Context | None = None,
    ) -> Self:
        stored = _stored(flags, storage_type, storage_type_min, storage_type_max, expressed_type)
        shape = ir.ShapedType(scales.type).shape
        if shape != ir.ShapedType(zero_points.type).shape or 0 in shape:
            raise ValueError("scales and zero points need the same shape, which cannot be empty")
        factors, zeros = ir.DenseFPElementsAttr(scales), ir.DenseIntElementsAttr(zero_points)
        indices = range(len(factors))
        pairs = _nested(_pairs([factors[i] for i in indices], [zeros[i] for i in indices]), shape)
        blocks = zip(quantized_dimensions, block_sizes, strict=True)
        sizes = ", ".join(f"{dimension:d}:{size:d}" for dimension, size in blocks)
        text = f"!quant.uniform<{stored}:{{{sizes}}}, {pairs}>"
        return cls._parse(text, context or storage_type.context)


class CalibratedQuantizedType(QuantizedType, name="quant.calibrated"):
    min: float = _parameter(0)
    max: float = _parameter(1)

    @classmethod
    def get(
        cls, expressed_type: ir.Type, min: float, max: float, context: ir.Context | None = None
    ) -> Self:
        text = f"!quant.calibrated<{ir.Type(expressed_type)}<{min:.17e}:{max:.17e}>>"
        return cls._parse(text, context or expressed_type.context)


declare_exports(globals())
