"""The selection of elements by a mask."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import Array, alignment
from ..._array.bind import bind
from ..._array.record import arange_like, clone, flatten, reshape_to
from ..._array.tape import Pullback, save_for_backward
from ..._array.transfer import to_host
from ..._core import dtypes
from ..._core.layout import layout_of, merge_axes
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.plan import Algorithm
from . import cpu
from .cuda import indexed as kernels
from .descriptor import COMPACTION_TILE, CompactDescriptor
from .gather import take_slices

#: A mask is compacted in this many chunks at most, each of which adds up the counts of those before it.
MOST_CHUNKS = 2048
#: An array is read where it lies if it moves in steps of up to LONGEST_STEP, in at most MOST_STREAMS places at a time.
LONGEST_STEP, MOST_STREAMS = 2, 8


def _describe_count(mask: ArraySpec, *, chunk: int) -> KernelCall:
    flags = mask.layout
    counts = layout_of(flags.backend, dtypes.int64, (-(-flags.size // chunk),))
    return KernelCall(CompactDescriptor(dtypes.int64, flags.size, chunk, (), counts=True), (counts,))


def _describe(source: ArraySpec | None, mask: ArraySpec, counts: ArraySpec, *, chunk: int, total: int) -> KernelCall:
    dtype = dtypes.int64 if source is None else source.layout.dtype
    axes = [] if source is None else merge_axes(source.layout.shape, source.layout.strides) or [(1, 0)]
    result = layout_of(mask.layout.backend, dtype, (total,))
    return KernelCall(CompactDescriptor(dtype, mask.layout.size, chunk, tuple(axes)), (result,))


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], source: Array, mask: Array, counts: Array, **_: Any
) -> Pullback:
    shape, mask = source.shape, save_for_backward(mask)

    def pullback(g: Array) -> list[Array]:
        xp = g.__array_namespace__()
        places = xp.maximum(xp.cumulative_sum(mask) - 1, 0)
        return [reshape_to(xp.where(mask, take_slices(g, places, 0), 0), shape)]

    return pullback


def _jvp(tangents: Sequence[Any], source: Array, mask: Array, counts: Array, **params: Any) -> Sequence[Array]:
    return bind(COMPACT, _as_readable(tangents[0]), mask, counts, **params)


def _vmap(source: Array, mask: Array, counts: Array, **params: Any) -> list[Array]:
    """The examples share the mask, since it has been counted."""
    (positions,) = bind(NONZERO, mask[0], counts[0], **params)
    return [take_slices(reshape_to(source, mask.shape), positions, 1)]


_ALGORITHMS = (kernels.COMPACT, Algorithm.on_cpu(cpu.compact))
COUNT = Op("count", _ALGORITHMS, _describe_count, ("mask",), ("counts",))
NONZERO = Op("compact", _ALGORITHMS, functools.partial(_describe, None), ("mask", "counts"), ("out",))
COMPACT = Op(
    "compact", _ALGORITHMS, _describe, ("source", "mask", "counts"), ("out",), vjp=Vjp(_vjp), jvp=_jvp, vmap=_vmap
)


def _as_readable(source: Array) -> Array:
    """`source`, or its elements as a vector if those are pending or would be slow to read in row-major order."""
    layout, streams = source._layout, 1
    if source._storage.value.buffer is not None:
        for length, stride in reversed(merge_axes(layout.shape, layout.strides)):
            if abs(stride) <= LONGEST_STEP and streams <= MOST_STREAMS:
                return source
            streams *= length
    return flatten(source)


class CountedMask(NamedTuple):
    """A mask whose true elements have been counted, which waits for the device."""

    #: As a stored vector.
    mask: Array
    chunk: int
    #: Of each chunk.
    counts: Array
    total: int

    @classmethod
    def of(cls, mask: Array) -> CountedMask:
        """Count a boolean array."""
        mask = flatten(mask)
        # Shared memory could change between counting and writing.
        if not mask._layout.dense or alignment(mask) or mask._storage.value.exported:
            mask = clone(mask)
        chunk = COMPACTION_TILE * -(-max(mask.size, 1) // (COMPACTION_TILE * MOST_CHUNKS))
        (counts,) = bind(COUNT, mask, chunk=chunk)
        return cls(mask, chunk, counts, int(to_host(counts).sum()))

    def compact(self, source: Array | None = None) -> Array:
        """The elements of `source` at which the mask is true, or else their flat positions."""
        mask, chunk, counts, total = self
        if total == mask.size:
            return arange_like(total, mask) if source is None else clone(flatten(source))
        if source is None:
            return bind(NONZERO, mask, counts, chunk=chunk, total=total)[0]
        return bind(COMPACT, _as_readable(source), mask, counts, chunk=chunk, total=total)[0]


def compact(mask: Array, source: Array | None = None) -> Array:
    """`Counted.compact` for a boolean array of the shape of `source`."""
    return CountedMask.of(mask).compact(source)


def coordinates(mask: Array) -> tuple[Array, ...]:
    """For each axis, the indices of the true elements of a boolean array, in row-major order."""
    positions, result = compact(mask), []
    for n in mask.shape[:0:-1]:
        result.append(positions % max(n, 1))
        positions = positions // max(n, 1)
    return positions, *reversed(result)
