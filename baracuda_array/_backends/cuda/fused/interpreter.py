"""Running a small program without compiling it: its translation for kernels/fused/interpreter.cuh."""

import functools
import itertools
import math
from collections.abc import Sequence

from ...._core import background, dtypes, scalar_ops
from ...._core.dtypes import DType
from ...._planning.plan import Declined, Plan, Runner
from ...._planning.program import Instruction, Opcode, Program
from ..runtime import kernel
from ..runtime.driver import Driver, Geometry
from ..runtime.kernel import Arguments
from ..runtime.launcher import BATCH_BYTES, Batched, Launcher, Packer
from .codegen import needs_wide_indices
from .instruction_set import HELD_AS, Fixed, Section, instruction_set

THREADS = 256
RANK = 5
#: The values stay within the stack that CUDA reserves for each thread anyway, and a program within the arguments.
MOST_VALUES, MOST_OPERANDS, MOST_WORDS = 104, 48, 392
#: A program joins a batch if each thread of the one block takes at most so many instructions, which is about as long as
#: the host takes for a statement. A load waits for memory, and counts as several.
TINY_WORK, LOAD_WORK = 64, 4


class _Translation:
    """The words of a program."""

    def __init__(self, program: Program) -> None:
        self.words: list[int] = []
        self._program, self._set = program, instruction_set()
        self._padding = RANK - len(program.extents)
        #: The number of each instruction's value. Value 0 is zero, for arguments that are not used.
        self._values: dict[int, int] = {}
        self._count = 1
        code = program.code
        self._per_element = program.per_element()
        waiting: list[int] = []
        for n, instruction in enumerate(code):
            if instruction.do is Opcode.REDUCE:
                self._section(Section.ROW, waiting)
                self._reduce(n)
                waiting = []
            elif not self._per_element[n] and instruction.do is not Opcode.STORE:
                waiting.append(n)
        self._section(Section.ROW, waiting)
        # An in-place store must follow every load of its element.
        stores = program.numbers(Opcode.STORE)
        self._section(Section.ELEMENTS, self._steps_for(stores))
        self._section(Section.FIRST_LANE, [n for n in stores if not self._per_element[n]])

    def _steps_for(self, results: Sequence[int]) -> list[int]:
        return self._program.needed(results, lambda n: not self._per_element[n])

    def _section(self, over: Section, steps: Sequence[int], reduction: Instruction | None = None) -> None:
        if not steps and reduction is None:
            return
        start, first = len(self.words), self._count
        self.words += (0, 0)
        for n in steps:
            self._values[n] = self._instruction(self._program.code[n])
        args = (self._accumulator(reduction), *(self._values[n] for n in reduction.args)) if reduction else ()
        self.words[start : start + 2] = (len(self.words) - start - 2 | self._count - first << 16, _word(over, *args))
        if over is not Section.ROW:
            self._count = first

    def _reduce(self, n: int) -> None:
        reduction = self._program.code[n]
        self._section(Section.REDUCTION, self._steps_for(reduction.args), reduction)
        self._values[n] = self._next_value()
        if HELD_AS[reduction.dtype] is not reduction.dtype:
            self.words += (1 | 1 << 16, _word(Section.ROW))  # A section of the one cast.
            self._values[n] = self._wrap_around(self._values[n], reduction.dtype)

    def _accumulator(self, reduction: Instruction) -> int:
        return self._set.accumulators[reduction.op, HELD_AS[self._program.code[reduction.args[0]].dtype]]

    def _next_value(self) -> int:
        if self._count == MOST_VALUES:
            raise Declined("the program has too many values")
        self._count += 1
        return self._count - 1

    def _emit(self, operation: int, *args: int, constants: Sequence[int] = ()) -> int:
        self.words += (_word(operation, *args), *constants)
        return self._next_value()

    def _wrap_around(self, value: int, dtype: DType) -> int:
        return value if HELD_AS[dtype] is dtype else self._emit(self._set.casts[HELD_AS[dtype], dtype], value)

    def _inside(self, instruction: Instruction) -> int:
        box = ((0, 1),) * self._padding + instruction.box
        return self._emit(Fixed.INSIDE, constants=[bound for bounds in box for bound in bounds])

    def _instruction(self, i: Instruction) -> int:
        args = [self._values[arg] for arg in i.args]
        position = (i.offset, *[0] * self._padding, *i.strides)
        if i.do is Opcode.SCALAR:
            return self._wrap_around(self._emit(Fixed.SCALAR, i.slot), i.dtype)
        if i.do is Opcode.LOAD:
            guard = (self._inside(i), 1) if i.box else ()
            return self._emit(self._set.loads[i.dtype], i.slot, *guard, constants=position)
        if i.do is Opcode.BOUND:
            options = (i.slot >= 0) | (self._program.code[i.args[0]].dtype is dtypes.uint64) << 1
            place = self._emit(Fixed.BOUND, *args, max(i.slot, 0), options, constants=[i.length])
            return self._emit(Fixed.WHERE, self._inside(i), place) if i.box else place
        if i.do is Opcode.GATHER:
            return self._emit(self._set.loads[i.dtype], i.slot, *args, 2, constants=(*position, i.step))
        if i.do is Opcode.STORE:
            return self._emit(self._set.stores[i.dtype], i.slot, *args, constants=position)
        if i.do is Opcode.INDEX:
            return self._emit(Fixed.INDEX, constants=position)
        if i.do is Opcode.INSIDE:
            return self._inside(i)
        if i.do is Opcode.FOLD:
            return self._wrap_around(self._emit(Fixed.FOLD, self._accumulator(i), len(args), constants=args), i.dtype)
        if i.op is scalar_ops.where:
            return self._emit(Fixed.WHERE, *args)
        held, *others = {HELD_AS[self._program.code[arg].dtype] for arg in i.args}
        if i.do is Opcode.CAST:
            return self._emit(self._set.casts[held, i.dtype], *args)
        if others or (i.op, held) not in self._set.scalar_ops:
            raise Declined(f"it has no {i.op.name} for these dtypes")
        return self._wrap_around(self._emit(self._set.scalar_ops[i.op, held], *args), i.dtype)


