"""Comparing arrays, and testing for and replacing special values."""

import math
from typing import Any

import numpy as np

from .._array.arguments import promote_args, require_real
from .._array.array import Array, ArrayLike, is_scalar
from .._array.assign import as_assignable, assign, fit_to_shape
from .._array.outputs import write_out
from .._array.record import as_viewable, cast, clone, to_compute_dtype
from .._array.transfer import as_array, as_arrays, first_array, host_array
from .._array.ufuncs import apply
from .._core import dtypes, scalar_ops
from .._core.layout import broadcast_shapes
from .._core.scalar_ops import ScalarOp, ScalarVjp
from .._standard.data_types import finfo
from .._standard.elementwise import imag, isfinite, isnan
from .._standard.utility import all
from .elementwise import HEADER

__all__ = [
    "allclose", "array_equal", "isclose", "iscomplex", "iscomplexobj", "isneginf", "isposinf", "isreal", "isrealobj",
    "nan_to_num", "real_if_close",
]  # fmt: skip


def _mask_parts(xp: Any, g: Array, x: Array, test: Any) -> Any:
    """The real and imaginary parts of `g` for which those of `x` pass the test."""
    kept = xp.where(test(xp.real(x)), xp.real(g), 0)
    return kept + 1j * xp.where(test(xp.imag(x)), xp.imag(g), 0) if iscomplexobj(x) else kept


def _fill_vjp(xp: Any, g: Array, x: Array, test: Any) -> Any:
    """The cotangent of the real number that replaces each part of `x` that passes the test."""
    kept = _mask_parts(xp, g, x, test)
    return xp.real(kept) - xp.imag(kept) if iscomplexobj(x) else kept


def _made_finite(x: Any, nan: Any, above: Any, below: Any) -> Any:
    whole = np.broadcast_arrays(x, nan, above, below)[0]
    return np.nan_to_num(whole, nan=nan.real, posinf=above.real, neginf=below.real)


_NAN_TO_NUM = ScalarOp(
    "nan_to_num",
    "Replace NaN and the two infinities.",
    scalar_ops.copy.rule,
    {"fc": "made_finite({0}, {1}, {2}, {3})"},
    _made_finite,
    6,
    HEADER,
).with_derivatives(
    ScalarVjp("a", lambda xp, g, a: _mask_parts(xp, g, a, xp.isfinite)),
    ScalarVjp("a", lambda xp, g, a: _fill_vjp(xp, g, a, xp.isnan)),
    ScalarVjp("a", lambda xp, g, a: _fill_vjp(xp, g, a, xp.isposinf)),
    ScalarVjp("a", lambda xp, g, a: _fill_vjp(xp, g, a, xp.isneginf)),
)


def _isclose(a: Any, b: Any, rtol: ArrayLike, atol: ArrayLike, equal_nan: bool, caller: str) -> Array:
    a, b = promote_args((a, b), caller, dtypes.inexact_dtype, first_array((a, b, rtol, atol)))
    broadcast_shapes([a.shape, b.shape], caller)
    a, b = to_compute_dtype(a), to_compute_dtype(b)
    close: Array = ((abs(a - b) <= abs(b) * rtol + atol) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> Array:
    """Test `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself, and NaN only with `equal_nan`.

    >>> print(xp.isclose(xp.asarray([1.0, 1.1]), 1.000001))
    [ True False]
    """
    return _isclose(a, b, rtol, atol, equal_nan, "isclose")


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. Waits for the device."""
    return bool(all(_isclose(a, b, rtol, atol, equal_nan, "allclose")))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether two arrays have one shape and equal elements. Waits for the device."""
    a, b = as_arrays((a1, a2), "array_equal")
    return a.shape == b.shape and bool(all((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b))


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`x` with `nan` for each NaN and, by default, the largest and the most negative float for the infinities.

    The parts of a complex number are replaced separately. With `copy=False`, `x` itself is changed and returned.
    A 0-d result is a scalar.
    """
    x = as_array(x, "nan_to_num")
    if dtypes.kind(x.dtype) not in "fc":
        return clone(x) if copy or not x.ndim else x
    largest, part = finfo(x.dtype).max, cast(x[*(slice(0),) * x.ndim, ...], dtypes.real_part(x.dtype))
    given = (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    values = [fit_to_shape(as_assignable(value, part, "nan_to_num"), x.shape, "nan_to_num") for value in given]
    result = apply(_NAN_TO_NUM, x, *(cast(value, x.dtype) for value in values))
    if copy or is_scalar(x):
        return result
    assign(x, result, "nan_to_num")
    return x if x.ndim else result


def isposinf(x: ArrayLike, out: Array | None = None) -> Array:
    """Test real numbers for positive infinity."""
    return write_out(require_real(x, "isposinf") == math.inf, out, "isposinf", stretch=True)


def isneginf(x: ArrayLike, out: Array | None = None) -> Array:
    """Test real numbers for negative infinity."""
    return write_out(require_real(x, "isneginf") == -math.inf, out, "isneginf", stretch=True)


def isreal(x: ArrayLike) -> Array:
    """Test for an imaginary part of zero."""
    return imag(as_array(x, "isreal")) == 0


def iscomplex(x: ArrayLike) -> Array:
    """Test for an imaginary part that is not zero."""
    return imag(as_array(x, "iscomplex")) != 0


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex, whatever the values."""
    return (x if isinstance(x, Array) else host_array(x, None, "iscomplexobj")).dtype.kind == "c"


def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex, whatever the values."""
    return not iscomplexobj(x)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """The real parts if every imaginary part is below `tol` in size, or else `a`. For complex numbers it waits.

    A `tol` above 1 counts in units of the dtype's epsilon.
    """
    x = as_viewable(as_array(a, "real_if_close"))
    if dtypes.kind(x.dtype) != "c":
        return x
    return x.real if all(abs(imag(x)) < (tol * finfo(x.dtype).eps if tol > 1 else tol)) else x
