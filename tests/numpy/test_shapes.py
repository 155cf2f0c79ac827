"""NumPy's conveniences for shapes and indices."""

import itertools

import numpy as np
import pytest

import baracuda_array as xp
from tests.beside_numpy import agree, cases, refusals, refused
from tests.support import DTYPES, assert_close, assert_equal, launches, noise, put


@cases("""
    ns.swapaxes(t, 0, -1), [ns.rollaxis(t, a, start) for a in (0, 2) for start in (0, 1, 3, -1)]
    ns.atleast_1d(s), ns.atleast_2d(s, v, t), ns.atleast_3d(s, v, m, t), ns.atleast_1d(), ns.atleast_2d([1, 2])
    ns.fliplr(t), ns.flipud(v), [ns.rot90(t, turns, (2, 0)) for turns in range(-1, 4)], ns.rot90(m)
    ns.split(m, 2), ns.split(v, [1, 4, 2, 9]), ns.array_split(m, 3, -1), ns.array_split(u, 6), ns.split(v, k[1::2])
    ns.hsplit(v, [2]), ns.hsplit(t, 2), ns.vsplit(m, 2.0), ns.dsplit(t, [-1]), ns.split(e, 2), ns.split(v, [])
    ns.swapaxes(m, 0, 1)[0] = 1; ns.rot90(m)[0] = 2; ns.split(m, 2)[1][0, 1] = 3; ns.atleast_3d(m)[0, 2] = 4; m
    * ns.hstack([m, i, q])
    ns.hstack((s, v, 2, [s, s])), ns.hstack(t), ns.vstack([v, m], dtype=ns.float32), ns.vstack([e, e])
    ns.vstack([v, j], dtype=ns.int64, casting="unsafe"), ns.dstack([m, m]), ns.dstack([v, j]), ns.column_stack([u, m])
    * ns.block([[m, q], [v, u]])
    ns.block([s, v, 1]), ns.block(m), ns.block([[[v]], [[j]]]), ns.block([t, t])
    ns.append(m, v), ns.append(m, q, axis=1), ns.append(j, 1), ns.append([], v)
    * ns.insert(m, [3, 0, 3, -1, 5], v, axis=1)
    ns.insert(m, 1, 7), ns.insert(m, -1, u, axis=1)
    ns.insert(m, [1], q, 1), ns.insert(m, 4, v, 0), ns.insert(m, 1, m, 0)
    ns.insert(v, slice(0, 5, 2), 1), ns.insert(j, k, 2.7), ns.insert(v, [], []), ns.insert(v, k[0], [1, 2])
    ns.insert(e, [0, 0], 1, axis=0), ns.insert(s, 0, 1)
    * ns.delete(m, [4, 0, -1], axis=1)
    ns.delete(m, 3), ns.delete(m, -1, 0), ns.delete(v, slice(1, 3)), ns.delete(v, slice(None, None, -2))
    ns.delete(v, []), ns.delete(v, k), ns.delete(t, v > 0, 2), ns.delete(u, [True, False] * 2), ns.delete(v, range(5))
    ns.delete(v, slice(3, 1)), ns.delete(e, [], 0)
    * ns.diag(v, -2)
    ns.diag(j), ns.diag(v, k=1), ns.diag(m, 1), ns.diag(m, -9), ns.diagflat(b[:2], 1), ns.diag(v[:0], 2)
    ns.diagonal(t), ns.diagonal(t, -1, 2, 0), ns.trace(t), ns.trace(i, 1), ns.trace(t, 0, 1, 2, ns.float32), ns.trace(e)
    * ns.fill_diagonal(tall, [1, 2], wrap=True); tall
    ns.fill_diagonal(m, v); ns.fill_diagonal(cube, 7); ns.fill_diagonal(tall[::-1], 1); m, cube, tall
    ns.fill_diagonal(q, q[::-1, 0] + 0); ns.fill_diagonal(e, 1); ns.fill_diagonal(i, 2.5); q, e, i
    ns.identity(3), ns.identity(0, int), ns.tri(3), ns.tri(2, 4, 1, bool), ns.diag_indices(3, 3)
    ns.vander(v), ns.vander(j, 3, True), ns.vander(f[0], 1), ns.vander(v, 0), ns.vander(z[0], 4)
    * ns.triu_indices(4, 1, 6)
    [g(rows, d, 3) for g in (ns.tril_indices, ns.triu_indices) for rows in (0, 5) for d in (-9, -1, 0, 2, 9)]
    ns.indices((2, 3)), ns.indices((2, 0), float), ns.indices((2, 3), sparse=True), ns.indices(())
    ns.ix_(k, [True, False, True], []), m[ns.ix_([0, 2], range(3))]
    ns.mgrid[:3], ns.mgrid[0:2, -1:1:5j], ns.mgrid[1:7:2, 0:2], ns.ogrid[0:1:0.25, :2], ns.ogrid[0:1:3j]
    ns.r_[v, 0, 1:4], ns.r_[j, 1], ns.r_[f[0], 0.5], ns.r_[m, m], ns.r_[0:1:3j], ns.c_[u, m, 0:4], ns.c_[[1, 2], [3, 4]]
    * ns.put_along_axis(m, ns.argsort(m, axis=1), values=m + 0, axis=1); m
    ns.put_along_axis(t, k[None, :, None], 9, -1); ns.put_along_axis(m, k, u, None); t, m
    * ns.put(m.T, k[:3] * 5, [1, 2]); m
    ns.put(v, [7, -6], u, "wrap"); ns.put(u, [9, -2], 0, mode="clip"); ns.put(i, -1, 2.5); ns.put(s, 0, 1); v, u, i, s
    ns.put(v, [], 1); ns.put(v, [0], []); v
    * ns.putmask(m, b, [1, 2, 3]); m
    ns.putmask(m.T, i, f); ns.putmask(i, b, 3); m, i
    ns.copyto(f, v, where=b); ns.copyto(j, 3); ns.copyto(i, m * 4, "unsafe"); ns.copyto(u, u[::-1]); f, j, i, u
    ns.compress([0, 1, 1], m, 0), ns.compress(v > 0, m), ns.compress([1, 0, 0, 0, 0], u), ns.extract(i, m)
    * ns.select([m > 1, b], [f, 2], -1)
    ns.select([b, i > 0], [j, 1]), ns.select([True], [s], default=v), ns.select([b], [f], 0.5)
    * ns.choose(i % 3, [v, m, 0])
    ns.choose(i, m, mode="clip"), ns.choose(i, [v * c for c in range(11)], mode="wrap"), ns.choose(i * 0, [v])
    ns.choose(k[:3] % 9, tall), ns.choose(k[:, None] % 9, tall), ns.choose(1, tall[:, 0])
    ns.argwhere(t > 1), ns.argwhere(s), ns.argwhere(s * 0), ns.argwhere(e), ns.flatnonzero(i), ns.flatnonzero(odd)
    * ns.unravel_index(ns.argmax(t), t.shape)
    ns.unravel_index(i % 24, (2, 3, 4), "F"), ns.unravel_index(3, 5), ns.unravel_index(k[:0], (2, 2))
    ns.ravel_multi_index((i % 3, j % 4), (3, 4)), ns.ravel_multi_index(i[:2], (3, 4), ("clip", "wrap"), "F")
""")
def test_agrees_with_numpy(code, device):
    agree(code)


