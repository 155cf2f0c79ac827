"""Values, which are buffers or recipes for them, and the storage cells that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from .._core import native
from .._core.backend import Buffer, Context
from .._core.device_errors import Faults, in_doubt, merge_faults
from .._core.native import Int
from .._core.spec import INPUT, Spec

#: (value, byte offset of the view) for an array, and (encoded element, None) for a Python scalar.
Operand: TypeAlias = "tuple[Value, int] | tuple[bytes, None]"


class Value:
    """The immutable contents of a block of memory: a buffer, or until it is launched a recipe.

    `lazy_value` and `stored_value` make one.
    """

    __slots__ = (
        "batch", "buffer", "context", "cost", "demands", "depth", "eager", "exported", "faults", "holders", "marks",
        "note", "operands", "owned_by", "postponed", "rewritten", "shared", "spec", "unread_until", "visit",
    )  # fmt: skip

    buffer: Buffer | None
    #: Inside `vmap`, what takes the place of buffer and recipe. A recipe that reads such values has that of the
    #: innermost call, and is never launched.
    batch: BatchedStorage | None
    #: The op that makes or made this value; `INPUT` if none did.
    spec: Spec
    #: Those of the recipe; empty once there is a buffer.
    operands: tuple[Any, ...]
    context: Context
    #: What this value adds to the cost of a recipe that reads it.
    cost: Int
    #: The longest chain of recipes that ended here when this was recorded.
    depth: Int
    #: Whether a recipe must launch at its call. Whatever reads an eager value is eager, and exported memory is.
    eager: bool
    #: Whether another library can see this value's memory.
    exported: bool
    #: A weak reference to the Storage that holds this value, if one does.
    owned_by: Callable[[], Storage | None] | None
    #: How often this recipe has been computed and not kept.
    demands: Int
    #: The checks on the device that this value depends on.
    faults: Faults | None
    #: What `pending.unread_mark` gave at the write in place that made this value, or 0.
    unread_until: Int
    #: For each tape's number, the Place on it that this value comes from.
    marks: dict[int, Any] | None
    #: Whether it has been saved, so that a write must go to a copy.
    shared: bool
    #: Weak references to the storages that have shown this buffer as aliases. They all have this very list.
    holders: list[Any] | None
    #: Takes the place of the recipe where a write waits; calling it with the value stores that. See sharing.py.
    postponed: Any
    #: Whether a write to a part made it, which suggests that more will follow.
    rewritten: bool
    #: The number of the latest traversal that met this recipe, and what that one noted of it.
    visit: Int
    note: Int

    def owner(self) -> Storage | None:
        """The Storage that holds this value. It decides what is worth storing, never what is right."""
        storage: Storage | None = native.follow(self.owned_by)
        return storage

    def store(self, buffer: Buffer) -> None:
        """Replace the recipe with the buffer that a launch has been given for it."""
        self.buffer, self.operands = buffer, ()
        self.cost, self.eager = buffer.nbytes // self.context.cost_unit, False


class BatchedStorage:
    """Where the examples of a batched value are. See _array/batching.py."""

    __slots__ = ("batcher", "step", "storage")

    storage: Storage
    #: The bytes of one example.
    step: Int

    def __init__(self, batcher: Any, storage: Storage, step: Int) -> None:
        self.batcher, self.storage, self.step = batcher, storage, step


_visits: Int = 0
_epoch: Int = 0
_in_doubt: dict[Any, None] = in_doubt


def next_visit() -> Int:
    """The number of a new traversal. Those of shared recipes take turns, under the lock."""
    global _visits
    _visits += 1
    return _visits


def next_epoch() -> Int:
    """The number of a new tape or call of `vmap`. The storages made from now on are `born` at it or later."""
    global _epoch
    _epoch += 1
    return _epoch


def inner_batch(first: BatchedStorage | None, second: BatchedStorage | None) -> BatchedStorage | None:
    """That of the innermost call of `vmap`."""
    return second if first is None or (second is not None and second.batcher.number > first.batcher.number) else first


def of_all_examples(value: Value) -> Value:
    """The value that holds the elements of a batched one; any other itself."""
    while value.batch is not None:
        value = value.batch.storage.value
    return value


def check_not_batched(value: Value) -> None:
    """Raise for a value that has no single set of elements to read, to share or to give to a kernel."""
    if value.batch is not None:
        raise TypeError(
            "vmap: this array differs between the examples, so it cannot be read on the host, decide a branch or a "
            "shape, or go to another library or to a kernel of yours; use where, lax.cond or lax.while_loop, or return "
            "it from the mapped function"
        )


def faults_of(operands: Iterable[Any]) -> Faults | None:
    """The checks that these operands depend on."""
    faults = None
    for source, offset in operands:
        if offset is not None and (more := source.faults) is not None and more is not faults:
            faults = more if faults is None else merge_faults(faults, more)
    return faults


def _new_value(spec: Spec, operands: tuple[Any, ...], context: Context) -> Value:
    value: Value = Value.__new__(Value)
    value.spec, value.operands, value.context = spec, operands, context
    if not native.is_compiled():  # A compiled object starts so.
        value.batch = value.buffer = value.marks = value.faults = value.owned_by = None
        value.holders = value.postponed = None
        value.eager = value.exported = value.rewritten = value.shared = False
        value.demands = value.visit = value.depth = value.unread_until = 0
    return value


def lazy_value(spec: Spec, operands: tuple[Any, ...], context: Context) -> Value:
    """A value that is yet to be computed."""
    value = _new_value(spec, operands, context)
    cost: Int = 1
    depth: Int = 0
    eager: bool = spec.eager
    for item, offset in operands:
        if offset is not None:
            source: Value = item
            cost += source.cost
            eager = eager or source.eager
            if source.buffer is None:
                if source.depth >= depth:
                    depth = source.depth + 1
                if source.batch is not None:
                    value.batch = inner_batch(value.batch, source.batch)
    # Costs double wherever an operand is shared.
    value.cost, value.eager, value.depth = min(cost, 1 << 30), eager, depth
    if len(_in_doubt):
        value.faults = faults_of(operands)
    return value


def stored_value(buffer: Buffer, context: Context, *, exported: bool = False, faults: Faults | None = None) -> Value:
    """A value that is in `buffer`."""
    value = _new_value(INPUT, (), context)
    value.eager = value.exported = exported
    value.buffer, value.faults, value.cost = buffer, faults, buffer.nbytes // context.cost_unit
    return value


def batched_value(batch: BatchedStorage) -> Value:
    """A value that differs between the examples of a call of `vmap`."""
    whole: Value = batch.storage.value
    value = _new_value(INPUT, (), whole.context)
    value.batch, value.faults, value.cost = batch, whole.faults, 0
    return value


class Storage:
    """The mutable cell that an array and all its views share. `new_storage` makes one."""

    __slots__ = ("__weakref__", "born", "nbytes", "value")

    #: The epoch in which it was made.
    born: Int
    nbytes: Int
    value: Value

    def hold(self, value: Value) -> None:
        """Make `value` the contents."""
        if value.context.capture is not None:
            value.context.capture.changing(self, value)
        previous, value.owned_by = self.value, native.weak(self)
        self.value = value
        if previous is not value and previous.owner() is self:
            previous.owned_by = None


def count_holders(value: Value) -> Int:
    """The number of live aliases that show the buffer of `value`."""
    holders = value.holders
    count: Int = 0
    for reference in holders or ():
        storage: Storage | None = native.follow(reference)
        if storage is not None and storage.value.holders is holders:
            count += 1
    return count


def is_saved(value: Value) -> bool:
    """Whether the buffer of `value` must never be written."""
    return value.shared or (value.buffer is not None and value.buffer.shared)


def is_shared(value: Value) -> bool:
    """Whether more than one storage, or a tape, relies on the buffer of `value`."""
    return is_saved(value) or (value.holders is not None and count_holders(value) > 1)


def borrowed_storage(value: Value, nbytes: Int) -> Storage:
    """A storage that shows `value` and does not own it. It must not be written."""
    storage: Storage = Storage.__new__(Storage)
    storage.value, storage.nbytes, storage.born = value, nbytes, _epoch
    return storage


def new_storage(value: Value, nbytes: Int) -> Storage:
    """A storage that holds `value`."""
    storage = borrowed_storage(value, nbytes)
    value.owned_by = native.weak(storage)
    return storage
