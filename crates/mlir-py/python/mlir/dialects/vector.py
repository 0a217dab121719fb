"""The `vector` dialect."""

from collections.abc import Iterable
from typing import Any

from .. import ir
from .._ir.registry import offer_attribute_builder
from ._exports import declare_exports
from ._vector_enum_gen import *
from ._vector_ops_gen import *


def _iterator_types(kinds: Iterable[Any], context: ir.Context | None) -> ir.Attribute:
    one = ir.AttrBuilder.get("Vector_IteratorTypeEnum")
    items = [kind if isinstance(kind, ir.Attribute) else one(kind, context) for kind in kinds]
    return ir.ArrayAttr.get(items, context)


offer_attribute_builder("Vector_IteratorTypeArrayAttr", _iterator_types)
declare_exports(globals())
