"""Checking the switches, integers, shapes and axes that a user passes."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import dtypes
from .layout import MAX_AXES, Axes, Shape


def as_bool(value: Any, name: str, caller: str) -> bool:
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


T = TypeVar("T")
Sizes: TypeAlias = int | Sequence[int]
_REALS = (numbers.Real, dtypes.bfloat16.type)


def as_float(value: Any, name: str, caller: str) -> float:
    """A real Python or NumPy number as a float."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, _REALS)):
        raise TypeError(f"{caller}: {name} must be a real number, got {value!r}")
    return float(value)


def as_choice(value: T, options: Collection[T], name: str, caller: str) -> T:
    """One of `options`."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{caller}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def as_per_axis(values: Any, count: int, name: str, caller: str, least: int = 1) -> tuple[int, ...]:
    """One integer for all of `count` axes, or one for each, none below `least`."""
    given = as_integers(values, name, caller)
    result = given if isinstance(values, tuple | list) else given * (count if len(given) == 1 else 1)
    if len(result) != count or min(result, default=least) < least:
        raise ValueError(
            f"{caller}: {name} must be one integer or {count} of them, each at least {least}, got {values}"
        )
    return result


def as_sizes(values: Any, rank: int, name: str, caller: str, least: int = 1) -> Shape:
    """`as_per_axis`, where as in PyTorch a sequence of one also stands for all."""
    if type(values) is int and values >= least:
        return (values,) * rank
    single = isinstance(values, tuple | list) and len(values) == 1
    return as_per_axis(values[0] if single else values, rank, name, caller, least)
