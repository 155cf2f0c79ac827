"""Values, which are buffers or recipes for them, and the storage cells that hold them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from .._core.backend import Buffer, Context
from .._core.device_errors import Faults, in_doubt, merge_faults
from .._core.spec import INPUT, Spec

#: (value, byte offset of the view) for an array, and (encoded element, None) for a Python scalar.
Operand: TypeAlias = "tuple[Value, int] | tuple[bytes, None]"


class Value:
    """The immutable contents of a block of memory: a buffer, or until it is launched a recipe.

    `lazy_value` and `stored_value` make one. There is no `__init__`, because `defer` fills the slots faster itself.
    """

    __slots__ = (
        "buffer",
        "context",
        "cost",
        "demands",
        "eager",
        "exported",
        "faults",
        "marks",
        "operands",
        "owner",
        "shared",
        "spec",
        "unread_until",
    )

    buffer: Buffer | None
    #: The op that makes or made this value; `INPUT` if none did.
    spec: Spec
    #: Those of the recipe; empty once there is a buffer.
    operands: tuple[Any, ...]
    context: Context
    #: What this value adds to the cost of a recipe that reads it.
    cost: int
    #: Whether a recipe must launch at its call. Whatever reads an eager value is eager, and exported memory is.
    eager: bool
    #: Whether another library can see this value's memory.
    exported: bool
    #: Gives the Storage that holds this value, or None. It decides what is worth storing, never what is right.
    owner: Callable[[], Storage | None]
    #: How often this recipe has been computed and not kept.
    demands: int
    #: The checks on the device that this value depends on.
    faults: Faults | None
    #: What `pending.unread_mark` gave at the write in place that made this value.
    unread_until: tuple[int, int] | None
    #: For each tape's number, where on it this value comes from, and the bytes of its storage.
    marks: dict[int, tuple[tuple[int, int], int]] | None
    #: Whether more than its storage relies on the buffer, so that a write must go to a copy.
    shared: bool


def no_owner() -> None:
    """The `owner` of a value that no storage holds."""


def faults_of(operands: Iterable[Any]) -> Faults | None:
    """The checks that these operands depend on."""
    faults = None
    for source, offset in operands:
        if offset is not None and (more := source.faults) is not None and more is not faults:
            faults = more if faults is None else merge_faults(faults, more)
    return faults


def lazy_value(spec: Spec, operands: tuple[Operand, ...], context: Context) -> Value:
    """A value that is yet to be computed."""
    value = Value()
    value.buffer = value.marks = value.unread_until = None
    value.exported = value.shared = False
    value.spec, value.operands, value.context = spec, operands, context
    value.owner, value.demands, value.faults = no_owner, 0, faults_of(operands) if in_doubt else None
    value.cost, value.eager = 1, spec.eager
    for source, _ in operands:
        if isinstance(source, Value):
            value.cost += source.cost
            value.eager |= source.eager
    return value


def stored_value(buffer: Buffer, context: Context, *, exported: bool = False, faults: Faults | None = None) -> Value:
    """A value that is in `buffer`."""
    value = Value()
    value.marks = value.unread_until = None
    value.eager = value.exported = exported
    value.buffer, value.spec, value.operands, value.context = buffer, INPUT, (), context
    value.owner, value.demands, value.faults, value.shared = no_owner, 0, faults, False
    value.cost = buffer.nbytes // context.stream.backend.cost_unit
    return value


class Storage:
    """The mutable cell that an array and all its views share."""

    __slots__ = ("__weakref__", "nbytes", "value")

    nbytes: int
    value: Value

    def hold(self, value: Value) -> None:
        """Make `value` the contents."""
        value.owner = weakref.ref(self)
        previous = getattr(self, "value", None)
        self.value = value
        if previous is not None and previous is not value and previous.owner() is self:
            previous.owner = no_owner
