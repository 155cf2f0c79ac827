"""NumPy's names for what the standard has under other names, and its small helpers for arrays and dtypes."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy import (
    complexfloating,
    dtype,
    euler_gamma,
    floating,
    generic,
    get_printoptions,
    index_exp,
    inexact,
    integer,
    ndindex,
    number,
    printoptions,
    s_,
    set_printoptions,
    signedinteger,
    unsignedinteger,
)

from .._array.array import Array, ArrayLike, as_mutable, is_scalar, permute
from .._array.outputs import as_order, cast_for_out, to_order, write_out
from .._array.record import as_viewable, flatten, reshape_to
from .._array.tape import check_no_grad
from .._array.transfer import as_array, screen_host_data, to_host
from .._backends.devices import DeviceLike
from .._core import dtypes
from .._core.arguments import as_axes, as_integer
from .._core.dtypes import DType, DTypeLike, HostArray
from .._core.layout import Axes, Shape, memory_order
from .._standard import elementwise, statistical
from .._standard.conversion import asarray, map_nested
from .._standard.manipulation import atleast_nd, axis_or_flat, concat, permute_dims

__all__ = [
    "absolute", "amax", "amin", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "around",
    "array", "asanyarray", "ascontiguousarray", "asfortranarray", "asnumpy", "bitwise_not", "bool_", "cdouble",
    "complexfloating", "concatenate", "conjugate", "copy", "csingle", "cumprod", "cumsum", "double", "dtype",
    "errstate", "euler_gamma", "floating", "generic", "get_printoptions", "half", "index_exp", "inexact", "int_",
    "intc", "integer", "intp", "invert", "isscalar", "issubdtype", "left_shift", "mod", "ndarray", "ndim", "ndindex",
    "number", "power", "printoptions", "promote_types", "ravel", "right_shift", "s_", "set_printoptions", "shape",
    "signedinteger", "single", "size", "transpose", "true_divide", "uint", "uintp", "unsignedinteger",
]  # fmt: skip

ndarray = Array
bool_, intc, half, single, double = dtypes.bool_, dtypes.int32, dtypes.float16, dtypes.float32, dtypes.float64
csingle, cdouble = dtypes.complex64, dtypes.complex128
int_ = intp = dtypes.int64
uint = uintp = dtypes.uint64

absolute, conjugate, around = elementwise.abs, elementwise.conj, elementwise.round
arccos, arcsin, arctan, arctan2 = elementwise.acos, elementwise.asin, elementwise.atan, elementwise.atan2
arccosh, arcsinh, arctanh = elementwise.acosh, elementwise.asinh, elementwise.atanh
mod, power, true_divide = elementwise.remainder, elementwise.pow, elementwise.divide
left_shift, right_shift = elementwise.bitwise_left_shift, elementwise.bitwise_right_shift
invert = bitwise_not = elementwise.bitwise_invert
amax, amin, asanyarray, concatenate = statistical.max, statistical.min, asarray, concat


def array(
    object: Any, dtype: DTypeLike | None = None, *, copy: bool | None = True, order: str | None = "K", ndmin: int = 0,
    device: DeviceLike | None = None,
) -> Array:  # fmt: skip
    """`asarray`, but a copy by default, and with axes of length one added in front until there are `ndmin`.

    >>> xp.array([1, 2], float, ndmin=2).shape
    (1, 2)
    """
    return atleast_nd(asarray(object, dtype, order, device=device, copy=copy), as_integer(ndmin, "ndmin", "array"))


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> Array:
    """`asarray` with at least one axis, and the elements in row-major order in memory."""
    return array(a, dtype, copy=None, order="C", ndmin=1, device=device)


def asfortranarray(a: Any, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None) -> Array:
    """`asarray` with at least one axis, and the elements in column-major order in memory."""
    return array(a, dtype, copy=None, order="F", ndmin=1, device=device)


def asnumpy(a: Any) -> HostArray:
    """A new, writable NumPy array with the elements of an array on any device, or of any data that NumPy reads.

    >>> xp.asnumpy(xp.arange(3))
    array([0, 1, 2])
    """
    screen_host_data(a, "asnumpy")
    host: HostArray = map_nested(_item_to_host, a)
    return host if isinstance(a, Array) else np.array(host)


def _item_to_host(data: Any) -> Any:
    check_no_grad(data, "asnumpy")
    return to_host(data) if isinstance(data, Array) else data


def copy(a: ArrayLike, order: str | None = "K") -> Array:
    """A new array with the elements of `a`, in `order` in memory: "C", "F", or by default as they are."""
    return as_mutable(to_order(as_array(a, "copy"), order, "copy", copy=True))


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """A view with the axes in reverse order, or `permute_dims(a, axes)`."""
    x = as_array(a, "transpose")
    return x.T if axes is None else permute_dims(x, axes)


def ravel(a: ArrayLike, order: str | None = "C") -> Array:
    """The elements as a contiguous vector, a view if they are one already.

    They come in row-major order, or column-major for "F", or as they lie in memory for "K".
    """
    x = as_viewable(as_array(a, "ravel"))
    letter = as_order(order, "C", x._layout, "ravel")
    if letter != "C":
        x = x.T if letter == "F" else permute(x, tuple(memory_order(x._layout.compact().strides)))
    return reshape_to(to_order(x, "C", "ravel", copy=None), (x.size,))


def prepare_scan(a: ArrayLike, axis: int | None, caller: str) -> tuple[Array, int]:
    """The operand and the axis of one of NumPy's scans, which by default flatten."""
    x = as_array(a, caller)
    return axis_or_flat(x if x.ndim else flatten(x), axis, caller)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    """`cumulative_sum`, by default of the flattened array."""
    x, axis = prepare_scan(cast_for_out(a, out, dtype, "cumsum"), axis, "cumsum")
    return write_out(statistical.cumulative_sum(x, axis=axis, dtype=dtype), out, "cumsum")


