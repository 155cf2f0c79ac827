"""CUDA source for the body of a fused program. The loops around it are in kernels/."""

from collections.abc import Iterable, Sequence

from ...._core import dtypes
from ...._core.layout import Box
from ...._planning.program import Instruction, Opcode, Program
from ..runtime import kernel
from ..runtime.kernel import C_TYPES, Arguments
from . import user_ops
from .packing import Packing, is_dense


class Writer:
    """Writes the pieces of one program's source, and collects the constants that they read.

    The value of instruction n is called `vn`. Sizes, strides other than 0 and 1, offsets and scalars are all
    arguments, so the source depends only on the program's structure.
    """

    def __init__(self, program: Program, packing: Packing, *, workspace: bool = False) -> None:
        self.program, self.packing = program, packing
        self.arguments = Arguments(wide=needs_wide_indices(program))
        #: How to spell the values that are not local variables of the function being written.
        self.names: dict[int, str] = {}
        #: For the stores that go through shared memory, the array that has a block's `a.slab` elements.
        self.tiles: dict[Instruction, str] = {}
        #: The part of the space outside which the program is not run, if there is one.
        self.interior: Box | None = None
        #: The number of the gather whose table is in shared memory, if there is one.
        self.sliced: int | None = None
        self._dtypes = [instruction.dtype for instruction in program.code]
        self._headers = sorted({i.op.header for i in program.select(Opcode.APPLY) if i.op.header})
        self._headers += ["bounds.cuh"] * bool(program.select(Opcode.BOUND))
        self._user_code = user_ops.definitions(
            (i.op, self._dtypes[i.args[0]]) for i in program.select(Opcode.APPLY) if i.op.user_code
        )
        self._constants: dict[object, str] = {}
        slots = {i.slot: i for i in program.select(Opcode.LOAD, Opcode.SCALAR, Opcode.STORE)}
        for slot, alignment in enumerate(program.alignments):
            if alignment is None:
                self.arguments.scalar(f"p{slot}", slots[slot].dtype)
            else:
                self.arguments.pointers(f"void* p{slot}")
        self.arguments.workspace(workspace)
        self.arguments.index("packed_length", program.extents[packing.axis])

    def source(self, skeleton: str, constants: dict[str, int], pieces: Iterable[str]) -> str:
        """The whole kernel."""
        program, (axis, width) = self.program, self.packing
        shape = {"RANK": len(program.extents), "PACKED_AXIS": axis, "WIDTH": width}
        constants = shape | {"RAGGED": program.extents[axis] % width != 0} | constants
        includes = [f'#include "{header}"' for header in self._headers]
        text = kernel.source(skeleton, self.arguments, self._dtypes, constants, includes, list(pieces))
        return self._user_code + text

    def name(self, n: int) -> str:
        """The expression for the value of instruction `n`."""
        instruction = self.program.code[n]
        return f"a.p{instruction.slot}" if instruction.do is Opcode.SCALAR else self.names.get(n, f"v{n}")

    def type(self, n: int) -> str:
        """The C type of the value of instruction `n`."""
        return C_TYPES[self.program.code[n].dtype]

    # Packs

    def pack_struct(self, name: str, loads: Sequence[int]) -> str:
        """A struct that holds one pack of each load."""
        return struct(name, [f"{self._pack_type(n)} v{n};" for n in loads])

    def _pack_type(self, n: int) -> str:
        load = self.program.code[n]
        if self.packing.is_shifted(self.program, load):
            return f"Narrow<{self.type(n)}, true>"
        aligned = self.packing.is_narrow(load) and self.packing.is_vector(self.program, load)
        return f"Narrow<{self.type(n)}, false>" if aligned else f"Vector<{self.type(n)}>"

    def pack_loads(self, loads: Sequence[int]) -> list[str]:
        """Statements that fill the fields of `pack` at the point `at`."""
        return self._pack_accesses("load", {n: f"pack.v{n}" for n in loads})

    def pack_loop(self, steps: Sequence[int], first: Sequence[str] = (), last: Sequence[str] = ()) -> list[str]:
        """Statements that run `steps` for each element `j` of a pack, and then its stores."""
        code = self.program.code
        stores = [n for n in steps if code[n].do is Opcode.STORE]
        rows = [n for n in steps if self._gathers_vector(n)]
        # A store to a flag between two gathers would make the second wait for the first.
        checks = [n for n in steps if code[n].do is Opcode.BOUND and code[n].slot >= 0]
        body: list[str] = []
        for n in steps:
            if n in stores:
                body.append(f"out{n}.at[j] = {self.name(code[n].args[0])};")
            elif n in rows:
                index = self.name(code[n].args[0])
                span = f"Span{{0, at.count}}.only_if({index} >= 0)"
                body.append(f"if (j == 0) load_vector(picked{n}, {self._picked(code[n], in_pack=False)}, {span});")
                body.append(f"const {self.type(n)} v{n} = picked{n}[j];")
            elif code[n].do is not Opcode.SCALAR:
                body.append(self.definition(n, in_pack=True))
        return [
            *(f"Vector<{self.type(n)}> out{n};" for n in stores),
            *(f"Vector<{self.type(n)}> picked{n};" for n in rows),
            *(f"Fault fault{n} = {{}};" for n in checks),
            "#pragma unroll",
            "for (int j = 0; j < WIDTH; j++) {",
            *(f"  {line}" for line in (*first, *body, *last)),
            "}",
            *self._pack_accesses("store", {n: f"out{n}" for n in stores}),
            *(f"if (fault{n}.raised) *(Fault*)a.p{code[n].slot} = fault{n};" for n in checks),
        ]

    def _gathers_vector(self, n: int) -> bool:
        """Whether this is a gather whose pack has one index, and is contiguous and aligned wherever that points."""
        program, gather = self.program, self.program.code[n]
        if gather.do is not Opcode.GATHER or self.packing.width == 1 or not self.packing.is_vector(program, gather):
            return False
        return self.packing.axis not in program.varying_axes()[gather.args[0]]

    def map_pieces(self, given: dict[int, str] | None = None, parameters: str = "") -> list[str]:
        """Pack, load() and compute() of a map. The loads that are `given` by name come through further `parameters`."""
        loads = [n for n in self.program.numbers(Opcode.LOAD) if n not in (given or {})]
        self.names = {n: f"pack.v{n}[j]" for n in loads} | (given or {})
        steps = self.program.needed(self.program.numbers(Opcode.STORE), self.names.__contains__)
        return [
            self.pack_struct("Pack", loads),
            function("load(const Args& a, const Point& at, Pack& pack)", self.pack_loads(loads)),
            function(f"compute(const Args& a, const Point& at, const Pack& pack{parameters})", self.pack_loop(steps)),
        ]

    def pack_inside(self, box: Box) -> str:
        """Whether all of the pack at `at` is in `box`."""
        tests = []
        for axis, bounds in enumerate(box):
            if bounds != (0, self.program.extents[axis]):
                low, high = self._bounds(box, axis)
                count = "at.count" if axis == self.packing.axis else 1
                tests.append(f"{low} <= at.i[{axis}] && at.i[{axis}] + {count} <= {high}")
        return " && ".join(tests)

    def _pack_accesses(self, verb: str, vectors: dict[int, str]) -> list[str]:
        left, statements = {self.program.code[n]: vector for n, vector in vectors.items()}, []
        for run in self.packing.runs(self.program, list(left)):
            parts = ", ".join(map(left.pop, run))
            statements.append(f"{verb}_interleaved({self._address(run[0])}, Span{{0, at.count}}, {parts});")
        return statements + [self._pack_access(access, verb, vector) for access, vector in left.items()]

    def _pack_access(self, access: Instruction, verb: str, vector: str) -> str:
        axis, guarded = self.packing.axis, self.program.guarded_axes(access)
        is_vector = self.packing.width > 1 and self.packing.is_vector(self.program, access)
        is_shifted = self.packing.is_shifted(self.program, access)
        span = self._neighbourhood(access) if is_shifted else "Span{0, at.count}"
        if axis in guarded:
            span += ".within(at.i[{}], {}, {})".format(axis, *self._bounds(access.box, axis))
        if others := [other for other in guarded if other != axis]:
            span += f".only_if({self._inside(access, others, in_pack=False)})"
        address = [self._address(access)]
        if is_vector or is_shifted:
            mode = "vector" if is_vector else "shifted"
        elif verb == "load" and not access.strides[axis]:
            mode = "repeated"
        else:
            mode = "strided"
            address.append(self._stride(access, axis))
        operands = [vector, *address] if verb == "load" else [*address, vector]
        return f"{verb}_{mode}({', '.join(operands)}, {span});"

    def _neighbourhood(self, load: Instruction) -> str:
        """The Span of the elements on both sides of a pack that this load reads too."""
        if self.interior is None and is_dense(self.program, load):
            place = self._position(load._replace(offset=0), in_pack=False)
            low, high = "0", self._constant((load.strides, "size"), "size", self.program.elements(load))
        else:
            place = f"at.i[{self.packing.axis}]"
            low, high = self._bounds(self.interior, self.packing.axis) if self.interior else ("0", "a.packed_length")
        return f"Span{{{low}, {high}}}.seen_from({place})"

    # Single elements

    def expression(self, n: int, *, in_pack: bool) -> str:
        """What instruction `n` computes at the point `at`, or at element `j` of the pack there."""
        instruction = self.program.code[n]
        do, args = instruction.do, [self.name(arg) for arg in instruction.args]
        guarded = self.program.guarded_axes(instruction)
        if do is Opcode.LOAD:
            element = f"*({self._address(instruction)})"
            return (
                f"{self._inside(instruction, guarded, in_pack)} ? {element} : {self.type(n)}()" if guarded else element
            )
        if do is Opcode.BOUND:
            fault = "" if instruction.slot < 0 else f", fault{n}" if in_pack else f", *(Fault*)a.p{instruction.slot}"
            length = self._constant((instruction, "length"), "length", instruction.length)
            bounded = f"bounded({args[0]}, {length}{fault})"
            tests = ["j < at.count"] * in_pack + [self._inside(instruction, guarded, in_pack)] * bool(guarded)
            return f"{' && '.join(tests)} ? {bounded} : -1" if tests else bounded
        if n == self.sliced:
            return f"from_slice<{self.type(n)}>(a, {args[0]})"
        if do is Opcode.GATHER:
            exists = f"{'j < at.count && ' * in_pack}{args[0]} >= 0"
            return f"{exists} ? *({self._picked(instruction, in_pack)}) : {self.type(n)}()"
        if do is Opcode.INDEX and in_pack and self.packing.starts_aligned(instruction):
            # The compiler can then see that a pack's indices share their high bits, and so a block of random bits.
            return f"i64({self._position(instruction, in_pack=False)}) & -WIDTH | j"
        if do is Opcode.INDEX:
            return self._position(instruction, in_pack)
        if do is Opcode.INSIDE:
            return self._inside(instruction, guarded, in_pack)
        if do is Opcode.CAST:
            return f"cast<{self.type(n)}>({args[0]})"
        if do is Opcode.FOLD:
            return f"fold<{self.accumulator(n)}>({', '.join(args)})"
        operands = [self.program.code[arg].dtype for arg in instruction.args]
        op, dtype = instruction.op, operands[-1]
        if op.user_code:
            return user_ops.call(op, dtype, args)
        if op.widens(dtype):
            return f"cast<{self.type(n)}>({op.cuda_expression('f').format(*(f'widen({arg})' for arg in args))})"
        mixed = set(operands) == {dtypes.int64, dtypes.uint64}
        return str(op.cuda_expression("m" if mixed else dtypes.kind(dtype)).format(*args))

    def definition(self, n: int, *, in_pack: bool) -> str:
        """The statement that defines `vn`."""
        return f"const {self.type(n)} v{n} = {self.expression(n, in_pack=in_pack)};"

    def element_store(self, n: int) -> str:
        """The statement for a store at the point `at`."""
        store = self.program.code[n]
        return f"*({self._address(store)}) = {self.name(store.args[0])};"

    def slice_load(self, n: int) -> str:
        """The statement that brings this block's slice of the table of gather `n` to shared memory."""
        gather = self.program.code[n]
        self.arguments.indices(table_step=gather.step, table_length=self.program.code[gather.args[0]].length)
        table = f"({self.type(n)}*)a.p{gather.slot} + ({self._position(gather, in_pack=False)})"
        return f"load_slice(a, {table}, a.table_step, a.table_length);"

    def accumulator(self, n: int) -> str:
        """The C type of a reduction's state."""
        instruction = self.program.code[n]
        return f"{instruction.op.cuda}<{self.type(instruction.args[0])}>"

    # Index arithmetic

    def _constant(self, key: object, prefix: str, value: int) -> str:
        if key not in self._constants:
            self._constants[key] = f"{prefix}{len(self._constants)}"
            self.arguments.index(self._constants[key], value)
        return f"a.{self._constants[key]}"

    def _stride(self, access: Instruction, axis: int) -> str:
        stride = access.strides[axis]
        # Accesses with the same strides share them, so that the compiler shares their arithmetic.
        return str(stride) if stride in (0, 1) else self._constant((access.strides, axis), "stride", stride)

    def _index(self, axis: int, in_pack: bool) -> str:
        return f"(at.i[{axis}] + j)" if in_pack and axis == self.packing.axis else f"at.i[{axis}]"

    def _position(self, access: Instruction, in_pack: bool) -> str:
        terms = [
            self._index(axis, in_pack) + ("" if stride == 1 else f" * {self._stride(access, axis)}")
            for axis, stride in enumerate(access.strides)
            if stride
        ]
        if access.offset:
            terms.append(self._constant(access, "offset", access.offset))
        return " + ".join(terms) or "0"

    def _address(self, access: Instruction) -> str:
        if access in self.tiles:
            return f"{self.tiles[access]} + ({self._position(access, in_pack=False)} - index_t(blockIdx.x) * a.slab)"
        return f"({C_TYPES[access.dtype]}*)a.p{access.slot} + ({self._position(access, in_pack=False)})"

    def _picked(self, gather: Instruction, in_pack: bool) -> str:
        """The address that a gather reads."""
        step = "" if gather.step == 1 else f" * {self._constant((gather, 'step'), 'step', gather.step)}"
        position = f"{self._position(gather, in_pack)} + index_t({self.name(gather.args[0])}){step}"
        return f"({C_TYPES[gather.dtype]}*)a.p{gather.slot} + ({position})"

    def _bounds(self, box: Box, axis: int) -> tuple[str, str]:
        low, high = box[axis]
        return self._constant((box, axis, 0), "low", low), self._constant((box, axis, 1), "high", high)

    def _inside(self, access: Instruction, axes: Sequence[int], in_pack: bool) -> str:
        tests = ["{1} <= {0} && {0} < {2}".format(self._index(a, in_pack), *self._bounds(access.box, a)) for a in axes]
        return " && ".join(tests)


def needs_wide_indices(program: Program) -> bool:
    """Whether some index or offset may not fit in 32 bits."""
    accesses = program.select(Opcode.LOAD, Opcode.GATHER, Opcode.STORE, Opcode.INDEX)
    reaches = [abs(i.offset) + kernel.reach(program.extents, i.strides) + i.length * abs(i.step) for i in accesses]
    reaches += [i.length for i in program.select(Opcode.BOUND)]
    return max(program.size, *reaches) >= kernel.NARROW_INDEX_LIMIT


def struct(name: str, members: Iterable[str]) -> str:
    """A struct definition."""
    return f"struct {name} {{\n" + "".join(f"  {member}\n" for member in members) + "};"


def function(signature: str, statements: Iterable[str]) -> str:
    """A device function that returns nothing."""
    return f"INLINE void {signature} {{\n" + "".join(f"  {statement}\n" for statement in statements) + "}"
