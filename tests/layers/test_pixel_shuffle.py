"""`nn.pixel_shuffle`, `nn.pixel_unshuffle` and `nn.pad` against PyTorch."""

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from tests import samples
from tests.against_torch import agrees_with_torch
from tests.gradients import check_gradients
from tests.images import agrees_with_composite, channels_last, is_channels_last, misaligned, strided
from tests.support import LARGE, assert_equal, launches, noise, put, widen


def shuffled(a, r):
    return torch.nn.functional.pixel_shuffle(torch.tensor(widen(a)), r).numpy().astype(a.dtype)


@pytest.mark.parametrize(("shape", "r"), [((8, 2, 3), 2), ((2, 1, 18, 2, 1), 3), ((2, 3, 2, 2), 1), ((0, 4, 2, 2), 2)])
def test_shuffles(device, shape, r):
    a = noise(shape)
    agrees_with_torch(lambda nn, x: nn.pixel_shuffle(x, r), a, ulps=0, wrt=(0,) * bool(a.size))
    assert_equal(xp.nn.pixel_unshuffle(xp.nn.pixel_shuffle(strided(a), r), r), a)


@pytest.mark.parametrize("r", [1, 2])
def test_shuffles_are_new_and_keep_their_layout(device, r):
    a = noise((1, 8, 2, 4))
    x = channels_last(a)
    y, z = xp.nn.pixel_shuffle(x, r), xp.nn.pixel_unshuffle(x, r)
    x[...] = 0
    assert_equal(y, shuffled(a, r))
    assert is_channels_last(y) and is_channels_last(z)


@pytest.mark.parametrize(
    ("shape", "r", "dtype", "layout", "sku"),
    [
        ((2, 8, 9, 70), 2, xp.float32, put, "weave2.w2"),
        ((2, 8, 9, 7), 2, xp.float32, put, "weave2.w1"),
        ((2, 8, 3, 8), 2, xp.float32, misaligned, "weave2.w1"),
        ((2, 9, 3, 16), 3, xp.bfloat16, put, "weave3.w8"),
        ((2, 16, 3, 8), 4, xp.bool, put, "weave4.w4"),
        ((1, 8, 3, 5), 2, xp.complex128, put, "weave2.w1"),
        ((2, 32, 3, 5), 2, xp.float16, channels_last, "part4.w2"),
        ((2, 27, 3, 5), 3, xp.int64, channels_last, "weave3.w1"),
        ((2, 272, 3, 5), 4, xp.float32, channels_last, "part16.w1"),
    ],
)
def test_shuffle_kernel(gpu, shape, r, dtype, layout, sku):
    a = noise(shape, dtype)
    with xp.plans.prefer(algorithm="interleave"):
        ran, y = launches(xp.nn.pixel_shuffle, layout(a), r)
        assert_equal(xp.nn.pixel_unshuffle(layout(shuffled(a, r)), r), a)
    assert sku in ran[0].sku
    assert_equal(y, shuffled(a, r))


