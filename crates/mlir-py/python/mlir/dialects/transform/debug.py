"""The `debug` extension of the transform dialect."""

from .._transform_debug_extension_ops_gen import *
