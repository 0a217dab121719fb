"""The Python classes and functions registered for dialects, ops, types and attributes."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from .. import _native
from .._native import TypeID

Registered = TypeVar("Registered", bound=Callable[..., Any])

# Where the module of a dialect is looked for.
search_modules = ["mlir.dialects"]
_MODULE_NAMES = {"acc": "openacc", "async": "async_dialect", "omp": "openmp"}
_searched: dict[str, bool] = {}
_dialects: dict[str, Any] = {}
_operations: dict[str, Any] = {}
_attribute_builders: dict[str, Callable[..., Any]] = {}
_defaults: set[str] = set()


def load_dialect_module(namespace: str) -> bool:
    """Import the dialect's module, once, and say whether there is one."""
    if namespace not in _searched:
        _searched[namespace] = False
        leaf = _MODULE_NAMES.get(namespace, namespace)
        for prefix in search_modules if leaf.isidentifier() else ():
            try:
                importlib.import_module(f"{prefix}.{leaf}")
            except ModuleNotFoundError:
                continue
            _searched[namespace] = True
            break
    return _searched[namespace]


def namespace_of(module: ModuleType) -> str:
    """The dialect that a module such as `mlir.dialects.arith` is for."""
    leaf = module.__name__.rpartition(".")[2]
    return next((name for name, other in _MODULE_NAMES.items() if other == leaf), leaf)


def forget_searches() -> None:
    _searched.clear()
    _native.forget_op_classes()


def dialect_class(namespace: str) -> Any:
    load_dialect_module(namespace)
    return _dialects.get(namespace)


def op_class(name: str) -> Any:
    """The native module calls this, and remembers the answer."""
    load_dialect_module(name.partition(".")[0])
    return _operations.get(name)


def register_dialect(dialect_class: Registered) -> Registered:
    namespace = vars(dialect_class)["DIALECT_NAMESPACE"]
    if namespace in _dialects:
        raise RuntimeError(f"Dialect namespace '{namespace}' is already registered.")
    _dialects[namespace] = dialect_class
    return dialect_class


def replace_dialect(dialect_class: Any) -> None:
    _dialects[dialect_class.DIALECT_NAMESPACE] = dialect_class


def register_operation(
    dialect_class: Any, *, replace: bool = False
) -> Callable[[Registered], Registered]:
    """Make the decorated `OpView` subclass the view of the ops named by its `OPERATION_NAME`."""

    def register(view: Any) -> Any:
        name = view.OPERATION_NAME
        if not issubclass(view, _native.OpView):
            raise TypeError(f"the class for '{name}' must be a subclass of OpView")
        if name in _operations and not replace:
            raise RuntimeError(f"Operation '{name}' is already registered.")
        _operations[name] = view
        setattr(dialect_class, view.__name__, view)
        _native.forget_op_classes()
        return view

    return register


def register_type_caster(
    typeid: TypeID, *, replace: bool = False
) -> Callable[[Registered], Registered]:
    """Pass every type or attribute with this id through the decorated function."""

    def register(caster: Registered) -> Registered:
        _native.set_type_caster(typeid, caster, replace)
        return caster

    return register


def register_value_caster(
    typeid: TypeID, *, replace: bool = False
) -> Callable[[Registered], Registered]:
    """Pass every value whose type has this id through the decorated function."""

    def register(caster: Registered) -> Registered:
        _native.set_value_caster(typeid, caster, replace)
        return caster

    return register


class AttrBuilder:
    """Functions that turn Python values into attributes, by TableGen's name for the attribute."""

    @staticmethod
    def contains(attribute_kind: str) -> bool:
        return attribute_kind in _attribute_builders

    @staticmethod
    def get(attribute_kind: str) -> Callable[..., Any]:
        return _attribute_builders[attribute_kind]

    @staticmethod
    def insert(
        attribute_kind: str, attr_builder: Callable[..., Any], replace: bool = False
    ) -> None:
        if attribute_kind in _attribute_builders and not (replace or attribute_kind in _defaults):
            raise RuntimeError(f"Attribute builder for '{attribute_kind}' is already registered")
        _attribute_builders[attribute_kind] = attr_builder
        _defaults.discard(attribute_kind)


def offer_attribute_builder(kind: str, builder: Callable[..., Any]) -> None:
    """Register one of the package's own. A library may then register that kind as if it were free,
    since upstream has fewer."""
    if kind not in _attribute_builders:
        _attribute_builders[kind] = builder
        _defaults.add(kind)


def register_attribute_builder(
    kind: str, replace: bool = False
) -> Callable[[Registered], Registered]:
    """Register the decorated `function(value, context)` with `AttrBuilder`."""

    def register(builder: Registered) -> Registered:
        AttrBuilder.insert(kind, builder, replace)
        return builder

    return register
