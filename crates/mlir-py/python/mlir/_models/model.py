"""A compiled model, which is called as its framework would call it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, final

import numpy as np

from .._native import Kernel, Profile


@dataclass(frozen=True, kw_only=True)
class Interface:
    """How a model's inputs and outputs map to its kernel's arguments and results."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    #: For each argument of the kernel, the input that it is part of, and its dtype.
    arguments: Sequence[tuple[str, np.dtype[Any]]]
    #: linalg's integers have no sign, so the kernel cannot say which results are unsigned.
    result_dtypes: Sequence[np.dtype[Any]]
    #: For each donated argument, the result that it receives.
    donated: dict[int, int] = field(default_factory=dict)
    #: JAX's nestings of the inputs and of the outputs.
    trees: tuple[Any, Any] | None = None


@final
class Model:
    """What `from_onnx` and `from_jax` return. It takes the model's inputs by position or by name.

    It may be called from many threads at once, and pickled.
    """

    #: The compiled function, which takes and returns a flat list of arrays.
    kernel: Kernel
    _interface: Interface

    def __init__(self) -> None:
        raise TypeError("a Model is made by mlir.jit.from_onnx or mlir.jit.from_jax")

    @classmethod
    def _of(cls, kernel: Kernel, interface: Interface) -> "Model":
        model = cls.__new__(cls)
        model.kernel, model._interface = kernel, interface
        return model

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs, in order."""
        return self._interface.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of an ONNX model's outputs, in order. A JAX function has none."""
        return self._interface.outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        returned, dtypes = (
            self.kernel(*self._arguments(args, kwargs)),
            self._interface.result_dtypes,
        )
        results = [
            result if result.dtype == dtype else result.view(dtype)
            for result, dtype in zip(
                [returned] if len(dtypes) == 1 else returned or (), dtypes, strict=True
            )
        ]
        if self._interface.trees:
            return self._interface.trees[1].unflatten(results)
        return results[0] if len(results) == 1 else tuple(results)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Calls it once, and says where the time went. It needs the option `profile=True`."""
        return self.kernel.profile(*self._arguments(args, kwargs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a saved program, whose function `main` is `kernel`."""
        self.kernel._program.save(path)

    def __repr__(self) -> str:
        return f"<mlir.jit.Model of {', '.join(self.inputs) or 'no inputs'}>"

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        interface = self._interface
        rest = interface.inputs[len(args) :]
        if len(args) > len(interface.inputs) or kwargs.keys() != set(rest):
            given = f"{len(args)} by position" + (f" and {list(kwargs)}" if kwargs else "")
            raise TypeError(f"the model takes {list(interface.inputs)}, but was given {given}")
        values = [*args, *(kwargs[name] for name in rest)]
        if interface.trees:
            values = interface.trees[0].flatten_up_to(values)
        arrays = [
            self._array(value, *argument)
            for value, argument in zip(values, interface.arguments, strict=True)
        ]
        for index in interface.donated:
            if not arrays[index].flags.writeable:
                arrays[index] = arrays[index].copy()
        return arrays

    def _array(self, value: Any, name: str, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        array = np.asarray(value)
        if array.dtype == dtype:
            return array
        is_literal = isinstance(value, (bool, int, float, complex, list, tuple))
        if is_literal and array.dtype.kind in _LITERAL_KINDS.get(dtype.kind, "biuf"):
            return np.asarray(value, dtype)
        # JAX narrows 64-bit numbers in the same way.
        is_wide = array.dtype.kind == dtype.kind and array.dtype.itemsize == 2 * dtype.itemsize >= 8
        if is_wide and self._interface.trees:
            return array.astype(dtype)
        if array.dtype.newbyteorder() == dtype:
            return array
        raise TypeError(f"the input {name!r} must hold {dtype}, not {array.dtype}")


#: For a kind of element, the kinds of Python's numbers that may stand for it. Floats take the rest.
_LITERAL_KINDS = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}
