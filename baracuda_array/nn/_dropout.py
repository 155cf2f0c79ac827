"""Layers that draw random numbers: from `rng`, or else from the generator that `random.seed` restarts.

The numbers come from each element's position, so they fuse, and a backward pass makes them again and stores no mask.
"""

import math

from .._array.arguments import as_float_array, require_ndim
from .._array.array import Array, ArrayLike, unpermute
from .._array.outputs import write_inplace
from .._array.record import arange_like, cast, clone, to_compute_dtype
from .._array.slicing import along
from .._array.tape import detach
from .._core import dtypes
from .._core.arguments import as_axis, as_bool, as_float, as_positive
from .._core.layout import Shape, broadcast_shapes, memory_order
from .._layers.catalog import listed
from .._layers.softmax.op import SOFTMAX
from .._random.generator import Generator
from .._random.legacy import as_generator
from .._standard.data_types import finfo
from .._standard.elementwise import log, maximum
from .._standard.searching import argmax, where
from ._activations import SELU_ALPHA, SELU_SCALE, leaky_relu
from ._softmax import softmax

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout", "gumbel_softmax",
    "rrelu", "rrelu_",
]  # fmt: skip

#: PyTorch's default for the `eps` of `gumbel_softmax`, which it no longer uses.
_UNUSED_EPS = 1e-10


def _draw_uniform(rng: Generator, shape: Shape, like: Array) -> Array:
    """Numbers from 0 up to 1, with the order of axes in memory that `like` has, so that a result keeps it."""
    order = tuple(memory_order(like._layout.compact().strides))
    drawn = rng.random(tuple(shape[axis] for axis in order), dtypes.compute_dtype(like.dtype), like=like)
    return unpermute(drawn, order)


def _dropout(
    input: ArrayLike, p: float, training: bool, inplace: bool, rng: Generator | None, caller: str,
    shared: int | None = 0, *, alpha: bool = False,
) -> Array:  # fmt: skip
    """One draw decides for the last `shared` axes; with None for all but the first two. `alpha` is SELU's kind."""
    x, p, rng = as_float_array(input, "input", caller), as_float(p, "p", caller), as_generator(rng, caller)
    if not 0 <= p <= 1:
        raise ValueError(f"{caller}: p must lie from 0 to 1, got {p}")
    if shared is None:
        require_ndim(x, 2, "input", caller, or_more=True)
    if shared and x.ndim - shared not in (1, 2):
        raise ValueError(f"{caller}: input must have {shared + 1} or {shared + 2} axes, got shape {x.shape}")
    if not as_bool(training, "training", caller) or not p:
        return write_inplace(x if inplace else clone(x), input, inplace, caller)
    apart = 2 if shared is None else x.ndim - shared
    keeps, wide = _draw_uniform(rng, x.shape[:apart] + (1,) * (x.ndim - apart), x) >= p, to_compute_dtype(x)
    if alpha and p < 1:
        floor = -SELU_ALPHA * SELU_SCALE
        y = (where(keeps, wide, floor) - p * floor) * (1 / math.sqrt((1 - p) * (1 + p * floor**2)))
    else:
        y = wide * (cast(keeps, wide.dtype) * (1 / (1 - p) if p < 1 else 0))
    return write_inplace(cast(y, x.dtype), input, inplace, caller)


@listed("floats", "input")
def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """While `training`, each element is 0 with probability `p`, and is otherwise divided by `1 - p`.

    >>> y = xp.nn.dropout(xp.ones(1000), 0.2, rng=xp.random.default_rng(0))
    >>> print(xp.unique(y))
    [0.   1.25]
    """
    return _dropout(input, p, training, inplace, rng, "dropout")


@listed("floats", "input")
def dropout1d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """`dropout` of whole channels, for the shape (N, C, L) or (C, L)."""
    return _dropout(input, p, training, inplace, rng, "dropout1d", 1)


@listed("floats", "input")
def dropout2d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """`dropout` of whole channels, for the shape (N, C, H, W). As in PyTorch, three axes are (N, C, L)."""
    return _dropout(input, p, training, inplace, rng, "dropout2d", None)


