"""Writing one element. Python loops do it thousands of times, so it goes past the walk and the schedules."""

from __future__ import annotations

import functools

from .._core import dtypes, scalar_ops
from .._core.cache import remember
from .._core.context import Context
from .._core.faults import merged
from .._core.value import Storage, Value, stored
from .._planning import plan as planning
from .._planning.program import Do, Instruction, Program
from . import pending
from .claims import claiming
from .launch import lock, run_stage
from .schedule import Stage
from .writes import is_shared

_WORDS = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64, 16: dtypes.complex128}
#: By device, preferences, size of the element, and whether it comes as a scalar.
stages: dict[tuple[object, ...], Stage] = {}


def _stage(context: Context, itemsize: int, scalar: bool) -> Stage:
    backend, word = context.queue.backend, _WORDS[itemsize]
    source = Instruction(Do.SCALAR, word, slot=0) if scalar else Instruction(Do.LOAD, word, slot=0, strides=(0,))
    store = Instruction(Do.STORE, word, (0,), slot=1, strides=(0,))
    program = Program((1,), 1, (source, store), (None if scalar else 0, 0))
    plan = planning.select(backend, program, context.preferences)
    plan.compile()
    stage = Stage.alone(plan, program, "write", "it writes one element")
    return remember(stages, (backend, context.preferences, itemsize, scalar), stage)


def _uncopied(value: Value, offset: int) -> tuple[Value, int]:
    """Where an element is in memory, if `value` only copies it from there, as `x[i]` does. Needs the lock."""
    if value.buffer is None and value.spec.op is scalar_ops.copy and not value.spec.layout.shape:
        (view,), ((source, start),) = value.spec.inputs, value.operands
        if view is not None and view.dtype is value.spec.layout.dtype and source.buffer is not None:
            return source, start + offset
    return value, offset


def write_element(
    storage: Storage, offset: int, itemsize: int, source: bytes | tuple[Value, int], context: Context
) -> bool:
    """Store an encoded scalar, or an element of the same dtype, in place; or return False if that takes more."""
    queue, scalar = context.queue, type(source) is bytes
    if itemsize == storage.nbytes or context.preferences.algorithm:
        return False
    stage = stages.get((queue.backend, context.preferences, itemsize, scalar)) or _stage(context, itemsize, scalar)
    if context.on_host:
        reads = [] if isinstance(source, bytes) else [source[0].buffer]
        write = functools.partial(_write, stage, storage, offset, source, context)
        return claiming((), (storage,), lambda: claiming(reads, (storage.value.buffer,), write))
    with lock:
        return _write(stage, storage, offset, source, context)


def _write(stage: Stage, storage: Storage, offset: int, source: bytes | tuple[Value, int], context: Context) -> bool:
    queue, old = context.queue, storage.value
    if (buffer := old.buffer) is None or is_shared(old):
        return False
    # No recipe waits on the host.
    if (mark := (0, 0) if context.on_host else pending.unread_mark(old)) is None:
        return False
    element: bytes | int
    faults = old.faults
    if isinstance(source, bytes):
        element = source
    else:
        value, start = _uncopied(*source)
        if value.buffer is None or (old.pinned and source[0].faults):
            return False
        value.buffer.read_on(queue)
        element, faults = value.buffer.address + start, merged(faults, source[0].faults)
    if buffer.queue is not queue or buffer.readers:
        buffer.write_on(queue)
    run_stage(stage, queue, (element, buffer.address + offset))
    planning.counters.uses += 1
    new = stored(buffer, context, pinned=old.pinned, faults=faults)
    new.unread_until = mark
    storage.hold(new)
    return True