@cases("""
    * ns.logspace(-2, 3, 6)
    ns.logspace(0, v, 4, False, 2.0, axis=-1), ns.logspace(f[0], 1, 3), ns.logspace(0, 1, 3, base=u * u, axis=1)
    ns.logspace(0, 1, 0), ns.logspace(1, 2, 1, dtype=ns.float32)
    ns.geomspace(1, 1000, 4), ns.geomspace(-8, -1, 3, False)
    ns.geomspace(1j, 100j, 3), ns.geomspace(v, 9 * v, 3, axis=1)
    ns.geomspace(-1 + 0j, 1 + 0j, 5), ns.geomspace(2, 3, 1), ns.geomspace(f[0], f[0] * 2, 2)
""")
def test_spaced_values(code, device):
    agree(code, ulps=32)


def test_geomspace_ends_exactly_and_takes_a_device(device):
    x = xp.geomspace(0.3, 7e9, 5, device=device)
    assert (float(x[0]), float(x[-1]), x.device) == (0.3, 7e9, device)
    assert xp.logspace([0, 1], 2, device="cpu").device == xp.tril_indices(2, device="cpu")[0].device == xp.Device("cpu")


@cases("""
    * ns.pad(m, ((1, 2), (3, 0)), constant_values=((1, 2), (3, 4)))
    * ns.pad(m, 2, "reflect")
    * ns.pad(v, (7, 12), "symmetric")
    * ns.pad(m, (1, 2), "mean", stat_length=2)
    ns.pad(t, 1), ns.pad(b, (0, 1), constant_values=True), ns.pad(z, 1, constant_values=1j), ns.pad(h, np.array([2]))
    ns.pad(e, 1, constant_values=s), ns.pad(e, ((0, 0), (1, 1)), "edge")
    ns.pad(s, 1), ns.pad(m, 0), ns.pad(m, 0, "wrap")
    ns.pad(t.T[::-1], (1, 2), "edge"), ns.pad(t[None, :2], 1, "wrap"), ns.pad(m[:1], 3, "reflect")
    ns.pad(m, (2, 3), "linear_ramp", end_values=(5, -4)), ns.pad(j, (4, 0), "linear_ramp"), ns.pad(f, 2, "linear_ramp")
    [ns.pad(i, (1, 2), way, stat_length=((1, 9), (2, 4))) for way in ("maximum", "minimum", "mean", "median")]
    ns.pad(odd, 1, "median"), ns.pad(odd, 1, "maximum", stat_length=3), ns.pad(f, 1, "mean")
    ns.pad(m, 2, "empty")[2:-2, 2:-2], ns.pad(i, 2, "reflect", reflect_type="odd")
""")
def test_pad(code, device):
    agree(code, scale=4)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric", "reflect odd", "symmetric odd"])
