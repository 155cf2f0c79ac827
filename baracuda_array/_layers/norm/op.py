"""The one op behind the norms, and its gradient."""

import functools
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, get_layout, get_storage, view
from ..._array.bind import bind_to
from ..._array.record import clone, reshape_to
from ..._array.replay import replay
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Layout, dense_strides, layout_of, memory_order
from ..._core.scope import current_scope, is_tracing
from ..._core.spec import Kind
from ..._fusion.materialize import LARGE
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._runtime import pending
from ..._standard.searching import where
from ..rows.descriptor import fuses_if_short, rows_along, rows_of_channels
from . import composite, cuda, rectified
from .composite import NormAxes, Statistics
from .descriptor import NormDescriptor
from .running_stats import RunningStats

#: From this size on, a pass that is saved takes the GPU about as long as recording the result takes the host.
DEFERRED_BYTES = 12 << 20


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
    running_variance: ArraySpec | None, *, form: NormAxes, saves: bool, defers: bool,
) -> KernelCall | None:  # fmt: skip
    if defers:
        return None
    parameter = _parameter_layout(x.layout, *(item.layout if item else None for item in (weight, bias)))
    problem = _forward_descriptor(form, x, parameter.dtype, weight is not None, bias is not None)
    problem = problem._replace(extras=saves, running=running_mean.layout.dtype if running_mean else None)
    shape, wide = problem.statistics
    results = x.layout.compact(), layout_of(x.layout.backend, wide, shape) if saves else None
    fuses = None if saves or running_mean else fuses_if_short("x", form.length * x.layout.dtype.itemsize)
    return KernelCall(problem, results, {"weight": parameter, "bias": parameter}, fuses_with=fuses)


def _composite(
    x: Array, weight: Array | None, bias: Array | None, running_mean: Array | None, running_variance: Array | None, *,
    form: NormAxes, saves: bool, defers: bool, eps: float, momentum: float,
) -> tuple[Any, ...]:  # fmt: skip
    if defers:
        params = {"form": form, "eps": eps, "momentum": momentum}
        (found,) = bind_to(NORM_STATISTICS, (x, running_mean, running_variance), params)
        return replay(composite.apply_moments, (form,), x, weight, bias, *_unpack(form, x, found)[:2]), found
    if not saves and running_mean is None:
        return replay(composite.normalize, (form, eps), x, weight, bias), None
    statistics = composite.measure(form, x, eps)
    y = composite.apply_statistics(form, x, weight, bias, statistics)
    _move(running_mean, running_variance, momentum, statistics, form)
    return y, statistics


def _move(mean: Array | None, variance: Array | None, momentum: float, statistics: Statistics, form: NormAxes) -> None:
    if mean is not None and variance is not None:
        RunningStats(mean, variance, momentum).update(statistics, form.length)


def _describe_statistics(
    x: ArraySpec, running_mean: ArraySpec | None, _: ArraySpec | None, *, form: NormAxes
) -> KernelCall:
    problem = _forward_descriptor(form, x, x.layout.dtype, False, False)
    problem = problem._replace(extras=True, applies=False, running=running_mean.layout.dtype if running_mean else None)
    shape, wide = problem.statistics
    return KernelCall(problem, (layout_of(x.layout.backend, wide, shape),))


def _statistics_composite(
    x: Array, running_mean: Array | None, running_variance: Array | None, *, form: NormAxes, eps: float, momentum: float
) -> tuple[Statistics]:
    statistics = composite.measure(form, x, eps)
    _move(running_mean, running_variance, momentum, statistics, form)
    return (statistics,)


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
    form: NormAxes, defers: bool, **_: Any,
) -> Pullback:  # fmt: skip
    parameter = _parameter_layout(get_layout(x), *[None if p is None else get_layout(p) for p in (weight, bias)])
    params = {"form": form, "parameter": parameter, "has_bias": bias is not None, "wanted": tuple(wanted[:3])}
    handover = rectified.offer(results[0]) if defers and type(results[1]) is Array else None
    saved = save_for_backward((x, weight, bias if handover else None, results[1]))
    return functools.partial(_pullback, saved, params, handover)


def _pullback(
    saved: tuple[Any, ...], params: dict[str, Any], handover: rectified.Handover | None, g: Array
) -> Sequence[Array | None]:
    x, weight, bias, statistics = saved
    if type(statistics) is not Array:
        return _backward_composite(x, g, weight, None, statistics, **params)
    if handover and (outer := handover.take(g)) is not None:
        return bind_to(NORM_BACKWARD, (x, outer, weight, bias, statistics), params | {"after_relu": True})
    return bind_to(NORM_BACKWARD, (x, g, weight, None, statistics), params)