@listed("floats", "input")
def dropout3d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """`dropout` of whole channels, for the shape (N, C, D, H, W) or (C, D, H, W)."""
    return _dropout(input, p, training, inplace, rng, "dropout3d", 3)


@listed("floats", "input")
def alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """`dropout` for `selu`: a dropped element takes its lower limit, and a mean of 0 and a variance of 1 are kept."""
    return _dropout(input, p, training, inplace, rng, "alpha_dropout", alpha=True)


@listed("floats", "input")
def feature_alpha_dropout(
    input: ArrayLike, p: float = 0.5, training: bool = False, inplace: bool = False, *, rng: Generator | None = None
) -> Array:
    """`alpha_dropout` of whole channels, for the shape (N, C, ...)."""
    return _dropout(input, p, training, inplace, rng, "feature_alpha_dropout", None, alpha=True)


@listed("floats", "input")
def rrelu(
    input: ArrayLike, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False, *,
    rng: Generator | None = None,
) -> Array:  # fmt: skip
    """`leaky_relu` with a slope from `lower` to `upper`: while `training` drawn for each element, else their mean."""
    x, rng = as_float_array(input, "input", "rrelu"), as_generator(rng, "rrelu")
    low, high = as_float(lower, "lower", "rrelu"), as_float(upper, "upper", "rrelu")
    if not low <= high:
        raise ValueError(f"rrelu: lower cannot be above upper, got {lower} and {upper}")
    if not as_bool(training, "training", "rrelu"):
        return write_inplace(leaky_relu(x, (low + high) / 2), input, inplace, "rrelu")
    wide = to_compute_dtype(x)
    y = where(wide > 0, wide, wide * (_draw_uniform(rng, x.shape, x) * (high - low) + low))
    return write_inplace(cast(y, x.dtype), input, inplace, "rrelu")


@listed("floats", "input")
def rrelu_(
    input: Array, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *, rng: Generator | None = None
) -> Array:
    """`rrelu` in place."""
    return rrelu(input, lower, upper, training, True, rng=rng)


@listed("floats", "logits, tau", (SOFTMAX,))
def gumbel_softmax(
    logits: ArrayLike, tau: float | Array = 1, hard: bool = False, eps: float = _UNUSED_EPS, dim: int = -1, *,
    rng: Generator | None = None,
) -> Array:  # fmt: skip
    """A draw from the Gumbel-softmax distribution along `dim`, at the temperature `tau`.

    `tau` is a number, or an array that broadcasts to the shape of `logits`. With `hard` the result is one-hot, and has
    the gradient of the soft draw. `eps` has no effect in PyTorch, and any but its default is refused.

    >>> print(xp.nn.gumbel_softmax(xp.asarray([0.0, 50.0, -xp.inf]), hard=True))
    [0. 1. 0.]
    """
    caller = "gumbel_softmax"
    x, rng = as_float_array(logits, "logits", caller), as_generator(rng, caller)
    axis, wide = as_axis(dim, max(x.ndim, 1), caller), to_compute_dtype(x)
    if isinstance(tau, Array):
        tau = cast(as_float_array(tau, "tau", caller, x), wide.dtype)
        if broadcast_shapes([x.shape, tau.shape], caller) != x.shape:
            raise ValueError(f"{caller}: tau must broadcast to the shape of logits, {x.shape}, got {tau.shape}")
    else:
        tau = as_positive(tau, "tau", caller)
    if eps != _UNUSED_EPS:
        raise ValueError(f"{caller}: eps would have no effect, got {eps}; leave it out")
    scores = wide - log(-log(maximum(_draw_uniform(rng, x.shape, x), finfo(wide.dtype).smallest_normal)))
    scores = scores / tau
    y = softmax(scores, dim=axis)
    if as_bool(hard, "hard", caller) and x.size and x.ndim:
        chosen = argmax(scores, axis, keepdims=True) == along(arange_like(x.shape[axis], x), axis, x.ndim)
        y = (y - detach(y)) + chosen
    return cast(y, x.dtype)
