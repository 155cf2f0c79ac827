"""Checking the switches, integers, shapes and axes that a user passes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .layout import MAX_AXES, Axes, Shape


def flag(value: Any, name: str, caller: str) -> bool:
    """True or False."""
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise TypeError(f"{caller}: {name} must be True or False, got {value!r}")
    return bool(value)


def as_integer(value: Any, name: str, caller: str) -> int:
    """`value` as a Python integer."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{caller}: {name} must be an integer, got {value!r}")


def as_integers(values: Any, name: str, caller: str, per_axis: bool = False) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple. With one `per_axis`, a long array is refused before it is read."""
    if not isinstance(values, tuple | list):
        if not (isinstance(values, range) or getattr(values, "ndim", 0) > 0):
            return (as_integer(values, name, caller),)
        if per_axis and len(values) > MAX_AXES:
            raise ValueError(f"{caller}: an array can have at most {MAX_AXES} axes, got a {name} with {len(values)}")
    return tuple([n if type(n) is int else as_integer(n, f"each entry of {name}", caller) for n in values])


def as_shape(shape: Any, caller: str) -> Shape:
    """A user's shape argument, checked."""
    result = as_integers(shape, "shape", caller, per_axis=True)
    if result and min(result) < 0:
        raise ValueError(f"{caller}: lengths cannot be negative, got shape {result}")
    return result


def as_axis(axis: Any, ndim: int, caller: str) -> int:
    """A user's axis argument, checked and counted from the front."""
    index = as_integer(axis, "axis", caller)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim, caller)
    return index % ndim


def as_axes(axes: Axes | None, ndim: int, caller: str) -> tuple[int, ...]:
    """Distinct axes in the order given; None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    result = tuple([as_axis(axis, ndim, caller) for axis in as_integers(axes, "axis", caller)])
    if len(set(result)) != len(result):
        raise ValueError(f"{caller}: an axis is repeated in {axes}")
    return result
