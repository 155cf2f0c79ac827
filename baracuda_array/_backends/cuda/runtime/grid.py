"""The limits on the blocks of a launch: how many a grid can have, and how many run on a multiprocessor at once."""

from ...._planning.plan import Declined
from .kernel import ceil_div

#: The limits of the first axis, and of the second and third.
MOST_BLOCKS, MOST_LAYERS = 2**31 - 1, 2**16 - 1
#: What the driver keeps of a multiprocessor's shared memory for each block.
RESERVED_BYTES = 1 << 10


def check(blocks: int) -> None:
    """Raise Declined unless the first axis holds so many blocks."""
    if blocks > MOST_BLOCKS:
        raise Declined(f"it would take {blocks} blocks, and the grid's limit is {MOST_BLOCKS}")


def fold_blocks(blocks: int) -> tuple[int, int]:
    """A grid of at least so many blocks, which has more than one layer only if it must."""
    layers = ceil_div(blocks, MOST_BLOCKS)
    return ceil_div(blocks, layers), layers


def blocks_that_fit(shared: int, most_shared: int) -> int:
    """How many blocks of `shared` bytes a multiprocessor holds, if it can give a single one `most_shared`."""
    return (most_shared + RESERVED_BYTES) // (shared + RESERVED_BYTES)
