"""Convolutions along one or two axes in which each channel has one small filter of its own."""

import math
from typing import NamedTuple

from ...._backends.cuda.runtime import kernel
from ...._backends.cuda.runtime.driver import Driver, Geometry
from ...._backends.cuda.runtime.kernel import SECTOR_BYTES, VECTOR_BYTES, ceil_div
from ...._core import dtypes
from ...._core.preferences import Preferences
from ...._planning.operands import Tensor
from ...._planning.plan import Executable, Plan, Precision
from ..descriptor import ConvDescriptor
from . import conv_launches

THREADS = 128
#: The loops over the taps are unrolled.
MOST_TAPS = 49
#: The taps of a 3 by 3 and of a 5 by 5 filter, above which the tiles change.
SMALL_FILTER, MEDIUM_FILTER = 9, 25
#: A block reads up to this many neighbouring bytes of each pixel, and at least a sector.
LINE = 128
#: A thread takes more tiles once each multiprocessor has this many blocks; for a weight's gradient, whose blocks end in
#: a costly reduction, the second number.
BLOCKS_EACH, SUMMING_BLOCKS_EACH = 32, 8


class Tile(NamedTuple):
    """What a thread holds."""

    height: int
    breadth: int
    #: The most channels.
    width: int
    #: How many blocks must fit on a multiprocessor, which bounds the registers.
    blocks: int


def applies(problem: ConvDescriptor) -> bool:
    """Whether `build` can plan it."""
    x, w, y = problem.x, problem.w, problem.y
    return (
        problem.dtype in dtypes.FLOATS
        and problem.groups == x.shape[1] == y.shape[1]
        and len(problem.stride) <= 2
        and max(problem.stride) <= 2
        and max(problem.dilation) == 1
        and math.prod(w.shape[2:]) <= MOST_TAPS
        and (_is_across(problem) or all(t.strides[-1] == 1 or t.shape[-1] == 1 for t in (x, y)))
    )


def _is_across(problem: ConvDescriptor) -> bool:
    return problem.x.strides[1] == problem.y.strides[1] == 1


def _as_planes(problem: ConvDescriptor) -> ConvDescriptor:
    if len(problem.stride) == 2:
        return problem
    x, w, y = (
        Tensor((*shape[:2], 1, shape[2]), (*strides[:2], 0, strides[2]), alignment)
        for shape, strides, alignment in (problem.x, problem.w, problem.y)
    )
    return problem._replace(x=x, w=w, y=y, stride=(1, *problem.stride), dilation=(1, 1), padding=(0, *problem.padding))


