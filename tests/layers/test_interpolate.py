"""`nn.interpolate` against PyTorch, and its kernel against its composite."""

import itertools

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._layers.interpolate import cuda as resample
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.images import (
    agrees_with_composite,
    channels_last,
    cropped_channels_last,
    is_channels_last,
    misaligned,
    strided,
    with_gradients,
)
from tests.support import FLOATS, assert_close, assert_equal, assert_identical, launches, noise, put

SPACES = {1: (11,), 2: (7, 10), 3: (3, 5, 6)}
PLAIN = [(rank, {"mode": mode}) for mode in ("nearest", "nearest-exact", "area") for rank in SPACES]
SMOOTH = [
    (rank, {"mode": mode, "align_corners": aligned, "antialias": antialias})
    for mode, rank in (("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3))
    for aligned, antialias in itertools.product((False, True), (False, True)[: 1 + (rank == 2)])
]


def resizing(**options):
    return lambda x: xp.nn.interpolate(x, **options)


@pytest.mark.parametrize(("rank", "options"), PLAIN + SMOOTH, ids=str)
def test_every_mode(device, rank, options):
    a = noise((2, 3, *SPACES[rank]), xp.float64)
    for target in (
        {"size": (9, 4, 23)[-rank:]},
        {"size": (2, 17, 3)[-rank:]},
        {"size": (1, 1, 2)[:rank]},
        {"size": SPACES[rank]},
        {"scale_factor": 2},
        {"scale_factor": (0.75, 1.7, 0.43)[-rank:]},
        {"scale_factor": 2.45, "recompute_scale_factor": True},
    ):
        agrees_with_torch(lambda nn, x, target=target: nn.interpolate(x, **target, **options), a, ulps=64)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtypes(device, dtype):
    ulps = 2 if dtype.itemsize == 2 else 32
    agrees_with_torch(lambda nn, x: nn.interpolate(x, (9, 16), mode="bicubic"), noise((2, 3, 6, 8), dtype), ulps=ulps)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_pixels_that_pytorch_does(device, mode):
    for n, m in ((2, 82), (26, 22), (14, 46), (100, 30), (30, 100), (6, 74), (1, 5), (1000, 333)):
        a = np.arange(n, dtype=np.float32).reshape(1, 1, n)
        wanted = torch.nn.functional.interpolate(torch.tensor(a), m, mode=mode).numpy()
        assert_equal(xp.nn.interpolate(put(a), m, mode=mode), wanted)


def test_nearest_copies_any_value_of_any_dtype(device):
    for a in (np.array([-0.0, np.nan, np.inf, 1e-42], np.float32), np.array([2**62 + 1, -3]), np.array([True, False])):
        assert_identical(xp.nn.interpolate(put(a[None, None]), scale_factor=2), np.repeat(a, 2)[None, None])


def test_a_weight_of_zero_hides_nan(device):
    x = put(np.array([[[1, np.nan, 3, 5]]], np.float32))
    assert_equal(xp.nn.interpolate(x, 7, mode="linear", align_corners=True), [[[1, *[np.nan] * 3, 3, 4, 5]]])


def test_results_are_new_and_keep_their_layout(device):
    a = noise((1, 4, 3, 5))
    x = channels_last(a)
    same, (y, gradient) = xp.nn.interpolate(x, (3, 5)), with_gradients(resizing(size=4, mode="bilinear"), [x])
    x[...] = 0
    assert_equal(same, a)
    assert all(map(is_channels_last, (same, y, gradient)))


def test_empty_batches(device):
    y, gradient = with_gradients(resizing(size=4, mode="bilinear"), [xp.zeros((0, 3, 2, 2))])
    assert (y.shape, gradient.shape) == ((0, 3, 4, 4), (0, 3, 2, 2))


def test_second_derivatives(device):
    check_gradients(lambda x: xp.nn.interpolate(x, 5, mode="linear") ** 2, noise((1, 2, 3), xp.float64))


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "exactly one", {}),
        (ValueError, "exactly one", {"size": 2, "scale_factor": 2}),
        (ValueError, "size must be", {"size": (2, 2, 2)}),
        (ValueError, "size must be", {"size": 0}),
        (TypeError, "integer", {"size": 2.0}),
        (ValueError, "scale_factor must be", {"scale_factor": 0.1}),
        (ValueError, "scale_factor must be", {"scale_factor": float("nan")}),
        (ValueError, "scale_factor must be", {"scale_factor": (2,)}),
        (TypeError, "real number", {"scale_factor": "2"}),
        (ValueError, "mode must be", {"size": 2, "mode": "cubic"}),
        (ValueError, "1 spatial axes", {"size": 2, "mode": "linear"}),
        (ValueError, "align_corners is for", {"size": 2, "align_corners": False}),
        (ValueError, "antialias is for", {"size": 2, "mode": "area", "antialias": True}),
        (ValueError, "needs a scale_factor", {"size": 2, "recompute_scale_factor": True}),
    ],
)
def test_bad_arguments(error, words, options):
    with pytest.raises(error, match=f"interpolate: .*{words}"):
        xp.nn.interpolate(xp.zeros((1, 1, 3, 3)), **options)


