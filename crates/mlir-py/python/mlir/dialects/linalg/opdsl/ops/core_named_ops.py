"""The dialect's named ops. MLIR has their definitions, so these have no `op_def`."""

from .... import _linalg_ops_gen as _gen
from ..._structured import named_builder
from ..lang import TV, S, TypeFn

T1, T2, Batch = TV.T1, TV.T2, S.Batch

# Each is called as `name(*inputs, outs=[...], **attributes)`.
abs = named_builder(_gen.AbsOp)
add = named_builder(_gen.AddOp)
batch_matmul = named_builder(_gen.BatchMatmulOp)
batch_matvec = named_builder(_gen.BatchMatvecOp)
batch_mmt4d = named_builder(_gen.BatchMmt4DOp)
batch_reduce_matmul = named_builder(_gen.BatchReduceMatmulOp)
batch_vecmat = named_builder(_gen.BatchVecmatOp)
ceil = named_builder(_gen.CeilOp)
contract = named_builder(_gen.ContractOp)
conv_1d = named_builder(_gen.Conv1DOp)
conv_1d_ncw_fcw = named_builder(_gen.Conv1DNcwFcwOp)
conv_1d_nwc_wcf = named_builder(_gen.Conv1DNwcWcfOp)
conv_2d = named_builder(_gen.Conv2DOp)
conv_2d_nchw_fchw = named_builder(_gen.Conv2DNchwFchwOp)
conv_2d_nchw_fchw_q = named_builder(_gen.Conv2DNchwFchwQOp)
conv_2d_ngchw_fgchw = named_builder(_gen.Conv2DNgchwFgchwOp)
conv_2d_ngchw_gfchw = named_builder(_gen.Conv2DNgchwGfchwOp)
conv_2d_ngchw_gfchw_q = named_builder(_gen.Conv2DNgchwGfchwQOp)
conv_2d_nhwc_fhwc = named_builder(_gen.Conv2DNhwcFhwcOp)
conv_2d_nhwc_fhwc_q = named_builder(_gen.Conv2DNhwcFhwcQOp)
conv_2d_nhwc_hwcf = named_builder(_gen.Conv2DNhwcHwcfOp)
conv_2d_nhwc_hwcf_q = named_builder(_gen.Conv2DNhwcHwcfQOp)
conv_2d_nhwgc_gfhwc = named_builder(_gen.Conv2DNhwgcGfhwcOp)
conv_2d_nhwgc_gfhwc_q = named_builder(_gen.Conv2DNhwgcGfhwcQOp)
conv_3d = named_builder(_gen.Conv3DOp)
conv_3d_ncdhw_fcdhw = named_builder(_gen.Conv3DNcdhwFcdhwOp)
conv_3d_ndhwc_dhwcf = named_builder(_gen.Conv3DNdhwcDhwcfOp)
conv_3d_ndhwc_dhwcf_q = named_builder(_gen.Conv3DNdhwcDhwcfQOp)
copy = named_builder(_gen.CopyOp, cast=TypeFn.cast_signed)
depthwise_conv_1d_ncw_cw = named_builder(_gen.DepthwiseConv1DNcwCwOp)
depthwise_conv_1d_nwc_wc = named_builder(_gen.DepthwiseConv1DNwcWcOp)
depthwise_conv_1d_nwc_wcm = named_builder(_gen.DepthwiseConv1DNwcWcmOp)
depthwise_conv_2d_nchw_chw = named_builder(_gen.DepthwiseConv2DNchwChwOp)
depthwise_conv_2d_nhwc_hwc = named_builder(_gen.DepthwiseConv2DNhwcHwcOp)
depthwise_conv_2d_nhwc_hwc_q = named_builder(_gen.DepthwiseConv2DNhwcHwcQOp)
depthwise_conv_2d_nhwc_hwcm = named_builder(_gen.DepthwiseConv2DNhwcHwcmOp)
depthwise_conv_2d_nhwc_hwcm_q = named_builder(_gen.DepthwiseConv2DNhwcHwcmQOp)
depthwise_conv_3d_ncdhw_cdhw = named_builder(_gen.DepthwiseConv3DNcdhwCdhwOp)
depthwise_conv_3d_ndhwc_dhwc = named_builder(_gen.DepthwiseConv3DNdhwcDhwcOp)
depthwise_conv_3d_ndhwc_dhwcm = named_builder(_gen.DepthwiseConv3DNdhwcDhwcmOp)
div = named_builder(_gen.DivOp)
div_unsigned = named_builder(_gen.DivUnsignedOp)
dot = named_builder(_gen.DotOp)
erf = named_builder(_gen.ErfOp)
exp = named_builder(_gen.ExpOp)
fill = named_builder(_gen.FillOp)
fill_rng_2d = named_builder(_gen.FillRng2DOp)
floor = named_builder(_gen.FloorOp)
log = named_builder(_gen.LogOp)
matmul = named_builder(_gen.MatmulOp)
matvec = named_builder(_gen.MatvecOp)
max = named_builder(_gen.MaxOp)
min = named_builder(_gen.MinOp)
mmt4d = named_builder(_gen.Mmt4DOp)
mul = named_builder(_gen.MulOp)
negf = named_builder(_gen.NegFOp)
pooling_nchw_max = named_builder(_gen.PoolingNchwMaxOp)
pooling_nchw_sum = named_builder(_gen.PoolingNchwSumOp)
pooling_ncw_max = named_builder(_gen.PoolingNcwMaxOp)
pooling_ncw_sum = named_builder(_gen.PoolingNcwSumOp)
pooling_ndhwc_max = named_builder(_gen.PoolingNdhwcMaxOp)
pooling_ndhwc_min = named_builder(_gen.PoolingNdhwcMinOp)
pooling_ndhwc_sum = named_builder(_gen.PoolingNdhwcSumOp)
pooling_nhwc_max = named_builder(_gen.PoolingNhwcMaxOp)
pooling_nhwc_max_unsigned = named_builder(_gen.PoolingNhwcMaxUnsignedOp)
pooling_nhwc_min = named_builder(_gen.PoolingNhwcMinOp)
pooling_nhwc_min_unsigned = named_builder(_gen.PoolingNhwcMinUnsignedOp)
pooling_nhwc_sum = named_builder(_gen.PoolingNhwcSumOp)
pooling_nwc_max = named_builder(_gen.PoolingNwcMaxOp)
pooling_nwc_max_unsigned = named_builder(_gen.PoolingNwcMaxUnsignedOp)
pooling_nwc_min = named_builder(_gen.PoolingNwcMinOp)
pooling_nwc_min_unsigned = named_builder(_gen.PoolingNwcMinUnsignedOp)
pooling_nwc_sum = named_builder(_gen.PoolingNwcSumOp)
powf = named_builder(_gen.PowFOp)
quantized_batch_matmul = named_builder(_gen.QuantizedBatchMatmulOp)
quantized_matmul = named_builder(_gen.QuantizedMatmulOp)
reciprocal = named_builder(_gen.ReciprocalOp)
round = named_builder(_gen.RoundOp)
rsqrt = named_builder(_gen.RsqrtOp)
select = named_builder(_gen.SelectOp)
sqrt = named_builder(_gen.SqrtOp)
square = named_builder(_gen.SquareOp)
sub = named_builder(_gen.SubOp)
tanh = named_builder(_gen.TanhOp)
vecmat = named_builder(_gen.VecmatOp)


