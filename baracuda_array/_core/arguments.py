"""The checks of the plain values that a user passes: switches, numbers, choices, shapes, axes and dtypes.

`name` and `caller` appear only in messages. `error` is for where NumPy or JAX raises another type than is usual.
"""

import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from . import dtypes
from .dtypes import DType
from .layout import MAX_AXES, Axes, Shape

T = TypeVar("T")
Sizes: TypeAlias = int | Sequence[int]
_REALS = (numbers.Real, dtypes.bfloat16.type)
_SEQUENCES, _SWITCHES = (tuple, list), (int, np.bool_)
_KINDS = {"b": "booleans", "i": "signed integers", "u": "unsigned integers", "f": "real floats", "c": "complex numbers"}


def as_bool(value: Any, name: str, caller: str) -> bool:
    """True or False."""
    if not isinstance(value, _SWITCHES) or value not in (True, False):
        raise TypeError(f"{caller}: {name} must be True or False, got {value!r}")
    return bool(value)


def as_integer(value: Any, name: str, caller: str) -> int:
    """`value` as a Python integer."""
    if type(value) is int:
        return value
    cause = None
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError as error:
        cause = error.with_traceback(None)
    raise TypeError(f"{caller}: {name} must be an integer, got {value!r}") from cause


def as_count(value: Any, name: str, caller: str, least: int = 0) -> int:
    """An integer that is not below `least`."""
    number = as_integer(value, name, caller)
    if number < least:
        rule = f"must be at least {least}" if least else "cannot be negative"
        raise ValueError(f"{caller}: {name} {rule}, got {number}")
    return number


def as_integers(values: Any, name: str, caller: str, per_axis: bool = False) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple. With one `per_axis`, a long array is refused before it is read."""
    if type(values) is int:
        return (values,)
    if not isinstance(values, _SEQUENCES):
        if not (isinstance(values, range) or getattr(values, "ndim", 0) > 0):
            return (as_integer(values, name, caller),)
        if per_axis and len(values) > MAX_AXES:
            raise ValueError(f"{caller}: an array can have at most {MAX_AXES} axes, got a {name} with {len(values)}")
    return tuple([n if type(n) is int else as_integer(n, f"each entry of {name}", caller) for n in values])


def as_shape(shape: Any, caller: str) -> Shape:
    """A user's shape argument, checked."""
    result = as_integers(shape, "shape", caller, per_axis=True)
    for n in result:
        if n < 0:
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
    if len(result) > 1 and len(set(result)) != len(result):
        raise ValueError(f"{caller}: an axis is repeated in {axes}")
    return result


def as_float(value: Any, name: str, caller: str) -> float:
    """A real Python or NumPy number as a float."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, _REALS)):
        raise TypeError(f"{caller}: {name} must be a real number, got {value!r}")
    return float(value)


def as_positive(value: Any, name: str, caller: str, *, or_zero: bool = False) -> float:
    """A real number above zero, `or_zero`, as a float. NaN is neither."""
    number = as_float(value, name, caller)
    if not (number >= 0 if or_zero else number > 0):
        raise ValueError(f"{caller}: {name} {'cannot be negative' if or_zero else 'must be positive'}, got {number}")
    return number


def as_choice(value: T, options: Collection[Any], name: str, caller: str, error: type[Exception] = ValueError) -> T:
    """One of `options`."""
    if (type(value) is str or value is None) and value in options:
        return value
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise error(f"{caller}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def as_per_axis(
    values: Any, count: int, name: str, caller: str, least: int | None = 1, *, broadcast: bool = True,
    error: type[Exception] = ValueError,
) -> tuple[int, ...]:  # fmt: skip
    """An integer for each of `count` axes, none below `least`. With `broadcast`, a lone integer stands for all."""
    result = as_integers(values, name, caller)
    if broadcast and len(result) == 1 and not isinstance(values, _SEQUENCES):
        result *= count
    if len(result) != count or (least is not None and min(result, default=least) < least):
        rule = f"be one integer or {count} of them" if broadcast else f"hold an integer for each of {count} axes"
        raise error(f"{caller}: {name} must {rule}{'' if least is None else f', each at least {least}'}, got {values}")
    return result


def as_sizes(values: Any, rank: int, name: str, caller: str, least: int = 1) -> Shape:
    """`as_per_axis`, where as in PyTorch a sequence of one also stands for all."""
    if type(values) is int and values >= least:
        return (values,) * rank
    single = isinstance(values, _SEQUENCES) and len(values) == 1
    return as_per_axis(values[0] if single else values, rank, name, caller, least)


def check_callable(caller: str, **functions: Any) -> None:
    """Raise unless each of `functions`, given by the name of its argument, can be called."""
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{caller}: {name} must be callable, got {type(function).__name__}")


def check_kind(
    dtype: DType, kinds: str, name: str, caller: str, advice: str = "convert with astype",
    error: type[Exception] = TypeError,
) -> None:  # fmt: skip
    """Raise unless `dtype` is of one of `kinds`, which are letters as `dtypes.kind` gives them."""
    if dtype.kind not in kinds and dtypes.kind(dtype) not in kinds:
        words = " or ".join([_KINDS[kind] for kind in kinds]).replace("signed integers or unsigned ", "")
        raise error(f"{caller}: {name} must hold {words}, got {dtype}{advice and f'; {advice}'}")
