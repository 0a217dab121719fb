"""Ties the Python objects that own a memref's memory to its ctypes descriptor.

Indexing a ctypes pointer or reading a field makes a new Python object over the same memory. The
owners are noted on the original, which ctypes keeps in `_b_base_` and `_objects`.
"""

from collections.abc import Iterator
from typing import Any

_NOTE = "_mlir_owners"


def related(c_object: Any) -> Iterator[Any]:
    """The object, and the ctypes objects that it is part of or points to."""
    seen: set[int] = set()
    pending = [c_object]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, tuple):
            pending += item
        elif type(item).__name__ == "CArgObject":
            pending.append(item._obj)
        elif hasattr(item, "_b_base_"):
            yield item
            pending += (item._b_base_, item._objects)


def keep_alive(c_object: Any, held: list[object]) -> None:
    """Hold these for as long as `c_object` lives, in place of what it held before."""
    setattr(c_object, _NOTE, held)


def owners(c_object: Any) -> list[object]:
    """All that is held now by the object or a related one."""
    return [owner for item in related(c_object) for owner in getattr(item, _NOTE, ())]
