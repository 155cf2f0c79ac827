"""NumPy's other ways of looking at an array's memory: as another dtype, by complex parts, flat, and by its layout."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._array.array import (
    Array,
    ArrayLike,
    alignment,
    all_bytes,
    as_read_only,
    broadcast_view,
    is_scalar,
    is_writable,
    make_view,
)
from .._array.assign import assign, check_writable
from .._array.dlpack import canonical_strides
from .._array.outputs import is_contiguous
from .._array.record import arange_like, clone, context_of, flatten, new_full, reshape_to
from .._array.tape import check_no_grad
from .._array.transfer import as_array
from .._core import dtypes
from .._core.dtypes import DType, DTypeLike, HostArray
from .._core.layout import Shape, Strides, layout_of
from .._standard.indexing import at_flat_indices, flattens_in_place

#: `flat` goes through a copy of a strided array only for a key that picks at least this share of it.
COPIED_SHARE = 1 / 4


def _reinterpret(x: Array, dtype: DType, shape: Shape, strides: Strides, shift: int = 0) -> Array:
    layout = layout_of(x._layout.backend, dtype, shape, strides)
    return make_view(x._storage, layout, x._offset + shift if layout.size else 0, x._access)


def view(x: Array, /, dtype: DTypeLike | None = None) -> Array:
    """A view of the same bytes as `dtype`. If its size differs, the last axis must be contiguous, and changes length.

    >>> print(xp.asarray([1 + 2j]).view(float))
    [1. 2.]
    """
    wanted = x.dtype if dtype is None else dtypes.as_dtype(dtype, "view")
    if dtypes.kind(wanted) not in "fc":
        check_no_grad(x, f"view as {wanted}")
    shape, strides, old, new = x.shape, x._layout.strides, x.dtype.itemsize, wanted.itemsize
    if old == new:
        return _reinterpret(x, wanted, shape, strides)
    problem = f"view: cannot see this {x.dtype} array of shape {shape} as {wanted}"
    if not shape or shape[-1] * old % new:
        raise ValueError(f"{problem}; the bytes of a last axis must divide into elements of {new}")
    if x.size and shape[-1] > 1 and strides[-1] != 1:
        raise ValueError(f"{problem}, because its last axis is not contiguous; view a copy")
    steps = [stride * old for stride in strides[:-1]]
    # A GPU loads only aligned elements, and a write may rebuild the whole storage out of the view's.
    if x.size and new > old and any(n % new for n in (alignment(x), x._offset, x._storage.nbytes, *steps)):
        raise ValueError(f"{problem}, because it or the array it is part of is not aligned to {new} bytes; view a copy")
    return _reinterpret(x, wanted, (*shape[:-1], shape[-1] * old // new), (*(step // new for step in steps), 1))


def _complex_part(z: Array, number: int) -> Array:
    dtype = dtypes.real_part(z.dtype)
    return _reinterpret(z, dtype, z.shape, tuple([2 * stride for stride in z._layout.strides]), number * dtype.itemsize)


def get_real(x: Array) -> Array:
    """A view of the real parts; a real array itself."""
    return _complex_part(x, 0) if x.dtype.kind == "c" else x


def get_imag(x: Array) -> Array:
    """A view of the imaginary parts; read-only zeros for a real array."""
    if x.dtype.kind == "c":
        return _complex_part(x, 1)
    zero = new_full(x._layout.as_strided((), ()), 0, "imag", context_of(x))
    return zero if is_scalar(x) else as_read_only(broadcast_view(zero, x.shape))


def set_real(x: Array, value: ArrayLike) -> None:
    """`x.real = value`."""
    check_writable(x, "real")
    assign(get_real(x), value, "real")


def set_imag(x: Array, value: ArrayLike) -> None:
    """`x.imag = value`."""
    if x.dtype.kind != "c":
        raise TypeError(f"imag: an array of {x.dtype} has no imaginary part to set")
    check_writable(x, "imag")
    assign(get_imag(x), value, "imag")


class Flat:
    """An iterator over an array's elements in row-major order, which can be indexed and assigned to as a vector."""

    __slots__ = ("base", "index")

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _few_indices(self, key: Any) -> Any:
        """The flat indices that `key` stands for, if flattening would copy far more elements than that; else None."""
        base = self.base
        if flattens_in_place(base):
            return None
        key = key[0] if type(key) is tuple and len(key) == 1 else key
        if type(key) is slice:
            steps = range(base.size)[key]
            if len(steps) >= COPIED_SHARE * base.size:
                return None
            return arange_like(len(steps), base) * (steps.step if len(steps) > 1 else 1) + steps.start
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            return int(key)
        if isinstance(key, list | range):
            on_device = any(isinstance(item, Array) for item in key)
            key = as_array(key, "flat", base) if on_device else np.asarray(key, None if key else np.int64)
        integers = isinstance(key, Array | np.ndarray) and key.dtype.kind in "iu"
        return key if integers and key.size < COPIED_SHARE * base.size else None

    def __getitem__(self, key: Any) -> Array:
        if (index := self._few_indices(key)) is not None:
            source, coordinates = at_flat_indices(self.base, index, "flat")
            return source[coordinates]
        vector = flatten(self.base)
        selection = vector[key]
        return clone(selection) if selection._storage is vector._storage else selection

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        check_writable(self.base, "flat")
        if isinstance(value, Array | np.ndarray) and value.ndim > 1 and getattr(key, "ndim", 1) == 1:
            value = value.reshape(-1)
        if (index := self._few_indices(key)) is not None:
            target, coordinates = at_flat_indices(self.base, index, "flat")
            target[coordinates] = value
            return
        vector = flatten(self.base)
        vector[key] = value
        if vector._storage is not self.base._storage:
            assign(self.base, reshape_to(vector, self.base.shape), "flat")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return self[:].__array__(dtype, copy)

    def copy(self) -> Array:
        """The elements as a new vector."""
        return self[:]


def set_flat(x: Array, value: ArrayLike) -> None:
    """`x.flat = value`."""
    Flat(x)[:] = value


@dataclasses.dataclass(frozen=True)
class Flags:
    """`x.flags`: facts about an array's memory, which cannot be set. `flags["C_CONTIGUOUS"]` works too."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool
    owndata: bool
    aligned: bool

    @property
    def contiguous(self) -> bool:
        """`c_contiguous`."""
        return self.c_contiguous

    def __getitem__(self, name: str) -> bool:
        flags: dict[str, bool] = {field.upper(): value for field, value in vars(self).items()}
        initials = {field[0]: value for field, value in flags.items()}
        return (flags | initials | {"CONTIGUOUS": self.contiguous})[name]


def _is_whole(x: Array) -> bool:
    return x._layout.dense and x.nbytes == x._storage.nbytes


def get_base(x: Array) -> Array | None:
    """None for an array that is all of the memory it keeps alive; for any other view, the bytes of that memory."""
    return None if _is_whole(x) else all_bytes(x)


def get_flags(x: Array) -> Flags:
    """`c_contiguous`, `f_contiguous`, `writeable`, `aligned`, and `owndata`, which says that `base` is None."""
    orders = is_contiguous(x._layout, "C"), is_contiguous(x._layout, "F")
    return Flags(*orders, is_writable(x), _is_whole(x), aligned=not alignment(x) % x.itemsize)


def get_strides(x: Array) -> Strides:
    """The bytes from one element to the next along each axis."""
    return tuple([stride * x.dtype.itemsize for stride in canonical_strides(x._layout)])