def test_bad_inputs():
    with pytest.raises(TypeError, match="real floats"):
        xp.nn.interpolate(xp.zeros((1, 1, 3), dtype=xp.int32), 2, mode="linear")
    with pytest.raises(ValueError, match="not empty"):
        xp.nn.interpolate(xp.zeros((1, 1, 0)), 2)


DOUBLING = {"scale_factor": 2, "mode": "bilinear"}
SHRINKING = {"size": (5, 7), "mode": "bicubic", "antialias": True}
MANY = resample.FEW_CHANNELS + 1


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "options", "sku"),
    [
        ((2, 3, 9, 12), xp.float32, put, DOUBLING, "rows.w4"),
        ((2, 3, 9, 13), xp.float32, put, DOUBLING, "rows.scalar"),
        ((2, 3, 9, 12), xp.float32, misaligned, DOUBLING, "rows.scalar"),
        ((2, 3, 9, 12), xp.float32, strided, DOUBLING, "rows.scalar"),
        ((1, 2, 3, 1500), xp.float32, put, DOUBLING, "rows.w4"),
        ((1, 2, 3, 1501), xp.float32, put, {"size": (4, 2003), "mode": "bicubic", "align_corners": True}, "rows"),
        ((1, 2, 40, 1400), xp.float32, put, {**SHRINKING, "size": (5, 333)}, "rows.w4"),
        ((1, 1, 20, 2000), xp.float32, put, {"size": (3, 2), "mode": "area"}, "rows.w4"),
        ((1, 2, 1, 2), xp.float32, put, {"size": (30, 700), "mode": "bilinear", "align_corners": True}, "rows"),
        ((3, 70, 5, 8), xp.bfloat16, put, DOUBLING, "rows.w8"),
        ((2, 3, 11, 401), xp.float32, channels_last, DOUBLING, "rows.scalar"),
        ((2, MANY - 1, 5, 70), xp.float32, channels_last, DOUBLING, "rows.w4"),
        ((2, MANY, 5, 6), xp.float32, channels_last, DOUBLING, "channels.scalar"),
        ((2, 4, 5, 6), xp.float32, cropped_channels_last, DOUBLING, "channels.w4"),
        ((1, 24, 13, 30), xp.float16, channels_last, SHRINKING, "channels.w8"),
        ((1, resample.TILE_COLUMNS + 4, 2, 3), xp.float32, channels_last, DOUBLING, "channels.w4"),
        ((2, 20, 3, 4, 5), xp.float32, channels_last, {"scale_factor": 1.5, "mode": "trilinear"}, "channels.w4"),
        ((2, 3, 5000), xp.float32, put, {"scale_factor": 0.37, "mode": "nearest-exact"}, "rows.w4"),
    ],
)
def test_kernel(gpu, shape, dtype, layout, options, sku):
    ran = agrees_with_composite(resizing(**options), layout(noise(shape, dtype)), ulps=2 if dtype.itemsize == 2 else 16)
    assert ran.count("resample.") == 3
    assert sku in ran


def test_kernel_with_wide_offsets(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    assert "resample" in agrees_with_composite(resizing(**DOUBLING), put(noise((2, 3, 5, 8))))


def test_plans(gpu):
    x = put(noise((2, 3, 9, 12)))
    with xp.plans.prefer(deterministic=True):
        plan = xp.plans.select(xp.nn.interpolate, x, **DOUBLING)
        ran, (y, _) = launches(with_gradients, resizing(**DOUBLING), [x])
    assert plan.precision.deterministic
    assert [one.sku.split(".")[0] for one in ran] == ["resample"] * 2
    assert_equal(plan.run(x), y)
    with xp.plans.prefer(backend="composite"):
        ran, composite = launches(resizing(**DOUBLING), x)
    assert not any("resample" in one.sku for one in ran)
    assert_close(composite, y, scale=4)


def test_a_tile_too_large_for_shared_memory_leaves_the_composite(gpu):
    x = put(noise((1, 1, 8000)))
    assert "resample" not in launches(resizing(size=1, mode="area"), x)[0][0].sku
    assert_close(xp.nn.interpolate(x, 1, mode="area"), np.mean(np.asarray(x), -1, np.float64, keepdims=True), scale=1)
    with xp.plans.prefer(algorithm="resample"), pytest.raises(ValueError, match="shared memory"):
        xp.nn.interpolate(x, 1, mode="area")


SAMPLES = {
    "interpolate": samples.Call(
        "resample", samples.with_gradients(lambda x: nn.interpolate(x, (12, 12), mode="bilinear")), (samples.IMAGES,)
    )
}
