"""Layer, RMS, group, instance and batch normalisation."""

import math
from collections.abc import Sequence

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike
from .._array.assign import check_writable
from .._array.record import cast, reshape_to
from .._core import dtypes
from .._core.arguments import as_bool, as_float, as_integer, as_integers, as_positive
from .._core.layout import MAX_AXES, Shape
from .._layers.catalog import listed
from .._layers.norm.composite import NormAxes, Statistics, apply_statistics
from .._layers.norm.op import NORM, run_norm
from .._layers.norm.running_stats import RunningStats
from .._standard.data_types import finfo

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]

_MACHINE_EPSILON = {dtype: float(finfo(dtypes.compute_dtype(dtype)).eps) for dtype in dtypes.FLOATS}


def _as_parameter(given: ArrayLike | None, name: str, shape: Shape, x: Array, caller: str) -> Array | None:
    if given is None:
        return None
    parameter = as_float_array(given, name, caller, x)
    if parameter.shape != shape:
        raise ValueError(f"{caller}: {name} must have shape {shape} for an input of {x.shape}, got {parameter.shape}")
    return parameter


def _affine(
    weight: ArrayLike | None, bias: ArrayLike | None, shape: Shape, x: Array, caller: str
) -> tuple[Array | None, Array | None]:
    return _as_parameter(weight, "weight", shape, x, caller), _as_parameter(bias, "bias", shape, x, caller)


def _as_samples(input: ArrayLike, caller: str, *others: ArrayLike | None) -> Array:
    x = as_float_array(input, "input", caller, placement(input, *others))
    if x.ndim < 2:
        raise ValueError(f"{caller}: input must have shape (samples, channels, ...), got {x.shape}")
    return x


def _trailing_norm(
    caller: str, x: Array, normalized_shape: int | Sequence[int], weight: ArrayLike | None, bias: ArrayLike | None,
    eps: float, *, centred: bool,
) -> Array:  # fmt: skip
    shape = as_integers(normalized_shape, "normalized_shape", caller)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{caller}: normalized_shape must be the lengths of one or more last axes of the input, "
            f"got {shape} for an input of {x.shape}"
        )
    form = NormAxes.trailing(x.shape, len(shape), centred)
    return run_norm(form, x, *_affine(weight, bias, shape, x, caller), as_positive(eps, "eps", caller, or_zero=True))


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
    return _trailing_norm("layer_norm", x, normalized_shape, weight, bias, eps, centred=True)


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
    return _trailing_norm("rms_norm", x, normalized_shape, weight, None, eps, centred=False)


@listed("floats", "input, weight, bias", (NORM,))
def group_norm(
    input: ArrayLike, num_groups: int, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Normalises each of `num_groups` groups of channels in each sample of an input of (samples, channels, ...).

    `weight` and `bias` have an element for each channel.

    >>> print(xp.nn.group_norm(xp.asarray([[1.0, 3.0, 8.0, 4.0]]), 2, eps=0))
    [[-1.  1.  1. -1.]]
    """
    x = _as_samples(input, "group_norm", weight, bias)
    groups = as_integer(num_groups, "num_groups", "group_norm")
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"group_norm: num_groups must be positive and divide the {x.shape[1]} channels, got {groups}")
    if x.ndim == MAX_AXES:  # The groups need an axis.
        merged = reshape_to(x, (*x.shape[:2], math.prod(x.shape[2:])))
        return reshape_to(group_norm(merged, groups, weight, bias, eps), x.shape)
    affine = _affine(weight, bias, x.shape[1:2], x, "group_norm")
    return run_norm(NormAxes.groups(x.shape, groups), x, *affine, as_positive(eps, "eps", "group_norm", or_zero=True))


def _running_norm(
    caller: str, form: NormAxes, x: Array, running: tuple[ArrayLike | None, ArrayLike | None], weight: ArrayLike | None,
    bias: ArrayLike | None, measures: bool, momentum: float, eps: float,
) -> Array:  # fmt: skip
    """A norm that `measures` its input and updates any running statistics, or else uses those."""
    affine, names = _affine(weight, bias, x.shape[1:2], x, caller), ("running_mean", "running_var")
    momentum, eps = as_float(momentum, "momentum", caller), as_positive(eps, "eps", caller, or_zero=True)
    checked = [_as_parameter(given, name, x.shape[1:2], x, caller) for given, name in zip(running, names, strict=True)]
    arrays = [array for array in checked if array is not None]
    if len(arrays) < 2 and (arrays or not measures):
        when = "together" if measures else "unless the statistics come from the input"
        raise ValueError(f"{caller}: running_mean and running_var must be given {when}")
    if not measures:
        form, wide = NormAxes.channels(x.shape), dtypes.compute_dtype(x.dtype)
        centre, variance = (reshape_to(cast(array, wide), form.parameter_shape) for array in arrays)
        return apply_statistics(form, x, *affine, Statistics((variance + eps) ** -0.5, centre))
    if form.length == 1:
        raise ValueError(f"{caller}: a variance needs more than one value for each channel, got an input of {x.shape}")
    for given, name in zip(running[: len(arrays)], names, strict=False):
        if not isinstance(given, Array):
            raise TypeError(f"{caller}: {name} is updated in place, so it must be an Array, got {type(given).__name__}")
        check_writable(given, caller)
    return run_norm(form, x, *affine, eps, RunningStats(arrays[0], arrays[1], momentum) if arrays else None)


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
    x = _as_samples(input, "instance_norm", running_mean, running_var, weight, bias)
    measures = as_bool(use_input_stats, "use_input_stats", "instance_norm")
    form = NormAxes.groups(x.shape, max(x.shape[1], 1))
    return _running_norm("instance_norm", form, x, (running_mean, running_var), weight, bias, measures, momentum, eps)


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
    x = _as_samples(input, "batch_norm", running_mean, running_var, weight, bias)
    measures = as_bool(training, "training", "batch_norm")
    form = NormAxes.channels(x.shape)
    return _running_norm("batch_norm", form, x, (running_mean, running_var), weight, bias, measures, momentum, eps)
