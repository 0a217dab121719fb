"""Builds the op for a call of a definition."""

from typing import Any, NamedTuple

from ..... import ir
from .... import _linalg_ops_gen as _gen
from ...._ods_common import (
    Ip,
    Loc,
    Results,
    ValueLike,
    Values,
    add_block,
    get_op_result_or_op_results,
    value_list,
)
from ..._structured import element_type, named_builder, tensor_types
from ._body import Body
from .comprehension import OperandKind
from .config import LinalgStructuredOpConfig, OperandDefConfig

__all__ = ["emit_generic_structured_op", "emit_named_structured_op"]


class _Call(NamedTuple):
    all_arg_defs: list[OperandDefConfig]
    in_arg_defs: list[OperandDefConfig]
    out_arg_defs: list[OperandDefConfig]
    outs: list[ir.Value]
    result_types: list[ir.Type]
    type_mapping: dict[str, ir.Type]
    indexing_maps_attr: ir.ArrayAttr
    iterator_types_attr: ir.ArrayAttr
    index_attrs: dict[str, ir.Attribute]
    fn_attr_mapping: dict[str, str]
    block_arg_types: list[ir.Type]


def _bind_types(operands: list[OperandDefConfig], elements: list[ir.Type]) -> dict[str, ir.Type]:
    types = {name: ir.Type.parse(name.lower()) for name in ("I32", "I64", "F32", "F64")}
    for operand, element in zip(operands, elements, strict=True):
        if (bound := types.setdefault(operand.type_var.name, element)) != element:
            raise ValueError(f"{operand.name} holds {element}, but its type variable is {bound}")
    return types


def _choose_function(attribute: OperandDefConfig, given: Any) -> str:
    if given is None:
        return str(attribute.operand_def.default_fn)
    if f"{type(given).__name__}attr".upper() != attribute.kind.name.replace("_", ""):
        raise ValueError(f"{given!r} is not the kind of function that {attribute.name} takes")
    return str(given)


def _loops(
    config: LinalgStructuredOpConfig, operands: list[ir.Value], symbols: dict[ir.AffineExpr, int]
) -> tuple[list[ir.AffineMap], list[str]]:
    """The indexing maps and the iterator types."""
    if not config.iterator_types:
        ranks = [getattr(value.type, "rank", 0) for value in operands]
        maps = [ir.AffineMap.get_minor_identity(ranks[-1], rank and ranks[-1]) for rank in ranks]
        return maps, ["parallel"] * ranks[-1]
    maps = config.indexing_maps
    for symbol, value in symbols.items():
        constant = ir.AffineConstantExpr.get(value)
        maps = [map.replace(symbol, constant, map.n_dims, map.n_symbols) for map in maps]
    return ir.AffineMap.compress_unused_symbols(maps, config.context), config.iterator_types


def prepare_common_structured_op(
    op_config: LinalgStructuredOpConfig, *ins: ValueLike, outs: Values, **attrs: Any
) -> _Call:
    """Checks a call, and works out what a generic and a named op both need."""
    defs, inputs, outputs = op_config.ordered_operands, value_list(ins), value_list(outs)
    in_defs = [one for one in defs if one.operand_def.is_input()]
    out_defs = [one for one in defs if one.kind is OperandKind.OUTPUT_TENSOR]
    if (len(inputs), len(outputs)) != (len(in_defs), len(out_defs)):
        wanted = f"{len(in_defs)} inputs and {len(out_defs)} outputs"
        raise ValueError(f"expected {wanted}, got {len(inputs)} and {len(outputs)}")
    symbols: dict[ir.AffineExpr, int] = {}
    indices, functions = {}, {}
    for one in defs:
        if one.index_attr_map is not None:
            values = list(attrs.get(one.name) or one.operand_def.default_indices or ())
            if len(values) != len(one.index_attr_map.results):
                raise ValueError(f"{one.name} takes {len(one.index_attr_map.results)} integers")
            symbols.update(zip(one.index_attr_map.results, values, strict=True))
            indices[one.name] = ir.AttrBuilder.get("I64ElementsAttr")(values, None)
        elif one.operand_def.is_attribute():
            functions[one.name] = _choose_function(one, attrs.get(one.name))
    elements = [element_type(value) for value in inputs + outputs]
    maps, iterators = _loops(op_config, inputs + outputs, symbols)
    return _Call(
        defs,
        in_defs,
        out_defs,
        outputs,
        tensor_types(outputs),
        _bind_types(in_defs + out_defs, elements),
        ir.AttrBuilder.get("AffineMapArrayAttr")(maps, None),
        ir.AttrBuilder.get("IteratorTypeArrayAttr")(iterators, None),
        indices,
        functions,
        elements,
    )


def _prepare(config: LinalgStructuredOpConfig, ins: Any, outs: Values, attrs: Any) -> _Call:
    call = prepare_common_structured_op(config, *ins, outs=outs, **attrs)
    if unknown := attrs.keys() - call.index_attrs.keys() - call.fn_attr_mapping.keys():
        raise TypeError(f"the op has no attribute {', '.join(sorted(unknown))}")
    return call


def emit_generic_structured_op(
    op_config: LinalgStructuredOpConfig,
    *ins: ValueLike,
    outs: Values,
    loc: Loc = None,
    ip: Ip = None,
    **attrs: Any,
) -> Results:
    call = _prepare(op_config, ins, outs, attrs)
    loops = (call.indexing_maps_attr, call.iterator_types_attr)
    op = _gen.GenericOp(call.result_types, value_list(ins), call.outs, *loops, loc=loc, ip=ip)
    block = add_block(op, call.block_arg_types)
    names = [one.name for one in call.in_arg_defs + call.out_arg_defs]
    body = Body(
        call.type_mapping, dict(zip(names, block.arguments, strict=True)), call.fn_attr_mapping
    )
    try:
        with op.location, ir.InsertionPoint(block):
            values = {one.arg: body.build(one.value) for one in op_config.assignments}
            _gen.YieldOp(
                [values.get(one.name, body.arguments[one.name]) for one in call.out_arg_defs]
            )
    except Exception:
        op.erase()
        raise
    return get_op_result_or_op_results(op)


def emit_named_structured_op(
    op_config: LinalgStructuredOpConfig,
    op_name: str,
    op_class_name: str,
    *ins: ValueLike,
    outs: Values,
    loc: Loc = None,
    ip: Ip = None,
    **attrs: Any,
) -> Results:
    """Builds the dialect's own op of that class, whose body MLIR knows."""
    op_class = getattr(_gen, op_class_name, None)
    if op_class is None or op_class.OPERATION_NAME != f"linalg.{op_name}":
        raise ValueError(f"the dialect has no op linalg.{op_name} of the class {op_class_name}")
    call = _prepare(op_config, ins, outs, attrs)
    attributes = call.index_attrs | call.fn_attr_mapping
    return named_builder(op_class)(*ins, outs=outs, loc=loc, ip=ip, **attributes)
