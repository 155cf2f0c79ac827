"""The convolutions of `nn`, `unfold` and `fold`: arguments, layouts and gradients, against PyTorch."""

import inspect

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._primitives.conv import cpu as cpu_conv
from tests import samples
from tests.against_jax import not_emulated, on_cpu
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

#: The function, the shapes of input and weight, the channels of the result, and the options.
CALLS = [
    ("conv1d", (2, 4, 11), (6, 2, 3), 6, {"stride": 2, "padding": 3, "dilation": 2, "groups": 2}),
    ("conv1d", (3, 9), (2, 3, 4), 2, {"padding": "same", "dilation": 3}),
    ("conv2d", (2, 3, 7, 8), (4, 3, 3, 2), 4, {"stride": [2, 3], "padding": (1, 0)}),
    ("conv2d", (1, 3, 5, 6), (6, 1, 2, 4), 6, {"padding": "same", "groups": 3}),
    ("conv2d", (2, 5, 4), (3, 2, 5, 1), 3, {"padding": "valid", "stride": (2,)}),
    ("conv2d", (1, 2, 2, 1), (2, 2, 1, 1), 2, {"padding": 4, "stride": 3}),
    ("conv3d", (2, 2, 4, 5, 6), (3, 2, 2, 3, 1), 3, {"stride": (1, 2, 2), "padding": 1, "dilation": (2, 1, 1)}),
    ("conv_transpose1d", (2, 4, 5), (4, 3, 3), 6, {"stride": 3, "padding": 2, "output_padding": 2, "groups": 2}),
    ("conv_transpose2d", (3, 4, 5), (3, 2, 2, 3), 2, {"stride": (2, 1), "output_padding": 1, "dilation": (1, 2)}),
    ("conv_transpose3d", (2, 2, 3, 2, 3), (2, 3, 1, 2, 3), 3, {"stride": 2, "padding": (1, 0, 1)}),
]


def channels_last(a):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(a, 1, -1)), -1, 1)


def check_call(name, x, w, outputs, options, dtype):
    arrays = noise(x, dtype), noise(w, dtype, 1), noise((outputs,), dtype, 2)
    ulps = 2 if dtype.itemsize == 2 else 16
    agrees_with_torch(lambda nn, *arrays: getattr(nn, name)(*arrays, **options), *arrays, wrt=(0, 1, 2), ulps=ulps)


@not_emulated
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_arguments(call, device):
    check_call(*call, xp.float32)


@on_cpu
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("elements", [1, 100, 1 << 20])
def test_the_cpu_in_pieces_of_any_size(dtype, elements, device, monkeypatch):
    monkeypatch.setattr(cpu_conv, "MOST_ELEMENTS", elements)
    for call in CALLS:
        check_call(*call, dtype)


@on_cpu
@pytest.mark.parametrize("transposed", [False, True])
def test_derivatives_of_higher_orders_and_complex_numbers(transposed, device):
    function = nn.conv_transpose2d if transposed else nn.conv2d
    for dtype in (xp.float64, xp.complex128):
        arrays = noise((2, 4, 5, 4), dtype), noise((4, 2, 2, 3), dtype, 1), noise((4,), dtype, 2)
        wanted = getattr(torch, function.__name__)(*map(torch.tensor, arrays), 2, 1, groups=2)
        assert_close(function(*arrays, 2, 1, groups=2), wanted.numpy(), 8, 10, dtype)
        check_gradients(lambda *arrays: function(*arrays, 2, 1, groups=2), *arrays, order=3)


@on_cpu
def test_views_as_operands_and_cotangents(device):
    def views(x, w, b):
        return nn.conv1d(xp.broadcast_to(x[::-1, ::2], (2, 3, 4)), xp.permute_dims(w, (2, 1, 0)), b[1::2])

    arrays = noise((3, 8), xp.float64), noise((2, 3, 2), xp.float64, 1), noise((4,), xp.float64, 2)
    check_gradients(views, *arrays)
    check_gradients(lambda *arrays: xp.sum(views(*arrays)), *arrays)
    check_gradients(lambda x: nn.conv1d(x, x, padding=1), noise((2, 2, 3), xp.float64))


def test_layouts_are_kept(device):
    x, w = noise((2, 4, 5, 5)), noise((4, 4, 3, 3), seed=1)
    for x_last, w_last in [(False, False), (True, False), (False, True)]:
        arrays = [put(channels_last(a) if last else a) for a, last in ((x, x_last), (w, w_last))]
        y, pullback = xp.vjp(nn.conv2d, *arrays)
        assert (y._layout.strides[1] == 1) == (x_last or w_last)
        assert (nn.conv_transpose2d(*arrays)._layout.strides[1] == 1) == (x_last or w_last)
        for gradient, primal in zip(pullback(xp.broadcast_to(put(np.float32(1)), y.shape)), arrays, strict=True):
            assert gradient._layout.matches(primal._layout)


