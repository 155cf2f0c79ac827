"""Launching, waiting, memory and profiling, for the user."""

import contextlib
from collections.abc import Iterator

from .._backends import devices
from .._backends.devices import DeviceLike, backend_of
from .._core import device_errors, profiling
from .._core.backend import MemoryInfo
from .._core.profiling import Profile
from .._runtime import pending
from .._runtime.arena import release_arenas
from .._runtime.dispatch import counts
from .._runtime.value import Value
from .array import Array, get_storage

__all__ = ["clear_errors", "evaluate", "free_cached_memory", "memory_info", "profile", "synchronize"]


def evaluate(*arrays: Array) -> None:
    """Launch, together, what stores these arrays' elements. Does not wait, and with no arguments does nothing.

    No program needs this to be right. It says which values are wanted at once, so that they can share kernels. Many
    contiguous arrays of any shapes that are made by one formula, as in an optimiser's step, take a few launches.

    >>> x = xp.arange(1000.0)
    >>> low, high = xp.min(x), xp.max(x)
    >>> xp.evaluate(low, high)
    """
    values = _values(arrays, "evaluate")
    pending.store(values, False)
    counts.asked_at = counts.launches
    value: Value
    for value in values:
        value.context.stream.flush()


def _values(arrays: tuple[Array, ...], caller: str) -> list[Value]:
    values = []
    for x in arrays:
        if type(x) is not Array:
            raise TypeError(f"{caller}: expected arrays, got {type(x).__name__}; unpack a sequence with *")
        values.append(get_storage(x).value)
    return values


def synchronize() -> None:
    """Launch everything pending that is still referenced, and wait for every device. Call it around a timing.

    It raises if a GPU has found a bad index or value in one of this thread's ops, and no read has raised that yet.
    """
    pending.count_selections()
    pending.store(pending.live_recipes(), False)
    for backend in list(devices.opened.values()):
        backend.synchronize()
    device_errors.raise_unmet()


def clear_errors(*arrays: Array) -> None:
    """Let arrays be read again after a GPU has found a bad index or value in an op that made or wrote them.

    Otherwise each read of such an array raises, until all of it is overwritten. A gather has given zeros for its bad
    indices, and an assignment has stored its other elements. This waits for the device.

    Args:
        arrays: The arrays, each with all its views. What has been made from them already still raises.

    Returns:
        None.

    >>> counts = xp.zeros(3)
    >>> try:
    ...     counts[xp.asarray([7])] = 1
    ...     xp.synchronize()
    ... except IndexError:
    ...     xp.clear_errors(counts)
    >>> print(counts)
    [0. 0. 0.]
    """
    for value in _values(arrays, "clear_errors"):
        device_errors.failures(value.faults)
        value.faults = None


def memory_info(device: DeviceLike | None = None) -> MemoryInfo:
    """The bytes `in_use` by arrays, `cached` for reuse, and in use at the `peak`, on `device` or the default one."""
    return backend_of(device, "memory_info").memory_info()


def free_cached_memory() -> None:
    """Give the memory that no array uses back to the system, on every device. Waits for running work."""
    device_errors.release()
    release_arenas()
    for backend in list(devices.opened.values()):
        backend.free_cached_memory()


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record the `launches`, `compiles` and `host_copies` inside a block.

    Printing the result gives each launch's plan, time and bytes, and why its group ended. A launch's `source` is
    its generated kernel. A host copy has its `caller`, and says `how` it was asked for. Values that are still pending
    at the end of the block are not launched.

    >>> x = xp.arange(1000.0)
    >>> with xp.profile() as p:
    ...     xp.evaluate(xp.sum(x))
    >>> p.launches[-1].ops[-1]
    'sum'
    """
    recording = Profile()
    profiling.active.append(recording)
    try:
        yield recording
    finally:
        profiling.active.remove(recording)
