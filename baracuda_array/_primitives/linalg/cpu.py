"""Matrix factorisations with NumPy, and with SciPy for the LAPACK and BLAS routines that NumPy does not expose."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import HostArray
from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import LinalgDescriptor


def _lapack(name: str, a: HostArray) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=a.dtype)


def _cholesky(width: int, a: HostArray, status: HostArray) -> None:
    a[...] = np.linalg.cholesky(a)


def _lu(width: int, a: HostArray, pivots: HostArray, status: HostArray) -> None:
    getrf = _lapack("getrf", a)
    for i, matrix in enumerate(a):
        a[i], pivots[i], status[i] = getrf(matrix)
    pivots += 1


def _solve(width: int, a: HostArray, b: HostArray, pivots: HostArray, status: HostArray) -> None:
    b[...] = np.linalg.solve(a, b)


def _substitute(trans: int, width: int, a: HostArray, b: HostArray, pivots: HostArray, status: HostArray) -> None:
    getrs = _lapack("getrs", a)
    for i, matrix in enumerate(a):
        b[i], _ = getrs(matrix, pivots[i] - 1, b[i], trans=trans)


def _triangular(lower: bool, width: int, a: HostArray, b: HostArray, status: HostArray) -> None:
    from scipy.linalg import get_blas_funcs

    trsm = get_blas_funcs("trsm", dtype=a.dtype)
    for i, matrix in enumerate(a):
        b[i] = trsm(1, matrix, b[i], lower=lower)


def _inv(width: int, a: HostArray, b: HostArray, pivots: HostArray, status: HostArray) -> None:
    b[...] = np.linalg.inv(a)


def _qr(width: int, a: HostArray, scales: HostArray, status: HostArray) -> None:
    a.mT[...], scales[...] = np.linalg.qr(a, mode="raw")


def _reflect(width: int, a: HostArray, scales: HostArray, status: HostArray) -> None:
    orgqr = _lapack("orgqr", a)
    for i, matrix in enumerate(a):
        # LAPACK works in blocks only if it has room for a block's worth of columns.
        a[i], _, status[i] = orgqr(matrix, scales[i], lwork=64 * a.shape[-1])


def _eigh(width: int, a: HostArray, values: HostArray, status: HostArray) -> None:
    if width:
        values[...], a[...] = np.linalg.eigh(a)
    else:
        values[...] = np.linalg.eigvalsh(a)


def _eig(width: int, a: HostArray, values: HostArray, vectors: HostArray, status: HostArray) -> None:
    if width:
        values[...], v = np.linalg.eig(a)
        vectors[...] = v if a.dtype.kind == "c" else np.where(values.imag[:, None] < 0, -v.imag, v.real)
    else:
        values[...] = np.linalg.eigvals(a)


def _svd(width: int, a: HostArray, values: HostArray, u: HostArray, vh: HostArray, status: HostArray) -> None:
    if width:
        u[...], values[...], vh[...] = np.linalg.svd(a, full_matrices=u.shape[-1] > a.shape[-1])
    else:
        values[...] = np.linalg.svdvals(a)


_ROUTINES: dict[str, Callable[..., None]] = {
    "cholesky": _cholesky,
    "lu": _lu,
    "solve": _solve,
    "substitute": functools.partial(_substitute, 0),
    "substitute_transposed": functools.partial(_substitute, 1),
    "lower": functools.partial(_triangular, True),
    "upper": functools.partial(_triangular, False),
    "inv": _inv,
    "qr": _qr,
    "reflect": _reflect,
    "eigh": _eigh,
    "eig": _eig,
    "svd": _svd,
}


def factorize(problem: LinalgDescriptor, addresses: Sequence[int]) -> None:
    """Run `problem` on host memory."""
    arrays = []
    for address, (dtype, shape) in zip(addresses, problem.shapes().values(), strict=True):
        whole = (problem.batch, *shape)
        strides = dense_strides(whole, (0, *range(len(shape), 0, -1)))
        arrays.append(numpy_view(address, dtype, whole, strides) if all(shape) else np.empty(whole, dtype))

    def succeeds(part: slice) -> bool:
        try:
            with np.errstate(all="ignore"):
                _ROUTINES[problem.routine](problem.width, *(array[part] for array in arrays))
        except np.linalg.LinAlgError:
            return False
        return True

    if not succeeds(slice(None)):
        # NumPy does not say which matrix failed.
        arrays[-1][...] = [problem.batch == 1 or not succeeds(slice(i, i + 1)) for i in range(problem.batch)]


def plan(problem: LinalgDescriptor, preferences: Preferences) -> Plan:
    """The plan for a factorisation."""
    sku = f"linalg.numpy.{problem.routine}"
    return Plan.of_runner(sku, Precision.of_sums(problem.dtype), lambda _, operands: factorize(problem, operands))
