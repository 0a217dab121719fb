"""What the builders of structured ops share."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import _native, ir
from .. import _linalg_enum_gen  # noqa: F401 (it registers the builders of the enums)
from .. import _linalg_ops_gen as _gen
from .._ods_common import (
    Ip,
    Loc,
    Results,
    ValueLike,
    Values,
    add_block,
    get_default_loc_context,
    get_op_result_or_op_results,
    value_list,
)


@ir.register_attribute_builder("IteratorTypeArrayAttr")
def _iterator_types(kinds: Sequence[Any], context: ir.Context | None) -> ir.Attribute:
    one = ir.AttrBuilder.get("IteratorTypeEnum")
    items = [kind if isinstance(kind, ir.Attribute) else one(kind, context) for kind in kinds]
    return ir.ArrayAttr.get(items, context)


def fill_builtin_region(op: ir.Operation | ir.OpView) -> None:
    """Build the body of a named op whose region is still empty."""
    view = op.opview
    if not isinstance(view, (_gen.TransposeOp, _gen.BroadcastOp)) or len(view.regions[0].blocks):
        _native.linalg_fill_region(op)
        return
    elements = [element_type(operand) for operand in view.operands]
    body = add_block(view, elements)
    _gen.YieldOp([body.arguments[0]], loc=view.location, ip=ir.InsertionPoint(body))


def element_type(value: ir.Value) -> ir.Type:
    return value.type.element_type if isinstance(value.type, ir.ShapedType) else value.type


def tensor_types(outputs: Sequence[ir.Value]) -> list[ir.Type]:
    return [value.type for value in outputs if isinstance(value.type, ir.RankedTensorType)]


def filled(op: ir.OpView) -> ir.OpView:
    try:
        fill_builtin_region(op)
    except Exception:
        op.erase()
        raise
    return op


def _generalized(op: ir.OpView) -> ir.OpView:
    """Replaces a new named op by the `linalg.generic` that does the same."""
    maps: Any = _native.linalg_indexing_maps(op)
    written = maps[len(maps) - 1].value
    loops = [ir.AffineDimExpr.get(dim, op.context) for dim in range(written.n_dims)]
    kinds = ["parallel" if loop in written.results else "reduction" for loop in loops]
    *inputs, output = op.operands
    place = {"loc": op.location, "ip": op.attached and ir.InsertionPoint(op)}
    generic = _gen.GenericOp(op.results.types, inputs, [output], maps, kinds, **place)
    op.regions[0].blocks[0].append_to(generic.regions[0])
    op.erase()
    return generic


def named_builder(op_class: Callable[..., ir.OpView], **defaults: Any) -> Callable[..., Results]:
    def build(
        *ins: ValueLike, outs: Values, loc: Loc = None, ip: Ip = None, **attributes: Any
    ) -> Results:
        attributes = defaults | attributes
        outputs, as_generic = value_list(outs), attributes.pop("emit_generic", False)
        for name in ("strides", "dilations"):
            if isinstance(given := attributes.get(name), (list, tuple)):
                to_attribute = ir.AttrBuilder.get("I64ElementsAttr")
                attributes[name] = to_attribute(given, get_default_loc_context(loc))
        op = op_class(tensor_types(outputs), value_list(ins), outputs, **attributes, loc=loc, ip=ip)
        filled(op)
        return get_op_result_or_op_results(_generalized(op) if as_generic else op)

    build.__doc__ = op_class.__doc__
    return build
