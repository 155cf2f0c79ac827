"""sort, argsort and searchsorted, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._primitives.sort.cuda import radix_sort, sort
from tests import samples
from tests.support import FLOATS, INTEGERS, LIGHT, assert_equal, launches, noise, put

pytestmark = pytest.mark.usefixtures("compiled")

LONG = sort.LONGEST_NETWORK + 1


def bits(a):
    a = np.asarray(a)
    return a.view(f"u{a.itemsize}")


def comparable(a):
    with np.errstate(all="ignore"):
        return a.astype(np.float32) if a.dtype in (xp.float16, xp.bfloat16) else a


def awkward(shape, dtype):
    """Random bit patterns, half of them replaced by the dtype's extremes, zeros and NaN, which therefore tie."""
    rng = np.random.default_rng(1)
    if dtype is xp.bool:
        return noise(shape, dtype)
    a = rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if dtype in FLOATS:
        special = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.0]
    else:
        special = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    chosen = rng.random(shape) < 0.5
    a[chosen] = np.array(special, dtype)[rng.integers(0, len(special), chosen.sum())]
    return a


def stable_order(a, axis, descending):
    ranks = np.unique(comparable(a), return_inverse=True)[1].reshape(a.shape)
    return np.argsort(-ranks if descending else ranks, axis=axis, stable=True)


def check(a, x=None, axis=-1, functions=(xp.sort, xp.argsort)):
    x = put(a) if x is None else x
    for descending in (False, True):
        order = stable_order(a, axis, descending)
        for function in functions:
            result = function(x, axis=axis, descending=descending)
            if function is xp.argsort:
                assert_equal(result, order)
            else:
                assert (result.dtype, result.shape) == (a.dtype, a.shape)
                np.testing.assert_array_equal(bits(result), np.take_along_axis(bits(a), order, axis))
    np.testing.assert_array_equal(bits(x), bits(a))


@pytest.mark.parametrize("dtype", [xp.bool, *INTEGERS, *FLOATS], ids=str)
def test_every_dtype(device, dtype):
    check(awkward((5, 300), dtype), functions=[xp.sort])


@pytest.mark.parametrize("dtype", [xp.bool, xp.bfloat16, xp.int64], ids=str)
def test_positions_for_each_size_of_element(device, dtype):
    check(awkward((5, 300), dtype), functions=[xp.argsort])


@pytest.mark.parametrize("dtype", [xp.int8, xp.float16, xp.float64], ids=str)
def test_long_rows_for_each_number_of_passes(device, dtype):
    with xp.plans.prefer(algorithm="radix_sort"):
        check(awkward((2, LONG), dtype))


@pytest.mark.parametrize("length", [1, 2, 8, 9, 64, 65, 256, 257, 1024, 1025, 2049, 4096, 4097, 8192, 8193])
def test_lengths(device, length):
    check(awkward((3, length), xp.float32))
    check(noise((3, length)), functions=[xp.sort])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_with_one_negative_zero_among_many_rows(device, dtype):
    a = noise((70, 40), dtype)
    a[:, :3] = 0.0, np.inf, -np.inf
    a[33, 20] = -0.0
    check(a, functions=[xp.sort])


def test_more_rows_than_a_grid_axis_takes(device):
    check(awkward((65_540, 3), xp.float32))


@pytest.mark.parametrize("shape", [(33, LONG), (17, 3 * LONG)])
def test_segments_of_several_tiles(device, shape, cold, monkeypatch):
    monkeypatch.setattr(radix_sort, "SEGMENTS_PER_MULTIPROCESSOR", 0)
    check(awkward(shape, xp.int8))


def test_more_segments_than_a_warp_sums_at_once(gpu):
    a = awkward((257 * radix_sort.DIGITS * radix_sort.RADIX_ITEMS + 5,), xp.int8)
    assert_equal(xp.sort(put(a)), np.sort(a))


def test_ordered_and_constant_rows(device):
    ramp = np.arange(2 * LONG, dtype=np.float32)
    check(np.stack([ramp, ramp[::-1], ramp * 0]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_axes_and_strides(device, axis):
    a = awkward((6, 10, 12), xp.float32)
    x = put(a)
    check(a, x, axis)
    check(a[1:, ::-2].mT, x[1:, ::-2].mT, axis)
    check(a[2:], x[2:], axis)
    check(np.broadcast_to(a[0, 0], (3, 4, 12)), xp.broadcast_to(x[0, 0], (3, 4, 12)), axis)


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16], ids=str)
def test_half_precision_nan_keeps_its_bits_along_a_strided_axis(device, dtype):
    check(awkward((300, 5), dtype), axis=0, functions=[xp.sort])


