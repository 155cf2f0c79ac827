"""Streams on a GPU, and the allocator behind them.

Memory comes from the driver's stream-ordered pool. Freed blocks wait in lists on their stream first, which saves the
8 microseconds that the driver takes for each.
"""

from __future__ import annotations

import collections
import contextlib
import gc
from collections.abc import Callable, Sequence
from typing import Any

from ...._core import native
from ...._core.backend import Backend, Buffer, MemoryInfo, Starter, StreamImpl, Timer
from ...._core.dtypes import HostArray
from ...._core.host_memory import address_of
from ...._core.native import Int
from ...usage import SerialUsage, Usage
from . import graphs, staging
from .driver import CudaError, Driver
from .launcher import Batch

LEGACY_STREAM = 0
#: The other handle of the legacy stream, which DLPack uses, and that of the calling thread's own default stream.
LEGACY_ALIAS, PER_THREAD_STREAM = 1, 2
#: The free lists keep blocks up to the second size. Those above the first are the first to go back to the pool.
_SMALL_BLOCK: Int = 1 << 20
LISTED_BLOCK = 1 << 30
#: Sizes up to this are rounded up to the driver's `size_bits`, so that a new size finds a block of an earlier one.
_ROUNDED_BLOCK: Int = 16 << 20
#: The free lists never make the pool hold more than this beyond the most that arrays have needed at once.
LISTED_TOTAL = 64 << 20
#: Host arrays up to this size are uploaded from a private copy, which saves waiting for the transfer.
PRIVATE_UPLOAD = 1 << 20
#: A result of up to this size can be written straight to the host.
MAILBOX_BYTES = 1 << 10


class Allocator:
    """The accounts of one GPU's memory."""

    def __init__(self, driver: Driver) -> None:
        #: Of the blocks that buffers hold.
        self.usage = Usage()
        self.driver, self.staging = driver, staging.Staging(driver)
        #: Those of the streams that have not been finalised.
        self.streams: set[_StreamHandle] = set()
        self._pool = Usage()
        #: The most bytes that arrays have needed since the last `trim`.
        self._most = 0
        #: The streams that each exported block went to, by address. They can be destroyed without our knowledge, so
        #: before the block is reused on any other we wait for the whole device.
        self.lent: dict[int, set[int]] = {}
        #: (event, owner) for foreign memory that we have dropped and that our kernels may still be reading.
        self.borrowed: collections.deque[tuple[Any, object]] = collections.deque()
        #: The addresses of those that are free.
        self.mailboxes: list[int] = []
        driver.accounts = self._accounts

    @property
    def taken(self) -> int:
        """Bytes taken from the pool: those in use and those in free lists."""
        return self._pool.in_use

    def take(self, nbytes: int, stream: CudaStream) -> int:
        """A block from the pool."""
        if self.borrowed:
            self.return_borrowed()
        if nbytes <= self.driver.total_memory:
            self._make_room(nbytes)
            for _ in range(2):
                try:
                    address = self.driver.allocate(nbytes, stream.handle)
                except MemoryError:
                    self.trim()  # Also after the last try, in which the pool may have taken all that was free.
                else:
                    self._pool.count(nbytes)
                    return address
        raise MemoryError(
            f"out of memory on {stream.backend.name}: asked for {nbytes:,} bytes, with {self._accounts()}"
        )

    def _make_room(self, nbytes: int) -> None:
        self._most = max(self._most, self.usage.in_use + nbytes)
        allowed = self._most + LISTED_TOTAL - nbytes
        if self.taken > allowed:
            for other in list(self.streams):
                while self.taken > allowed and other.drop_large():
                    pass
            if self.taken > allowed:
                self._empty_lists()

    def _accounts(self) -> str:
        info = self.info()
        return f"{info.in_use:,} in use and {info.cached:,} cached, of {self.driver.total_memory:,}"

    def give(self, address: int, nbytes: int, stream: int) -> None:
        """Return a block to the pool, once the work now on `stream` is done."""
        self._pool.count(-nbytes)
        if not self.driver.closed:
            self.driver.free(address, stream)

    def return_borrowed(self) -> None:
        """Let go of the foreign memory that our kernels have finished with."""
        with contextlib.suppress(IndexError):
            for _ in range(len(self.borrowed)):
                event, owner = self.borrowed.popleft()
                if self.driver.reached(event):
                    self.driver.destroy_event(event)
                else:
                    self.borrowed.append((event, owner))

    def trim(self) -> None:
        """Give everything unused back to the system."""
        self._most = 0
        self._empty_lists()
        self.driver.synchronize()
        self.return_borrowed()
        self.staging.release()
        with contextlib.suppress(IndexError):
            while True:
                self.driver.free_page_locked(self.mailboxes.pop())
        self.driver.trim()

    def info(self) -> MemoryInfo:
        """The accounts."""
        in_use = self.usage.in_use
        return MemoryInfo(in_use, max(0, self.driver.reserved() - in_use), self.usage.peak)

    def _empty_lists(self) -> None:
        for stream in list(self.streams):
            stream.empty_lists()


