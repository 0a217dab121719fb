"""An op's operands, and the expressions in which its definition uses them."""

import abc
import enum
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from .... import _linalg_enum_gen as _enums
from .affine import AffineBuildState, AffineExprDef, DimDef, SymbolDef
from .scalar_expr import (
    FunctionKind,
    ScalarArg,
    ScalarConst,
    ScalarExpression,
    ScalarFn,
    ScalarIndex,
)
from .types import TypeVar
from .yaml_helper import YAMLObject, present

__all__ = [
    "BinaryFn",
    "BinaryFnAttrDef",
    "BinaryFnType",
    "Canonicalizer",
    "Comprehension",
    "ContractionOpInterface",
    "ConvolutionOpInterface",
    "FillOpInterface",
    "FunctionKind",
    "IndexAttrDef",
    "LinalgOpDef",
    "OpDefinitionDef",
    "OpInterfaceDef",
    "OpMetadataDef",
    "OperandDef",
    "OperandKind",
    "ReduceFn",
    "ReduceFnType",
    "ReduceFnUse",
    "ScalarDef",
    "TensorDef",
    "TensorExpression",
    "TensorFn",
    "TensorReduceFn",
    "TensorUse",
    "TernaryFn",
    "TernaryFnAttrDef",
    "TernaryFnType",
    "TypeFn",
    "TypeFnAttrDef",
    "TypeFnType",
    "UnaryFn",
    "UnaryFnAttrDef",
    "UnaryFnType",
    "const",
    "index",
]


class OperandKind(enum.Enum):
    INPUT_TENSOR = 0
    SCALAR = 1
    OUTPUT_TENSOR = 2
    INDEX_ATTR = 3
    UNARY_FN_ATTR = 4
    BINARY_FN_ATTR = 5
    TERNARY_FN_ATTR = 6
    TYPE_FN_ATTR = 7


@dataclass(eq=False)
class OperandDef:
    """A parameter of a definition: an operand of the op, or an attribute."""

    kind: OperandKind
    type_var: TypeVar | None = None
    size_exprs: Sequence[AffineExprDef] | None = None
    index_dims: Sequence[DimDef] | None = None
    default_indices: Sequence[int] | None = None
    default_fn: str | None = None
    name: str = field(default="", init=False)
    registered_index: int = field(default=-1, init=False)
    owner: "LinalgOpDef | None" = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.is_attribute() and not isinstance(self.type_var, TypeVar):
            raise ValueError(f"an operand needs a TypeVar, not {self.type_var!r}")

    def attach(self, index: int, name: str, owner: "LinalgOpDef") -> None:
        if self.owner is not None:
            raise ValueError(f"the operand {self.name} already belongs to an op")
        self.registered_index, self.name, self.owner = index, name, owner

    def is_input(self) -> bool:
        return self.kind in (OperandKind.INPUT_TENSOR, OperandKind.SCALAR)

    def is_tensor(self) -> bool:
        return self.kind in (OperandKind.INPUT_TENSOR, OperandKind.OUTPUT_TENSOR)

    def is_attribute(self) -> bool:
        return not (self.is_input() or self.is_tensor())


