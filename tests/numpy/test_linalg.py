"""NumPy's and SciPy's linear algebra beyond the standard."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from baracuda_array import linalg
from tests.beside_numpy import agree, assert_same, cases, refusals, refused
from tests.support import assert_close, assert_equal, launches, noise, put, widen

#: One matrix and a stack reach different routines of the vendor's, and so does each dtype.
SYSTEMS = pytest.mark.parametrize(
    ("device", "dtype", "batch"),
    [
        *(
            (kind, dtype, batch)
            for kind in ("cpu", "cuda")
            for dtype in ("float32", "float64", "complex64", "complex128")
            for batch in ((), (3,))
        ),
        ("emulated", "float64", (3,)),
    ],
    indirect=["device"],
)


def system(dtype, batch, n=6):
    """Well-conditioned matrices that need pivoting, and right-hand sides."""
    return noise((*batch, n, n), dtype) + np.eye(n, dtype=dtype)[::-1] * 9, noise((*batch, n, 2), dtype, 1)


def operated(a, trans):
    return [widen(a), widen(a).mT, widen(a).mT.conj()][trans]


@SYSTEMS
def test_lu(device, dtype, batch):
    a, b = system(dtype, batch)
    factors = linalg.lu_factor(put(a))
    for index in np.ndindex(batch):
        assert_same(tuple(x[index] for x in factors), scipy.linalg.lu_factor(a[index]), 32, 9)
    for trans in range(3):
        assert_close(linalg.lu_solve(factors, put(b), trans), np.linalg.solve(operated(a, trans), b), 32, 1, dtype)


@SYSTEMS
def test_triangles(device, dtype, batch):
    a, b = system(dtype, batch)
    a = a[..., ::-1] / 8
    for trans, lower, unit in [(0, True, False), (0, False, True), (1, True, False), (2, False, False)]:
        triangle = np.where(np.eye(6) * unit, 1, np.tril(a) if lower else np.triu(a))
        x = linalg.solve_triangular(put(a), put(b), "NTC"[trans], lower, unit)
        assert_close(x, np.linalg.solve(operated(triangle, trans), b), 32, 4, dtype)


@SYSTEMS
def test_cholesky_factors(device, dtype, batch):
    a, b = system(dtype, batch)
    a = a @ a.mT.conj() / 64
    for lower, triangle in ((False, np.triu), (True, np.tril)):
        x = linalg.cho_solve(linalg.cho_factor(put(triangle(a)), lower), put(b))
        assert_close(x, np.linalg.solve(widen(a), b), 64, 4, dtype)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize(
    ("batch", "n", "sides"),
    [((), 4, (4,)), ((2, 1), 4, (3, 4, 2)), ((2,), 4, (4,)), ((2,), 300, (300, 1)), ((), 0, (0, 2)), ((0,), 4, (4, 0))],
)
def test_stacks_broadcast(batch, n, sides, device):
    a, b = noise((*batch, n, n), xp.float64) + np.eye(n) * 4 * n, noise(sides, xp.float64)
    lower = np.tril(a)
    rubbish = put(np.where(np.tri(n), a, np.nan))
    assert_close(linalg.lu_solve(linalg.lu_factor(put(a)), b), np.linalg.solve(a, b), 64, 1)
    assert_close(linalg.solve_triangular(rubbish, b, lower=True, check_finite=False), np.linalg.solve(lower, b), 64, 1)
    assert_close(linalg.cho_solve((rubbish, True), b, check_finite=False), np.linalg.solve(lower @ lower.mT, b), 64, 1)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_lu_of_a_rectangle(shape, device):
    a = noise((2, *shape), xp.float64)
    assert_same(tuple(x[1] for x in linalg.lu_factor(put(a))), scipy.linalg.lu_factor(a[1]), 32, 4)


def test_singular_factors_and_bad_pivots(device):
    with pytest.warns(scipy.linalg.LinAlgWarning, match="lu_factor: .*singular"):
        linalg.lu_factor(put(np.ones((2, 2))))
    for pivots in ([0, 2], [-1, 1]):
        with pytest.raises(IndexError, match="pivots"):
            np.asarray(linalg.lu_solve((put(np.eye(2)), put(pivots)), put([1.0, 2.0])))


@cases("""
    * la.lstsq(tall, tall[:, 0] ** 2)
    la.lstsq(m, q), la.lstsq(q, u), la.lstsq(z.T, v)
    la.lstsq(f.T, f[0] ** 2), la.lstsq(i.T, j), la.lstsq(m.T, m.T @ q)[0]
    la.lstsq(tall, ns.tile(tall**2, (1, 7))), la.lstsq(tall, tall**2, rcond=0.7), la.lstsq(tall, tall**2, -1)
    la.lstsq(tall[:, [0, 1, 0]], tall[:, 2]), la.lstsq(tall * 0, tall), la.lstsq(e, e), la.lstsq(tall, tall[:, :0])
    sides = tall**2; sides[0, 0] = np.nan; la.lstsq(tall, sides)
    la.norm(t), la.norm(s), la.norm(i), la.norm(z, axis=0)
    la.norm(v, 1), la.norm(t, 3, -1, True), la.norm(t, None, None, True)
    [la.norm(m, order) for order in ("fro", "nuc", 1, -2, np.inf)], la.norm(t, 1, (2, 0), True), la.norm(e)
    * la.cond(ns.stack([q, q * 0]), 1)
    la.cond(t), la.cond(z, -2), la.cond(q * 0), [la.cond(cube, order) for order in ("fro", "nuc", -1, np.inf)]
    la.multi_dot([m, m.T, q, m]), la.multi_dot([u, m, v]), la.multi_dot((u, i)), la.multi_dot([q, m, v])
    * ns.sort(ns.roots([0, 1, -3, 2, 0]))
    ns.roots([0, 0]), ns.roots([2, 0]), ns.roots([]), ns.roots([3]), ns.roots(z[0, :2]), ns.roots(f[0, :2])
    found = ns.roots(ns.asarray([1.0, -2, 5])); found[ns.argsort(ns.imag(found))]
    abs(la.qr(tall, mode="r")), abs(la.qr(t, "r")), abs(la.qr(tall, "complete").R), la.qr(e, "r")
    la.svd(m, compute_uv=False), la.svd(tall, False)[1], la.svd(z[:, :4], True, False, True)
    la.eigvalsh(q, "U"), la.eigh(z[:, :4], UPLO="U")[0], abs(la.eigh(q, "U")[1]), la.eigvalsh(cube, "u")
    la.pinv(m, 0.5), la.pinv(t, rcond=[0.1, 0.5, 0.9]), la.pinv(q, hermitian=True)
    la.matrix_rank(m, 1.5), la.matrix_rank(t, tol=[1, 2, 3]), la.matrix_rank(ns.triu(q * 0 + 1, k=1), hermitian=True)
    la.matrix_rank(v), la.matrix_rank(v * 0)
