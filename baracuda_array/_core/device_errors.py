"""Errors that only the device can see, such as a bad index, tied to the values that are made from them.

Each check has a flag in device memory, which its kernel sets. A value carries the checks that it depends on, and
whatever hands it to the user first reads their flags.

A check whose op waits to be fused is *postponed*. The op may be computed in part or never, so until some kernel has
checked every index there is a way to launch the check alone, and that is done before its flag is read.
"""

import atexit
import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import forking, native
from .backend import Backend, Buffer, Starter, StreamImpl, starter_of
from .native import Int
from .scope import current_scope

#: Stands for a bad index that has no value to report, as where several index arrays have been combined into one.
UNNAMED = -(2**62)
#: A flag is two int64: the bad index, and whether there was one.
FLAG_BYTES = 16
#: The flags of one page. A stream that makes this many checks with no read between them waits once.
PAGE_FLAGS = 1024
#: Beyond this many unread pages the oldest is read, which lets go of its stream.
MOST_PAGES = 64
#: So many errors that no call has raised are kept for the report at exit.
MOST_UNMET = 16


class Check(NamedTuple):
    """What a flag means."""

    #: The op and its operand, in words.
    error_context: str
    #: IndexError names the bad index. Any other type has `error_context` for its message.
    error: type[Exception] = IndexError


class Flag(Buffer):
    """The memory of one flag. While this lives, its kernel may be yet to launch."""

    __slots__ = ("check", "owner")
    check: Check | None
    owner: Buffer


@dataclasses.dataclass(eq=False)
class Failure:
    """A check that has failed."""

    error: type[Exception]
    message: str
    #: Whose `synchronize` is to raise it; None once that thread has been given an error.
    thread: threading.Thread | None


class Page:
    """Flags for the kernels of one stream. A set of them is an integer with a bit for each."""

    __slots__ = ("buffer", "checks", "failed", "failures", "launched", "passed", "postponed")

    #: None once every flag has been read.
    buffer: Buffer | None
    checks: list[tuple[Check, threading.Thread, Callable[[], Flag | None]]]
    #: The flags of postponed checks. Their ops can be launched again, so the page is not reused while one lives.
    postponed: list[Callable[[], Flag | None]]
    #: The postponed checks that some kernel has made.
    launched: int
    failures: dict[int, Failure]

    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.checks, self.postponed, self.failures = buffer, [], [], {}
        self.launched = self.passed = self.failed = 0


#: The checks that a value depends on. Nothing changes such a dictionary once it is made.
Faults: TypeAlias = dict[Page, int]

_lock = forking.held_across_fork(threading.RLock())
#: The pages with unread flags, oldest first, and None once a check has failed. While this is empty no value has faults.
in_doubt: dict[Page | None, None] = {}
_filling: dict[StreamImpl, Page] = {}
#: A clean page of each device, on which no kernel is running.
_spares: dict[Backend, Buffer] = {}
#: The failures that no call has raised.
_unmet: dict[Failure, None] = {}
#: By the address of its flag, the page, the bit and the launch of each postponed check that no kernel has made.
_unchecked: dict[int, tuple[Page, int, Callable[[], object]]] = {}


def merge_faults(a: Faults | None, b: Faults | None) -> Faults | None:
    """The checks of both that have not passed. One that has failed stands for all."""
    if a is None or b is None or a is b:
        return b if a is None else a
    result: dict[Page, int] = {}
    page: Page
    for faults in (a, b):
        for page, bits in faults.items():
            if bits & page.failed:
                return {page: a.get(page, 0) | b.get(page, 0)}
            if bits := bits & ~page.passed:
                result[page] = result.get(page, 0) | bits
    return a if result == a else b if result == b else result or None


