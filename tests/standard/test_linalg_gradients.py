"""The derivatives of the factorisations: shapes, options, stacks, complex numbers, and repeated or zero values."""

import itertools

import numpy as np
import pytest
import torch

import baracuda_array as xp
from baracuda_array import linalg
from tests.gradients import as_one_vector, check_against_cpu, check_gradients
from tests.support import FLOATS, assert_close, assert_equal, noise, put, widen

SQUARE, TALL, WIDE = (2, 3, 3), (2, 5, 3), (2, 4)
ALL = (SQUARE, TALL, WIDE)


def adjoint(x):
    return xp.conj(x.mT)


def projected(columns):
    return columns @ adjoint(columns)


def of_qr(x):
    (q, r), k = linalg.qr(x, "complete"), min(x.shape[-2:])
    return q[..., :k], projected(q[..., k:]), r, linalg.qr(x, "r")


def of_svd(x, **options):
    (u, s, vh), k = linalg.svd(x, **options), min(x.shape[-2:])
    return (
        s,
        (u[..., :k] * xp.exp(s)[..., None, :]) @ vh[..., :k, :],
        projected(u[..., k:]),
        projected(vh[..., k:, :].mT),
    )


def of_eigh(x, triangle):
    w, v = linalg.eigh(x, triangle)
    return w, (v * xp.exp(w)[..., None, :]) @ adjoint(v), abs(v), linalg.eigvalsh(x, triangle)


def of_eig(x):
    w, v = linalg.eig(x)
    return (
        (v * xp.exp(w)[..., None, :]) @ linalg.inv(v),
        xp.sum(abs(v), axis=-1),
        xp.sum(linalg.eigvals(x) ** 3, axis=-1),
    )


def of_low_rank(x):
    low = x[..., :1] @ x[..., :1, :]
    return linalg.pinv(low), linalg.lstsq(xp.reshape(low, (-1, *x.shape[-2:]))[0], xp.ones(x.shape[-2]))[0]


def shifted(x):
    return x + 5 * xp.eye(3)


def of_systems(x):
    a, sides = shifted(x), (x[0, 0], x[0], xp.stack([x, x * x])[..., :2])
    return [linalg.solve(m, b) for m in (a, a[:1], a[0]) for b in sides]


def of_triangles(x):
    options = itertools.product("NTC", (False, True))
    return [linalg.solve_triangular(shifted(x), x[0], how, lower, how == "T") for how, lower in options]


def of_factors(x):
    factors = linalg.lu_factor(x)
    return [linalg.lu_solve(factors, x[0] ** 2, how) for how in "NTC"]


CASES = {
    "solve": (of_systems, [SQUARE]),
    "inv": (lambda x: (linalg.inv(x), linalg.inv(x[0]), linalg.matrix_power(x, -2), linalg.cond(x, 1)), [SQUARE]),
    "solve_triangular": (of_triangles, [SQUARE]),
    "lu_solve": (of_factors, [SQUARE]),
    "lu_factor": (linalg.lu_factor, ALL),
    "cholesky": (lambda x: [linalg.cholesky(shifted(x), upper=upper) for upper in (False, True)], [SQUARE]),
    "cho_solve": (
        lambda x: [linalg.cho_solve(linalg.cho_factor(shifted(x), k), x[0]) for k in (False, True)],
        [SQUARE],
    ),
    "det": (lambda x: (linalg.det(x), linalg.slogdet(x), linalg.det(x[0, :1, :1])), [SQUARE]),
    "qr": (of_qr, ALL),
    "eigh": (lambda x: [of_eigh(x, triangle) for triangle in "LU"], [SQUARE]),
    "eig": (of_eig, [SQUARE]),
    "svd": (lambda x: (of_svd(x), of_svd(x, full_matrices=False), linalg.svdvals(x)), ALL),
    "hermitian": (lambda x: (of_svd(x, hermitian=True), linalg.pinv(x, hermitian=True)), [SQUARE]),
    "pinv": (lambda x: (linalg.pinv(x), linalg.pinv(x, rtol=0.7), of_low_rank(x)), ALL),
    "lstsq": (lambda x: (linalg.lstsq(x[:, 1:], x[:, 0]), linalg.lstsq(x, x * x, 0.7)), [(5, 3), WIDE]),
    "matrix_norm": (lambda x: [linalg.matrix_norm(x, ord=p) for p in ("fro", "nuc", 2, -2, 1, -np.inf)], [TALL]),
    "vector_norm": (lambda x: [linalg.vector_norm(x, axis=0, ord=p) for p in (0, 1, 2, 3, -0.5, np.inf)], [WIDE]),
}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("dtype", [xp.float64, xp.complex128], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name, dtype, device):
    function, shapes = CASES[name]
    for shape in shapes:
        check_gradients(as_one_vector(function), noise(shape, dtype, 3))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float64") for name in ("inv", "lu_solve", "cholesky", "det", "qr", "svd")]
    + [("solve_triangular", "complex128")],
)
def test_on_a_gpu(name, dtype, gpu):
    check_against_cpu(CASES[name][0], noise(SQUARE, dtype, 3))


