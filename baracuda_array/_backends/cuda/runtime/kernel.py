"""From generated source and argument values to something that launches."""

from __future__ import annotations

import functools
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Sequence

from ...._core import background, dtypes, profiling, symbols
from ...._core.cache import Cache, intern
from ...._core.dtypes import DType
from ...._core.profiling import Compile, Span
from ...._planning.operands import Operands
from ...._planning.plan import Executable
from . import disk_cache
from .driver import Driver, Geometry
from .launcher import Launcher, Packer

C_TYPES: dict[DType, str] = {dtype: f"{dtype.kind}{8 * dtype.itemsize}" for dtype in dtypes.ALL}
C_TYPES |= {dtypes.bool_: "bool", dtypes.bfloat16: "bf16"}
WARP = 32
#: The widest access of a thread, the least that memory moves, and a line of the cache.
VECTOR_BYTES, SECTOR_BYTES, LINE_BYTES = 16, 32, 128
#: Indices and offsets below this use 32-bit arithmetic. The gap to 2**31 is for threads past the end of an axis.
NARROW_INDEX_LIMIT = 2**31 - 2**26


class Arguments:
    """The one parameter of a kernel, `struct Args`: first what changes with each launch, then the plan's constants."""

    def __init__(self, *, wide: bool) -> None:
        self.index_type = "i64" if wide else "i32"
        self._index_code = "q" if wide else "i"
        self._fields: list[str] = []
        #: The start and the size of each operand, and the end of the last.
        self._places: list[int] = []
        self._sizes: list[int] = []
        self._end = 0
        self._constants = ""
        self._values: list[int] = []
        self._alignment = 8

    @classmethod
    def reaching(cls, *bounds: int) -> Arguments:
        """No fields yet, and the narrowest index type that holds all `bounds`."""
        return cls(wide=max(bounds) >= NARROW_INDEX_LIMIT)

    @classmethod
    def of(cls, operands: Operands, /, *bounds: int, **declarations: str) -> Arguments:
        """A descriptor's operands, each under its name and the type of its dtype unless it has a declaration; and the
        narrowest index type that holds all `bounds`."""
        arguments = cls.reaching(0, *bounds)
        for name, (role, dtype) in operands.items():
            if role == "scalar":
                arguments.scalar(name, dtype)
            else:
                arguments.pointers(declarations.get(name, f"{'const ' * (role == 'read')}{C_TYPES[dtype]}* {name}"))
        return arguments

    def workspace(self, present: bool = True) -> None:
        """Add the address of the plan's workspace, if it is `present`."""
        if present:
            self.pointers("void* workspace")

    def pointers(self, *declarations: str) -> None:
        """Add addresses that each launch supplies."""
        for declaration in declarations:
            self._add_changing(declaration, 8)

    def scalar(self, name: str, dtype: DType) -> None:
        """Add an encoded element that each launch supplies."""
        self._add_changing(f"{C_TYPES[dtype]} {name}", dtype.itemsize)

    def table(self, name: str, count: int) -> None:
        """Add, as the first field, a spare 64-bit word and then one for each of `count` addresses or scalars."""
        self._fields.append(f"u64 {name}[{1 + count}]")
        self._end = 8 * (1 + count)
        self._places, self._sizes = list(range(8, self._end, 8)), [8] * count

    def _add_changing(self, declaration: str, size: int) -> None:
        self._fields.append(declaration)
        self._places.append(self._end + -self._end % size)
        self._sizes.append(size)
        self._end, self._alignment = self._places[-1] + size, max(self._alignment, size)

    def index(self, name: str, value: int | Sequence[int]) -> None:
        """Add a constant of the index type, or an array of them."""
        values = value if isinstance(value, Sequence) else [value]
        self._fields.append(f"index_t {name}" + (f"[{len(values)}]" if isinstance(value, Sequence) else ""))
        self._constants += self._index_code * len(values)
        self._values += values

    def indices(self, **values: int | Sequence[int]) -> None:
        """Add several such constants."""
        for name, value in values.items():
            self.index(name, value)

    def extents(self, lengths: Sequence[int]) -> None:
        """Add `extents`, an Extent of kernels/include/access.cuh for each length."""
        self._fields.append(f"Extent extents[{len(lengths)}]")
        for length in lengths:
            shift = (length - 1).bit_length()
            magic = 0 if self.index_type == "i64" else ((1 << shift) - length << 32) // length + 1
            self._constants += self._index_code + "II"
            self._values += (length, magic, shift)

    def declaration(self) -> str:
        """The struct, in CUDA."""
        return "struct Args {\n" + "".join(f"  {field};\n" for field in self._fields) + "};"

    def packed(self, least: int = 0) -> Packer:
        """What makes the struct for a launch, in at least `least` bytes."""
        at = self._end + -self._end % struct.calcsize(self._index_code)
        constants = bytearray(at) + struct.pack("=" + self._constants, *map(symbols.value_of, self._values))
        constants += bytes(max(-len(constants) % self._alignment, least - len(constants)))
        for code, value in zip(self._constants, self._values, strict=True):
            if isinstance(value, symbols.Symbol):
                symbols.store(memoryview(constants)[at : at + struct.calcsize(code)].cast(code), 0, value)
            at += 8 if code == "q" else 4
        return Packer(constants, tuple(self._places), tuple(self._sizes))


