"""Data type functions."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .._array.array import Array, ArrayLike, match_scalarness
from .._array.record import cast, clone
from .._array.transfer import as_array, copy_to_device
from .._array.ufuncs import scalar_type
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes
from .._core.casting import check_keeps_imaginary, is_castable
from .._core.dtypes import DType, DTypeLike, Scalar

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]


KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_HAVE_DTYPES = (Array, np.ndarray, np.generic)
_MEMBERS = {name: frozenset(d for d in dtypes.ALL if dtypes.kind(d) in kinds) for name, kinds in KINDS.items()}


class FloatInfo(NamedTuple):
    """The limits of a real floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    def __getattr__(self, name: str) -> Any:
        """The rest of NumPy's `finfo`, such as `tiny` and `resolution`, as Python numbers."""
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(ml_dtypes.finfo(self.dtype), name)  # type: ignore[no-untyped-call]
        return int(value) if isinstance(value, int | np.integer) else float(value)


class IntegerInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(item: Any, caller: str) -> DType:
    if type(item) is Array:
        return item.dtype
    return dtypes.as_dtype(item.dtype if isinstance(item, _HAVE_DTYPES) else item, caller)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """`x` converted to `dtype`, on `device` if that is given. With `copy=False`, `x` itself if nothing changes.

    Floats become integers by rounding towards zero. Complex to real is refused; use `real`.
    """
    if type(x) is Array and x.dtype is dtype and not copy and device is None:
        return x
    x, wanted = as_array(x, "astype"), dtypes.as_dtype(dtype, "astype")
    check_keeps_imaginary(x.dtype, wanted, "astype")
    if device is not None and (backend := backend_of(device, "astype")) is not x._layout.backend:
        return match_scalarness(copy_to_device(cast(x, wanted), backend), x)
    return match_scalarness(clone(x, wanted) if copy else cast(x, wanted), x)


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /, casting: str = "safe") -> bool:
    """Whether promoting `from_`, a dtype or an array, with `to` gives `to`; or what NumPy's rule `casting` says."""
    return is_castable(_dtype_of(from_, "can_cast"), dtypes.as_dtype(to, "can_cast"), casting, "can_cast")


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """`bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype` of a float dtype, or of a complex one's parts."""
    return _float_info(dtypes.real_part(_dtype_of(type, "finfo")))


@functools.cache
def _float_info(dtype: DType) -> FloatInfo:
    if dtypes.kind(dtype) != "f":
        raise ValueError(f"finfo: {dtype} is not a floating-point dtype; iinfo takes integers")
    info: Any = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """`bits`, `max`, `min` and `dtype` of an integer dtype."""
    dtype = _dtype_of(type, "iinfo")
    if dtypes.kind(dtype) not in "iu":
        raise ValueError(f"iinfo: {dtype} is not an integer dtype; finfo takes floats")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is `kind`: a dtype, the name of a kind, or any of a tuple of these.

    The names are "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating"
    and "numeric".
    """
    dtype = dtypes.as_dtype(dtype, "isdtype")
    found = False
    for one in kind if isinstance(kind, tuple) else (kind,):
        if not isinstance(one, str):
            found |= isdtype(dtype, one) if isinstance(one, tuple) else dtype is dtypes.as_dtype(one, "isdtype")
        elif one in _MEMBERS:
            found |= dtype in _MEMBERS[one]
        else:
            raise ValueError(f"isdtype: unknown kind {one!r}; use one of {', '.join(map(repr, KINDS))}")
    return found


def result_type(*arrays_and_dtypes: Array | DTypeLike | Scalar) -> DType:
    """The dtype to which arrays, dtypes and Python scalars promote. Where the standard is silent it is NumPy's.

    >>> xp.result_type(xp.int8, xp.uint8), xp.result_type(xp.float32, 1j)
    (dtype('int16'), dtype('complex64'))
    """
    if not arrays_and_dtypes:
        raise ValueError("result_type: at least one array or dtype is needed")
    strong: tuple[DType, ...] = ()
    weak: tuple[type, ...] = ()
    for item in arrays_and_dtypes:
        if type(item) is Array or id(item) in dtypes.BY_IDENTITY or not isinstance(kind := scalar_type(item), type):
            dtype = _dtype_of(item, "result_type")
            strong += () if dtype in strong else (dtype,)
        elif kind not in weak:
            weak += (kind,)
    return dtypes.promote(strong, weak)
