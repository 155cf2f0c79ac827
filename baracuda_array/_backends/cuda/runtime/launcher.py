"""Launching generated kernels, with a direct call of the driver, and gathering tiny ones into one launch."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from typing import Any

from ...._core import native
from ...._core.native import Int

#: The size of the interpreter's arguments, which is the most that a kernel can have with every driver.
BATCH_BYTES = 4096


class Launcher:
    """The Runner that launches some kernels of one module in order, with the same arguments."""

    __slots__ = ("batch", "constants", "driver", "entry", "kernels", "module", "pack", "thread")

    #: The address of cuLaunchKernel, which may be called where `thread.direct`.
    entry: Int
    #: Each function with its blocks, layers, threads and bytes of shared memory.
    kernels: list[tuple[int, list[int]]]
    #: The arguments are what this makes of the operands, and then the constants.
    pack: Callable[..., bytes]
    constants: bytearray
    batch: Batch

    def __init__(
        self, driver: Any, module: object, kernels: list[tuple[int, list[int]]], pack: Callable[..., bytes],
        constants: bytearray,
    ) -> None:  # fmt: skip
        self.driver, self.thread, self.entry, self.module = driver, driver.thread, driver.launch_entry, module
        self.kernels, self.pack, self.constants = kernels, pack, constants
        self.batch = driver.batch

    def __call__(self, stream: int, operands: Sequence[Any]) -> None:
        self.batch.flush()
        self.launch(stream, self.pack(*operands) + self.constants)

    def launch(self, stream: Any, data: bytes) -> None:
        """Launch with these bytes of arguments."""
        shape: list[int]
        for function, shape in self.kernels:
            if not self.thread.direct or native.launch_kernel(
                self.entry, function, shape[0], shape[1], shape[2], shape[3], stream, data
            ):
                self.driver.launch_packed(function, stream, shape, data)


class Batch:
    """The tiny programs of one stream that wait to be interpreted, in order, by one launch.

    The driver flushes it before anything else that it is asked to do, so only the time of that launch can be seen.
    """

    __slots__ = ("data", "is_launching", "launcher", "lock", "stream")

    #: The interpreter's, once that has been loaded.
    launcher: Launcher | None
    #: It is cleared after the launch, so that another thread finds it and waits for the lock.
    data: bytearray
    is_launching: bool

    def __init__(self, lock: Any) -> None:
        self.launcher, self.data, self.stream, self.lock, self.is_launching = None, bytearray(), 0, lock, False

    def add(self, stream: int, program: bytes) -> None:
        """Append a program."""
        with self.lock:
            if stream != self.stream or len(self.data) + len(program) + 8 > BATCH_BYTES:
                self.flush()
            self.stream = stream
            self.data += program

    def flush(self) -> None:
        """Launch the programs. If that fails, they stay."""
        if self.data:
            with self.lock:
                if self.data and not self.is_launching:
                    self._launch()

    def _launch(self) -> None:
        assert self.launcher is not None
        # Where the launch runs Python code, a finaliser could otherwise free their memory before it.
        collects: bool = not self.launcher.entry and gc.isenabled()
        try:
            if collects:
                gc.disable()
            self.is_launching = True
            self.launcher.launch(self.stream, bytes(self.data).ljust(BATCH_BYTES, b"\0"))
            self.data = bytearray()
        finally:
            self.is_launching = False
            if collects:
                gc.enable()


class Batched:
    """The Runner that adds a program to a batch. Its arguments are made as a Launcher's are."""

    __slots__ = ("batch", "constants", "pack")

    batch: Batch
    constants: bytearray

    def __init__(self, batch: Batch, pack: Callable[..., bytes], constants: bytearray) -> None:
        self.batch, self.pack, self.constants = batch, pack, constants

    def __call__(self, stream: int, operands: Sequence[Any]) -> None:
        self.batch.add(stream, self.pack(*operands) + self.constants)
