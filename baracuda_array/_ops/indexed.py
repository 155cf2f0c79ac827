"""Recording gathers, scatters and compactions."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

from .._core import dtypes, reduce_ops, scalar_ops
from .._core.backend import Buffer
from .._core.context import Context, current_scope
from .._core.layout import Layout, layout_of
from .._core.value import Kind, Primitive, Spec, spec_of, stored
from .._fusion import pending, writes
from .._fusion.launch import NeedsData, run_stage
from .._fusion.schedule import Stage
from .._planning import plan as planning
from .._planning.indexed import COMPACTION_TILE, Accumulation, Compaction, Indexed
from . import faults
from .apply import apply
from .array import Array, alignment, holding, operand, region, stretched, view
from .record import (
    constant,
    context_for,
    converted,
    copied,
    filled,
    flat,
    home_of,
    indices,
    record,
    reshaped,
    uninitialized,
)
from .reduce import reduce
from .tape import detached, open_tapes, recording, tracked

#: A mask is compacted in about this many chunks at most, each of which adds up the counts of those before it.
MOST_CHUNKS = 2048


class Picks(NamedTuple):
    """Elements of an array chosen by an index: `origin`, moved `index * step` elements on."""

    #: Every element that could be chosen is in here.
    within: Array
    #: The elements for an index of zero, in the shape of the result.
    origin: Array
    #: Integers from `-length` up to `length`, which broadcast to that shape.
    index: Array  # type: ignore[assignment]
    length: int
    step: int
    #: What to blame for a bad index; None if the index is known to be in range.
    suspect: str | None

    def span(self) -> Array:
        """The memory from the lowest element of `within` to the highest, as a vector."""
        low, high = (bound // self.within.itemsize for bound in self.within._layout.reach)
        return view(self.within, (high - low,), (1,), low)

    def onto(self, vector: Array) -> Picks:
        """The same picks from a contiguous vector that stands in for the `span`."""
        start = self.span()._offset
        within, origin = (
            view(vector, x.shape, x._layout.strides, (x._offset - start) // x.itemsize)
            for x in (self.within, self.origin)
        )
        return self._replace(within=within, origin=origin)


def describe(family: str, views: tuple[Layout, ...], length: int, step: int, addresses: tuple[int, ...]) -> Indexed:
    """The descriptor for the layouts of the origin, the index and the plain operand."""
    origin, index, plain = views
    strides = (origin.strides, index.strides, plain.strides)
    return Indexed(family, origin.dtype, index.dtype, origin.shape, *strides, length, step, math.gcd(16, *addresses))


def _gather(spec: Spec, alignments: tuple[int, ...]) -> Indexed:
    origin, index, _ = spec.inputs
    assert origin is not None and index is not None
    length, step = spec.params
    return describe("gather", (origin, index, spec.layout), length, step, alignments[:1])


GATHER = Primitive("gather", _gather)


def check_indices(picks: Picks) -> None:
    """Report a bad index as a gather would, and read no element."""
    nothing = filled(layout_of(picks.index._layout.backend, dtypes.bool_, ()), False, "indexing", home_of(picks.origin))
    gather(picks._replace(origin=stretched(nothing, picks.index.shape), step=0))


def has_work(picks: Picks) -> bool:
    """Whether any element is picked. Indices are checked even if none is."""
    if picks.index.size and not picks.length and (picks.suspect or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.suspect or 'an empty axis'}")
    if picks.index.size and picks.suspect and not picks.origin.size:
        check_indices(picks)
    return bool(picks.origin.size)


def fault_flag(context: Context, suspect: str | None) -> Array:
    """`faults.flag`, as an operand."""
    flag = stored(faults.flag(context.queue, suspect), context)
    return holding(flag, layout_of(context.queue.backend, dtypes.int64, (2,)))


def gather(picks: Picks) -> Array:
    """A new array of the picked elements."""
    origin = picks.origin
    layout = layout_of(origin._layout.backend, origin.dtype, origin.shape)
    if not has_work(picks):
        return uninitialized(layout, home_of(origin))
    operands = [origin, stretched(picks.index, origin.shape), fault_flag(context_for(origin), picks.suspect)]
    views, types = tuple(x._layout for x in operands), tuple(x.dtype for x in operands)
    spec, tapes = spec_of(Kind.CALL, GATHER, layout, views, types, (picks.length, picks.step)), open_tapes()
    with recording() if tapes else contextlib.nullcontext():
        result = record(spec, operands)
    for tape in tapes:
        tape.gathered(picks, result)
    if layout.backend.host_memory:
        faults.check()
    return result


def along_axis(x: Array, index: Array, axis: int, suspect: str | None = None) -> Picks:
    """The slices of `x` at `index` along `axis`. Without a `suspect` the indices are known to be in range."""
    shape, strides, after = x.shape, x._layout.strides, axis + 1
    origin = view(
        x, (*shape[:axis], *index.shape, *shape[after:]), (*strides[:axis], *[0] * index.ndim, *strides[after:])
    )
    return Picks(x, origin, index[..., *[None] * (x.ndim - after)], shape[axis], strides[axis], suspect)


def take_within(x: Array, index: Array, axis: int, suspect: str | None = None) -> Array:
    """A new array of the slices that `along_axis` picks."""
    return gather(along_axis(x, index, axis, suspect))


def scatter(picks: Picks, values: Array) -> None:
    """Store `values`, which broadcast to the picks' shape, in the picked elements."""
    if current_scope().tracing:
        raise NeedsData
    if not has_work(picks):
        return
    origin = picks.origin
    values = _winners_alone(picks, values) if tracked(values) and picks.index.size > 1 else values
    index, plain = (stretched(apart(x, origin), origin.shape) for x in (picks.index, converted(values, origin.dtype)))
    views = (origin._layout, index._layout, plain._layout)
    pending.evaluate([x._storage.value for x in (index, plain, origin)])
    descriptor = describe("scatter", views, picks.length, picks.step, (alignment(origin), alignment(plain)))
    write_picked(descriptor, picks._replace(index=index), plain)


