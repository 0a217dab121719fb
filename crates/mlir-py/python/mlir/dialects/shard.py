"""The `shard` dialect."""

from ._shard_enum_gen import *
from ._shard_ops_gen import *
