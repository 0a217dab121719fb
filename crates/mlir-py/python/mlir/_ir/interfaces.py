"""The interfaces through which an op infers its result types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import _native
from .._native import Operation, OpView, Region, _OperationBase
from .attributes import Attribute, DictAttr
from .context import Context
from .location import Location
from .types import Type


@dataclass(frozen=True, slots=True)
class ShapedTypeComponents:
    """What is known of a shaped type."""

    shape: list[int] | None
    element_type: Type | None
    attribute: Attribute | None = None

    @staticmethod
    def get(*args: Any, **kwargs: Any) -> "ShapedTypeComponents":
        """`get(element_type)`, or `get(shape, element_type, attribute=None)`."""
        if "shape" in kwargs or (args and not isinstance(args[0], Type)):
            return ShapedTypeComponents(*args, **kwargs)
        return ShapedTypeComponents(None, *args, **kwargs)

    @property
    def has_rank(self) -> bool:
        return self.shape is not None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)


class _Interface:
    """The interface of one op, or of a class of ops."""

    _infers_shapes: ClassVar[bool]

    def __init__(self, object: Any, context: Context | None = None) -> None:
        self._op = object.operation if isinstance(object, _OperationBase) else None
        if self._op is not None:
            self._name, context = self._op.name, self._op.context
        elif hasattr(object, "OPERATION_NAME"):
            self._name = object.OPERATION_NAME
        else:
            raise TypeError("Op interface does not refer to an operation or OpView class")
        self._context = context or Location.unknown().context
        if not _native.implements_inference(self._context, self._name, self._infers_shapes):
            raise ValueError(f"the operation does not implement {type(self).__name__}")

    @property
    def operation(self) -> Operation:
        if self._op is None:
            raise TypeError("Cannot get an operation from a static interface")
        return self._op

    @property
    def opview(self) -> OpView:
        if self._op is None:
            raise TypeError("Cannot get an opview from a static interface")
        return self._op.opview

    def _infer(
        self,
        operands: Sequence[Any] | None,
        attributes: Attribute | None,
        regions: Sequence[Region] | None,
        properties: object,
        loc: Location | None,
    ) -> Any:
        if properties is not None:
            raise ValueError("pass an op's properties among its `attributes`")
        groups = [group for group in operands or () if group is not None]
        values = [v for g in groups for v in (g if isinstance(g, Sequence) else [g])]
        named = {} if attributes is None else {a.name: a.attr for a in DictAttr(attributes)}
        loc = loc or Location.current or Location.unknown(self._context)
        count = len(regions or ())
        try:
            return _native.infer_results(self._name, values, named, count, loc, self._infers_shapes)
        except ValueError as error:
            raise ValueError(f"Failed to infer result types: {error}") from None


class InferTypeOpInterface(_Interface):
    _infers_shapes = False

    def inferReturnTypes(
        self,
        operands: Sequence[Any] | None = None,
        attributes: Attribute | None = None,
        properties: object = None,
        regions: Sequence[Region] | None = None,
        context: Context | None = None,
        loc: Location | None = None,
    ) -> list[Type]:
        return list(map(Type, self._infer(operands, attributes, regions, properties, loc)))


class InferShapedTypeOpInterface(_Interface):
    _infers_shapes = True

    def inferReturnTypeComponents(
        self,
        operands: Sequence[Any] | None = None,
        attributes: Attribute | None = None,
        regions: Sequence[Region] | None = None,
        properties: object = None,
        context: Context | None = None,
        loc: Location | None = None,
    ) -> list[ShapedTypeComponents]:
        found = self._infer(operands, attributes, regions, properties, loc)
        return [ShapedTypeComponents(*parts) for parts in found]
