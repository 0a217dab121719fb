"""Derives an op's loops and indexing maps from its definition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..... import ir
from .affine import AffineBuildState, AffineExprDef, DimDef
from .comprehension import (
    Comprehension,
    LinalgOpDef,
    OperandDef,
    OperandKind,
    OpMetadataDef,
    TensorUse,
    index,
)
from .scalar_expr import ScalarAssign
from .yaml_helper import YAMLObject, present

__all__ = ["LinalgOpConfig", "LinalgStructuredOpConfig", "OperandDefConfig"]


def _text(map: ir.AffineMap | None) -> str | None:
    return None if map is None else f"affine_map<{map}>"


@dataclass
class OperandDefConfig(YAMLObject):
    """An operand with its sizes, or an attribute with its symbols, as a map over all symbols."""

    yaml_tag = "!LinalgOperandDefConfig"

    operand_def: OperandDef
    shape_map: ir.AffineMap | None = None
    index_attr_map: ir.AffineMap | None = None

    name = property(lambda self: self.operand_def.name)
    kind = property(lambda self: self.operand_def.kind)
    type_var = property(lambda self: self.operand_def.type_var)

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        defaults = self.operand_def.default_indices
        return present(
            name=self.name,
            kind=self.kind.name.lower(),
            type_var=self.type_var and self.type_var.name,
            shape_map=_text(self.shape_map),
            index_attr_map=_text(self.index_attr_map),
            default_indices=defaults and list(defaults),
            default_fn=self.operand_def.default_fn,
        )


@dataclass
class _Maps(YAMLObject):
    yaml_tag = "!LinalgIndexingMapsConfig"

    maps: list[ir.AffineMap]

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        return {"static_indexing_maps": [_text(map) for map in self.maps]}


def _indices(operand: OperandDef, uses: Iterable[TensorUse]) -> Sequence[AffineExprDef]:
    ways = {tuple(use.indices) for use in uses if use.operand_def is operand}
    if operand.index_dims:
        ways.add(tuple(operand.index_dims))
    if operand.is_tensor() and len(ways) != 1:
        raise ValueError(f"{operand.name} must be indexed in one way, not {len(ways)}")
    indices = ways.pop() if ways else ()
    if len(indices) != len(operand.size_exprs or ()):
        raise ValueError(f"the indices of {operand.name} do not match its rank")
    return indices


class LinalgStructuredOpConfig(YAMLObject):
    """Without a `domain`, the loops are in the order of their dimensions' names."""

    def __init__(
        self,
        comprehension: Comprehension,
        domain: Sequence[DimDef],
        registered_operands: Sequence[OperandDef],
        context: ir.Context | None = None,
    ) -> None:
        self.context = context or ir.Context()
        writes = list(zip(comprehension.definitions, comprehension.values, strict=True))
        parts = [part for write in writes for side in write for part in side.walk()]
        uses = [part for part in parts if isinstance(part, TensorUse)]
        indices = [_indices(one, uses) for one in registered_operands if not one.is_attribute()]

        used = {dim for one in registered_operands for dim in one.index_dims or ()}
        for target, value in writes:
            target.collect_dim_uses(used)
            value.collect_dim_uses(used)
        dims = list(domain) or sorted(used, key=lambda dim: dim.name)
        if set(dims) != used or len(dims) != len(used):
            raise ValueError(f"the domain must list each of {sorted(dim.name for dim in used)}")
        reduced = {dim for group in comprehension.all_reduction_dims for dim in group}
        self.iterator_types = ["reduction" if dim in reduced else "parallel" for dim in dims]

        self.affine_state = state = AffineBuildState()
        self.ordered_dims = [(dim.name, state.get_dim(dim.name)) for dim in dims]
        with self.context:
            sizes = [[e.build(state) for e in one.size_exprs or ()] for one in registered_operands]
            state.allow_new_symbols = False
            shapes = [ir.AffineMap.get(0, state.symbol_count, exprs) for exprs in sizes]
            self.indexing_maps = [
                ir.AffineMap.get(len(dims), state.symbol_count, [e.build(state) for e in exprs])
                for exprs in indices
            ]
        self.ordered_operands = [
            OperandDefConfig(
                one,
                shape if one.is_tensor() else None,
                shape if one.kind is OperandKind.INDEX_ATTR else None,
            )
            for one, shape in zip(registered_operands, shapes, strict=True)
        ]
        for part in parts:
            if isinstance(part, index):
                part.resolve_dimension_name(state)
        self.assignments = [
            ScalarAssign(target.tensor_name, value.to_scalar_expression())
            for target, value in writes
        ]

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        return {
            "args": self.ordered_operands,
            "indexing_maps": _Maps(self.indexing_maps),
            "iterator_types": self.iterator_types,
            "assignments": self.assignments,
        }


@dataclass
class LinalgOpConfig(YAMLObject):
    metadata: OpMetadataDef
    structured_op: LinalgStructuredOpConfig = field(kw_only=True)

    @staticmethod
    def from_linalg_op_def(
        op_def: LinalgOpDef, context: ir.Context | None = None
    ) -> list["LinalgOpConfig"]:
        if len(op_def.comprehensions) != 1:
            raise ValueError(f"an op has one assignment, not {len(op_def.comprehensions)}")
        operands = list(op_def.registered_operands.values())
        op = LinalgStructuredOpConfig(op_def.comprehensions[0], op_def.domain, operands, context)
        return [LinalgOpConfig(op_def.metadata, structured_op=op)]

    def to_yaml_custom_dict(self) -> dict[str, Any]:
        return dict(vars(self))
