"""The `vector` extension of the transform dialect."""

from .._vector_transform_enum_gen import *
from .._vector_transform_ops_gen import *
