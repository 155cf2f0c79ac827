"""Recording the selection of elements by a mask."""

from __future__ import annotations

from typing import NamedTuple

from ..._array.array import Array, alignment
from ..._array.record import arange_like, clone, context_of, flatten, record
from ..._array.transfer import to_host
from ..._core import dtypes
from ..._core.layout import layout_of, merge_axes
from ..._core.spec import Kind, Primitive, Spec, make_spec
from .descriptor import COMPACTION_TILE, CompactDescriptor

#: A mask is compacted in this many chunks at most, each of which adds up the counts of those before it.
MOST_CHUNKS = 2048
#: An array is read where it lies if it moves in steps of up to LONGEST_STEP, in at most MOST_STREAMS places at a time.
LONGEST_STEP, MOST_STREAMS = 2, 8


def _compact(spec: Spec, alignments: tuple[int, ...]) -> CompactDescriptor:
    mask, *others = (layout for layout in spec.inputs if layout is not None)
    axes = (merge_axes(others[1].shape, others[1].strides) or [(1, 0)]) if len(others) > 1 else []
    return CompactDescriptor(spec.layout.dtype, mask.size, spec.params, tuple(axes), counts=not others)


COUNT, COMPACT = Primitive("count", _compact), Primitive("compact", _compact)


def _recorded(op: Primitive, operands: list[Array], dtype: dtypes.DType, length: int, chunk: int) -> Array:
    layout = layout_of(operands[0]._layout.backend, dtype, (length,))
    views, types = tuple([x._layout for x in operands]), tuple([x._layout.dtype for x in operands])
    return record(make_spec(Kind.CALL, op, layout, views, types, chunk), operands, context_of(operands[-1]))


def _readable(source: Array) -> Array:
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
        counts = _recorded(COUNT, [mask], dtypes.int64, -(-mask.size // chunk), chunk)
        return cls(mask, chunk, counts, int(to_host(counts).sum()))

    def compact(self, source: Array | None = None) -> Array:
        """The elements of `source` at which the mask is true, or else their flat positions."""
        mask, chunk, counts, total = self
        if total == mask.size:
            return arange_like(total, mask) if source is None else clone(flatten(source))
        if source is None:
            return _recorded(COMPACT, [mask, counts], dtypes.int64, total, chunk)
        return _recorded(COMPACT, [mask, counts, _readable(source)], source.dtype, total, chunk)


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
