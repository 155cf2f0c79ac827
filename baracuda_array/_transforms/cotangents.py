"""The cotangents of one backward pass. Each is an array that covers a storage laid out like that of its value."""

import functools

from .._array.array import Array, broadcast_view, get_layout, get_storage, make_view, operand, view
from .._array.assign import apply_in_place, assign
from .._array.index_spec import IndexedSlices, IndexSpec
from .._array.record import cast, clone, constant, context_of, copy_to_layout, current_context, defer, iota, new_full
from .._array.reduce import reduce
from .._array.slicing import along, cut
from .._array.tape import Place, Source, covers_storage, new_source, unbroadcast
from .._array.ufuncs import apply
from .._core import dtypes, reduce_ops, scalar_ops
from .._core.backend import COST_LIMIT
from .._core.dtypes import DType
from .._core.layout import Layout, enclosing_box, layout_of, memory_order, with_length
from .._core.spec import Kind, Spec, make_spec
from .._primitives.gather_scatter.accumulate import accumulate
from .._runtime import pending
from .._runtime.cuts import ancestry, unowned
from .recurrences import LONG_CHAIN, MOST_DEPTHS, store_steps

#: The cotangent of a view of at least this share of its storage is padded with zeros, which fuses. That of a smaller
#: one is added in place, so that a loop over rows takes linear time.
PADDED_SHARE = 1 / 8
#: Overlapping windows of up to this length are taken apart into shifted views. Longer ones are scattered, which
#: stores an index and a value for each element, if they have few elements in all; otherwise they are taken in runs.
MOST_SHIFTS, MOST_SCATTERED = 16, 1 << 20
#: So few shifts always make one recipe, since their cotangent is not much larger than their array.
FEW = 4
#: Where more windows than this overlap, their runs are added up in double precision.
LONG_SUM = 1 << 12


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

    __slots__ = ("_depths", "_owned", "_pads", "_totals", "has_recurrence")

    _totals: dict[Place, Array]
    #: The places whose totals nothing else refers to, and which can be written.
    _owned: set[Place]
    #: Those of the recipes that have been added in place to each total.
    _depths: dict[Place, set[int]]
    #: Whether the cotangent of a large view may be padded, and not added in place.
    _pads: bool
    has_recurrence: bool

    def __init__(self, pads: bool = True) -> None:
        self._totals, self._owned, self._depths, self._pads, self.has_recurrence = {}, set(), {}, pads, False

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
        g = _sum_to_view(g, layout)
        if g.dtype is not layout.dtype:
            g = broadcast_view(cast(unbroadcast(g), layout.dtype), g.shape)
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
        elif self._pads and (padded := _pad_with_zeros(source, g)) is not None:
            self.add_whole(place, padded, owned=True)
        else:
            self._before_adding_in_place(place, g)
            apply_in_place(scalar_ops.add, view_cotangent(self.writable(source, g), layout, offset), g)

    def add_slices(self, source: Source, slices: IndexedSlices) -> None:
        """Add, in place, the cotangent of what was gathered from a view."""
        self._before_adding_in_place(source.place, slices.values)
        origin = make_view(self.writable(source, slices.values)._storage, source.layout, source.offset)
        accumulate(scalar_ops.add, slices.within(origin), slices.values, drop=True)

    def _before_adding_in_place(self, place: Place, g: Array) -> None:
        """Keep the steps of a recurrence from each launching a chain of another length, which needs its own kernel."""
        value = get_storage(g).value
        if value.buffer is None:
            depths = self._depths.setdefault(place, set())
            if len(depths) > MOST_DEPTHS and max(depths) > LONG_CHAIN:
                self.has_recurrence = True
                store_steps(value)
            else:
                depths.add(value.depth)

    def _add_overlapping(self, source: Source, g: Array) -> None:
        layout, offset = source.layout, source.offset
        if (merged := _moving_sums(layout, g)) is not None:
            self.add(new_source(source.place, merged[0], offset), merged[1])
            return
        axes = sorted([(n, axis) for axis, n in enumerate(layout.shape) if n > 1])
        overlapping = [pair for pair in axes if _repeats(_shortened(layout, pair[1], 1)) < _repeats(layout)]
        length, axis = (overlapping or axes)[0]
        is_large = layout.size > MOST_SCATTERED
        if (
            overlapping
            and length <= MOST_SHIFTS
            and not (is_large and _repeats(layout) > max(FEW, _room_for_shifts(source, g)))
        ):
            for start in range(length):
                self._add_run(source, g, axis, start, start + 1)
        elif is_large:
            self._add_in_runs(source, g, axis)
        else:
            self._scatter(source, g)

    def _add_run(self, source: Source, g: Array, axis: int, start: int, stop: int) -> None:
        layout, part = source.layout, cut(g, axis, start, stop)
        offset = source.offset + start * layout.strides[axis] * layout.itemsize
        self.add(new_source(source.place, _shortened(layout, axis, part.shape[axis]), offset), part)

    def _add_in_runs(self, source: Source, g: Array, axis: int) -> None:
        """Add up a few shifts at a time, in a total of their own that is precise enough for a long sum."""
        layout, room = source.layout, _room_for_shifts(source, g)
        sums = Cotangents(room > 1)
        wide = dtypes.compute_dtype(layout.dtype)
        wide = dtypes.promote((wide, dtypes.float64)) if _repeats(layout) > LONG_SUM else wide
        span, row, length = layout.high // layout.itemsize, max(layout.strides), layout.shape[axis]
        # With whole rows, each shift is a box of the total.
        flat = layout_of(layout.backend, wide, (-(-span // row) * row,))
        place: Place = Place.__new__(Place)
        place.nbytes = flat.nbytes
        windows = new_source(place, flat.as_strided(layout.shape, layout.strides), 0)
        fused = min(MOST_SHIFTS, int(room / _repeats(_shortened(layout, axis, 1))))
        run = min(length - 1, max(1, fused, MOST_SCATTERED * length // layout.size))
        for start in range(0, length, run):
            sums._add_run(windows, g, axis, start, start + run)
            pending.evaluate([get_storage(sums._totals[place]).value])
        spanned = new_source(source.place, layout.as_strided((span,), (1,)), source.offset)
        self.add(spanned, view_cotangent(sums._totals[place], flat.as_strided((span,), (1,))))

    def _scatter(self, source: Source, g: Array) -> None:
        layout = source.layout
        index = iota(1, layout.backend, context_of(g))[0] + source.offset // g.itemsize
        for axis in memory_order(layout.strides):
            index = (
                index + along(iota(g.shape[axis], layout.backend, context_of(g)), axis, g.ndim) * layout.strides[axis]
            )
        if get_storage(g).value.buffer is None and get_storage(g).nbytes > g.nbytes:
            g = clone(g)  # A scatter would store all that this is a part of.
        total = self.writable(source, g)
        vector = view(total, (total.size,), (1,))
        accumulate(
            scalar_ops.add, IndexSpec(vector, broadcast_view(vector[0, ...], g.shape), index, total.size, 1, None), g
        )


def _room_for_shifts(source: Source, g: Array) -> int:
    """How many shifts of `g` one recipe can pad and add. A longer one would be cut, and all of `g` stored with it."""
    recipes, leaves = ancestry([get_storage(g).value])
    held = sum([leaf.cost for leaf in unowned(leaves)]) + source.layout.high // context_of(g).cost_unit
    return (COST_LIMIT // 2 - len(recipes) - held) // 2 - 2


def _shortened(layout: Layout, axis: int, length: int) -> Layout:
    return layout.as_strided(with_length(layout.shape, axis, length), layout.strides)


def _repeats(layout: Layout) -> float:
    return layout.size / layout.distinct


def _moving_sums(layout: Layout, g: Array) -> tuple[Layout, Array] | None:
    """The view and the cotangent without one axis of long windows, if `g` is constant in each, as that of a mean is."""
    for axis, width in enumerate(layout.shape):
        for other, count in enumerate(layout.shape if width > MOST_SHIFTS and not get_layout(g).strides[axis] else ()):
            if other != axis and count >= width and layout.strides[other] == layout.strides[axis]:
                merged = _shortened(_shortened(layout, axis, 1), other, count + width - 1)
                few = unbroadcast(g)
                padded = constant(0, with_length(few.shape, other, count + 2 * (width - 1)), g.dtype, g)
                assign(cut(padded, other, width - 1, width - 1 + count), few, "vjp")
                shape = with_length(with_length(few.shape, other, count + width - 1), axis, width)
                strides = get_layout(padded).strides
                windows = view(padded, shape, with_length(strides, axis, strides[other]))
                sums = reduce(reduce_ops.sum, windows, (axis,), True, dtypes.compute_dtype(g.dtype), g.dtype, "vjp")
                return merged, broadcast_view(sums, merged.shape)
    return None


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
