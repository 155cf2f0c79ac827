"""Assignment and in-place operators."""

import functools
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.casting import check_keeps_imaginary, is_castable
from .._core.dtypes import DType
from .._core.layout import Layout, broadcasts_to
from .._core.scalar_ops import ScalarOp
from .._runtime import writes
from .._runtime.value import Operand, lazy_value
from .array import MUTABLE, Array, is_scalar, make_view, operand, region, view
from .record import cast, context_of, current_context, record
from .tape import open_tapes, record_write
from .transfer import OPERANDS, as_array, from_host, host_array, is_writable, screen_host_data, stack_arrays
from .ufuncs import prepare, scalar_type


def check_writable(x: Array, caller: str) -> None:
    """Raise unless `x` can be assigned to. The standard lets a scalar be, and that makes it a 0-d array."""
    if is_scalar(x):
        x._access = MUTABLE
    if not is_writable(x):
        repeats = x._layout.distinct < x.size
        why = "is read-only" + ", as a broadcast view or a sliding window whose elements share memory" * repeats
        raise ValueError(f"{caller}: the destination {why}; write to a copy made with asarray(x, copy=True)")


def check_result_fits(x: Array, dtype: DType, shape: tuple[int, ...], caller: str) -> None:
    """Raise unless an in-place operator can store such a result in `x`."""
    check_writable(x, caller)
    if shape != x.shape:
        raise ValueError(
            f"{caller}: a result of shape {shape} cannot be stored in place in an array of shape {x.shape}"
        )
    if not is_castable(dtype, x.dtype, "same_kind", caller):
        raise TypeError(f"{caller}: a {dtype} result cannot be stored in place in an array of {x.dtype}")


def as_assignable(source: Any, target: Array, caller: str) -> Array:
    """The right side of an assignment as an array. Python numbers take the target's dtype, and must fit it."""
    source = source.item() if isinstance(source, np.generic) else source
    if isinstance(source, list | tuple) and screen_host_data(source, caller) is not None:
        return stack_arrays([cast(as_assignable(item, target, caller), target.dtype) for item in source], caller)
    if isinstance(source, list | tuple) or scalar_type(source) is not None:
        return from_host(host_array(source, target.dtype, caller), target._layout.backend, context_of(target))
    array = as_array(source, caller, target)
    check_keeps_imaginary(array.dtype, target.dtype, caller)
    return array


def fit_to_shape(source: Array, shape: tuple[int, ...], caller: str) -> Array:
    """The right side of an assignment without its spare leading axes, checked to broadcast to `shape`."""
    extra = max(0, source.ndim - len(shape))
    if source.shape[:extra] != (1,) * extra or not broadcasts_to(source.shape[extra:], shape):
        raise ValueError(f"{caller}: cannot broadcast a value of shape {source.shape} to the shape {shape}")
    return view(source, source.shape[extra:], source._layout.strides[extra:]) if extra else source


def assign(target: Array, source: Any, caller: str) -> None:
    """`target[...] = source`: broadcast, converted to the target's dtype, and read whole before any write."""
    check_writable(target, caller)
    place = target._layout
    layout = source._layout if type(source) is Array else None
    if not (layout and layout.dtype is place.dtype and layout.backend is place.backend and layout.shape == place.shape):
        if isinstance(source, np.generic):
            source = source.item()
        if scalar_type(source) is not None:
            element = dtypes.encode(source, place.dtype, caller)
            if place.size:
                _write(target, (element, None), None)
            return
        source = fit_to_shape(as_assignable(source, target, caller), place.shape, caller)
        layout = source._layout.broadcast(place.shape)
    # Python follows `x[s] += y` with `x[s] = x[s]`.
    same = source._storage is target._storage and source._offset == target._offset and layout.matches(place)
    if place.size and not same:
        _write(target, operand(source), layout, source)


def _write(target: Array, data: Operand, layout: Layout | None, source: Array | None = None) -> None:
    """Write `data`, which is a scalar, or the array `source` as read through `layout`."""
    if not open_tapes():
        return writes.write(region(target), data, layout, current_context(target))
    given = None if source is None or layout is None else make_view(source._storage, layout, source._offset)
    write = functools.partial(writes.write, region(target), data, layout, current_context(target))
    record_write(target._storage, lambda tape: tape.assigning(target, given), write)


def apply_in_place(op: ScalarOp, x: Array, other: Any) -> Array:
    """`x <op>= other`."""
    if not isinstance(other, OPERANDS):
        return NotImplemented  # type: ignore[no-any-return]
    spec, operands = prepare(op, (x, other), op.name)
    check_result_fits(x, spec.layout.dtype, spec.layout.shape, op.name)
    if x.size and open_tapes():
        result = record(spec, operands)
        _write(x, operand(result), result._layout, result)
    elif x.size:
        context = current_context(x)
        pairs = tuple([operand(item) if isinstance(item, Array) else (item, None) for item in operands])
        writes.write(region(x), (lazy_value(spec, pairs, context), 0), spec.layout, context)
    return x
