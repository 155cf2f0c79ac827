"""Assignment and in-place operators."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import DType
from .._core.layout import Layout, broadcasts_to
from .._core.scalar_ops import ScalarOp
from .._core.value import Operand, recipe
from .._fusion import writes
from .apply import prepare, scalar_type
from .array import MUTABLE, Array, array_of, is_scalar, operand, region, view
from .record import context_for, converted, home_of, record
from .tape import noted_write, open_tapes
from .transfer import OPERANDS, as_array, from_host, host_array, is_writable, screened, stacked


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
    if "buifc".index(dtypes.kind(dtype)) > "buifc".index(dtypes.kind(x.dtype)):
        raise TypeError(f"{caller}: a {dtype} result cannot be stored in place in an array of {x.dtype}")


def assignable(source: Any, target: Array, caller: str) -> Array:
    """The right side of an assignment as an array. Python numbers take the target's dtype, and must fit it."""
    source = source.item() if isinstance(source, np.generic) else source
    if isinstance(source, list | tuple) and screened(source, caller) is not None:
        return stacked([converted(assignable(item, target, caller), target.dtype) for item in source], caller)
    if isinstance(source, list | tuple) or scalar_type(source) is not None:
        return from_host(host_array(source, target.dtype, caller), target._layout.backend, home_of(target))
    array = as_array(source, caller, target)
    if dtypes.kind(array.dtype) == "c" and dtypes.kind(target.dtype) not in "bc":
        raise TypeError(f"{caller}: storing {array.dtype} in {target.dtype} would drop the imaginary part; use real")
    return array


def fitted(source: Array, shape: tuple[int, ...], caller: str) -> Array:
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
        source = fitted(assignable(source, target, caller), place.shape, caller)
        layout = source._layout.broadcast(place.shape)
    # Python follows `x[s] += y` with `x[s] = x[s]`.
    same = source._storage is target._storage and source._offset == target._offset and layout.matches(place)
    if place.size and not same:
        _write(target, operand(source), layout, source)


def _write(target: Array, data: Operand, layout: Layout | None, source: Array | None = None) -> None:
    """Write `data`, which is a scalar, or the array `source` as read through `layout`."""
    if not open_tapes():
        return writes.write(region(target), data, layout, context_for(target))
    given = None if source is None or layout is None else array_of(source._storage, layout, source._offset)
    write = functools.partial(writes.write, region(target), data, layout, context_for(target))
    noted_write(target._storage, lambda tape: tape.assigning(target, given), write)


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
        context = context_for(x)
        pairs = tuple([operand(item) if isinstance(item, Array) else (item, None) for item in operands])
        writes.write(region(x), (recipe(spec, pairs, context), 0), spec.layout, context)
    return x
