"""Sorts and searches."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, make_view
from ..._array.batching import is_shared
from ..._array.bind import bind
from ..._array.record import cast, clone, context_of, copy_to_layout, new_full, reshape_to
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes
from ..._core.layout import Layout, dense_strides, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.plan import Algorithm
from . import cpu
from .cuda import search as binary_search
from .cuda import sort
from .descriptor import SearchDescriptor, SortDescriptor


def _describe_sort(x: ArraySpec, *, descending: bool, positions: bool) -> KernelCall:
    rows = x.layout
    problem = SortDescriptor(rows.dtype, math.prod(rows.shape[:-1]), rows.shape[-1], descending, positions)
    return KernelCall(problem, (layout_of(rows.backend, problem.result_dtype, rows.shape),))


def _sort_vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, *, descending: bool, **_: Any) -> Pullback:
    x = save_for_backward(x)

    def pullback(g: Array) -> list[Array]:
        xp = g.__array_namespace__()
        cotangent = xp.zeros_like(g)
        xp.put_along_axis(cotangent, sort_along(x, g.ndim - 1, descending=descending, positions=True), g, -1)
        return [cotangent]

    return pullback


def _sort_jvp(tangents: Sequence[Any], x: Array, *, descending: bool, **_: Any) -> list[Array]:
    order = sort_along(x, x.ndim - 1, descending=descending, positions=True)
    return [x.__array_namespace__().take_along_axis(tangents[0], order, axis=-1)]


def _sort_vmap(x: Array, **params: Any) -> list[Array]:
    return [sort_along(x, x.ndim - 1, **params)]


def _search_vmap(row: Array, values: Array, sorter: Array | None, *, right: bool) -> list[Array]:
    if is_shared(row) and (sorter is None or is_shared(sorter)):
        return [search(row[0], values, None if sorter is None else sorter[0], right=right)]
    # A binary search of each example's own row, by gathers. NaN is the largest value.
    xp, length = row.__array_namespace__(), row.shape[1]
    row = row if sorter is None else xp.take_along_axis(row, sorter, axis=1)
    keys = reshape_to(values, (len(values), values.size // len(values)))
    found = xp.zeros_like(keys, dtype=dtypes.int64)
    for bit in reversed(range(length.bit_length())):
        further = found + (1 << bit)
        met = xp.take_along_axis(row, xp.minimum(further, length) - 1, axis=1)
        passes = (met <= keys) | (keys != keys) if right else (met < keys) | ((keys != keys) & (met == met))
        found = xp.where(passes & (further <= length), further, found)
    return [reshape_to(found, values.shape)]


def _describe_search(row: ArraySpec, values: ArraySpec, sorter: ArraySpec | None, *, right: bool) -> KernelCall:
    keys, dense = row.layout, values.layout.compact()
    sorter_stride = None if sorter is None else sorter.layout.strides[0]
    problem = SearchDescriptor(keys.dtype, keys.size, keys.strides[0], dense.size, right, sorter_stride)
    return KernelCall(problem, (dense.compact(dtypes.int64),), {} if values.layout.dense else {"values": dense})


#: Takes row-major rows.
SORT = Op(
    "sort", (*sort.ALGORITHMS, Algorithm.on_cpu(cpu.sort)), _describe_sort, ("x",), vjp=Vjp(_sort_vjp), jvp=_sort_jvp,
    vmap=_sort_vmap,
)  # fmt: skip
SEARCHSORTED = Op(
    "searchsorted", (*binary_search.ALGORITHMS, Algorithm.on_cpu(cpu.search)), _describe_search,
    ("row", "values", "sorter"), vmap=_search_vmap,
)  # fmt: skip


def sort_along(x: Array, axis: int, *, descending: bool, positions: bool) -> Array:
    """The elements of a real array in stable order along a checked axis, or the positions that they came from."""
    rows, copies, back, wanted = _arrangement(x._layout, axis, positions)
    given = x if rows is x._layout else make_view(x._storage, rows, x._offset)
    (result,) = bind(
        SORT, clone(given, row_major=True) if copies else given, descending=descending, positions=positions
    )
    result = result if back is result._layout else make_view(result._storage, back)
    # Like any result it takes its operand's order of axes. This copy fuses into whatever reads it.
    return result if back.matches(wanted) else copy_to_layout(result, wanted)


@functools.lru_cache(maxsize=1024)
def _arrangement(source: Layout, axis: int, positions: bool) -> tuple[Layout, bool, Layout, Layout]:
    """The view with `axis` last, whether that needs a copy, the sorted rows with it put back, and the result."""
    dtype = dtypes.int64 if positions else source.dtype
    rows = source.as_strided(*[(*v[:axis], *v[axis + 1 :], v[axis]) for v in (source.shape, source.strides)])
    *others, step = dense = dense_strides(rows.shape)
    back = layout_of(source.backend, dtype, source.shape, (*others[:axis], step, *others[axis:]))
    return rows, rows.strides != dense, back, source.compact(dtype)


def search(row: Array, values: Array, sorter: Array | None, *, right: bool) -> Array:
    """Where each of `values` belongs in a 1-D array of the same real dtype. `sorter` has been checked."""
    if not row.size:
        return new_full(values._layout.compact(dtypes.int64), 0, "searchsorted", context_of(row))
    return bind(SEARCHSORTED, row, values, None if sorter is None else cast(sorter, dtypes.int64), right=right)[0]
