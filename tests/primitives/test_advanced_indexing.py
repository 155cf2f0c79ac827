import threading

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from tests import samples
from tests.support import LARGE, assert_equal, launches, noise, put

s = np.s_
ROWS, COLUMNS = np.array([2, -1, 0]), np.array([[1], [-3]])
MASK = noise((4, 5, 6)) > 0
KEYS = {
    "one array": s[ROWS,],
    "last axis": s[..., ROWS],
    "0-d array": s[np.array(1), 1:],
    "empty": s[:, np.array([], int)],
    "two arrays": s[ROWS, COLUMNS],
    "in the middle": s[::-1, ROWS, COLUMNS],
    "apart": s[ROWS, 1:4, COLUMNS],
    "apart by None": s[:, ROWS, None, COLUMNS],
    "apart by an empty ellipsis": s[:, ROWS, ..., COLUMNS],
    "integer apart": s[1, :, ROWS],
    "integer beside": s[:, 1, ROWS],
    "three arrays": s[ROWS, COLUMNS, ROWS.astype(np.int8)],
    "whole mask": s[MASK,],
    "leading mask": s[MASK[:, :, 0],],
    "trailing mask": s[1:, MASK[0]],
    "mask and array": s[np.array([True, False, True, True]), ROWS],
    "false mask": s[np.zeros(4, bool), ::2],
    "true scalar": s[np.array(True), 1],
    "false scalar": s[:, np.array(False)],
}


@pytest.mark.parametrize("convert", [put, np.asarray, np.ndarray.tolist], ids=["ours", "numpy", "list"])
@pytest.mark.parametrize("name", KEYS)
def test_get_and_set(name, convert, device):
    a, key = noise((4, 5, 6))[:, ::-1], KEYS[name]
    x, ours = put(a[:, ::-1])[:, ::-1], tuple(convert(k) if isinstance(k, np.ndarray) else k for k in key)
    assert_equal(x[ours], a[key])
    assert_equal((x + 1)[ours], (a + 1)[key])
    for value in (7, noise(a[key].shape, xp.float64, 1), noise(a[key].shape[-1:], seed=2)):
        before, wanted = x + 0, a.copy()
        x[ours] = value if np.isscalar(value) else put(value)
        a[key] = value
        assert_equal(x, a)
        assert_equal(before, wanted)


@pytest.mark.parametrize("dtype", [xp.bool, xp.bfloat16, xp.float32, xp.complex128], ids=str)
@pytest.mark.parametrize("width", [1, 6, 32])
def test_rows_of_any_width_and_alignment(dtype, width, device):
    a, order = noise((3000, width + 2), dtype), np.random.default_rng(0).permutation(3000)
    x, index = put(a), put(order)
    for part in (s[:], s[2:], s[:width]):
        assert_equal(xp.take(x[:, part], index, axis=0), a[order][:, part])
    x[index] = x
    a[order] = a.copy()
    assert_equal(x, a)


@pytest.mark.parametrize("length", [0, 1, 15, 4096, 4097, LARGE + 3])
@pytest.mark.parametrize("share", [0, 0.03, 0.5, 1])
def test_compaction(length, share, device):
    a = np.random.default_rng(0).random(length + 1)
    x = put(a)
    assert_equal(x[1:][x[1:] < share], a[1:][a[1:] < share])
    assert_equal(xp.nonzero((x < share)[1:])[0], np.flatnonzero(a[1:] < share))


def test_compaction_of_chunks_of_several_tiles(monkeypatch, device):
    monkeypatch.setattr("baracuda_array._primitives.gather_scatter.compaction.MOST_CHUNKS", 3)
    a = noise((300, 7, 33), xp.int8)
    for got, wanted in zip(xp.nonzero(put(a).T), np.nonzero(a.T), strict=True):
        assert_equal(got, wanted)


def test_take_and_take_along_axis(device):
    a = noise((200, 200))
    x, small = put(a), np.int8([127, -1])
    assert_equal(xp.take(x, put(small), axis=0), a[small])
    assert_equal(xp.take(x.T, put(COLUMNS), axis=-1), np.take(a.T, COLUMNS, -1))
    assert_equal(xp.take(x, [5, 401]), np.take(a, [5, 401]))
    for axis, index in ((1, np.argsort(a, 1)[:, :9]), (0, COLUMNS), (-1, ROWS[None].astype(np.int16))):
        assert_equal(xp.take_along_axis(x, put(index), axis=axis), np.take_along_axis(a, index, axis))


def test_64_bit_offsets_at_small_sizes(cold, monkeypatch, device):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    a = noise((50, 100))
    x = put(a)
    assert_equal(x[put(ROWS), 3:], a[ROWS, 3:])
    assert_equal(x[x > 0], a[a > 0])


def test_a_masked_fill_is_one_fused_launch(device):
    def fill(x):
        x[x < 0] = 0
        return x

    a = noise(LARGE)
    found, result = launches(fill, put(a))
    assert_equal(result, np.maximum(a, 0))
    assert len(found) == 1 or device == xp.Device("cpu")


