"""`checkpoint` gives the values, gradients and effects of the plain function, from less memory."""

import concurrent.futures
import dataclasses
import gc
import itertools
import types

import numpy as np
import pytest

import baracuda_array as xp
from tests.gradients import check_gradients
from tests.support import noise, put, widen

pytestmark = pytest.mark.usefixtures("device")


def data(shape=(4, 3), seed=0):
    return put(noise(shape, xp.float64, seed))


def agree(program):
    """Runs `program` with and without checkpoints, and compares the nests that it returns."""
    found = []
    for wrap in (lambda f: f, xp.checkpoint):
        xp.random.seed(1)
        found.append([widen(x) for x in xp.tree.leaves((program(wrap), xp.random.random(2)))])
    for wanted, got in zip(*found, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-13, equal_nan=False)


def pulled(function, *primals, between=lambda: None):
    """The value, and two results of the pullback."""
    value, pullback = xp.vjp(function, *primals)
    between()
    seeds = xp.tree.map(lambda y: data(y.shape, 9), value)
    return value, pullback(seeds), pullback(seeds)


def test_outside_a_derivative_it_is_a_plain_call():
    calls = []
    function = xp.checkpoint(lambda *args, **kwargs: calls.append((args, kwargs)) or calls)
    assert function(1, f="a") is calls
    assert calls == [((1,), {"f": "a"})]
    with pytest.raises(TypeError, match="checkpoint: f"):
        xp.checkpoint(1)


def test_the_function_runs_again_only_for_a_cotangent():
    calls = []
    block = xp.checkpoint(lambda x: calls.append(1) or xp.sin(x))
    pullback = xp.vjp(lambda x: (block(x), block(x), block(xp.ones(2))), data())[1]
    assert len(calls) == 3
    pullback((data(), None, xp.ones(2)))
    assert len(calls) == 4


def test_nests_keywords_and_views():
    Layer = dataclasses.make_dataclass("Layer", ["weight", "rows", "name"])

    def block(layer, xs, *, scale, shift=None):
        h = xp.tanh(xs.pop()[layer.rows] @ layer.weight.T * scale + shift)
        z = h * (1 + 2j)
        return {"row": h[1, ::-1], "h": h, "again": h, "given": layer.weight[1:], "part": z.imag, "n": layer.rows + 1}

    def program(wrap):
        def function(x, w):
            results = wrap(block)(Layer(w, put([0, 2, 0]), "first"), [x], scale=2.0, shift=x[0, 0])
            results["h"][1, 0] = 3
            del results["n"]
            return results

        return pulled(function, data(), data(seed=1))

    agree(program)


@pytest.mark.parametrize("source", ["global", "given", "own", "spawned", "seeded"])
def test_draws_repeat_and_generators_move_once(source):
    def program(wrap):
        given = xp.random.default_rng(5)
        makers = {"given": lambda: given, "own": lambda: xp.random.default_rng(3), "spawned": lambda: given.spawn(1)[0]}

        def block(x):
            if source == "seeded":
                xp.random.seed(4)
            rng = makers.get(source, lambda: None)()
            return xp.nn.dropout(x * x, 0.5, rng=rng) * (rng or xp.random).normal(x)

        found = pulled(
            lambda x: wrap(block)(wrap(block)(x)), data(), between=lambda: (given.random(), xp.random.rand())
        )
        return found, given.random(2), given.spawn(1)[0].random(2)

    agree(program)


READS = {
    "map": lambda x, c: x * c,
    "product": lambda x, c: x @ c.T,
    "constant": lambda x, c: x * xp.lax.stop_gradient(c),
    "operand of a loop": lambda x, c: xp.lax.fori_loop(0, 1, lambda _, c: c * x, c),
    "gather": lambda x, c: x * c[[3, 1, 1, 0]],
    "mask": lambda x, c: x * xp.sum(c[c > 0]),
    "inner gradient": lambda x, c: xp.grad(lambda c: xp.sum(xp.sin(c * x)))(c),
}


@pytest.mark.parametrize("name", READS)
@pytest.mark.parametrize("key", [..., 1, [0, 2]], ids=str)
def test_closed_over_arrays_are_seen_as_they_were(name, key):
    def program(wrap):
        constant = data(seed=2) * 2

        def function(x, w):
            w = w * 2
            y = wrap(lambda x: READS[name](x, w) * READS[name](x, constant))(x)
            w[key] *= 3
            x[key] = 1
            return y, w

        def write():
            constant[key] += 7

        return pulled(function, data(), data(seed=1), between=write), constant

    agree(program)


def test_memory_that_numpy_writes_is_seen_as_it_was():
    def program(wrap):
        shared, given = noise(3, xp.float64), noise(3, xp.float64, 1)
        constant = xp.asarray(shared)

        def write():
            shared[:] = given[:] = 5

        found = pulled(lambda x: wrap(lambda x, c: xp.sin(x * constant) * c)(x, given), data(), between=write)
        shared[0] = 8
        return found, constant

    agree(program)


def test_variables_of_a_loop_and_cached_tables():
    def program(wrap):
        cache, frequencies = {}, data(3)

        def table():
            return cache["table"] if cache else cache.setdefault("table", xp.cos(frequencies))

        def function(x, weights):
            for i, w in enumerate(weights):
                x = wrap(lambda x: xp.sin(x * w * table()) if i else x * w + table())(x)  # noqa: B023
            return x

        return pulled(function, data(), data((3, 3)))

    agree(program)


