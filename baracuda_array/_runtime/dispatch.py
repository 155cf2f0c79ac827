"""The one door through which every launch goes to its device."""

import functools
import time
from collections.abc import Sequence
from typing import Any

from .._core import nvtx, profiling
from .._core.backend import StreamImpl
from .._core.native import Int
from .._core.profiling import Launch, Span
from .._fusion.schedule import Stage
from .._planning.plan import Runner


class Counts:
    """The launches so far, and those of them that have written a GPU's array in place, which takes the lock."""

    __slots__ = ("launches", "writes")

    launches: Int
    writes: Int

    def __init__(self) -> None:
        self.launches = self.writes = 0


counts: Counts = Counts()


def dispatch(run: Runner, stage: Stage, stream: StreamImpl, operands: Sequence[Any], writes: bool = False) -> None:
    """Launch a stage with its runner, count it, and add it to every profile that is recording."""
    if profiling.active:
        _profile(stage, functools.partial(_run, run, stream, operands, writes), stream)
    else:
        _run(run, stream, operands, writes)


def _run(run: Runner, stream: StreamImpl, operands: Sequence[Any], writes: bool) -> None:
    run(stream.handle, operands)
    counts.launches += 1
    counts.writes += writes


def dispatch_stage(stage: Stage, stream: StreamImpl, operands: Sequence[Any]) -> None:
    """`dispatch` for a stage that is in no schedule."""
    dispatch(nvtx.with_range(stage.plan.compile().run, stage.ops, stage.plan.sku), stage, stream, operands)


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
