"""One expression at a time on NumPy and on our arrays: with the import changed, and through NumPy's dispatch."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._interop.ufuncs import _counterpart
from tests.support import assert_close, assert_equal, noise, put

DATA = {
    "a": noise((3, 4), xp.float64),
    "b": noise(4, xp.float32, 1),
    "c": noise((2, 3, 4), xp.float32, 2).transpose(1, 0, 2),
    "e": np.zeros((0, 3)),
    "h": noise(5, xp.float16),
    "i": noise((3, 4), xp.int32),
    "m": noise((3, 4), xp.bool, 3),
    "n": np.array([np.nan, -1.5, 0.0, 2.0, np.inf]),
    "s": np.asarray(2.5),
    "u": noise(7, xp.uint8),
    "z": noise((3, 4), xp.complex128),
}

METHODS = """
    a.sum(), a.sum(0), i.sum(1, np.int8, None, True), a.prod(axis=1), h.sum(), s.sum(), e.sum(0), e.mean(1)
    a.sum(0, where=m), i.sum(initial=3), a.prod(1, where=m, initial=2), m.sum(where=m[0])
    a.max(), a.min(0), e.max(0, initial=-1), a.min(1, where=m, initial=0.25), n.max(), m.max(initial=False)
    m.any(0), m.all(), a.any(where=m), m.all(1, where=m), a.argmax(), a.argmin(1, keepdims=True)
    a.mean(0), b.mean(dtype=np.float64), i.mean(), a.mean(where=m), z.mean(1, where=m[0])
    a.std(), a.var(0, ddof=1), b.std(dtype=np.float64), z.var(), z.std(where=m, ddof=1), i.var(mean=1.0)
    a.cumsum(), i.cumsum(1), a.cumprod(0), s.cumsum(), u.cumsum(dtype=np.uint8)
    a.reshape(4, 3), a.reshape((2, -1)), a.reshape(-1), c.reshape(4, 6, order="F"), a.T.reshape(12, order="A")
    c.ravel(), c.ravel("F"), c.ravel("K"), a.T.ravel("A"), s.ravel(), e.flatten(), c[::-1].flatten("K")
    c.transpose(), c.transpose(1, 0, 2), c.transpose((2, 0, 1)), b.transpose(0), a[None].squeeze(), a[:1].squeeze(0)
    a.astype(int), a.astype("float32", "F", "same_kind"), c.copy(), z.conj(), i.conjugate(), m.conj()
    a.clip(0, 1), a.clip(max=0.5), a.round(), a.round(2), (i * 7).round(-1), i.round(1), z.round(1), n.round(1)
    a.take([1, 0], 1), a.take(i, mode="wrap"), a.take(i, 0, None, "clip"), b.repeat(2), a.repeat([1, 0, 2], 0)
    *m.nonzero(), a.argsort(), a.argsort(None), i.argsort(0, "stable"), n[1:].searchsorted(b, "right")
    z.real, z.imag, a.real, a.imag, z.T.imag[::-1], z[0, 0].real, e.imag
    a.view(np.int64), z.view(np.float64), a.view(np.complex128), i.view(np.uint8), m.view(np.uint8), s.view("u8")
    a.flat[5], c.flat[::5], c.flat[[1, -1]], c.flat[:], *divmod(i, 3), *divmod(2.5, b)
