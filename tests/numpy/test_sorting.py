"""Partitions, sorting by several keys and NumPy's set functions, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_numpy import agrees, holey, not_emulated, on_cpu, refuses
from tests.support import assert_equal, noise, put


@not_emulated
@pytest.mark.parametrize(("kth", "axis"), [(2, -1), ([0, -2], 0), (np.int64(17), None)])
def test_partitions(device, kth, axis):
    data = holey((5, 8))
    along, ascending = 0 if axis is None else axis, np.sort(data, axis)
    order = np.asarray(xp.argpartition(put(data), kth, axis=axis))
    for result in (np.asarray(xp.partition(put(data), kth, axis=axis)), np.take_along_axis(data, order, axis)):
        np.testing.assert_array_equal(np.take(result, kth, along), np.take(ascending, kth, along))
        for k in np.atleast_1d(kth) % ascending.shape[along]:
            front = np.sort(np.take(result, range(k), along), along)
            np.testing.assert_array_equal(front, np.take(ascending, range(k), along))


@not_emulated
def test_lexsort(device):
    keys = np.round(holey((3, 4, 30)))
    agrees("lexsort", keys)
    agrees("lexsort", keys, 0)
    agrees("lexsort", (noise(30, xp.int64) + 2**60, noise(30, xp.bool), keys[0, 0]))
    agrees("lexsort", (np.round(holey(30, xp.complex128)),))
    agrees("lexsort", np.ones((2, 0)))
    agrees("lexsort", np.ones(3))
    for dtype in (xp.float64, xp.complex128):
        many = np.repeat(np.round(holey((21, 2, 6), dtype)), 5, axis=2)
        many[:3] = np.round(noise((3, 2, 30), dtype))
        agrees("lexsort", many)


def test_unique(device):
    agrees("unique", np.round(holey((6, 7))), True, True, True)


@not_emulated
def test_unique_of_other_inputs(device):
    for data in (noise(40, xp.int8), np.round(holey(40)), np.round(holey(40, xp.complex128)), np.ones(0), np.ones(())):
        agrees("unique", data)
        agrees("unique", data, return_counts=True, equal_nan=False)
        agrees("unique", data, True, True, True)
    cube = noise((12, 2, 9), xp.bool)
    for data in (np.concatenate([cube, cube[::2]]), np.round(holey((30, 2))), np.ones((3, 0)), noise(9, xp.int8)):
        for axis in (0, -1):
            agrees("unique", data, True, True, True, axis)


@not_emulated
def test_pairs_of_sets(device):
    first, second = noise((4, 5), xp.int8), np.array([3, np.nan, -2, 3, 0.5, 7, np.nan])
    for a, b in ((first, second), (second, second), (second, first[:0]), (first[:0], second)):
        for name in ("union1d", "intersect1d", "setdiff1d"):
            agrees(name, a, b)
        agrees("intersect1d", a, b, return_indices=True)
    a, b = np.array([5, 1, 9, 4]), np.array([4, 8, 5])
    agrees("intersect1d", a, b, True, True)
    agrees("setdiff1d", a, b, assume_unique=True)
    assert_equal(xp.union1d(put(a)[::-2], [2]), np.array([1, 2, 4]))


@on_cpu
def test_bad_input(device):
    data = noise(4)
    refuses(ValueError, "partition", data, 4)
    refuses(ValueError, "argpartition", data, np.array([0, -5]))
    refuses(TypeError, "partition", data, 1.0)
    refuses(ValueError, "partition", data, 1, kind="quick")
    refuses(ValueError, "partition", data, 1, order="field")
    refuses(TypeError, "lexsort", ())
    refuses(ValueError, "lexsort", (data, data[1:]))
    refuses(np.exceptions.AxisError, "unique", data, axis=1)
