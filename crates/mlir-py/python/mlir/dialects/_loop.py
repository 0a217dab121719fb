"""What the `for` ops of several dialects share."""

from .. import ir
from ._ods_common import OpMixin


class LoopLike(OpMixin):
    """A loop whose body takes the induction variable, and then the values that it carries."""

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]

    @property
    def induction_variable(self) -> ir.BlockArgument:
        return self.body.arguments[0]

    @property
    def inner_iter_args(self) -> ir.BlockArgumentList:
        return self.body.arguments[1:]
