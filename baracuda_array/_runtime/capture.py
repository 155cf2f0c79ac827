"""The log of a call that `jit` captures: its launches, and the blocks of memory that they use.

The call runs as any other does, in contexts of its own. So its launches are logged on whichever thread makes them, and
those of older recipes are not.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._core.backend import Buffer, Context, Starter, StreamImpl
from .._core.device_errors import Check, Faults, Flag, merge_faults
from .._core.preferences import Preferences
from .._core.scope import Jitted, uncapturable
from .._core.traced import Formula, Late
from .._fusion.schedule import Stage
from .value import Storage, Value, is_saved, next_epoch


class Block:
    """The memory of one buffer. Unless it is an input, a constant or a flag, the call has allocated it."""

    __slots__ = ("address", "check", "constant", "first", "is_written", "last", "nbytes", "offsets", "storages")

    def __init__(self, buffer: Buffer) -> None:
        #: In the captured call.
        self.address, self.nbytes = buffer.address, buffer.nbytes
        #: For an input, the storages that showed it when the call began, and whether the call writes it in place.
        self.storages: list[Storage] = []
        self.is_written = False
        self.constant: Buffer | None = None
        self.check: Check | None = None
        #: The numbers of the first and the last launch that use it, and the offsets that they are given.
        self.first = self.last = -1
        self.offsets: set[int] = set()


class Logged(NamedTuple):
    """One launch."""

    run: Starter
    stage: Stage
    #: Each is a Block with a byte offset, or anything else with zero.
    operands: list[tuple[Any, int]]
    #: Whether it may wait for the device, which a node of a graph cannot.
    waits: bool


class Capture(Jitted):
    """One call on one stream. A storage is *outside* if it is older than the call."""

    def __init__(self, stream: StreamImpl, numbers: Sequence[Any], generators: Sequence[Any]) -> None:
        super().__init__()
        self.stream, self.epoch = stream, next_epoch()
        #: What follows from the call's Python numbers, and from the states of its generators.
        self.numbers, self.draws = Formula(numbers), Formula(generators)
        self.log: list[Logged] = []
        self.blocks: weakref.WeakKeyDictionary[Buffer, Block] = weakref.WeakKeyDictionary()
        #: The outside storages that it has met, each with the block of its first contents if those were stored.
        self.inputs: dict[Storage, Block | None] = {}
        #: Those that it has given new contents.
        self.changed: dict[Storage, None] = {}
        #: Whether it reads what an older tape has saved, which does not follow the storage that it came from.
        self.reads_saved = False
        #: The checks that it makes.
        self.faults: Faults | None = None
        #: Called with each storage after a write to it, without the lock.
        self.wrote: Callable[[Storage], None] = lambda storage: None
        self._contexts: dict[Preferences, Context] = {}
        #: The outside storages whose first contents were recipes.
        self._waiting: dict[Value, Storage] = {}
        self._places: dict[int, tuple[Block, int]] = {}

    def context(self, home: StreamImpl, entered: StreamImpl | None, preferences: Preferences) -> Context:
        """See Jitted. All ops run on the call's stream."""
        if home.backend is not self.stream.backend:
            raise uncapturable(f"works on {home.backend.name} as well as {self.stream.backend.name}")
        if entered is not None and entered is not self.stream:
            raise uncapturable("enters a stream", "enter it around the call")
        if (context := self._contexts.get(preferences)) is None:
            context = self._contexts[preferences] = Context(self.stream, preferences)
            context.capture, context.resizes, context.plain = self, False, self.stream.context(preferences).plain
        return context

    def close(self) -> None:
        """From now on the call's contexts are ordinary ones."""
        super().close()
        self.numbers.is_open = self.draws.is_open = False
        for context in self._contexts.values():
            context.capture = None
        self.wrote = lambda storage: None

    def add_input(self, storage: Storage) -> None:
        """Note an outside storage, before its first change."""
        if storage not in self.inputs:
            self.inputs[storage] = None
            if storage.value.buffer is None:
                self._waiting[storage.value] = storage
            else:
                self._bind(storage, storage.value.buffer)

    def _bind(self, storage: Storage, buffer: Buffer) -> None:
        if (block := self.blocks.get(buffer)) is None:
            block = self.blocks[buffer] = Block(buffer)
        block.storages.append(storage)
        self.inputs[storage] = block

    def changing(self, storage: Storage, value: Value) -> None:
        """Note that `storage` is about to hold `value`."""
        if storage.born < self.epoch:
            self.add_input(storage)
            self.changed[storage] = None
        if value.buffer is not None and (block := self.blocks.get(value.buffer)) is not None:
            block.is_written = True

    def block_of(self, value: Value) -> Block:
        """That of a stored value."""
        buffer = value.buffer
        assert buffer is not None
        if (storage := self._waiting.pop(value, None)) is not None:
            self._bind(storage, buffer)
        if value.context.capture is not self:
            owners = [value.owner(), *[other() for other in value.holders or () if buffer not in self.blocks]]
            for owner in owners:
                if owner is not None and owner.born < self.epoch and owner.value.buffer is buffer:
                    self.add_input(owner)
        if (block := self.blocks.get(buffer)) is not None:
            return block
        block = self.blocks[buffer] = Block(buffer)
        if value.context.capture is not self:
            block.constant = buffer
            if not is_saved(value):
                self.refusal = "uses an array that another thread made or replaced meanwhile"
        elif isinstance(buffer, Flag) and buffer.check is not None:
            block.check, self.faults = buffer.check, merge_faults(self.faults, value.faults)
        return block

    def reading(self, operands: Iterable[Any]) -> None:
        """Note the operands of the next launches, which are given as a recipe's are."""
        for value, offset in operands:
            if offset is not None and value.buffer is not None:
                self._places[value.buffer.address + offset] = self.block_of(value), offset

    def walked(self, recipes: Iterable[Value]) -> None:
        """`reading` for the operands of some recipes."""
        self.reading([operand for recipe in recipes for operand in recipe.operands])

    def launched(
        self, run: Starter, stage: Stage, operands: Sequence[Any], shifts: Sequence[int] | None,
        made: Sequence[Buffer], waits: bool,
    ) -> None:  # fmt: skip
        """Log a launch, for which the buffers `made` were allocated."""
        for buffer in made:
            block = self.blocks[buffer] = Block(buffer)
            self._places[buffer.address] = block, 0
        found: list[tuple[Any, int]] = []
        for number, item in enumerate(operands):
            if type(item) is not int or not item:
                is_foreign = type(item) is Late and item.formula not in (self.numbers, self.draws)
                found.append((bytes(item) if is_foreign else item, 0))
                continue
            block, offset = self._places[item]
            block.first, block.last = len(self.log) if block.first < 0 else block.first, len(self.log)
            if block.storages:
                block.offsets.add(offset)
            found.append((block, offset + (0 if shifts is None else shifts[number])))
        self.log.append(Logged(run, stage, found, waits))
