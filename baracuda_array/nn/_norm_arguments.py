"""The checks that the norms share, as far as the call of their op."""

import math
from collections.abc import Sequence

from .._array.arguments import as_float_array, placement
from .._array.array import Array, ArrayLike, get_layout
from .._array.assign import check_writable
from .._array.record import reshape_to
from .._array.replay import replay
from .._core.arguments import as_float, as_integer, as_integers, as_positive
from .._core.layout import MAX_AXES, Shape
from .._layers.norm.composite import NormAxes, normalize_by
from .._layers.norm.op import run_norm
from .._layers.norm.running_stats import RunningStats


def _as_parameter(given: ArrayLike | None, name: str, shape: Shape, x: Array, caller: str) -> Array | None:
    if given is None:
        return None
    parameter = as_float_array(given, name, caller, x)
    if get_layout(parameter).shape != shape:
        raise ValueError(f"{caller}: {name} must have shape {shape} for an input of {x.shape}, got {parameter.shape}")
    return parameter


def _affine(
    weight: ArrayLike | None, bias: ArrayLike | None, shape: Shape, x: Array, caller: str
) -> tuple[Array | None, Array | None]:
    return _as_parameter(weight, "weight", shape, x, caller), _as_parameter(bias, "bias", shape, x, caller)


def as_samples(input: ArrayLike, caller: str, *others: ArrayLike | None) -> Array:
    """An input of (samples, channels, ...). Host data goes to the device of any array among the `others`."""
    x = as_float_array(input, "input", caller, None if type(input) is Array else placement(input, *others))
    if x.ndim < 2:
        raise ValueError(f"{caller}: input must have shape (samples, channels, ...), got {x.shape}")
    return x


def trailing_norm(
    caller: str, x: Array, normalized_shape: int | Sequence[int], weight: ArrayLike | None, bias: ArrayLike | None,
    eps: float, centred: bool,
) -> Array:  # fmt: skip
    """A norm over the last axes."""
    shape = as_integers(normalized_shape, "normalized_shape", caller)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{caller}: normalized_shape must be the lengths of one or more last axes of the input, "
            f"got {shape} for an input of {x.shape}"
        )
    form = NormAxes.trailing(x.shape, len(shape), centred)
    scale, shift = _affine(weight, bias, shape, x, caller)
    return run_norm(form, x, scale, shift, as_positive(eps, "eps", caller, or_zero=True))


def grouped_norm(x: Array, num_groups: int, weight: ArrayLike | None, bias: ArrayLike | None, eps: float) -> Array:
    """`group_norm` of checked samples."""
    groups = as_integer(num_groups, "num_groups", "group_norm")
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"group_norm: num_groups must be positive and divide the {x.shape[1]} channels, got {groups}")
    if x.ndim == MAX_AXES:  # The groups need an axis.
        merged = reshape_to(x, (*x.shape[:2], math.prod(x.shape[2:])))
        return reshape_to(grouped_norm(merged, groups, weight, bias, eps), x.shape)
    scale, shift = _affine(weight, bias, x.shape[1:2], x, "group_norm")
    eps = as_positive(eps, "eps", "group_norm", or_zero=True)
    return run_norm(NormAxes.groups(x.shape, groups), x, scale, shift, eps)


def running_norm(
    caller: str, form: NormAxes, x: Array, running: tuple[ArrayLike | None, ArrayLike | None], weight: ArrayLike | None,
    bias: ArrayLike | None, measures: bool, momentum: float, eps: float,
) -> Array:  # fmt: skip
    """A norm that `measures` its input and updates any running statistics, or else uses those."""
    shape = get_layout(x).shape[1:2]
    scale, shift = _affine(weight, bias, shape, x, caller)
    momentum, eps = as_float(momentum, "momentum", caller), as_positive(eps, "eps", caller, or_zero=True)
    mean = _as_parameter(running[0], "running_mean", shape, x, caller)
    variance = _as_parameter(running[1], "running_var", shape, x, caller)
    if (mean is None) != (variance is None) or (mean is None and not measures):
        when = "together" if measures else "unless the statistics come from the input"
        raise ValueError(f"{caller}: running_mean and running_var must be given {when}")
    if not measures:
        return replay(normalize_by, (NormAxes.channels(x.shape), eps), x, scale, shift, mean, variance)
    if form.length == 1:
        raise ValueError(f"{caller}: a variance needs more than one value for each channel, got an input of {x.shape}")
    if mean is None or variance is None:
        return run_norm(form, x, scale, shift, eps)
    for given, name in zip(running, ("running_mean", "running_var"), strict=True):
        if not isinstance(given, Array):
            raise TypeError(f"{caller}: {name} is updated in place, so it must be an Array, got {type(given).__name__}")
        check_writable(given, caller)
    return run_norm(form, x, scale, shift, eps, RunningStats(mean, variance, momentum))
