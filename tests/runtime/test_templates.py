"""A statement at a new size builds no schedule, and gives what one built for that size would."""

import array
import functools
import random

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._backends import devices
from baracuda_array._backends.cuda.backend import CudaBackend
from baracuda_array._core import symbols
from baracuda_array._runtime import templates
from tests.emulator.dry import DryDriver
from tests.support import assert_equal, noise, put

N = 60
STATEMENTS = {
    "map": "r = v[:k] * 2 + 1",
    "shifted": "v[k:] = ns.maximum(v[k:], v[:-k] + 1)",
    "block": "m[k:, k:] -= m[k:, k - 1, None] * m[k - 1, k:] % 3",
    "dot": "v[k] = (m[k, :k] @ v[:k]) % 5",
    "columns": "r = ns.sum(m[:k, 3:], axis=0)",
    "join": "r = ns.concat([v[k:], -v[:k]])",
    "strided": "r = v[:: 1 + k % 7] + k",
}


@pytest.mark.parametrize("name", STATEMENTS)
@pytest.mark.parametrize("interpret", [True, False])
def test_new_sizes_build_few_schedules(name, interpret, gpu):
    hosts = {"v": noise(N, xp.int8).astype(float), "m": noise((N, N), xp.int8).astype(float)}
    ours, theirs = {key: put(a) for key, a in hosts.items()} | {"ns": xp}, hosts | {"ns": np}
    before = xp.plans.cache_info().misses
    with xp.plans.prefer(interpret=interpret):
        for k in range(1, N):
            for names in (ours, theirs):
                exec(STATEMENTS[name], names | {"k": k}, names)
            if "r" in ours:
                assert_equal(ours["r"], theirs["r"])
    built = xp.plans.cache_info().misses - before
    for key in "vm":
        assert_equal(ours[key], theirs[key])
    assert built < N * 2 // 3


def test_a_thousand_sizes_take_a_handful_of_builds(emulated):
    x, before = put(np.arange(1100.0)), xp.plans.cache_info().misses
    for k in range(2, 1002):
        xp.evaluate(y := x[:k] * 3 - 2)
    assert_equal(y, np.arange(k) * 3.0 - 2)
    assert xp.plans.cache_info().misses - before < 20


def planner(a, b):
    width = 4 if a % 4 == 0 and b > 16 else 1
    lengths = sorted({a // width, b, 7})
    return [max(a - b, 0), -(-a // width) * lengths[-1], 1 << (b - 1).bit_length(), abs(3 - a), len("x" * (b // 50))]


def test_a_trace_agrees_with_its_code_wherever_its_guards_hold():
    chance, accepted = random.Random(0), 0
    for _ in range(200):
        sizes = [chance.randint(1, 99) for _ in range(2)]
        trace = symbols.Trace(sizes)
        results = symbols.stored_list(*planner(symbols.Symbol(trace, 0), symbols.Symbol(trace, 1)))
        assert results == planner(*sizes)
        template = templates.Template(trace, None, (), [])
        for _ in range(30):
            others = [chance.randint(1, 99) for _ in range(2)]
            template.registers[:2] = array.array("q", others)
            if template.accepts(()):
                template.resize()
                accepted += 1
                assert results == planner(*others)
    assert accepted > 300


def test_a_size_cannot_be_used_after_its_trace():
    trace = symbols.Trace([5])
    size, trace.closed = symbols.Symbol(trace, 0), True
    with pytest.raises(RuntimeError, match="traced size"):
        range(size)


EXPRESSIONS = [
    "a + b.T", "a.T.copy() * 2", "xp.sum(a * b.T, axis=0)", "a - xp.mean(a, axis=1, keepdims=True)", "xp.argmax(a)",
    "xp.var(a[::2, 1:], axis=0)", "xp.roll(a, 3, axis=1) + a[::-1]", "xp.stack([a, a * 2], axis=-1)", "xp.pad(a, 2)",
    "xp.reshape(a.T + 1, (-1,))", "a @ b[:, 0], b[0] @ a", "xp.tril(a) + arange(a.shape[1])",
    "xp.max(a[..., None] * b[0, :3], axis=-1)",
    "a[arange(3)] * 2", "xp.astype(a, xp.int8)[:, 1:] + 1", "xp.sum(a[a > 0])", "xp.repeat(a, 2, axis=0) + 1",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_every_planner_can_be_traced_at_a_gpus_sizes(expression, monkeypatch):
    """A planner that keeps a symbol, in a cache or in its runner, raises."""
    backend, chance = CudaBackend(DryDriver()), random.Random(0)
    monkeypatch.setitem(devices.opened, backend.name, backend)
    before = xp.plans.cache_info()
    for _ in range(40):
        rows, columns = (chance.choice([3, 5, 40, 700, 9000]) + chance.randint(0, 2) for _ in range(2))
        a, b = (xp.empty(shape, device=backend.name) for shape in ((rows, columns), (columns, rows)))
        results = eval(expression, {"xp": xp, "a": a, "b": b, "arange": functools.partial(xp.arange, device=a.device)})
        xp.evaluate(*(results if isinstance(results, tuple) else (results,)))
    xp.synchronize()
    assert sum(xp.plans.cache_info()[:2]) >= sum(before[:2]) + 40