class _StreamHandle:
    """A stream's handle and free lists.

    The garbage collector can finalise a stream before the blocks that still need its handle. So the allocator keeps
    this object out of the collector's reach until then, and it is released only when the stream is really gone.
    """

    __slots__ = (
        "_allocator", "_bits", "_handle", "_lent", "_owner", "_slack", "_usage", "can_close", "free_lists", "large",
    )  # fmt: skip

    _bits: Int
    _slack: Int
    _usage: SerialUsage
    _lent: dict[int, set[int]]
    #: Whether its owner can close it without our knowledge. It then lists no large blocks.
    can_close: bool
    #: The addresses of the small free blocks and of the large ones, by their size.
    free_lists: dict[int, list[int]]
    large: dict[int, list[int]]

    def __init__(self, allocator: Allocator, handle: int, owner: object) -> None:
        self._allocator, self._handle, self._owner = allocator, handle, owner
        self._usage, self._lent = allocator.usage, allocator.lent
        self._slack, self._bits = allocator.driver.granule - 1, allocator.driver.size_bits
        self.can_close = owner is not None and handle != LEGACY_STREAM
        self.free_lists, self.large = {}, {}

    def allocate(self, stream: CudaStream, wanted: int) -> Buffer:
        """A block of at least so many bytes for `stream`, whose handle this is."""
        size: Int = native.clamp(wanted, 1, 1 << 62)
        slack = self._slack
        while size <= _ROUNDED_BLOCK and size >> self._bits > slack:
            slack += slack + 1
        nbytes: Any = (size - 1 | slack) + 1 if size < 1 << 62 else wanted
        listed: list[int] | None = (self.free_lists if size <= _SMALL_BLOCK else self.large).get(nbytes)
        try:
            address = listed.pop() if listed else 0
        except IndexError:  # Another thread took it.
            address = 0
        is_growth: bool = size > _SMALL_BLOCK or not address
        address = address or self._allocator.take(nbytes, stream)
        if is_growth:
            stream.backend.growth += nbytes
        block: _Block = _Block.__new__(_Block)
        block.place(address, nbytes, stream)
        self._usage.count(block.nbytes)
        return block

    def release(self, block: _Block) -> None:
        """Take back a block whose last writer was this stream."""
        self._usage.count(-block.nbytes)
        is_lent: bool = len(self._lent) > 0 and block.address in self._lent
        if (is_lent or len(block.readers)) and not self._allocator.driver.closed:
            block.write_on(block.stream)
            if not {self._handle}.issuperset(self._lent.pop(block.address, ())):
                self._allocator.driver.synchronize()
        # The cycle collector marks what it finalises beforehand. Another finaliser can then still read this block.
        if native.is_finalized(block):
            _collected.append((self, block.address, block.nbytes))
        else:
            self.keep(block.address, block.nbytes)

    def keep(self, address: int, nbytes: Int) -> None:
        """Let a free block be used again."""
        if nbytes > _SMALL_BLOCK and (self.can_close or nbytes > LISTED_BLOCK):
            self._allocator.give(address, nbytes, self._handle)
            return
        lists: dict[int, list[int]] = self.free_lists if nbytes <= _SMALL_BLOCK else self.large
        listed: list[int] | None = lists.get(nbytes)
        if listed is None:
            listed = lists.setdefault(nbytes, [])
        listed.append(address)
        if nbytes > _SMALL_BLOCK and lists.get(nbytes) is not listed:  # Another thread has just dropped the list.
            self._give_one(listed, nbytes)

    def _give_one(self, addresses: list[int], nbytes: int) -> bool:
        try:
            address = addresses.pop()
        except IndexError:
            return False
        self._allocator.give(address, nbytes, self._handle)
        return True

    def drop_large(self) -> bool:
        """Return one large block to the pool, of the size that was listed first; and say whether there was one."""
        for nbytes, addresses in list(self.large.items()):
            if self._give_one(addresses, nbytes):
                return True
            dropped = self.large.pop(nbytes, [])
            while self._give_one(dropped, nbytes):
                pass
        return False

    def empty_lists(self) -> None:
        """Return all the listed blocks to the pool."""
        while self.drop_large():
            pass
        blocks = []
        for nbytes, addresses in list(self.free_lists.items()):
            with contextlib.suppress(IndexError):
                while True:
                    blocks.append((addresses.pop(), nbytes))
        if blocks and self.can_close:
            self._allocator.driver.synchronize()
        for address, nbytes in blocks:
            self._allocator.give(address, nbytes, LEGACY_STREAM if self.can_close else self._handle)

    def __del__(self) -> None:
        driver = self._allocator.driver
        if driver.closed:
            return
        self.empty_lists()
        if self._owner is None:
            driver.destroy_stream(self._handle)


