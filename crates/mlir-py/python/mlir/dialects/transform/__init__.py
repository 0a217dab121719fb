"""The `transform` dialect."""

from collections.abc import Mapping, Sequence
from typing import Any, NewType

from ... import ir
from ..._ir.types import ConcreteType as _ConcreteType
from ..._ir.types import _Mnemonic
from .. import _transform_ops_gen as _gen
from .._exports import declare_exports
from .._function import signature_attr
from .._ods_common import (
    VALUE_LIKE,
    IntLike,
    Ip,
    Loc,
    OpMixin,
    Results,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_default_loc_context,
    get_op_result_or_op_results,
    get_op_result_or_value,
    value_list,
)
from .._transform_enum_gen import *
from .._transform_enum_gen import FailurePropagationMode
from .._transform_ops_gen import *
from .._transform_ops_gen import _Dialect
from . import interpreter


class AnyOpType(_Mnemonic, name="transform.any_op"): ...


class AnyParamType(_Mnemonic, name="transform.any_param"): ...


class AnyValueType(_Mnemonic, name="transform.any_value"): ...


class OperationType(_ConcreteType, name="transform.op"):
    @staticmethod
    def get(operation_name: str, context: ir.Context | None = None) -> "OperationType":
        quoted = ir.StringAttr.get(operation_name, context)
        return OperationType(ir.Type.parse(f"!transform.op<{quoted}>", context))

    @property
    def operation_name(self) -> str:
        quoted = str(self).removeprefix("!transform.op<").removesuffix(">")
        return ir.StringAttr(ir.Attribute.parse(quoted, self.context)).value


class ParamType(_ConcreteType, name="transform.param"):
    @staticmethod
    def get(type: ir.Type, context: ir.Context | None = None) -> "ParamType":
        return ParamType(ir.Type.parse(f"!transform.param<{type}>", context or type.context))

    @property
    def type(self) -> ir.Type:
        inner = str(self).removeprefix("!transform.param<").removesuffix(">")
        return ir.Type.parse(inner, self.context)


AnyOpTypeT = NewType("AnyOpTypeT", AnyOpType)


def any_op_t() -> AnyOpTypeT:
    return AnyOpTypeT(AnyOpType.get())


@_cext.register_operation(_Dialect, replace=True)
class CastOp(_gen.CastOp):
    def __init__(
        self, result_type: ir.Type, target: ValueLike, *, loc: Loc = None, ip: Ip = None
    ) -> None:
        super().__init__(result_type, target, loc=loc, ip=ip)


def cast(result_type: ir.Type, target: ValueLike, *, loc: Loc = None, ip: Ip = None) -> ir.OpResult:
    return CastOp(result_type, target, loc=loc, ip=ip).result


