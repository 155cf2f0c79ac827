"""The kernels for small matrices, whose errors must be within a small multiple of LAPACK's in the same precision."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from baracuda_array import linalg, plans
from baracuda_array._primitives.linalg.small import teams
from tests.support import LIGHT, assert_close, assert_equal, launches, noise, put, widen

MULTIPLE = 4


def adjoint(a):
    return np.conj(widen(a)).mT


def hard_matrices(m, n, dtype):
    """Plain, ill-conditioned, graded, rank-deficient and huge and tiny ones, and some with repeated singular values."""
    info, k, plain = np.finfo(dtype), min(m, n), widen(noise((m, n), dtype))
    left, right = (np.linalg.qr(widen(noise((side, k), dtype, side + seed))).Q for seed, side in enumerate((m, n)))
    steps = np.arange(k)
    spectra = [np.geomspace(1, info.eps, k), np.ones(k), 1 + steps % 2, 1 + 50 * info.eps * steps, steps < k // 2]
    grades = np.geomspace(info.eps, 1, n)
    found = [
        plain,
        *(left * s @ adjoint(right) for s in spectra),
        plain * grades,
        plain * np.geomspace(1, 1e-9, m)[:, None],
    ]
    found += [np.ones((m, n)), np.zeros((m, n)), np.eye(m, n)[::-1], plain * (float(info.max) / 16 / max(m, n))]
    return np.stack([*found, plain * (float(info.smallest_normal) / float(info.eps))]).astype(dtype)


def hermitian_matrices(n, dtype):
    a, basis = widen(hard_matrices(n, n, dtype)), np.linalg.qr(widen(noise((n, n), dtype))).Q
    repeated = [basis * (np.arange(n) % period - 1.0) @ adjoint(basis) for period in (1, 2, 3)]
    a = np.concatenate([a, repeated, a[:8] @ adjoint(a[:8])])
    return (a / 2 + adjoint(a) / 2).astype(dtype)


def units(a):
    """The size of each matrix."""
    return np.maximum(abs(widen(a)).max((-2, -1), keepdims=True), np.finfo(a.dtype).smallest_normal)


def residual(product, a):
    """The largest relative error in norm, given the product for `a / units(a)`."""
    a = widen(a) / units(a)
    return (np.linalg.matrix_norm(product - a) / np.maximum(np.linalg.matrix_norm(a), 1)).max()


def skew(q):
    return np.linalg.matrix_norm(adjoint(q) @ widen(q) - np.eye(q.shape[-1])).max() / q.shape[-1] ** 0.5


def stacked(function, *stacks):
    return [np.stack(parts) for parts in zip(*map(function, *stacks), strict=True)]


def compare(errors, ours, theirs, dtype):
    got, wanted = (np.array(errors(*map(widen, parts))) / np.finfo(dtype).eps for parts in (ours, theirs))
    assert np.all(got <= MULTIPLE * np.maximum(wanted, 1)), f"{got} units of rounding, where LAPACK has {wanted}"


def check_svd(m, n, dtype, full=False):
    a, k = hard_matrices(m, n, dtype), min(m, n)
    unit = units(a)
    exact = np.linalg.svdvals(widen(a) / unit)

    def errors(u, s, vh, alone):
        assert np.all(s[:, 1:] <= s[:, :-1])
        product = u[..., :k] * (s[:, None] / unit) @ vh[:, :k]
        return residual(product, a), skew(u), skew(vh.mT), distance(alone / unit[:, 0], exact)

    theirs = stacked(lambda x: scipy.linalg.svd(x, full, lapack_driver="gesvd"), a)
    compare(errors, (*linalg.svd(put(a), full), linalg.svdvals(put(a))), (*theirs, theirs[1]), dtype)


def check_eigh(n, dtype):
    a = hermitian_matrices(n, dtype)
    unit, x = units(a), put(np.where(np.tri(n, dtype=bool), a, np.nan))
    exact = np.linalg.eigvalsh(widen(a) / unit)

    def errors(w, v, alone):
        assert np.all(w[:, 1:] >= w[:, :-1])
        return residual(v * (w[:, None] / unit) @ adjoint(v), a), skew(v), distance(alone / unit[:, 0], exact)

    theirs = stacked(lambda x: scipy.linalg.eigh(x, driver="ev"), a)
    compare(errors, (*linalg.eigh(x), linalg.eigvalsh(x)), (*theirs, theirs[0]), dtype)


def distance(values, exact):
    return (abs(values - exact) / np.maximum(abs(exact).max(-1, keepdims=True), 1)).max()


def check_qr(m, n, dtype, full=False):
    a = hard_matrices(m, n, dtype)
    ours = linalg.qr(put(a), "complete" if full else "reduced")
    theirs = stacked(lambda x: scipy.linalg.qr(x, mode="full" if full else "economic"), a)
    compare(lambda q, r: (residual(q @ (r / units(a)), a), skew(q)), ours, theirs, dtype)
    assert_close(ours.R[0], theirs[1][0], ulps=1000, scale=max(m, n))


def check_lu(m, n, dtype):
    a, k = hard_matrices(m, n, dtype), min(m, n)

    def errors(factors, pivots):
        product = (np.tril(factors[..., :k], -1) + np.eye(m, k)) @ (np.triu(factors[:, :k]) / units(a))
        for matrix, rows in zip(product, pivots, strict=True):
            for i in reversed(range(k)):
                matrix[[i, rows[i]]] = matrix[[rows[i], i]]
        return [residual(product, a)]

    with pytest.warns(scipy.linalg.LinAlgWarning):
        compare(errors, linalg.lu_factor(put(a)), stacked(scipy.linalg.lu_factor, a), dtype)


def check_systems(n, dtype, width=1):
    a = hard_matrices(n, n, dtype)[[0, 2, 3, 6, 7, 10]]
    b = noise((len(a), n, width), dtype, 1)

    def errors(x, inverse):
        sizes = [np.linalg.matrix_norm(widen(a)) * np.linalg.matrix_norm(part) for part in (x, inverse)]
        misses = [np.linalg.matrix_norm(miss) for miss in (widen(a) @ x - b, widen(a) @ inverse - np.eye(n))]
        return [(miss / size).max() for miss, size in zip(misses, sizes, strict=True)]

    def by_lapack(a, b):
        return [scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), sides) for sides in (b, np.eye(n, dtype=dtype))]

    compare(errors, (linalg.solve(put(a), put(b)), linalg.inv(put(a))), stacked(by_lapack, a, b), dtype)
    a[-1, n // 2] = 0
    for call in (linalg.inv, lambda x: linalg.solve(x, put(b))):
        with pytest.raises(linalg.LinAlgError, match=r"index \(5,\) is singular"):
            call(put(a))


def check_determinants(n, dtype):
    a = hard_matrices(n, n, dtype)[[2, 9, 10, 2, 2]]
    a[3:] *= np.float32([1e30, 1e-30])[:, None, None]
    (sign, logarithm), wanted = linalg.slogdet(put(a)), np.linalg.slogdet(widen(a))
    assert_close(sign, wanted.sign, ulps=8 * n, scale=1, dtype=a.dtype)
    assert_close(logarithm, wanted.logabsdet, ulps=8 * n, scale=1, dtype=a.real.dtype)
    assert_close(linalg.det(put(a[:3])), np.linalg.det(widen(a[:3])), ulps=8 * n)


def check_cholesky(n, dtype):
    a = widen(hard_matrices(n, n, dtype)[:8])
    a = (a @ adjoint(a) + 1e-3 * np.eye(n)).astype(dtype)
    ours = linalg.cholesky(put(np.where(np.tri(n, dtype=bool), a, np.nan)))
    theirs = stacked(lambda x: [scipy.linalg.cholesky(x, lower=True)], a)
    compare(lambda factor: [residual(factor @ adjoint(factor) / units(a), a)], [ours], theirs, dtype)
    a[3, -1, -1] = -1
    with pytest.raises(linalg.LinAlgError, match=r"index \(3,\) is not positive"):
        linalg.cholesky(put(a))


@pytest.fixture
def stack(request, monkeypatch):
    """A few matrices are planned as a "short" stack is, or as a "long" one."""
    monkeypatch.setattr(teams, "LONG_STACK", 1 if request.param == "long" else teams.LONG_STACK)
    plans.clear()
    yield
    plans.clear()


SQUARE, RECTANGULAR = (check_eigh, check_systems, check_determinants, check_cholesky), (check_svd, check_qr, check_lu)


def name_of(value):
    return getattr(value, "__name__", str(value))


@pytest.mark.parametrize(
    ("stack", "check", "arguments"),
    [
        ("long", check_svd, (4, 3, "F", True)),
        ("long", check_eigh, (3, "f")),
        ("long", check_systems, (4, "f")),
        ("long", check_qr, (3, 4, "d")),
        ("long", check_svd, (5, 7, "f")),
        ("long", check_eigh, (5, "F")),
        ("short", check_systems, (7, "d", 2)),
        ("short", check_systems, (7, "d", 5)),
        ("short", check_eigh, (9, "d")),
        ("short", check_svd, (12, 9, "d", True)),
        ("short", check_lu, (9, 6, "d")),
        ("short", check_determinants, (5, "d")),
        ("short", check_cholesky, (5, "d")),
    ],
    indirect=["stack"],
    ids=name_of,
)
def test_each_kind_of_team(gpu, stack, check, arguments):
    check(*arguments)


@pytest.mark.parametrize("stack", ["long"], indirect=True)
def test_tiny_matrices_are_read_where_they_lie(gpu, stack):
    a = noise((2, 140, 4, 4))
    a = a + a.mT
    for view in (lambda x: x[..., :3, :3].mT, lambda x: x[:, :70:, 3:0:-1, 3:0:-1]):
        assert_close(linalg.eigvalsh(view(put(a))), np.linalg.eigvalsh(widen(view(a))), scale=8)
    ran, _ = launches(linalg.eigvalsh, put(a)[..., :3, :3].mT)
    assert ran[0].sku == "linalg.eigh.eigh.1" and len(ran) == 2


@pytest.mark.parametrize("room", [4000, 8000])
def test_matrices_beyond_shared_memory_lie_in_the_workspace(gpu, room, monkeypatch):
    monkeypatch.setattr(gpu._backend.driver, "shared_memory", room)
    plans.clear()
    a = noise((5, 17, 17), "d")
    ran, (u, s, vh) = launches(linalg.svd, put(a))
    plans.clear()
    assert ran[0].candidates[0].workspace_size
    np.testing.assert_allclose(widen(u) * widen(s)[:, None] @ widen(vh), a, atol=1e-13)


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize("function", [linalg.eigh, linalg.eigvalsh, linalg.svd, linalg.svdvals])
def test_infinity_and_nan_are_refused(gpu, function, n):
    for bad in (np.inf, np.nan):
        a = noise((3, n, n), "d")
        a[1, -1, 1] = bad
        with pytest.raises(linalg.LinAlgError, match=r"index \(1,\) holds an infinity or a NaN"):
            function(put(a))


@pytest.mark.parametrize("n", [4, 10])
def test_the_values_of_a_diagonal_matrix_are_exact(gpu, n):
    diagonal = np.concatenate([[0, 1e-150, 3], noise(n - 3, "d")])
    assert_equal(linalg.eigvalsh(put(np.diag(diagonal))), np.sort(diagonal))
    assert_equal(linalg.svdvals(put(np.diag(diagonal))), -np.sort(-abs(diagonal)))


@pytest.mark.parametrize(("n", "dtype", "backend"), [(5, "d", "cusolver"), (112, "D", None)])
def test_singular_matrices_that_are_left_to_the_library_have_true_factors(gpu, n, dtype, backend):
    a = noise((2, n, n), dtype)
    a[1, :, -1] = 0
    with plans.prefer(backend=backend):
        with pytest.warns(scipy.linalg.LinAlgWarning):
            factors, _ = linalg.lu_factor(put(a))
        mapped = xp.vmap(linalg.lu)(put(a)).U
    for upper in (np.triu(widen(factors)), widen(mapped)):
        np.testing.assert_allclose(upper, [scipy.linalg.lu(x)[2] for x in a], atol=1e-10)


def test_a_shape_of_the_same_class_compiles_nothing(gpu):
    linalg.svdvals(put(noise((3, 10, 10), "d")))
    with xp.profile() as profile:
        linalg.svdvals(put(noise((2, 13, 15), "d")))
    assert "bisection" in profile.launches[0].sku
    assert not [compiled for compiled in profile.compiles if compiled.sku.startswith("linalg")]


def test_under_vmap_and_jit(gpu):
    a, b = noise((4, 3, 7, 7), "d"), noise((7, 2), "d")

    def both(x):
        return linalg.solve(x, put(b)) * linalg.det(x)[..., None, None]

    wanted, replayed = np.linalg.solve(a, b) * np.linalg.det(a)[..., None, None], xp.jit(xp.vmap(both, in_axes=1))
    for sign in (1, -1, 1):
        assert_close(replayed(put(a) * sign), wanted.swapaxes(0, 1), ulps=1000, scale=100)


ORDERS = [1, 2, 3, 4, 6, 9, 17, 33] if LIGHT else [1, 2, 3, 4, 6, 9, 17, 32, 48, 75, 128]
SHAPES = [(1, 5), (7, 2), (20, 11), (40, 300)] + [(128, 90), (2000, 3)] * (not LIGHT)


@pytest.mark.parametrize("stack", ["short", "long"], indirect=True)
@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("check", SQUARE + RECTANGULAR, ids=name_of)
@pytest.mark.parametrize("n", ORDERS)
def test_squares(real_gpu, stack, check, n, dtype):
    check(*[n] * (1 if check in SQUARE else 2), dtype)


@pytest.mark.parametrize("stack", ["short", "long"], indirect=True)
@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("check", RECTANGULAR, ids=name_of)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rectangles(real_gpu, stack, check, shape, dtype):
    check(*shape, dtype)
    if check is not check_lu and max(shape) < 200:
        check(*shape, dtype, True)


def test_repeated_eigenvalues_from_the_library_ascend(real_gpu):
    check_eigh(160, "d")
