"""Buffers that more than one storage shows, and the writes that wait for the others to go.

An *alias* shares a buffer until one of the two is written. Whoever updates an array functionally, as in
`x = x.at[i].set(v)`, still holds the old one during the call. So a small write to an alias is *postponed* until its
result is needed. By then the old array has usually gone, and the write is done in place.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .._core import forking, native
from .._core.backend import Context
from .._core.device_errors import Faults
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.scope import is_tracing
from .._core.spec import Kind, Spec
from . import pending
from .claims import with_claim
from .launch import Unfinished, lock
from .value import Storage, Value, count_holders, is_saved, lazy_value, new_storage, stored_value

#: A part of a storage is small if it is this many times smaller. A storage of fewer bytes than LEAST_BYTES is copied
#: whole, which is quicker than any care.
SMALL_PART, LEAST_BYTES = 8, 32 << 10
#: A buffer with more aliases than this is never written again, which spares counting them.
MOST_HOLDERS: Int = 16
#: At most so many writes wait behind each other.
MOST_POSTPONED: Int = 16
_finishing = forking.held_across_fork(threading.RLock())


def is_small_part(nbytes: Int, whole: Int) -> bool:
    """Whether so many bytes are worth handling apart from a storage of `whole` bytes."""
    return bool(whole >= LEAST_BYTES and nbytes <= whole // SMALL_PART)


def nbytes_of(value: Value) -> Int:
    """Of the storage that a value fills."""
    if value.batch is not None:
        return value.batch.step
    return value.spec.layout.nbytes if value.buffer is None else value.buffer.nbytes


def save(value: Value) -> None:
    """Make `value`, which is not exported, last through every later write, with all that its recipe reads."""
    stack = [value]
    while stack:
        value = stack.pop()
        if not is_saved(value) and not value.exported:
            value.shared = True
            if value.buffer is not None:
                value.buffer.shared = True
            stack += [source for source, offset in value.operands if offset is not None]


def pins_much(recipe: Value) -> bool:
    """Whether saving a recipe would make the next of a run of writes copy a much larger array."""
    stack, seen = [recipe], set()
    value: Value
    while stack:
        value = stack.pop()
        for item, offset in value.operands:
            if offset is not None:
                source: Value = item
                if source.rewritten and not is_saved(source):
                    if is_small_part(recipe.spec.layout.nbytes, nbytes_of(source)):
                        return True
                elif source.buffer is None and not source.shared and source not in seen:
                    seen.add(source)
                    stack.append(source)
    return False


def _between_writes(storage: Storage, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """`work(*arguments)` under the lock, while no write to a storage is under way. The CPU's take a claim instead."""
    while True:
        value = storage.value
        given = storage, value, value.buffer, work, arguments
        found = with_claim((given[2],), (), _if_unchanged, given) if value.context.on_host else _if_unchanged(*given)
        if found is not None:
            return found[0]


def _if_unchanged(storage: Storage, value: Value, buffer: Any, work: Any, arguments: tuple[Any, ...]) -> Any:
    with lock:
        return [work(*arguments)] if storage.value is value and value.buffer is buffer else None


def twin_of(storage: Storage) -> Storage | None:
    """A new storage with the contents and marks of another; None if that is exported or holds a recipe."""
    twin: Storage | None = _between_writes(storage, _twin_of, (storage,))
    return twin


def _twin_of(storage: Storage) -> Storage | None:
    value = storage.value
    twin: Value
    if value.exported or (value.buffer is None and value.postponed is None):
        return None
    if value.buffer is not None:
        twin = stored_value(value.buffer, value.context, faults=value.faults)
    else:
        # It has the other as an operand, so that a write finds the recipes that read the buffer through it.
        flat = value.spec.layout
        twin = _waiting(flat, ((value, 0),), value.context, value.faults, Postponed(value, None, None))
    twin.marks, twin.rewritten, twin.shared = value.marks, value.rewritten, value.shared
    result = new_storage(twin, storage.nbytes)
    if value.holders is None:
        value.holders = [native.weak(storage)]
    twin.holders = value.holders
    _join(value, result)
    return result


