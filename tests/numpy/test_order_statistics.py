"""The kernels of selection, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import baracuda_array as xp
from baracuda_array import nn, plans
from baracuda_array._numpy.order_statistics import op
from baracuda_array._numpy.order_statistics.cuda import select
from tests.samples import Call, forcing, period
from tests.support import FLOATS, INTEGERS, LIGHT, assert_equal, assert_identical, launches, noise, put, widen

# Some of the NaNs are signalling ones.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")

SAMPLES = {
    "network_select": Call("network_select", lambda x: xp.median(x, axis=1), (period(7),)),
    "block_select": Call("block_select", lambda x: xp.median(x, axis=1), (period(301),)),
    "sampled_select": Call(
        "sampled_select", lambda x: xp.median(x, axis=1), (period(4099),), preferences=forcing("sampled_select")
    ),
    "pivot_split": Call("pivot_split", lambda x: nn.kthvalue(x, 100).indices, (period(301),)),
    "block_top": Call("block_top", lambda x: nn.topk(x, 3).indices, (period(301),)),
}
LEVELS = np.array([0, 0.77, 1])


def awkward(length, dtype=xp.float32):
    """Rows that are random, sorted both ways, constant, few-valued, halved, heavy-tailed, and of any bits."""
    rng, dtype = np.random.default_rng(length), np.dtype(dtype)
    bits = rng.integers(0, 256, length * dtype.itemsize, np.uint8)
    bits = bits % 2 == 0 if dtype == xp.bool else bits.view(dtype)
    normal, tailed = rng.standard_normal(length) * 20, rng.standard_cauchy(length) ** 3
    rows = [normal, np.sort(normal), -np.sort(normal), np.full(length, 3), rng.integers(-1, 2, length) * -1.0]
    rows = np.stack([*rows, np.arange(length) % 2 * 5, tailed])
    with np.errstate(all="ignore"):
        rows = (rows if dtype in FLOATS else np.clip(rows, -1e9, 1e9).astype(np.int64)).astype(dtype)
        holed = np.where(np.isnan(widen(bits)), rows[0], bits), np.where(rng.random(length) < 0.3, bits, rows[4])
    rows = np.vstack([rows, *holed])
    if dtype in FLOATS:
        rows[-1, [0, length // 3, -1]] = np.inf, -np.nan, np.nan
    return rows


def ran(function, *args):
    made, result = launches(function, *args)
    return {launch.candidates[0].algorithm for launch in made}, result


def check_quantiles(a, x, algorithm, axis=1):
    """The medians of `x`, and the elements on both sides of some quantiles."""
    with np.errstate(all="ignore"):
        wide = widen(a) + 0
        used, middle = ran(xp.median, x, axis)
        wanted = np.median(a if a.dtype in (xp.float32, xp.float64) else wide, axis)
        if a.dtype == xp.bfloat16:  # The sum is in float32.
            wanted = np.median(a.astype(np.float32), axis)
        assert algorithm in used
        assert_equal(middle, np.asarray(wanted).astype(middle.dtype))
        wanted = np.quantile(wide, LEVELS, axis, method="higher")
        assert_equal(xp.quantile(x, LEVELS, axis, method="higher"), wanted.astype(a.dtype))


def check_partitions(a, rank):
    x, order = put(a), np.argsort(widen(a), stable=True)
    used, positions = ran(xp.argpartition, x, rank)
    assert "pivot_split" in used
    positions = np.asarray(positions)
    np.testing.assert_array_equal(positions[:, rank], order[:, rank])
    for part in (slice(rank), slice(rank, None)):
        np.testing.assert_array_equal(np.sort(positions[:, part]), np.sort(order[:, part]))
    assert_identical(xp.partition(x, rank), np.take_along_axis(a, positions, 1))
    assert_equal(nn.kthvalue(x, rank + 1).indices, order[:, rank])


def check_top(a, k, largest, x=None):
    wide = widen(a)
    order = a.shape[1] - 1 - np.argsort(wide[:, ::-1], stable=True)[:, ::-1] if largest else wide.argsort(stable=True)
    used, positions = ran(lambda x: nn.topk(x, k, largest=largest).indices, put(a) if x is None else x)
    assert ("block_top" if k <= 128 else "pivot_split") in used
    assert_equal(positions, order[:, :k])


@pytest.mark.parametrize(
    ("algorithm", "length"), [("network_select", 10), ("block_select", 300), ("sampled_select", 26_000)]
)
def test_each_length_of_row(gpu, algorithm, length):
    a = awkward(length)
    check_quantiles(a, put(a), algorithm)
    with np.errstate(all="ignore"):
        assert_equal(xp.nanmedian(put(a), 1), np.nanmedian(a, 1))


@pytest.mark.parametrize("deviations", [select.DEVIATIONS, 0])
def test_one_long_vector(gpu, deviations, monkeypatch):
    """With no margin the sample's range misses the rank."""
    monkeypatch.setattr(select, "DEVIATIONS", deviations)
    monkeypatch.setattr(select, "UNCUT_BYTES", 0)
    plans.clear()
    # The last is in the first bins of a range that spans every key.
    for a in (*awkward(13_002, xp.float64), np.r_[np.inf, np.linspace(-8e307, -7e307, 13_001)]):
        used, middle = ran(xp.median, put(a))
        assert "sampled_select" in used
        assert_equal(middle, np.median(a))
    plans.clear()


