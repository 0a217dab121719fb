"""Converts between NumPy arrays and memref descriptors, without copying."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._dtypes import element_name, numpy_dtype
from ._owners import keep_alive, owners

__all__ = [
    "BF16",
    "C64",
    "C128",
    "F8E3M4",
    "F8E4M3",
    "F8E5M2",
    "F16",
    "UnrankedMemRefDescriptor",
    "as_ctype",
    "get_ranked_memref_descriptor",
    "get_unranked_memref_descriptor",
    "make_nd_memref_descriptor",
    "make_zero_d_memref_descriptor",
    "move_aligned_ptr_by_offset",
    "ranked_memref_to_numpy",
    "to_numpy",
    "unranked_memref_to_numpy",
]


class C128(ctypes.Structure):
    """`complex<f64>`."""

    _fields_ = [("real", ctypes.c_double), ("imag", ctypes.c_double)]


class C64(ctypes.Structure):
    """`complex<f32>`."""

    _fields_ = [("real", ctypes.c_float), ("imag", ctypes.c_float)]


class F16(ctypes.Structure):
    """The bits of an `f16`."""

    _fields_ = [("f16", ctypes.c_int16)]


class BF16(ctypes.Structure):
    """The bits of a `bf16`."""

    _fields_ = [("bf16", ctypes.c_int16)]


class F8E5M2(ctypes.Structure):
    """The bits of an `f8E5M2`."""

    _fields_ = [("f8E5M2", ctypes.c_int8)]


class F8E4M3(ctypes.Structure):
    """The bits of an `f8E4M3`."""

    _fields_ = [("f8E4M3", ctypes.c_int8)]


class F8E3M4(ctypes.Structure):
    """The bits of an `f8E3M4`."""

    _fields_ = [("f8E3M4", ctypes.c_int8)]


class UnrankedMemRefDescriptor(ctypes.Structure):
    """A rank, and the address of a descriptor of that rank."""

    _fields_ = [("rank", ctypes.c_longlong), ("descriptor", ctypes.c_void_p)]


def _bits_of(element: str) -> type[ctypes.Structure]:
    fields = [(element, ctypes.c_int8)]
    return type(element.capitalize(), (ctypes.Structure,), {"_fields_": fields})


# The element types that ctypes lacks, by MLIR's name.
_STRUCTURES: dict[str, type[ctypes.Structure]] = {
    "complex<f64>": C128,
    "complex<f32>": C64,
    "f16": F16,
    "bf16": BF16,
    "f8E5M2": F8E5M2,
    "f8E4M3": F8E4M3,
    "f8E3M4": F8E3M4,
    **{name: _bits_of(name) for name in ("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E8M0FNU")},
}


def as_ctype(dtp: DTypeLike) -> Any:
    """The ctypes type that stands for one element of a NumPy dtype."""
    dtype: Any = np.dtype(dtp)
    if not dtype.isnative:
        raise ValueError(f"a memref cannot hold byte-swapped elements, as {dtype.str} has")
    if structure := _STRUCTURES.get(element_name(dtype) or ""):
        return structure
    if dtype.hasobject:
        raise TypeError("a memref cannot hold Python objects")
    return np.ctypeslib.as_ctypes_type(dtype)


def element_dtype(ctype: Any) -> np.dtype[Any]:
    """The inverse of `as_ctype`."""
    for name, structure in _STRUCTURES.items():
        if ctype is structure:
            return numpy_dtype(name)
    dtype: np.dtype[Any] = np.dtype(ctype)
    return dtype


def to_numpy(array: NDArray[Any]) -> NDArray[Any]:
    """View an array of this module's structures, such as `C64` or `F16`, as their own dtype."""
    if array.dtype.names:
        for structure in _STRUCTURES.values():
            if array.dtype == np.dtype(structure):
                return array.view(element_dtype(structure))
    return array


@functools.cache
def make_nd_memref_descriptor(rank: int, dtype: Any) -> Any:
    """The structure for a memref of that rank, whose elements have the ctypes type `dtype`."""
    if rank < 0:
        raise ValueError(f"a memref cannot have rank {rank}")
    fields = [
        ("allocated", ctypes.c_longlong),
        ("aligned", ctypes.POINTER(dtype)),
        ("offset", ctypes.c_longlong),
    ]
    if rank:
        fields += [("shape", ctypes.c_longlong * rank), ("strides", ctypes.c_longlong * rank)]
    return type("MemRefDescriptor", (ctypes.Structure,), {"_fields_": fields})


