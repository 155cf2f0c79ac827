"""NumPy's `out`, `where`, `initial`, `dtype`, `casting` and `order` arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes, scalar_ops
from .._core.arguments import as_bool, check_kind
from .._core.casting import check_cast, is_castable
from .._core.dtypes import DType, DTypeLike
from .._core.layout import Layout, broadcast_shapes, broadcasts_to, dense_strides
from . import host_copy_policy
from .array import Array, ArrayLike, broadcast_view
from .assign import as_assignable, assign, check_writable
from .record import cast, clone, context_of, new_full
from .transfer import as_array, first_array, to_host
from .ufuncs import apply, common_dtype, scalar_type


def as_mask(where: Any, like: Array, shape: tuple[int, ...], caller: str) -> Array:
    """A `where` argument, broadcast to `shape`."""
    mask = as_array(where, caller, like)
    check_kind(mask.dtype, "b", "where", caller, "")
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(f"{caller}: cannot broadcast where of shape {mask.shape} to the shape {shape}")
    return broadcast_view(mask, shape)


def write_out(
    result: Array, out: Any, caller: str, *, stretch: bool = False, casting: str = "same_kind", where: Any = True
) -> Array:
    """Store `result` in `out`, an array of ours or of NumPy's, and return that; with no `out`, return `result`.

    The shapes must be equal, unless the result may `stretch`. Elements stay as they are where `where` is false.
    """
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if out is None:
        return result
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"{caller}: out must be an array, got {type(out).__name__}")
    if not (broadcasts_to(result.shape, out.shape) if stretch else result.shape == out.shape):
        raise ValueError(f"{caller}: a result of shape {result.shape} cannot be stored in out of shape {out.shape}")
    dtype = dtypes.as_dtype(out.dtype, caller)
    check_cast(result.dtype, dtype, casting, caller)
    mask = None if where is True else as_mask(where, result, out.shape, caller)
    if isinstance(out, Array):
        check_writable(out, caller)
        result = as_array(result, caller, out)
        assign(out, result if mask is None else apply(scalar_ops.where, mask, cast(result, dtype), out), caller)
        return out
    host_copy_policy.check_host_copy(result)
    np.copyto(out, to_host(cast(result, dtype)), where=True if mask is None else to_host(mask))
    return out  # type: ignore[return-value]


def dtype_for_out(dtype: DType, out: Any, caller: str) -> DType:
    """The dtype in which to combine elements of `dtype`, so that nothing overflows or rounds that `out` could hold."""
    (out,) = out if type(out) is tuple and len(out) == 1 else (out,)
    if not isinstance(out, Array | np.ndarray):
        return dtype
    room = dtypes.real_part(dtypes.as_dtype(out.dtype, caller))
    if dtypes.kind(room) == "f":
        return dtypes.promote((dtypes.inexact_dtype(dtype), room))
    return room if is_castable(dtype, room, "safe", caller) else dtype


def cast_for_out(x: ArrayLike, out: Any, dtype: DTypeLike | None, caller: str) -> Any:
    """The operand of a reduction or a scan, converted to `dtype_for_out` its `out` unless the call names a `dtype`."""
    if out is None or dtype is not None:
        return x
    x = as_array(x, caller, first_array((x, out)))
    return cast(x, dtype_for_out(x.dtype, out, caller))


def apply_where(a: ArrayLike, where: ArrayLike, neutral: Any, caller: str) -> Array:
    """The operand of a reduction, with `neutral` wherever it does not take part."""
    if where is True:
        return as_array(a, caller)
    x = as_array(a, caller, first_array((a, where)))
    mask = as_mask(where, x, x.shape, caller)
    return apply(scalar_ops.where, mask, x, cast(as_assignable(neutral, x, caller), x.dtype))


def as_initial(initial: Any, like: Array, caller: str) -> Array:
    """An `initial` argument as a 0-d array of the dtype of `like`."""
    first = cast(as_assignable(initial, like, caller), like.dtype)
    if first.ndim:
        raise ValueError(f"{caller}: initial must be a scalar, got shape {first.shape}")
    return first


def apply_initial(result: Array, initial: Any, combine: Callable[[Array, Array], Array], caller: str) -> Array:
    """A reduction's result with any `initial` combined in."""
    return result if initial is None else combine(result, as_initial(initial, result, caller))