def test_only_the_wanted_gradients_are_computed(device):
    x, w, g = put(noise((2, 4, 5))), put(noise((4, 4, 3))), put(noise((2, 4, 3)))
    for function, primal in ((lambda x: nn.conv1d(x, w), x), (lambda w: nn.conv1d(x, w), w)):
        assert [launch.ops for launch in launches(xp.vjp(function, primal)[1], g)[0]] == [("conv",)]


@not_emulated
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu"])
def test_activations(activation, device):
    arrays = noise((2, 3, 6)), noise((3, 3, 2), seed=1), noise((3,), seed=2)
    for name in ("conv1d", "conv_transpose1d"):
        agrees_with_torch(
            lambda nn, *arrays, name=name: getattr(nn, name)(*arrays, activation=activation),
            *arrays,
            wrt=(0, 1, 2),
            ulps=16,
            reference=lambda *a, name=name: getattr(torch.nn.functional, activation)(getattr(torch, name)(*a)),
        )


def test_the_plan_can_be_selected_and_run(device):
    x, w, b = put(noise((2, 4, 5, 5))), put(noise((4, 4, 3, 3), seed=1)), put(noise((4,), seed=2))
    plan = xp.plans.select(nn.conv2d, x, w, b, padding=1, activation="relu")
    assert plan.sku.startswith("conv.")
    assert plan.precision[:2] == ("float32", xp.float32)
    assert_close(plan.run(x, w, b), np.maximum(np.asarray(nn.conv2d(x, w, b, padding=1)), 0), 8, 10)


def test_a_bias_of_any_layout_and_operands_that_are_pending_or_on_the_host(device):
    x, w, b = noise((2, 4, 5)), noise((4, 4, 3), seed=1), noise((9,), seed=2)
    for key in (slice(4), slice(1, 5), slice(8, 0, -2)):
        wanted = torch.conv1d(*map(torch.tensor, (2 * x, w, b[key].copy()))).numpy()
        assert_close(nn.conv1d(2 * put(x), w, put(b)[key]), wanted, 8, 10)


def test_a_transposed_convolution_runs_on_the_stream_of_its_input(gpu):
    w = put(noise((4, 4, 3)))
    with xp.Stream() as stream:
        x = put(noise((2, 4, 5)))
    assert nn.conv_transpose1d(x, w).stream == nn.conv1d(x, w).stream == stream


def test_empty_arrays(device):
    b = put(np.float32([-1, 2]))
    y, pullback = xp.vjp(nn.conv1d, xp.ones((0, 3, 5), dtype=xp.float32), put(noise((2, 3, 2))), b)
    assert y.shape == (0, 2, 4)
    assert_equal(pullback(y)[1], np.zeros((2, 3, 2), np.float32))
    x, w = xp.ones((1, 0, 3), dtype=xp.float32), xp.ones((2, 0, 2), dtype=xp.float32)
    assert_equal(nn.conv1d(x, w, b, activation="relu"), np.float32([[[0, 0], [2, 2]]]))
    assert nn.unfold(xp.ones((0, 2, 3, 3)), 2, padding=1).shape == (0, 8, 16)
    assert nn.fold(xp.ones((0, 8, 4)), 3, 2).shape == (0, 2, 3, 3)


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ValueError, "must have 4 axes", {"input": np.ones((4, 4))}),
        (ValueError, "must have 2 channels", {"weight": np.ones((2, 2, 3, 3))}),
        (ValueError, "at least one element", {"weight": np.ones((2, 4, 0, 3))}),
        (ValueError, "no positions", {"dilation": 3}),
        (ValueError, "bias must have shape", {"bias": np.ones(3)}),
        (ValueError, "groups must be positive and divide", {"groups": 4}),
        (ValueError, "groups must be positive", {"groups": 0}),
        (ValueError, "stride must be", {"stride": 0}),
        (ValueError, "stride must be", {"stride": [1, 1, 1]}),
        (ValueError, "padding must be", {"padding": -1}),
        (ValueError, "one of 'same', 'valid'", {"padding": "full"}),
        (ValueError, "needs a stride of 1", {"padding": "same", "stride": 2}),
        (ValueError, "activation must be", {"activation": "tanh"}),
        (ValueError, "activation must be", {"activation": ["relu"]}),
        (TypeError, "stride must be an integer", {"stride": 1.0}),
        (TypeError, "stride must be an integer", {"stride": (1.0, True)}),
        (TypeError, "groups must be an integer", {"groups": True}),
        (TypeError, "weight must be float64", {"weight": np.ones((2, 4, 3, 3), np.float32)}),
        (TypeError, "bias must be float64", {"bias": np.ones(2, np.float32)}),
        (TypeError, "must hold numbers", {"input": np.ones((4, 5, 5), bool)}),
    ],
)
def test_bad_arguments(error, message, changes, device):
    good = {"input": xp.ones((1, 4, 5, 5)), "weight": xp.ones((2, 4, 3, 3))}
    nn.conv2d(**good)
    nn.conv2d(**good, stride=(1, 1))
    with pytest.raises(error, match=f"conv2d: .*{message}"):
        nn.conv2d(**good | changes)


