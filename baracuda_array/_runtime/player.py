"""Making the launches of a capture again, on other memory.

A graph holds its addresses and scalars. So it takes the runs of launches that use only temporaries and inputs that
have *settled* at one address. Any other small block is *staged*: copied to or from a fixed place, by one launch for
many. The remaining launches are made one by one.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import native
from .._core.backend import MOST_COPIES, Starter, StreamImpl
from .._core.cache import intern
from .._core.traced import Late
from .._planning.plan import round_to_boundary
from . import pending
from .arena import Arena, arenas, lay_out
from .capture import Block, Logged

#: Copying a block of up to this size takes less time than the launch that it keeps in a graph.
MOST_STAGED = 2 << 20
#: A run of fewer launches than this is quicker one by one.
FEWEST_IN_GRAPH = 3
#: An input has settled once it has kept its address for so many replays. Those that move are looked at so often.
SETTLED, REVIEW = 8, 64


class Port(NamedTuple):
    """A block whose address each replay supplies."""

    block: Block
    #: The bytes that may be touched, from a multiple of 16 up to one; None if the block must not be copied.
    span: tuple[int, int] | None
    #: Whether its contents matter before the launches, and after them.
    is_read: bool
    is_written: bool


class _Launch(NamedTuple):
    """What `Starter.start` takes."""

    run: Starter
    slots: tuple[int, ...]
    shifts: list[int]


class Player:
    """A log, ready to be played. Its first ports are the inputs, which were `captured` at these addresses."""

    def __init__(self, stream: StreamImpl, log: Sequence[Logged], ports: Sequence[Port], captured: list[int]) -> None:
        self._stream, self._log, self._ports, self._inputs = stream, log, ports, len(captured)
        if stream.has_graphs() and len(log) >= FEWEST_IN_GRAPH:
            stream.copier([0])  # This compiles its kernel, which must not happen under the lock.
        self._arena = intern(arenas, stream, Arena())
        #: The operands of all launches: each port's address, the arena's, the late scalars, and then all else.
        self._data: list[Any] = captured + [0] * (len(ports) - len(captured) + 1)
        self._slots: dict[Any, int] = {port.block: slot for slot, port in enumerate(ports)}
        items: list[Any] = [item for logged in log for item, _ in logged.operands]
        self.late: list[Any] = list({_key(item): item for item in items if type(item) is Late}.values())
        temporaries: dict[Block, None] = {}
        for item in (*self.late, *items):
            if type(item) is Block and item.constant is None:
                if item not in self._slots:
                    temporaries[item] = None
            elif _key(item) not in self._slots:
                self._slots[_key(item)] = len(self._data)
                self._data.append(item.constant.address if type(item) is Block and item.constant else item)
        offsets, self._scratch = lay_out([(block.first, block.last, block.nbytes) for block in temporaries])
        self._temporaries = dict(zip(temporaries, offsets, strict=True))
        #: The place in the arena of each block that could be staged.
        self._stages: dict[Block, int] = {}
        self.nbytes = self._scratch
        for block, span, _, _ in ports:
            if span is not None and span[1] - span[0] <= MOST_STAGED:
                self._stages[block] = self.nbytes - span[0]
                self.nbytes += round_to_boundary(span[1] - span[0])
        self._launches: list[_Launch] = []
        #: How many of the log's launches are in graphs.
        self.in_graphs = 0
        #: The number of replays, the one at which each input last moved, and the inputs whose addresses graphs hold.
        self._count, self._moved = 0, [-SETTLED] * len(captured)
        self._settled: set[int] | None = None

    def reserve(self) -> Any:
        """The arena's buffer, grown to suit, which the caller holds until it has played."""
        buffer = self._arena.buffer
        if self.nbytes and (buffer is None or buffer.nbytes < self.nbytes):
            buffer = self._arena.buffer = None
            buffer = self._arena.buffer = pending.allocate(self._stream, self.nbytes)
        return buffer

    def prepare(self, addresses: list[int], arena: int, late: list[bytes]) -> None:
        """Take the addresses of the ports and the late scalars. Needs the lock."""
        data, inputs = self._data, self._inputs
        self._count += 1
        if addresses[:inputs] != data[:inputs]:
            for slot in range(inputs):
                if addresses[slot] != data[slot]:
                    self._moved[slot] = self._count
                    if self._settled is not None and slot in self._settled:
                        self._settled = None
        if arena != data[len(addresses)]:
            self._settled = None
        data[: len(addresses) + 1 + len(late)] = *addresses, arena, *late
        if self._settled is None or not self._count % REVIEW:
            settled = {slot for slot, moved in enumerate(self._moved) if self._count - moved >= SETTLED}
            if settled != self._settled:
                self._settled = None  # The build can be interrupted.
                self._build(settled)
                self._settled = settled

    def play(self, handle: int, operands: Sequence[Any]) -> None:
        """The Runner of the replay that has been prepared."""
        data, may_wait = self._data, native.is_compiled() and self._stream.can_wait()
        for run, slots, shifts in self._launches:
            run.start(handle, data, slots, shifts, may_wait)
        self._stream.flush()

    def _build(self, settled: set[int]) -> None:
        moving = {port.block for slot, port in enumerate(self._ports) if slot not in settled}

        def fits_graph(logged: Logged) -> bool:
            items = [item for item, _ in logged.operands if type(item) is not Block or item not in self._stages]
            return not (logged.waits or any(type(x) is Late or (type(x) is Block and x in moving) for x in items))

        runs = [(fits, list(run)) for fits, run in itertools.groupby(self._log, fits_graph)]
        runs = [(fits and len(run) >= FEWEST_IN_GRAPH and self._stream.has_graphs(), run) for fits, run in runs]
        used = [item for fits, run in runs if fits for logged in run for item, _ in logged.operands]
        staged = moving.intersection([item for item in used if type(item) is Block])
        ports = [port for port in self._ports if port.block in staged]
        self._launches, self.in_graphs = self._copies([port for port in ports if port.is_read], inwards=True), 0
        for fits, run in runs:
            launches = [self._place(logged, staged) for logged in run]
            graph = self._graph(launches) if fits else None
            self._launches += launches if graph is None else [_Launch(graph, (), [])]
            self.in_graphs += 0 if graph is None else len(run)
        self._launches += self._copies([port for port in ports if port.is_written], inwards=False)

    def _place(self, logged: Logged, staged: set[Block]) -> _Launch:
        slots, shifts = [], []
        for item, offset in logged.operands:
            is_block = type(item) is Block
            start = (self._stages if item in staged else self._temporaries).get(item) if is_block else None
            slots.append(self._slots[_key(item)] if start is None else len(self._ports))
            shifts.append(offset + (start or 0))
        return _Launch(logged.run, tuple(slots), shifts)

    def _graph(self, launches: Sequence[_Launch]) -> Starter | None:
        def work(handle: int) -> None:
            for run, slots, shifts in launches:
                run.start(handle, self._data, slots, shifts, False)

        return self._stream.graph(work)

    def _copies(self, ports: Sequence[Port], *, inwards: bool) -> list[_Launch]:
        launches = []
        for first in range(0, len(ports), MOST_COPIES):
            ends: list[tuple[int, int]] = []
            sizes = []
            for block, span, _, _ in ports[first : first + MOST_COPIES]:
                low, high = span or (0, 0)
                pair = (len(self._ports), self._stages[block] + low), (self._slots[block], low)
                ends += pair if inwards else pair[::-1]
                sizes.append(high - low)
            slots, shifts = zip(*ends, strict=True)
            launches.append(_Launch(self._stream.copier(sizes), slots, list(shifts)))
        return launches


def _key(item: Any) -> Any:
    """Equal for operands that are the same in every replay."""
    return (item.formula, item.slot) if type(item) is Late else item
