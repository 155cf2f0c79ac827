"""The norms of `nn`, against PyTorch. test_rows.py has the sizes at which the plans change."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._layers.norm import op
from baracuda_array._layers.norm.cuda import columns
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

SHAPE = (3, 6, 4, 6)
#: Each norm, with the shapes of its parameters.
NORMS = {
    "layer": (lambda nn, x, w=None, b=None: nn.layer_norm(x, x.shape[2:], w, b), [SHAPE[2:]] * 2),
    "rms": (lambda nn, x, w=None: nn.rms_norm(x, x.shape[2:], w, 1e-3), [SHAPE[2:]]),
    "group": (lambda nn, x, w=None, b=None: nn.group_norm(x, 2, w, b), [6, 6]),
    "instance": (lambda nn, x, w=None, b=None: nn.instance_norm(x, weight=w, bias=b), [6, 6]),
    "batch": (lambda nn, x, w=None, b=None: nn.batch_norm(x, None, None, w, b, True), [6, 6]),
}
wide_sweep = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)


def operands(name, dtype=xp.float32):
    return [noise(shape, dtype, seed) for seed, shape in enumerate([SHAPE, *NORMS[name][1]])]


def agrees(name, dtype=xp.float32, view=lambda x: x):
    arrays = operands(name, dtype)
    agrees_with_torch(lambda nn, x, *rest: NORMS[name][0](nn, view(x), *rest), *arrays, wrt=range(len(arrays)))


def channels_last(x):
    return x if isinstance(x, torch.Tensor) else xp.moveaxis(xp.asarray(xp.moveaxis(x, 1, -1), order="C"), -1, 1)


@pytest.mark.parametrize("name", NORMS)
def test_values_and_gradients(device, name):
    agrees(name)


@wide_sweep
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_dtype(device, name, dtype):
    agrees(name, dtype)


@wide_sweep
@pytest.mark.parametrize("name", NORMS)
def test_without_parameters(device, name):
    agrees_with_torch(NORMS[name][0], noise(SHAPE))


@pytest.mark.parametrize("name", ["layer", "group"])
def test_a_bias_alone(device, name):
    x, _, bias = operands(name)
    # PyTorch's group norm cannot differentiate a bias that has no weight.
    agrees_with_torch(
        lambda nn, x, b: NORMS[name][0](nn, x, None, b), x, bias, wrt=(0, 1),
        reference=lambda x, b: NORMS[name][0](torch.nn.functional, x, torch.ones_like(b), b),
    )  # fmt: skip


@pytest.mark.parametrize("name", ["layer", "group"])
def test_wide_parameters_of_a_half_precision_input(device, name):
    x, weight, bias = operands(name)
    agrees_with_torch(NORMS[name][0], x.astype(xp.bfloat16), weight, bias.astype(xp.float16), wrt=(0, 1, 2))


def test_channels_last(device):
    agrees("group", view=channels_last)
    x = channels_last(put(noise(SHAPE)))
    for call, _ in NORMS.values():
        assert call(nn, x)._layout.strides == x._layout.strides


@pytest.fixture
def deferred(gpu, monkeypatch):
    """Small batch norms with channels last go the way of large ones. Gives the arrays of one."""
    monkeypatch.setattr(op, "DEFERRED_BYTES", 0)
    monkeypatch.setattr(columns, "SHORTEST_ROW_BYTES", 0)
    x, g = (xp.permute_dims(put(noise((3, 5, 7, 8), xp.float32, seed)), (0, 3, 1, 2)) for seed in range(2))
    return x, put(noise(8, seed=2)), put(noise(8, seed=3)), g


def test_batch_norm_and_its_relu_share_their_passes(deferred):
    (*primals, g), running = deferred, (put(np.zeros(8, "f")), put(np.ones(8, "f")))
    with xp.profile() as profile:
        y, pullback = xp.vjp(lambda x, w, b: nn.relu(nn.batch_norm(x, *running, w, b, training=True)), *primals)
        xp.evaluate(y)
        found = pullback(g)
    large = [launch for launch in profile.launches if launch.bytes_read >= g.nbytes]
    assert [launch.sku.split(".")[1] for launch in large[::2]] == ["batch_norm_statistics", "batch_norm_relu_backward"]
    assert len(large) == 3 and "maximum" in large[1].ops
    tensors = [torch.tensor(widen(x), requires_grad=True) for x in primals]
    moved = torch.zeros(8, dtype=float), torch.ones(8, dtype=float)
    wanted = torch.nn.functional.batch_norm(tensors[0], *moved, *tensors[1:], training=True).relu()
    gradients = torch.autograd.grad(wanted, tensors, torch.tensor(widen(g)))
    for got, value in zip([y, *running, *found], [wanted.detach(), *moved, *gradients], strict=True):
        assert_close(got, value.numpy(), 16, float(value.abs().max()))


def test_the_relu_of_a_batch_norm_passes_cotangents_just_where_it_was_positive(deferred):
    """Each channel has one result that is zero but for roundings, and the bias's gradient counts the positive ones."""
    x, w, _, g = deferred
    b = -xp.asarray(np.asarray(nn.batch_norm(x, None, None, w, training=True))[0, :, 0, 0])
    y, pullback = xp.vjp(lambda x, w, b: nn.relu(nn.batch_norm(x, None, None, w, b, training=True)), x, w, b)
    assert not np.asarray(y)[0, :, 0, 0].any()
    assert_equal(pullback(xp.ones_like(g))[2], (np.asarray(y) > 0).sum((0, 2, 3)).astype("f"))


