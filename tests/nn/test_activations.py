"""Activations, gates, dropout, sparsemax and the scalings of `nn`."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("device")

PLAIN = (
    "relu relu6 hardtanh leaky_relu elu selu celu gelu sigmoid tanh logsigmoid silu softplus mish hardsigmoid "
    "hardswish hardshrink softshrink tanhshrink softsign rrelu glu normalize"
)
CALLS = {
    **{name: lambda nn, x, name=name: getattr(nn, name)(x) for name in PLAIN.split()},
    "threshold": lambda nn, x: nn.threshold(x, 0.5, -7),
    "hardtanh with limits": lambda nn, x: nn.hardtanh(x, -3, 0.5),
    "elu and celu with alpha": lambda nn, x: (nn.elu(x, 0.3), nn.celu(x, 0.25), nn.leaky_relu(x, -2)),
    "softplus with beta": lambda nn, x: nn.softplus(x, -2, 3),
    "gelu by tanh": lambda nn, x: nn.gelu(x, approximate="tanh"),
    "glu on channels": lambda nn, x: nn.glu(x, 1),
    "other norms": lambda nn, x: (nn.normalize(x, 1, (0, 2)), nn.normalize(x, 3.5, -1), nn.normalize(x, eps=6)),
    "local_response_norm": lambda nn, x: [nn.local_response_norm(x, size, 0.3, 0.6, 2) for size in (2, 5, 11)],
}
KINKS = [0, 0.5, -0.5, 1, -1, 3, -3, 6, 25, -25]


def sample(dtype):
    a = noise((2, 8, 4), xp.float64) * 3
    a.flat[: len(KINKS)] = KINKS
    return a.astype(dtype).transpose(0, 2, 1).copy().transpose(0, 2, 1)


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, device):
    for dtype in FLOATS if str(device) == "cpu" else [FLOATS[list(CALLS).index(name) % 4]]:
        # PyTorch's hardsigmoid has a slope of single precision.
        agrees_with_torch(CALLS[name], sample(dtype), ulps=1e9 if (name, dtype) == ("hardsigmoid", xp.float64) else 8)
    if str(device) == "cpu":
        check_gradients(lambda x: CALLS[name](nn, x), noise((2, 8, 4), xp.float64))


def test_prelu_and_gates():
    for weight in (noise(8), noise(1), noise(())):
        agrees_with_torch(lambda nn, x, w: nn.prelu(x, w), sample(xp.float32), weight, wrt=(0, 1))
    functional = torch.nn.functional
    for ours, gate in ((nn.swiglu, functional.silu), (nn.geglu, functional.gelu)):
        reference = lambda x, gate=gate: x[:, :4] * gate(x[:, 4:])  # noqa: E731
        agrees_with_torch(lambda _, x, ours=ours: ours(x, 1), sample(xp.bfloat16), reference=reference, ulps=1)


def test_extremes_integers_and_empty_arrays():
    a = np.float32([-1e4, -100, 100, 1e4])
    for name in ("softplus", "silu", "mish", "gelu", "gelu by tanh", "relu"):
        y, pullback = xp.vjp(lambda x, name=name: CALLS[name](nn, x), put(a))
        assert_close(y, np.maximum(a, 0), 1, 1e-20)
        assert_close(pullback(xp.ones(4))[0], a > 0, 1, 1e-20)
        assert CALLS[name](nn, put(a[:0])).shape == (0,)
    assert_equal(nn.relu(put([np.nan, -1])), [np.nan, 0])
    assert_equal(nn.relu6(put(np.int8([-3, 4, 9]))), np.int8([0, 4, 6]))


@pytest.mark.parametrize("name", ["relu", "hardtanh", "leaky_relu", "elu", "selu", "celu", "rrelu"])
def test_in_place(name):
    def changed(x):
        y = x * 1
        row = y[1]
        assert getattr(nn, name + "_")(row) is row
        return y * y

    a = noise((2, 5), xp.float64)
    assert_equal(changed(put(a))[1], widen(getattr(nn, name)(put(a[1]))) ** 2)
    check_gradients(changed, a, order=1)


def test_dropout_draws_scales_and_repeats_its_mask_backwards():
    x = put(np.ones((50, 100), np.float32)).T
    y, pullback = xp.vjp(lambda x: nn.dropout(x, 0.2, rng=xp.random.default_rng(1)), x)
    assert y.strides == x.strides
    assert np.unique(widen(y)).tolist() == [0, 1.25]
    assert abs(widen(y).mean() - 1) < 0.03
    assert_equal(pullback(x)[0], np.asarray(y))
    assert_equal(nn.dropout(x, 0.2, rng=xp.random.default_rng(1)), np.asarray(y))
    assert_equal(nn.dropout(x, 1), np.zeros(x.shape, "f"))
    kept = nn.dropout(x, training=False)
    x[...] = 2
    assert_equal(kept, np.ones(x.shape, "f"))


def test_dropout_stores_no_mask(device):
    if str(device) == "cpu":
        pytest.skip("the CPU does not fuse")
    x = put(noise(4000, xp.bfloat16))
    assert [entry.bytes_written for entry in launches(xp.grad(lambda x: xp.sum(nn.dropout(x) * x)), x)[0]] == [x.nbytes]


def test_channels_and_alpha_dropout():
    rng = xp.random.default_rng(2)
    forms = [(nn.dropout1d, 3, 1), (nn.dropout1d, 2, 1), (nn.dropout2d, 4, 2), (nn.dropout3d, 4, 3)]
    for function, rank, shared in [*forms, (nn.feature_alpha_dropout, 3, 1)]:
        shape = (12,) * (rank - shared) + (3,) * shared
        rows = widen(function(xp.ones(shape), training=True, rng=rng)).reshape(-1, 3**shared)
        assert (rows == rows[:, :1]).all()
        assert len(np.unique(rows)) == 2
    y = widen(nn.alpha_dropout(put(noise(20_000)), 0.3, True, rng=rng))
    assert abs(y.mean()) < 0.03
    assert abs(y.std() - 1) < 0.03
    slopes = -widen(nn.rrelu(-xp.ones(1000), 0.1, 0.3, True, rng=rng))
    assert 0.1 <= slopes.min() < 0.11 < 0.29 < slopes.max() <= 0.3


def test_gumbel_softmax():
    chances = np.array([0.1, 0.6, 0.3, 1e-30])
    logits = xp.broadcast_to(put(np.log(chances), xp.float32), (4000, 4))

    def draw(x, hard=False, tau=0.7):
        return nn.gumbel_softmax(x, tau, hard, rng=xp.random.default_rng(3))

    (hard, first), (soft, second) = (xp.vjp(lambda x, hard=hard: draw(x, hard), logits) for hard in (True, False))
    assert_equal(hard, np.eye(4, dtype="f")[widen(soft).argmax(1)])
    np.testing.assert_allclose(widen(hard).mean(0), chances, atol=0.03)
    seed = put(noise((4000, 4)))
    assert_close(first(seed)[0], widen(second(seed)[0]), 4, 1)
    check_gradients(lambda x, tau: draw(x, tau=tau), noise((2, 3), xp.float64), np.array(0.5), order=1)


def test_a_hard_draw_follows_an_array_of_temperatures():
    assert_equal(nn.gumbel_softmax(put([100.0, 200.0]), put([1.0, 1000.0]), hard=True), np.array([1.0, 0.0]))


def test_arrays_without_axes():
    assert_equal(nn.normalize(put(-3.0), dim=0), np.array(-1.0))
    assert_equal(nn.normalize(put(-3.0), p=1, dim=-1), np.array(-1.0))
    assert_equal(nn.sparsemax(put(-3.0)), np.array(1.0))


def test_a_parameter_can_be_a_bfloat16_scalar():
    assert_equal(nn.leaky_relu(put([-2.0]), xp.bfloat16.type(0.5)), np.array([-1.0]))


def projected(a):
    """Onto the simplex, by bisection on the threshold."""
    low = a.max(-1, keepdims=True) - 1
    for k in range(1, 60):
        low = np.where(np.maximum(a - low - 2.0**-k, 0).sum(-1, keepdims=True) >= 1, low + 2.0**-k, low)
    return np.maximum(a - low, 0)


@pytest.mark.parametrize(("length", "dtype"), [(1, "float64"), (33, "bfloat16"), (5000, "float32")])
def test_sparsemax(length, dtype):
    a = (noise((3, length), xp.float64) * [[1], [0.01], [1]] + [[0], [0], [1000]]).astype(dtype)
    a[0, 1::2] = -np.inf
    assert_close(nn.sparsemax(put(a.T), 0), projected(widen(a)).T, 4, 0.25, dtype)


def test_sparsemax_gradients_and_nan():
    check_gradients(lambda x: nn.sparsemax(x) ** 2, noise((3, 6), xp.float64))
    assert np.isnan(widen(nn.sparsemax(put([[np.nan, 0], [-np.inf, -np.inf]])))).all()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: nn.gelu(x, "erf"), ValueError),
        (lambda x: nn.silu(x > 0), TypeError),
        (lambda x: nn.relu(np.ones(2), inplace=True), TypeError),
        (lambda x: nn.hardtanh(x, 1, 0), ValueError),
        (lambda x: nn.hardtanh(xp.arange(3), 0, 0.5), ValueError),
        (lambda x: nn.hardtanh(xp.astype(x, xp.uint8)), ValueError),
        (lambda x: nn.prelu(x, xp.ones(2)), ValueError),
        (lambda x: nn.glu(x), ValueError),
        (lambda x: nn.celu(x, 0), ValueError),
        (lambda x: nn.softshrink(x, -1), ValueError),
        (lambda x: nn.dropout(x, 1.5), ValueError),
        (lambda x: nn.dropout(x, rng=0), TypeError),
        (lambda x: nn.dropout3d(x), ValueError),
        (lambda x: nn.gumbel_softmax(x, 0), ValueError),
        (lambda x: nn.gumbel_softmax(x[0], x[:, :1]), ValueError),
        (lambda x: nn.gumbel_softmax(x, eps=1e-3), ValueError),
        (lambda x: nn.local_response_norm(x, 2), ValueError),
    ],
)
def test_refusals(call, error):
    with pytest.raises(error, match=r"^\w+: "):
        call(xp.ones((2, 3)))
