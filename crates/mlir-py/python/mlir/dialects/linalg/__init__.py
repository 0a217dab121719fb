"""The `linalg` dialect. Its builder functions fill in the regions of the ops they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import _native, ir
from ...extras.meta import region_op
from .. import _linalg_ops_gen as _gen
from .._exports import declare_exports
from .._linalg_enum_gen import *
from .._linalg_ops_gen import *
from .._linalg_ops_gen import _Dialect
from .._ods_common import (
    Ints,
    Ip,
    Loc,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_op_result_or_value,
    split_mixed,
    value_list,
)
from . import opdsl as opdsl
from ._structured import element_type, fill_builtin_region, filled, named_builder, tensor_types
from .opdsl import lang as _lang
from .opdsl.lang import *
from .opdsl.ops import core_named_ops as _named_ops
from .opdsl.ops.core_named_ops import *

_Op = ir.Operation | ir.OpView


@_cext.register_operation(_Dialect, replace=True)
class ElementwiseOp(_gen.ElementwiseOp):
    """An elementwise op, whose maps default to the identity."""

    def __init__(
        self,
        result_tensors: Sequence[ir.Type],
        inputs: Values,
        outputs: Values,
        kind: Any,
        *,
        indexing_maps: Sequence[ir.AffineMap | ir.AffineMapAttr] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        ins, outs = value_list(inputs), value_list(outputs)
        if indexing_maps is None:
            shaped = ir.ShapedType(outs[0].type)
            identity = ir.AffineMap.get_identity(shaped.rank, shaped.context)
            indexing_maps = [identity] * (len(ins) + len(outs))
        super().__init__(
            result_tensors, ins, outs, kind, indexing_maps=indexing_maps, loc=loc, ip=ip
        )


class GenericOp_(_gen.GenericOp):
    """A generic op whose result types are inferred, and whose body is made, and left empty."""

    def __init__(
        self,
        inputs: Values,
        outputs: Values,
        indexing_maps: Sequence[ir.AffineMap | ir.AffineMapAttr] | ir.ArrayAttr,
        iterator_types: Sequence[Any] | ir.ArrayAttr,
        *,
        doc: str | None = None,
        library_call: str | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        ins, outs = value_list(inputs), value_list(outputs)
        super().__init__(
            tensor_types(outs),
            ins,
            outs,
            indexing_maps,
            iterator_types,
            doc=doc,
            library_call=library_call,
            loc=loc,
            ip=ip,
        )
        add_block(self, [element_type(value) for value in ins + outs])


ElementwiseOp_ = ElementwiseOp

# Decorators: the function gets one scalar an operand, and returns the scalars to yield.
generic = region_op(GenericOp_, terminator=_gen.YieldOp)
map = region_op(_gen.MapOp, terminator=_gen.YieldOp)
reduce = region_op(_gen.ReduceOp, terminator=_gen.YieldOp)


def _only_output(outs: Values) -> ir.Value:
    outputs = value_list(outs)
    if len(outputs) != 1:
        raise ValueError(f"`outs` must hold one value, not {len(outputs)}")
    return outputs[0]


def transpose(
    input: ValueLike, *, outs: Values, permutation: Ints, loc: Loc = None, ip: Ip = None
) -> ir.OpView:
    init = _only_output(outs)
    return filled(_gen.TransposeOp(tensor_types([init]), input, init, permutation, loc=loc, ip=ip))


def broadcast(
    input: ValueLike, *, outs: Values, dimensions: Ints, loc: Loc = None, ip: Ip = None
) -> ir.OpView:
    init = _only_output(outs)
    return filled(_gen.BroadcastOp(tensor_types([init]), input, init, dimensions, loc=loc, ip=ip))


def pack(
    source: ValueLike,
    dest: ValueLike,
    inner_dims_pos: Ints,
    inner_tiles: Sequence[int | ValueLike],
    *,
    padding_value: ValueLike | None = None,
    outer_dims_perm: Ints | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    dynamic, static = split_mixed(inner_tiles)
    return _gen.PackOp(
        source,
        get_op_result_or_value(dest),
        inner_dims_pos,
        dynamic,
        static,
        padding_value=padding_value,
        outer_dims_perm=outer_dims_perm,
        loc=loc,
        ip=ip,
    ).result


def unpack(
    source: ValueLike,
    dest: ValueLike,
    inner_dims_pos: Ints,
    inner_tiles: Sequence[int | ValueLike],
    *,
    outer_dims_perm: Ints | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    dynamic, static = split_mixed(inner_tiles)
    return _gen.UnPackOp(
        source,
        get_op_result_or_value(dest),
        inner_dims_pos,
        dynamic,
        static,
        outer_dims_perm=outer_dims_perm,
        loc=loc,
        ip=ip,
    ).result


@dataclass(frozen=True, slots=True)
class ContractionDimensions:
    """The loops of a contraction, by role."""

    batch: list[int]
    m: list[int]
    n: list[int]
    k: list[int]


@dataclass(frozen=True, slots=True)
class ConvolutionDimensions:
    """The loops of a convolution by role, and its strides and dilations."""

    batch: list[int]
    output_image: list[int]
    output_channel: list[int]
    filter_loop: list[int]
    input_channel: list[int]
    depth: list[int]
    strides: list[int]
    dilations: list[int]


def isa_contraction_op(op: _Op) -> bool:
    return _native.linalg_is_contraction(op)


def isa_convolution_op(op: _Op) -> bool:
    return _native.linalg_is_convolution(op)


def infer_contraction_dimensions(op: _Op) -> ContractionDimensions | None:
    found = _native.linalg_contraction_dimensions(op)
    return None if found is None else ContractionDimensions(*found)


def infer_contraction_dimensions_from_maps(
    indexing_maps: Sequence[ir.AffineMap],
) -> ContractionDimensions | None:
    if not indexing_maps:
        return None
    found = _native.make("contraction_of_maps", indexing_maps[0], indexing_maps)
    return None if found is None else ContractionDimensions(*found)


def infer_convolution_dimensions(op: _Op) -> ConvolutionDimensions | None:
    found = _native.linalg_convolution_dimensions(op)
    return None if found is None else ConvolutionDimensions(*found)


def get_indexing_maps(op: _Op, /) -> ir.ArrayAttr | None:
    maps = _native.linalg_indexing_maps(op)
    return None if maps is None else ir.ArrayAttr(maps)


elementwise = named_builder(ElementwiseOp)


def index(dim: Any, **options: Any) -> Any:
    """The position along a loop: an expression in OpDSL if `dim` is a `D.name`, or else an op."""
    return _lang.index(dim) if isinstance(dim, _lang.DimDef) else _gen.index(dim, **options)


declare_exports(
    globals(),
    with_ir=True,
    fill_builtin_region=fill_builtin_region,
    region_op=region_op,
    elementwise=elementwise,
    **{name: getattr(_lang, name) for name in _lang.__all__},
    **{name: getattr(_named_ops, name) for name in _named_ops.__all__},
)
