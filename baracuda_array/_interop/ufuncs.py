"""`__array_ufunc__`: NumPy's and SciPy's ufuncs, and their methods, on our arrays."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._array.array import Array, ArrayLike, as_scalar, permute
from .._array.outputs import (
    apply_initial,
    apply_where,
    cast_for_out,
    dtype_for_out,
    mask_exponents,
    to_order,
    ufunc_operands,
    ufunc_result,
    write_out,
)
from .._array.record import cast, clone, reshape_to
from .._array.transfer import OPERANDS, as_array, host_array
from .._array.ufuncs import make_reflected
from .._core import dtypes, scalar_ops
from .._core.arguments import as_axes, as_axis
from .._core.dtypes import DTypeLike
from .._core.layout import Axes
from .._primitives.gather_scatter.accumulate import OPS as ACCUMULATING_OPS
from .._primitives.gather_scatter.advanced_indexing import accumulate_at
from .._standard import statistical
from .._standard.creation import full_like
from .._standard.manipulation import concat, expand_dims, moveaxis
from .._standard.statistical import cumulative_prod, cumulative_sum
from . import namespace

#: NumPy's operators call ufuncs, so `np.float64(2) * x` comes here, and goes on to the reflected operator.
_REFLECTED_OPERATORS: dict[np.ufunc, Callable[[Array, Any], Array]] = {
    getattr(np, op.name): make_reflected(op)
    for op in (scalar_ops.add, scalar_ops.subtract, scalar_ops.multiply, scalar_ops.divide, scalar_ops.pow)
}
_REDUCTIONS: dict[np.ufunc, Callable[..., Array]] = {
    np.add: statistical.sum,
    np.multiply: statistical.prod,
    np.maximum: statistical.max,
    np.minimum: statistical.min,
}
_SCANS: dict[np.ufunc, Callable[..., Array]] = {np.add: cumulative_sum, np.multiply: cumulative_prod}
_ACCUMULATIONS = {getattr(np, op.name): op for op in ACCUMULATING_OPS} | {np.subtract: scalar_ops.add}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
#: The ufuncs whose operands can be grouped in any way, which a parallel reduction or scan needs.
_ASSOCIATIVE = (
    *_REDUCTIONS, *_BITWISE, np.fmax, np.fmin, np.hypot, np.logaddexp, np.logical_and, np.logical_or, np.logical_xor,
)  # fmt: skip


@functools.lru_cache(maxsize=512)
def _counterpart(ufunc: np.ufunc) -> tuple[Callable[..., Any], str]:
    """Our function for a ufunc, and the ufunc's full name."""
    name, function = ufunc.__name__, None
    if getattr(np, name, None) is ufunc:
        function, name = namespace.find_function(name), f"numpy.{name}"
    elif getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        function, name = namespace.find_function(f"special.{name}"), f"scipy.special.{name}"
    if function is None:
        raise namespace.missing_function_error(name)
    return function, name


