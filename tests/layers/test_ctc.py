"""`ctc_loss` against PyTorch and against the sum over all paths."""

import itertools
import math

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._layers.ctc import cuda as planner
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, noise, put, widen

cpu_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)
FRAMES, COUNTS = (9, 7, 4, 9, 2), (4, 3, 0, 1, 2)
PADDED = np.array([[1, 1, 3, 1], [3, 4, 3, 0], [0, 0, 0, 0], [4, 0, 0, 0], [3, 1, 0, 0]])
JOINED = np.concatenate([row[:n] for row, n in zip(PADDED, COUNTS, strict=True)])


def check(x, *arrays, lengths=(), ulps=64, **options):
    """Compares through a log_softmax, and gives the kernels' plans."""
    with xp.profile() as profile:
        agrees_with_torch(
            lambda nn, x, *rest: nn.ctc_loss(nn.log_softmax(x, -1), *rest, *lengths, **options), x, *arrays, ulps=ulps
        )
    return {launch.sku for launch in profile.launches if launch.sku.startswith("ctc")}


@pytest.mark.parametrize(
    ("targets", "on_device", "options"),
    [
        (PADDED, False, {}),
        (PADDED.astype(np.int32), True, {"reduction": "none", "blank": 2}),
        (JOINED, False, {"reduction": "sum", "blank": 2}),
        (JOINED, True, {"zero_infinity": True}),
    ],
)
def test_forms_of_targets_and_lengths(device, targets, on_device, options):
    arrays, lengths = ((np.array(FRAMES), np.array(COUNTS)), ()) if on_device else ((), (FRAMES, COUNTS))
    plans = check(noise((9, 5, 5)), targets, *arrays, lengths=lengths, **options)
    assert plans == (set() if device == xp.Device("cpu") else {"ctc.d1", "ctc.backward.d1"})


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_gradient_is_pytorchs_less_the_probabilities(device, dtype):
    logs = torch.log_softmax(torch.tensor(noise((5, 9, 5), xp.float64)), -1).numpy().astype(dtype)
    tensor = torch.tensor(widen(logs), requires_grad=True)
    wanted = torch.nn.functional.ctc_loss(tensor.swapaxes(0, 1), torch.tensor(PADDED), FRAMES, COUNTS, reduction="sum")
    wanted.backward()
    used = (np.arange(9) < np.array(FRAMES)[:, None])[..., None]
    x = put(np.where(used, logs, np.nan).astype(dtype))
    padded = np.where(np.arange(4) < np.array(COUNTS)[:, None], PADDED, -1)
    value, gradient = xp.value_and_grad(lambda x: nn.ctc_loss(x.swapaxes(0, 1), padded, FRAMES, COUNTS, 0, "sum"))(x)
    ulps = 1 if dtype.itemsize == 2 else 64
    assert_close(value, wanted.item(), ulps, dtype=dtype)
    assert_close(gradient, tensor.grad.numpy() - used * np.exp(widen(logs)), ulps, 1, dtype)


def test_one_sample_is_the_sum_over_its_paths(device):
    logs = noise((5, 3))
    logs[1, 2] = -np.inf
    paths = (p for p in itertools.product(range(3), repeat=5) if [c for c, _ in itertools.groupby(p) if c] == [2, 2, 1])
    wanted = -math.log(sum(math.exp(widen(logs)[range(5), path].sum()) for path in paths))
    lengths = xp.asarray(5, device="cpu"), put(3)
    value, gradient = xp.value_and_grad(lambda x: nn.ctc_loss(x, put([2, 2, 1]), *lengths, 0, "none"))(put(logs))
    assert_close(value, wanted, 8, 1)
    assert_close(xp.sum(gradient, axis=1), -np.ones(5), 8)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_targets_that_do_not_fit(device, zero_infinity):
    targets = np.array([[1, 1, 1, 1], [1, 2, 1, 2], [1, 2, 1, 2], [1, 1, 1, 1]])
    options = {"reduction": "none", "zero_infinity": zero_infinity}
    x, lengths = noise((3, 4, 3)), ((2, 3, 3, 0), (2, 4, 3, 0))
    check(x, targets, lengths=lengths, **options)
    gradient = xp.grad(lambda x: xp.sum(nn.ctc_loss(x, targets, *lengths, **options)[2:]))(put(x))
    assert_equal(gradient[:, :2], np.zeros((3, 2, 3), np.float32))


def test_empty_and_nan(device):
    x = put(noise((3, 2, 3)))
    assert_equal(nn.ctc_loss(x[:0], [1], (0, 0), (0, 1), reduction="none"), np.float32([0, np.inf]))
    assert_equal(nn.ctc_loss(x[:, :0], [], (), (), reduction="none"), np.float32([]))
    assert_close(nn.ctc_loss(x, [], (3, 3), (0, 0), reduction="none"), -widen(x)[..., 0].sum(0), 8, 1)
    x[1, 0, 1] = xp.nan
    assert_equal(xp.isnan(nn.ctc_loss(x, [1, 1], (3, 3), (1, 1), 0, "none", True)), np.array([True, False]))


