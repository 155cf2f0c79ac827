"""NumPy forms of the scalar ops for which NumPy's own function is not what the standard or the GPU gives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import DType, HostArray


def _make_complex(real: Any, imag: Any, like: HostArray) -> HostArray:
    result = np.empty(like.shape, like.dtype)
    result.real, result.imag = real, imag
    return result


def floor_divide(a: HostArray, b: HostArray) -> Any:
    """With an infinite operand the standard wants the plain quotient, where NumPy follows Python."""
    if a.dtype.kind != "f":
        return np.floor_divide(a, b)
    return np.where(np.isinf(a) | np.isinf(b), a / b, np.floor_divide(a, b))


def power(a: HostArray, b: HostArray) -> Any:
    """A negative integer exponent in an array gives the truncated result, since a GPU cannot raise there."""
    if a.dtype.kind == "i":
        return np.where(b < 0, np.where(np.abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))
    result = np.power(a, b)
    if a.dtype.kind != "f" or not (halves := b == 0.5).any():
        return result
    # For one exponent of 0.5 NumPy takes the square root, which differs at -0 and -inf.
    return np.where(halves & ((a == 0) | np.isinf(a)), np.abs(a), result)


def expm1(z: HostArray) -> Any:
    """NumPy's complex form gives NaN at infinities and overflows early."""
    if z.dtype.kind != "c":
        return np.expm1(z)
    result = np.where(np.isfinite(z) & (np.abs(z.real) < 20), np.expm1(z), np.exp(z) - 1)
    return np.where(z.imag == 0, _make_complex(np.expm1(z.real) + 0, z.imag, z), result)


def log1p(z: HostArray) -> Any:
    """NumPy's complex form loses all its digits near zero."""
    if z.dtype.kind != "c":
        return np.log1p(z)
    x, y = z.real, z.imag
    near = _make_complex(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x), z)
    return np.where((np.abs(x) < 0.5) & (np.abs(y) < 0.5), near, np.log(_make_complex(1 + x, y, z)))


def tanh(z: HostArray) -> Any:
    """At an infinite real part the standard's zero has the sign of the imaginary part."""
    if z.dtype.kind != "c":
        return np.tanh(z)
    return np.where(np.isinf(z.real), _make_complex(np.sign(z.real), np.copysign(0, z.imag), z), np.tanh(z))


def sign(z: HostArray) -> Any:
    """The standard wants NaN for any complex number with a NaN part."""
    if z.dtype.kind != "c":
        return np.sign(z)
    return np.where(np.isnan(z), _make_complex(np.nan, np.nan, z), np.sign(z))


def scale(z: HostArray, factor: HostArray) -> Any:
    """NumPy would make `factor` complex, and multiply its zero imaginary part in."""
    return _make_complex(z.real * factor.real, z.imag * factor.real, z) if z.dtype.kind == "c" else z * factor


#: The forms that are one of NumPy's ufuncs for all kinds of dtype but one.
_UFUNCS: dict[Callable[..., Any], tuple[np.ufunc, str]] = {
    floor_divide: (np.floor_divide, "f"),
    expm1: (np.expm1, "c"),
    log1p: (np.log1p, "c"),
    tanh: (np.tanh, "c"),
    sign: (np.sign, "c"),
    scale: (np.multiply, "c"),
}


def simplest(form: Callable[..., Any], dtype: DType) -> Callable[..., Any]:
    """The ufunc that `form` is for operands of `dtype`, or else `form`."""
    ufunc, other_kind = _UFUNCS.get(form, (form, ""))
    return form if dtype.kind == other_kind else ufunc
