"""Each of a GPU's algorithms for convolutions, forced, against PyTorch."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import nn
from baracuda_array._backends.cuda.runtime import kernel
from baracuda_array._backends.cuda.vendor import cudnn
from baracuda_array._primitives.conv.cuda import depthwise as conv_depthwise
from baracuda_array._primitives.conv.cuda import im2col
from tests.support import assert_close, assert_equal, noise, put, widen

from .test_conv import channels_last

#: For each algorithm, whether it must take a Case.
ALGORITHMS = {
    "cudnn": lambda case: case.dtype != xp.float64,
    "implicit_gemm": lambda case: case.dtype.itemsize == 2 and "groups" not in case.options,
    "im2col": lambda case: True,
    "direct_conv": lambda case: True,
}


class Case(NamedTuple):
    dtype: np.dtype
    x: tuple
    w: tuple
    options: dict
    last: bool = False
    transposed: bool = False

    def __str__(self):
        return f"{self.dtype}-{'x'.join(map(str, self.w))}{'-last' * self.last}{'-transposed' * self.transposed}"

    def function(self, module):
        function = getattr(module, f"conv{'_transpose' * self.transposed}{len(self.w) - 2}d")
        return lambda *arrays, **more: function(*arrays, **self.options, **more)

    def arrays(self):
        x, w = noise(self.x, self.dtype), noise(self.w, self.dtype, 1)
        outputs = self.w[1] * self.options.get("groups", 1) if self.transposed else self.w[0]
        return *(channels_last(a) if self.last else a for a in (x, w)), noise((outputs,), self.dtype, 2)


def check(case, seen=lambda x: x, activation=None, **preferences):
    """Compares the result, with a bias, and the gradients of input and weight. Returns the skus of the three plans."""
    x, w, b = case.arrays()
    tensors = [torch.tensor(widen(a), requires_grad=True) for a in (x, w, b)]
    wanted = case.function(torch)(*tensors)
    g = noise(tuple(wanted.shape), case.dtype, 3)
    # PyTorch's complex gradients are the conjugates of JAX's.
    gradients = torch.autograd.grad(wanted, tensors[:2], torch.tensor(widen(g).conj()))
    x, w, b = put(x), put(w), put(b)
    if preferences["algorithm"] == "cudnn" and isinstance(cudnn.load(x._layout.backend.driver), ImportError):
        pytest.skip("cuDNN is not installed")
    with xp.plans.prefer(**preferences), xp.profile() as profile:
        y, pullback = xp.vjp(lambda x, w: case.function(nn)(seen(x), seen(w), b), x, w)
        pairs = [(y, wanted), *zip(pullback(put(g)), (a.conj().resolve_conj() for a in gradients), strict=True)]
        if activation:
            reference = getattr(torch.nn.functional, activation)(wanted)
            pairs.append((case.function(nn)(x, w, b, activation=activation), reference))
    for got, value in pairs:
        value = value.detach().numpy()
        assert_close(got, value, 2 if case.dtype.itemsize == 2 else 64, abs(value).max(), case.dtype)
    return [launch.sku for launch in profile.launches if launch.ops == ("conv",)][:3]


GENERAL = [
    Case(xp.bfloat16, (3, 16, 9, 7), (24, 16, 3, 3), {"padding": 1}, last=True),
    Case(xp.float16, (2, 3, 11, 10), (5, 3, 3, 2), {"stride": (2, 3), "padding": (2, 0), "dilation": (2, 1)}),
    Case(xp.float32, (5, 8, 13), (12, 4, 4), {"stride": 2, "padding": 5, "groups": 2}),
    Case(xp.float64, (1, 2, 4, 5, 3), (2, 3, 2, 3, 1), {"stride": 2, "output_padding": 1}, last=True, transposed=True),
]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("case", GENERAL, ids=str)
def test_every_algorithm(algorithm, case, gpu):
    if ALGORITHMS[algorithm](case):
        skus = check(case, activation="silu" if case.last else None, algorithm=algorithm)
        assert [algorithm.removesuffix("_conv") in sku for sku in skus] == [True] * 3
    else:
        with pytest.raises(ValueError, match=f"{algorithm} declines"):
            check(case, algorithm=algorithm)


def scattered(x):
    """The same elements, misaligned, with gaps, and running backwards along the batch."""
    return xp.stack([x[::-1]] * 2, axis=-1)[::-1, ..., 1]


@pytest.mark.parametrize("algorithm", ["im2col", "direct_conv"])
def test_any_strides_and_wide_indices(algorithm, gpu, monkeypatch):
    check(GENERAL[2], scattered, algorithm=algorithm)
    monkeypatch.setattr(kernel, "NARROW_INDEX_LIMIT", 0)
    check(GENERAL[2]._replace(x=(6, 8, 12), last=True), algorithm=algorithm)


@pytest.mark.parametrize("algorithm", ["cudnn", "implicit_gemm"])
def test_any_strides_are_staged(algorithm, real_gpu):
    assert all(sku.endswith(".staged") for sku in check(GENERAL[0], scattered, algorithm=algorithm))


@pytest.mark.parametrize("algorithm", ["im2col", "direct_conv"])
def test_complex_numbers(algorithm, gpu):
    check(Case(xp.complex64, (2, 3, 6), (2, 3, 2), {}, last=True), algorithm=algorithm)


def test_integers_wrap_and_booleans_are_or_ed(gpu):
    x, w = 13 * noise((2, 3, 6), xp.int8), noise((2, 3, 2), xp.int8, 1)
    wanted = torch.conv1d(torch.tensor(x).long(), torch.tensor(w).long()).numpy()
    assert_equal(nn.conv1d(put(x), put(w)), wanted.astype(np.int8))
    assert_equal(xp.lax.conv(put([[[True, True, False, False]]]), put([[[True, True]]]), [1], "VALID"), [[[1, 1, 0]]])
    with xp.plans.prefer(algorithm="im2col"), pytest.raises(ValueError, match="no int8 products"):
        nn.conv1d(put(x), put(w))


@pytest.mark.parametrize("chunk", [1, 5000, 30000])
def test_chunks(chunk, gpu, monkeypatch):
    monkeypatch.setattr(im2col, "CHUNK", chunk)
    fresh = {"max_workspace_bytes": (1 << 30) + chunk}  # No plan is cached under these preferences.
    for case in GENERAL[:1] + GENERAL[2:3] * (chunk < 30000):
        check(case._replace(x=(*case.x[:-1], 3)) if chunk == 1 else case, algorithm="im2col", **fresh)


@pytest.mark.parametrize(("last", "groups"), [(False, 1), (True, 1), (True, 2)])
def test_one_tap_needs_no_copy(last, groups, gpu):
    case = Case(xp.bfloat16, (3, 16, 6, 4), (8, 16 // groups, 1, 1), {"groups": groups}, last)
    assert all(sku.endswith(".1x1") for sku in check(case, algorithm="im2col"))


def test_the_workspace_is_bounded(gpu):
    case = GENERAL[0]
    x, w, _ = map(put, case.arrays())
    with xp.plans.prefer(algorithm="im2col", max_workspace_bytes=20_000):
        assert 0 < xp.plans.select(nn.conv2d, x, w, padding=1).workspace_size <= 20_000
    with xp.plans.prefer(algorithm="im2col", max_workspace_bytes=0), pytest.raises(ValueError, match="workspace"):
        nn.conv2d(x, w, padding=1)
    assert all(sku.startswith("conv.direct") for sku in check(case, algorithm="direct_conv", max_workspace_bytes=0))


def test_im2col_takes_thin_groups_and_tf32_only_when_asked(gpu):
    x, w = put(noise((1, 8, 5))), put(noise((8, 1, 3)))
    reasons = {c.algorithm: c.reason for c in xp.plans.select(nn.conv1d, x, w, groups=8).candidates}
    assert "fewer than 16 channels" in reasons["im2col"]
    for tf32 in (False, True):
        with xp.plans.prefer(algorithm="im2col", tf32=tf32):
            assert xp.plans.select(nn.conv1d, x, w, groups=8).precision.math == ("tf32" if tf32 else "float32")


def depthwise(dtype, x, taps, last, **options):
    return Case(dtype, x, (x[1], 1, *taps), {"groups": x[1], **options}, last)


DEPTHWISE = [
    depthwise(xp.bfloat16, (3, 72, 13, 9), (3, 3), True, padding=1),
    depthwise(xp.bfloat16, (9, 3, 19, 14), (3, 3), False, padding=1),
    depthwise(xp.float16, (2, 6, 9, 10), (5, 5), True, padding=(2, 1), stride=2),
    depthwise(xp.float32, (2, 5, 9, 12), (7, 7), False, padding=(3, 8), stride=(1, 2)),
    depthwise(xp.float64, (2, 3, 21), (4,), False, padding=3),
    depthwise(xp.float64, (2, 3, 1), (4,), False, padding=3),
]


@pytest.mark.parametrize("case", DEPTHWISE, ids=str)
def test_depthwise(case, gpu):
    skus = check(case, activation="gelu" if case is DEPTHWISE[0] else None, algorithm="direct_conv")
    assert [sku.split(".")[1] for sku in skus] == ["depthwise"] * 3


@pytest.mark.parametrize("case", DEPTHWISE[:2], ids=str)
def test_depthwise_with_several_tiles_for_each_thread(case, gpu, monkeypatch):
    monkeypatch.setattr(conv_depthwise, "BLOCKS_EACH", 0)
    check(case, algorithm="direct_conv", max_workspace_bytes=0)


def test_the_variants_of_depthwise(real_gpu, monkeypatch):
    tiles = conv_depthwise._tiles
    monkeypatch.setattr(conv_depthwise, "_tiles", lambda problem: tiles(problem)[::-1])
    for case in DEPTHWISE[:3]:
        check(case._replace(x=(4, *case.x[1:])), algorithm="direct_conv")


def test_depthwise_beyond_the_tiles(gpu):
    case = depthwise(xp.float32, (5, 4, 40), (3,), False, dilation=2)
    assert all(sku.startswith("conv.direct") for sku in check(case, algorithm="direct_conv"))


def by_definition(case, x, w, g):
    """The result and both gradients, from one product for each position and tap of the padded input."""
    (x, w, g), rank, groups = map(widen, (x, w, g)), len(case.w) - 2, case.options.get("groups", 1)
    stride, padding, dilation = (
        np.broadcast_to(case.options.get(name, usual), rank)
        for name, usual in (("stride", 1), ("padding", 0), ("dilation", 1))
    )
    padded = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    padded, g = (a.reshape(len(a), groups, -1, *a.shape[2:]) for a in (padded, g))
    w = w.reshape(groups, -1, *w.shape[1:])
    y, of_x, of_w = map(np.zeros_like, (g, padded, w))
    with np.errstate(invalid="ignore"):
        for tap in np.ndindex(case.w[2:]):
            starts = np.array(tap) * dilation
            under = (..., *map(slice, starts, starts + stride * g.shape[3:], stride))
            y += np.einsum("ngc...,gkc->ngk...", padded[under], w[..., *tap])
            of_x[under] += np.einsum("ngk...,gkc->ngc...", g, w[..., *tap])
            of_w[..., *tap] = (g[:, :, :, None] * padded[under][:, :, None]).sum((0, *range(4, 4 + rank)))
    of_x = of_x[..., *map(slice, padding, padding + x.shape[2:])]
    return y.reshape(len(y), -1, *y.shape[3:]), of_x.reshape(case.x), of_w.reshape(case.w)


def check_reach(case, in_input_gradient=True):
    """Puts an infinity and a NaN in opposite corners of each array in turn."""
    x, w, b = case.arrays()
    g = noise(case.function(nn)(put(x), put(w), put(b)).shape, case.dtype, 3)
    for spoilt in range(3):
        arrays = [a.copy(order="K") for a in (x, w, g)]
        arrays[spoilt].flat[[0, -1]] = np.inf, np.nan
        y, pullback = xp.vjp(lambda x, w: case.function(nn)(x, w, put(0 * b)), *map(put, arrays[:2]))
        results = list(zip((y, *pullback(put(arrays[2]))), by_definition(case, *arrays), strict=True))
        for got, wanted in results if in_input_gradient or spoilt != 1 else results[::2]:
            scale = abs(wanted[np.isfinite(wanted)]).max(initial=0)
            assert_close(got, wanted, 2 if case.dtype.itemsize == 2 else 64, scale)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("case", GENERAL[:3] + DEPTHWISE, ids=str)
def test_a_nan_reaches_only_its_own_sums_on_the_cpu(case, device):
    check_reach(case)


@pytest.mark.parametrize("case", DEPTHWISE, ids=str)
def test_a_nan_reaches_only_its_own_sums_in_depthwise(case, gpu):
    with xp.plans.prefer(algorithm="direct_conv"):
        check_reach(case)


@pytest.mark.parametrize("algorithm", ["implicit_gemm", "im2col", "direct_conv"])
@pytest.mark.parametrize("case", GENERAL[:2], ids=str)
def test_a_nan_reaches_only_its_own_sums(algorithm, case, gpu):
    with xp.plans.prefer(algorithm=algorithm):
        check_reach(case, in_input_gradient=algorithm != "implicit_gemm")


@pytest.mark.parametrize("algorithm", ["im2col", "direct_conv"])
@pytest.mark.parametrize("groups", [1, 32])
def test_long_sums_of_a_weight_gradient_repeat(algorithm, groups, real_gpu):
    case = Case(xp.float32, (16, 32, 28, 28), (32, 32 // groups, 3, 3), {"padding": 1, "groups": groups}, groups > 1)
    check(case, algorithm=algorithm, deterministic=True)
    x, w, _ = map(put, case.arrays())
    with xp.plans.prefer(algorithm=algorithm, deterministic=True):
        y, pullback = xp.vjp(case.function(nn), x, w)
    assert_equal(pullback(y)[1], np.asarray(pullback(y)[1]))
