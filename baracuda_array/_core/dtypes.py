"""The supported dtypes, their promotion, and the encoding of Python scalars."""

import functools
import math
import struct
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import ml_dtypes
import numpy as np

from . import traced

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = DType | type | str
Scalar: TypeAlias = bool | int | float | complex

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

HALVES = frozenset({float16, bfloat16})
FLOATS = HALVES | {float32, float64}
INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
ALL = (bool_, *INTEGERS, float16, bfloat16, float32, float64, complex64, complex128)

#: The dtype that each Python scalar type has on its own.
DEFAULTS: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}

_CANONICAL = {dtype: dtype for dtype in ALL}
#: Finds a supported dtype by its `id`, which works for any object.
BY_IDENTITY = {id(dtype): dtype for dtype in ALL}
_STRUCT_CODES = {bool_: "?", float32: "f", float64: "d", **dict(zip(INTEGERS, "bhiqBHIQ", strict=True))}
_PACKERS = {dtype: struct.Struct("=" + code).pack for dtype, code in _STRUCT_CODES.items()}
_UNPACKERS = {dtype: struct.Struct("=" + code).unpack for dtype, code in _STRUCT_CODES.items()}
_REAL_TYPES = frozenset({bool, int, float})
_REAL_PARTS = {complex64: float32, complex128: float64}


def as_dtype(dtype: DTypeLike, caller: str) -> DType:
    """The supported dtype that `dtype` names, in native byte order."""
    if (known := BY_IDENTITY.get(id(dtype))) is not None:
        return known
    try:
        if dtype is not None:
            # A ufunc takes the class of a dtype too, and NumPy's own code passes one.
            found = np.dtype(cast(Any, dtype)() if isinstance(dtype, type(np.dtype)) else dtype)
            return _CANONICAL[found if found.isnative else found.newbyteorder()]
    except (TypeError, KeyError, ValueError):
        pass
    shown = str(dtype) if isinstance(dtype, np.dtype) else repr(dtype)
    raise TypeError(f"{caller}: {shown} is not a supported dtype; use one of {', '.join(map(str, ALL))}")


def is_python_number(item: object) -> bool:
    """Whether `item` is exactly a bool, an int, a float or a complex number, or is traced and stands for one."""
    return item.__class__ in DEFAULTS


def kind(dtype: DType) -> str:
    """One of "b", "i", "u", "f" and "c". NumPy's own `kind` does not know that bfloat16 is a float."""
    return "f" if dtype is bfloat16 else dtype.kind


def compute_dtype(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done."""
    return float32 if dtype in HALVES else dtype


def inexact_dtype(dtype: DType) -> DType:
    """The dtype of a mean of `dtype`: float64 for integers and booleans."""
    return dtype if kind(dtype) in "fc" else float64


def working_dtype(dtype: DType) -> DType:
    """The dtype in which a function with an inexact result computes on `dtype`."""
    return compute_dtype(inexact_dtype(dtype))


def real_part(dtype: DType) -> DType:
    """The dtype of a complex dtype's components; any other dtype unchanged."""
    return _REAL_PARTS.get(dtype, dtype)


@functools.lru_cache(maxsize=4096)
def promote(dtypes: tuple[DType, ...], scalars: tuple[type, ...] = ()) -> DType:
    """NumPy's promotion of arrays of `dtypes` with Python scalars of the types `scalars`.

    bfloat16 promotes as float16 does, and the two together give float32.
    """
    stand_ins = [float16 if dtype is bfloat16 else dtype for dtype in dtypes]
    result = _CANONICAL[np.result_type(*stand_ins, *[scalar() for scalar in scalars])]
    if result is float16 and bfloat16 in dtypes:
        return float32 if float16 in dtypes else bfloat16
    return result


def encode(scalar: Scalar, dtype: DType, caller: str) -> bytes:
    """The bytes of `scalar` as one element of `dtype`. Floats overflow to infinity; integers raise."""
    if type(scalar) in _REAL_TYPES and (pack := _PACKERS.get(dtype)):
        try:
            return pack(scalar)
        except (OverflowError, struct.error):
            pass
    if type(scalar) is dtype.type:
        return scalar.tobytes()  # type: ignore[union-attr, no-any-return]
    if isinstance(scalar, traced.Traced):
        return traced.encoded(encode, scalar, dtype, caller)
    try:
        if kind(dtype) in "iu":
            return _PACKERS[dtype](int(scalar))  # type: ignore[arg-type]
        if kind(dtype) == "f":
            scalar = float(scalar)  # type: ignore[arg-type]
        with np.errstate(over="ignore"):
            return np.array(scalar, dtype).tobytes()
    except (OverflowError, struct.error):
        raise OverflowError(f"{caller}: {scalar} is out of bounds for {dtype}") from None
    except (TypeError, ValueError) as error:
        raise type(error)(f"{caller}: cannot convert {scalar!r} to {dtype}") from None


def decode(data: bytes, dtype: DType) -> Any:
    """The Python number for the bytes of one element."""
    unpack = _UNPACKERS.get(dtype)
    return np.frombuffer(data, dtype).item() if unpack is None else unpack(data)[0]


#: A faster `encode` for each dtype. It may raise for any value; `encode` then has the last word.
QUICK_ENCODERS: dict[DType, Callable[[Scalar], bytes]] = {
    d: _PACKERS.get(d) or functools.partial(encode, dtype=d, caller="") for d in ALL
}
HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def extreme_value(dtype: DType, *, lowest: bool) -> Scalar:
    """The lowest or the highest value of a real dtype."""
    if dtype in INTEGERS:
        return np.iinfo(dtype).min if lowest else np.iinfo(dtype).max
    if dtype is bool_:
        return not lowest
    return -math.inf if lowest else math.inf
