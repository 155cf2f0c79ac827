"""The record of launches, compiles and host copies behind `profile`."""

from __future__ import annotations

import dataclasses
import inspect
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .backend import Timer

_PACKAGE = __name__.partition(".")[0]
#: These only pass a call on, so the function that they call says more about it.
_DISPATCHERS = (f"{_PACKAGE}._interop.functions",)


class Caller(NamedTuple):
    """A place in the user's code, or in another library's."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"


class Span(NamedTuple):
    """When a thread of the host did something, by `time.perf_counter`."""

    start: float
    end: float
    thread: int

    @classmethod
    def since(cls, start: float) -> Span:
        """From `start` until now, on the calling thread."""
        return cls(start, time.perf_counter(), threading.get_native_id())


class Candidate(NamedTuple):
    """A way to run an op that was considered: its time if the autotuner took it, or why it cannot run the op."""

    #: As `plans.prefer` takes it.
    algorithm: str
    #: The algorithm's variant; None if it made no plan.
    sku: str | None = None
    seconds: float | None = None
    workspace_size: int = 0
    reason: str | None = None


@dataclasses.dataclass
class Launch:
    """One run of a plan."""

    #: The plan's name.
    sku: str
    #: The ops that it ran.
    ops: tuple[str, ...]
    #: Why the group ended here.
    reason: str
    bytes_read: int
    bytes_written: int
    #: Whether the interpreter stood in for the plan's kernel.
    interpreted: bool
    #: What else was considered, as in `plans.Plan.candidates`.
    candidates: tuple[Candidate, ...] = dataclasses.field(repr=False, compare=False)
    _source: Callable[[], str | None] = dataclasses.field(repr=False, compare=False)
    _timer: Timer = dataclasses.field(repr=False, compare=False)
    _span: Span = dataclasses.field(repr=False, compare=False)
    #: The device's name and the stream's handle.
    _place: tuple[str, int] = dataclasses.field(repr=False, compare=False)

    @property
    def source(self) -> str | None:
        """The CUDA source of the plan's kernel; None for a vendor's or NumPy's."""
        return self._source()

    @property
    def seconds(self) -> float:
        """The time on the device. Reading it waits for the launch."""
        return self._timer.seconds()


@dataclasses.dataclass(frozen=True)
class Compile:
    """One kernel that was in neither cache and that a call waited for."""

    sku: str
    source: str = dataclasses.field(repr=False)
    _span: Span = dataclasses.field(repr=False, compare=False)

    @property
    def seconds(self) -> float:
        """The time that compiling took."""
        return self._span.end - self._span.start


@dataclasses.dataclass(frozen=True)
class HostCopy:
    """One copy from a GPU to the host."""

    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    #: The function or protocol of ours that was called, such as "__array__", "__float__" or "nonzero".
    how: str
    #: The first frame outside this package and NumPy.
    caller: Caller
    _span: Span = dataclasses.field(repr=False, compare=False)


def request() -> tuple[str, Caller, int]:
    """What of ours was called, from where, and the `stacklevel` of that place for whoever calls this."""
    frame, how, depth = inspect.currentframe(), "", 0
    while frame is not None:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        package = module.partition(".")[0]
        if package not in (_PACKAGE, "numpy"):
            return how, Caller(code.co_filename, frame.f_lineno, code.co_name), depth
        if package == _PACKAGE and module not in _DISPATCHERS:
            how = code.co_name
        frame, depth = frame.f_back, depth + 1
    return how, Caller("<unknown>", 0, "<unknown>"), depth


def note_host_copy(shape: tuple[int, ...], dtype: str, nbytes: int, start: float) -> None:
    """Add a copy that began at `start`, and has just ended, to every profile that is recording."""
    span = Span.since(start)
    how, caller, _ = request()
    for profile in active:
        profile.host_copies.append(HostCopy(shape, dtype, nbytes, how, caller, span))


def _table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, alignments, widths)).rstrip() for row in rows]


