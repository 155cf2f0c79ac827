"""The host's buffers, and the freed blocks that are kept for reuse."""

from __future__ import annotations

import os
from sys import is_finalizing
from typing import Any

import numpy as np

from ..._core import native
from ..._core.backend import Buffer, StreamImpl
from ..._core.dtypes import HostArray, uint8
from ..._core.host_memory import address_of, numpy_view
from ..._core.layout import Layout
from ..._core.native import Int
from ..usage import SerialUsage

_PHYSICAL = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30

#: JAX copies host memory that is aligned less.
ALIGNMENT = 64
#: Blocks of up to this many bytes are kept by size, and larger ones in the order in which they were freed.
SMALL = 16 << 10
#: How many blocks are kept of each small size, and of all the large sizes together.
MOST_BLOCKS = 32
#: The most bytes in large blocks that are kept. A page that is new takes longer to get than to compute.
MOST_CACHED = min(_PHYSICAL // 8, 4 << 30)
#: Beyond this many cached bytes, a new block takes the place of old ones, so the cache adds little to the peak.
SLACK = 64 << 20

_ndarray = np.ndarray


class Block:
    """Some of the host's memory."""

    __slots__ = ("address", "latest", "memory", "size")

    address: int
    size: Int
    memory: Any
    #: The layout, offset and result of the last `view`. A loop asks for it again, also after the block was freed.
    latest: tuple[Any, ...]

    def __init__(self, address: int, array: HostArray) -> None:
        self.address, self.size, self.memory, self.latest = address, array.size, array.data, (None, 0, None)

    def view(self, layout: Layout, offset: Int) -> Any:
        """A NumPy array over these bytes, for the use of whoever holds the buffer."""
        known, start, array = self.latest
        if known is not layout or start != offset:
            strides = [stride * layout.itemsize for stride in layout.strides]
            array = _ndarray(layout.shape, layout.dtype, self.memory, offset, strides)
            self.latest = layout, offset, array
        return array


class HostBuffer(Buffer):
    """A block of ours, which goes back to its pool, or another library's memory, which `owner` keeps valid."""

    __slots__ = ("block", "owner", "pool")

    block: Block
    pool: Pool | None
    owner: object

    def __del__(self) -> None:
        pool: Pool | None = self.pool
        if pool is not None and not pool.is_exiting():
            pool.usage.count(-self.nbytes)
            # The cycle collector marks what it finalises beforehand. Another finaliser can then still use this buffer.
            if not native.is_finalized(self):
                pool.keep(self.block)


def _new_buffer(block: Block, nbytes: Int, stream: StreamImpl, owner: object) -> HostBuffer:
    buffer: HostBuffer = HostBuffer.__new__(HostBuffer)
    buffer.pool, buffer.block, buffer.owner = None, block, owner
    buffer.place(block.address, nbytes, stream)
    return buffer


def adopt(address: int, nbytes: Int, stream: StreamImpl, owner: object) -> HostBuffer:
    """A buffer over another library's memory."""
    array = numpy_view(address, uint8, (nbytes,), (1,)) if address and nbytes else np.empty(0, uint8)
    return _new_buffer(Block(address, array), nbytes, stream, owner)


def _round_up(nbytes: Int) -> Int:
    """One of eight sizes between two powers of two, so that a block also serves shapes that are nearly the same."""
    step: Int = 64
    while step < nbytes >> 4:
        step *= 2
    return (nbytes + step - 1) & -step


def _total(blocks: list[Block]) -> Int:
    total: Int = 0
    block: Block
    for block in blocks:
        total += block.size
    return total


class Pool:
    """The allocator of the host.

    It takes no lock, since the garbage collector frees buffers wherever a thread happens to be. A block belongs to
    whoever has taken it out of its list, which is one step.
    """

    __slots__ = ("is_exiting", "large", "small", "usage")

    usage: SerialUsage
    small: dict[int, list[Block]]
    #: Oldest first.
    large: list[Block]

    def __init__(self, usage: SerialUsage) -> None:
        self.usage, self.small, self.large = usage, {}, []
        # At exit a buffer can outlive this module's names.
        self.is_exiting = is_finalizing

    def allocate(self, nbytes: Int, stream: StreamImpl) -> HostBuffer:
        """See StreamImpl."""
        size: Int = nbytes if nbytes > MOST_CACHED else _round_up(nbytes)
        block: Block | None = self._take(size)
        buffer = _new_buffer(self._new_block(size, nbytes) if block is None else block, nbytes, stream, None)
        self.usage.count(nbytes)
        buffer.pool = self
        return buffer

    def _take(self, size: Int) -> Block | None:
        block: Block
        try:
            if size <= SMALL:
                blocks: list[Block] | None = self.small.get(size)
                return blocks.pop() if blocks else None
            for block in self.large[::-1]:
                if block.size == size:
                    self.large.remove(block)
                    return block
        except (IndexError, ValueError):
            pass  # Another thread was quicker.
        return None

    def _new_block(self, size: Int, nbytes: Int) -> Block:
        if size > SMALL:
            self._trim(max(SLACK, _total(self.large) - size))
        try:
            array = np.empty(size + ALIGNMENT - 1, uint8)
        except MemoryError:
            if not self.cached():
                message = f"out of memory on cpu: asked for {nbytes:,} bytes, with {self.usage.in_use:,} in use"
                raise MemoryError(message) from None
            self.clear()
            return self._new_block(size, nbytes)
        address = address_of(array)
        skipped = -address % ALIGNMENT
        return Block(address + skipped, array[skipped : skipped + size])

    def keep(self, block: Block) -> None:
        """Take back a block that nothing uses."""
        if block.size <= SMALL:
            blocks: list[Block] | None = self.small.get(block.size)
            if blocks is None:
                self.small[block.size] = [block]
            elif len(blocks) < MOST_BLOCKS:
                blocks.append(block)
        elif block.size <= MOST_CACHED:
            self.large.append(block)
            self._trim(MOST_CACHED)

    def _trim(self, nbytes: Int) -> None:
        while len(self.large) > MOST_BLOCKS or _total(self.large) > nbytes:
            del self.large[:1]

    def cached(self) -> Int:
        """The bytes that are kept for reuse."""
        return sum([_total(blocks) for blocks in [self.large, *self.small.copy().values()]])

    def clear(self) -> None:
        """Give those back to the system."""
        self.small.clear()
        self.large.clear()
