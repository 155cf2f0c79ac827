"""`cross_entropy` and `nll_loss` against PyTorch, and the kernels on both sides of each change of plan."""

import math

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._layers.cross_entropy import cuda as planner
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

cpu_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)
cpu_or_cuda = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)


def classes_for(shape, dtype=np.int64):
    """The first and the last class occur, and a row is ignored if there are more than two."""
    axis = min(len(shape) - 1, 1)
    target = np.array(np.random.default_rng(1).integers(0, shape[axis], shape[:axis] + shape[axis + 1 :]), dtype)
    target.flat[:3] = [shape[axis] - 1, 0, -100][: target.size]
    return target


def arguments(shape, dtype=xp.float32, *, soft=False, weighted=False):
    target = np.abs(noise(shape, dtype, 1)) if soft else classes_for(shape)
    weight = [(np.abs(noise(shape[min(len(shape) - 1, 1)], seed=2)) + 0.5).astype(dtype)] * weighted
    return (3 * noise(shape)).astype(dtype), target, *weight


def check(shape, dtype=xp.float32, *, soft=False, weighted=False, view=lambda x: x, **options):
    """Compares with PyTorch, and gives the scopes of the plans of inference and of both passes."""
    x = arguments(shape, dtype)[0]
    rest = arguments(view(x).shape, dtype, soft=soft, weighted=weighted)[1:]
    with xp.profile() as profile:
        agrees_with_torch(
            lambda nn, x, *rest: nn.cross_entropy(view(x), *rest, **options),
            *(x, *rest),
            ulps=2 if dtype.itemsize == 2 else 32,
        )
    return " ".join(launch.sku.split("_")[0] for launch in profile.launches if "cross_entropy" in launch.sku)


@cpu_only
@pytest.mark.parametrize("shape", [(5,), (6, 5), (3, 5, 4), (2, 5, 1, 3)])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_every_option(device, shape, reduction):
    for weighted in (False, True):
        for soft in (False, True):
            for smoothing in (0.0, 0.2, 1.0):
                check(shape, xp.float64, soft=soft, weighted=weighted, reduction=reduction, label_smoothing=smoothing)
        given = arguments(shape, xp.float64, weighted=weighted)
        agrees_with_torch(lambda nn, *a: nn.nll_loss(*a, reduction=reduction), *given)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dtypes(device, dtype):
    assert check((5, 67), dtype) == ("" if device == xp.Device("cpu") else "held held held")
    if device == xp.Device("cpu") or dtype is xp.float32:
        agrees_with_torch(lambda nn, *a: nn.nll_loss(*a), *arguments((5, 7), dtype, weighted=True), ulps=4)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((7, 515), xp.float16, {"label_smoothing": 0.3, "weighted": True, "reduction": "none"}),
        ((40, 16), xp.bfloat16, {"label_smoothing": 0.1, "weighted": True, "soft": True, "reduction": "sum"}),
        ((4, 1001), xp.float32, {"soft": True, "reduction": "none"}),
        ((3, 6, 33), xp.float32, {"view": lambda x: x[:, :-1].swapaxes(1, 2), "reduction": "none"}),
        ((2, 3, 4, 8), xp.float32, {"view": lambda x: x.swapaxes(1, 3), "reduction": "none"}),
        ((5, 80), xp.float32, {"view": lambda x: x[:, 1::2]}),
    ],
)
def test_options_and_layouts_of_the_kernels(gpu, shape, dtype, options):
    assert check(shape, dtype, **options) == "held held held"


def test_long_rows(gpu, monkeypatch):
    clusters = devices.opened[str(gpu)].driver.largest_cluster > 1
    assert check((1, 18432)) == "held held held"
    assert check((1, 18436)) == ("cluster cluster split" if clusters else "held held held")
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    with xp.plans.prefer(algorithm="split_rows"):
        assert check((3, 2501), label_smoothing=0.1, weighted=True) == "split split split"