def test_the_result_is_a_new_array_in_its_operands_order_of_axes(device):
    a = noise((6, 10))
    x = put(a)
    result = xp.sort(x, axis=0, stable=False)
    x[...] = 0
    assert_equal(xp.reshape(result, (-1,), copy=False), np.sort(a, axis=0).ravel())
    assert_equal(xp.sort(-put(a)), np.sort(-a))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty(device, shape):
    check(noise(shape))
    check(noise(shape), axis=0)


@pytest.mark.parametrize("function", [xp.sort, xp.argsort])
def test_bad_sorts(device, function):
    x, name = put(noise((2, 3))), function.__name__
    with pytest.raises(TypeError, match=f"^{name}: .*complex64"):
        function(xp.astype(x, xp.complex64))
    with pytest.raises(np.exceptions.AxisError, match=f"^{name}: axis 2"):
        function(x, axis=2)
    with pytest.raises(np.exceptions.AxisError, match=f"^{name}: axis -1"):
        function(x[0, 0])
    for keyword, value in (("axis", 1.0), ("descending", "yes"), ("stable", 2)):
        with pytest.raises(TypeError, match=f"^{name}: {keyword} .*{value}"):
            function(x, **{keyword: value})


def test_plans(gpu):
    short, long = put(noise((2, LONG - 1))), put(noise((2, LONG)))
    assert xp.plans.select(xp.sort, short).sku == "sort.bitonic.512"
    plan = xp.plans.select(xp.argsort, long)
    assert plan.sku == "sort.radix"
    assert_equal(plan.run(long), np.argsort(np.asarray(long), stable=True))
    with xp.plans.prefer(algorithm="radix_sort"):
        assert xp.plans.select(xp.sort, short).sku == "sort.radix"
        check(awkward((3, 7), xp.float32))
    with xp.plans.prefer(algorithm="bitonic_sort"), pytest.raises(ValueError, match=f"sort: .*{LONG} elements"):
        xp.sort(long)
    with xp.plans.prefer(max_workspace_bytes=64), pytest.raises(ValueError, match="max_workspace_bytes is 64"):
        xp.sort(long)


def test_64_bit_indices_at_small_sizes(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    for length in (100, LONG):
        a = awkward((2, length), xp.float32)
        (launch,), order = launches(xp.argsort, put(a))
        assert "typedef i64 index_t" in launch.source
        assert_equal(order, np.argsort(a, stable=True))
    row = np.sort(a[0])
    (launch,), places = launches(xp.searchsorted, put(row), put(a))
    assert "typedef i64 index_t" in launch.source
    assert_equal(places, np.searchsorted(row, a))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.uint64, xp.bfloat16, xp.float32, xp.float64], ids=str)
def test_searchsorted(device, dtype, side):
    values = awkward((3, 100), dtype)
    row = values[0][stable_order(values[0], 0, False)]
    wanted = np.searchsorted(comparable(row), comparable(values), side)
    assert_equal(xp.searchsorted(put(row), put(values), side=side), wanted)


def test_searchsorted_views_and_sorters(device):
    a = awkward((4, 50), xp.float32)
    x, order = put(a), np.argsort(a[0, ::-2])
    wanted = np.searchsorted(a[0, ::-2], a, sorter=order)
    assert_equal(xp.searchsorted(x[0, ::-2], x.T, sorter=put(order[::-1])[::-1]), wanted.T)
    assert_equal(xp.searchsorted(x[0, ::-2], x[:, ::3], sorter=order.astype(np.uint8)), wanted[:, ::3])


def test_searchsorted_promotes(device):
    x = put([-3, 1, 1, 127], xp.int8)
    for value, place in ((1, 1), (True, 1), (1.5, 3), (128, 4), (10**30, 4), (-129, 0), (np.nan, 4)):
        assert_equal(xp.searchsorted(x, value), place, xp.int64)
    assert_equal(xp.searchsorted(x, put([0.5, 300.0])), [1, 4])
    tenths = put([0.1, 0.2], xp.float32)
    assert_equal(xp.searchsorted(tenths, 0.1, side="right"), 1)
    assert_equal(xp.searchsorted(tenths, np.float64(0.1), side="right"), 0)


