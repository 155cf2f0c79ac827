"""Factorisations with pivots, and their permutations, with NumPy and SciPy's LAPACK."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import dtypes
from ..._core.dtypes import DType, HostArray
from ..._core.host_memory import numpy_view
from ..._core.layout import dense_strides
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import LdlDescriptor, LuDescriptor, PermutationDescriptor

#: LAPACK works in blocks only if it has room for so many columns.
BLOCK_COLUMNS = 64


def _view(address: int, dtype: DType, *shape: int) -> HostArray:
    return numpy_view(address, dtype, shape, dense_strides(shape))


def _lu(problem: LuDescriptor, stream: int, addresses: Sequence[int]) -> None:
    a, factors = (_view(address, *problem) for address in addresses)
    factors[...] = a
    with np.errstate(all="ignore"):
        for k in range(min(problem.rows, problem.columns)):
            below = factors[:, k + 1 :, k]
            np.divide(below, factors[:, k, k, None], out=below, where=below != 0)
            factors[:, k + 1 :, k + 1 :] -= below[:, :, None] * factors[:, k, None, k + 1 :]


def _ldl(problem: LdlDescriptor, stream: int, addresses: Sequence[int]) -> None:
    from scipy.linalg import get_lapack_funcs

    dtype, batch, n, hermitian = problem
    a, factors = _view(addresses[0], dtype, batch, n, n), _view(addresses[1], dtype, batch, n, n).mT
    pivots, status = _view(addresses[2], dtypes.int32, batch, n), _view(addresses[3], dtypes.int32, batch)
    routine = get_lapack_funcs("hetrf" if hermitian else "sytrf", dtype=dtype)
    for i, matrix in enumerate(np.tril(a)):
        finite = np.isfinite(matrix).all()
        factors[i], pivots[i], status[i] = routine(matrix, lower=1, lwork=BLOCK_COLUMNS * n) if finite else (0, 0, 1)


def _permutation(problem: PermutationDescriptor, stream: int, addresses: Sequence[int]) -> None:
    batch, steps, size = problem
    pivots, order = _view(addresses[0], dtypes.int32, batch, steps), _view(addresses[1], dtypes.int32, batch, size)
    order[...], every = np.arange(size), np.arange(batch)
    for k, other in enumerate(np.where((pivots >= 0) & (pivots < size), pivots, np.arange(steps)).T):
        order[:, k], order[every, other] = order[every, other], order[:, k].copy()


def plan(problem: LuDescriptor | LdlDescriptor | PermutationDescriptor, preferences: Preferences) -> Plan:
    """The plan for any of the family's descriptors."""
    if isinstance(problem, PermutationDescriptor):
        exact = Precision.exact(dtypes.int32)
        return Plan.of_runner("pivoting.numpy.permutation", exact, functools.partial(_permutation, problem))
    run: Callable[[Any, int, Sequence[int]], None] = _lu if isinstance(problem, LuDescriptor) else _ldl
    sku = f"pivoting.numpy.{'lu' if run is _lu else 'ldl'}"
    return Plan.of_runner(sku, Precision.of_sums(problem.dtype), functools.partial(run, problem))
