"""Prints the ops that modules define in OpDSL, as YAML for `mlir-linalg-ods-yaml-gen`."""

import argparse
import importlib
import importlib.util
from types import ModuleType

from .lang import DefinedOpCallable, LinalgOpConfig, yaml_dump_all

__all__ = ["create_arg_parser", "load_module_from_file", "main"]


def create_arg_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="modules to import")
    parser.add_argument("--file", nargs="*", default=[], help="Python files to run")
    parser.add_argument("--format", choices=("yaml", "repr"), default="yaml")
    return parser


def load_module_from_file(module_name: str, file_path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(module_name, file_path)
    if spec is None or spec.loader is None:
        raise ValueError(f"{file_path} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main(args: argparse.Namespace) -> None:
    modules = [importlib.import_module(name, __package__) for name in args.modules]
    modules += [load_module_from_file(f"_oplib{n}", path) for n, path in enumerate(args.file or ())]
    ops = [op for one in modules for op in vars(one).values() if isinstance(op, DefinedOpCallable)]
    configs = [config for op in ops for config in LinalgOpConfig.from_linalg_op_def(op.op_def)]
    print(yaml_dump_all(configs) if args.format == "yaml" else "\n".join(map(repr, configs)))


if __name__ == "__main__":
    main(create_arg_parser().parse_args())
