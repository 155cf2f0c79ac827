"""Gathers, scatters and selections with PyTorch's arguments. Each returns a new array."""

import functools
import numbers
from typing import Any, NamedTuple

import numpy as np

from .._array.arguments import as_integer_array, placement, require_ndim, require_real
from .._array.array import Array, ArrayLike, broadcast_view, view
from .._array.index_spec import IndexSpec
from .._array.record import (
    arange_like,
    cast,
    clone,
    constant,
    context_of,
    flatten,
    new_full,
    record,
    reshape_to,
    to_compute_dtype,
)
from .._array.slicing import along
from .._array.transfer import as_array
from .._array.ufuncs import scalar_type
from .._core import dtypes, scalar_ops
from .._core.arguments import as_axis, as_bool, as_choice, as_integer, check_kind
from .._core.casting import check_keeps_imaginary
from .._core.dtypes import Scalar
from .._core.layout import Shape, broadcast_shapes, check_size, with_length
from .._core.scalar_ops import ScalarOp
from .._core.spec import Kind, make_spec
from .._layers.catalog import listed
from .._numpy.order_statistics.op import PARTITION, TOP, kth_index, topk_indices
from .._numpy.reduction_rows import reduced_shape
from .._primitives.gather_scatter import gather as indexed
from .._primitives.gather_scatter.accumulate import ACCUMULATE, accumulate_into_copy
from .._primitives.gather_scatter.gather import GATHER, as_unsigned, check_range, take_slices
from .._primitives.gather_scatter.scatter import SCATTER
from .._primitives.gather_scatter.scatter import scatter as scatter_to
from .._primitives.sort.op import SORT
from .._standard import statistical

__all__ = [
    "gather",
    "index_add",
    "index_select",
    "kthvalue",
    "masked_fill",
    "one_hot",
    "scatter",
    "scatter_add",
    "topk",
]

_REDUCTIONS = {None: None, "add": scalar_ops.add, "multiply": scalar_ops.multiply}


class Selection(NamedTuple):
    """Chosen elements, and their int64 positions along the axis."""

    values: Array
    indices: Array


def _resolve_dim(x: Array, dim: int, caller: str) -> tuple[Array, int]:
    """`x`, as a vector if it has no axes, and a checked axis of that."""
    x = x if x.ndim else x[None]
    return x, as_axis(dim, x.ndim, caller)


def _error_context(x: Array, axis: int, caller: str) -> str:
    return f"{caller} along dim {axis} of an array of shape {x.shape}, which takes no negative index"


def _index_spec(x: Array, axis: int, index: Array, shape: Shape, error_context: str | None) -> IndexSpec:
    """The corner of `x` that has `shape`, with the position along `axis` replaced by the index."""
    strides, length = x._layout.strides, x.shape[axis]
    origin = view(x, shape, with_length(strides, axis, 0))
    return IndexSpec(x, origin, as_unsigned(index, length), length, strides[axis], error_context)


def _prepare_gather(x: Array, dim: int, index: Any, caller: str) -> tuple[Array, int, Array]:
    x, axis = _resolve_dim(x, dim, caller)
    index = as_integer_array(index, "index", caller, x)
    index = index if index.ndim else index[None]
    if index.size and (
        index.ndim != x.ndim or any(n > m for n, m in zip(with_length(index.shape, axis, 0), x.shape, strict=True))
    ):
        raise ValueError(
            f"{caller}: index must have as many axes as input and be no longer along any but dim {axis}, "
            f"got {index.shape} and {x.shape}"
        )
    return x, axis, index


def _as_index_vector(index: Any, x: Array, caller: str) -> Array:
    index = as_integer_array(index, "index", caller, x)
    if index.ndim > 1:
        raise ValueError(f"{caller}: index must be a vector, got shape {index.shape}")
    return flatten(index)


