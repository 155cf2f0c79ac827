"""Launching recipes: one walk, one look-up in the cache of schedules, and a replay."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .._core import profiling
from .._core.backend import Queue
from .._core.cache import BoundedCache
from .._core.context import current_scope, scope
from .._core.value import Value
from .._planning.plan import counters
from . import schedule
from .graph import OtherContext, walk
from .schedule import Schedule, Stage

#: Guards recipes, writes and launches. It is never held while compiling or while waiting for the device.
lock = threading.RLock()

schedules: BoundedCache[tuple[Any, ...], Schedule] = BoundedCache(4096)


class NeedsData(Exception):
    """A function that `plans.select` is tracing wanted real elements."""


def attempt(targets: Sequence[Value]) -> Callable[[], object] | None:
    """Launch what stores `targets`, which have one context; or return what to call, without the lock, before
    trying again.

    A value gets its buffer only after its launch has succeeded, so a failure leaves every recipe intact.
    """
    context = targets[0].context
    key: list[Any] = [context.preferences]
    seen: dict[Any, int] = {}
    data: list[Any] = []
    nodes: list[Any] = []
    if scope.get() is not None and current_scope().tracing:
        raise NeedsData
    with lock:
        try:
            for target in targets:
                if target.buffer is None:
                    key.append(seen.get(target) or walk(target, context, key, seen, data, nodes))
        except OtherContext as other:
            return functools.partial(launch, other.args)
        found = schedules.get(frozen := tuple(key))
        if found is None:
            return functools.partial(_build, frozen) if nodes else None
        steps, demands, passing = found
        for number, amount in demands:
            nodes[number].demands += amount
        for number in passing:
            nodes[number] = None
        seen.clear()
        queue = context.queue
        for run, pick, sizes, results, stage in steps:
            buffers = []
            for size in sizes:
                buffer = queue.allocate(size)
                buffers.append(buffer)
                data.append(buffer.address)
            if profiling.active:
                run_profiled(stage, queue, pick(data))
            else:
                run(queue.handle, *pick(data))
            counters.uses += 1
            for position, number, weight in results:
                value = nodes[number]
                value.buffer, value.weight, value.operands = buffers[position], weight, ()
                nodes[number] = None
    return None


def _build(key: tuple[Any, ...]) -> None:
    schedules.put(key, schedule.build(key[1:], key[0]))


def launch(targets: Sequence[Value]) -> None:
    """Launch what stores `targets`, which have one context."""
    while (prepare := attempt(targets)) is not None:
        prepare()


def run_profiled(stage: Stage, queue: Queue, operands: Sequence[Any]) -> None:
    """Run a stage, and add it to every profile that is recording."""
    run, source = stage.plan.executable
    timer = queue.timed(lambda: run(queue.handle, *operands))
    entry = profiling.Launch(stage.plan.sku, stage.ops, stage.reason, *stage.descriptor.traffic(), source, timer)
    for profile in profiling.active:
        profile.launches.append(entry)
