"""The `memref` dialect."""

from collections.abc import Iterable
from typing import Any

from .. import ir
from . import _memref_ops_gen as _gen
from ._exports import declare_exports
from ._memref_enum_gen import *
from ._memref_ops_gen import *
from ._ods_common import Ip, Loc, constant_int, get_op_result_or_value, split_mixed

_generated_subview = _gen.subview


def _is_constant_int_like(i: object) -> bool:
    return isinstance(i, ir.Value) and constant_int(i) is not None


def _is_static_int_like(i: object) -> bool:
    return ir.ShapedType.is_static_size(i) if isinstance(i, int) else _is_constant_int_like(i)


def _fold(entries: Iterable[Any]) -> list[Any]:
    """Replace the values that come from constants by their integers."""
    return [entry if (known := constant_int(entry)) is None else known for entry in entries]


def _subview_type(
    source: ir.MemRefType, offsets: list[int], sizes: list[int], steps: list[int]
) -> ir.MemRefType:
    unknown = ir.ShapedType.get_dynamic_stride_or_offset()

    def times(a: int, b: int) -> int:
        if a == 0 or b == 0:
            return 0
        return unknown if unknown in (a, b) else a * b

    if not len(offsets) == len(sizes) == len(steps) == source.rank:
        raise ValueError(f"a subview of {source} needs {source.rank} offsets, sizes and strides")
    source_strides, start = source.get_strides_and_offset()
    terms = [start, *map(times, offsets, source_strides)]
    offset = unknown if unknown in terms else sum(terms)
    strides = list(map(times, steps, source_strides))

    loc = ir.Location.unknown(source.context)
    plain = ir.MemRefType.get(sizes, source.element_type, None, source.memory_space, loc)
    if unknown not in strides and plain.get_strides_and_offset() == (strides, offset):
        return plain
    layout = ir.StridedLayoutAttr.get(offset, strides, source.context)
    return ir.MemRefType.get(sizes, source.element_type, layout, source.memory_space, loc)


def subview(
    source: ir.Value,
    offsets: Iterable[Any] | None,
    sizes: Iterable[Any] | None,
    strides: Iterable[Any] | None,
    *,
    result_type: ir.MemRefType | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    """A view whose offsets, sizes and strides are integers or values; its type is inferred."""
    source = get_op_result_or_value(source)
    lists = [[] if entries is None else list(entries) for entries in (offsets, sizes, strides)]
    if result_type is None:
        lists = [_fold(entries) for entries in lists]
    dynamic, static = zip(*map(split_mixed, lists), strict=True)
    if result_type is None:
        result_type = _subview_type(ir.MemRefType(source.type), *static)
    return _gen.SubViewOp(result_type, source, *dynamic, *static, loc=loc, ip=ip).result


declare_exports(globals())
