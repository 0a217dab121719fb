"""The options of `mlir.jit.compile`, as the native compiler takes them."""

from dataclasses import dataclass, field, fields
from typing import get_args, get_origin


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    checked: bool = True
    strict: bool = False
    optimize: bool = True
    max_vector_bits: int | None = None
    schedule: str | None = None
    pipeline: str | None = None
    shared_libs: list[str] = field(default_factory=list)
    cache: bool = True
    profile: bool = False
    #: A function, its argument, and the result that the argument receives.
    donations: tuple[tuple[str, int, int], ...] = ()
    #: The file name that errors show.
    source_name: str = "-"

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is option.default:
                continue
            if get_origin(option.type) is list:
                fits = isinstance(value, list) and all(isinstance(item, str) for item in value)
            elif get_origin(option.type) is tuple:
                fits = isinstance(value, tuple)
            else:
                fits = type(value) in (get_args(option.type) or [option.type])
            if not fits:
                wanted = option.type.__name__ if type(option.type) is type else option.type
                raise TypeError(f"`{option.name}` must be {wanted}, not {value!r:.80}")
        if self.max_vector_bits not in (None, 128, 256, 512):
            raise ValueError(
                f"`max_vector_bits` must be 128, 256 or 512, not {self.max_vector_bits}"
            )
