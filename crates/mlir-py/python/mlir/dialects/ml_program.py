"""The `ml_program` dialect."""

from . import _ml_program_ops_gen as _gen
from ._exports import declare_exports
from ._function import ARGUMENT_ATTRIBUTE_NAME, RESULT_ATTRIBUTE_NAME, FunctionLike
from ._ml_program_ops_gen import *
from ._ml_program_ops_gen import _Dialect
from ._ods_common import _cext


@_cext.register_operation(_Dialect, replace=True)
class FuncOp(FunctionLike, _gen.FuncOp):  # type: ignore[misc]
    """A function. `type` is a `FunctionType` or a pair of input and result types."""


declare_exports(
    globals(),
    ARGUMENT_ATTRIBUTE_NAME=ARGUMENT_ATTRIBUTE_NAME,
    RESULT_ATTRIBUTE_NAME=RESULT_ATTRIBUTE_NAME,
    with_ir=True,
)
