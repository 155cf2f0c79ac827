"""`nn.grid_sample` and `nn.affine_grid` against PyTorch, and the kernels against the composite."""

import itertools

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._layers.grid_sample import cuda as sampling
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.images import agrees_with_composite, channels_last, is_channels_last, misaligned, strided, with_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put

MODES, PADDINGS = ("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection")
LISTED = sampling.FEWEST_LISTED_CHANNELS


def sampler(*options):
    return lambda x, grid: xp.nn.grid_sample(x, grid, *options)


@pytest.mark.parametrize(("rank", "mode"), [*((2, mode) for mode in MODES), *((3, mode) for mode in MODES[:2])])
def test_every_mode_and_padding(device, rank, mode):
    grid = 1.5 * noise((2, *(2, 5, 6)[-rank:], rank), xp.float64, 1)
    for space, padding, aligned in itertools.product(((3, 4, 7), (2, 1, 2)), PADDINGS, (False, True)):
        a, options = noise((2, 3, *space[-rank:]), xp.float64), (mode, padding, aligned)
        agrees_with_torch(
            lambda nn, x, g, options=options: nn.grid_sample(x, g, *options), a, grid, wrt=(0, 1), ulps=256
        )


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_dtypes(device, dtype):
    a, grid = noise((2, 3, 4, 7), dtype), noise((2, 5, 6, 2), dtype, 1)
    ulps = 2 if dtype.itemsize == 2 else 32
    agrees_with_torch(lambda nn, x, g: nn.grid_sample(x, g, align_corners=False), a, grid, wrt=(0, 1), ulps=ulps)


@pytest.mark.parametrize("mode", MODES)
def test_wild_coordinates(device, mode):
    wild = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, -1e10]
    x, grid = put(np.float32([[[[10, 20, 30, 40]]]])), put(np.float32([[[[u, 0] for u in wild]]]))
    for padding, wanted in zip(PADDINGS, ([0] * 7, [10, 40, 10, 40, 10, 40, 10], [10] * 3), strict=True):
        y, for_images, for_grid = with_gradients(sampler(mode, padding), [x, grid])
        assert_close(y[0, 0, 0, : len(wanted)], wanted)
        assert_equal(for_grid[0, 0, : len(wanted), 0], [0] * len(wanted))
        assert all(np.isfinite(np.asarray(part)).all() for part in (y, for_images, for_grid))


def test_nearest_ties_go_to_even(device):
    x, grid = put(np.float32([[[[10, 20, 30, 40]]]])), put(np.float32([[[[-0.5, 0], [0, 0], [0.5, 0]]]]))
    assert_equal(xp.nn.grid_sample(x, grid, "nearest"), [[[[10, 30, 30]]]])


def test_padding_with_zeros_hides_nan_pixels(device):
    x, grid = xp.full((1, 1, 2, 2), xp.nan), xp.full((1, 1, 1, 2), 5.0)
    assert not any(np.asarray(part).any() for part in with_gradients(sampler(), [x, grid]))


def test_channels_last_is_kept(device):
    y, gradient, _ = with_gradients(sampler(), [channels_last(noise((1, 3, 4, 5))), put(noise((1, 2, 6, 2)))])
    assert is_channels_last(y) and is_channels_last(gradient)


def test_empty(device):
    for shape, points in (((0, 2, 3, 3), (0, 4, 4, 2)), ((1, 0, 3, 3), (1, 4, 4, 2)), ((1, 2, 3, 3), (1, 0, 4, 2))):
        y, for_images, for_grid = with_gradients(sampler(), [xp.ones(shape), xp.zeros(points)])
        assert y.shape == (*shape[:2], *points[1:3])
        assert_equal(for_images, np.zeros(shape))
        assert_equal(for_grid, np.zeros(points))


def test_second_derivatives(device):
    check_gradients(sampler(), noise((1, 2, 3, 4), xp.float64), noise((1, 2, 3, 2), xp.float64, 1) / 2)


@pytest.mark.parametrize(
    ("words", "shape", "points", "options"),
    [
        ("input must be", (1, 2, 3), (1, 2, 1), ()),
        ("input must be", (1, 2, 0, 3), (1, 2, 2, 2), ()),
        ("grid must have", (1, 2, 3, 3), (2, 2, 2, 2), ()),
        ("grid must have", (1, 2, 3, 3), (1, 2, 2, 3), ()),
        ("grid must have", (1, 2, 3, 3, 3), (1, 2, 2, 3), ()),
        ("'bicubic' is for", (1, 2, 3, 3, 3), (1, 2, 2, 2, 3), ("bicubic",)),
        ("mode must be", (1, 2, 3, 3), (1, 2, 2, 2), ("linear",)),
        ("padding_mode must be", (1, 2, 3, 3), (1, 2, 2, 2), ("nearest", "wrap")),
    ],
)
def test_bad_arguments(words, shape, points, options):
    with pytest.raises(ValueError, match=f"grid_sample: .*{words}"):
        xp.nn.grid_sample(xp.zeros(shape), xp.zeros(points), *options)


