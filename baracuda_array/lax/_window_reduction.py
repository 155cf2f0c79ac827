"""`reduce_window`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, ArrayLike, broadcast_view, permute
from .._array.record import cast, clone, constant, reshape_to, to_compute_dtype
from .._array.ufuncs import apply
from .._core import dtypes
from .._core import scalar_ops as ops
from .._core.scalar_ops import ScalarOp
from .._core.trees import tree_unflatten
from .._layers.catalog import listed
from .._layers.pool import op as pooling
from .._layers.pool.composite import sliding
from .._layers.pool.descriptor import Window
from .._standard.searching import where
from ._arguments import is_weak
from ._reduction import Merge, as_merge, flatten_with_init, identity_element, known_op, reduce_pairwise, reduce_with_op
from ._shapes import pad
from ._window_axes import Axis, Padding, as_pairs, as_steps, resolve_padding

__all__ = ["reduce_window"]

#: The most axes that one pooling takes.
_POOLED_AXES = 3


def _axes(shape: Sequence[int], sizes: Any, strides: Any, padding: Any, spacing: Any, dilation: Any) -> list[Axis]:
    rank, caller = len(shape), "reduce_window"
    sizes = as_steps(sizes, rank, "window_dimensions", caller)
    strides = as_steps(strides, rank, "window_strides", caller, optional=True)
    dilations = as_steps(dilation, rank, "window_dilation", caller, optional=True)
    # One tap has no dilation, and a kernel need not hear of any.
    axes = [Axis(n, k, s, 1, d if k > 1 else 1) for n, k, s, d in zip(shape, sizes, strides, dilations, strict=True)]
    # As in JAX, a padding that is named takes no account of base_dilation.
    named = isinstance(padding, str)
    pairs = (
        [(a.low, a.high) for a in resolve_padding(axes, padding, caller)] if named else as_pairs(padding, rank, caller)
    )
    return [
        axis._replace(spacing=gap, low=low, high=high)
        for axis, gap, (low, high) in zip(
            axes, as_steps(spacing, rank, "base_dilation", caller, optional=True), pairs, strict=True
        )
    ]


def _always_meets_input(axis: Axis) -> bool:
    """Whether a Window can stand for the padding."""
    if axis.spacing > 1 or not axis.length or (axis.dilation > 1 and (axis.low or axis.high)):
        return False
    return 0 <= axis.low <= axis.reach and (axis.positions - 1) * axis.stride - axis.low < axis.length


def _pad_to_windows(x: Array, fill: ArrayLike, axes: Sequence[Axis], *, whole: bool) -> tuple[Array, dict[int, Window]]:
    """`x` with the padding that windows cannot stand for, or if `whole` with all, and the windows that do anything."""
    config, windows = [], {}
    for number, axis in enumerate(axes):
        implied = not whole and _always_meets_input(axis)
        config.append((0, 0, 0) if implied else (axis.low, axis.high, axis.spacing - 1))
        length = axis.length if implied else axis.padded_length
        if axis.taps > 1 or axis.positions != length:
            windows[number] = Window(length, axis.positions, axis.taps, axis.stride, axis.low * implied, axis.dilation)
    return pad(x, fill, config) if any(map(any, config)) else x, windows


def _pool_axes(op: ScalarOp, x: Array, windows: dict[int, Window]) -> Array:
    """Sums or maxima of floats. The last axes go first, so that the first of equal maxima wins."""
    while windows:
        end = max(windows) + 1
        first, shape = min(axis for axis in windows if axis >= end - _POOLED_AXES), x.shape
        taken = tuple([windows.pop(axis, Window(shape[axis], shape[axis], 1, 1)) for axis in range(first, end)])
        if trailing := end < x.ndim:  # The axes after the windows serve as channels that lie last.
            image = reshape_to(x, (math.prod(shape[:first]), *shape[first:end], math.prod(shape[end:])))
            image = permute(image, (0, image.ndim - 1, *range(1, image.ndim - 1)))
        else:
            leading = shape[:first]
            image = reshape_to(x, (math.prod(leading[:-1]), math.prod(leading[-1:]), *shape[first:]))
        y = pooling.averages(image, taken, False, 1) if op is ops.add else pooling.maxima(image, taken)
        y = permute(y, (0, *range(2, y.ndim), 1)) if trailing else y
        x = reshape_to(y, (*shape[:first], *(window.outputs for window in taken), *shape[end:]))
    return x


def _reduce_by_op(op: ScalarOp, x: Array, start: Array | None, axes: Sequence[Axis]) -> Array:
    """Without a `start` it is the op's identity."""
    dtype, identity = x.dtype, identity_element(op, x.dtype)
    y, windows = _pad_to_windows(x, constant(identity, (), dtype, x), axes, whole=False)
    if dtype not in dtypes.FLOATS or op is ops.multiply:
        for axis, window in windows.items():
            y = reduce_with_op(op, sliding({axis: window}, y, identity), (0,))
    elif op is ops.minimum:
        y = -_pool_axes(ops.maximum, -y, windows)
    else:
        rounds_again = start is not None or max(windows, default=0) - min(windows, default=0) >= _POOLED_AXES
        y = _pool_axes(op, to_compute_dtype(y) if op is ops.add and rounds_again else y, windows)
    y = cast(y if start is None else apply(op, start, y), dtype)
    return clone(y) if y is x else y


