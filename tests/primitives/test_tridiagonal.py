"""`lax.linalg.tridiagonal_solve`, against LAPACK and JAX."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from baracuda_array.lax.linalg import tridiagonal_solve
from tests import samples
from tests.against_numpy import not_emulated
from tests.gradients import check_forward_mode, check_gradients, check_vmap
from tests.support import assert_close, noise, put, widen


def system(shape, dtype, sides=2):
    return [*(noise(shape, dtype, seed) for seed in range(3)), noise((*shape, sides), dtype, 3)]


def check_residuals(below, diagonal, above, b):
    below[..., 0] = above[..., -1] = np.nan
    x = tridiagonal_solve(*map(put, (below, diagonal, above, b)))
    assert (x.shape, x.dtype) == (b.shape, b.dtype)
    below[..., 0] = above[..., -1] = 0
    rows = [widen(part)[..., None] for part in (below, diagonal, above)]
    residuals = sum(row * np.roll(widen(x), shift, -2) for row, shift in zip(rows, (1, 0, -1), strict=True)) - b
    sizes = sum(map(abs, rows)).max(axis=-2) * abs(widen(x)).max(axis=-2)
    assert (abs(residuals).max(axis=-2) <= 4 * np.log2(2 * b.shape[-2]) * xp.finfo(b.dtype).eps * sizes).all()


def test_every_number_of_links_and_levels(device):
    for n in [*range(1, 20), 31, 32, 33, 129, 700]:
        check_residuals(*system((3, n), xp.float32))


@not_emulated
@pytest.mark.parametrize("dtype", [xp.float16, xp.float32, xp.float64, xp.complex64, xp.complex128])
def test_long_systems_and_many(dtype, device):
    for shape in [(30_001,), (1, 1), (50, 60, 7), (100, 256)]:
        below, diagonal, above, b = system(shape, dtype, 1)
        check_residuals(below, diagonal + 9 * (dtype == xp.float16), above, b)


@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_without_dominance_and_at_any_scale(scale, device):
    ones, b = np.full(600, scale, np.float32), noise((600, 1))
    for diagonal in (0, 1e-9, -2, 1.3):
        check_residuals(ones.copy(), diagonal * ones, ones.copy(), b)


def test_rows_of_very_different_sizes_are_solved_as_well_as_by_lapack(device):
    below, diagonal, above, b = system((300,), xp.float32, 1)
    diagonal += 6
    wanted = scipy.linalg.solve_banded((1, 1), widen([np.roll(above, 1), diagonal, np.roll(below, -1)]), widen(b))
    penalties = np.where(np.arange(300) % 37 == 0, np.float32(2**60), np.float32(1))
    x = tridiagonal_solve(*(put(part * penalties) for part in (below, diagonal, above)), put(b * penalties[:, None]))
    assert_close(x, wanted, 200, 1)


def test_a_bad_system_spoils_no_other(device):
    below, diagonal, above, b = system((5, 40), xp.float32)
    wanted = np.asarray(tridiagonal_solve(*map(put, (below, diagonal, above, b))))
    below[1] = diagonal[1] = above[1] = 0
    diagonal[3, 7] = np.nan
    x = np.asarray(tridiagonal_solve(*map(put, (below, diagonal, above, b))))
    np.testing.assert_array_equal(x[::2], wanted[::2])
    assert not np.isfinite(x[1::2]).all(axis=(1, 2)).any()


@not_emulated
def test_transforms(device):
    check_gradients(tridiagonal_solve, *system((2, 1), xp.float64), order=1)
    operands = system((2, 5), xp.complex128)
    for check in (check_gradients, check_forward_mode, check_vmap)[: 3 if str(device) == "cpu" else 1]:
        check(tridiagonal_solve, *operands)


def test_under_jit(device):
    jitted = xp.jit(tridiagonal_solve)
    for sides in range(3):
        *diagonals, b = system((3, 33), xp.float32)
        operands = [*map(put, diagonals), put(b + sides)]
        assert_close(jitted(*operands), tridiagonal_solve(*operands), 0)


def _solve(b):
    return tridiagonal_solve(b[..., 0], 9 + b[..., 1], b[..., 2], b)


SAMPLES = {
    "tridiagonal_solve": samples.Call(
        "cyclic_qr", _solve, (samples.period(50, 4, dtype=xp.float32),), most=samples.HALF
    )
}
