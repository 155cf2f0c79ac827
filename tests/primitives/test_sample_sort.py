"""The sample sort, on the distributions of keys that take each of its paths."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._primitives.sort.cuda import sample_sort
from tests import samples
from tests.primitives.test_sort import awkward, bits, check
from tests.support import LIGHT, assert_equal, launches, put

pytestmark = pytest.mark.usefixtures("compiled")


def distributions(length):
    """Rows of float64."""
    rng, ramp = np.random.default_rng(0), np.arange(float(length))
    normal = rng.standard_normal(length)
    return {
        "normal": normal,
        "awkward": awkward((length,), xp.float64),
        "ascending": ramp,
        "constant": ramp * 0 + 3,
        "rounded": np.round(normal, 1),
        "neighbours": 1 + rng.integers(0, 3000, length) * 2.0**-52,
        "clusters": rng.integers(0, length // 500, length) + normal * 1e-12,
        "periodic": ramp % 64 + normal * 1e-3,
    }


@pytest.fixture
def by_samples(monkeypatch):
    """Sorts of any size take the sample sort. Returns a function that changes one of its constants."""

    def change(name, value):
        monkeypatch.setattr(sample_sort, name, value)
        xp.plans.clear()

    with xp.plans.prefer(algorithm="sample_sort"):
        yield change
    xp.plans.clear()


def test_large_sorts_of_wide_keys_take_it(gpu):
    length = 8192 * put(0)._layout.backend.driver.multiprocessors
    for dtype, algorithm in ((xp.float64, "sample"), (xp.int64, "sample"), (xp.int16, "radix")):
        assert xp.plans.select(xp.sort, xp.empty(length, dtype=dtype)).sku.startswith(f"sort.{algorithm}")


def test_distributions(gpu, by_samples):
    check(np.stack(list(distributions(4200).values())))


@pytest.mark.parametrize("length", [1, 2, 33, 4096])
def test_short_rows(length, gpu, by_samples):
    check(awkward((2, length), xp.float64))


def test_two_levels(gpu, by_samples):
    by_samples("FILL", 0.005)
    a = awkward((5300,), xp.float64)
    (launch,), order = launches(xp.argsort, put(a))
    assert launch.sku == "sort.sample.2"
    assert_equal(order, np.argsort(a, stable=True))
    np.testing.assert_array_equal(bits(xp.sort(put(a))), bits(a)[np.asarray(order)])


def test_buckets_that_do_not_fit_on_chip(gpu, by_samples):
    by_samples("FILL", 2)
    check(awkward((1, 4500), xp.float64))


@pytest.mark.parametrize("mask", [0, 0xFF00, 0x7F00_0000_0000_00FF, 0x01_0103, -1], ids=hex)
def test_integers_that_differ_in_few_bytes_or_in_many(mask, gpu, by_samples):
    a = (awkward((2, 4200), xp.int64) & mask) ^ np.array([[0], [-7]])
    check(a, functions=[xp.argsort])


@pytest.mark.parametrize("dtype", [xp.float32, xp.int32, xp.uint32, xp.int64, xp.uint64], ids=str)
def test_other_dtypes(dtype, real_gpu, by_samples):
    check(awkward((3, 30_001 if LIGHT else 600_001), dtype))


@pytest.mark.parametrize(("fill", "levels"), [(0.44, 2), (0.003, 3)])
def test_long_rows(fill, levels, real_gpu, by_samples):
    by_samples("FILL", fill)
    rows = list(distributions(500_001).values())
    a = np.stack(rows[1:2] if LIGHT else rows)
    assert launches(xp.sort, put(a))[0][0].sku == f"sort.sample.{levels}"
    check(a)


SAMPLES = {
    "sample_sort": samples.Call("sample_sort", xp.sort, (samples.period(4100, dtype=xp.float64),), most=samples.HALF)
}
