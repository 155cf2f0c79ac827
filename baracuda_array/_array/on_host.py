"""Products and masks on the CPU as one call of NumPy, so that a new shape needs no plan.

Each function declines whatever has to be recorded, described or refused, and its caller then takes the general way.
"""

import functools
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.backend import Context
from .._core.layout import Layout, layout_of
from .._core.scope import is_tracing, jitted_call, open_tapes, resolve_context
from .._runtime import pending
from .._runtime.claims import with_claim
from .._runtime.host import any_overlap, is_watched, numpy_of, quietly, with_storages
from .._runtime.value import Value, stored_value
from .array import Array, from_value, get_layout, get_storage


def _context(x: Array, other: Array) -> Context | None:
    """That of an op on two arrays, if both are stored on the CPU and nothing is watching."""
    if x._selection is not None or other._selection is not None:
        return None
    first, second = get_storage(x).value, get_storage(other).value
    if not (first.context.on_host and second.context.on_host) or first.buffer is None or second.buffer is None:
        return None
    if is_watched() or open_tapes() or is_tracing() or not (get_layout(x).size and get_layout(other).size):
        return None
    return resolve_context(first.context)


def _new_value(layout: Layout, context: Context) -> Value:
    return stored_value(pending.allocate(context.stream, layout.nbytes), context)


def _suits_blas(layout: Layout) -> bool:
    """Whether this is a vector that runs upwards, or a matrix whose rows or columns are contiguous and in order."""
    if len(layout.shape) != 2:
        return len(layout.shape) == 1 and (layout.strides[0] > 0 or layout.size == 1)
    (rows, columns), (down, along) = layout.shape, layout.strides
    return (along == 1 and down >= columns) or (down == 1 and along >= rows) or layout.dense


def multiply(x1: Array, x2: Array) -> Array | None:
    """`x1 @ x2`, for vectors and matrices of one dtype that need no copy."""
    context = _context(x1, x2)
    if context is None:
        return None
    a, b = get_layout(x1), get_layout(x2)
    if a.dtype is not b.dtype or a.itemsize < 4 or not (_suits_blas(a) and _suits_blas(b)) or a.shape[-1] != b.shape[0]:
        return None
    layout = layout_of(a.backend, a.dtype, a.shape[:-1] + b.shape[1:])
    left, right, result = get_storage(x1).value, get_storage(x2).value, _new_value(layout, context)
    arguments = np.matmul, numpy_of(left, a, x1._offset), numpy_of(right, b, x2._offset), numpy_of(result, layout, 0)
    with_claim((left.buffer, right.buffer), (), quietly().run, arguments)
    return from_value(result, layout)


def _masked_context(x: Array, mask: Any) -> Context | None:
    context = _context(x, mask) if type(mask) is Array and jitted_call() is None else None
    if context is None:
        return None
    flags = get_layout(mask)
    return context if flags.dtype is dtypes.bool_ and () != flags.shape == get_layout(x).shape else None


def get_masked(x: Array, mask: Any) -> Array | None:
    """`x[mask]`, for a mask of the shape of `x`."""
    context = _masked_context(x, mask)
    if context is None:
        return None
    whole, source, flags = get_layout(x), get_storage(x).value, get_storage(mask).value
    elements, chosen = numpy_of(source, whole, x._offset), numpy_of(flags, get_layout(mask), mask._offset)
    picked = with_claim((source.buffer, flags.buffer), (), elements.__getitem__, (chosen,))
    layout = layout_of(whole.backend, whole.dtype, picked.shape)
    result = _new_value(layout, context)
    numpy_of(result, layout, 0)[...] = picked
    return from_value(result, layout)


def set_masked(x: Array, mask: Any, source: Array) -> bool:
    """`x[mask] = source`, for such a mask and a vector or an element of the dtype of `x`; and whether that was done."""
    context = _masked_context(x, mask)
    if context is None or _context(x, source) is None:
        return False
    if get_layout(source).dtype is not get_layout(x).dtype or len(get_layout(source).shape) > 1:
        return False
    flags, given = get_storage(mask).value, get_storage(source).value
    chosen = numpy_of(flags, get_layout(mask), mask._offset)
    values = numpy_of(given, get_layout(source), source._offset)
    reads = flags.buffer, given.buffer
    work = functools.partial(_set_masked, x, chosen, values, reads, context)
    return bool(with_storages((get_storage(x),), reads, context, work))


def _set_masked(x: Array, chosen: Any, values: Any, reads: tuple[Any, ...], context: Context) -> bool:
    storage = get_storage(x)
    old = storage.value
    buffer: Any = old.buffer
    if any_overlap(reads, buffer) or (values.size != 1 and values.size != np.count_nonzero(chosen)):
        return False
    new = stored_value(buffer, context, exported=old.exported, faults=old.faults)
    numpy_of(old, get_layout(x), x._offset)[chosen] = values
    storage.hold(new)
    return True