def _call(
    ufunc: np.ufunc, like: Array, *inputs: Any, out: tuple[Any, ...] | None = None, where: ArrayLike = True,
    dtype: DTypeLike | None = None, casting: str = "same_kind", order: str | None = "K", subok: bool = True,
    **options: Any,
) -> Any:  # fmt: skip
    function, name = _counterpart(ufunc)
    if unknown := [key for key in options if (ufunc, key) != (np.vecdot, "axis")]:
        raise TypeError(f"{name}: baracuda_array does not take the argument {unknown[0]!r}")
    # `dtype` is that of the result, which says nothing about the operands of a test.
    is_test = dtype is not None and all(loop.endswith("?") or "O" in loop for loop in ufunc.types)
    operands = ufunc_operands(inputs, like, None if is_test else dtype, casting, name)
    computed = function(*(mask_exponents(operands, where, name) if ufunc is np.power else operands), **options)
    results = []
    for result, target in zip(computed if ufunc.nout > 1 else (computed,), out or (None,) * ufunc.nout, strict=True):
        result = ufunc_result(result, target, where, dtype, name, casting=casting, stretch=not ufunc.signature)
        results.append(to_order(result, order, name, copy=None) if target is None else result)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _outer(ufunc: np.ufunc, like: Array, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
    first, second = (as_array(item, f"{ufunc.__name__}.outer", like) for item in (a, b))
    return _call(ufunc, like, first[..., *(None,) * second.ndim], second, **options)


def _prepare_reduction(
    ufunc: np.ufunc, x: Array, dtype: DTypeLike | None, out: Any, caller: str
) -> tuple[Callable[..., Array], Array]:
    """Our function for an associative ufunc, and `x` in the dtype of its results."""
    function, _ = _counterpart(ufunc)
    if ufunc not in _ASSOCIATIVE:
        raise namespace.missing_function_error(f"numpy.{caller}")
    if dtype is not None:
        x = x.astype(dtype, copy=False)
    elif ufunc not in _BITWISE or dtypes.kind(dtype_for_out(x.dtype, out, caller)) != "f":
        x = cast_for_out(x, out, None, caller)
    nothing = full_like(x, 0, shape=0)
    result = function(nothing, nothing).dtype
    if dtype is not None and result is not x.dtype:
        raise TypeError(f"{caller}: it has no form that gives {x.dtype}; convert the result with astype")
    return function, cast(x, result)


def _reduce(
    ufunc: np.ufunc, like: Array, array: ArrayLike, axis: Axes | None = 0, dtype: DTypeLike | None = None,
    out: Any = None, keepdims: bool = False, initial: Any = None, where: ArrayLike = True,
) -> Array:  # fmt: skip
    caller = f"{ufunc.__name__}.reduce"
    x = as_array(array, caller, like)
    axes = as_axes(None if axis == 0 and not x.ndim else axis, x.ndim, caller)
    options = {"out": out, "keepdims": keepdims, "initial": initial, "where": where}
    if ufunc in _SCANS:
        return _REDUCTIONS[ufunc](x, axes, dtype, **options)
    combine, x = _prepare_reduction(ufunc, x, dtype, out, caller)
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](x, axes, **options)
    if ufunc in (np.logical_and, np.logical_or):
        result = (x.all if ufunc is np.logical_and else x.any)(axes, keepdims=keepdims, where=where)
    else:
        # An integer identity is wrapped, since that of `bitwise_and` is -1 for unsigned dtypes too.
        neutral = initial if ufunc.identity is None else np.asarray(ufunc.identity).astype(x.dtype)
        if neutral is None and (where is not True or not all(x.shape[one] for one in axes)):
            raise ValueError(f"{caller}: there may be nothing to choose from in shape {x.shape}; give initial")
        result = _tree_reduce(combine, apply_where(x, where, neutral, caller), axes, neutral)
        result = abs(result) if ufunc is np.hypot else result  # A lone element has not been through `combine`.
        result = expand_dims(result, axes) if keepdims and axes else result
    return write_out(apply_initial(result, initial, combine, caller), out, caller)


