"""Recording sorts and searches."""

from __future__ import annotations

from ..._array.array import Array, permute
from ..._array.record import cast, clone, context_of, copy_to_layout, new_full, record
from ..._core import dtypes
from ..._core.layout import layout_of
from ..._core.spec import Kind, Primitive, Spec, make_spec
from .descriptor import SearchDescriptor, SortDescriptor


def _sort(spec: Spec, alignments: tuple[int, ...]) -> SortDescriptor:
    length = spec.layout.shape[-1]
    return SortDescriptor(spec.dtypes[0], spec.layout.size // length, length, *spec.params)


SORT = Primitive("sort", _sort)


def _searchsorted(spec: Spec, alignments: tuple[int, ...]) -> SearchDescriptor:
    row, _, *sorter = (layout for layout in spec.inputs if layout is not None)
    sorter_stride = sorter[0].strides[0] if sorter else None
    return SearchDescriptor(row.dtype, row.size, row.strides[0], spec.layout.size, spec.params, sorter_stride)


SEARCHSORTED = Primitive("searchsorted", _searchsorted)


def sort_along(x: Array, axis: int, *, descending: bool, positions: bool) -> Array:
    """The elements of a real array in stable order along a checked axis, or the positions that they came from."""
    source, dtype = x._layout, dtypes.int64 if positions else x.dtype
    order = (*range(axis), *range(axis + 1, x.ndim), axis)
    rows = permute(x, order)
    layout = layout_of(source.backend, dtype, rows.shape)
    if rows._layout.strides != layout.strides:
        rows = clone(rows, row_major=True)
    result = record(make_spec(Kind.CALL, SORT, layout, (rows._layout,), (x.dtype,), (descending, positions)), [rows])
    result = permute(result, tuple(map(order.index, range(x.ndim))))
    wanted = source.compact(dtype)
    if result._layout.matches(wanted):
        return result
    # Like any result it takes its operand's order of axes. This copy fuses into whatever reads it.
    return copy_to_layout(result, wanted)


def search(row: Array, values: Array, sorter: Array | None, *, right: bool) -> Array:
    """Where each of `values` belongs in a 1-D array of the same real dtype. `sorter` has been checked."""
    layout = values._layout.compact(dtypes.int64)
    if not row.size:
        return new_full(layout, 0, "searchsorted", context_of(row))
    operands = [row, values if values._layout.dense else clone(values)]
    if sorter is not None:
        operands.append(cast(sorter, dtypes.int64))
    views, types = tuple(x._layout for x in operands), tuple(x.dtype for x in operands)
    return record(make_spec(Kind.CALL, SEARCHSORTED, layout, views, types, right), operands)
