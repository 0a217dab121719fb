"""`Operation.print`. The text is complete before the first write, so the file may edit the IR."""

import sys
from typing import Any

from .._native import AsmState, _OperationBase

_FLAGS = (
    "large_elements_limit",
    "large_resource_limit",
    "enable_debug_info",
    "pretty_debug_info",
    "print_generic_op_form",
    "use_local_scope",
    "use_name_loc_as_prefix",
    "assume_verified",
)


def print_operation(
    op: _OperationBase, args: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> None:
    options = dict(kwargs or {})
    has_state = "state" in options or (bool(args) and isinstance(args[0], AsmState))
    names = (
        ("state", "file", "binary") if has_state else (*_FLAGS, "file", "binary", "skip_regions")
    )
    positional = dict(zip(names, args, strict=False))
    if len(args) > len(names) or positional.keys() & options or options.keys() - set(names):
        raise TypeError(f"print() takes each of these at most once: {', '.join(names)}")
    options |= positional
    file, binary = options.pop("file", None), options.pop("binary", False)
    text: Any = options["state"]._text_of(op) if has_state else op.get_asm(**options)
    (sys.stdout if file is None else file).write(text.encode() if binary else text)
