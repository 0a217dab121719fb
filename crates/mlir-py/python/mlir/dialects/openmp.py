"""The `omp` dialect."""

from ._omp_ops_gen import *
