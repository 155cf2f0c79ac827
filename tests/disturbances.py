"""Statements that are cut short at each possible point in turn, after which every array must still be right."""

import threading

import numpy as np

import baracuda_array as xp
from baracuda_array._runtime import launch

from .support import put

#: One statement for each way in which work is launched or memory is written. Both namespaces run them as `ns`.
STATEMENTS = {
    "read": "r = float(ns.sum(p * q))",
    "several launches": "r = ns.cumsum(p - ns.max(q)) + ns.sum(m, axis=0)[0]; evaluate(r, q)",
    "store": "evaluate(q)",
    "whole copy": "a[:] = m.reshape(-1)",
    "whole write": "a += q; evaluate(a)",
    "write of a recipe": "a += b",
    "partial write": "a[:5] = b[5:10] * 2",
    "overlapping write": "a[1:9] = a[:8]",
    "stencil write": "a[1:-1] = a[2:] + a[:-2]",
    "write of a named reader": "m[2] = w",
    "element write": "c[3] = 7.0",
    "write to a recipe": "p[:3] = -1",
    "masked write": "a[b > 120] = 0",
    "scatter": "a[index] = b[:4]",
    "accumulating scatter": "np.add.at(a, index, 5.0)",
    "selection": "r = a[b > 120]",
    "product": "m @= m",
    "factorisation": "r = ns.linalg.solve(ns.eye(8) * 2, m)",
    "transform": "r = ns.fft.rfft(q)",
    "export": "a.__dlpack__(max_version=(1, 0))",
    "upload": "b[:] = np.ones(64)",
    "stream": "with stream: a[:5] = 1",
}
_ARRAYS = ("a", "b", "c", "m", "p", "q", "v", "w")
_RECIPES = "p = a * 2 + c; q = p - b; v = a[::2]; w = m[2] * 2"
#: A recipe that had escaped the registry would see these writes.
_AFTERWARDS = "m[-1] = 5; b[:20] = 3; a[:20] = 4"


class State:
    """Stored arrays, recipes that read them, and a view."""

    def __init__(self, ns, stream=None):
        make = put if ns is xp else np.array
        line = np.arange(64.0)
        self.names = {"ns": ns, "np": np, "evaluate": xp.evaluate if ns is xp else lambda *arrays: None}
        self.names |= {"a": make(line), "b": make(line + 100), "c": make(-line), "m": make(line.reshape(8, 8))}
        self.names |= {"index": make([9, 2, 30, 4]), "stream": stream or threading.Lock()}
        self.run(_RECIPES)

    def run(self, statement):
        exec(statement, self.names)
        return self

    def outcome(self):
        self.run(_AFTERWARDS)
        return [np.array(self.names[name]).tolist() for name in _ARRAYS]

    def result(self):
        return np.array(self.names.get("r", 0))


def outcomes(statement):
    """What the arrays may hold: NumPy's without the statement, and with it."""
    return [State(np).outcome(), State(np).run(statement).outcome()]


def assert_repeatable(state, statement):
    """The statement has no effect but its result, and running it again gives the right one."""
    if statement.startswith("r ="):
        np.testing.assert_allclose(state.run(statement).result(), State(np).run(statement).result(), atol=1e-9)


def lock_is_free():
    return not launch.lock._is_owned()
