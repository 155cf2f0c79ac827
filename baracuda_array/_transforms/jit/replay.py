"""A finished capture: the conditions under which it holds, and how a call's results come from its launches."""

from __future__ import annotations

import functools
import gc
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import make_view
from ..._array.record import clone
from ..._core import device_errors, dtypes
from ..._core.backend import Buffer, Context, StreamImpl
from ..._core.device_errors import FLAG_BYTES, Faults, merge_faults, new_flag
from ..._core.layout import Layout, layout_of
from ..._fusion.schedule import Stage
from ..._planning.plan import Plan, Precision
from ..._runtime import pending, writes
from ..._runtime.capture import Block, Capture
from ..._runtime.dispatch import dispatch, is_profiling
from ..._runtime.launch import lock
from ..._runtime.player import Player, Port
from ..._runtime.value import Storage, Value, new_storage, stored_value
from ..._runtime.writes import new_region
from .signature import Signature


class NoRoomError(MemoryError):
    """A replay could not allocate what it needs, and has done nothing."""


class _Traffic(NamedTuple):
    """The Descriptor of a replay."""

    read: int
    written: int

    def traffic(self) -> tuple[int, int]:
        return self.read, self.written


def _bytes_of(storage: Storage, context: Context) -> Layout:
    return layout_of(context.stream.backend, dtypes.uint8, (storage.nbytes,))


def store_results(capture: Capture, storages: Sequence[Storage], context: Context) -> dict[Storage, Block]:
    """Launch all that the call leaves in `storages`, and give the new block of each that has one to itself."""
    pending.store([storage.value for storage in storages], False)
    device_errors.launch_unchecked()
    made: dict[Storage, Block] = {}
    taken: set[Block] = set()
    for storage in storages:
        with lock:
            block = capture.block_of(storage.value)
        if storage in block.storages:
            continue
        if block.storages or block.constant is not None or block in taken:
            storage.hold(clone(make_view(storage, _bytes_of(storage, context)))._storage.value)
            pending.evaluate([storage.value])
            block = capture.block_of(storage.value)
        made[storage] = block
        taken.add(block)
    for storage in storages:
        if storage.value.exported:
            device_errors.raise_now(capture.faults)
        else:
            storage.value.faults = merge_faults(storage.value.faults, capture.faults)
    return made


def has_escapes(capture: Capture, made: dict[Storage, Block]) -> bool:
    """Whether an array that the call has made lives on, other than as one of its results."""
    results = set(made.values())

    def found() -> bool:
        kept = [block for block in list(capture.blocks.values()) if block not in results]
        is_stored = any(not (block.storages or block.constant or block.check) for block in kept)
        return is_stored or any(value.context.capture is capture for value in pending.live_recipes())

    if not found():
        return False
    gc.collect()
    return found()


def _overlaps(buffers: Sequence[Any]) -> list[tuple[int, int, int]]:
    """Each buffer that starts inside another, with that one and the distance."""
    found, furthest = [], (0, 0, 0)
    for start, number, nbytes in sorted([(buffer.address, n, buffer.nbytes) for n, buffer in enumerate(buffers)]):
        if start < furthest[0]:
            found.append((number, furthest[1], start - furthest[2]))
        furthest = max(furthest, (start + nbytes, number, start))
    return found


def _span(low: int, high: int) -> tuple[int, int]:
    return low - low % 16, high + -high % 16


