"""Turns a Python function into the definition of an op."""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .... import _linalg_ops_gen as _gen
from ...._ods_common import Results, ValueLike, Values, get_default_loc_context
from .affine import DimDef
from .comprehension import LinalgOpDef, OpDefinitionDef, OperandDef, OpInterfaceDef
from .config import LinalgOpConfig
from .emitter import emit_generic_structured_op, emit_named_structured_op

__all__ = [
    "DefinedOpCallable",
    "bind_op_def",
    "current_op_def",
    "defines",
    "domain",
    "implements",
    "linalg_structured_op",
]

_CURRENT = contextvars.ContextVar[LinalgOpDef | None]("op_def", default=None)


@contextlib.contextmanager
def bind_op_def(op_def: LinalgOpDef) -> Iterator[LinalgOpDef]:
    if _CURRENT.get() is not None:
        raise ValueError("an op cannot be defined inside the definition of another")
    token = _CURRENT.set(op_def)
    try:
        yield op_def
    finally:
        _CURRENT.reset(token)


def current_op_def() -> LinalgOpDef:
    if (op_def := _CURRENT.get()) is None:
        raise ValueError("this can be called only inside a `linalg_structured_op`")
    return op_def


@dataclass(eq=False)
class DefinedOpCallable:
    """Builds a `linalg.generic`, or the dialect's op of this name unless `emit_generic` is set."""

    op_name: str
    op_def: LinalgOpDef

    def __call__(
        self, *ins: ValueLike, outs: Values, emit_generic: bool = False, **kwargs: Any
    ) -> Results:
        op_class = str(self.op_def.metadata.cpp_class_name)
        known = getattr(getattr(_gen, op_class, None), "OPERATION_NAME", None)
        with get_default_loc_context(kwargs.get("loc")) as context:
            op = LinalgOpConfig.from_linalg_op_def(self.op_def, context)[0].structured_op
            if emit_generic or known != f"linalg.{self.op_name}":
                return emit_generic_structured_op(op, *ins, outs=outs, **kwargs)
            return emit_named_structured_op(op, self.op_name, op_class, *ins, outs=outs, **kwargs)


def linalg_structured_op(
    dsl_func: Callable[..., object] | None = None,
    *,
    op_name: str | None = None,
    op_class_name: str | None = None,
) -> Any:
    """Decorates a function whose parameters default to `TensorDef`s and their kin."""
    if dsl_func is None:
        return functools.partial(linalg_structured_op, op_name=op_name, op_class_name=op_class_name)
    name = op_name or dsl_func.__name__
    class_name = op_class_name or name.title().replace("_", "") + "Op"
    op_def = LinalgOpDef(name, class_name, inspect.getdoc(dsl_func))
    for parameter in inspect.signature(dsl_func).parameters.values():
        operand = getattr(parameter.default, "operand_def", None)
        if not isinstance(operand, OperandDef):
            raise ValueError(f"{parameter.name} must default to a TensorDef, ScalarDef or AttrDef")
        op_def.add_operand(parameter.name, operand)
    with bind_op_def(op_def):
        dsl_func()
    return DefinedOpCallable(name, op_def)


def domain(*dimensions: DimDef) -> None:
    """Orders the op's loops."""
    if not all(isinstance(dim, DimDef) for dim in dimensions):
        raise ValueError(f"a domain lists dimensions, not {dimensions!r}")
    current_op_def().domain.extend(dimensions)


def implements(*interfaces: OpInterfaceDef) -> None:
    current_op_def().metadata.implements.extend(interfaces)


def defines(*definitions: OpDefinitionDef) -> None:
    current_op_def().metadata.defines.extend(definitions)
