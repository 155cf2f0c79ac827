"""Elementwise functions. Each is an entry of the table of scalar ops, which also gives its docstring."""

import builtins
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from .._array import ufuncs
from .._array.array import Array, ArrayLike, as_scalar
from .._array.outputs import dtype_for_out, mask_exponents, ufunc_operands, ufunc_result, write_out
from .._array.record import cast, clone
from .._array.transfer import as_array, first_array
from .._core import dtypes
from .._core import scalar_ops as ops
from .._core.arguments import as_integer, check_kind
from .._core.dtypes import DTypeLike
from .integers import widest_dtype

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "ceil", "clip", "conj", "copysign", "cos",
    "cosh", "divide", "equal", "exp", "expm1", "floor", "floor_divide", "greater", "greater_equal", "hypot",
    "isfinite", "isinf", "isnan", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative", "nextafter", "not_equal",
    "positive", "pow", "reciprocal", "remainder", "round", "sign", "signbit", "sin", "sinh", "sqrt", "square",
    "subtract", "tan", "tanh", "trunc",
]  # fmt: skip

F = TypeVar("F", bound=Callable[..., Array])
_RANGES = {dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in dtypes.INTEGERS}
_OPTIONS = "It computes in `dtype`, and `out` takes the result at the places `where`; with no `out` the rest is zero."


class Unary(Protocol):
    """An elementwise function of one operand."""

    def __call__(
        self, x: ArrayLike, /, out: Array | None = None, *, where: ArrayLike = True, dtype: DTypeLike | None = None
    ) -> Array:
        """The result, computed in `dtype`, and stored in `out` at the places `where`."""


class Binary(Protocol):
    """An elementwise function of two operands."""

    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: Array | None = None,
        *,
        where: ArrayLike = True,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """The result, computed in `dtype`, and stored in `out` at the places `where`."""


def _set_metadata(function: F, op: ops.ScalarOp, arity: int) -> F:
    operands = "Works on each element of `x`." if arity == 1 else "`x1` and `x2` are broadcast; one may be a scalar."
    function.__name__ = function.__qualname__ = op.name
    function.__module__ = "baracuda_array"
    function.__doc__ = f"{op.summary}\n\n{operands} Takes {ufuncs.describe_kinds(op)} arrays.\n{_OPTIONS}"
    return function


def _apply_ufunc(op: ops.ScalarOp, inputs: tuple[Any, ...], out: Any, where: Any, dtype: DTypeLike | None) -> Array:
    # `dtype` is that of the result, which says nothing about the operands of a test.
    common = None if op.rule(dtypes.float64)[1] is dtypes.bool_ else dtype
    operands = ufunc_operands(inputs, first_array((*inputs, out, where)), common, "same_kind", op.name)
    operands = mask_exponents(operands, where, op.name) if op is ops.pow else operands
    return ufunc_result(ufuncs.apply(op, *operands), out, where, dtype, op.name)


def unary_function(op: ops.ScalarOp) -> Unary:
    """The public function for an op of one operand."""
    return _set_metadata(ufuncs.make_unary(op, _apply_ufunc), op, 1)


def binary_function(op: ops.ScalarOp) -> Binary:
    """The public function for an op of two operands."""
    return _set_metadata(ufuncs.make_binary(op, _apply_ufunc), op, 2)


abs = unary_function(ops.abs)
acos = unary_function(ops.acos)
acosh = unary_function(ops.acosh)
add = binary_function(ops.add)
asin = unary_function(ops.asin)
asinh = unary_function(ops.asinh)
atan = unary_function(ops.atan)
atan2 = binary_function(ops.atan2)
atanh = unary_function(ops.atanh)
bitwise_and = binary_function(ops.bitwise_and)
bitwise_invert = unary_function(ops.bitwise_invert)
bitwise_left_shift = binary_function(ops.bitwise_left_shift)
bitwise_or = binary_function(ops.bitwise_or)
bitwise_right_shift = binary_function(ops.bitwise_right_shift)
bitwise_xor = binary_function(ops.bitwise_xor)
ceil = unary_function(ops.ceil)
conj = unary_function(ops.conj)
copysign = binary_function(ops.copysign)
cos = unary_function(ops.cos)
cosh = unary_function(ops.cosh)
divide = binary_function(ops.divide)
equal = binary_function(ops.equal)
exp = unary_function(ops.exp)
expm1 = unary_function(ops.expm1)
floor = unary_function(ops.floor)
floor_divide = binary_function(ops.floor_divide)
greater = binary_function(ops.greater)
greater_equal = binary_function(ops.greater_equal)
hypot = binary_function(ops.hypot)
imag = unary_function(ops.imag)
isfinite = unary_function(ops.isfinite)
isinf = unary_function(ops.isinf)
isnan = unary_function(ops.isnan)
less = binary_function(ops.less)
less_equal = binary_function(ops.less_equal)
log = unary_function(ops.log)
log10 = unary_function(ops.log10)
log1p = unary_function(ops.log1p)
log2 = unary_function(ops.log2)
logaddexp = binary_function(ops.logaddexp)
logical_and = binary_function(ops.logical_and)
logical_not = unary_function(ops.logical_not)
logical_or = binary_function(ops.logical_or)
logical_xor = binary_function(ops.logical_xor)
maximum = binary_function(ops.maximum)
minimum = binary_function(ops.minimum)
multiply = binary_function(ops.multiply)
negative = unary_function(ops.negative)
nextafter = binary_function(ops.nextafter)
not_equal = binary_function(ops.not_equal)
positive = unary_function(ops.positive)
pow = binary_function(ops.pow)
real = unary_function(ops.real)
reciprocal = unary_function(ops.reciprocal)
remainder = binary_function(ops.remainder)
sign = unary_function(ops.sign)
signbit = unary_function(ops.signbit)
sin = unary_function(ops.sin)
sinh = unary_function(ops.sinh)
sqrt = unary_function(ops.sqrt)
square = unary_function(ops.square)
subtract = binary_function(ops.subtract)
tan = unary_function(ops.tan)
tanh = unary_function(ops.tanh)
trunc = unary_function(ops.trunc)


