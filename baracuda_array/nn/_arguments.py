"""The checks that the layers share."""

from __future__ import annotations

from typing import Any

from .._array.array import Array
from .._array.assign import assign
from .._core.arguments import as_bool
from .._random.generator import Generator
from .._random.legacy import default


def write_inplace(result: Array, input: Any, inplace: Any, caller: str) -> Array:
    """`result`, or with `inplace` the user's `input`, which takes its elements."""
    if inplace is False or not as_bool(inplace, "inplace", caller):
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
