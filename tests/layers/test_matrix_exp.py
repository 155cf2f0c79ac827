"""`linalg.matrix_exp`, against SciPy and PyTorch."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from baracuda_array import plans
from baracuda_array.linalg import matrix_exp
from tests import samples
from tests.against_numpy import not_emulated
from tests.gradients import check_forward_mode
from tests.support import assert_close, assert_equal, launches, noise, put, widen

torch = pytest.importorskip("torch")


def exact(a):
    """The series in extended precision. SciPy's own error can be a thousand units of rounding."""
    scaled = a.astype(np.clongdouble if a.dtype.kind == "c" else np.longdouble) / 64
    result = unit = np.eye(a.shape[-1])
    for k in range(24, 0, -1):
        result = unit + scaled @ result / k
    return np.linalg.matrix_power(result, 64).astype(widen(a).dtype)


def check(a, ulps=8):
    """The error may grow with the norm, as the condition number does."""
    got, wanted = matrix_exp(put(a)), exact(a) if a.shape[-1] < 20 else scipy.linalg.expm(widen(a))
    assert (got.shape, got.dtype) == (a.shape, a.dtype)
    errors, sizes, norms = (np.linalg.norm(x, 1, (-2, -1)) for x in (widen(got) - wanted, wanted, widen(a)))
    assert (errors <= ulps * xp.finfo(a.dtype).eps * sizes * np.maximum(norms, 1)).all()


def of_many_sizes(n, dtype):
    return (noise((7, n, n), dtype) * np.array([0, 1e-9, 0.01, 0.4, 1, 4, 12])[:, None, None] / n**0.5).astype(dtype)


@pytest.mark.parametrize("n", [4, 7, 19])
def test_each_matrix_has_its_own_scaling(n, device):
    check(of_many_sizes(n, xp.float64))


@not_emulated
@pytest.mark.parametrize("dtype", [xp.float32, xp.float64, xp.complex64, xp.complex128])
def test_every_order(dtype, device):
    for n in (1, 2, 9) if str(device) == "cpu" else (1, 2, 3, 4, 9, 33, 48, 64, 65, 130):
        check(of_many_sizes(n, dtype))


def test_a_huge_norm_with_small_powers_is_not_overscaled(device):
    a = np.zeros((2, 4, 4))
    a[:, :2, :2] = [[[1, 1e4], [0, -1]], [[1, 1e8], [0, -1]]]
    # Scaling by the norm would take 27 squarings, each of which doubles the error.
    assert_close(matrix_exp(put(a)), scipy.linalg.expm(a), 2**11)


def test_nonfinite_and_extreme_matrices_spoil_no_other(device):
    a = noise((6, 4, 4), xp.float64)
    a[1, 2, 3], a[2, 0, 0], a[3], a[4] = np.nan, -np.inf, 1e308, -1e308 * np.eye(4)
    got = np.asarray(matrix_exp(put(a)))
    assert np.isnan(got[1:3]).all() and not np.isfinite(got[3]).any() and not got[4].any()
    np.testing.assert_allclose(got[::5], scipy.linalg.expm(a[::5]), 1e-12)


@not_emulated
@pytest.mark.parametrize("n", [2, 25])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_gradient_of_a_nonfinite_matrix_is_nan(bad, n, device):
    a = np.zeros((2, n, n))
    a[1, 0, 1] = bad
    got = np.asarray(xp.grad(lambda x: xp.sum(matrix_exp(x)))(put(a)))
    assert np.isnan(got[1]).all()
    np.testing.assert_allclose(got[0], 1, 1e-14)


@not_emulated
def test_other_dtypes_and_empty_stacks(device):
    assert_equal(matrix_exp(put([[0, 3], [0, 0]])), np.array([[1.0, 3], [0, 1]]))
    check(noise((3, 3), xp.float16), 1)
    assert matrix_exp(xp.ones((0, 3, 3))).shape == (0, 3, 3) and matrix_exp(xp.ones((2, 0, 0))).shape == (2, 0, 0)
    with pytest.raises(np.linalg.LinAlgError, match="matrix_exp: the last two axes"):
        matrix_exp(xp.ones((2, 3)))


def check_gradient(n, dtype):
    a, g = of_many_sizes(n, dtype)[:-1], 1e6 * noise((6, n, n), dtype, 1)
    _, wanted = torch.autograd.functional.vjp(torch.linalg.matrix_exp, torch.tensor(a), torch.tensor(g.conj() / 1e6))
    got = xp.vjp(matrix_exp, put(a))[1](put(g))[0]
    assert_close(got, 1e6 * wanted.numpy().conj(), 1e5, 1e6)
    tangent = xp.jvp(matrix_exp, [put(a[4])], [put(g[4])])[1]
    assert_close(tangent, scipy.linalg.expm_frechet(a[4], g[4])[1], 1e3, 1e6)


@not_emulated
def test_derivatives(device):
    check_gradient(3, xp.complex128)
    check_gradient(25, xp.float64)


def test_the_kernel_differentiates_itself(gpu):
    a, g = noise((2, 2, 4, 4), xp.float64)
    pairs = list(zip(a, g, strict=True))
    assert_close(
        xp.vjp(matrix_exp, put(a))[1](put(g))[0], [scipy.linalg.expm_frechet(x.T, y)[1] for x, y in pairs], 1e3, 1
    )
    assert_close(xp.jvp(matrix_exp, [put(a)], [put(g)])[1], [scipy.linalg.expm_frechet(*xy)[1] for xy in pairs], 1e3, 1)


def test_second_derivatives(real_gpu):
    check_forward_mode(matrix_exp, noise((2, 3, 3), xp.float64))


@not_emulated
@pytest.mark.parametrize("n", [4, 70])
def test_under_vmap_and_jit(n, device):
    jitted, a = xp.jit(matrix_exp), of_many_sizes(n, xp.float64)
    assert_close(xp.vmap(matrix_exp)(put(a)), matrix_exp(put(a)), 4)
    for scale in (0.01, 1, 2):
        assert_close(jitted(put(scale * a)), matrix_exp(put(scale * a)), 4)


def test_under_jit_the_composite_refuses_what_it_cannot_square(real_gpu):
    with plans.prefer(backend="composite"), pytest.raises(ValueError, match="under jit"):
        np.asarray(xp.jit(matrix_exp)(-1e9 * xp.eye(3)))


def test_a_stack_is_one_launch(gpu):
    assert len(launches(matrix_exp, put(noise((300, 4, 4), xp.float64)))[0]) == 1


SAMPLES = {
    "matrix_exp": samples.Call(
        "scale_and_square", matrix_exp, (samples.period(8, 8, dtype=xp.float32),), most=samples.HALF
    )
}
