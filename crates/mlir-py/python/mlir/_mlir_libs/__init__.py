"""Upstream's private entry points, which generated dialect modules and some programs import."""

from .._ir.context import (
    append_load_on_create_dialect,
    get_dialect_registry,
    get_load_on_create_dialects,
)

__all__ = ["append_load_on_create_dialect", "get_dialect_registry", "get_load_on_create_dialects"]
