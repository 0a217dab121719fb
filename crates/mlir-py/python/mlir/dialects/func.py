"""The `func` dialect."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .. import ir
from . import _func_ops_gen as _gen
from ._exports import declare_exports
from ._func_ops_gen import *
from ._func_ops_gen import _Dialect
from ._function import ARGUMENT_ATTRIBUTE_NAME, RESULT_ATTRIBUTE_NAME, FunctionLike, signature_attr
from ._ods_common import Ip, Loc, _cext, get_default_loc_context, value_list


@_cext.register_operation(_Dialect, replace=True)
class ConstantOp(_gen.ConstantOp):
    """A reference to a function."""

    @property
    def type(self) -> ir.Type:
        return self.results[0].type


@_cext.register_operation(_Dialect, replace=True)
class FuncOp(FunctionLike, _gen.FuncOp):  # type: ignore[misc]
    """A function. `type` is a `FunctionType` or a pair of input and result types."""

    @classmethod
    def from_py_func(
        cls,
        *inputs: ir.Type,
        results: Sequence[ir.Type] | None = None,
        name: str | None = None,
    ) -> Callable[[Callable[..., Any]], Any]:
        """Build a function by running the decorated one on its arguments.

        Without `results`, what it returns becomes the `func.return`. With them, it must build the
        terminator itself. It receives the op if it takes `func_op`. The decorated name then emits
        calls, and has the op as its `func_op`.
        """

        def define(body: Callable[..., Any]) -> Any:
            op = cls(name or body.__name__, (inputs, results or []))
            extras = {"func_op": op} if _accepts(body, "func_op") else {}
            with ir.InsertionPoint(op.add_entry_block()):
                returned = body(*op.arguments, **extras)
                if results is None:
                    values = value_list(returned)
                    _gen.ReturnOp(values)
                    inferred = (inputs, [value.type for value in values])
                    op.attributes["function_type"] = signature_attr(inferred, op.location)
                elif returned is not None:
                    raise ValueError("a function with explicit `results` must return None")

            def call(*arguments: Any) -> Any:
                values = CallOp(op, list(arguments)).results
                if not values:
                    return None
                return values[0] if len(values) == 1 else values

            call.__name__ = body.__name__
            vars(call)["func_op"] = op
            return call

        return define


def _accepts(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters)


func = FuncOp.from_py_func


@_cext.register_operation(_Dialect, replace=True)
class CallOp(_gen.CallOp):
    """`CallOp(function, arguments)` or `CallOp(result_types, name, arguments)`."""

    def __init__(
        self,
        calleeOrResults: FuncOp | Sequence[ir.Type],
        argumentsOrCallee: Sequence[Any] | ir.FlatSymbolRefAttr | str,
        arguments: Sequence[Any] | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        named = isinstance(argumentsOrCallee, (str, ir.Attribute))
        if isinstance(calleeOrResults, FuncOp):
            if named or arguments is not None:
                raise ValueError("a call to a FuncOp takes the list of arguments and nothing more")
            results: Sequence[ir.Type] = calleeOrResults.type.results
            callee: Any = ir.FlatSymbolRefAttr.get(
                calleeOrResults.name.value, get_default_loc_context(loc)
            )
            operands: Any = argumentsOrCallee
        elif named:
            results, callee, operands = calleeOrResults, argumentsOrCallee, arguments or []
        else:
            raise ValueError("after result types, a call needs a name or a FlatSymbolRefAttr")
        super().__init__(results, callee, operands, loc=loc, ip=ip)


declare_exports(
    globals(),
    ARGUMENT_ATTRIBUTE_NAME=ARGUMENT_ATTRIBUTE_NAME,
    RESULT_ATTRIBUTE_NAME=RESULT_ATTRIBUTE_NAME,
    with_ir=True,
)
