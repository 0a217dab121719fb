"""Rewrite patterns, written in Python or in PDL, and the drivers that apply them."""

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from . import _native, ir

__all__ = [
    "FrozenRewritePatternSet",
    "GreedyRewriteConfig",
    "GreedyRewriteStrictness",
    "GreedySimplifyRegionLevel",
    "PDLModule",
    "PDLResultList",
    "PatternRewriter",
    "RewritePatternSet",
    "apply_patterns_and_fold_greedily",
    "walk_and_apply_patterns",
]

_Op = ir.Operation | ir.OpView
_NativeFunction = Callable[["PatternRewriter", "PDLResultList", list[Any]], object]


class GreedyRewriteStrictness(enum.IntEnum):
    ANY_OP = 0
    EXISTING_AND_NEW_OPS = 1
    EXISTING_OPS = 2

    __str__ = __repr__ = enum.Enum.__str__


class GreedySimplifyRegionLevel(enum.IntEnum):
    DISABLED = 0
    NORMAL = 1
    AGGRESSIVE = 2

    __str__ = __repr__ = enum.Enum.__str__


@dataclass(slots=True, kw_only=True)
class GreedyRewriteConfig:
    """How the greedy driver works. A limit of -1 is no limit."""

    max_iterations: int = 10
    max_num_rewrites: int = -1
    use_top_down_traversal: bool = False
    enable_folding: bool = True
    enable_constant_cse: bool = True
    strictness: GreedyRewriteStrictness = GreedyRewriteStrictness.ANY_OP
    region_simplification_level: GreedySimplifyRegionLevel = GreedySimplifyRegionLevel.AGGRESSIVE


class PatternRewriter:
    """Edits for a pattern. The driver also hears of edits that are made without it."""

    def __init__(self, root: _Op | None) -> None:
        self._root = root

    @property
    def ip(self) -> ir.InsertionPoint:
        """The place before the matched op."""
        if self._root is None:
            raise RuntimeError("a PDL constraint has no insertion point")
        return ir.InsertionPoint(self._root)

    def replace_op(
        self,
        op: _Op,
        new_op: _Op | Iterable[ir.Value] | None = None,
        *,
        values: Iterable[ir.Value] | None = None,
    ) -> None:
        """Make the users of `op` use another op's results, or these values, and erase it."""
        given = values if new_op is None else new_op
        if given is None:
            raise TypeError("replace_op needs an operation or a list of values")
        op._replace(given.results if isinstance(given, (ir.Operation, ir.OpView)) else given)

    def erase_op(self, op: _Op) -> None:
        op.erase()


class FrozenRewritePatternSet:
    """Patterns that are ready for a driver. Make one with a `freeze` method."""

    def __init__(self, context: ir.Context, patterns: Iterable[Any], pdl: Any = None) -> None:
        self._context, self._patterns, self._pdl = context, list(patterns), pdl
        self._copy: _native.NativePatterns | None = None

    def _apply(self, target: _Op | ir.Module, config: GreedyRewriteConfig | None) -> bool:
        if target.context is not self._context:
            raise ValueError("the operation belongs to another context than the patterns")
        return _native.apply_patterns(target.operation, self._patterns, self._pdl, config)

    @property
    def _CAPIPtr(self) -> object:
        if self._copy is None and self._pdl is not None:
            self._copy = _native.NativePatterns.of(self._pdl[0])
        if self._copy is not None:
            return self._copy.capsule(self)
        return _native.opaque_capsule("FrozenRewritePatternSet", self)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "FrozenRewritePatternSet":
        return _native.from_capsule("FrozenRewritePatternSet", capsule)


class RewritePatternSet:
    def __init__(self, context: ir.Context | None = None) -> None:
        self._context = ir.Location.unknown(context).context
        self._patterns: list[tuple[str, int, Callable[[ir.OpView], bool]]] = []

    def add(
        self, root: type | str, fn: Callable[[Any, PatternRewriter], Any], benefit: int = 1
    ) -> None:
        """Add `fn(op, rewriter)` for ops of a class or a name. A true result means no match."""
        name = root if isinstance(root, str) else getattr(root, "OPERATION_NAME", None)
        if not isinstance(name, str):
            raise TypeError("the root of a pattern must be an op's class or its name")
        self._patterns.append((name, benefit, lambda op: not fn(op, PatternRewriter(op))))

    def freeze(self) -> FrozenRewritePatternSet:
        return FrozenRewritePatternSet(self._context, self._patterns)


class PDLResultList:
    """Collects the results of a native PDL function."""

    def __init__(self) -> None:
        self._items: list[Any] = []

    def append(self, result: ir.Value | _Op | ir.Type | ir.Attribute, /) -> None:
        self._items.append(result)


class PDLModule:
    """The `pdl.pattern` ops of a module, as they are now, and the functions that they call.

    A function is `function(rewriter, results, values)`. A true result means that it failed.
    """

    def __init__(self, module: ir.Module) -> None:
        self._module = module.operation.clone(ip=False)
        self._constraints: dict[str, Callable[..., Any]] = {}
        self._rewrites: dict[str, Callable[..., Any]] = {}

    def register_constraint_function(self, name: str, function: _NativeFunction, /) -> None:
        self._constraints[name] = lambda root, values: _call(function, root, values)

    def register_rewrite_function(self, name: str, function: _NativeFunction, /) -> None:
        def rewrite(root: _Op | None, values: list[Any]) -> list[Any]:
            if (results := _call(function, root, values)) is None:
                raise RuntimeError(f"the PDL rewrite function '{name}' failed")
            return results

        self._rewrites[name] = rewrite

    def freeze(self) -> FrozenRewritePatternSet:
        pdl = (self._module, list(self._constraints.items()), list(self._rewrites.items()))
        return FrozenRewritePatternSet(self._module.context, (), pdl)


def _call(function: _NativeFunction, root: _Op | None, values: list[Any]) -> list[Any] | None:
    results = PDLResultList()
    return None if function(PatternRewriter(root), results, values) else results._items


def apply_patterns_and_fold_greedily(
    op: _Op | ir.Module | None = None,
    set: FrozenRewritePatternSet | None = None,
    config: GreedyRewriteConfig | None = None,
    *,
    module: ir.Module | None = None,
) -> None:
    """Rewrite and fold until nothing changes. Afterwards, handles to anything inside raise."""
    target = module if op is None else op
    if target is None or set is None:
        raise TypeError("expected a module or an operation, and a FrozenRewritePatternSet")
    if not set._apply(target, config or GreedyRewriteConfig()):
        raise RuntimeError("pattern application failed to converge")


def walk_and_apply_patterns(op: _Op | ir.Module, set: FrozenRewritePatternSet) -> None:
    """Try the patterns once on each op inside `op`, innermost first, without folding."""
    set._apply(op, None)
