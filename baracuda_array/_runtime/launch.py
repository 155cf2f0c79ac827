"""Launching recipes: one walk, one look-up in the cache of schedules, and a replay."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._core import background, forking
from .._core.backend import StreamImpl
from .._core.cache import bounded_put
from .._core.scope import current_scope, scope
from .._core.spec import Kind, Spec
from .._fusion import schedule
from .._fusion.schedule import Schedule
from .claims import with_claim
from .dispatch import dispatch
from .shortcut import shortcut
from .value import Value
from .walk import OtherContext, walk

#: Guards a GPU's recipes, writes and launches. It is never held while compiling, while waiting for the device, or
#: during the host's work, which takes `claims` instead.
lock = forking.held_across_fork(threading.RLock())

schedules: dict[tuple[Any, ...], Schedule] = {}
#: The latest hot schedule for each (Spec, cost) of a target. The cost is a cheap sign of what lies behind it.
shortcuts: dict[tuple[Spec, int], Callable[[Value], bool]] = {}
#: At this many launches a schedule gets a shortcut.
HOT = 16
#: At this many a provisional schedule has its kernels compiled in the background.
RECURRING = 5
#: After this many it waits for them, so that a loop soon runs at its final speed.
MOST_PROVISIONAL = 64

_scope = scope.get


class NeedsData(Exception):
    """A function that `plans.select` is tracing wanted real elements."""


def try_launch(targets: Sequence[Value]) -> Callable[[], object] | None:
    """Launch what stores `targets`, which have one context, and return None; or return something to call, without
    the lock, before trying again.

    A value gets its buffer only after its launch has succeeded, so a failure leaves every recipe intact.
    """
    if _scope() is not None and current_scope().tracing:
        raise NeedsData
    first = targets[0]
    with lock:
        if len(targets) == 1:
            if first.buffer is not None:
                return None
            quick = shortcuts.get((first.spec, first.cost))
            if quick is not None and quick(first):
                return None
        context = first.context
        key: list[Any] = [context.preferences]
        seen: dict[Any, int] = {}
        data: list[Any] = []
        nodes: list[Any] = []
        try:
            for target in targets:
                if target.buffer is None:
                    key.append(seen.get(target) or walk(target, context, key, seen, data, nodes))
        except OtherContext as other:
            return functools.partial(launch, other.args)
        found = schedules.get(tuple(key))
        if found is None:
            return functools.partial(_build, tuple(key)) if nodes else None
        found.launches += 1
        if not found.provisional:
            if found.launches >= HOT and not context.on_host:
                _offer_shortcut(targets, key, found)
        elif found.launches == RECURRING:
            background.submit(tuple(key), functools.partial(_build, tuple(key), final=True))
        elif found.launches > MOST_PROVISIONAL:
            return functools.partial(_build, tuple(key), final=True)
        seen.clear()
        if not context.on_host:
            _replay(found, context.stream, data, nodes)
            return None
    reads = [source.buffer for node in nodes for source, offset in node.operands if offset is not None]
    writes = [first.operands[0][0].buffer] if first.spec.kind is Kind.WRITE else []
    with_claim(list(filter(None, reads)), writes, functools.partial(_replay, found, context.stream, data, nodes))
    return None


def _replay(found: Schedule, stream: StreamImpl, data: list[Any], nodes: list[Any]) -> None:
    for number, amount in found.demands:
        nodes[number].demands += amount
    for number in found.passing:
        nodes[number] = None
    for run, pick, sizes, results, stage in found.steps:
        buffers = []
        for size in sizes:
            buffer = stream.allocate(size)
            buffers.append(buffer)
            data.append(buffer.address)
        dispatch(run, stage, stream, pick(data))
        for position, number, cost in results:
            value = nodes[number]
            value.buffer, value.cost, value.operands, value.eager = buffers[position], cost, (), False
            nodes[number] = None


def _offer_shortcut(targets: Sequence[Value], key: list[Any], found: Schedule) -> None:
    if len(targets) == len(found.steps) == 1:
        found.shortcut = found.shortcut or shortcut(key[1:], key[0], found)
        bounded_put(shortcuts, (targets[0].spec, targets[0].cost), found.shortcut)


def _build(key: tuple[Any, ...], *, final: bool = False) -> None:
    build = functools.partial(schedule.build, key[1:], key[0], final=final)
    try:
        built = build()
    except RecursionError:
        # Lowering takes a few frames for each op, which a caller that is itself deep may not have to spare.
        with ThreadPoolExecutor(1) as fresh_stack:
            built = fresh_stack.submit(build).result()
    bounded_put(schedules, key, built)


def launch(targets: Sequence[Value]) -> None:
    """Launch what stores `targets`, which have one context."""
    while (prerequisite := try_launch(targets)) is not None:
        prerequisite()
