"""Floats of 8 bits or fewer, beside ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import mlir.jit
from mlir._dtypes import EIGHT_BITS, numpy_dtype


@pytest.mark.parametrize(
    "name", [*(f"f8{name}" for name in EIGHT_BITS), "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"]
)
def test_rounding_is_that_of_ml_dtypes(name):
    rounded = mlir.jit.compile(f"""func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {{
      %small = arith.truncf %x : tensor<?xf32> to tensor<?x{name}>
      %y = arith.extf %small : tensor<?x{name}> to tensor<?xf32>
      return %y : tensor<?xf32>
    }}""").f
    upper = np.arange(1 << 16, dtype="u4") << 16
    x = np.concatenate([upper, upper + 1, upper - 1]).view("f4")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            rounded(x[~np.isnan(x)]), x[~np.isnan(x)].astype(numpy_dtype(name)).astype("f4")
        )


@pytest.mark.parametrize("name", [f"f8{name}" for name in EIGHT_BITS])
def test_arrays_and_numbers_are_passed(name):
    scale = mlir.jit.compile(f"""
    func.func @f(%x: tensor<?x{name}>, %by: {name}) -> tensor<?x{name}> {{
      %zero = arith.constant 0 : index
      %size = tensor.dim %x, %zero : tensor<?x{name}>
      %all = tensor.splat %by[%size] : tensor<?x{name}>
      %y = arith.mulf %x, %all : tensor<?x{name}>
      return %y : tensor<?x{name}>
    }}""").f
    x = np.arange(256, dtype="u1").view(numpy_dtype(name))
    y = scale(x, 0.5)
    assert y.dtype == x.dtype
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            y.astype("f4"), (x.astype("f4") * 0.5).astype(x.dtype).astype("f4")
        )


def test_another_format_is_refused():
    same = mlir.jit.compile("func.func @f(%x: memref<?xf8E5M2>) { return }").f
    with pytest.raises(TypeError, match="f8E4M3FN"):
        same(np.ones(2, ml_dtypes.float8_e4m3fn))
