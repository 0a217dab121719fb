"""Runs transform scripts."""

from dataclasses import dataclass

from ... import _native, ir

__all__ = ["TransformOptions", "apply_named_sequence", "copy_symbols_and_merge_into"]

_Root = ir.Module | ir.Operation | ir.OpView


@dataclass
class TransformOptions:
    """The checks for stale handles always run: without them a script could read freed IR."""

    expensive_checks: bool = True
    enforce_single_top_level_transform_op: bool = True


def apply_named_sequence(
    payload_root: _Root,
    transform_root: _Root,
    transform_module: _Root,
    transform_options: TransformOptions | None = None,
) -> None:
    """Apply `transform_root`, a sequence in `transform_module`, to the payload."""
    options = transform_options or TransformOptions()
    try:
        _native.apply_transform(
            payload_root.operation,
            transform_root.operation,
            transform_module.operation,
            options.enforce_single_top_level_transform_op,
        )
    except ir.MLIRError as error:
        raise ValueError(f"Failed to apply named transform sequence.\n{error}") from error


def copy_symbols_and_merge_into(target: _Root, other: _Root) -> None:
    """Copy the symbols of `other` into `target`, renaming private ones that clash."""
    try:
        _native.merge_symbols(target.operation, other.operation)
    except ir.MLIRError as error:
        raise ValueError(f"Failed to merge symbols.\n{error}") from error
