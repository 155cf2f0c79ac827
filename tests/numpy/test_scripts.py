"""What NumPy scripts do in passing: lists of arrays and ranges as operands, `out` and `where`, and smaller names."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from tests.beside_numpy import agree, cases, refusals, refused, run
from tests.support import assert_equal, put


@cases("""
    * ns.mean([v.sum(), u.sum(), 1]), ns.vstack([[s, 1, 2, 3], q]), ns.add([u, u], [1, 2, 3, 4])
    v[:2] = [s, 1]; i[0] = [*j[:4], 2.5]; v, i, ns.take(v, [k[0], 1]), ns.delete(v, [k[0]]), ns.sum([f[0], j], 0)
    v + range(5), ns.sum(range(4)), ns.interp(v, range(3), range(3)), ns.isin(k, range(2)), ns.stack(np.eye(2))
    * ns.full((2, 5), v), ns.full((2, 3), [1, 2, 3], "f4", "F"), ns.full_like(i.T, u), ns.full_like(m, m)
    ns.sum(m, 0, where=b), ns.sum(j, initial=3), ns.prod(h, 1, where=b, initial=2), ns.any(i, where=b[0])
    ns.max(e, 0, initial=-1), ns.amin(i, 1, where=b, initial=0), ns.all(b, where=b), ns.nancumsum(s, 0)
    * ns.mean(i, 1, where=b), ns.std(z, where=b, ddof=1), ns.var(f, mean=1.0), ns.mean(f, where=False)
    * ns.divide(1, i, out=ns.zeros_like(m), where=i != 0), ns.multiply(f, 2, dtype=float), ns.less(m, 0, dtype=bool)
    ns.fmax(m, 0, out=m, where=b); ns.rint(v, v); ns.deg2rad(f, out=f); ns.ldexp(u, k, u); m, v, f, u
    ns.dot(m, v, u); ns.einsum("ij,kj", m, m, out=q); ns.trace(q, out=s); ns.outer(u, v, m); u, q, s, m
    ns.matmul(q, u, out=u); la.multi_dot([q, q, q], out=q); ns.choose(b[0], [v, -v], v); u, q, v
    ns.einsum("ij,kj", m, m, order="F").flags.f_contiguous, m.compress(k > 0, 0), b.choose([m, 1.0])
    [window(n) for window in (ns.hanning, ns.hamming, ns.blackman, ns.bartlett) for n in (-1, 1, 6)]
    ns.ediff1d(m), ns.ediff1d(f, [1, 2], 0), ns.ediff1d(e), ns.resize(j, (3, 4)), ns.resize(v, 2), ns.resize(e, 2)
    ns.real_if_close(m + 1e-16j), ns.real_if_close(z), ns.setxor1d(i, j), ns.setxor1d(odd, [8.0, np.nan])
    ns.diag_indices_from(cube), ns.tril_indices_from(m, 1), ns.triu_indices_from(m), m[ns.s_[1:, ::2]]
    ns.polyder(v), ns.polyder(j, 2), ns.polyder(v, 7), ns.fromfunction(lambda y, x, c: y - c * x, (2, 3), c=2)
    ns.apply_along_axis(lambda r: ns.outer(r, r), 1, cube), ns.apply_along_axis(ns.ptp, 0, i)
    ns.piecewise(m, [m < 0, m > 1], [1, lambda x: x * 2, ns.sqrt]), ns.piecewise(j, j > 0, [2.5])
    ns.fromiter(range(3), "f4"), ns.frombuffer(b"ab", "u1"), ns.loadtxt(["1 2", "3 4"]), ns.genfromtxt(["1 x"])
""")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_agrees_with_numpy(code, device):
    with xp.on_host_copy("error"):
        run(code, xp)
    agree(code, ulps=16, scale=4)


@cases("""
    m.dot(v, u); np.einsum("ij,kj", m, m, out=q, order="C"); u, q, np.choose(b, [m, 1.0], mode="clip")
    np.apply_along_axis(np.clip, 1, m, 0, a_max=1), np.piecewise(v, [v > 0], [np.clip, 2], 0, 1), np.resize(v, 7)
    np.fromiter(range(3), int, like=v), np.loadtxt(["1,2"], delimiter=",", like=v), np.ediff1d(v, to_begin=0)
    np.fromfunction(lambda x, c: x + c, (2,), like=v, c=1), np.full(5, v, like=v), np.std(m, 0, where=b, correction=1)
""")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_through_numpy(code, device):
    agree(code, ulps=16, scale=4)


@refusals("""
    ValueError ns.sum([u, v])
    ValueError ns.full((2, 4), v)
    TypeError ns.full(5, z[0], float)
    ValueError ns.max(m, where=b)
    ValueError ns.sum(m, initial=v)
    ValueError ns.var(m, mean=t)
    TypeError ns.mean(m, where=i)
    TypeError ns.add(m, 1, dtype=int)
    TypeError ns.hstack([z], dtype=float, casting="unsafe")
    TypeError ns.copyto(m, z, "unsafe")
    TypeError ns.ediff1d(i, 0.5)
    TypeError ns.hanning("3")
    ValueError ns.diag_indices_from(m)
    ValueError ns.triu_indices_from(v)
    ValueError ns.polyder(v, -1)
    ValueError ns.piecewise(v, [v > 0], [1, 2, 3])
    IndexError ns.piecewise(v, [], [3])
    ValueError ns.apply_along_axis(abs, 1, e)
    TypeError ns.genfromtxt(["1"], usemask=True, device="cpu")
""")
def test_refusals(error, code):
    refused(error, code)


def test_where_without_out_leaves_zeros(device):
    assert_equal(xp.negative(put([1.0, 2.0]), where=[[True, False]]), np.array([[-1.0, 0.0]]))


def test_copies_share_nothing(device):
    x = put(np.arange(4.0))
    for result in (xp.full_like(x, x), xp.resize(x, 4), xp.sum([x], 0)):
        assert not xp.shares_memory(result, x)


def test_results_follow_operands_off_the_default_device(gpu, monkeypatch):
    x = put(np.arange(1.0, 4.0))
    monkeypatch.setenv("BARACUDA_DEVICE", "cpu")
    devices.default_backend.cache_clear()
    with xp.profile() as profile:
        results = [xp.mean([x[0], x[1]]), xp.add([1, 2], [x[0], 1]), xp.full(2, [x[0], 1]), xp.hstack([1, [x[0]]])]
        results += [xp.sum([1, 2, 3], where=x > 1), xp.exp([0, 0, 0], where=x > 1), xp.diag_indices_from([x, x, x])[0]]
        x[:2] = [x[1], x[0]]
    assert not profile.host_copies
    results += [xp.linspace(x.min(), 4, 3), xp.arange(x.max())]
    assert {result.device for result in results} == {gpu}


def test_files(device, tmp_path):
    data = np.arange(6.0).reshape(2, 3)
    x = put(data)
    with xp.on_host_copy("error"):
        xp.save(tmp_path / "x.npy", x)
        xp.savez(tmp_path / "x.npz", a=x, b=x.T)
        xp.savetxt(tmp_path / "x.txt", x, delimiter=",")
    assert_equal(xp.load(tmp_path / "x.npy"), data)
    assert_equal(xp.loadtxt(tmp_path / "x.txt", delimiter=","), data)
    with xp.load(tmp_path / "x.npz") as archive:
        assert archive.files == ["a", "b"]
        assert_equal(archive["b"], data.T)