def test_pads_of_every_width(mode, device):
    mode, *odd = mode.split()
    options = {"reflect_type": "odd"} if odd else {}
    for n, before, after in itertools.product((1, 2, 4), (0, 3, 4, 13), (0, 1, 4, 9)):
        a = noise(n, xp.int64, n)
        assert_equal(xp.pad(put(a), (before, after), mode, **options), np.pad(a, (before, after), mode, **options))


def test_pad_widths_by_axis(device):
    a = noise((2, 3))
    assert_equal(xp.pad(put(a), {-1: (1, 2)}), np.pad(a, ((0, 0), (1, 2))))


@pytest.mark.parametrize(("mode", "shape"), [("constant", (6, 7, 8)), ("edge", (70, 80)), ("wrap", (6, 7, 8))])
def test_a_pad_fuses_into_its_reader(mode, shape, gpu):
    a = noise(shape)
    ran, result = launches(lambda x: xp.pad(x, 1, mode) * 2, put(a))
    assert len(ran) == 1
    assert_equal(result, np.pad(a, 1, mode) * 2)


def test_a_stencil_on_a_zero_pad_is_one_kernel(gpu):
    def stencil(ns, x):
        p = ns.pad(x, 1)
        return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]

    a = noise((70, 80))
    ran, result = launches(stencil, xp, put(a))
    assert len(ran) == 1
    assert_equal(result, stencil(np, a))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_moving_elements_keeps_the_dtype(dtype, device):
    a = noise((3, 3), dtype)
    for name, args in (("pad", (1,)), ("diagflat", (1,)), ("insert", (1, 1, 0))):
        assert_equal(getattr(xp, name)(put(a), *args), getattr(np, name)(a, *args))


@cases("""
    * windows(v, 3), ns.sum(windows(m, (2, 3)), axis=(2, 3))
    * ns.max(windows(ns.pad(m * 2, 1), (3, 3)), axis=(2, 3))
    * w = windows(v, 3); total = ns.sum(w, axis=1); v[2] = 9; total, w
    * v[1:4] = ns.sum(windows(v, 3), axis=1); v
    * q[1:3, 1:3] = windows(q[1], 3)[:, 1:]; q
    * w = windows(v, 3); v += 1; w @ w
    windows(t[::-1], (2, 2, 3), (2, 0, 2)), windows(m.T, 2, -1)[::2], windows(v, 0), windows(v, 5), windows(s, ())
    w = windows(v, 3); ns.sort(w), ns.cumulative_sum(w, axis=0), ns.reshape(w, (-1,)), w[w > 0], w[k[1:]], ns.fft.fft(w)
    w = windows(v, 3); c = ns.asarray(w, copy=True); c[0, 1] = 7; c, v, ns.argmax(w), ns.var(w, axis=0), la.det(w)
""")
def test_sliding_windows(code, device):
    agree(code, scale=16)


def test_large_sliding_windows(gpu):
    a = noise(700)
    wanted, x = np.lib.stride_tricks.sliding_window_view(a, 128), put(a)
    ran, means = launches(lambda: xp.mean(xp.sliding_window_view(x, 128), axis=1))
    assert len(ran) == 1
    assert_close(means, wanted.astype(np.float64).mean(axis=1), scale=1)
    assert_equal(xp.sliding_window_view(x, 128).T + 1, wanted.T + 1)