class Profile:
    """What happened inside a `with profile()` block, in all threads. Print it for a table."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.compiles: list[Compile] = []
        self.host_copies: list[HostCopy] = []
        self._start = time.perf_counter()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the launches, compiles and host copies as a JSON timeline for Perfetto. Waits for the launches."""
        trace = {"traceEvents": list(_trace_events(self, self._start))}
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def __str__(self) -> str:
        rows = [("plan", "ms", "MB read", "MB written", "ops", "ended because")]
        for launch in self.launches:
            traffic = (f"{nbytes / 1e6:.3f}" for nbytes in (launch.bytes_read, launch.bytes_written))
            ops = " ".join(launch.ops) if len(launch.ops) <= 4 else f"{len(launch.ops)} ops"
            plan = launch.sku + " (interpreted)" * launch.interpreted
            rows.append((plan, f"{launch.seconds * 1e3:.3f}", *traffic, ops, launch.reason))  # type: ignore[arg-type]
        lines = _table(rows, "<>>><<")
        places: dict[tuple[str, Caller], list[int]] = {}
        for copy in self.host_copies:
            places.setdefault((copy.how, copy.caller), []).append(copy.nbytes)
        if places:
            copies = [(how, str(len(sizes)), str(sum(sizes)), str(caller)) for (how, caller), sizes in places.items()]
            lines += _table([("host copy by", "times", "bytes", "from"), *copies], "<>><")
        compiling = sum(entry.seconds for entry in self.compiles)
        copied = sum(entry.nbytes for entry in self.host_copies)
        lines.append(
            f"launches: {len(self.launches)}, compiles: {len(self.compiles)} ({compiling * 1e3:.0f} ms), "
            f"host copies: {len(self.host_copies)} ({copied} bytes)"
        )
        return "\n".join(lines)

    __repr__ = __str__


#: The profiles that are recording.
active: list[Profile] = []


_HOST = 0


def _trace_events(profile: Profile, origin: float) -> Iterator[dict[str, Any]]:
    """The Trace Event Format, which Perfetto and chrome://tracing open.

    A track for each thread of the host and each stream of a device, in microseconds since `origin`.
    """

    def interval(name: str, kind: str, track: tuple[int, int], start: float, seconds: float, **args: Any) -> Any:
        times = {"ts": (start - origin) * 1e6, "dur": seconds * 1e6}
        return {"ph": "X", "name": name, "cat": kind, "pid": track[0], "tid": track[1], **times, "args": args}

    def on_host(name: str, kind: str, span: Span, **args: Any) -> Any:
        return interval(name, kind, (_HOST, span.thread), span.start, span.end - span.start, **args)

    yield _title("process_name", _HOST, 0, "host")
    for entry in profile.compiles:
        yield on_host(f"compile {entry.sku}", "compile", entry._span)
    for copy in profile.host_copies:
        details = {"shape": copy.shape, "dtype": copy.dtype, "bytes": copy.nbytes, "caller": str(copy.caller)}
        yield on_host(f"copy to the host by {copy.how}", "host_copy", copy._span, **details)
    by_device: dict[str, list[Launch]] = {}
    for launch in profile.launches:
        by_device.setdefault(launch._place[0], []).append(launch)
        yield on_host(f"launch {launch.sku}", "call", launch._span)
    for process, (device, launches) in enumerate(by_device.items(), _HOST + 1):
        yield _title("process_name", process, 0, device)
        tracks = {stream: number for number, stream in enumerate(dict.fromkeys(each._place[1] for each in launches))}
        for stream, number in tracks.items():
            yield _title("thread_name", process, number, f"stream {stream:#x}" if stream else "default stream")
        for launch, start in zip(launches, _starts(launches), strict=True):
            yield interval(
                " ".join(dict.fromkeys(launch.ops)), "launch", (process, tracks[launch._place[1]]), start,
                launch.seconds, plan=launch.sku, ops=launch.ops, reason=launch.reason, bytes_read=launch.bytes_read,
                bytes_written=launch.bytes_written, interpreted=launch.interpreted,
            )  # fmt: skip


def _title(what: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": what, "pid": process, "tid": thread, "args": {"name": name}}


def _starts(launches: Sequence[Launch]) -> list[float]:
    """When one device's launches began, by the host's clock: as early as can be with none before its call."""
    offsets = [launch._timer.since(launches[0]._timer) for launch in launches]
    shift = max(launch._span.start - offset for launch, offset in zip(launches, offsets, strict=True))
    return [offset + shift for offset in offsets]