def _as_source(values: Any, x: Array, name: str, caller: str) -> Array:
    source = as_array(values, caller, x)
    if source.dtype is not x.dtype:
        raise TypeError(f"{caller}: {name} must have the input's dtype {x.dtype}, got {source.dtype}; use astype")
    return source


def _as_element(value: Any, x: Array, caller: str) -> Array:
    """A number or a 0-d array, in the dtype of `x`."""
    if scalar_type(value) is not None:
        scalar = value.item() if isinstance(value, np.generic) else value
        return new_full(x._layout.as_strided((), ()), scalar, caller, context_of(x))
    element = require_ndim(as_array(value, caller, x), 0, "value", caller)
    check_keeps_imaginary(element.dtype, x.dtype, caller, allow_bool=False)
    return cast(element, x.dtype)


@listed("all", "input", (GATHER,), "backward")
def gather(input: ArrayLike, dim: int, index: ArrayLike, *, sparse_grad: bool = False) -> Array:
    """For each position of `index`, the element of `input` there, with the position along `dim` replaced by the index.

    `index` has as many axes as `input`, is no longer along the others, and does not broadcast. An index that is
    negative or too large raises IndexError as in `take`, here and in all of `nn`.

    >>> print(xp.nn.gather(xp.asarray([[1, 2], [3, 4]]), 1, xp.asarray([[1, 1, 0]])))
    [[2 2 1]]
    """
    if as_bool(sparse_grad, "sparse_grad", "gather"):
        raise NotImplementedError("gather: there are no sparse arrays, got sparse_grad=True; gradients are dense")
    x = as_array(input, "gather", placement(input, index))
    given = as_integer_array(index, "index", "gather", x)
    x, axis, index = _prepare_gather(x, dim, given, "gather")
    if not index.size:
        return constant(0, index.shape, x.dtype, x)
    result = indexed.gather(_index_spec(x, axis, index, index.shape, _error_context(x, axis, "gather")))
    return result if given.ndim else result[0]


@listed("all", "input", (GATHER,), "backward")
def index_select(input: ArrayLike, dim: int, index: ArrayLike) -> Array:
    """The slices of `input` along `dim` at a vector of indices.

    >>> print(xp.nn.index_select(xp.asarray([[1, 2], [3, 4]]), 0, xp.asarray([1])))
    [[3 4]]
    """
    given = as_array(input, "index_select", placement(input, index))
    x, axis = _resolve_dim(given, dim, "index_select")
    index = _as_index_vector(index, x, "index_select")
    if not given.ndim and index.size != 1:
        raise ValueError(f"index_select: a 0-d input takes one index, got {index.size}")
    result = take_slices(x, as_unsigned(index, x.shape[axis]), axis, _error_context(x, axis, "index_select"))
    return result if given.ndim else result[0]


def _scatter(op: ScalarOp | None, given: Array, dim: int, index: Any, source: Array, caller: str) -> Array:
    """A 0-d `source` goes to every place."""
    x, axis, index = _prepare_gather(given, dim, index, caller)
    if not index.size:
        return clone(given)
    if source.ndim and (source.ndim != index.ndim or any(map(int.__gt__, index.shape, source.shape))):
        raise ValueError(
            f"{caller}: src must have as many axes as index and be no shorter, got {source.shape} and {index.shape}"
        )
    values = view(source, index.shape, source._layout.strides) if source.ndim else source
    locate = functools.partial(
        _index_spec, axis=axis, index=index, shape=index.shape, error_context=_error_context(x, axis, caller)
    )
    if op is not None:
        result = accumulate_into_copy(op, x, locate, values, [index, source])
    else:
        result = clone(x)
        scatter_to(locate(result), values)
    return result if given.ndim else result[0]


