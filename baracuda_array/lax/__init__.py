"""The array operators of `jax.lax`, with the segment operators of `jax.ops`.

As in JAX, the operands of one operator must have one dtype, and no result shares memory with an operand. Default dtypes
are those of JAX with 64 bits enabled. Beyond what JAX allows, a Python number takes the dtype of the arrays beside it,
and an axis can be negative.
"""

from . import linalg as linalg
from ._bits import *
from ._contraction import *
from ._control import *
from ._conversion import *
from ._convolution import *
from ._cumulative import *
from ._elementwise import *
from ._indexed import *
from ._reduction import *
from ._segments import *
from ._shapes import *
from ._slices import *
from ._sorting import *
from ._transcendental import *
from ._window_reduction import *

__all__ = [name for name in dir() if not name.startswith("_")]