def _word(operation: int, a: int = 0, b: int = 0, c: int = 0) -> int:
    return operation << 21 | c << 14 | b << 7 | a


def _encode(program: Program, lanes: int, across: bool) -> Arguments | None:
    """A program's part of the arguments; None if it has none."""
    fits = len(program.extents) <= RANK and len(program.alignments) <= MOST_OPERANDS
    if not fits or needs_wide_indices(program) or any(i.dtype not in HELD_AS for i in program.code):
        return None
    try:
        words = _Translation(program).words
    except Declined:
        return None
    arguments, padding = Arguments(wide=False), RANK - len(program.extents)
    arguments.table("operands", len(program.alignments))
    rows, length = math.prod(program.extents[: program.kept]), math.prod(program.extents[program.kept :])
    arguments.indices(rows=rows, length=length, kept=padding + program.kept)
    arguments.indices(lanes=lanes, across=across, words=len(words))
    arguments.extents((1,) * padding + program.extents)
    arguments.index("code", words)
    return arguments if len(words) <= MOST_WORDS else None


def _packer(arguments: Arguments, least: int = 0) -> Packer:
    """A program starts with the number of its operands."""
    packer = arguments.packed(least)
    packer.constants[0] = len(packer.places)
    return packer


@functools.cache
def _source() -> str:
    arguments = Arguments(wide=False)
    arguments.table("programs", BATCH_BYTES // 8 - 1)
    constants = {"RANK": RANK, "THREADS": THREADS, "MOST_VALUES": MOST_VALUES}
    return kernel.source("fused/interpreter", arguments, [dtypes.float64], constants, instruction_set().definitions)


def _launcher(driver: Driver, blocks: int, packer: Packer) -> Launcher:
    module = kernel.load(driver, "interpreter", _source())
    return kernel.launcher(driver, module, [Geometry("interpret", (blocks, 1), THREADS)], packer)


def _load(driver: Driver) -> None:
    known = driver.batch.launcher
    if known is None or known.module is not kernel.load(driver, "interpreter", _source()):
        driver.batch.launcher = _launcher(driver, 1, Packer(bytearray(), (), ()))


def is_ready(driver: Driver) -> bool:
    """Whether the interpreter is at hand. If not, it is compiled in the background."""
    if kernel.is_compiled(driver, _source()):
        _load(driver)
        return True
    background.submit((driver, "interpreter"), functools.partial(_load, driver))
    return False


def offer(plan: Plan, driver: Driver, program: Program, lanes: int = 1, across: bool = False) -> None:
    """Give a plan its interpreted runners. `lanes` and `across` are the compiled reduction's, and fix its order."""
    if lanes > THREADS:
        return
    encode = functools.cache(functools.partial(_encode, program, lanes, across))
    blocks = kernel.ceil_div(math.prod(program.extents[: program.kept]), THREADS // lanes)

    def alone() -> Runner | None:
        if (arguments := encode()) is None or not is_ready(driver):
            return None
        return _launcher(driver, blocks, _packer(arguments, BATCH_BYTES))

    def batched() -> Runner | None:
        each = program.per_element() if program.reduces else [True] * len(program.code)
        work = sum(LOAD_WORK if i.do is Opcode.LOAD else 1 for i in itertools.compress(program.code, each))
        turns = blocks * kernel.ceil_div(math.prod(program.extents[program.kept :]), lanes)
        if turns * max(work, 1) > TINY_WORK or program.flags() or (arguments := encode()) is None:
            return None
        is_ready(driver)
        return Batched(driver.batch, _packer(arguments))

    plan.fallback_runner, plan.batched_runner = alone, batched
