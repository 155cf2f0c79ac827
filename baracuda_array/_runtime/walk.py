"""The walk over pending values that makes the key of a schedule. `_fusion/graph.py` describes its format."""

from collections.abc import Sequence
from typing import Any

from .._core import native
from .._core.backend import Buffer, Context
from .._core.native import Int
from .._fusion.graph import AGAIN, CARRIED, LIVE, WHOLE_DEMAND
from .value import Value, next_visit


class OtherContext(Exception):
    """The walk met a pending value of another context, which must be launched first."""


class Walk:
    """The key of some targets, their addresses and scalars, and their pending values. `walk` makes one."""

    __slots__ = ("addresses", "context", "data", "key", "nodes", "visit")

    context: Context
    visit: Int
    key: list[Any]
    data: list[Any]
    nodes: list[Any]
    #: The token of each address so far.
    addresses: dict[int, int]

    def add(self, value: Value) -> Int:
        """Add a pending value after its operands, unless it is there already, and give its token.

        This is the host path's inner loop. The recursion is bounded by the limit on a recipe's cost.
        """
        if value.visit == self.visit:
            return value.note
        if value.context is not self.context:
            raise OtherContext(value)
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

    def _add_address(self, buffer: Buffer, offset: Any) -> None:
        address = buffer.address + offset if offset else buffer.address
        token: Any = len(self.data) * 16 + native.remainder_of_16(address)
        known = self.addresses.setdefault(address, token)
        if known == token:
            self.data.append(address)
        if buffer.stream is not self.context.stream:
            buffer.read_on(self.context.stream)
        self.key.append(known)


def walk(targets: Sequence[Value], context: Context) -> Walk:
    """The walk over those of `targets` that are pending. Its key starts with the preferences. Needs the lock."""
    done: Walk = Walk.__new__(Walk)
    done.context, done.visit, done.key = context, next_visit(), [context.preferences]
    done.data, done.nodes, done.addresses = [], [], {}
    target: Value
    for target in targets:
        if target.buffer is None:
            token = done.add(target)
            done.key.append(token)
    return done
