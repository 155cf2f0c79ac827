"""Every algorithm on more than 2^31 and 2^32 elements, which only hardware can run.

Run them with `-m huge`, in one process. BARACUDA_TEST_HUGE=16 puts 2^16 for 2^32, on the emulated GPU.
"""

import os

import numpy as np
import pytest

import baracuda_array as xp
from tests.samples import collect, on_the_cpu, results_of, tiled, tolerance
from tests.support import assert_equal, put, widen

BITS = int(os.environ.get("BARACUDA_TEST_HUGE", 32))
SIZE, SIDE = 2**BITS, 2 ** (BITS // 2)
CALLS = collect("SAMPLES")
ALL = CALLS | collect("LONG_SAMPLES")

pytestmark = [pytest.mark.huge, pytest.mark.usefixtures("real_gpu" if BITS == 32 else "emulated")]


@pytest.fixture(scope="module", autouse=True)
def _memory_goes_back():
    yield
    xp.free_cached_memory()


def assert_repeats(result, wanted, periods):
    """Compares every period on the device, and the last on the host as well."""
    table, bound = xp.reshape(result, (periods, wanted.size)), tolerance(result.dtype, wanted)
    np.testing.assert_allclose(widen(table[-1]), wanted.ravel(), 0, bound, equal_nan=False)
    # Equal samples may be summed in different orders.
    close = abs(table - table[-1]) <= bound if bound else table == table[-1]
    assert int(xp.count_nonzero(close)) == result.size


@pytest.mark.parametrize(
    ("name", "elements"),
    [(name, n) for name, call in ALL.items() for n in (SIZE // 2, SIZE) if n == SIZE // 2 or n <= call.most],
)
def test_every_algorithm(name, elements):
    call = ALL[name]
    operands, periods = tiled(call, elements)
    results, ran = results_of(call, operands)
    del operands
    assert set(call.algorithms.split()) <= set(ran) or BITS < 32
    for result, wanted in zip(results, on_the_cpu(call, (*call.samples, *call.shared)), strict=True):
        if result.size == wanted.size:
            total = wanted * periods
            np.testing.assert_allclose(widen(result), total, 0, tolerance(result.dtype, total), equal_nan=False)
        else:
            assert_repeats(result, wanted, periods)


def test_positions_at_the_far_end():
    n = SIZE + 9
    x = xp.zeros(n, dtype=xp.int8)
    x[n - 2] = 5
    assert int(xp.argmax(x)) == n - 2
    assert int(xp.sum(x + 1)) == n + 5
    assert int(xp.count_nonzero(x == 0)) == n - 1
    assert_equal(x[7 :: SIZE // 2] + 1, [1, 1, 6])
    matrix = xp.reshape(x[9:], (SIDE, SIDE))
    assert int(xp.argmax(xp.sum(matrix, axis=0))) == SIDE - 2
    transposed = xp.reshape(matrix.T, (-1,))
    xp.evaluate(transposed)
    assert int(xp.argmax(transposed)) == SIZE - SIDE - 1


@pytest.mark.parametrize("n", [SIZE // 2 + 9, SIZE + 9])
def test_indices_at_the_far_end(n):
    x = xp.zeros(n, dtype=xp.int8)
    x[put([n - 2, -1])] = 5
    assert_equal(xp.nonzero(x)[0], [n - 2, n - 1])
    assert_equal(xp.take(x, put([n - 2, 0, -1])), [5, 0, 5])
    assert_equal(xp.searchsorted(x, put([0, 5, 6], xp.int8)), [0, n - 2, n])


def test_positions_of_a_long_sort():
    n = SIZE // 2 + 9
    x = xp.zeros(n, dtype=xp.int8)
    x[3], x[n - 2] = 1, -1
    order = xp.argsort(x)
    assert_equal(order[:5], [n - 2, 0, 1, 2, 4])
    assert_equal(order[-3:], [n - 3, n - 1, 3])


def test_random_numbers_do_not_repeat():
    x = xp.random.default_rng(0).integers(0, 256, SIZE + 64, dtype=xp.uint8)
    xp.evaluate(x)
    starts = [np.asarray(x[start : start + 64]).tobytes() for start in (0, SIZE // 2, SIZE)]
    assert len(set(starts)) == 3 and min(len(set(start)) for start in starts) > 32


def test_an_axis_of_more_than_65535_tiles():
    a = np.arange(2 * (SIDE * 64 + 1), dtype=np.int32).reshape(-1, 2)
    assert_equal(xp.reshape(put(a).T, (-1,)), a.T.ravel())


def test_a_leading_dimension_beyond_32_bits():
    whole = xp.empty((2, SIZE // 2 + 8), dtype=xp.float16)
    whole[:, :2] = put([[1, 2], [3, 4]], xp.float16)
    assert_equal(whole[:, :2] @ whole[:, :2], [[7, 10], [15, 22]])


def test_copies_to_and_from_the_host():
    host = np.zeros(SIZE + 9, np.uint8)
    host[[1, SIZE // 2 + 2, SIZE + 3]] = 1, 2, 3
    x = xp.asarray(host)
    assert_equal(xp.nonzero(x)[0], [1, SIZE // 2 + 2, SIZE + 3])
    assert np.asarray(x)[[1, SIZE // 2 + 2, SIZE + 3, -1]].tolist() == [1, 2, 3, 0]
