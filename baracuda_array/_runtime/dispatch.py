"""The one door through which every launch goes to its device."""

import functools
import time
from collections.abc import Sequence
from typing import Any

from .._core import native, nvtx, profiling
from .._core.backend import Starter, StreamImpl, starter_of
from .._core.native import Int
from .._core.profiling import Launch, Span
from .._fusion.schedule import Stage
from .._planning.plan import Runner


class Counts:
    """The launches so far, and those of them that have written a GPU's array in place, which takes the lock."""

    __slots__ = ("asked_at", "launches", "writes")

    launches: Int
    writes: Int
    #: The launches when the user last asked for a value.
    asked_at: Int

    def __init__(self) -> None:
        self.launches = self.writes = self.asked_at = 0


counts: Counts = Counts()
_profiles: list[Any] = profiling.active
#: After so many launches that the user has not asked for, as in a model's layers, the next is seldom waited for.
_RUN: Int = 4


def is_in_a_run() -> bool:
    """Whether an op that launches at its call had better leave that to the queue."""
    return counts.launches - counts.asked_at >= _RUN


def can_wait(stream: StreamImpl) -> bool:
    """Whether a launch may be left to the queue or a batch. Interpreted code could be interrupted in the middle."""
    return native.is_compiled() and not is_profiling() and stream.can_wait()


def is_profiling() -> bool:
    """Whether a profile is recording."""
    return len(_profiles) > 0


def dispatch_step(
    starter: Starter, stage: Stage, stream: StreamImpl, data: list[Any], slots: tuple[int, ...] | None,
    shifts: list[int] | None, writes: bool, may_wait: bool,
) -> None:  # fmt: skip
    """Launch a stage as `Starter.start` does, count it, and add it to every profile that is recording."""
    if is_profiling():
        _profile(stage, functools.partial(_run, starter, stream, data, slots, shifts, writes, False), stream)
    else:
        _run(starter, stream, data, slots, shifts, writes, may_wait)


def _run(
    starter: Starter, stream: StreamImpl, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None,
    writes: bool, may_wait: bool,
) -> None:  # fmt: skip
    starter.start(stream.handle, data, slots, shifts, may_wait)
    counts.launches += 1
    counts.writes += writes


def dispatch(run: Runner, stage: Stage, stream: StreamImpl, operands: Sequence[Any]) -> None:
    """`dispatch_step` for a runner and just its operands."""
    dispatch_step(starter_of(run), stage, stream, list(operands), None, None, False, False)


def dispatch_stage(stage: Stage, stream: StreamImpl, operands: Sequence[Any], may_wait: bool) -> None:
    """`dispatch` for a stage that is in no schedule."""
    run = nvtx.with_range(stage.plan.compile().run, stage.ops, stage.plan.sku)
    dispatch_step(starter_of(run), stage, stream, list(operands), None, None, False, may_wait and can_wait(stream))


def _profile(stage: Stage, work: Any, stream: StreamImpl) -> None:
    chosen, start = stage.plan, time.perf_counter()
    timer = stream.timed(work)
    span = Span.since(start)
    entry = Launch(
        chosen.sku, stage.ops, stage.reason, *stage.descriptor.traffic(), stage.interpreted, chosen.candidates,
        lambda: chosen.compile().source, timer, span, (stream.backend.name, stream.handle),
    )  # fmt: skip
    for profile in profiling.active:
        profile.launches.append(entry)