class TensorExpression(abc.ABC):
    """The value of one element. Python's `+ - * /` build larger ones."""

    args: Sequence["TensorExpression"] = ()

    @abc.abstractmethod
    def to_scalar_expression(self) -> ScalarExpression: ...

    def walk(self) -> Iterator["TensorExpression"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def collect_dim_uses(self, uses: set[DimDef]) -> None:
        found: list[AffineExprDef] = []
        for part in self.walk():
            if isinstance(part, index):
                found.append(part.dim_def)
            for position in part.indices if isinstance(part, TensorUse) else ():
                position.visit_affine_exprs(found.append)
        uses.update(expr for expr in found if isinstance(expr, DimDef))

    def __add__(self, rhs: "TensorExpression") -> "TensorExpression":
        return BinaryFn.add(self, rhs)

    def __sub__(self, rhs: "TensorExpression") -> "TensorExpression":
        return BinaryFn.sub(self, rhs)

    def __mul__(self, rhs: "TensorExpression") -> "TensorExpression":
        return BinaryFn.mul(self, rhs)

    def __truediv__(self, rhs: "TensorExpression") -> "TensorExpression":
        return BinaryFn.div(self, rhs)


def _expressions(args: Sequence[object]) -> list[TensorExpression]:
    checked = [arg for arg in args if isinstance(arg, TensorExpression)]
    if len(checked) != len(args):
        raise TypeError(f"expected elements of operands, `const` or `index`, got {args!r}")
    return checked


@dataclass(eq=False)
class TensorUse(TensorExpression):
    operand_def: OperandDef
    indices: Sequence[AffineExprDef]

    @property
    def tensor_name(self) -> str:
        return self.operand_def.name

    def to_scalar_expression(self) -> ScalarExpression:
        return ScalarArg(self.tensor_name).expr()

    def __iadd__(self, rhs: TensorExpression) -> "TensorReduceFn":
        """A sum over the dimensions that only `rhs` has."""
        kept: set[DimDef] = set()
        used: set[DimDef] = set()
        self.collect_dim_uses(kept)
        _expressions([rhs])[0].collect_dim_uses(used)
        return ReduceFn.add[tuple(used - kept)](rhs)


class TensorFn(TensorExpression):
    """A call of the function `name`, or of the one that the attribute `operand_def` chooses."""

    def __init__(
        self,
        kind: FunctionKind,
        name: str | None,
        operand_def: OperandDef | None,
        type_var: TypeVar | None,
        args: Sequence[TensorExpression],
    ) -> None:
        self.kind, self.name, self.operand_def = kind, name, operand_def
        self.type_var, self.args = type_var, _expressions(args)

    def to_scalar_expression(self) -> ScalarExpression:
        attribute = self.operand_def.name if self.operand_def else None
        operands = [arg.to_scalar_expression() for arg in self.args]
        return ScalarFn(self.kind, self.name, attribute, self.type_var, operands).expr()


class TensorReduceFn(TensorExpression):
    """Combines values with the element that it is assigned to."""

    def __init__(self, reduce_use: "ReduceFnUse", args: Sequence[TensorExpression]) -> None:
        self.reduce_use, self.args = reduce_use, _expressions(args)
        self.lhs: TensorUse | None = None

    def to_scalar_expression(self) -> ScalarExpression:
        if self.lhs is None:
            raise ValueError("a reduction must be all of what is assigned to an output")
        use = self.reduce_use
        combine: Any = use.binary_attr if use.binary_fn is None else use.binary_fn
        return combine(self.lhs, *self.args).to_scalar_expression()


class const(TensorExpression):
    """An `i64` or an `f64`."""

    def __init__(self, value: int | float) -> None:
        if not isinstance(value, (int, float)):
            raise ValueError(f"a constant is an int or a float, not {value!r}")
        self.value = f"{value:d} : i64" if isinstance(value, int) else _float_text(value)

    def to_scalar_expression(self) -> ScalarExpression:
        return ScalarConst(self.value).expr()


def _float_text(value: float) -> str:
    if not math.isfinite(value):
        return f"0x{struct.pack('>d', value).hex().upper()} : f64"
    return f"{value:.{6 if float(f'{value:e}') == value else 16}e} : f64"


class index(TensorExpression):
    """The position along a dimension."""

    def __init__(self, dim: DimDef) -> None:
        self.dim_def, self.dim = dim, -1

    def resolve_dimension_name(self, affine_state: AffineBuildState) -> None:
        self.dim = affine_state.get_dim(self.dim_def.name)

    def to_scalar_expression(self) -> ScalarExpression:
        return ScalarIndex(self.dim).expr()


def _call(kind: FunctionKind, name: str | None, chooser: OperandDef | None, args: Any) -> TensorFn:
    wanted = 2 if kind is FunctionKind.TYPE else kind.value + 1
    if len(args) != wanted:
        raise TypeError(f"a {kind.name.lower()} function takes {wanted} arguments, not {len(args)}")
    if kind is not FunctionKind.TYPE:
        return TensorFn(kind, name, chooser, None, args)
    if not isinstance(args[0], TypeVar):
        raise TypeError(f"a cast takes a TypeVar first, not {args[0]!r}")
    return TensorFn(kind, name, chooser, args[0], args[1:])


class _Function(enum.IntEnum):
    """A member of one of the dialect's enums, which a definition can also call."""

    @property
    def fn_name(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.name

    def __call__(self, *args: TensorExpression | TypeVar) -> TensorFn:
        return _call(_KINDS[type(self)], self.name, None, args)


class UnaryFnType(_Function): ...


class BinaryFnType(_Function): ...


class TernaryFnType(_Function): ...


class TypeFnType(_Function): ...


def _functions(base: Any, generated: type[enum.IntEnum]) -> Any:
    return base(generated.__name__, {one.name: one.value for one in generated}, module=__name__)


UnaryFn = _functions(UnaryFnType, _enums.UnaryFn)
BinaryFn = _functions(BinaryFnType, _enums.BinaryFn)
TernaryFn = _functions(TernaryFnType, _enums.TernaryFn)
TypeFn = _functions(TypeFnType, _enums.TypeFn)
_KINDS = dict(zip((UnaryFn, BinaryFn, TernaryFn, TypeFn), FunctionKind, strict=True))


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return () if key is None else key if isinstance(key, tuple) else (key,)


class ReduceFnUse:
    def __init__(
        self,
        binary_fn: BinaryFnType | None,
        binary_attr: "BinaryFnAttrDef | None",
        *reduce_dims: DimDef,
    ) -> None:
        self.binary_fn, self.binary_attr, self.reduce_dims = binary_fn, binary_attr, reduce_dims

    def __call__(self, *args: TensorExpression) -> TensorReduceFn:
        return TensorReduceFn(self, args)


@dataclass(frozen=True)
class ReduceFnType:
    """Used as `ReduceFn.add[dimensions](expression)`."""

    binary_fn: BinaryFnType

    def __getitem__(self, reduce_dims: DimDef | tuple[DimDef, ...]) -> ReduceFnUse:
        return ReduceFnUse(self.binary_fn, None, *_as_tuple(reduce_dims))


class ReduceFn:
    add = ReduceFnType(BinaryFn.add)
    mul = ReduceFnType(BinaryFn.mul)
    max_signed = ReduceFnType(BinaryFn.max_signed)
    min_signed = ReduceFnType(BinaryFn.min_signed)
    max_unsigned = ReduceFnType(BinaryFn.max_unsigned)
    min_unsigned = ReduceFnType(BinaryFn.min_unsigned)


class TensorDef:
    """A tensor or a memref. One that only lends its sizes to some loops names them in `index_dims`.

    Without a shape it is indexed by `None`, and the op takes any rank.
    """

    def __init__(
        self,
        type_var: TypeVar,
        *shape: AffineExprDef | int,
        index_dims: Sequence[DimDef] | None = None,
        output: bool = False,
    ) -> None:
        if index_dims and len(index_dims) != len(shape):
            raise ValueError(f"{len(shape)} sizes cannot have {len(index_dims)} index dimensions")
        kind = OperandKind.OUTPUT_TENSOR if output else OperandKind.INPUT_TENSOR
        sizes = [AffineExprDef.coerce_from(size) for size in shape]
        self.operand_def = OperandDef(kind, type_var, sizes, index_dims)

    def __getitem__(self, dims: Any) -> TensorUse:
        return TensorUse(self.operand_def, [*map(AffineExprDef.coerce_from, _as_tuple(dims))])

    def __setitem__(self, dims: Any, value: TensorExpression) -> None:
        if self.operand_def.owner is None or self.operand_def.is_input():
            raise ValueError("only an output of the op being defined can be assigned to")
        self.operand_def.owner.comprehensions.append(Comprehension((self[dims], value)))


class ScalarDef(TensorExpression):
    def __init__(self, type_var: TypeVar) -> None:
        self.operand_def = OperandDef(OperandKind.SCALAR, type_var)

    @property
    def scalar_name(self) -> str:
        return self.operand_def.name

    def to_scalar_expression(self) -> ScalarExpression:
        return ScalarArg(self.scalar_name).expr()


class IndexAttrDef:
    """A list of integers, such as strides, that gives values to symbols."""

    def __init__(self, *sizes: SymbolDef, default: Sequence[int]) -> None:
        if len(default) != len(sizes) or not all(isinstance(one, SymbolDef) for one in sizes):
            raise ValueError(f"expected symbols and a default for each, got {sizes} and {default}")
        self.operand_def = OperandDef(OperandKind.INDEX_ATTR, None, sizes, None, default)


class _FunctionAttrDef:
    """A function that each call of the op may choose."""

    _kind: ClassVar[FunctionKind]

    def __init__(self, default: _Function) -> None:
        if _KINDS.get(type(default)) is not self._kind:
            raise ValueError(f"expected a {self._kind.name.lower()} function, got {default!r}")
        kind = OperandKind[f"{self._kind.name}_FN_ATTR"]
        self.operand_def = OperandDef(kind, default_fn=default.name)

    def __call__(self, *args: TensorExpression | TypeVar) -> TensorFn:
        return _call(self._kind, None, self.operand_def, args)


class UnaryFnAttrDef(_FunctionAttrDef):
    _kind = FunctionKind.UNARY


class BinaryFnAttrDef(_FunctionAttrDef):
    _kind = FunctionKind.BINARY

    def __getitem__(self, reduce_dims: DimDef | tuple[DimDef, ...]) -> ReduceFnUse:
        return ReduceFnUse(None, self, *_as_tuple(reduce_dims))


class TernaryFnAttrDef(_FunctionAttrDef):
    _kind = FunctionKind.TERNARY


class TypeFnAttrDef(_FunctionAttrDef):
    _kind = FunctionKind.TYPE


class Comprehension:
    """Elements of outputs, and the values that they are given."""

    def __init__(self, *bindings: tuple[TensorUse, TensorExpression]) -> None:
        self.definitions = [target for target, _ in bindings]
        self.values = _expressions([value for _, value in bindings])
        for target, value in bindings:
            if isinstance(value, TensorReduceFn):
                value.lhs = target

    @property
    def all_reduction_dims(self) -> set[tuple[DimDef, ...]]:
        return {
            value.reduce_use.reduce_dims if isinstance(value, TensorReduceFn) else ()
            for value in self.values
        }


@dataclass(frozen=True)
class OpInterfaceDef:
    cpp_name: str


@dataclass(frozen=True)
class OpDefinitionDef:
    def_name: str


ContractionOpInterface = OpInterfaceDef("LinalgContractionOpInterface")
ConvolutionOpInterface = OpInterfaceDef("LinalgConvolutionOpInterface")
FillOpInterface = OpInterfaceDef("LinalgFillOpInterface")
Canonicalizer = OpDefinitionDef("hasCanonicalizer")


@dataclass
class OpMetadataDef(YAMLObject):
    yaml_tag = "!LinalgOpMetadata"

    name: str
    cpp_class_name: str | None
    doc: str | None
    implements: list[OpInterfaceDef] = field(default_factory=list, init=False)
    defines: list[OpDefinitionDef] = field(default_factory=list, init=False)

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        lists = present(
            implements=[one.cpp_name for one in self.implements] or None,
            defines=[one.def_name for one in self.defines] or None,
        )
        return {"name": self.name, "cpp_class_name": self.cpp_class_name, "doc": self.doc, **lists}


class LinalgOpDef:
    """What running a definition's function has recorded."""

    def __init__(
        self, name: str, cpp_class_name: str | None = None, doc: str | None = None
    ) -> None:
        self.metadata = OpMetadataDef(name, cpp_class_name or name, doc)
        self.registered_operands: dict[str, OperandDef] = {}
        self.domain: list[DimDef] = []
        self.comprehensions: list[Comprehension] = []

    def add_operand(self, name: str, operand: OperandDef) -> None:
        """Inputs come first, then outputs, then attributes."""

        def rank(one: OperandDef) -> int:
            return 0 if one.is_input() else 1 if one.is_tensor() else 2

        if name in self.registered_operands:
            raise ValueError(f"the op already has an operand named {name}")
        if any(rank(earlier) > rank(operand) for earlier in self.registered_operands.values()):
            raise ValueError(f"{name} is out of order: inputs, outputs and then attributes")
        operand.attach(len(self.registered_operands), name, self)
        self.registered_operands[name] = operand
