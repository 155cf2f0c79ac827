"""The walk over pending values that makes the key of a schedule. `_fusion/graph.py` describes its format."""

from collections.abc import Sequence
from typing import Any

from .._core import native
from .._core.backend import Buffer, Context
from .._core.native import Int
from .._fusion.graph import AGAIN, CARRIED, LIVE, WHOLE_DEMAND
from .value import Value, next_visit

_ONE: Int = 1


class Walk:
    """The key of some targets, their addresses and scalars, and their pending values. `walk` makes one."""

    __slots__ = ("context", "data", "foreign", "key", "nodes", "seen", "visit")

    context: Context
    visit: Int
    key: list[Any]
    data: list[Any]
    nodes: list[Any]
    #: A bit for each address so far, by its hash.
    seen: Int
    #: A value of another context or a postponed write, if the walk met one. That comes first, and the rest is void.
    foreign: Value | None

    def add(self, value: Value) -> Int:
        """Add a pending value after its operands, unless it is there already, and give its token.

        This is the host path's inner loop. The recursion is bounded by the limit on a recipe's cost.
        """
        if value.visit == self.visit:
            return value.note
        if value.context is not self.context or value.postponed is not None:
            self.foreign = value
            return 0
        for item, offset in value.operands:
            if offset is None:
                self.key.append(None)
                self.data.append(item)
                continue
            source: Value = item
            if source.buffer is not None:
                self._add_address(source.buffer, offset)
            else:
                token = self.add(source)
                self.key.append((~token, offset) if offset else token)
        self.key.append(value.spec)
        if value.owner() is not None:
            self.key.append(AGAIN if value.demands and value.demands >= WHOLE_DEMAND else LIVE)
        elif value.demands:
            self.key.append(CARRIED)
        value.visit, value.note = self.visit, ~len(self.nodes)
        self.nodes.append(value)
        return value.note

    def _slot_of(self, address: Int) -> Int:
        slot: Int
        for slot in range(len(self.data)):
            if type(self.data[slot]) is int and native.integer_at(self.data, slot) == address:
                return slot
        return len(self.data)

    def _add_address(self, buffer: Buffer, offset: Int) -> None:
        address: Int = buffer.address + offset
        bit: Int = _ONE << native.mix(None, None, None, address) % 61
        slot: Int = self._slot_of(address) if self.seen & bit else len(self.data)
        if slot == len(self.data):
            self.seen |= bit
            self.data.append(address)
        if buffer.stream is not self.context.stream:
            buffer.read_on(self.context.stream)
        self.key.append(slot * 16 + (address & 15))


def walk(targets: Sequence[Value], context: Context) -> Walk:
    """The walk over those of `targets` that are pending. Its key starts with the preferences. Needs the lock."""
    done: Walk = Walk.__new__(Walk)
    done.context, done.visit, done.key = context, next_visit(), native.roomy_list()
    done.data, done.nodes, done.seen, done.foreign = native.roomy_list(), native.roomy_list(), 0, None
    done.key.append(context.preferences)
    target: Value
    for target in targets:
        if target.buffer is None:
            token = done.add(target)
            done.key.append(token)
    return done
