"""The tape: views, writes, nesting, what it saves, and the functions that users call."""

import collections
import gc
import math

import numpy as np
import pytest
import scipy.ndimage
import scipy.special
import scipy.stats

import baracuda_array as xp
from tests.gradients import check_gradients
from tests.support import FLOATS, assert_close, assert_equal, launches, noise, put, widen

pytestmark = pytest.mark.usefixtures("device")


def written(key):
    def function(x):
        y = xp.sin(x)
        kept = y * y
        y[key] = xp.cos(y[key]) * x[0, 0]
        y[key] *= y[-1, -1]
        return y * x, kept

    return function


def accumulated(ufunc):
    def function(x):
        y = x * 1
        ufunc.at(y, ([0, 2, 0, 0], [1, 1, 1, 3]), xp.sin(x[:, 0]))
        return y * y

    return function


def repeated_index(x):
    y = x * x
    with xp.plans.prefer(deterministic=True):
        y[[1, 1, 3]] = x[:3] ** 3
    return y


def through_parts(x):
    z = x * (1 + 2j)
    z.imag[1:] = z.real[:-1] * x[1:]
    return z.view(xp.float64) ** 2, z.imag, x[:, :4].copy().view(xp.complex128) ** 2


def filled_in_a_loop(x):
    y = xp.zeros(5)
    for i in range(1, 5):
        y[i] = xp.tanh(y[i - 1] + x[i % 4, i])
    return y


