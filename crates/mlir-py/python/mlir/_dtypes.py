"""NumPy's dtypes beside MLIR's names for element types."""

from typing import Any

import numpy as np

_NUMPY = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_SYNONYMS = {"index": "i64", **{f"si{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}}
# In the order of their codes in DLPack.
EIGHT_BITS = ("E3M4", "E4M3", "E4M3B11FNUZ", "E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU")
_ML_DTYPES = {
    "bf16": "bfloat16",
    "f4E2M1FN": "float4_e2m1fn",
    "f6E2M3FN": "float6_e2m3fn",
    "f6E3M2FN": "float6_e3m2fn",
    **{f"f8{name}": f"float8_{name.lower()}" for name in EIGHT_BITS},
}
_ELEMENTS = {dtype: element for element, dtype in (_NUMPY | _ML_DTYPES).items()}


def element_name(dtype: np.dtype[Any]) -> str | None:
    """MLIR's name for the dtype, where signed integers are signless."""
    return _ELEMENTS.get(dtype.name)


def numpy_dtype(element: str) -> np.dtype[Any]:
    element = _SYNONYMS.get(element, element)
    if element in _NUMPY:
        return np.dtype(_NUMPY[element])
    if element not in _ML_DTYPES:
        raise TypeError(f"NumPy has no dtype for {element}")
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"arrays of {element} need the ml_dtypes package") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[element]))
    return dtype
