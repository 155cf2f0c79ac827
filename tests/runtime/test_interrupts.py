"""Ctrl-C can arrive when a function starts, and when a call returns. These tests send it at each such point."""

import contextvars
import os
import signal
import sys
import threading

import numpy as np
import pytest

import baracuda_array as xp
from baracuda_array._runtime import launch, writes
from tests import peers
from tests.disturbances import STATEMENTS, State, assert_repeatable, lock_is_free, outcomes
from tests.support import assert_equal, put

PACKAGE = os.path.dirname(xp.__file__)
#: The functions that change what an array holds. A sample takes all their points.
DELICATE = {launch._replay.__name__, writes._hold.__name__}
#: Python itself drops an interrupt that arrives in a destructor or in a generator that is being closed.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def is_ours(frame):
    return frame is not None and frame.f_code.co_filename.startswith(PACKAGE)


def is_launch(frame, event):
    """The emulator's launch stands for a call of C, after which compiled code goes on with no check for signals."""
    return event == "return" and frame.f_code.co_name == "launch_packed"


class Interrupter:
    """Counts the points, and raises at the chosen one."""

    def __init__(self, chosen=0):
        self.chosen, self.points, self.delicate = chosen, 0, []

    def __call__(self, frame, event, argument):
        caller = frame if event == "c_return" else frame.f_back
        if is_launch(frame, event) and xp._compiled.interpreted is None:
            return
        if (event in ("call", "return", "c_return") and is_ours(caller)) or (event == "call" and is_ours(frame)):
            self.points += 1
            if caller.f_code.co_name in DELICATE:
                self.delicate.append(self.points)
            if self.points == self.chosen:
                raise KeyboardInterrupt

    def run(self, state, statement):
        """The interrupt with its traceback, which keeps every frame alive as an interactive shell does."""
        sys.setprofile(self)
        try:
            # An interrupt can keep any `with` block from closing, and that must not reach the other tests.
            contextvars.copy_context().run(state.run, statement)
        except KeyboardInterrupt as interrupt:
            return interrupt
        finally:
            sys.setprofile(None)


def interrupt_everywhere(statement, most, prepare=lambda: None, delicate=False):
    allowed, stream, seen = outcomes(statement), xp.Stream(), set()

    def trial(interrupter):
        state = State(xp, stream)
        prepare()
        kept = interrupter.run(state, statement)
        assert lock_is_free(), interrupter.chosen
        assert_repeatable(state, statement)
        assert state.outcome() in allowed, interrupter.chosen
        seen.add(kept is not None)
        return interrupter

    for _ in range(1 + delicate):
        trial(Interrupter())
    counted = trial(Interrupter())
    for chosen in {*range(counted.points, 0, -max(1, counted.points // most)), *counted.delicate * delicate}:
        trial(Interrupter(chosen))
    assert seen == {False, counted.points > 0}  # Compiled code has no point of its own.


@pytest.mark.parametrize("name", STATEMENTS)
def test_during_a_launch_or_a_wait(name, device, request):
    """BARACUDA_TEST_INTERRUPTS=100000 tries every point, and not a sample."""
    closely = "write" in name and request.node.callspec.params["device"] == "emulated"
    interrupt_everywhere(STATEMENTS[name], int(os.environ.get("BARACUDA_TEST_INTERRUPTS", 100 if closely else 12)))


@pytest.mark.parametrize("name", ["add", "set"])
def test_a_postponed_write_happens_once(name, device):
    def trial(interrupter):
        state = State(xp)
        state.names["y"] = getattr(put(np.zeros(8192)).at[state.names["index"]], name)(1.0)
        interrupter.run(state, "evaluate(y)")
        assert np.asarray(state.names["y"]).sum() == 4, interrupter.chosen
        return interrupter.points

    trial(Interrupter())
    points = trial(Interrupter())
    for chosen in range(points, 0, -max(1, points // 150)):
        trial(Interrupter(chosen))


@pytest.mark.parametrize("name", ["store", "whole copy", "partial write", "stencil write"])
def test_while_an_array_gets_its_new_value(name, gpu, compiled):
    interrupt_everywhere(STATEMENTS[name], 1, delicate=True)


@pytest.mark.parametrize("name", ["several launches", "partial write", "scatter"])
def test_while_planning_and_loading(name, gpu):
    interrupt_everywhere(STATEMENTS[name], 12, xp.plans.clear)


@pytest.mark.parametrize("name", ["read", "partial write"])
def test_during_a_compile(name, gpu, cold, monkeypatch):
    state, statement = State(xp), STATEMENTS[name]

    def interrupted(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gpu._backend.driver.compiler, "compile", interrupted)
        state.run(statement)
    assert_repeatable(state, statement)
    assert state.outcome() == outcomes(statement)[0]


def test_an_interrupted_wait_keeps_the_error_of_a_bad_index(gpu, monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    xp.arange(3)[put([7])]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gpu._backend.driver, "download", interrupted)
        xp.synchronize()
    with pytest.raises(IndexError, match="index 7"):
        xp.synchronize()
    assert_equal(xp.arange(3)[put([1])], [1])


def test_a_real_signal_during_a_wait(real_gpu):
    x = put(np.arange(1000.0))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        while True:
            peers.delay_ours()
            x[:500] += 1
            float(x[0])
    writes = float(x[0])
    assert_equal(x, np.arange(1000.0) + writes * (np.arange(1000) < 500))