def _skip_absent(merge: Merge) -> Merge:
    """A merge of lists whose last array says where the others hold anything."""

    def merge_present(left: list[Array], right: list[Array]) -> list[Array]:
        (*lefts, has_left), (*rights, has_right) = left, right
        choices = zip(lefts, rights, merge(lefts, rights), strict=True)
        return [*(where(has_right, where(has_left, both, b), a) for a, b, both in choices), has_left | has_right]

    return merge_present


def _reduce_by_merging(merge: Merge, arrays: list[Array], starts: list[Array], axes: Sequence[Axis]) -> list[Array]:
    """One axis at a time, from the last, which keeps the taps in row-major order."""
    shape, like, count = tuple(axis.positions for axis in axes), arrays[0], len(arrays)
    fills, starts = list(starts), [broadcast_view(start, shape) for start in starts]
    if any(axis.spacing > 1 or max(axis.low, axis.high) > 0 for axis in axes):
        merge, present = _skip_absent(merge), constant(True, (), dtypes.bool_, like)
        arrays, fills = [*arrays, broadcast_view(present, like.shape)], [*fills, ~present]
        starts.append(broadcast_view(present, shape))
    whole = [_pad_to_windows(x, fill, axes, whole=True) for x, fill in zip(arrays, fills, strict=True)]
    arrays = [x for x, _ in whole]
    for axis, window in reversed(whole[0][1].items()):
        arrays = reduce_pairwise(merge, [sliding({axis: window}, x, 0) for x in arrays], (0,))
    return [clone(y) for y in merge(starts, arrays)[:count]]


@listed("all", "operand, init_value", (pooling.MAX_POOL, pooling.AVG_POOL), "backward")
def reduce_window(
    operand: Any, init_value: Any, computation: Callable[[Any, Any], Any], window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None, padding: Padding = "VALID", base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:  # fmt: skip
    """`reduce` over each window of `operand`, which can be a nest of arrays, with an associative `computation`.

    The other arguments have an entry for each axis. `padding` is "VALID", "SAME", "SAME_LOWER", or pairs `(low, high)`,
    where a negative number cuts. `base_dilation` spaces the elements out, and `window_dilation` the taps. Padding and
    gaps are passed over, and `init_value` enters each window once. `add`, `max` and `min` of floats run the kernels of
    pooling, and the gradient of `max` or `min` goes to the first of equal elements. A function that `reduce` does not
    know is called on whole arrays, so it must be elementwise.

    >>> print(xp.lax.reduce_window(xp.asarray([1.0, 4.0, 2.0, 0.0]), -xp.inf, xp.lax.max, (2,), (1,), "SAME"))
    [4. 4. 2. 0.]
    """
    arrays, starts = flatten_with_init(operand, init_value, ("operand", "init_value"), "reduce_window")
    merge, x = as_merge(computation, operand, "computation", "reduce_window"), arrays[0]
    axes = _axes(x.shape, window_dimensions, window_strides, padding, base_dilation, window_dilation)
    shape = tuple(axis.positions for axis in axes)
    if 0 in shape or not x.size:
        return tree_unflatten(operand, (clone(broadcast_view(start, shape)) for start in starts))
    if op := known_op(computation, operand, x.dtype):
        neutral = is_weak(init_value) and init_value == identity_element(op, x.dtype)
        return _reduce_by_op(op, x, None if neutral else starts[0], axes)
    return tree_unflatten(operand, _reduce_by_merging(merge, arrays, starts, axes))
