"""Running sums and products along rows or a short axis, inside the kernels of what feeds them and what reads them."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_close, assert_equal, assert_identical, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("gpu")


def rows(length, dtype):
    return noise((65536 // length + 1, length), dtype)


@pytest.mark.parametrize("length", [9, 61, 252, 1001, 4096])
def test_a_path_and_its_mean_store_only_the_mean(length):
    a = rows(length, xp.float32)
    (launch,), got = launches(lambda x: xp.mean(xp.exp(xp.cumulative_sum(x * 0.01, axis=1)), axis=1), put(a))
    assert launch.bytes_written <= 2 * got.nbytes
    assert_close(got, np.exp(np.cumsum(widen(a) * 0.01, 1)).mean(1), 16)


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16, xp.complex64], ids=str)
def test_a_stored_scan_takes_in_its_operand(dtype):
    a = np.round(rows(260, dtype))
    (_,), got = launches(lambda x: xp.cumulative_sum(x + x, axis=1), put(a))
    assert_equal(got, np.cumsum(a + a, 1))


def test_scans_and_reductions_in_turn():
    def chain(ns, x):
        shares = ns.cumsum(x / ns.sum(x, axis=1, keepdims=True), axis=1)
        return ns.cumprod(1 + shares / 100, axis=1) - ns.max(shares, axis=1, keepdims=True)

    a = abs(rows(300, xp.float64))
    (_,), got = launches(chain, xp, put(a))
    assert_close(got, chain(np, a), 256, scale=1)


def test_zeros_and_nan_stay_in_their_places():
    a = np.full((700, 101), -0.0, np.float32)
    a[1, 50], a[2, 100], a[3, 7] = np.nan, np.inf, 0
    assert_identical(xp.cumulative_sum(put(a) * 2, axis=1), np.cumsum(a, 1))


READERS = {
    "reversed": lambda ns, c: c[:, ::-1] + 1,
    "reversed rows": lambda ns, c: c[::-1] + 1,
    "last": lambda ns, c: c - c[:, -1:],
    "front": lambda ns, c: ns.sum(c[:, :100], axis=1),
    "shifted": lambda ns, c: c[:, 1:] - c[:, :-1],
    "columns": lambda ns, c: ns.sum(c, axis=0),
    "all": lambda ns, c: ns.sum(c),
    "transposed": lambda ns, c: c.T + c,
    "split": lambda ns, c: ns.reshape(c, (256, 16, 16)).mT + ns.reshape(c, (256, 16, 16)),
    "joined": lambda ns, c: ns.concat([c, c + 1]),
    "broadcast": lambda ns, c: c * ns.reshape(ns.arange(3), (3, 1, 1)),
}


@pytest.mark.parametrize("name", READERS)
def test_any_reader_gets_the_same(name):
    a = noise((256, 256), xp.int64)
    assert_equal(READERS[name](xp, xp.cumsum(put(a) * 3, axis=1)), READERS[name](np, np.cumsum(a * 3, axis=1)))


def test_writes_before_and_onto_a_waiting_scan():
    a = noise((300, 256), xp.int64)
    x = put(a)
    running = xp.cumsum(x, axis=1)
    x[1:] = xp.cumsum(x[:-1], axis=1)
    assert_equal(running, np.cumsum(a, 1))
    assert_equal(x, np.concatenate([a[:1], np.cumsum(a[:-1], 1)]))


@pytest.mark.parametrize("length", [100, 1200])
def test_every_kernel_gives_the_same_bits(length):
    a = rows(length, xp.float32)
    x, shifted, zeros = put(a), put(np.pad(a, ((0, 0), (1, 0))))[:, 1:], put(np.zeros(a.shape, np.float64))
    wanted = np.asarray(xp.cumsum(x, axis=1))
    assert_equal(xp.cumsum(shifted, axis=1), wanted)
    assert_equal(xp.cumsum(x, axis=1) + zeros, widen(wanted))
    assert_equal(xp.max(xp.cumsum(x * 1, axis=1), axis=1), wanted.max(1))


def test_an_operand_that_runs_across_the_rows_is_stored_first():
    a = noise((256, 256), xp.int64)
    x = put(a)
    made, got = launches(lambda: xp.cumsum(x + x.T, axis=1))
    assert [launch.sku.partition(".")[0] for launch in made] == ["tiled_map", "reduce"]
    assert_equal(got, np.cumsum(a + a.T, 1))


def test_the_longest_rows_of_the_widest_elements():
    a = noise((16, 4096), xp.complex128)
    assert_close(xp.cumsum(put(a) * put(a) + put(a), axis=1), np.cumsum(a * a + a, 1), 256, scale=100)


def test_the_gradient():
    a = rows(64, xp.float64)
    gradient = xp.grad(lambda x: xp.sum(xp.cumsum(2 * x, axis=1) ** 2))(put(a))
    assert_close(gradient, 4 * np.cumsum(np.cumsum(2 * a, 1)[:, ::-1], 1)[:, ::-1], 64, scale=1000)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((2, 33_001), 0, xp.float16), ((22_001, 3), 1, xp.int8), ((91, 8, 91), 1, xp.complex64)],
    ids=str,
)
def test_one_thread_takes_a_short_axis(shape, axis, dtype):
    a = np.round(noise(shape, dtype))
    (launch,), got = launches(lambda x: xp.cumsum(x + x, axis=axis) * xp.cumprod(x, axis=axis), put(a))
    assert launch.sku.startswith("map")
    assert_equal(got, np.cumsum(a + a, axis) * np.cumprod(a, axis))


SHORT_READERS = {
    "reversed": lambda ns, c: c[:, ::-1] + 1,
    "last": lambda ns, c: c - c[:, -1:],
    "one line": lambda ns, c: c[7] + 1,
    "shifted": lambda ns, c: c[:, 1:] - c[:, :-1],
    "columns": lambda ns, c: ns.sum(c, axis=0),
    "flat": lambda ns, c: ns.reshape(c, (-1,))[1:] + 1,
    "joined": lambda ns, c: ns.concat([c, c + 1], axis=1),
    "scanned across": lambda ns, c: ns.cumsum(ns.reshape(c, (-1, 3, 6)), axis=1),
}


@pytest.mark.parametrize("name", SHORT_READERS)
def test_any_reader_of_a_short_scan_gets_the_same(name):
    a, read = noise((12_000, 6), xp.int8).astype(np.float32), SHORT_READERS[name]
    assert_equal(read(xp, xp.cumsum(put(a) * 3, axis=1)), read(np, np.cumsum(a * 3, axis=1)))


def test_a_short_scan_in_place():
    a = noise((3, 30_000), xp.int64)
    x = put(a)
    xp.cumsum(x[:, :25_000], axis=0, out=x[:, :25_000])
    a[:, :25_000] = np.cumsum(a[:, :25_000], 0)
    assert_equal(x, a)


def test_a_kernel_takes_only_a_few_scans():
    a = rows(16, xp.int64)
    x = put(a)
    for _ in range(6):
        x, a = xp.cumsum(x, axis=1), np.cumsum(a, 1)
    made, got = launches(lambda: x)
    assert max(launch.ops.count("scan") for launch in made) == 4
    assert_equal(got, a)


@pytest.mark.parametrize("length", [4, 256])
def test_a_scan_that_is_asked_for_by_name_does_not_fuse(length):
    x = put(rows(length, xp.float32))
    assert not xp.plans.select(xp.cumsum, x, axis=1).sku.startswith("scan")
    with xp.plans.prefer(algorithm="scan"):
        assert xp.plans.select(xp.cumsum, x, axis=1).sku.startswith("scan")
