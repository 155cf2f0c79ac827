"""Checking derivatives against central differences in double precision."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._core.trees import tree_leaves, tree_unflatten

from .support import noise, put, widen

STEP = 1e-6


def _inexact(tree):
    return [x for x in tree_leaves(tree) if xp.isdtype(x.dtype, ("real floating", "complex floating"))]


def check_gradients(function, *arrays, order=2, tolerance=1e-6):
    """Compares the pullback of `function` with differences along a random direction, for float64 or complex128 NumPy
    `arrays`. For order 2 it then does the same for the pullback, as a function of the arrays and of the cotangents."""

    def of(*inputs):
        return _inexact(function(*inputs))

    arrays = [np.asarray(a) for a in arrays]
    outputs, pullback = xp.vjp(of, *map(put, arrays))
    seeds = [noise(y.shape, y.dtype, 100 + i) for i, y in enumerate(outputs)]
    gradients = pullback([put(seed) for seed in seeds])
    for i, (a, gradient) in enumerate(zip(arrays, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (a.shape, a.dtype)
        direction = noise(a.shape, a.dtype, 200 + i)
        above, below = (
            of(*(put(b + sign * STEP * direction) if j == i else put(b) for j, b in enumerate(arrays)))
            for sign in (1, -1)
        )
        terms = [seed * (widen(y) - widen(z)) / (2 * STEP) for seed, y, z in zip(seeds, above, below, strict=True)]
        wanted, scale = sum(term.sum().real for term in terms), 1 + sum(abs(term).sum() for term in terms)
        got = (widen(gradient) * direction).sum().real
        assert abs(got - wanted) <= tolerance * scale, f"argument {i} with {order} orders left: {got} against {wanted}"
    if order > 1:
        count = len(arrays)
        check_gradients(
            lambda *both: xp.vjp(of, *both[:count])[1](tree_unflatten(outputs, both[count:])),
            *arrays,
            *seeds,
            order=order - 1,
            tolerance=tolerance,
        )


def as_one_vector(function):
    """`function` with its results joined, so that the second order varies one cotangent and not many."""
    return lambda *arrays: xp.concat([xp.ravel(y) for y in _inexact(function(*arrays))])


def check_against_cpu(function, *arrays):
    """Compares a pullback on the default device with the CPU's, which takes far fewer kernels than differences do."""
    found = []
    for device in (str(xp.Device()), "cpu"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BARACUDA_DEVICE", device)
            devices.default_backend.cache_clear()
            outputs, pullback = xp.vjp(lambda *inputs: _inexact(function(*inputs)), *map(put, arrays))
            seeds = [put(noise(y.shape, y.dtype, 100 + i)) for i, y in enumerate(outputs)]
            del outputs
            gradients = pullback(seeds)
            xp.evaluate(*gradients)
            found.append([widen(gradient) for gradient in gradients])
        devices.default_backend.cache_clear()
    for got, wanted in zip(*found, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-8, atol=1e-9, equal_nan=False)
