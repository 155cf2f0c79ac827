"""The matrix exponential: Taylor's polynomial of a scaled matrix, squared until the scaling is undone."""

import math
from collections.abc import Callable, Sequence

from ..._array.array import Array, ArrayLike
from ..._array.bind import bind
from ..._array.checks import require
from ..._array.record import all_examples, cast, clone
from ..._array.tape import detach, save_for_backward
from ..._core import dtypes
from ..._core.layout import layout_of
from ..._core.scope import open_capture, without_jit
from ..._numpy.elementwise import exp2
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._standard.creation import zeros_like
from ..._standard.elementwise import ceil, clip, floor, isfinite, log2, maximum, minimum
from ..._standard.manipulation import concat, stack
from ..._standard.matrices import as_matrices, cast_back, identity_mask, to_working_dtype
from ..._standard.searching import where
from ..._standard.statistical import max, min, sum
from . import cuda
from .descriptor import MOST_SPARED, SERIES, MatrixExpDescriptor

#: Under `jit` the composite cannot read how many squarings are needed, so it makes room for this many.
JIT_SQUARINGS = 20
#: Up to this order the derivative is a corner of the exponential of twice the order, which the kernel takes.
DOUBLED_ORDER = 24


def _log_norm(a: Array) -> Array:
    """The logarithm to base 2 of each 1-norm, which is finite even where the norm overflows."""
    n = a.shape[-1]
    return log2(max(sum(abs(detach(a)) / n, axis=-2, keepdims=True), axis=-1, keepdims=True)) + math.log2(n)


def _read_extremes(counts: Array) -> list[int]:
    counts = all_examples(counts, 0)
    return [int(count) for count in stack([min(counts), max(counts)]).tolist()]


def _composite(a: Array) -> Array:
    degree, reach = SERIES[dtypes.real_part(a.dtype)]
    excess = _log_norm(a) - reach
    finite = excess < math.inf
    squarings = where(finite, ceil(maximum(excess, 0)), 0)
    first = a * where(finite, exp2(-squarings), math.nan)
    second = first @ first
    third, fourth = second @ first, second @ second
    # The roots of the powers' norms bound the series too, and can be far below the norm.
    root = maximum(_log_norm(third) / 3, _log_norm(fourth) / 4)
    spared = where(finite, clip(minimum(floor(reach - root), squarings), 0, MOST_SPARED), 0)
    squarings, factor, unit = squarings - spared, exp2(spared), cast(identity_mask(a.shape, a), a.dtype)
    square = factor * factor
    result = fourth = fourth * (square * square)
    # Horner's rule in the fourth power. The terms from `power` on are summed times its factorial.
    for power in range(degree - 4, -1, -4):
        one, two, three, four = (1 / math.perm(power + k, k) for k in (1, 2, 3, 4))
        result = result @ fourth if power < degree - 4 else result
        result = result * four + third * (square * factor * three) + second * (square * two)
        result = result + first * (factor * one) + unit
    jitted = open_capture() is not None
    fewest, most = (0, JIT_SQUARINGS) if jitted else without_jit(_read_extremes, squarings)
    for _ in range(fewest):
        result = result @ result
    for step in range(fewest, most):
        # A finished matrix is kept out of the product, which could overflow and spoil the gradient.
        result = where(squarings > step, (base := where(squarings > step, result, 0)) @ base, result)
    if jitted:
        message = f"matrix_exp: under jit a matrix of this size must have a norm below about 2 ** {JIT_SQUARINGS}"
        return require(squarings <= JIT_SQUARINGS, message, result)
    return result


def _describe(a: ArraySpec) -> KernelCall:
    dense = layout_of(a.layout.backend, a.layout.dtype, a.layout.shape)
    problem = MatrixExpDescriptor(dense.dtype, math.prod(dense.shape[:-2]), dense.shape[-1])
    return KernelCall(problem, (dense,), {"a": dense})


def _derivative(a: Array, direction: Array) -> Array:
    """That of the exponential at `a`. The direction is scaled so that its size does not decide the squarings."""
    size = max(abs(detach(direction)), axis=(-2, -1), keepdims=True)
    size, n = where((size > 0) & isfinite(size), size, 1), a.shape[-1]
    doubled = concat([concat([a, direction / size], axis=-1), concat([zeros_like(a), a], axis=-1)], axis=-2)
    return bind(MATRIX_EXP, doubled)[0][..., :n, n:] * size


def _vjp(wanted: Sequence[bool], results: Sequence[Array], a: Array) -> Callable[[Array], Sequence[Array]]:
    saved = save_for_backward(a)
    return lambda g: [_derivative(saved.mT, g)]


MATRIX_EXP: Op = Op(
    "matrix_exp", cuda.ALGORITHMS, _describe,
    inputs=("a",),
    composite=_composite,
    vjp=Vjp(_vjp, any_order=True, unless=lambda a: a.shape[-1] > DOUBLED_ORDER),
    jvp=lambda tangents, a: [_derivative(a, *tangents)],
    vmap=lambda a: bind(MATRIX_EXP, a),
)  # fmt: skip


def matrix_exp(A: ArrayLike) -> Array:
    """The exponential of each matrix: the sum of `matrix_power(A, k) / k!`.

    Args:
        A: a stack of square matrices. One that holds an infinity or a NaN gives NaN.

    Returns:
        An array of the shape of `A`.

    It waits for the device, to learn how often to square, if the matrices have over 64 rows (48 in complex128), or if a
    derivative is taken inside `vmap` or for over 24 rows. Under `jit` it squares 20 times instead, and raises
    ValueError if a norm is beyond about `2 ** 20`.

    >>> print(xp.linalg.matrix_exp(xp.asarray([[0.0, 2.0], [0.0, 0.0]])))
    [[1. 2.]
     [0. 1.]]
    """
    a = as_matrices(A, "matrix_exp", square=True)
    wide = to_working_dtype(a)
    return cast_back(bind(MATRIX_EXP, wide)[0] if a.size else clone(wide), a.dtype)