@pytest.mark.parametrize("norm", [xp.nn.batch_norm, xp.nn.instance_norm], ids=lambda norm: norm.__name__)
def test_running_statistics_move_once(norm):
    def program(wrap):
        mean, variance, count = xp.zeros(3), xp.ones(3), xp.zeros(1, dtype=xp.int64)

        def block(x, variance):
            count[0] += 1
            return norm(x, mean, variance, None, None, True) * mean[:, None] * count

        found = pulled(lambda x: wrap(block)(wrap(block)(x, variance) ** 2, variance), data((4, 3, 5)))
        return found, mean, variance, count

    agree(program)


def test_writes_of_differentiated_values_to_arguments_and_closed_over_arrays():
    def program(wrap):
        def function(x):
            total, other = xp.zeros((4, 3)), x * x

            def block(row, whole):
                row *= xp.sin(whole[0])
                total[1:] += whole[:-1] ** 2
                total[[0, 2]] = row
                other[0] = 0
                return row

            return wrap(block)(x[1], x), wrap(block)(x[2], x), x, total, other

        return pulled(function, data())

    agree(program)


def test_higher_derivatives_and_nesting():
    def function(x, w):
        inner = xp.checkpoint(lambda x: xp.tanh(x @ w))
        return xp.checkpoint(lambda x: inner(xp.nn.softmax(inner(x), -1)) * w[0])(x)

    check_gradients(function, noise((2, 3), xp.float64), noise((3, 3), xp.float64, 1))
    assert float(xp.grad(xp.grad(xp.grad(xp.checkpoint(lambda x: x**4))))(2.0)) == 48
    assert float(xp.grad(lambda x: x * xp.grad(xp.checkpoint(lambda y: x * y * y))(x))(2.0)) == 24


def test_nested_checkpoints_and_second_derivatives_draw_and_write_once():
    def program(wrap):
        count = xp.zeros(1)

        @wrap
        def inner(x):
            count[0] += 1
            return xp.nn.dropout(xp.sin(x), 0.3) * count

        outer = wrap(lambda x: xp.sum(inner(xp.nn.dropout(inner(x), 0.3)) ** 2))
        return pulled(xp.grad(outer), data()), pulled(wrap(xp.grad(outer)), data()), count

    agree(program)


def test_the_tape_holds_only_the_inputs():
    x, w = data((256, 16)), data((16, 16), 1)

    def block(x, w):
        for _ in range(8):
            x = xp.tanh(x @ w)
        return x

    held = []
    for layer in (block, xp.checkpoint(block)):
        gc.collect()
        before = xp.memory_info().in_use
        value, pullback = xp.vjp(lambda x, w, layer=layer: layer(layer(layer(x, w), w), w), x, w)
        xp.evaluate(value, *pullback(x))
        held.append((xp.memory_info().in_use - before) / x.nbytes)
        del value, pullback
        assert xp.memory_info().in_use == before
    assert held[0] >= 24
    assert held[1] <= 3


CHANGES = {
    "an array that it did not use": (lambda s, x: x * s.array, lambda s: setattr(s, "array", xp.ones(3))),
    "leaves out": (lambda s, x: x * s.array if s.number else x * x, lambda s: setattr(s, "number", 0)),
    "other numbers": (lambda s, x: x * s.number, lambda s: setattr(s, "number", 2)),
    "other numbers or": (lambda s, x: x * s.array[s.number], lambda s: setattr(s, "number", 2)),
    "other numbers or arrays": (lambda s, x: x * s.host, lambda s: s.host.fill(2)),
    "uses other numbers": (lambda s, x: x * xp.asarray(s.host), lambda s: s.host.fill(2)),
    "other ops": (lambda s, x: xp.sin(x) if s.number else xp.cos(x), lambda s: setattr(s, "number", 0)),
    "other random": (lambda s, x: xp.nn.dropout(x * x, 0.5, bool(s.number)), lambda s: setattr(s, "number", 0)),
    "other shapes": (lambda s, x: x[s.number :] * 2, lambda s: setattr(s, "number", 0)),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_second_call_that_differs_raises_and_loses_nothing(words):
    state, count = types.SimpleNamespace(array=data(3), number=1, host=np.ones(3)), xp.zeros(1)

    @xp.checkpoint
    def block(x):
        count[0] += 1
        return CHANGES[words][0](state, x)

    value, pullback = xp.vjp(block, data())
    CHANGES[words][1](state)
    count[0] += 10
    with pytest.raises(RuntimeError, match=f"checkpoint: .*{words}"):
        pullback(value)
    assert count.tolist() == [11]


def test_state_that_the_function_replaces_raises():
    state, numbers = types.SimpleNamespace(h=xp.ones(3)), itertools.count(1)

    def replaces(x):
        state.h = state.h * 2
        return x * state.h

    for function in (replaces, lambda x: x * next(numbers)):
        with pytest.raises(RuntimeError, match="other numbers or arrays"):
            pulled(xp.checkpoint(function), data())


def test_gradients_that_would_be_lost_raise():
    kept = []
    block = xp.checkpoint(lambda x: kept.append(x * x) or xp.sum(x))
    assert xp.grad(block)(xp.ones(2)).tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="stores away"):
        xp.grad(lambda x: block(x) + xp.sum(kept[-1]))(xp.ones(2))
    with pytest.raises(NotImplementedError, match="betainc"):
        xp.grad(xp.checkpoint(lambda x: xp.special.betainc(x, 1.0, 0.5)))(1.0)
    with pytest.raises(NotImplementedError, match="item"):
        xp.grad(xp.checkpoint(lambda x: x * float(x)))(1.0)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with pytest.raises(NotImplementedError, match="other threads"):
            xp.grad(xp.checkpoint(lambda x: pool.submit(xp.sin, x).result()))(1.0)
        assert float(xp.grad(lambda x: pool.submit(xp.checkpoint(xp.sin), x).result())(0.0)) == 1
