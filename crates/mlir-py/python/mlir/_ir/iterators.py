"""Upstream has a class of iterator for each kind of list. These all run through a snapshot."""

from itertools import chain
from typing import Any


class _Iterator(chain[Any]):
    __slots__ = ()


class ArrayAttributeIterator(_Iterator): ...


class BlockIterator(_Iterator): ...


class DenseBoolArrayIterator(_Iterator): ...


class DenseF32ArrayIterator(_Iterator): ...


class DenseF64ArrayIterator(_Iterator): ...


class DenseI8ArrayIterator(_Iterator): ...


class DenseI16ArrayIterator(_Iterator): ...


class DenseI32ArrayIterator(_Iterator): ...


class DenseI64ArrayIterator(_Iterator): ...


class OpOperandIterator(_Iterator): ...


class RegionIterator(_Iterator): ...
