"""Running totals, by the scan kernel or by any associative function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._array.array import Array, ArrayLike
from .._array.assign import assign
from .._array.record import clone, context_of, new_empty, to_compute_dtype
from .._array.slicing import cut
from .._array.tape import requires_grad, with_custom_vjp
from .._array.transfer import as_arrays
from .._array.ufuncs import apply
from .._core import reduce_ops, scalar_ops
from .._core.arguments import as_axis, as_bool
from .._core.reduce_ops import ReduceOp
from .._core.trees import tree_leaves, tree_unflatten
from .._layers.catalog import listed
from .._primitives.scan.op import SCAN, scan
from .._standard.elementwise import exp, log, maximum
from .._standard.manipulation import flip
from .._standard.searching import where
from .._transforms.reverse_mode import vjp
from ._arguments import FLOATS, NUMBERS, REAL, as_operand
from ._reduction import Merge, as_merge, store_level

__all__ = ["associative_scan", "cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum"]

#: The scans that are differentiated as a whole, and the op of one step.
_STEPS = {
    reduce_ops.max: scalar_ops.maximum,
    reduce_ops.min: scalar_ops.minimum,
    reduce_ops.logaddexp: scalar_ops.logaddexp,
}


def _odd_even_scan(merge: Merge, arrays: list[Array], axis: int) -> list[Array]:
    """The scan of the merged pairs gives the odd positions, and one more merge the even ones."""
    n = arrays[0].shape[axis]
    if n < 2:
        return [clone(x) for x in arrays]

    def cut_each(of: list[Array], *bounds: int | None) -> list[Array]:
        return [cut(x, axis, *bounds) for x in of]

    pairs = store_level(merge(cut_each(arrays, 0, n - 1, 2), cut_each(arrays, 1, n, 2)))
    odd = store_level(_odd_even_scan(merge, pairs, axis))
    pieces = [((0, 1), cut_each(arrays, 1)), ((1, n, 2), odd)]
    if n > 2:
        pieces.append(((2, n, 2), merge(cut_each(odd, (n - 1) // 2), cut_each(arrays, 2, n, 2))))
    results = [new_empty(x._layout.compact(), context_of(x)) for x in arrays]
    for bounds, values in pieces:
        for target, value in zip(cut_each(results, *bounds), values, strict=True):
            assign(target, value, "associative_scan")
    return results


@listed("all", "elems")
def associative_scan(fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """`a, fn(a, b), fn(fn(a, b), c), ...` for the slices along `axis`, or with `reverse` starting from the last.

    `elems` is an array, or nested lists, tuples and dictionaries of arrays that have one length along `axis`. `fn`
    must be associative. It is called on many slices at once, twice for each halving of their number.

    >>> print(xp.lax.associative_scan(xp.lax.add, xp.arange(1, 5), reverse=True))
    [10  9  7  4]
    """
    caller = "associative_scan"
    merge, arrays = as_merge(fn, elems, "fn", caller), as_arrays(tree_leaves(elems), caller)
    if not arrays:
        raise ValueError(f"{caller}: elems must hold at least one array")
    axis = as_axis(axis, arrays[0].ndim, caller)
    if any(x.shape[axis : axis + 1] != (arrays[0].shape[axis],) for x in arrays):
        raise ValueError(f"{caller}: elems must have one length along axis {axis}, got {[x.shape for x in arrays]}")
    if as_bool(reverse, "reverse", caller):
        results = _odd_even_scan(merge, [flip(x, axis) for x in arrays], axis)
        return tree_unflatten(elems, [clone(flip(y, axis)) for y in results])
    return tree_unflatten(elems, _odd_even_scan(merge, arrays, axis))


def _scan(op: ReduceOp, x: Array, axis: int, caller: str) -> Array:
    if op not in _STEPS or not requires_grad(x):
        return scan(op, x, axis, x.dtype, False, caller)

    def backward(saved: Array, _: Any, g: Array) -> list[Array]:
        wide, g = to_compute_dtype(saved), to_compute_dtype(g)
        if op is reduce_ops.logaddexp and not requires_grad(wide, g):
            return [_cumlogsumexp_vjp(wide, g, axis)]
        # Ties then share their gradient as they do in JAX.
        pullback = vjp(lambda y: _odd_even_scan(lambda a, b: [apply(_STEPS[op], *a, *b)], [y], axis)[0], wide)[1]
        return list(pullback(g))

    return with_custom_vjp(caller, [x], lambda: ([_scan(op, x, axis, caller)], x), backward)[0]


def _cumlogsumexp_vjp(x: Array, g: Array, axis: int) -> Array:
    """The sum of `g[j] * exp(x[i] - y[j])` over j >= i. Each sign of `g` is summed apart, as logarithms."""
    y = _scan(reduce_ops.logaddexp, x, axis, "cumlogsumexp")

    def sum_tails(part: Array) -> Array:
        terms = where((part == 0) | (y == -math.inf), -math.inf, log(part) - y)
        tails = flip(_scan(reduce_ops.logaddexp, flip(terms, axis), axis, "cumlogsumexp"), axis)
        return where(tails == -math.inf, 0, exp(x + tails))

    return sum_tails(maximum(g, 0)) - sum_tails(maximum(-g, 0))


def _cumulative_reduce(op: ReduceOp, kinds: str, operand: ArrayLike, axis: int, reverse: bool, caller: str) -> Array:
    x = as_operand(operand, kinds, "operand", caller)
    axis = as_axis(axis, x.ndim, caller)
    if as_bool(reverse, "reverse", caller):
        return clone(flip(_scan(op, flip(x, axis), axis, caller), axis))
    return _scan(op, x, axis, caller)


@listed("numbers", "operand", (SCAN,))
def cumsum(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running sum along `axis`, in the operand's dtype; with `reverse` it starts from the end."""
    return _cumulative_reduce(reduce_ops.sum, NUMBERS, operand, axis, reverse, "cumsum")


@listed("numbers", "operand", (SCAN,))
def cumprod(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """`cumsum` for products."""
    return _cumulative_reduce(reduce_ops.prod, NUMBERS, operand, axis, reverse, "cumprod")


@listed("real", "operand", (SCAN,))
def cummax(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """`cumsum` for the largest element so far; NaN wins.

    >>> print(xp.lax.cummax(xp.asarray([1, 3, 2, 4])))
    [1 3 3 4]
    """
    return _cumulative_reduce(reduce_ops.max, REAL, operand, axis, reverse, "cummax")


@listed("real", "operand", (SCAN,))
def cummin(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """`cumsum` for the smallest element so far; NaN wins."""
    return _cumulative_reduce(reduce_ops.min, REAL, operand, axis, reverse, "cummin")


@listed("floats", "operand", (SCAN,))
def cumlogsumexp(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """`log(cumsum(exp(operand)))`, without overflow."""
    return _cumulative_reduce(reduce_ops.logaddexp, FLOATS, operand, axis, reverse, "cumlogsumexp")
