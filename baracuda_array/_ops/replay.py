"""Recording a composite that keeps recurring as straight-line Python.

Each op of a composite checks its arguments, looks up its Spec and makes an array, though for the same layouts the
outcome is always the same recipes. Those are found once, on stand-ins. For `x * 2 + 1` they become:

    def recorder(x0):
        s0, o0 = x0._storage.value, x0._offset
        context = s0.context.plain
        v0 = Value()
        v0.buffer, v0.spec, v0.context, v0.owner, v0.demands = None, spec0, context, nobody, 0
        v0.operands, v0.weight = ((s0, o0 + 0), (b'...', None), ), 1 + s0.weight
        v0.faults = faults_of(v0.operands) if in_doubt else None
        x = defer(spec1, ((v0, 0), (b'...', None), ), context, 0 + v0.weight)
        x._layout, x._offset = layout, 0
        return x
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._core.backend import Buffer
from .._core.cache import remember
from .._core.context import Context, enter_scope, leave_scope, running_tapes, scope
from .._core.faults import in_doubt
from .._core.value import Storage, Value, faults_of, nobody, stored
from .._fusion import pending
from .._fusion.launch import HOT, NeedsData
from .array import Array, array_of
from .record import MOST_FUSED_PIECES, defer, home_of

#: What tracebacks and profilers call the generated code.
FILE_NAME = "<baracuda_array recorder>"
#: For each composite, settings and layouts: its calls so far, then its recorder, or None if it can have none.
recorders: dict[tuple[Any, ...], int | Callable[..., Array] | None] = {}
_scope = scope.get


def replayed(composite: Callable[..., Array], settings: tuple[Hashable, ...], *arrays: Array | None) -> Array:
    """`composite(*settings, *arrays)`, which records ops that fuse and does nothing else.

    Those must depend on the settings and the layouts alone. The first of `arrays` is not None, and gives the stream.
    """
    if _scope() is None and not running_tapes and len(arrays) <= MOST_FUSED_PIECES:
        key = (composite, settings, *[None if x is None else x._layout for x in arrays])
        known = recorders.get(key, 0)
        if callable(known):
            return known(*arrays)
        if known is not None:
            remember(recorders, key, known + 1 if known < HOT else _recorder(composite, settings, arrays))
    return composite(*settings, *arrays)


def stand_in(x: Array, address: int, context: Context) -> Array:
    """An array of the layout of `x`, which seems to be stored at `address`."""
    buffer, storage = Buffer(), Storage()
    buffer.address, buffer.nbytes, buffer.queue, buffer.readers = address, 0, context.queue, ()
    storage.nbytes = x._storage.nbytes
    storage.hold(stored(buffer, context))
    return array_of(storage, x._layout)


def _recorder(
    composite: Callable[..., Array], settings: Sequence[Any], arrays: Sequence[Array | None]
) -> Callable[..., Array] | None:
    assert arrays[0] is not None
    context, recorded = home_of(arrays[0]).plain, list[Value]()
    if not context.limit:
        return None
    given = [None if x is None else stand_in(x, 0, context) for x in arrays]
    try:
        enter_scope(recorded, tracing=recorded.append)
        result = composite(*settings, *given)
    except NeedsData:
        return None
    finally:
        leave_scope(recorded)
    inputs = {x._storage.value: number for number, x in enumerate(given) if x is not None}
    recipes, leaves = pending.ancestry([result._storage.value])
    plain = recipes and leaves.issubset(inputs) and result._storage.value.faults is None
    return _compiled(recipes, inputs, len(arrays), result) if plain else None


def _compiled(recipes: Sequence[Value], inputs: dict[Value, int], count: int, result: Array) -> Callable[..., Array]:
    """The function of `count` arrays that makes `recipes` again, and returns a view like `result` of the last."""
    names = {value: f"s{number}" for value, number in inputs.items()}
    lines = [f"s{number}, o{number} = x{number}._storage.value, x{number}._offset" for number in inputs.values()]
    lines.append("context = s0.context.plain")
    for number, value in enumerate(recipes):
        operands = weight = ""
        for source, offset in value.operands:
            start = f"o{inputs[source]} + {offset}" if source in inputs else offset
            operands += f"({source!r}, None), " if offset is None else f"({names[source]}, {start}), "
            weight += "" if offset is None else f" + {names[source]}.weight"
        if value is recipes[-1]:
            lines.append(f"x = defer(spec{number}, ({operands}), context, 0{weight})")
            continue
        v = names[value] = f"v{number}"
        lines += [
            f"{v} = Value()",
            f"{v}.buffer, {v}.spec, {v}.context, {v}.owner, {v}.demands = None, spec{number}, context, nobody, 0",
            f"{v}.operands, {v}.weight = ({operands}), {value.spec.weight}{weight}",
            f"{v}.faults = faults_of({v}.operands) if in_doubt else None",
        ]
    lines += [f"x._layout, x._offset = layout, {result._offset}", "return x"]
    head = f"def recorder({', '.join(f'x{number}' for number in range(count))}):"
    known: dict[str, Any] = {f"spec{number}": value.spec for number, value in enumerate(recipes)}
    known |= {"Value": Value, "nobody": nobody, "defer": defer, "layout": result._layout}
    known |= {"faults_of": faults_of, "in_doubt": in_doubt}
    exec(compile("\n    ".join([head, *lines]), FILE_NAME, "exec"), known)
    function: Callable[..., Array] = known.pop("recorder")
    return function