#: The blocks that the present run of the cycle collector has freed.
_collected: list[tuple[_StreamHandle, int, int]] = []


def _keep_collected(phase: str, details: object) -> None:
    while _collected:
        handle, address, nbytes = _collected.pop()
        handle.keep(address, nbytes)


gc.callbacks.append(_keep_collected)


class _Block(Buffer):
    """Memory of ours."""

    __slots__ = ()
    stream: CudaStream

    def __del__(self) -> None:
        _release(self)


def _release(block: _Block) -> None:
    stream: CudaStream = block.stream
    stream.owned.release(block)


class _Borrowed(Buffer):
    """Another library's memory."""

    __slots__ = ("owner",)
    stream: CudaStream
    owner: object

    def __del__(self) -> None:
        stream = self.stream
        if not stream.driver.closed:
            self.write_on(stream)
            stream.keep_until_done(self.owner)


class _EventTimer(Timer):
    def __init__(self, stream: CudaStream, work: Callable[[], None]) -> None:
        self._driver = stream.driver
        self._events = [self._driver.record(stream.handle, timed=True)]
        work()
        self._events.append(self._driver.record(stream.handle, timed=True))

    def seconds(self) -> float:
        return self._driver.seconds(*self._events)

    def since(self, other: _EventTimer) -> float:
        self._driver.finish(other._events[0])
        return self._driver.seconds(other._events[0], self._events[0])

    def __del__(self) -> None:
        for event in () if self._driver.closed else getattr(self, "_events", ()):
            self._driver.destroy_event(event)