@pytest.mark.parametrize(("labels", "depth"), [(15, 1), (16, 2), (35, 4)])
def test_a_thread_takes_several_states(gpu, monkeypatch, labels, depth):
    monkeypatch.setattr(planner, "MAX_THREADS", 32)
    if depth == 4:
        monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    frames, targets = labels * 3 // 2, np.random.default_rng(0).integers(1, 7, (2, labels))
    lengths = (frames, frames - 5), (labels, labels // 2)
    plans = check(noise((frames, 2, 40), xp.float64), targets, lengths=lengths, ulps=4096)
    assert plans == {f"ctc.d{depth}", f"ctc.backward.d{depth}"}


def test_warps_of_one_sample_keep_in_step(gpu):
    targets = np.random.default_rng(0).integers(1, 7, (1, 40))
    assert check(noise((60, 1, 40), xp.float64), targets, lengths=((60,), (40,)), ulps=4096)


def test_a_full_block(real_gpu):
    targets = np.random.default_rng(0).integers(1, 30, (2, 600))
    x, lengths = noise((700, 2, 30), xp.float64), ((700, 650), (600, 100))
    assert check(x, targets, lengths=lengths, ulps=1 << 18) == {"ctc.d2", "ctc.backward.d2"}


def test_too_many_states_take_the_composite(gpu, monkeypatch):
    monkeypatch.setattr(planner, "MAX_DEPTH", 0)
    x, rest = put(noise((2, 1, 11))), ([1], (2,), (1,))
    with xp.plans.prefer(algorithm="ctc"), pytest.raises(ValueError, match="do not fit on chip"):
        nn.ctc_loss(x, *rest)
    assert_close(nn.ctc_loss(x, *rest), widen(nn.ctc_loss(x.to_device("cpu"), *rest)), 8, 1)


@cpu_only
def test_higher_derivatives(device):
    check_gradients(lambda x: nn.ctc_loss(x, PADDED, FRAMES, COUNTS), noise((9, 5, 5), xp.float64))


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_the_pullback_is_differentiable(device):
    x = put(noise((2, 1, 3)))
    _, pullback = xp.vjp(lambda x: nn.ctc_loss(x, [1], (2,), (1,)), x)
    assert_close(xp.grad(lambda g: xp.sum(pullback(g)[0]))(put(np.float32(3))), -2)


@pytest.mark.parametrize(
    ("error", "words", "targets", "frames", "counts"),
    [
        (ValueError, "input_lengths must be from 0 to 3", [[1, 2]], 4, 2),
        (ValueError, "target_lengths must be from 0 to 2", [[1, 2]], 3, -1),
        (ValueError, "target_lengths must be from 0 to 2", [[1, 2]], 3, 2**32),
        (ValueError, "must add up to", [1, 2], 3, 1),
        (IndexError, "index 3 .* 3 classes", [[1, 3]], 3, 2),
        (IndexError, "index -1 .* 3 classes", [-1, 1], 3, 2),
    ],
)
def test_bad_values_raise_by_the_next_wait(device, error, words, targets, frames, counts):
    x = put(noise((3, 1, 3)))
    with pytest.raises(error, match=words):
        float(nn.ctc_loss(x, put(targets), put([frames]), put([counts])))
    assert math.isfinite(float(nn.ctc_loss(x, [1], [3], [1])))


@cpu_only
@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (ValueError, r"\(T, N, C\)", {"log_probs": [1.0]}),
        (ValueError, "padded", {"targets": [[1], [1]]}),
        (TypeError, "targets must hold integers", {"targets": [1.0]}),
        (TypeError, "input_lengths must hold integers", {"input_lengths": [1.5]}),
        (ValueError, "one for each sample", {"target_lengths": (1, 0)}),
        (ValueError, "blank", {"blank": 3}),
    ],
)
def test_bad_arguments(device, error, words, changes):
    good = {"log_probs": noise((2, 1, 3)), "targets": [1], "input_lengths": (2,), "target_lengths": (1,)}
    with pytest.raises(error, match=f"ctc_loss: .*{words}"):
        nn.ctc_loss(**good | changes)


def aligned(x, labels):
    frames, lengths = (xp.full(len(x), n, dtype=xp.int32, device=x.device) for n in (x.shape[1], labels.shape[1]))
    return nn.ctc_loss(xp.permute_dims(x, (1, 0, 2)), labels, frames, lengths, reduction="none")


SAMPLES = {
    "ctc": samples.Call(
        "ctc", samples.with_gradients(aligned), (-abs(samples.period(8, 256)), samples.picks(3, 255) + 1)
    )
}