def test_many_long_rows_are_streamed(gpu):
    rows = planner.FEWEST_ROWS * devices.opened[str(gpu)].driver.multiprocessors
    assert check((rows, 1024)) == "streamed streamed held"
    for shape in ((rows - 1, 1024), (rows, 1020)):
        assert xp.plans.select(nn.cross_entropy, *map(put, arguments(shape))).sku.startswith("held_rows")


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((9, 2603), xp.bfloat16, {"label_smoothing": 0.1, "weighted": True, "reduction": "none"}),
        ((2, 4, 3), xp.float16, {"view": lambda x: x[:, 1:].swapaxes(1, 2)}),
    ],
)
def test_streaming_rows_that_start_anywhere(gpu, shape, dtype, options):
    with xp.plans.prefer(algorithm="streamed_rows"):
        assert check(shape, dtype, **options) == "streamed streamed held"


@pytest.mark.parametrize("algorithm", ["streamed_rows", "cluster_rows", "split_rows"])
def test_an_odd_vocabulary(real_gpu, algorithm):
    if algorithm != "cluster_rows" or devices.opened[str(real_gpu)].driver.largest_cluster > 1:
        with xp.plans.prefer(algorithm=algorithm):
            assert check((9, 50257), xp.bfloat16, label_smoothing=0.1).startswith(algorithm.split("_")[0])


def test_many_blocks_add_the_losses(gpu, monkeypatch):
    monkeypatch.setattr(planner, "ADDING_THREADS", 32)
    assert check((32 * 17 + 1, 11)) == "held held held"


@cpu_or_cuda
def test_classes_across_memory_take_the_composite(device):
    assert not check((2, 5, 3, 4), weighted=True, label_smoothing=0.1)


def test_only_the_gradient_is_as_large_as_the_logits(gpu):
    x, target = map(put, arguments((64, 67)))
    seed = put(np.float32(1))
    assert xp.plans.select(nn.cross_entropy, x, target).precision.deterministic
    (forward,), _ = launches(nn.cross_entropy, x, target)
    before = xp.memory_info().in_use
    _, pullback = xp.vjp(lambda x: nn.cross_entropy(x, target), x)
    assert xp.memory_info().in_use - before < x.nbytes / 4
    (backward,), _ = launches(pullback, seed)
    assert "cross_entropy" in forward.sku and "cross_entropy_backward" in backward.sku


def test_channels_last_stays(device):
    x = put(noise((2, 3, 4, 8))).swapaxes(1, 3)
    target = put(classes_for(x.shape, np.int32))
    assert xp.grad(lambda x: nn.cross_entropy(x, target))(x)._layout.strides == x._layout.strides


def test_extreme_logits(device):
    a = np.float32([[1, 2, -np.inf], [np.nan, 0, 0], [1e4, 0, 3], [1e6, 1e6, 1e6], [np.inf, 0, 0], [-np.inf] * 3])
    target, small = put([1, -100, 2, 0, 1, 1]), math.log1p(math.exp(-1))
    losses, pullback = xp.vjp(lambda x: nn.cross_entropy(x, target, reduction="none"), put(a))
    assert_close(losses, [small, 0, 9997, math.log(3), np.nan, np.nan], 16)
    share = 1 / (1 + math.e)
    wanted = [[share, -share, 0], [0, 0, 0], [1, 0, -1], [-2 / 3, 1 / 3, 1 / 3], [0, 0, 0], [np.nan] * 3]
    assert_close(pullback(put(np.float32([1, 1, 1, 1, 0, 1])))[0], wanted, scale=1)
    smoothed = nn.cross_entropy(put(a[:4]), target[:4], reduction="none", label_smoothing=0.5)
    assert_close(smoothed, [np.inf, 0, (9997 + 19997 / 3) / 2, math.log(3)], 16)


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.nll_loss])
def test_nothing_to_average(device, loss):
    x, ignored = put(noise((3, 5))), put([2, 2, 2])
    value, gradient = xp.value_and_grad(lambda x: loss(x, ignored, ignore_index=2))(x)
    assert_equal(value, np.float32(np.nan))
    assert_equal(gradient, np.zeros((3, 5), np.float32))
    for reduction, wanted in (("mean", np.nan), ("sum", 0), ("none", [])):
        assert_equal(loss(x[:0], ignored[:0], reduction=reduction), np.float32(wanted))


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.nll_loss])
@pytest.mark.parametrize("bad", [5, -1, 2**32])
def test_a_bad_class_raises_by_the_next_wait(device, loss, bad):
    x = put(noise((2, 5)))
    with pytest.raises(IndexError, match=f"index {bad} .* {loss.__name__} with 5 classes"):
        float(xp.sum(xp.grad(lambda x: loss(x, put([0, bad])))(x)))
    assert math.isfinite(float(loss(x, put([0, 4], xp.uint8))))


