import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import linalg
from baracuda_array._standard import decompositions
from tests import samples
from tests.support import LIGHT, assert_close, assert_equal, noise, put, widen

pytestmark = pytest.mark.usefixtures("device")

#: Leading axes, order and dtype, for one matrix and for a stack. test_small_linalg.py has the kernels' other sizes.
CASES = [((), 5, "float64"), ((70,), 4, "complex64")]
LIBRARY_CASES = [((), 40, "complex64"), ((3,), 35, "float64")]
LONG = 40 if LIGHT else 130
#: These differ only in the vendor's routines that they reach.
VENDOR_CASES = [
    *((batch, n, t) for batch, n in [((), 1), ((), LONG), ((9,), 1), ((2, 3), 32), ((5,), 33)] for t in "fdFD"),
    ((2,), 70 if LIGHT else 301, "f"),
    ((400 if LIGHT else 40_000,), 3, "f"),
    ((11 if LIGHT else 1100,), 33, "f"),
]


def adjoint(a):
    return np.conj(widen(a)).mT


def definite(batch, n, dtype):
    a = noise((*batch, n, n), dtype)
    return (a + adjoint(a) + (8 * n**0.5 + 4) * np.eye(n)).astype(dtype)


def near(x, wanted, dtype=None, ulps=200):
    assert_close(x, wanted, ulps=ulps, scale=np.abs(wanted).max(initial=0), dtype=dtype)


def agree(got, wanted, dtype):
    tolerance = 1000 * np.finfo(dtype).eps * np.abs(wanted).max(initial=0)
    np.testing.assert_allclose(got, np.broadcast_to(wanted, got.shape), rtol=0, atol=tolerance)


def orthonormal(q):
    agree(adjoint(q) @ widen(q), np.eye(q.shape[-1]), q.dtype)


def systems(batch, n, dtype):
    a, b = definite(batch, n, dtype), noise((*batch, n, 3), dtype, seed=1)
    general = np.ascontiguousarray((a + noise(a.shape, dtype, seed=2) / 2)[..., ::-1, :])
    x = put(general)
    near(linalg.inv(x), np.linalg.inv(widen(general)), dtype)
    near(linalg.solve(x, put(b)), np.linalg.solve(widen(general), widen(b)), dtype)
    for got, wanted in zip(linalg.slogdet(x), np.linalg.slogdet(widen(general)), strict=True):
        near(got, wanted)
    near(linalg.cholesky(put(np.tril(a))), np.linalg.cholesky(widen(a)), dtype)
    near(linalg.cholesky(put(np.triu(a)), upper=True), np.linalg.cholesky(widen(a), upper=True), dtype)
    assert_equal(x, general)
    a[(-1,) * len(batch)][-1] = 0
    x = put(a)
    for function in (linalg.inv, linalg.cholesky, lambda x: linalg.solve(x, put(b))):
        with pytest.raises(np.linalg.LinAlgError, match=r"singular|not positive definite"):
            function(x)
    assert [np.asarray(part).flat[-1] for part in linalg.slogdet(x)] == [0, -np.inf]


def eigenproblems(batch, n, dtype):
    a = definite(batch, n, dtype)
    x = put(np.tril(a))
    w, v = linalg.eigh(x)
    for values in (w, linalg.eigvalsh(x)):
        near(values, np.linalg.eigvalsh(widen(a)), a.real.dtype)
    agree(widen(v) * widen(w)[..., None, :] @ adjoint(v), a, dtype)
    orthonormal(v)
    assert_equal(x, np.tril(a))
    a = noise((*(min(length, 1 if LIGHT else 4) for length in batch), n, n), dtype)
    w, v = linalg.eig(put(a))
    assert w.dtype == v.dtype == np.result_type(dtype, np.complex64)
    agree(widen(v) * widen(w)[..., None, :], widen(a) @ widen(v), dtype)
    agree(np.linalg.norm(widen(v), axis=-2), 1, dtype)
    agree(np.sort(abs(widen(linalg.eigvals(put(a))))), np.sort(abs(np.linalg.eigvals(widen(a)))), dtype)


