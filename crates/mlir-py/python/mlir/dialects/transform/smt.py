"""The `smt` extension of the transform dialect."""

from .._transform_smt_extension_ops_gen import *