def _tree_reduce(combine: Callable[..., Array], x: Array, axes: tuple[int, ...], neutral: Any) -> Array:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, count = tuple(x.shape[axis] for axis in kept), math.prod(x.shape[axis] for axis in axes)
    if not count:
        return as_scalar(full_like(x, neutral, shape=shape))
    rows = reshape_to(permute(x, (*axes, *kept)), (count, *shape))
    while (half := len(rows) // 2) > 0:
        rows = concat([combine(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    return clone(rows[0, ...])


def _accumulate(
    ufunc: np.ufunc, like: Array, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
) -> Array:
    caller = f"{ufunc.__name__}.accumulate"
    x = as_array(array, caller, like)
    axis = as_axis(axis, x.ndim, caller)
    if ufunc in _SCANS:
        return write_out(_SCANS[ufunc](cast_for_out(x, out, dtype, caller), axis=axis, dtype=dtype), out, caller)
    combine, x = _prepare_reduction(ufunc, x, dtype, out, caller)
    rows, reach = clone(moveaxis(x, axis, 0)), 1
    while reach < len(rows):
        rows, reach = concat([rows[:reach], combine(rows[:-reach], rows[reach:])]), 2 * reach
    return write_out(moveaxis(rows, 0, axis), out, caller)


def _negate_operand(b: Any, a: Array, caller: str) -> Any:
    """What to add to `a` so as to subtract `b`. Negating an integer can wrap, so it is done in the sum's dtype."""
    whole = dtypes.kind(a.dtype) in "iu"
    if isinstance(b, int | float | complex):
        return np.negative(host_array(b, a.dtype, caller)).item() if whole and isinstance(b, int) else -b
    b = as_array(b, caller, a)
    if dtypes.kind(b.dtype) in "biu":
        b = cast(b, a.dtype if whole else dtypes.promote((a.dtype, b.dtype)))
    return -b


def _at(ufunc: np.ufunc, like: Array, a: Any, indices: Any, b: ArrayLike | None = None, /) -> None:
    caller = f"{ufunc.__name__}.at"
    if ufunc not in _ACCUMULATIONS:
        raise namespace.missing_function_error(f"numpy.{caller}")
    if not isinstance(a, Array):
        raise TypeError(f"{caller}: the array to update must be ours, got {type(a).__name__}; convert it with asarray")
    if b is None:
        raise ValueError(f"{caller}: it needs the values to combine")
    values = _negate_operand(b, a, caller) if ufunc is np.subtract else b
    accumulate_at(_ACCUMULATIONS[ufunc], a, indices, values, caller)


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}


def array_ufunc(x: Array, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
    """Run a ufunc on this array's device. A NumPy array as `out`, as in `numpy_array += x`, gets a host copy."""
    if not options and method == "__call__" and isinstance(inputs[0], np.generic) and ufunc in _REFLECTED_OPERATORS:
        return _REFLECTED_OPERATORS[ufunc](x, inputs[0])
    for item in (*inputs, *options.get("out", ())):
        if not isinstance(item, OPERANDS) and hasattr(item, "__array_ufunc__"):
            return NotImplemented
    if method not in _METHODS:
        raise namespace.missing_function_error(f"numpy.{ufunc.__name__}.{method}")
    if not options and method == "__call__":
        # NumPy has turned a scalar on the left of a comparison into a 0-d array.
        return _counterpart(ufunc)[0](
            *[item[()] if type(item) is np.ndarray and not item.ndim else item for item in inputs]
        )
    return _METHODS[method](ufunc, x, *inputs, **options)


def _make_method(ufunc: np.ufunc, method: str) -> Callable[..., Any]:
    """A ufunc's method for our function of the same name, which also takes host data alone."""

    def function(*args: Any, **options: Any) -> Any:
        if not args:
            if "array" not in options:
                raise TypeError(f"{ufunc.__name__}.{method}: it needs an array as its first argument")
            args = (options.pop("array"),)
        like = next((item for item in args if isinstance(item, Array)), None)
        if like is None and method != "at":
            like = as_array(args[0], f"{ufunc.__name__}.{method}")
            args = (like, *args[1:])
        return _METHODS[method](ufunc, like, *args, **options)

    function.__doc__ = f"As `numpy.{ufunc.__name__}.{method}`."
    return function


def add_ufunc_methods() -> None:
    """Give our functions of two operands the `outer`, `reduce`, `accumulate` and `at` of their ufuncs."""
    for ufunc in vars(np).values():
        is_binary = isinstance(ufunc, np.ufunc) and ufunc.nin == 2 and ufunc.signature is None
        if not is_binary or (function := namespace.find_function(ufunc.__name__)) is None:
            continue
        methods = ["outer"]
        if ufunc in _ASSOCIATIVE:
            methods += ["reduce", "accumulate"]
        if ufunc in _ACCUMULATIONS:
            methods.append("at")
        for method in methods:
            setattr(function, method, _make_method(ufunc, method))
