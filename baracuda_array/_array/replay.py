"""Recording a composite that keeps recurring as straight-line Python.

Each op of a composite checks its arguments, looks up its Spec and makes an array, though for the same layouts the
outcome is always the same recipes. Those are found once, on stand-ins. For `x * 2 + 1` they become:

    def recorder(x0):
        s0, o0 = x0._storage.value, x0._offset
        context = s0.context.plain
        v0 = lazy_value(spec0, ((s0, o0 + 0), (b'...', None), ), context)
        x = defer(spec1, ((v0, 0), (b'...', None), ), context)
        x._layout, x._offset = layout, 0
        return x
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._core.backend import Buffer, Context
from .._core.cache import bounded_put
from .._core.scope import enter_scope, leave_scope, running_tapes, scope
from .._runtime import pending
from .._runtime.launch import HOT, NeedsData
from .._runtime.value import Storage, Value, lazy_value, stored_value
from .array import Array, make_view
from .record import MOST_FUSED_PIECES, context_of, defer

#: What tracebacks and profilers call the generated code.
FILE_NAME = "<baracuda_array recorder>"
#: For each composite, settings and layouts: its calls so far, then its recorder, or None if it can have none.
recorders: dict[tuple[Any, ...], int | Callable[..., Array] | None] = {}
_scope = scope.get


def replay(composite: Callable[..., Array], settings: tuple[Hashable, ...], *arrays: Array | None) -> Array:
    """`composite(*settings, *arrays)`, which records ops that fuse and does nothing else.

    Those must depend on the settings and the layouts alone. The first of `arrays` is not None, and gives the stream.
    """
    if _scope() is None and not running_tapes and len(arrays) <= MOST_FUSED_PIECES:
        key = (composite, settings, *[None if x is None else x._layout for x in arrays])
        known = recorders.get(key, 0)
        if callable(known):
            return known(*arrays)
        if known is not None:
            bounded_put(recorders, key, known + 1 if known < HOT else _recorder(composite, settings, arrays))
    return composite(*settings, *arrays)


def placeholder(x: Array, address: int, context: Context) -> Array:
    """An array of the layout of `x`, which seems to be stored at `address`."""
    buffer, storage = Buffer(), Storage()
    buffer.address, buffer.nbytes, buffer.stream, buffer.readers = address, 0, context.stream, ()
    buffer.shared = False
    storage.nbytes = x._storage.nbytes
    storage.hold(stored_value(buffer, context))
    return make_view(storage, x._layout)


def _recorder(
    composite: Callable[..., Array], settings: Sequence[Any], arrays: Sequence[Array | None]
) -> Callable[..., Array] | None:
    assert arrays[0] is not None
    context, recorded = context_of(arrays[0]).plain, list[Value]()
    if not context.limit:
        return None
    given = [None if x is None else placeholder(x, 0, context) for x in arrays]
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
    return _compile(recipes, inputs, len(arrays), result) if plain else None


def _compile(recipes: Sequence[Value], inputs: dict[Value, int], count: int, result: Array) -> Callable[..., Array]:
    """The function of `count` arrays that makes `recipes` again, and returns a view like `result` of the last."""
    names = {value: f"s{number}" for value, number in inputs.items()}
    lines = [f"s{number}, o{number} = x{number}._storage.value, x{number}._offset" for number in inputs.values()]
    lines.append("context = s0.context.plain")
    for number, value in enumerate(recipes):
        operands = ""
        for source, offset in value.operands:
            start = f"o{inputs[source]} + {offset}" if source in inputs else offset
            operands += f"({source!r}, None), " if offset is None else f"({names[source]}, {start}), "
        names[value], make = ("x", "defer") if value is recipes[-1] else (f"v{number}", "lazy_value")
        lines.append(f"{names[value]} = {make}(spec{number}, ({operands}), context)")
    lines += [f"x._layout, x._offset = layout, {result._offset}", "return x"]
    head = f"def recorder({', '.join(f'x{number}' for number in range(count))}):"
    known: dict[str, Any] = {f"spec{number}": value.spec for number, value in enumerate(recipes)}
    known |= {"lazy_value": lazy_value, "defer": defer, "layout": result._layout}
    exec(compile("\n    ".join([head, *lines]), FILE_NAME, "exec"), known)
    function: Callable[..., Array] = known.pop("recorder")
    return function
