"""The `smt` extension of the transform dialect."""

from collections.abc import Sequence

from ... import ir
from .. import _transform_smt_extension_ops_gen as _gen
from .._exports import declare_exports
from .._ods_common import Ip, Loc, Values, _cext, add_block, or_generated, value_list
from .._transform_ops_gen import _Dialect
from .._transform_smt_extension_ops_gen import *


@_cext.register_operation(_Dialect, replace=True)
class ConstrainParamsOp(_gen.ConstrainParamsOp):
    """Constraints on parameters, which the body gets as values of the `smt` types given."""

    @or_generated(_gen.ConstrainParamsOp.__init__)
    def __init__(
        self,
        results: Sequence[ir.Type],
        params: Values,
        arg_types: Sequence[ir.Type],
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        values = value_list(params)
        if len(values) != len(arg_types):
            raise ValueError(f"{len(values)} parameters cannot have {len(arg_types)} types")
        super().__init__(results, values, loc=loc, ip=ip)
        add_block(self, arg_types)

    @property
    def body(self) -> ir.Block:  # type: ignore[override]
        return self.regions[0].blocks[0]


constrain_params = ConstrainParamsOp

declare_exports(globals())