__all__ = [
    "Batch",
    "T1",
    "T2",
    "abs",
    "add",
    "batch_matmul",
    "batch_matvec",
    "batch_mmt4d",
    "batch_reduce_matmul",
    "batch_vecmat",
    "ceil",
    "contract",
    "conv_1d",
    "conv_1d_ncw_fcw",
    "conv_1d_nwc_wcf",
    "conv_2d",
    "conv_2d_nchw_fchw",
    "conv_2d_nchw_fchw_q",
    "conv_2d_ngchw_fgchw",
    "conv_2d_ngchw_gfchw",
    "conv_2d_ngchw_gfchw_q",
    "conv_2d_nhwc_fhwc",
    "conv_2d_nhwc_fhwc_q",
    "conv_2d_nhwc_hwcf",
    "conv_2d_nhwc_hwcf_q",
    "conv_2d_nhwgc_gfhwc",
    "conv_2d_nhwgc_gfhwc_q",
    "conv_3d",
    "conv_3d_ncdhw_fcdhw",
    "conv_3d_ndhwc_dhwcf",
    "conv_3d_ndhwc_dhwcf_q",
    "copy",
    "depthwise_conv_1d_ncw_cw",
    "depthwise_conv_1d_nwc_wc",
    "depthwise_conv_1d_nwc_wcm",
    "depthwise_conv_2d_nchw_chw",
    "depthwise_conv_2d_nhwc_hwc",
    "depthwise_conv_2d_nhwc_hwc_q",
    "depthwise_conv_2d_nhwc_hwcm",
    "depthwise_conv_2d_nhwc_hwcm_q",
    "depthwise_conv_3d_ncdhw_cdhw",
    "depthwise_conv_3d_ndhwc_dhwc",
    "depthwise_conv_3d_ndhwc_dhwcm",
    "div",
    "div_unsigned",
    "dot",
    "erf",
    "exp",
    "fill",
    "fill_rng_2d",
    "floor",
    "log",
    "matmul",
    "matvec",
    "max",
    "min",
    "mmt4d",
    "mul",
    "negf",
    "pooling_nchw_max",
    "pooling_nchw_sum",
    "pooling_ncw_max",
    "pooling_ncw_sum",
    "pooling_ndhwc_max",
    "pooling_ndhwc_min",
    "pooling_ndhwc_sum",
    "pooling_nhwc_max",
    "pooling_nhwc_max_unsigned",
    "pooling_nhwc_min",
    "pooling_nhwc_min_unsigned",
    "pooling_nhwc_sum",
    "pooling_nwc_max",
    "pooling_nwc_max_unsigned",
    "pooling_nwc_min",
    "pooling_nwc_min_unsigned",
    "pooling_nwc_sum",
    "powf",
    "quantized_batch_matmul",
    "quantized_matmul",
    "reciprocal",
    "round",
    "rsqrt",
    "select",
    "sqrt",
    "square",
    "sub",
    "tanh",
    "vecmat",
]
