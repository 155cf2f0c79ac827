"""Inputs and comparisons."""

import os
import sys

import numpy as np

import baracuda_array as xp
from baracuda_array._core.cache import Cache, Recent

INTEGERS = [xp.int8, xp.int16, xp.int32, xp.int64, xp.uint8, xp.uint16, xp.uint32, xp.uint64]
FLOATS = [xp.float16, xp.bfloat16, xp.float32, xp.float64]
COMPLEX = [xp.complex64, xp.complex128]
DTYPES = [xp.bool, *INTEGERS, *FLOATS, *COMPLEX]
#: More elements than any GPU's small-problem variant takes.
LARGE = 70_000
#: Set under racecheck, which follows every access to shared memory on the host. The largest tests then shrink.
LIGHT = os.environ.get("BARACUDA_TEST_LIGHT") == "1"


def noise(shape, dtype=xp.float32, seed=0):
    """Normal numbers; small ones for an integer dtype."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return np.asarray(rng.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape)).astype(dtype)
    values = np.asarray(rng.standard_normal(shape))
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def put(data, dtype=None):
    """A stored array on the default device that shares nothing with `data`."""
    x = xp.asarray(data, dtype=dtype, copy=True)
    xp.evaluate(x)
    return x


def widen(a):
    """In double precision, if inexact."""
    a = np.asarray(a)
    return a if a.dtype.kind in "biu" else a.astype(np.complex128 if a.dtype.kind == "c" else np.float64)


def epsilon(dtype):
    return 0 if np.dtype(dtype).kind in "biu" else xp.finfo(dtype).eps


def assert_equal(x, wanted, dtype=None):
    """Equal shape and values, NaN included. The dtype is checked if given, or if `wanted` has one."""
    dtype = getattr(wanted, "dtype", None) if dtype is None else dtype
    assert isinstance(x, xp.Array)
    assert x.shape == np.shape(wanted)
    assert dtype is None or x.dtype == dtype
    np.testing.assert_array_equal(widen(x), widen(wanted))


def assert_identical(x, wanted):
    """`assert_equal`, and every zero has the same sign."""
    assert_equal(x, wanted)
    got, wanted = widen(x), widen(wanted)
    for part in (np.real, np.imag):
        zeros = part(wanted) == 0
        np.testing.assert_array_equal(np.signbit(part(got))[zeros], np.signbit(part(wanted))[zeros])


def assert_close(x, wanted, ulps=4, scale=0, dtype=None):
    """Within `ulps` units of rounding of `x`'s dtype, relative to each wanted value plus `scale`."""
    assert x.shape == np.shape(wanted)
    assert dtype is None or x.dtype == dtype
    tolerance = ulps * epsilon(x.dtype)
    np.testing.assert_allclose(widen(x), widen(wanted), rtol=tolerance, atol=tolerance * scale)


def launches(function, *args):
    """The profile of calling `function` and evaluating what it returns, and those results."""
    with xp.profile() as profile:
        results = function(*args)
        xp.evaluate(*(results if isinstance(results, tuple) else (results,)))
    return profile.launches, results


def caches():
    """Those of the package's modules."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("baracuda_array.")]
    return {item for module in modules for item in vars(module).values() if isinstance(item, Cache | Recent)}


def set_cost_unit(monkeypatch, device, nbytes):
    """Have the fuser take a device for one with 4,096 times so many bytes."""
    for holder in (device._backend, *device._backend.default_context.stream._contexts.values()):
        monkeypatch.setattr(holder, "cost_unit", nbytes)
