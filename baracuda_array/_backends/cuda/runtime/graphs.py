"""CUDA graphs, and the kernel that copies many small blocks to and from their memory."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

from ...._core.backend import MOST_COPIES, Starter
from . import kernel
from .driver import Driver, Geometry
from .launcher import Packer

_THREADS, _MOST_BLOCKS = 256, 64
_COPIES = f'#define THREADS {_THREADS}\n#define MOST_COPIES {MOST_COPIES}\n#include "runtime/copies.cuh"\n'


class _Graph:
    """The Runner of a graph, which takes no operands."""

    def __init__(self, driver: Driver, handle: Any) -> None:
        self._driver, self._handle = driver, handle

    def __call__(self, stream: int, operands: Sequence[Any]) -> None:
        self._driver.launch_graph(self._handle, stream)

    def __del__(self) -> None:
        if not self._driver.closed:
            self._driver.destroy_graph(self._handle)


def graph(driver: Driver, work: Callable[[int], None]) -> Starter | None:
    """See `StreamImpl.graph`."""
    handle = driver.capture(work)
    return None if handle is None else Starter(_Graph(driver, handle))


def copier(driver: Driver, sizes: Sequence[int]) -> Starter:
    """See `StreamImpl.copier`."""
    packs = [size // kernel.VECTOR_BYTES for size in sizes]
    constants = bytearray(16 * MOST_COPIES) + struct.pack(f"{MOST_COPIES}i", *packs, *[0] * (MOST_COPIES - len(packs)))
    packer = Packer(constants, tuple(range(0, 16 * len(packs), 8)), (8,) * (2 * len(packs)))
    blocks = min(max(kernel.ceil_div(max(packs), 2 * _THREADS), 1), _MOST_BLOCKS)
    launches = [Geometry("copy_blocks", (blocks, len(packs)), _THREADS)]
    return kernel.launcher(driver, kernel.load(driver, "copy_blocks", _COPIES), launches, packer)
