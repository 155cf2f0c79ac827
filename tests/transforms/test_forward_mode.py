"""The arguments, writes and memory of `jvp` and `linearize`. The sweep has each function's tangent."""

import gc
import tracemalloc

import numpy as np
import pytest

import baracuda_array as xp
from tests.against_jax import on_cpu
from tests.gradients import check_forward_mode
from tests.support import assert_close, noise, put

pytestmark = pytest.mark.usefixtures("device")


def linearized(fun, primals, tangents, has_aux=False):
    value, linear, *aux = xp.linearize(fun, *primals, has_aux=has_aux)
    return value, linear(*tangents), *aux


both = pytest.mark.parametrize("jvp", [xp.jvp, linearized])


@both
def test_nests_integers_and_constants(jvp):
    def function(p, n, still):
        return {"y": p["x"] ** n * still, "n": n + 1, "constant": xp.ones(2)}, "aux"

    x = put([1.0, 2.0])
    value, tangent, aux = jvp(function, ({"x": x}, put(3), x), ({"x": put([1.0, -1.0])}, None, None), has_aux=True)
    assert (value["y"].tolist(), value["n"].item(), aux) == ([1, 16], 4, "aux")
    assert (tangent["y"].tolist(), tangent["n"], tangent["constant"].tolist()) == ([3, -24], None, [0, 0])


@both
def test_no_write_reaches_another_array(jvp):
    def function(x):
        x[0] *= x[1]
        return x, x

    x, t = put([2.0, 3.0]), put([1.0, 10.0])
    _, (first, second) = jvp(function, (x,), (t,))
    first[1] = 0
    assert (x.tolist(), t.tolist(), second.tolist()) == ([2, 3], [1, 10], [23, 10])


def test_a_linear_function_outlasts_writes_and_calls_nothing():
    calls, x, scale = [], put([2.0, 3.0]), put([1.0, 2.0])
    value, linear = xp.linearize(lambda x: calls.append(1) or xp.exp(0 * x) * x * x * scale, x)
    x[0] = scale[0] = value[0] = 100
    assert [linear(put([1.0, k])).tolist() for k in (1.0, 2.0)] == [[4, 12], [4, 24]]
    assert calls == [1]


def test_views_and_writes():
    def function(x, y):
        table = xp.outer(x, y)
        row = table[1]
        table[:, 1:] *= table[:, :-1]
        table[put([0, 2, 0]), 1] = y * x[::-1]
        table[table > 0.5] *= y[0]
        xp.multiply.at(table, (put([1, 1]), 0), x[:2])
        z = table * (1 + 2j)
        z.imag[0] = row
        return table, row, z

    check_forward_mode(function, noise((3,), xp.float64), noise((3,), xp.float64, 1))


def test_nested_calls_keep_their_tangents_apart():
    def function(x):
        return x * xp.jvp(lambda y: x + y, (1.0,), (1.0,))[1]

    assert float(xp.jvp(function, (1.0,), (1.0,))[1]) == 1


@both
def test_a_custom_vjp_is_transposed(jvp):
    @xp.custom_vjp
    def rounded(x):
        return xp.round(x)

    rounded.defvjp(lambda x: (xp.round(x), None), lambda _, g: (xp.cumsum(g),))
    assert jvp(rounded, (put([0.2, 1.7]),), (put([1.0, 10.0]),))[1].tolist() == [11, 10]


@pytest.mark.parametrize("dtype", [xp.float16, xp.bfloat16, xp.float32])
@both
def test_narrow_dtypes(jvp, dtype):
    def function(x):
        return xp.nn.softmax(xp.sort(x) * x, 0)

    x, t = noise((6,), dtype), noise((6,), dtype, 1)
    wanted = xp.jvp(function, (put(x, xp.float64),), (put(t, xp.float64),))[1]
    assert_close(jvp(function, (put(x),), (put(t),))[1], np.asarray(wanted), 8, 1, dtype)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.jvp(1, (x,), (x,)), TypeError, "jvp: fun"),
        (lambda x: xp.jvp(xp.sin, x, x), TypeError, "put a single array in a tuple"),
        (lambda x: xp.jvp(xp.sin, (x,), (x, x)), (TypeError, ValueError), "the tangents"),
        (lambda x: xp.jvp(xp.sin, (x,), (x[:1],)), (TypeError, ValueError), "each tangent"),
        (lambda x: xp.jvp(xp.sin, (put([1, 2]),), (x,)), TypeError, "only floating-point"),
        (lambda x: linearized(xp.sin, (x,), (x, x)), (TypeError, ValueError), "the tangents"),
        (lambda x: linearized(xp.sin, (x,), (x[:1],)), (TypeError, ValueError), "linearize: each tangent"),
        (lambda x: linearized(xp.add, (x, put([1, 2])), (x, x)), TypeError, "only floating-point"),
        (lambda x: xp.jvp(lambda x: xp.special.polygamma(x, 2.0), (x,), (x,)), NotImplementedError, "polygamma"),
        (lambda x: xp.jvp(lambda x: np.asarray(x), (x,), (x,)), NotImplementedError, "differentiated"),
        (lambda x: xp.jacfwd(xp.sin)(x * 1j), TypeError, "must be real unless holomorphic"),
        (lambda x: xp.jacrev(lambda x: x * 1j)(x), TypeError, "must be real unless holomorphic"),
        (lambda x: xp.hessian(xp.sin, holomorphic=True)(x), TypeError, "must be complex"),
        (lambda x: xp.jacfwd(xp.argmax)(x), TypeError, "no floating-point array"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(put([1.0, 2.0]))


def test_tangents_are_freed_without_the_collector():
    def function(x):
        return xp.sum(x.at[1].set(xp.exp(x[0])) ** 2)

    x = xp.ones((64, 256))
    xp.synchronize()
    before = xp.memory_info().in_use
    gc.disable()
    try:
        for _ in range(5):
            found = [float(y) for y in xp.jvp(function, (put(np.ones(x.shape)),), (x,))]
            assert found == pytest.approx([256 * (63 + np.e**2), 512 * (63 + np.e**2)])
        # `synchronize` would compute what is pending, and so break any cycle.
        assert xp.memory_info().in_use - before < x.nbytes
    finally:
        gc.enable()


@on_cpu
def test_a_long_loop_takes_the_memory_of_a_short_one():
    def peak(steps):
        x = xp.ones(100_000)
        gc.collect()
        tracemalloc.start()
        try:
            xp.jvp(lambda x: xp.lax.fori_loop(0, steps, lambda i, x: xp.sin(x) * x, x), (x,), (x,))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(100) < peak(10) + 4 * 800_000
