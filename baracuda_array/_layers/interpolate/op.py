"""Resizing the spatial axes of (batch, channels, *space)."""

import functools
from collections.abc import Sequence

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import arange_like, cast, copy_to_layout, to_compute_dtype
from ..._array.tape import Pullback
from ..._core import dtypes
from ..._core.layout import Layout, image_layout, is_channels_last
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.gather import take_slices
from ..._standard import statistical
from ..._standard.elementwise import clip, floor
from ..._standard.searching import where
from ..._transforms.reverse_mode import linear_transpose
from . import cuda
from .descriptor import ANTIALIASED_CUBIC_PARAMETER, CUBIC_PARAMETER, Axis, Filter, InterpolateDescriptor


def _result_layout(x: Layout, axes: tuple[Axis, ...]) -> Layout:
    return image_layout(x, (*x.shape[:2], *(axis.outputs for axis in axes)), is_channels_last(x))


def _composite(x: Array, *, axes: tuple[Axis, ...]) -> Array:
    result, y = _result_layout(x._layout, axes), to_compute_dtype(x)
    # The axes that shrink most go first, which keeps the temporaries small.
    for position, axis in sorted(enumerate(axes, 2), key=lambda item: item[1].outputs / item[1].inputs):
        index, weights = _matrix(axis, x)
        if weights is not None:
            weights = cast(weights, y.dtype)[..., *[None] * (y.ndim - position - 1)]
            terms = where(weights != 0, take_slices(y, index, position) * weights, 0)
            y = statistical.sum(terms, axis=position + 1)
        elif (axis.outputs, axis.scale) != (axis.inputs, 1):
            y = take_slices(y, index[:, 0], position)
    return copy_to_layout(y, result)


def _matrix(axis: Axis, like: Array) -> tuple[Array, Array | None]:
    """For each output, the indices of the inputs that it takes, and their weights unless it only copies one."""
    output, taps, last = arange_like(axis.outputs, like)[:, None], arange_like(axis.taps(), like), axis.inputs - 1
    if axis.filter is Filter.AREA:
        first = output * axis.inputs // axis.outputs
        count = ((output + 1) * axis.inputs - 1) // axis.outputs + 1 - first
        return clip(first + taps, 0, last), where(taps < count, 1 / count, 0)
    position = (output + axis.lead) * axis.scale - axis.lag
    if axis.single:
        position = cast(cast(position, dtypes.float32), dtypes.float64)
    if axis.filter is Filter.NEAREST:
        return clip(cast(position, dtypes.int64), 0, last), None
    index = cast(floor(position - axis.support), dtypes.int64) + 1 + taps
    distance = abs(index - position) * (axis.filter / axis.support)
    parameter = ANTIALIASED_CUBIC_PARAMETER if axis.antialias else CUBIC_PARAMETER
    weights = 1 - distance if axis.filter is Filter.LINEAR else cubic(distance, distance < 1, parameter)
    weights = where(distance < int(axis.filter), weights, 0)
    if axis.antialias:
        weights = where((index >= 0) & (index <= last), weights, 0)
        total = statistical.sum(weights, axis=1, keepdims=True)
        weights = weights / where(total != 0, total, 1)
    return clip(index, 0, last), weights


def _describe(source: ArraySpec, *, axes: tuple[Axis, ...]) -> KernelCall | None:
    x, result = source.layout, _result_layout(source.layout, axes)
    problem = InterpolateDescriptor(x.dtype, x.shape, x.strides, source.alignment, is_channels_last(x), axes, False)
    return KernelCall(problem, (result,)) if result.size and x.dtype in dtypes.FLOATS else None


def _vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, *, axes: tuple[Axis, ...]) -> Pullback:
    source = x._layout
    return lambda g: bind(INTERPOLATE_BACKWARD, g, axes=axes, source=source)


def _describe_backward(cotangent: ArraySpec, *, axes: tuple[Axis, ...], source: Layout) -> KernelCall:
    g, last = cotangent.layout, is_channels_last(source)
    problem = InterpolateDescriptor(g.dtype, g.shape, g.strides, cotangent.alignment, last, axes, transposed=True)
    return KernelCall(problem, (image_layout(g, source.shape, last),))


def _backward_composite(g: Array, *, axes: tuple[Axis, ...], source: Layout) -> Array:
    return linear_transpose(functools.partial(_composite, axes=axes), source.shape, g)


INTERPOLATE = Op("interpolate", cuda.ALGORITHMS, _describe, ("source",), composite=_composite, vjp=Vjp(_vjp))
INTERPOLATE_BACKWARD = Op(
    "interpolate_backward", cuda.ALGORITHMS, _describe_backward, ("source",), composite=_backward_composite
)


def cubic(distance: Array, near: Array, parameter: float) -> Array:
    """Keys's filter at a distance of up to one pixel where `near`, and elsewhere of one to two."""
    inner = ((parameter + 2) * distance - (parameter + 3)) * distance * distance + 1
    return where(near, inner, parameter * (distance - 1) * (distance - 2) * (distance - 2))