@_cext.register_operation(_Dialect, replace=True)
class ApplyPatternsOp(_gen.ApplyPatternsOp):
    def __init__(
        self,
        target: ValueLike,
        apply_cse: bool = False,
        max_iterations: IntLike | None = None,
        max_num_rewrites: IntLike | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(
            target,
            apply_cse=apply_cse,
            max_iterations=max_iterations,
            max_num_rewrites=max_num_rewrites,
            loc=loc,
            ip=ip,
        )
        add_block(self)

    @property
    def patterns(self) -> ir.Block:  # type: ignore[override]
        return self.regions[0].blocks[0]


apply_patterns = ApplyPatternsOp


@_cext.register_operation(_Dialect, replace=True)
class GetParentOp(_gen.GetParentOp):
    def __init__(
        self,
        result_type: ir.Type,
        target: ValueLike,
        *,
        isolated_from_above: bool = False,
        allow_empty_results: bool = False,
        op_name: str | None = None,
        deduplicate: bool = False,
        nth_parent: int = 1,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(
            result_type,
            target,
            isolated_from_above=isolated_from_above,
            allow_empty_results=allow_empty_results,
            op_name=op_name,
            deduplicate=deduplicate,
            nth_parent=nth_parent,
            loc=loc,
            ip=ip,
        )


def get_parent_op(result_type: ir.Type, target: ValueLike, **options: Any) -> ir.OpResult:
    """The result of `GetParentOp`, which lists the options."""
    return GetParentOp(result_type, target, **options).result


@_cext.register_operation(_Dialect, replace=True)
class MergeHandlesOp(_gen.MergeHandlesOp):
    def __init__(
        self,
        handles: Values,
        *,
        deduplicate: bool = False,
        results: Sequence[ir.Type] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(
            value_list(handles), deduplicate=deduplicate, results=results, loc=loc, ip=ip
        )


def merge_handles(
    handles: Values,
    *,
    deduplicate: bool = False,
    results: Sequence[ir.Type] | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.OpResult:
    return MergeHandlesOp(handles, deduplicate=deduplicate, results=results, loc=loc, ip=ip).result


@_cext.register_operation(_Dialect, replace=True)
class ReplicateOp(_gen.ReplicateOp):
    def __init__(
        self, pattern: ValueLike, handles: Values, *, loc: Loc = None, ip: Ip = None
    ) -> None:
        values = value_list(handles)
        super().__init__([value.type for value in values], pattern, values, loc=loc, ip=ip)


def replicate(pattern: ValueLike, handles: Values, *, loc: Loc = None, ip: Ip = None) -> Results:
    return get_op_result_or_op_results(ReplicateOp(pattern, handles, loc=loc, ip=ip))


class _Sequence(OpMixin):
    """An op whose body's first argument is the root of the payload."""

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]

    @property
    def bodyTarget(self) -> ir.BlockArgument:
        return self.body.arguments[0]

    @property
    def bodyExtraArgs(self) -> ir.BlockArgumentList:
        return self.body.arguments[1:]


@_cext.register_operation(_Dialect, replace=True)
class SequenceOp(_Sequence, _gen.SequenceOp):  # type: ignore[misc]
    """A sequence. A top-level one gets types for `target` and `extra_bindings`, not values."""

    def __init__(
        self,
        failure_propagation_mode: FailurePropagationMode,
        results: Sequence[ir.Type],
        target: ValueLike | ir.Type,
        extra_bindings: Values | Sequence[ir.Type] | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        extras: Any = extra_bindings or []
        if isinstance(extras, (ir.Operation, ir.OpView)):
            extras = extras.results
        arguments = [
            item if isinstance(item, ir.Type) else get_op_result_or_value(item)
            for item in (target, *extras)
        ]
        root = arguments[0] if isinstance(arguments[0], ir.Value) else None
        bound = [item for item in arguments[1:] if isinstance(item, ir.Value)]
        _gen.SequenceOp.__init__(
            self, results, failure_propagation_mode, bound, root=root, loc=loc, ip=ip
        )
        add_block(self, [item if isinstance(item, ir.Type) else item.type for item in arguments])


def sequence(
    failure_propagation_mode: FailurePropagationMode,
    results: Sequence[ir.Type],
    target: ValueLike | ir.Type,
    extra_bindings: Values | Sequence[ir.Type] | None = None,
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> Results:
    op = SequenceOp(failure_propagation_mode, results, target, extra_bindings, loc=loc, ip=ip)
    return get_op_result_or_op_results(op)


@_cext.register_operation(_Dialect, replace=True)
class NamedSequenceOp(_Sequence, _gen.NamedSequenceOp):  # type: ignore[misc]
    def __init__(
        self,
        sym_name: str | ir.StringAttr,
        input_types: Sequence[ir.Type],
        result_types: Sequence[ir.Type],
        *,
        sym_visibility: str | ir.StringAttr | None = None,
        arg_attrs: Sequence[Any] | ir.ArrayAttr | None = None,
        res_attrs: Sequence[Any] | ir.ArrayAttr | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        _gen.NamedSequenceOp.__init__(
            self,
            sym_name,
            signature_attr((input_types, result_types), loc),
            sym_visibility=sym_visibility,
            arg_attrs=arg_attrs,
            res_attrs=res_attrs,
            loc=loc,
            ip=ip,
        )
        add_block(self, input_types)

    def apply(
        self, payload: ir.Module, transform_options: interpreter.TransformOptions | None = None
    ) -> ir.Module:
        """Run this sequence, which must be in a module, on `payload`."""
        if self.parent is None:
            raise ValueError("a named sequence must be inside a module to be applied")
        interpreter.apply_named_sequence(payload, self, self.parent, transform_options)
        return payload


named_sequence = NamedSequenceOp


@_cext.register_operation(_Dialect, replace=True)
class YieldOp(_gen.YieldOp):
    def __init__(self, operands: Values | None = None, *, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(value_list(operands), loc=loc, ip=ip)


yield_ = YieldOp


@_cext.register_operation(_Dialect, replace=True)
class ApplyRegisteredPassOp(_gen.ApplyRegisteredPassOp):
    """Runs a pass. An option is a Python scalar, an attribute, a parameter, or a list of those."""

    def __init__(
        self,
        result: ir.Type,
        target: ValueLike,
        pass_name: str | ir.StringAttr,
        *,
        options: Mapping[Any, Any] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        context = get_default_loc_context(loc)
        parameters: list[ir.Value] = []

        def convert(option: Any) -> ir.Attribute:
            if isinstance(option, VALUE_LIKE):
                parameters.append(get_op_result_or_value(option))
                text = f"#transform.param_operand<index={len(parameters) - 1}>"
                return ir.Attribute.parse(text, context)
            if isinstance(option, ir.Attribute):
                return option
            if isinstance(option, bool):
                return ir.BoolAttr.get(option, context)
            if isinstance(option, int):
                return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), option)
            if isinstance(option, str):
                return ir.StringAttr.get(option, context)
            if isinstance(option, Sequence):
                return ir.ArrayAttr.get([convert(item) for item in option], context)
            raise TypeError(f"a pass option cannot be a {type(option).__name__}")

        named = {
            key.value if isinstance(key, ir.StringAttr) else key: convert(option)
            for key, option in (options or {}).items()
        }
        dictionary = ir.DictAttr.get(named, context)
        super().__init__(result, target, pass_name, parameters, options=dictionary, loc=loc, ip=ip)


def apply_registered_pass(
    result: ir.Type,
    target: ValueLike,
    pass_name: str | ir.StringAttr,
    *,
    options: Mapping[Any, Any] | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    return ApplyRegisteredPassOp(result, target, pass_name, options=options, loc=loc, ip=ip).result


@_cext.register_operation(_Dialect, replace=True)
class ForeachOp(_gen.ForeachOp):
    def __init__(
        self,
        results: Sequence[ir.Type],
        targets: Values,
        *,
        with_zip_shortest: bool | None = False,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        handles = value_list(targets)
        super().__init__(results, handles, with_zip_shortest=with_zip_shortest, loc=loc, ip=ip)
        add_block(self, [handle.type for handle in handles])

    @property
    def body(self) -> ir.Block:  # type: ignore[override]
        return self.regions[0].blocks[0]

    @property
    def bodyTargets(self) -> ir.BlockArgumentList:
        return self.body.arguments


def foreach(
    results: Sequence[ir.Type],
    targets: Values,
    *,
    with_zip_shortest: bool | None = False,
    loc: Loc = None,
    ip: Ip = None,
) -> Results:
    op = ForeachOp(results, targets, with_zip_shortest=with_zip_shortest, loc=loc, ip=ip)
    return get_op_result_or_op_results(op)


declare_exports(globals(), with_ir=True)
