"""The one op behind the norms: its composite, its derivative, and the calls of its kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import Array, alignment, view
from ..._array.named import has_kernel, run_kernel
from ..._array.record import (
    cast,
    clone,
    context_of,
    current_context,
    ensure_layout,
    new_empty,
    reshape_to,
    to_compute_dtype,
)
from ..._array.reduce import reduce
from ..._array.replay import replay
from ..._array.tape import grad_order, requires_grad, with_custom_vjp
from ..._array.ufuncs import mul_no_nan
from ..._core import dtypes, reduce_ops
from ..._core.dtypes import DType
from ..._core.layout import Layout, Shape, dense_strides, layout_of, memory_order
from ..._standard.statistical import sum
from ...nn._rows import better_fused
from ..rows.descriptor import rows_along, rows_of_channels
from .descriptor import NormDescriptor
from .running_stats import RunningStats


class NormAxes(NamedTuple):
    """Which elements are normalised together, in a view of the input as `shape`."""

    name: str
    shape: Shape
    #: The axes of a row along which weight and bias vary, and those along which they do not.
    varying: tuple[int, ...]
    uniform: tuple[int, ...]
    #: The shape, with as many axes, in which weight and bias broadcast.
    parameter_shape: Shape

    @classmethod
    @functools.lru_cache(maxsize=256)
    def trailing(cls, name: str, shape: Shape, count: int) -> NormAxes:
        """The last `count` axes."""
        first = len(shape) - count
        return cls(name, shape, tuple(range(first, len(shape))), (), (1,) * first + shape[first:])

    @classmethod
    @functools.lru_cache(maxsize=256)
    def groups(cls, name: str, shape: Shape, count: int) -> NormAxes:
        """Each of `count` groups of channels in each sample."""
        split, rest = (count, shape[1] // count), shape[2:]
        return cls(
            name, (shape[0], *split, *rest), (2,), tuple(range(3, len(shape) + 1)), (1, *split, *[1] * len(rest))
        )

    @classmethod
    @functools.lru_cache(maxsize=256)
    def channels(cls, name: str, shape: Shape) -> NormAxes:
        """Each channel, over all samples."""
        return cls(name, shape, (), (0, *range(2, len(shape))), (1, shape[1], *[1] * (len(shape) - 2)))

    @property
    def axes(self) -> tuple[int, ...]:
        """All those of a row."""
        return self.varying + self.uniform

    @property
    def length(self) -> int:
        """Of a row."""
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def centred(self) -> bool:
        """Whether the mean is taken off."""
        return self.name != "rms_norm"


class Statistics(NamedTuple):
    """Of each row, in the dtype of the arithmetic. They broadcast against the Form's shape."""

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


def _statistics(form: NormAxes, x: Array, eps: float) -> Statistics:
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


def _normalized(x: Array, statistics: Statistics) -> Array:
    return (x if statistics.mean is None else x - statistics.mean) * statistics.inverse_deviation


def apply_statistics(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, statistics: Statistics
) -> Array:
    """The composite's result, given its statistics."""
    y = _normalized(reshape_to(to_compute_dtype(x), form.shape), statistics)
    y = y if weight is None else y * _parameter(form, weight, y)
    y = y if bias is None else y + _parameter(form, bias, y)
    return reshape_to(cast(y, x.dtype), x.shape)


def _composite(form: NormAxes, eps: float, x: Array, weight: Array | None, bias: Array | None) -> Array:
    return apply_statistics(form, x, weight, bias, _statistics(form, reshape_to(to_compute_dtype(x), form.shape), eps))


