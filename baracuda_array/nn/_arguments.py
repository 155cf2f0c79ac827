"""The checks that the layers share."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

from .._core import dtypes
from .._core.arguments import as_integers, flag
from .._core.layout import Shape
from .._ops.array import Array, ArrayLike
from .._ops.assign import assign
from .._ops.transfer import as_array, first_array
from .._random.generator import Generator
from .._random.legacy import default

T = TypeVar("T")
Sizes: TypeAlias = int | Sequence[int]
_REALS = (numbers.Real, dtypes.bfloat16.type)


def placed(main: Any, *others: Any) -> Array | None:
    """The `like` of the main argument: host data goes to the device of any array among the others."""
    return None if isinstance(main, Array) else first_array(others)


def floats(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of real floats, on the device of `like`."""
    x = as_array(x, caller, like)
    if x._layout.dtype not in dtypes.FLOATS:
        raise TypeError(f"{caller}: {name} must hold real floats, got {x.dtype}; convert with astype")
    return x


def number(value: Any, name: str, caller: str) -> float:
    """A real Python or NumPy number as a float."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, _REALS)):
        raise TypeError(f"{caller}: {name} must be a real number, got {value!r}")
    return float(value)


def choice(value: T, options: Collection[T], name: str, caller: str) -> T:
    """One of `options`."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{caller}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def per_axis(values: Any, count: int, name: str, caller: str, least: int = 1) -> tuple[int, ...]:
    """One integer for all of `count` axes, or one for each, none below `least`."""
    given = as_integers(values, name, caller)
    result = given if isinstance(values, tuple | list) else given * (count if len(given) == 1 else 1)
    if len(result) != count or min(result, default=least) < least:
        raise ValueError(
            f"{caller}: {name} must be one integer or {count} of them, each at least {least}, got {values}"
        )
    return result


def sizes(values: Any, rank: int, name: str, caller: str, least: int = 1) -> Shape:
    """`per_axis`, where as in PyTorch a sequence of one also stands for all."""
    if type(values) is int and values >= least:
        return (values,) * rank
    single = isinstance(values, tuple | list) and len(values) == 1
    return per_axis(values[0] if single else values, rank, name, caller, least)


def real_numbers(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array of integers or real floats, on the device of `like`."""
    x = as_array(x, caller, like)
    if dtypes.kind(x._layout.dtype) not in "iuf":
        raise TypeError(f"{caller}: {name} must hold integers or real floats, got {x.dtype}; convert with astype")
    return x


def delivered(result: Array, input: Any, inplace: Any, caller: str) -> Array:
    """`result`, or with `inplace` the user's `input`, which takes its elements."""
    if inplace is False or not flag(inplace, "inplace", caller):
        return result
    if not isinstance(input, Array):
        raise TypeError(f"{caller}: only an array of ours can be changed in place, got {type(input).__name__}")
    assign(input, result, caller)
    return input


def generator_for(rng: Generator | None, caller: str) -> Generator:
    """The generator that a random layer draws from."""
    if rng is not None and not isinstance(rng, Generator):
        raise TypeError(f"{caller}: rng must be None or from random.default_rng, got {type(rng).__name__}")
    return default if rng is None else rng
