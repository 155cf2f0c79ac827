"""Where an assignment repeats an index the last value wins, and that costs nothing where it cannot repeat."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax, nn
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel

RNG = np.random.default_rng(0)


def draw(length, *shape):
    return RNG.integers(-length, length, shape)


KEYS = {
    "few places": ((3,), (draw(3, 3000),)),
    "one block": ((50,), (draw(50, 100),)),
    "hashed": ((100_000,), (draw(100_000, 700)[draw(700, 2500)],)),
    "rows": ((7, 40), (draw(7, 30),)),
    "columns": ((40, 7), (slice(None), draw(7, 5, 6))),
    "two arrays": ((4, 3, 5), (draw(4, 30, 1), slice(None), draw(5, 4))),
    "reversed index": ((9,), (draw(9, 80)[::-2],)),
    "broadcast index": ((9,), (np.broadcast_to(draw(9, 6), (5, 6)),)),
    "narrow index": ((9,), (draw(9, 300).astype(np.int8),)),
    "a mask beside": ((3, 4), (np.array([True, False, False]), np.array([1, 2, 1]))),
    "equal from both ends": ((4,), (np.array([3, -1]),)),
}


def assigned(m, shape, key, on_device=True):
    x = m.zeros(shape)
    values = np.arange(1.0, 1 + np.zeros(shape)[key].size).reshape(np.zeros(shape)[key].shape)
    x[tuple(m.asarray(i) if on_device and isinstance(i, np.ndarray) else i for i in key)] = m.asarray(values)
    return x


@pytest.mark.parametrize("name", KEYS)
def test_the_last_value_wins(device, name):
    for on_device in (True, False):
        np.testing.assert_array_equal(xp.asnumpy(assigned(xp, *KEYS[name], on_device)), assigned(np, *KEYS[name]))


@pytest.mark.parametrize("wide", [False, True])
def test_a_table_beyond_the_cache(gpu, monkeypatch, wide):
    monkeypatch.setattr(devices.opened[str(gpu)].driver, "cache_bytes", 1024)
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 1 if wide else kernel.NARROW_INDEX_LIMIT)
    xp.plans.clear()
    for length in (5000, 40_000):
        distinct = RNG.permutation(length)[:5000]
        for index in (distinct, np.r_[distinct[:-1], distinct[0]], draw(length, 5000)):
            wanted = assigned(np, (length,), (index,))
            np.testing.assert_array_equal(xp.asnumpy(assigned(xp, (length,), (index,))), wanted)
    xp.plans.clear()


def test_millions_of_picks(real_gpu):
    for length, count in ((3, 5_000_000), (20_000_000, 20_000_000), (40_000_000, 1_000_000)):
        key = (draw(length, count),)
        np.testing.assert_array_equal(xp.asnumpy(assigned(xp, (length,), key)), assigned(np, (length,), key))


def test_the_functions_that_assign(device):
    index, values = np.abs(draw(4, 3, 200)) % 4, RNG.normal(size=(3, 200))
    wanted = np.zeros((3, 4))
    np.put_along_axis(wanted, index, values, 1)
    x = xp.zeros((3, 4))
    xp.put_along_axis(x, xp.asarray(index), xp.asarray(values), 1)
    assert x.tolist() == nn.scatter(xp.zeros((3, 4)), 1, index, xp.asarray(values)).tolist() == wanted.tolist()
    xp.put(x, xp.asarray(index[1]), values[1])
    assert x[0].tolist() == wanted[1].tolist()


def test_the_last_of_overlapping_windows_wins(device):
    starts, windows = np.abs(draw(6, 40, 1)), RNG.normal(size=(40, 3))
    wanted = np.zeros(9)
    for (start,), window in zip(starts, windows, strict=True):
        wanted[start : start + 3] = window
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    assert lax.scatter(xp.zeros(9), xp.asarray(starts), xp.asarray(windows), numbers).tolist() == wanted.tolist()


def test_only_indices_that_may_repeat_pay(gpu):
    def pays(key, value):
        with xp.profile() as p:
            xp.zeros((4, 4))[key] = value
        return any("ordered" in launch.sku for launch in p.launches)

    values = xp.asarray(RNG.normal(size=(4, 4)))
    order, unknown = xp.argsort(values[0]), xp.asarray([0, 1, 2, 3])
    assert pays(unknown, values) and pays([0, 0, 1, 2], values)
    assert not pays(unknown, values[0]) and not pays(unknown, 1)
    assert not any(pays(key, values) for key in (order, order[::-1], xp.arange(4), [3, 1, 2, 0], unknown >= 0))
    assert not pays((xp.arange(4), unknown), values[0])
    assert not pays(xp.nonzero(unknown > 0)[0], values[1:])
    order[0] = order[1]
    assert pays(order, values)


def test_an_assignment_that_recurs(device):
    x, wanted = xp.zeros((2, 9)), np.zeros((2, 9))
    for turn in range(6):
        index, values = draw(9, 20), RNG.normal(size=21)
        x[turn % 2][xp.asarray(index)] = xp.asarray(values)[turn % 3 // 2 :][:20]
        wanted[turn % 2][index] = values[turn % 3 // 2 :][:20]
        assert x.tolist() == wanted.tolist()
    with pytest.raises(IndexError, match="index 9"):
        x[0][xp.asarray(np.full(20, 9))] = xp.asarray(values)[:20]
        x.tolist()
