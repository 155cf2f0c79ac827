"""The algorithms for pooling, and for its gradient."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import VECTOR_BYTES, Arguments, ceil_div, ceil_power_of_two
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Declined, Executable, Plan, Precision, is_bespoke_forced
from .descriptor import PoolDescriptor, Window

THREADS = 128
#: The blocks of tiles for which a multiprocessor must have registers, and those of a thread that hold its data.
RESIDENT, TILE_REGISTERS = 5, 64
#: The largest window that is unrolled along an axis, and the most rows of a tile.
LARGEST_SIZE, MOST_ROWS = 5, 4
#: The taps of a line that a loop loads together.
GROUP = 4
#: Separate windows of more taps than this are too long for one thread each.
MOST_SEPARATE_TAPS = 256
_SINGLE = Window(1, 1, 1, 1)


class _Tile(NamedTuple):
    """One thread's share."""

    channels: int
    rows: int = 1
    columns: int = 1
    #: The neighbours along a line that are accessed at once.
    input_run: int = 1
    output_run: int = 1


def _axes(problem: PoolDescriptor) -> tuple[int, tuple[Window, ...], int]:
    """The planes, three windows and the inner channels. Planes of one line become the lines of one plane."""
    inner = problem.channels if problem.channels_last else 1
    planes, windows = problem.batch * problem.channels // inner, problem.windows
    if len(windows) == 1 and windows[0].stride:
        planes, windows = 1, (Window(planes, planes, 1, 1), *windows)
    return planes, (*[_SINGLE] * (3 - len(windows)), *windows), inner


def _check_windows(problem: PoolDescriptor, preferences: Preferences, name: str) -> None:
    if problem.positions is not None and problem.taps > 1 << 8 * problem.positions.itemsize:
        raise Declined(f"{problem.positions} cannot number {problem.taps} taps")
    if not is_bespoke_forced(name, preferences) and all(window.apart for window in problem.windows):
        whole = problem.positions is None and all(window.outputs == 1 for window in problem.windows)
        if whole or problem.taps > MOST_SEPARATE_TAPS:
            raise Declined("a fused reduction suits large separate windows better")


