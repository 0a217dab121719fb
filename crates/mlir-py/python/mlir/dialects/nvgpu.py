"""The `nvgpu` dialect."""

from ._nvgpu_enum_gen import *
from ._nvgpu_ops_gen import *