PROGRAMS = {
    "broadcast": lambda x: x[:, None] * x * x[0] + x[1, 1],
    "slices": lambda x: (x[1:, ::2] * x[:-1, ::-2], x.T[::-1] ** 2, xp.reshape(x.T, (-1,))[3:17:3] ** 2),
    "diagonal": lambda x: xp.linalg.diagonal(x * x, offset=1) * xp.linalg.trace(x),
    "windows": lambda x: xp.lib.stride_tricks.sliding_window_view(x, (2, 3))[::2] ** 2,
    "long windows": lambda x: xp.lib.stride_tricks.sliding_window_view(xp.tile(xp.ravel(x), 2), 18) ** 2,
    "joins": lambda x: (xp.concat([x, x[:1] ** 2]) ** 2, xp.roll(x, 2, 1) * x, xp.stack([x[0] * i for i in range(11)])),
    "sums": lambda x: (xp.sum(x * x, axis=0), xp.mean(x) ** 2, xp.std(x, axis=1, keepdims=True)),
    "extremes": lambda x: (xp.max(x * x, axis=1), xp.min(x) ** 2),
    "products": lambda x: (xp.prod(x, axis=0), xp.prod(x[:2]), xp.prod(x - x[1, 1], axis=1)),
    "scans": lambda x: (xp.cumulative_sum(x, axis=0, include_initial=True) ** 2, xp.cumprod(x - x[1, 1], axis=1)),
    "sorts": lambda x: (xp.sort(x, axis=0) ** 2, xp.sort(x, descending=True) * x),
    "matmul": lambda x: (
        x @ x.T,
        x[0] @ x.T,
        x @ x[1],
        x[0] @ x[1],
        xp.stack([x, x * x]) @ x.T,
        x @ xp.stack([x.T] * 2),
    ),
    "gathers": lambda x: (x[[0, 0, -1]] ** 2, x[::-1][[0, 3], 1:] * x[[1, 1], [2, 2]][:, None], x[x > 0] ** 2),
    "fft": lambda x: (xp.fft.fft(x * x), xp.fft.rfft2(x), xp.fft.irfft(x * (1 + 1j), axis=0) ** 2, xp.fft.irfft(x, 9)),
    "complex": lambda x: (abs(x + 1j * x[0]), xp.conj(xp.exp(1j * x)) * x, xp.sign(x + 1j), xp.imag((x + 2j) ** 2)),
    "parts": through_parts,
    "whole write": written(...),
    "box write": written((slice(1, None), slice(1, None))),
    "strided write": written((slice(None, None, -2), 1)),
    "element write": written((1, 2)),
    "index write": written(([0, 2], [1, 3])),
    "mask write": written(noise((4, 5)) > 0),
    "repeated index": repeated_index,
    "loop": filled_in_a_loop,
    **{f"{ufunc.__name__}.at": accumulated(ufunc) for ufunc in (np.add, np.multiply, np.maximum)},
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_first_and_second_derivatives(name):
    check_gradients(PROGRAMS[name], noise((4, 5), xp.float64))


def test_deterministic_accumulation():
    with xp.plans.prefer(deterministic=True):
        for name in ("gathers", "add.at", "multiply.at"):
            check_gradients(PROGRAMS[name], noise((4, 5), xp.float64), order=1)


def test_only_the_value_that_was_stored_gets_the_gradient():
    def function(x):
        y = xp.zeros(2)
        y[[0, 0, 0]] = x
        return y[0]

    x = put([1.0, 2.0, 3.0])
    value, gradient = xp.value_and_grad(function)(x)
    assert_equal(gradient, widen(x) == float(value), xp.float64)


@pytest.mark.parametrize("write", ["whole", "element", "slice", "scatter", "numpy"])
def test_later_writes_do_not_reach_the_pullback(write):
    a, c = noise(40, xp.float64), noise(40, xp.float64, 1)
    x, constant = put(a), put(c)
    y, pullback = xp.vjp(lambda x: xp.exp(xp.sin(x) * (constant + 1)), x)
    for target in (x, constant, y):
        if write == "numpy" and str(target.device) == "cpu":
            np.asarray(target)[:] = 7
        else:
            target[{"element": 3, "slice": slice(5), "scatter": [1, 2]}.get(write, ...)] = 7
    for _ in range(2):
        assert_close(pullback(xp.ones(40))[0], np.exp(np.sin(a) * (c + 1)) * (c + 1) * np.cos(a), 64, 1)


@pytest.mark.parametrize("key", [0, slice(2), [0, 1]], ids=str)
def test_a_saved_recipe_that_outlived_one_write_outlives_the_next(key):
    constant = put(np.ones(8))
    factors = [constant[:4] * 2]
    constant[6] = 0
    pullback = xp.vjp(lambda x: x * factors.pop(), xp.ones(4))[1]
    constant[key] = 100
    assert_equal(pullback(xp.ones(4))[0], [2, 2, 2, 2])


def test_memory_that_numpy_can_write_is_copied():
    a = np.array([1.0, 2.0])
    x = xp.asarray(a)
    _, pullback = xp.vjp(lambda y: y * y * x, x)
    a[:] = 0
    assert_equal(pullback(xp.ones(2))[0], [2, 8])


def test_the_function_gets_its_own_arguments_and_the_results_are_distinct():
    def function(x, y):
        x[0] = 5
        return x + y

    x, seed = put(np.zeros(9)), put(np.ones(9))
    first, second = xp.vjp(lambda x, y: x + y, x, x)[1](seed)
    first[0] = 3
    for other in (second, seed):
        assert_equal(other, np.ones(9))
    assert_equal(xp.vjp(function, x, x)[1](seed)[0], np.arange(9) > 0, xp.float64)
    assert_equal(x, np.zeros(9))


def test_nests_argnums_and_aux():
    Pair = collections.namedtuple("Pair", "w unused")

    def loss(scale, parameters, *, shift):
        return xp.sum(parameters["a"][0].w * scale + shift), {"twice": 2 * scale}

    parameters = {"a": [Pair(put([1.0, 2.0]), put([0.5])), None]}
    (value, aux), (first, second) = xp.value_and_grad(loss, (0, -1), has_aux=True)(3.0, parameters, shift=1)
    assert (float(value), float(aux["twice"]), float(first), second["a"][1]) == (11, 6, 3, None)
    assert [part.tolist() for part in second["a"][0]] == [[3, 3], [0]]
    assert complex(xp.grad(lambda z: z * z, holomorphic=True)(1 + 2j)) == 2 + 4j


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_gradients_keep_dtype_and_layout_and_sum_in_single_precision(dtype):
    x, w = put(np.ones((3, 5000), dtype)).T, put(np.full(3, 0.5, dtype))
    for_x, for_w = xp.grad(lambda x, w: xp.sum(x * w, dtype=xp.float32), (0, 1))(x, w)
    assert for_x.strides == x.strides
    assert_equal(for_w, np.full(3, 5000).astype(dtype))


def test_a_branch_that_is_not_taken_spoils_nothing():
    gradient = xp.grad(lambda x: xp.sum(xp.where(x > 0, xp.sqrt(x), 0)))(put([-1.0, 0.0, 4.0]))
    assert_equal(gradient, [0, 0, 0.25])
    assert float(xp.grad(xp.grad(lambda x: (x - 1) ** 2 * 3))(1.0)) == 6


def test_inner_and_outer_derivatives_are_not_confused():
    assert float(xp.grad(lambda x: x * xp.grad(lambda y: x + y)(x))(2.0)) == 1
    assert float(xp.grad(xp.grad(xp.grad(lambda x: x**4)))(2.0)) == 48


def test_through_scipy_and_across_devices():
    a = np.array([1000.0, 1001.0, 1001.0, -np.inf])
    assert_close(xp.grad(scipy.special.logsumexp)(put(a)), scipy.special.softmax(a), 8)
    check_gradients(lambda x: (scipy.stats.zscore(x), scipy.stats.skew(x)), noise(9, xp.float64), order=1)
    check_gradients(lambda x: xp.sin(x.to_device("cpu")).to_device(x.device) * x, noise(3, xp.float64))


def test_custom_rules():
    @xp.custom_vjp
    def scaled(x, pair, factor=2):
        return {"y": x * pair[0] * factor}

    def forward(x, pair, factor):
        return scaled(x, pair, factor), (x, pair[0], factor)

    scaled.defvjp(forward, lambda r, g: (g["y"] * r[1] * r[2], [g["y"] * r[0] * r[2], None], None))
    check_gradients(lambda x, y: scaled(x, [y, x], factor=3)["y"] ** 2, noise(3, xp.float64), noise(3, xp.float64, 1))

    on_host = xp.custom_vjp(lambda name, x: xp.asarray(getattr(np, name)(np.asarray(x))), nondiff_argnums=(0,))
    on_host.defvjp(lambda name, x: (on_host(name, x), x), lambda name, x, g: (g * np.cos(np.asarray(x)),))
    check_gradients(lambda x: on_host("sin", x) * x, noise(3, xp.float64), order=1)
    on_host.defvjp(lambda name, x: (x, None), lambda name, _, g: (g[:1],))
    with pytest.raises(ValueError, match=r"bwd must have shape \(3,\)"):
        xp.grad(lambda x: xp.sum(on_host("sin", x)))(xp.ones(3))
    on_host.defvjp(lambda name, x: (x, None), lambda name, _, g: None)
    with pytest.raises(TypeError, match="bwd must return a tuple"):
        xp.grad(lambda x: xp.sum(on_host("sin", x)))(xp.ones(3))


def test_residuals_keep_their_containers_and_their_numpy_values():
    scaled, factors = xp.custom_vjp(lambda x, c: x * c), np.array([2.0, 3.0])
    scaled.defvjp(
        lambda x, c: (x * c, collections.defaultdict(int, factor=c)),
        lambda kept, g: (g * kept["factor"] + kept["shift"], None),
    )
    _, pullback = xp.vjp(lambda x: scaled(x, factors), xp.ones(2))
    factors[:] = 7
    assert pullback(xp.ones(2))[0].tolist() == [2, 3]


def test_an_argument_that_is_handed_on_does_not_grow():
    x = xp.ones(2)
    for _ in range(5):
        _, x = xp.grad(lambda x: (xp.sum(x), x), has_aux=True)(x)
    assert len(x._storage.value.marks) == 1


def test_argnums_can_be_an_array():
    assert [float(g) for g in xp.grad(xp.multiply, np.arange(2))(2.0, 3.0)] == [3, 2]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: x, TypeError, "0-d"),
        (lambda x: xp.argmax(x), TypeError, "real float"),
        (lambda x: xp.sum(xp.special.betainc(x, 1.0, 0.5)), NotImplementedError, "betainc"),
        (lambda x: xp.sum(x.view(xp.float32)), NotImplementedError, "view"),
        (lambda x: xp.sum(scipy.ndimage.gaussian_filter(x, 1)), NotImplementedError, "no derivative"),
        (lambda x: xp.sum(xp.asarray(np.from_dlpack(x, device="cpu"))), NotImplementedError, "no derivative"),
        (lambda x: xp.sum(xp.custom_vjp(xp.sin)(x)), NotImplementedError, "sin.*defvjp"),
    ],
)
def test_refusals(function, error, words):
    with pytest.raises(error, match=words):
        xp.grad(function)(put([1.0, 2.0]))


