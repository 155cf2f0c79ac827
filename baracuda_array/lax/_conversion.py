"""Changing the dtype, the precision or the differentiability of an array."""

import math
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, make_view
from .._array.record import cast, clone, to_compute_dtype
from .._array.tape import detach, no_grad, requires_grad, with_custom_vjp
from .._array.transfer import as_array, first_array
from .._array.ufuncs import apply
from .._core import dtypes, scalar_ops
from .._core.arguments import as_count, check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import layout_of
from .._core.trees import tree_leaves, tree_unflatten
from .._layers.catalog import listed
from .._numpy.elementwise import frexp, ldexp
from .._standard.data_types import finfo
from .._standard.elementwise import copysign, isnan, maximum, trunc
from .._standard.searching import where
from ._arguments import CONVERT, FLOATS, INTEGERS, as_operand

__all__ = ["bitcast_convert_type", "convert_element_type", "reduce_precision", "stop_gradient"]


@listed("all", "")
def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of nested lists, tuples and dictionaries of them, through which no gradient flows.

    >>> float(xp.grad(lambda x: x * xp.lax.stop_gradient(x))(xp.asarray(3.0)))
    3.0
    """
    items = tree_leaves(x)
    like = first_array(items)
    return tree_unflatten(x, [detach(i) if isinstance(i, Array) else as_array(i, "stop_gradient", like) for i in items])


@listed("all", "operand")
def convert_element_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """`operand` converted to `new_dtype`. Complex numbers become real by losing their imaginary parts.

    Floats become integers by rounding towards zero. One out of range gives the nearest integer, and NaN gives 0.

    >>> print(xp.lax.convert_element_type(xp.asarray([-1.5, 2.9, 1e9]), xp.uint8))
    [  0   2 255]
    """
    x, dtype = as_array(operand, "convert_element_type"), dtypes.as_dtype(new_dtype, "convert_element_type")
    if dtypes.kind(x.dtype) == "c" != dtypes.kind(dtype):
        x = apply(scalar_ops.real, x)
    if x.dtype not in dtypes.FLOATS or dtypes.kind(dtype) not in INTEGERS:
        return clone(x, dtype)
    x, limits = to_compute_dtype(x), np.iinfo(dtype)
    # Unlike the largest integer, the one after it is exact as a float.
    beyond = x >= float(limits.max + 1)
    return where(beyond, limits.max, cast(where(beyond | isnan(x), 0, maximum(x, float(limits.min))), dtype))


@listed("real", "")
def bitcast_convert_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """The bits of `operand` as `new_dtype`. A narrower dtype adds a last axis, and a wider one uses it up.

    >>> print(xp.lax.bitcast_convert_type(xp.asarray(258, dtype=xp.uint16), xp.uint8))
    [2 1]
    """
    caller = "bitcast_convert_type"
    x, dtype = as_array(operand, caller), dtypes.as_dtype(new_dtype, caller)
    if dtype is x.dtype:
        return detach(x)
    check_kind(x.dtype, "iuf", "operand", caller, CONVERT)
    check_kind(dtype, "iuf", "new_dtype", caller, "")
    old, new, shape = x.itemsize, dtype.itemsize, x.shape
    if new > old and shape[-1:] != (new // old,):
        raise ValueError(f"{caller}: {x.dtype} to {dtype} needs a last axis of length {new // old}, got shape {shape}")
    with no_grad():
        copy = clone(x, row_major=old != new)
    if old != new:
        shape = shape[:-1] if new > old else (*shape, old // new)
    strides = copy._layout.strides if old == new else None
    return make_view(copy._storage, layout_of(x._layout.backend, dtype, shape, strides))


@listed("floats", "operand")
def reduce_precision(operand: ArrayLike, exponent_bits: int, mantissa_bits: int) -> Array:
    """`operand` rounded, ties to even, as by a float with so many bits, and kept in its own dtype.

    With fewer exponent bits than the dtype has, a number too large becomes infinite and one that would be subnormal
    becomes zero. The gradient is rounded in the same way.

    >>> print(xp.lax.reduce_precision(xp.asarray([1.2, 1e6]), 5, 2))
    [1.25  inf]
    """
    x = as_operand(operand, FLOATS, "operand", "reduce_precision")
    exponent_bits = as_count(exponent_bits, "exponent_bits", "reduce_precision", 1)
    mantissa_bits = as_count(mantissa_bits, "mantissa_bits", "reduce_precision")
    return with_custom_vjp(
        "reduce_precision",
        [x],
        lambda: ([_reduce_precision(x, exponent_bits, mantissa_bits)], None),
        lambda _, __, g: [reduce_precision(g, exponent_bits, mantissa_bits)],
    )[0]


def _reduce_precision(x: Array, exponent_bits: int, mantissa_bits: int) -> Array:
    if requires_grad(x):
        return reduce_precision(x, exponent_bits, mantissa_bits)
    info, result = finfo(x.dtype), clone(x, dtypes.compute_dtype(x.dtype))
    if mantissa_bits < info.nmant:
        exponent = maximum(frexp(result)[1], info.minexp + 1)
        scaled = ldexp(result, mantissa_bits + 1 - exponent)
        whole = apply(scalar_ops.round, scaled)
        if not mantissa_bits:  # The last bit, which a tie makes even, is then the exponent's.
            whole = where((abs(scaled) == 1.5) & (exponent % 2 == 0), trunc(scaled), whole)
        result = ldexp(whole, exponent - mantissa_bits - 1)
    if exponent_bits < info.nexp:
        bias, size = 2 ** (exponent_bits - 1) - 1, abs(result)
        result = copysign(where(size < 2.0 ** (1 - bias), 0, where(size >= 2.0 ** (bias + 1), math.inf, size)), result)
    return cast(result, x.dtype)
