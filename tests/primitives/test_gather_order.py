"""Gathers and scatters that go block by block, and masks of arrays that are read where they lie."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, launches, noise, put

pytestmark = pytest.mark.usefixtures("gpu", "compiled", "own_kernel")


@pytest.fixture
def own_kernel():
    """Gathers as small as these would otherwise fuse."""
    with xp.plans.prefer(algorithm="gather"):
        yield


@pytest.fixture
def small_cache(gpu, monkeypatch):
    monkeypatch.setattr(put(0)._layout.backend.driver, "cache_bytes", 96 << 10)
    xp.plans.clear()
    yield
    xp.plans.clear()


def numbered(shape, order, dtype=xp.int32):
    """Distinct elements, whose axes lie in memory in `order`."""
    a = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    return a, xp.permute_dims(put(np.ascontiguousarray(a.transpose(order))), tuple(np.argsort(order)))


@pytest.mark.usefixtures("small_cache")
@pytest.mark.parametrize(
    ("shape", "order", "axis"),
    [((50, 301), (0, 1), 0), ((2, 11, 50, 77), (0, 2, 3, 1), 2), ((21, 45, 70), (2, 1, 0), 2)],
    ids=str,
)
def test_elements_are_picked_block_by_block(shape, order, axis):
    a, x = numbered(shape, order)
    index = np.random.default_rng(0).permuted(np.indices(shape)[axis], axis=axis)
    (launch,), got = launches(xp.take_along_axis, x, put(index), axis)
    assert launch.sku.endswith(".blocked")
    assert_equal(got, np.take_along_axis(a, index, axis))
    x[...] = 0
    xp.put_along_axis(x, put(index), got, axis)
    assert_equal(x, a)


@pytest.mark.usefixtures("small_cache")
def test_long_rows_are_taken_in_pieces_and_a_bad_index_is_found():
    a, x = numbered((5, 4100), (0, 1))
    (launch,), got = launches(lambda: x[::-1][put([4, -1, 0, 2, 2])])
    assert launch.sku == "gather.16.blocked"
    assert_equal(got, a[::-1][[4, -1, 0, 2, 2]])
    with pytest.raises(IndexError, match="5"):
        np.asarray(x[put([0, 5, 1])])


def test_one_index_takes_its_neighbours_in_memory_together():
    a, x = numbered((19, 1500), (1, 0))
    index = noise(1100, xp.int64) * 100
    (launch,), got = launches(lambda index: xp.take(x, index, axis=1), put(index))
    assert launch.sku == "gather.4.blocked"
    assert_equal(got, a[:, index])


@pytest.mark.usefixtures("small_cache")
def test_a_few_picks_keep_the_plain_order():
    a, x = numbered((50, 301), (0, 1))
    (launch,), got = launches(lambda index: xp.take_along_axis(x, index, 0), put(a[:2] % 50))
    assert launch.sku == "gather.4"
    assert_equal(got, np.take_along_axis(a, a[:2] % 50, 0))


@pytest.mark.parametrize(
    ("view", "copies"),
    [(lambda x: x[1:, :, 1:], 0), (lambda x: x[::-1, :, ::-2], 0), (lambda x: x[:, :3].mT, 0), (lambda x: x.mT, 1)],
    ids=["sliced", "reversed", "short", "transposed"],
)
def test_a_mask_reads_a_view_where_it_lies(view, copies):
    a, x = numbered((5, 30, 71), (0, 1, 2), xp.float32)
    mask = noise(view(a).shape, xp.bool)
    launched, got = launches(view(x).__getitem__, put(mask))
    assert sum(not launch.sku.startswith("compact") for launch in launched) == copies
    assert_equal(got, view(a)[mask])
    wanted = np.zeros_like(a)
    view(wanted)[mask] = 2 * view(a)[mask]
    assert_equal(xp.grad(lambda x: xp.sum(view(x)[put(mask)] ** 2))(x), wanted)
