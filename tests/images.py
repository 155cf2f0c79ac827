"""Layouts of images, and comparing a layer's kernels with its composite."""

import numpy as np

import baracuda_array as xp

from .support import assert_close, launches, noise, put, widen


def channels_last(a):
    return xp.moveaxis(put(np.ascontiguousarray(np.moveaxis(a, 1, -1))), -1, 1)


def is_channels_last(x):
    return xp.moveaxis(x, 1, -1).flags.c_contiguous


def misaligned(a):
    return xp.reshape(put(np.concatenate([a.reshape(-1)[:1], a.reshape(-1)]))[1:], a.shape)


def strided(a):
    """With gaps, and the last axis backwards."""
    return put(np.repeat(a[..., ::-1], 2, -1))[..., ::-2]


def cropped_channels_last(a):
    return channels_last(np.concatenate([a, a], 1))[:, : a.shape[1]]


def with_gradients(function, arrays):
    """The result and the gradients for a fixed cotangent."""
    y, pullback = xp.vjp(function, *arrays)
    return y, *pullback(xp.asarray(noise(y.shape, y.dtype, 9), device=y.device))


def agrees_with_composite(function, *arrays, ulps=8):
    """Checks the value and the gradients against the CPU's, and returns the names of the plans that ran."""

    def results(*inputs):
        # `vjp` would hand `function` dense copies.
        return function(*inputs), *with_gradients(function, inputs)[1:]

    ran, ours = launches(results, *arrays)
    for got, wanted in zip(ours, results(*(x.to_device("cpu") for x in arrays)), strict=True):
        assert_close(got, wanted, ulps, np.abs(widen(wanted)).max(), wanted.dtype)
    return " ".join(one.sku for one in ran)
