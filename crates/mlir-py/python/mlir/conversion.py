"""Dialect conversion: rewriting the ops that a target does not allow, and their types."""

import functools
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, Self, TypeVar

from . import _native, ir
from ._ir.registry import namespace_of
from ._ir.replacements import as_replacements

__all__ = ["Conversion", "Decline", "Rewriter", "TypeConverter"]

_Op = ir.Operation | ir.OpView
_Named = type | ModuleType | str
_Rule = Callable[[ir.Type], list[ir.Type] | None]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Decline(Exception):
    """A pattern raises this, with its reason, if it does not apply to its op."""


class TypeConverter:
    """Says what each type becomes. One that no rule takes stays, with those inside it converted."""

    def __init__(self) -> None:
        self._rules: list[Callable[[Any], Any]] = []
        self._materializations: list[Callable[..., Any]] = []

    def rule(self, rule: _Function) -> _Function:
        """Add `rule(type)`, which gives a type, a list of them, or `None` for later rules."""
        self._rules.append(rule)
        return rule

    def materialization(self, build: _Function) -> _Function:
        """Add `build(values, types)`, which makes values of those types, or gives `None`.

        It is used in both directions, wherever a converted op meets one that stays.
        """
        self._materializations.append(build)
        return build

    def convert(self, *types: ir.Type) -> list[ir.Type]:
        """The types that these become, one after another."""
        return _convert(self._apply_rules, types)

    def is_legal(self, op: _Op) -> bool:
        """Whether the types of the op's operands, results, blocks and `function_type` all stay."""
        return _native.has_legal_types(self._apply_rules, op)

    def _apply_rules(self, type: ir.Type) -> list[ir.Type] | None:
        with ir.Location.unknown(type.context):
            for rule in self._rules:
                if (given := rule(type)) is not None:
                    return [given] if isinstance(given, ir.Type) else list(given)
        return None


def _convert(rule: _Rule, types: Sequence[ir.Type]) -> list[ir.Type]:
    return _native.convert_types(rule, types[0].context, types) if types else []


class Rewriter:
    """A pattern's second argument. New ops go before the pattern's op, and get its location."""

    def __init__(self, rule: _Rule, op: ir.Operation, operands: list[list[ir.Value]]) -> None:
        self._rule, self._op, self._operands = rule, op, operands

    @property
    def operands(self) -> list[ir.Value]:
        """The values that the op's operands have become, one after another."""
        return [value for values in self._operands for value in values]

    def operand(self, index: int) -> list[ir.Value]:
        """The values that one of the op's operands has become."""
        return list(self._operands[index])

    @property
    def result_types(self) -> list[ir.Type]:
        """The types that the op's results become, one after another."""
        return _convert(self._rule, [result.type for result in self._op.results])

    def replace(self, values: ir.Value | _Op | Iterable[ir.Value | _Op] = ()) -> None:
        """Replace the op's results, with one value for each of `result_types`, and erase it."""
        _native.replace_converted(self._rule, self._op, as_replacements(values))

    def move_region(self, index: int, to: ir.Region) -> None:
        """Move the blocks of one of the op's regions to another, and convert their arguments.

        They take the place of any blocks that it has.
        """
        _native.move_converted(self._rule, self._op.regions[index], to)


def _name(given: _Named) -> str:
    if isinstance(given, ModuleType):
        return namespace_of(given)
    name = getattr(given, "OPERATION_NAME", None) or getattr(given, "DIALECT_NAMESPACE", given)
    if not isinstance(name, str):
        raise TypeError(f"expected the class or the name of an op or a dialect, not {given!r}")
    return name


class Conversion:
    """A target, type rules and patterns. An op or a dialect is a name, class or module.

    What is said of an op wins over what is said of its dialect, and a later call over an earlier.
    """

    def __init__(self, types: TypeConverter | None = None) -> None:
        self.types = types or TypeConverter()
        self._steps: list[tuple[str, str, Any]] = []

    def _add(self, method: str, names: Iterable[_Named], function: Any = None) -> Self:
        self._steps += [(method, _name(name), function) for name in names]
        return self

    def legal(self, *names: _Named) -> Self:
        """Let these ops, or all ops of these dialects, stay as they are."""
        return self._add("legal", names)

    def illegal(self, *names: _Named) -> Self:
        """Require these ops, or all ops of these dialects, to be converted."""
        return self._add("illegal", names)

    def legal_if(self, name: _Named, condition: Callable[[Any], object]) -> Self:
        """Make an op, or each op of a dialect, legal if `condition(op)`, and illegal otherwise."""
        return self._add("legal_if", [name], lambda op: condition(op.opview))

    def pattern(self, op: _Named) -> Callable[[_Function], _Function]:
        """Add the decorated `function(op, rewriter)` for ops of one kind.

        It replaces its op, erases it or makes it legal in place. If it does not apply, it raises
        `Decline` before it changes any existing op. Any other exception ends the conversion.
        """

        def add(function: _Function) -> _Function:
            self._add("pattern", [op], function)
            return function

        return add

    def convert_types_of(self, *ops: _Named) -> Self:
        """Make these ops legal once their types are, and convert them by changing only those."""
        return self._add("convert_types_of", ops)

    def convert_signatures(self) -> Self:
        """Convert the types of functions, calls and returns, and of `scf` and `cf`."""
        return self._add("convert_signatures", [""])

    def apply_partial(self, op: _Op | ir.Module) -> None:
        """Convert until no op is illegal. If that fails, the IR is as it was.

        Either way, handles to anything inside `op` then raise.
        """
        self._apply(op, is_full=False)

    def apply_full(self, op: _Op | ir.Module) -> None:
        """As `apply_partial`, until every op is legal."""
        self._apply(op, is_full=True)

    def _apply(self, op: _Op | ir.Module, is_full: bool) -> None:
        rule = functools.cache(self.types._apply_rules)
        steps = [
            (
                method,
                name,
                functools.partial(_run_pattern, function, rule)
                if method == "pattern"
                else function,
            )
            for method, name, function in self._steps
        ]
        for build in self.types._materializations:
            steps.append(("materialization", "", functools.partial(_materialize, build)))
        _native.apply_conversion(rule, op.operation, steps, is_full)


def _run_pattern(
    pattern: Callable[..., Any], rule: _Rule, op: ir.Operation, operands: list[list[ir.Value]]
) -> str | None:
    try:
        with ir.InsertionPoint(op), op.location:
            pattern(op.opview, Rewriter(rule, op, operands))
    except Decline as reason:
        return str(reason)
    return None


def _materialize(
    build: Callable[..., Any], cast: ir.Operation, values: list[ir.Value], types: list[ir.Type]
) -> list[Any] | None:
    with ir.InsertionPoint(cast), cast.location:
        return as_replacements(build(values, types))
