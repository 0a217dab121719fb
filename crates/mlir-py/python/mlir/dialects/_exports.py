"""Gives `__all__` to a dialect's module that adds to what `mlir-tblgen` generates."""

import typing
from typing import Any

from .. import ir

# Libraries annotate with these after nothing but a star import of one of upstream's dialects.
_TYPING = ("Any", "Dict", "Iterable", "List", "Optional", "Sequence", "Tuple", "Union")


def declare_exports(namespace: dict[str, Any], *, with_ir: bool = False, **others: object) -> None:
    """Export `others`, and what the module or its generated half defines without an underscore.

    A written `__all__` would hide the generated names from type checkers. `with_ir` is for the
    modules that upstream makes pass on all of `mlir.ir`.
    """

    def is_own(item: object) -> bool:
        home = getattr(item, "__module__", "")
        return home == namespace["__name__"] or home.endswith(("_ops_gen", "_enum_gen"))

    own = {name for name, item in namespace.items() if name[0] != "_" and is_own(item)}
    if with_ir:
        others |= {name: getattr(ir, name) for name in ir.__all__}
        others |= {name: getattr(typing, name) for name in _TYPING}
    namespace |= {name: item for name, item in others.items() if name not in namespace}
    namespace["__all__"] = sorted(own | others.keys())
