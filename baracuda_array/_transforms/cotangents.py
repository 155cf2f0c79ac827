"""The cotangents of one backward pass. Each is an array that covers a storage laid out like that of its value."""

import functools

from .._array.array import Array, broadcast_view, get_layout, get_storage, make_view, operand, view
from .._array.assign import apply_in_place
from .._array.index_spec import IndexedSlices, IndexSpec
from .._array.record import cast, clone, context_of, copy_to_layout, current_context, defer, iota, new_full
from .._array.reduce import reduce
from .._array.slicing import along, cut
from .._array.tape import Place, Source, covers_storage, new_source
from .._array.ufuncs import apply
from .._core import dtypes, reduce_ops, scalar_ops
from .._core.dtypes import DType
from .._core.layout import Layout, enclosing_box, layout_of, memory_order
from .._core.spec import Kind, Spec, make_spec
from .._primitives.gather_scatter.accumulate import accumulate

#: The cotangent of a view of at least this share of its storage is padded with zeros, which fuses. That of a smaller
#: one is added in place, so that a loop over rows takes linear time.
PADDED_SHARE = 1 / 8
#: Overlapping windows of up to this length are taken apart into shifted views. Longer ones are scattered.
MOST_SHIFTS = 16


def _recast(total: Array, dtype: DType) -> Array:
    """The cotangent of the same bytes as another dtype."""
    if total.dtype is dtype:
        return total
    if dtypes.real_part(total.dtype) is not dtypes.real_part(dtype):
        raise NotImplementedError(f"view: seeing {total.dtype} as {dtype} has no derivative; convert with astype")
    layout = layout_of(get_layout(total).backend, dtype, (total.nbytes // dtype.itemsize,))
    if dtypes.kind(dtype) == "c":
        return apply(scalar_ops.conj, make_view(get_storage(total), layout))
    return make_view(apply(scalar_ops.conj, total)._storage, layout)


def view_cotangent(total: Array, layout: Layout, offset: int = 0) -> Array:
    """The part of a storage's cotangent that belongs to one view."""
    return make_view(_recast(total, layout.dtype)._storage, layout, offset)


def _sum_to_view(g: Array, layout: Layout) -> Array:
    """`g` in the dtype of a view, summed over the axes along which that view is broadcast."""
    if g.dtype.kind == "c" and layout.dtype.kind != "c":
        g = apply(scalar_ops.real, g)
    shape = get_layout(g).shape
    axes = tuple([axis for axis, stride in enumerate(layout.strides) if not stride and shape[axis] > 1])
    if axes:
        wide = dtypes.compute_dtype(g.dtype)
        return reduce(reduce_ops.sum, g, axes, True, wide, wide if dtypes.kind(g.dtype) == "c" else layout.dtype, "vjp")
    return g


class Cotangents:
    """The sum, for each result of each node, of what has flowed back to it."""

    __slots__ = ("_owned", "_totals")

    _totals: dict[Place, Array]
    #: The places whose totals nothing else refers to, and which can be written.
    _owned: set[Place]

    def __init__(self) -> None:
        self._totals, self._owned = {}, set()

    def __contains__(self, place: Place) -> bool:
        return place in self._totals

    def take(self, place: Place, layout: Layout) -> Array | None:
        """Remove a total, and give it in the dense layout of its value; None stands for zero."""
        total: Array | None = self._totals.pop(place, None)
        return total if total is None or get_layout(total) is layout else view_cotangent(total, layout)

    def take_writable(self, place: Place, dtype: DType | None = None) -> Array:
        """Remove a total that exists, and give it, in any `dtype` asked for, as an array that can be written."""
        total = self._totals.pop(place)
        total = total if place in self._owned else clone(total)
        return total if dtype is None else _recast(total, dtype)

    def add_whole(self, place: Place, total: Array, *, owned: bool) -> None:
        """Add the cotangent of a whole storage."""
        earlier: Array | None = self._totals.get(place)
        if earlier is not None:
            same = get_layout(total) is get_layout(earlier) and not total._offset
            total, owned = earlier + (total if same else view_cotangent(total, get_layout(earlier))), True
        self._totals[place] = total
        if owned:
            self._owned.add(place)
        else:
            self._owned.discard(place)

    def writable(self, source: Source, like: Array) -> Array:
        """The total of a source's storage, in the source's dtype, to be added to in place."""
        place, dtype = source.place, source.layout.dtype
        if place in self._totals:
            total = self.take_writable(place, dtype)
        else:
            layout = layout_of(source.layout.backend, dtype, (place.nbytes // dtype.itemsize,))
            total = new_full(layout, 0, "vjp", context_of(like))
        self.add_whole(place, total, owned=True)
        return total

    def add(self, source: Source, g: Array) -> None:
        """Add the cotangent of a view. It has the view's shape, or length one along an axis of broadcasting."""
        place, nbytes, layout, offset = source.place, source.place.nbytes, source.layout, source.offset
        if get_layout(g) is layout and layout.dense and get_storage(g).nbytes == layout.nbytes == nbytes:
            self.add_whole(place, g, owned=False)
            return
        g = cast(_sum_to_view(g, layout), layout.dtype)
        if g.shape != layout.shape or layout.low < 0:
            for axis, stride in enumerate(layout.strides):
                if stride < 0:
                    g, offset = cut(g, axis, None, None, -1), offset + stride * (g.shape[axis] - 1) * g.itemsize
            layout = layout.as_strided(g.shape, tuple([abs(stride) for stride in layout.strides]))
            source = new_source(place, layout, offset)
        if layout.dense and layout.nbytes == nbytes:
            ready = covers_storage(g) and get_layout(g).matches(layout)
            self.add_whole(place, g if ready else copy_to_layout(g, layout), owned=not ready)
        elif layout.distinct < layout.size:
            self._add_overlapping(source, g)
        elif (padded := _pad_with_zeros(source, g)) is not None:
            self.add_whole(place, padded, owned=True)
        else:
            apply_in_place(scalar_ops.add, view_cotangent(self.writable(source, g), layout, offset), g)

    def add_slices(self, source: Source, slices: IndexedSlices) -> None:
        """Add, in place, the cotangent of what was gathered from a view."""
        origin = make_view(self.writable(source, slices.values)._storage, source.layout, source.offset)
        accumulate(scalar_ops.add, slices.within(origin), slices.values, drop=True)

    def _add_overlapping(self, source: Source, g: Array) -> None:
        layout, offset = source.layout, source.offset

        def without(axis: int) -> Layout:
            return layout.as_strided(cut(g, axis, 1).shape, layout.strides)

        def repeats(candidate: Layout) -> float:
            return candidate.size / candidate.distinct

        short = [axis for axis, n in enumerate(layout.shape) if 1 < n <= MOST_SHIFTS]
        if overlapping := [axis for axis in short if repeats(without(axis)) < repeats(layout)]:
            axis = min(overlapping, key=lambda axis: layout.shape[axis])
            for i in range(layout.shape[axis]):
                shifted = offset + i * layout.strides[axis] * g.itemsize
                self.add(new_source(source.place, without(axis), shifted), cut(g, axis, i, i + 1))
            return
        index = iota(1, layout.backend, context_of(g))[0] + offset // g.itemsize
        for axis in memory_order(layout.strides):
            index = (
                index + along(iota(g.shape[axis], layout.backend, context_of(g)), axis, g.ndim) * layout.strides[axis]
            )
        total = self.writable(source, g)
        vector = view(total, (total.size,), (1,))
        accumulate(
            scalar_ops.add, IndexSpec(vector, broadcast_view(vector[0, ...], g.shape), index, total.size, 1, None), g
        )


def _pad_with_zeros(source: Source, g: Array) -> Array | None:
    """A recipe for the storage's cotangent, if the view is a large box of it."""
    nbytes, layout, offset = source.place.nbytes, source.layout, source.offset
    if layout.nbytes < PADDED_SHARE * nbytes or not current_context(g).limit:
        return None
    if (spec := _padding(get_layout(g), layout, offset, nbytes)) is None:
        return None
    return defer(spec, (operand(g), (bytes(g.itemsize), None)), context_of(g))


@functools.lru_cache(maxsize=1024)
def _padding(given: Layout, layout: Layout, offset: int, nbytes: int) -> Spec | None:
    if (found := enclosing_box(layout, offset, nbytes)) is None:
        return None
    whole, box = found
    piece, boxes = given.as_strided((*given.shape, 1), (*given.strides, 0)), (box, tuple((0, n) for n in whole.shape))
    return make_spec(Kind.JOIN, None, whole, (piece, None), (given.dtype,) * 2, boxes)
