"""The `debug` extension of the transform dialect."""

from .. import _transform_debug_extension_ops_gen as _gen
from .._exports import declare_exports
from .._transform_debug_extension_ops_gen import *

emit_param_as_remark = _gen.debug_emit_param_as_remark
emit_remark_at = _gen.debug_emit_remark_at

declare_exports(globals())
