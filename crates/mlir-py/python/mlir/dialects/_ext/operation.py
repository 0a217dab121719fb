"""The base class of a user's ops."""

import enum
import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from ... import _native, ir
from ..._ir.replacements import as_replacements
from .constraints import type_constraint
from .description import Definition
from .fields import REQUIRED, Declared
from .member import Member, as_complaint, complaint_of

_Names = str | Iterable[str]
_SEGMENT_KINDS = {"one": 1, "optional": 0, "variadic": -1}


class Trait(enum.Enum):
    """A fact about an op that MLIR's verifier and passes act on. The manual describes each."""

    PURE = enum.auto()
    RECURSIVE_EFFECTS = enum.auto()
    COMMUTATIVE = enum.auto()
    CONSTANT = enum.auto()
    TERMINATOR = enum.auto()
    SINGLE_BLOCK = enum.auto()
    NO_TERMINATOR = enum.auto()
    ISOLATED_FROM_ABOVE = enum.auto()
    SYMBOL = enum.auto()
    SYMBOL_TABLE = enum.auto()
    NO_INLINE = enum.auto()


def _accessor(field: Declared, position: int) -> property:
    """`position` is the field's among those of its role."""

    def read(op: ir.OpView) -> Any:
        operation = op.operation
        if field.role == "region":
            return operation.regions[position]
        if field.role == "successor":
            return operation.successors[position]
        if field.role == "attribute":
            is_absent = field.arity == "optional" and field.name not in operation.attributes
            return None if is_absent else field.form.read(operation.attributes[field.name])
        start, end = _native.range_of(operation, field.name)
        values = operation.operands if field.role == "operand" else operation.results
        if field.arity == "variadic":
            return values[start:end]
        return values[start] if start < end else None

    return property(read)


def _signature(fields: list[Declared]) -> inspect.Signature:
    parameter, positional, keywords = inspect.Parameter, [], []
    for field in fields:
        if field.role == "successor" or (field.role != "region" and field.default is REQUIRED):
            positional.append(parameter(field.name, parameter.POSITIONAL_OR_KEYWORD))
        elif field.role != "region" and not field.is_inferred:
            keywords.append(field.name)
    optional = [
        parameter(name, parameter.KEYWORD_ONLY, default=None) for name in (*keywords, "loc", "ip")
    ]
    return inspect.Signature([*positional, *optional])


def _laid_out(fields: list[Declared], given: list[Any]) -> tuple[list[Any], list[int] | None]:
    """The operands or result types, and their groups' kinds if the op records their lengths."""
    if sum(field.arity != "one" for field in fields) > 1:
        return given, [_SEGMENT_KINDS[field.arity] for field in fields]
    flat: list[Any] = []
    for field, value in zip(fields, given, strict=True):
        if field.arity == "variadic":
            flat.extend(value)
        elif field.arity == "one" or value is not None:
            flat.append(value)
    return flat, None


def _fixed_type(field: Declared, context: ir.Context) -> ir.Type:
    with context:
        constraint = type_constraint(field.hint)
    if constraint.kind != "exactly":
        raise TypeError(f"beside results that are given, the type of '{field.name}' must be fixed")
    return ir.Type.parse(constraint.text, context)


