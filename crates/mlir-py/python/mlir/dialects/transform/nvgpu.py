"""The `nvgpu` extension of the transform dialect."""

from .._nvgpu_transform_ops_gen import *
