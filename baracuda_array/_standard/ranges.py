"""Evenly spaced values. They are computed from the index, so using them in an expression takes no memory."""

import math
from typing import Any, Literal, overload

import numpy as np

from .._array.arguments import as_number
from .._array.array import Array
from .._array.record import batcher_of, cast, iota
from .._array.tape import detach, requires_grad
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.arguments import as_count
from .._core.dtypes import DTypeLike, Scalar
from .conversion import asarray
from .creation import dtype_or_default, resolve_device
from .data_types import astype, result_type
from .elementwise import isinf
from .searching import where

__all__ = ["arange", "linspace"]


def zero_with_grad(value: Any, like: Array) -> Array | float:
    """Zero, with the derivative of `value`, a number or a 0-d array that was read as a constant."""
    if not requires_grad(value):
        return 0.0
    wide = _widened(value, like)
    return wide - detach(wide)


def _widened(value: Any, like: Array) -> Array:
    return asarray(value, dtypes.promote((value.dtype, dtypes.float64)), device=like.device)


def resolve_range(start: float, stop: float, step: float) -> tuple[list[Any], int]:
    """The arguments of `arange` as Python numbers, and the length of its result."""
    given = zip((start, stop, step), ("start", "stop", "step"), strict=True)
    numbers: list[Any] = [as_number(value, name, "arange") for value, name in given]
    if any(isinstance(number, complex) for number in numbers):
        raise TypeError(f"arange: start, stop and step must be real, got {numbers}")
    first, end, delta = numbers
    integral = all(isinstance(number, int) for number in numbers)
    if delta == 0:
        raise ZeroDivisionError("arange: step cannot be zero")
    count = -((first - end) // delta) if integral else (end - first) / delta
    if not integral and not count < math.inf:
        raise ValueError(f"arange: cannot count the values from {first} to {end} in steps of {delta}")
    underflowed = count == 0 and first != end and (end > first) == (delta > 0)
    return numbers, 1 if underflowed else math.ceil(max(count, 0))


def arange(
    start: float, /, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None, *,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """The values `start`, `start + step`, ... that come before `stop`; with one argument, from 0 up to it.

    The dtype is int64 if all three are integers, else float64.

    >>> print(xp.arange(10, 0, -3))
    [10  7  4  1]
    """
    numbers, length = resolve_range(0, start, step) if stop is None else resolve_range(start, stop, step)
    first, _, delta = numbers
    integral = all(isinstance(number, int) for number in numbers)
    result = dtype_or_default(dtype, dtypes.int64 if integral else dtypes.float64, "arange")
    index = iota(length, backend_of(resolve_device((start, stop, step), device), "arange"))
    if dtypes.kind(result) not in "iu":
        values = index * float(delta if length > 1 else 0) + float(first)
        if requires_grad(start, step):
            values = values + (
                index * zero_with_grad(step, index) + zero_with_grad(0 if stop is None else start, index)
            )
        return cast(values, result)
    # As in NumPy, an integer range steps by the difference of its first two values.
    first, delta = int(first), int(first + delta) - int(first) if length > 1 else 0
    for value in (first, first + delta * (length - 1)) if length else ():
        dtypes.encode(value, result, "arange")
    wrapped_first, wrapped_delta = ((value + 2**63) % 2**64 - 2**63 for value in (first, delta))
    return cast(index if (first, delta) == (0, 1) else index * wrapped_delta + wrapped_first, result)


@overload
def linspace(
    start: Scalar, stop: Scalar, num: int = 50, endpoint: bool = True, retstep: Literal[False] = False,
    dtype: DTypeLike | None = None, *, device: DeviceLike | None = None,
) -> Array: ...  # fmt: skip
@overload
def linspace(
    start: Scalar, stop: Scalar, num: int = 50, endpoint: bool = True, *, retstep: Literal[True],
    dtype: DTypeLike | None = None, device: DeviceLike | None = None,
) -> tuple[Array, Scalar]: ...  # fmt: skip
def linspace(
    start: Scalar, stop: Scalar, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: DTypeLike | None = None, *, device: DeviceLike | None = None,
) -> Array | tuple[Array, Scalar]:  # fmt: skip
    """`num` evenly spaced values from `start` to `stop`, which is left out if `endpoint` is false.

    They are computed in double precision, the default dtype, unless the ends have a narrower float dtype. With
    `retstep` the result is (values, their spacing), which is an array if an end is being differentiated.

    >>> print(xp.linspace(0, 1, 5))
    [0.   0.25 0.5  0.75 1.  ]
    """
    # An end that differs between the examples of `vmap` is added afterwards, as a derivative is.
    varies = [batcher_of((end,)) is not None and not end.ndim for end in (start, stop)]  # type: ignore[union-attr]
    first = 0.0 if varies[0] else as_number(start, "start", "linspace") * 1.0
    last = 0.0 if varies[1] else as_number(stop, "stop", "linspace") * 1.0
    count = as_count(num, "num", "linspace")
    ends = (getattr(end, "dtype", end) for end in (start, stop))
    natural = dtypes.inexact_dtype(result_type(*ends))
    result = dtype_or_default(dtype, natural, "linspace")
    backend = backend_of(resolve_device((start, stop), device), "linspace")
    index, steps = iota(count, backend), max(count - bool(endpoint), 1)
    span = 0.0 if first == last else last - first  # Equal infinities are no distance apart.
    step: Any = span / steps
    if natural is dtypes.float32 and abs(first) + abs(last) < float(np.finfo(natural).max):
        # NumPy's roundings, so that a point on one of its bins' edges is on ours too.
        step = float((np.float32(last.real) - np.float32(first.real)) / steps)
        index = cast(index, natural)
    if not np.isfinite(step) and np.isfinite(first) and np.isfinite(last):
        values = (index * ((last / 2 - first / 2) / steps) + first / 2) * 2
    else:
        values = (index * step if step else index / steps * span) + first
    if endpoint and count > 1:
        values = where(index == count - 1, last, values)
    if any(varies) or requires_grad(start, stop):
        moved_first, moved_last = (
            _widened(end, index) if v else zero_with_grad(end, index)
            for end, v in zip((start, stop), varies, strict=True)
        )
        moved_step: Any = (moved_last - moved_first) / steps
        values, step = values + (index * moved_step + moved_first), astype(step + moved_step, natural)
        if any(varies) and endpoint and count > 1:
            values = where(index == count - 1, moved_last + last, values)
    values = astype(values // 1 if dtypes.kind(result) in "iu" else values, result, copy=False)
    return (values, step if count > bool(endpoint) else math.nan) if retstep else values


def interval_length(start: Array, stop: Array) -> Array:
    """`stop - start`, but zero between equal infinities."""
    return where((start == stop) & isinf(start), 0, stop - start)
