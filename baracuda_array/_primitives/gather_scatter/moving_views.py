"""Basic indexing under `jit`, at a position that differs between the replays: a traced integer, or a scalar array.

A view would hold its offset, so the elements are gathered. A write to them is then handed on to the array that they
came from, and a write to that is followed by a new gather.
"""

import functools
import math
import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._array.array import Array, as_read_only, make_view
from ..._array.assign import assign
from ..._array.index_spec import IndexSpec
from ..._array.record import context_of
from ..._array.slicing import select
from ..._array.transfer import from_number
from ..._core import dtypes
from ..._core.layout import Layout
from ..._core.scope import running_tapes, uncapturable
from ..._core.traced import decide, derive, is_traced, value_of
from ..._runtime.value import Storage


def _start(start: int | None, stop: int | None, length: int) -> int:
    return slice(start, stop).indices(length)[0]


def _count(start: int | None, stop: int | None, length: int) -> int:
    return len(range(length)[start:stop])


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise ValueError
    return operator.index(index) % length


def _moves(index: Any) -> bool:
    """A slice with a fixed end cannot move and keep its length."""
    if type(index) is slice:
        return is_traced(index.start) and is_traced(index.stop) and index.step is None
    return is_traced(index)


def traced_picks(x: Array, key: tuple[Any, ...]) -> tuple[IndexSpec, Any] | None:
    """What basic indices pick, and how many elements after its origin, if that is traced. Their lengths are pinned."""
    moves = list(map(_moves, key))
    if not any(moves):
        return None
    plain = [slice(*map(value_of, (i.start, i.stop, i.step))) if type(i) is slice else value_of(i) for i in key]
    if not select(x, tuple(plain)).size or min(x._layout.strides) < 0:
        return None
    used = sum(index is not None and index is not Ellipsis for index in key)
    axis, first, offset, reach, steps = 0, list(key), 0, 0, []
    for place, index in enumerate(key):
        if moves[place]:
            length, stride = x.shape[axis], x._layout.strides[axis]
            if type(index) is slice:
                count = decide(_count, index.start, index.stop, length)
                start, first[place] = derive(_start, index.start, index.stop, length), slice(count)
            else:
                count, start, first[place] = 1, derive(_position, index, length), 0
            offset, reach = offset + start * stride, reach + (length - count) * stride
            steps.append(stride)
        axis += x.ndim - used if index is Ellipsis else index is not None
    step = math.gcd(*steps) or 1
    index = from_number(offset // step, dtypes.int64, x._layout.backend, context_of(x), "indexing")
    return IndexSpec(x, select(x, tuple(first)), index, reach // step + 1, step, None), offset


def _place_of(part: Layout, origin: Layout, offset: int) -> int:
    """The byte of a view that stands for this one of its gathered copy."""
    (element, place), size = divmod(offset, part.itemsize), part.itemsize
    for stride, length, wanted in zip(part.strides, part.shape, origin.strides, strict=True):
        place += element // stride % length * wanted * size if stride else 0
    return place


class _Part(NamedTuple):
    base: Storage
    layout: Layout
    load: Callable[[], Array]
    store: Callable[[Array], None]
    #: The layout of the view that it stands for, and its traced offset in bytes; None if an array is the position.
    true: tuple[Layout, Any] | None


class MovingViews:
    """Those of one capture, whose `wrote` this is."""

    def __init__(self) -> None:
        self._parts: weakref.WeakKeyDictionary[Storage, _Part] = weakref.WeakKeyDictionary()
        self._by_base: weakref.WeakKeyDictionary[Storage, weakref.WeakSet[Storage]] = weakref.WeakKeyDictionary()
        #: The parts that are being stored or loaded.
        self._busy: set[Storage] = set()

    def view(
        self, base: Array, load: Callable[[], Array], store: Callable[[Array], None],
        picks: tuple[IndexSpec, Any] | None,
    ) -> Array:  # fmt: skip
        """The result of `load`, which gathers `picks` from `base`, as a view of the place that `store` writes."""
        part, true = load(), None
        if picks is not None:
            origin = picks[0].origin
            true = origin._layout, origin._offset + picks[1] * origin._layout.itemsize
        self._parts[part._storage] = _Part(base._storage, part._layout, load, store, true)
        self._by_base.setdefault(base._storage, weakref.WeakSet()).add(part._storage)
        return make_view(part._storage, part._layout, 0, base._access)

    def root(self, storage: Storage) -> Storage:
        """The storage that this one is a part of, at any remove; or itself."""
        return self.root(self._parts[storage].base) if storage in self._parts else storage

    def true_view(self, x: Array) -> tuple[Array, Any]:
        """What `x` stands for once the call is over, and its offset, which can be traced.

        Only the device knows a position that is in an array. Such a part stays a copy, and refuses writes.
        """
        offset: Any = x._offset
        while x.size and (part := self._parts.get(x._storage)) is not None:
            if part.true is None:
                return as_read_only(x), offset
            place, layout = functools.partial(_place_of, part.layout, part.true[0]), x._layout
            start, size, strides = place(x._offset), layout.itemsize, []
            for length, stride in zip(layout.shape, layout.strides, strict=True):
                step = place(x._offset + stride * size) - start
                if place(x._offset + (length - 1) * stride * size) != start + (length - 1) * step:
                    return x, offset  # It has joined axes, which would have copied the true view.
                strides.append(step // size)
            offset = part.true[1] + derive(place, offset)
            x = make_view(part.base, layout.as_strided(layout.shape, tuple(strides)), value_of(offset), x._access)
        return x, offset

    def forget(self) -> None:
        """Let go of what the parts came from, which would pass for state that the call keeps."""
        self._parts.clear()
        self._by_base.clear()

    def __call__(self, storage: Storage) -> None:
        """Follow up a write to `storage`."""
        if storage in self._parts and storage not in self._busy:
            self._while_busy(storage, self._parts[storage].store)
        for other in [*self._by_base.get(storage, ())]:
            if other not in self._busy:
                self._while_busy(other, functools.partial(_reload, self._parts[other].load))

    def _while_busy(self, storage: Storage, work: Callable[[Array], None]) -> None:
        if running_tapes:
            raise uncapturable(
                "writes an array under a derivative while it has a view x[i] whose i can change",
                "take a copy of x[i], or make i a static argument",
            )
        self._busy.add(storage)
        try:
            work(make_view(storage, self._parts[storage].layout))
        finally:
            self._busy.discard(storage)


def _reload(load: Callable[[], Array], part: Array) -> None:
    assign(part, load(), "indexing")
