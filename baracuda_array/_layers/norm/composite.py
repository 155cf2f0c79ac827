"""The norms and their gradients as array code."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._array.array import Array
from ..._array.record import cast, reshape_to, to_compute_dtype
from ..._array.reduce import reduce
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes, reduce_ops
from ..._core.layout import Shape
from ..._standard.statistical import sum


class NormAxes(NamedTuple):
    """Which elements are normalised together, in a view of the input as `shape`."""

    shape: Shape
    #: The axes of a row along which weight and bias vary, and those along which they do not.
    varying: tuple[int, ...]
    uniform: tuple[int, ...]
    #: The shape, with as many axes, in which weight and bias broadcast.
    parameter_shape: Shape
    #: Of a row.
    length: int
    #: Whether weight and bias have an element for each channel, and whether the mean is taken off.
    per_channel: bool = True
    centred: bool = True

    @classmethod
    @functools.lru_cache(maxsize=256)
    def trailing(cls, shape: Shape, count: int, centred: bool) -> NormAxes:
        """The last `count` axes."""
        first = len(shape) - count
        row = shape[first:]
        return cls(shape, tuple(range(first, len(shape))), (), (1,) * first + row, math.prod(row), False, centred)

    @classmethod
    @functools.lru_cache(maxsize=256)
    def groups(cls, shape: Shape, count: int) -> NormAxes:
        """Each of `count` groups of channels in each sample."""
        split, rest = (count, shape[1] // count), shape[2:]
        uniform, length = tuple(range(3, len(shape) + 1)), split[1] * math.prod(rest)
        return cls((shape[0], *split, *rest), (2,), uniform, (1, *split, *[1] * len(rest)), length)

    @classmethod
    @functools.lru_cache(maxsize=256)
    def channels(cls, shape: Shape) -> NormAxes:
        """Each channel, over all samples."""
        length = shape[0] * math.prod(shape[2:])
        return cls(shape, (), (0, *range(2, len(shape))), (1, shape[1], *[1] * (len(shape) - 2)), length)

    @property
    def axes(self) -> tuple[int, ...]:
        """All those of a row."""
        return self.varying + self.uniform


class Statistics(NamedTuple):
    """Of each row, in the dtype of the arithmetic. They broadcast against the form's shape."""

    inverse_deviation: Array
    mean: Array | None = None
    variance: Array | None = None


def _total(x: Array, axes: Sequence[int]) -> Array:
    axes = [axis for axis in axes if x.shape[axis] != 1]
    return sum(x, axes, keepdims=True) if axes else x


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and the variance, in one pass."""
    count = math.prod(x.shape[axis] for axis in axes)
    squares = reduce(reduce_ops.deviations, x, axes, True, x.dtype, x.dtype, "var")
    return sum(x, axes, keepdims=True) / count, squares / count


def measure(form: NormAxes, x: Array, eps: float) -> Statistics:
    """Those of each row."""
    x = reshape_to(to_compute_dtype(x), form.shape)
    if not form.centred:
        return Statistics((_total(x * x, form.axes) / form.length + eps) ** -0.5)
    strides = [abs(stride) or math.inf for stride in x._layout.strides]
    if form.varying and form.uniform and strides[form.varying[0]] < min(strides[axis] for axis in form.uniform):
        # With channels last, a group is scattered in short runs. Summing each channel first reads whole lines.
        means, variances = _moments(x, form.uniform)
        mean, between = _moments(means, form.varying)
        variance = between + _total(variances, form.varying) / form.shape[form.varying[0]]
    else:
        mean, variance = _moments(x, form.axes)
    return Statistics((variance + eps) ** -0.5, mean, variance)


def _parameter(form: NormAxes, parameter: Array, like: Array) -> Array:
    return reshape_to(cast(parameter, like.dtype), form.parameter_shape)


def _standardize(x: Array, statistics: Statistics) -> Array:
    return (x if statistics.mean is None else x - statistics.mean) * statistics.inverse_deviation


def apply_statistics(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, statistics: Statistics
) -> Array:
    """The result, given its statistics."""
    y = _standardize(reshape_to(to_compute_dtype(x), form.shape), statistics)
    y = y if weight is None else y * _parameter(form, weight, y)
    y = y if bias is None else y + _parameter(form, bias, y)
    return reshape_to(cast(y, x.dtype), x.shape)


def apply_moments(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, inverse_deviation: Array, mean: Array
) -> Array:
    """`apply_statistics`, for `replay`."""
    return apply_statistics(form, x, weight, bias, Statistics(inverse_deviation, mean))


def gradients(form: NormAxes, x: Array, weight: Array | None, statistics: Statistics, g: Array) -> list[Array]:
    """The gradients for input, weight and bias, in the dtype of the arithmetic and the form's shapes."""
    z, g = (
        _standardize(reshape_to(to_compute_dtype(x), form.shape), statistics),
        reshape_to(to_compute_dtype(g), form.shape),
    )
    slopes, levels = _total(mul_no_nan(g, z), form.uniform), _total(g, form.uniform)

    def weighted(terms: Array) -> Array:
        return terms if weight is None else terms * _parameter(form, weight, z)

    inner = weighted(g) - mul_no_nan(z, _total(weighted(slopes), form.varying) / form.length)
    if form.centred:
        inner = inner - _total(weighted(levels), form.varying) / form.length
    others = [axis for axis, n in enumerate(form.parameter_shape) if n == 1]
    return [mul_no_nan(inner, statistics.inverse_deviation), _total(slopes, others), _total(levels, others)]


def normalize(form: NormAxes, eps: float, x: Array, weight: Array | None, bias: Array | None) -> Array:
    """The norm by the statistics of `x` itself."""
    return apply_statistics(form, x, weight, bias, measure(form, x, eps))


def normalize_by(
    form: NormAxes, eps: float, x: Array, weight: Array | None, bias: Array | None, mean: Array, variance: Array
) -> Array:
    """The norm by a mean and a variance for each channel."""
    wide = dtypes.compute_dtype(x.dtype)
    mean, variance = (reshape_to(cast(vector, wide), form.parameter_shape) for vector in (mean, variance))
    return apply_statistics(form, x, weight, bias, Statistics((variance + eps) ** -0.5, mean))
