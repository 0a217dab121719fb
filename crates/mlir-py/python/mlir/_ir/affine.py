"""Affine expressions, maps and integer sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, SupportsIndex, TypeVar, overload

from .. import _native
from .._native import Uniqued, make
from .context import Context
from .descriptors import native_constructor

T = TypeVar("T")

binary_expr = _native.remembered(_native.binary_expr)


class AffineExpr(Uniqued):
    """An expression over dimensions and symbols. Python's `+ - * %` build larger ones."""

    __slots__ = ()

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "AffineExpr":
        return _native.from_capsule("AffineExpr", capsule)

    def __repr__(self) -> str:
        return f"AffineExpr({self})"

    def maybe_downcast(self) -> "AffineExpr":
        return self._downcast()

    def __add__(self, other: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("add", self, other)

    def __mul__(self, other: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("mul", self, other)

    def __mod__(self, other: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("mod", self, other)

    def __sub__(self, other: "AffineExpr | int", /) -> "AffineExpr":
        return self + other * -1

    def __radd__(self, other: int, /) -> "AffineExpr":
        return self + other

    def __rmul__(self, other: int, /) -> "AffineExpr":
        return self * other

    def __rmod__(self, other: int, /) -> "AffineExpr":
        return binary_expr("mod", other, self)

    def __rsub__(self, other: int, /) -> "AffineExpr":
        return binary_expr("add", other, self * -1)

    @staticmethod
    def get_add(lhs: "AffineExpr | int", rhs: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("add", lhs, rhs)

    @staticmethod
    def get_mul(lhs: "AffineExpr | int", rhs: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("mul", lhs, rhs)

    @staticmethod
    def get_mod(lhs: "AffineExpr | int", rhs: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("mod", lhs, rhs)

    @staticmethod
    def get_floor_div(lhs: "AffineExpr | int", rhs: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("floor_div", lhs, rhs)

    @staticmethod
    def get_ceil_div(lhs: "AffineExpr | int", rhs: "AffineExpr | int", /) -> "AffineExpr":
        return binary_expr("ceil_div", lhs, rhs)

    get_constant = native_constructor(_native.constant_expr)

    get_dim = native_constructor(_native.dim_expr)

    get_symbol = native_constructor(_native.symbol_expr)

    def compose(self, map: "AffineMap", /) -> "AffineExpr":
        return make("compose", self, self, map)

    def shift_dims(self, num_dims: int, shift: int, offset: int = 0) -> "AffineExpr":
        return make("shift_dims", self, self, num_dims, shift, offset)

    def shift_symbols(self, num_symbols: int, shift: int, offset: int = 0) -> "AffineExpr":
        return make("shift_symbols", self, self, num_symbols, shift, offset)

    @staticmethod
    def simplify_affine_expr(expr: "AffineExpr", num_dims: int, num_symbols: int) -> "AffineExpr":
        return make("simplify", expr, expr, num_dims, num_symbols)


class _ConcreteExpr(AffineExpr):
    __slots__ = ()
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            _native.bind_base_class(cls)

    def __init__(self, expr: AffineExpr) -> None:
        if not self.isinstance(expr):
            name = type(self).__name__
            raise ValueError(f"Cannot cast affine expression to {name} (from {expr!r})")
        super().__init__(expr)

    @classmethod
    def isinstance(cls, other: AffineExpr) -> bool:
        if not isinstance(other, AffineExpr):
            return False
        found = type(other._downcast())
        return issubclass(found, cls) or issubclass(cls, found)


class AffineConstantExpr(_ConcreteExpr, kind="constant"):
    __slots__ = ()

    get = native_constructor(_native.constant_expr)

    @property
    def value(self) -> int:
        return self._part(0)


class AffineDimExpr(_ConcreteExpr, kind="dim"):
    __slots__ = ()

    get = native_constructor(_native.dim_expr)

    @property
    def position(self) -> int:
        return self._part(0)


class AffineSymbolExpr(_ConcreteExpr, kind="symbol"):
    __slots__ = ()

    get = native_constructor(_native.symbol_expr)

    @property
    def position(self) -> int:
        return self._part(0)


class AffineBinaryExpr(_ConcreteExpr):
    __slots__ = ()

    @classmethod
    def get(cls, lhs: AffineExpr, rhs: AffineExpr, /) -> AffineExpr:
        return binary_expr(cls._kind, lhs, rhs)

    @property
    def lhs(self) -> AffineExpr:
        return self._part(0)

    @property
    def rhs(self) -> AffineExpr:
        return self._part(1)


class AffineAddExpr(AffineBinaryExpr, kind="add"):
    __slots__ = ()


class AffineMulExpr(AffineBinaryExpr, kind="mul"):
    __slots__ = ()


class AffineModExpr(AffineBinaryExpr, kind="mod"):
    __slots__ = ()


class AffineFloorDivExpr(AffineBinaryExpr, kind="floor_div"):
    __slots__ = ()


class AffineCeilDivExpr(AffineBinaryExpr, kind="ceil_div"):
    __slots__ = ()


class _Items(Sequence[T]):
    """A read-only list."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = list(items)

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> T: ...

    @overload
    def __getitem__(self, index: slice, /) -> Self: ...

    def __getitem__(self, index: SupportsIndex | slice, /) -> T | Self:
        return type(self)(self._items[index]) if isinstance(index, slice) else self._items[index]

    def __add__(self, other: Iterable[T], /) -> list[T]:
        return [*self, *other]


class AffineExprList(_Items[AffineExpr]):
    pass


class AffineMap(Uniqued):
    """A function from dimensions and symbols to a list of expressions."""

    __slots__ = ()

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "AffineMap":
        return _native.from_capsule("AffineMap", capsule)

    get = native_constructor(_native.affine_map)

    @staticmethod
    def get_constant(value: int, context: Context | None = None) -> "AffineMap":
        return AffineMap.get(0, 0, [AffineConstantExpr.get(value, context)], context)

    @staticmethod
    def get_empty(context: Context | None = None) -> "AffineMap":
        return AffineMap.get(0, 0, [], context)

    @staticmethod
    def get_identity(n_dims: int, context: Context | None = None) -> "AffineMap":
        return AffineMap.get_minor_identity(n_dims, n_dims, context)

    get_minor_identity = native_constructor(_native.minor_identity_map)

    @staticmethod
    def get_permutation(permutation: Sequence[int], context: Context | None = None) -> "AffineMap":
        if sorted(permutation) != list(range(len(permutation))):
            raise RuntimeError("Invalid permutation when attempting to create an AffineMap")
        dims = [AffineDimExpr.get(position, context) for position in permutation]
        return AffineMap.get(len(dims), 0, dims, context)

    @staticmethod
    def compress_unused_symbols(
        maps: Sequence["AffineMap"], context: Context, /
    ) -> list["AffineMap"]:
        return make("compress_unused_symbols", context, maps)

    def get_submap(self, result_positions: Sequence[int]) -> "AffineMap":
        dims, symbols, results = self._parts()
        if not all(0 <= position < len(results) for position in result_positions):
            raise ValueError("result position out of bounds")
        return AffineMap.get(dims, symbols, [results[i] for i in result_positions], self.context)

    def get_major_submap(self, n_results: int) -> "AffineMap":
        return self.get_submap(range(self._fewer_results(n_results))[:n_results])

    def get_minor_submap(self, n_results: int) -> "AffineMap":
        count = self._fewer_results(n_results)
        return self.get_submap(range(count - n_results, count))

    def _fewer_results(self, wanted: int) -> int:
        count = len(self._part(2))
        if not 0 <= wanted < count:
            raise ValueError("number of results out of bounds")
        return count

    def replace(
        self, expr: AffineExpr, replacement: AffineExpr, n_result_dims: int, n_result_syms: int
    ) -> "AffineMap":
        return make("replace_in_map", self, self, expr, replacement, n_result_dims, n_result_syms)

    @property
    def n_dims(self) -> int:
        return self._part(0)

    @property
    def n_symbols(self) -> int:
        return self._part(1)

    @property
    def n_inputs(self) -> int:
        return self.n_dims + self.n_symbols

    @property
    def results(self) -> AffineExprList:
        return AffineExprList(self._part(2))

    @property
    def is_projected_permutation(self) -> bool:
        results = self.results
        distinct_dims = {expr for expr in results if isinstance(expr, AffineDimExpr)}
        return self.n_symbols == 0 and len(distinct_dims) == len(results)

    @property
    def is_permutation(self) -> bool:
        return self.is_projected_permutation and len(self.results) == self.n_dims


@dataclass(frozen=True, slots=True)
class IntegerSetConstraint:
    """`expr == 0` if `is_eq`, and otherwise `expr >= 0`."""

    expr: AffineExpr
    is_eq: bool


class IntegerSetConstraintList(_Items[IntegerSetConstraint]):
    pass


class IntegerSet(Uniqued):
    """The points that meet a list of affine constraints."""

    __slots__ = ()

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "IntegerSet":
        return _native.from_capsule("IntegerSet", capsule)

    @staticmethod
    def get(
        num_dims: int,
        num_symbols: int,
        exprs: Sequence[AffineExpr],
        eq_flags: Sequence[bool],
        context: Context | None = None,
    ) -> "IntegerSet":
        if len(exprs) != len(eq_flags):
            raise ValueError("Expected the number of constraints to match that of equality flags")
        if not exprs:
            raise ValueError("Expected non-empty list of constraints")
        flags = [bool(flag) for flag in eq_flags]
        return make("integer_set", context, num_dims, num_symbols, exprs, flags)

    @staticmethod
    def get_empty(num_dims: int, num_symbols: int, context: Context | None = None) -> "IntegerSet":
        one = AffineConstantExpr.get(1, context)
        return IntegerSet.get(num_dims, num_symbols, [one], [True], context)

    def get_replaced(
        self,
        dim_exprs: Sequence[AffineExpr],
        symbol_exprs: Sequence[AffineExpr],
        num_result_dims: int,
        num_result_symbols: int,
    ) -> "IntegerSet":
        if len(dim_exprs) != self.n_dims:
            raise ValueError(
                "Expected the number of dimension replacement expressions to match that of "
                "dimensions"
            )
        if len(symbol_exprs) != self.n_symbols:
            raise ValueError(
                "Expected the number of symbol replacement expressions to match that of symbols"
            )
        counts = (num_result_dims, num_result_symbols)
        return make("replace_in_set", self, self, dim_exprs, symbol_exprs, *counts)

    @property
    def is_canonical_empty(self) -> bool:
        return self == IntegerSet.get_empty(self.n_dims, self.n_symbols, self.context)

    @property
    def n_dims(self) -> int:
        return self._part(0)

    @property
    def n_symbols(self) -> int:
        return self._part(1)

    @property
    def n_inputs(self) -> int:
        return self.n_dims + self.n_symbols

    @property
    def n_equalities(self) -> int:
        return sum(self._part(3))

    @property
    def n_inequalities(self) -> int:
        return len(self.constraints) - self.n_equalities

    @property
    def constraints(self) -> IntegerSetConstraintList:
        _, _, exprs, flags = self._parts()
        pairs = zip(exprs, flags, strict=True)
        return IntegerSetConstraintList(IntegerSetConstraint(e, f) for e, f in pairs)
