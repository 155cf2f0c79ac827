"""Launching recipes: one walk, one look-up in the cache of schedules, and a replay."""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._core import background, forking, native
from .._core.backend import Buffer, Context
from .._core.cache import Cache
from .._core.native import Int
from .._core.scope import is_tracing
from .._fusion import schedule
from .._fusion.graph import decode
from . import tables, templates
from .claims import with_claim
from .dispatch import can_wait, dispatch_step, is_profiling
from .families import Families, families_of
from .steps import Step, Steps
from .templates import Template
from .value import Value
from .walk import Walk, walk

#: Guards a GPU's recipes, writes and launches. It is never held while compiling, while waiting for the device, or
#: during the host's work, which takes `claims` instead.
lock = forking.held_across_fork(threading.RLock())

#: By preferences and key.
schedules: Cache = Cache()
#: At this many launches a provisional schedule has its kernels compiled in the background.
RECURRING = 5
#: After this many it waits for them, so that a loop soon runs at its final speed.
MOST_PROVISIONAL = 64


class NeedsData(Exception):
    """A function that `plans.select` is tracing wanted real elements."""


class Unfinished(Exception):
    """A postponed write is under way, and something that it has set off needs its result."""


def _prerequisite(value: Value) -> Callable[[], object]:
    postponed = value.postponed
    return functools.partial(launch, (value,)) if postponed is None else functools.partial(postponed, value)


def try_launch(targets: Sequence[Value], may_batch: bool = False) -> Callable[[], object] | None:
    """Launch what stores `targets`, which have one context, and return None; or return something to call, without
    the lock, before trying again.

    A value gets its buffer only after its launch has succeeded, so a failure leaves every recipe intact. Where
    nobody is waiting for the work, it `may_batch`, and is then launched by the next flush at the latest.
    """
    if is_tracing():
        raise NeedsData
    first: Value = targets[0]
    if first.context.on_host:
        return _try_on_host(targets, first.context)
    with lock:
        return try_launch_locked(targets, first.context, may_batch)


def try_launch_locked(targets: Sequence[Value], context: Context, may_batch: bool) -> Callable[[], object] | None:
    """`try_launch` on a GPU, for a caller that has the lock."""
    done = walk(targets, context)
    if done.foreign is not None:
        return _prerequisite(done.foreign)
    if not done.nodes:
        return None
    key = tuple(done.key)
    found: Steps | None = schedules.get(key)
    template: Template | None = None
    if found is None and _takes_templates(context):
        template = templates.find(key)
        found = None if template is None else template.steps
    if found is None:
        return functools.partial(_with_stack, _learn, key, _takes_templates(context), tables.sums_among(done.nodes))
    if context.capture is not None:
        if found.finalize is not None:
            return functools.partial(_with_stack, found.finalize)
        may_batch = False
        context.capture.walked(done.nodes)
    waits: bool = may_batch and can_wait(context.stream)
    batches: bool = waits and found.has_tiny and context.stream.can_batch()
    if found.finalize is not None and not (batches and found.is_tiny) and _is_overdue(found):
        return functools.partial(_with_stack, found.finalize)
    if template is None:
        _replay(found, done, waits, batches)
        return None
    try:
        template.busy = True
        _replay(found, done, waits, batches)
    finally:
        template.busy = False
    return None


def _try_on_host(targets: Sequence[Value], context: Context) -> Callable[[], object] | None:
    with lock:
        done = walk(targets, context)
    if done.foreign is not None:
        return _prerequisite(done.foreign)
    if not done.nodes:
        return None
    if (found := schedules.get(key := tuple(done.key))) is None:
        return functools.partial(_with_stack, _build, key)
    reads = [source.buffer for node in done.nodes for source, offset in node.operands if offset is not None]
    with_claim(list(filter(None, reads)), (), _replay, (found, done, False, False))
    return None


def stage_of(recipe: Value) -> schedule.Stage:
    """The stage that would store a recipe of the CPU."""
    with lock:
        key = tuple(walk((recipe,), recipe.context).key)
    while (found := schedules.get(key)) is None:
        _with_stack(_build, key)
    stage: schedule.Stage = found.steps[-1].stage
    return stage