def make_zero_d_memref_descriptor(dtype: Any) -> Any:
    """The structure for a memref of rank 0."""
    return make_nd_memref_descriptor(0, dtype)


def get_ranked_memref_descriptor(nparray: NDArray[Any]) -> Any:
    """A descriptor of the array's own memory, which keeps the array alive."""
    if not isinstance(nparray, np.ndarray):
        raise TypeError(f"expected a NumPy array, got {type(nparray).__name__}")
    element = as_ctype(nparray.dtype)
    steps = [
        stride for stride, size in zip(nparray.strides, nparray.shape, strict=True) if size > 1
    ]
    if not nparray.flags.aligned or any(stride % nparray.itemsize for stride in steps):
        raise ValueError("a memref cannot describe an array whose elements are not aligned")
    descriptor = make_nd_memref_descriptor(nparray.ndim, element)()
    descriptor.allocated = nparray.ctypes.data
    descriptor.aligned = ctypes.cast(nparray.ctypes.data, ctypes.POINTER(element))
    if nparray.ndim:
        descriptor.shape[:] = nparray.shape
        descriptor.strides[:] = [stride // nparray.itemsize for stride in nparray.strides]
    keep_alive(descriptor, [nparray])
    return descriptor


def get_unranked_memref_descriptor(nparray: NDArray[Any]) -> UnrankedMemRefDescriptor:
    """As `get_ranked_memref_descriptor`, for a `memref<*x...>`."""
    ranked = get_ranked_memref_descriptor(nparray)
    descriptor = UnrankedMemRefDescriptor(nparray.ndim, ctypes.addressof(ranked))
    keep_alive(descriptor, [ranked, nparray])
    return descriptor


def move_aligned_ptr_by_offset(aligned_ptr: Any, offset: int) -> Any:
    """A pointer of the same type, `offset` elements further on."""
    start = ctypes.cast(aligned_ptr, ctypes.c_void_p).value or 0
    return ctypes.cast(start + offset * ctypes.sizeof(aligned_ptr._type_), type(aligned_ptr))


class _Memory:
    """The base of an array over a memref. It holds whatever is known to own the memory."""

    def __init__(self, descriptor: Any, itemsize: int, held: list[object]) -> None:
        shape = tuple(getattr(descriptor, "shape", ()))
        start = ctypes.cast(descriptor.aligned, ctypes.c_void_p).value
        if not start:
            raise ValueError("the memref descriptor has not been filled in: its pointer is null")
        self.held = held
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"|V{itemsize}",
            "data": (start + descriptor.offset * itemsize, False),
            "shape": shape,
            "strides": tuple(step * itemsize for step in getattr(descriptor, "strides", ())),
        }


def view_of(descriptor: Any, held: list[object]) -> NDArray[Any]:
    """An array over a ranked descriptor's memory, which keeps `held` alive.

    It is read-only if it lies in one of those that is.
    """
    dtype = element_dtype(descriptor.aligned._type_)
    shape = tuple(getattr(descriptor, "shape", ()))
    if 0 in shape:
        return np.empty(shape, dtype)
    array = np.asarray(_Memory(descriptor, dtype.itemsize, held)).view(dtype)
    frozen = [one for one in held if isinstance(one, np.ndarray) and not one.flags.writeable]
    if any(np.may_share_memory(owner, array) for owner in frozen):
        array.flags.writeable = False
    return array


def ranked_memref_to_numpy(ranked_memref: Any) -> NDArray[Any]:
    """An array over the memory of the descriptor that `ranked_memref` points to."""
    return view_of(ranked_memref[0], owners(ranked_memref))


def unranked_memref_to_numpy(unranked_memref: Any, np_dtype: DTypeLike) -> NDArray[Any]:
    """An array over the memory of the unranked descriptor that `unranked_memref` points to."""
    unranked = unranked_memref[0]
    if not unranked.descriptor:
        raise ValueError("the memref descriptor has not been filled in: its pointer is null")
    ranked = make_nd_memref_descriptor(unranked.rank, as_ctype(np_dtype))
    return view_of(ranked.from_address(unranked.descriptor), owners(unranked_memref))
