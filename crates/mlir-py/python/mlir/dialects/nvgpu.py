"""The `nvgpu` dialect."""

from typing import Self

from .. import ir
from .._ir.types import ConcreteType
from . import _nvgpu_enum_gen as _enums
from ._exports import declare_exports
from ._nvgpu_enum_gen import *
from ._nvgpu_ops_gen import *


class TensorMapDescriptorType(ConcreteType, name="nvgpu.tensormap.descriptor"):
    @classmethod
    def get(
        cls,
        tensor_type: ir.Type,
        swizzle: int,
        l2promo: int,
        oob_fill: int,
        interleave: int,
        context: ir.Context | None = None,
    ) -> Self:
        text = (
            f"!nvgpu.tensormap.descriptor<tensor = {ir.MemRefType(tensor_type)}, "
            f"swizzle = {_enums.TensorMapSwizzleKind(swizzle)!s}, "
            f"l2promo = {_enums.TensorMapL2PromoKind(l2promo)!s}, "
            f"oob = {_enums.TensorMapOOBKind(oob_fill)!s}, "
            f"interleave = {_enums.TensorMapInterleaveKind(interleave)!s}>"
        )
        return cls._parse(text, context or tensor_type.context)


declare_exports(globals())
