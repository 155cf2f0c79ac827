"""Pooling features (N, C, H, W) in a grid of `bins` over each of the boxes (K, 5)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, view
from ..._array.bind import bind
from ..._array.index_spec import IndexSpec
from ..._array.record import cast, clone, constant, context_of, copy_to_layout, new_full
from ..._array.tape import Pullback, no_grad, save_for_backward
from ..._core import dtypes, scalar_ops
from ..._core.layout import Layout, Shape, image_layout, is_channels_last
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.accumulate import accumulate
from ..._primitives.gather_scatter.gather import take_slices
from ..._standard.searching import where
from ..._transforms.reverse_mode import linear_transpose
from . import composite, cuda
from .descriptor import RoiDescriptor


def _pooled_layout(features: Layout, boxes: Layout, bins: Shape) -> Layout:
    """That of the result, which is channels-last if the input is."""
    return image_layout(features, (boxes.shape[0], features.shape[1], *bins), is_channels_last(features))


def _descriptor(role: Any, features: ArraySpec, boxes: Layout, pooled: Layout, **options: Any) -> RoiDescriptor:
    x = features.layout
    return RoiDescriptor(
        role, x.dtype, x.shape, x.strides, features.alignment, boxes.dtype, boxes.shape[0], boxes.strides,
        pooled.shape[2:], pooled.strides, **options,
    )  # fmt: skip


def _describe(role: str, features: ArraySpec, boxes: ArraySpec, *, bins: Shape, **options: Any) -> KernelCall | None:
    pooled = _pooled_layout(features.layout, boxes.layout, bins)
    if not (pooled.size and features.layout.size):
        return None
    context = composite.error_context(role, features.layout.shape[0])
    return KernelCall(_descriptor(role, features, boxes.layout, pooled, **options), (pooled,), error_context=context)


def _align(x: Array, boxes: Array, *, bins: Shape, scale: float, ratio: int, aligned: bool) -> Array:
    pooled = _pooled_layout(x._layout, boxes._layout, bins)
    if not (pooled.size and x.size):
        return new_full(pooled, 0, "roi_align", context_of(x))
    return copy_to_layout(composite.roi_align(x, boxes, bins, scale, ratio, aligned), pooled)


def _align_vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, boxes: Array, **params: Any) -> Pullback:
    source, boxes = x._layout.compact(), save_for_backward(boxes)
    return lambda g: bind(ROI_ALIGN_BACKWARD, g, boxes, source=source, **params)


def _describe_backward(g: ArraySpec, boxes: ArraySpec, *, source: Layout, bins: Shape, **options: Any) -> KernelCall:
    pooled = image_layout(source, g.layout.shape, channels_last=True)
    problem = _descriptor("roi_align_backward", ArraySpec(source, 0), boxes.layout, pooled, **options)
    return KernelCall(problem, (source,), {"pooled": pooled})


def _align_backward(g: Array, boxes: Array, *, source: Layout, **params: Any) -> Array:
    return linear_transpose(lambda x: _align(x, boxes, **params), source.shape, g)


def _backward_vjp(
    wanted: Sequence[bool], results: Sequence[Array], g: Array, boxes: Array, *, source: Layout, **params: Any
) -> Pullback:
    """The op is linear, so it and its transpose are each other's derivatives."""
    boxes = save_for_backward(boxes)
    return lambda x: bind(ROI_ALIGN, x, boxes, **params)


def _describe_pool(features: ArraySpec, boxes: ArraySpec, *, bins: Shape, marks: bool = False) -> KernelCall | None:
    """Positions count within dense features."""
    copies = marks and not features.layout.dense
    x = ArraySpec(features.layout.compact(), 0) if copies else features
    dtype = (dtypes.int32 if x.layout.size < 1 << 31 else dtypes.int64) if marks else None
    if (found := _describe("roi_pool", x, boxes, bins=bins, position_dtype=dtype)) is None:
        return None
    pooled = _pooled_layout(x.layout, boxes.layout, bins)
    results = pooled, pooled.compact(dtype) if marks else None
    return found._replace(results=results, layouts={"features": x.layout} if copies else {})


def _pool(x: Array, boxes: Array, *, bins: Shape, scale: float) -> Array:
    pooled = _pooled_layout(x._layout, boxes._layout, bins)
    if not (pooled.size and x.size):
        return new_full(pooled, 0, "roi_pool", context_of(x))
    x = x if x._layout.dense else clone(x)
    with no_grad():
        offsets, covered = composite.winners(x, boxes, bins, scale)
    found = offsets < x.size
    values = take_slices(view(x, (x.size,), (1,)), where(found, offsets, 0), 0)
    return copy_to_layout(where(found, values, cast(where(covered, -math.inf, 0), x.dtype)), pooled)


def _pool_vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, boxes: Array, **_: Any) -> Pullback:
    whole, offsets = x._layout.compact(), save_for_backward(results[1])

    def pullback(g: Array) -> list[Array]:
        total = constant(0, (whole.size,), dtypes.compute_dtype(g.dtype), g)
        picks = IndexSpec(total, view(total, g.shape, (0,) * 4), offsets, whole.size, 1, None)
        accumulate(scalar_ops.add, picks, g, drop=True)
        return [view(total, whole.shape, whole.strides)]

    return pullback


ROI_ALIGN = Op(
    "roi_align", cuda.ALIGN, functools.partial(_describe, "roi_align"), inputs=("features", "boxes"),
    results=("pooled",), scalars=("scale",), composite=_align, vjp=Vjp(_align_vjp, any_order=True),
)  # fmt: skip
ROI_ALIGN_BACKWARD = Op(
    "roi_align_backward", cuda.ALIGN_BACKWARD, _describe_backward, inputs=("pooled", "boxes"), results=("features",),
    scalars=("scale",), composite=_align_backward, vjp=Vjp(_backward_vjp, any_order=True),
)  # fmt: skip
ROI_POOL = Op(
    "roi_pool", cuda.POOL, _describe_pool, inputs=("features", "boxes"), results=("pooled", "positions"),
    scalars=("scale",), composite=_pool, vjp=Vjp(_pool_vjp, {"marks": True}),
)  # fmt: skip