def conjugate_if_complex(x: Array) -> Array:
    """The complex conjugate; a real array itself."""
    return conj(x) if dtypes.kind(x.dtype) == "c" else x


_rint = ufuncs.make_unary(ops.round)


def _round_to_multiple(x: Array, unit: int) -> Array:
    """Integers rounded to a multiple of an even `unit`, with ties to the even multiple."""
    wide = cast(x, widest_dtype(x.dtype))
    if unit > np.iinfo(wide.dtype).max:
        return x & 0
    below, excess = wide // unit, wide % unit
    return cast((below + (excess + (below & 1) > unit // 2)) * unit, x.dtype)


def round(x: ArrayLike, /, decimals: int = 0, out: Array | None = None) -> Array:
    """Round each element to `decimals` places, which can be negative; ties go to even. `out` takes the result.

    >>> print(xp.round(xp.asarray([0.125, 17.0]), 2), xp.round(xp.asarray([15, 26]), -1))
    [ 0.12 17.  ] [20 30]
    """
    x, places = as_array(x, "round"), as_integer(decimals, "decimals", "round")
    if not places or (places > 0 and dtypes.kind(x.dtype) in "biu"):
        return write_out(_rint(x), out, "round")
    if dtypes.kind(x.dtype) in "iu":
        return write_out(_round_to_multiple(x, 10 ** min(-places, 20)), out, "round")
    x = cast(x, dtype_for_out(x.dtype, out, "round"))
    if dtypes.kind(x.dtype) == "c":
        result = clone(x)
        result.real, result.imag = round(real(x), places), round(imag(x), places)
        return write_out(as_scalar(result), out, "round")
    wide, unit = cast(x, dtypes.working_dtype(x.dtype)), float(f"1e{builtins.abs(places)}")
    rounded = _rint(wide * unit) / unit if places > 0 else _rint(wide / unit) * unit
    return write_out(cast(rounded, x.dtype), out, "round")


def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Array | None = None, *,
    a_min: ArrayLike | None = None, a_max: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """Limit each element of a real array to the range from `min` to `max`; a bound of None is no limit.

    The bounds are broadcast against `x`, and NaN in any of the three gives NaN. They promote as in `maximum`. A
    Python integer that the dtype cannot hold is no limit if every value is within it, and else raises OverflowError.
    `a_min` and `a_max` are NumPy's names for the bounds.

    >>> print(xp.clip(xp.arange(5), 1, 3))
    [1 1 2 3 3]
    """
    if a_min is not None or a_max is not None:
        if (min is not None and a_min is not None) or (max is not None and a_max is not None):
            raise TypeError("clip: a bound is given twice; use min and max, or a_min and a_max")
        min, max = min if a_min is None else a_min, max if a_max is None else a_max
    if type(x) is not Array:
        x = as_array(x, "clip", first_array((x, min, max)))
    check_kind(x._layout.dtype, "biuf", "x", "clip", "complex numbers have no order")
    if limits := _RANGES.get(x.dtype):
        min = None if min.__class__ is int and min <= limits[0] else min
        max = None if max.__class__ is int and max >= limits[1] else max
    result = x
    if min is not None and max is not None and not (type(min) is type(max) and type(min) in dtypes.DEFAULTS):
        # The first step must not round or overflow in a dtype that the second would widen.
        min, max = (end if ufuncs.scalar_type(end) is not None else as_array(end, "clip", x) for end in (min, max))
        result = cast(x, ufuncs.common_dtype((x, min, max)))
    for op, bound in ((ops.maximum, min), (ops.minimum, max)):
        if bound is not None:
            result = ufuncs.apply(op, result, bound, caller="clip")
    return write_out(clone(x) if result is x else result, out, "clip", stretch=True)