def _join(value: Value, storage: Storage) -> None:
    """Count `storage` among those that show the buffer of `value`. Needs the lock."""
    holders = value.holders
    assert holders is not None
    kept = []
    for reference in holders:
        other: Storage | None = native.follow(reference)
        if other is not None and other.value.holders is holders:
            kept.append(reference)
    if len(kept) < MOST_HOLDERS:
        kept.append(native.weak(storage))
    else:
        save(value)
        save(storage.value)
    holders[:] = kept


class Postponed:
    """How a value gets its buffer: by `work` on a private storage that holds `before`. With none it is an alias.

    An interrupt can come between a write and its being noted, so `work` must give the same if it is called again.
    """

    __slots__ = ("before", "is_busy", "storage", "work")

    before: Value
    storage: Storage | None
    is_busy: bool

    def __init__(self, before: Value, storage: Storage | None, work: Callable[[Storage], object] | None) -> None:
        self.before, self.storage, self.work, self.is_busy = before, storage, work, False

    def __call__(self, value: Value) -> None:
        """Give `value` its buffer."""
        with _finishing:
            if value.postponed is not self:
                return
            if self.is_busy:
                raise Unfinished
            try:
                self.is_busy = True
                done = self._finish()
            finally:
                self.is_busy = False
            assert done.buffer is not None
            with lock:
                done.buffer.shared = done.buffer.shared or value.shared
                value.buffer, value.operands, value.postponed = done.buffer, (), None
                value.cost = done.buffer.nbytes // value.context.cost_unit

    def _finish(self) -> Value:
        before = self.before
        pending.evaluate([before])
        storage, work = self.storage, self.work
        if storage is None:
            return before
        if work is not None:
            try:
                work(storage)
            except Unfinished:
                # A recipe reads both the old elements and the new, so they need two buffers.
                save(storage.value)
                work(storage)
            self.work = None
        pending.evaluate([storage.value])
        return storage.value


def _waiting(flat: Layout, operands: tuple[Any, ...], context: Context, faults: Faults | None, how: Postponed) -> Value:
    value = lazy_value(Spec(Kind.INPUT, None, flat, (flat,), ()), operands, context)
    value.postponed, value.faults, value.rewritten, value.cost, value.eager = how, faults, True, 1, False
    return value


def _settle(value: Value) -> None:
    """Do the earlier writes that need no copy by now; or all of them, if too many wait."""
    chain: list[Value] = []
    writes: Int = 0
    while (how := value.postponed) is not None:
        chain.append(value)
        writes += how.storage is not None
        value = how.before
    while chain:
        after: Value = chain.pop()
        how = after.postponed
        if how is not None and how.storage is not None:
            if count_holders(value) > 1 and writes <= MOST_POSTPONED:
                return
            writes -= 1
        pending.evaluate([after])
        value = after


def should_postpone(storage: Storage, nbytes: Int) -> bool:
    """Whether a write of so many bytes had better wait, since it would copy the storage if it were done now."""
    value = storage.value
    if value.holders is None and value.postponed is None:
        return False
    if is_saved(value) or not is_small_part(nbytes, storage.nbytes) or is_tracing():
        return False
    _settle(value)
    return value.postponed is not None or count_holders(value) > 1


def postpone(
    storage: Storage, layout: Layout, work: Callable[[Storage], object], context: Context, faults: Faults | None
) -> None:
    """Give a storage the value that `work` will make of its contents, of which `layout` is a view."""
    flat = layout_of(layout.backend, layout.dtype, (storage.nbytes // layout.itemsize,))
    _between_writes(storage, _postpone, (storage, flat, work, context, faults))


def _postpone(storage: Storage, flat: Layout, work: Any, context: Context, faults: Faults | None) -> None:
    old = storage.value
    private = new_storage(old, storage.nbytes)
    if old.holders is not None:
        _join(old, private)
    new = _waiting(flat, (), context, faults, Postponed(old, private, work))
    if not context.on_host:
        pending.registry.append(native.weak(storage))
    storage.hold(new)
