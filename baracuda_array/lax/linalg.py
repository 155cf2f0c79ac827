"""The linear algebra of `jax.lax.linalg`, on stacks of real or complex matrices.

Where JAX gives NaN for a matrix that it cannot factorise, `cholesky`, `eigh` and `svd` wait for the device and raise
LinAlgError, as those of `baracuda_array.linalg` do.
"""

from ._decompositions import *
from ._solvers import *

__all__ = [name for name in dir() if not name.startswith("_")]
