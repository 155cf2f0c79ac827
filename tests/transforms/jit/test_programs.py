"""Whole programs as people write them, which must give what they give without `jit`, and replay."""

import collections
import contextvars
import copy
import dataclasses
import functools
import gc
import itertools
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array import lax, nn
from baracuda_array._runtime.player import Player

from ...programs.running import deferring
from .replays import assert_captures, assert_same, counted

CALLS = 6
#: Each takes `jit`, or something that does nothing, and gives the result of call n. It has its most captures.
PROGRAMS = {}


def program(captures=1):
    return lambda f: PROGRAMS.setdefault(f.__name__, (f, captures))


@pytest.fixture(params=["cpu", "deferring"])
def quick(request, use_device):
    """The CPU, and a device that replays with no kernels to compile."""
    if request.param == "cpu":
        yield use_device("cpu")
    else:
        with deferring():
            yield


@pytest.fixture
def replaying():
    with deferring():
        yield


def ones(n=0):
    return xp.arange(4.0) + n


class Adam:
    def __init__(self, params):
        self.params, self.t, self.rate = params, 0, 0.1
        self.m, self.v = ([xp.zeros_like(p) for p in params] for _ in range(2))

    def update(self, gradients):
        self.t += 1
        for p, g, m, v in zip(self.params, gradients, self.m, self.v, strict=True):
            m += 0.1 * (g - m)
            v += 0.01 * (g * g - v)
            p -= self.rate * (m / (1 - 0.9**self.t)) / (xp.sqrt(v / (1 - 0.99**self.t)) + 1e-8)


@program(2)
def an_optimiser_counts_its_steps(jit):
    adam = Adam([ones(), ones(1)])
    step = jit(lambda x: adam.update(xp.grad(lambda p: xp.sum((p[0] * x + p[1]) ** 2))(adam.params)))

    def call(n):
        adam.rate *= 0.9
        return step(ones(n)), adam.t, adam.rate, adam.params[0] + 0

    return call


@program(2)
def a_cache_keeps_its_position(jit):
    cache = types.SimpleNamespace(keys=xp.zeros((CALLS, 4)), position=0)

    def decode(x):
        cache.keys[cache.position] = x
        cache.position += 1
        return xp.where(xp.arange(CALLS) < cache.position, cache.keys @ x, -1)

    step = jit(decode)
    return lambda n: (step(ones(n)), cache.position)


@program(2)
def a_tally_has_an_outer_index(jit):
    counts, index = xp.zeros(CALLS), 0

    def count():
        counts[index] += 1

    step = jit(count)

    def call(n):
        nonlocal index
        index = n
        return step(), counts + 0

    return call


@dataclasses.dataclass
class State:
    w: xp.Array
    steps: int = 0
    heads: int = dataclasses.field(default=2, metadata={"static": True})


@program()
def a_dataclass_counts_and_never_reads(jit):
    def update(state):
        state.steps += 1
        state.w = state.w + 1

    step, state = jit(update), State(ones())
    return lambda n: (step(state), state.steps, state.w)


@program(2)
def a_static_field_is_returned(jit):
    step = jit(lambda state: dataclasses.replace(state, w=state.w + 1))
    return lambda n: (new := step(State(ones(), n, n % 2)), new.heads)


class Tagged:
    def __init__(self, x, tag):
        self.x, self.tag = x, tag


xp.tree.register(Tagged, lambda item: ([item.x], item.tag), lambda tag, parts: Tagged(*parts, tag))


@program(2)
def a_number_is_returned_in_no_leaf(jit):
    step = jit(lambda x, n, m: (Tagged(x + 1, n), slice(m)))
    return lambda n: (int((both := step(ones(), n % 2, 1))[0].tag), int(both[1].stop))


@program()
def each_call_has_a_new_generator_and_lambda(jit):
    step = jit(lambda rng, f, x: f(x) * (rng.random(4) < 0.5) + rng.normal(size=4))

    def call(n):
        y = ones(n)
        return step(xp.random.default_rng(n), lambda x: x + y, ones())

    return call


class Noise(xp.random.Generator):
    pass


