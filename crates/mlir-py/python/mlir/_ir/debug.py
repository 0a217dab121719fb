"""LLVM's debug output, which only a build of LLVM with assertions writes."""

from collections.abc import Sequence

from .. import _native


class _Flags(type):
    @property
    def flag(cls) -> bool:
        return _native.global_debug()

    @flag.setter
    def flag(cls, enable: bool) -> None:
        _native.global_debug(enable)


class _GlobalDebug(metaclass=_Flags):
    @staticmethod
    def set_types(types: str | Sequence[str]) -> None:
        _native.set_debug_types([types] if isinstance(types, str) else types)