@listed("all", "input, src", (SCATTER, ACCUMULATE), "both")
def scatter(
    input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike | None = None, *, value: Scalar | None = None,
    reduce: str | None = None,
) -> Array:  # fmt: skip
    """A copy of `input` with `src` stored in the places that `gather` would read.

    `src` has the dtype of `input` and is no shorter than `index` along any axis, or is a number, which may also be
    given as `value`. Of several values for one place the last wins, and only that one gets a gradient. With
    `reduce` "add" or "multiply" all of them count.

    >>> print(xp.nn.scatter(xp.zeros((1, 3)), 1, xp.asarray([[2]]), 5))
    [[0. 0. 5.]]
    """
    x = as_array(input, "scatter", placement(input, index, src))
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value")
    op = _REDUCTIONS[as_choice(reduce, _REDUCTIONS, "reduce", "scatter")]
    given = value if src is None else src
    single = src is None or scalar_type(src) is not None
    source = _as_element(given, x, "scatter") if single else _as_source(given, x, "src", "scatter")
    return _scatter(op, x, dim, index, source, "scatter")


@listed("all", "input, src", (ACCUMULATE,), "forward")
def scatter_add(input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike) -> Array:
    """A copy of `input` with `src` added to the places that `gather` would read; every repeat of a place counts.

    A GPU adds floats with atomics, or under `plans.prefer(deterministic=True)` in a fixed order; the plan that
    `plans.select` gives says which. Half precision is added up in float32 and rounded once.

    >>> print(xp.nn.scatter_add(xp.zeros(3), 0, xp.asarray([2, 0, 2]), xp.asarray([1.0, 2.0, 4.0])))
    [2. 0. 5.]
    """
    x = as_array(input, "scatter_add", placement(input, index, src))
    return _scatter(scalar_ops.add, x, dim, index, _as_source(src, x, "src", "scatter_add"), "scatter_add")


@listed("all", "input, source", (ACCUMULATE,), "forward")
def index_add(input: ArrayLike, dim: int, index: ArrayLike, source: ArrayLike, *, alpha: Scalar = 1) -> Array:
    """A copy of `input` with `alpha` times slice i of `source` along `dim` added to slice `index[i]`.

    Its plans are those of `scatter_add`.

    >>> print(xp.nn.index_add(xp.zeros((1, 3)), 1, xp.asarray([2, 2]), xp.asarray([[1.0, 2.0]]), alpha=2))
    [[0. 0. 6.]]
    """
    given = as_array(input, "index_add", placement(input, index, source))
    x, axis = _resolve_dim(given, dim, "index_add")
    index, source = _as_index_vector(index, x, "index_add"), _as_source(source, x, "source", "index_add")
    shape = with_length(x.shape, axis, index.size)
    values = source if source.ndim else source[None]
    if values.shape != shape:
        raise ValueError(f"index_add: source must have shape {shape}, a slice for each index, got {source.shape}")
    alpha = alpha.item() if isinstance(alpha, np.generic) else alpha
    if not isinstance(alpha, {"c": numbers.Complex, "f": numbers.Real}.get(dtypes.kind(x.dtype), numbers.Integral)):
        raise TypeError(f"index_add: alpha must be a number that {x.dtype} can hold, got {alpha!r}")
    if alpha != 1:
        values = to_compute_dtype(values) * _as_element(alpha, to_compute_dtype(values), "index_add")
    if not index.size:
        return clone(given)
    places = along(index, axis, x.ndim)
    locate = functools.partial(
        _index_spec, axis=axis, index=places, shape=shape, error_context=_error_context(x, axis, "index_add")
    )
    result = accumulate_into_copy(scalar_ops.add, x, locate, values, [index, source])
    return result if given.ndim else result[0]