@pytest.mark.parametrize("name", ["qr", "eigh", "eig", "svd"])
def test_complex_bases_on_a_real_gpu(name, real_gpu):
    check_against_cpu(CASES[name][0], noise(SQUARE, xp.complex128, 3))


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
class TestEdges:
    @pytest.mark.parametrize("dtype", [xp.float64, xp.complex128], ids=str)
    def test_determinants_of_every_rank(self, dtype, device):
        a = noise((4, 4), dtype)
        stack = [a[:, :rank] @ a[:rank] for rank in range(5)] + [np.eye(4, k=1), np.diag([2, 2, 0, 0]), np.eye(4)]
        check_gradients(linalg.det, np.stack(stack))

    def test_a_determinant_that_is_not_finite_spoils_only_its_own_gradient(self, device):
        a = put([[[1, np.nan], [0, 1]], [[1, 2], [2, 4]]])
        gradient = widen(xp.grad(lambda x: xp.sum(linalg.det(x)))(a))
        assert np.isnan(gradient[0]).all()
        np.testing.assert_allclose(gradient[1], [[4, -2], [-2, 1]])

    def test_values_alone_and_inverses_where_values_repeat(self, device):
        def function(x):
            spectra = linalg.eigvalsh(x), linalg.eigvals(x), linalg.svdvals(x)
            return [xp.sum(values**3) for values in spectra], linalg.matrix_norm(x, ord="nuc")

        check_gradients(function, 2 * np.eye(3), order=1)
        check_gradients(lambda x: (linalg.pinv(x), linalg.lstsq(x, x[:, 0] + 1)[:2]), np.eye(4, 3))

    def test_vectors_of_repeated_values_give_nan_only_if_they_matter(self, device):
        def logarithm(x):
            w, v = linalg.eigh(x)
            return xp.sum((v * xp.log(w)) @ v.T)

        assert xp.any(xp.isnan(xp.grad(logarithm)(xp.eye(3))))
        a = np.diag([0.0, 0.0, 2.0])
        check_gradients(
            lambda x: [projected(v) for v in (linalg.eigh(x)[1][:, 2:], linalg.svd(x).U[:, :1])], a, order=1
        )

    def test_norms_of_zero(self, device):
        for order in (1, 2, 3, np.inf):
            assert_equal(xp.grad(lambda x, p: linalg.norm(x, p))(xp.zeros(3), order), np.zeros(3))
        assert_equal(xp.grad(linalg.norm)(xp.zeros((2, 2), dtype=xp.complex128)), np.zeros((2, 2), complex))

    @pytest.mark.parametrize(
        ("function", "words"),
        [
            (lambda x: linalg.eigh(x * (1 + 1j))[1], "eigh: .*phase"),
            (lambda x: linalg.eig(x * (1 + 1j))[1], "eig: .*phase"),
            (lambda x: linalg.svd(x * (1 + 1j)).U, "svd: .*phase"),
            (lambda x: linalg.svd(x[:, :1]).U, "svd: .*basis"),
            (lambda x: linalg.qr(x[:, :1], "complete").Q, "qr: .*basis"),
        ],
    )
    def test_an_arbitrary_choice_is_refused(self, function, words, device):
        with pytest.raises(ValueError, match=words):
            xp.grad(lambda x: xp.sum(xp.real(function(x) * (1 + 2j)) * x))(put(noise((3, 3), xp.float64)))

    def test_empty_matrices_and_errors(self, device):
        functions = linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky, linalg.qr, linalg.eigh, linalg.eig
        for function in (*functions, linalg.svd, linalg.pinv, linalg.lu_factor, lambda x: linalg.solve(x, x)):
            for shape in ((0, 2, 2), (2, 0, 0)):
                check_gradients(function, np.zeros(shape))
        check_gradients(lambda x: (linalg.solve(x, x[:, :0]), linalg.qr(x[:, :0], "complete")), np.eye(2))
        for function in (linalg.inv, linalg.cholesky, lambda x: linalg.solve(x, x)):
            with pytest.raises(linalg.LinAlgError, match=r"index \(1,\)"):
                xp.vjp(function, put([np.eye(2), np.ones((2, 2))]))

    @pytest.mark.parametrize("dtype", FLOATS, ids=str)
    def test_each_precision_against_pytorch(self, dtype, device):
        def function(la, x):
            definite = x @ x.T
            parts = (
                la.solve(x, x.T),
                la.cholesky(definite),
                la.qr(x)[1],
                la.eigvalsh(definite),
                la.svdvals(x),
                la.pinv(x),
            )
            return (sum(abs(part).sum() for part in parts) + la.slogdet(x)[1] + la.det(x)) / 8

        a = (noise((4, 4)) / 2 + 2 * np.eye(4)).astype(dtype)
        wanted = torch.func.grad(lambda x: function(torch.linalg, x))(torch.from_numpy(widen(a))).numpy()
        assert_close(xp.grad(lambda x: function(linalg, x))(put(a)), wanted, 64, abs(wanted).max() / 4, dtype)
