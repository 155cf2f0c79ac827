"""The default generator, and the functions of `numpy.random` that are not simply its methods."""

from typing import Any

from .._array.array import Array, ArrayLike
from .._core.dtypes import DTypeLike, float64, int64
from .._core.scope import jitted_call, uncapturable
from .._transforms.watching import once
from .continuous import draw_uniform
from .discrete import draw_integers
from .draw import Draw, Size
from .generator import Generator, make_state

default = Generator()


def seed(seed: Any = None) -> None:
    """Restart the generator behind this module's functions, so that they give what `default_rng(seed)` would.

    >>> xp.random.seed(3)
    >>> bool(xp.random.rand() == xp.random.default_rng(3).random())
    True
    """
    if jitted_call() is not None:
        raise uncapturable("seeds the default generator", "do that outside the function, or use default_rng(seed)")
    once("seed", lambda: setattr(default, "_state", make_state(seed, None, "seed")))


def rand(*shape: int) -> Array:
    """Uniform numbers from 0 up to 1, with one argument for the length of each axis."""
    return default.random(shape)


def randn(*shape: int) -> Array:
    """Standard normal numbers, with one argument for the length of each axis."""
    return default.standard_normal(shape)


def randint(low: ArrayLike, high: ArrayLike | None = None, size: Size = None, dtype: DTypeLike = int64) -> Array:
    """Uniform integers from `low` up to but not including `high`, or from 0 up to `low`."""
    return draw_integers(Draw(default, "randint", size, low, high), low, high, dtype, False)


def uniform(low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None, *, dtype: DTypeLike = float64) -> Array:
    """Uniform numbers between `low` and `high`. Unlike a Generator's method, this takes the bounds in either order."""
    return draw_uniform(
        Draw(default, "uniform", size, low, high).with_dtype(dtype, single=True), low, high, ordered=False
    )


def as_generator(rng: Generator | None, caller: str) -> Generator:
    """The generator that a random layer draws from."""
    if rng is not None and not isinstance(rng, Generator):
        raise TypeError(f"{caller}: rng must be None or from random.default_rng, got {type(rng).__name__}")
    return default if rng is None else rng
