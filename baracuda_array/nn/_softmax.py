"""The softmax and its relatives."""

from __future__ import annotations

import functools
import warnings

from .._array.arguments import as_float_array
from .._array.array import Array, ArrayLike, alignment
from .._array.named import has_kernel, run_kernel
from .._array.outputs import write_out
from .._array.record import cast, clone, ensure_layout, reshape_to, to_compute_dtype
from .._array.reduce import reduce
from .._array.replay import replay
from .._array.tape import detach, grad_order, requires_grad, with_custom_vjp
from .._array.transfer import as_array
from .._array.ufuncs import mul_no_nan
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axes, as_axis, as_bool
from .._core.dtypes import DType, DTypeLike
from .._core.layout import Axes, Layout, dense_strides, layout_of, memory_order
from .._layers.catalog import listed
from .._layers.rows.descriptor import columns_of, rows_along
from .._layers.softmax.descriptor import SoftmaxDescriptor, SoftmaxKind
from .._standard.elementwise import exp, isfinite, log
from .._standard.searching import where
from .._standard.statistical import require_real, sum
from ._rows import SOFTMAX_ALGORITHMS, better_fused

__all__ = ["log_softmax", "logsumexp", "softmax", "softmin"]


@functools.lru_cache(maxsize=1024)
def _described(
    kind: SoftmaxKind, x: Layout, remainder: int, axes: tuple[int, ...], backward: bool, dtype: DType
) -> tuple[SoftmaxDescriptor, Layout]:
    """The descriptor, and the layout of its result. That of logsumexp keeps `axes`."""
    result = x.compact()
    if kind == "logsumexp":
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        result = layout_of(x.backend, dtype, shape, dense_strides(shape, memory_order(result.strides)))
    return SoftmaxDescriptor(
        kind, rows_along(x, remainder, axes), columns_of(x, remainder, axes), backward, dtype
    ), result


def _by_kernel(kind: SoftmaxKind, x: Array, axes: tuple[int, ...], dtype: DType) -> Array | None:
    problem, result = _described(kind, x._layout, alignment(x), axes, False, dtype)
    if has_kernel(problem, x) and not better_fused(x, problem.rows.shape[2]):
        return run_kernel(problem, [x], result)
    return None


def peak_of(x: Array, axes: tuple[int, ...]) -> Array:
    """No result depends on the shift, so it is a constant to every tape."""
    peak = reduce(reduce_ops.max, x, axes, True, x.dtype, x.dtype, "max")
    return detach(peak) if requires_grad(peak) else peak


def _composite(kind: SoftmaxKind, axes: tuple[int, ...], x: Array) -> Array:
    wide = -to_compute_dtype(x) if kind == "softmin" else to_compute_dtype(x)
    shifted = wide - peak_of(wide, axes)
    terms = exp(shifted)
    total = sum(terms, axes, keepdims=True)
    return cast(shifted - log(total) if kind == "log_softmax" else terms * (1 / total), x.dtype)


def _forward(kind: SoftmaxKind, x: Array, axes: tuple[int, ...]) -> Array:
    y = _by_kernel(kind, x, axes, x._layout.dtype)
    return replay(_composite, (kind, axes), x) if y is None else y


def _backward(kind: SoftmaxKind, y: Array, g: Array, axes: tuple[int, ...]) -> Array:
    problem, result = _described(kind, y._layout, alignment(y), axes, True, y.dtype)
    if not requires_grad(g) and has_kernel(problem, g) and not better_fused(g, 2 * problem.rows.shape[2]):
        return run_kernel(problem, [y, ensure_layout(g, result)], result)
    y, g = to_compute_dtype(y), to_compute_dtype(g)
    if kind == "log_softmax":
        return cast(g - mul_no_nan(exp(y), sum(g, axes, keepdims=True)), result.dtype)
    gradient = mul_no_nan(y, g - sum(mul_no_nan(g, y), axes, keepdims=True))
    return cast(-gradient if kind == "softmin" else gradient, result.dtype)


