"""Converts a JAX function."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import iree
from .model import Interface

_PASSES = ["iree-stablehlo-input-transformation-pipeline"]


def convert(
    function: Callable[..., Any], examples: Sequence[Any], donate: Iterable[str | int]
) -> tuple[bytes, Interface]:
    iree.require("jax")
    import jax

    names = _names(function, len(examples))
    traced = jax.jit(function, keep_unused=True).trace(*examples)
    lowered = traced.lower(lowering_platforms=("cpu",))
    given = list(lowered.args_info[0])
    arguments, input_tree = jax.tree.flatten(given)
    results, output_tree = jax.tree.flatten(lowered.out_info)
    # For each argument of the kernel, the input that it is part of.
    owners = [name for name, tree in zip(names, given, strict=True) for _ in jax.tree.leaves(tree)]
    donated = _donated_names(donate, names)
    chosen = [index for index, owner in enumerate(owners) if owner in donated]
    interface = Interface(
        inputs=names,
        arguments=[(owner, each.dtype) for owner, each in zip(owners, arguments, strict=True)],
        result_dtypes=[result.dtype for result in results],
        donated=_pair(chosen, owners, arguments, results),
        trees=(input_tree, output_tree),
    )
    return iree.to_linalg(lowered.as_text(debug_info=True).encode(), _PASSES), interface


def _names(function: Callable[..., Any], count: int) -> tuple[str, ...]:
    """The names of the first `count` parameters. Those that `*args` takes are numbered."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    named = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    return (*named[:count], *(f"args[{index}]" for index in range(count - len(named))))


def _donated_names(donate: Iterable[str | int], names: tuple[str, ...]) -> set[str]:
    known: dict[str | int, str] = {key: name for at, name in enumerate(names) for key in (at, name)}
    try:
        return {known[key] for key in ([donate] if isinstance(donate, str) else donate)}
    except KeyError as error:
        raise ValueError(f"the function has no input {error}; it has {list(names)}") from None


def _pair(
    chosen: list[int], owners: list[str], arguments: list[Any], results: list[Any]
) -> dict[int, int]:
    """Matches from the end, since state usually follows the other results, in the inputs' order."""
    free, pairs = {at: (each.shape, each.dtype) for at, each in enumerate(results)}, {}
    for index in reversed(chosen):
        shape, dtype = arguments[index].shape, arguments[index].dtype
        fitting = [at for at, kind in free.items() if kind == (shape, dtype)]
        if not fitting:
            cause = f"no result is left with the shape {shape} and the dtype {dtype}"
            raise ValueError(f"{owners[index]!r} cannot be donated: {cause}")
        pairs[index] = fitting[-1]
        del free[fitting[-1]]
    return pairs
