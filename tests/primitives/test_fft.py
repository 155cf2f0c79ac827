import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._array.ufuncs import apply
from baracuda_array._core import scalar_ops
from baracuda_array._primitives.fft.cuda import cufft
from tests import samples
from tests.support import assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("device")


def check(name, a, view=..., **options):
    x = put(a)[view]
    got, wanted = getattr(xp.fft, name)(x, **options), getattr(np.fft, name)(widen(a[view]), **options)
    dtype = getattr(np.fft, name)(a[view], **options).dtype
    assert_close(got, wanted, ulps=16, scale=np.abs(wanted).max(initial=0), dtype=dtype)
    assert_equal(x, a[view])


def dtype_for(name, double=False):
    real = name.startswith("r") or name == "ihfft"
    return [[xp.complex64, xp.complex128], [xp.float32, xp.float64]][real][double]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_one_axis(name):
    a = noise((3, 10, 7), dtype_for(name))
    for options in ({}, {"axis": 1, "norm": "ortho"}, {"n": 5, "norm": "forward"}, {"n": 16, "axis": 0}, {"n": 1}):
        check(name, a, **options)
    check(name, noise(4100, dtype_for(name, double=True)), np.s_[1:])
    check(name, noise(4097, dtype_for(name)), np.s_[1:])
    check(name, a[:0])


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_several_axes(name):
    a = noise((3, 4, 5, 6), dtype_for(name))
    for options in (
        {},
        {"axes": (2, 0)},
        {"axes": (-2, -1), "s": (8, 3), "norm": "ortho"},
        {"axes": (1, 3), "s": (1, -1)},
    ):
        check(name, a, **options)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft"])
def test_columns(name):
    for shape in ((2, 3), (12, 7, 40), (33, 5), (257, 6), (1021, 3), (4097, 2)):
        a = noise(shape, dtype_for(name))
        for norm in ("backward", "forward"):
            check(name, a, axis=0, norm=norm)
        check(name, a, np.s_[1:], axis=0)


def test_a_transform_down_columns_takes_no_pass_for_scaling(device):
    if device == xp.Device("cpu"):
        pytest.skip("the CPU does not fuse")
    x = put(noise((64, 300), xp.complex64))
    assert len(launches(lambda x: xp.fft.fft(x, axis=0), x)[0]) == 1
    assert len(launches(lambda x: xp.fft.ifft(x, axis=0), x)[0]) == 2


def test_other_dtypes_are_converted():
    check("fft", noise(8, xp.float32))
    check("rfft", noise(8, xp.int32))
    assert xp.fft.rfft(xp.ones(8, dtype=xp.bfloat16)).dtype == xp.complex64


def test_more_lengths_than_plans_are_kept(monkeypatch):
    monkeypatch.setattr(cufft, "MOST_PLANS", 2)
    for n in [3, 4, 5, 6] * 2:
        check("fft", noise(n, xp.complex128))


@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies_and_shifts(n):
    assert_equal(xp.fft.fftfreq(n, d=0.1), np.fft.fftfreq(n, 0.1))
    assert_equal(xp.fft.rfftfreq(n, dtype=xp.float32), np.fft.rfftfreq(n).astype(np.float32))
    a = noise((n, 4))
    assert_equal(xp.fft.fftshift(put(a)), np.fft.fftshift(a))
    assert_equal(xp.fft.ifftshift(put(a), axes=0), np.fft.ifftshift(a, 0))


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("fft", {"n": 0}, ValueError),
        ("fft", {"axis": 2}, IndexError),
        ("ifft", {"norm": "none"}, ValueError),
        ("rfft", {}, TypeError),
        ("fftn", {"s": (2,), "axes": (0, 1)}, ValueError),
        ("irfft", {"axis": 0}, ValueError),
    ],
)
def test_bad_input(name, options, error):
    with pytest.raises(error, match=name):
        getattr(xp.fft, name)(xp.ones((1, 4), dtype=xp.complex64), **options)


def test_scaling_keeps_an_infinite_part_apart_and_norm_can_be_none():
    assert_equal(xp.fft.fft(put([np.inf + 0j]), n=1, norm=None), [np.inf + 0j])
    scaled = apply(scalar_ops.scale, put([complex(np.inf, 2)]), 0.5)
    assert_equal(scaled, [complex(np.inf, 1)])
    assert_close(xp.fft.ifft(put([2.0, 4.0]), norm=None), [3, -1])


SAMPLES = {"fft": samples.Call("cufft", xp.fft.rfft, (samples.WORDS,), most=samples.HALF)}
