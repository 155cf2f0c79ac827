"""Programs that multiply large matrices by vectors, over kernels/fused/matvec.cuh.

Such a program has a kept axis for the rows and a reduced one for the columns. What does not change from row to row is
done once for each block, so a vector can be a costly formula, or have reductions of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...._core import dtypes, reduce_ops, scalar_ops
from ...._planning.plan import Executable, Plan
from ...._planning.program import Opcode, Program
from ..runtime import grid, kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import VECTOR_BYTES, WARP, ceil_div, ceil_power_of_two, floor_power_of_two
from .codegen import Writer, function, struct
from .packing import Packing
from .reduction_body import totals_members

#: The fewest elements of a matrix, and the fewest rows, for each multiprocessor.
FEWEST_ELEMENTS, FEWEST_ROWS = 4096, 4
#: The most threads of a block. A multiprocessor has registers for as many.
MAX_THREADS = 1024
#: The packs of the matrices that a thread has in flight.
IN_FLIGHT = 8
#: The most elements of the vectors that a thread holds, and the most packs that it loads to make them.
MOST_HELD, MOST_VECTOR_LOADS = 16, 8
#: The most instructions that a thread spends on the vectors, and on one element of a matrix.
VECTOR_WORK, MATRIX_WORK = 800, 6
MOST_SUMS = 4
#: The most rows of a block, which has at least as many threads.
MOST_ROWS = 64
#: The bytes for each multiprocessor that are asked for while the previous kernel ends. On an H100 a Llama's
#: step takes 4% longer with none, or with four times as many.
AHEAD_BYTES = 32 << 10

_COMMON, _ROW, _VECTOR, _MATRIX = frozenset[int](), frozenset({0}), frozenset({1}), frozenset({0, 1})


class Matvec(NamedTuple):
    """A program's parts, and how it lies over threads."""

    program: Program
    #: For each instruction, the axes along which it changes.
    axes: list[frozenset[int]]
    #: The instructions that sum a row, and the values of the vectors that go into those.
    sums: list[int]
    vectors: list[int]
    #: The elements of a pack, the packs of a row that a thread takes, and the rows that it has in flight.
    width: int
    held: int
    batch: int

    def numbers(self, axes: frozenset[int], *kinds: Opcode) -> list[int]:
        """The instructions of these kinds that change along just these axes."""
        return [n for n, i in enumerate(self.program.code) if self.axes[n] == axes and i.do in kinds]

    @property
    def makes_vectors(self) -> bool:
        """Whether it stores what is the same for every row, and so does the work of an earlier kernel."""
        return any(0 not in self.axes[n] for n in self.program.numbers(Opcode.STORE))

    @property
    def is_worthwhile(self) -> bool:
        """On an H100 a product alone takes as long as in reduce.cuh, and up to 5% longer if it has long rows.

        Those of half precision are taken all the same, since they come in chains, where this kernel starts early.
        """
        return self.makes_vectors or (self.width == VECTOR_BYTES // 2 and self.held == 1)


def recognize(driver: Driver, program: Program) -> Matvec | None:
    """The parts of a program that the kernel can run."""
    if (len(program.extents), program.kept) != (2, 1) or program.size < driver.multiprocessors * FEWEST_ELEMENTS:
        return None
    code, axes, (height, length) = program.code, program.varying_axes(), program.extents
    inner = [i for i, own in zip(code, axes, strict=True) if own == _MATRIX]
    matrices = [i for i in inner if i.do is Opcode.LOAD]
    sums = [n for n in program.numbers(Opcode.REDUCE) if axes[n] == _ROW]
    operands = sorted({arg for i in inner for arg in i.args})
    vectors = [n for n in operands if axes[n] == _VECTOR]
    if not (matrices and vectors and 0 < len(sums) <= MOST_SUMS) or any(axes[n] == _ROW for n in operands):
        return None
    if program.select(Opcode.SCAN, Opcode.CROSS) or not all(_is_sum_of_products(program, axes, n) for n in sums):
        return None
    if any(i.do not in (Opcode.LOAD, Opcode.CAST, Opcode.APPLY) or i.box for i in inner):
        return None
    packing = Packing(1, VECTOR_BYTES // matrices[0].dtype.itemsize)
    if not all(i.dtype is matrices[0].dtype and packing.is_vector(program, i) for i in matrices):
        return None
    packs = length // packing.width
    if packing.width not in (4, 8) or length % packing.width or packs < MOST_ROWS:
        return None
    held = int(ceil_power_of_two(ceil_div(packs, MAX_THREADS)))
    outer = [i for i, own in zip(code, axes, strict=True) if own == _VECTOR]
    fits = (
        height >= driver.multiprocessors * FEWEST_ROWS
        and held * packing.width * len(vectors) <= MOST_HELD
        and held * len(matrices) <= IN_FLIGHT
        and held * sum(i.do is Opcode.LOAD for i in outer) <= MOST_VECTOR_LOADS
        and held * packing.width * sum(i.cost for i in outer) <= VECTOR_WORK
        and sum(i.cost for i in inner) <= MATRIX_WORK * len(sums)
        and all(code[n].dtype.itemsize <= 4 for n in vectors)
    )
    batch = floor_power_of_two(IN_FLIGHT // (held * max(len(matrices), len(sums))))
    return Matvec(program, axes, sums, vectors, packing.width, held, batch) if fits else None


def _is_sum_of_products(program: Program, axes: Sequence[frozenset[int]], n: int) -> bool:
    total = program.code[n]
    is_product = program.code[total.args[0]].op is scalar_ops.multiply and axes[total.args[0]] == _MATRIX
    return total.op is reduce_ops.sum and total.dtype is dtypes.float32 and is_product


def build(driver: Driver, parts: Matvec) -> Plan:
    """The plan for a program that has been recognised."""
    program, batch = parts.program, parts.batch
    height, length = program.extents
    threads = ceil_div(length, parts.width * parts.held * WARP) * WARP
    resident = driver.multiprocessors * (MAX_THREADS // threads)
    # Short blocks even out the end, but each makes the vectors again. So long ones come in whole waves.
    most_rows = MOST_ROWS if parts.makes_vectors or 2 * threads > MAX_THREADS else batch
    rows = ceil_div(height, resident * ceil_div(height, resident * most_rows) * batch) * batch
    blocks, row_bytes = ceil_div(height, rows), length // parts.width * VECTOR_BYTES
    ahead = ceil_div(driver.multiprocessors * AHEAD_BYTES, min(blocks, resident) * row_bytes)
    grid.check(blocks)
    # Evicting first saves 4% on a matrix that the cache cannot hold, and costs up to 50% on a reused one that it can.
    evict_first = height * row_bytes * len(parts.numbers(_MATRIX, Opcode.LOAD)) > driver.cache_bytes
    sku = f"reduce.matvec.w{parts.width}.h{parts.held}.b{batch}"

    def prepare() -> Executable:
        writer = Writer(program, Packing(1, parts.width))
        writer.arguments.indices(height=height, rows=rows, ahead=ahead, early_blocks=resident)
        constants = {"HELD": parts.held, "BATCH": batch, "SUMS": len(parts.sums), "ROUNDS": _rounds(parts)}
        constants |= {"MAX_THREADS": MAX_THREADS, "MOST_ROWS": MOST_ROWS, "EVICT_FIRST": evict_first}
        source = writer.source("fused/matvec", constants, _pieces(writer, parts))
        launch = Geometry("matvec", (blocks, 1), threads, starts_early=True)
        return kernel.executable(driver, sku, source, writer.arguments, [launch])

    return Plan(sku, program.precision(), prepare).checking(program.flags())


def _rounds(parts: Matvec) -> int:
    """How many reductions along the vectors must finish in turn."""
    rounds = parts.program.rounds()
    return max((rounds[n] for n in parts.numbers(_COMMON, Opcode.REDUCE)), default=0)


_VALUES = tuple(kind for kind in Opcode if kind not in (Opcode.STORE, Opcode.SCALAR))


def _pieces(writer: Writer, parts: Matvec) -> list[str]:
    """The structs and functions that the loops call. The `common` values change along neither axis."""
    common = parts.numbers(_COMMON, *_VALUES)
    names = {n: f"common.v{n}" for n in common}
    writer.names = dict(names)
    stores = map(writer.element_store, parts.numbers(_COMMON, Opcode.STORE))
    return [
        struct("Common", [f"{writer.type(n)} v{n};" for n in common]),
        function("begin(const Args& a, const Point& at, Common& common)", _after_round(writer, common, 0)),
        function("store_common(const Args& a, const Point& at, const Common& common)", stores),
        *_vector_pieces(writer, parts, names),
        *_matrix_pieces(writer, parts, names),
        *_row_pieces(writer, parts, names),
    ]


def _after_round(writer: Writer, common: Sequence[int], number: int) -> list[str]:
    code, rounds = writer.program.code, writer.program.rounds()
    return [
        f"common.v{n} = "
        f"{f'totals.v{n}.result()' if code[n].do is Opcode.REDUCE else writer.expression(n, in_pack=False)};"
        for n in common
        if rounds[n] == number
    ]


def _vector_pieces(writer: Writer, parts: Matvec, common: dict[int, str]) -> list[str]:
    """A Pack of the vectors' operands, the reductions along them, and hold(), which computes a pack of the Vectors."""
    program, rounds, loads = parts.program, parts.program.rounds(), parts.numbers(_VECTOR, Opcode.LOAD)
    writer.names = common | {n: f"pack.v{n}[j]" for n in loads}
    known, start = writer.names.__contains__, "const Args& a, const Point& at"
    pieces = [
        writer.pack_struct("Pack", loads),
        function(f"load_vectors({start}, Pack& pack)", writer.pack_loads(loads)),
        "template <int P> struct Totals;",
    ]
    for number in range(_rounds(parts)):
        reductions = [n for n in parts.numbers(_COMMON, Opcode.REDUCE) if rounds[n] == number + 1]
        inputs = {n: [*map(writer.name, program.code[n].args), "0"] for n in reductions}
        adds = [f"totals.v{n}.add({value}, {position});" for n, (value, position, *_) in inputs.items()]
        loop = writer.pack_loop(program.needed([a for n in reductions for a in program.code[n].args], known), (), adds)
        first, totals = f"Pass<{number}>, {start}", f"Totals<{number}>"
        pieces += [
            "template <> " + struct(totals, totals_members(writer, reductions, "Totals")),
            function(f"accumulate({first}, const Pack& pack, const Common& common, {totals}& totals)", loop),
            function(
                f"finish({first}, const {totals}& totals, Common& common)", _after_round(writer, [*common], number + 1)
            ),
        ]
    keeps = [f"vectors.v{n}[j] = {writer.name(n)};" for n in parts.vectors]
    body = writer.pack_loop(program.needed(parts.vectors, known), (), keeps)
    if stores := parts.numbers(_VECTOR, Opcode.STORE):
        storing = writer.pack_loop(program.needed(parts.vectors + stores, known), (), keeps)
        body = ["if (stores) {", *(f"  {line}" for line in (*storing, "return;")), "}", *body]
    return [
        *pieces,
        struct("Vectors", [f"{writer.type(n)} v{n}[WIDTH];" for n in parts.vectors]),
        function(f"hold({start}, const Pack& pack, const Common& common, Vectors& vectors, bool stores)", body),
    ]


def _matrix_pieces(writer: Writer, parts: Matvec, common: dict[int, str]) -> list[str]:
    """A pack of the Matrices, and multiply(), which adds its products to the sums of row `r` of a batch."""
    program, loads = parts.program, parts.numbers(_MATRIX, Opcode.LOAD)
    writer.names = common | {n: f"pack.v{n}[j]" for n in loads} | {n: f"vectors.v{n}[j]" for n in parts.vectors}
    products = [program.code[n].args[0] for n in parts.sums]
    adds = [f"sums[{s}][r] += v{n};" for s, n in enumerate(products)]
    given = "const Matrices& pack, const Vectors& vectors, const Common& common, f32 (&sums)[SUMS][BATCH], int r"
    loop = writer.pack_loop(program.needed(products, writer.names.__contains__), (), adds)
    places = {n: f"&{writer.expression(n, in_pack=False)}" for n in loads}
    start, row_bytes = "const Args& a, const Point& at", f"a.packed_length * {VECTOR_BYTES // parts.width}"
    return [
        '#include "fused/read_once.cuh"',
        struct("Matrices", [f"Packed<{writer.type(n)}> v{n};" for n in loads]),
        function(f"prefetch_row({start})", [f"prefetch({place}, {row_bytes});" for place in places.values()]),
        function(
            f"load_matrices({start}, Matrices& pack)", [f"load_once(pack.v{n}.words, {places[n]});" for n in loads]
        ),
        function(f"multiply(const Args& a, {given})", loop),
    ]


def _row_pieces(writer: Writer, parts: Matvec, common: dict[int, str]) -> list[str]:
    """What a Row loads before its sums are known, and what is done with those."""
    program, loads = parts.program, parts.numbers(_ROW, Opcode.LOAD)
    writer.names = common | {n: f"row.v{n}" for n in loads} | {n: f"sums[{s}]" for s, n in enumerate(parts.sums)}
    steps = program.needed(parts.numbers(_ROW, Opcode.STORE), writer.names.__contains__)
    body = [
        writer.element_store(n) if program.code[n].do is Opcode.STORE else writer.definition(n, in_pack=False)
        for n in steps
        if program.code[n].do is not Opcode.SCALAR
    ]
    start = "const Args& a, const Point& at, const Common& common"
    return [
        struct("Row", [f"{writer.type(n)} v{n};" for n in loads]),
        function(f"load_row({start}, Row& row)", [f"row.v{n} = {writer.expression(n, in_pack=False)};" for n in loads]),
        function(f"finish_row({start}, const Row& row, const f32 (&sums)[SUMS])", body),
    ]
