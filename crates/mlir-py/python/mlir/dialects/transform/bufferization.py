"""The `bufferization` extension of the transform dialect. Result types may be left out."""

from typing import Any

from .. import _bufferization_transform_ops_gen as _gen
from .. import bufferization as _enum_builders  # noqa: F401
from .._bufferization_transform_ops_gen import *
from .._exports import declare_exports
from .._ods_common import Ip, Loc, _cext, get_default_loc_context
from .._transform_ops_gen import _Dialect
from . import OperationType as _OperationType
from ._handles import any_op, typed_arguments


@_cext.register_operation(_Dialect, replace=True)
class EmptyTensorToAllocTensorOp(_gen.EmptyTensorToAllocTensorOp):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None) -> None:
        result = _OperationType.get("bufferization.alloc_tensor", get_default_loc_context(loc))
        super().__init__(*typed_arguments(arguments, [result]), loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class OneShotBufferizeOp(_gen.OneShotBufferizeOp):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None, **options: Any) -> None:
        super().__init__(*typed_arguments(arguments, [any_op(loc)]), **options, loc=loc, ip=ip)


declare_exports(globals(), with_ir=True)
