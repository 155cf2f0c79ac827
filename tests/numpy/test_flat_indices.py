"""Flat indices into an array that is not contiguous reach its elements without a copy of it."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, noise, put

VIEWS = {"transposed": lambda a: a.T, "sliced": lambda a: a[::-2, 1:], "permuted": lambda a: a.transpose(1, 0, 2)}
KEYS = [5, -1, np.int8(100), (7,), slice(3, 9), slice(50, 2, -7), slice(4, 4), [], [3, -2, 3], np.int8([[1], [-99]])]


@pytest.mark.parametrize("name", VIEWS)
def test_flat_reads_and_writes_as_numpy_does(device, name):
    a = noise((6, 7, 8))
    x = put(a)
    ours, theirs = VIEWS[name](x), VIEWS[name](a)
    for number, key in enumerate(KEYS):
        assert_equal(ours.flat[key], theirs.flat[key])
        ours.flat[key] = theirs.flat[key] = number
    index = np.array([9, -4, 120, 9], np.int8)
    ours.flat[put(index)] = theirs.flat[index] = np.arange(4.0)
    assert_equal(x, a)
    for indices, mode in [(index, "raise"), (3, "raise"), ([-900, 900], "wrap"), ([-900, 900], "clip")]:
        for given in (indices, xp.asarray(indices)):
            assert_equal(xp.take(ours, given, mode=mode), np.take(theirs, indices, mode=mode))


@pytest.mark.parametrize("index", [12, -13, 2**70, [0, 12], np.uint64([2**64 - 1])], ids=str)
def test_a_bad_flat_index_raises(device, index):
    x = xp.ones((3, 4)).T
    with pytest.raises(IndexError):
        x.flat[index] = 2
    if np.asarray(index).dtype != object:
        with pytest.raises(IndexError):
            xp.take(x, xp.asarray(index)).tolist()
    assert_equal(x, np.ones((4, 3)))


def test_few_flat_indices_move_few_bytes(gpu):
    x, index = put(noise((200, 200))), xp.arange(3)
    with xp.profile() as p:
        x.T.flat[5] = 2
        x.T.flat[::2001] = 3
        xp.put(x.T, index, 4)
        xp.evaluate(x, xp.take(x.T, index), x.T.flat[7], x.T.flat[index])
    assert sum(launch.bytes_read + launch.bytes_written for launch in p.launches) < x.nbytes / 20