def _written(y):
    y[0] = -1
    return nn.relu(y)


@pytest.mark.parametrize(
    "then",
    [lambda y: nn.relu(y) + y, lambda y: nn.relu(y[::-1]), _written, lambda y: nn.relu(y) * nn.relu(y), nn.relu_],
)
def test_other_uses_of_a_batch_norm_keep_their_gradients(deferred, then):
    def gradients(x, w, b, g):
        return xp.vjp(lambda x, w, b: then(nn.batch_norm(x, None, None, w, b, training=True)), x, w, b)[1](g)

    wanted = gradients(*(xp.asarray(widen(x), device="cpu") for x in deferred))
    for got, value in zip(gradients(*deferred), map(widen, wanted), strict=True):
        assert_close(got, value, 32, np.abs(value).max())


def test_a_derivative_through_the_pullback_of_a_batch_norm_and_its_relu(deferred):
    def slope(x, w, b, g):
        _, pullback = xp.vjp(lambda w: nn.relu(nn.batch_norm(x, None, None, w, b, training=True)), w)
        return xp.grad(lambda g: xp.sum(pullback(g)[0] * b))(g)

    wanted = widen(slope(*(xp.asarray(widen(x), device="cpu") for x in deferred)))
    assert_close(slope(*deferred), wanted, 16, np.abs(wanted).max())


def test_new_lengths_of_embeddings_do_not_plan_their_norm_with_the_gather(gpu):
    table = put(noise((10, 512)))
    with xp.profile() as profile:
        xp.evaluate(nn.rms_norm(nn.embedding(put(np.arange(130) % 10), table), 512))
    assert [launch.ops for launch in profile.launches] == [("gather",), ("norm",)]


def test_strided_operands(device):
    agrees_with_torch(
        lambda nn, x, w, b: nn.layer_norm(x[:, 1:, 1:25], (24,), w[::2], b[1:]),
        *(noise(shape, seed=seed) for seed, shape in enumerate([(2, 4, 27), 48, 25])),
        wrt=(0, 1, 2),
    )
    agrees_with_torch(lambda nn, x, w, b: nn.group_norm(x[:, 2:], 2, w, b), noise((3, 8, 24)), *operands("group")[1:])


def test_rows_in_another_order(device):
    a, w, g = noise((3, 4, 24)), noise(24, seed=1), noise((4, 3, 24), seed=2)
    agrees_with_torch(lambda nn, x, w: nn.rms_norm(x.swapaxes(0, 1), (24,), w, 1e-3), a, w, wrt=(0, 1))
    pullback = xp.vjp(lambda x: nn.rms_norm(x.swapaxes(0, 1), (24,), put(w)), put(a))[1]
    # A cotangent that is being differentiated takes the formula, which reads the kernel's statistics.
    assert_close(xp.vjp(pullback, put(g))[0][0], np.asarray(pullback(put(g))[0]), 8, 4)


@pytest.mark.parametrize("name", ["layer", "group", "batch"])
def test_a_large_mean(device, name):
    a, *rest = operands(name)
    a, g = a + np.float32(1000), noise(SHAPE, seed=7)
    tensor = torch.tensor(widen(a), requires_grad=True)
    wanted = NORMS[name][0](torch.nn.functional, tensor, *(torch.tensor(widen(p)) for p in rest))
    y, pullback = xp.vjp(lambda *all: NORMS[name][0](nn, *all), put(a), *map(put, rest))
    np.testing.assert_allclose(y, wanted.detach(), atol=1e-3)
    np.testing.assert_allclose(pullback(put(g))[0], torch.autograd.grad(wanted, tensor, torch.tensor(g))[0], atol=2e-3)


