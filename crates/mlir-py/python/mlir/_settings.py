"""All that `mlir.jit` needs to compile a source again, apart from its symbols' values."""

from dataclasses import dataclass, fields
from typing import get_args, get_origin


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The options of `mlir.jit.compile`, and three facts about the source. A pickle holds these."""

    checked: bool
    strict: bool
    optimize: bool
    max_vector_bits: int | None
    schedule: str | None
    pipeline: str | None
    shared_libs: list[str]
    symbols: list[str]
    #: Tells apart two compilations of one source, which have globals of their own.
    id: str
    #: The file name that errors show.
    source_name: str
    #: Whether the source is IR from a context that allows unregistered dialects.
    unregistered_dialects: bool

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is list:
                fits = isinstance(value, list) and all(isinstance(item, str) for item in value)
            else:
                fits = type(value) in (get_args(field.type) or [field.type])
            if not fits:
                wanted = field.type.__name__ if type(field.type) is type else field.type
                raise TypeError(f"`{field.name}` must be {wanted}, not {value!r:.80}")
        if self.max_vector_bits not in (None, 128, 256, 512):
            raise ValueError(
                f"`max_vector_bits` must be 128, 256 or 512, not {self.max_vector_bits}"
            )
