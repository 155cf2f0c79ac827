"""Launching a stage at its call, for the work that is no recipe: it has several results, or writes its operands."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core.backend import Context
from .._core.device_errors import Faults
from .._core.scope import current_scope
from .._fusion.schedule import Stage
from . import pending, writes
from .dispatch import dispatch_stage
from .launch import NeedsData
from .writes import Region


def call(
    stage: Stage, context: Context, operands: Sequence[Any], mutated: Sequence[Region], faults: Faults | None, *,
    private: bool = False, arrange: Callable[[list[Any]], Sequence[Any]] = tuple,
) -> None:  # fmt: skip
    """Launch on `operands`, with the address of each Region in its place, after `arrange` has had that list.

    Pending regions are stored first. The launch has `mutated` to itself, and they come to depend on `faults`. If they
    are `private`, nothing else can reach them yet, so no lock is taken and the plan may wait for the device.
    """
    if current_scope().tracing:
        raise NeedsData
    stage.plan.compile()
    values = {item.storage: item.storage.value for item in operands if type(item) is Region}
    if waiting := [value for value in values.values() if value.buffer is None]:
        pending.evaluate(waiting)

    def launch(*_: object) -> None:
        # A storage that is written may have moved to a new buffer, and all its regions must follow.
        for region in mutated:
            values[region.storage] = region.storage.value
        data = [
            writes.address_for_reading(values[item.storage], context) + item.offset if type(item) is Region else item
            for item in operands
        ]
        dispatch_stage(stage, context.stream, arrange(data))

    if private:
        for value in (region.storage.value for region in mutated):
            assert value.buffer is not None
            value.buffer.write_on(context.stream)
            value.context, value.faults = context, faults
        launch()
    else:
        writes.with_exclusive_access(mutated, context, launch, faults=faults)