class CudaStream(StreamImpl):
    """A CUDA stream: our own if `owner` is None, else one that lives as long as `owner`."""

    __slots__ = ("allocator", "batch", "driver", "owned")

    batch: Batch
    owned: _StreamHandle

    def __init__(self, backend: Backend, allocator: Allocator, handle: int, owner: object) -> None:
        super().__init__(backend, handle)
        self.allocator, self.driver, self.owned = allocator, allocator.driver, _StreamHandle(allocator, handle, owner)
        self.batch = allocator.driver.batch
        allocator.streams.add(self.owned)

    def __del__(self) -> None:
        self.allocator.streams.discard(self.owned)

    def allocate(self, nbytes: int) -> Buffer:
        """See StreamImpl."""
        return self.owned.allocate(self, nbytes)

    def adopt(self, address: int, nbytes: int, owner: object) -> Buffer:
        """See StreamImpl."""
        buffer = _Borrowed()
        buffer.owner = owner
        buffer.place(address, nbytes, self)
        return buffer

    def keep_until_done(self, owner: object) -> None:
        """Keep `owner` alive until the work now on this stream is done."""
        self.allocator.borrowed.append((self.driver.record(self.handle), owner))
        self.allocator.return_borrowed()

    def upload(self, address: int, host: HostArray) -> None:
        """See StreamImpl."""
        nbytes = host.nbytes
        # The caller's array may be page-locked, and then the driver would read it after we return.
        if nbytes <= PRIVATE_UPLOAD:
            private = host.copy(order="K")
            self.driver.upload(address, address_of(private), nbytes, self.handle)
            if self.driver.reads_late:
                self.keep_until_done(private)
        elif nbytes >= staging.SMALLEST and not self.driver.is_page_locked(address_of(host)):
            self.allocator.staging.upload(address, host, self.handle)
        else:
            self.driver.upload(address, address_of(host), nbytes, self.handle)
            self.synchronize()

    def download(self, host: HostArray, address: int) -> None:
        """See StreamImpl."""
        if len(host) < staging.SMALLEST:
            self.driver.download(host, address, self.handle)
        else:
            self.allocator.staging.download(host, address, self.handle)

    def can_wait(self) -> bool:
        """See StreamImpl. The owner of a foreign stream can destroy it as soon as our arrays on it are gone."""
        return not self.owned.can_close

    def can_batch(self) -> bool:
        """See StreamImpl. With several GPUs a launch goes through the bindings, where it could be interrupted."""
        launcher = self.batch.launcher
        return launcher is not None and (self.batch.queue != 0 or not launcher.entry or launcher.thread.direct)

    def flush(self) -> None:
        """See StreamImpl."""
        self.batch.flush()

    def has_graphs(self) -> bool:
        """See StreamImpl."""
        return True

    def graph(self, work: Callable[[int], None]) -> Starter | None:
        """See StreamImpl."""
        return graphs.graph(self.driver, work)

    def copier(self, sizes: Sequence[int]) -> Starter:
        """See StreamImpl."""
        return graphs.copier(self.driver, sizes)

    def take_mailbox(self, nbytes: int) -> int:
        """See StreamImpl. Page-locked memory has the same address on the GPU."""
        if nbytes > MAILBOX_BYTES:
            return 0
        try:
            return self.allocator.mailboxes.pop()
        except IndexError:
            return self.driver.allocate_page_locked(MAILBOX_BYTES)

    def return_mailbox(self, address: int) -> None:
        """See StreamImpl."""
        self.allocator.mailboxes.append(address)

    def wait(self, other: StreamImpl) -> None:
        """See StreamImpl."""
        self._order(other.handle, self.handle)

    def wait_for_stream(self, handle: int) -> None:
        """See StreamImpl."""
        first = LEGACY_STREAM if handle == LEGACY_ALIAS else handle
        if first != self.handle:
            self._order(first, self.handle)

    def _order(self, first: int, second: int) -> None:
        event = self.driver.record(first)
        try:
            self.driver.wait(second, event)
        finally:
            self.driver.destroy_event(event)

    def synchronize(self) -> None:
        """See StreamImpl."""
        self.driver.synchronize(self.handle)
        if self.allocator.borrowed:
            self.allocator.return_borrowed()

    def timed(self, work: Callable[[], None]) -> Timer:
        """See StreamImpl."""
        return _EventTimer(self, work)

    def dlpack_stream(self) -> int:
        """See StreamImpl."""
        return self.handle or LEGACY_ALIAS

    def hand_over(self, buffer: Buffer, stream: Any) -> None:
        """See StreamImpl."""
        if stream is not None and (type(stream) is not int or stream < -1 or stream == 0):
            raise ValueError(f"__dlpack__: stream must be None, -1, 1, 2 or a CUDA stream's handle, got {stream!r}")
        handle = LEGACY_STREAM if stream in (None, LEGACY_ALIAS) else stream
        buffer.write_on(self)
        if handle not in (-1, self.handle):
            try:
                self._order(self.handle, handle)
            except CudaError as error:
                raise ValueError(f"__dlpack__: {stream} is not a stream of {self.backend.name} ({error})") from None
        if isinstance(buffer, _Block):
            self.allocator.lent.setdefault(buffer.address, set()).add(handle)
