"""The `complex` dialect."""

from ._complex_enum_gen import *
from ._complex_ops_gen import *
