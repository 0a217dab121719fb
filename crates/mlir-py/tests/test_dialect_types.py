"""The classes of the types and attributes of particular dialects."""

import numpy as np
import pytest

from mlir import ir
from mlir.dialects import amdgpu, gpu, nvgpu, quant, smt
from mlir.dialects.sparse_tensor import EncodingAttr, LevelFormat, LevelProperty

parse = ir.Type.parse
pytestmark = pytest.mark.usefixtures("ctx")


def test_each_type_is_what_its_text_parses_to():
    i8, i32, f32, tile = map(parse, ("i8", "i32", "f32", "memref<8x8xf16, 3>"))
    scales = ir.DenseElementsAttr.get(np.float32([[2, 3], [4, 5]]))
    zeros = ir.DenseElementsAttr.get(np.int8([[1, 0], [-3, 4]]))
    blocks = quant.UniformQuantizedSubChannelType.get(
        1, i8, f32, scales, zeros, [0, 1], [1, 2], -128, 127
    )
    built = {
        "!quant.any<i8<-8:7>:f32>": quant.AnyQuantizedType.get(1, i8, f32, -8, 7),
        "!quant.uniform<u8:f32, 1.0e-5:3>": quant.UniformQuantizedType.get(
            0, i8, f32, 1e-5, 3, 0, 255
        ),
        "!quant.uniform<i8:f32:1, {2.0, 0.1:4}>": quant.UniformQuantizedPerAxisType.get(
            1, i8, f32, [2, 0.1], [0, 4], 1, -128, 127
        ),
        "!quant.uniform<i8:f32:{0:1, 1:2}, {{2.0:1, 3.0}, {4.0:-3, 5.0:4}}>": blocks,
        "!quant.calibrated<f32<-0.5:1.5>>": quant.CalibratedQuantizedType.get(f32, -0.5, 1.5),
        "!smt.bool": smt.bool_t(),
        "!smt.int": smt.IntType.get(),
        "!smt.bv<3>": smt.bv_t(3),
        "!gpu.async.token": gpu.gpu_async_token(),
        "!amdgpu.tdm_descriptor": amdgpu.TDMDescriptorType.get(),
        "!amdgpu.tdm_base<f32>": amdgpu.TDMBaseType.get(f32),
        "!amdgpu.tdm_gather_base<f32, i32>": amdgpu.TDMGatherBaseType.get(f32, i32),
        f"!nvgpu.tensormap.descriptor<tensor = {tile}, swizzle = swizzle_32b, l2promo = none, "
        "oob = nan, interleave = none>": nvgpu.TensorMapDescriptorType.get(tile, 1, 0, 1, 0),
    }
    for text, made in built.items():
        assert (parse(text), type(parse(text)), made.typeid) == (
            made,
            type(made),
            made.static_typeid,
        )
    assert (blocks.scales, blocks.zero_points) == (scales, zeros)
    assert (blocks.quantized_dimensions, blocks.block_sizes) == ([0, 1], [1, 2])


def test_a_quantized_type_reads_its_parts_and_casts():
    q = parse("!quant.uniform<u8<1:200>:f32, 0.5:3>")
    assert (q.flags, q.storage_type_min, q.storage_type_max, q.scale, q.zero_point) == (
        0,
        1,
        200,
        0.5,
        3,
    )
    assert (q.storage_type_integral_width, q.is_fixed_point) == (8, False)
    assert (q.default_minimum_for_integer(True, 8), q.default_maximum_for_integer(True, 8)) == (
        -128,
        127,
    )
    real, stored, quantized = (parse(f"tensor<2x?x{element}>") for element in ("f32", "i8", q))
    assert q.cast_from_expressed_type(real) == q.cast_from_storage_type(stored) == quantized
    assert q.cast_expressed_to_storage_type(real) == q.cast_to_storage_type(quantized) == stored
    assert q.cast_to_expressed_type(quantized) == real and q.is_compatible_expressed_type(real)
    with pytest.raises(TypeError, match="Invalid cast"):
        q.cast_from_storage_type(real)
    calibrated = parse("!quant.calibrated<f32<-0.5:1.5>>")
    assert (calibrated.min, calibrated.max, calibrated.storage_type) == (-0.5, 1.5, None)


def test_bad_parameters_raise():
    i8, f32 = parse("i8"), parse("f32")
    dense = EncodingAttr.build_level_type(LevelFormat.dense)
    for make in (
        lambda: quant.UniformQuantizedType.get(1, i8, f32, 0.5, 0, -999, 127),
        lambda: quant.UniformQuantizedType.get(1, i8, i8, 0.5, 0, -128, 127),
        lambda: quant.UniformQuantizedType.get(1, parse("ui8"), f32, 0.5, 0, 0, 127),
        lambda: quant.UniformQuantizedPerAxisType.get(1, i8, f32, [1.0], [], 0, -128, 127),
        lambda: quant.QuantizedType(f32),
        lambda: smt.bv_t(0),
        lambda: amdgpu.TDMGatherBaseType.get(parse("index"), parse("i32")),
        lambda: nvgpu.TensorMapDescriptorType.get(parse("memref<1xf32>"), 99, 0, 0, 0),
        lambda: gpu.ObjectAttr.get(ir.UnitAttr.get(), 3, b""),
        lambda: EncodingAttr.get([dense], None, None, 3, 0),
        lambda: EncodingAttr.get([7], None, None, 0, 0),
        lambda: EncodingAttr.get([], None, None, 0, 0),
        lambda: EncodingAttr.get([dense], ir.AffineMap.get_identity(2), None, 0, 0),
    ):
        with pytest.raises((ValueError, ir.MLIRError)):
            make()


@pytest.mark.parametrize(
    "fields",
    [
        "map = (i, j) -> (j : dense, i : compressed), posWidth = 8, explicitVal = 1.0 : f32",
        "map = (i, j) -> (i : compressed(nonunique, nonordered), j : singleton(soa))",
        "map = (i, j) -> (i : batch, j : loose_compressed), implicitVal = 0 : i32",
        "map = (i, j) -> (i : dense, j floordiv 4 : dense, j mod 4 : structured[2, 4])",
    ],
)
def test_an_encoding_is_rebuilt_from_its_parts(fields):
    it = ir.Attribute.parse(f"#sparse_tensor.encoding<{{{fields}}}>")
    rest = (it.pos_width, it.crd_width, it.explicit_val, it.implicit_val)
    for inverse in (it.lvl_to_dim, None):
        assert EncodingAttr.get(it.lvl_types, it.dim_to_lvl, inverse, *rest) == it
    if "structured" in fields:
        assert (it.structured_n, it.structured_m) == (2, 4)
        assert it.lvl_types[2] == it.build_level_type(LevelFormat.n_out_of_m, [], 2, 4)
    if "soa" in fields:
        assert it.lvl_types[1] == it.build_level_type(LevelFormat.singleton, [LevelProperty.soa])


def test_a_gpu_object_holds_any_bytes():
    target, options = ir.Attribute.parse("#nvvm.target"), ir.DictAttr.get({"O": ir.UnitAttr.get()})
    for format in gpu.CompilationTarget:
        it = gpu.ObjectAttr.get(target, format, b'a"\xff\0', options)
        parts = (it.target, it.format, it.object, it.properties, it.kernels)
        assert parts == (target, format, b'a"\xff\0', options, None)
