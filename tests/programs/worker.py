"""A process of the long mode, which runs the program of each seed that it is sent."""

import collections
import faulthandler
import os
import signal
import zlib
from typing import NamedTuple
from unittest import mock

from baracuda_array._backends import devices
from baracuda_array._backends.cuda.fused import interpreter
from baracuda_array._core import background
from baracuda_array._fusion import schedule

from .. import emulator
from . import running, writer

#: A worker is replaced once it has loaded this many kernels, because the emulator cannot unload them.
MOST_KERNELS = 5000


class Outcome(NamedTuple):
    """Of one program. The first, which is empty, says that the worker is ready."""

    counts: dict
    #: A digest of each kernel that it loaded.
    kernels: list
    failure: str | None = None
    #: Whether the worker can run no more.
    spent: bool = False


def style_of(arguments, seed):
    styles = arguments.style or writer.MIX
    return styles[seed % len(styles)]


def program_of(arguments, seed):
    program = writer.write(seed, writer.STYLES[style_of(arguments, seed)])
    if arguments.compiled:
        program.options["compiled"] = True
    return program


def _open(arguments):
    """Make the device the default, and give its driver if it has one."""
    os.environ["BARACUDA_CACHE_DIR"] = arguments.cache
    name = arguments.device
    if name == "emulated":
        emulator.EmulatedDriver.multiprocessors = arguments.multiprocessors or emulator.EmulatedDriver.multiprocessors
        name = emulator.device()
        if not arguments.nvrtc:
            devices.opened[name].driver.compiler.real = []
    elif name == "deferring":
        name = running.Deferring.name
        devices.opened[name] = running.Deferring()
    os.environ["BARACUDA_DEVICE"] = name
    return getattr(devices.default_backend(), "driver", None)


def _watch(driver, kernels, counts):
    """Have a digest of each kernel that is loaded added to `kernels`, and each launch to `counts`."""
    load, kernel, launch, interpreters = driver.load, driver.kernel, driver.launch_packed, []

    def noting_kernel(module, geometry):
        function = kernel(module, geometry)
        if geometry.entry == "interpret" and function not in interpreters:
            interpreters.append(function)
        return function

    def counting_launch(function, *rest):
        counts.update(launches=1, interpreted=int(function in interpreters))
        launch(function, *rest)

    driver.load = lambda binary: kernels.append((len(binary), zlib.crc32(binary))) or load(binary)
    driver.kernel, driver.launch_packed = noting_kernel, counting_launch
    driver.thread.direct = False


def _interpreted_for_good(*given, build=schedule.build, **options):
    """A capture waits for each group's own kernel, unless the schedule does not say that it is interpreted."""
    made = build(*given, **options)
    return made._replace(launches=[(stage._replace(interpreted=False), *rest) for stage, *rest in made.launches])


def _cpu_seconds():
    """With those of the emulator's compiler, which is a child process."""
    return sum(os.times()[:4])


def work(arguments, pipe):
    """Answer each seed with an Outcome. A mismatch is first sent whole, in case shrinking it ends the process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.dump_traceback_later(arguments.patience, exit=True)
    kernels, counts, reported = [], collections.Counter(), 0
    if driver := _open(arguments):
        _watch(driver, kernels, counts)
        interpreter.is_ready(driver)
        background.finish()
    pipe.send(Outcome({}, []))
    while True:
        seed = pipe.recv()
        faulthandler.dump_traceback_later(arguments.patience, exit=True)
        counts.clear()
        start, program = _cpu_seconds(), program_of(arguments, seed)
        is_captured = style_of(arguments, seed) == "common-jit"
        with mock.patch.object(schedule, "build", _interpreted_for_good if is_captured else schedule.build):
            failure = running.report(program, found=pipe.send)
        counts.update({"programs": 1, "steps": program.steps, "CPU seconds": _cpu_seconds() - start})
        counts["all compiled"] = int(counts["launches"] > 0 and not counts["interpreted"])
        new = kernels[reported:]
        reported += len(new)
        pipe.send(Outcome(dict(counts), new, failure, reported >= MOST_KERNELS or not running.device_works()))
