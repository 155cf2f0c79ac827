"""Launching generated kernels: by a direct call of the driver, from another thread, or many tiny ones at once."""

from __future__ import annotations

import gc
from typing import Any

from ...._core import native
from ...._core.backend import Starter, operands_in
from ...._core.native import Int

#: The size of the interpreter's arguments, which is the most that a kernel can have with every driver.
BATCH_BYTES: Int = 4096
_NO_GRID = (0, 0, 0, 0)


class Packer:
    """Makes the bytes of a kernel's one parameter."""

    __slots__ = ("constants", "places", "sizes")

    #: The parameter, with zeros for the operands.
    constants: bytearray
    #: Where each operand starts, and how many bytes it has.
    places: tuple[int, ...]
    sizes: tuple[int, ...]

    def __init__(self, constants: bytearray, places: tuple[int, ...], sizes: tuple[int, ...]) -> None:
        self.constants, self.places, self.sizes = constants, places, sizes

    def pack(self, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None) -> bytearray:
        """The parameter for some operands, which are given as for `Starter.start`."""
        count: Int = len(data) if slots is None else len(slots)
        if count != len(self.places):
            raise TypeError(f"a kernel of {len(self.places)} operands was given {count}")
        arguments: bytearray = native.copy_bytes(self.constants)
        n: Int
        for n in range(count):
            slot: Int = n if slots is None else native.integer_at(slots, n)
            shift: Int = 0 if shifts is None else native.integer_at(shifts, n)
            native.put_operand(
                arguments, native.integer_at(self.places, n), native.integer_at(self.sizes, n), data[slot], shift
            )
        return arguments


class Launcher(Starter):
    """The Runner that launches some kernels of one module in order, with the same arguments."""

    __slots__ = ("batch", "driver", "entry", "has_run", "kernels", "module", "packer", "thread")

    #: The address of cuLaunchKernel, which may be called where `thread.direct`.
    entry: Int
    #: Each function with its blocks, layers, threads and bytes of shared memory.
    kernels: list[tuple[int, list[int]]]
    packer: Packer
    batch: Batch
    #: A first launch is never queued. It can fail for lack of resources, which its own call must raise.
    has_run: bool

    def __init__(self, driver: Any, module: object, kernels: list[tuple[int, list[int]]], packer: Packer) -> None:
        self.driver, self.thread, self.entry, self.module = driver, driver.thread, driver.launch_entry, module
        self.kernels, self.packer, self.batch, self.has_run = kernels, packer, driver.batch, False

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter."""
        if len(self.batch.data):
            self.batch.launch(may_wait)
        self.launch(stream, self.packer.pack(data, slots, shifts), may_wait)

    def launch(self, stream: Int, arguments: bytearray, may_wait: bool) -> None:
        """Launch with these arguments. If that `may_wait`, it can be left to the queue."""
        queue: Int = self.batch.queue if may_wait and self.has_run else 0
        for function, shape in self.kernels:
            if queue and native.push_launch(queue, function, stream, shape, arguments):
                continue
            self.batch.drain()
            if not self.thread.direct or native.launch_kernel(self.entry, function, stream, shape, arguments):
                self.driver.launch_packed(function, stream, shape, bytes(arguments))
        self.has_run = True


class Batch:
    """The launches that a driver has been given and has not made.

    The earlier ones are in the queue of `_core/launch_queue.h`. The latest are tiny programs of one stream, which wait
    to be interpreted, in order, by one launch. The driver flushes both before anything else that it is asked to do, so
    only the time of those launches can be seen.
    """

    __slots__ = ("check", "data", "is_launching", "launcher", "lock", "queue", "stream")

    #: The interpreter's, once that has been loaded.
    launcher: Launcher | None
    #: The programs. It is cleared after the launch, so that another thread finds it and waits for the lock.
    data: bytearray
    is_launching: bool
    stream: Int
    #: The address of the queue, or 0; and the function that raises for the status of a launch from it.
    queue: Int
    check: Any

    def __init__(self, lock: Any) -> None:
        self.launcher, self.data, self.stream, self.lock, self.is_launching = None, bytearray(), 0, lock, False
        self.queue, self.check = 0, None

    def open_queue(self, launch_entry: Int, set_context_entry: Int, context: Int, check: Any) -> None:
        """Let a thread make launches, given the addresses of cuLaunchKernel and cuCtxSetCurrent."""
        self.queue, self.check = native.new_queue(launch_entry, set_context_entry, context), check

    def add(self, stream: Int, program: bytearray) -> None:
        """Append a program. Only compiled code does, and no other thread runs between its last test and its end."""
        if self.is_launching:
            with self.lock:
                pass
        if stream != self.stream or len(self.data) + len(program) + 8 > BATCH_BYTES:
            self.launch(True)
        self.stream = stream
        self.data += program

    def flush(self) -> None:
        """Make all the launches. One that fails stays."""
        if len(self.data):
            self.launch(False)
        self.drain()

    def drain(self) -> None:
        """Make the launches of the queue."""
        status: Int = native.drain(self.queue)
        if status:
            self.check(status)

    def launch(self, may_wait: bool) -> None:
        """Launch the programs."""
        with self.lock:
            if self.data and not self.is_launching:
                self._launch(may_wait)

    def _launch(self, may_wait: bool) -> None:
        assert self.launcher is not None
        # Where the launch runs Python code, a finaliser could otherwise free their memory before it.
        collects: bool = not self.launcher.entry and gc.isenabled()
        try:
            if collects:
                gc.disable()
            self.is_launching = True
            self.launcher.launch(self.stream, self.data.ljust(BATCH_BYTES, b"\0"), may_wait)
            self.data = bytearray()
        finally:
            self.is_launching = False
            if collects:
                gc.enable()


class QueuedProduct(Starter):
    """The Runner of a product of cuBLASLt. After its first launch it can leave the library's call to the queue."""

    __slots__ = ("batch", "function", "has_run", "packer")

    batch: Batch
    has_run: bool
    #: Makes a Product of `_core/launch_queue.h`, for cublasLtMatmul, which is at the address `function`.
    packer: Packer

    def __init__(self, run: Any, batch: Batch, function: int, packer: Packer) -> None:
        self.run, self.batch, self.function, self.packer, self.has_run = run, batch, function, packer, False

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter."""
        if may_wait and self.has_run and self.batch.queue:
            if len(self.batch.data):
                self.batch.launch(True)
            arguments: bytearray = self.packer.pack(data, slots, shifts)
            if native.push_launch(self.batch.queue, self.function, stream, _NO_GRID, arguments):
                return
        self.run(stream, operands_in(data, slots, shifts))
        self.has_run = True


class Batched(Starter):
    """The Runner that adds a program to a batch."""

    __slots__ = ("batch", "packer")

    batch: Batch
    packer: Packer

    def __init__(self, batch: Batch, packer: Packer) -> None:
        self.batch, self.packer = batch, packer

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter."""
        self.batch.add(stream, self.packer.pack(data, slots, shifts))


