"""`lax.linalg` against JAX, and the errors of the linear algebra beyond the standard."""

import inspect
import itertools

import jax
import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array.lax import linalg
from tests.against_jax import jitted
from tests.gradients import check_forward_mode, check_vmap
from tests.support import assert_close, noise, put

pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
SQUARE, TALL = noise((2, 4, 4), xp.complex128) + 8 * np.eye(4), noise((2, 4, 3), xp.complex128, 1)


def parts(result):
    return result if isinstance(result, tuple | list) else [result]


def test_signatures_are_those_of_jax(device):
    left_out = {"implementation", "algorithm", "use_magma", "perturb_singular"}
    for name in linalg.__all__:
        mine, wanted = (
            [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
            for module in (linalg, jax.lax.linalg)
        )
        assert mine == [parameter for parameter in wanted if parameter[0] not in left_out]


@pytest.mark.parametrize("vector", [False, True])
def test_every_option_of_triangular_solve(vector, device):
    names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
    for flags in itertools.product((False, True), repeat=5):
        options, b = dict(zip(names, flags, strict=True)), TALL[..., 0] if vector else TALL if flags[0] else TALL.mT
        x = np.asarray(linalg.triangular_solve(put(SQUARE), put(b), **options))
        a = (np.tril if options["lower"] else np.triu)(np.where(np.eye(4) * flags[4], 1, SQUARE))
        a = a.conj() if options["conjugate_a"] else a
        a = a.mT if options["transpose_a"] else a
        product = (
            (np.matvec if vector else np.matmul)(a, x) if flags[0] else x @ a if not vector else np.matvec(a.mT, x)
        )
        np.testing.assert_allclose(product, b, atol=1e-12)


CALLS = {
    "triangular_solve": lambda f, a, b: f(a, b.mT, lower=True, transpose_a=True, conjugate_a=True),
    "tridiagonal_solve": lambda f, a, b: f(a[:, 0] * (a[:, 0].real < 5), a[:, 1], a[:, 3] * (a[:, 3].real < 5), b),
    "lu": lambda f, a, b: f(b),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives(name, device):
    def calling(module):
        return lambda a, b: parts(CALLS[name](getattr(module, name), a, b))

    operands, tangents = (SQUARE, TALL), (noise(SQUARE.shape, xp.complex128, 2), noise(TALL.shape, xp.complex128, 3))
    wanted = jitted(lambda *both: jax.jvp(calling(jax.lax.linalg), *both))(operands, tangents)
    got = xp.jvp(calling(linalg), [*map(put, operands)], [*map(put, tangents)])
    for value, tangent, their_value, their_tangent in zip(*got, *wanted, strict=True):
        assert_close(value, their_value, 1e4, 1, their_value.dtype)
        if value.dtype != xp.int32:
            assert_close(tangent, their_tangent, 1e6, 1)
    if str(device) == "cpu" and name == "triangular_solve":
        check_forward_mode(calling(linalg), *operands)
        check_vmap(calling(linalg), *operands)


@pytest.mark.parametrize(("name", "x"), [("cholesky", SQUARE), ("eigh", SQUARE), ("qr", TALL), ("svd", SQUARE)])
def test_the_defaults_of_the_decompositions(name, x, device):
    got, wanted = getattr(linalg, name)(put(x)), jitted(getattr(jax.lax.linalg, name))(x)
    for ours, theirs in zip(parts(got), parts(wanted), strict=True):
        assert_close(abs(ours), np.abs(theirs), 1e4, 1)


def test_options_and_wrappers(device):
    a, b, taus = SQUARE, TALL, noise((2, 3), xp.complex128) / 2
    values, (u, s, vh) = np.linalg.eigvalsh(a, "U"), linalg.svd(put(b), full_matrices=False, subset_by_index=(1, 3))
    assert_close(
        linalg.eigh(put(a), lower=False, symmetrize_input=False, subset_by_index=(1, 3))[1], values[:, 1:3], 100
    )
    assert_close(s, np.linalg.svdvals(b)[:, 1:], 100)
    assert_close(put(b) @ xp.conj(vh).mT, np.asarray(u * s[:, None]), 100, 1)
    assert_close(linalg.cholesky(put(a), symmetrize_input=False), np.linalg.cholesky(a), 100, 1)
    assert_close(linalg.householder_product(put(b), put(taus)), jax.lax.linalg.householder_product(b, taus), 100, 1)
    wanted = jax.lax.linalg.ormqr(b, taus, a, left=False, transpose=True)
    assert_close(linalg.ormqr(put(b), put(taus), put(a), left=False, transpose=True), wanted, 1000, 1)


def test_tensor_systems_through_numpy(device):
    a, b = noise((2, 3, 3, 2), xp.float64), noise((3, 2), xp.float64)
    assert_close(np.linalg.tensorinv(put(a)), np.linalg.tensorinv(a), 1000, 1)
    assert_close(np.linalg.tensorsolve(put(a), put(b), axes=(2, 0)), np.linalg.tensorsolve(a, b, (2, 0)), 1000, 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("linalg.triangular_solve(a, t)", TypeError, "4 columns"),
        ("linalg.triangular_solve(a, a[0, 0, 0])", TypeError, "4 columns"),
        ("linalg.triangular_solve(a, a.real)", TypeError, "one dtype"),
        ("linalg.triangular_solve(t, t)", ValueError, "one length"),
        ("linalg.tridiagonal_solve(a, a, a, a)", TypeError, "must have one shape"),
        ("linalg.tridiagonal_solve(*[xp.arange(3)] * 4)", TypeError, "int64"),
        ("linalg.lu_pivots_to_permutation(xp.arange(3), 2)", ValueError, "at most permutation_size"),
        ("linalg.lu_pivots_to_permutation(a.real, 9)", TypeError, "float64"),
        ("linalg.cholesky(-a)", np.linalg.LinAlgError, "positive definite"),
        ("linalg.qr(a, pivoting=True)", NotImplementedError, "pivoting"),
        ("linalg.eigh(a, subset_by_index=(2, 5))", ValueError, "subset_by_index"),
        ("linalg.svd(a, subset_by_index=(0, 1))", ValueError, "full_matrices=False"),
        ("xp.linalg.lu(a[0, 0])", ValueError, "at least 2 axes"),
        ("xp.linalg.ldl_factor(t)", ValueError, "one length"),
        ("xp.linalg.ldl_solve(a, xp.arange(4), t)", ValueError, "pivots must have shape"),
        ("xp.linalg.householder_product(t.mT, t[:, 0])", ValueError, "as many rows"),
        ("xp.linalg.householder_product(t, a[:, 0])", ValueError, "at most 3 elements"),
        ("xp.linalg.ormqr(t, t[:, 0], t, left=False)", ValueError, "4 columns"),
        ("xp.linalg.tensorinv(a)", np.linalg.LinAlgError, "as many elements"),
        ("xp.linalg.tensorinv(a, 0)", ValueError, "positive"),
        ("xp.linalg.tensorsolve(a[0], t[0, 0])", ValueError, "needs 4 elements"),
    ],
)
def test_errors_name_the_function(call, error, words, device):
    name = call.partition("(")[0].rpartition(".")[2]
    with pytest.raises(error, match=f"{name}.*{words}"):
        eval(call, {"xp": xp, "linalg": linalg, "a": put(SQUARE), "t": put(TALL)})
