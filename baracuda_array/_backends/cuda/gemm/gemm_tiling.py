"""The tilings of a matrix product on tensor cores (kernels/gemm/loop.cuh), and an estimate of what each costs."""

import math
from typing import NamedTuple

from ..runtime import grid
from ..runtime.kernel import ceil_div

#: The bytes of each row or column in a stage.
LINE = 128
#: The most bytes that aligning the first stage can skip.
SLACK = 8 * LINE - 16

# Estimates for one multiprocessor of an H100, in clocks. They only have to put the tilings in order.
#: The sums that get a whole stage's products in a clock, by wgmma and by mma.sync.
GROUP_RATE, WARP_RATE = 56, 20
#: The bytes that come from the L2 cache in a clock, and that go to memory.
LOAD_RATE, STORE_RATE = 52, 16
#: The wait for a stage that nothing hides, and the start and end of a block.
LATENCY, OVERHEAD = 700, 2500


class Tiling(NamedTuple):
    """A block's share of the result, and how it works on it."""

    #: Whether groups of four warps multiply, by wgmma. Otherwise single warps do, by mma.sync.
    warp_groups: bool
    rows: int
    columns: int
    stages: int
    warps: int
    #: How many blocks the registers of a multiprocessor are to hold.
    resident: int
    #: How many warps share a row, for mma.sync.
    across: int = 1

    @property
    def name(self) -> str:
        """For a sku."""
        return f"{'wgmma' if self.warp_groups else 'mma'}.{self.rows}x{self.columns}x{self.stages}"

    @property
    def threads(self) -> int:
        """In a block."""
        return 32 * self.warps

    @property
    def shared(self) -> int:
        """The bytes of shared memory, which holds the stages and afterwards the sums."""
        return SLACK + max(self.stages * (self.rows + self.columns) * LINE, self.rows * (self.columns + 8) * 4)

    @property
    def constants(self) -> dict[str, int]:
        """For the kernel's source."""
        sizes = {"ROWS": self.rows, "COLUMNS": self.columns, "STAGES": self.stages, "THREADS": self.threads}
        return sizes | {"WARP_GROUPS": self.warp_groups, "WARPS_ACROSS": self.across, "RESIDENT": self.resident}

    def tiles(self, rows: int, columns: int) -> int:
        """How many cover a result."""
        return ceil_div(rows, self.rows) * ceil_div(columns, self.columns)

    def together(self, shared_memory: int) -> int:
        """How many blocks run at once on a multiprocessor that can give one of them `shared_memory`."""
        return min(self.resident, grid.blocks_that_fit(self.shared, shared_memory))

    def clocks(self, blocks: int, steps: int, shared_memory: int) -> float:
        """About how long a multiprocessor takes over `blocks`, each of which goes through `steps` stages."""
        together, area = min(blocks, self.together(shared_memory)), self.rows * self.columns
        products = area / (GROUP_RATE if self.warp_groups else WARP_RATE)
        loads = (self.rows + self.columns) * LINE / LOAD_RATE
        # The two overlap, but not wholly.
        step = max(math.hypot(products, loads), LATENCY / (together * (self.stages - 1)))
        return blocks * (steps * step + (OVERHEAD + 2 * area / STORE_RATE) / together)


TILINGS = (
    Tiling(True, 192, 256, 4, warps=12, resident=1),
    Tiling(True, 128, 256, 4, warps=8, resident=1),
    Tiling(True, 128, 192, 5, warps=8, resident=1),
    Tiling(True, 128, 128, 3, warps=8, resident=2),
    Tiling(True, 256, 64, 2, warps=8, resident=2),
    Tiling(True, 192, 64, 3, warps=4, resident=2),
    Tiling(True, 128, 64, 3, warps=4, resident=3),
    Tiling(True, 64, 192, 3, warps=4, resident=2),
    Tiling(True, 64, 128, 3, warps=4, resident=3),
    Tiling(True, 64, 64, 4, warps=4, resident=3),
    Tiling(False, 128, 128, 3, warps=4, resident=2, across=2),
    Tiling(False, 128, 64, 3, warps=4, resident=3, across=2),
    Tiling(False, 64, 128, 3, warps=4, resident=3, across=2),
    Tiling(False, 64, 64, 3, warps=4, resident=4, across=2),
)
