"""Starting, forking and exiting, each in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

OPENING = """
import multiprocessing, os, threading, warnings
import numpy as np
import baracuda_array as xp
warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.

def open_device():
    if os.environ["BARACUDA_DEVICE"] == "cuda:99":
        from tests import emulator
        emulator.device()

def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0
"""


def run(script):
    """What the script prints. It must succeed, and write nothing to stderr."""
    command = [sys.executable, "-c", OPENING + textwrap.dedent(script)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_fork_after_import(device):
    script = """
    def work():
        open_device()
        print(int(xp.sum(xp.arange(5) * 2)), xp.Device(), flush=True)
    in_child(work)
    """
    assert run(script) == ["20", str(device)]


@pytest.mark.parametrize("neighbour", ["os", "torch"])
def test_threads_that_are_first_to_need_the_vendors_libraries(real_gpu, neighbour):
    pytest.importorskip(neighbour)
    script = f"""
    import {neighbour}
    from concurrent.futures import ThreadPoolExecutor
    from tests.sanitizer import loading, worker
    if worker.LOG_VARIABLE in os.environ:
        loading.install()
    uses, barrier = [lambda x: x @ x, xp.fft.fft, xp.linalg.inv], threading.Barrier(8)
    def work(k):
        with xp.Stream():
            x = xp.asarray(np.eye(48) * 2)
            barrier.wait()
            return sum(complex(uses[(k + turn) % 3](x)[0, 0]) for turn in range(3))
    print(*ThreadPoolExecutor(8).map(work, range(8)))
    """
    assert run(script) == ["(6.5+0j)"] * 8


def test_fork_after_using_the_gpu(real_gpu):
    script = """
    x = xp.arange(5.0)
    float(xp.sum(x[None] @ x))
    def work():
        for use in (x.tolist, lambda: float(xp.sum(x[None] @ x)), lambda: np.asarray(xp.asarray([1, 2]))):
            try:
                use()
            except RuntimeError as error:
                print("spawn" in str(error), flush=True)
    in_child(work)
    print(int(xp.sum(x + 1)))
    """
    assert run(script) == ["True", "True", "True", "15"]


def test_fork_while_another_thread_launches(monkeypatch):
    monkeypatch.setenv("BARACUDA_DEVICE", "cpu")
    script = """
    import signal, time
    from baracuda_array._runtime.launch import lock
    holding = threading.Event()
    def launch_slowly():
        with lock:
            holding.set()
            time.sleep(0.2)
    threading.Thread(target=launch_slowly).start()
    holding.wait()
    in_child(lambda: (signal.alarm(60), print(int(xp.sum(xp.arange(5))), flush=True)))
    """
    assert run(script) == ["10"]


def test_exit_with_work_pending(device):
    script = """
    import atexit
    atexit.register(lambda: print(int(xp.sum(recipe))))
    open_device()
    x = xp.asarray(np.ones(1 << 22))
    recipe = x[:100] * 2
    with xp.Stream():
        launched = x[:1000] + 1
    capsule = launched.__dlpack__(max_version=(1, 0))
    cycle = [xp.from_dlpack(np.ones(3)), x[:9] * 3, xp.arange(3)[xp.asarray([7]) % 3]]
    cycle.append(cycle)
    with xp.profile() as profile:
        for _ in range(6):  # Far enough for a compile to start in the background.
            xp.evaluate(xp.sqrt(x[:9]) - 1)
    threading.Thread(target=lambda: (held := x + 1, threading.Event().wait()), daemon=True).start()
    """
    assert run(script) == ["200"]


def test_exit_while_sharing_with_pytorch_on_a_busy_gpu(real_gpu):
    pytest.importorskip("torch")
    script = """
    import torch
    from tests import peers
    ours, theirs = xp.asarray(torch.ones(9, device="cuda")), torch.from_dlpack(xp.ones(9))
    with xp.Stream():
        peers.delay_ours()
        running = xp.asarray(torch.ones(9, device="cuda")) + ours
    print(os.environ["BARACUDA_DEVICE"])
    """
    assert run(script) == [os.environ["BARACUDA_DEVICE"]]
