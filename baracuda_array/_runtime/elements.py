"""Writing one element. Python loops do it thousands of times, so it goes past the walk and the schedules."""

import functools

from .._core import dtypes, scalar_ops
from .._core.backend import Context
from .._core.cache import bounded_put
from .._core.device_errors import merge_faults
from .._fusion.fused_ops import MAP
from .._fusion.schedule import Stage
from .._planning.program import Instruction, Opcode, Program
from .._planning.selection import select
from . import pending
from .claims import with_claim
from .dispatch import dispatch_stage
from .launch import lock
from .value import Storage, Value, stored_value
from .writes import is_shared

_WORDS = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64, 16: dtypes.complex128}
#: By device, preferences, size of the element, and whether it comes as a scalar.
stages: dict[tuple[object, ...], Stage] = {}


def _stage(context: Context, itemsize: int, scalar: bool) -> Stage:
    backend, word = context.stream.backend, _WORDS[itemsize]
    source = (
        Instruction(Opcode.SCALAR, word, slot=0) if scalar else Instruction(Opcode.LOAD, word, slot=0, strides=(0,))
    )
    store = Instruction(Opcode.STORE, word, (0,), slot=1, strides=(0,))
    program = Program((1,), 1, (source, store), (None if scalar else 0, 0))
    plan = select(MAP, backend, program, context.preferences)
    plan.compile()
    stage = Stage.alone(plan, program, "write", "it writes one element")
    return bounded_put(stages, (backend, context.preferences, itemsize, scalar), stage)


def _copy_source(value: Value, offset: int) -> tuple[Value, int]:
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
    stream, scalar = context.stream, type(source) is bytes
    if itemsize == storage.nbytes or context.preferences.algorithm:
        return False
    stage = stages.get((stream.backend, context.preferences, itemsize, scalar)) or _stage(context, itemsize, scalar)
    if context.on_host:
        reads = [] if isinstance(source, bytes) else [source[0].buffer]
        write = functools.partial(_write, stage, storage, offset, source, context)
        return with_claim((), (storage,), lambda: with_claim(reads, (storage.value.buffer,), write))
    with lock:
        return _write(stage, storage, offset, source, context)


def _write(stage: Stage, storage: Storage, offset: int, source: bytes | tuple[Value, int], context: Context) -> bool:
    stream, old = context.stream, storage.value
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
        value, start = _copy_source(*source)
        if value.buffer is None or (old.exported and source[0].faults):
            return False
        value.buffer.read_on(stream)
        element, faults = value.buffer.address + start, merge_faults(faults, source[0].faults)
    if buffer.stream is not stream or buffer.readers:
        buffer.write_on(stream)
    dispatch_stage(stage, stream, (element, buffer.address + offset))
    new = stored_value(buffer, context, exported=old.exported, faults=faults)
    new.unread_until = mark
    storage.hold(new)
    return True
