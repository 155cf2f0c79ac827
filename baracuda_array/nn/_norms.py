"""Layer, RMS, group, instance and batch normalisation."""

from collections.abc import Sequence

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike
from .._core import dtypes
from .._core.arguments import as_bool
from .._layers.catalog import listed
from .._layers.norm.composite import NormAxes
from .._layers.norm.op import NORM
from .._standard.data_types import finfo
from ._norm_arguments import as_samples, grouped_norm, running_norm, trailing_norm

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]

_MACHINE_EPSILON = {dtype: float(finfo(dtypes.compute_dtype(dtype)).eps) for dtype in dtypes.FLOATS}


@listed("floats", "input, weight, bias", (NORM,))
def layer_norm(
    input: ArrayLike, normalized_shape: int | Sequence[int], weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, eps: float = 1e-5,
) -> Array:  # fmt: skip
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last axes, which have `normalized_shape`.

    `weight` and `bias` have that shape too. In all the norms they can have any floating-point dtype, the result has
    that of `input`, and the variance is the biased one.

    >>> print(xp.nn.layer_norm(xp.asarray([[1.0, 3.0], [1000.0, 990.0]]), (2,), eps=0))
    [[-1.  1.]
     [ 1. -1.]]
    """
    x = as_float_array(input, "input", "layer_norm", placement(input, weight, bias))
    return trailing_norm("layer_norm", x, normalized_shape, weight, bias, eps, True)


@listed("floats", "input, weight", (NORM,))
def rms_norm(
    input: ArrayLike, normalized_shape: int | Sequence[int], weight: ArrayLike | None = None, eps: float | None = None
) -> Array:
    """`input / sqrt(mean(input ** 2) + eps) * weight`, over the last axes, which have `normalized_shape`.

    By default `eps` is the machine epsilon of the arithmetic, which is float32 for half precision.

    >>> print(xp.nn.rms_norm(xp.asarray([2.0, -2.0]), (2,), eps=0))
    [ 1. -1.]
    """
    x = as_float_array(input, "input", "rms_norm", placement(input, weight))
    eps = _MACHINE_EPSILON[x.dtype] if eps is None else eps
    return trailing_norm("rms_norm", x, normalized_shape, weight, None, eps, False)


@listed("floats", "input, weight, bias", (NORM,))
def group_norm(
    input: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Normalises each of `num_groups` groups of channels in each sample of an input of (samples, channels, ...).

    `weight` and `bias` have an element for each channel.

    >>> print(xp.nn.group_norm(xp.asarray([[1.0, 3.0, 8.0, 4.0]]), 2, eps=0))
    [[-1.  1.  1. -1.]]
    """
    x = as_samples(input, "group_norm", weight, bias)
    return grouped_norm(x, num_groups, weight, bias, eps)


@listed("floats", "input, weight, bias", (NORM,))
def instance_norm(
    input: ArrayLike, running_mean: ArrayLike | None = None, running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None, bias: ArrayLike | None = None, use_input_stats: bool = True, momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:  # fmt: skip
    """Normalises each channel of each sample of an input of (samples, channels, ...), as `group_norm` would.

    Any running statistics are updated as in `batch_norm`, with the average of the samples' own. Without
    `use_input_stats` they are used instead, and stay as they are.
    """
    x = as_samples(input, "instance_norm", running_mean, running_var, weight, bias)
    measures = as_bool(use_input_stats, "use_input_stats", "instance_norm")
    form = NormAxes.groups(x.shape, max(x.shape[1], 1))
    return running_norm("instance_norm", form, x, (running_mean, running_var), weight, bias, measures, momentum, eps)


@listed("floats", "input, weight, bias", (NORM,))
def batch_norm(
    input: ArrayLike, running_mean: ArrayLike | None, running_var: ArrayLike | None, weight: ArrayLike | None = None,
    bias: ArrayLike | None = None, training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Array:  # fmt: skip
    """Normalises each channel of an input of (samples, channels, ...) by the running statistics.

    In `training` it uses those of the batch. The running ones may then be None; otherwise they move in place, by
    `momentum` of the way, towards the batch's mean and unbiased variance. That update has no derivative.

    >>> mean, variance = xp.zeros(1), xp.ones(1)
    >>> print(xp.nn.batch_norm(xp.asarray([[1.0], [3.0]]), mean, variance, training=True, eps=0).T, mean, variance)
    [[-1.  1.]] [0.2] [1.1]
    """
    x = as_samples(input, "batch_norm", running_mean, running_var, weight, bias)
    measures = as_bool(training, "training", "batch_norm")
    form = NormAxes.channels(x.shape)
    return running_norm("batch_norm", form, x, (running_mean, running_var), weight, bias, measures, momentum, eps)
