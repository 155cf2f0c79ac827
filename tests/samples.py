"""Calls of a GPU's algorithms, in a form that can be checked at any size.

A family's test file holds its own as SAMPLES, and as LONG_SAMPLES those in which one axis runs through all the samples.
tests/backends runs them on odd layouts, with 64-bit offsets and at billions of elements.

The samples along the first axis of a call's operands are independent, and repeat after PERIOD. Each result then
either repeats likewise or is a sum over the periods, so the CPU's answer for one period is the answer for all.
"""

import importlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import baracuda_array as xp
from baracuda_array import plans

from .support import noise, put, widen

#: A prime, so that an offset that has lost 2^31 or 2^32 lands on other values.
PERIOD = 7


class Call(NamedTuple):
    #: Those that it must run.
    algorithms: str
    function: Callable
    #: One period of each operand that has samples.
    samples: tuple
    #: The other operands.
    shared: tuple = ()
    preferences: dict | None = None
    #: The most elements that it takes, where more would be refused, or take too much memory or time.
    most: float = math.inf


def period(*shape, dtype=xp.bfloat16, seed=0):
    return noise((PERIOD, *shape), dtype, seed)


def picks(count, length, dtype=np.int32):
    """Different indices for each sample."""
    return np.argsort(period(length, dtype=xp.float64, seed=5))[:, :count].astype(dtype)


def forcing(algorithm):
    return {"algorithm": algorithm}


def with_gradients(function, count=1):
    """Also gives the gradients of the first `count` operands, for the result as its own cotangent."""

    def both(*operands):
        y, pullback = xp.vjp(lambda *primals: function(*primals, *operands[count:]), *operands[:count])
        return y, *pullback(y)

    return both


def channels_last(function):
    return lambda x, *others: function(xp.permute_dims(x, (0, 3, 1, 2)), *others)


def corners(*shape):
    low = np.abs(period(*shape, 2, dtype=xp.float32, seed=3) * 8).round() / 4
    return np.concatenate([low, low + 4.25], axis=-1)


BYTES, WORDS = period(40, 24, dtype=xp.int8), period(256, dtype=xp.float32)
IMAGES, GRID = period(8, 16, 16), period(4, 4, 2, seed=1)
HEADS = period(1, 64, 32), period(1, 16, 32, seed=1), period(1, 16, 32, seed=2)
FILTERS, ROWS = noise((8, 8, 3, 3), xp.bfloat16), period(2048)
#: For the algorithms that have 32-bit offsets only: a batch of over 65,535.
NARROW = 70_000 * IMAGES[0].size
#: For the calls that hold several float32 arrays.
HALF = 2**31


def flat(function, *leading):
    return lambda x, *others: function(xp.reshape(x, (*leading, -1)), *others)


def collect(table):
    """The calls that the test files hold under the name `table`."""
    root, found = Path(__file__).parent, {}
    for path in sorted(root.glob("*/test_*.py")):
        if f"\n{table} = " in path.read_text():
            calls = getattr(importlib.import_module(f"tests.{path.parent.name}.{path.stem}"), table)
            assert found.keys().isdisjoint(calls)
            found |= calls
    return found


def tiled(call, elements):
    """The operands, of which the largest has over so many elements if the call takes that, and their periods."""
    periods = min(elements, call.most) // max(a.size for a in call.samples) + 2
    samples = [
        xp.reshape(put(xp.broadcast_to(put(a.ravel()), (periods, a.size))), (periods * PERIOD, *a.shape[1:]))
        for a in call.samples
    ]
    return [*samples, *map(put, call.shared)], periods


def results_of(call, operands):
    """The stored results, and the launches of each algorithm."""
    with plans.prefer(autotune=False, **call.preferences or {}), xp.profile() as profile:
        results = call.function(*operands)
        results = results if isinstance(results, tuple) else (results,)
        xp.evaluate(*results)
    by_algorithm = {}
    for launch in profile.launches:
        by_algorithm.setdefault(launch.candidates[0].algorithm, []).append(launch)
    return results, by_algorithm


def on_the_cpu(call, operands):
    """The results in double precision."""
    exact = [xp.asarray(a if a.dtype.kind in "iu" else widen(a), device="cpu") for a in operands]
    results = call.function(*exact)
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else (results,))]


def tolerance(dtype, wanted):
    """Several roundings of the largest element, as a gradient's cotangent and a staged sum are rounded too."""
    if not wanted.size or wanted.dtype.kind in "biu":
        return 0.0
    return float(np.abs(wanted).max()) * (2**-6 if dtype == xp.bfloat16 else 2**-16)
