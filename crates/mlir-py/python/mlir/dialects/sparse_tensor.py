"""The `sparse_tensor` dialect."""

import enum
import re
from collections.abc import Sequence
from typing import Any, Self

from .. import ir
from .._ir.attributes import ConcreteAttribute
from .._native import make
from ._exports import declare_exports
from ._sparse_tensor_enum_gen import *
from ._sparse_tensor_ops_gen import *


class LevelFormat(enum.IntFlag):
    dense = 1 << 16
    batch = 1 << 17
    compressed = 1 << 18
    singleton = 1 << 19
    loose_compressed = 1 << 20
    n_out_of_m = 1 << 21


class LevelProperty(enum.Enum):
    non_unique = 1
    non_ordered = 2
    soa = 4


# A level's type has 16 bits of properties, 16 of its format, and then a byte each for n and m.
_FORMAT, _N, _M = 0xFFFF0000, 32, 40


def _level_text(level: int) -> str:
    format = LevelFormat(level & _FORMAT)
    if len(format) != 1 or level & 0xFFF8 or level >> _M + 8:
        raise ValueError(f"{level} is not the type of a level")
    sizes = f"structured[{level >> _N & 0xFF}, {level >> _M}]"
    name = sizes if format is LevelFormat.n_out_of_m else format.name
    properties = [one.name.replace("_", "") for one in LevelProperty if level & one.value]
    return f"{name}({', '.join(properties)})" if properties else f"{name}"


def _map_text(levels: Sequence[int], forward: ir.AffineMap, backward: ir.AffineMap | None) -> str:
    dims = [f"d{index}" for index in range(forward.n_dims)]
    names = [f"l{index}" for index in range(len(levels))]
    if len(forward.results) != len(levels):
        raise ValueError(f"{forward} does not give {len(levels)} levels")
    specs = [f"{at} : {_level_text(of)}" for at, of in zip(forward.results, levels, strict=True)]
    head = ", ".join(f"s{index}" for index in range(forward.n_symbols))
    head = head and f"[{head}]"
    if backward is not None:
        if (backward.n_dims, len(backward.results)) != (len(levels), len(dims)):
            raise ValueError(f"{backward} is not the inverse of {forward}")
        inverse = (re.sub(r"\bd(?=\d)", "l", str(expr)) for expr in backward.results)
        dims = [f"{dim} = {expr}" for dim, expr in zip(dims, inverse, strict=True)]
        specs = [f"{name} = {spec}" for name, spec in zip(names, specs, strict=True)]
        head += "{" + ", ".join(names) + "}"
    return f"{head}({', '.join(dims)}) -> ({', '.join(specs)})"


def _field(index: int) -> Any:
    return property(lambda self: make("sparse_encoding_parts", self, self)[index])


class EncodingAttr(ConcreteAttribute, name="sparse_tensor.encoding"):
    """How a sparse tensor is stored."""

    lvl_types: list[int] = _field(0)
    dim_to_lvl: ir.AffineMap | None = _field(1)
    lvl_to_dim: ir.AffineMap | None = _field(2)
    pos_width: int = _field(3)
    crd_width: int = _field(4)
    explicit_val: ir.Attribute | None = _field(5)
    implicit_val: ir.Attribute | None = _field(6)

    @classmethod
    def get(
        cls,
        lvl_types: Sequence[int],
        dim_to_lvl: ir.AffineMap | None,
        lvl_to_dim: ir.AffineMap | None,
        pos_width: int,
        crd_width: int,
        explicit_val: ir.Attribute | None = None,
        implicit_val: ir.Attribute | None = None,
        context: ir.Context | None = None,
    ) -> Self:
        forward = dim_to_lvl or ir.AffineMap.get_identity(len(lvl_types), context)
        text = f"map = {_map_text(lvl_types, forward, lvl_to_dim)}"
        text += f", posWidth = {pos_width:d}, crdWidth = {crd_width:d}"
        for name, value in (("explicitVal", explicit_val), ("implicitVal", implicit_val)):
            if value is not None:
                text += f", {name} = {ir.Attribute(value)}"
        text = f"#sparse_tensor.encoding<{{{text}}}>"
        return cls(ir.Attribute.parse(text, context or forward.context))

    @staticmethod
    def build_level_type(
        lvl_fmt: LevelFormat, properties: Sequence[LevelProperty] = (), n: int = 0, m: int = 0
    ) -> int:
        if not (0 <= n < 256 and 0 <= m < 256):
            raise ValueError(f"n and m must each fit in a byte, unlike {n} and {m}")
        bits = sum({LevelProperty(one).value for one in properties})
        return int(lvl_fmt) | bits | n << _N | m << _M

    @property
    def lvl_formats_enum(self) -> list[LevelFormat]:
        return [LevelFormat(level & _FORMAT) for level in self.lvl_types]

    @property
    def structured_n(self) -> int:
        return self.lvl_types[-1] >> _N & 0xFF

    @property
    def structured_m(self) -> int:
        return self.lvl_types[-1] >> _M & 0xFF


declare_exports(globals())
