"""What the function-like ops of several dialects share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeAlias

from .. import ir
from ._ods_common import Ip, Loc, OpMixin, get_default_loc_context

ARGUMENT_ATTRIBUTE_NAME = "arg_attrs"
RESULT_ATTRIBUTE_NAME = "res_attrs"

Signature: TypeAlias = ir.FunctionType | tuple[Sequence[ir.Type], Sequence[ir.Type]]


def signature_attr(signature: Signature | ir.TypeAttr, loc: Loc) -> ir.TypeAttr:
    if isinstance(signature, ir.TypeAttr):
        return signature
    if isinstance(signature, tuple):
        inputs, results = signature
        signature = ir.FunctionType.get(inputs, results, get_default_loc_context(loc))
    return ir.TypeAttr.get(signature)


class FunctionLike(OpMixin):
    """An op with a symbol name, a function type and a body. A generated class follows it."""

    def __init__(
        self,
        name: str,
        type: Signature,
        *,
        visibility: str | ir.StringAttr | None = None,
        body_builder: Callable[[Self], object] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        generated: Any = super()
        generated.__init__(
            name, signature_attr(type, loc), sym_visibility=visibility, loc=loc, ip=ip
        )
        if body_builder is not None:
            with ir.InsertionPoint(self.add_entry_block()):
                body_builder(self)

    @property
    def is_external(self) -> bool:
        return len(self.regions[0].blocks) == 0

    @property
    def body(self) -> ir.Region:
        return self.regions[0]

    @property
    def type(self) -> ir.FunctionType:
        return ir.FunctionType(ir.TypeAttr(self.attributes["function_type"]).value)

    @property
    def visibility(self) -> ir.Attribute:
        return self.attributes["sym_visibility"]

    @property
    def name(self) -> ir.StringAttr:  # type: ignore[override]
        """The symbol's name. The op's own name is `self.operation.name`."""
        return ir.StringAttr(self.attributes["sym_name"])

    @property
    def entry_block(self) -> ir.Block:
        if self.is_external:
            raise IndexError("External function does not have a body")
        return self.regions[0].blocks[0]

    def add_entry_block(self, arg_locs: Sequence[ir.Location] | None = None) -> ir.Block:
        """Give the function a body, with one block argument for each input."""
        if not self.is_external:
            raise IndexError("The function already has an entry block")
        inputs = self.type.inputs
        if arg_locs is None:
            arg_locs = [ir.Location.current or self.location] * len(inputs)
        return self.regions[0].blocks.append(*inputs, arg_locs=arg_locs)

    @property
    def arguments(self) -> ir.BlockArgumentList:
        return self.entry_block.arguments

    @property
    def arg_attrs(self) -> ir.ArrayAttr:
        if ARGUMENT_ATTRIBUTE_NAME in self.attributes:
            return ir.ArrayAttr(self.attributes[ARGUMENT_ATTRIBUTE_NAME])
        return self._dictionaries([{}] * len(self.type.inputs))

    @arg_attrs.setter
    def arg_attrs(self, attribute: Iterable[Any]) -> None:
        self.attributes[ARGUMENT_ATTRIBUTE_NAME] = self._dictionaries(attribute)

    @property
    def result_attrs(self) -> ir.ArrayAttr:
        return ir.ArrayAttr(self.attributes[RESULT_ATTRIBUTE_NAME])

    @result_attrs.setter
    def result_attrs(self, attribute: Iterable[Any]) -> None:
        self.attributes[RESULT_ATTRIBUTE_NAME] = self._dictionaries(attribute)

    def _dictionaries(self, items: Iterable[Any]) -> ir.ArrayAttr:
        return ir.ArrayAttr(ir.AttrBuilder.get("DictArrayAttr")(items, self.context))
