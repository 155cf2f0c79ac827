"""Finding the one plan that a call would run, by recording the call on stand-ins for its arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._core.backend import COST_LIMIT
from .._core.device_errors import Flag
from .._core.layout import Layout
from .._core.scope import enter_scope, leave_scope
from .._core.spec import Kind
from .._fusion import schedule
from .._fusion.graph import decode
from .._planning.selection import counters
from .._runtime import pending
from .._runtime.cuts import ancestry
from .._runtime.launch import NeedsData, lock
from .._runtime.value import Value
from .._runtime.walk import walk
from .array import Array, alignment
from .record import current_context
from .replay import placeholder
from .transfer import as_arrays

#: The stand-in for array n lies in the middle of the (n + 1)th span of this many bytes, above any real address.
_SPAN = 1 << 52


class RandomKey(bytes):
    """A generator's encoded key. A launch that takes one would repeat its draws if it were replayed."""


class Trace(NamedTuple):
    """One call as a single launch."""

    stage: schedule.Stage
    #: The layout and alignment of each array argument.
    inputs: list[tuple[Layout, int]]
    #: The launch's data: encoded scalars, and (array number, byte offset) for addresses.
    data: list[bytes | tuple[int, int]]
    #: The call's result is this view, from this byte offset, of the stage's last result.
    view: Layout
    offset: int
    #: Makes the call again on other arrays, where the launch alone would not do: it checks indices or values on the
    #: device, has other launches around it, or draws random numbers.
    again: Callable[[Sequence[Array]], Array] | None


def _substitute(item: Any, replace: Callable[[Array], Any]) -> Any:
    """`item` with each array replaced, also inside lists and tuples."""
    if type(item) in (list, tuple):
        return type(item)([_substitute(part, replace) for part in item])
    return replace(item) if isinstance(item, Array) else item


def _admit_real(recorded: Sequence[Value]) -> None:
    """A traced function may keep a result that it made from real arrays alone. That is ordinary pending work."""
    traced: set[Value] = set()
    for value in recorded:
        sources = (source for source, offset in value.operands if offset is not None)
        if any(source in traced or (source.buffer and source.buffer.address >= _SPAN) for source in sources):
            traced.add(value)
        else:
            pending.admit(value)


def trace(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Trace:
    """Record `function(*args, **kwargs)` without launching it."""
    name = getattr(function, "__name__", repr(function))
    arrays: list[Array] = []
    _substitute([args, list(kwargs.values())], arrays.append)
    if not arrays:
        raise TypeError(f"select: at least one argument of {name} must be an array")
    inputs = [(x._layout, alignment(x)) for x in as_arrays(arrays, "select")]
    context = current_context(arrays[0])
    placeholders = iter(
        [placeholder(x, n * _SPAN + _SPAN // 2 + alignment(x), context) for n, x in enumerate(arrays, 1)]
    )
    args, values = _substitute([args, list(kwargs.values())], lambda _: next(placeholders))
    names = list(kwargs)

    def again(given: Sequence[Array]) -> Array:
        block, arrays = object(), iter(given)
        positional, named = _substitute([args, values], lambda _: next(arrays))
        enter_scope(block, preferences=vars(context.preferences))
        try:
            result: Array = function(*positional, **dict(zip(names, named, strict=True)))
            pending.evaluate([result._storage.value])
            return result
        finally:
            leave_scope(block)

    recorded: list[Value] = []
    enter_scope(recorded, tracing=recorded.append)
    try:
        result = function(*args, **dict(zip(names, values, strict=True)))
        if not isinstance(result, Array) or result._storage.value.buffer is not None:
            raise ValueError(f"select: {name} launches nothing for these arguments, or does not return one array")
        if len(recorded) > 2 * COST_LIMIT:
            raise ValueError(f"select: {name} records {len(recorded)} ops, which is more than one plan can hold")
        with lock:
            done = walk([result._storage.value], context)
        if done.foreign is not None:
            raise NeedsData
        key, data = done.key[1:], done.data
    except NeedsData:
        raise ValueError(f"select: {name} reads, writes or moves elements, so it has no single plan") from None
    finally:
        leave_scope(recorded)
        _admit_real(recorded)
    flags = {leaf.buffer.address for leaf in ancestry(recorded)[1] if isinstance(leaf.buffer, Flag)}
    if any(isinstance(item, int) and item < _SPAN and item not in flags for item in data):
        raise ValueError(f"select: {name} uses an array that is not among its arguments")
    stages, _ = schedule.stages(decode(key), context.preferences)
    if len(stages) > 1:
        raise ValueError(f"select: {name} is a composite of {len(stages)} plans here; `profile` shows them")
    counters.uses += 1

    def locate(address: int) -> tuple[int, int]:
        number, position = divmod(address - _SPAN, _SPAN)
        return number, position - _SPAN // 2 - inputs[number][1]

    last = stages[0].results[-1].spec
    draws = any(isinstance(item, RandomKey) for item in data)
    if draws or flags or result._storage.value.faults or (last.kind is Kind.CALL and last.op.mutates):
        return Trace(stages[0], inputs, [], result._layout, result._offset, again)
    located = [item if isinstance(item, bytes) else locate(item) for item in data]
    return Trace(stages[0], inputs, located, result._layout, result._offset, None)
