"""The `llvm` dialect."""

from collections.abc import Sequence

from .. import _native, ir
from .._ir.types import ConcreteType as _ConcreteType
from .._native import make as _make
from . import _llvm_ops_gen as _gen
from ._exports import declare_exports
from ._llvm_enum_gen import *
from ._llvm_ops_gen import *
from ._ods_common import Ip, Loc


class PointerType(_ConcreteType, name="llvm.ptr"):
    """An opaque pointer."""

    @staticmethod
    def get(
        address_space: int | None = None, *, context: ir.Context | None = None
    ) -> "PointerType":
        return PointerType(ir.Type.parse(f"!llvm.ptr<{int(address_space or 0)}>", context))

    @property
    def address_space(self) -> int:
        return int(str(self).removeprefix("!llvm.ptr").strip("<>") or 0)


class StructType(_ConcreteType, name="llvm.struct"):
    """A literal struct, or an identified one whose body can be set once."""

    @staticmethod
    def get_literal(
        elements: Sequence[ir.Type],
        *,
        packed: bool = False,
        loc: Loc = None,
        context: ir.Context | None = None,
    ) -> "StructType":
        return _make("llvm_struct", context or loc, loc, elements, packed)

    @staticmethod
    def get_literal_unchecked(
        elements: Sequence[ir.Type], *, packed: bool = False, context: ir.Context | None = None
    ) -> "StructType":
        return StructType.get_literal(elements, packed=packed, context=context)

    @staticmethod
    def get_identified(name: str, *, context: ir.Context | None = None) -> "StructType":
        return _make("llvm_named_struct", context, name)

    @staticmethod
    def get_opaque(name: str, context: ir.Context | None = None) -> "StructType":
        return _make("llvm_opaque_struct", context, name)

    @staticmethod
    def new_identified(
        name: str,
        elements: Sequence[ir.Type],
        *,
        packed: bool = False,
        context: ir.Context | None = None,
    ) -> "StructType":
        """A struct named `name`, with a suffix if that name is taken."""
        return _make("llvm_fresh_struct", context, name, elements, packed)

    def set_body(self, elements: Sequence[ir.Type], *, packed: bool = False) -> None:
        _make("set_llvm_struct_body", self, self, elements, packed)

    @property
    def name(self) -> str | None:
        return _make("llvm_struct_parts", self, self)[0]

    @property
    def body(self) -> list[ir.Type] | None:
        return _make("llvm_struct_parts", self, self)[1]

    @property
    def packed(self) -> bool:
        return _make("llvm_struct_parts", self, self)[2]

    @property
    def opaque(self) -> bool:
        return self.body is None


def mlir_constant(value: ir.Attribute, *, loc: Loc = None, ip: Ip = None) -> ir.Value:
    return _gen.ConstantOp(value.type, value, loc=loc, ip=ip).result


def translate_module_to_llvmir(module: ir.Operation | ir.OpView) -> str:
    """The text of the LLVM IR for a module in the `llvm` dialect."""
    return _native.to_llvm_ir(module)


declare_exports(globals())