@listed("all", "input, value")
def masked_fill(input: ArrayLike, mask: ArrayLike, value: Scalar | Array) -> Array:
    """`input`, with a number or a 0-d array wherever a boolean `mask` is true. The two broadcast; the dtype stays.

    >>> print(xp.nn.masked_fill(xp.asarray([1, 2]), xp.asarray([True, False]), 9))
    [9 2]
    """
    x = as_array(input, "masked_fill", placement(input, mask, value))
    mask = as_array(mask, "masked_fill", x)
    check_kind(mask.dtype, "b", "mask", "masked_fill", "compare it with zero")
    shape = broadcast_shapes([x.shape, mask.shape], "masked_fill")
    operands = [broadcast_view(part, shape) for part in (mask, _as_element(value, x, "masked_fill"), x)]
    views, types = tuple(part._layout for part in operands), tuple(part.dtype for part in operands)
    return record(make_spec(Kind.MAP, scalar_ops.where, views[2].compact(), views, types), operands, context_of(x))


@listed("integers", "")
def one_hot(input: ArrayLike, num_classes: int = -1) -> Array:
    """An int64 array with a new last axis of `num_classes`, which is one at each class in `input` and else zero.

    With -1 the classes go up to the largest that occurs, and the call waits for that.

    >>> print(xp.nn.one_hot(xp.asarray([2]), 4))
    [[0 0 1 0]]
    """
    classes, count = as_integer_array(input, "input", "one_hot"), as_integer(num_classes, "num_classes", "one_hot")
    if count == -1:
        if not classes.size:
            raise ValueError("one_hot: the number of classes cannot be read from an empty array; give num_classes")
        count = max(int(statistical.max(classes)) + 1, 1)
    if count < 1:
        raise ValueError(f"one_hot: num_classes must be positive or -1, got {count}")
    check_size((*classes.shape, count), dtypes.int64)
    matches = check_range(
        classes, count, f"one_hot of {count} classes", classes[..., None] == arange_like(count, classes)
    )
    return clone(matches, dtypes.int64, row_major=True)


def _prepare_selection(input: ArrayLike, k: int, dim: int, least: int, caller: str) -> tuple[Array, Array, int, int]:
    given = require_real(input, caller)
    (x, axis), k = _resolve_dim(given, dim, caller), as_integer(k, "k", caller)
    if not least <= k <= x.shape[axis]:
        raise ValueError(f"{caller}: k must be from {least} to {x.shape[axis]}, the length of dim {axis}, got {k}")
    return given, x, axis, k


@listed("real", "input", (TOP, PARTITION, SORT))
def topk(input: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selection:
    """The `values` and `indices` of the `k` largest or smallest elements along `dim`, best first.

    NaN is the largest value, and of equal elements the earlier comes first. `sorted=False` permits any order, and gets
    this one too. For a small `k`, long rows are read once. Little more than the result is sorted.

    >>> print(*xp.nn.topk(xp.asarray([1, 7, 3, 7]), 3))
    [7 7 3] [1 3 2]
    """
    given, x, axis, k = _prepare_selection(input, k, dim, 0, "topk")
    as_bool(sorted, "sorted", "topk")
    positions = topk_indices(x, k, axis, as_bool(largest, "largest", "topk"))
    values = indexed.gather(_index_spec(x, axis, positions, positions.shape, None))
    return Selection(values, positions) if given.ndim or not k else Selection(values[0], positions[0])


@listed("real", "input", (PARTITION, TOP, SORT))
def kthvalue(input: ArrayLike, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The `values` and `indices` of the `k`th smallest elements along `dim`, counting from one.

    NaN is the largest value. Among equal elements the index is the one that a stable sort would give.

    >>> print(*xp.nn.kthvalue(xp.asarray([5, 1, 3]), 2))
    3 2
    """
    given, x, axis, k = _prepare_selection(input, k, dim, 1, "kthvalue")
    keep, positions = as_bool(keepdim, "keepdim", "kthvalue") and given.ndim > 0, kth_index(x, k - 1, axis)
    values = indexed.gather(_index_spec(x, axis, positions, positions.shape, None))
    shape = reduced_shape(x.shape, (axis,), keep)
    return Selection(reshape_to(values, shape), reshape_to(positions, shape))
