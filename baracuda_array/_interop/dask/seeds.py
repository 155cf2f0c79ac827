"""What `dask.array.random` needs of a backend: it seeds one of these for each chunk."""

from typing import Any

import numpy as np

from ..._array.array import Array, ArrayLike
from ..._core.dtypes import int64
from ..._random.draw import INT64_MAX, Size
from ..._random.generator import Generator

#: Dask gives a RandomState 624 words of 32 bits, which take a millisecond to mix. A generator's state holds four.
_SEED_WORDS = 8
#: Starts the name under which Dask calls a method of our RandomState.
_PREFIX = "baracuda_"


class BitGenerator(np.random.PCG64):
    """A source of seeds. Dask passes it to `random.default_rng` of the package that defines its class."""


class RandomState(Generator):
    """A Generator with the older names that the functions of `dask.array.random` call."""

    random_sample = Generator.random
    randint = Generator.integers

    def __init__(self, words: np.ndarray[Any, Any]) -> None:
        super().__init__(words[:_SEED_WORDS])

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name.removeprefix(_PREFIX))

    def random_integers(self, low: ArrayLike, high: ArrayLike | None = None, size: Size = None) -> Array:
        """Uniform integers from `low` to `high` inclusive, or from 1 to `low`."""
        return self.integers(*((1, low) if high is None else (low, high)), size, endpoint=True)

    def tomaxint(self, size: Size = None) -> Array:
        """Uniform integers from 0 to the largest int64."""
        return self.integers(0, INT64_MAX, size, int64, endpoint=True)


def keep_keys_apart(random: Any) -> None:
    """Give the draws of our RandomState other keys than NumPy's with the same seed, which are other numbers.

    `random` is `dask.array.random`. It makes a key from a method's name and arguments, and has no hook there. So we
    wrap the private function that does it, if this release has one; all other generators pass through unchanged.
    """
    if (make_array := getattr(random, "_wrap_func", None)) is None:
        return

    def wrap_func(rng: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        is_ours = getattr(rng, "_RandomState", None) is RandomState
        return make_array(rng, _PREFIX * is_ours + method, *args, **kwargs)

    random._wrap_func = wrap_func
