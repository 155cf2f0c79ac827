"""The softmax family as array code. It takes complex arrays too."""

from ..._array.array import Array
from ..._array.record import cast, to_compute_dtype
from ..._array.reduce import reduce
from ..._array.tape import detach, requires_grad
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes, reduce_ops
from ..._standard.elementwise import exp, isfinite, log, log1p, real
from ..._standard.searching import where
from ..._standard.statistical import sum
from .descriptor import SoftmaxKind


def peak_of(x: Array, axes: tuple[int, ...]) -> Array:
    """The largest real part. No result depends on this shift, so it is a constant to every tape."""
    x = real(x) if dtypes.kind(x.dtype) == "c" else x
    peak = reduce(reduce_ops.max if x.size else reduce_ops.sum, x, axes, True, x.dtype, x.dtype, "max")
    return detach(peak) if requires_grad(peak) else peak


def finite_peak_of(x: Array, axes: tuple[int, ...]) -> Array:
    """`peak_of`, or zero where that is not finite."""
    peak = peak_of(x, axes)
    return where(isfinite(peak), peak, 0)


def precise_log_total(
    shifted: Array, axes: tuple[int, ...], weights: Array | None = None, *, signed: bool = False
) -> tuple[Array, Array]:
    """The logarithm of the sum of the exponentials, of its size if `signed`, and the sum itself.

    The terms at the peak are added apart from the rest, which would otherwise be lost in rounding beside a 1.
    """
    at_peak, terms = shifted == 0, exp(shifted)
    if weights is not None:
        terms = (
            where(weights == 0, mul_no_nan(weights, terms), weights * terms)
            if requires_grad(weights)
            else weights * terms
        )
    most = sum(where(at_peak, terms, 0), axis=axes, keepdims=True)
    rest = sum(where(at_peak, 0, terms), axis=axes, keepdims=True)
    total = most + rest
    if requires_grad(most):
        rest = rest + (most - 1)  # This adds zero where it is used, and the derivative of the terms at the peak.
    near, far = (real(log1p(rest)), log(abs(total))) if signed else (log1p(rest), log(total))
    return where((most == 1) & (abs(rest) < 0.5), near, far), total


def _log_total(shifted: Array, axes: tuple[int, ...], precise: bool) -> Array:
    return precise_log_total(shifted, axes)[0] if precise else log(sum(exp(shifted), axes, keepdims=True))


def softmax(kind: SoftmaxKind, axes: tuple[int, ...], precise: bool, x: Array) -> Array:
    """Any kind but logsumexp."""
    wide = -to_compute_dtype(x) if kind == "softmin" else to_compute_dtype(x)
    shifted = wide - (finite_peak_of if precise else peak_of)(wide, axes)
    if kind == "log_softmax":
        return cast(shifted - _log_total(shifted, axes, precise), x.dtype)
    terms = exp(shifted)
    return cast(terms * (1 / sum(terms, axes, keepdims=True)), x.dtype)


def softmax_backward(y: Array, g: Array, *, kind: SoftmaxKind, axes: tuple[int, ...]) -> Array:
    """The gradient, from the result and its cotangent."""
    dtype, y, g = y.dtype, to_compute_dtype(y), to_compute_dtype(g)
    if kind == "log_softmax":
        return cast(g - mul_no_nan(exp(y), sum(g, axes, keepdims=True)), dtype)
    gradient = mul_no_nan(y, g - sum(mul_no_nan(g, y), axes, keepdims=True))
    return cast(-gradient if kind == "softmin" else gradient, dtype)


def logsumexp(x: Array, *, axes: tuple[int, ...], precise: bool = False, wide: bool = False) -> Array:
    """In the dtype of the arithmetic if `wide`."""
    computed = to_compute_dtype(x)
    peak = finite_peak_of(computed, axes)
    total = _log_total(computed - peak, axes, precise) + peak
    return total if wide else cast(total, x.dtype)
