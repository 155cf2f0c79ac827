"""Algorithms for gathers, scatters and compactions. They move words of 1 to 16 bytes, whatever the dtype."""

from __future__ import annotations

import math

from ..._core.context import Preferences
from ..._core.layout import merge_axes
from ..._planning.indexed import COMPACTION_TILE, Compaction, Indexed
from ..._planning.plan import Algorithm, Executable, Plan
from . import kernel
from .driver import Driver, Geometry
from .kernel import C_TYPES, Arguments, ceil_div

THREADS = 256
UNROLL = 4
FAULT = "struct __align__(16) Fault { i64 index, raised; };"


def _widened(problem: Indexed) -> tuple[int, int, list[tuple[int, ...]]]:
    """The word's bytes, the step, and (length, indexed, index and plain strides) of each axis, all in words."""
    axes = merge_axes(problem.shape, problem.indexed_strides, problem.index_strides, problem.plain_strides)
    itemsize, factor = problem.dtype.itemsize, 1
    if axes and axes[-1][1:] == (1, 0, 1):
        outer = [stride for _, indexed, _, plain in axes[:-1] for stride in (indexed, plain)]
        factor = math.gcd(problem.alignment // itemsize, axes[-1][0], problem.step, *outer)
        axes[:-1] = [(n, indexed // factor, index, plain // factor) for n, indexed, index, plain in axes[:-1]]
        axes[-1] = (axes[-1][0] // factor, 1, 0, 1)
    return itemsize * factor, problem.step // factor, axes or [(1, 0, 0, 0)]


def _indexed(driver: Driver, problem: Indexed, preferences: Preferences) -> Plan:
    word, step, axes = _widened(problem)
    sku = f"{problem.family}.{word}"

    def prepare() -> Executable:
        lengths, *strides = zip(*axes, strict=True)
        count = math.prod(lengths)
        reach = max(kernel.reach(lengths, one) for one in strides)
        farthest = max(count, reach + problem.length * max(abs(step), 1))
        arguments = Arguments(wide=farthest >= kernel.NARROW_INDEX_LIMIT)
        for declaration in ("Word* indexed", "const Index* index", "Fault* fault", "Word* plain"):
            arguments.pointer(declaration)
        for name, value in (("count", count), ("length", problem.length), ("step", step)):
            arguments.index(name, value)
        for name, values in zip(("indexed", "index", "plain"), strides, strict=True):
            arguments.index(f"{name}_strides", values)
        arguments.extents(lengths)
        constants = {"RANK": len(axes), "SCATTER": problem.family == "scatter", "THREADS": THREADS, "UNROLL": UNROLL}
        types = [
            f"typedef Words<{word}> Word;",
            f"typedef {C_TYPES[problem.index_dtype]} Index;",
            FAULT,
        ]
        geometry = Geometry("move_indexed", (ceil_div(count, THREADS * UNROLL), 1), THREADS)
        source = kernel.source("indexed", arguments, [], constants, types)
        return kernel.executable(driver, sku, source, arguments, [geometry])

    return Plan(sku, problem.precision(ordered=False), prepare)


def _compact(driver: Driver, problem: Compaction, preferences: Preferences) -> Plan:
    dtype, length, chunk, stride = problem
    sku = "compact.positions" if stride is None else f"compact.{dtype.itemsize}"

    def prepare() -> Executable:
        arguments = Arguments(wide=(length + chunk) * max(abs(stride or 1), 1) >= kernel.NARROW_INDEX_LIMIT)
        source = [] if stride is None else ["const Word* source"]
        for declaration in ("const u8* mask", "const i64* counts", *source, "Word* out"):
            arguments.pointer(declaration)
        for name, value in (("length", length), ("chunk", chunk), ("stride", stride or 0)):
            arguments.index(name, value)
        threads = COMPACTION_TILE // 16
        word = "i64" if stride is None else f"Words<{dtype.itemsize}>"
        constants = {"POSITIONS": stride is None, "THREADS": threads}
        text = kernel.source("compact", arguments, [], constants, [f"typedef {word} Word;"])
        return kernel.executable(
            driver, sku, text, arguments, [Geometry("compact", (ceil_div(length, chunk), 1), threads)]
        )

    return Plan(sku, problem.precision(), prepare)


def algorithms(driver: Driver, family: str) -> list[Algorithm]:
    """Best first."""
    return [Algorithm.of(family, "bespoke", _compact if family == "compact" else _indexed, driver)]