"""
#: These are dispatched by NumPy too, since each has one of our arrays as an argument.
CALLS = """
    np.sum(a, 0), np.prod(a, 1, np.float32), np.mean(i, 0), np.amax(a, 1), np.amin(a), np.any(m, 0), np.argmax(a, 0)
    np.std(a, ddof=1), np.var(a, 0, None, None, 1, True), np.std(a, correction=1), np.count_nonzero(i, 0)
    np.cumsum(a), np.cumprod(i, 1), np.round(a, 2), np.around(b), np.diff(a, 2), np.diff(a, 1, 0), *np.where(m)
    np.clip(a, a_min=0, a_max=1), np.clip(a, None, 0.5), np.take(a, [2, 0], 0), np.take_along_axis(a, i % 4, 1)
    np.sort(a, kind="stable"), np.sort(a, None), np.argsort(a, 0), np.searchsorted(n[1:], b, "right")
    np.tensordot(a, a.T, 1), np.roll(a, 1, 0), np.flip(a, 1), np.repeat(a, 2, 1), np.tile(b, reps=2), np.triu(a, 1)
    np.concatenate([a, i], 1), np.concatenate((a, b), None, dtype="f4")
    np.stack([b, b], 1), np.isin(i, i[0], False, True)
    np.transpose(c), np.transpose(c, (0, 2, 1)), np.ravel(a, "F"), np.reshape(a, (2, 6), "F"), np.copy(c)
    np.zeros_like(a, int), np.ones_like(a, shape=(2,))
    np.full_like(i, 3, float), np.moveaxis(c, source=0, destination=2)
    *np.meshgrid(b, u, sparse=True), *np.meshgrid(b, u, copy=False, indexing="ij")
    np.arccos(b / 9), np.arcsinh(a), np.arctan2(a, b)
    np.power(a, 2), np.absolute(z), np.mod(i, 4), np.true_divide(i, 2)
    np.invert(i), np.left_shift(u, 2), np.right_shift(i, 1), np.conjugate(z), np.matmul(a, a.T), np.vecdot(a, a, axis=0)
    np.add.reduce(i), np.multiply.reduce(a, (0, 1), keepdims=True)
    np.maximum.reduce(a, 1), np.logical_or.reduce(i, None)
    np.bitwise_and.reduce(u, where=u > 3), np.logaddexp.reduce(a, 1, keepdims=True), np.hypot.reduce(e)
    np.add.accumulate(i, 1), np.maximum.accumulate(n[::-1]), np.logical_xor.accumulate(i), np.subtract.outer(b, a)
    np.fft.fft(a, 8), np.fft.irfft(z, 5, 0, "ortho"), np.fft.fft2(c)
    np.fft.ifft2(z, (2, 6)), np.fft.irfft2(np.fft.rfft2(a))
    np.fft.fftshift(a, 0), np.linalg.inv(a[:, :3]), np.linalg.solve(a[:, :3], a), np.linalg.vector_norm(a, axis=0)
"""
CREATIONS = """
    np.zeros(3, float), np.ones((2, 3), "i4", "F"), np.full(2, 7, np.uint8)
    np.full((2, 3), s, order="F"), np.arange(1, 5, 2, "f4")
    np.linspace(0, 1), np.linspace(0, 1, 4, False), np.eye(3, M=2), np.eye(2, 3, 1, int), np.fft.fftfreq(4, 0.5)
    np.array([1, 2], float, ndmin=3), np.array(range(3)), np.asanyarray(a, np.single), np.ascontiguousarray(s)
"""
DISPATCHED = """
    np.sum(a=a, axis=0, out=None, where=m), np.max(a, initial=9)
    np.amin(a, 0, None, True), np.clip(a=a, a_min=0, a_max=None)
    np.zeros_like(a, order="K", subok=False), np.broadcast_to(b, (2, 4), subok=True), np.argsort(a, -1, None, None)
    np.zeros(2, like=a), np.asarray([1, 2], like=a), np.arange(3, like=a), np.eye(N=2, like=a), np.empty_like(e)
    np.linalg.svd(a, False)[1], np.linalg.eigvalsh(a @ a.T, UPLO="L")
    np.linalg.pinv(a, rcond=1e-9), np.isin(element=i, test_elements=[1])
    np.add(i, 1, dtype=np.float32), np.add(a, i, dtype=np.int8, casting="unsafe")
    np.less(a, b, dtype=bool), np.exp(a, order="F")
    np.float64(2) * b, np.float32(2) - h, np.int8(3) < i, np.ones(4) / a, np.ones((2, 3)) @ a, np.uint8(3) & u