def _tiles(problem: ConvDescriptor) -> list[Tile]:
    """The likely best first. A larger filter has more use for a large tile, and leaves fewer registers for channels."""
    taps, size = math.prod(problem.w.shape[2:]), problem.dtype.itemsize
    summing, large = problem.role == "weight_gradient", taps > MEDIUM_FILTER
    blocks = 3 if large else 4
    if not _is_across(problem):
        tiles, in_order = [Tile(4, 4, 1, blocks), Tile(8, 2, 1, blocks)], taps > SMALL_FILTER
    elif taps <= SMALL_FILTER:
        tiles, in_order = [Tile(4, 2, 4, 4), Tile(4, 4, 2, 4)], size == 2
    else:
        tiles, in_order = [Tile(4, 4, 2, 2 if summing and large else 3), Tile(4, 4, 1, blocks)], size == 2
    if not in_order:
        tiles.reverse()
    if problem.x.shape[2] == problem.y.shape[2] == problem.stride[0] == 1:
        tiles = [tile._replace(height=1, breadth=8 if _is_across(problem) else 4) for tile in tiles]
    elif problem.role != "input_gradient" and max(problem.stride) > 1:
        tiles = [tile._replace(height=tile.height // 2) for tile in tiles]
    if size == 8:
        tiles = [tile._replace(width=1, blocks=2) for tile in tiles]
    return list(dict.fromkeys(tiles))


def build(driver: Driver, problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """The plan, with those of the other tiles as its variants."""
    problem = _as_planes(problem)
    usual, *others = _tiles(problem)
    plan = _plan(driver, problem, preferences, usual)
    plan.variants = lambda: (_plan(driver, problem, preferences, tile) for tile in others)
    return plan


def _vector_width(most: int, size: int, tensor: Tensor, axis: int) -> int:
    """How many elements along a contiguous axis can be moved as one word."""
    others = tensor.strides[:axis] + tensor.strides[axis + 1 :]
    return math.gcd(most, VECTOR_BYTES // size, tensor.shape[axis], tensor.alignment // size, *others)


def _lanes(packs: int, pack_bytes: int) -> int:
    """The most that leave few of a pixel's last block idle."""
    lanes = min(32, LINE // pack_bytes, kernel.ceil_power_of_two(packs))
    while lanes * pack_bytes > SECTOR_BYTES and -packs % lanes > packs / 8:
        lanes //= 2
    return lanes


def _plan(driver: Driver, problem: ConvDescriptor, preferences: Preferences, tile: Tile) -> Plan:
    size, taps, across, channels = problem.dtype.itemsize, problem.w.shape[2:], _is_across(problem), problem.groups
    axes = list(zip(problem.stride, problem.padding, taps, strict=True))
    if problem.role == "input_gradient":
        source, tiled, source_lengths = problem.y, problem.x, problem.y.shape[2:]
        tiled_origin = [-(padding % stride) for stride, padding, _ in axes]
        source_origin = [padding // stride - (count - 1) // stride for stride, padding, count in axes]
    else:
        source, tiled, tiled_origin, source_origin = problem.x, problem.y, [0, 0], [-n for n in problem.padding]
        # A tile that overhangs y must not read what no window covers, where a NaN would cost a second pass.
        ends = (
            (n - 1) * stride + count - padding
            for n, (stride, padding, count) in zip(tiled.shape[2:], axes, strict=True)
        )
        source_lengths = tuple(max(0, min(end, n)) for end, n in zip(ends, source.shape[2:], strict=True))
    down, along = (ceil_div(tiled.shape[2 + i] - tiled_origin[i], tile[i]) for i in range(2))
    tiles, width, run = tiled.shape[0] * down * along, 1, 1
    if across:
        width = min(_vector_width(tile.width, size, tensor, 1) for tensor in (source, tiled))
        lanes, most_lanes = _lanes(channels // width, width * size), min(32, LINE // (width * size))
    else:
        run = _vector_width(math.gcd(tile.breadth, tiled_origin[1]), size, tiled, 3)
        lanes, most_lanes = THREADS // min(THREADS, max(32, kernel.ceil_power_of_two(tiles))), THREADS // 32
    members, slabs, summing = THREADS // lanes, ceil_div(channels, lanes * width), problem.role == "weight_gradient"
    wanted = max(1, (SUMMING_BLOCKS_EACH if summing else BLOCKS_EACH) * driver.multiprocessors // slabs)
    if summing:
        wanted = conv_launches.affordable_shares(problem, preferences, wanted)
    rounds = ceil_div(tiles, members * wanted)
    shares = ceil_div(tiles, members * rounds)
    sku = f"conv.depthwise.{problem.role}.{tile.height}x{tile.breadth}x{tile.width}"

    def prepare() -> Executable:
        # The corner of a box may lie outside its array.
        overhang = kernel.reach([abs(n) for n in source_origin], source.strides[2:])
        overhang += kernel.reach([2 * n + 1 for n in tiled.shape[2:]], source.strides[2:])
        arguments = conv_launches.arguments_for(problem, max(kernel.reach(*source[:2]) + overhang, 2 * tiles))
        arguments.indices(channels=channels, lanes=lanes, members=members, rounds=rounds, tiles=tiles, shares=shares)
        arguments.indices(size=math.prod(problem.w.shape), w_strides=problem.w.strides)
        arguments.indices(source_strides=source.strides, source_lengths=source_lengths, source_origin=source_origin)
        arguments.indices(tiled_strides=tiled.strides, tiled_lengths=tiled.shape[2:], tiled_origin=tiled_origin)
        arguments.extents([along, down, slabs])
        constants = {
            "ROWS": taps[0], "COLUMNS": taps[1], "DOWN": problem.stride[0], "ALONG": problem.stride[1],
            "HEIGHT": tile.height, "BREADTH": tile.breadth, "WIDTH": width, "RUN": run, "ACROSS": across,
            "THREADS": THREADS, "BLOCKS": tile.blocks, "MOST_LANES": most_lanes,
        }  # fmt: skip
        launch = Geometry("convolve", (slabs * shares, 1), THREADS)
        return conv_launches.build(driver, sku, "conv/depthwise", arguments, problem, constants, launch)

    plan = Plan(sku, Precision.of_products(problem.dtype), prepare)
    return conv_launches.with_shares(driver, problem, shares, plan) if summing else plan
