"""The `memref` extension of the transform dialect. Result types may be left out."""

from typing import Any

from .. import _memref_transform_ops_gen as _gen
from .._exports import declare_exports
from .._memref_transform_ops_gen import *
from .._ods_common import Ip, Loc, _cext
from .._transform_ops_gen import _Dialect
from ._handles import any_op, typed_arguments


@_cext.register_operation(_Dialect, replace=True)
class MemRefAllocaToGlobalOp(_gen.MemRefAllocaToGlobalOp):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(*typed_arguments(arguments, [any_op(loc)] * 2), loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class MemRefMultiBufferOp(_gen.MemRefMultiBufferOp):
    def __init__(
        self, *arguments: Any, skip_analysis: bool | None = None, loc: Loc = None, ip: Ip = None
    ) -> None:
        result, target, factor = typed_arguments(arguments, [any_op(loc)], 2)
        super().__init__(result, target, factor, skip_analysis=skip_analysis, loc=loc, ip=ip)


declare_exports(globals(), with_ir=True)
