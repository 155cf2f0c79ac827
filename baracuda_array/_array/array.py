# distutils: define_macros=CYTHON_USE_TYPE_SPECS=1
"""The Array class. Its operators and protocols are built from other ops, so `_interop.method_table` attaches them.

The macro above makes the compiled class a heap type, which can be given methods.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._backends.devices import Device
from .._core.dtypes import DType, Scalar, uint8
from .._core.layout import Layout, Shape, Strides, layout_of
from .._core.native import Int
from .._runtime.value import Storage, Value, new_storage
from .._runtime.writes import Region, new_region
from .streams import Stream, stream_of

if TYPE_CHECKING:
    from .methods import ArrayMethods
else:
    ArrayMethods = object

#: The values of `Array._access`, which views inherit. An ORDINARY array can be written, and is a scalar if it is 0-d.
#: A MUTABLE one is never a scalar.
ORDINARY: Int = 0
MUTABLE: Int = 1
READ_ONLY: Int = 2


class Array(ArrayMethods):
    """An N-dimensional array on one device. Make one with `asarray`, `zeros`, `arange` and the like.

    Basic indexing gives views, and assignment and in-place operators write through them, as in NumPy. An element, a
    reduction's result and what is computed from those are *scalars*: 0-d arrays that behave as NumPy's scalars do, so
    that `+=` makes a new one and they hash by value.

    >>> x = xp.reshape(xp.arange(6), (2, 3))
    >>> x[0, 1:] += 10
    >>> int(xp.sum(x))
    35
    """

    __slots__ = ("__weakref__", "_access", "_known_layout", "_known_storage", "_offset", "_selection")
    __module__ = "baracuda_array"
    #: `inspect` cannot find it in a compiled class.
    __signature__ = inspect.Signature()
    #: Makes the operators of NumPy's subclasses and of pandas defer to ours.
    __array_priority__ = 1000

    #: Until a selection is counted it has no layout or storage. `get_layout` and `get_storage` count it.
    _selection: Any
    _known_layout: Layout
    _known_storage: Storage
    #: In bytes.
    _offset: Int
    _access: Int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Array: it cannot be called; make an array with asarray, zeros, empty and the like")

    @property
    def _layout(self) -> Layout:
        return self._known_layout if self._selection is None else get_layout(self)

    @property
    def _storage(self) -> Storage:
        return self._known_storage if self._selection is None else get_storage(self)

    @property
    def dtype(self) -> DType:
        """The type of the elements, a NumPy dtype."""
        selection = self._selection
        return self._known_layout.dtype if selection is None else selection.values.dtype

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return get_layout(self).shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        selection = self._selection
        return len(self._known_layout.shape) if selection is None else selection.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return get_layout(self).size

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return get_layout(self).nbytes

    @property
    def device(self) -> Device:
        """The device that holds the elements."""
        return Device(self._layout.backend.name)

    @property
    def stream(self) -> Stream:
        """The stream that made or last wrote this array; outside a stream's `with` block, ops on it run there."""
        return stream_of(self._storage.value.context.stream)

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return view(self, self.shape[::-1], self._layout.strides[::-1])

    @property
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        if self.ndim < 2:
            raise ValueError(f"matrix_transpose: the array needs at least 2 axes, got shape {self.shape}")
        return permute(self, (*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iter: cannot iterate over a 0-d array")
        return (self[i] for i in range(self.shape[0]))


Array.__name__ = "Array"  # Python's own messages would otherwise give the compiled class's private path.
#: What can stand for an operand.
ArrayLike: TypeAlias = Array | Scalar | np.generic | np.ndarray[Any, Any] | list[Any] | tuple[Any, ...] | range


def make_view(storage: Storage, layout: Layout, offset: Int = 0, access: Int = 0) -> Array:
    """A view of `storage`, by default an ORDINARY one."""
    x: Array = Array.__new__(Array)
    x._known_storage, x._known_layout, x._offset, x._access, x._selection = storage, layout, offset, access, None
    return x


def uncounted(selection: Any) -> Array:
    """The array that a Selection will be."""
    x: Array = Array.__new__(Array)
    x._offset, x._access, x._selection = 0, ORDINARY, selection
    return x


def _count(x: Array) -> None:
    while (selection := x._selection) is not None:
        counted: Array = selection.compact()
        # Another thread may have been quicker, or have changed the elements.
        if x._selection is selection:
            x._known_storage, x._known_layout, x._selection = counted._known_storage, counted._known_layout, None


def get_layout(x: Array) -> Layout:
    """`x._layout`, which compiled code reaches faster this way."""
    if x._selection is not None:
        _count(x)
    return x._known_layout


def get_storage(x: Array) -> Storage:
    """`x._storage`, likewise."""
    if x._selection is not None:
        _count(x)
    return x._known_storage


def is_scalar(x: Array) -> bool:
    """Whether `x` stands for one of NumPy's scalars, and not for a 0-d array."""
    return x._selection is None and not len(x._known_layout.shape) and x._access == ORDINARY


def is_writable(x: Array) -> bool:
    """Whether assigning to `x` is allowed."""
    return x._access != READ_ONLY and get_layout(x).distinct == get_layout(x).size


def as_mutable(x: Array) -> Array:
    """`x`, which is new or a view of an array, as an array that is no scalar even if it is 0-d."""
    return make_view(get_storage(x), get_layout(x), x._offset, MUTABLE) if is_scalar(x) else x


def as_scalar(x: Array) -> Array:
    """`x`, whose memory no other array shows, as a scalar if it is 0-d."""
    return x if get_layout(x).shape else make_view(get_storage(x), get_layout(x), x._offset)


def match_scalarness(result: Array, x: Array) -> Array:
    """A copy or a view that was made from `x`, as a scalar only if `x` is one."""
    return result if is_scalar(x) else as_mutable(result)


def as_read_only(x: Array) -> Array:
    """A view of `x` through which, and through whose parts, nothing can be written."""
    return make_view(get_storage(x), get_layout(x), x._offset, READ_ONLY)


def from_value(value: Value, layout: Layout) -> Array:
    """A new array, with a storage of its own, whose contents are `value` in the dense `layout`."""
    return make_view(new_storage(value, layout.nbytes), layout)


def view(x: Array, shape: Shape, strides: Strides, start: int = 0) -> Array:
    """Another view of `x`'s storage, beginning `start` elements after `x` does."""
    layout = get_layout(x).as_strided(shape, strides)
    return make_view(get_storage(x), layout, x._offset + start * layout.itemsize if layout.size else 0, x._access)


def all_bytes(x: Array) -> Array:
    """The whole of the storage that `x` is a view of, as a vector of bytes."""
    return make_view(get_storage(x), layout_of(get_layout(x).backend, uint8, (get_storage(x).nbytes,)), 0, x._access)


def permute(x: Array, axes: tuple[int, ...]) -> Array:
    """The view whose axis i is axis `axes[i]` of `x`."""
    layout = get_layout(x)
    return view(x, tuple([layout.shape[axis] for axis in axes]), tuple([layout.strides[axis] for axis in axes]))


def unpermute(x: Array, axes: Sequence[int]) -> Array:
    """The inverse of `permute`."""
    return permute(x, tuple(map(axes.index, range(len(axes)))))


def broadcast_view(x: Array, shape: Shape) -> Array:
    """`x` broadcast to a shape that the caller has checked. It is read-only if that repeats elements."""
    layout = get_layout(x).broadcast(shape)
    return make_view(get_storage(x), layout, x._offset, READ_ONLY if layout.size > get_layout(x).size else x._access)


def alignment(x: Array) -> int:
    """The address of the first element modulo 16, now or once it is stored."""
    buffer = get_storage(x).value.buffer
    return ((buffer.address if buffer else 0) + x._offset) % 16


def operand(x: Array) -> tuple[Value, int]:
    """The present contents of `x`, for a recipe."""
    return get_storage(x).value, x._offset


def region(x: Array) -> Region:
    """The elements of `x`, for a write."""
    return new_region(get_storage(x), get_layout(x), x._offset)
