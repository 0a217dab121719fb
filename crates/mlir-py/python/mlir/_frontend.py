"""Lowers a user's dialects for `mlir.jit`, which compiles and pickles only the result."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _native, ir
from .passmanager import ExternalPass, PassManager

Pass = Callable[[ir.Operation, ExternalPass], object]
Passes = Mapping[str, Pass] | Iterable[Pass]

_ANCHOR = "builtin.module"


def by_name(passes: Passes) -> list[tuple[str, Pass]]:
    if isinstance(passes, Mapping):
        return list(passes.items())
    if isinstance(passes, str) or not isinstance(passes, Iterable):
        raise TypeError("`passes` is a list of functions, or a dict of them by name")
    return [(getattr(run, "__name__", "pass").replace("_", "-"), run) for run in passes]


def lower(
    source: bytes | ir.Module | ir.Operation | ir.OpView,
    file_name: str,
    dialects: list[Any],
    passes: list[tuple[str, Pass]],
    pipeline: str | None,
) -> tuple[ir.Operation, str | None]:
    """A lowered copy of the source, and the pipeline if it is still to be run."""
    context = ir.Context() if isinstance(source, bytes) else source.context
    with context, ir.Location.unknown():
        for dialect in dialects:
            dialect.load()
        manager, named = PassManager(_ANCHOR), False
        for name, run in passes:
            manager.define(name, run)
            if pipeline is not None and _native.names_pass(pipeline, name):
                named = True
            else:
                manager.add(run, name)
        if pipeline is not None and named:
            manager.add(_without_anchor(pipeline.strip()))
        module, symbol = _module_of(source, file_name)
        manager.run(module)
        _refuse_leftovers(module, {dialect.DIALECT_NAMESPACE for dialect in dialects})
        lowered = module if symbol is None else ir.SymbolTable(module)[symbol].operation
    return lowered, None if named else pipeline


def _refuse_leftovers(module: ir.Operation, namespaces: set[str]) -> None:
    def check(op: ir.Operation) -> ir.WalkResult:
        if op.name.partition(".")[0] in namespaces:
            raise ir.MLIRError(f"no pass lowered '{op.name}' at {op.location}", [])
        return ir.WalkResult.ADVANCE

    module.walk(check)


def _without_anchor(pipeline: str) -> str:
    is_wrapped = pipeline.startswith(f"{_ANCHOR}(") and pipeline.endswith(")")
    return pipeline[len(_ANCHOR) + 1 : -1] if is_wrapped else pipeline


def _module_of(
    source: bytes | ir.Module | ir.Operation | ir.OpView, file_name: str
) -> tuple[ir.Operation, str | None]:
    """A module that may be changed, and the name of the source in it if that is one function."""
    if isinstance(source, bytes):
        return _native.parse_named_module(source, file_name), None
    op = source.operation
    if op.name == _ANCHOR:
        return op.clone(ip=False).operation, None
    symbol = ir.SymbolTable.get_symbol_name(op).value
    if op.parent is not None:
        return op.parent.clone(ip=False).operation, symbol
    module = ir.Module.create()
    op.clone(ip=ir.InsertionPoint(module.body))
    return module.operation, symbol
