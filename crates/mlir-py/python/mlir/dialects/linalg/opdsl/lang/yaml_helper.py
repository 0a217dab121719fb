"""Writes definitions as YAML, which needs the PyYAML package."""

import abc
import functools
import importlib
from collections.abc import Iterable
from typing import Any

__all__ = ["YAMLObject", "yaml_dump", "yaml_dump_all"]


class YAMLObject(abc.ABC):
    """Written as a mapping, tagged with its class's name unless that sets `yaml_tag`."""

    @abc.abstractmethod
    def to_yaml_custom_dict(self) -> dict[str, Any]: ...

    def as_linalg_yaml(self) -> str:
        return yaml_dump(self)


def present(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


@functools.cache
def _dumper() -> Any:
    def mapping(dumper: Any, item: YAMLObject) -> Any:
        tag = getattr(item, "yaml_tag", f"!{type(item).__name__}")
        return dumper.represent_mapping(tag, item.to_yaml_custom_dict())

    def text(dumper: Any, item: str) -> Any:
        return dumper.represent_scalar("tag:yaml.org,2002:str", item, "|" if "\n" in item else None)

    base = importlib.import_module("yaml").Dumper
    dumper: Any = type("Dumper", (base,), {"ignore_aliases": lambda self, data: True})
    dumper.add_multi_representer(YAMLObject, mapping)
    dumper.add_representer(str, text)
    return dumper


def yaml_dump_all(
    data: Iterable[Any], sort_keys: bool = False, explicit_start: bool = True, **kwargs: Any
) -> str:
    kwargs |= {"sort_keys": sort_keys, "explicit_start": explicit_start}
    return importlib.import_module("yaml").dump_all(data, Dumper=_dumper(), **kwargs)


def yaml_dump(data: Any, sort_keys: bool = False, **kwargs: Any) -> str:
    return yaml_dump_all([data], sort_keys, **{"explicit_start": False, **kwargs})