def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    """`cumulative_prod`, by default of the flattened array."""
    x, axis = prepare_scan(cast_for_out(a, out, dtype, "cumprod"), axis, "cumprod")
    return write_out(statistical.cumulative_prod(x, axis=axis, dtype=dtype), out, "cumprod")


def _to_placeholder(data: Any) -> Any:
    """For our array, a NumPy array of its shape and dtype that holds nothing; anything else as it is."""
    return np.broadcast_to(np.empty((), data.dtype), data.shape) if isinstance(data, Array) else data


def shape(a: Any) -> Shape:
    """The shape of an array, a number or nested sequences."""
    if isinstance(a, list | tuple):
        screen_host_data(a, "shape")
    return a.shape if isinstance(a, Array) else np.shape(map_nested(_to_placeholder, a))


def ndim(a: Any) -> int:
    """The number of axes of an array, a number or nested sequences."""
    return len(shape(a))


def size(a: Any, axis: Axes | None = None) -> int:
    """The number of elements of an array, a number or nested sequences; with `axis`, along those axes."""
    lengths = shape(a)
    return math.prod(lengths[one] for one in as_axes(axis, len(lengths), "size"))


def isscalar(element: Any) -> bool:
    """Whether `element` is a scalar of Python, of NumPy or of ours, such as an element or a reduction's result."""
    return is_scalar(element) if isinstance(element, Array) else np.isscalar(element)


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """Whether the dtype `arg1` is `arg2`, or is in a category such as `floating`, which includes bfloat16."""
    is_bfloat16 = isinstance(arg1, np.dtype) and arg1 == dtypes.bfloat16
    if is_bfloat16 and any(arg2 is kind for kind in (floating, inexact, number)):
        return True
    return np.issubdtype(arg1, arg2)


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """The dtype to which two dtypes promote."""
    return dtypes.promote((dtypes.as_dtype(type1, "promote_types"), dtypes.as_dtype(type2, "promote_types")))


def errstate(**actions: Literal["ignore"] | None) -> np.errstate:
    """NumPy's `errstate`, for `all`, `divide`, `over`, `under` and `invalid`.

    No op of ours gives a floating-point warning or error, so the only action is "ignore".
    """
    for name, action in actions.items():
        if action not in ("ignore", None):
            raise ValueError(
                f"errstate: floating-point errors can only be ignored, got {name}={action!r}; test with isfinite"
            )
    return np.errstate(**actions)  # type: ignore[arg-type]
