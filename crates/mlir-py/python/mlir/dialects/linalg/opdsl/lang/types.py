"""Variables for element types, which a call binds. `I32`, `I64`, `F32` and `F64` are fixed."""

from ._names import Named

__all__ = ["F32", "F64", "I32", "I64", "T", "TV", "TypeVar", "U", "V"]


class TypeVar(Named): ...


TV = TypeVar.create_expando()
I32, I64, F32, F64, T, U, V = TV.I32, TV.I64, TV.F32, TV.F64, TV.T, TV.U, TV.V