def _describe_backward(
    x: ArraySpec, g: ArraySpec, weight: ArraySpec | None, bias: ArraySpec | None, statistics: ArraySpec, *,
    form: NormAxes, parameter: Layout, has_bias: bool, wanted: tuple[bool, ...], after_relu: bool = False,
) -> KernelCall:  # fmt: skip
    result, sums = x.layout.compact(), any(wanted[1:])
    problem = _forward_descriptor(form, x, parameter.dtype, weight is not None, has_bias)
    problem = problem._replace(backward=True, extras=sums, rectified=after_relu)
    results = result, *(parameter if sums and exists else None for exists in (problem.weight, has_bias))
    return KernelCall(problem, results, {"g": result, "weight": parameter, "bias": parameter})


def _backward_composite(
    x: Array, g: Array, weight: Array | None, bias: Array | None, statistics: Array | Statistics, *, form: NormAxes,
    parameter: Layout, has_bias: bool, wanted: tuple[bool, ...], after_relu: bool = False,
) -> list[Array | None]:  # fmt: skip
    statistics = _unpack(form, x, statistics)
    if after_relu:
        g = where(composite.apply_statistics(form, x, weight, bias, statistics) <= 0, 0, g)
    gradients = composite.gradients(form, x, weight, statistics, g)
    shapes = (x.shape, parameter.shape, parameter.shape)
    return [reshape_to(d, shape) if need else None for d, shape, need in zip(gradients, shapes, wanted, strict=True)]


#: If it `saves`, its second result is the statistics: packed in an array by a kernel, and else as Statistics.
#: If it `defers`, a kernel makes only the statistics, and the result is a recipe that fuses with what follows.
NORM = Op(
    "norm", cuda.ALGORITHMS, _describe, inputs=("x", "weight", "bias", "running_mean", "running_variance"),
    results=("result", "statistics"), scalars=("eps", "momentum"), mutates=("running_mean", "running_variance"),
    composite=_composite, vjp=Vjp(_vjp, {"saves": True}, after_composite=True),
)  # fmt: skip
NORM_STATISTICS = Op(
    "norm_statistics", (cuda.SPLIT_COLUMNS,), _describe_statistics, inputs=("x", "running_mean", "running_variance"),
    results=("statistics",), scalars=NORM.scalars, mutates=NORM.mutates, composite=_statistics_composite,
)  # fmt: skip
NORM_BACKWARD = Op(
    "norm_backward", cuda.ALGORITHMS, _describe_backward, inputs=("x", "g", "weight", "bias", "statistics"),
    results=("result", "weight_gradient", "bias_gradient"), composite=_backward_composite,
)  # fmt: skip


def _defers(form: NormAxes, x: Layout) -> bool:
    """Whether this is a large batch norm with channels last, whose kernel would take a second pass in any case."""
    if x.nbytes < DEFERRED_BYTES or form.varying or not x.dense or x.strides[1] != 1:
        return False
    preferences = current_scope().preferences
    if preferences.algorithm or preferences.backend or is_tracing() or not preferences.fuse:
        return False
    return x.backend.defers(preferences) and form.length * x.itemsize >= cuda.columns.SHORTEST_ROW_BYTES


def run_norm(
    form: NormAxes, x: Array, weight: Array | None, bias: Array | None, eps: float, running: RunningStats | None = None
) -> Array:
    """The norm of checked arguments. Any `running` statistics are updated, unless there are no elements."""
    if not get_layout(x).size:
        return clone(x)
    value = get_storage(x).value
    if value.buffer is None and value.spec.kind is Kind.GATHER and get_layout(x).size >= LARGE and not is_tracing():
        # A gather takes no template, so with embeddings in its schedule the norm would be fused afresh for each length.
        pending.evaluate([value])
    inside = running is not None and not form.varying and running.suits_kernel(x, weight, bias)
    mean, variance, momentum = running if running and inside else (None, None, 0.0)
    saves = running is not None and not inside
    params = {"form": form, "saves": saves, "defers": _defers(form, get_layout(x)), "eps": eps, "momentum": momentum}
    y, statistics = bind_to(NORM, (x, weight, bias, mean, variance), params)
    if running is not None and saves:
        running.update(_unpack(form, x, statistics), form.length)
    return y
