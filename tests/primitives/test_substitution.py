"""The kernel of small triangular systems. tests/lax/test_linalg.py has the options of `triangular_solve`."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array.lax.linalg import triangular_solve
from tests import samples
from tests.support import assert_close, launches, noise, put, widen


def check(batch, n, sides, dtype, lower, unit=False):
    a, b = (noise((*batch, n, n), dtype) / n + 2 * np.eye(n)).astype(dtype), noise((*batch, n, sides), dtype, 1)
    read = (np.tri(n, k=-unit) if lower else np.tri(n, k=-unit).T) > 0
    given = put(np.where(read, a, np.nan).astype(dtype)), put(b)
    made, x = launches(lambda: triangular_solve(*given, left_side=True, lower=lower, unit_diagonal=unit))
    assert_close(x, np.linalg.solve(widen(a) * read + unit * np.eye(n), b), 16, 1, dtype)
    return [launch.sku for launch in made]


@pytest.mark.parametrize("lower", [False, True])
def test_every_way_to_share_a_warp(lower, gpu):
    for batch, n, sides in [
        ((50, 3), 5, 1),
        ((), 8, 2),
        ((9,), 9, 1),
        ((3,), 37, 3),
        ((2,), 128, 1),
        ((9,), 17, 35),
        ((9,), 9, 70),
    ]:
        assert check(batch, n, sides, xp.float32, lower, unit=n == 37) == ["substitution"]


@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex64, xp.complex128])
def test_every_dtype(dtype, real_gpu):
    for n in (1, 3, 4, 6, 31, 64, 128, 129):
        for batch, sides in [(7, 1), (7, 5), (1, 70), (200 if n < 100 else 2, 70)]:
            check((batch,), n, sides, dtype, lower=n % 2 == 0, unit=sides == 5)


def _solve(x):
    return triangular_solve(x, x, transpose_a=True)


_MATRICES = samples.period(8, 8, dtype=xp.float32) + 9 * np.eye(8, dtype=np.float32)
SAMPLES = {"triangular_solve": samples.Call("substitution", _solve, (_MATRICES,), most=samples.HALF)}
