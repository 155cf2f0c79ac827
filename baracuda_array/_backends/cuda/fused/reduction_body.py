"""The body of a program with reductions, in the passes that kernels/fused/reduce.cuh makes over a row."""

import math
from collections.abc import Sequence

from ...._planning.program import Opcode, Program
from ..runtime.kernel import ceil_div
from .codegen import Writer, function, struct


class Structure:
    """Which instructions run once for each row and which for each element, and in which pass."""

    def __init__(self, program: Program) -> None:
        code, self.rounds = program.code, program.rounds()
        self.per_element = program.per_element()
        self.reductions, self.scans = program.numbers(Opcode.REDUCE), program.numbers(Opcode.SCAN)
        self.loads = [n for n, i in enumerate(code) if i.do is Opcode.LOAD and self.per_element[n]]
        self.stores = [n for n, i in enumerate(code) if i.do is Opcode.STORE and self.per_element[n]]
        self.round_count = max(self.rounds[n] for n in self.reductions + self.scans)
        self.passes = max([self.round_count, *(self.rounds[n] + 1 for n in self.stores)])
        #: An upper bound on the size of any pass's Totals.
        self.state_bytes = max(self._state_bytes(program, number) for number in range(self.round_count))

    def reduced_in(self, number: int) -> list[int]:
        """The reductions of one pass."""
        return [n for n in self.reductions if self.rounds[n] == number + 1]

    def _state_bytes(self, program: Program, number: int) -> int:
        reductions = [program.code[n] for n in self.reduced_in(number)]
        sizes = [8 if i.op.positional else max(4, program.code[i.args[0]].dtype.itemsize) for i in reductions]
        alignment = max(sizes, default=4)
        fields = [i.op.fields * size for i, size in zip(reductions, sizes, strict=True)]
        return sum(ceil_div(size, alignment) * alignment for size in fields) or alignment


def _addition(writer: Writer, n: int) -> str:
    """The statement that adds element `j` of a pack to a reduction. Only a positional one is given a position."""
    program = writer.program
    value, *position = map(writer.name, program.code[n].args)
    add = "add_later" if position and program.kept == len(program.extents) - 1 else "add"
    own = "" if writer.sliced is None else f" && is_in_slice(a, v{program.code[writer.sliced].args[0]})"
    return f"if (j < at.count{own}) totals[ACROSS ? j : 0].v{n}.{add}({value}, {position[0] if position else 0});"


def totals_members(writer: Writer, reductions: Sequence[int], name: str) -> list[str]:
    """The members of the struct `name`, which has the running state of these reductions."""
    return [
        *(f"{writer.accumulator(n)} v{n};" for n in reductions),
        f"INLINE void clear() {{ {' '.join(f'v{n}.clear();' for n in reductions)} }}",
        f"INLINE void merge(const {name}& other) {{ {' '.join(f'v{n}.merge(other.v{n});' for n in reductions)} }}",
    ]


def staging_pieces(writer: Writer, stores: Sequence[int], teams: int) -> list[str]:
    """Shared memory that takes the place of these stores' operands, and flush(), which then moves a block's rows on."""
    program, tiles, copies = writer.program, [], []
    if stores:
        writer.arguments.indices(slab=teams * math.prod(program.extents[program.kept :]), elements=program.size)
    for n in stores:
        store, element = program.code[n], writer.type(n)
        writer.tiles[store] = f"tile{n}"
        tiles.append(f"__shared__ __align__(16) {element} tile{n}[MAX_THREADS * UNROLL * WIDTH];")
        copies.append(f"flush_tile(({element}*)a.p{store.slot}, tile{n}, a.slab, a.elements);")
    return [*tiles, function("flush(const Args& a)", ["__syncthreads();"] * bool(stores) + copies)]


def pieces(writer: Writer, structure: Structure) -> list[str]:
    """The structs and functions that the loops call."""
    code, rounds = writer.program.code, structure.rounds
    per_row = [n for n, i in enumerate(code) if not structure.per_element[n] and i.do is not Opcode.SCALAR]
    row_values = [n for n in per_row if code[n].do is not Opcode.STORE]
    packed = structure.loads + structure.scans
    writer.names = {n: f"pack.v{n}[j]" for n in packed} | {n: f"row.v{n}" for n in row_values}

    def after_round(number: int) -> list[str]:
        return [
            f"row.v{n} = "
            f"{f'totals.v{n}.result()' if code[n].do is Opcode.REDUCE else writer.expression(n, in_pack=False)};"
            for n in row_values
            if rounds[n] == number
        ]

    row_stores = [n for n in per_row if code[n].do is Opcode.STORE]
    across = writer.packing.axis < writer.program.kept
    pack_stores = writer.pack_loop(row_stores, ["const Row& row = rows[j];"]) if across else []
    written = [
        *['#include "fused/scan_row.cuh"'] * bool(structure.scans),
        writer.pack_struct("Pack", packed),
        struct("Row", [f"{writer.type(n)} v{n};" for n in row_values]),
        "template <int P> struct Totals;",
        function("begin(const Args& a, const Point& at, Row& row)", after_round(0)),
        function("store_row(const Args& a, const Point& at, const Row& row)", map(writer.element_store, row_stores)),
        function("store_rows(const Args& a, const Point& at, const Row* rows)", pack_stores),
    ]
    if writer.sliced is not None:
        written += [
            '#include "fused/sliced_table.cuh"',
            function("stage(const Args& a)", [writer.slice_load(writer.sliced)]),
        ]
    loaded: set[int] = set()
    for number in range(structure.passes):
        reductions, scans = structure.reduced_in(number), [n for n in structure.scans if rounds[n] == number + 1]
        inputs = [arg for n in reductions + scans for arg in code[n].args]
        results = inputs + [n for n in structure.stores if rounds[n] == number]
        steps = writer.program.needed(results, writer.names.__contains__)
        loads = sorted({*inputs, *(arg for n in steps for arg in code[n].args)}.intersection(structure.loads) - loaded)
        loaded.update(loads)
        adds = [_addition(writer, n) for n in reductions]
        adds += [f"pack.v{n}.at[j] = {writer.name(code[n].args[0])};" for n in scans]
        running = [f"scan_row<{writer.accumulator(n)}>(packs, &Pack::v{n}, a.lanes, shared);" for n in scans]
        members = [
            f"static constexpr bool ANY = {int(bool(reductions))};",
            *totals_members(writer, reductions, "Totals"),
        ]
        start, totals = f"Pass<{number}>, const Args& a, const Point& at", f"Totals<{number}>"
        loop = writer.pack_loop(steps, ["const Row& row = rows[ACROSS ? j : 0];"], adds)
        written += [
            "template <> " + struct(totals, members),
            function(f"load({start}, Pack& pack)", writer.pack_loads(loads)),
            function(f"compute({start}, Pack& pack, const Row* rows, {totals}* totals)", loop),
            function(f"scan(Pass<{number}>, const Args& a, Pack (&packs)[UNROLL], void* shared)", running),
            function(f"finish({start}, const {totals}& totals, Row& row)", after_round(number + 1)),
        ]
    return written
