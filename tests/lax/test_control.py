"""The branches and loops of `lax`, against JAX."""

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax
from tests.against_jax import compare, not_emulated, on_cpu, strided
from tests.gradients import check_gradients
from tests.support import assert_equal, noise, put


def test_branches(device):
    def function(lax, x, n):
        branches = (lambda t: {"y": t[0] * t[1], "n": 1}, lambda t: {"n": 2, "y": t[0]}, lambda t: {"y": -t[1], "n": 3})
        chosen = [lax.cond(pred, *branches[:2], (x, x + 1)) for pred in (n > 0, False, x[0])]
        return chosen, [lax.switch(index, branches, operand=(x, x)) for index in (n, -4, n + 7)]

    compare(function, noise(3), np.array(1), ulps=16, gradients=True)


@not_emulated
@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse, device):
    def function(lax, h, xs, w):
        def step(carry, x):
            h = lax.tanh(carry["h"] * w + x[0])
            return {"total": carry["total"] + h[0], "h": h}, (h * x[1], None, carry["total"])

        return lax.scan(step, {"h": h, "total": 0.0}, (xs, xs[:, 0]), reverse=reverse, unroll=2)

    compare(function, noise(3), noise((10, 3), seed=1), noise(3, seed=2), ulps=64, gradients=True, place=strided)


@on_cpu
def test_scans_without_arrays_or_steps(device):
    def function(lax, x):
        counted = lax.scan(lambda c, _: (c * 2, c), x[0], length=3)
        empty = lax.scan(lambda c, row: (c + row[0], [row * c, row > 0]), 1.0, x[:0])
        return counted, empty, lax.map(lambda row: {"a": row[::-1], "b": 1}, x), lax.map(lax.sin, x, batch_size=2)

    compare(function, noise((4, 2)), ulps=16, gradients=True)


@on_cpu
def test_python_booleans_can_be_inverted(device):
    def function(lax, x):
        doubled = lax.while_loop(lambda c: ~c[0], lambda c: (c[1] > 9, c[1] * 2), (False, x))
        return doubled, lax.scan(lambda c, _: (~c, c), True, length=3), lax.cond(x > 0, lambda b: ~b, lambda b: b, True)

    compare(function, np.array(1.5))


def test_loops(device):
    def function(lax, x):
        return [lax.fori_loop(1, upper, lambda i, c: (c[0] * x[i], c[1] + i), (x, 0)) for upper in (4, 0)]

    compare(function, noise(4), ulps=16, gradients=True)

    def collatz(lax, n):
        def step(state):
            return lax.select(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0)), lax.fori_loop(n - 2, n, lambda i, c: c + i, n)

    compare(collatz, np.array(6, xp.int32))


@on_cpu
def test_a_while_loop_has_derivatives(device):
    check_gradients(lambda x: lax.while_loop(lambda y: xp.sum(y) < 20, lambda y: y * x + 1, x), np.array([1.1, 1.3]))


@not_emulated
def test_augmented_assignments_in_a_body_reach_nothing_else(device):
    def function(lax, x, xs):
        def step(carry, row):
            a, b, c = carry
            a += row
            c += b
            row *= 2
            return (a, a, x), (a, row, c)

        def add(a, b):
            a += b
            return a

        def bump(state):
            state["x"] += 1
            return state

        scanned = lax.scan(step, (x, x, x), xs), lax.associative_scan(add, xs), lax.reduce(xs, 0, add, (0,))
        return scanned, lax.cond(True, add, add, x, x), lax.fori_loop(0, 2, lambda _, s: bump(s), {"x": x}), x, xs

    compare(function, noise(2, xp.int64), noise((4, 2), xp.int64, 1))


def test_long_loops_neither_wait_nor_compile_for_each_step(gpu):
    xs = put(np.ones((300, 2), xp.float32))
    with xp.profile() as profile:
        total, ys = lax.scan(lambda c, x: (c + x, c), xs[0], xs)
        _, last = lax.while_loop(lambda s: s[0] < 300, lambda s: (s[0] + 1, s[1] + 1), (0, total))
        xp.evaluate(ys, last)
    assert not profile.host_copies
    assert len(profile.compiles) < 12
    assert_equal(ys[:, 1], np.arange(1, 301, dtype=xp.float32))
    assert_equal(last, [601, 601])


@on_cpu
@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (TypeError, "cond: pred must be a scalar", lambda x: lax.cond(x > 0, abs, abs, x)),
        (TypeError, "cond: false_fun", lambda x: lax.cond(True, abs, x, x)),
        (TypeError, "cond: give the operands", lambda x: lax.cond(True, abs, abs, x, operand=x)),
        (TypeError, "switch: index", lambda x: lax.switch(0.5, [abs], x)),
        (ValueError, "switch: branches", lambda x: lax.switch(0, [], x)),
        (TypeError, "while_loop: the result of cond_fun", lambda x: lax.while_loop(xp.sum, abs, x)),
        (TypeError, "fori_loop: the carry must keep", lambda x: lax.fori_loop(0, 2, lambda i, c: c[1:], x)),
        (TypeError, "fori_loop: the carry must keep", lambda x: lax.fori_loop(0, 2, lambda i, c: c > 0, x)),
        (TypeError, "fori_loop: the carry must be nested", lambda x: lax.fori_loop(0, 2, lambda i, c: None, x)),
        (TypeError, "fori_loop: a carry that starts", lambda x: lax.fori_loop(0, 2, lambda i, c: c + x, 0.0)),
        (TypeError, "fori_loop: upper", lambda x: lax.fori_loop(0, 2.0, lambda i, c: c, x)),
        (ValueError, "scan: the arrays", lambda x: lax.scan(lambda c, y: (c, y), 0, x, length=2)),
        (ValueError, "scan: the arrays", lambda x: lax.scan(lambda c, y: (c, y), 0)),
        (TypeError, "scan: f must return", lambda x: lax.scan(lambda c, y: y, 0, x)),
        (ValueError, "scan: unroll", lambda x: lax.scan(lambda c, y: (c, y), 0, x, unroll=-1)),
        (ValueError, "map: the arrays", lambda x: lax.map(abs, x[0])),
    ],
)
def test_bad_arguments(error, message, function, device):
    with pytest.raises(error, match=f"^{message}"):
        function(xp.ones(3))
