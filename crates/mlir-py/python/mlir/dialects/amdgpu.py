"""The `amdgpu` dialect."""

from typing import Self

from .. import ir
from .._ir.types import ConcreteType, _Mnemonic
from ._amdgpu_enum_gen import *
from ._amdgpu_ops_gen import *
from ._exports import declare_exports


class TDMDescriptorType(_Mnemonic, name="amdgpu.tdm_descriptor"): ...


class TDMBaseType(ConcreteType, name="amdgpu.tdm_base"):
    @classmethod
    def get(cls, element_type: ir.Type, context: ir.Context | None = None) -> Self:
        text = f"!amdgpu.tdm_base<{ir.Type(element_type)}>"
        return cls._parse(text, context or element_type.context)


class TDMGatherBaseType(ConcreteType, name="amdgpu.tdm_gather_base"):
    @classmethod
    def get(
        cls, element_type: ir.Type, index_type: ir.Type, context: ir.Context | None = None
    ) -> Self:
        text = f"!amdgpu.tdm_gather_base<{ir.Type(element_type)}, {ir.Type(index_type)}>"
        return cls._parse(text, context or element_type.context)


declare_exports(globals())