def test_bad_arguments():
    with pytest.raises(TypeError, match="arguments must be complex"):
        xp.grad(lambda x: x * 1j, holomorphic=True)(1.0)
    with pytest.raises(TypeError, match="floating-point"):
        xp.grad(xp.sum)(xp.arange(3))
    with pytest.raises(TypeError, match="argnums"):
        xp.grad(xp.sum, 1)(xp.ones(3))
    _, pullback = xp.vjp(lambda x: (x, x), xp.ones(3))
    with pytest.raises(TypeError, match="nested"):
        pullback(xp.ones(3))
    with pytest.raises(ValueError, match="shape"):
        pullback((xp.ones(2), None))


def test_backward_passes_fuse_and_store_no_temporaries(device):
    if str(device) == "cpu":
        pytest.skip("the CPU does not fuse")
    x, w = put(noise((64, 256))), put(noise(256))
    gradient = xp.grad(lambda x: xp.sum(xp.tanh(x * w + 1) ** 2))
    assert len(launches(gradient, x)[0]) == 1
    assert len(launches(xp.grad(lambda x: xp.sum((x[1:] - x[:-1]) ** 2)), x)[0]) <= 2


def test_only_what_the_derivative_needs_is_kept():
    x = put(noise((64, 64)))
    gc.collect()
    before = xp.memory_info().in_use
    y, pullback = xp.vjp(lambda x: xp.cumulative_sum(xp.cumulative_sum(x, axis=0), axis=1), x)
    assert xp.memory_info().in_use - before <= y.nbytes
    del y, pullback
    assert xp.memory_info().in_use == before


def test_a_python_float_is_refused():
    for convert in (float, complex, math.exp):
        with pytest.raises(NotImplementedError, match="item"):
            xp.grad(lambda x, convert=convert: x * convert(x))(3.0)
