"""The `xegpu` extension of the transform dialect. A size is an integer or a parameter."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import ir
from .. import _xegpu_transform_ops_gen as _gen
from .._exports import declare_exports
from .._ods_common import (
    VALUE_LIKE,
    IntLike,
    Ints,
    Ip,
    Loc,
    ValueLike,
    _cext,
    get_op_result_or_value,
    or_generated,
    split_mixed,
)
from .._transform_ops_gen import _Dialect
from .._xegpu_transform_ops_gen import *
from ._handles import any_op

_Sizes = Sequence[IntLike | ValueLike]


def _split(**lists: _Sizes | None) -> dict[str, Any]:
    """The two arguments that a generated constructor has for each list."""
    arguments: dict[str, Any] = {}
    for name, entries in lists.items():
        arguments[name], arguments[f"static_{name}"] = split_mixed(entries)
    return arguments


@_cext.register_operation(_Dialect, replace=True)
class GetDescOp(_gen.GetDescOp):
    @or_generated(_gen.GetDescOp.__init__)
    def __init__(self, target: ValueLike, *, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(any_op(loc), target, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class SetDescLayoutOp(_gen.SetDescLayoutOp):
    @or_generated(_gen.SetDescLayoutOp.__init__)
    def __init__(
        self,
        target: ValueLike,
        sg_layout: _Sizes,
        sg_data: _Sizes,
        *,
        inst_data: _Sizes | None = None,
        slice_dims: Ints | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        handle = get_op_result_or_value(target)
        sizes = _split(sg_layout=sg_layout, sg_data=sg_data, inst_data=inst_data)
        super().__init__(handle.type, handle, **sizes, slice_dims=slice_dims, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class SetOpLayoutAttrOp(_gen.SetOpLayoutAttrOp):
    @or_generated(_gen.SetOpLayoutAttrOp.__init__)
    def __init__(
        self,
        target: ValueLike,
        sg_layout: _Sizes,
        sg_data: _Sizes,
        *,
        inst_data: _Sizes | None = None,
        slice_dims: Ints | None = None,
        index: IntLike | None = None,
        result: bool | ir.Attribute | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        sizes = _split(sg_layout=sg_layout, sg_data=sg_data, inst_data=inst_data)
        super().__init__(
            target, **sizes, slice_dims=slice_dims, index=index, result=result, loc=loc, ip=ip
        )


@_cext.register_operation(_Dialect, replace=True)
class SetGPULaunchThreadsOp(_gen.SetGPULaunchThreadsOp):
    @or_generated(_gen.SetGPULaunchThreadsOp.__init__)
    def __init__(
        self, launch_op: ValueLike, threads: _Sizes, *, loc: Loc = None, ip: Ip = None
    ) -> None:
        super().__init__(launch_op, **_split(threads=threads), loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class InsertPrefetchOp(_gen.InsertPrefetchOp):
    @or_generated(_gen.InsertPrefetchOp.__init__)
    def __init__(
        self,
        target: ValueLike,
        *,
        nb_prefetch: IntLike | ValueLike = 1,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        kind = "dynamic" if isinstance(nb_prefetch, VALUE_LIKE) else "static"
        count = {f"{kind}_nb_prefetch": nb_prefetch}
        super().__init__(any_op(loc), target, **count, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class ConvertLayoutOp(_gen.ConvertLayoutOp):
    @or_generated(_gen.ConvertLayoutOp.__init__)
    def __init__(
        self,
        target: ValueLike,
        input_sg_layout: _Sizes,
        input_sg_data: _Sizes,
        target_sg_layout: _Sizes,
        target_sg_data: _Sizes,
        *,
        input_inst_data: _Sizes | None = None,
        target_inst_data: _Sizes | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        sizes = _split(
            input_sg_layout=input_sg_layout,
            input_sg_data=input_sg_data,
            input_inst_data=input_inst_data,
            target_sg_layout=target_sg_layout,
            target_sg_data=target_sg_data,
            target_inst_data=target_inst_data,
        )
        super().__init__(any_op(loc), target, **sizes, loc=loc, ip=ip)


def _result_of(op_class: Callable[..., ir.OpView]) -> Callable[..., ir.OpResult]:
    return lambda *args, **kwargs: op_class(*args, **kwargs).result


get_desc_op = _result_of(GetDescOp)
set_desc_layout = _result_of(SetDescLayoutOp)
insert_prefetch = _result_of(InsertPrefetchOp)
convert_layout = _result_of(ConvertLayoutOp)
set_op_layout_attr = SetOpLayoutAttrOp
set_gpu_launch_threads = SetGPULaunchThreadsOp

declare_exports(globals(), with_ir=True)