def new_flag(
    stream: StreamImpl, check: Check | None, allocate: Callable[[StreamImpl, int], Buffer]
) -> tuple[Flag, Faults | None]:
    """A flag for a kernel on `stream`, and the faults of what that kernel makes. With no `check` nobody reads it."""
    flag: Flag = Flag.__new__(Flag)
    flag.place(0, FLAG_BYTES, stream)
    flag.check = check
    if check is None:
        flag.owner = allocate(stream, FLAG_BYTES)
        flag.address = flag.owner.address
        return flag, None
    while True:
        with _lock:
            page: Page | None = _filling.get(stream)
            if page is None and (spare := _spares.pop(stream.backend, None)):
                spare.stream = stream
                page = _open(spare)
            if page is not None and page.buffer is not None and len(page.checks) < PAGE_FLAGS:
                slot: int = len(page.checks)
                page.checks.append((check, threading.current_thread(), native.weak(flag)))
                flag.owner, flag.address = page.buffer, page.buffer.address + slot * FLAG_BYTES
                return flag, {page: 1 << slot}
            _filling.pop(stream, None)
        _make_room(stream, allocate)


def postpone(flag: Flag, faults: Faults, launch: Callable[[], object]) -> None:
    """Keep `launch`, which makes the check of a new flag, until a kernel that makes it has been launched."""
    page: Page
    for page, bit in faults.items():
        with _lock:
            page.postponed.append(native.weak(flag))
        _unchecked[flag.address] = page, bit, launch


class Checking(Starter):
    """The Runner of a kernel that makes all of some checks, whose flags are its operands at these positions."""

    __slots__ = ("flags", "inner")

    inner: Starter
    flags: tuple[int, ...]

    def __init__(self, run: Callable[[int, Sequence[Any]], None], flags: Sequence[int]) -> None:
        self.inner, self.flags = starter_of(run), tuple(flags)

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter."""
        self.inner.start(stream, data, slots, shifts, may_wait)
        for position in self.flags:
            found = _unchecked.pop(data[position if slots is None else slots[position]], None)
            if found is not None:
                page: Page = found[0]
                page.launched |= found[1]


def launch_unchecked(faults: Faults | None = None) -> None:
    """Launch the postponed checks among `faults`, or all of them. A later one can make earlier ones on its way."""
    for address, (page, bit, launch) in reversed(list(_unchecked.items())):
        if (faults is None or faults.get(page, 0) & bit) and address in _unchecked:
            launch()


def _open(buffer: Buffer) -> Page:
    page = Page(buffer)
    in_doubt[page] = None
    _filling[buffer.stream] = page
    return page


def _make_room(stream: StreamImpl, allocate: Callable[[StreamImpl, int], Buffer]) -> None:
    """Read the pages that are full or old, and see that `stream` has a clean one."""
    pages = _unread_pages()
    for age, page in enumerate(reversed(pages)):
        if age >= MOST_PAGES or len(page.checks) == PAGE_FLAGS:
            if not current_scope().tracing:
                launch_unchecked({page: -1})
            _read(page)
    if stream.backend not in _spares:
        buffer = allocate(stream, PAGE_FLAGS * FLAG_BYTES)
        stream.upload(buffer.address, np.zeros(PAGE_FLAGS * FLAG_BYTES, np.uint8))
        with _lock:
            _open(buffer)


def _unread_pages() -> list[Page]:
    return [page for page in list(in_doubt) if page is not None]


def _read(page: Page, launched: int = 0, *, keep_filling: bool = False) -> None:
    """Wait for the page's stream, and note how the checks ended whose kernels have been launched."""
    with _lock:
        buffer, known = page.buffer, page.passed | page.failed
        if buffer is None:
            return
        stream, launched = buffer.stream, launched | page.launched
        first, count = (~known & known + 1).bit_length() - 1, len(page.checks)
        slots = [n for n in range(first, count) if launched >> n & 1 or page.checks[n][2]() is None]
    flags = np.zeros((count - first, 2), np.int64)
    if slots:
        stream.download(flags.reshape(-1).view(np.uint8), buffer.address + first * FLAG_BYTES)
    with _lock:
        for slot in slots:
            if (page.passed | page.failed) >> slot & 1:
                continue  # Another thread was quicker, and the memory may be another page's by now.
            if flags[slot - first, 1]:
                _fail(page, slot, int(flags[slot - first, 0]))
            else:
                page.passed |= 1 << slot
        while page.postponed and page.postponed[-1]() is None:
            page.postponed.pop()
        # Filling a page that could not be reused saves making another at each read.
        closes = not page.postponed or not keep_filling
        if page.buffer is not None and closes and (page.passed | page.failed).bit_count() == len(page.checks):
            if _filling.get(stream) is page:
                del _filling[stream]
            page.buffer = None
            if not (page.failed or page.postponed):
                buffer.stream = stream.backend.default_context.stream
                _spares[stream.backend] = buffer
        if page.buffer is None:
            in_doubt.pop(page, None)
            page.checks = []


