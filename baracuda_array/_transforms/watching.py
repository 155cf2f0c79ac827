"""What one call of a function reads, draws and does, so that a second call can be given the same and be compared."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._array.array import Array, get_layout, get_storage, make_view
from .._array.index_spec import IndexSpec
from .._array.record import clone
from .._array.tape import Tape, open_tapes, use_tapes
from .._array.transfer import host_view
from .._core import dtypes
from .._core.layout import layout_of
from .._core.scalar_ops import ScalarOp
from .._core.spec import Spec
from .._runtime import pending, sharing
from .._runtime.value import Storage, Value, next_epoch

T = TypeVar("T")


def not_repeated(how: str) -> RuntimeError:
    """The error for a second call that is unlike the first."""
    return RuntimeError(
        f"checkpoint: called again for the backward pass, the function {how}. It must do the same in each call; pass "
        "it as arguments whatever is replaced or changed in between, and draw random numbers with this library"
    )


def once(name: str, work: Callable[[], T]) -> T:
    """`work()`, which moves a generator on. A function that is being computed again gets the first result instead."""
    for tape in open_tapes()[::-1]:  # The innermost call's watcher comes first, and so is asked first.
        if isinstance(tape, Watcher):
            work = functools.partial(tape.draw, name, work)
    return work()


def whole(storage: Storage) -> Array:
    """All the bytes of a storage."""
    return make_view(storage, layout_of(storage.value.context.stream.backend, dtypes.uint8, (storage.nbytes,)))


def _preserved(storage: Storage) -> Value:
    """The present contents, with their marks, in a value that no write will change."""
    value = storage.value
    if value.exported:
        with use_tapes(()):
            copy = get_storage(clone(whole(storage))).value
        copy.marks, value = value.marks, copy
    sharing.save(value)
    return value


class Watcher(Tape):
    """A tape that tracks nothing, but is shown every op. A storage is *outside* if it is older than the call."""

    def __init__(self) -> None:
        super().__init__()
        self.start = self.stop = self.number
        #: The contents that each outside storage had when the call began.
        self.contents: dict[Storage, Value] = {}
        self.draws: list[tuple[str, Any]] = []
        #: For each event, a hash of its op and shapes, and one of what can send equal calls down different paths.
        self.events: list[tuple[int, int]] = []
        #: A hash of the events' scalars, host data, offsets and outside storages.
        self.data = 0
        self._add_event("call", (), [tape.number for tape in open_tapes() if not tape.watches()])

    def watches(self) -> bool:
        """See Tape."""
        return True

    def finish(self) -> None:
        """Note that the call has returned."""
        self.stop = next_epoch()

    def draw(self, name: str, work: Callable[[], T]) -> T:
        """See `once`."""
        result = work()
        self.draws.append((name, result))
        return result

    def meet(self, storage: Storage) -> None:
        """Note an outside storage before its first use."""
        self.contents[storage] = _preserved(storage)

    def _add_event(self, op: Any, data: Sequence[Any], conditions: Sequence[Any]) -> None:
        self.events.append((hash(op), hash(tuple(conditions))))
        self.data = hash((self.data, *data))

    def _identify(self, storage: Storage | None) -> int:
        if storage is None or storage.born >= self.start:
            return 0
        if storage not in self.contents:
            self.meet(storage)
        return id(storage)

    def _read(self, value: Value, storage: Storage | None, offset: int) -> tuple[Any, ...]:
        """What tells the operand apart. A new array over NumPy's memory is host data."""
        identity = self._identify(storage)
        if storage is not None and not identity and value.exported and value.context.on_host:
            return zlib.crc32(host_view(whole(storage)).data), offset
        return identity, offset

    def noticed(self, data: Any) -> None:
        """See Tape."""
        if type(data) is not Array:
            self._add_event(data.shape, [zlib.crc32(np.ravel(data, "K").view(np.uint8).data)], ())
            return
        layout, storage = get_layout(data), get_storage(data)
        value = storage.value
        found = self._read(value, storage, data._offset)
        self._add_event((layout.shape, layout.dtype), found, (value.buffer is None, value.exported))

    def tracks(self, x: Array) -> bool:
        """See Tape."""
        self.noticed(x)
        return False

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """See Tape."""
        data = [item if offset is None else self._read(item, item.owner(), offset) for item, offset in operands]
        stored = [(item.buffer is None, item.exported) for item, offset in operands if offset is not None]
        self._add_event((spec.name, spec.layout.shape, spec.layout.dtype), data, stored)

    def assigning(self, target: Array, source: Array | None) -> None:
        """See Tape."""
        for x in (target,) if source is None else (target, source):
            self.noticed(x)

    def scattering(self, op: ScalarOp | None, picks: IndexSpec, values: Array) -> None:
        """See Tape. The op that follows shows its operands."""


class Repeater(Watcher):
    """Watches a second call, in which the outside storages have their earlier contents. `restore` must follow."""

    def __init__(self, first: Watcher) -> None:
        super().__init__()
        self._first, self._later = first, dict[Storage, Value]()
        self._cached: dict[Storage, Value] = {}

    def draw(self, name: str, work: Callable[[], T]) -> T:
        """See `once`."""
        found = self._first.draws[len(self.draws) : len(self.draws) + 1]
        if not found or found[0][0] != name:
            raise not_repeated("makes other random draws")
        self.draws += found
        result: T = found[0][1]
        return result

    def rewind(self) -> None:
        """Give the outside storages the contents that the first call met."""
        for storage, value in self._first.contents.items():
            self._lend(storage, value)

    def _lend(self, storage: Storage, value: Value) -> None:
        # No write would know of a recipe that no storage holds.
        if storage.value is not value and storage.value.buffer is None:
            pending.evaluate([storage.value])
        self._later[storage] = storage.value
        storage.hold(value)

    def meet(self, storage: Storage) -> None:
        """See Watcher. The first call may have left a table behind for later ones to read."""
        if storage not in self._first.contents:
            if not self._first.start <= storage.born < self._first.stop:
                raise not_repeated("uses an array that it did not use the first time")
            self._cached[storage] = _preserved(storage)
            self._lend(storage, self._cached[storage])
        self.contents[storage] = storage.value

    def check(self) -> None:
        """Raise if the two calls differ in more than the library's own choices explain."""
        first = self._first
        if len(self.draws) != len(first.draws):
            raise not_repeated("makes other random draws")
        if any(storage.value is not value for storage, value in self._cached.items()):
            raise not_repeated("writes to an array that its first call made")
        if not self._cached and len(self.contents) != len(first.contents):
            raise not_repeated("leaves out an array that it used the first time")
        if [op for op, _ in self.events] == [op for op, _ in first.events]:
            if self.data != first.data:
                raise not_repeated("uses other numbers or arrays")
            return
        for (op, conditions), (first_op, first_conditions) in zip(self.events, first.events, strict=False):
            if op != first_op:
                break
            if conditions != first_conditions:
                return
        if not self._cached:
            raise not_repeated("does other ops")

    def restore(self) -> None:
        """Undo `rewind`, and the call's own writes to outside storages."""
        for storage, value in self._later.items():
            storage.hold(value)
