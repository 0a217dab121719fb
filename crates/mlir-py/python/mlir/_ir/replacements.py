"""The ways in which a user's function may give the replacements of an op's results."""

from typing import Any

from .._native import Uniqued, Value, _OperationBase


def as_replacements(given: Any) -> list[Any] | None:
    """A list, from a value, an attribute, an op that stands for its results, or a list of these."""
    if given is None:
        return None
    if isinstance(given, _OperationBase):
        return list(given.operation.results)
    if isinstance(given, (Value, Uniqued)):
        return [given]
    return [one for item in given for one in as_replacements(item) or ()]
