"""Kernel arguments that are neither plain NumPy arrays nor Python numbers."""

import cmath
import ctypes
import decimal
import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import EIGHT_BITS, numpy_dtype

# Plain memory, and what CUDA and ROCm have locked in it.
_DLPACK_HOST_DEVICES = (1, 3, 11)
_DLPACK_UINT = 1
# The types that NumPy refuses, by their code and width.
_DLPACK_FLOATS = {(4, 16): "bf16"} | {
    (7 + at, 8): f"f8{name}" for at, name in enumerate(EIGHT_BITS)
}
_DLPACK_IS_COPIED = 2

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`, and so of a `DLManagedTensor`."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    ]


class _VersionedTensor(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`. Past the deleter, it is for major version 1."""

    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    ]


class _Exporter:
    """Passes a DLPack tensor on. A float that NumPy refuses goes as its bits."""

    element: str | None = None
    is_copy = is_unversioned = False

    def __init__(self, source: Any) -> None:
        self._source = source

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        name = _capsule_name(capsule)
        if name == b"dltensor":
            self.is_unversioned = True
            self._disguise(_Tensor.from_address(_capsule_pointer(capsule, name)))
        elif name == b"dltensor_versioned":
            managed = _VersionedTensor.from_address(_capsule_pointer(capsule, name))
            if managed.version[0] == 1:
                self.is_copy = bool(managed.flags & _DLPACK_IS_COPIED)
                self._disguise(managed.tensor)
        return capsule

    def _disguise(self, tensor: _Tensor) -> None:
        self.element = _DLPACK_FLOATS.get((tensor.code, tensor.bits))
        if self.element:
            tensor.code = _DLPACK_UINT


class _Writable:
    """The base of a writable array over the memory of one that NumPy calls read-only."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _from_dlpack(source: Any, may_be_immutable: bool) -> NDArray[Any]:
    device = source.__dlpack_device__()[0] if hasattr(source, "__dlpack_device__") else 1
    if device not in _DLPACK_HOST_DEVICES:
        raise TypeError("the array is not in the CPU's memory; copy it there first")
    exporter = _Exporter(source)
    array = np.from_dlpack(exporter)
    if exporter.is_copy:
        # What a kernel wrote there would be lost.
        array.flags.writeable = False
    elif exporter.is_unversioned and not may_be_immutable:
        # That protocol has no flag for it, and producers refuse to export what is read-only.
        array = np.asarray(_Writable(array))
    return array.view(numpy_dtype(exporter.element)) if exporter.element else array


def _as_array(value: Any) -> NDArray[Any] | None:
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a kernel would ignore the array's mask; pass its `.data` or `.filled()`")
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, np.generic):
        array = np.asarray(value)
        array.flags.writeable = False
        return array
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError) as error:
        if not hasattr(value, "__dlpack__"):
            return None
        # JAX says that its arrays are immutable only through buffers, which cannot hold bfloat16.
        return _from_dlpack(value, may_be_immutable=not isinstance(error, TypeError))


def _as_float(number: Any) -> float | complex:
    try:
        rounded = complex(number) if isinstance(number, np.complexfloating) else float(number)
        if not cmath.isinf(rounded) or rounded == number:
            return rounded
    except OverflowError:
        pass
    raise ValueError("the number does not fit in a 64-bit float")


def adapt(value: Any, wants_array: bool, wants_float: bool) -> Any:
    """A NumPy array over the same memory, or else the nearest thing to a Python number."""
    array = _as_array(value)
    if array is not None:
        if wants_array or array.ndim:
            return array
        if array.dtype.kind in "mM":
            raise TypeError(f"expected a number, got a {array.dtype}")
        value = array.item()
    elif hasattr(value, "__index__"):
        value = value.__index__()
    is_wide = isinstance(value, (numbers.Real, decimal.Decimal, np.complexfloating))
    return _as_float(value) if wants_float and is_wide else value