def test_half_precision_accumulates_in_float32(device):
    a = np.tile(np.array([300, -300], np.float16), (1, 2048))
    assert_equal(nn.layer_norm(put(a), (4096,)), a / 300)
    assert_equal(nn.rms_norm(put(a), 4096), a / 300)


@wide_sweep
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_default_eps_of_rms_norm(device, dtype):
    eps = 2.0**-52 if dtype is xp.float64 else 2.0**-23
    x = xp.full(8, 2.0**-12, dtype=dtype)
    assert_close(nn.rms_norm(x, (8,)), np.full(8, 2.0**-12 / np.sqrt(2.0**-24 + eps)))


@pytest.mark.parametrize("name", ["layer", "rms", "group"])
def test_nan_stays_in_its_row_and_an_unused_row_spoils_no_gradient(device, name):
    (a, *rest), g = operands(name), noise(SHAPE, seed=7)
    g[1] = 0
    clean = xp.vjp(lambda *all: NORMS[name][0](nn, *all), put(a), *map(put, rest))[1](put(g))
    a[1, 0, 0, 0], a[1, 5, 1, 1] = np.nan, np.inf
    y, pullback = xp.vjp(lambda *all: NORMS[name][0](nn, *all), put(a), *map(put, rest))
    assert_equal(xp.isnan(y), NORMS[name][0](torch.nn.functional, torch.tensor(a)).isnan().numpy())
    for got, wanted in zip(pullback(put(g)), clean, strict=True):
        assert_equal(got, np.asarray(wanted))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", NORMS)
def test_second_derivatives(device, name):
    check_gradients(lambda *all: NORMS[name][0](nn, *all), *operands(name, xp.float64))


@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_running_statistics(device, name):
    ours = [put(noise(6, seed=1)), put(noise(6, seed=2) ** 2)]
    theirs = [torch.tensor(np.asarray(x).copy()) for x in ours]
    mean, (_, weight, bias) = ours[0][...], operands("batch")
    for step in range(2):
        a = 2 * noise(SHAPE, seed=step) + 1
        wanted = getattr(torch.nn.functional, name)(*map(torch.as_tensor, (a, *theirs, weight, bias)), True, 0.25)

        def layer(x):
            return getattr(nn, name)(x, *ours, put(weight), put(bias), True, 0.25)

        assert_close(xp.vjp(layer, put(a))[0] if step else layer(put(a)), wanted.numpy(), 16, 4)
    assert_close(mean, theirs[0].numpy(), 8, 1)
    assert_close(ours[1], theirs[1].numpy(), 8)


@pytest.mark.parametrize("layout", ["plain", "strided", "channels_last"])
def test_an_update_is_not_seen_by_earlier_readers(device, layout):
    a, both = noise(SHAPE), put(np.ones((2, 12), np.float32))
    mean, variance = both[:, ::2] if layout == "strided" else both[:, :6]
    x = channels_last(put(a)) if layout == "channels_last" else put(a)
    doubled, (_, pullback) = 2 * mean, xp.vjp(lambda v: v * variance, put(noise(6)))
    nn.batch_norm(x, mean, variance, training=True, momentum=1)
    assert_equal(doubled, [2] * 6)
    assert_equal(pullback(xp.ones(6))[0], [1] * 6)
    assert_close(mean, widen(a).mean((0, 2, 3)), 8, 1)
    assert_close(variance, widen(a).var((0, 2, 3), ddof=1), 8)
    assert_equal(both[:, -1], [1, 1])


@wide_sweep
@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float64], ids=str)
def test_inference(device, name, dtype):
    x, weight, bias = operands("batch", dtype)
    running = noise(6, dtype, 5), abs(noise(6, dtype, 6))
    agrees_with_torch(lambda nn, *all: getattr(nn, name)(*all, False), x, *running, weight, bias, wrt=(0, 3, 4))


def test_a_numpy_input_goes_to_the_device_of_the_other_arrays(emulated):
    a, w = np.ones((2, 2, 2, 2)), xp.ones(2, device="cpu")
    results = [nn.layer_norm(a, 2, w), nn.rms_norm(a, 2, w), nn.group_norm(a, 1, bias=w), nn.batch_norm(a, w, w)]
    results += [nn.instance_norm(a, weight=w), nn.prelu(a, w), nn.grid_sample(a, xp.asarray(a, device="cpu"))]
    assert {y.device for y in results} == {w.device}


@wide_sweep
def test_arrays_of_two_axes(device):
    for name in ("group", "batch"):
        agrees_with_torch(NORMS[name][0], noise((5, 6)), *operands(name)[1:], wrt=(0, 1, 2), ulps=32)


