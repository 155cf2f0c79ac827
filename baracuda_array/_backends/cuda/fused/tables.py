"""One launch of a program for many contiguous arrays of any lengths, over kernels/fused/table.cuh."""

import functools

from ...._core import dtypes
from ...._planning.plan import Executable, Plan, Table
from ...._planning.program import Opcode, Program
from ..runtime import kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.launcher import BATCH_BYTES, Packer, TableLauncher
from . import reduction_body
from .codegen import Writer
from .packing import Packing
from .reduction_body import Structure

THREADS = 256
#: The sweeps of a block. One that reduces takes several, which repay its merging.
MAP_TURNS, REDUCTION_TURNS = 1, 4
#: What a table has besides its entries and their first blocks, with the most padding.
_OTHER_BYTES = 32


def offer(plan: Plan, driver: Driver, program: Program, packing: Packing, unroll: int) -> None:
    """Give a plan its table. The program's accesses must be contiguous, or be of one element."""
    plan.table = functools.cache(functools.partial(_table, plan, driver, program, packing, unroll))


def _table(single: Plan, driver: Driver, program: Program, packing: Packing, unroll: int) -> Table | None:
    structure = Structure(program) if program.reduces else None
    # A shifted load has the length of its array among the constants.
    if (structure and structure.passes > 1) or any(packing.is_shifted(program, i) for i in program.code):
        return None
    writer = Writer(program, packing)
    pieces = reduction_body.pieces(writer, structure) if structure else writer.map_pieces()
    entry = writer.arguments.packed()
    stride, length_bytes = len(entry.constants), dtypes.int32.itemsize
    capacity = (BATCH_BYTES - _OTHER_BYTES) // (stride + 4)
    turns, state_bytes = (REDUCTION_TURNS, structure.state_bytes) if structure else (MAP_TURNS, 0)
    span = THREADS * packing.width * unroll * turns
    sku = f"{'reduce' if structure else 'map'}.table.w{packing.width}.u{unroll}"

    def prepare() -> Executable:
        constants = {"THREADS": THREADS, "UNROLL": unroll, "TURNS": turns, "CAPACITY": capacity}
        constants |= {"RAGGED": packing.width > 1, "REDUCES": program.reduces, "ACROSS": 0, "STATE_BYTES": state_bytes}
        source = writer.source("fused/table", constants, pieces)
        module = kernel.load(driver, sku, source)
        names = ("reduce_table", "merge_table") if program.select(Opcode.REDUCE) else ("map_table",)
        kernels = [
            (driver.kernel(module.handle, Geometry(name, (1, 1), THREADS)), [1, 1, THREADS, 0]) for name in names
        ]
        # The length follows the operands, and is one of them here.
        end = entry.places[-1] + entry.sizes[-1]
        size = capacity * (stride + 4) + 20
        size += -size % (16 if 16 in entry.sizes else 8)
        packer = Packer(bytearray(size), (*entry.places, end + -end % length_bytes), (*entry.sizes, length_bytes))
        return Executable(TableLauncher(driver, module, kernels, packer, stride, capacity, span), source)

    return Table(Plan(sku, single.precision, prepare, candidates=single.candidates), capacity, span, state_bytes)
