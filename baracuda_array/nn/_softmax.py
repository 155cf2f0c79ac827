"""The softmax and its relatives."""

import warnings

from .._array.arguments import as_float_array, require_real
from .._array.array import Array, ArrayLike
from .._array.bind import bind
from .._array.outputs import write_out
from .._array.record import cast, reshape_to
from .._array.transfer import as_array
from .._core import dtypes
from .._core.arguments import as_axes, as_axis, as_bool, check_kind
from .._core.dtypes import DTypeLike
from .._core.layout import Axes
from .._layers.catalog import listed
from .._layers.softmax.descriptor import SoftmaxKind
from .._layers.softmax.op import LOGSUMEXP, SOFTMAX
from .._numpy.reduction_rows import reduced_shape

__all__ = ["log_softmax", "logsumexp", "softmax", "softmin"]


def _softmax(kind: SoftmaxKind, input: ArrayLike, dim: int | None, dtype: DTypeLike | None) -> Array:
    if dtype is not None:
        dtype = dtypes.as_dtype(dtype, kind)
        check_kind(dtype, "f", "dtype", kind, "choose a floating-point dtype")
        input = cast(require_real(input, kind), dtype)
    x = as_float_array(input, "input", kind)
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{kind}: without dim it runs along axis {dim}, as in PyTorch; pass dim", stacklevel=3)
    axes = (as_axis(dim, x.ndim or 1, kind),)[: x.ndim]
    return bind(SOFTMAX, x, kind=kind, axes=axes)[0]


@listed("floats", "input", (SOFTMAX,))
def softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """`exp(input)` over its sum along `dim`, without overflow, after converting to any `dtype`.

    A row that is all -inf, or holds +inf or NaN, gives NaN. Without `dim` it warns, and takes the axis that PyTorch
    does: 0 for an array of 1 or 3 axes, and otherwise 1.

    >>> print(xp.nn.softmax(xp.asarray([[1000.0, 1000.0], [0.0, -xp.inf]]), dim=-1))
    [[0.5 0.5]
     [1.  0. ]]
    """
    return _softmax("softmax", input, dim, dtype)


@listed("floats", "input", (SOFTMAX,))
def softmin(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The `softmax` of `-input`."""
    return _softmax("softmin", input, dim, dtype)


@listed("floats", "input", (SOFTMAX,))
def log_softmax(input: ArrayLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows.

    >>> print(xp.nn.log_softmax(xp.asarray([0.0, -1000.0]), dim=0))
    [    0. -1000.]
    """
    return _softmax("log_softmax", input, dim, dtype)


@listed("real", "input", (LOGSUMEXP,))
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
    result = cast(bind(LOGSUMEXP, x, axes=axes[: x.ndim])[0], x.dtype)
    return write_out(result if keepdim else reshape_to(result, reduced_shape(x.shape, axes, False)), out, "logsumexp")
