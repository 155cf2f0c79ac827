"""Launching generated kernels, with a direct call of the driver."""

from collections.abc import Callable, Sequence
from typing import Any

from ...._core import native
from ...._core.native import Int


class Launcher:
    """The Runner that launches some kernels of one module in order, with the same arguments."""

    __slots__ = ("constants", "driver", "entry", "kernels", "module", "pack", "thread")

    #: The address of cuLaunchKernel, which may be called where `thread.direct`.
    entry: Int
    #: Each function with its blocks, layers, threads and bytes of shared memory.
    kernels: list[tuple[int, list[int]]]
    #: The arguments are what this makes of the operands, and then the constants.
    pack: Callable[..., bytes]
    constants: bytearray

    def __init__(
        self, driver: Any, module: object, kernels: list[tuple[int, list[int]]], pack: Callable[..., bytes],
        constants: bytearray,
    ) -> None:  # fmt: skip
        self.driver, self.thread, self.entry, self.module = driver, driver.thread, driver.launch_entry, module
        self.kernels, self.pack, self.constants = kernels, pack, constants

    def __call__(self, stream: int, operands: Sequence[Any]) -> None:
        self._launch(stream, self.pack(*operands) + self.constants)

    def _launch(self, stream: Any, data: bytes) -> None:
        shape: list[int]
        for function, shape in self.kernels:
            if not self.thread.direct or native.launch_kernel(
                self.entry, function, shape[0], shape[1], shape[2], shape[3], stream, data
            ):
                self.driver.launch_packed(function, stream, shape, data)
