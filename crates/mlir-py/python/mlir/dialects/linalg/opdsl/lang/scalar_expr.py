"""What an op's body computes from one element of each operand."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .types import TypeVar
from .yaml_helper import YAMLObject, present

__all__ = [
    "ScalarArg",
    "ScalarAssign",
    "ScalarConst",
    "ScalarExpression",
    "ScalarFn",
    "ScalarIndex",
]


class FunctionKind(enum.Enum):
    UNARY = 0
    BINARY = 1
    TERNARY = 2
    TYPE = 3


@dataclass
class ScalarFn:
    """A call of the function `fn_name`, or of the one that the attribute `attr_name` chooses."""

    kind: FunctionKind
    fn_name: str | None
    attr_name: str | None
    type_var: TypeVar | None
    operands: Sequence["ScalarExpression"]

    def expr(self) -> "ScalarExpression":
        return ScalarExpression(scalar_fn=self)


@dataclass
class ScalarArg:
    arg: str

    def expr(self) -> "ScalarExpression":
        return ScalarExpression(scalar_arg=self)


@dataclass
class ScalarConst:
    """`value` is the text of an attribute."""

    value: str

    def expr(self) -> "ScalarExpression":
        return ScalarExpression(scalar_const=self)


@dataclass
class ScalarIndex:
    dim: int

    def expr(self) -> "ScalarExpression":
        return ScalarExpression(scalar_index=self)


@dataclass
class ScalarExpression(YAMLObject):
    scalar_fn: ScalarFn | None = None
    scalar_arg: ScalarArg | None = None
    scalar_const: ScalarConst | None = None
    scalar_index: ScalarIndex | None = None

    def __post_init__(self) -> None:
        if len(present(**vars(self))) != 1:
            raise ValueError("an expression is one function, argument, constant or index")

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        call = self.scalar_fn
        return present(
            scalar_fn=call
            and present(
                kind=call.kind.name.lower(),
                fn_name=call.fn_name,
                attr_name=call.attr_name,
                type_var=call.type_var and call.type_var.name,
                operands=list(call.operands),
            ),
            scalar_arg=self.scalar_arg and self.scalar_arg.arg,
            scalar_const=self.scalar_const and self.scalar_const.value,
            scalar_index=self.scalar_index and self.scalar_index.dim,
        )


@dataclass
class ScalarAssign(YAMLObject):
    arg: str
    value: ScalarExpression

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        return dict(vars(self))