class Operation(Member, ir.OpView):
    """The base of an op, whose annotated fields are its parts and its constructor's parameters.

    It may have these hooks, which can read the IR but not change it:

    - `verify_invariants(self)` raises `ValueError`, or returns `False`, to refuse the op.
    - `infer_types(self)` gives the result types, from the operands' types and the attributes.
    - `fold(self, *constants)` gets each operand's constant or `None`. It gives an attribute or an
      existing value for each result, or `None`.
    - `canonicalize(self)` builds any new ops, and gives the results' replacements, or `None`.
    """

    OPERATION_NAME: ClassVar[str]
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(
        cls,
        *,
        name: str | None = None,
        traits: Iterable[Trait] = (),
        syntax: str | None = None,
        parent: _Names = (),
        reads: _Names = (),
        writes: _Names = (),
        allocates: _Names = (),
        frees: _Names = (),
        dialect: Any = None,
    ) -> None:
        settings = [("syntax", syntax), *(("trait", Trait(trait).name) for trait in traits)]
        lists = dict(parent=parent, reads=reads, writes=writes, allocates=allocates, frees=frees)
        for setting, names in lists.items():
            settings += [(setting, one) for one in ([names] if isinstance(names, str) else names)]
        full_name = cls._declare(name, dialect, settings)
        for field in cls._fields:
            if field.name in ("operation", "loc", "ip"):
                raise TypeError(f"a field of an op cannot be named '{field.name}'")
            setattr(cls, field.name, _accessor(field, cls._of_role(field.role).index(field)))
        if full_name is not None:
            cls.OPERATION_NAME, cls.__signature__ = full_name, _signature(cls._fields)
            cls._ODS_REGIONS = len(cls._of_role("region")), True
            cls._dialect.operations.append(cls)

    @classmethod
    def _of_role(cls, role: str) -> list[Declared]:
        return [field for field in cls._fields if field.role == role]

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        if not hasattr(cls, "OPERATION_NAME"):
            raise TypeError(f"{cls.__name__} has no name, so it is only a base for other ops")
        given = cls.__signature__.bind(*args, **kwargs).arguments
        context = _native.default_loc_context(given.get("loc"))
        operands, results = cls._of_role("operand"), cls._of_role("result")
        values, operand_kinds = _laid_out(operands, [given.get(field.name) for field in operands])
        types, result_kinds = None, None
        if not all(field.is_inferred for field in results):
            each = [
                _fixed_type(f, context) if f.is_inferred else given.get(f.name) for f in results
            ]
            types, result_kinds = _laid_out(results, each)
        attributes = {
            field.name: field.form.attribute(given[field.name], context)
            for field in cls._of_role("attribute")
            if given.get(field.name) is not None
        }
        ir.OpView.__init__(
            self,
            cls.OPERATION_NAME,
            cls._ODS_REGIONS,
            operand_kinds,
            result_kinds,
            results=types,
            operands=values,
            attributes=attributes,
            successors=[given[field.name] for field in cls._of_role("successor")],
            loc=given.get("loc"),
            ip=given.get("ip"),
        )

    @classmethod
    def _view(cls, op: ir.Operation) -> Self:
        view = cls.__new__(cls)
        ir.OpView.__init__(view, op)
        return view

    @classmethod
    def _describe(cls) -> Definition:
        hooks = [
            ("verify_invariants", "verify", cls._verify),
            ("infer_types", "infer", cls._infer),
            ("fold", "fold", cls._fold),
            ("canonicalize", "canonicalize", cls._canonicalize),
        ]
        present = [hook[1:] for hook in hooks if callable(getattr(cls, hook[0], None))]
        fields = [field.describe() for field in cls._fields]
        return Definition(cls._name, fields, [*cls._settings, *present])

    @classmethod
    def _verify(cls: Any, op: ir.Operation) -> str | None:
        with op.location:
            return complaint_of(lambda: cls.verify_invariants(cls._view(op)))

    @classmethod
    def _infer(cls: Any, op: ir.Operation) -> list[ir.Type] | str:
        try:
            with op.location:
                given = cls.infer_types(cls._view(op))
            types = list(given) if isinstance(given, Iterable) else [given]
            if not all(isinstance(one, ir.Type) for one in types):
                raise TypeError(f"infer_types must give a type or a list of them, not {given!r}")
        except BaseException as error:
            return as_complaint(error)
        return types

    @classmethod
    def _fold(cls: Any, op: ir.Operation, constants: list[ir.Attribute | None]) -> list[Any] | None:
        with op.location:
            return as_replacements(cls.fold(cls._view(op), *constants))

    @classmethod
    def _canonicalize(cls: Any, op: ir.Operation, block: ir.Block) -> list[Any] | None:
        with ir.InsertionPoint(block), op.location:
            return as_replacements(cls.canonicalize(cls._view(op)))