def rectangles(batch, n, dtype):
    batch = batch if n < 32 else tuple(min(length, 3 if LIGHT else 5) for length in batch)
    for shape in ((n, n // 2 + 1), (n // 2 + 1, n)):
        a, k = noise((*batch, *shape), dtype), min(shape)
        x = put(a)
        near(linalg.svdvals(x), np.linalg.svdvals(widen(a)), a.real.dtype)
        for full in (False, True):
            q, r = linalg.qr(x, mode="complete" if full else "reduced")
            assert q.shape[-1] == (shape[0] if full else k)
            agree(widen(q) @ widen(r), a, dtype)
            assert_equal(r, np.triu(np.asarray(r)), dtype)
            u, s, vh = linalg.svd(x, full_matrices=full)
            assert (u.shape[-1], vh.shape[-2]) == (shape if full else (k, k))
            agree(widen(u)[..., :k] * widen(s)[..., None, :] @ widen(vh)[..., :k, :], a, dtype)
            for basis in (q, u, vh.mT):
                orthonormal(basis)
        assert_equal(x, a)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("body", [systems, eigenproblems, rectangles])
def test_factorisations(body, case):
    body(*case)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("backend", [None, "cusolver"])
@pytest.mark.parametrize("case", VENDOR_CASES, ids=str)
@pytest.mark.parametrize("body", [systems, eigenproblems, rectangles])
def test_every_routine_of_the_vendor(body, case, backend):
    # The library takes the singular values of one matrix at a time.
    batch, n, dtype = case
    case = (tuple(min(length, 50) for length in batch), n, dtype) if backend and body is rectangles else case
    with xp.plans.prefer(backend=backend):
        body(*case)


@pytest.mark.parametrize("case", LIBRARY_CASES, ids=str)
@pytest.mark.parametrize("body", [systems, eigenproblems, rectangles])
def test_factorisations_by_the_library(body, case):
    with xp.plans.prefer(backend="cusolver"):
        body(*case)


@pytest.mark.parametrize("function", [linalg.svdvals, linalg.eigvalsh])
def test_the_library_is_given_no_infinity(function):
    with xp.plans.prefer(backend="cusolver"), pytest.raises(linalg.LinAlgError, match=r"\(1,\) holds an infinity"):
        function(put([np.eye(2), np.full((2, 2), np.inf)]))


@pytest.mark.parametrize(("left", "right"), [((), (4,)), ((3,), (4,)), ((1,), (2, 3, 4, 2)), ((3,), (2, 1, 4, 2))])
def test_solve_broadcasts(left, right):
    a, b = definite(left, 4, "float64"), noise(right, "float64")
    near(linalg.solve(put(a), put(b)), np.linalg.solve(a, b))


def test_determinants():
    a = noise((3, 5, 5), "float64")
    a[1, 2] = 0
    near(linalg.det(put(a)), np.linalg.det(a))
    assert float(linalg.det(put(a))[1]) == 0
    for sizes in ([1e200, 1e200, -1e-200, 1e-200], [1e-160, 1e-160, -1e160, 1e160]):
        near(linalg.det(put(np.diag(sizes))), -1.0, ulps=4000)


def test_strides_integers_and_halves():
    a = noise((8, 8), xp.int32) + 30 * np.eye(8, dtype=np.int32)
    near(linalg.inv(put(a)[::-2, 1::2].T), np.linalg.inv(a[::-2, 1::2].T), xp.float64)
    half = a.astype(xp.float16)
    near(linalg.inv(put(half)), np.linalg.inv(a), xp.float16, ulps=1)
    near(linalg.vector_norm(put(half * 100)), np.linalg.norm(a * 100), xp.float16, ulps=1)
    assert linalg.eigvals(put(half)).dtype == xp.complex64


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0), (3, 0), (2, 0, 3)])
def test_empty_matrices_and_stacks(shape):
    a, names = np.zeros(shape), ["qr", "svd", "svdvals", "pinv", "matrix_norm", "trace"]
    if shape[-1] == shape[-2]:
        names += ["inv", "cholesky", "det", "slogdet", "eigh", "eigvalsh", "eig", "eigvals"]
        assert linalg.solve(put(a), put(a)).shape == shape
    for name in names:
        results = getattr(linalg, name)(put(a)), getattr(np.linalg, name)(a)
        for got, wanted in zip(*(r if isinstance(r, tuple) else (r,) for r in results), strict=True):
            assert_equal(got, wanted, dtype=xp.complex128 if name in ("eig", "eigvals") else None)
    assert_equal(linalg.matrix_rank(put(a)), np.zeros(shape[:-2], np.int64))


def test_another_stream():
    a, stream = definite((), 5, "float64"), xp.Stream()
    x = put(a) * 2
    with stream:
        inverse, q = linalg.inv(x), linalg.qr(x).Q
    x[...] = 0
    assert inverse.stream == q.stream == linalg.solve(q, x).stream == stream
    near(inverse + x, np.linalg.inv(2 * a))
    orthonormal(q + x)


