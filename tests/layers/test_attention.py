"""Attention against PyTorch and plain formulas. test_attention_kernels.py goes through the kernels' plans."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends import devices
from baracuda_array._layers.attention import composite
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, noise, put, widen

attention = nn.scaled_dot_product_attention
on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


@pytest.fixture(params=["whole", "blocks"])
def blocks(request, monkeypatch):
    if request.param == "blocks":
        monkeypatch.setattr(composite, "BLOCK_SCORES", 0)
        monkeypatch.setattr(composite, "FEWEST_QUERIES", 4)


def operands(q=(2, 4, 9, 8), k=(2, 4, 11, 8), v=None, dtype=xp.float32):
    return [noise(shape, dtype, seed) for seed, shape in enumerate((q, k, v or k))]


def calling(**options):
    return lambda nn, *arrays: nn.scaled_dot_product_attention(*arrays, **options)


@on_cpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"scale": -0.3}], ids=str)
def test_dtypes_and_options(device, blocks, dtype, options):
    agrees_with_torch(calling(**options), *operands(dtype=dtype), wrt=(0, 1, 2))


@on_cpu
@pytest.mark.parametrize(
    ("q", "k", "v", "options"),
    [
        ((9, 5), (7, 5), (7, 3), {"is_causal": True}),
        ((3, 1, 5), (3, 9, 5), (3, 9, 6), {}),
        ((2, 3, 2, 9, 5), (2, 3, 2, 7, 5), None, {}),
        ((2, 1, 4, 9, 5), (3, 1, 7, 5), (7, 2), {}),
        ((9, 5), (2, 3, 7, 5), None, {}),
        ((2, 6, 9, 5), (2, 2, 7, 5), None, {"enable_gqa": True, "is_causal": True}),
        ((12, 9, 5), (2, 7, 5), (3, 7, 4), {"enable_gqa": True}),
    ],
)
def test_leading_axes_and_grouped_heads(device, blocks, q, k, v, options):
    agrees_with_torch(calling(**options), *operands(q, k, v), wrt=(0, 1, 2))


@on_cpu
@pytest.mark.parametrize("shape", [(9, 11), (1, 11), (9, 1), (4, 9, 11), (3, 1, 1, 11), (2, 1, 4, 9, 11)])
def test_masks_broadcast(device, blocks, shape):
    arrays, bias = operands((2, 3, 4, 9, 8), (2, 3, 4, 11, 8)), noise(shape, seed=3)
    # A bias that is the same for all keys has a gradient of zero, which leaves no scale for a tolerance.
    agrees_with_torch(calling(), *arrays, bias, wrt=(0, 1, 2, 3)[: 3 + (shape[-1] > 1)])
    agrees_with_torch(calling(), *arrays, bias > -0.5, wrt=(0, 1, 2))


def test_a_query_that_sees_no_key_gives_zeros_and_no_gradient(device):
    arrays, bias = operands(), noise((9, 11), seed=3)
    bias[2], bias[5, :10] = -np.inf, -np.inf
    agrees_with_torch(calling(), *arrays, bias, wrt=(0, 1, 2, 3), ulps=16)
    y, pullback = xp.vjp(attention, *map(put, [*arrays, bias]))
    for x in (y, pullback(xp.ones_like(y))[0]):
        assert_equal(x[:, :, 2], np.zeros((2, 4, 8), np.float32))


def test_a_huge_finite_mask_weighs_a_row_evenly(device):
    q, k, v = map(put, operands())
    bias = np.zeros((9, 11), np.float32)
    bias[0], bias[1] = np.finfo(np.float32).min, -1e30
    y, pullback = xp.vjp(lambda v: attention(q[:, :, :2], k, v, put(bias[:2])), v)
    assert_close(y, np.broadcast_to(widen(v).mean(2, keepdims=True), y.shape), 8, 1)
    assert_close(pullback(xp.ones_like(y))[0], np.full(v.shape, 2 / 11), 8)


def test_nan_reaches_only_the_queries_that_see_it(device):
    q, k, v = operands()
    k[0, 0, 4, 0] = np.nan
    wanted = np.zeros(q.shape, bool)
    wanted[0, 0, 4:] = True
    y = attention(put(q), put(k), put(v), put(np.zeros((9, 11), np.float32)), is_causal=True)
    np.testing.assert_array_equal(np.isnan(widen(y)), wanted)


@on_cpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("shape", [(4,), (2, 4), (2, 1)])
def test_alibi_is_a_bias(device, blocks, causal, shape):
    def reference(q, k, v, slopes):
        gaps = torch.arange(9)[:, None] + (0 if causal else 2) - torch.arange(11)
        bias = (-slopes[..., None, None] * gaps.abs()).masked_fill((gaps < 0) & causal, -np.inf)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, bias)

    def call(nn, q, k, v, slopes):
        return nn.scaled_dot_product_attention(q, k, v, is_causal=causal, alibi_slopes=slopes)

    agrees_with_torch(call, *operands(), abs(noise(shape)), wrt=(0, 1, 2, 3), ulps=32, reference=reference)


@on_cpu
def test_dropout_drops_weights_independently(device, blocks):
    q, eye, rng = xp.zeros((2, 3, 40, 4)), xp.eye(50), xp.random.default_rng(0)
    k = xp.zeros((50, 4))
    first, second = (widen(attention(q, k, eye, dropout_p=0.25, rng=rng)) for _ in range(2))
    np.testing.assert_allclose(np.unique(first), [0, 1 / 50 / 0.75])
    assert abs((first == 0).mean() - 0.25) < 0.02
    others = [
        second,
        *(np.roll(first, shift, axis) for shift, axis in [(1, 0), (1, 1), (1, 2), (8, 2), (1, 3), (8, 3)]),
    ]
    assert all(abs(((first == 0) & (other == 0)).mean() - 0.25**2) < 0.012 for other in others)
    assert_equal(attention(q, k, eye, dropout_p=0.25, rng=xp.random.default_rng(0)), first)
    assert_equal(attention(q, k, eye, dropout_p=1, rng=rng), np.zeros(first.shape))


@on_cpu
def test_second_derivatives(device, blocks):
    def function(q, k, v, bias, slopes):
        rng = xp.random.default_rng(0)
        return attention(q, k, v, bias, 0.3, True, enable_gqa=True, alibi_slopes=slopes, rng=rng)

    check_gradients(function, *operands(k=(2, 2, 7, 8), dtype=xp.float64), widen(noise(7)), widen(noise(4)))


@pytest.mark.parametrize(
    ("q", "k", "v"),
    [
        ((0, 2, 3, 4), (0, 2, 5, 4), None),
        ((2, 0, 4), (2, 5, 4), None),
        ((3, 4), (0, 4), None),
        ((3, 4), (5, 4), (5, 0)),
    ],
)
def test_empty(device, q, k, v):
    arrays = operands(q, k, v)
    y, pullback = xp.vjp(attention, *map(put, arrays))
    assert_equal(y, np.zeros((*q[:-1], arrays[2].shape[-1]), np.float32))
    for gradient, a in zip(pullback(y), arrays, strict=True):
        assert_equal(gradient, np.zeros_like(a))


@on_cpu
def test_keys_of_no_width_weigh_the_values_evenly(device):
    agrees_with_torch(calling(), *operands((3, 0), (5, 0), (5, 2)), wrt=(2,))


@on_cpu
def test_the_result_keeps_the_order_of_the_query(device, blocks):
    q, k, v = (xp.permute_dims(x, (0, 2, 1, 3)) for x in xp.unstack(put(noise((2, 9, 3, 4, 8))), axis=2))
    assert np.asarray(xp.permute_dims(attention(q, k, v), (0, 2, 1, 3))).flags.c_contiguous


@on_cpu
@pytest.mark.parametrize("options", [{"is_causal": True}, {"alibi_slopes": [0.01], "dropout_p": 0.1}], ids=str)
def test_memory_is_linear(device, options, monkeypatch):
    monkeypatch.setattr(composite, "BLOCK_SCORES", 0)
    usage, peaks = devices.default_backend().usage, []
    for length in (512, 2048):
        x = put(noise((length, 4)))
        monkeypatch.setattr(usage, "peak", start := usage.in_use)
        xp.grad(lambda x: xp.sum(attention(x, x, x, **options)))(x)
        peaks.append(usage.peak - start)
    assert peaks[1] < 5 * peaks[0] and peaks[1] < 2048**2 * 4


@on_cpu
@pytest.mark.parametrize(("shape", "dtype"), [((1,), xp.float64), ((2, 1, 1, 1), xp.float32)], ids=str)
def test_a_mask_that_repeats_its_rows_is_not_copied_whole(device, shape, dtype, monkeypatch):
    monkeypatch.setattr(composite, "BLOCK_SCORES", 0)
    monkeypatch.setattr(composite, "FEWEST_QUERIES", 8)
    usage, length = devices.default_backend().usage, 512
    x, row = put(noise((2, 2, 1, length, 2))), put(noise((*shape, length), dtype))

    def gradient(rows):
        return xp.grad(lambda row: xp.sum(attention(x, x, x, xp.broadcast_to(row, (*shape[:-1], rows, length)))))(row)

    monkeypatch.setattr(usage, "peak", start := usage.in_use)
    found = gradient(length)
    assert usage.peak - start < length**2 * 4
    assert_equal(found, np.asarray(gradient(1)))


@on_cpu
@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"query": np.ones(8, np.float32)}, ValueError, "positions and width"),
        ({"query": np.ones((9, 8), np.float32), "enable_gqa": True}, ValueError, "axes for heads"),
        ({"query": np.ones((9, 7), np.float32)}, ValueError, "same width"),
        ({"query": np.ones((9, 8))}, TypeError, "one dtype"),
        ({"query": np.ones((9, 8), int)}, TypeError, "real floats"),
        ({"query": np.ones((8, 9, 8), np.float32)}, ValueError, "unless enable_gqa"),
        ({"query": np.ones((6, 9, 8), np.float32), "enable_gqa": True}, ValueError, "must divide"),
        ({"query": np.ones((3, 4, 9, 8), np.float32)}, ValueError, "broadcast"),
        ({"value": np.ones((10, 8), np.float32)}, ValueError, "as many positions"),
        ({"attn_mask": np.ones((11, 9), bool)}, ValueError, "attn_mask must broadcast"),
        ({"attn_mask": np.ones((9, 11), int)}, TypeError, "booleans or real floats"),
        ({"attn_mask": True}, TypeError, "is_causal by name"),
        ({"attn_mask": np.broadcast_to(1.0, (8, 11))}, ValueError, "attn_mask must broadcast"),
        ({"alibi_slopes": np.ones(3)}, ValueError, "alibi_slopes must broadcast"),
        ({"dropout_p": 1.5}, ValueError, "from 0 to 1"),
        ({"scale": np.nan}, ValueError, "finite"),
        ({"is_causal": "yes"}, TypeError, "True or False"),
        ({"rng": 3}, TypeError, "default_rng"),
    ],
)
def test_bad_input(device, changes, error, words):
    with pytest.raises(error, match=f"scaled_dot_product_attention: .*{words}"):
        attention(**dict(zip(("query", "key", "value"), map(put, operands()), strict=True)) | changes)


def attended_to_all(k, v, q):
    k, v = (xp.reshape(x, (1, 1, -1, x.shape[-1])) for x in (k, v))
    return nn.scaled_dot_product_attention(q, k, v) * (k.size // samples.HEADS[1].size)


SAMPLES = {
    "attention": samples.Call(
        "tiled_attention",
        samples.with_gradients(nn.scaled_dot_product_attention, 3),
        samples.HEADS,
        (),
        samples.forcing("tiled_attention"),
    ),
    "cudnn_attention": samples.Call(
        "cudnn",
        nn.scaled_dot_product_attention,
        samples.HEADS,
        (),
        samples.forcing("cudnn"),
        65_000 * samples.HEADS[0][0].size,
    ),
}
LONG_SAMPLES = {
    "long_attention": samples.Call(
        "tiled_attention",
        attended_to_all,
        samples.HEADS[1:],
        (samples.HEADS[0][:1],),
        samples.forcing("tiled_attention"),
        70_000 * 32,
    )
}
