"""Assignment and in-place operators."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.casting import check_keeps_imaginary, is_castable
from .._core.dtypes import DType
from .._core.layout import Layout, broadcasts_to
from .._core.scalar_ops import ScalarOp
from .._core.scope import open_tapes
from .._core.spec import Spec
from .._runtime.sharing import should_postpone
from .._runtime.value import Operand, lazy_value
from .._runtime.writes import write
from .array import MUTABLE, Array, get_layout, get_storage, is_scalar, is_writable, make_view, operand, region, view
from .postponing import postpone_write
from .record import batcher_of, cast, context_of, current_context, record_operands
from .tape import record_write
from .transfer import OPERANDS, as_array, from_host, host_array, screen_host_data, stack_arrays
from .ufuncs import apply_to_selections, encode, prepare, scalar_type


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
    if shape != get_layout(x).shape:
        raise ValueError(
            f"{caller}: a result of shape {shape} cannot be stored in place in an array of shape {x.shape}"
        )
    if dtype is not get_layout(x).dtype and not is_castable(dtype, x.dtype, "same_kind", caller):
        raise TypeError(f"{caller}: a {dtype} result cannot be stored in place in an array of {x.dtype}")


def as_assignable(source: Any, target: Array, caller: str) -> Array:
    """The right side of an assignment as an array. Python numbers take the target's dtype, and must fit it."""
    if type(source) is Array and get_layout(source).dtype is get_layout(target).dtype:
        return as_array(source, caller, target)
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
    place = get_layout(target)
    if type(source) is not Array:
        source = source.item() if isinstance(source, np.generic) else source
        if type(source) in dtypes.DEFAULTS or scalar_type(source) is not None:
            element = encode(source, place.dtype, caller)
            if place.size and (batch := get_storage(target).value.batch) is not None:
                batch.batcher.assign(target, source, caller)
            elif place.size:
                _write(target, (element, None), None, None)
            return
        source = as_assignable(source, target, caller)
    given: Array = source
    layout = get_layout(given)
    if layout.dtype is not place.dtype or layout.backend is not place.backend:
        given = as_assignable(given, target, caller)
    if layout.shape != place.shape:
        given = fit_to_shape(given, place.shape, caller) if layout.shape else given
        layout = get_layout(given).broadcast(place.shape)
    # Python follows `x[s] += y` with `x[s] = x[s]`.
    same: bool = get_storage(given) is get_storage(target) and given._offset == target._offset and layout.matches(place)
    if place.size and not same:
        _write(target, operand(given), layout, given)


def _write(target: Array, data: Operand, layout: Layout | None, source: Array | None) -> None:
    """Write `data`, which is a scalar, or the array `source` as read through `layout`."""
    if source is not None and layout is not None and (batcher := batcher_of((target, source))) is not None:
        batcher.assign(target, make_view(get_storage(source), layout, source._offset), "assignment")
    elif open_tapes():
        _write_on_tapes(target, data, layout, source)
    else:
        _write_or_postpone(target, data, layout, source)


def _write_or_postpone(target: Array, data: Operand, layout: Layout | None, source: Array | None) -> None:
    if not should_postpone(get_storage(target), get_layout(target).nbytes):
        write(region(target), data, layout, current_context(target))
    elif source is None or layout is None:
        postpone_write(functools.partial(_write_number, data), [target], [])
    else:
        postpone_write(_write_array, [target], [make_view(get_storage(source), layout, source._offset)])


def _write_number(data: Operand, target: Array) -> None:
    write(region(target), data, None, current_context(target))


def _write_array(target: Array, source: Array) -> None:
    write(region(target), operand(source), get_layout(source), current_context(target))


def _write_on_tapes(target: Array, data: Operand, layout: Layout | None, source: Array | None) -> None:
    given = None if source is None or layout is None else make_view(source._storage, layout, source._offset)
    work = functools.partial(_write_or_postpone, target, data, layout, source)
    record_write(target._storage, lambda tape: tape.assigning(target, given), work)


def apply_in_place(op: ScalarOp, x: Array, other: Any) -> Array:
    """`x <op>= other`."""
    name, before = op.name, x._selection
    if before is not None and (selected := apply_to_selections(op, (x, other), name)) is not None:
        # A selection has no views, so it can simply become the result.
        after = selected._selection
        if after is not None and (after.values.dtype, after.values.shape) == (x.dtype, before.values.shape):
            x._selection = after
            return x
    spec: Spec
    spec, operands = prepare(op, (x, other), name)
    check_result_fits(x, spec.layout.dtype, spec.layout.shape, name)
    if not spec.layout.size:
        return x
    context = current_context(x)
    value = lazy_value(spec, operands, context)
    if value.batch is not None or open_tapes() or should_postpone(get_storage(x), get_layout(x).nbytes):
        result = record_operands(spec, operands)
        _write(x, operand(result), spec.layout, result)
    else:
        write(region(x), (value, 0), spec.layout, context)
    return x


def make_in_place(op: ScalarOp, name: str) -> Callable[[Array, Any], Any]:
    """The operator `x <op>= other`. For a scalar it is `x = x <op> other`, by the operator that Python calls `name`."""
    plain = getattr(operator, f"__{name}__")

    def function(x: Array, other: Any, /) -> Any:
        if is_scalar(x):
            return plain(x, other)
        return apply_in_place(op, x, other) if isinstance(other, OPERANDS) else NotImplemented

    return function
