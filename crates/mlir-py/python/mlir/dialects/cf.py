"""The `cf` dialect."""

from ._cf_ops_gen import *
