"""What generated dialect modules know as `_cext`."""

import sys
from collections.abc import Iterable

from .. import ir, passmanager, rewrite
from .._ir import registry
from .._ir.location import Tracebacks
from .._ir.registry import (
    register_dialect,
    register_operation,
    register_type_caster,
    register_value_caster,
)

__all__ = [
    "globals",
    "ir",
    "passmanager",
    "register_dialect",
    "register_operation",
    "register_type_caster",
    "register_value_caster",
    "rewrite",
]

for _module in (ir, passmanager, rewrite):
    sys.modules[__name__ + _module.__name__.removeprefix("mlir")] = _module


class _Globals:
    @property
    def dialect_search_modules(self) -> list[str]:
        return list(registry.search_modules)

    @dialect_search_modules.setter
    def dialect_search_modules(self, modules: Iterable[str]) -> None:
        registry.search_modules[:] = modules
        registry.forget_searches()

    def append_dialect_search_prefix(self, module_name: str) -> None:
        self.dialect_search_modules += [module_name]

    def _check_dialect_module_loaded(self, dialect_namespace: str) -> bool:
        return registry.load_dialect_module(dialect_namespace)

    def loc_tracebacks_enabled(self) -> bool:
        return Tracebacks.enabled

    def set_loc_tracebacks_enabled(self, enabled: bool) -> None:
        Tracebacks.enable(enabled)

    def loc_tracebacks_frame_limit(self) -> int:
        return Tracebacks.frame_limit

    def set_loc_tracebacks_frame_limit(self, limit: int) -> None:
        Tracebacks.frame_limit = limit

    def register_traceback_file_inclusion(self, filename: str) -> None:
        Tracebacks.included.append(filename)

    def register_traceback_file_exclusion(self, filename: str) -> None:
        Tracebacks.included[:] = [other for other in Tracebacks.included if other != filename]
        Tracebacks.excluded.append(filename)


globals = _Globals()
