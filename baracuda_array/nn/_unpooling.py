"""The partial inverse of pooling by maxima."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._array.arguments import as_integer_array, as_real_array, check_same_shape, placement
from .._array.array import Array, ArrayLike
from .._array.record import context_of, ensure_layout, new_empty, new_full
from .._array.tape import requires_grad, with_custom_vjp
from .._core.arguments import Sizes, as_integers
from .._core.layout import Shape, image_layout, is_channels_last
from .._layers.catalog import listed
from .._layers.pool.composite import in_planes
from .._primitives.gather_scatter.gather import as_unsigned, gather
from .._primitives.gather_scatter.scatter import SCATTER, scatter
from ._pool_arguments import as_batch, as_window_arguments, match_batching, set_name

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


def _unpooled_lengths(x: Array, size: Shape, stride: Shape, padding: Shape, output_size: Any, caller: str) -> Shape:
    space = x.shape[2:]
    lengths = usual = tuple((n - 1) * s + k - 2 * p for n, k, s, p in zip(space, size, stride, padding, strict=True))
    if output_size is not None:
        whole = as_integers(output_size, "output_size", caller)
        lengths, leading = whole[-len(space) :], whole[: -len(space)]
        near = len(lengths) == len(space) and all(
            abs(m - n) < s for m, n, s in zip(lengths, usual, stride, strict=True)
        )
        if not near or leading not in ((), x.shape[1:2], x.shape[:2]):
            raise ValueError(
                f"{caller}: output_size must be lengths that differ from {usual} by less than the stride {stride}, "
                f"or the result's whole shape, got {output_size}"
            )
    if min(lengths) < 1:
        raise ValueError(f"{caller}: the result would have the lengths {lengths}; use less padding")
    return lengths


def _unpool(x: Array, places: Array, lengths: Shape, caller: str) -> Array:
    """Every element gets the gradient of its place, even where several have one place."""
    source = x._layout
    layout = image_layout(source, (*x.shape[:2], *lengths), is_channels_last(source))
    if not layout.size:
        return new_empty(layout, context_of(x))
    error_context = f"{caller} into planes of shape {lengths}, which takes no negative index"
    places = as_unsigned(places, layout.size)

    def forward() -> tuple[list[Array], Array]:
        if requires_grad(x):
            return [_unpool(x, places, lengths, caller)], places
        result = new_full(layout, 0, caller, context_of(x))
        scatter(in_planes(result, places, error_context), x)
        return [result], places

    def backward(saved: Array, wanted: Any, g: Array) -> list[Array]:
        return [gather(in_planes(ensure_layout(g, layout), saved, error_context))]

    return with_custom_vjp(caller, [x], forward, backward)[0]


def _max_unpool(rank: int) -> Callable[..., Array]:
    name = f"max_unpool{rank}d"

    @listed("real", "input", (SCATTER,))
    @set_name(name, rank)
    def max_unpool(
        input: ArrayLike, indices: ArrayLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Array:  # fmt: skip
        """Zeros, with `input`, of shape (N, C, {space}) or (C, {space}), at the `indices` that `max_pool{rank}d` gave.

        The lengths are those from which these windows pool with nothing left over, unless `output_size` gives others
        that differ by less than a stride. An index that is negative or beyond its plane raises IndexError as in
        `take`. If an index repeats, the last of its values is kept, and as in PyTorch all get its gradient.

        >>> print(xp.nn.max_unpool1d(xp.asarray([[7.0, 9.0]]), xp.asarray([[1, 2]]), 2))
        [[0. 7. 9. 0.]]
        """
        given = as_real_array(input, "input", name, placement(input, indices))
        x, places = as_batch(given, rank, name), as_integer_array(indices, "indices", name, given)
        check_same_shape(places, "indices", given, "the input", name)
        window = as_window_arguments(kernel_size, stride, padding, rank, name)
        lengths = _unpooled_lengths(x, *window, output_size, name)
        return match_batching(_unpool(x, as_batch(places, rank, name), lengths, name), given)

    return max_unpool


max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
