"""Distances and angles between vectors."""

from __future__ import annotations

import math

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import cast, current_context, flatten, to_compute_dtype
from .._array.streams import stream_of
from .._array.tape import detach
from .._core.arguments import as_axis, as_bool, as_float, as_positive
from .._layers.catalog import listed
from .._numpy.diagonals import triu_indices
from .._primitives.gather_scatter.gather import GATHER, take_slices
from .._standard.data_types import finfo
from .._standard.elementwise import maximum
from .._standard.manipulation import concat, squeeze
from .._standard.norms import vector_norm
from .._standard.statistical import max as amax
from .._standard.statistical import sum
from ._loss_terms import clamp_min, common_shape, operands

__all__ = ["cosine_similarity", "pairwise_distance", "pdist"]

#: Where ops do not fuse, `pdist` stores about this many differences at a time.
MOST_DIFFERENCES = 1 << 22


def as_norm_order(p: float, caller: str) -> float:
    """The checked order of a norm."""
    if math.isnan(order := as_float(p, "p", caller)):
        raise ValueError(f"{caller}: p must be the order of a norm, got {p}")
    return order


def distance(x1: Array, x2: Array, order: float, eps: float, keepdim: bool = False) -> Array:
    """`pairwise_distance` of checked arguments, in their dtype."""
    difference = x1 - x2 + eps
    return vector_norm(difference, axis=-1 if difference.ndim else None, keepdims=keepdim, ord=order)


@listed("floats", "x1, x2")
def pairwise_distance(x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Array:
    """The `p`-norm of `x1 - x2 + eps` along the last axis, which `keepdim` leaves with length one.

    >>> print(xp.nn.pairwise_distance(xp.asarray([[3.0, 4.0]]), xp.zeros(2), eps=0))
    [5.]
    """
    caller = "pairwise_distance"
    (a, b), dtype = operands(caller, x1=x1, x2=x2)
    common_shape(caller, a, b)
    options = as_norm_order(p, caller), as_float(eps, "eps", caller), as_bool(keepdim, "keepdim", caller)
    return cast(distance(a, b, *options), dtype)


@listed("floats", "x1, x2")
def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Array:
    """The cosine of the angle between the vectors along `dim`, after broadcasting. Each length is at least `eps`.

    >>> print(xp.nn.cosine_similarity(xp.asarray([[3.0, 4.0], [0.0, 0.0]]), xp.asarray([[1.0, 0.0]])))
    [0.6 0. ]
    """
    caller = "cosine_similarity"
    (a, b), dtype = operands(caller, x1=x1, x2=x2)
    eps = as_positive(eps, "eps", caller, or_zero=True)
    shape = common_shape(caller, a, b)
    axes = (as_axis(dim, len(shape) or 1, caller),)[: len(shape)]

    def rescale(x: Array) -> tuple[Array, Array]:
        """The vectors and their lengths, in units that keep the squares in range. Each is measured once, however
        often broadcasting repeats it."""
        own = (1,) * (len(shape) - x.ndim) + x.shape
        whole = broadcast_view(x, tuple(shape[axis] if axis in axes else n for axis, n in enumerate(own)))
        sizes = abs(detach(whole))
        largest = amax(sizes, axes, keepdims=True) if sizes.size else sum(sizes, axes, keepdims=True)
        factor = 1 / maximum(largest, max(eps, finfo(x.dtype).smallest_normal))
        vectors = whole * factor
        return vectors, clamp_min(vector_norm(vectors, axis=axes), squeeze(eps * factor, axes))

    (a, a_length), (b, b_length) = rescale(a), rescale(b)
    return cast(sum(a * b, axes) / a_length / b_length, dtype)


@listed("floats", "input", (GATHER,), "backward")
def pdist(input: ArrayLike, p: float = 2) -> Array:
    """The `p`-norm of the difference of each two rows of a matrix, in the order (0, 1), (0, 2), ..., (1, 2), ...

    >>> print(xp.nn.pdist(xp.asarray([[0.0, 0.0], [3.0, 4.0], [0.0, 1.0]]), p=1))
    [7. 1. 6.]
    """
    x, order = as_float_array(input, "input", "pdist"), as_norm_order(p, "pdist")
    if x.ndim != 2 or order < 0:
        raise ValueError(f"pdist: input must be a matrix and p cannot be negative, got shape {x.shape} and {p}")
    wide, count = to_compute_dtype(x), len(x)
    step = max(1, count if current_context(x).limit else MOST_DIFFERENCES // max(x.size, 1))
    parts = [vector_norm(wide[i : i + step, None] - wide, axis=-1, ord=order) for i in range(0, max(count, 1), step)]
    with stream_of(current_context(x).stream):
        rows, columns = triu_indices(count, 1, device=x.device)
    table = cast(concat(parts) if len(parts) > 1 else parts[0], x.dtype)
    return take_slices(flatten(table), rows * count + columns, 0)