@wide_sweep
def test_empty_arrays(device):
    for name, (call, _) in NORMS.items():
        _, *parameters = map(put, operands(name))
        y, pullback = xp.vjp(lambda *all, call=call: call(nn, *all), put(noise((0, *SHAPE[1:]))), *parameters)
        assert (y.shape, y.dtype) == ((0, *SHAPE[1:]), xp.float32)
        assert_equal(pullback(y)[1], np.zeros(parameters[0].shape), xp.float32)
    mean, variance = xp.zeros(3), xp.ones(3)
    assert nn.batch_norm(xp.ones((0, 3)), mean, variance, training=True).shape == (0, 3)
    assert_equal(variance, [1, 1, 1])
    assert nn.instance_norm(xp.ones((2, 0, 4))).shape == (2, 0, 4)


def test_a_later_write_changes_no_gradient(device):
    x, weight, bias = map(put, operands("layer"))
    _, pullback = xp.vjp(lambda x, b: nn.layer_norm(x, SHAPE[2:], weight, b), x, bias)
    g = put(noise(SHAPE, seed=7))
    before = np.asarray(pullback(g)[0])
    x[0], weight[0] = 0, 0
    assert_equal(pullback(g)[0], before)


@pytest.mark.parametrize("name", NORMS)
def test_each_pass_is_one_deterministic_plan(gpu, name):
    arrays = [put(a) for a in operands(name)]
    plan = xp.plans.select(lambda *all: NORMS[name][0](nn, *all), *arrays)
    assert plan.sku.startswith("held_rows") and plan.precision.deterministic
    y, pullback = xp.vjp(lambda *all: NORMS[name][0](nn, *all), *arrays)
    assert_equal(plan.run(*arrays), np.asarray(y))
    (backward,), _ = launches(pullback, y)
    assert "norm_backward" in backward.sku


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, v: nn.layer_norm(x, (3,)), ValueError, "layer_norm: normalized_shape must be"),
        (lambda x, v: nn.layer_norm(x, ()), ValueError, "normalized_shape must be"),
        (lambda x, v: nn.layer_norm(x, (4,), v), ValueError, r"weight must have shape \(4,\)"),
        (lambda x, v: nn.rms_norm(x > 0, (4,)), TypeError, "rms_norm: input must hold real floats"),
        (lambda x, v: nn.rms_norm(x, (4,), eps=-1), ValueError, "eps cannot be negative"),
        (lambda x, v: nn.group_norm(x, 2), ValueError, "divide the 3 channels"),
        (lambda x, v: nn.group_norm(x, 0), ValueError, "must be positive"),
        (lambda x, v: nn.group_norm(v, 1), ValueError, "samples, channels"),
        (lambda x, v: nn.instance_norm(x[..., :1]), ValueError, "more than one value"),
        (lambda x, v: nn.instance_norm(x, v), ValueError, "given together"),
        (lambda x, v: nn.batch_norm(x, None, None), ValueError, "must be given unless"),
        (lambda x, v: nn.batch_norm(x, v, v, momentum=None), TypeError, "momentum must be a real number"),
        (lambda x, v: nn.batch_norm(x, v, np.ones(3), training=True), TypeError, "updated in place"),
        (lambda x, v: nn.batch_norm(x, v, xp.broadcast_to(v[0], (3,)), training=True), ValueError, "broadcast view"),
    ],
)
def test_bad_arguments(call, error, message):
    vector = xp.zeros(3, device="cpu")
    with pytest.raises(error, match=message):
        call(xp.ones((2, 3, 4), device="cpu"), vector)
    assert_equal(vector, np.zeros(3))


SAMPLES = {
    "layer_norm": samples.Call(
        "held_rows",
        samples.with_gradients(lambda x, w: nn.layer_norm(x, 2048, w), 2),
        (samples.ROWS,),
        (samples.ROWS[0],),
    ),
    "split_norm": samples.Call(
        "split_rows", lambda x: nn.group_norm(x, 1), (samples.IMAGES,), (), samples.forcing("split_rows")
    ),
    "norm_across": samples.Call(
        "split_columns",
        samples.with_gradients(samples.channels_last(lambda x, w: nn.group_norm(x, 2, w))),
        (samples.period(8, 8, 32),),
        (samples.ROWS[0, :32],),
    ),
}
LONG_SAMPLES = {
    "long_norm": samples.Call(
        "split_rows",
        samples.flat(lambda x: nn.layer_norm(x, x.size)),
        (samples.ROWS,),
        (),
        samples.forcing("split_rows"),
    )
}