def test_overlapping_windows_refuse_writes(device):
    x = put(np.arange(6.0))
    w = xp.sliding_window_view(x, 3)
    for write in (
        lambda: w.__setitem__(..., 0),
        lambda: w[::2].__iadd__(1),
        lambda: w.T.__setitem__(([0], [1]), 0),
        lambda: xp.copyto(w, 0),
        lambda: xp.fill_diagonal(w, 0),
    ):
        with pytest.raises(ValueError, match="sliding window"):
            write()
    assert not np.asarray(w).flags.writeable or not np.shares_memory(np.asarray(w), np.asarray(x))
    assert_equal(x, np.arange(6.0))


@refusals("""
    IndexError ns.swapaxes(m, 0, 2)
    IndexError ns.rollaxis(m, 0, 3)
    ValueError ns.fliplr(v)
    ValueError ns.rot90(m, 1, (0, 0))
    ValueError ns.split(v, 2)
    ValueError ns.array_split(v, 0)
    ValueError ns.dsplit(m, 1)
    ValueError ns.sliding_window_view(v, 6)
    ValueError ns.sliding_window_view(m, 2)
    ValueError ns.sliding_window_view(v, 2, writeable=True)
    ValueError ns.hstack([m, tall])
    ValueError ns.vstack([])
    TypeError ns.vstack([v], dtype=ns.int32)
    TypeError ns.column_stack(x for x in [1])
    ValueError ns.block([[v], v])
    TypeError ns.block([(v, v)])
    ValueError ns.append(m, v, axis=0)
    IndexError ns.insert(v, 6, 0)
    IndexError ns.insert(v, k * 9, 0)
    ValueError ns.insert(v, [1, 2], [1, 2, 3])
    IndexError ns.delete(v, [0.5])
    ValueError ns.delete(v, [True])
    ValueError ns.pad(m, -1)
    TypeError ns.pad(m, 1.5)
    ValueError ns.pad(m, (1, 2, 3))
    ValueError ns.pad(m, 1, "mirror")
    ValueError ns.pad(m, 1, "edge", constant_values=1)
    ValueError ns.pad(m, 1, "reflect", reflect_type="both")
    ValueError ns.pad(e, 1, "wrap")
    ValueError ns.pad(m, 1, "maximum", stat_length=0)
    OverflowError ns.pad(j, 1, constant_values=300)
    ValueError ns.diag(t)
    ValueError ns.diagonal(m, 0, 1, 1)
    ValueError ns.fill_diagonal(t, 0)
    TypeError ns.fill_diagonal(np.eye(2), 0)
    ValueError ns.vander(m)
    ValueError ns.tril_indices(-1)
    ValueError ns.ix_(m)
    TypeError ns.mgrid[3]
    ValueError ns.r_["0,2", v]
    ValueError ns.geomspace(0, 1)
    ValueError ns.logspace(0, 1, -1)
    ValueError ns.put(v, 0, 1, "around")
    TypeError ns.put(v, v, 1)
    IndexError ns.put_along_axis(m, m, 0, 0)
    ValueError ns.put_along_axis(m, k, 0, 0)
    ValueError ns.putmask(m, v > 0, 0)
    TypeError ns.putmask(i, b, m)
    TypeError ns.copyto(i, 0.5)
    TypeError ns.copyto(m, 0, where=i)
    IndexError ns.compress([1] * 5, u)
    TypeError ns.select([i], [m])
    ValueError ns.select([b], [])
    ValueError ns.choose(k, [1, 2, 3, 4])
    ValueError ns.unravel_index(k, (2, 2))
    TypeError ns.unravel_index(1.0, (2, 2))
    ValueError ns.ravel_multi_index((k, k), (4, 4))
""")
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_bad_input(error, code, device):
    refused(error, code)


def test_a_bad_index_on_the_host_raises_before_any_write(device):
    x = put(np.zeros((2, 2)))
    for call in (
        lambda: xp.put(x.T, [0, 4], 1),
        lambda: xp.put_along_axis(x, [[0], [2]], 1, 1),
        lambda: xp.delete(x, 4),
    ):
        with pytest.raises(IndexError, match="out of bounds"):
            call()
    assert_equal(x, np.zeros((2, 2)))
