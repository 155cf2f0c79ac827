"""Linear algebra on stacks of matrices, on cuSOLVER and cuBLAS.

Integers become float64. Half precision is computed in float32 and rounded once. `LinAlgError` is NumPy's class.
SciPy's functions take stacks too, which broadcast as in `solve`. Their `overwrite_a` and `overwrite_b` only permit,
and nothing is overwritten.
"""

from numpy.linalg import LinAlgError

from ._numpy.linear_algebra import cond, lstsq, multi_dot, norm
from ._numpy.scipy_linalg import cho_factor, cho_solve, lu_factor, lu_solve, solve_triangular
from ._standard.decompositions import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from ._standard.determinants import det, slogdet
from ._standard.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from ._standard.matrices import cross, diagonal, outer, trace
from ._standard.norms import matrix_norm, matrix_rank, pinv, vector_norm
from ._standard.solving import cholesky, inv, matrix_power, solve

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