""")
def test_agrees_with_numpy(code, device):
    agree(code, ulps=256, scale=4)


def test_eigenvectors_from_the_upper_triangle(device):
    a = noise((3, 3), xp.complex128)
    a += a.T.conj()
    values, vectors = map(np.asarray, linalg.eigh(put(np.triu(a)), "U"))
    np.testing.assert_allclose(a @ vectors, vectors * values, atol=1e-12)


def test_a_tall_problem_never_forms_q(gpu):
    a, b = noise((3000, 3), xp.float64), noise(3000, xp.float64, 1)
    ran, results = launches(linalg.lstsq, put(a), put(b))
    assert not any("reflect" in launch.sku for launch in ran)
    assert_same(results, np.linalg.lstsq(a, b), 256, 1)


def test_multi_dot_takes_the_cheap_order(gpu):
    a = noise((30, 2), xp.int64) * 1.0
    x = put(a)
    ran, result = launches(linalg.multi_dot, [x, x.T, x])
    assert [launch.bytes_written for launch in ran] == [2 * 2 * 8, 30 * 2 * 8]
    assert_equal(result, a @ a.T @ a)


@refusals("""
    LinAlgError la.lstsq(m, v)
    LinAlgError la.lstsq(t, u)
    LinAlgError la.lstsq(tall / 0, tall)
    TypeError la.lstsq(m, u, "warn")
    ValueError la.norm(t, 2)
    ValueError la.norm(v, "fro")
    LinAlgError la.cond(m, 1)
    LinAlgError la.cond(e)
    ValueError la.multi_dot([m, m])
    ValueError la.multi_dot([m])
    ValueError ns.roots(m)
    ValueError la.lu_factor(q / 0)
    TypeError la.lu_solve(q, u)
    ValueError la.lu_solve((q, k[:2]), u)
    TypeError la.lu_solve((q, u), u)
    ValueError la.solve_triangular(q, v)
    ValueError la.solve_triangular(q, u, trans=3)
    ValueError la.solve_triangular(q, u / 0)
    LinAlgError la.solve_triangular(q * 0, u)
    LinAlgError la.solve_triangular(m, u)
    LinAlgError la.cho_factor(q * 0)
    ValueError la.cho_solve((q, True), u / 0)
    ValueError la.eigh(q, "X")
    ValueError la.pinv(q, 0.1, rtol=0.1)
    ValueError la.matrix_rank(q, 0.1, rtol=0.1)
""")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_bad_input(error, code, device):
    refused(error, code)
