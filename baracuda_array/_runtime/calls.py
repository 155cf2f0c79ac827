"""Launching a stage at its call, for the work that is no recipe: it has several results, or writes its operands."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core.backend import Context, Starter, starter_of
from .._core.device_errors import Faults
from .._core.scope import is_tracing
from .._fusion.schedule import Stage
from . import pending, writes
from .dispatch import dispatch_stage, is_in_a_run
from .launch import NeedsData, lock
from .value import Storage, Value
from .writes import Region


def call(
    stage: Stage, context: Context, operands: Sequence[Any], mutated: Sequence[Region], faults: Faults | None, *,
    private: bool = False, arrange: Callable[[list[Any]], Sequence[Any]] | None = None,
) -> None:  # fmt: skip
    """Launch on `operands`, with the address of each Region in its place, after `arrange` has had that list.

    Pending regions are stored first. The launch has `mutated` to itself, and they come to depend on `faults`. If they
    are `private`, nothing else can reach them yet, so no lock is taken and the plan may wait for the device.
    """
    if is_tracing():
        raise NeedsData
    stage.plan.compile()
    region: Region
    value: Value
    values: dict[Storage, Value] = {}
    for item in operands:
        if type(item) is Region:
            region = item
            values[region.storage] = region.storage.value
    if waiting := [value for value in values.values() if value.buffer is None]:
        pending.evaluate(waiting, is_in_a_run())
    if private:
        for region in mutated:
            value = region.storage.value
            assert value.buffer is not None
            value.buffer.write_on(context.stream)
            value.context, value.faults = context, faults
        _launch(stage, context, operands, mutated, values, arrange, True)
    elif mutated or context.on_host:
        work = functools.partial(_launch_on_buffers, (stage, context, operands, mutated, values, arrange, False))
        writes.with_exclusive_access(mutated, context, work, export=False, faults=faults)
    else:
        with lock:
            _launch(stage, context, operands, mutated, values, arrange, False)


def _launch_on_buffers(arguments: tuple[Any, ...], *buffers: object) -> None:
    _launch(*arguments)


def _launch(
    stage: Stage, context: Context, operands: Sequence[Any], mutated: Sequence[Region], values: dict[Storage, Value],
    arrange: Callable[[list[Any]], Sequence[Any]] | None, waits: bool,
) -> None:  # fmt: skip
    region: Region
    value: Value
    may_wait: bool = is_in_a_run()
    # A storage that is written may have moved to a new buffer, and all its regions must follow.
    for region in mutated:
        values[region.storage] = region.storage.value
    data = []
    for item in operands:
        if type(item) is Region:
            region = item
            value = values[region.storage]
            item, may_wait = writes.address_for_reading(value, context) + region.offset, may_wait and not value.exported
        data.append(item)
    dispatch_stage(stage, context.stream, data if arrange is None else arrange(data[:]), may_wait)
    if context.capture is not None:
        run = stage.plan.compile().run
        starter = starter_of(run) if arrange is None else Starter(functools.partial(_arranged, run, arrange))
        with lock:
            context.capture.reading([(values[item.storage], item.offset) for item in operands if type(item) is Region])
            context.capture.launched(starter, stage, data, None, (), waits)


def _arranged(run: Any, arrange: Any, stream: int, operands: Sequence[Any]) -> None:
    run(stream, arrange(list(operands)))
