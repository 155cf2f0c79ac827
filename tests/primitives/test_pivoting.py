"""`lu`, `ldl_factor`, `ldl_solve` and the permutations of pivots, against PyTorch and LAPACK."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax, plans
from baracuda_array._numpy import pivoted_factors
from tests import samples
from tests.against_numpy import not_emulated, on_cpu
from tests.gradients import check_gradients
from tests.support import assert_close, assert_equal, noise, put, widen

torch = pytest.importorskip("torch")
GRID = [("cpu", xp.complex64), *(("cuda", dtype) for dtype in (xp.float32, xp.float64, xp.complex64, xp.complex128))]


@pytest.fixture
def little_shared_memory(device, monkeypatch):
    """Matrices of a few dozen rows no longer fit on chip."""
    if str(device) != "cpu":
        monkeypatch.setattr(device._backend.driver, "shared_memory", 4096)
    plans.clear()
    yield
    plans.clear()


def symmetric(shape, dtype, hermitian=False):
    """With a small diagonal, so that every kind of pivot is taken."""
    a = noise((*shape, shape[-1]), dtype)
    return (a + (a.conj() if hermitian else a).mT) * (1 - 0.7 * np.eye(shape[-1], dtype=dtype))


def check_lu(shape, dtype, pivot=True):
    a = noise(shape, dtype) + (0 if pivot else max(shape[-2:])) * np.eye(*shape[-2:], dtype=dtype)
    p, lower, upper = (np.asarray(part) for part in xp.linalg.lu(put(a), pivot=pivot))
    assert p.dtype == lower.dtype == upper.dtype == dtype and (pivot or p.shape == (0,))
    assert (np.triu(lower) == np.eye(*lower.shape[-2:])).all() and not np.tril(upper, -1).any()
    product = widen(lower) @ widen(upper)
    assert_close(put(a), p @ product if pivot else product, 4 * max(shape[-2:]), np.abs(a).max(initial=0))
    if pivot and xp.finfo(dtype).bits == 64:
        np.testing.assert_array_equal(p, torch.linalg.lu(torch.tensor(a)).P)


def check_ldl(shape, dtype, hermitian=False):
    a, n = symmetric(shape, dtype, hermitian), shape[-1]
    factors, pivots = xp.linalg.ldl_factor(put(np.where(np.tri(n), a, np.nan).astype(dtype)), hermitian=hermitian)
    assert factors.dtype == dtype and not np.triu(np.asarray(factors), 1).any()
    if xp.finfo(dtype).bits == 64:  # In single precision, rounding can decide a pivot.
        wanted = torch.linalg.ldl_factor(torch.tensor(a), hermitian=hermitian)
        assert_equal(pivots, wanted.pivots.numpy())
        assert_close(factors, wanted.LD.numpy(), 100 * n**2, 1)
    return a, factors, pivots


def check_ldl_solve(shape, dtype, hermitian=False):
    (a, factors, pivots), b = check_ldl(shape, dtype, hermitian), noise((*shape, 3), dtype, 1)
    x = xp.linalg.ldl_solve(factors, pivots, put(b), hermitian=hermitian)
    assert x.dtype == dtype
    sizes = (abs(a) @ abs(widen(x))).max(axis=(-2, -1), keepdims=True)
    assert (abs(a @ widen(x) - b) <= 8 * np.sqrt(shape[-1]) * xp.finfo(dtype).eps * sizes).all()


@pytest.mark.usefixtures("little_shared_memory")
def test_beyond_shared_memory(device):
    check_lu((2, 40, 33), xp.float64, pivot=False)
    check_ldl((1, 70), xp.complex128, hermitian=True)
    pivots = np.random.default_rng(0).integers(1100, size=(2, 40), dtype=np.int32)
    wanted = np.tile(np.arange(1100, dtype=np.int32), (2, 1))
    for order, row in zip(wanted, pivots, strict=True):
        for k, other in enumerate(row):
            order[[k, other]] = order[[other, k]]
    assert_equal(lax.linalg.lu_pivots_to_permutation(put(pivots), 1100), wanted)


@pytest.mark.parametrize(("device", "dtype"), GRID, indirect=["device"])
def test_lu_of_every_shape(dtype, device):
    for shape in [
        (1, 1),
        (6, 6),
        (7, 2),
        (3, 2, 4, 4),
        (9, 2, 7),
        (4, 31, 17),
        (3, 127, 128),
        (2, 0, 3),
        (0, 3, 2),
        (3, 0),
    ]:
        check_lu(shape, dtype)
        check_lu(shape, dtype, pivot=False)
    for shape in [(2, 300, 290), (3, 400), (200, 2)]:
        check_lu(shape, dtype, pivot=False)


@not_emulated
@pytest.mark.parametrize("shape", [(3, 4, 4), (3, 5, 3), (3, 20, 30), (4, 4), (3, 150, 150)])
def test_lu_of_singular_matrices(shape, device):
    a = noise(shape, xp.float64)
    a[..., 1] = 0
    for function in (xp.linalg.lu, xp.jit(xp.linalg.lu)):
        p, lower, upper = function(put(a))
        assert_close(p @ lower @ upper, a, 100, max(1, shape[-1] // 30))
    with pytest.warns(Warning, match="singular"):
        assert_close(xp.triu(xp.linalg.lu_factor(put(a))[0])[..., : min(shape[-2:]), :], upper)


@pytest.mark.parametrize(("shape", "dtype"), [((2, 112, 112), "D"), ((130, 111, 111), "d")])
def test_lu_of_singular_stacks_that_are_left_to_the_library(real_gpu, shape, dtype):
    a = noise(shape, dtype)
    a[..., 1] = 0
    p, lower, upper = xp.linalg.lu(put(a))
    assert_close(p @ lower @ upper, a, 400, 4)


@on_cpu
def test_gradients_of_split_matrices(device, monkeypatch):
    monkeypatch.setattr(pivoted_factors, "SPLIT_ORDER", 2)
    check_gradients(lambda a: xp.linalg.lu(a, pivot=False)[1:], noise((2, 5, 4), xp.complex128) + 4 * np.eye(5, 4))


@not_emulated
@pytest.mark.parametrize("shape", [(2, 4, 4), (2, 3, 5), (2, 5, 3)])
def test_the_gradient_of_lu_is_pytorchs(shape, device):
    a = torch.tensor(noise(shape, xp.float64), requires_grad=True)
    sum(part.sin().sum() for part in torch.linalg.lu(a)[1:]).backward()
    got = xp.grad(lambda x: sum(xp.sum(xp.sin(part)) for part in xp.linalg.lu(x)[1:]))(put(a.detach().numpy()))
    assert_close(got, a.grad.numpy(), 1000, 1)


@pytest.mark.parametrize("shape", [(140, 5), (5, 14), (1, 34)])
def test_ldl_by_each_team(shape, device):
    check_ldl(shape, xp.float64)


@pytest.mark.parametrize(("device", "dtype"), GRID, indirect=["device"])
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_solves(dtype, hermitian, device):
    for shape in [(1,), (50, 2), (2, 30, 3), (40, 7), (9, 32), (3, 100), (2, 257), (321,)]:
        check_ldl_solve(shape, dtype, hermitian)


@not_emulated
def test_ldl_solve_broadcasts_and_takes_vectors_and_nothing(device):
    a, b = symmetric((2, 1, 5), xp.float64), noise((3, 5, 2), xp.float64)
    factors = xp.linalg.ldl_factor(put(a))
    for sides in (b, b[0, :, 0], b[..., :0]):
        assert_close(xp.linalg.ldl_solve(*factors, put(sides)), np.linalg.solve(a, sides), 1e4, 1)
    assert xp.linalg.ldl_solve(*xp.linalg.ldl_factor(xp.ones((2, 0, 0))), xp.ones((0, 3))).shape == (2, 0, 3)


@not_emulated
def test_ldl_under_vmap_and_jit(device):
    def solve(a, b):
        return xp.linalg.ldl_solve(*xp.linalg.ldl_factor(a), b)

    jitted = xp.jit(solve)
    for n, scale in [(6, 1), (6, 2), (6, 3), (200, 1), (200, 2), (200, 3)]:
        a, b = scale * symmetric((3, n), xp.float64), noise((3, n, 2), xp.float64)
        for function in (xp.vmap(solve), jitted):
            assert_close(function(put(a), put(b)), np.linalg.solve(a, b), 1e6, 1)
    with pytest.raises(NotImplementedError, match="ldl_factor"):
        xp.grad(lambda a: xp.sum(xp.linalg.ldl_factor(a).LD))(put(a))


@pytest.mark.parametrize("bad", [0, np.nan, np.inf])
def test_ldl_names_the_matrix_that_it_cannot_factorise(bad, device):
    for n, row in [(5, 0), (5, 4), (14, 6)]:
        a = symmetric((3, n), xp.float64)
        a[1, row] = a[1, :, row] = bad
        with pytest.raises(np.linalg.LinAlgError, match=r"ldl_factor: the matrix at index \(1,\)"):
            xp.linalg.ldl_factor(put(a))


@not_emulated
@pytest.mark.parametrize("pivots", [[0, 2, 3], [1, 2, 4], [1, 2, -3], [-2, 2, 3], [-2, -3, 3], [2, 1, 3], [-1, -1, 3]])
def test_bad_pivots_of_ldl(pivots, device):
    with pytest.raises(ValueError, match="ldl_solve: the pivots are not such as"):
        np.asarray(xp.linalg.ldl_solve(xp.eye(3), put(pivots), xp.ones(3)))


@not_emulated
def test_huge_unsigned_pivots_are_not_negative(device):
    with pytest.raises(ValueError, match="ldl_solve: the pivots are not such as"):
        np.asarray(xp.linalg.ldl_solve(xp.eye(2), put(np.full(2, 2**64 - 2, np.uint64)), xp.ones(2)))


@not_emulated
@pytest.mark.parametrize("pivots", [[0, 3], [-1, 1], [2**32, 1]])
def test_bad_pivots_of_lu(pivots, device):
    with pytest.raises(ValueError, match="out of range for 3 rows"):
        np.asarray(lax.linalg.lu_pivots_to_permutation(put(pivots), 3))


def _dominant(*shape):
    return samples.period(*shape, dtype=xp.float32) + 9 * np.eye(*shape, dtype=np.float32)


SAMPLES = {
    "unpivoted": samples.Call(
        "unpivoted", lambda x: xp.linalg.lu(x, pivot=False).U, (_dominant(6, 8),), most=samples.HALF
    ),
    "pivots": samples.Call(
        "exchanges", lambda x: pivoted_factors.to_permutation(x, 9), (samples.picks(9, 9),), most=samples.HALF
    ),
    "ldl_factor": samples.Call(
        "bunch_kaufman", lambda x: xp.linalg.ldl_factor(x).LD, (_dominant(8, 8),), most=samples.HALF
    ),
}
