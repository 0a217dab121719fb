"""Gives `__all__` to a dialect's module that adds to what `mlir-tblgen` generates."""

from typing import Any


def declare_exports(namespace: dict[str, Any]) -> None:
    """Export what the module or its generated half defines without an underscore, and no import.

    A written `__all__` would hide the generated names from type checkers.
    """

    def is_own(item: object) -> bool:
        home = getattr(item, "__module__", "")
        return home == namespace["__name__"] or home.endswith(("_ops_gen", "_enum_gen"))

    public = (name for name, item in namespace.items() if name[0] != "_" and is_own(item))
    namespace["__all__"] = sorted(public)
