"""The `amdgpu` dialect."""

from ._amdgpu_enum_gen import *
from ._amdgpu_ops_gen import *