class Replay:
    """A call's storages are numbered: the signature's, any other outside ones, and then those that it returns."""

    def __init__(
        self, name: str, capture: Capture, signature: Signature, made: dict[Storage, Block], context: Context
    ) -> None:
        self._name, self._context, self._numbers, self._draws = name, context, capture.numbers, capture.draws
        hidden = [storage for storage in capture.inputs if storage not in signature.places]
        returned = [storage for storage in made if storage not in capture.inputs]
        #: Until `forget_storages`.
        self.places = {storage: n for n, storage in enumerate([*signature.storages, *hidden, *returned])}
        self._hidden = [(weakref.ref(storage), storage.value.exported) for storage in hidden]
        #: The number of the storage of each new block, and its size.
        self._made = [(self.places[storage], storage.nbytes) for storage in made]
        self._returned = len(returned)
        blocks = list({block: None for block in capture.inputs.values() if block is not None and block.first >= 0})
        self._reads = [self.places[block.storages[0]] for block in blocks]
        self._twins = [(self.places[b.storages[0]], self.places[other]) for b in blocks for other in b.storages[1:]]
        self._written = [n for n, block in enumerate(blocks) if block.is_written]
        targets = [blocks[n].storages[0] for n in self._written]
        self._targets = [(self.places[storage], _bytes_of(storage, context)) for storage in targets]
        self._exported = [n for n, block in enumerate(blocks) if block.storages[0].value.exported]
        self._overlaps = _overlaps([blocks[n].storages[0].value.buffer for n in self._exported])
        buffers = {block: buffer for buffer, block in capture.blocks.items()}
        saved = [n for n, b in enumerate(blocks) if capture.reads_saved and b in buffers and buffers[b].shared]
        self._saved = [(n, weakref.ref(buffers[blocks[n]])) for n in saved]
        spans = self._spans(capture, signature, made)
        #: Where the signature's views started, and the storages in which they must start there again.
        self._starts = signature.starts
        self._fixed = [n for n, storage in enumerate(signature.storages) if storage not in spans]
        flags = list({item: None for logged in capture.log for item, _ in logged.operands if _is_flag(item)})
        self._checks = [flag.check for flag in flags]
        ports = []
        for block in blocks:
            first = block.storages[0]
            span = None if first.value.exported else spans.get(first) or _span(0, first.nbytes)
            ports.append(Port(block, span, True, block.is_written))
        ports += [Port(flag, (0, FLAG_BYTES), True, True) for flag in flags]
        ports += [Port(block, _span(0, storage.nbytes), False, True) for storage, block in made.items()]
        self._player = Player(context.stream, capture.log, ports, [block.address for block in blocks])
        self._launches, stages = len(capture.log), [logged.stage for logged in capture.log]
        traffic = _Traffic(*map(sum, zip((0, 0), *[stage.descriptor.traffic() for stage in stages], strict=True)))
        plan = Plan.of_runner("jit.replay", Precision.exact(dtypes.uint8), self._player.play)
        self._stage = Stage.alone(plan, traffic, name)

    @staticmethod
    def _spans(capture: Capture, signature: Signature, made: dict[Storage, Block]) -> dict[Storage, tuple[int, int]]:
        """For the storages of which the call uses only the views that it was given, the bytes that those reach."""
        spans: dict[Storage, tuple[int, int]] = {}
        for x in signature.arrays:
            low, high = (x._offset + bound for bound in x._layout.reach)
            known = spans.get(x._storage, (low, high))
            spans[x._storage] = min(low, known[0]), max(high, known[1])
        kept = {}
        for storage, (low, high) in spans.items():
            block = capture.inputs[storage]
            is_inside = block is None or (len(block.storages) == 1 and all(low <= at < high for at in block.offsets))
            if is_inside and storage not in made:
                kept[storage] = _span(low, high)
        return kept

    def forget_storages(self, capture: Capture) -> None:
        """Let go of the captured call's arrays."""
        self.places = {}
        for block in capture.inputs.values():
            if block is not None:
                block.storages = []

    def __call__(self, signature: Signature) -> tuple[list[Storage], list[int], list[Any]] | None:
        """Launch, and give the storages, how far each one's views have moved, and the values of the numbers' slots.

        Gives None, with nothing done, if the capture does not hold for this call.
        """
        starts, storages, stream = signature.starts, signature.storages, self._context.stream
        shifts = [0] * (len(starts) + len(self._hidden) + self._returned)
        if starts != self._starts:
            shifts[: len(starts)] = [new - old for new, old in zip(starts, self._starts, strict=True)]
            if [n for n in self._fixed if shifts[n]]:
                return None
        if (numbers := self._numbers.evaluate(signature.numbers)) is None:
            return None
        storages = storages[:]
        storage: Storage | None
        value: Value
        for reference, exported in self._hidden:
            if (storage := reference()) is None or storage in signature.places or storage.value.exported != exported:
                return None
            storages.append(storage)
        values = _stored_values(storages, self._reads)
        if (self._twins or self._exported or self._saved) and not self._holds_for(storages, values):
            return None
        try:
            arena, buffers = self._player.reserve(), [pending.allocate(stream, nbytes) for _, nbytes in self._made]
        except MemoryError:
            raise NoRoomError from None
        faults: Faults | None = None
        flags: list[Buffer] = []
        for check in self._checks:
            flag, more = new_flag(stream, check, pending.allocate)
            flags.append(flag)
            faults = merge_faults(faults, more)
        for value in values:
            faults = merge_faults(faults, value.faults)
        work = functools.partial(self._launch, values, shifts, flags + buffers, arena, numbers, signature.generators)
        if self._written:
            regions = [new_region(storages[number], layout, 0) for number, layout in self._targets]
            writes.with_exclusive_access(regions, self._context, work, faults=faults)
        with lock:
            if not self._written:
                work()
            for (number, nbytes), buffer in zip(self._made, buffers, strict=True):
                value = stored_value(buffer, self._context, faults=faults)
                if number < len(starts) + len(self._hidden):
                    storages[number].hold(value)
                else:
                    storages.append(new_storage(value, nbytes))
        return storages, shifts, numbers

    def _holds_for(self, storages: Sequence[Storage], values: Sequence[Value]) -> bool:
        if any(storages[a].value.buffer is not storages[b].value.buffer for a, b in self._twins):
            return False
        if any(values[n].buffer is not saved() for n, saved in self._saved):
            return False
        return _overlaps([values[n].buffer for n in self._exported]) == self._overlaps

    def _launch(
        self, values: list[Value], shifts: list[int], others: list[Buffer], arena: Buffer | None, numbers: list[Any],
        generators: list[Any], *written: Buffer,
    ) -> None:  # fmt: skip
        stream, player = self._context.stream, self._player
        value: Value
        buffers: list[Any] = []
        for value in values:
            buffers.append(value.buffer)
        for n, buffer in zip(self._written, written, strict=True):
            buffers[n] = buffer
        addresses = _addresses(buffers, self._reads, shifts, others, stream)
        draws = self._draws.evaluate(generators) or []
        late = [(numbers if item.formula is self._numbers else draws)[item.slot] for item in player.late]
        player.prepare(addresses, arena.address if arena else 0, late)
        stage = self._stage
        if is_profiling():
            stage = stage._replace(
                reason=f"a replay of {self._launches} launches, {player.in_graphs} of them in graphs"
            )
        dispatch(player.play, stage, stream, ())


def _stored_values(storages: list[Storage], numbers: list[int]) -> list[Value]:
    values: list[Value] = []
    waiting: list[Value] = []
    for number in numbers:
        storage: Storage = storages[number]
        values.append(storage.value)
        if storage.value.buffer is None:
            waiting.append(storage.value)
    if waiting:
        pending.evaluate(waiting)
    return values


def _addresses(
    inputs: list[Buffer], numbers: list[int], shifts: list[int], others: list[Buffer], stream: StreamImpl
) -> list[int]:
    """Those of the ports, ready for work on `stream`. The inputs belong to the storages with these `numbers`."""
    addresses: list[int] = []
    buffer: Buffer
    for buffer in inputs:
        buffer.read_on(stream)
        addresses.append(buffer.address + shifts[numbers[len(addresses)]])
    for buffer in others:
        addresses.append(buffer.address)
    return addresses


def _is_flag(item: Any) -> bool:
    return type(item) is Block and item.check is not None
