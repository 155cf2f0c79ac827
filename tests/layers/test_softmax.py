"""The softmax family of `nn`, against PyTorch. test_rows.py has the sizes at which the plans change."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

NAMES = ["softmax", "log_softmax", "softmin", "logsumexp"]
INF, NAN = np.inf, np.nan


def agrees(name, a, dim, view=lambda x: x, **options):
    reference = getattr(torch if name == "logsumexp" else torch.nn.functional, name)
    agrees_with_torch(
        lambda nn, x: getattr(nn, name)(view(x), dim, **options),
        a,
        reference=lambda x: reference(view(x), dim, **options),
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_every_axis_and_dtype(device, name, dtype):
    for dim in (0, -1):
        agrees(name, noise((35, 3, 24), dtype), dim)


@pytest.mark.parametrize(("name", "dtype"), [*zip(NAMES, FLOATS, strict=True)], ids=str)
def test_values_and_gradients(device, name, dtype):
    agrees(name, noise((3, 5, 24), dtype), -1)


def test_views(device):
    a = noise((4, 6, 40))
    agrees("softmax", a, 1)
    agrees("softmax", a, 1, lambda x: x.mT)
    agrees("softmax", a, -1, lambda x: x[:, 1:, ::2])
    x = xp.permute_dims(put(a), (0, 2, 1))
    assert nn.softmax(x, 1)._layout.strides == x._layout.strides
    wanted = torch.softmax(torch.tensor(a[0, 0]), 0).numpy()
    assert_close(nn.softmax(xp.broadcast_to(put(a[0, 0]), (3, 40)), 1), np.tile(wanted, (3, 1)), 8)
    assert_close(nn.softmax(put(a)[0, 0, ::-1], 0), wanted[::-1], 8)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float32], ids=str)
def test_special_values(device, name, dtype):
    a = np.full((7, 24), -INF)
    a[1, -1], a[2], a[3, :2], a[4, 9], a[5, :2], a[6] = -5, 1e30, (1, INF), NAN, (3e38, -3e38), -3e38
    a = (-a if name == "softmin" else a).astype(dtype)
    reference = getattr(torch if name == "logsumexp" else torch.nn.functional, name)
    assert_close(getattr(nn, name)(put(a), -1), reference(torch.tensor(a.astype(np.float32)), -1).numpy())


@pytest.mark.parametrize("name", NAMES)
def test_a_masked_row_that_is_not_used_spoils_no_gradient(device, name):
    a, g = noise((3, 24)), noise((3, 24) if name != "logsumexp" else 3, seed=1)
    a[1], g[1] = INF if name == "softmin" else -INF, 0
    (gradient,) = xp.vjp(lambda x: getattr(nn, name)(x, 1), put(a))[1](put(g))
    assert_equal(gradient[1], np.zeros(24), xp.float32)
    assert np.isfinite(np.asarray(gradient)).all()


def test_a_masked_row_across_memory(gpu):
    a, g = noise((40, 8)), noise((40, 8), seed=1)
    a[:, 1], g[:, 1] = -INF, 0
    y, pullback = xp.vjp(lambda x: nn.softmax(x, 0), put(a))
    assert_equal(xp.isnan(y), np.isinf(a))
    assert_equal(pullback(put(g))[0] == 0, np.isinf(a))


def test_a_masked_element_ignores_an_infinite_cotangent(device):
    a, g = noise((2, 24)), noise((2, 24), seed=1)
    a[:, 3] = -INF
    pullback = xp.vjp(lambda x: nn.softmax(x, 1), put(a))[1]
    wanted = np.asarray(pullback(put(g))[0])
    g[:, 3] = -INF
    assert_equal(pullback(put(g))[0], wanted)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_second_derivatives(device, name):
    check_gradients(lambda x: getattr(nn, name)(x, -1), noise((3, 4), xp.float64))


def test_a_pullback_can_be_differentiated(device):
    _, pullback = xp.vjp(lambda x: nn.softmax(x, 1), put(noise((3, 4), xp.float64)))
    check_gradients(pullback, noise((3, 4), xp.float64, 1), order=1)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_empty_and_scalar_arrays(device):
    for name in NAMES:
        for shape, dim in (((), 0), ((), -1), ((0, 3), 1), ((3, 0), 1), ((1, 1), 0)):
            agrees(name, noise(shape), dim)


def test_logsumexp_over_several_axes(device):
    a = noise((3, 4, 8), xp.float64)
    agrees("logsumexp", a, (2, 1))
    agrees("logsumexp", a, (0, 2), keepdim=True)
    out = xp.empty(3)
    assert nn.logsumexp(put(a), [1, 2], out=out) is out
    assert_close(out, np.log(np.exp(a).sum((1, 2))))
    assert_close(nn.logsumexp(xp.asarray([0, 0]), 0), np.log(2), dtype=xp.float64)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_dtype_and_implicit_axis(device):
    assert_equal(nn.softmax(xp.asarray([3, 3]), 0, dtype=xp.float16), [0.5, 0.5], xp.float16)
    for shape, axis in (((2, 3), 1), ((2, 3, 4), 0)):
        with pytest.warns(UserWarning, match=f"along axis {axis}"):
            assert_equal(nn.softmax(put(noise(shape))), np.asarray(nn.softmax(put(noise(shape)), axis)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.softmax(x, 2), IndexError, "softmax: axis 2 is out of bounds"),
        (lambda x: nn.softmax(x, 0.0), TypeError, "must be an integer"),
        (lambda x: nn.softmin(x > 0, 0), TypeError, "softmin: input must hold real floats"),
        (lambda x: nn.log_softmax(x, 0, xp.int32), TypeError, "dtype must hold real floats"),
        (lambda x: nn.logsumexp(x, (0, -2)), ValueError, "repeated"),
        (lambda x: nn.logsumexp(x, ()), ValueError, "at least one axis"),
        (lambda x: nn.logsumexp(x, 0, "yes"), TypeError, "keepdim must be True or False"),
        (lambda x: nn.logsumexp(x * 1j, 0), TypeError, "complex"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((2, 3), device="cpu"))


def test_a_pending_operand_is_fused_unless_bits_must_repeat(gpu):
    x, mask = put(noise((16, 64))), put(noise(64))
    (fused,), y = launches(lambda: nn.softmax(x * 0.5 + mask, -1))
    assert fused.sku.startswith("reduce.rows.held")
    with xp.plans.prefer(deterministic=True):
        (_, kernel), z = launches(lambda: nn.softmax(x * 0.5 + mask, -1))
    assert kernel.sku.startswith("held_rows.softmax")
    assert_close(y, np.asarray(z), 8)


def scaled(function):
    """For a result whose sum or norm is constant, which as its own cotangent would give a gradient of nearly zero."""

    def both(x, *others):
        y, pullback = xp.vjp(lambda x: function(x, *others), x)
        return y, *pullback(x)

    return both


def weights_of_a_period(x):
    return nn.softmax(xp.reshape(x, (-1,)), 0) * (len(x) // samples.PERIOD)


SAMPLES = {
    "softmax": samples.Call("held_rows", scaled(lambda x: nn.softmax(x, -1)), (samples.ROWS,)),
    "clustered_softmax": samples.Call(
        "cluster_rows", lambda x: nn.softmax(x, -1), (samples.ROWS,), (), samples.forcing("cluster_rows")
    ),
    "softmax_across": samples.Call("held_columns", lambda x: nn.softmax(x, 1), (samples.period(40, 64),)),
}
LONG_SAMPLES = {
    "long_softmax": samples.Call("split_rows", weights_of_a_period, (samples.ROWS,), (), samples.forcing("split_rows"))
}


@pytest.mark.parametrize("algorithm", ["held_rows", "cluster_rows", "split_rows"])
@pytest.mark.parametrize("dtype", [xp.float32, xp.float64])
def test_special_runs_the_kernels_and_keeps_tiny_terms(algorithm, dtype, gpu):
    a = noise((8, 2051), dtype) - 40
    a[:, 1500] = 0
    a[1, 7] = 0
    a[2] = noise(2051, dtype) * 5
    a[3], a[4, 9], a[5, 3::600], a[6, 2050], a[7, :1400] = -np.inf, np.inf, np.inf, np.nan, -np.inf
    exact = xp.asarray(widen(a), device="cpu")
    for function in (xp.special.logsumexp, xp.special.log_softmax, xp.special.softmax):
        with xp.plans.prefer(algorithm=algorithm), xp.profile() as profile:
            found = function(put(a), axis=1)
            xp.evaluate(found)
        assert profile.launches[-1].sku.startswith(algorithm)
        assert_close(found, np.asarray(function(exact, axis=1)), ulps=64)
    assert 0 < float(xp.special.logsumexp(put(a), axis=1)[0]) < 1e-12


@pytest.mark.parametrize(("dtype", "gap", "wanted"), [(xp.bfloat16, 7, 1.244e-3), (xp.float16, 9, 1.688e-4)])
def test_special_keeps_a_small_gradient_in_half_precision(dtype, gap, wanted, device):
    gradient = xp.grad(lambda x: xp.special.softmax(x, -1)[0])(put([0, -gap, -gap - 1], dtype))
    assert float(gradient[0]) == pytest.approx(wanted, rel=0.01)
