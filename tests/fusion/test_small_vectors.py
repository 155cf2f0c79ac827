"""Arrays of points whose few components are stacked and taken apart again."""

import random

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._fusion import materialize
from tests.support import assert_close, assert_equal, launches, noise, put


def runge_kutta(ns, state, axis):
    def slope(state):
        x, y, z = ns.unstack(state, axis=axis)
        return ns.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=axis)

    k1 = slope(state)
    k2 = slope(state + 0.005 * k1)
    k3 = slope(state + 0.005 * k2)
    return state + 0.01 / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + 0.01 * k3))


@pytest.mark.usefixtures("gpu", "compiled")
@pytest.mark.parametrize(("shape", "axis"), [((701, 3), 1), ((3, 700), 0), ((20, 3, 37), 1)], ids=str)
def test_a_step_of_an_ensemble_is_one_pass(shape, axis):
    state = noise(shape, xp.float64)
    (launch,), result = launches(runge_kutta, xp, put(state), axis)
    assert_close(result, runge_kutta(np, state, axis))
    assert launch.bytes_written == state.nbytes


@pytest.mark.usefixtures("gpu", "compiled")
def test_a_reduction_over_the_components():
    state = noise((700, 3), xp.float64)
    _, result = launches(lambda x: xp.sum(runge_kutta(xp, x, 1)), put(state))
    assert_close(result, np.sum(runge_kutta(np, state, 1)), 64, scale=100)


def swapped_twice(u):
    first, second = xp.unstack(xp.stack([u, u + 1], axis=1), axis=1)
    return xp.stack([second, first], axis=1)[:, 0]


@pytest.mark.usefixtures("gpu", "compiled")
def test_one_column_of_a_named_value_beside_a_bundle_does_not_store_it():
    table, u = noise((300, 8)), noise(300, seed=1)
    costly = xp.exp(xp.sin(x := put(table))) * xp.tan(x) * xp.cos(x)
    (launch,), result = launches(lambda u: costly[:, 0] + swapped_twice(u), put(u))
    assert_close(result, (np.exp(np.sin(table)) * np.tan(table) * np.cos(table))[:, 0] + u + 1, 16, scale=4)
    assert launch.bytes_written == u.nbytes


@pytest.mark.usefixtures("gpu", "compiled")
def test_the_loads_of_every_component_count_towards_a_kernels_limit():
    tables, u = [put(np.full((20, 8), k)) for k in range(16)], put(np.zeros(20, int))
    found, result = launches(lambda: sum(xp.unstack(sum(tables), axis=1)) + swapped_twice(u))
    assert_equal(result, np.full(20, 8 * sum(range(16)) + 1))
    assert max(launch.source.count("Vector<i64> v") for launch in found) <= 2 * materialize.MAX_LOADS


def shuffle_components(ns, state, rng):
    """Random steps on an array of shape (rows, columns, components). Gives all the arrays that it kept."""
    count, kept = state.shape[-1], []

    def part():
        return state[..., rng.randrange(count)]

    def stack():
        pieces = [rng.choice([part, lambda: part() - part(), lambda: ns.sum(state, axis=-1)])() for _ in range(count)]
        return ns.stack(pieces, axis=-1) if rng.random() < 0.6 else ns.moveaxis(ns.stack(pieces), 0, -1)

    def write(key, values):
        state[key] = values(state[key])
        return state

    steps = [
        *[stack, lambda: state + stack()] * 3,
        lambda: ns.flip(state, axis=rng.randrange(3)) + 1,
        lambda: ns.roll(state, 1, axis=rng.randrange(3)),
        lambda: ns.concat([state[..., 1:], part()[..., None]], axis=-1),
        lambda: state - ns.max(state, axis=rng.choice([0, 1, 2, None]), keepdims=True),
        lambda: ns.reshape(ns.reshape(stack(), (-1,)) + 1, state.shape),
        lambda: ns.reshape(ns.reshape(stack(), (-1, count)) + ns.reshape(part(), (-1, 1)), state.shape),
        lambda: write((..., rng.randrange(count)), lambda old: old + part()),
        lambda: write(slice(rng.randrange(1, 8)), lambda old: old + stack()[: old.shape[0]]),
        lambda: write(slice(2, None), lambda old: ns.stack(ns.unstack(old, axis=-1)[::-1], axis=-1)),
    ]
    for _ in range(5):
        state = rng.choice(steps)()
        if rng.random() < 0.2:
            kept.append(part() * 2)
    return [*kept, state]


@pytest.mark.parametrize("seed", range(12))
def test_random_steps(seed, gpu):
    for number in range(5 * seed, 5 * seed + 5):
        start = np.random.default_rng(number).integers(-9, 9, (10, 9, (2, 3, 6)[number % 3]))
        results = shuffle_components(xp, put(start), random.Random(number))
        xp.evaluate(*results)
        for got, wanted in zip(results, shuffle_components(np, start, random.Random(number)), strict=True):
            assert_equal(got, wanted)
