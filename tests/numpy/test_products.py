"""`einsum` and NumPy's other products."""

import numpy as np
import pytest

import baracuda_array as xp
from tests.beside_numpy import agree, cases, refusals, refused
from tests.support import assert_close, assert_equal, launches, noise, put


@cases("""
    * ns.einsum("bij,kj->kbi", t, m)
    * ns.einsum("ij,ij->i", z, m)
    * ns.einsum("ij,kj", i, i)
    ns.einsum("ii", q), ns.einsum("ii->i", q), ns.einsum("iji", cube), ns.einsum("Ba", m), ns.einsum("aB", m)
    ns.einsum("i...", t), ns.einsum("...j->...", t), ns.einsum("i...j, j -> i...", t, v), ns.einsum("...,...", m, v)
    ns.einsum("ij,ij->j", m[:1], m), ns.einsum("ij,jk", m[:, :1], q), ns.einsum(",ij", 2, m), ns.einsum("", s)
    ns.einsum(m, [0, 1], v, [1]), ns.einsum(t, [..., 30], [30, ...]), ns.einsum(m, [27, 1]), ns.einsum(q, [0, 0], [])
    ns.einsum("ij,kj", e, e), ns.einsum("ij,ik", e, e), ns.einsum("ij->j", e), ns.einsum("ij,ij->i", e, e[:, :1])
    ns.einsum("ij,kj", b, b), ns.einsum("ij->i", b)
    ns.einsum("i,i", j, j), ns.einsum("ij->", i), ns.einsum("i,j", n, j)
    ns.einsum("ij,j", f, j, dtype=float), ns.einsum("ij->i", m, dtype=ns.float32, casting="same_kind")
    [ns.einsum("ij,kj,kl,l", m, m, q, u, optimize=way) for way in (True, "optimal", ["einsum_path", (2, 3), (0, 1, 2)])]
    ns.einsum("ii->i", q)[...] = 0; ns.einsum("ij->j", m[:1])[...] = 0; q, m
    * ns.dot(m, v), ns.dot(v, v)
    ns.dot(u, t), ns.dot(t, t.mT), ns.dot(t, v), ns.dot(2, f)
    ns.dot(m, z.T), ns.dot(b, b.T), ns.dot(e.T, e), ns.dot(j, n)
    ns.inner(t, m), ns.inner(m, t), ns.inner(v, m), ns.inner(z[0], z[1]), ns.inner(s, v), ns.vdot(z, z.T), ns.vdot(e, e)
    * ns.kron(m, q.T)
    ns.kron(v, t), ns.kron(i, j), ns.kron(s, s), ns.kron(e, m), ns.outer(m, j), ns.outer(2, v)
    ns.cross(tall, [1, 2, 3]), ns.cross(cube, cube.T, 0, 1, 0), ns.cross(t, t[::-1], axis=0)
""")
def test_agrees_with_numpy(code, device):
    agree(code, scale=32)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_random_contractions(device):
    rng, letters = np.random.default_rng(0), list("abcdef")
    for seed in range(300 if device == xp.Device("cpu") else 30):
        lengths = dict(zip(letters, rng.choice([1, 2, 3, 6], 6), strict=True))
        terms = ["".join(rng.choice(letters, rng.integers(5))) for _ in range(rng.integers(1, 5))]
        output = "".join(rng.permutation(sorted(set("".join(terms))))[: rng.integers(5)])
        arrays = [noise([lengths[c] for c in term], xp.int64, seed) * 1.0 for term in terms]
        subscripts = f"{','.join(terms)}->{output}"
        assert_equal(xp.einsum(subscripts, *map(put, arrays)), np.einsum(subscripts, *arrays))


def test_stacks_of_matrices_and_vectors(device):
    a, x = noise((3, 4, 4), xp.complex128), noise((3, 4), xp.complex128, 1)
    assert_close(xp.matvec(put(a), put(x)), (a @ x[..., None])[..., 0], scale=16)
    assert_close(xp.vecmat(put(x), put(a[0])), x.conj() @ a[0], scale=16)


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16], ids=str)
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_half_precision_rounds_once(dtype, device):
    a = noise((6, 300), dtype)
    for subscripts, count in (("ij,ij->i", 2), ("ij,kj", 2), ("ij,kl->ik", 2), ("ij,kj,kl", 3)):
        wanted = np.einsum(subscripts, *[a.astype(np.float64)] * count)
        assert_close(xp.einsum(subscripts, *[put(a)] * count), wanted, ulps=1, scale=1, dtype=dtype)


def test_a_dot_of_vectors_fuses_and_rounds_once(gpu):
    a, b = noise(300, xp.float16), noise(300, xp.float16, 1)
    x, y = put(a), put(b)
    ran, result = launches(lambda: x.dot(-y))
    assert [launch.sku.split(".")[0] for launch in ran] == ["reduce"]
    assert_close(result, -(a.astype(np.float64) @ b.astype(np.float64)), ulps=1, scale=1, dtype=xp.float16)


def test_a_dot_of_single_elements_keeps_the_sign_of_zero(device):
    assert bool(xp.signbit(xp.dot(put([-0.0]), put([1.0]))))


def test_what_einsum_launches(gpu):
    x, w = put(noise((40, 30))), put(noise(30))
    ran, _ = launches(lambda: xp.einsum("ij,ij,j->i", x, x + 1, w))
    assert [launch.sku.split(".")[0] for launch in ran] == ["reduce"]
    stack = put(noise((3, 8, 9)))
    ran, _ = launches(lambda: xp.einsum("bij,bkj->bki", stack, stack))
    assert [launch.sku.split(".")[0] for launch in ran] == ["matmul"]
    # From the left, the first product alone would write a matrix.
    ran, _ = launches(lambda: xp.einsum("ij,kj,kl,l->i", x, x, x, w))
    assert max(launch.bytes_written for launch in ran) < 1000


@refusals("""
    ValueError ns.einsum("ij,jk", m, m)
    ValueError ns.einsum("ii", m)
    ValueError ns.einsum("i", m)
    ValueError ns.einsum("ijk...", m)
    ValueError ns.einsum("ij,j", m)
    ValueError ns.einsum("ij->k", m)
    ValueError ns.einsum("ij->ii", m)
    ValueError ns.einsum("i...->i", m)
    ValueError ns.einsum("i.", m)
    ValueError ns.einsum(v, [52])
    ValueError ns.einsum()
    ValueError ns.einsum("i,i", v, v, optimize="best")
    ValueError ns.einsum("i,i", v, v, optimize=["einsum_path", (0, 2)])
    TypeError ns.einsum("i", v, dtype=ns.float32)
    ValueError ns.dot(m, m)
    ValueError ns.inner(m, q)
    ValueError ns.vdot(u, v)
    ValueError ns.cross(m, m)
    ValueError ns.matvec(m, v[:1])
    ValueError ns.vecmat(v, m)
""")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_bad_input(error, code, device):
    refused(error, code)
