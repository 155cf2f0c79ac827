import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.fft

import baracuda_array as xp
from tests.support import assert_close, noise, put, widen

TYPES = [1, 2, 3, 4]


def check(name, a, *args, dtype=None, **options):
    wanted = getattr(scipy.fft, name)(widen(a), *args, **options)
    with xp.on_host_copy("error"):
        got = getattr(scipy.fft, name)(put(a), *args, **options)
    assert isinstance(got, xp.Array)
    assert_close(got, wanted, ulps=32, scale=np.abs(wanted).max(initial=0), dtype=dtype or a.dtype)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_every_norm_and_length(name, type, device):
    for n, norm, orthogonalize in itertools.product(
        (1, 2, 3, 4, 7, 10), (None, "ortho", "forward"), (None, True, False)
    ):
        if (n, type, name[-2]) != (1, 1, "c"):
            check(name, noise((2, n), xp.float64), type, norm=norm, orthogonalize=orthogonalize)


@pytest.mark.parametrize("type", TYPES)
def test_each_type_on_each_device(type, device):
    check("dct", noise((9, 3)), type, axis=0, norm="ortho")
    check("idst", noise((3, 7)), type, 10)


def test_several_axes_and_other_dtypes(device):
    check("dctn", noise((4, 5, 6)), 2, (3, 8), norm="forward")
    check("idstn", noise((4, 4), xp.complex64), 3, axes=[0])
    check("dct", noise(6, xp.int16), 2, None, -1, None, True, 1, True, dtype=xp.float64)
    check("dst", noise(6, xp.float16), workers=2, overwrite_x=True, dtype=xp.float32)
    check("idctn", noise((0, 4)), axes=1)
    check("dstn", noise(3), axes=())


def test_a_long_signal(device):
    check("dct", noise(100_003))


def test_bad_arguments(device):
    for options, message in [({"type": 5}, "type"), ({"type": 1, "n": 1}, "two points"), ({"norm": "x"}, "norm")]:
        with pytest.raises(ValueError, match=f"idct: .*{message}"):
            xp.fft.idct(xp.ones(4), **options)


def test_scipy_fft_is_not_imported_and_numpy_arrays_stay_its_own():
    code = (
        "import sys, baracuda_array as xp; assert not {'scipy.fft', 'scipy._lib._array_api'} & set(sys.modules);"
        "from scipy.fft import dct; print(type(dct([1.0])).__name__, type(dct(x=xp.ones(2, device='cpu'))).__name__)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert output == "ndarray Array\n"
