"""The kernels of pooling against its composites."""

import gc

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends.cuda.runtime import kernel
from tests.gradients import check_against_cpu
from tests.images import channels_last, cropped_channels_last, is_channels_last, misaligned, strided
from tests.support import assert_close, assert_equal, launches, noise, put

from .test_pool import layer, ties

#: The layer, its arguments, the input's shape, dtype and layout, and how the names of the kernels start and end.
CASES = [
    ("max_pool2d", (3, 2, 1), (2, 3, 19, 24), xp.float32, put, "tiles rows.w4"),
    ("max_pool2d", (3, 2, 1), (2, 16, 9, 10), xp.bfloat16, channels_last, "tiles channels.w8"),
    ("max_pool2d", (3, 2, 0, 1, True), (1, 2, 12, 16), xp.float16, misaligned, "tiles rows.w8"),
    ("max_pool2d", ((2, 5), (2, 1), (1, 2)), (2, 6, 7, 9), xp.float16, cropped_channels_last, "tiles channels.w2"),
    ("max_pool1d", (4, 3, 2, 1, True), (3, 3, 17), xp.float64, strided, "tiles rows.w1"),
    ("max_pool3d", ((7, 2, 3), 2, (3, 0, 1)), (2, 3, 7, 4, 5), xp.float32, channels_last, "tiles channels.w1"),
    ("max_pool2d", ((6, 3), (2, 1), (3, 1), (1, 2)), (2, 4, 9, 8), xp.bfloat16, channels_last, "loops w4"),
    ("max_pool2d", (17, 2, 5), (1, 2, 12, 19), xp.float32, put, "loops w1"),
    ("adaptive_max_pool3d", ((3, 2, 7),), (2, 2, 5, 4, 5), xp.float64, channels_last, "loops w2"),
    ("avg_pool2d", (3, 1, 1, False, False), (2, 3, 9, 8), xp.float32, put, "tiles rows.w4"),
    ("avg_pool3d", (3, 2, 1, True), (1, 8, 4, 6, 7), xp.bfloat16, channels_last, "tiles channels"),
    ("avg_pool2d", (2, None, 0, False, True, -3), (2, 2, 5, 6), xp.float64, put, "tiles rows.w2"),
    ("avg_pool3d", (2, 3, 1, True, False), (1, 4, 5, 6, 8), xp.float16, channels_last, "loops w4"),
]


def compared(name, arguments, a, place=put):
    """Checks the values, any indices and the gradient against the CPU's, and gives the kernels of the last two."""
    function, maximum = getattr(xp.nn, name), "max" in name

    def with_indices(x):
        y, *rest = function(x, *arguments, return_indices=True) if maximum else [function(x, *arguments)]
        return y, rest

    def results(x):
        y, pullback, rest = xp.vjp(with_indices, x, has_aux=True)
        return y, *pullback(xp.asarray(noise(y.shape, y.dtype, 9), device=y.device)), *rest, function(x, *arguments)

    x = place(a)
    ran, ours = launches(results, x)
    for got, wanted in zip(ours, results(x.to_device("cpu")), strict=True):
        assert_close(got, wanted, 1 if a.itemsize == 2 else 8, 1, wanted.dtype)
        assert place not in (channels_last, cropped_channels_last) or is_channels_last(got)
    return [one.sku for one in ran if one.sku.startswith("pool")][:2]


@pytest.mark.parametrize(("name", "arguments", "shape", "dtype", "place", "plan"), CASES)
def test_against_the_composite(gpu, name, arguments, shape, dtype, place, plan):
    a, (algorithm, variant) = noise(shape, dtype), plan.split()
    if "max" in name:
        a[:, :-1] = ties(shape, dtype)[:, :-1]
    forward, backward = compared(name, arguments, a, place)
    assert forward.startswith(f"pool_{algorithm}")
    assert variant in forward
    assert backward.startswith(f"pool_{algorithm}")


def test_wide_offsets(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    assert compared("avg_pool2d", (3, 2, 1), noise((1, 2, 5, 6)))


def test_which_windows_take_which_algorithm(gpu):
    def plan(length, *arguments):
        return xp.plans.select(xp.nn.max_pool1d, xp.empty((1, 2, length)), *arguments).sku.split(".")[0]

    assert [plan(600, 5), plan(600, 6), plan(600, 2, 3), plan(600, 257, 9)] == ["pool_tiles", *["pool_loops"] * 3]
    assert [plan(600, 256), plan(600, 257), plan(9, 9)] == ["pool_loops", "reduce", "reduce"]
    with xp.plans.prefer(algorithm="pool_loops"):
        assert [plan(600, 2), plan(600, 257)] == ["pool_loops"] * 2
    with xp.plans.prefer(algorithm="pool_tiles"), pytest.raises(ValueError, match="windows of up to 5"):
        plan(600, 6)


def test_the_last_tap_that_a_byte_can_number(gpu):
    a = np.arange(520, dtype=np.float32).reshape(1, 1, -1)
    assert compared("max_pool1d", (256,), a)
    assert compared("max_pool1d", (257, 9), a)
    assert not compared("max_pool1d", (257,), a)


def test_the_composite_runs_on_the_gpu(gpu):
    with xp.plans.prefer(backend="composite"):
        assert not compared("max_pool2d", (3, 2, 1), ties((1, 2, 5, 6), xp.float32), channels_last)
        assert not compared("avg_pool1d", (3, 2, 1, True, False), noise((1, 2, 6)))


def test_a_gradient_keeps_one_byte_for_each_output(gpu):
    x = put(noise((2, 8, 64, 64)))
    gc.collect()
    before = xp.memory_info().in_use
    y, pullback = xp.vjp(lambda x: xp.nn.max_pool2d(x + 1, 3, 2, 1), x)
    assert xp.memory_info().in_use - before == y.nbytes + y.size
    with xp.plans.prefer(deterministic=True):
        ran, (gradient,) = launches(pullback, y)
    assert len(ran) == 1
    assert_close(xp.sum(gradient), xp.sum(y), 64)


def test_averages_of_constants_and_infinities_are_exact(gpu):
    a = np.float32([100, 0.5, np.inf])[:, None, None] * np.ones((3, 9, 8), np.float32)
    assert_equal(xp.nn.avg_pool2d(put(a), 3, 1, 1, count_include_pad=False), a)


@pytest.mark.parametrize("call", [layer("max_pool1d", 3, 2, 1), layer("avg_pool1d", 3, 2, 1)], ids=["max", "avg"])
def test_a_cotangent_can_be_differentiated(gpu, call):
    a = noise((1, 2, 7), xp.float64)

    def pulled(g):
        return xp.vjp(lambda x: call(xp.nn, x), put(a))[1](g)[0]

    check_against_cpu(pulled, noise((1, 2, 4), xp.float64))
