"""What the layers that have row kernels share."""

from __future__ import annotations

from .._array.array import Array
from .._array.record import current_context

ROW_ALGORITHMS = ("held_rows", "cluster_rows", "split_rows")
SOFTMAX_ALGORITHMS = (*ROW_ALGORITHMS, "held_columns")
CHANNEL_ALGORITHMS = (*ROW_ALGORITHMS, "split_columns")
#: The longest row that a fused reduction holds in registers with several blocks on each multiprocessor.
FUSED_ROW_BYTES = 32 << 10


def better_fused(x: Array, length: int) -> bool:
    """Whether the composite moves half the bytes, by reading rows of `length` that `x` has yet to store.

    The choice shows in the last bits, so it is not made where those must repeat.
    """
    if x._storage.value.buffer is not None or length * x.itemsize > FUSED_ROW_BYTES:
        return False
    preferences = current_context(x).preferences
    forced = preferences.backend == "bespoke" or preferences.algorithm in (*SOFTMAX_ALGORITHMS, *CHANNEL_ALGORITHMS)
    return not (forced or preferences.deterministic)