def test_a_later_write_changes_no_gradient(device):
    x, target = map(put, arguments((4, 67)))
    wanted = widen(xp.grad(lambda x: nn.cross_entropy(x, target))(x))
    _, pullback = xp.vjp(lambda x: nn.cross_entropy(x, target), x)
    x[0], target[:2] = 0, 1
    assert_equal(pullback(put(np.float32(1)))[0], wanted, xp.float32)


def test_the_pullback_is_differentiable(device):
    x, target = map(put, arguments((4, 67)))
    _, pullback = xp.vjp(lambda x: nn.cross_entropy(x, target), x)
    wanted = widen(pullback(put(np.float32(1)))[0])[0, 0]
    assert_close(xp.grad(lambda g: pullback(g)[0][0, 0])(put(np.float32(3))), wanted, 16)


@cpu_or_cuda
def test_higher_derivatives(device):
    x, target = arguments((4, 3), xp.float64)
    check_gradients(lambda x: nn.cross_entropy(x, put(target)), x)


@cpu_only
def test_gradients_of_weights_and_probabilities(device):
    x, soft, weight = arguments((4, 3), xp.float64, soft=True, weighted=True)
    target = put(classes_for(x.shape))
    check_gradients(lambda *a: nn.cross_entropy(*a, label_smoothing=0.1), x, soft, weight)
    check_gradients(lambda x, w: nn.cross_entropy(x, target, w, label_smoothing=0.1), x, weight)
    check_gradients(lambda x, w: nn.nll_loss(x, target, w), x, weight)
    assert nn.cross_entropy(put(x, xp.float16), put(soft, xp.float32)).dtype == xp.float32


@cpu_only
@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (TypeError, "real floats", {"input": [[1, 2]]}),
        (ValueError, "C > 0", {"input": 1.0}),
        (ValueError, "C > 0", {"input": np.zeros((1, 0))}),
        (ValueError, r"must have shape \(1,\)", {"target": [0, 1]}),
        (TypeError, "integers", {"target": [True]}),
        (ValueError, "probabilities", {"target": [1.0]}),
        (ValueError, "ignore_index", {"target": [[1.0, 0.0]], "ignore_index": 0}),
        (ValueError, "int64", {"ignore_index": 2**63}),
        (ValueError, "one for each class", {"weight": [1.0]}),
        (ValueError, "label_smoothing", {"label_smoothing": -0.1}),
        (ValueError, "reduction", {"reduction": "batchmean"}),
        (TypeError, "size_average", {"size_average": "sum"}),
    ],
)
def test_bad_arguments(device, error, words, changes):
    with pytest.raises(error, match=f"cross_entropy: .*{words}"):
        nn.cross_entropy(**{"input": [[1.0, 2.0]], "target": [0]} | changes)


@cpu_only
@pytest.mark.parametrize(
    "changes", [{"input": [[1.0]]}, {"target": [0, 1]}, {"reduction": "max"}, {"label_smoothing": 2}], ids=str
)
def test_the_linear_form_is_named_in_its_errors(device, changes):
    with pytest.raises(ValueError, match=r"^linear_cross_entropy: "):
        nn.linear_cross_entropy(**{"input": [[1.0, 2.0]], "linear_weight": np.eye(2), "target": [0]} | changes)


def losses(x, classes):
    return nn.cross_entropy(x, classes, reduction="none")


SAMPLES = {
    "cross_entropy": samples.Call(
        "streamed_rows", samples.with_gradients(losses), (samples.ROWS, samples.picks(1, 2048)[:, 0])
    )
}
