"""Moving blocks of `r * r` channels into squares of pixels if it `shuffles`, and otherwise back."""

import functools
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array, make_view
from ..._array.bind import bind
from ..._array.record import copy_to_layout
from ..._array.tape import Pullback
from ..._core.layout import Layout, image_layout
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from . import cuda
from .descriptor import InterleaveDescriptor


@functools.lru_cache(maxsize=1024)
def _views(given: Layout, r: int, shuffles: bool, channels_last: bool) -> tuple[Layout, Layout, Layout]:
    """The source and the result viewed as (..., C, H, r, W, r), and the result's own layout."""
    *batch, c, h, w = given.shape
    c, h, w = (c // (r * r), h, w) if shuffles else (c, h // r, w // r)
    shape = (*batch, c, h * r, w * r) if shuffles else (*batch, c * r * r, h, w)
    result = image_layout(given, shape, channels_last, len(batch))

    def split(layout: Layout, shuffled: bool) -> Layout:
        *outer, channel, row, column = layout.strides
        if shuffled:
            return layout.as_strided((*batch, c, h, r, w, r), (*outer, channel, row * r, row, column * r, column))
        return layout.as_strided((*batch, c, h, r, w, r), (*outer, channel * r * r, row, channel * r, column, channel))

    return split(given, not shuffles), split(result, shuffles), result


def _describe(x: ArraySpec, **params: Any) -> KernelCall | None:
    source, target, result = _views(x.layout, **params)
    problem = InterleaveDescriptor(source.dtype, source.shape, source.strides, target.strides, x.alignment)
    return KernelCall(problem, (result,), fuses_with="source") if result.size else None


def _composite(x: Array, **params: Any) -> Array:
    source, target, result = _views(x._layout, **params)
    return make_view(copy_to_layout(make_view(x._storage, source, x._offset), target)._storage, result)


def _vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, *, shuffles: bool, **params: Any) -> Pullback:
    return lambda g: bind(PIXEL_SHUFFLE, g, shuffles=not shuffles, **params)


PIXEL_SHUFFLE = Op(
    "pixel_shuffle", cuda.ALGORITHMS, _describe, ("source",), composite=_composite, vjp=Vjp(_vjp, any_order=True)
)
