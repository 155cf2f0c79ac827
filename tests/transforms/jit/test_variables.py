"""What a function under `jit` closes over and assigns, and what it may not do."""

import concurrent.futures
import dataclasses
import functools
import inspect
import random
import types

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax

from ...support import assert_equal
from .replays import assert_captures, assert_same, check, counted

SCALE = 1.0


def test_a_weight_is_never_stale(device):
    w, params = xp.ones(4), {"b": xp.zeros(4)}
    f, runs = counted(lambda x: x * w + params["b"])
    x = xp.ones(4)
    assert_equal(f(x), np.full(4, 1.0))
    w += 1
    assert_equal(f(x), np.full(4, 2.0))
    w[1:] = 3
    assert_equal(f(x), np.array([2.0, 3, 3, 3]))
    old, w, params["b"] = w, xp.ones(4) * 5, xp.ones(4)
    assert_equal(f(x), np.full(4, 6.0))
    params = {"b": old}
    assert_equal(f(x), np.array([7.0, 8, 8, 8]))
    assert_captures(runs, 1)


def test_an_array_that_no_name_leads_to(device):
    table = functools.cache(lambda: xp.zeros(4))
    table()
    f, runs = counted(lambda x: table().__iadd__(x) + 0)
    assert [float(f(xp.ones(4))[0]) for _ in range(3)] == [1, 2, 3]
    assert_captures(runs, 1)
    table.cache_clear()
    assert [float(f(xp.ones(4))[0]) for _ in range(3)] == [1, 2, 3]


class Model:
    gain = 1.0

    def __init__(self):
        self.w, self.training, self.history, self.inner = xp.ones(4), True, [], types.SimpleNamespace(shift=0)

    @property
    def shifted(self):
        return self.w + self.inner.shift

    def __call__(self, x):
        return x * self.shifted * self.gain * SCALE if self.training else x

    @xp.jit
    def step(self, x):
        self.w = self.w + x
        return self.w * 2


def test_no_number_or_switch_is_frozen(device, monkeypatch):
    model, host, x = Model(), np.zeros(4), xp.ones(4)
    f, runs = counted(lambda x: model(x) + xp.asarray(host * 2))
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "SCALE", 2.0),
        lambda: monkeypatch.setattr(Model, "gain", 3.0),
        lambda: setattr(model.inner, "shift", 1),
        lambda: host.fill(1),
        lambda: setattr(model, "training", False),
    ]
    for change in changes:
        change()
        for _ in range(2):
            model.history.append(0.5)
            assert_same(f(x), model(x) + host * 2)
    assert_captures(runs, len(changes))


def test_assignments_happen_at_each_call(device):
    models, total = [Model(), Model()], xp.zeros(4)

    @xp.jit
    def add(x):
        nonlocal total
        total = total + x

    for step in range(1, 4):
        for model in models:
            assert_equal(model.step(xp.ones(4)), np.full(4, 2.0 + 2 * step))
            assert_equal(model.w, np.full(4, 1.0 + step))
        add(xp.ones(4))
        assert_equal(total, np.full(4, float(step)))


@dataclasses.dataclass
class State:
    w: xp.Array
    steps: int


def test_containers_among_the_arguments_are_changed(device):
    def f(state, table, rate):
        state.steps += 1
        state.w = state.w - rate * state.steps
        table["new"] = [table.pop("old"), state.w]
        return state

    check(f, [lambda n=n: (State(xp.ones(4), n), {"old": n}, n / 2) for n in range(3)])
    state = State(xp.ones(4), 0)
    g = xp.jit(f)
    assert all(g(state, {"old": 0}, 1.0) is state for _ in range(3))
    assert (type(state.steps), state.steps, float(state.w[0])) == (int, 3, -5)


def test_state_that_is_made_by_the_first_call(device):
    state = {}

    def f(x):
        if "sum" not in state:
            state["sum"], state["rng"] = xp.zeros(4), xp.random.default_rng(0)
        state["sum"] += x + state["rng"].random(4)
        return state["sum"] + 0

    jitted, runs = counted(f)
    got = [jitted(xp.ones(4)) for _ in range(4)]
    state.clear()
    assert_same(got, [f(xp.ones(4)) for _ in range(4)])
    assert_captures(runs, 2)


def test_a_tally_counts_the_captures(gpu):
    count, table = 0, {"calls": 0}

    @xp.jit
    def f(x):
        nonlocal count
        count += 1
        table["calls"] += 1
        return x + 1

    assert [float(f(xp.ones(()))) for _ in range(3)] == [2] * 3
    assert count == table["calls"] == 1


def test_a_list_that_grows_in_each_call_is_refused(device):
    keys = []
    f = xp.jit(lambda x: keys.append(x + 1) or sum(keys))
    assert float(f(xp.ones(()))) == 2
    with pytest.raises(TypeError, match=r"jit: <lambda> at .*test_variables.py:\d+ adds to a list at each call"):
        f(xp.ones(()))


REFUSED = {
    "float": lambda x: float(x[0]),
    "branch": lambda x: x if x[0] > 0 else -x,
    "NumPy": lambda x: np.asarray(x),
    "print": lambda x: str(x),
    "shape": lambda x: x[x > 0].shape,
    "nonzero": lambda x: xp.nonzero(x),
    "cond": lambda x: lax.cond(x[0] > 0, xp.sin, xp.cos, x),
    "export": lambda x: x.__dlpack__(),
    "seed": lambda x: xp.random.seed(0),
    "no seed": lambda x: xp.random.default_rng(),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_captured_names_its_line(device, name):
    f, line = xp.jit(REFUSED[name]), inspect.getsourcelines(REFUSED[name])[1]
    for _ in range(2):
        with pytest.raises(TypeError, match=rf"jit: .*test_variables.py:{line} .* cannot be captured"):
            f(xp.ones(4))


def test_effects_that_no_replay_would_have_are_refused(device):
    history, items, rng = [], iter([1, 2]), np.random.default_rng(0)
    for f, words in [
        (lambda x: history.append(x + 1), "appends an array"),
        (lambda x: x + next(items), "iterator"),
        (lambda x: x + rng.random(), "random numbers on the host"),
        (lambda x: x + np.random.rand(), "random numbers on the host"),
        (lambda x: x + random.random(), "random numbers on the host"),
        (lambda x: Model(), "returns a new Model"),
    ]:
        with pytest.raises(TypeError, match=words):
            xp.jit(f)(xp.ones(4))


def test_other_streams_and_devices_are_refused(gpu):
    def f(x):
        with xp.Stream():
            return x + 1

    with pytest.raises(TypeError, match="enters a stream"):
        xp.jit(f)(xp.ones(4))
    with pytest.raises(TypeError, match="works on cpu"):
        xp.jit(lambda x: xp.ones(4, device="cpu"))(xp.ones(4))


def test_work_of_another_thread_is_not_replayed(device):
    def f(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: x + 1).result() + 1

    check(f, [lambda n=n: (xp.full(4, n),) for n in range(3)], captures=3)


def test_a_failed_call_keeps_its_writes_and_leaves_no_capture(device):
    def f(x, fails):
        x += 1
        if fails:
            raise KeyError

    g, x = xp.jit(f), xp.zeros(4)
    for _ in range(2):
        with pytest.raises(KeyError):
            g(x, True)
        g(x, False)
    assert_equal(x, np.full(4, 4.0))