def _fail(page: Page, slot: int, index: int) -> None:
    (message, error), thread, _ = page.checks[slot]
    if error is IndexError:
        which = "an index" if index == UNNAMED else f"index {index}"
        # `nn` refuses negative indices by reading them as unsigned.
        which += f" ({index - 2**32} as int32)" if 2**31 <= index < 2**32 else ""
        message = f"{which} is out of bounds in {message}"
    failure = page.failures.setdefault(slot, Failure(error, message, thread))
    if len(_unmet) >= MOST_UNMET:
        del _unmet[next(iter(_unmet))]
    _unmet[failure] = in_doubt[None] = None
    page.failed |= 1 << slot


def failures(faults: Faults | None) -> list[Failure]:
    """Those of a stored value's checks, which count as met from now on. Waits for the device if some are unread."""
    found = []
    if faults and _unchecked:
        launch_unchecked(faults)
    for page, bits in (faults or {}).items():
        if bits & ~(page.passed | page.failed):
            _read(page, bits, keep_filling=True)
        if bits & page.failed:
            found += [failure for slot, failure in list(page.failures.items()) if bits >> slot & 1]
    return _mark_raised(found)


def _mark_raised(found: list[Failure]) -> list[Failure]:
    for failure in found:
        _unmet.pop(failure, None)
    # A program that has handled one error expects to carry on. The others are left to their values, and to the exit.
    for failure in list(_unmet) if found else ():
        if failure.thread is threading.current_thread():
            failure.thread = None
    return found


def raise_now(faults: Faults | None) -> None:
    """Raise if one of the present call's checks has failed."""
    for failure in failures(faults):
        raise failure.error(failure.message)


def raise_for_value(faults: Faults | None) -> None:
    """Raise, each time it is asked, if a value that is about to reach the user depends on a check that has failed."""
    for failure in failures(faults):
        raise failure.error(
            f"{failure.message}; that was an earlier op, which made or wrote this array or one that it comes from. "
            "clear_errors lets such an array be read"
        )


def raise_unmet(stream: StreamImpl | None = None) -> None:
    """Read the flags of `stream`, or of all streams, and raise if a check of this thread has failed unnoticed."""
    for page in _unread_pages():
        if stream is None or ((buffer := page.buffer) and buffer.stream is stream):
            _read(page)
    for failure in _mark_raised([failure for failure in list(_unmet) if failure.thread is threading.current_thread()]):
        raise failure.error(f"{failure.message}; that was an earlier op")


def release() -> None:
    """Read all the flags, and give up their memory."""
    with contextlib.suppress(MemoryError):
        launch_unchecked()
    for page in _unread_pages():
        _read(page)
    _spares.clear()


def _print_unmet() -> None:
    with contextlib.suppress(RuntimeError, MemoryError):
        launch_unchecked()
    for page in _unread_pages():
        with contextlib.suppress(RuntimeError):  # A kernel has crashed the GPU, and that has been reported.
            _read(page)
    for failure in _mark_raised(list(_unmet)):
        print(
            f"baracuda_array: an op failed and its result was never read: {failure.error.__name__}: {failure.message}",
            file=sys.stderr,
        )
    _forget()


def _forget() -> None:
    """Drop all the flags: in a forked child, which cannot read them, and at exit, while they can still be freed."""
    for table in (in_doubt, _filling, _spares, _unmet, _unchecked):
        table.clear()


atexit.register(_print_unmet)
os.register_at_fork(after_in_child=_forget)
