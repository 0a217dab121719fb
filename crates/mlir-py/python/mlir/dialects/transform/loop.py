"""The `loop` extension of the transform dialect."""

from ... import ir
from .. import _loop_transform_ops_gen as _gen
from .._exports import declare_exports
from .._loop_transform_ops_gen import *
from .._ods_common import IntLike, Ip, Loc, ValueLike, _cext
from .._transform_ops_gen import _Dialect


@_cext.register_operation(_Dialect, replace=True)
class LoopOutlineOp(_gen.LoopOutlineOp):
    def __init__(
        self,
        function_type: ir.Type,
        call_type: ir.Type,
        target: ValueLike,
        *,
        func_name: str | ir.StringAttr,
        ip: Ip = None,
        loc: Loc = None,
    ) -> None:
        super().__init__(function_type, call_type, target, func_name, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class LoopPeelOp(_gen.LoopPeelOp):
    def __init__(
        self,
        main_loop_type: ir.Type,
        remainder_loop_type: ir.Type,
        target: ValueLike,
        *,
        peel_front: bool | ir.BoolAttr = False,
        fail_if_already_divisible: bool | ir.BoolAttr = False,
        ip: Ip = None,
        loc: Loc = None,
    ) -> None:
        super().__init__(
            main_loop_type,
            remainder_loop_type,
            target,
            peel_front=peel_front,
            fail_if_already_divisible=fail_if_already_divisible,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class LoopPipelineOp(_gen.LoopPipelineOp):
    def __init__(
        self,
        result_type: ir.Type,
        target: ValueLike,
        *,
        iteration_interval: IntLike | None = None,
        read_latency: IntLike | None = None,
        ip: Ip = None,
        loc: Loc = None,
    ) -> None:
        super().__init__(
            result_type,
            target,
            iteration_interval=1 if iteration_interval is None else iteration_interval,
            read_latency=10 if read_latency is None else read_latency,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class LoopUnrollOp(_gen.LoopUnrollOp):
    def __init__(
        self, target: ValueLike, *, factor: IntLike, ip: Ip = None, loc: Loc = None
    ) -> None:
        super().__init__(target, factor, loc=loc, ip=ip)


declare_exports(globals(), with_ir=True)
