"""The `linalg` dialect. Its builder functions fill in the regions of the ops they make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native, ir
from ..extras.meta import region_op
from . import _linalg_ops_gen as _gen
from ._exports import declare_exports
from ._linalg_enum_gen import *
from ._linalg_ops_gen import *
from ._linalg_ops_gen import _Dialect
from ._ods_common import (
    Ints,
    Ip,
    Loc,
    Results,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_default_loc_context,
    get_op_result_or_op_results,
    get_op_result_or_value,
    split_mixed,
    value_list,
)

_Op = ir.Operation | ir.OpView


@ir.register_attribute_builder("IteratorTypeArrayAttr")
def _iterator_types(kinds: Sequence[Any], context: ir.Context | None) -> ir.Attribute:
    one = ir.AttrBuilder.get("IteratorTypeEnum")
    items = [kind if isinstance(kind, ir.Attribute) else one(kind, context) for kind in kinds]
    return ir.ArrayAttr.get(items, context)


def fill_builtin_region(op: _Op) -> None:
    """Build the body of a named op whose region is still empty."""
    view = op.opview
    if not isinstance(view, (_gen.TransposeOp, _gen.BroadcastOp)) or len(view.regions[0].blocks):
        _native.linalg_fill_region(op)
        return
    elements = [ir.ShapedType(operand.type).element_type for operand in view.operands]
    body = add_block(view, elements)
    _gen.YieldOp([body.arguments[0]], loc=view.location, ip=ir.InsertionPoint(body))


def _tensor_types(outputs: Sequence[ir.Value]) -> list[ir.Type]:
    return [value.type for value in outputs if isinstance(value.type, ir.RankedTensorType)]


def _filled(op: ir.OpView) -> ir.OpView:
    try:
        fill_builtin_region(op)
    except Exception:
        op.erase()
        raise
    return op


def _named(op_class: Callable[..., ir.OpView]) -> Callable[..., Results]:
    def build(
        *ins: ValueLike, outs: Values, loc: Loc = None, ip: Ip = None, **attributes: Any
    ) -> Results:
        outputs = value_list(outs)
        for name in ("strides", "dilations"):
            if isinstance(given := attributes.get(name), (list, tuple)):
                to_attribute = ir.AttrBuilder.get("I64ElementsAttr")
                attributes[name] = to_attribute(given, get_default_loc_context(loc))
        op = op_class(
            _tensor_types(outputs), value_list(ins), outputs, **attributes, loc=loc, ip=ip
        )
        return get_op_result_or_op_results(_filled(op))

    build.__doc__ = op_class.__doc__
    return build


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


def _generic(
    inputs: Values,
    outputs: Values,
    indexing_maps: Sequence[ir.AffineMap | ir.AffineMapAttr] | ir.ArrayAttr,
    iterator_types: Sequence[Any] | ir.ArrayAttr,
    *,
    doc: str | None = None,
    library_call: str | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.OpView:
    ins, outs = value_list(inputs), value_list(outputs)
    op = _gen.GenericOp(
        _tensor_types(outs),
        ins,
        outs,
        indexing_maps,
        iterator_types,
        doc=doc,
        library_call=library_call,
        loc=loc,
        ip=ip,
    )
    types = [value.type for value in ins + outs]
    elements = [t.element_type if isinstance(t, ir.ShapedType) else t for t in types]
    op.regions[0].blocks.append(*elements, arg_locs=[op.location] * len(elements))
    return op


# Decorators: the function gets one scalar an operand, and returns the scalars to yield.
generic = region_op(_generic, terminator=_gen.YieldOp)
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
    return _filled(
        _gen.TransposeOp(_tensor_types([init]), input, init, permutation, loc=loc, ip=ip)
    )


def broadcast(
    input: ValueLike, *, outs: Values, dimensions: Ints, loc: Loc = None, ip: Ip = None
) -> ir.OpView:
    init = _only_output(outs)
    return _filled(_gen.BroadcastOp(_tensor_types([init]), input, init, dimensions, loc=loc, ip=ip))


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


# Each is called as `name(*inputs, outs=[...], **attributes)`.
abs = _named(_gen.AbsOp)
add = _named(_gen.AddOp)
batch_matmul = _named(_gen.BatchMatmulOp)
batch_matvec = _named(_gen.BatchMatvecOp)
batch_mmt4d = _named(_gen.BatchMmt4DOp)
batch_reduce_matmul = _named(_gen.BatchReduceMatmulOp)
batch_vecmat = _named(_gen.BatchVecmatOp)
ceil = _named(_gen.CeilOp)
contract = _named(_gen.ContractOp)
conv_1d = _named(_gen.Conv1DOp)
conv_1d_ncw_fcw = _named(_gen.Conv1DNcwFcwOp)
conv_1d_nwc_wcf = _named(_gen.Conv1DNwcWcfOp)
conv_2d = _named(_gen.Conv2DOp)
conv_2d_nchw_fchw = _named(_gen.Conv2DNchwFchwOp)
conv_2d_nchw_fchw_q = _named(_gen.Conv2DNchwFchwQOp)
conv_2d_ngchw_fgchw = _named(_gen.Conv2DNgchwFgchwOp)
conv_2d_ngchw_gfchw = _named(_gen.Conv2DNgchwGfchwOp)
conv_2d_ngchw_gfchw_q = _named(_gen.Conv2DNgchwGfchwQOp)
conv_2d_nhwc_fhwc = _named(_gen.Conv2DNhwcFhwcOp)
conv_2d_nhwc_fhwc_q = _named(_gen.Conv2DNhwcFhwcQOp)
conv_2d_nhwc_hwcf = _named(_gen.Conv2DNhwcHwcfOp)
conv_2d_nhwc_hwcf_q = _named(_gen.Conv2DNhwcHwcfQOp)
conv_2d_nhwgc_gfhwc = _named(_gen.Conv2DNhwgcGfhwcOp)
conv_2d_nhwgc_gfhwc_q = _named(_gen.Conv2DNhwgcGfhwcQOp)
conv_3d = _named(_gen.Conv3DOp)
conv_3d_ncdhw_fcdhw = _named(_gen.Conv3DNcdhwFcdhwOp)
conv_3d_ndhwc_dhwcf = _named(_gen.Conv3DNdhwcDhwcfOp)
conv_3d_ndhwc_dhwcf_q = _named(_gen.Conv3DNdhwcDhwcfQOp)
copy = _named(_gen.CopyOp)
depthwise_conv_1d_ncw_cw = _named(_gen.DepthwiseConv1DNcwCwOp)
depthwise_conv_1d_nwc_wc = _named(_gen.DepthwiseConv1DNwcWcOp)
depthwise_conv_1d_nwc_wcm = _named(_gen.DepthwiseConv1DNwcWcmOp)
depthwise_conv_2d_nchw_chw = _named(_gen.DepthwiseConv2DNchwChwOp)
depthwise_conv_2d_nhwc_hwc = _named(_gen.DepthwiseConv2DNhwcHwcOp)
depthwise_conv_2d_nhwc_hwc_q = _named(_gen.DepthwiseConv2DNhwcHwcQOp)
depthwise_conv_2d_nhwc_hwcm = _named(_gen.DepthwiseConv2DNhwcHwcmOp)
depthwise_conv_2d_nhwc_hwcm_q = _named(_gen.DepthwiseConv2DNhwcHwcmQOp)
depthwise_conv_3d_ncdhw_cdhw = _named(_gen.DepthwiseConv3DNcdhwCdhwOp)
depthwise_conv_3d_ndhwc_dhwc = _named(_gen.DepthwiseConv3DNdhwcDhwcOp)
depthwise_conv_3d_ndhwc_dhwcm = _named(_gen.DepthwiseConv3DNdhwcDhwcmOp)
div = _named(_gen.DivOp)
div_unsigned = _named(_gen.DivUnsignedOp)
dot = _named(_gen.DotOp)
elementwise = _named(ElementwiseOp)
erf = _named(_gen.ErfOp)
exp = _named(_gen.ExpOp)
fill = _named(_gen.FillOp)
fill_rng_2d = _named(_gen.FillRng2DOp)
floor = _named(_gen.FloorOp)
log = _named(_gen.LogOp)
matmul = _named(_gen.MatmulOp)
matvec = _named(_gen.MatvecOp)
max = _named(_gen.MaxOp)
min = _named(_gen.MinOp)
mmt4d = _named(_gen.Mmt4DOp)
mul = _named(_gen.MulOp)
negf = _named(_gen.NegFOp)
pooling_nchw_max = _named(_gen.PoolingNchwMaxOp)
pooling_nchw_sum = _named(_gen.PoolingNchwSumOp)
pooling_ncw_max = _named(_gen.PoolingNcwMaxOp)
pooling_ncw_sum = _named(_gen.PoolingNcwSumOp)
pooling_ndhwc_max = _named(_gen.PoolingNdhwcMaxOp)
pooling_ndhwc_min = _named(_gen.PoolingNdhwcMinOp)
pooling_ndhwc_sum = _named(_gen.PoolingNdhwcSumOp)
pooling_nhwc_max = _named(_gen.PoolingNhwcMaxOp)
pooling_nhwc_max_unsigned = _named(_gen.PoolingNhwcMaxUnsignedOp)
pooling_nhwc_min = _named(_gen.PoolingNhwcMinOp)
pooling_nhwc_min_unsigned = _named(_gen.PoolingNhwcMinUnsignedOp)
pooling_nhwc_sum = _named(_gen.PoolingNhwcSumOp)
pooling_nwc_max = _named(_gen.PoolingNwcMaxOp)
pooling_nwc_max_unsigned = _named(_gen.PoolingNwcMaxUnsignedOp)
pooling_nwc_min = _named(_gen.PoolingNwcMinOp)
pooling_nwc_min_unsigned = _named(_gen.PoolingNwcMinUnsignedOp)
pooling_nwc_sum = _named(_gen.PoolingNwcSumOp)
powf = _named(_gen.PowFOp)
quantized_batch_matmul = _named(_gen.QuantizedBatchMatmulOp)
quantized_matmul = _named(_gen.QuantizedMatmulOp)
reciprocal = _named(_gen.ReciprocalOp)
round = _named(_gen.RoundOp)
rsqrt = _named(_gen.RsqrtOp)
select = _named(_gen.SelectOp)
sqrt = _named(_gen.SqrtOp)
square = _named(_gen.SquareOp)
sub = _named(_gen.SubOp)
tanh = _named(_gen.TanhOp)
vecmat = _named(_gen.VecmatOp)


declare_exports(globals())