def _gradients(form: NormAxes, x: Array, weight: Array | None, statistics: Statistics, g: Array) -> list[Array]:
    """The composite's gradients for input, weight and bias, in the dtype of the arithmetic and the Form's shapes."""
    z, g = (
        _normalized(reshape_to(to_compute_dtype(x), form.shape), statistics),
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


class _Kernels(NamedTuple):
    """The descriptors, each without and with its extras, and the layouts of their operands."""

    forward: tuple[NormDescriptor, NormDescriptor]
    backward: tuple[NormDescriptor, NormDescriptor]
    result: Layout
    parameter: Layout
    statistics: Layout
    #: Of a row.
    length: int


@functools.lru_cache(maxsize=1024)
def _kernels(
    form: NormAxes, x: Layout, remainder: int, weight: Layout | None, bias: Layout | None, running: DType | None = None
) -> _Kernels:
    per_channel = form.name not in ("layer_norm", "rms_norm")
    if per_channel:
        rows = rows_of_channels(x, remainder, form.shape[2 if form.varying else 0], not form.varying)
    else:
        rows = rows_along(x, remainder, form.axes)
    given = [layout for layout in (weight, bias) if layout is not None]
    dtype = x.dtype if all(layout.dtype is x.dtype for layout in given) else dtypes.compute_dtype(x.dtype)
    plain = NormDescriptor(rows, form.centred, per_channel, dtype, weight is not None, bias is not None)
    passes = plain._replace(running=running), plain._replace(backward=True)
    forward, backward = ((p, p._replace(extras=True)) for p in passes)
    shape, wide = plain.statistics
    parameter = layout_of(x.backend, dtype, given[0].shape if given else ())
    return _Kernels(forward, backward, x.compact(), parameter, layout_of(x.backend, wide, shape), form.length)


def _unpacked(form: NormAxes, kernels: _Kernels, statistics: Array | Statistics) -> Statistics:
    """The kernel's statistics follow the order of the result's rows in memory."""
    if isinstance(statistics, Statistics):
        return statistics
    shape = tuple(1 if axis in form.axes else n for axis, n in enumerate(form.shape))
    strides = dense_strides(shape, None if kernels.forward[0].per_channel else memory_order(kernels.result.strides))
    count, rows = statistics.shape
    return Statistics(*(view(statistics, shape, strides, number * rows) for number in range(count)))


def _run_forward(
    kernels: _Kernels,
    x: Array,
    parameters: Sequence[Array | None],
    eps: float,
    running: RunningStats | None,
    *extras: Array,
) -> Array:
    problem, wide = kernels.forward[len(extras)], kernels.statistics.dtype
    affine = [ensure_layout(p, kernels.parameter) for p in parameters if p is not None]
    operands: list[Array | bytes] = [x, *affine, *extras]
    written = list(extras)
    if running is not None and problem.running is not None:
        written += running.claimed(current_context(x))
        operands += [*written[-2:], dtypes.encode(running.momentum, wide, "momentum")]
    return run_kernel(problem, [*operands, dtypes.encode(eps, wide, "eps")], kernels.result, written)


def _backward(
    form: NormAxes, layouts: tuple[Layout | None, ...], saved: Any, wanted: tuple[bool, ...], g: Array
) -> list[Array | None]:
    x, weight, statistics = saved
    # What was saved may be a copy, with other strides and another alignment than the forward pass saw.
    kernels = _kernels(form, x._layout, alignment(x), *layouts)
    problem = kernels.backward[wanted[1] or wanted[2]]
    if isinstance(statistics, Statistics) or requires_grad(g) or not has_kernel(problem, g):
        gradients = _gradients(form, x, weight, _unpacked(form, kernels, statistics), g)
        shapes = (x.shape, kernels.parameter.shape, kernels.parameter.shape)
        return [
            reshape_to(d, shape) if need else None for d, shape, need in zip(gradients, shapes, wanted, strict=True)
        ]
    sums = [
        new_empty(kernels.parameter, context_of(x)) if problem.extras and exists else None
        for exists in (problem.weight, problem.bias)
    ]
    weight = None if weight is None else ensure_layout(weight, kernels.parameter)
    operands = [x, ensure_layout(g, kernels.result), weight, statistics, *sums]
    return [run_kernel(problem, [item for item in operands if item is not None], kernels.result, sums), *sums]


def run_norm(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, eps: float, running: RunningStats | None = None
) -> Array:
    """The norm of checked arguments. Any `running` statistics are updated, unless there are no elements."""
    if not x._layout.size:
        return clone(x)
    order = grad_order(x, weight, bias)
    layouts = (None if weight is None else weight._layout, None if bias is None else bias._layout)
    in_place = None if running is None or form.varying else running.kernel_dtype(x, weight, bias)
    kernels = _kernels(form, x._layout, alignment(x), *layouts, in_place)
    saves = order > 0 or (running is not None and in_place is None)
    by_kernel = order < 2 and has_kernel(kernels.forward[saves], x)
    if by_kernel and not saves and (running is not None or not better_fused(x, kernels.length)):
        return _run_forward(kernels, x, (weight, bias), eps, running)
    if not saves and running is None:
        return replay(_composite, (form, eps), x, weight, bias)
    statistics: Array | Statistics

    def forward() -> tuple[list[Array], Any]:
        nonlocal statistics
        if by_kernel and saves:
            statistics = new_empty(kernels.statistics, context_of(x))
            y = _run_forward(kernels, x, (weight, bias), eps, running, statistics)
        else:
            statistics = _statistics(form, reshape_to(to_compute_dtype(x), form.shape), eps)
            y = apply_statistics(form, x, weight, bias, statistics)
        return [y], (x, weight, statistics)

    backward = functools.partial(_backward, form, layouts)
    (y,) = with_custom_vjp(form.name, [x, weight, bias], forward, backward) if order == 1 else forward()[0]
    if running is not None and not (by_kernel and in_place is not None):
        _, means, variances = _unpacked(form, kernels, statistics)
        assert means is not None and variances is not None
        running.update(means, variances, form.length, form.name)
    return y
