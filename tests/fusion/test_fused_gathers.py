"""Gathers inside the kernels of what makes their indices and what reads them, and the bad indices that they meet."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._core import device_errors
from tests.support import assert_close, assert_equal, launches, noise, put

pytestmark = pytest.mark.usefixtures("gpu")


def picks(shape, length, dtype=np.int64):
    return np.random.default_rng(1).integers(-length * (np.dtype(dtype).kind == "i"), length, shape).astype(dtype)


@pytest.mark.parametrize("count", [1, 100, 70001])
def test_interpolation_in_a_table_is_one_kernel(count):
    def interpolate(t, i, w):
        return t[i] * w + t[i + 1] * (1 - w)

    # An index of zero for the elements that fill up a pack would be a bad one here.
    arrays = noise(50), picks(count, 49, np.int32) + 1000, noise(count)
    device_errors.release()
    (_,), got = launches(lambda t, i, w: interpolate(t, i - 1000, w), *map(put, arrays))
    assert not device_errors._unchecked
    assert_equal(got, interpolate(arrays[0], arrays[1] - 1000, arrays[2]))


READERS = {
    "mean": lambda ns, t, i: ns.mean(t[i]),
    "rows": lambda ns, t, i: t[i] + 1,
    "row sums": lambda ns, t, i: ns.sum(ns.take(t, i, axis=0), axis=1),
    "column sums": lambda ns, t, i: ns.sum(t[i], axis=0),
    "centred": lambda ns, t, i: (lambda g: g - ns.max(g, axis=1, keepdims=True))(t[i]),
    "misaligned": lambda ns, t, i: t[::-1, 1:][i] * 2,
    "columns": lambda ns, t, i: ns.take(t, i, axis=1) * 2,
    "along": lambda ns, t, i: ns.take_along_axis(t, i[None], axis=1) * 2,
    "pairs": lambda ns, t, i: t[i, i[::-1]] * 2,
    "twice": lambda ns, t, i: t[:, 0][t[:, 1][i].astype(ns.int64)] * 2,
    "transposed": lambda ns, t, i: t[i].T + t[0][:, None],
}


@pytest.mark.parametrize("count", [7, 2101])
@pytest.mark.parametrize("name", READERS)
def test_a_gather_is_a_load_of_its_reader(name, count):
    t, i = np.round(noise((40, 32)) * 4), picks(count, 32)
    table = put(t)
    launched, got = launches(READERS[name], xp, table, put(i))
    assert len(launched) == 1 or launched[0].sku.endswith("blocked")
    assert_close(got, READERS[name](np, t, i))
    i[count // 2] = 40
    with pytest.raises(IndexError, match="out of bounds"):
        READERS[name](xp, table, put(i)).tolist()


@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.float16, xp.complex128], ids=str)
@pytest.mark.parametrize("index_dtype", [xp.int8, xp.uint64], ids=str)
def test_rows_of_any_dtype(dtype, index_dtype):
    t, i = noise((9, 64), dtype), picks(1100, 9, index_dtype)
    (_,), got = launches(lambda t, i: t[i + 0].copy(), put(t), put(i))
    assert_equal(got, t[i])


def test_a_large_lone_gather_keeps_its_kernel():
    t, i = noise((9, 64)), picks(1100, 9)
    (launch,), got = launches(lambda t, i: t[i], put(t), put(i))
    assert launch.sku == "gather.16" and not device_errors._unchecked
    assert_equal(got, t[i])
    (_, launch), got = launches(lambda t, i: t[i // 2], put(t), put(i))
    assert launch.sku == "gather.16"
    assert_equal(got, t[i // 2])


def test_a_named_gather_from_a_large_table_is_not_done_twice():
    t, i = np.round(noise(70000)), picks(500, 70000)
    g = put(t)[put(i)]
    assert g.sum().item() == t[i].sum()
    (launch,), got = launches(xp.max, g)
    assert launch.ops == ("max",) and got.item() == t[i].max()


PARTS = {
    "front": lambda g: g[:2] + 1,
    "nothing": lambda g: g[:0],
    "sum of nothing": lambda g: g[:0].sum(),
    "joined": lambda g: xp.concat([g[:2], g[:1]]),
    "rolled": lambda g: xp.roll(g, 1),
    "unused by a gradient": lambda g: xp.grad(lambda w: (w + g).sum())(xp.ones(4)),
}


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize("kept", [True, False])
def test_a_bad_index_raises_even_where_it_is_not_computed(name, kept):
    g = put([1.0, 2.0, 3.0])[put([0, 1, 2, -4])]
    part, g = PARTS[name](g), g if kept else None
    with pytest.raises(IndexError, match="index -4 is out"):
        part.tolist()
    if kept:
        with pytest.raises(IndexError, match="index -4 is out"):
            g.tolist()
        xp.clear_errors(g)
        assert g.tolist() == [1, 2, 3, 0]


def test_what_lies_outside_the_piece_of_a_join_is_no_bad_index():
    t, i = noise(5), picks(40000, 5)
    got = xp.concat([put(t)[put(i + 1000) - 1000], put(t)])
    assert_equal(got, np.concatenate([t[i], t]))


def test_synchronize_meets_a_gather_that_was_dropped_and_launches_no_check_of_its_own():
    t, i = put([1.0, 2.0]), put([0, 1])
    t[i + 1]
    i[0] = i[1] = 0
    with pytest.raises(IndexError, match="index 2 is out"):
        xp.synchronize()
    total = xp.sum(t[i] + t[i + 1])
    with xp.profile() as profile:
        xp.synchronize()
    assert [launch.bytes_written for launch in profile.launches] == [8] and total.item() == 6


def test_computing_a_good_gather_again_does_not_pass_for_the_check_of_another():
    t = put([1.0, 2.0])
    xp.free_cached_memory()
    good = t[put([0, 1])]
    assert good.sum().item() == 3
    broken = t[put([0, 5])]
    assert (good * 2).tolist() == [2, 4]
    with pytest.raises(IndexError):
        (broken[:1] + 1).tolist()


@pytest.mark.parametrize(("length", "rows"), [(100_001, 1), (60_000, 37), (150_000, 1000)])
def test_reductions_take_a_large_table_in_slices(length, rows):
    driver = put(0)._layout.backend.driver
    length = length * driver.shared_memory // (227 << 10)
    t, i = (
        noise(2 * length, xp.int8).astype(np.float32),
        picks((rows, 33_000 * driver.multiprocessors // rows | 1), length),
    )
    for function in (xp.sum, xp.argmax):
        reference = getattr(np, function.__name__)
        (launch,), got = launches(lambda t, i, f=function: f(t[::-2][i] + 1, axis=1), put(t), put(i))
        assert ".sliced." in launch.sku
        assert_equal(got, reference(t[::-2][i] + 1, axis=1))
    i[-1, -1] = length
    broken = xp.sum(put(t)[::-2][put(i)] + 1, axis=1)
    with pytest.raises(IndexError, match=str(length)):
        broken.tolist()


def test_later_writes_are_not_seen():
    t, i = put(np.arange(12.0).reshape(4, 3)), put([3, 0])
    rows, backwards = t[i] + 0, t[::-1][i] + 0
    t[3, 2] = t[0, 0] = -1
    again = t[i]
    i[0] = 1
    assert (rows.tolist(), backwards.tolist()) == ([[9, 10, 11], [0, 1, 2]], [[0, 1, 2], [9, 10, 11]])
    assert again.tolist() == [[9, 10, -1], [-1, 1, 2]]
    t[:2] = t[i]
    assert t[:2].tolist() == [[3, 4, 5], [-1, 1, 2]]


def test_a_loop_of_gathers_that_is_never_read_levels_off():
    step, x = put([1, 2, 3, 4, 0]), put([0, 2])
    with xp.profile() as profile:
        for _ in range(601):
            x = step[x + 0]
            assert len(device_errors._unchecked) < 300
    assert x.tolist() == [1, 3] and len(profile.launches) < 100
