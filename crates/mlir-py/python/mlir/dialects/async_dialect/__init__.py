"""The `async` dialect."""

from .._async_ops_gen import *