def _takes_templates(context: Context) -> bool:
    """A profile shows each launch's own descriptor."""
    return context.resizes and not is_profiling()


def _is_overdue(provisional: Steps) -> bool:
    """Count a launch, and say whether it must wait for the final schedule."""
    provisional.launches += 1
    if provisional.launches == RECURRING:
        assert provisional.finalize is not None
        background.submit(provisional, provisional.finalize)
    return provisional.launches > MOST_PROVISIONAL


def _replay(found: Steps, done: Walk, waits: bool, batches: bool) -> None:
    context, data, nodes = done.context, done.data, done.nodes
    value: Value
    step: Step
    position: Int
    for number, amount in found.demands:
        value = nodes[number]
        value.demands += amount
    for position in range(len(found.passing)):
        nodes[native.integer_at(found.passing, position)] = None
    for step in found.steps:
        buffers = []
        for size in step.sizes:
            buffer: Buffer = context.stream.allocate(size)
            buffers.append(buffer)
            data.append(buffer.address)
        run = step.batched if batches and step.batched is not None else step.run
        dispatch_step(run, step.stage, context.stream, data, step.slots, step.shifts, step.writes, waits)
        if context.capture is not None:
            context.capture.launched(run, step.stage, [data[slot] for slot in step.slots], step.shifts, buffers, False)
        for position in range(len(step.results)):
            node: Int = native.integer_at(step.results, position)
            buffer, value = buffers[position], nodes[node]
            nodes[node] = None
            value.store(buffer)


def _learn(key: tuple[Any, ...], may_trace: bool, sums: list[Value]) -> None:
    """Give a key its schedule, unless its `sums` can go in a table. Such a key always comes here."""
    if len(sums) >= tables.FEWEST:
        launch_alike(sums, False)
        if [value for value in sums if value.buffer is not None]:
            return
    if not (may_trace and templates.learn(key)):
        _build(key)


def _build(key: tuple[Any, ...], final: bool = False) -> None:
    built = schedule.build(decode(key[1:]), key[0], final=final)
    schedules.put(key, Steps(built, functools.partial(_build, key, True)))


def _with_stack(build: Callable[..., object], *arguments: Any) -> None:
    try:
        build(*arguments)
    except RecursionError:
        # Lowering takes a few frames for each op, which a caller that is itself deep may not have to spare.
        with ThreadPoolExecutor(1) as fresh_stack:
            fresh_stack.submit(build, *arguments).result()


def launch(targets: Sequence[Value], may_batch: bool = False) -> None:
    """Launch what stores `targets`, which have one context."""
    while (prerequisite := try_launch(targets, may_batch)) is not None:
        prerequisite()


def launch_alike(targets: Sequence[Value], may_batch: bool) -> list[list[Value]]:
    """Launch those of many targets that can go in tables, and give the others in sets to launch together.

    Unrelated ones go apart, so that each set's key is likely to recur. What finds no room is among the others.
    """
    if is_tracing():
        raise NeedsData
    found = _families(targets, True)
    if found.scalars:
        # Each family would compute them again, or take a launch for them.
        if len(found.small) >= tables.FEWEST:
            _launch_first(list(found.scalars))
        found = _families(targets, False)
        if common := found.common_scalars():
            _launch_first(common)
            found = _families(targets, False)
    if len(found.small) >= tables.FEWEST:
        with contextlib.suppress(MemoryError):
            for start in range(0, len(found.small), tables.MOST_FAMILIES):
                _launch_tables(found.small[start : start + tables.MOST_FAMILIES], may_batch)
    left = []
    family: list[Value]
    value: Value
    for family in found.small + found.large:
        for value in family:
            if value.buffer is None:
                left.append(family)
                break
    return left


def _launch_tables(families: list[list[Value]], may_batch: bool) -> None:
    while True:
        with lock:
            prerequisite = tables.try_launch(families, may_batch)
        if prerequisite is None:
            return
        _with_stack(prerequisite)


def _families(targets: Sequence[Value], cuts_scalars: bool) -> Families:
    with lock:
        return families_of(targets, cuts_scalars)


def _launch_first(scalars: list[Value]) -> None:
    """A failure is left to the launches that need them."""
    with contextlib.suppress(MemoryError, Unfinished):
        for family in launch_alike(scalars, True):
            launch(family, True)
