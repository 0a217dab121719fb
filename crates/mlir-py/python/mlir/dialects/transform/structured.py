"""The `structured` extension of the transform dialect.

Where a constructor takes `*arguments`, they are the op's result types and then its handles. The
types may be left out, and are then `!transform.any_op`.
"""

from collections.abc import Sequence
from typing import Any

from ... import ir
from .. import _structured_transform_ops_gen as _gen
from .._exports import declare_exports
from .._ods_common import (
    VALUE_LIKE,
    IntLike,
    Ints,
    Ip,
    Loc,
    MixedValues,
    ValueLike,
    _cext,
    get_default_loc_context,
    int_list,
    split_mixed,
)
from .._structured_transform_enum_gen import *
from .._structured_transform_ops_gen import *
from .._transform_ops_gen import _Dialect
from ._handles import any_op, split_packed, split_scalable, typed_arguments


def _get_int_array_array_attr(values: Any) -> ir.Attribute:
    return ir.AttrBuilder.get("IndexListArrayAttr")(() if values is None else values, None)


def _loop_types(
    arguments: Sequence[Any], loops: int, loc: Loc
) -> tuple[list[ir.Type], ir.Type, ValueLike]:
    """From `(target)`, `(loop_type, target)` or `(loop_types, target)`: types and the target."""
    if len(arguments) not in (1, 2) or not isinstance(arguments[-1], VALUE_LIKE):
        raise TypeError("expected a target, after the loops' types or alone")
    types = arguments[0] if len(arguments) == 2 else any_op(loc)
    target = arguments[-1]
    handle = target if isinstance(target, ir.Value) else target.result
    return [types] * loops if isinstance(types, ir.Type) else list(types), handle.type, target


