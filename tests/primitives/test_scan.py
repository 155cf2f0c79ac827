"""Running sums and products, and differences, against NumPy."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import kernel
from tests import samples
from tests.support import DTYPES, LIGHT, assert_close, assert_equal, assert_identical, launches, noise, put, widen


def whole(shape, dtype=xp.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return noise(shape, xp.int8).astype(dtype)


def check(data, view=lambda a: a, **options):
    got = xp.cumulative_sum(view(put(data)), **options)
    assert_equal(got, np.cumulative_sum(view(data), **options))


def sku(shape, axis):
    return xp.plans.select(xp.cumulative_sum, xp.empty(shape, dtype=xp.float32), axis=axis).sku


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype, device):
    data = whole((3, 600), dtype)
    result = dtype if dtype.kind not in "biu" else np.cumulative_sum(data[0]).dtype
    assert_equal(xp.cumulative_sum(put(data), axis=1), np.cumulative_sum(widen(data), axis=1).astype(result))


@pytest.mark.parametrize("dtype", [xp.int32, xp.bfloat16, xp.float64, xp.complex64], ids=str)
def test_products(dtype, device):
    data = np.random.default_rng(0).choice([1, -1, 1j] if dtype.kind == "c" else [1, -1], (3001, 4)).astype(dtype)
    data[::300] *= 2
    wanted = np.cumulative_prod(widen(data), axis=0, include_initial=True)
    got = xp.cumulative_prod(put(data), axis=0, include_initial=True)
    assert_equal(got, wanted, xp.int64 if dtype.kind == "i" else dtype)


def test_a_long_product_wraps(device):
    data = noise(40_001, xp.int64) | 1
    assert_equal(xp.cumulative_prod(put(data)), np.cumulative_prod(data))


@pytest.mark.parametrize("initial", [False, True])
def test_rows(initial, device):
    for length in (1, 2, 3, 4, 8, 9, 16, 20, 64, 255, 256, 257, 512, 516, 2048, 2049, 4096, 4100, 9000):
        check(whole((5, length)), axis=1, include_initial=initial)
    check(whole((70_000, 4)), axis=-1, include_initial=initial)


@pytest.mark.parametrize("initial", [False, True])
def test_columns_and_middle_axes(initial, device):
    shapes = [(1, length, 36) for length in (1, 2, 8, 9, 33, 64, 65, 256, 257, 700)]
    shapes += [(3, 70, inner) for inner in (2, 3, 4, 8, 31, 132)] + [(1, 300, 1024), (70_000, 2, 2), (1, 3, 70_000)]
    for shape in shapes:
        check(whole(shape), axis=1, include_initial=initial)


@pytest.mark.parametrize("initial", [False, True])
def test_long_axes(initial, device):
    for shape in (7 * 4096, 7 * 4096 + 1, 8 * 4096, 600_003, (7 * 256, 32), (7 * 256 + 1, 32), (40_000, 3)):
        check(whole(shape), axis=0, include_initial=initial)


def test_split_lines_in_several_blocks(emulated, cold, monkeypatch):
    monkeypatch.setattr(xp.empty(1)._layout.backend.driver, "multiprocessors", 132)
    for shape in ((3, 30_001, 1), (2, 2000, 36), (3, 4000, 3)):
        assert sku(shape, 1).endswith(".split")
        check(whole(shape), axis=1)
    check(whole(2049 * 2048 + 1), include_initial=True)


def test_tiles_look_back_on_every_level(gpu):
    assert sku((3, 300_000), 1).endswith(".look_back")
    check(whole((3, 300_000)), axis=1)
    check(whole(1025 * 2048 + 1, xp.complex128), include_initial=True)


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex128], ids=str)
def test_long_sums_repeat_whatever_the_timing(dtype, real_gpu):
    x = put(noise(100_001 if LIGHT else 20_000_001, dtype))
    first = xp.cumulative_sum(x)
    assert all(xp.all(xp.cumulative_sum(x) == first) for _ in range(10))


@pytest.mark.parametrize("shape", [(1 << 26,), (8192, 8192), (40, 300_000), (200, 300, 400)], ids=str)
def test_sizes_that_fill_a_gpu(shape, real_gpu):
    for axis in range(len(shape)):
        check(whole(shape), axis=axis)


def test_64_bit_offsets_at_small_sizes(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    for shape in (40_001, (3000, 32)):
        data = whole(shape)
        found, got = launches(lambda x: xp.cumulative_sum(x, axis=0), put(data))
        assert_equal(got, np.cumulative_sum(data, axis=0))
        assert "typedef i64 index_t" in found[0].source


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a.mT,
        lambda a: a[::-1, ::-1, ::-1],
        lambda a: a[:, :, 1:9],
        lambda a: a[:, :, 4:],
        lambda a: a[::2, 1:, ::3],
        lambda a: a[:, :1],
        lambda a: a[:, :, :1].mT,
        lambda a: a.__array_namespace__().broadcast_to(a[:, :1], (6, 5, 12)),
        lambda a: a.__array_namespace__().broadcast_to(a[:, :, :1], (6, 8, 4)),
        lambda a: a[:, :0],
    ],
)
def test_views(view, device):
    for axis in range(3):
        for initial in (False, True):
            check(whole((6, 8, 12)), view, axis=axis, include_initial=initial)


def test_dtype_converts_the_elements_first(device):
    check(noise(300) * 9, dtype=xp.int8)
    check(np.array([0, 0, 2, -2]), dtype=xp.bool)
    data = np.full(40_000, 1 + 2**-12, np.float32)
    assert_equal(xp.cumulative_sum(put(data), dtype=xp.float16), np.arange(1, 40_001).astype(np.float16))


def test_special_values_and_trivial_shapes(device):
    data = np.array([-0.0, -0.0, 1, np.inf, 1, -np.inf, 1], np.float32)
    with np.errstate(invalid="ignore"):
        wanted = np.cumulative_sum(data, include_initial=True)
    assert_identical(xp.cumulative_sum(put(data), include_initial=True), wanted)
    assert_equal(xp.cumulative_sum(put(np.float32(3))), np.float32([3]))
    assert_equal(xp.cumulative_prod(xp.ones((2, 0)), axis=1, include_initial=True), np.ones((2, 1)))


def test_rounding_is_small_and_repeats(device):
    data = np.abs(noise(300_000))
    first, second = (xp.cumulative_sum(put(data) * 2) for _ in range(2))
    assert_close(first, np.cumulative_sum(widen(data) * 2), ulps=8)
    assert_equal(second, np.asarray(first))


def test_plans(gpu):
    assert sku((8192, 8192), 1) == "scan.rows.x4"
    assert sku((8192, 8192), 0) == "scan.columns.x4"
    assert (sku(7 * 4096, 0), sku(7 * 4096 + 1, 0)) == ("scan.rows.x4", "scan.rows.x4.look_back")
    data = whole(100_000)
    for limit in (0, 15, 16, 50):
        with xp.plans.prefer(algorithm="scan", max_workspace_bytes=limit):
            plan = xp.plans.select(xp.cumulative_sum, put(data))
        assert plan.workspace_size == limit // 16 * 16
        assert_equal(plan.run(put(data)), np.cumulative_sum(data))
    with xp.profile() as profile:
        check(whole(123_456))
    assert not profile.compiles


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_bad_scans(name, device):
    function, x = getattr(xp, name), xp.ones((2, 3), dtype=xp.complex64)
    for error, message, options in [
        (ValueError, r"axis is required.*\(2, 3\)", {}),
        (np.exceptions.AxisError, "axis 2", {"axis": 2}),
        (TypeError, r"axis.*\(0,\)", {"axis": (0,)}),
        (TypeError, "'text' is not a supported dtype", {"axis": 0, "dtype": "text"}),
        (TypeError, "imaginary", {"axis": 0, "dtype": xp.float32}),
        (TypeError, "include_initial.*'no'", {"axis": 0, "include_initial": "no"}),
    ]:
        with pytest.raises(error, match=f"{name}: .*{message}"):
            function(x, **options)


def test_diff(device):
    data, edge = whole((4, 6)), whole((4, 2))
    x = put(data)
    for options in ({}, {"axis": 0, "n": 2}, {"n": 0}, {"n": 6}, {"n": 9}):
        assert_equal(xp.diff(x, **options), np.diff(data, **options))
    wanted = np.diff(data, prepend=edge, append=7)
    assert_equal(xp.diff(x, prepend=put(edge), append=7), wanted)
    assert xp.diff(x, n=0, append=put(edge)) is x
    assert_equal(xp.diff(x > 0), np.diff(data > 0))


def test_bad_diffs(device):
    x = xp.ones((2, 3))
    for error, message, options in [
        (ValueError, "n cannot be negative, got -1", {"n": -1}),
        (TypeError, "n must be an integer, got 1.5", {"n": 1.5}),
        (np.exceptions.AxisError, "axis -3", {"axis": -3}),
        (ValueError, r"prepend.*\(3, 1\)", {"prepend": xp.ones((3, 1))}),
        (ValueError, r"append.*\(2,\)", {"append": xp.ones(2)}),
        (TypeError, "str", {"append": "1"}),
    ]:
        with pytest.raises(error, match=f"diff: .*{message}"):
            xp.diff(x, **options)
    with pytest.raises(ValueError, match=r"diff: .*at least one axis"):
        xp.diff(x[0, 0])


SAMPLES = {"scan": samples.Call("scan", lambda x: xp.cumulative_sum(x, axis=1, dtype=x.dtype), (samples.BYTES,))}
LONG_SAMPLES = {
    "long_scan": samples.Call(
        "scan",
        samples.flat(lambda x: xp.cumulative_sum(x, dtype=x.dtype)),
        (np.concatenate([samples.BYTES, -samples.BYTES], axis=1),),
    )
}