def test_norms():
    a = noise((2, 4, 3), "float64")
    x = put(a)
    for order in (0, 1, 2, 3, -1.5, np.inf, -np.inf):
        near(linalg.vector_norm(x, axis=(0, 2), ord=order), np.linalg.vector_norm(a, axis=(0, 2), ord=order), a.dtype)
    for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        near(linalg.matrix_norm(x, ord=order, keepdims=True), np.linalg.matrix_norm(a, ord=order, keepdims=True))
    z = noise(5, xp.complex64)
    near(linalg.vector_norm(put(z), keepdims=True), np.linalg.vector_norm(z, keepdims=True), xp.float32)
    assert_equal(linalg.vector_norm(x[:0], ord=np.inf), 0.0)


def test_rank_and_pseudo_inverse():
    a = (noise((2, 6, 2), "complex128") @ noise((2, 2, 4), "complex128", seed=1)).astype("complex64")
    assert_equal(linalg.matrix_rank(put(a)), np.array([2, 2]))
    assert_equal(linalg.matrix_rank(put(a), rtol=put([1e-4, 0.999])), np.array([2, 1]))
    near(linalg.pinv(put(a), rtol=1e-4), np.linalg.pinv(widen(a), rtol=1e-4), a.dtype)


def test_products_and_diagonals():
    a, b = noise((3, 3, 4), xp.int64), noise((3, 1), xp.int64, seed=1)
    assert_equal(linalg.cross(put(a), put(b), axis=-2), np.linalg.cross(a, b, axis=-2))
    assert_equal(linalg.outer(put(a[0, 0]), put(b[:, 0])), np.outer(a[0, 0], b))
    for offset in (-5, -1, 0, 2):
        assert_equal(linalg.diagonal(put(a), offset=offset), np.linalg.diagonal(a, offset=offset))
        assert_equal(linalg.trace(put(a), offset=offset), np.linalg.trace(a, offset=offset))
    for n in (0, 1, 6):
        assert_equal(linalg.matrix_power(put(a[0, :, :3]), n), np.linalg.matrix_power(a[0, :, :3], n))
    a = definite((), 5, "float64")
    near(linalg.matrix_power(put(a), -3), np.linalg.matrix_power(a, -3))


def test_errors():
    assert linalg.LinAlgError is np.linalg.LinAlgError
    x, bad = put(np.eye(3)), put(np.full((3, 3), np.nan))
    for call, message in [
        (lambda: linalg.inv(put([np.eye(3), np.ones((3, 3))])), r"inv: .*index \(1,\) is singular"),
        (lambda: linalg.matrix_power(x * 0, -1), "matrix_power: .*singular"),
        (lambda: linalg.cholesky(-x), "cholesky: .*not positive definite"),
        (lambda: linalg.det(x[:2]), r"det: .*\(2, 3\)"),
        (lambda: linalg.qr(x[0]), r"qr: .*\(3,\)"),
        *((lambda name=name: getattr(linalg, name)(bad), f"{name}: .*NaN") for name in ("eig", "eigh", "svd", "pinv")),
    ]:
        with pytest.raises(linalg.LinAlgError, match=message):
            call()
    for call, message in [
        (lambda: linalg.solve(x, x[:2]), r"solve: .*\(2, 3\)"),
        (lambda: linalg.qr(x, mode="raw"), "qr: .*'raw'"),
        (lambda: linalg.matrix_norm(x, ord=3), "matrix_norm: .*3"),
        (lambda: linalg.vector_norm(x, ord="fro"), "vector_norm: .*'fro'"),
        (lambda: linalg.cross(x[:, :2], x[:, :2]), r"cross: .*\(3, 2\)"),
        (lambda: linalg.outer(x, x), r"outer: .*\(3, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_qr_of_huge_tiny_and_singular_matrices(dtype):
    info, base = np.finfo(dtype), noise((12, 9), dtype)
    graded = base * np.geomspace(1, info.smallest_normal, 12)[:, None]
    parts = [base * (info.max / 64), base * (info.smallest_normal * 1024), graded, np.ones((12, 9)), np.zeros((12, 9))]
    stack = np.stack(parts).astype(dtype)
    q, r = linalg.qr(put(stack), mode="complete")
    orthonormal(q)
    for product, a in zip(widen(q) @ widen(r), stack, strict=True):
        agree(product, a, dtype)


def test_rounding_to_half_precision_adds_no_rank():
    a = noise((8, 2), xp.float64) @ noise((2, 8), xp.float64, seed=1)
    assert [int(linalg.matrix_rank(put(a.astype(dtype)))) for dtype in (xp.float16, xp.bfloat16)] == [2, 2]


def test_cholesky_refuses_nan():
    with pytest.raises(linalg.LinAlgError, match="positive definite"):
        linalg.cholesky(put([[1, np.nan], [np.nan, 1]]))


def test_solve_shares_factors_between_broadcast_sides():
    a, b = definite((2, 1), 3, "float64"), noise((5, 1, 4, 3, 2), xp.float64)
    near(linalg.solve(put(a), put(b)), np.linalg.solve(a, b))
    a[1] = 0
    for sides in (b, b[..., :0]):
        with pytest.raises(linalg.LinAlgError, match=r"at index \(1, 0\)"):
            linalg.solve(put(a), put(sides))


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e25), ("float64", 1e170)])
def test_stacks_of_huge_tiny_and_singular_matrices_decompose(dtype, size):
    base = definite((), 6, dtype)
    a = np.stack([base * size, base / size, np.ones_like(base)]).astype(dtype)
    (values, vectors), (u, s, vh) = linalg.eigh(put(a)), linalg.svd(put(a))
    for basis in (vectors, u, vh):
        orthonormal(basis)
    for i, matrix in enumerate(widen(a)):
        agree(widen(values)[i], np.linalg.eigvalsh(matrix), dtype)
        agree(widen(s)[i], np.linalg.svdvals(matrix), dtype)


