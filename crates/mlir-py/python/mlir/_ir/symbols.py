"""Symbol tables."""

from collections.abc import Callable

from .. import _native
from .._native import Operation, OpView, _OperationBase
from .attributes import StringAttr

_VISIBILITIES = ("public", "private", "nested")


def _required(symbol: _OperationBase, name: str, what: str) -> StringAttr:
    if name not in symbol.attributes:
        raise ValueError(f"Expected operation to have a symbol {what}.")
    return StringAttr(symbol.attributes[name])


class SymbolTable:
    """The symbols directly inside an op. Each answer is checked against the IR as it is now."""

    def __init__(self, operation: _OperationBase, /) -> None:
        if not _native.is_symbol_table(operation):
            raise TypeError("Operation is not a Symbol Table.")
        _native.check_symbol_table(operation)
        self._table = operation

    def __getitem__(self, name: str, /) -> OpView:
        if (symbol := _native.lookup_symbol(self._table, name)) is None:
            raise KeyError(f"Symbol '{name}' not in the symbol table.")
        return symbol

    def __contains__(self, name: str, /) -> bool:
        return _native.lookup_symbol(self._table, name) is not None

    def __delitem__(self, name: str, /) -> None:
        self[name].erase()

    def insert(self, operation: _OperationBase) -> StringAttr:
        """Add a symbol, under a fresh name if its own is taken, and return the name that it has."""
        self.get_symbol_name(operation)
        return StringAttr.get(_native.insert_symbol(self._table, operation), self._table.context)

    def erase(self, operation: _OperationBase) -> None:
        if operation.parent != self._table:
            raise ValueError("the operation is not in this symbol table")
        operation.erase()

    @staticmethod
    def get_symbol_name(symbol: _OperationBase) -> StringAttr:
        return _required(symbol, "sym_name", "name")

    @staticmethod
    def set_symbol_name(symbol: _OperationBase, name: str) -> None:
        _required(symbol, "sym_name", "name")
        symbol.attributes["sym_name"] = StringAttr.get(name, symbol.context)

    @staticmethod
    def get_visibility(symbol: _OperationBase) -> StringAttr:
        return _required(symbol, "sym_visibility", "visibility")

    @staticmethod
    def set_visibility(symbol: _OperationBase, visibility: str) -> None:
        if visibility not in _VISIBILITIES:
            raise ValueError("Expected visibility to be 'public', 'private' or 'nested'")
        _required(symbol, "sym_name", "name")
        symbol.attributes["sym_visibility"] = StringAttr.get(visibility, symbol.context)

    @staticmethod
    def replace_all_symbol_uses(old_symbol: str, new_symbol: str, from_op: _OperationBase) -> None:
        _native.replace_symbol_uses(from_op, old_symbol, new_symbol)

    @staticmethod
    def walk_symbol_tables(
        from_op: _OperationBase,
        all_sym_uses_visible: bool,
        callback: Callable[[Operation, bool], object],
    ) -> None:
        """Call back with each table, innermost first, and whether all its uses can be seen."""
        op, visible = from_op.operation, True
        if is_table := _native.is_symbol_table(op):
            is_private = str(op.attributes.get("sym_visibility")) == '"private"'
            visible = all_sym_uses_visible or is_private or "sym_name" not in op.attributes
        for child in [child for region in op.regions for block in region for child in block]:
            if child.regions:
                SymbolTable.walk_symbol_tables(child, visible, callback)
        if is_table:
            callback(op, visible)
