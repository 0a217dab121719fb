"""Prints the public API of the `mlir` package, a line for each name."""

import enum
import hashlib
import importlib
import inspect
import pkgutil
import typing
from collections.abc import Iterator
from itertools import takewhile
from types import ModuleType
from typing import Any

from mlir import ir

PACKAGE = "mlir"
# Python makes or changes these itself, from version to version.
INCIDENTAL = {
    f"__{name}__"
    for name in (
        "abstractmethods annotate_func annotations annotations_cache classdictcell dict doc "
        "firstlineno module new orig_bases parameters slots static_attributes weakref"
    ).split()
}


def public_modules(package: ModuleType) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def home(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def is_ours(value: Any) -> bool:
    return home(value).split(".")[0] == PACKAGE


def passes_on_ir(module: ModuleType) -> bool:
    return module is not ir and {*ir.__all__} <= {*getattr(module, "__all__", ())}


def exported(module: ModuleType) -> dict[str, Any]:
    """What `__all__` names, or else the public functions and classes that are the package's own."""
    if hasattr(module, "__all__"):
        names = {name: getattr(module, name) for name in module.__all__}
        if not passes_on_ir(module):
            return names
        return {
            name: value
            for name, value in names.items()
            if value is not getattr(ir, name, None) and value is not getattr(typing, name, None)
        }
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_") and callable(value) and is_ours(value)
    }


def parameters(function: Any) -> str:
    """The names, kinds and presence of defaults: all that a call can depend on."""
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return "(...)"
    bare = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for each in declared
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def members(path: str, cls: type) -> Iterator[str]:
    """A class's own members, and those that it takes from private bases."""
    hidden = takewhile(lambda base: base.__name__.startswith("_"), cls.__mro__[1:])
    for name in sorted({name for owner in (cls, *hidden) for name in vars(owner)}):
        if name.startswith("__") and name.endswith("__"):
            if name not in INCIDENTAL and name != "__init__":
                yield f"{path}.{name}"
        elif not name.startswith("_") or name.startswith("_CAPI"):
            member = inspect.getattr_static(cls, name)
            is_method = callable(member) or isinstance(member, classmethod)
            yield f"{path}.{name}{parameters(getattr(cls, name)) if is_method else ''}"


def describe(path: str, value: Any) -> Iterator[str]:
    if not inspect.isclass(value):
        yield path + (parameters(value) if inspect.isroutine(value) else "")
    elif issubclass(value, enum.Enum):
        yield f"enum {path}: {', '.join(value.__members__)}"
    else:
        bases = [base.__name__ for base in value.__mro__[1:-1] if not base.__name__.startswith("_")]
        # Python 3.11 cannot tell the parameters of a class that only inherits a built-in's.
        has_constructor = any(
            is_ours(base) and {"__init__", "__new__"} & vars(base).keys() for base in value.__mro__
        )
        call = parameters(value) if has_constructor and not issubclass(value, Exception) else ""
        yield f"class {path}{call}{': ' if bases else ''}{', '.join(bases)}"
        yield from members(path, value)


def main() -> None:
    first_paths: dict[int, str] = {}
    modules = public_modules(importlib.import_module(PACKAGE))
    for module in sorted(modules, key=lambda each: (".dialects" in each.__name__, each.__name__)):
        print(f"module {module.__name__}")
        if passes_on_ir(module):
            print(f"{module.__name__}.* = {ir.__name__}.*")
        generated = []
        for name, value in sorted(exported(module).items()):
            path = f"{module.__name__}.{name}"
            first = first_paths.setdefault(id(value), path) if callable(value) else path
            if home(value).endswith("_gen"):
                generated.append(name)
            elif first == path:
                print(*describe(path, value), sep="\n")
            elif hasattr(module, "__all__") or home(value) == module.__name__:
                print(f"{path} = {first}")
        # What TableGen describes is LLVM's to keep.
        if generated:
            digest = hashlib.sha256(" ".join(generated).encode()).hexdigest()[:16]
            print(f"generated {module.__name__}: {len(generated)} names, {digest}")


if __name__ == "__main__":
    main()