def ufunc_operands(
    inputs: Sequence[Any], like: Array | None, dtype: DTypeLike | None, casting: str, caller: str
) -> list[Any]:
    """The inputs on the device of `like`, in `dtype` if that is given. Python scalars stay weak where they can."""
    weak = [isinstance(scalar_type(item), type) for item in inputs]
    if dtype is None:
        alone = all(weak)
        return [
            x if number and not alone else as_array(x, caller, like) for x, number in zip(inputs, weak, strict=True)
        ]
    wanted, operands = dtypes.as_dtype(dtype, caller), []
    for item, number in zip(inputs, weak, strict=True):
        x = as_array(np.zeros((), wanted) if number else item, caller, like)
        check_cast(common_dtype((x, item)) if number else x.dtype, wanted, casting, caller)
        operands.append(new_full(x._layout, item, caller, context_of(x)) if number else cast(x, wanted))
    return operands


def mask_exponents(operands: list[Any], where: Any, caller: str) -> list[Any]:
    """The operands of a power with zero for the integer exponents that `where` leaves out, which may be negative."""
    base, exponent = operands
    if where is True or not isinstance(exponent, Array) or dtypes.kind(exponent.dtype) != "i":
        return operands
    return [base, apply(scalar_ops.where, where, exponent, 0, caller=caller)]


def ufunc_result(
    result: Array, out: Any, where: Any, dtype: DTypeLike | None, caller: str, *, casting: str = "same_kind",
    stretch: bool = True,
) -> Array:  # fmt: skip
    """`write_out` for a result that must have `dtype`. With no `out` it is zero where `where` is false."""
    if dtype is not None and result.dtype is not dtypes.as_dtype(dtype, caller):
        raise TypeError(f"{caller}: it has no form that gives {np.dtype(dtype)}; convert the result with astype")
    if out is None and where is not True:
        mask = as_array(where, caller, result)
        return apply_where(
            broadcast_view(result, broadcast_shapes([result.shape, mask.shape], caller)), mask, 0, caller
        )
    return write_out(result, out, caller, stretch=stretch, casting=casting, where=where)


def is_contiguous(layout: Layout, order: str) -> bool:
    """Whether the elements fill one block of memory in row-major ("C") or column-major ("F") order."""
    step = 1 if order == "C" else -1
    return not layout.size or layout.strides[::step] == dense_strides(layout.shape[::step])


def as_order(order: str | None, default: str, like: Layout | None, caller: str) -> str:
    """An `order` argument as "C", "F" or "K". "A" and "K" follow an existing array, so they need `like`."""
    allowed = ("C", "F") if like is None else ("C", "F", "A", "K")
    letter = default if order is None else order.upper() if isinstance(order, str) else order
    if letter not in allowed:
        raise ValueError(f"{caller}: order must be one of {allowed}, got {order!r}")
    if letter == "A" and like is not None:
        return "F" if is_contiguous(like, "F") and not is_contiguous(like, "C") else "C"
    return letter


def to_order(x: Array, order: str | None, caller: str, *, copy: bool | None) -> Array:
    """`x` with its elements in `order` in memory, by default as they are. `copy` is as in `asarray`."""
    letter = as_order(order, "K", x._layout, caller)
    if not copy and (letter == "K" or order in ("A", "a") or is_contiguous(x._layout, letter)):
        return x
    if copy is not None and not copy:
        raise ValueError(f"{caller}: putting this array in order {order!r} needs a copy, but copy=False")
    return clone(x.T, row_major=True).T if letter == "F" else clone(x, row_major=letter == "C")


def write_inplace(result: Array, input: Any, inplace: Any, caller: str) -> Array:
    """`result`, or with `inplace` the user's `input`, which takes its elements."""
    if inplace is False or not as_bool(inplace, "inplace", caller):
        return result
    if not isinstance(input, Array):
        raise TypeError(f"{caller}: only an array of ours can be changed in place, got {type(input).__name__}")
    assign(input, result, caller)
    return input