@program(2)
def two_generators_are_one_or_not(jit):
    step, rngs = jit(lambda a, b: a.random(4) - b.random(4)), [Noise(0), Noise(1)]
    return lambda n: step(rngs[n % 2], rngs[n // 2 % 2])


@program(2)
def state_is_found_by_identity(jit):
    weights = [ones(), ones()]
    momenta = {id(w): xp.zeros(4) for w in weights}
    step = jit(lambda w, g: momenta[id(w)].__iadd__(g) + 0)
    return lambda n: step(weights[n % 2], ones(n))


@program(2)
def objects_are_keys(jit):
    layers = [Tagged(ones(), 0), Tagged(ones(), 0)]
    scales, frozen = {layers[0]: ones(1), layers[1]: ones(2)}, {layers[0]}
    step = jit(lambda layer: scales[layer] + sum(other.x for other in frozen))

    def call(n):
        layers[0].x = ones(n)
        return step(layers[n % 2])

    return call


class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.w)


@program()
def weights_are_replaced_in_any_container(jit):
    table, kept = {}, []
    mappings = [collections.UserDict(), collections.ChainMap(table), types.MappingProxyType(table)]
    holders = [dataclasses.make_dataclass("Made", ["w"])(None), threading.local(), Wrapped(), lambda: None]
    step = jit(lambda: [item["w"] + 1 for item in mappings] + [item.w + 1 for item in holders])

    def call(n):
        kept.append(w := ones(n))
        table["w"] = mappings[0]["w"] = w
        for item in holders:
            item.w = w
        return step()

    return call


class Settings:
    gain = shift = 0.0


class Scaler:
    def __init__(self):
        self.factor = Settings.gain


@program(2)
def a_constructor_reads_a_setting(jit):
    step = jit(lambda x: x * Scaler().factor)
    return lambda n: (setattr(Settings, "gain", n / 2), step(ones()))


@program(2)
def getattr_reads_a_class(jit):
    step = jit(lambda x, name: x + getattr(Settings, name))
    return lambda n: (setattr(Settings, "shift", n / 2), step(ones(), "shift"))


@program(2)
def a_function_imports_a_setting(jit):
    def f(x):
        from tests.transforms.jit.test_programs import LEVEL

        return x + LEVEL

    step = jit(f)
    return lambda n: (setattr(sys.modules[__name__], "LEVEL", n), step(ones()))


@program(CALLS)
def tables_are_made_on_first_use(jit):
    memo, table = {}, functools.cache(lambda n: xp.arange(n) * 2)
    step = jit(lambda x: memo.setdefault(len(x), x + 1) + table(len(x)))
    return lambda n: step(xp.ones(n % 3 + 1))


@program(3)
def each_layer_makes_its_state(jit):
    def f(layer, x):
        layer.x = layer.x or Tagged(xp.zeros(4), 0)
        layer.x.x += x
        return layer.x.x + 0

    step, layers = jit(f), [Tagged(None, 0), Tagged(None, 0)]
    return lambda n: step(layers[n % 2], ones(n))


@program()
def a_new_list_is_filled(jit):
    step = jit(lambda out, x: out.append(x + 1) or out)
    return lambda n: step([], ones(n))


@program()
def batch_norm_runs_inside_loops(jit):
    mean, variance = xp.zeros(4), xp.ones(4)

    def f(x):
        y = nn.batch_norm(x, mean, variance, training=True)
        total, rows = lax.scan(lambda total, i: (total + y[i], total), xp.zeros(4), xp.arange(3))
        return lax.fori_loop(0, 3, lambda i, z: z.at[i].add(total), rows)

    step = jit(f)
    return lambda n: (step(xp.reshape(xp.arange(12.0) ** (1 + n / 4), (3, 4))), mean + 0, variance + 0)


@program()
def a_seed_is_an_argument(jit):
    def f(seed):
        rng = xp.random.default_rng([7, seed])
        return rng.random(4), rng.normal(size=4), xp.random.default_rng(seed).random(4)

    return jit(f)


@program(3)
def a_seed_has_children(jit):
    step = jit(lambda seed: xp.random.default_rng(seed).spawn(1)[0].random(4))
    return lambda n: step(n % 3)


@program()
def views_at_a_position_are_returned(jit):
    def f(x, i, j):
        inner = x * 2
        parts = x[i], x[:, i : i + 2].mT[1:, ::-1], x[i][j : j + 1], xp.reshape(x[:, :, j], (2, -1))
        return *parts, xp.reshape(x[:, j : j + 2], (-1,)), inner, inner[i], (x + 1)[i]

    step, whole = jit(f), xp.reshape(xp.arange(320.0), (4, 4, 5, 4))

    def call(n):
        views = step(whole[n % 4], n % 3, n % 2)
        for power, view in enumerate(views):
            view += 10**power
        return whole + 0, [view + 0 for view in views]

    return call


@program()
def one_container_has_two_names(jit):
    model = types.SimpleNamespace(params={"w": [ones()]})

    def f(x):
        model.params = {"w": [model.params["w"][0] + x]}
        return model.params, model.params["w"]

    step = jit(f)

    def call(n):
        params, weights = step(ones(n))
        return params is model.params, weights is params["w"], weights[0]

    return call


@program(2)
def an_argument_is_closed_over_too(jit):
    state = {"w": ones(), "t": 0}

    def f(given):
        state["w"], state["t"] = state["w"] + 1, state["t"] + 1
        return given["w"] * given["t"]

    step = jit(f)
    return lambda n: step(state)


@program(2)
def items_change_places(jit):
    table = collections.OrderedDict(a=ones(), b=ones(1))
    step = jit(lambda: (table.move_to_end(next(iter(table))), [x + 1 for x in table.values()]))
    return lambda n: step()


@program()
def weights_are_reached_indirectly(jit):
    table, layer, variable, kept = {}, Tagged(None, 0), contextvars.ContextVar("w"), []
    other = {}
    get, values, reference = table.get, other.values(), weakref.ref(layer)
    step = jit(lambda: [w + 1 for w in (get("w"), *values, reference().x, variable.get())])

    def call(n):
        kept.append(w := ones(n))
        table["w"] = other["w"] = layer.x = w
        variable.set(w)
        return step()

    return call


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_its_results_and_replays(quick, name):
    (make, most), runs = PROGRAMS[name], []

    def jit(f):
        jitted, found = counted(f)
        runs.append(found)
        return jitted

    got, wanted = (list(map(make(wrap), range(CALLS))) for wrap in (jit, lambda f: f))
    assert_same(got, wanted, exact=False)
    assert_captures(runs[0], min(len(runs[0]), most))


def test_a_write_to_a_numpy_array_is_not_lost(replaying):
    host = np.ones(2)
    f = xp.jit(lambda: host.fill(0))
    f()
    assert not host.any()
    host[:] = 1
    with pytest.raises(TypeError, match="changes a NumPy array"):
        f()


def test_a_row_that_only_the_device_can_find_takes_no_write(replaying):
    f, x = xp.jit(lambda x, i: x[i]), xp.eye(3)
    for i in range(3):
        row = f(x, xp.arange(3)[i])
        assert_same(row, x[i])
        with pytest.raises(ValueError, match="read-only"):
            row += 1


def test_hidden_state_is_refused(quick):
    rng, items = xp.random.default_rng(0), itertools.count()
    with pytest.raises(TypeError, match="copies a generator"):
        xp.jit(lambda: copy.deepcopy(rng).random(4))()
    with pytest.raises(TypeError, match="iterator"):
        xp.jit(lambda x: x + sum(itertools.islice(items, 2)))(ones())


def test_a_failed_capture_leaves_plain_numbers(replaying):
    state = {"t": 0}

    @xp.jit
    def f(x):
        state["t"] = state["t"] + 1
        return x * {1: 1}[state["t"]]

    f(ones())
    with pytest.raises(KeyError):
        f(ones())
    assert (type(state["t"]), state["t"]) == (int, 2)


def test_a_replay_that_has_no_room_is_a_plain_call(replaying, monkeypatch):
    def reserve(self):
        raise MemoryError

    f, x = xp.jit(lambda x: x.__iadd__(1) * 2), ones()
    f(x)
    monkeypatch.setattr(Player, "reserve", reserve)
    assert_same(f(x), ones(2) * 2)


def test_an_interrupted_build_is_made_again(replaying, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    f, x, y = xp.jit(lambda x: x + 1), ones(), ones()
    monkeypatch.setattr("baracuda_array._runtime.player.REVIEW", 1)
    f(x), f(y)
    with monkeypatch.context() as patch:
        patch.setattr(Player, "_place", interrupt)
        with pytest.raises(KeyboardInterrupt):
            [f(y) for _ in range(10)]
    x += 5
    assert_same(f(x), ones(6))


def test_no_call_keeps_an_array_alive(quick):
    f = xp.jit(lambda layer, x, i, rng: (layer.x.__iadd__(x[i]) + rng.random(4), x[i]))
    gc.disable()
    try:
        for n in range(3):
            layer, x = Tagged(ones(), 0), xp.ones((3, 4))
            arrays = [layer.x, x, *f(layer, x, n, xp.random.default_rng(n))]
            references = [weakref.ref(array._storage) for array in arrays]
            del layer, x, arrays
            assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()