class Module:
    """A loaded binary, unloaded when neither the cache nor a plan has it."""

    def __init__(self, driver: Driver, binary: bytes, symbols: Sequence[str] = ()) -> None:
        self.handle = driver.load(binary)
        #: The names that the compiler chose, for a user's kernel.
        self.symbols = symbols
        self._driver = driver

    def __del__(self) -> None:
        if hasattr(self, "_driver") and not self._driver.closed:
            self._driver.unload(self.handle)


#: By driver and source.
modules = Cache(2048, most=0)
#: Lets threads compile different sources at once, and the same source only once.
_compiling: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_compiling.clear)


def is_compiled(driver: Driver, source: str) -> bool:
    """Whether `source` is in one of the caches."""
    return bool(modules.get((driver, source))) or os.path.exists(disk_cache.path_of(source, driver.compiler.identity))


def load(driver: Driver, sku: str, source: str) -> Module:
    """The module for `source`, compiled if it is in neither cache."""
    build = functools.partial(driver.compiler.compile, source)
    return cached_module(driver, source, lambda: Module(driver, cached_binary(driver, source, sku, source, build)))


def cached_module(driver: Driver, key: str, make: Callable[[], Module]) -> Module:
    """The result of `make`, through the cache in memory."""
    turn = intern(_compiling, key, threading.Lock())
    with turn:
        module: Module = modules.get((driver, key)) or modules.put((driver, key), make())
        return module


def cached_binary(driver: Driver, key: str, sku: str, source: str, build: Callable[[], bytes]) -> bytes:
    """The result of `timed_build`, through the cache on disk."""
    path = disk_cache.path_of(key, driver.compiler.identity)
    binary = disk_cache.read(path)
    if binary is None:
        binary = timed_build(sku, source, build)
        disk_cache.write(path, binary)
    return binary


def timed_build(sku: str, source: str, build: Callable[[], bytes]) -> bytes:
    """The result of `build`, which compiles `source`."""
    start = time.perf_counter()
    binary = build()
    for profile in () if background.is_current() else profiling.active:
        profile.compiles.append(Compile(sku, source, Span.since(start)))
    return binary


def executable(driver: Driver, sku: str, source: str, arguments: Arguments, launches: Sequence[Geometry]) -> Executable:
    """Compile or find `source`; running the result makes `launches` in order, with the same arguments."""
    return Executable(launcher(driver, load(driver, sku, source), launches, arguments.packed()), source)


def launcher(driver: Driver, module: Module, launches: Sequence[Geometry], packer: Packer) -> Launcher:
    """The runner for some kernels of a module."""
    kernels = [(driver.kernel(module.handle, g), symbols.stored_list(*g.blocks, g.threads, g.shared)) for g in launches]
    return Launcher(driver, module, kernels, packer)


def source(
    skeleton: str, arguments: Arguments, used: Sequence[DType], constants: dict[str, int], types: Sequence[str] = (),
    body: Sequence[str] = (),
) -> str:  # fmt: skip
    """A whole kernel: the scalar functions for the dtypes `used`, the constants, `types`, Args, `body`, and last the
    header `skeleton`, which holds the loops."""
    constants = {"RANK": 1, "PACKED_AXIS": 0, "WIDTH": 1, "RAGGED": 0} | constants
    head = [
        f'#include "{"complex" if any(dtypes.kind(dtype) == "c" for dtype in used) else "math"}.cuh"',
        f"typedef {arguments.index_type} index_t;",
        *(f"#define {name} {int(value)}" for name, value in constants.items()),
        '#include "accumulators.cuh"',
        '#include "access.cuh"',
        *types,
    ]
    return "\n\n".join(["\n".join(head), arguments.declaration(), *body, f'#include "{skeleton}.cuh"\n'])


def build(
    driver: Driver, sku: str, skeleton: str, arguments: Arguments, constants: dict[str, int],
    launches: Sequence[Geometry], lines: Sequence[str] = (), /, **types: DType | None,
) -> Executable:  # fmt: skip
    """The `executable` of a `source` that names these `types`, and then has these `lines`."""
    used = [dtype for dtype in types.values() if dtype is not None]
    text = source(skeleton, arguments, used, constants, [*typedefs(**types), *lines])
    return executable(driver, sku, text, arguments, launches)


def typedefs(**types: DType | None) -> list[str]:
    """The lines that give each dtype its name in a kernel."""
    return [f"typedef {C_TYPES[dtype]} {name};" for name, dtype in types.items() if dtype is not None]


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """A bound on the offsets within a view, for `Arguments.reaching`."""
    return sum(abs(stride) * n for n, stride in zip(shape, strides, strict=True))


def ceil_div(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return -(-a // b)


def ceil_power_of_two(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def floor_power_of_two(n: int) -> int:
    """The greatest power of two that is at most `n`, and at least 1."""
    return 1 << max(n, 1).bit_length() - 1
