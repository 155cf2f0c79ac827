"""Tall and wide matrices, against LAPACK in the same precision."""

import numpy as np
import pytest
import scipy.linalg

import baracuda_array as xp
from baracuda_array import linalg, plans
from baracuda_array._primitives.matmul import cuda as products
from baracuda_array._standard import tall
from tests import samples
from tests.support import LIGHT, noise, put, widen

#: Our errors are within so many times LAPACK's, or so many times one rounding.
MULTIPLE = 8


def adjoint(a):
    return np.conj(widen(a)).mT


def conditioned(shape, dtype, condition):
    n, wide = shape[-1], np.promote_types(dtype, "f8")
    left, right = (np.linalg.qr(noise(each, wide)).Q for each in (shape, (n, n)))
    return (left * np.geomspace(1, 1 / condition, n) @ right).astype(dtype)


def hard_matrices(shape, dtype):
    a, large = noise(shape, dtype), float(np.finfo(dtype).max) ** 0.9
    repeated, hollow, graded = a.copy(), a.copy(), a * np.geomspace(large, 1 / large, shape[-1]).astype(dtype)
    repeated[..., 1:] = a[..., :-1] * (np.arange(1, shape[-1]) % 2) + a[..., 1:] * (1 - np.arange(1, shape[-1]) % 2)
    hollow[..., ::2], hollow[..., : shape[-2] // 2, :] = 0, 0
    return {
        "random": a, "condition 1e7": conditioned(shape, dtype, 1e7), "condition 1e15": conditioned(shape, dtype, 1e15),
        "repeated": repeated, "ones": np.ones_like(a), "zeros": np.zeros_like(a), "hollow": hollow, "graded": graded,
        "huge": a * large, "tiny": a / large,
    }  # fmt: skip


def errors(a, q, r):
    """The loss of orthogonality, and the largest residual of a column beside that column."""
    unit = np.maximum(np.abs(widen(a)).max(axis=-2, keepdims=True), 1e-300)
    residual = np.linalg.norm(widen(q) @ (widen(r) / unit) - widen(a) / unit, axis=-2)
    lengths = np.maximum(np.linalg.norm(widen(a) / unit, axis=-2), 1)
    return np.array([np.abs(adjoint(q) @ widen(q) - np.eye(q.shape[-1])).max(), (residual / lengths).max()])


def check_qr(shape, dtype):
    eps = np.finfo(dtype).eps
    for name, a in hard_matrices(shape, dtype).items():
        q, r = map(np.asarray, linalg.qr(put(a)))
        assert q.dtype == r.dtype == a.dtype
        assert not np.tril(r, -1).any()
        pairs = [scipy.linalg.qr(each, mode="economic") for each in a.reshape(-1, *shape[-2:])]
        their_q, their_r = (np.reshape([pair[n] for pair in pairs], like.shape) for n, like in enumerate((q, r)))
        assert np.all(errors(a, q, r) <= MULTIPLE * np.maximum(errors(a, their_q, their_r), eps)), name
        np.testing.assert_array_equal(linalg.qr(put(a), mode="r"), r)
        if name in ("random", "zeros"):  # The signs too.
            np.testing.assert_allclose(q, their_q, rtol=0, atol=100 * eps)


#: One tile, two and three levels, and a stack.
@pytest.mark.parametrize(("shape", "dtype"), [((130, 11), "f8"), ((2, 900, 11), "f8"), ((600, 6), "c8")])
def test_qr_is_as_accurate_as_lapacks_and_has_its_signs(device, shape, dtype):
    check_qr(shape, dtype)


def test_a_tree_of_three_levels(gpu):
    a = noise((17_000, 11), "f8")
    for got, wanted in zip(linalg.qr(put(a)), np.linalg.qr(a), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize(
    "shape", [(5000, 3), (700, 33)] if LIGHT else
    [(40_001, 1), (30_000, 3), (300, 140, 5), (9000, 16), (9000, 23), (20_000, 32), (3, 2000, 41), (5000, 64)],
)  # fmt: skip
def test_each_tiling(real_gpu, shape, dtype):
    check_qr(shape, dtype)


@pytest.mark.parametrize("dtype", "fdFD")
def test_panels_of_full_width(real_gpu, dtype, monkeypatch):
    monkeypatch.setattr(tall, "_PANEL_ROWS", 2)
    check_qr((600, 70) if LIGHT else (4000, 130), dtype)


def test_a_matrix_too_wide_for_one_tree_goes_by_panels(gpu, monkeypatch):
    monkeypatch.setattr(tall, "most_columns", lambda dtype: 6)
    monkeypatch.setattr(tall, "_PANEL_ROWS", 2)
    a = noise((1200, 18), "c8")
    check_qr(a.shape, a.dtype)
    with plans.prefer(tf32=True), xp.profile() as profile:
        q = np.asarray(linalg.qr(put(a)).Q)
    assert sum(launch.sku.startswith("tall_qr") for launch in profile.launches) == 3
    np.testing.assert_allclose(q, np.linalg.qr(a).Q, rtol=0, atol=1e-6)


def test_tf32_does_not_reach_the_factors(gpu, monkeypatch):
    allowed = []  # The emulated products never round.
    monkeypatch.setattr(products, "is_tf32", lambda _, preferences: allowed.append(preferences.tf32) or allowed[-1])
    plans.clear()
    a = noise((600, 20), "f4")
    with plans.prefer(tf32=True):
        u, r = np.asarray(linalg.svd(put(a), full_matrices=False).U), np.asarray(linalg.qr(put(a.T)).R)
    assert allowed and not any(allowed)
    np.testing.assert_allclose(adjoint(u) @ widen(u), np.eye(20), rtol=0, atol=5e-6)
    np.testing.assert_allclose(r, np.linalg.qr(widen(a.T)).R, rtol=0, atol=5e-5)


def svd_errors(a, *parts):
    u, s, vh = map(np.asarray, parts)
    losses = [np.abs(basis.T @ basis - np.eye(len(s))).max() for basis in (u, vh.T)]
    return np.array([*losses, np.linalg.norm((u * s @ vh - a) / (s[0] or 1))])


@pytest.mark.parametrize("wide", [False, True])
def test_svd_and_what_rests_on_it(device, wide):
    for name, a in hard_matrices((900, 11), "f8").items():
        a = a.T.copy() if wide else a
        ours, theirs, eps = linalg.svd(put(a), full_matrices=False), np.linalg.svd(a, False), np.finfo("f8").eps
        assert np.all(svd_errors(a, *ours) <= MULTIPLE * np.maximum(svd_errors(a, *theirs), eps)), name
        for s in (ours.S, linalg.svdvals(put(a))):
            np.testing.assert_allclose(s, theirs.S, rtol=0, atol=4 * MULTIPLE * eps * theirs.S[0], err_msg=name)
        if name in ("random", "repeated", "ones", "hollow", "zeros"):
            b = noise((len(a), 2), "f8", seed=1)
            assert linalg.matrix_rank(put(a)) == np.linalg.matrix_rank(a)
            np.testing.assert_allclose(linalg.pinv(put(a)), np.linalg.pinv(a, rtol=None), rtol=0, atol=1e-14)
            for got, expected in zip(linalg.lstsq(put(a), put(b)), np.linalg.lstsq(a, b), strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-12, err_msg=name)


def test_svd_of_matrices_too_wide_for_one_tree(real_gpu):
    for shape in [(300, 70), (60, 700, 70)][: 1 if LIGHT else 2]:
        a = conditioned(shape, "f8", 1e12)
        u, s, vh = map(np.asarray, linalg.svd(put(a), full_matrices=False))
        np.testing.assert_allclose(u * s[..., None, :] @ vh, a, rtol=0, atol=1e-14)
        np.testing.assert_allclose(u.mT @ u - np.eye(70), 0, atol=1e-13)


def test_qr_of_a_wide_matrix(device):
    a = noise((11, 900), "f8")
    for got, wanted in zip(linalg.qr(put(a)), np.linalg.qr(a), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)
    np.testing.assert_allclose(linalg.qr(put(a), mode="r"), wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (3, 10), (899, 10), (500, 0)])
def test_a_bad_element_is_found_wherever_it_lies(device, bad, place):
    for a in (noise((2, 900, 11), "f8"), np.zeros((2, 900, 11))):
        a[1][place] = bad
        for function in (linalg.svdvals, linalg.pinv):
            with pytest.raises(np.linalg.LinAlgError, match="holds an infinity or a NaN"):
                function(put(a))
        assert np.isfinite(np.asarray(linalg.qr(put(a), mode="r"))).all(axis=(1, 2)).tolist() == [True, False]


def test_columns_whose_lengths_overflow_are_no_bad_input(device):
    a = noise((900, 11), "f8")
    u, s, _ = linalg.svd(put(a * 2e307), full_matrices=False)
    assert np.isposinf(np.asarray(s)).all()
    np.testing.assert_allclose(np.abs(u), np.abs(np.linalg.svd(a, full_matrices=False).U), atol=1e-11)


def test_one_launch_reads_the_matrix_where_it_lies(gpu):
    x = put(noise((24, 900), "f8"))[::2].T[:, 1:]
    with xp.profile() as profile:
        xp.evaluate(*linalg.qr(x))
    assert [launch.sku.split(".")[0] for launch in profile.launches] == ["tall_qr"]
    with plans.prefer(backend="cusolver"), xp.profile() as profile:
        xp.evaluate(*linalg.qr(x))
    assert any("cusolver" in launch.sku for launch in profile.launches)


def test_our_own_kernels_need_no_workspace_for_a_stack(gpu):
    a = noise((8, 130, 11), "f8")
    with plans.prefer(backend="bespoke", max_workspace_bytes=0):
        np.testing.assert_allclose(linalg.qr(put(a)).R, np.linalg.qr(a).R, rtol=0, atol=1e-13)


def test_transforms(device):
    a, d = noise((2, 900, 11), "f8"), noise((2, 900, 11), "f8", seed=1)
    x, replayed = put(a), xp.jit(lambda x: tuple(linalg.qr(x)))
    replayed(put(d))
    for got in (xp.vmap(linalg.qr)(x), replayed(x)):
        np.testing.assert_allclose(got[0], np.linalg.qr(a).Q, rtol=0, atol=1e-13)
    gradient = xp.grad(lambda x: xp.sum(linalg.qr(x).Q * put(d)))(x)
    change = (np.linalg.qr(a + 1e-6 * a[::-1]).Q - np.linalg.qr(a - 1e-6 * a[::-1]).Q) / 2e-6
    assert np.vdot(np.asarray(gradient), a[::-1]) == pytest.approx(np.vdot(change, d), rel=1e-6)


SAMPLES = {
    "tall_qr": samples.Call(
        "tile_tree", lambda x: tuple(linalg.qr(x)), (samples.period(1100, 2, dtype=xp.float32),), most=samples.HALF
    ),
}
