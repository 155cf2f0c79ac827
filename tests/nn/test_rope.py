"""Rotary embeddings against complex multiplication, and ALiBi's slopes."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put

on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def turned(x, positions, width, interleaved=False, base=10000.0):
    angles = torch.as_tensor(positions)[..., None] * base ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    a, b = (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(width // 2), slice(width // 2, width))
    z, y = torch.complex(x[..., a], x[..., b]) * torch.exp(1j * angles), x.clone()
    y[..., a], y[..., b] = z.real, z.imag
    return y


def check(x, width, interleaved):
    agrees_with_torch(
        lambda nn, x: nn.rotary_embedding(x, offset=3, rotary_dim=width, interleaved=interleaved),
        x,
        reference=lambda x: turned(x, np.arange(3, 8), width, interleaved),
    )


@on_cpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("features", "width"), [(12, 12), (12, 4), (11, 6), (7, 6), (2, 2)])
def test_both_pairings_and_partial_widths(device, dtype, interleaved, features, width):
    check(noise((2, 3, 5, features), dtype), width, interleaved)


@pytest.mark.parametrize(("width", "interleaved"), [(16, False), (8, False), (8, True)])
def test_one_pass_that_keeps_the_order_of_axes(gpu, width, interleaved):
    check(noise((2, 3, 5, 16), xp.bfloat16), width, interleaved)
    x, table = xp.permute_dims(put(noise((2, 5, 3, 16))), (0, 2, 1, 3)), put(noise((5, width // 2)))
    found, y = launches(lambda: nn.apply_rotary_embedding(x, table, table, interleaved=interleaved))
    assert len(found) == 1 and y.strides == x.strides


@on_cpu
def test_positions(device):
    x, places = noise((2, 5, 3, 8)), np.array([[0, 1, 7, 7, 2], [10**6, 3, 2, 1, 0]])[..., None]
    for given, wanted in [(places, places), (places[1, :, 0], places[1]), (None, np.arange(5)[:, None])]:
        agrees_with_torch(
            lambda nn, x, given=given: nn.rotary_embedding(x, given, offset=2, base=500.0, seq_dim=1),
            x,
            reference=lambda x, wanted=wanted: turned(x, wanted + 2, 8, base=500.0),
        )


@on_cpu
@pytest.mark.parametrize("interleaved", [False, True])
def test_second_derivatives(device, interleaved):
    x, cos, sin = (noise(shape, xp.float64, seed) for seed, shape in enumerate([(2, 5, 7), (5, 2), (5, 2)]))
    check_gradients(lambda *arrays: nn.apply_rotary_embedding(*arrays, interleaved=interleaved), x, cos, sin)
    check_gradients(lambda x: nn.rotary_embedding(x, rotary_dim=4, interleaved=interleaved) ** 2, x)
    check_gradients(lambda x, places: nn.rotary_embedding(x, places, rotary_dim=6), x, cos[:, 0])


@on_cpu
def test_nothing_to_turn(device):
    for shape, width in [((0, 4), None), ((3, 0), None), ((3, 5), 0)]:
        assert_equal(nn.rotary_embedding(put(noise(shape)), rotary_dim=width), noise(shape))


def test_alibi_slopes(device):
    assert_close(nn.alibi_slopes(8), 0.5 ** np.arange(1, 9), dtype=xp.float32)
    assert_close(nn.alibi_slopes(12), 0.5 ** np.array([*range(1, 9), 0.5, 1.5, 2.5, 3.5]))
    assert_close(nn.alibi_slopes(1, max_bias=4, dtype=xp.float64), [1 / 16], dtype=xp.float64)


@on_cpu
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: nn.rotary_embedding(x[0]), ValueError, "seq_dim"),
        (lambda x: nn.rotary_embedding(x, seq_dim=-1), ValueError, "seq_dim"),
        (lambda x: nn.rotary_embedding(x[:, :5]), ValueError, "even"),
        (lambda x: nn.rotary_embedding(x, rotary_dim=8), ValueError, "width 6"),
        (lambda x: nn.rotary_embedding(x, [0, 1]), ValueError, "positions must"),
        (lambda x: nn.rotary_embedding(xp.ones((3, 3, 6, 2)), x), ValueError, "have 3 axes"),
        (lambda x: nn.rotary_embedding(x, base=0), ValueError, "positive"),
        (lambda x: nn.rotary_embedding(x, offset=0.5), TypeError, "integer"),
        (lambda x: nn.rotary_embedding(x > 0), TypeError, "real floats"),
        (lambda x: nn.apply_rotary_embedding(x, x, x), ValueError, "at most half"),
        (lambda x: nn.apply_rotary_embedding(x, x[:2, :3], x[:2, :3]), ValueError, "broadcast"),
        (lambda x: nn.alibi_slopes(2, max_bias=np.nan), ValueError, "finite"),
        (lambda x: nn.alibi_slopes(2, device="gpu0"), ValueError, "alibi_slopes: "),
        (lambda x: nn.alibi_slopes(0), ValueError, "at least 1"),
        (lambda x: nn.alibi_slopes(2, dtype=xp.int32), TypeError, "floating-point"),
    ],
)
def test_bad_input(device, call, error, words):
    with pytest.raises(error, match=words):
        call(xp.ones((3, 6)))