def test_searchsorted_empty(device):
    x = put(noise((2, 3)))
    assert_equal(xp.searchsorted(x[0, :0], x, sorter=xp.arange(0)), np.zeros((2, 3), np.int64))
    assert_equal(xp.searchsorted(x[0], x[:0]), np.zeros((0, 3), np.int64))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x1": [[1.0, 2.0]]}, ValueError, r"\(1, 2\)"),
        ({"x1": [1j, 2j]}, TypeError, "complex128"),
        ({"x2": 1j}, TypeError, "complex128"),
        ({"x2": "1"}, TypeError, "str"),
        ({"side": "middle"}, ValueError, "middle"),
        ({"side": None}, TypeError, "None"),
        ({"sorter": [0.0, 1.0]}, TypeError, "float64"),
        ({"sorter": [[0, 1]]}, TypeError, r"\(1, 2\)"),
        ({"sorter": [0, 1, 2]}, ValueError, r"\(3,\)"),
        ({"sorter": [0, 2]}, ValueError, "index 2 "),
        ({"sorter": [-1, 1]}, ValueError, "index -1 "),
        ({"sorter": [0, 2**40]}, ValueError, f"index {2**40} "),
    ],
)
def test_bad_searches(device, change, error, message):
    arguments = {"x1": [1.0, 2.0], "x2": 1.5} | change
    with pytest.raises(error, match=f"^searchsorted: .*{message}"):
        xp.searchsorted(put(arguments.pop("x1")), arguments.pop("x2"), **arguments)


@pytest.mark.parametrize(("dtype", "length"), [(xp.uint8, 512), (xp.float16, 1024)], ids=str)
def test_many_rows_of_narrow_keys_go_by_their_digits(dtype, length, gpu, compiled):
    rows = 4 * put(0)._layout.backend.driver.multiprocessors
    for extra, algorithm in ((0, "bitonic"), (1, "radix")):
        a = awkward((rows, length + extra), dtype)
        (launch,), order = launches(xp.argsort, put(a))
        assert launch.sku.startswith(f"sort.{algorithm}")
        assert_equal(order, np.argsort(a, stable=True))


@pytest.mark.skipif(LIGHT, reason="nine million elements take racecheck too long")
def test_more_segments_than_a_block_adds_up_at_once(real_gpu):
    a = awkward((1, 9_000_001), xp.float64)
    with xp.plans.prefer(algorithm="radix_sort"):
        assert_equal(xp.sort(put(a)), np.sort(a))


@pytest.mark.parametrize("varying", [(), (0,), (3,), (1, 7), (0, 2, 5), range(8)], ids=str)
def test_passes_are_skipped_for_the_bytes_in_which_all_keys_agree(varying, gpu, compiled):
    length = 2048 * put(0)._layout.backend.driver.multiprocessors + 4097
    digits = np.full((2, length, 8), 7, np.uint8)
    digits[1, :, 6] = 9
    for byte in varying:
        digits[0][:, byte] = np.random.default_rng(byte).integers(0, 256, length)
    digits[1, -1, 4] += len(varying) == 2
    a = digits.view(np.int64)[..., 0]
    with xp.plans.prefer(algorithm="radix_sort"):
        (launch,), got = launches(xp.sort, put(a))
        order = xp.argsort(put(a), descending=True)
    assert "#define SKIPS 1" in launch.source
    assert_equal(got, np.sort(a))
    assert_equal(order, np.argsort(~a, stable=True))


def test_the_cpu_sorts_a_long_float16_array_of_few_values():
    """With AVX-512, NumPy's unstable sort leaves this one out of order."""
    rng = np.random.default_rng(0)
    a = np.concatenate(
        [-rng.integers(-8, 9, 150_000).astype(np.float16), rng.integers(-26, 27, 150_000).astype(np.float16)]
    )
    x = xp.asarray(a, device="cpu")
    assert_equal(xp.sort(x, stable=False), np.sort(comparable(a)).astype(np.float16))
    assert_equal(xp.unique_values(x), np.arange(-26, 27).astype(np.float16))


def sorted_by_turns(x):
    """A sort puts all the repeats of an element together."""
    return xp.reshape(xp.sort(xp.reshape(x, (-1,))), (-1, len(x) // samples.PERIOD)).T


SAMPLES = {
    "short_sort": samples.Call("bitonic_sort", xp.sort, (samples.BYTES,), preferences={"interpret": False}),
    "sort": samples.Call("radix_sort", xp.sort, (samples.period(4100, dtype=xp.int8),)),
    "searchsorted": samples.Call(
        "binary_search", lambda x, row: xp.searchsorted(xp.sort(row), x), (samples.BYTES,), (samples.BYTES[0, 0],)
    ),
}
LONG_SAMPLES = {"long_sort": samples.Call("radix_sort", sorted_by_turns, (samples.BYTES,))}
