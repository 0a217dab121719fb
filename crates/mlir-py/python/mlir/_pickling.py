"""The state in a pickled program or kernel. Every later release must go on reading each format.

A pickle calls `mlir.jit._load(*state)`. In format 2 the state is:

- the number 2;
- a text that tells apart two compilations of one source, which have globals of their own;
- the saved program in bytes, which has a version and a checksum of its own;
- a tuple with the name and the value of each symbol. In a cycle, a dict would still be empty;
- the name of the kernel, or `None` for the whole program.

In format 1 it is:

- the number 1;
- the SHA-256 of the next two, with a zero byte between them. MLIR may crash on damaged bytecode;
- a header, as JSON in bytes: `id`, `kernel`, the names of the `symbols`, whether the source may
  hold `unregistered_dialects`, and the fields of `Settings` apart from `cache`;
- the source, as text or bytecode in bytes;
- a tuple with the value of each symbol.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pickle import UnpicklingError
from typing import Any

from . import ir
from ._settings import Settings

FORMAT = 2


@dataclass(frozen=True, slots=True)
class Pickled:
    id: str
    #: A saved program or, with `settings`, a source.
    contents: bytes
    symbols: dict[str, Callable[..., Any]]
    kernel: str | None
    settings: Settings | None = None
    unregistered_dialects: bool = False

    def source(self) -> bytes | ir.Module:
        if not self.unregistered_dialects:
            return self.contents
        context = ir.Context()
        context.allow_unregistered_dialects = True
        return ir.Module.parse(self.contents, context)


def decode(state: tuple[Any, ...]) -> Pickled:
    if state and type(state[0]) is int and state[0] > FORMAT:
        raise UnpicklingError(
            f"this mlir.jit program was pickled in format {state[0]}; upgrade mlir-py to read it"
        )
    try:
        pickled = _decode_parts(state)
        facts = pickled.id, "" if pickled.kernel is None else pickled.kernel
        if [*map(type, facts), type(pickled.unregistered_dialects)] != [str, str, bool]:
            raise TypeError("its header has a field of the wrong type")
        if not all(type(name) is str and callable(f) for name, f in pickled.symbols.items()):
            raise TypeError(f"it lacks a function for each of {list(pickled.symbols)}")
    except (TypeError, ValueError, KeyError, RecursionError) as error:
        raise UnpicklingError(f"this pickled mlir.jit program is damaged: {error}") from None
    return pickled


def _decode_parts(state: tuple[Any, ...]) -> Pickled:
    match state:
        case (bool() | float(), *_):
            pass  # These can equal a format's number.
        case (2, str(id_), bytes(saved), tuple(pairs), kernel):
            return Pickled(id_, saved, dict(pairs), kernel)
        case (1, bytes(checksum), bytes(header), bytes(source), tuple(values)):
            digest = hashlib.sha256(header + b"\0")
            digest.update(source)
            if digest.digest() != checksum:
                raise ValueError("its checksum is wrong")
            fields = dict(json.loads(header))
            id_, kernel, names = (fields.pop(key) for key in ("id", "kernel", "symbols"))
            unregistered = fields.pop("unregistered_dialects")
            symbols = dict(zip(names if type(names) is list else (), values, strict=True))
            return Pickled(id_, source, symbols, kernel, Settings(**fields), unregistered)
    raise TypeError("its parts are not those of any format")