def _winners_alone(picks: Picks, values: Array) -> Array:
    """`values`, in which all that go to one place are equal, and only one of them is tracked."""
    shape = picks.origin.shape
    numbers = reshaped(indices(picks.origin.size, picks.origin), shape)
    board = picks.onto(constant(0, picks.span().shape, dtypes.int64, picks.origin))
    scatter(board, numbers)
    winners, values = gather(board), stretched(values, shape)
    return apply(scalar_ops.where, winners == numbers, values, take_within(flat(detached(values)), winners, 0))


def write_picked(descriptor: Indexed | Accumulation, picks: Picks, values: Array) -> None:
    """Launch a scatter of any kind. The index and `values` are stored, and apart from the picked elements."""
    origin, context = picks.origin, context_for(picks.origin)
    plan = planning.select(origin._layout.backend, descriptor, context.preferences)
    plan.compile()
    sources = [operand(x) for x in (picks.index, values)]
    flag = faults.flag(context.queue, picks.suspect)
    op = descriptor.op if isinstance(descriptor, Accumulation) else None
    # A kernel for sorted runs overwrites its values, and a tape may save them.
    noted = copied(values) if getattr(descriptor, "in_runs", False) and tracked(values, origin) else values
    pending.evaluate([noted._storage.value])
    notes = [tape.scattering(op, picks, noted) for tape in open_tapes()]

    def run(target: Buffer) -> None:
        index, plain = (writes.readable(value, context) + offset for value, offset in sources)
        stage = Stage.alone(plan, descriptor, descriptor.family)
        run_stage(stage, context.queue, (target.address + origin._offset, index, flag.address, plain))

    writes.exclusively([region(picks.within)], context, run)
    for finish in filter(None, notes):
        finish()
    if origin._layout.backend.host_memory:
        faults.check()


def apart(x: Array, target: Array) -> Array:
    """`x`, or a copy if writing to `target` could change it."""
    shared = x._storage is target._storage or (x._storage.value.pinned and target._storage.value.pinned)
    return copied(x) if shared or target._layout.backend.host_memory else x


def _compact(spec: Spec, alignments: tuple[int, ...]) -> Compaction:
    mask, _, *source = spec.inputs
    assert mask is not None
    stride = next((vector.strides[0] for vector in source if vector), None)
    return Compaction(spec.layout.dtype, mask.size, spec.params, stride)


COMPACT = Primitive("compact", _compact)


class Counted(NamedTuple):
    """A mask whose true elements have been counted, which waits for the device."""

    #: As a stored vector.
    mask: Array
    chunk: int
    #: Of each whole chunk.
    counts: Array
    total: int

    @classmethod
    def of(cls, mask: Array) -> Counted:
        """Count a boolean array."""
        mask = flat(mask)
        length = mask.size
        # Shared memory could change between counting and writing.
        if not mask._layout.dense or alignment(mask) or mask._storage.value.pinned:
            mask = copied(mask)
        chunk = COMPACTION_TILE * -(-max(length, 1) // (COMPACTION_TILE * MOST_CHUNKS))
        whole = length - length % chunk
        if not whole:
            total = _count(mask, None)
            pending.evaluate([mask._storage.value, total._storage.value])
            return cls(mask, chunk, uninitialized(total._layout.viewed((0,), (0,)), home_of(mask)), int(total))
        pending.evaluate([mask._storage.value])
        counts = _count(view(mask, (whole // chunk, chunk), (chunk, 1)), 1)
        total = _count(counts, None)
        return cls(mask, chunk, counts, int(total + _count(mask[whole:], None) if whole < length else total))

    def compact(self, source: Array | None = None) -> Array:
        """The elements of `source` at which the mask is true, or else their flat positions."""
        mask, chunk, counts, total = self
        if total == mask.size:
            return indices(total, mask) if source is None else copied(flat(source))
        operands = [mask, counts] if source is None else [mask, counts, flat(source)]
        layout = layout_of(mask._layout.backend, dtypes.int64 if source is None else source.dtype, (total,))
        views, types = tuple(x._layout for x in operands), tuple(x.dtype for x in operands)
        return record(spec_of(Kind.CALL, COMPACT, layout, views, types, chunk), operands, home_of(operands[-1]))


def compact(mask: Array, source: Array | None = None) -> Array:
    """`Counted.compact` for a boolean array of the shape of `source`."""
    return Counted.of(mask).compact(source)


def _count(x: Array, axis: int | None) -> Array:
    return reduce(reduce_ops.sum, x, axis, False, dtypes.int64, dtypes.int64, "count")


def coordinates(mask: Array) -> tuple[Array, ...]:
    """For each axis, the indices of the true elements of a boolean array, in row-major order."""
    flat, result = compact(mask), []
    for n in mask.shape[:0:-1]:
        result.append(flat % max(n, 1))
        flat = flat // max(n, 1)
    return flat, *reversed(result)
