"""The `gpu` dialect."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from ... import ir
from ..._ir.attributes import ConcreteAttribute
from ..._ir.types import ConcreteType
from ..._native import make
from ...extras.meta import region_op
from .. import _gpu_ops_gen as _gen
from .._exports import declare_exports
from .._function import signature_attr
from .._gpu_enum_gen import *
from .._gpu_enum_gen import CompilationTarget
from .._gpu_ops_gen import *
from .._gpu_ops_gen import _Dialect
from .._ods_common import (
    Ip,
    Loc,
    Results,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_default_loc_context,
    get_op_result_or_op_results,
    or_generated,
    value_list,
)
from ..arith import ConstantOp, constant

_Sizes = Sequence[int | ValueLike]


class AsyncTokenType(ConcreteType, name="gpu.async_token"):
    @classmethod
    def get(cls, context: ir.Context | None = None) -> Self:
        return cls._parse("!gpu.async.token", context)


def gpu_async_token() -> AsyncTokenType:
    return AsyncTokenType.get()


def _field(index: int) -> Any:
    return property(lambda self: make("gpu_object_parts", self, self)[index])


class ObjectAttr(ConcreteAttribute, name="gpu.object"):
    """Code that was compiled for a device."""

    target: ir.Attribute = _field(0)
    format: int = _field(1)
    object: bytes = _field(2)
    properties: ir.DictAttr | None = _field(3)
    kernels: ir.Attribute | None = _field(4)

    @classmethod
    def get(
        cls,
        target: ir.Attribute,
        format: int,
        object: bytes,
        properties: ir.DictAttr | None = None,
        kernels: ir.Attribute | None = None,
        context: ir.Context | None = None,
    ) -> Self:
        text, context = f"{ir.Attribute(target)}, ", context or target.context
        for name, value in (("properties", properties), ("kernels", kernels)):
            if value is not None:
                text += f"{name} = {ir.Attribute(value)}, "
        text += f"{CompilationTarget(format)!s} = {ir.StringAttr.get(object, context)}"
        return cls(ir.Attribute.parse(f"#gpu.object<{text}>", context))


@_cext.register_operation(_Dialect, replace=True)
class GPUFuncOp(_gen.GPUFuncOp):
    """A function for a device. `body_builder` is called with the op, inside its entry block."""

    KERNEL_ATTR_NAME = "gpu.kernel"
    KNOWN_BLOCK_SIZE_ATTR_NAME = "known_block_size"
    KNOWN_GRID_SIZE_ATTR_NAME = "known_grid_size"
    FUNCTION_TYPE_ATTR_NAME = "function_type"
    SYM_NAME_ATTR_NAME = "sym_name"

    @or_generated(_gen.GPUFuncOp.__init__)
    def __init__(
        self,
        function_type: ir.FunctionType | ir.TypeAttr,
        sym_name: str | ir.StringAttr | None = None,
        arg_attrs: Any = None,
        res_attrs: Any = None,
        kernel: bool | None = None,
        workgroup_attrib_attrs: Any = None,
        private_attrib_attrs: Any = None,
        known_block_size: Sequence[int] | ir.DenseI32ArrayAttr | None = None,
        known_grid_size: Sequence[int] | ir.DenseI32ArrayAttr | None = None,
        loc: Loc = None,
        ip: Ip = None,
        body_builder: Callable[[Self], object] | None = None,
    ) -> None:
        context = get_default_loc_context(loc)
        sizes = ir.AttrBuilder.get("DenseI32ArrayAttr")
        name = None if sym_name is None else ir.AttrBuilder.get("StrAttr")(sym_name, context)
        super().__init__(
            signature_attr(function_type, loc),
            arg_attrs=arg_attrs,
            res_attrs=res_attrs,
            workgroup_attrib_attrs=workgroup_attrib_attrs,
            private_attrib_attrs=private_attrib_attrs,
            known_block_size=None if known_block_size is None else sizes(known_block_size, context),
            known_grid_size=None if known_grid_size is None else sizes(known_grid_size, context),
            loc=loc,
            ip=ip,
        )
        if name is not None:
            self.attributes[self.SYM_NAME_ATTR_NAME] = name
        if kernel:
            self.attributes[self.KERNEL_ATTR_NAME] = ir.UnitAttr.get(context)
        if body_builder is not None:
            with ir.InsertionPoint(self.add_entry_block()):
                body_builder(self)

    @property
    def name(self) -> ir.StringAttr:  # type: ignore[override]
        """The symbol's name. The op's own name is `self.operation.name`."""
        return ir.StringAttr(self.attributes[self.SYM_NAME_ATTR_NAME])

    @property
    def is_kernel(self) -> bool:
        return self.KERNEL_ATTR_NAME in self.attributes

    def add_entry_block(self) -> ir.Block:
        if len(self.body.blocks):
            raise RuntimeError(f"Entry block already exists for {self.name.value}")
        return add_block(self, self.arguments)

    @property
    def entry_block(self) -> ir.Block:
        if not len(self.body.blocks):
            raise RuntimeError(f"Entry block does not exist for {self.name.value}")
        return self.body.blocks[0]

    @property
    def arguments(self) -> Sequence[ir.Type]:
        """The types of the arguments, as upstream. The values are those of `entry_block`."""
        return ir.FunctionType(self.function_type.value).inputs


def _launch_operands(
    dependencies: Values | None, grid: _Sizes, block: _Sizes, loc: Loc, ip: Ip
) -> tuple[ir.Type | None, list[ir.Value], list[ValueLike]]:
    """The type of the token if there is one, the tokens to wait for, and the six sizes."""
    if len(grid) != 3 or len(block) != 3:
        raise ValueError("a grid and a block each have three sizes")
    tokens = value_list(dependencies)
    sizes = [
        ConstantOp.create_index(size, loc=loc, ip=ip) if isinstance(size, int) else size
        for size in (*grid, *block)
    ]
    return tokens[0].type if tokens else None, tokens, sizes


@_cext.register_operation(_Dialect, replace=True)
class LaunchFuncOp(_gen.LaunchFuncOp):
    """Calls the kernel that `[module, function]` names. With dependencies, it gives a token."""

    @or_generated(_gen.LaunchFuncOp.__init__)
    def __init__(
        self,
        kernel: Sequence[str] | ir.Attribute,
        grid_size: _Sizes,
        block_size: _Sizes,
        kernel_operands: Values | None = None,
        async_dependencies: Values | None = None,
        dynamic_shared_memory_size: ValueLike | None = None,
        async_object: ValueLike | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        token, tokens, sizes = _launch_operands(async_dependencies, grid_size, block_size, loc, ip)
        arguments = (token, tokens, kernel, *sizes, value_list(kernel_operands))
        super().__init__(
            *arguments,
            dynamicSharedMemorySize=dynamic_shared_memory_size,
            asyncObject=async_object,
            loc=loc,
            ip=ip,
        )


@or_generated(_gen.launch_func)
def launch_func(
    kernel: Sequence[str] | ir.Attribute,
    grid_size: _Sizes,
    block_size: _Sizes,
    kernel_operands: Values | None = None,
    async_dependencies: Values | None = None,
    dynamic_shared_memory_size: ValueLike | None = None,
    async_object: ValueLike | None = None,
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> Results:
    options = (kernel_operands, async_dependencies, dynamic_shared_memory_size, async_object)
    op = LaunchFuncOp(kernel, grid_size, block_size, *options, loc=loc, ip=ip)
    return get_op_result_or_op_results(op)


@_cext.register_operation(_Dialect, replace=True)
class LaunchOp(_gen.LaunchOp):
    """A launch whose body is made, with the ids and sizes of blocks and threads as arguments."""

    @or_generated(_gen.LaunchOp.__init__)
    def __init__(
        self,
        grid_size: _Sizes,
        block_size: _Sizes,
        async_dependencies: Values | None = None,
        dynamic_shared_memory_size: ValueLike | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        token, tokens, sizes = _launch_operands(async_dependencies, grid_size, block_size, loc, ip)
        arguments = (token, tokens, *sizes)
        super().__init__(
            *arguments, dynamicSharedMemorySize=dynamic_shared_memory_size, loc=loc, ip=ip
        )
        add_block(self, [ir.IndexType.get(self.context)] * 12)


def launch_(
    grid_size: _Sizes,
    block_size: _Sizes,
    async_dependencies: Values | None = None,
    dynamic_shared_memory_size: ValueLike | None = None,
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> LaunchOp:
    options = (async_dependencies, dynamic_shared_memory_size)
    return LaunchOp(grid_size, block_size, *options, loc=loc, ip=ip)


launch = or_generated(_gen.launch)(region_op(launch_, terminator=lambda _: _gen.TerminatorOp()))


@or_generated(_gen.wait)
def wait(async_dependencies: Values | None = None, *, loc: Loc = None, ip: Ip = None) -> Results:
    token = AsyncTokenType.get(get_default_loc_context(loc))
    return _gen.wait(token, value_list(async_dependencies), loc=loc, ip=ip)


@or_generated(_gen.printf)
def printf(
    format: str | ir.StringAttr, *args: Values | ValueLike, loc: Loc = None, ip: Ip = None
) -> ir.OpView:
    return _gen.PrintfOp(format, [one for arg in args for one in value_list(arg)], loc=loc, ip=ip)


declare_exports(
    globals(),
    ConstantOp=ConstantOp,
    constant=constant,
    get_op_result_or_op_results=get_op_result_or_op_results,
    region_op=region_op,
)
