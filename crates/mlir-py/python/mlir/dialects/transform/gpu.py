"""The `gpu` extension of the transform dialect. Result types may be left out."""

from typing import Any

from .. import _gpu_transform_ops_gen as _gen
from .._exports import declare_exports
from .._gpu_transform_ops_gen import *
from .._ods_common import Ip, Loc, _cext
from .._transform_ops_gen import _Dialect
from ._handles import any_op, typed_arguments


@_cext.register_operation(_Dialect, replace=True)
class MapForallToBlocks(_gen.MapForallToBlocks):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None, **options: Any) -> None:
        super().__init__(*typed_arguments(arguments, [any_op(loc)]), **options, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class MapNestedForallToThreads(_gen.MapNestedForallToThreads):
    def __init__(self, *arguments: Any, loc: Loc = None, ip: Ip = None, **options: Any) -> None:
        super().__init__(*typed_arguments(arguments, [any_op(loc)]), **options, loc=loc, ip=ip)


declare_exports(globals(), with_ir=True)
