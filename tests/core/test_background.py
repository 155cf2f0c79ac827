"""The thread for work that no call waits for."""

import functools
import sys
import threading
import time

import pytest

from baracuda_array._core import background


def join_workers():
    for thread in threading.enumerate():
        if thread.name == background._NAME:
            thread.join(60)
    assert background._worker is None


def test_jobs_do_not_pile_up():
    go, done = threading.Event(), []
    background.submit("first", go.wait)
    for number in range(2000):
        background.submit(number, functools.partial(done.append, number))
    go.set()
    background.finish()
    assert 0 < len(done) <= 256


def test_a_job_that_exits_does_not_stop_the_others():
    done = []
    background.submit("exit", sys.exit)
    background.submit("next", functools.partial(done.append, 1))
    join_workers()
    assert done == [1]


def test_an_interrupt_as_the_thread_starts_leaves_one_worker(monkeypatch):
    start, done = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    def job():
        done.append(1)
        time.sleep(0.05)

    background.finish()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        background.submit("job", job)
    background.submit("job", job)
    join_workers()
    assert done == [1]
