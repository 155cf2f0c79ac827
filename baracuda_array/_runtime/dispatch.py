"""The one door through which every launch goes to its device."""

import time
from collections.abc import Sequence
from typing import Any

from .._core import nvtx, profiling
from .._core.backend import StreamImpl
from .._core.profiling import Launch, Span
from .._fusion.schedule import Stage
from .._planning.plan import Runner
from .._planning.selection import counters


def dispatch(run: Runner, stage: Stage, stream: StreamImpl, operands: Sequence[Any]) -> None:
    """Launch a stage with its runner, count it, and add it to every profile that is recording."""
    if profiling.active:
        _profile(stage, run, stream, operands)
    else:
        run(stream.handle, operands)
    counters.uses += 1


def dispatch_stage(stage: Stage, stream: StreamImpl, operands: Sequence[Any]) -> None:
    """`dispatch` for a stage that is in no schedule."""
    dispatch(nvtx.with_range(stage.plan.compile().run, stage.ops, stage.plan.sku), stage, stream, operands)


def _profile(stage: Stage, run: Runner, stream: StreamImpl, operands: Sequence[Any]) -> None:
    chosen, start = stage.plan, time.perf_counter()
    timer = stream.timed(lambda: run(stream.handle, operands))
    span = Span.since(start)
    entry = Launch(
        chosen.sku, stage.ops, stage.reason, *stage.descriptor.traffic(), stage.interpreted, chosen.candidates,
        lambda: chosen.compile().source, timer, span, (stream.backend.name, stream.handle),
    )  # fmt: skip
    for profile in profiling.active:
        profile.launches.append(entry)