@pytest.mark.parametrize(
    ("shape", "points", "dtypes", "layout", "options", "sku"),
    [
        ((2, LISTED - 1, 9, 20), (19, 35), "ff", put, (), "atomic"),
        ((2, LISTED, 9, 20), (19, 35), "ff", strided, ("bilinear", "border"), "lists"),
        ((1, 37, 20, 19), (1, 300), "ff", put, ("bilinear", "reflection", True), "lists"),
        ((1, 37, 20, 19), (300, 1), "ef", put, ("bilinear", "border"), "lists"),
        ((1, LISTED, 2, 2), (1, 126), "ff", put, (), "lists"),
        ((1, LISTED, 2, 2), (1, 127), "ff", put, (), "atomic"),
        ((2, 12, 6, 7), (9, 8), "ff", channels_last, ("bicubic", "border"), "lists.cubic.w4"),
        ((1, 1048, 3, 4), (3, 5), "ee", channels_last, ("bilinear", "border"), "lists.linear.w8"),
        ((2, 11, 6, 7), (9, 8), "fd", channels_last, (), "lists.linear.w1"),
        ((2, 4, 6, 7), (9, 8), "ff", channels_last, (), "atomic.linear.w4"),
        ((2, 9, 3, 6, 7), (4, 5, 6), "ff", put, ("bilinear", "border"), "lists"),
    ],
)
def test_kernels(gpu, shape, points, dtypes, layout, options, sku):
    x, grid = layout(noise(shape, dtypes[0])), strided(noise((shape[0], *points, len(points)), dtypes[1], 1))
    ran = agrees_with_composite(lambda x: xp.nn.grid_sample(x, grid.to_device(x.device), *options), x, ulps=16)
    assert f"image_gradient.{sku}" in ran and "grid_gradient" not in ran
    ran = agrees_with_composite(lambda g: xp.nn.grid_sample(x.to_device(g.device), g, *options), grid, ulps=64)
    assert "grid_gradient" in ran and "image_gradient" not in ran


def test_kernels_with_wide_offsets_and_misaligned_operands(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    x, grid = xp.moveaxis(misaligned(noise((2, 5, 6, 8))), -1, 1), misaligned(noise((2, 4, 7, 2), seed=1))
    assert "grid_sample.linear.w1" in agrees_with_composite(sampler("bilinear", "border"), x, grid, ulps=16)


def test_plans(gpu):
    x, grid = put(noise((1, 3, 4, 7))), put(noise((1, 5, 6, 2), seed=1))
    y, wanted, _ = with_gradients(sampler(), [x, grid])
    assert_equal(xp.plans.select(xp.nn.grid_sample, x, grid).run(x, grid), y)
    for preferences, sku in (({"algorithm": "sample_lists"}, "lists"), ({"deterministic": True}, "accumulate.runs")):
        with xp.plans.prefer(**preferences):
            ran, (_, gradient, _) = launches(with_gradients, sampler(), [x, grid])
        assert any(sku in one.sku for one in ran) and not any("atomic" in one.sku for one in ran)
        assert_close(gradient, wanted, scale=8)


@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 1, 4)])
def test_affine_grid(device, size):
    for dtype, aligned in ((xp.float64, False), (xp.float64, True), (xp.bfloat16, False)):
        theta = noise((2, len(size) - 2, len(size) - 1), dtype)
        agrees_with_torch(lambda nn, t, aligned=aligned: nn.affine_grid(t, size, aligned), theta)


def test_bad_affine_grids():
    for shape, size in (
        ((1, 2, 3), (2, 1, 4, 4)),
        ((1, 2, 3), (1, 1, 4, 4, 4)),
        ((1, 2, 3), (1, 1, 0, 4)),
        ((2, 3), (4,)),
    ):
        with pytest.raises(ValueError, match="affine_grid: "):
            xp.nn.affine_grid(xp.zeros(shape), size)


SAMPLES = {
    "grid_sample": samples.Call(
        "grid_sample sample_atomic", samples.with_gradients(nn.grid_sample, 2), (samples.IMAGES[:, :4], samples.GRID)
    ),
    "grid_sample_lists": samples.Call(
        "sample_lists", samples.with_gradients(nn.grid_sample), (samples.IMAGES, samples.GRID), most=samples.HALF
    ),
}
