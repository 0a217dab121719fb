"""The state in a pickled program or kernel. Every later release must go on reading each format.

A pickle calls `mlir.jit._load(*state)`. In format 1 the state is:

- the number 1;
- the SHA-256 of the next two, with a zero byte between them. MLIR may crash on damaged bytecode;
- a header, as JSON in bytes: the fields of `Settings`, and `kernel`, a name or null;
- the source, as text or bytecode in bytes;
- a tuple with the value of each of the header's `symbols`.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from pickle import UnpicklingError
from typing import Any

from ._settings import Settings

FORMAT = 1


@dataclass(frozen=True, slots=True)
class Pickled:
    settings: Settings
    source: bytes
    symbols: tuple[Any, ...]
    #: `None` stands for the whole program.
    kernel: str | None


def checksum(header: bytes, source: bytes) -> bytes:
    digest = hashlib.sha256(header + b"\0")
    digest.update(source)
    return digest.digest()


def encode(pickled: Pickled) -> tuple[Any, ...]:
    header = json.dumps({**asdict(pickled.settings), "kernel": pickled.kernel}).encode()
    return FORMAT, checksum(header, pickled.source), header, pickled.source, pickled.symbols


def decode(state: tuple[Any, ...]) -> Pickled:
    if state and type(state[0]) is int and state[0] > FORMAT:
        raise UnpicklingError(
            f"this mlir.jit program was pickled in format {state[0]}; upgrade mlir-py to read it"
        )
    try:
        return _decode_format_1(state)
    except (TypeError, ValueError, RecursionError) as error:
        raise UnpicklingError(f"this pickled mlir.jit program is damaged: {error}") from None


def _decode_format_1(state: tuple[Any, ...]) -> Pickled:
    if [type(part) for part in state] != [int, bytes, bytes, bytes, tuple] or state[0] != 1:
        raise TypeError("its parts are not those of any format")
    _, expected, header, source, symbols = state
    if checksum(header, source) != expected:
        raise ValueError("its checksum is wrong")
    fields = json.loads(header)
    if not isinstance(fields, dict) or not isinstance(fields.get("kernel", 0), str | None):
        raise TypeError("its header does not say which kernel it is")
    kernel = fields.pop("kernel")
    settings = Settings(**fields)
    if len(symbols) != len(settings.symbols) or not all(map(callable, symbols)):
        raise TypeError(f"it lacks a function for each of {settings.symbols}")
    return Pickled(settings, source, symbols, kernel)