def test_which_shuffles_take_the_kernel(gpu, cold, monkeypatch):
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    a = noise((1, 4, LARGE // 400, 100))
    assert agrees_with_composite(lambda x: xp.nn.pixel_shuffle(x, 2), put(a), ulps=0).count("interleave") == 3
    many = noise((1, 425, 14, 14))
    for x, r in ((put(a[:, :, :1]), 2), (put(a) + 1, 2), (strided(a), 2), (channels_last(many), 5)):
        ran, y = launches(xp.nn.pixel_shuffle, x, r)
        assert len(ran) == 1 and "map" in ran[0].sku
        assert_equal(y, shuffled(np.asarray(x), r))


def test_a_forced_backend_takes_a_small_shuffle(gpu):
    a = noise((1, 4, 2, 4))
    with xp.plans.prefer(backend="bespoke"):
        assert_equal(xp.nn.pixel_shuffle(put(a), 2), shuffled(a, 2))


def test_second_derivatives_of_the_shuffle_kernel(gpu):
    with xp.plans.prefer(algorithm="interleave"):
        check_gradients(lambda x: xp.nn.pixel_unshuffle(x, 2) ** 2, noise((1, 2, 4), xp.float64))


def test_bad_shuffles():
    for function in (xp.nn.pixel_shuffle, xp.nn.pixel_unshuffle):
        for shape, r in (((4, 4), 2), ((4, 4, 4), 0), ((4, 4, 4), 3)):
            with pytest.raises(ValueError, match=function.__name__):
                function(xp.zeros(shape), r)
        with pytest.raises(TypeError, match="integer"):
            function(xp.zeros((4, 4, 4)), 2.0)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(device, mode):
    cases = [(2, 1), (-2, 3), (1, 0, -1, 2), (-1, -2), (0, 0), (4, 4, 3, 1), (1, 2, 0, 1, 2, -1)]
    for widths in cases if str(device) == "cpu" else cases[1:3]:
        a = noise((2, 2, *(3, 4, 5)[-len(widths) // 2 :]))
        value = 1.5 if mode == "constant" else None
        agrees_with_torch(lambda nn, x, widths=widths, value=value: nn.pad(x, widths, mode, value), a)


def test_pad_is_new_fuses_and_keeps_its_layout(device):
    a = noise((1, 3, 4, 5), xp.int16)
    x = channels_last(a)
    with xp.profile() as profile:
        results = [xp.nn.pad(x, widths, value=7) for widths in ((1, 2, 1, 0), (0, 0), (-1, 0))]
        xp.evaluate(results[0])
    x[...] = 0
    assert str(device) == "cpu" or (len(profile.launches), profile.host_copies) == (1, [])
    wanted = np.pad(a, ((0, 0), (0, 0), (1, 0), (1, 2)), constant_values=7), a, a[..., 1:]
    for y, value in zip(results, wanted, strict=True):
        assert_equal(y, value)
        assert is_channels_last(y)


def test_pad_of_empty_and_zero_dimensional_arrays(device):
    assert_equal(xp.nn.pad(xp.zeros((2, 0)), (1, 1), value=3), np.full((2, 2), 3.0))
    assert xp.nn.pad(xp.zeros((0, 2, 3)), (1, 1), "reflect").shape == (0, 2, 5)
    assert_equal(xp.nn.pad(xp.ones(()), ()), 1.0)


def test_the_gradient_of_pad_rounds_once(device):
    _, pullback = xp.vjp(lambda x: xp.nn.pad(x, (1, 1), "replicate"), xp.ones((1, 1), dtype=xp.float16))
    assert_equal(pullback(put(np.float16([[1, 2048, 1]])))[0], [[2050]], xp.float16)


@pytest.mark.parametrize(
    ("error", "words", "arguments"),
    [
        (ValueError, "pairs", ((1, 1, 1),)),
        (ValueError, "pairs", ((1,) * 6,)),
        (TypeError, "integer", ((1.0, 1),)),
        (ValueError, "remove more", ((-2, -2),)),
        (ValueError, "at most 2", ((3, 0), "reflect")),
        (ValueError, "at most 3", ((0, 4), "circular")),
        (ValueError, "mode must be", ((1, 1), "edge")),
        (ValueError, "value is for", ((1, 1), "reflect", 1)),
        (TypeError, "must be a number", ((1, 1), "constant", "1")),
        (OverflowError, "out of bounds", ((1, 1), "constant", 300)),
    ],
)
def test_bad_pads(error, words, arguments):
    with pytest.raises(error, match=f"pad: .*{words}"):
        xp.nn.pad(xp.zeros((2, 3), dtype=xp.uint8), *arguments)


SAMPLES = {"pixel_shuffle": samples.Call("interleave", lambda x: nn.pixel_shuffle(x, 2), (samples.IMAGES,))}