@pytest.mark.parametrize(("dtype", "condition"), [("float32", 10), ("complex64", 4e3), ("float32", 1e6)])
def test_tall_matrices_keep_their_accuracy_at_any_condition(dtype, condition, monkeypatch):
    monkeypatch.setattr(decompositions, "_GRAM_ELEMENTS", 0)
    left, right = (np.linalg.qr(widen(noise(shape, dtype))).Q for shape in ((2, 300, 6), (6, 6)))
    a = (left * np.geomspace(1, 1 / condition, 6) @ right).astype(dtype)
    u, s, vh = linalg.svd(put(a), full_matrices=False)
    assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, xp.float32, a.dtype)
    for basis in (u, vh):
        orthonormal(basis)
    agree(widen(u) * widen(s)[:, None] @ widen(vh), a, dtype)
    near(linalg.svdvals(put(a)), np.linalg.svdvals(widen(a)), xp.float32)


@pytest.mark.parametrize(("n", "dtype"), [(1, "f"), (3, "f"), (7, "D"), (16, "d"), (21, "f")])
def test_stacks_of_small_inverses_pivot(n, dtype):
    a = definite((11,), n, dtype)[:, np.random.default_rng(n).permutation(n)]
    near(linalg.inv(put(a)), np.linalg.inv(widen(a)), a.dtype)
    a[4, n // 2] = 0
    with pytest.raises(linalg.LinAlgError, match=r"index \(4,\) is singular"):
        linalg.inv(put(a))


@pytest.mark.parametrize(("n", "dtype"), [(1, "f"), (2, "d"), (7, "f"), (33, "d"), (64, "f"), (65, "f")])
def test_small_symmetric_eigenproblems(n, dtype):
    general = noise((n, n), dtype)
    huge = np.sqrt(np.finfo(dtype).max) * 1e6
    matrices = [general + general.T, np.ones((n, n), dtype), np.zeros((n, n), dtype), np.diag(general[0])]
    for a, scale in [*((a, 1) for a in matrices), (matrices[0], huge), (matrices[0], 1 / huge)][: 6 if n < 64 else 2]:
        values, vectors = linalg.eigh(put((a * scale).astype(dtype)))
        orthonormal(vectors)
        agree(widen(values) / scale, np.linalg.eigvalsh(widen(a)), dtype)
        agree(widen(vectors) * (widen(values) / scale) @ widen(vectors).T, a, dtype)


def sample_definite(n):
    a = samples.period(n, n, dtype=xp.float32)
    return a @ a.mT / n + np.eye(n, dtype=np.float32)


def sample(algorithm, function, n, forced=False):
    preferences = samples.forcing(algorithm) if forced else None
    return samples.Call(algorithm, function, (sample_definite(n),), preferences=preferences, most=samples.HALF)


SAMPLES = {
    "qr": sample("householder", lambda x: abs(xp.linalg.qr(x)[1]), 8),
    "inv": sample("gauss_jordan", xp.linalg.inv, 8),
    "solve": sample("lane_rows", lambda x: xp.linalg.solve(x, x[..., :2] + 1), 12),
    "det": sample("elimination", xp.linalg.det, 3, forced=True),
    "eigvalsh": sample("bisection", xp.linalg.eigvalsh, 12),
    "eigh": sample("implicit_qr", lambda x: xp.linalg.eigh(x).eigenvalues, 12),
    "svdvals": sample("jacobi", xp.linalg.svdvals, 6),
    "cholesky": sample("cusolver", xp.linalg.cholesky, 32, forced=True),
}
