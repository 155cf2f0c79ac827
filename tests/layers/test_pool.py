"""The pooling layers against PyTorch."""

import itertools
import math

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from tests import samples
from tests.against_jax import not_emulated, on_cpu
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.images import channels_last, is_channels_last, strided
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put

SPACES = {1: (11,), 2: (7, 10), 3: (5, 4, 6)}
RANKS = pytest.mark.parametrize("rank", SPACES)


def layer(name, *args, **options):
    return lambda nn, *arrays: getattr(nn, name)(*arrays, *args, **options)


def ties(shape, dtype=xp.float64):
    """Few distinct values, among them NaN and whole windows of minus infinity."""
    values = [-np.inf, -1, 0, 2, np.inf, np.nan]
    a = np.random.default_rng(1).choice(values, shape, p=[0.3, 0.25, 0.2, 0.15, 0.03, 0.07])
    a[0, 0] = -np.inf
    return a.astype(dtype)


def geometries(rank):
    yield from ((k, s, p) for k, s in itertools.product((1, 2, 3, 4), (1, 2, 5)) for p in range(k // 2 + 1))
    yield (2, 3, 4)[-rank:], (3, 1, 2)[-rank:], (1, 0, 2)[-rank:]
    yield SPACES[rank], None, 0
    yield [2], [], [1]


@on_cpu
@RANKS
def test_maxima(device, rank):
    a = ties((2, 3, *SPACES[rank]))
    for (k, s, p), dilation, ceil in itertools.product(geometries(rank), (1, 2), (False, True)):
        if dilation == 1 or k == 2 or (k == 3 and rank < 3):
            agrees_with_torch(layer(f"max_pool{rank}d", k, s, p, dilation, ceil, True), a)
            agrees_with_torch(layer(f"max_pool{rank}d", k, s, p, dilation, ceil), a[1], wrt=())


@on_cpu
@RANKS
def test_averages(device, rank):
    a = noise((2, 3, *SPACES[rank]), xp.float64)
    for (k, s, p), ceil in itertools.product(geometries(rank), (False, True)):
        for rest in [(True,), (False,), (False, -3)][: 2 + (rank > 1)]:
            agrees_with_torch(layer(f"avg_pool{rank}d", k, s, p, ceil, *rest), a if ceil else a[0])


@on_cpu
@RANKS
def test_adaptive(device, rank):
    shape = (2, 3, *SPACES[rank])
    for size in (1, 2, 3, 5, 12, 22, SPACES[rank], *[(3, None, 2)[-rank:]] * (rank > 1)):
        agrees_with_torch(layer(f"adaptive_avg_pool{rank}d", size), noise(shape, xp.float64))
        agrees_with_torch(layer(f"adaptive_avg_pool{rank}d", size), noise(shape[1:], xp.float64))
        agrees_with_torch(layer(f"adaptive_max_pool{rank}d_with_indices", size), ties(shape))
        agrees_with_torch(layer(f"adaptive_max_pool{rank}d", size), ties(shape)[1])


@on_cpu
@RANKS
def test_norms(device, rank):
    a = noise((2, 3, *SPACES[rank]), xp.float64)
    for p, ceil in itertools.product((1, 2, 1.5, 3, -2), (False, True)):
        agrees_with_torch(layer(f"lp_pool{rank}d", p, 3, 2, ceil), a if p in (1, 2) else abs(a), ulps=64)
    maxima = getattr(xp.nn, f"max_pool{rank}d")
    assert_equal(layer(f"lp_pool{rank}d", math.inf, 2)(xp.nn, put(a)), maxima(abs(a), 2))
    assert_equal(layer(f"lp_pool{rank}d", -math.inf, 2)(xp.nn, put(a)), -maxima(-abs(a), 2))


def test_a_norm_of_zero_has_a_gradient_of_zero(device):
    gradient = xp.grad(lambda x: xp.sum(xp.nn.lp_pool1d(x, 2, 2)))(put([[0.0, 0.0, 3.0, -4.0]]))
    assert_close(gradient, [[0, 0, 0.6, -0.8]])


def round_trip(rank, *geometry):
    def call(nn, x):
        y, where = getattr(nn, f"max_pool{rank}d")(x, *geometry, return_indices=True)
        return getattr(nn, f"max_unpool{rank}d")(y, where, *geometry, output_size=x.shape[-rank:])

    return call


@not_emulated
@RANKS
def test_unpooling(device, rank):
    a = noise((2, 3, *SPACES[rank]), xp.float64)
    agrees_with_torch(round_trip(rank, 2), a[0])
    agrees_with_torch(round_trip(rank, 3, 2, 1), a)


def test_unpooling_checks_its_indices(device):
    for bad in (4, -1):
        with pytest.raises(IndexError, match="max_unpool1d"):
            np.asarray(xp.nn.max_unpool1d(xp.ones((2, 2)), put([[0, bad], [1, 2]]), 2))
    y = xp.nn.max_unpool1d(put([[[5.0, 6.0]]]), put([[[0, 4]]], xp.int32), 2, output_size=(1, 1, 5))
    assert_equal(y, [[[5, 0, 0, 0, 6]]])


@not_emulated
@pytest.mark.parametrize("rank", [2, 3])
def test_fractional(device, rank):
    a, samples = ties((2, 3, *(9, 8, 13)[-rank:])), np.random.default_rng(0).random((2, 3, rank))
    name = f"fractional_max_pool{rank}d"
    for target in ({"output_size": (4, 1, 9)[-rank:]}, {"output_ratio": (0.6,) * rank}):
        agrees_with_torch(
            lambda nn, x, u, t=target: getattr(nn, name)(
                x, (2, 3, 2)[-rank:], **t, return_indices=True, _random_samples=u
            ),
            a,
            samples,
        )
    x = put(noise(a.shape))
    first, again, other = (getattr(xp.nn, name)(x, 2, 5, rng=xp.random.default_rng(seed)) for seed in (1, 1, 2))
    assert_equal(first, again)
    assert not np.array_equal(first, other)


LAYERS = {
    "max": layer("max_pool2d", 3, 2, 1),
    "dilated": layer("max_pool2d", 2, 1, 0, 2),
    "avg": layer("avg_pool2d", 3, 2, 1, True, False),
    "adaptive_max": layer("adaptive_max_pool2d", (3, 4)),
    "adaptive_avg": layer("adaptive_avg_pool2d", (3, 4)),
    "global_max": layer("adaptive_max_pool2d", 1),
    "global_avg": layer("adaptive_avg_pool2d", 1),
    "lp": layer("lp_pool2d", 2, 2),
    "unpool": round_trip(2, 2),
}
EVERY_LAYER = pytest.mark.parametrize("call", LAYERS.values(), ids=LAYERS)


@EVERY_LAYER
def test_on_every_device(device, call):
    agrees_with_torch(call, noise((2, 3, 7, 10), xp.bfloat16), ulps=2)


@on_cpu
@EVERY_LAYER
def test_dtypes_and_layouts(device, call):
    for dtype in FLOATS:
        agrees_with_torch(call, noise((2, 3, 7, 10), dtype), ulps=2 if dtype.itemsize == 2 else 8)
    a = noise((2, 3, 7, 10))
    wanted = call(xp.nn, put(a))
    assert_close(call(xp.nn, strided(a)), wanted, scale=1)
    assert_close(y := call(xp.nn, channels_last(a)), wanted, scale=1)
    assert is_channels_last(y)


@EVERY_LAYER
def test_empty(device, call):
    y, pullback = xp.vjp(lambda x: call(xp.nn, x), xp.ones((0, 3, 7, 10)))
    assert y.shape == call(torch.nn.functional, torch.ones((0, 3, 7, 10))).shape
    assert pullback(y)[0].shape == (0, 3, 7, 10)


@on_cpu
def test_other_empty_results(device):
    assert xp.nn.adaptive_avg_pool2d(xp.ones((2, 5, 5)), (0, 2)).shape == (2, 0, 2)
    assert [y.shape for y in xp.nn.adaptive_max_pool1d(xp.ones((2, 5)), 0, True)] == [(2, 0)] * 2
    assert xp.nn.fractional_max_pool2d(xp.ones((0, 2, 5, 5)), 2, 3).shape == (0, 2, 3, 3)


@on_cpu
@EVERY_LAYER
def test_second_derivatives(device, call):
    check_gradients(lambda x: xp.sin(call(xp.nn, x)), noise((1, 2, 5, 6), xp.float64))


def test_integers(device):
    a = noise((2, 5, 6), xp.int8) - 119
    agrees_with_torch(layer("max_pool2d", 3, 2, 1, return_indices=True), a, wrt=())
    agrees_with_torch(layer("max_pool2d", 3, 2, 1), a, wrt=())


@on_cpu
def test_results_share_nothing_with_the_input(device):
    for name, size in (("max_pool1d", 1), ("avg_pool1d", 1), ("adaptive_avg_pool1d", 3), ("adaptive_max_pool1d", 3)):
        x = xp.ones((1, 1, 3))
        getattr(xp.nn, name)(x, size)[...] = 0
        assert_equal(x, np.ones((1, 1, 3)))


def test_global_averages_fuse_and_add_in_single_precision(gpu):
    x = put(np.full((2, 3, 64, 64), 50, np.float16))
    for pool in (lambda y: xp.nn.adaptive_avg_pool2d(y, 1), lambda y: xp.nn.avg_pool2d(y, 64)):
        ran, y = launches(lambda pool=pool: pool(x * 2))
        assert len(ran) == 1
        assert_equal(y, np.full((2, 3, 1, 1), 100, np.float16))


@on_cpu
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (layer("max_pool1d", 2), ValueError, r"max_pool1d: input must have shape \(N, C, L\)"),
        (lambda nn, x: nn.avg_pool2d(x[:, :, :0], 1), ValueError, "no empty spatial axis"),
        (lambda nn, x: nn.avg_pool2d(xp.astype(x, xp.int32), 2), TypeError, "real floats"),
        (lambda nn, x: nn.max_pool2d(x * 1j, 2), TypeError, "integers or real floats"),
        (layer("max_pool2d", 0), ValueError, "kernel_size"),
        (layer("max_pool2d", 2.0), TypeError, "kernel_size"),
        (layer("max_pool2d", (2, 2, 2)), ValueError, "kernel_size"),
        (layer("max_pool2d", 2, 0), ValueError, "stride"),
        (layer("max_pool2d", 3, 1, 2), ValueError, "at most half"),
        (layer("max_pool2d", 3, 1, -1), ValueError, "padding"),
        (layer("max_pool2d", 5), ValueError, "no window"),
        (layer("max_pool2d", 2, 1, 1, 5), ValueError, "steps over"),
        (layer("max_pool2d", 2, ceil_mode="yes"), TypeError, "ceil_mode"),
        (layer("max_pool2d", 2, return_indices=None), TypeError, "return_indices"),
        (layer("avg_pool2d", 2, divisor_override=0), ValueError, "divisor_override"),
        (layer("adaptive_avg_pool2d", (2, -1)), ValueError, "output_size"),
        (layer("lp_pool2d", 0, 2), ValueError, "norm_type"),
        (layer("fractional_max_pool2d", 2), ValueError, "exactly one"),
        (layer("fractional_max_pool2d", 2, 4), ValueError, "do not fit"),
        (layer("fractional_max_pool2d", 2, output_ratio=1.5), ValueError, "output_ratio"),
        (layer("fractional_max_pool2d", 2, output_ratio=0.1), ValueError, "output_ratio 0.1 leaves nothing"),
        (layer("fractional_max_pool2d", 2, 2, rng=1), TypeError, "rng"),
        (layer("fractional_max_pool2d", 2, 2, _random_samples=[0.5]), ValueError, "_random_samples"),
        (lambda nn, x: nn.max_unpool2d(x, x, 2), TypeError, "indices must hold integers"),
        (lambda nn, x: nn.max_unpool2d(x, [0], 2), ValueError, "input's shape"),
        (lambda nn, x: nn.max_unpool2d(x, xp.astype(x, xp.int64), 2, output_size=(8, 10)), ValueError, "output_size"),
    ],
)
def test_bad_arguments(device, call, error, message):
    with pytest.raises(error, match=message):
        call(xp.nn, xp.ones((1, 2, 4, 4)))


@pytest.mark.parametrize("p", [0.5, 1.5, -1])
def test_lp_pool_gives_no_gradient_to_elements_in_no_window(device, p):
    gradient = xp.grad(lambda x: xp.sum(xp.nn.lp_pool1d(x, p, 1, 3)))(put([[2.0, 0.0, -1.0, 3.0]]))
    np.testing.assert_allclose(np.asarray(gradient), [[1, 0, 0, 1]], rtol=1e-14)


SAMPLES = {
    "max_pool": samples.Call("pool_tiles", samples.with_gradients(lambda x: nn.max_pool2d(x, 2)), (samples.IMAGES,)),
    "dilated_pool": samples.Call(
        "pool_loops", samples.with_gradients(lambda x: nn.max_pool2d(x, 3, 2, dilation=2)), (samples.IMAGES,)
    ),
}
LONG_SAMPLES = {
    "long_pool": samples.Call(
        "pool_tiles", samples.with_gradients(samples.flat(lambda x: nn.max_pool1d(x, 2), 1, 1)), (samples.ROWS,)
    )
}
