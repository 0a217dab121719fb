"""Checks ctypes arguments and callbacks against the types of lowered functions."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from .. import _native
from .._dtypes import numpy_dtype
from ._owners import keep_alive, owners, related
from .np_to_memref import element_dtype, view_of

Leaves: TypeAlias = Sequence[tuple[str, int]]
# A lowered type's text, its size, and the kind and size of each number or pointer in it.
Lowered: TypeAlias = tuple[str, int, Leaves]

_Pointer: Any = ctypes._Pointer
_CFuncPtr: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_ByRef = type(ctypes.byref(ctypes.c_int()))
_SIMPLE_KINDS = dict.fromkeys("fdg", "float") | dict.fromkeys("PzZO", "pointer")
# Past this, an array's items cannot all be fields of a lowered type.
_MOST_LEAVES = 4096


@functools.lru_cache(maxsize=1024)
def _leaves(ctype: Any) -> Leaves:
    if issubclass(ctype, ctypes.Array):
        return tuple(_leaves(ctype._type_)) * min(ctype._length_, _MOST_LEAVES)
    if issubclass(ctype, ctypes.Structure):
        fields = [f for base in reversed(ctype.__mro__) for f in vars(base).get("_fields_", ())]
        return tuple(leaf for field in fields for leaf in _leaves(field[1]))
    if issubclass(ctype, (_Pointer, _CFuncPtr)):
        return (("pointer", ctypes.sizeof(ctype)),)
    return ((_SIMPLE_KINDS.get(getattr(ctype, "_type_", ""), "int"), ctypes.sizeof(ctype)),)


def _leaf_fits(given: tuple[str, int], wanted: tuple[str, int]) -> bool:
    if wanted[0] == "bool":
        return given[0] == "int"
    # ctypes has no half floats, and programs keep addresses in integers.
    return given[1] == wanted[1] and given[0] in (wanted[0], "int" if wanted[0] != "float" else "")


def _fits(ctype: Any, wanted: Lowered) -> bool:
    _, size, leaves = wanted
    if ctypes.sizeof(ctype) < size:
        return False
    if any(kind == "other" or width > 8 for kind, width in leaves):
        return True
    given = _leaves(ctype)
    # An array may hold more than is read. A structure that does is some other structure.
    if not issubclass(ctype, ctypes.Array) and len(given) != len(leaves):
        return False
    return all(map(_leaf_fits, given, leaves))


def _is_descriptor(ctype: Any) -> bool:
    fields = {field[0]: field[1] for field in getattr(ctype, "_fields_", ())}
    return "offset" in fields and issubclass(fields.get("aligned", int), _Pointer)


def check_callback(
    name: str, callback: Any, parameters: Sequence[Lowered], result: Lowered | None
) -> None:
    # A function of a library that was loaded with ctypes need not say what it takes.
    if callback.argtypes is None:
        return
    wanted = (
        f"({', '.join(text for text, _, _ in parameters)}) -> {result[0] if result else 'void'}"
    )
    given = [ctype.__name__ for ctype in callback.argtypes]
    returns = callback.restype
    if (
        len(given) != len(parameters)
        or not all(map(_fits, callback.argtypes, parameters))
        or (result is not None and not (isinstance(returns, type) and _fits(returns, result)))
    ):
        shown = f"({', '.join(given)}) -> {getattr(returns, '__name__', returns)}"
        raise TypeError(f"@{name} is called as {wanted}, but the callback is {shown}")


def _pointee(argument: Any) -> Any:
    """What an argument points to, or `None` behind a `c_void_p`."""
    if isinstance(argument, (_Pointer, ctypes.c_void_p)) and not argument:
        raise ValueError("the pointer is null")
    if isinstance(argument, _Pointer):
        return argument.contents
    if isinstance(argument, _ByRef):
        return argument._obj  # type: ignore[attr-defined]
    if isinstance(argument, ctypes.Array):
        return argument
    if isinstance(argument, ctypes.c_void_p):
        return None
    raise TypeError(f"expected a ctypes pointer, got {type(argument).__name__}")


def _descriptor(pointer: Any) -> Any:
    """The structure behind the inner pointer of a memref argument, if that has a type."""
    if isinstance(pointer, ctypes.Array):
        pointer = pointer[0]
    return _pointee(pointer) if isinstance(pointer, (_Pointer, ctypes.c_void_p)) else None


class PackedCall:
    """Calls one function's C interface."""

    def __init__(self, name: str, function: _native.Function, inner: _native.Function | None):
        self._name, self._function = name, function
        parameters, result = function.lowered_type()
        self._slots = parameters if result is None else [*parameters, result]
        # A result that is a struct is written through a pointer, which is the first argument.
        self._returned = inner.lowered_type()[1] if inner and result is None else None
        self._first = int(self._returned is not None)
        self._source = function.source_parameters() or []
        self._result_elements = function.source_result_elements() or []

    def __call__(self, engine: object, arguments: Sequence[Any]) -> None:
        if len(arguments) != len(self._slots):
            raise TypeError(
                f"@{self._name} takes {len(self._slots)} pointers, for its arguments and its "
                f"result, but was given {len(arguments)}"
            )
        for index, argument in enumerate(arguments):
            try:
                self._check(index, argument)
            except (TypeError, ValueError) as error:
                raise type(error)(f"argument {index} of @{self._name}: {error}") from None
        addresses = [ctypes.cast(argument, ctypes.c_void_p) for argument in arguments]
        packed = (ctypes.c_void_p * len(addresses))(*addresses)
        self._function.call_packed(ctypes.addressof(packed))
        if self._returned is not None:
            # The result may be a view of a global, or of an argument.
            held = [engine, *(owner for other in arguments[1:] for owner in owners(other))]
            for item in related(arguments[0]):
                if isinstance(item, ctypes.Structure):
                    keep_alive(item, held)

    def _check(self, index: int, argument: Any) -> None:
        value, wanted = _pointee(argument), self._slots[index]
        if value is None:
            return
        if not _fits(type(value), wanted):
            through = (
                "a pointer to a pointer" if wanted[0] == "ptr" else f"a pointer to {wanted[0]}"
            )
            raise TypeError(f"expected {through}, got one to {type(value).__name__}")
        if self._returned is not None and index == 0:
            self._check_result(_descriptor(value), self._returned)
        elif 0 <= (position := index - self._first) < len(self._source):
            text, kind = self._source[position]
            if kind != "scalar" and (descriptor := _descriptor(value)) is not None:
                self._check_memref(position, text, kind, descriptor, owners(argument))

    def _check_result(self, result: Any, wanted: Lowered) -> None:
        if result is None:
            return
        if not _fits(type(result), wanted):
            raise TypeError(f"the result is {wanted[0]}, which a {type(result).__name__} is not")
        if _is_descriptor(type(result)) and len(self._result_elements) == 1:
            given, actual = (
                element_dtype(result.aligned._type_),
                numpy_dtype(*self._result_elements),
            )
            # Programs read the bits of half floats as integers.
            is_bits = given.kind in "iu" and (actual.kind in "iub" or actual.itemsize == 2)
            if given != actual and not (is_bits and given.itemsize == actual.itemsize):
                raise TypeError(
                    f"the result has elements of {actual}, but the descriptor of {given}"
                )

    def _check_memref(
        self, position: int, text: str, kind: str, descriptor: Any, held: list[Any]
    ) -> None:
        is_unranked = len(_leaves(descriptor.__class__)) == 2
        if is_unranked != (kind == "unranked"):
            raise TypeError(f"expected a descriptor for {text}, got {type(descriptor).__name__}")
        if is_unranked:
            # Only a descriptor made from an array knows its element type.
            ranked = [owner for owner in held if _is_descriptor(type(owner))]
            address = getattr(descriptor, "descriptor", None)
            descriptor = next((one for one in ranked if ctypes.addressof(one) == address), None)
        if not _is_descriptor(type(descriptor)):
            return
        self._function.check_array(position, view_of(descriptor, held), descriptor.offset)