@_cext.register_operation(_Dialect, replace=True)
class BufferizeToAllocationOp(_gen.BufferizeToAllocationOp):
    def __init__(
        self,
        target: ValueLike,
        *,
        memory_space: int | str | ir.Attribute | None = None,
        memcpy_op: str | None = None,
        alloc_op: str | None = None,
        bufferize_destination_only: bool | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        if isinstance(memory_space, (int, str)):
            memory_space = ir.Attribute.parse(str(memory_space), get_default_loc_context(loc))
        super().__init__(
            target,
            memory_space=memory_space,
            memcpy_op=memcpy_op,
            alloc_op=alloc_op,
            bufferize_destination_only=bufferize_destination_only,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class DecomposeOp(_gen.DecomposeOp):
    def __init__(self, target: ValueLike, *, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(any_op(loc), target, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class FuseIntoContainingOp(_gen.FuseIntoContainingOp):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(*typed_arguments(arguments, [any_op(loc)] * 2, 2), loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class FuseOp(_gen.FuseOp):
    def __init__(
        self,
        *arguments: Any,
        tile_sizes: Sequence[IntLike | ValueLike] | ir.ArrayAttr | None = None,
        tile_interchange: Sequence[IntLike | ValueLike] | ir.ArrayAttr | None = None,
        apply_cleanup: bool = False,
        use_forall: bool = False,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        dynamic_sizes, sizes = split_mixed(tile_sizes)
        dynamic_order, order = split_mixed(tile_interchange)
        count = 1 if use_forall else sum(size != 0 for size in sizes)
        loops, result, target = _loop_types(arguments, count, loc)
        super().__init__(
            result,
            loops,
            target,
            dynamic_sizes,
            dynamic_order,
            static_tile_sizes=sizes,
            static_tile_interchange=order,
            apply_cleanup=apply_cleanup,
            use_forall=use_forall,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class GeneralizeOp(_gen.GeneralizeOp):
    def __init__(self, target: ValueLike, *, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(any_op(loc), target, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class InterchangeOp(_gen.InterchangeOp):
    def __init__(
        self,
        target: ValueLike,
        *,
        iterator_interchange: Ints | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        order = None if iterator_interchange is None else int_list(iterator_interchange)
        super().__init__(any_op(loc), target, iterator_interchange=order, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class MapCopyToThreadsOp(_gen.MapCopyToThreadsOp):
    def __init__(
        self,
        *arguments: Any,
        total_num_threads: IntLike,
        desired_bit_alignment: IntLike,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        forall, tiled, target = typed_arguments(arguments, [any_op(loc)] * 2)
        super().__init__(
            forall, tiled, target, total_num_threads, desired_bit_alignment, loc=loc, ip=ip
        )


@_cext.register_operation(_Dialect, replace=True)
class VectorizeOp(_gen.VectorizeOp):
    """Vectorizes. A size in a list of its own, such as `[4]`, is scalable."""

    def __init__(
        self,
        target: ValueLike,
        vector_sizes: Sequence[Any] | ir.ArrayAttr | None = None,
        *,
        vectorize_nd_extract: bool | None = None,
        scalable_sizes: Sequence[bool] | None = None,
        static_vector_sizes: Ints | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        if (scalable_sizes is None) != (static_vector_sizes is None):
            raise TypeError("`scalable_sizes` and `static_vector_sizes` go together")
        dynamic: Any = vector_sizes or []
        if static_vector_sizes is None and vector_sizes is not None:
            dynamic, static_vector_sizes, scalable_sizes = split_scalable(vector_sizes)
        super().__init__(
            target,
            dynamic,
            static_vector_sizes=static_vector_sizes,
            scalable_sizes=scalable_sizes,
            vectorize_nd_extract=vectorize_nd_extract,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class MatchOp(_gen.MatchOp):
    @classmethod
    def match_op_names(cls, *arguments: Any, loc: Loc = None, ip: Ip = None) -> "MatchOp":
        """`match_op_names([result_type,] target, names)`, with one name or several."""
        result, target, names = typed_arguments(arguments, [any_op(loc)], 2)
        return cls(result, target, ops=[names] if isinstance(names, str) else names, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class MultiTileSizesOp(_gen.MultiTileSizesOp):
    def __init__(
        self,
        result_type: ir.Type,
        target: ValueLike,
        *,
        dimension: IntLike,
        target_size: IntLike,
        divisor: IntLike | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        low = high = split = result_type
        super().__init__(
            low, high, split, target, dimension, target_size, divisor=divisor, loc=loc, ip=ip
        )


@_cext.register_operation(_Dialect, replace=True)
class PadOp(_gen.PadOp):
    def __init__(
        self,
        target: ValueLike,
        *,
        pad_to_multiple_of: Sequence[IntLike | ValueLike] | ir.ArrayAttr | None = None,
        padding_values: Sequence[ir.Attribute] | ir.ArrayAttr | None = None,
        padding_dimensions: Ints | None = None,
        nofold_flags: Ints | None = None,
        transpose_paddings: Sequence[Ints] | ir.ArrayAttr | None = None,
        copy_back_op: str | ir.StringAttr | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        dynamic, static = split_mixed(pad_to_multiple_of)
        if transpose_paddings is not None:
            nested = ir.AttrBuilder.get("IndexListArrayAttr")
            transpose_paddings = nested(transpose_paddings, get_default_loc_context(loc))
        padded = pad = copy = any_op(loc)
        super().__init__(
            padded,
            pad,
            copy,
            target,
            dynamic,
            padding_values=padding_values,
            padding_dimensions=padding_dimensions,
            static_pad_to_multiple_of=static or None,
            nofold_flags=nofold_flags,
            transpose_paddings=transpose_paddings,
            copy_back_op=copy_back_op,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class ScalarizeOp(_gen.ScalarizeOp):
    def __init__(self, target: ValueLike, *, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(any_op(loc), target, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class SplitOp(_gen.SplitOp):
    def __init__(
        self,
        target: ValueLike,
        dimension: IntLike,
        chunk_sizes: IntLike | ValueLike,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        dynamic, (static,) = split_mixed([chunk_sizes])
        _, result, _ = _loop_types([target], 0, loc)
        size = dynamic[0] if dynamic else None
        super().__init__(
            result, target, dimension, static, dynamic_chunk_sizes=size, loc=loc, ip=ip
        )


@_cext.register_operation(_Dialect, replace=True)
class TileUsingForOp(_gen.TileUsingForOp):
    """Tiles with one loop for each size that is not 0."""

    def __init__(
        self,
        *arguments: Any,
        sizes: Sequence[Any] | ir.ArrayAttr | None = None,
        interchange: Ints | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        dynamic, static, scalable = split_scalable(sizes)
        loops, result, target = _loop_types(arguments, sum(size != 0 for size in static), loc)
        super().__init__(
            result,
            loops,
            target,
            dynamic,
            static_sizes=static,
            interchange=None if interchange is None else int_list(interchange),
            scalable_sizes=scalable,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class TileUsingForallOp(_gen.TileUsingForallOp):
    def __init__(
        self,
        *arguments: Any,
        num_threads: MixedValues | None = None,
        tile_sizes: MixedValues | None = None,
        mapping: Sequence[ir.Attribute] | ir.ArrayAttr | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        first, second, target = typed_arguments(arguments, [any_op(loc)] * 2)
        threads, packed_threads, static_threads = split_packed(num_threads)
        sizes, packed_sizes, static_sizes = split_packed(tile_sizes)
        super().__init__(
            first,
            second,
            target,
            threads,
            sizes,
            packed_num_threads=packed_threads,
            packed_tile_sizes=packed_sizes,
            static_num_threads=static_threads,
            static_tile_sizes=static_sizes,
            mapping=mapping,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class VectorizeChildrenAndApplyPatternsOp(_gen.VectorizeChildrenAndApplyPatternsOp):
    def __init__(self, target: ValueLike, *, loc: Loc = None, ip: Ip = None, **flags: bool) -> None:
        super().__init__(any_op(loc), target, **flags, loc=loc, ip=ip)


declare_exports(globals(), with_ir=True)
