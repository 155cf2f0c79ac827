"""The launches before an ordered scatter, which mark the picks that a later one of the same place beats."""

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import Arguments, ceil_div
from ...._planning.plan import Executable
from ..descriptor import BEATEN_START, IndexDescriptor

THREADS, UNROLL = 256, 4
#: Up to this many picks, one block does everything in one launch.
MOST_ALONE = 2048
#: The grid has this many blocks for each multiprocessor at most, so that a launch with nothing to do ends soon.
BLOCKS_EACH = 8
#: A table beyond this share of the L2 cache is spared where no place is picked twice.
CACHE_SHARE = 1 / 2


def marker(driver: Driver, problem: IndexDescriptor) -> Executable:
    """Its operands are the addresses of the index and of the scratch memory."""
    contest = problem.last_pick_table
    lengths, line_strides = zip(*contest.axes, strict=True)
    alone = contest.picks <= MOST_ALONE
    sifts = contest.bits_start - contest.table_start > CACHE_SHARE * driver.cache_bytes
    sifts = sifts and not alone and contest.nbytes > contest.bits_start
    arguments = Arguments.reaching(contest.nbytes, kernel.reach(lengths, line_strides))
    arguments.pointers("const Index* index", "u8* scratch")
    arguments.indices(count=contest.picks, length=problem.length, line_strides=line_strides, alone=alone)
    arguments.indices(slot_bits=contest.slot_bits, table_start=contest.table_start, bits_start=contest.bits_start)
    arguments.indices(end=contest.nbytes)
    arguments.extents(lengths)
    constants = {"RANK": len(lengths), "HASHED": contest.slot_bits > 0, "SIFTS": sifts, "BEATEN_START": BEATEN_START}
    constants |= {"THREADS": THREADS, "UNROLL": UNROLL}
    types = [*kernel.typedefs(Index=problem.index_dtype), f"typedef {'u64' if contest.wide else 'u32'} Slot;"]
    blocks = 1 if alone else min(ceil_div(contest.picks, THREADS * UNROLL), BLOCKS_EACH * driver.multiprocessors)
    entries = ["clear_bits", "sift"] * sifts + ["clear_table"] * (not alone) + ["find_beaten"]
    launches = [Geometry(entry, (blocks, 1), THREADS) for entry in entries]
    return kernel.build(driver, "last_pick", "gather_scatter/last_pick", arguments, constants, launches, types)
