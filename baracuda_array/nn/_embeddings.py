"""Looking up rows of a table, singly or in bags."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from .._array.arguments import as_float_array, as_integer_array
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.record import arange_like, cast, constant, flatten, reshape_to, to_compute_dtype
from .._array.tape import detach, no_grad, requires_grad, with_custom_vjp
from .._array.transfer import as_array, first_array
from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool, as_choice, as_float, as_integer, as_positive
from .._core.device_errors import UNNAMED
from .._core.scalar_ops import ScalarOp
from .._layers.catalog import listed
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.gather import GATHER, along_axis, as_unsigned, check_range, take_slices
from .._primitives.sort.op import search
from .._standard import statistical
from .._standard.elementwise import clip, isnan, maximum
from .._standard.indexing import take_along_axis
from .._standard.norms import vector_norm
from .._standard.searching import argmax, where

__all__ = ["embedding", "embedding_bag"]

#: Added to the norm of a row that is scaled down to `max_norm`, as in PyTorch.
_NORM_EPS = 1e-7


class _LookupOptions(NamedTuple):
    """The options that both functions take."""

    caller: str
    padding: int | None
    max_norm: float | None
    norm_type: float
    by_frequency: bool


def _as_options(
    table: Array, padding_idx: Any, max_norm: Any, norm_type: Any, by_frequency: Any, sparse: Any, caller: str
) -> _LookupOptions:
    if table.ndim != 2:
        raise ValueError(f"{caller}: weight must have shape (rows, features), got {table.shape}")
    if as_bool(sparse, "sparse", caller):
        raise NotImplementedError(f"{caller}: there are no sparse arrays, got sparse=True; gradients are dense")
    if padding_idx is not None:
        padding_idx = as_integer(padding_idx, "padding_idx", caller)
        if not -len(table) <= padding_idx < len(table):
            raise ValueError(f"{caller}: padding_idx must name one of the {len(table)} rows, got {padding_idx}")
        padding_idx %= len(table)
    if max_norm is not None:
        as_float_array(table, "weight", caller)
        max_norm = as_positive(max_norm, "max_norm", caller, or_zero=True)
    order, by_frequency = as_float(norm_type, "norm_type", caller), as_bool(by_frequency, "scale_grad_by_freq", caller)
    return _LookupOptions(caller, padding_idx, max_norm, order, by_frequency)


def _accumulate_rows(op: ScalarOp, start: Any, length: int, index: Array, rows: Array) -> Array:
    """`length` rows of `start`, each combined with the `rows` whose index names it. Other indices are passed over."""
    total = constant(start, (length, *rows.shape[index.ndim :]), rows.dtype, rows)
    accumulate(op, along_axis(total, as_unsigned(index, length), 0), rows, drop=True)
    return total


def _divide_by_counts(totals: Array, index: Array) -> Array:
    """Each row of `totals` over the number of indices that name it, if any do."""
    ones = broadcast_view(constant(1, (), dtypes.int64, index), index.shape)
    counts = _accumulate_rows(scalar_ops.add, 0, len(totals), index, ones)
    return totals / cast(maximum(counts, 1), totals.dtype)[:, None]


def _look_up(table: Array, index: Array, options: _LookupOptions) -> Array:
    caller, padding, max_norm, norm_type, by_frequency = options
    length = len(table)
    if not requires_grad(table) or (padding is None and max_norm is None and not by_frequency):
        rows = take_slices(table, as_unsigned(index, length), 0, f"{caller} with a table of {length} rows")
        if max_norm is None or not rows.size:
            return rows
        norms = vector_norm(to_compute_dtype(rows), axis=-1, keepdims=True, ord=norm_type)
        return cast(to_compute_dtype(rows) * where(norms > max_norm, max_norm / (norms + _NORM_EPS), 1), rows.dtype)

    def backward(index: Array, needed: Any, g: Array) -> list[Array]:
        g, index = to_compute_dtype(g), cast(index, dtypes.int64)
        places = index if padding is None else where(index == padding, -1, index)
        total = _accumulate_rows(scalar_ops.add, 0, length, places, g)
        return [_divide_by_counts(total, index) if by_frequency else total]

    return with_custom_vjp(caller, [table], lambda: ([_look_up(table, index, options)], index), backward)[0]


@listed("all", "weight", (GATHER,), "backward")
def embedding(
    input: ArrayLike, weight: ArrayLike, padding_idx: int | None = None, max_norm: float | None = None,
    norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False,
) -> Array:  # fmt: skip
    """The rows of `weight` at the indices in `input`, along a new last axis.

    The row `padding_idx` gets no gradient. A row whose `norm_type` norm is above `max_norm` is scaled down to it in the
    result, and gets the gradient of the scaled row; PyTorch also writes it back, but here `weight` does not change.
    `scale_grad_by_freq` divides each row's gradient by the number of its uses. `sparse` must be False.

    >>> print(xp.nn.embedding(xp.asarray([1]), xp.asarray([[1.0, 2.0], [3.0, 4.0]])))
    [[3. 4.]]
    """
    table = as_array(weight, "embedding", first_array((weight, input)))
    options = _as_options(table, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, "embedding")
    return _look_up(table, as_integer_array(input, "input", "embedding", table), options)


def _assign_bags(offsets: Any, length: int, include_last: bool, like: Array) -> tuple[int, Array]:
    """The number of bags, and the bag of each of `length` indices; one that is in none gets a number out of range."""
    starts = cast(as_integer_array(offsets, "offsets", "embedding_bag", like), dtypes.int64)
    if starts.ndim != 1 or starts.size < include_last:
        raise ValueError(
            f"embedding_bag: offsets must be a vector, not empty with include_last_offset, got shape {starts.shape}"
        )
    error_context = f"embedding_bag, whose offsets must start at 0, never fall, and not pass {length}"
    bags = check_range(starts[:1], 1, error_context, search(starts, arange_like(length, like), None, right=True) - 1)
    later = where(starts[1:] < starts[:-1], UNNAMED, starts[1:])
    return starts.size - include_last, check_range(later, length + 1, error_context, bags)


def _bag_max(rows: Array, count: int, bags: Array) -> Array:
    """The first largest element in each bag, so that only one gets a gradient; zero for an empty bag."""
    length = len(rows)
    with no_grad():
        plain = detach(rows)
        maxima = _accumulate_rows(scalar_ops.maximum, -math.inf, count, bags, plain)
        best = take_slices(maxima, clip(bags, 0, count - 1), 0)
        turns = where((plain == best) | isnan(plain), arange_like(length, rows)[:, None], length)
        first = _accumulate_rows(scalar_ops.minimum, length, count, bags, turns)
    return where(first < length, take_along_axis(rows, clip(first, 0, length - 1), axis=0), 0)


@listed("floats", "weight, per_sample_weights", (), "both")
def embedding_bag(
    input: ArrayLike, weight: ArrayLike, offsets: ArrayLike | None = None, max_norm: float | None = None,
    norm_type: float = 2, scale_grad_by_freq: bool = False, mode: str = "mean", sparse: bool = False,
    per_sample_weights: ArrayLike | None = None, include_last_offset: bool = False, padding_idx: int | None = None,
) -> Array:  # fmt: skip
    """The "sum", "mean" or "max" of the rows of `weight` in each bag of indices. An empty bag gives zeros.

    The bags are the rows of a 2-D `input`, or the parts of a vector that start at `offsets`; with `include_last_offset`
    the last of those ends the last bag. Bad offsets raise IndexError, as bad indices do.
    `per_sample_weights`, of the shape of `input`, multiply the rows of a sum. Indices equal to `padding_idx` are left
    out. The other arguments are those of `embedding`.

    >>> table = xp.asarray([[1.0], [2.0], [4.0]])
    >>> print(xp.nn.embedding_bag(xp.asarray([0, 2, 1]), table, xp.asarray([0, 2]))[:, 0])
    [2.5 2. ]
    """
    caller = "embedding_bag"
    table = as_float_array(weight, "weight", caller, first_array((weight, input)))
    options = _as_options(table, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, caller)
    index = as_integer_array(input, "input", caller, table)
    mode = as_choice(mode, ("sum", "mean", "max"), "mode", caller)
    include_last = as_bool(include_last_offset, "include_last_offset", caller)
    if index.ndim != (2 if offsets is None else 1):
        raise ValueError(f"{caller}: input must be a vector with offsets, or 2-D without, got shape {index.shape}")
    if mode == "max" and options.by_frequency:
        raise ValueError(f"{caller}: scale_grad_by_freq does not go with mode 'max'")
    factors = (
        None if per_sample_weights is None else as_float_array(per_sample_weights, "per_sample_weights", caller, table)
    )
    if factors is not None and (mode != "sum" or factors.shape != index.shape):
        raise ValueError(
            f"{caller}: per_sample_weights need mode 'sum' and the input's shape {index.shape}, "
            f"got {mode!r} and {factors.shape}"
        )
    count, bags = (len(index), None) if offsets is None else _assign_bags(offsets, index.size, include_last, table)
    rows = to_compute_dtype(_look_up(table, index, options))
    if not count or not rows.size:
        return constant(0, (count, table.shape[1]), table.dtype, table)
    rows = rows if factors is None else rows * cast(factors, rows.dtype)[..., None]
    if bags is None and options.padding is None:
        if mode == "max":
            return cast(take_along_axis(rows, argmax(rows, axis=1, keepdims=True), axis=1)[:, 0], table.dtype)
        return cast((statistical.sum if mode == "sum" else statistical.mean)(rows, axis=1), table.dtype)
    if bags is None:
        bags = arange_like(index.size, table) // index.shape[1]
        rows, index = reshape_to(rows, (index.size, table.shape[1])), flatten(index)
    bags = bags if options.padding is None else where(index == options.padding, -1, bags)
    result = _bag_max(rows, count, bags) if mode == "max" else _accumulate_rows(scalar_ops.add, 0, count, bags, rows)
    return cast(_divide_by_counts(result, bags) if mode == "mean" else result, table.dtype)
