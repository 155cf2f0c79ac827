"""Fully connected layers."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn, plans
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, noise, put, widen


def linear(nn, *arrays):
    return nn.linear(*arrays)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("leading", [(), (9,), (3, 16)], ids=str)
def test_linear(device, dtype, leading):
    x, w, b = noise((*leading, 40), dtype), noise((24, 40), dtype, 1), noise(24, dtype, 2)
    agrees_with_torch(linear, x, w, b, wrt=(0, 1, 2))
    agrees_with_torch(linear, x, w, wrt=(1,))


def test_unusual_operands(device):
    x, w, b = noise((6, 5, 7)), noise((3, 7), seed=1), noise(4, seed=2)
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x, w, b[1:]), x, w, b, wrt=(0, 1, 2))
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x[::2, :2], w, b[:3]), x, w, b, wrt=(0, 2))
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x[:, 0, ::2], w[:, ::2], b[:3]), x, w, b, wrt=(0, 1))
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x[0], w.T[:3].T[:, :1] * w, b[:1]), x, w, b, wrt=(0, 1, 2))
    agrees_with_torch(lambda nn, x, w: nn.linear(x, w[0]), x, w, wrt=(0, 1))
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x[:0], w, b[:3]), x, w, b, wrt=(0, 1, 2))
    agrees_with_torch(lambda nn, x, w, b: nn.linear(x[0, :, :0], w[:, :0], b[:3]), x, w, b, wrt=(2,))
    whole = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert_equal(nn.linear(put(whole), put(whole), put(whole[0, :2])), whole @ whole.T + whole[0, :2])


def test_second_derivatives(device):
    check_gradients(nn.linear, noise((2, 3), float), noise((4, 3), float, 1), noise(4, float, 2))


def test_the_bias_is_added_in_the_product(gpu):
    x, w, b = (put(noise(shape, xp.bfloat16)) for shape in ((4, 8, 64), (32, 64), 32))
    assert plans.select(nn.linear, x, w, b).sku.startswith("linear.cublaslt")
    with xp.profile() as profile:
        y, other = nn.linear(x, w, b), nn.linear(x, w, w[0, :32])
        xp.evaluate(y, other)
    assert len(profile.launches) == 2
    assert_close(y, widen(x) @ widen(w).T + widen(b), scale=8, dtype=xp.bfloat16)
    assert_close(other, widen(x) @ widen(w).T + widen(w)[0, :32], scale=8, dtype=xp.bfloat16)
    with plans.prefer(backend="bespoke"), xp.profile() as profile:
        xp.evaluate(nn.linear(x, w, b))
    assert profile.launches[0].sku.startswith("matmul.tiled")


def test_a_forced_library_takes_a_bias_wherever_it_takes_the_product(gpu):
    x, w, b = noise((6, 8)), noise((4, 8), seed=1), noise(4, seed=2)
    with plans.prefer(backend="cublas"):
        agrees_with_torch(lambda nn, x, w, b: nn.linear(x[:, ::2], w[:, ::2], b), x, w, b, wrt=())
        y = nn.linear(*(put(a * np.complex64(1j)) for a in (x, w, b)))
    assert_close(y, 1j * widen(b) - widen(x) @ widen(w).T, 16, scale=4, dtype=xp.complex64)


@pytest.mark.parametrize("sizes", [(1, 8, 8), (8, 1, 8), (8, 8, 1), (1, 1, 1)], ids=str)
def test_a_bias_with_sizes_of_one(gpu, sizes):
    m, n, k = sizes
    for dtype in (xp.float32, xp.float16):
        agrees_with_torch(linear, noise((m, k), dtype), noise((n, k), dtype, 1), noise(n, dtype, 2), wrt=())


@pytest.mark.parametrize("dtype", [xp.float32, xp.float16], ids=str)
def test_bilinear(device, dtype):
    arrays = [noise(shape, dtype, seed) for seed, shape in enumerate([(2, 5, 3), (2, 5, 4), (6, 3, 4), 6])]
    agrees_with_torch(lambda nn, *given: nn.bilinear(*given), *arrays, wrt=(0, 1, 2, 3))


@pytest.mark.parametrize("positions", [(), (2,)], ids=str)
def test_linear_cross_entropy(device, positions):
    x, w, b = noise((6, 4)), noise((5, *positions, 4), seed=1), noise((5, *positions), seed=2)
    target = np.random.default_rng(0).integers(5, size=(6, *positions))
    options = {"ignore_index": 1, "label_smoothing": 0.1}

    def reference(x, w, b, target):
        return torch.nn.functional.cross_entropy(torch.tensordot(x, w, ([1], [-1])) + b, target, **options)

    agrees_with_torch(
        lambda nn, x, w, b, target: nn.linear_cross_entropy(x, w, target, linear_bias=b, **options),
        x, w, b, target, wrt=(0, 1, 2), reference=reference,
    )  # fmt: skip
    with pytest.raises(ValueError, match="options must be None"):
        nn.linear_cross_entropy(put(x), put(w), put(target), options={})


def test_bad_arguments(device):
    x, w = xp.ones((2, 3)), xp.ones((4, 3))
    with pytest.raises(ValueError, match=r"linear: input must be .* got \(2, 3\) and \(3, 4\)"):
        nn.linear(x, w.T)
    with pytest.raises(ValueError, match=r"linear: bias must have shape \(4,\)"):
        nn.linear(x, w, xp.ones(3))
    with pytest.raises(TypeError, match="one numeric dtype, got float64, float32"):
        nn.linear(x, w.astype(xp.float32))
    with pytest.raises(ValueError, match="bilinear: the inputs must be"):
        nn.bilinear(x, x, xp.ones((1, 3, 2)))


@pytest.mark.parametrize("transposed", [False, True])
def test_the_gradients_take_no_extra_pass(gpu, transposed):
    x, w, b, g = noise((6, 500)), noise((24, 500), seed=1), noise(24, seed=2), noise((6, 24), seed=3)
    stored, seed, rows = put(w.T.copy() if transposed else w), put(g), put(x)
    _, pullback = xp.vjp(lambda w, b: nn.linear(rows, w.T if transposed else w, b), stored, put(b))
    with xp.profile() as profile:
        for_weight, for_bias = pullback(2 * seed)
        xp.evaluate(for_weight, for_bias)
    assert [launch.ops for launch in profile.launches] == [("multiply", "sum"), ("matmul",)]
    assert_close(for_weight.T if transposed else for_weight, 2 * widen(g).T @ widen(x), 16, scale=4)
    assert_close(for_bias, 2 * widen(g).sum(0), 16, scale=4)


@pytest.mark.parametrize("order", [(2, 0, 3, 1, 4), (2, 4, 1, 3, 0), (2, 0, 1, 3, 4)], ids=str)
def test_the_kernel_that_joins_the_cotangents_of_heads_sums_them_for_the_bias(gpu, order):
    x, w, shape = put(noise((4, 9, 5))), put(noise((96, 5), seed=1)), (4, 9, 3, 2, 16)
    g = noise(shape, seed=2)
    seeds = tuple(put(part.copy()) for part in g.transpose(order))

    def heads(bias):
        return xp.unstack(xp.permute_dims(xp.reshape(nn.linear(x, w, bias), shape), order))

    _, pullback = xp.vjp(heads, put(noise(96, seed=3)))
    with xp.profile() as profile:
        (for_bias,) = pullback(seeds)
    assert [launch.ops[-1] for launch in profile.launches] == ["sum"]
    assert_close(for_bias, widen(g).reshape(36, 96).sum(0), 16, scale=8)


SAMPLES = {
    "linear": samples.Call(
        "cublaslt", nn.linear, (samples.period(64),), (noise((64, 64), xp.bfloat16), noise(64, xp.bfloat16))
    )
}
