"""The `tune` extension of the transform dialect."""

from .._transform_tune_extension_ops_gen import *
