"""Affine expressions over named dimensions, `D.i`, and symbols, `S.N`, that need no context."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..... import ir
from ._names import Named

__all__ = ["AffineBuildState", "AffineExprDef", "D", "DimDef", "S", "SymbolDef"]


class AffineBuildState:
    """Numbers dimensions and symbols as they are met. It shares the numbers of `global_state`."""

    def __init__(
        self,
        *,
        global_state: "AffineBuildState | None" = None,
        allow_new_symbols: bool = True,
        allow_new_dims: bool = True,
    ) -> None:
        self.all_dims: dict[str, int] = global_state.all_dims if global_state else {}
        self.all_symbols: dict[str, int] = global_state.all_symbols if global_state else {}
        self.local_dims: dict[str, int] = {}
        self.local_symbols: dict[str, int] = {}
        self.allow_new_dims, self.allow_new_symbols = allow_new_dims, allow_new_symbols

    def get_dim(self, dimname: str) -> int:
        if dimname not in self.all_dims and not self.allow_new_dims:
            raise ValueError(f"the dimension {dimname} is not one of {list(self.all_dims)}")
        number = self.all_dims.setdefault(dimname, self.dim_count)
        return self.local_dims.setdefault(dimname, number)

    def get_symbol(self, symname: str) -> int:
        if symname not in self.all_symbols and not self.allow_new_symbols:
            raise ValueError(f"the symbol {symname} is not one of {list(self.all_symbols)}")
        number = self.all_symbols.setdefault(symname, self.symbol_count)
        return self.local_symbols.setdefault(symname, number)

    dim_count = property(lambda self: len(self.all_dims))
    symbol_count = property(lambda self: len(self.all_symbols))
    local_dim_count = property(lambda self: len(self.local_dims))
    local_symbol_count = property(lambda self: len(self.local_symbols))


def _operator(make: Callable[..., ir.AffineExpr], reflected: bool = False) -> Any:
    def apply(self: "AffineExprDef", other: "AffineExprDef | int") -> "AffineExprDef":
        other = AffineExprDef.coerce_from(other)
        return _Binary(make, other, self) if reflected else _Binary(make, self, other)

    return apply


class AffineExprDef(abc.ABC):
    """Python's `+ * % //` build larger ones, and `/` divides rounding up."""

    def build(self, state: AffineBuildState | None = None) -> ir.AffineExpr:
        """The expression, in the current context."""
        return self._create(state or AffineBuildState())

    @abc.abstractmethod
    def _create(self, state: AffineBuildState) -> ir.AffineExpr: ...

    @staticmethod
    def coerce_from(py_value: "AffineExprDef | int") -> "AffineExprDef":
        if not isinstance(py_value, (AffineExprDef, int)):
            raise TypeError(f"expected an affine expression or an integer, got {py_value!r}")
        return _Constant(py_value) if isinstance(py_value, int) else py_value

    def visit_affine_exprs(self, callback: Callable[["AffineExprDef"], object]) -> None:
        callback(self)

    __add__ = _operator(ir.AffineExpr.get_add)
    __radd__ = _operator(ir.AffineExpr.get_add, reflected=True)
    __mul__ = _operator(ir.AffineExpr.get_mul)
    __rmul__ = _operator(ir.AffineExpr.get_mul, reflected=True)
    __mod__ = _operator(ir.AffineExpr.get_mod)
    __floordiv__ = _operator(ir.AffineExpr.get_floor_div)
    __truediv__ = _operator(ir.AffineExpr.get_ceil_div)


@dataclass(frozen=True)
class _Constant(AffineExprDef):
    value: int

    def _create(self, state: AffineBuildState) -> ir.AffineExpr:
        return ir.AffineConstantExpr.get(self.value)


@dataclass(frozen=True)
class _Binary(AffineExprDef):
    make: Callable[..., ir.AffineExpr]
    lhs: AffineExprDef
    rhs: AffineExprDef

    def _create(self, state: AffineBuildState) -> ir.AffineExpr:
        return self.make(self.lhs.build(state), self.rhs.build(state))

    def visit_affine_exprs(self, callback: Callable[[AffineExprDef], object]) -> None:
        callback(self)
        self.lhs.visit_affine_exprs(callback)
        self.rhs.visit_affine_exprs(callback)


class DimDef(Named, AffineExprDef):
    dimname = property(lambda self: self.name)

    def _create(self, state: AffineBuildState) -> ir.AffineExpr:
        return ir.AffineDimExpr.get(state.get_dim(self.name))


class SymbolDef(Named, AffineExprDef):
    symname = property(lambda self: self.name)

    def _create(self, state: AffineBuildState) -> ir.AffineExpr:
        return ir.AffineSymbolExpr.get(state.get_symbol(self.name))


D = DimDef.create_expando()
S = SymbolDef.create_expando()