"""


def lines(*tables):
    return [line.strip() for table in tables for line in table.strip().splitlines()]


def agree(expression, namespace, device):
    with np.errstate(all="ignore"):
        wanted = eval(f"[{expression}]", {"np": np, **DATA})
    names = {name: put(data) for name, data in DATA.items()}
    with xp.on_host_copy("error"):
        results = eval(f"[{expression}]", {"np": namespace, **names})
    for got, want in zip(results, wanted, strict=True):
        assert isinstance(got, xp.Array) and got.device == device
        assert_close(got, want, ulps=16, scale=4, dtype=want.dtype)


def sweep(*tables):
    """Every line on the real devices; on the slow emulated one, those that view memory or combine kernels anew."""
    chosen = ("view", "imag", "flat[", "ravel(", "initial=3", "wrap", "accumulate", "hypot", "dtype=np.int8", "like=")
    cases = [
        (line, kind)
        for line in lines(*tables)
        for kind in ("cpu", "emulated", "cuda")
        if kind != "emulated" or any(word in line for word in chosen)
    ]
    return pytest.mark.parametrize(("expression", "device"), cases, indirect=["device"])


@sweep(METHODS, CALLS, CREATIONS)
def test_with_the_import_changed(expression, device):
    agree(expression, xp, device)


@sweep(CALLS, DISPATCHED)
def test_through_numpy(expression, device):
    agree(expression, np, device)


@pytest.mark.parametrize(
    "expression",
    [
        "a.nbytes, c.itemsize, c.strides, a[::-1, ::2].strides, z.imag.strides, len(c.flat), list(map(float, b.flat))",
        "s.item(), a.item(5), c.item(1, 0, 2), c.item((0, 1, 1)), c.tolist(), s.tolist(), z[:1, :1].item()",
        "c.tobytes(), c.tobytes('F'), a.T.tobytes('A'), e.tobytes()",
        "round(s[()]), math.floor(-s[()]), math.ceil(s[()]), math.trunc(a[0, 0]), float(round(a[0, 0], 2))",
        "a.copy().flags['O'], a[1:].flags['O']",
        "[(x.flags.c_contiguous, x.flags['F'], x.flags.writeable) for x in (a, a.T, c, b, e, z.imag)]",
        "[x.strides for x in (c.copy(), c.copy('K'), c.copy('F'), a.T.copy('A'), np.copy(c), c.astype('f8', 'C'))]",
        "[x.strides for x in (np.zeros_like(c), np.zeros_like(c, order='F'), np.ones_like(c, shape=(4, 5, 6)))]",
        "np.shape(a), np.ndim(c), np.size(a), np.size(a, 1), np.isscalar(a)",
        "np.result_type(b, 1j), np.can_cast(a, 'f4', 'same_kind'), np.promote_types('i1', 'u1'), np.dtype(np.intp)",
        "[np.issubdtype(x.dtype, k) for x in (a, u, m) for k in (np.floating, np.integer, np.number, np.bool_)]",
        "np.may_share_memory(a[:, 0], a[:, 1]), np.shares_memory(a[:, 0], a[:, 1]), np.shares_memory(z, z.imag)",
        "np.may_share_memory(a, a + 1), np.shares_memory(a, a.ravel()), np.shares_memory(a, a.flatten())",
        "float(np.linspace(0, 1, retstep=True)[1]), float(np.finfo(b.dtype).tiny), np.finfo(a.dtype).precision",
    ],
)
@pytest.mark.parametrize("namespace", [xp, np], ids=["ours", "numpy"])
def test_python_values(expression, namespace, device):
    wanted = eval(expression, {"np": np, "math": math, **DATA})
    with xp.on_host_copy("error"):
        got = eval(expression, {"np": namespace, "math": math, **{name: put(data) for name, data in DATA.items()}})
    assert repr(got) == repr(wanted)


WRITES = [
    "a.fill(2); b.sort(); c[::-1].sort(0); c.ravel()[:] = 0; i.ravel()[::2] = 7; a.flatten()[:] = 0",
    "a.flat[::5] += 1; c.flat[[0, 7]] = [5, 6]; i.flat = 3; z.T.flat[:] = a",
    "z.real = 1; z.imag[0] += b; z.real[1:] *= 2; a.real = z.imag",
    "assert np.add(a, 1, out=a) is a; np.exp(b, c[0]); np.multiply(i, 2, out=(z,)); np.clip(b, 0, 1, out=b)",
    "np.sum(a, 0, out=b); np.mean(a, out=s); np.argmax(a, 1, out=i[:, 0]); np.cumsum(a, 1, out=a)",
    "np.concatenate([i[2:], i[:2]], out=a); np.take(b, [3, 2, 1, 0], out=b)",
]
NUMPY_WRITES = [
    "np.divide(1, a, out=a, where=m); np.add(a, 0.5, out=i, casting='unsafe'); np.add(1, 2, out=b)",
    "np.fft.fft(a, out=z); np.matmul(a.T, a[:, 0], out=b); np.add.reduce(i, None, out=s)",
]


@pytest.mark.parametrize(
    ("statement", "namespace"), [(s, xp) for s in WRITES] + [(s, np) for s in WRITES + NUMPY_WRITES]
)
def test_writes(statement, namespace, device):
    ours, theirs = ({name: copy(data) for name, data in DATA.items()} for copy in (put, np.copy))
    exec(statement, {"np": np, **theirs})
    exec(statement, {"np": namespace, **ours})
    for name, x in ours.items():
        assert_close(x, theirs[name], ulps=16, scale=4)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("np.busday_count(i, i)", TypeError, "numpy.busday_count: .*no such function.*asnumpy"),
        ("np.isnat(a)", TypeError, "numpy.isnat: .*no such function"),
        ("np.emath.sqrt(a)", TypeError, "scimath.sqrt: .*no such function"),
        ("np.add.reduceat(b, [0])", TypeError, "add.reduceat"),
        ("np.subtract.reduce(b)", TypeError, "subtract.reduce"),
        ("np.sort(a, order='x')", TypeError, "numpy.sort: .*argument 'order'"),
        ("np.add(a, a, signature='dd->d')", TypeError, "numpy.add: .*argument 'signature'"),
        ("np.add(a, 1, dtype=int)", TypeError, "numpy.add: cannot convert float64 to int64"),
        ("np.sqrt(i, dtype=int)", TypeError, "no form that gives int64"),
        ("np.add(a, 1, out=a, where=i)", TypeError, "where must hold booleans"),
        ("np.maximum.reduce(e)", ValueError, "nothing to choose from"),
        ("xp.add(a, 1, out=i)", TypeError, "add: cannot convert float64 to int32"),
        ("xp.exp(a, out=b)", ValueError, r"exp: .*shape \(3, 4\).*shape \(4,\)"),
        ("xp.sum(a, out=b)", ValueError, "sum: .*shape"),
        ("xp.add(a, a, 1)", TypeError, "add: out must be an array"),
        ("xp.exp(b, out=xp.broadcast_to(b, (2, 4)))", ValueError, "exp: .*broadcast view"),
        ("xp.std(a, ddof=1, correction=1)", ValueError, "std: .*give one"),
        ("xp.mean(a, dtype=int)", TypeError, "mean: dtype must hold real floats"),
        ("xp.clip(a, 0, a_min=0)", TypeError, "twice"),
        ("xp.eye(2, 3, M=3)", TypeError, "twice"),
        ("xp.where(m, a)", TypeError, "where"),
        ("xp.zeros(2, order='K')", ValueError, "zeros: order"),
        ("xp.sort(a, kind='best')", ValueError, "sort: kind"),
        ("xp.take(a, [0], mode='fill')", ValueError, "take: mode"),
        ("xp.asarray(a, order='F', copy=False)", ValueError, "copy=False"),
        ("xp.errstate(divide='raise')", ValueError, "errstate: .*only be ignored"),
        ("a.max(where=m)", ValueError, "max: where needs initial"),
        ("a.astype(int, casting='safe')", TypeError, "astype: .*'safe'"),
        ("a.reshape()", TypeError, "reshape"),
        ("a.item()", ValueError, "item"),
        ("a.fill(b)", ValueError, "fill"),
        ("round(a)", TypeError, "round: only a real 0-d"),
        ("a.imag = 1", TypeError, "no imaginary part"),
        ("s.imag[...] = 1", ValueError, "read-only"),
        ("a.flags.writeable = False", AttributeError, "writeable"),
        ("a.T.view(np.int32)", ValueError, "not contiguous"),
        ("u.view(np.int16)", ValueError, "divide"),
        ("b[1:3].view(np.complex64)", ValueError, "not aligned"),
    ],
)
def test_refusals_harm_nothing(statement, error, message, device):
    names = {name: put(data) for name, data in DATA.items()}
    with pytest.raises(error, match=message):
        exec(statement, {"np": np, "xp": xp, **names})
    for name, x in names.items():
        assert_equal(x, DATA[name])


def test_linspace_follows_single_precision_ends(device):
    low, high = np.float32([0.1, 0.83])
    assert_equal(xp.linspace(put(low), high, 14), np.linspace(low, high, 14))


def test_errstate_quiets_numpy_too():
    with xp.errstate(divide="ignore"):
        assert np.geterr()["divide"] == "ignore"


def test_bfloat16_is_a_float(device):
    x = put([1.5, 2.5], xp.bfloat16)
    assert xp.issubdtype(x.dtype, xp.floating) and not xp.issubdtype(x.dtype, xp.integer)
    assert (x.tolist(), x.max(initial=3).item(), np.exp(x).dtype) == ([1.5, 2.5], 3.0, xp.bfloat16)


def test_a_numpy_array_is_updated_in_place(device):
    host = original = np.ones(3)
    host += put([1, 2, 3])
    np.multiply(host, put(2), out=host, where=put([True, False, True]))
    np.put(host, put([1]), put([9.0]))
    assert host is original
    assert host.tolist() == [4, 9, 8]
    whole = np.ones(3, int)
    with pytest.raises(TypeError, match="same_kind"):
        whole += put([0.5] * 3)


def test_functions_are_found_by_name_when_called(device, monkeypatch):
    def trace(a, offset=0):
        return xp.linalg.trace(a, offset=offset)

    monkeypatch.setattr(xp, "trace", trace, raising=False)
    x = put(DATA["i"])
    assert int(np.trace(x, 1)) == int(np.trace(x, 1, 0, 1, None, None)) == DATA["i"].trace(1)
    with pytest.raises(TypeError, match="argument 'axis1'"):
        np.trace(x, axis1=1)


def test_scipys_ufuncs_go_to_special(device, monkeypatch):
    from scipy.special import _ufuncs

    monkeypatch.setattr(xp, "special", SimpleNamespace(cosm1=lambda x: xp.cos(x) - 1), raising=False)
    assert_close(_ufuncs.cosm1(put(DATA["a"])), _ufuncs.cosm1(DATA["a"]), scale=1)
    _counterpart.cache_clear()
    with pytest.raises(TypeError, match=r"scipy\.special\.struve"):
        _ufuncs.struve(1, put(1.0))


def test_other_array_types_get_their_turn(device):
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    assert (np.add(put(1), Other()), np.concatenate([put([1]), Other()])) == ("ufunc", "function")


def test_numpy_saves_and_tests_our_arrays(device, tmp_path):
    x = put(DATA["a"])
    with xp.on_host_copy("error"):
        np.save(tmp_path / "x.npy", x)
    np.testing.assert_array_equal(x, np.load(tmp_path / "x.npy"))
    np.testing.assert_allclose(x, DATA["a"])


def test_the_corners_of_reducing_with_a_ufunc(device):
    x = xp.asarray([[-3.0, 4.0]])
    assert np.hypot.reduce(x).tolist() == [3, 4]
    assert xp.add.reduce(array=x, axis=1).tolist() == [1]
    with pytest.raises(TypeError, match=r"add\.reduce: it needs an array"):
        xp.add.reduce()
    with pytest.raises(TypeError, match=r"logical_and\.reduce: it has no form that gives int64"):
        np.logical_and.reduce(x, dtype=int)
