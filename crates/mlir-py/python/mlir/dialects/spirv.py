"""The `spirv` dialect."""

from ._spirv_enum_gen import *
from ._spirv_ops_gen import *  # type: ignore[assignment]  # `ExecutionMode` is also an enum.
