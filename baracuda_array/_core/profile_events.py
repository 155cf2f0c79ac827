"""What a profile records."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from .backend import Timer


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
