"""Linear algebra on stacks of matrices: small ones by our own kernels, and the others by cuSOLVER and cuBLAS.

Integers become float64. Half precision is computed in float32 and rounded once. `LinAlgError` is NumPy's class.
SciPy's functions take stacks too, which broadcast as in `solve`. Their `overwrite_a` and `overwrite_b` only permit,
and nothing is overwritten.
"""

from numpy.linalg import LinAlgError

from ._layers.matrix_exp.op import matrix_exp
from ._numpy.linear_algebra import *
from ._numpy.pivoted_factors import *
from ._numpy.reflectors import *
from ._numpy.scipy_linalg import *
from ._numpy.tensor_systems import *
from ._standard.decompositions import *
from ._standard.determinants import *
from ._standard.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from ._standard.matrices import *
from ._standard.norms import *
from ._standard.solving import *

#: The names that are imported one by one, for type checkers, and then those that their own modules list.
__all__ = ["LinAlgError", "matmul", "matrix_exp", "matrix_transpose", "tensordot", "vecdot"]
__all__ += [name for name in dir() if not name.startswith("_") and name not in __all__]
