"""The `tune` extension of the transform dialect."""

from collections.abc import Sequence
from typing import Any

from ... import ir
from .. import _transform_tune_extension_ops_gen as _gen
from .._exports import declare_exports
from .._ods_common import (
    VALUE_LIKE,
    IntLike,
    Ip,
    Loc,
    ValueLike,
    _cext,
    add_block,
    get_default_loc_context,
    or_generated,
)
from .._transform_ops_gen import _Dialect
from .._transform_tune_extension_ops_gen import *

_KINDS = {bool: "BoolAttr", int: "I64Attr", float: "F64Attr", str: "StrAttr"}


def _attribute(option: Any, context: ir.Context) -> ir.Attribute:
    if isinstance(option, ir.Attribute):
        return option
    for kind, builder in _KINDS.items():
        if isinstance(option, kind):
            return ir.AttrBuilder.get(builder)(option, context)
    return ir.ArrayAttr.get([_attribute(item, context) for item in option], context)


@_cext.register_operation(_Dialect, replace=True)
class KnobOp(_gen.KnobOp):
    """A parameter to tune. An option is a Python scalar or an attribute."""

    def __init__(
        self,
        result: ir.Type,
        name: str | ir.StringAttr,
        options: Sequence[Any] | ir.Attribute,
        *,
        selected: Any = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        context = get_default_loc_context(loc)
        chosen = None if selected is None else _attribute(selected, context)
        super().__init__(
            result, name, _attribute(options, context), selected=chosen, loc=loc, ip=ip
        )


@_cext.register_operation(_Dialect, replace=True)
class AlternativesOp(_gen.AlternativesOp):
    """A choice among regions, whose blocks are made, and left empty."""

    @or_generated(_gen.AlternativesOp.__init__)
    def __init__(
        self,
        results: Sequence[ir.Type],
        name: str | ir.StringAttr,
        num_alternatives: int,
        *,
        selected_region: IntLike | ValueLike | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        choice: dict[str, Any] = {}
        if isinstance(selected_region, VALUE_LIKE):
            choice["selected_region_param"] = selected_region
        elif selected_region is not None:
            number = ir.AttrBuilder.get("I32Attr")(selected_region, get_default_loc_context(loc))
            choice["selected_region_attr"] = number
        super().__init__(results, name, num_alternatives, **choice, loc=loc, ip=ip)
        for region in range(num_alternatives):
            add_block(self, region=region)


knob = KnobOp
alternatives = AlternativesOp

declare_exports(globals())
