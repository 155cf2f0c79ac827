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


def _agree(got, wanted, tolerance=1e-9):
    for a, b in zip(tree_leaves(got), tree_leaves(wanted), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.abs(np.nan_to_num(widen(b))).max(initial=1)
        np.testing.assert_allclose(widen(a), widen(b), rtol=0, atol=tolerance * scale)


def _pairing(first, second):
    """The real number that tangents and cotangents make together."""
    return sum((widen(a) * widen(b)).sum().real for a, b in zip(first, second, strict=True))


def _directions(arrays, seed):
    return [put(noise(a.shape, a.dtype, seed + i)) for i, a in enumerate(arrays)]


def check_forward_mode(function, *arrays):
    """Compares `jvp`, `linearize` and forward mode over reverse mode with reverse mode."""

    def of(*inputs):
        return _inexact(function(*inputs))

    inputs = [put(a) for a in arrays]
    outputs, pullback = xp.vjp(of, *inputs)
    tangents, seeds = _directions(inputs, 200), _directions(outputs, 100)
    values, found = xp.jvp(of, inputs, tangents)
    _agree(values, outputs)
    assert _pairing(found, seeds) == pytest.approx(_pairing(pullback(seeds), tangents), rel=1e-7, abs=1e-8)
    _agree(xp.linearize(of, *inputs)[1](*tangents), found, 1e-7)

    def gradients(*inputs):
        return xp.vjp(of, *inputs)[1](seeds)

    # The second derivative is symmetric.
    wanted = xp.vjp(gradients, *inputs)[1](tangents)
    _agree(xp.jvp(gradients, inputs, tangents)[1], wanted, 1e-7)
    _agree(xp.vjp(lambda *inputs: xp.jvp(of, inputs, tangents)[1], *inputs)[1](seeds), wanted, 1e-7)


def looped(function, in_axes):
    """What `vmap` must give, for axes that are 0 or None."""

    def loop(*args):
        count = len(next(x for x, axis in zip(args, in_axes, strict=True) if axis == 0))
        examples = [[x if axis is None else x[i] for x, axis in zip(args, in_axes, strict=True)] for i in range(count)]
        results = [function(*example) for example in examples]
        return tree_unflatten(results[0], map(xp.stack, zip(*map(tree_leaves, results), strict=True)))

    return loop


def check_vmap(function, *arrays, gradients=True):
    """Compares `vmap` with a loop over examples near `arrays`: with each array shared in turn, and with reverse mode
    inside and around it."""
    shared = [put(a) for a in arrays]
    stacks = [put(np.stack([a, a * 1.01, a * 0.98]).astype(a.dtype)) for a in map(np.asarray, arrays)]
    every = (0,) * len(arrays)
    for axes in [every, *[(*every[:i], None, *every[i + 1 :]) for i in range(len(arrays)) if len(arrays) > 1]]:
        args = [x if axis is None else stack for x, stack, axis in zip(shared, stacks, axes, strict=True)]
        _agree(xp.vmap(function, axes)(*args), looped(function, axes)(*args))
        if not gradients:
            continue

        def pulled(*inputs, function=function):
            outputs, pullback = xp.vjp(lambda *a: _inexact(function(*a)), *inputs)
            return pullback(_directions(outputs, 100))

        _agree(xp.vmap(pulled, axes)(*args), looped(pulled, axes)(*args))
        _agree(pulled(*args, function=xp.vmap(function, axes)), pulled(*args, function=looped(function, axes)))


def check_other_transforms(function, *arrays):
    """Checks `vmap` and `jvp` of a function whose pullback is known to be right, in double precision. To save time
    it takes only small, finite arrays on the CPU."""
    if xp.Device() != xp.Device("cpu") or not all(a.size < 5000 and np.isfinite(widen(a)).all() for a in arrays):
        return
    inputs = [put(a) for a in arrays]
    stacks = [xp.stack([x, x * 0.75]) for x in inputs]
    _agree(xp.vmap(function)(*stacks), looped(function, [0] * len(stacks))(*stacks))
    outputs, pullback = xp.vjp(lambda *a: _inexact(function(*a)), *inputs)
    tangents, seeds = _directions(inputs, 200), _directions(outputs, 100)
    found, wanted = _inexact(xp.jvp(function, inputs, tangents)[1]), _pairing(pullback(seeds), tangents)
    assert not np.isfinite(wanted) or _pairing(found, seeds) == pytest.approx(wanted, rel=1e-7, abs=1e-8)