class TableLauncher(Launcher):
    """The Runner of a Table. It fills in the struct of kernels/fused/table.cuh, and sizes the grids to suit."""

    __slots__ = ("capacity", "every_kernel", "span", "stride")

    #: The bytes of an entry, within which the packer's places are.
    stride: Int
    capacity: Int
    span: Int
    #: A reduction has a second, for the entries of several blocks.
    every_kernel: list[tuple[int, list[int]]]

    def __init__(
        self, driver: Any, module: object, kernels: list[tuple[int, list[int]]], packer: Packer, stride: Int,
        capacity: Int, span: Int,
    ) -> None:  # fmt: skip
        super().__init__(driver, module, kernels, packer)
        self.stride, self.capacity, self.span, self.every_kernel = stride, capacity, span, kernels

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter. It needs the lock."""
        data = operands_in(data, slots, shifts)
        packer: Packer = self.packer
        arguments: bytearray = native.copy_bytes(packer.constants)
        each: Int = len(packer.places)
        count: Int = len(data) // each
        tail: Int = self.capacity * self.stride
        # Integers are written as 8 bytes, so these go in the order of memory.
        native.put_operand(arguments, tail, 8, data[-1] if len(self.every_kernel) > 1 else 0, 0)
        native.put_operand(arguments, tail + 8, 8, count, 0)
        blocks: Int = 0
        entry: Int
        n: Int
        for entry in range(count):
            for n in range(each):
                at: Int = entry * self.stride + native.integer_at(packer.places, n)
                native.put_operand(arguments, at, native.integer_at(packer.sizes, n), data[entry * each + n], 0)
            length: Int = int.from_bytes(data[entry * each + each - 1], "little")
            blocks += (length + self.span - 1) // self.span
            native.put_operand(arguments, tail + 16 + 4 * entry, 8, blocks, 0)
        self.kernels = self.every_kernel[: 1 + (blocks > count)]
        for n in range(len(self.kernels)):
            self.kernels[n][1][0] = count if n else blocks
        if len(self.batch.data):
            self.batch.launch(may_wait)
        self.launch(stream, arguments, may_wait)
