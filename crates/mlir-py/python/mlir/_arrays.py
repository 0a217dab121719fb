"""Kernel arguments that are neither NumPy arrays nor Python numbers."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import numpy_dtype

_DLPACK_CPU = 1
_DLPACK_UINT, _DLPACK_BFLOAT = 1, 4
# Where the element's type code lies in DLPack's managed tensor, by the capsule's name.
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exporter:
    """Passes a DLPack tensor on. NumPy refuses bfloat16, so that goes as its bits."""

    is_bfloat16 = False

    def __init__(self, source: Any) -> None:
        self._source = source

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        name = _capsule_name(capsule)
        if name in _TYPE_CODE_OFFSETS:
            address = _capsule_pointer(capsule, name) + _TYPE_CODE_OFFSETS[name]
            code, bits = element = (ctypes.c_uint8 * 2).from_address(address)
            if (code, bits) == (_DLPACK_BFLOAT, 16):
                element[0], self.is_bfloat16 = _DLPACK_UINT, True
        return capsule


def _from_dlpack(source: Any) -> NDArray[Any]:
    if hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError("the array is not in the CPU's memory; copy it there first")
    exporter = _Exporter(source)
    array = np.from_dlpack(exporter)
    return array.view(numpy_dtype("bf16")) if exporter.is_bfloat16 else array


def _as_array(value: Any) -> NDArray[Any] | None:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, np.generic):
        array = np.asarray(value)
        array.flags.writeable = False
        return array
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError):
        return _from_dlpack(value) if hasattr(value, "__dlpack__") else None


def adapt(value: Any, wants_array: bool) -> Any:
    """A NumPy array over the same memory, or a Python number; `None` if it can be neither."""
    array = _as_array(value)
    if array is None:
        return value.__index__() if hasattr(value, "__index__") else None
    return array if wants_array or array.ndim else array.item()
