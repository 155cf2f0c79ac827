"""Our namespace, written in NumPy and SciPy. What only says when or where work runs does nothing."""

import contextlib
import functools
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from scipy import special


def _nothing(*args, **options):
    return contextlib.nullcontext()


def _argsort(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(x, axis=axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis=axis, stable=True), axis)


def _sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, _argsort(x, axis, descending), axis)


def _set_routine(function, *arrays):
    """With AVX-512, NumPy's default sort can leave a long float16 array out of order, so these go by way of float32."""
    if all(x.dtype == np.float16 for x in arrays):
        return function(*(x.astype(np.float32) for x in arrays)).astype(np.float16)
    return function(*arrays)


def _einsum(subscripts, *operands):
    """NumPy's reads one element of an empty operand, and so can give NaN for a sum of nothing."""
    result = np.einsum(subscripts, *operands)
    return result if all(x.size for x in operands) else np.zeros_like(result)


def _top(x, k):
    positions = _argsort(x, descending=True)[..., :k]
    return np.take_along_axis(x, positions, -1), positions


def _pad(x, value, config):
    ((low, high, inner),) = config
    spread = np.full((x.size - 1) * (inner + 1) + 1, value, x.dtype)
    spread[:: inner + 1] = x
    return np.pad(spread, (low, high), constant_values=value)


def _dynamic_update_slice(x, update, starts):
    result, starts = x.copy(), np.clip(starts, 0, np.subtract(x.shape, update.shape))
    result[tuple(map(slice, starts, starts + update.shape))] = update
    return result


def _segment_sum(x, segments, count):
    totals = np.zeros((count, *x.shape[1:]), x.dtype)
    np.add.at(totals, segments, x)
    return totals


def _normalized(x, shape, eps, *, centred):
    x = x - x.mean(-1, keepdims=True) if centred else x
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def _windows(x, size, stride=1):
    return np.lib.stride_tricks.sliding_window_view(x, size, (2, 3))[:, :, ::stride, ::stride]


def _conv2d(x, weight, padding):
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return np.einsum("ncyxij,ocij->noyx", _windows(padded, weight.shape[2:]), weight)


def _cross_entropy(x, target, reduction):
    return -np.take_along_axis(special.log_softmax(x, 1), target[:, None], 1)[:, 0]


def _attention(query, key, value):
    return special.softmax(query @ key.mT / query.shape[-1] ** 0.5, -1) @ value


lax = SimpleNamespace(
    add=np.add,
    max=np.maximum,
    select=np.where,
    clamp=lambda low, x, high: np.clip(x, low, high),
    rev=np.flip,
    rsqrt=lambda x: 1 / np.sqrt(x),
    logistic=special.expit,
    population_count=lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype),
    cumsum=lambda x, axis, reverse: (
        np.flip(np.cumsum(np.flip(x, axis), axis, x.dtype), axis) if reverse else np.cumsum(x, axis, x.dtype)
    ),
    cummax=np.maximum.accumulate,
    cummin=np.minimum.accumulate,
    cumlogsumexp=np.logaddexp.accumulate,
    associative_scan=lambda function, x, axis: function.accumulate(x, axis),
    top_k=_top,
    pad=_pad,
    segment_sum=_segment_sum,
    dynamic_slice_in_dim=lambda x, start, size, axis: np.take(x, start + np.arange(size), axis),
    dynamic_update_slice=_dynamic_update_slice,
    cond=lambda flag, first, second, x: (first if flag else second)(x.copy()),
    fori_loop=lambda low, high, body, x: functools.reduce(lambda state, i: body(i, state), range(low, high), x.copy()),
)
nn = SimpleNamespace(
    relu=lambda x: np.maximum(x, 0),
    hardtanh=lambda x: np.clip(x, -1, 1),
    leaky_relu=lambda x, slope: np.where(x > 0, x, x * slope),
    masked_fill=lambda x, mask, value: np.where(mask, value, x),
    sigmoid=special.expit,
    silu=lambda x: x * special.expit(x),
    gelu=lambda x: x * special.ndtr(x),
    logsigmoid=special.log_expit,
    softmax=special.softmax,
    log_softmax=special.log_softmax,
    layer_norm=functools.partial(_normalized, centred=True),
    rms_norm=functools.partial(_normalized, centred=False),
    linear=lambda x, weight: x @ weight.T,
    embedding=lambda positions, weight: weight[positions],
    one_hot=lambda positions, count: (positions[..., None] == np.arange(count)).astype(np.int64),
    max_pool2d=lambda x, size, stride: _windows(x, (size, size), stride).max((-2, -1)),
    avg_pool2d=lambda x, size, stride: _windows(x, (size, size), stride).mean((-2, -1)),
    interpolate=lambda x, scale_factor: x.repeat(scale_factor, 2).repeat(scale_factor, 3),
    conv2d=_conv2d,
    cross_entropy=_cross_entropy,
    scaled_dot_product_attention=_attention,
)
_DIFFERENT = {
    "bfloat16": ml_dtypes.bfloat16,
    "sort": _sort,
    "argsort": _argsort,
    "einsum": _einsum,
    "unique_values": functools.partial(_set_routine, np.unique),
    "unique_counts": np.unique_all,  # Its sort is stable.
    **{name: functools.partial(_set_routine, getattr(np, name)) for name in ("union1d", "intersect1d", "setdiff1d")},
    "count_nonzero": lambda x, **options: np.asarray(np.count_nonzero(x, **options))[()],
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "from_dlpack": lambda x: x,
    "special": special,
    "lax": lax,
    "nn": nn,
    "plans": SimpleNamespace(prefer=_nothing),
    **dict.fromkeys(["Stream", "evaluate", "synchronize", "free_cached_memory"], _nothing),
}
namespace = SimpleNamespace(**vars(np) | {"fft": np.fft, "linalg": np.linalg} | _DIFFERENT)