def _plan(
    driver: Driver, problem: PoolDescriptor, name: str, variant: str, tile: _Tile, constants: dict[str, int]
) -> Plan:
    dtype, real, (planes, windows, inner) = problem.dtype, dtypes.compute_dtype(problem.dtype), _axes(problem)
    kind = "average" if problem.averages else "max" if problem.positions is None else "argmax"
    sku = f"{name}.{kind}{'.backward' * problem.backward}.{variant}"

    def prepare() -> Executable:
        shares = (1, tile.rows, tile.columns)
        if name == "pool_tiles" and problem.backward:
            shares = (1, tile.rows * windows[1].stride, tile.columns * windows[2].stride)
        lengths = [window.inputs if problem.backward else window.outputs for window in windows]
        counts = [*map(ceil_div, lengths, shares), inner // tile.channels]
        # Offsets are also formed for the taps that lie off the array.
        reaches = [(w.outputs + 2 * MOST_ROWS) * w.stride + w.inputs + GROUP * w.span for w in windows]
        overshoot = sum(
            reach * inner * math.prod(w.inputs for w in windows[k + 1 :]) for k, reach in enumerate(reaches)
        )
        adaptive = not all(window.stride for window in windows)
        products = [adaptive * w.inputs * (w.outputs + 1) + w.outputs for w in windows]
        arguments = Arguments.of(problem.operands, max(problem.sizes()) + overshoot, *products)
        arguments.index("threads", threads := planes * math.prod(counts))
        arguments.index("inner", inner)
        fields: dict[str, Sequence[int]] = dict(zip(Window._fields, zip(*windows, strict=True), strict=True))
        for field in ("inputs", "outputs", "size", "stride", "padding"):
            arguments.index(field, fields[field])
        arguments.index("margin", [window.padding * problem.counts_padding for window in windows])
        arguments.extents([*counts, *(n or 1 for f in ("inputs", "outputs", "stride", "dilation") for n in fields[f])])
        common = {
            "WIDTH": tile.channels, "CHANNELS_LAST": inner > 1, "AVERAGES": problem.averages,
            "MARKS": problem.positions is not None, "BACKWARD": problem.backward, "DEEP": windows[0] != _SINGLE,
            "ADAPTIVE": adaptive, "DILATED": max(fields["dilation"]) > 1, "THREADS": THREADS, "RESIDENT": RESIDENT,
        }  # fmt: skip
        types = {"T": dtype, "Real": real, "Mark": problem.positions or dtypes.uint8}
        geometry = Geometry(name, (ceil_div(threads, THREADS), 1), THREADS)
        return kernel.build(driver, sku, name.replace("_", "/"), arguments, common | constants, [geometry], **types)

    precision = Precision.of_sums(real) if problem.averages or problem.backward else Precision.exact(real)
    return Plan(sku, precision, prepare)


def _registers(problem: PoolDescriptor, tile: _Tile, down: Window, across: Window) -> int:
    """Those that hold the lines of a tile, and its sums."""

    def line(itemsize: int, length: int, body: int) -> int:
        return (length - body) * ceil_div(itemsize * tile.channels, 4) + ceil_div(body * itemsize * tile.channels, 4)

    itemsize, sides = problem.dtype.itemsize, ((tile.rows, down), (tile.columns, across))
    sums = tile.rows * tile.columns * tile.channels * max(itemsize // 4, 1)
    if not problem.backward:
        high, wide = ((n - 1) * w.stride + w.size for n, w in sides)
        return high * line(itemsize, wide, tile.columns * across.stride) + (len(problem.windows) == 3) * 2 * sums
    high, wide = (
        (w.size - 1 - w.padding) // w.stride + (n * w.stride - 1 + w.padding) // w.stride + 1 for n, w in sides
    )
    loaded = line(itemsize, wide, tile.columns) + (not problem.averages) * line(1, wide, tile.columns)
    return high * loaded + sums * down.stride * across.stride


def _tile(problem: PoolDescriptor, down: Window, across: Window, inner: int) -> _Tile:
    """The widest accesses, and then the most rows, for which there are registers."""
    widest = math.gcd(VECTOR_BYTES // problem.dtype.itemsize, inner if inner > 1 else across.inputs)
    for width in (widest >> shift for shift in range(widest.bit_length())):
        columns = width // math.gcd(width, across.stride)
        tile = _Tile(width) if inner > 1 else _Tile(1, 1, columns, width, math.gcd(columns, across.outputs))
        for rows in range(min(MOST_ROWS, ceil_power_of_two(down.outputs)), 0, -1):
            if _registers(problem, tile._replace(rows=rows), down, across) <= TILE_REGISTERS:
                return tile._replace(rows=rows)
    return tile


def _tiles(driver: Driver, problem: PoolDescriptor, preferences: Preferences) -> Plan:
    _check_windows(problem, preferences, "pool_tiles")
    _, windows, inner = _axes(problem)
    constants: dict[str, int] = {}
    if any(not window.stride or window.dilation > 1 for window in windows):
        raise Declined("the windows are adaptive or dilated")
    for axis, window in zip("YX", windows[1:], strict=True):
        if not max(window.stride, 2 * window.padding) <= window.size <= LARGEST_SIZE:
            raise Declined(f"it takes windows of up to {LARGEST_SIZE}, with no gaps, and padding of at most half that")
        constants |= {f"{field.upper()}_{axis}": getattr(window, field) for field in ("size", "stride", "padding")}
    tile = _tile(problem, windows[1], windows[2], inner)
    constants |= {field.upper(): getattr(tile, field) for field in tile._fields[1:]}
    variant = f"{'channels' if inner > 1 else 'rows'}.w{tile.channels * tile.input_run}.r{tile.rows}"
    return _plan(driver, problem, "pool_tiles", variant, tile, constants)


def _loops(driver: Driver, problem: PoolDescriptor, preferences: Preferences) -> Plan:
    _check_windows(problem, preferences, "pool_loops")
    width = math.gcd(VECTOR_BYTES // problem.dtype.itemsize, _axes(problem)[2])
    return _plan(driver, problem, "pool_loops", f"w{width}", _Tile(width), {"GROUP": GROUP})


ALGORITHMS = (
    Algorithm(
        "pool_tiles", "bespoke", _tiles,
        "Small windows, with a tile of outputs in each thread's registers. A maximum saves one byte for its gradient.",
    ),
    Algorithm(
        "pool_loops", "bespoke", _loops,
        "Larger, dilated and adaptive windows. Large windows that do not overlap are a fused reduction instead.",
    ),
)  # fmt: skip
