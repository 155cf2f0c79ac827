"""Calls that keep recurring take quicker ways to the same recipes."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._array import replay
from baracuda_array._backends import devices
from baracuda_array._runtime.walk import walk
from tests.support import assert_equal, noise, put

pytestmark = pytest.mark.usefixtures("gpu")

CALLS = {
    "roll": lambda x, w: xp.roll(x, (1, -2), axis=(0, 1)),
    "flat roll": lambda x, w: xp.roll(x.T, 4),
    "concat": lambda x, w: xp.concat([x, x[:2] * 2]),
    "stack": lambda x, w: xp.stack([w, x[1], w], axis=-1),
    "mean": lambda x, w: xp.mean(x, axis=1),
    "std": lambda x, w: xp.std(x + w, axis=0, correction=1, keepdims=True),
    "softmax": lambda x, w: nn.softmax(x, 0),
    "layer_norm": lambda x, w: nn.layer_norm(x * 2, (5,), None, w),
}


def structure(x):
    value = x._storage.value
    done = walk([value], value.context)
    return done.key, done.data, value.cost, x._layout, x._offset


@pytest.mark.parametrize("name", CALLS)
def test_a_recorder_makes_the_same_recipes(name):
    whole, w = put(noise((9, 5))), put(noise(5))
    replay.recorders.clear()
    wanted = [structure(CALLS[name](whole[start : start + 4], w)) for start in (1, 5)]
    for _ in range(replay.HOT):
        CALLS[name](whole[:4], w)
    assert replay.Recorder in map(type, replay.recorders.values())
    assert [structure(CALLS[name](whole[start : start + 4], w)) for start in (1, 5)] == wanted


def test_a_hot_call_still_honours_blocks_writes_and_types():
    a = noise((4, 5))
    x, stream = put(a), xp.Stream()
    for _ in range(replay.HOT + 2):
        rolled, many = xp.roll(x, 1, axis=0), xp.concat([x] * 9)
    with stream:
        assert xp.roll(x, 1, axis=0).stream == stream
    assert_equal(xp.grad(lambda x: xp.sum(xp.roll(x, 1, axis=0)[0]))(x)[:, 0], [0, 0, 0, 1])
    for shift in (1.0, True):
        with pytest.raises(TypeError, match="shift"):
            xp.roll(x, shift, axis=0)
    x[0] = 0
    assert_equal(rolled, np.roll(a, 1, 0))
    assert_equal(many, np.tile(a, (9, 1)))


@pytest.mark.parametrize("take", [xp.take, xp.take_along_axis, lambda x, index, axis: x[index]])
def test_a_repeated_gather_follows_offsets_and_reports_bad_indices(take):
    a, picks = noise(20), np.array([3, -1, 0, 5, 7, 10])
    x, index = put(a), put(picks)
    for start in (0, 1, 2):
        assert_equal(take(x[start : start + 10], index[start : start + 3], axis=0), a[start:][:10][picks[start:][:3]])
    with pytest.raises(IndexError, match=r"index 10 .*shape \(10,\)"):
        np.asarray(take(x[:10], index[3:], axis=0))


def test_a_large_block_is_reused_and_goes_back_before_the_pool_grows(gpu, monkeypatch):
    monkeypatch.setattr("baracuda_array._backends.cuda.runtime.memory.LISTED_BLOCK", 1 << 30)
    monkeypatch.setattr("baracuda_array._backends.cuda.runtime.memory.LISTED_TOTAL", 1 << 20)
    xp.free_cached_memory()
    stream = devices.opened[str(gpu)].default_context.stream
    address = stream.allocate(3 << 20).address
    assert stream.owned.large == {3 << 20: [address]}
    assert stream.allocate(3 << 20).address == address
    other = stream.allocate(2 << 20)
    assert stream.allocator.taken == stream.allocator.usage.in_use >= other.nbytes
    for megabytes in range(17, 60):
        stream.allocate(megabytes << 20)
    assert len(stream.owned.large) <= 2 and stream.allocator.taken <= stream.allocator.usage.in_use + (60 << 20)
