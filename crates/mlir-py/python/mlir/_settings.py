"""The options of `mlir.jit.compile`, as the native compiler takes them."""

from dataclasses import dataclass, field, fields
from types import UnionType
from typing import get_args, get_origin


@dataclass(slots=True, kw_only=True)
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
        for name, annotation, classes in _FIELDS:
            value = getattr(self, name)
            if type(value) not in classes or (
                type(value) is list and not all(isinstance(item, str) for item in value)
            ):
                wanted = annotation.__name__ if type(annotation) is type else annotation
                raise TypeError(f"`{name}` must be {wanted}, not {value!r:.80}")
        if self.max_vector_bits not in (None, 128, 256, 512):
            raise ValueError(
                f"`max_vector_bits` must be 128, 256 or 512, not {self.max_vector_bits}"
            )


def _classes(annotation: object) -> tuple[object, ...]:
    is_union = isinstance(annotation, UnionType)
    return get_args(annotation) if is_union else (get_origin(annotation) or annotation,)


_FIELDS = [(option.name, option.type, _classes(option.type)) for option in fields(Settings)]
