"""The checks of array arguments that the public functions share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.arguments import check_kind
from .._core.dtypes import DType, HostArray, Scalar
from .._core.layout import layout_of
from .array import Array, ArrayLike
from .record import cast, context_of, new_full
from .transfer import as_array, first_array, host_array, screen_host_data, to_number
from .ufuncs import as_arrays_or_scalars, common_dtype, scalar_type


def placement(main: Any, *others: Any) -> Array | None:
    """The `like` of the main argument: host data goes to the device of any array among the others."""
    return None if isinstance(main, Array) else first_array(others)


def as_array_of(x: Any, kinds: str, name: str, caller: str, like: Array | None = None) -> Array:
    """An argument as an array whose dtype is of one of `kinds`, on the device of `like`."""
    array = as_array(x, caller, like)
    check_kind(array._layout.dtype, kinds, name, caller)
    return array


def as_float_array(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """`as_array_of` real floats."""
    x = as_array(x, caller, like)
    return x if x._layout.dtype in dtypes.FLOATS else as_array_of(x, "f", name, caller)


def as_real_array(x: ArrayLike, name: str, caller: str, like: Array | None = None) -> Array:
    """`as_array_of` integers or real floats."""
    return as_array_of(x, "iuf", name, caller, like)


def as_integer_array(x: Any, name: str, caller: str, like: Array | None = None) -> Array:
    """`as_array_of` integers, which an empty sequence also is."""
    return as_array_of(np.zeros(0, np.int64) if isinstance(x, list | tuple) and not x else x, "iu", name, caller, like)


def as_index_array(x: Any, name: str, caller: str, like: Array | None = None) -> Array:
    """Indices or counts as NumPy takes them, in int64: integers, booleans, or an empty array of any dtype."""
    array = as_array(x, caller, like)
    if array.size:
        check_kind(array.dtype, "biu", name, caller)
    return cast(array, dtypes.int64)


def require_ndim(
    x: Array, ndim: int, name: str, caller: str, *, or_more: bool = False, error: type[Exception] = ValueError
) -> Array:
    """`x`, checked to have `ndim` axes, `or_more`."""
    if x.ndim < ndim if or_more else x.ndim != ndim:
        axes = f"{'at least ' * or_more}{'one axis' if ndim == 1 else f'{ndim} axes'}"
        raise error(f"{caller}: {name} must {f'have {axes}' if ndim else 'be a scalar'}, got shape {x.shape}")
    return x


def check_same_shape(
    x: Array, name: str, model: Array, model_name: str, caller: str, error: type[Exception] = ValueError
) -> None:
    """Raise unless `x` has the shape of `model`."""
    if x.shape != model.shape:
        raise error(f"{caller}: {name} must have {model_name}'s shape {model.shape}, got {x.shape}")


def as_array_or_host(data: Any, caller: str) -> Array | HostArray:
    """An argument as an array where it is now, so that checking host data does not wait for the device."""
    return host_array(data, None, caller) if first_array((data,)) is None else as_array(data, caller)


def as_number(value: Any, name: str, caller: str) -> Scalar:
    """A Python or NumPy scalar, or a 0-d array, as a Python scalar."""
    if dtypes.is_python_number(value):
        return value  # type: ignore[no-any-return]
    if isinstance(value, Array | np.ndarray | np.generic) and not value.ndim:
        ours = screen_host_data(value, caller)
        value = value.item() if ours is None else to_number(ours)
    if scalar_type(value) is None:
        given = f"an array of shape {value.shape}" if isinstance(value, Array | np.ndarray) else type(value).__name__
        raise TypeError(f"{caller}: {name} must be a number, got {given}")
    return value  # type: ignore[no-any-return]


def promote_args(
    items: Sequence[Any], caller: str, rule: Callable[[DType], DType] | None = None, like: Array | None = None
) -> list[Array]:
    """Operands as arrays of their common dtype, or of what `rule` makes of it. Python numbers count as in `+`."""
    operands = as_arrays_or_scalars(items, caller, like)
    dtype = common_dtype(operands)
    dtype = rule(dtype) if rule else dtype
    like = first_array((like, *operands))
    like = as_array(False, caller) if like is None else like
    layout, home = layout_of(like._layout.backend, dtype, ()), context_of(like)
    return [cast(x, dtype) if isinstance(x, Array) else new_full(layout, x, caller, home) for x in operands]


def require_real(x: ArrayLike, caller: str, like: Array | None = None) -> Array:
    """`x` as an array whose elements can be compared, on the device of `like`."""
    x = as_array(x, caller, like)
    check_kind(x.dtype, "biuf", "the array", caller, "complex numbers have no order, so use abs or real first")
    return x
