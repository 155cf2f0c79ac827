"""Reductions along both axes of one matrix: a single pass where it is large, and never a kernel that goes both ways."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.support import assert_equal, launches, noise, put

pytestmark = pytest.mark.usefixtures("gpu")


def matrix(columns, dtype):
    """Small integers, whose sums are exact, in enough rows to fill the device with tiles."""
    rows = 300 * put(0)._layout.backend.driver.multiprocessors + 3
    return noise((rows, columns), xp.int8).astype(dtype)


def products(ns, a, x, y):
    return y + ns.sum(a * x, axis=1), x - ns.sum(y[:, None] * a, axis=0)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("columns", "dtype"), [(256, xp.float64), (701, xp.float64), (1000, xp.float32), (510, xp.complex128)], ids=str
)
def test_both_products_read_the_matrix_once(columns, dtype, transposed):
    a = matrix(columns, dtype)
    ours, a = (put(a).T, a.T) if transposed else (put(a), a)
    x, y = (noise(n, xp.int8).astype(dtype) for n in a.shape[::-1])
    ran, got = launches(products, xp, ours, put(x), put(y))
    assert ran[0].sku.startswith("reduce.crossed") and sum(launch.bytes_read for launch in ran) < 1.1 * a.nbytes
    for result, wanted in zip(got, products(np, a, x, y), strict=True):
        assert_equal(result, wanted)


PAIRS = {
    "unlike ops": (lambda ns, a: (ns.max(a, axis=0), ns.sum(a * 2, axis=1)), True),
    "several": (lambda ns, a: (ns.min(a, axis=1), ns.any(a > 8, axis=1), ns.all(a > -9, axis=0)), True),
    "reversed": (lambda ns, a: (ns.sum(a[::-1], axis=1), ns.sum(a[::-1], axis=0)), True),
    "halves": (lambda ns, a: (ns.max(a.astype(ns.float16), axis=0), ns.min(a.astype(ns.float16), axis=1)), True),
    "positions": (lambda ns, a: (ns.argmax(a, axis=1), ns.sum(a, axis=0)), False),
    "dependent": (lambda ns, a: (ns.max(a - ns.max(a, axis=0), axis=1),), False),
    "with a map": (lambda ns, a: (a - ns.max(a, axis=1, keepdims=True), ns.sum(a, axis=0)), False),
}


@pytest.mark.parametrize("name", PAIRS)
def test_other_pairs(name):
    a, (function, crosses) = matrix(1024, xp.float32), PAIRS[name]
    ran, got = launches(function, xp, put(a))
    assert any("crossed" in launch.sku for launch in ran) == crosses
    for result, wanted in zip(got, function(np, a), strict=True):
        assert_equal(result, wanted)


@pytest.mark.parametrize("options", [{}, {"max_workspace_bytes": 0}])
def test_a_square_matrix_is_never_read_both_ways_by_one_reduction(options):
    a, x = noise((600, 600) if options else (300, 300), xp.int32), noise(600 if options else 300, xp.int32)
    with xp.plans.prefer(**options):
        ran, got = launches(lambda a, x: products(xp, a, x, x), put(a), put(x))
    assert [launch.sku.split(".")[1] for launch in ran] == ["rows", "columns"]
    assert_equal(got[1], products(np, a, x, x)[1])