def test_other_bad_arguments(emulated):
    x, w = xp.ones((1, 2, 5)), xp.ones((2, 2, 3))
    for error, message, call in [
        (ValueError, "output_padding must be less", lambda: nn.conv_transpose1d(x, w, stride=2, output_padding=2)),
        (TypeError, "padding must be an integer", lambda: nn.conv_transpose1d(x, w, padding="same")),
        (ValueError, "cpu", lambda: nn.conv1d(x, w.to_device("cpu"))),
        (TypeError, "needs real floats", lambda: nn.conv1d([[1]], [[[1]]], activation="gelu")),
        (ValueError, "unfold: input must be", lambda: nn.unfold(x[0], 1)),
        (ValueError, "unfold: no window fits", lambda: nn.unfold(x, 3)),
        (ValueError, "fold: for these sizes", lambda: nn.fold(x, (2, 4), (1, 2))),
    ]:
        with pytest.raises(error, match=message):
            call()


def check_folding(shape, options, dtype):
    x, ulps = noise(shape, dtype), 1 if dtype.itemsize == 2 else 8
    agrees_with_torch(lambda nn, x: nn.unfold(x, *options), x, ulps=ulps)
    windows = noise(tuple(torch.nn.functional.unfold(torch.empty(shape), *options).shape), dtype)
    agrees_with_torch(lambda nn, x: nn.fold(x, shape[-2:], *options), windows, ulps=ulps)


@on_cpu
@pytest.mark.parametrize("options", [(3,), (2, 1, 0, 2), ((3, 2), (1, 3), (2, 1), (2, 3)), (1, 1, 1, 4), (5, 1, 1, 2)])
def test_folding(options, device):
    for dtype in FLOATS:
        check_folding((2, 3, 7, 8), options, dtype)
    check_folding((2, 6, 5), options, xp.float32)
    check_gradients(lambda x: nn.fold(nn.unfold(x.mT, *options) ** 2, (6, 5), *options), noise((2, 5, 6), xp.float64))


def test_folding_on_a_gpu_is_one_pass(gpu):
    check_folding((2, 3, 7, 8), (3, 1, 1, 2), xp.bfloat16)
    assert len(launches(nn.fold, put(noise((2, 27, 56))), (7, 8), 3, 1, 1)[0]) == 1


@on_cpu
def test_unfold_copies_and_both_have_the_signatures_of_pytorch(device):
    x = xp.ones((1, 2, 2))
    nn.unfold(x, 1)[...] = 0
    nn.fold(x, (1, 2), 1)[...] = 0
    assert_equal(x, np.ones((1, 2, 2)))
    for name in ("fold", "unfold"):
        ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (nn, torch.nn.functional))
        assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]


def test_folding_with_a_stride_far_beyond_the_image(device):
    check_folding((2, 3, 4, 5), (2, 1, 1, (2**28, 2**29)), xp.float32)


def padded_conv(x, w):
    return nn.conv2d(x, w, padding=1, groups=x.shape[1] // w.shape[1])


SAMPLES = {
    "cudnn_conv": samples.Call(
        "cudnn", padded_conv, (samples.IMAGES,), (samples.FILTERS,), samples.forcing("cudnn"), samples.NARROW
    ),
    "implicit_conv": samples.Call(
        "implicit_gemm",
        padded_conv,
        (samples.IMAGES,),
        (samples.FILTERS,),
        samples.forcing("implicit_gemm"),
        samples.NARROW,
    ),
    "im2col_conv": samples.Call(
        "im2col",
        samples.with_gradients(padded_conv, 2),
        (samples.IMAGES,),
        (samples.FILTERS,),
        samples.forcing("im2col"),
    ),
    "direct_conv": samples.Call(
        "direct_conv",
        samples.with_gradients(nn.conv2d, 2),
        (samples.IMAGES,),
        (samples.FILTERS[:4, :, :1, :2],),
        samples.forcing("direct_conv"),
    ),
    "depthwise_conv": samples.Call(
        "direct_conv",
        samples.with_gradients(padded_conv, 2),
        (samples.IMAGES,),
        (samples.FILTERS[:, :1],),
        samples.forcing("direct_conv"),
    ),
}
LONG_SAMPLES = {
    "long_conv": samples.Call(
        "direct_conv",
        samples.with_gradients(samples.flat(lambda x, w: nn.conv1d(x, w, stride=2), 1, 1)),
        (samples.ROWS,),
        (samples.FILTERS[:1, :1, 0, :2],),
        samples.forcing("direct_conv"),
    )
}
