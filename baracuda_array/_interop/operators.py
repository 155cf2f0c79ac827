"""Array's operators that are more than a scalar op, and its conversions to Python's numbers."""

import cmath
from collections.abc import Callable
from typing import Any

from .._array.array import Array, is_scalar, match_scalarness
from .._array.assign import assign, check_result_fits
from .._array.record import clone
from .._array.reduce import reduce
from .._array.streams import Stream
from .._array.tape import requires_grad
from .._array.transfer import OPERANDS, copy_to_device, to_number
from .._backends.devices import DeviceLike, backend_of
from .._core import dtypes, reduce_ops
from .._primitives.matmul.op import matmul
from .._standard import elementwise


def hash_scalar(x: Array, /) -> int:
    """A scalar hashes as the number that it holds, which waits for the device."""
    if not is_scalar(x):
        raise TypeError(f"unhashable type: 'Array' of shape {x.shape}; only a scalar, such as an element, has a hash")
    if requires_grad(x):
        raise TypeError("unhashable type: a scalar that is being differentiated, whose equals have other gradients")
    number = to_number(x)
    return object.__hash__(x) if cmath.isnan(number) else hash(number)


def is_integer(x: Array, /) -> bool:
    """Whether a real scalar is a whole number. Takes no arguments, and waits for the device.

    >>> xp.asarray([1.5, 2.5]).sum().is_integer()
    True
    """
    if x.ndim or dtypes.kind(x.dtype) not in "iuf":
        raise TypeError(f"is_integer: expected a real scalar, got an array of {x.dtype} with shape {x.shape}")
    return float(to_number(x)).is_integer()


def make_operator(function: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    """`function(x, other)` as an operator, which declines an operand that we do not know."""
    return lambda x, other, /: function(x, other) if isinstance(other, OPERANDS) else NotImplemented


def make_reflected_operator(function: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    """`make_operator` for `function(other, x)`."""
    return lambda x, other, /: function(other, x) if isinstance(other, OPERANDS) else NotImplemented


def matmul_in_place(x: Array, other: Any, /) -> Array:
    """`x @= other`."""
    product = matmul(x, other)
    check_result_fits(x, product.dtype, product.shape, "matmul")
    assign(x, product, "matmul")
    return x


def make_conversion(convert: Callable[[Any], Any], kinds: str) -> Callable[[Array], Any]:
    """The method behind `convert(x)`, for 0-d arrays whose dtype is of one of `kinds`."""
    accepted = frozenset(dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in kinds)
    # `math.exp(x)` and its like convert without a word.
    drops_gradient = convert in (float, complex)

    def method(x: Array, /) -> Any:
        layout = x._layout
        if layout.shape:
            raise TypeError(f"{convert.__name__}: only a 0-d array converts to a Python scalar, got shape {x.shape}")
        if layout.dtype not in accepted:
            raise TypeError(f"{convert.__name__}: cannot convert an array of {x.dtype}")
        if drops_gradient and requires_grad(x):
            raise NotImplementedError(
                f"{convert.__name__}: a Python number has no gradient, and this array depends on an argument that is "
                "being differentiated; use our functions in place of math's, or item() where a constant is meant"
            )
        return convert(to_number(x))

    return method


def to_bool(x: Array, /) -> bool:
    """The truth of the only element."""
    if x.size != 1:
        raise ValueError(f"bool: the truth of an array of shape {x.shape} is ambiguous; use any or all")
    return bool(to_number(x))


def contains(x: Array, item: Any, /) -> bool:
    """Whether any element equals `item`."""
    found = x == item
    return isinstance(found, Array) and bool(reduce(reduce_ops.any, found, None, False, found.dtype, found.dtype, "in"))


def to_device(x: Array, device: DeviceLike, /, *, stream: Stream | None = None) -> Array:
    """This array on `device`: itself if it is there already and no `stream` is given, else a copy.

    With `stream`, which must be on `device`, the copy is made on that stream and belongs to it.
    """
    backend = backend_of(device, "to_device")
    if stream is None:
        return x if backend is x._layout.backend else match_scalarness(copy_to_device(x, backend), x)
    if not isinstance(stream, Stream):
        raise TypeError(f"to_device: stream must be a Stream, got {type(stream).__name__}; Stream.wrap converts one")
    if stream._impl.backend is not backend:
        raise ValueError(f"to_device: the stream is on {stream.device}, not on {backend.name}")
    with stream:
        return match_scalarness(clone(x if backend is x._layout.backend else copy_to_device(x, backend)), x)


def _to_real_number(x: Array, caller: str) -> Any:
    if x.ndim or dtypes.kind(x.dtype) == "c":
        raise TypeError(
            f"{caller}: only a real 0-d array gives a Python integer, got {x.dtype} of shape {x.shape}; "
            f"use baracuda_array.{caller}"
        )
    return to_number(x)


def round_(x: Array, ndigits: int | None = None, /) -> Any:
    """A Python integer, or with `ndigits` an array."""
    return round(_to_real_number(x, "round")) if ndigits is None else elementwise.round(x, ndigits)


def make_rounding(rounding: Callable[[Any], int]) -> Callable[[Array], int]:
    """The method behind `math.floor`, `math.ceil` or `math.trunc`."""
    return lambda x: rounding(_to_real_number(x, rounding.__name__))
