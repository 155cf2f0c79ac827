"""The one op behind the norms, and its gradient."""

import functools
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, get_layout, view
from ..._array.bind import bind_to
from ..._array.record import clone, reshape_to
from ..._array.replay import replay
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Layout, dense_strides, layout_of, memory_order
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..rows.descriptor import fuses_if_short, rows_along, rows_of_channels
from . import composite, cuda
from .composite import NormAxes, Statistics
from .descriptor import NormDescriptor
from .running_stats import RunningStats


def _forward_descriptor(form: NormAxes, x: ArraySpec, parameter: DType, weight: bool, bias: bool) -> NormDescriptor:
    if form.per_channel:
        rows = rows_of_channels(*x, form.shape[2 if form.varying else 0], not form.varying)
    else:
        rows = rows_along(*x, form.axes)
    return NormDescriptor(rows, form.centred, form.per_channel, parameter, weight, bias)


@functools.lru_cache(maxsize=1024)
def _parameter_layout(x: Layout, weight: Layout | None, bias: Layout | None) -> Layout:
    """The one in which the kernels take weight and bias."""
    given = [layout for layout in (weight, bias) if layout is not None]
    dtype = x.dtype if all(layout.dtype is x.dtype for layout in given) else dtypes.compute_dtype(x.dtype)
    return layout_of(x.backend, dtype, given[0].shape if given else ())


def _describe(
    x: ArraySpec, weight: ArraySpec | None, bias: ArraySpec | None, running_mean: ArraySpec | None,
    running_variance: ArraySpec | None, *, form: NormAxes, saves: bool,
) -> KernelCall:  # fmt: skip
    parameter = _parameter_layout(x.layout, *(item.layout if item else None for item in (weight, bias)))
    problem = _forward_descriptor(form, x, parameter.dtype, weight is not None, bias is not None)
    problem = problem._replace(extras=saves, running=running_mean.layout.dtype if running_mean else None)
    shape, wide = problem.statistics
    results = x.layout.compact(), layout_of(x.layout.backend, wide, shape) if saves else None
    fuses = None if saves or running_mean else fuses_if_short("x", form.length * x.layout.dtype.itemsize)
    return KernelCall(problem, results, {"weight": parameter, "bias": parameter}, fuses_with=fuses)


def _composite(
    x: Array, weight: Array | None, bias: Array | None, running_mean: Array | None, running_variance: Array | None, *,
    form: NormAxes, saves: bool, eps: float, momentum: float,
) -> tuple[Any, ...]:  # fmt: skip
    if not saves and running_mean is None:
        return replay(composite.normalize, (form, eps), x, weight, bias), None
    statistics = composite.measure(form, x, eps)
    y = composite.apply_statistics(form, x, weight, bias, statistics)
    if running_mean is not None and running_variance is not None:
        RunningStats(running_mean, running_variance, momentum).update(statistics, form.length)
    return y, statistics


def _unpack(form: NormAxes, x: Array, statistics: Array | Statistics) -> Statistics:
    """The kernel's statistics follow the order of the result's rows in memory."""
    if isinstance(statistics, Statistics):
        return statistics
    shape = tuple(1 if axis in form.axes else n for axis, n in enumerate(form.shape))
    strides = dense_strides(shape, None if form.per_channel else memory_order(x._layout.compact().strides))
    count, rows = statistics.shape
    return Statistics(*(view(statistics, shape, strides, number * rows) for number in range(count)))


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, weight: Array | None, bias: Array | None, *running: Any,
    form: NormAxes, **_: Any,
) -> Pullback:  # fmt: skip
    parameter = _parameter_layout(get_layout(x), *[None if p is None else get_layout(p) for p in (weight, bias)])
    params = {"form": form, "parameter": parameter, "bias": bias is not None, "wanted": tuple(wanted[:3])}
    return functools.partial(_pullback, save_for_backward((x, weight, results[1])), params)


def _pullback(saved: tuple[Any, ...], params: dict[str, Any], g: Array) -> Sequence[Array | None]:
    x, weight, statistics = saved
    if type(statistics) is Array:
        return bind_to(NORM_BACKWARD, (x, g, weight, statistics), params)
    return _backward_composite(x, g, weight, statistics, **params)


def _describe_backward(
    x: ArraySpec, g: ArraySpec, weight: ArraySpec | None, statistics: ArraySpec, *, form: NormAxes, parameter: Layout,
    bias: bool, wanted: tuple[bool, ...],
) -> KernelCall:  # fmt: skip
    result, sums = x.layout.compact(), any(wanted[1:])
    problem = _forward_descriptor(form, x, parameter.dtype, weight is not None, bias)._replace(
        backward=True, extras=sums
    )
    results = result, *(parameter if sums and exists else None for exists in (problem.weight, bias))
    return KernelCall(problem, results, {"g": result, "weight": parameter})


def _backward_composite(
    x: Array, g: Array, weight: Array | None, statistics: Array | Statistics, *, form: NormAxes, parameter: Layout,
    bias: bool, wanted: tuple[bool, ...],
) -> list[Array | None]:  # fmt: skip
    gradients = composite.gradients(form, x, weight, _unpack(form, x, statistics), g)
    shapes = (x.shape, parameter.shape, parameter.shape)
    return [reshape_to(d, shape) if need else None for d, shape, need in zip(gradients, shapes, wanted, strict=True)]


#: If it `saves`, its second result is the statistics: packed in an array by a kernel, and else as Statistics.
NORM = Op(
    "norm", cuda.ALGORITHMS, _describe, inputs=("x", "weight", "bias", "running_mean", "running_variance"),
    results=("result", "statistics"), scalars=("eps", "momentum"), mutates=("running_mean", "running_variance"),
    composite=_composite, vjp=Vjp(_vjp, {"saves": True}, after_composite=True),
)  # fmt: skip
NORM_BACKWARD = Op(
    "norm_backward", cuda.ALGORITHMS, _describe_backward, inputs=("x", "g", "weight", "statistics"),
    results=("result", "weight_gradient", "bias_gradient"), composite=_backward_composite,
)  # fmt: skip


def run_norm(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, eps: float, running: RunningStats | None = None
) -> Array:
    """The norm of checked arguments. Any `running` statistics are updated, unless there are no elements."""
    if not get_layout(x).size:
        return clone(x)
    inside = running is not None and not form.varying and running.suits_kernel(x, weight, bias)
    mean, variance, momentum = running if running and inside else (None, None, 0.0)
    saves = running is not None and not inside
    params = {"form": form, "saves": saves, "eps": eps, "momentum": momentum}
    y, statistics = bind_to(NORM, (x, weight, bias, mean, variance), params)
    if running is not None and saves:
        running.update(_unpack(form, x, statistics), form.length)
    return y