def test_a_repeated_index_takes_one_value_whole_and_adds_once(device):
    k = np.arange(1, 50001)
    x = xp.zeros(2, dtype=xp.complex128)
    x[xp.zeros(50000, dtype=xp.int64)] = put(k - 1j * k)
    first, second = np.asarray(x)
    assert (first.real, second) == (-first.imag, 0)
    assert first.real in k
    y = xp.zeros(3, dtype=xp.int64)
    y[put([1, 1, 1, 2])] += 1
    assert_equal(y, [0, 1, 1])


@pytest.mark.parametrize("bad", [10, -11, 2**32 + 1])
def test_a_bad_index_raises_by_the_next_wait_and_harms_nothing(bad, device):
    x, index = xp.reshape(xp.arange(20), (2, 10)), put([1, bad])
    with pytest.raises(IndexError, match=rf"index {bad} .*take.*\(2, 10\)"):
        np.asarray(xp.take(x, index, axis=1))
    with pytest.raises(IndexError, match="out of bounds"):
        np.asarray(x[put([0, 0]), index])
    with pytest.raises(IndexError, match=f"index {bad}"):
        x[0, [1, bad]] = -1
    with pytest.raises(IndexError, match=f"index {bad}"):
        x[0, index[1:]] = -1
        xp.synchronize()
    with pytest.raises(IndexError, match=f"index {bad}"):
        x[:0, index]
        xp.synchronize()
    xp.clear_errors(x)
    assert_equal(x[:, index[:1]], [[1], [11]])
    assert_equal(x, np.arange(20).reshape(2, 10))


def test_a_bad_index_shows_nothing_of_what_the_memory_held(gpu):
    x = put([7, 8, 9])
    xp.take(x, put([1, 2])).tolist()
    taken = xp.take(x, put([0, 3]))
    with pytest.raises(IndexError):
        xp.synchronize()
    xp.clear_errors(taken)
    assert_equal(taken, [7, 0])


def test_only_the_thread_with_the_bad_index_sees_it(gpu):
    x, launched, read, seen = xp.arange(4), threading.Event(), threading.Event(), []

    def work():
        y = x[put([9])]
        launched.set()
        read.wait(60)
        try:
            np.asarray(y)
        except IndexError as error:
            seen.append(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    launched.wait(60)
    assert_equal(x[put([3])], [3])
    read.set()
    thread.join(60)
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x[xp.ones(2)]", IndexError),
        ("x[xp.ones(3, dtype=xp.bool)]", IndexError),
        ("x[[0, 1], [0, 1, 2]]", IndexError),
        ("x[[0], [0], [0]]", IndexError),
        ("x[:0][xp.asarray([0])]", IndexError),
        ("x[[0, 1]] = xp.ones(2)", ValueError),
        ("x[x > 0] = xp.ones(4)", ValueError),
        ("x[[0]] = 1j", TypeError),
        ("xp.take(x, xp.ones(1), axis=0)", TypeError),
        ("xp.take_along_axis(x, xp.asarray([0]))", ValueError),
        ("xp.nonzero(x[0, 0])", ValueError),
    ],
)
def test_bad_keys(statement, error, device):
    x = xp.ones((2, 3))
    with pytest.raises(error):
        exec(statement, {"xp": xp, "x": x})
    assert_equal(x, np.ones((2, 3)))


def test_under_deterministic_the_last_value_for_a_repeated_index_wins(device):
    index, values = np.random.default_rng(0).integers(-5, 5, (40, 50)), noise((2, 40, 50, 3))
    a = np.zeros((2, 5, 3), np.float32)
    x = put(a)
    with xp.plans.prefer(deterministic=True):
        x[:, put(index)] = put(values)
    a[:, index] = values
    assert_equal(x, a)


def test_a_list_of_arrays_is_an_index_that_stays_on_the_device(device):
    x = put([5, 9, 1, 7])
    with xp.profile() as profile:
        picked = x[[xp.argmax(x), 0, xp.argmin(x)]]
    assert not profile.host_copies
    assert_equal(picked, [9, 5, 1])


@pytest.mark.parametrize("chosen", [[1, 1, 1], [0, 0, 0], [1, 0, 1]])
def test_masks_of_rows_that_are_all_some_or_none(chosen):
    a, mask = noise((3, 2)), np.array(chosen, bool)
    x, flags = put(a), put(mask)
    rows, column = x[flags], x[:, 0][flags]
    x[flags] = x[::-1][flags] * 2
    assert_equal(rows, a[mask])
    assert_equal(column, a[mask, 0])
    a[mask] = a[::-1][mask] * 2
    assert_equal(x, a)
    with pytest.raises(ValueError, match="broadcast"):
        x[flags] = xp.ones((5, 2))


PICKED = samples.WORDS, samples.picks(4, 256)
SAMPLES = {
    "gather": samples.Call(
        "gather", lambda x, i: xp.take_along_axis(x, i, axis=1), PICKED, (), {"algorithm": "gather"}
    ),
    "fused_gather": samples.Call("map", lambda x, i: xp.take_along_axis(x, i, axis=1) + 1, PICKED),
    "scatter": samples.Call(
        "scatter", lambda x, i: nn.scatter(x, 1, i, x[:, :4]), (samples.WORDS, samples.picks(4, 256))
    ),
    "mask": samples.Call("compact", lambda x: x[x > 5], (samples.BYTES,)),
}
