"""All that the definition of an op needs."""

from . import affine, comprehension, config, dsl, emitter, scalar_expr, types, yaml_helper
from .affine import *
from .comprehension import *
from .config import *
from .dsl import *
from .emitter import *
from .scalar_expr import *
from .types import *
from .yaml_helper import *

__all__ = []
__all__ += affine.__all__
__all__ += comprehension.__all__
__all__ += config.__all__
__all__ += dsl.__all__
__all__ += emitter.__all__
__all__ += scalar_expr.__all__
__all__ += types.__all__
__all__ += yaml_helper.__all__