def _softmax(kind: SoftmaxKind, input: ArrayLike, dim: int | None, dtype: DTypeLike | None) -> Array:
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype, kind)
        if dtype not in dtypes.FLOATS:
            raise TypeError(f"{kind}: dtype must be a real floating-point dtype, got {dtype}")
        input = cast(require_real(input, kind), dtype)
    x = as_float_array(input, "input", kind)
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{kind}: without dim it runs along axis {dim}, as in PyTorch; pass dim", stacklevel=3)
    axes = (as_axis(dim, x.ndim or 1, kind),)[: x.ndim]
    if not x.size:
        return clone(x)
    order = grad_order(x)
    if order != 1:
        return _composite(kind, axes, x) if order else _forward(kind, x, axes)

    def forward() -> tuple[list[Array], Array]:
        y = _forward(kind, x, axes)
        return [y], y

    return with_custom_vjp(kind, [x], forward, lambda y, _, g: [_backward(kind, y, g, axes)])[0]


@listed("floats", "input", SOFTMAX_ALGORITHMS)
def softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`exp(input)` over its sum along `dim`, without overflow, after converting to any `dtype`.

    A row that is all -inf, or holds +inf or NaN, gives NaN. Without `dim` it warns, and takes the axis that PyTorch
    does: 0 for an array of 1 or 3 axes, and otherwise 1.

    >>> print(xp.nn.softmax(xp.asarray([[1000.0, 1000.0], [0.0, -xp.inf]]), dim=-1))
    [[0.5 0.5]
     [1.  0. ]]
    """
    return _softmax("softmax", input, dim, dtype)


@listed("floats", "input", SOFTMAX_ALGORITHMS)
def softmin(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The `softmax` of `-input`."""
    return _softmax("softmin", input, dim, dtype)


@listed("floats", "input", SOFTMAX_ALGORITHMS)
def log_softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows.

    >>> print(xp.nn.log_softmax(xp.asarray([0.0, -1000.0]), dim=0))
    [    0. -1000.]
    """
    return _softmax("log_softmax", input, dim, dtype)


def _log_total(x: Array, axes: tuple[int, ...]) -> Array:
    """The composite of logsumexp, in the dtype of the arithmetic."""
    wide = to_compute_dtype(x)
    if not x.size:
        return log(sum(wide, axes, keepdims=True))
    peak = peak_of(wide, axes)
    peak = where(isfinite(peak), peak, 0)
    return log(sum(exp(wide - peak), axes, keepdims=True)) + peak


def _logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    order = grad_order(x)
    if order > 1 or not x.size:
        return cast(_log_total(x, axes), x.dtype)

    def forward() -> tuple[list[Array], tuple[Array, Array]]:
        # The gradient would magnify the rounding of a half-precision result.
        total = _by_kernel("logsumexp", x, axes, dtypes.compute_dtype(x.dtype) if order else x.dtype)
        total = _log_total(x, axes) if total is None else total
        return [cast(total, x.dtype)], (x, total)

    def backward(saved: tuple[Array, Array], _: object, g: Array) -> list[Array]:
        x, total = saved
        return [cast(mul_no_nan(to_compute_dtype(g), exp(to_compute_dtype(x) - total)), x.dtype)]

    return with_custom_vjp("logsumexp", [x], forward, backward)[0]


@listed("real", "input", SOFTMAX_ALGORITHMS)
def logsumexp(input: ArrayLike, dim: Axes, keepdim: bool = False, *, out: Array | None = None) -> Array:
    """`log(sum(exp(input)))` along the axes `dim`, without overflow; -inf along an empty one.

    `keepdim` leaves those axes with length one. Booleans and integers give float64. `out` takes the result.

    >>> round(float(xp.nn.logsumexp(xp.asarray([1000.0, 1000.0]), 0)), 4)
    1000.6931
    """
    x = as_array(input, "logsumexp")
    if x.dtype not in dtypes.FLOATS:
        x = cast(require_real(x, "logsumexp"), dtypes.inexact_dtype(x.dtype))
    axes = tuple(sorted(as_axes(dim, x.ndim or 1, "logsumexp"))) if dim is not None else ()
    if not axes:
        raise ValueError(f"logsumexp: dim must name at least one axis, got {dim}")
    keepdim = as_bool(keepdim, "keepdim", "logsumexp")
    result = _logsumexp(x, axes[: x.ndim])
    if not keepdim:
        result = reshape_to(result, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))
    return write_out(result, out, "logsumexp")
