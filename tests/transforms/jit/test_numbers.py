"""Python numbers as arguments of a replay."""

import functools
import math

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax

from ...support import noise, put
from .replays import assert_captures, check, counted


def with_numbers(numbers, shape=(6, 4), dtype=xp.float32):
    return [functools.partial(lambda n: (put(noise(shape, np.int8), dtype), n), number) for number in numbers]


TRACED = {
    "operand": lambda x, a: x * a + a,
    "arithmetic": lambda x, a: (x * (1 - a**2) + abs(-a), a / 2, round(a * 3)),
    "NumPy": lambda x, a: x * (np.float32(2) * np.sqrt(a)) + a,
    "write": lambda x, a: x.__setitem__(1, a),
    "full": lambda x, a: (xp.full((2,), a), xp.asarray(a), xp.full_like(x, a)),
    "clip": lambda x, a: xp.clip(x, -a, a),
    "lax": lambda x, a: lax.add(x, a),
    "gradient": lambda x, a: xp.grad(lambda x: xp.sum(x * a))(x),
    "same branch": lambda x, a: x + 1 if isinstance(a, float) and a > 0 else x,
    "nest": lambda x, a: x + {"rate": [a]}["rate"][0],
}


@pytest.mark.parametrize("name", TRACED)
def test_a_new_number_captures_nothing(device, name):
    check(TRACED[name], with_numbers([0.25, 1.5, 3.0]))


def test_a_number_stays_weak_and_a_numpy_scalar_strong(device):
    check(lambda x, a: x * a, with_numbers([0.1, 0.3, np.float32(0.1), np.float32(0.7), 2, 3], dtype=xp.float16), 3)


PINNED = {
    "shape": lambda x, n: xp.zeros(n),
    "length": lambda x, n: x[:n] + 1,
    "loop": lambda x, n: sum([x] * n),
    "math": lambda x, n: x * math.sqrt(n),
    "text": lambda x, n: x + len(f"{10**n}"),
    "axis": lambda x, n: xp.sum(x, axis=n - 1),
    "power": lambda x, n: x**n,
    "branch": lambda x, n: x + 1 if n > 1 else x - 1,
    "switch": lambda x, n: lax.switch(n, [abs, xp.sin, xp.cos], x),
    "bound of a loop": lambda x, n: lax.fori_loop(0, n, lambda i, x: x * 2 + i, x),
    "type of a result": lambda x, n: xp.full((2,), 2 ** (n - 2)),
}


@pytest.mark.parametrize("name", PINNED)
def test_any_other_use_takes_a_capture_for_each_outcome(device, name):
    check(PINNED[name], with_numbers([1, 2, 1, 2]), captures=2)


def test_zeros_and_nan_are_told_apart(device):
    check(lambda x, a: x + math.copysign(1, a), with_numbers([0.0, -0.0, math.nan, math.nan]), captures=3)


def test_a_number_that_does_not_fit_raises_as_it_would(device):
    f, x = xp.jit(lambda x, n: (x + n, 1 / n)), xp.zeros(2, dtype=xp.int8)
    f(x, 1)
    with pytest.raises(OverflowError):
        f(x, 300)
    with pytest.raises(ZeroDivisionError):
        f(x, 0)


def write_rows(x, i):
    x[i] = x[i - 1] + 1
    x[i, 1:] += 2
    x[i - 1 : i + 1, i - 1] = 7


def write_through_a_view(x, i):
    row = x[i]
    row += 1
    row[i - 1 :][0] = 9
    x[i][0] = 5
    return row + 0


def see_later_writes(x, i):
    row, rows = x[i], x[i - 1 : i + 1]
    before = row + 0
    x[2] = 0
    rows[1, 0] = 3
    return before, row + 0, rows + 0


POSITIONS = {
    "reads": lambda x, i: (x[i] + 0, x[i, i - 1], x[None, ..., i - 1 : i] + 0, x[-i] + 0, xp.arange(6) <= i),
    "lax": lambda x, i: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i, 0), (2, 4)), (i + 1, 0)),
    "under grad": lambda x, i: xp.grad(lambda w: xp.sum(w * x[i]))(x[0]),
    "writes": write_rows,
    "through a view": write_through_a_view,
    "later writes": see_later_writes,
}


@pytest.mark.parametrize("name", POSITIONS)
def test_a_new_position_captures_nothing(device, name):
    check(POSITIONS[name], with_numbers([1, 2, 4]), captures=3 if name == "through a view" else 1)


def test_a_scalar_array_is_a_position(device):
    def f(x, i):
        row = x[i]
        row += 1
        x[0] = 2
        return row + 0

    check(f, [lambda i=i: (put(noise((6, 4), np.int8), xp.float32), xp.arange(6)[i]) for i in (1, 0, 5)])


def test_a_position_out_of_range_raises(device):
    f, x = xp.jit(lambda x, i: x[i] + 1), xp.zeros((3, 2))
    f(x, 0)
    with pytest.raises(IndexError, match="index 3"):
        f(x, 3)
    check(lambda x, i: x[i : i + 2] + 1, with_numbers([0, 4, 5, 6]), captures=3)


def test_static_arguments_come_as_they_are(device):
    def f(x, n, *, mode="add"):
        assert type(n) is int
        return x + n if mode == "add" else x - n

    x, g = xp.zeros(2), xp.jit(f, static_argnums=1, static_argnames="mode")
    assert [float(y[0]) for y in (g(x, 1), g(x, n=2), g(x, 2, mode="less"), g(x, 1))] == [1, 2, -2, 1]
    h, runs = counted(f, static_argnums=-1)
    assert [float(h(x, n)[0]) for n in (1, 2, 1)] == [1, 2, 1]
    assert_captures(runs, 2)
    for options, error in [({"static_argnums": 2}, ValueError), ({"static_argnames": "m"}, ValueError)]:
        with pytest.raises(error, match="jit: static"):
            xp.jit(f, **options)
    for options in ({"static_argnums": "n"}, {"static_argnames": 1}):
        with pytest.raises(TypeError, match="jit: "):
            xp.jit(f, **options)
