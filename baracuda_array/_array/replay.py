"""Recording a composite that keeps recurring from a list of its ops.

Each op of a composite checks its arguments, looks up its Spec and makes an array, though for the same layouts the
outcome is always the same recipes. Those are found once, on stand-ins.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._core import native
from .._core.backend import Buffer, Context
from .._core.cache import Cache
from .._core.layout import Layout
from .._core.scope import enter_scope, is_plain, leave_scope
from .._core.spec import Spec
from .._runtime.cuts import ancestry
from .._runtime.launch import NeedsData
from .._runtime.value import Value, lazy_value, new_storage, stored_value
from .array import Array, get_layout, get_storage, make_view, operand
from .record import MOST_FUSED_PIECES, context_of, defer

#: A composite is given a Recorder after this many calls, which take about as long as making one.
HOT = 4
#: For each composite, settings and layouts: its calls so far, then its Recorder, or False if it can have none.
recorders: Cache = Cache()


class Recorder:
    """The recipes that a composite makes, and the view of the last that it returns."""

    __slots__ = ("layout", "offset", "recipes")

    #: An operand is an encoded scalar and None, or a number and an offset. The arguments are numbered first.
    recipes: list[tuple[Spec, list[tuple[Any, int | None]]]]
    layout: Layout

    def __init__(self, recipes: Sequence[Value], inputs: Sequence[Value | None], result: Array) -> None:
        numbers = {value: number for number, value in enumerate([*inputs, *recipes])}
        self.recipes = [(r.spec, [(numbers.get(item, item), start) for item, start in r.operands]) for r in recipes]
        self.layout, self.offset = result._layout, result._offset

    def record(self, arrays: tuple[Any, ...]) -> Array:
        """The composite's result for these arrays."""
        context = context_of(arrays[0]).plain
        made: list[Any] = native.roomy_list()
        for x in arrays:
            made.append(None if x is None else operand(x))
        sources: list[Any]
        for spec, sources in self.recipes:
            operands = tuple([_operand_for(source, made) for source in sources])
            if len(made) + 1 < len(arrays) + len(self.recipes):
                made.append((lazy_value(spec, operands, context), 0))
        return make_view(get_storage(defer(spec, operands, context)), self.layout, self.offset)


def _operand_for(source: tuple[Any, ...], made: list[Any]) -> tuple[Any, ...]:
    if source[1] is None:
        return source
    known: tuple[Any, ...] = made[source[0]]
    return (known[0], known[1] + source[1]) if source[1] else known


def replay(composite: Callable[..., Array], settings: tuple[Hashable, ...], *arrays: Array | None) -> Array:
    """`composite(*settings, *arrays)`, which records ops that fuse and does nothing else.

    Those must depend on the settings and the layouts alone. The first of `arrays` is not None, and gives the stream.
    """
    if is_plain() and len(arrays) <= MOST_FUSED_PIECES:
        key = (composite, settings, *[None if x is None else get_layout(x) for x in arrays])
        known = recorders.get(key)
        if type(known) is Recorder:
            recorder: Recorder = known
            return recorder.record(arrays)
        if known is not False:
            calls = known or 0
            recorders.put(key, calls + 1 if calls < HOT else _recorder(composite, settings, arrays) or False)
    return composite(*settings, *arrays)


def placeholder(x: Array, address: int, context: Context) -> Array:
    """An array of the layout of `x`, which seems to be stored at `address`."""
    buffer = Buffer()
    buffer.place(address, 0, context.stream)
    return make_view(new_storage(stored_value(buffer, context), x._storage.nbytes), x._layout)


def _recorder(
    composite: Callable[..., Array], settings: Sequence[Any], arrays: Sequence[Array | None]
) -> Recorder | None:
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
    inputs = [None if x is None else x._storage.value for x in given]
    recipes, leaves = ancestry([result._storage.value])
    plain = recipes and set(leaves).issubset(inputs) and result._storage.value.faults is None
    return Recorder(recipes, inputs, result) if plain else None
