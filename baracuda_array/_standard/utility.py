"""Utility functions. A reduction takes only the elements at which `where` is true."""

from typing import Any

import numpy as np

from .._array.arguments import require_ndim
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.outputs import apply_where, write_out
from .._array.record import all_examples, clone
from .._array.reduce import reduce
from .._array.transfer import as_array, first_array
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axis, as_count
from .._core.layout import Axes, with_length
from .._primitives.gather_scatter.selection import as_masked
from .integers import have_mixed_signs, split_high_low
from .manipulation import concat

__all__ = ["all", "any", "diff"]


def all(
    x: ArrayLike, /, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False, *,
    where: ArrayLike = True,
) -> Array:  # fmt: skip
    """Whether no element along `axis` is zero, by default over all axes; true for an empty axis."""
    x, axis, where = as_masked(x, axis, keepdims, where)
    x = x if where is True and type(x) is Array else apply_where(x, where, 1, "all")
    result = reduce(reduce_ops.all, x, axis, keepdims, dtypes.bool_, dtypes.bool_, "all")
    return result if out is None else write_out(result, out, "all")


def any(
    x: ArrayLike, /, axis: Axes | None = None, out: Array | None = None, keepdims: bool = False, *,
    where: ArrayLike = True,
) -> Array:  # fmt: skip
    """Whether some element along `axis` is not zero, by default over all axes; false for an empty axis."""
    x, axis, where = as_masked(x, axis, keepdims, where)
    x = x if where is True and type(x) is Array else apply_where(x, where, 0, "any")
    result = reduce(reduce_ops.any, x, axis, keepdims, dtypes.bool_, dtypes.bool_, "any")
    return result if out is None else write_out(result, out, "any")


def _as_boundary(values: ArrayLike, name: str, x: Array, axis: int) -> Array:
    """What `diff` puts at one end of `x`."""
    edge = as_array(values, "diff", x)
    shape = with_length(x.shape, axis, 1)
    if not edge.ndim:
        return broadcast_view(edge, shape)
    if edge.ndim != x.ndim or with_length(edge.shape, axis, 1) != shape:
        raise ValueError(f"diff: {name} must have the shape {x.shape} except along axis {axis}, got {edge.shape}")
    return edge


def diff(
    x: ArrayLike, /, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> Array:
    """The differences `x[i + 1] - x[i]` along `axis`, taken `n` times; for booleans, whether neighbours differ.

    `prepend` and `append` are joined to `x` first, with type promotion, in which a Python number has its default dtype.
    Each is a scalar, or has the shape of `x` except along `axis`. With `n=0` the result is `x` itself.

    >>> print(xp.diff(xp.asarray([1, 4, 9]), prepend=0))
    [1 3 5]
    """
    x = as_array(x, "diff", first_array((x, prepend, append)))
    require_ndim(x, 1, "the array", "diff", or_more=True)
    axis, n = as_axis(axis, x.ndim, "diff"), as_count(n, "n", "diff")
    first = [] if prepend is None else [_as_boundary(prepend, "prepend", x, axis)]
    last = [] if append is None else [_as_boundary(append, "append", x, axis)]
    if not n:
        return x
    parts = [*first, x, *last]
    if len(parts) == 1:
        return _differences(x, n, axis)
    if have_mixed_signs(*parts):
        high, low = (
            _differences(concat(half, axis), n, axis) for half in zip(*map(split_high_low, parts), strict=True)
        )
        return high + low
    return _differences(concat(parts, axis), n, axis)


def _differences(x: Array, n: int, axis: int) -> Array:
    steps, whole = min(n, x.shape[axis]), (slice(None),) * axis
    for _ in range(steps):
        later, earlier = x[*whole, 1:], x[*whole, :-1]
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x if steps else clone(x)


def any_true(condition: Any) -> bool:
    """Whether any element of our array or NumPy's is true; inside `vmap`, in any example. This waits."""
    if not isinstance(condition, Array):
        return bool(np.any(condition))
    flags = all_examples(condition, False)
    return bool(any(flags) if flags.ndim else flags)
