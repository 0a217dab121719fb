"""Pipelines of passes, built in or written in Python."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

from . import _native, ir
from ._ir.descriptors import Enum

__all__ = ["ExternalPass", "PassDisplayMode", "PassManager"]

_PassFunction = Callable[[ir.Operation, "ExternalPass"], object]
# A name, the ops to nest on, and a function that says whether it succeeded.
_PythonStep = tuple[str, str | None, Callable[[ir.Operation], bool]]
_Step = str | _PythonStep


class PassDisplayMode(Enum):
    LIST = 0
    PIPELINE = 1


class ExternalPass:
    """The second argument of a Python pass."""

    _failed = False

    def signal_pass_failure(self) -> None:
        self._failed = True


@dataclass(frozen=True)
class _Pipeline:
    start: str
    start_is_pipeline: bool = False
    steps: tuple[_Step, ...] = ()
    defined: tuple[tuple[str, Callable[[ir.Operation], bool]], ...] = ()


@dataclass(frozen=True)
class _Printing:
    print_before_all: bool
    print_after_all: bool
    print_module_scope: bool
    print_after_change: bool
    print_after_failure: bool
    large_elements_limit: int | None
    large_resource_limit: int | None
    enable_debug_info: bool
    print_generic_op_form: bool


class PassManager:
    """A list of passes for ops of one name, or of `any`."""

    _timing = False
    _verify = True
    _printing: _Printing | None = None
    _dump_folder: Path | None = None
    _statistics: PassDisplayMode | None = None
    # Native code may use the handle from a capsule for as long as this object lives.
    _copies: tuple[tuple[_Pipeline, _native.NativeCopy], ...] = ()

    def __init__(self, anchor_op: str = "any", context: ir.Context | None = None) -> None:
        self._context = ir.Location.unknown(context).context
        self._pipeline = _Pipeline(anchor_op)

    def define(self, name: str, run: _PassFunction) -> None:
        """Give a function `run(op, pass_)` a name that the text of later calls to `add` can use."""
        defined = (*self._pipeline.defined, (name, self._python_step(run, name)[2]))
        self._pipeline = replace(self._pipeline, defined=defined)

    @staticmethod
    def parse(pipeline: str, context: ir.Context | None = None) -> "PassManager":
        """Parse a pipeline inside its anchor, such as `builtin.module(func.func(cse))`."""
        manager = PassManager(context=context)
        manager._pipeline = _Pipeline(pipeline, start_is_pipeline=True)
        _native.pipeline_text(manager._pipeline)
        return manager

    @overload
    def add(self, pipeline: str) -> None: ...

    @overload
    def add(
        self,
        run: _PassFunction,
        name: str | None = None,
        argument: str | None = "",
        description: str | None = "",
        op_name: str | None = "",
    ) -> None: ...

    def add(self, *args: Any, **kwargs: Any) -> None:
        """Add passes written as text, or a function `run(op, pass_)`.

        With `op_name`, the function runs on each op of that name directly inside the anchor.
        """
        is_text = "pipeline" in kwargs or (bool(args) and isinstance(args[0], str))
        step = (self._text_step if is_text else self._python_step)(*args, **kwargs)
        self._pipeline = replace(self._pipeline, steps=(*self._pipeline.steps, step))

    def _text_step(self, pipeline: str) -> _Step:
        _native.pipeline_text(replace(self._pipeline, steps=(pipeline,)))
        return pipeline

    def _python_step(
        self,
        run: _PassFunction,
        name: str | None = None,
        argument: str | None = "",
        description: str | None = "",
        op_name: str | None = "",
    ) -> _PythonStep:
        if not callable(run):
            raise TypeError(f"a pass is a pipeline's text or a callable, not {type(run).__name__}")

        def succeeds(op: ir.Operation) -> bool:
            running = ExternalPass()
            run(op, running)
            return not running._failed

        shown = argument or name or getattr(run, "__name__", type(run).__name__)
        return str(shown), op_name or None, succeeds

    def enable_verifier(self, enable: bool) -> None:
        """With `False`, passes added as functions may take and leave IR that does not verify.

        A built-in pass could crash on such IR, so its input is still verified.
        """
        self._verify = enable

    def enable_timing(self) -> None:
        """Print each run's timings to standard error."""
        self._timing = True

    def enable_statistics(self, displayMode: PassDisplayMode = PassDisplayMode.PIPELINE) -> None:
        """Print each run's report, which has no counts: release builds of LLVM keep none."""
        self._statistics = displayMode

    def enable_ir_printing(
        self,
        print_before_all: bool = False,
        print_after_all: bool = True,
        print_module_scope: bool = False,
        print_after_change: bool = False,
        print_after_failure: bool = False,
        large_elements_limit: int | None = None,
        large_resource_limit: int | None = None,
        enable_debug_info: bool = False,
        print_generic_op_form: bool = False,
        tree_printing_dir_path: str | os.PathLike[str] | None = None,
    ) -> None:
        """Print the IR around each pass to standard error, or to one file a dump in a folder."""
        self._printing = _Printing(
            print_before_all,
            print_after_all,
            print_module_scope,
            print_after_change,
            print_after_failure,
            large_elements_limit,
            large_resource_limit,
            enable_debug_info,
            print_generic_op_form,
        )
        self._dump_folder = Path(tree_printing_dir_path) if tree_printing_dir_path else None

    def run(self, operation: ir.Operation | ir.OpView | ir.Module) -> None:
        """Run the passes. Afterwards, handles to anything inside `operation` raise."""
        if not isinstance(operation, (ir.Operation, ir.OpView, ir.Module)):
            raise TypeError(f"passes run on an operation, not on a {type(operation).__name__}")
        op = operation.operation
        if op.context is not self._context:
            raise ValueError("the operation belongs to another context than the pass manager")
        # A pass for the very op that is run on needs no nesting.
        steps = tuple(
            (step[0], None, step[2]) if isinstance(step, tuple) and step[1] == op.name else step
            for step in self._pipeline.steps
        )
        pipeline = replace(self._pipeline, steps=steps)
        if self._verify:
            self._run(pipeline, op)
        else:
            self._run_unverified(pipeline, op)

    def _run(self, pipeline: _Pipeline, op: ir.Operation) -> None:
        _native.run_passes(pipeline, op, self._timing, self._printing, self._report)

    def _run_unverified(self, pipeline: _Pipeline, op: ir.Operation) -> None:
        """Calls the functions here, so that MLIR never holds the IR that they leave."""
        anchor = pipeline.start.partition("(")[0].strip()
        if pipeline.start_is_pipeline or anchor not in ("any", op.name):
            self._run(replace(pipeline, steps=()), op)
        for step in pipeline.steps:
            if isinstance(step, str):
                self._run(_Pipeline(anchor, steps=(step,), defined=pipeline.defined), op)
                continue
            _, nested, succeeds = step
            inside = (
                child.operation for region in op.regions for block in region for child in block
            )
            targets = [op] if nested is None else [one for one in inside if one.name == nested]
            if not all(map(succeeds, targets)):
                raise self._context._failure("Failure while executing pass pipeline", ())

    def _report(self, dumps: str, timings: str) -> None:
        if self._dump_folder is not None:
            _write_dumps(self._dump_folder, dumps)
            dumps = ""
        statistics = f"Pass statistics report\n  {self}\n" if self._statistics else ""
        if text := dumps + timings + statistics:
            sys.stderr.write(text)

    def __str__(self) -> str:
        return _native.pipeline_text(self._pipeline)

    @property
    def _CAPIPtr(self) -> object:
        if not self._copies or self._copies[-1][0] is not self._pipeline:
            self._copies += ((self._pipeline, _native.NativeCopy(self._context, self._pipeline)),)
        return self._copies[-1][1].capsule(self)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "PassManager":
        opened = _native.from_capsule("PassManager", capsule)
        return PassManager.parse(opened) if isinstance(opened, str) else opened

    def _testing_release(self) -> None:
        """Upstream's capsules need their first owner to let go. Ours share the object."""


def _write_dumps(folder: Path, dumps: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pieces = re.split(r"^(?=// -----// IR Dump )", dumps, flags=re.MULTILINE)
    for number, dump in enumerate(filter(None, pieces)):
        named = re.search(r"\(([\w-]+)\)", dump.partition("\n")[0])
        (folder / f"{number}_{named[1] if named else 'pass'}.mlir").write_text(dump, "utf-8")