def test_windows_are_not_stored(gpu):
    a = noise((20, 30))
    windows = xp.lib.stride_tricks.sliding_window_view(put(a), (3, 3))
    made, middles = launches(xp.median, windows, (2, 3))
    assert [launch.sku for launch in made] == ["select.network.10"]
    assert_equal(middles, np.median(sliding_window_view(a, (3, 3)), (2, 3)))


def test_long_columns(gpu, monkeypatch):
    a = awkward(300).T.copy()
    for least, copies in ((op.LEAST_TRANSPOSED, False), (0, True)):
        monkeypatch.setattr(op, "LEAST_TRANSPOSED", least)
        plans.clear()
        made, middles = launches(xp.median, put(a)[::-1], 0)
        assert made[0].sku.startswith("select") != copies
        assert_equal(middles, np.median(a, 0))
    plans.clear()


def test_partitions(gpu):
    for rank in (0, 100, 280):
        check_partitions(awkward(300), rank)
    check_partitions(awkward(2500)[4:6], 500)


@pytest.mark.parametrize("largest", [False, True])
def test_the_first_few(gpu, largest):
    check_top(awkward(3000), 16, largest)
    check_top(awkward(300), 130, largest)
    check_top(awkward(33_000)[[4]], 5, largest)
    # Some threads hold all the best elements, and each is better than the last.
    places = np.arange(4096, dtype=np.float32)
    check_top(np.stack([np.where(places % 128 < 64, places, 0) * (1 if largest else -1)] * 64), 16, largest)


def test_preferring_our_kernels_leaves_the_sort(gpu):
    a = noise((2, 300))
    x, ascending = put(a), np.sort(a)
    with plans.prefer(backend="bespoke", max_workspace_bytes=0):
        assert_equal(nn.topk(x, 200, largest=False).values, ascending[:, :200])
        assert_equal(nn.topk(x, 130, largest=False).values, ascending[:, :130])
        assert_equal(xp.partition(x, 99)[:, 99], ascending[:, 99])
        assert_equal(nn.kthvalue(x, 100).values, ascending[:, 99])
    with plans.prefer(algorithm="block_top"), pytest.raises(ValueError, match="at most 128"):
        nn.topk(x, 200)
    with plans.prefer(algorithm="pivot_split", max_workspace_bytes=0), pytest.raises(ValueError, match="workspace"):
        xp.partition(x, 99)


def test_transforms(gpu):
    a = noise((2, 3, 300))
    x, weights = put(a), put(noise(300, seed=1))
    assert_equal(xp.vmap(lambda x: xp.median(x, 1))(x), np.median(a, 2))
    assert_equal(xp.vmap(lambda x: xp.nanmedian(x, 1))(x), np.median(a, 2))
    assert_equal(xp.vmap(lambda x: xp.partition(x, 9))(x), np.asarray(xp.partition(x, 9)))
    wanted = np.zeros_like(a)
    np.put_along_axis(wanted, np.asarray(xp.argpartition(x, 9)), np.asarray(weights), 2)
    assert_equal(xp.grad(lambda x: xp.sum(xp.partition(x, 9) * weights))(x), wanted)
    replayed = xp.jit(lambda x: xp.median(x, 2))
    for factor in (1, -2, 4):
        assert_equal(replayed(put(a * factor)), np.median(a * factor, 2))


@pytest.mark.parametrize("dtype", [xp.bool, *INTEGERS, *FLOATS], ids=str)
def test_every_dtype(real_gpu, dtype):
    for algorithm, length in (("network_select", 14), ("block_select", 2000), ("sampled_select", 300_002)):
        a = awkward(length, dtype)
        check_quantiles(a, put(a), algorithm)
    check_partitions(a, 1000)
    check_top(a, 50, True)
    check_top(a, 5000, True)


@pytest.mark.parametrize("length", [1, 2, 3, 25, 32, 33, 101, 128, 129, 1025, 4097, 20_000, 25_601, 500_000])
def test_every_length_and_layout(real_gpu, length):
    a = awkward(min(length, 100_000) if LIGHT else length)
    algorithm = "network_select" if length <= 128 else "block_select" if length <= 20_000 else "sampled_select"
    with plans.prefer(algorithm=algorithm):
        check_quantiles(a, put(a), algorithm)
        check_quantiles(a.T, put(a.T.copy())[::-1], algorithm, 0)
    if length > 1000:
        check_partitions(a, a.shape[1] // 2)
        check_top(a, min(128, length // 9), False)
        check_top(a, 9, True, put(a[:, ::-1].copy())[:, ::-1])
