"""Recording Fourier transforms."""

from __future__ import annotations

import math

from ..._array.array import Array, alignment, permute
from ..._array.record import clone, record
from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, dense_strides, layout_of
from ..._core.spec import Kind, Primitive, Spec, make_spec
from .descriptor import MAX_RANK, FftDescriptor


def _fft(spec: Spec, alignments: tuple[int, ...]) -> FftDescriptor:
    lengths, inverse = spec.params
    batch = math.prod(spec.layout.shape[: -len(lengths)])
    return FftDescriptor(spec.dtypes[0], spec.layout.dtype, batch, lengths, inverse)


FFT = Primitive("fft", _fft)


def transform(x: Array, axes: Shape, result: DType, *, inverse: bool, length: int | None = None) -> Array:
    """The unscaled transform over distinct `axes`. A transform to real numbers takes one axis, and its `length`."""
    if len(axes) > MAX_RANK:
        inner = transform(x, axes[-MAX_RANK:], result, inverse=inverse)
        return transform(inner, axes[:-MAX_RANK], result, inverse=inverse)
    order = (*[axis for axis in range(x.ndim) if axis not in axes], *axes)
    trailing = order == tuple(range(x.ndim))
    moved = x if trailing else permute(x, order)
    to_real = dtypes.kind(result) != "c"
    if to_real or alignment(moved) or moved._layout.strides != dense_strides(moved.shape):
        moved = clone(moved, row_major=True)
    *outer, last = moved.shape
    signal = last if length is None else length
    shape = (*outer, signal // 2 + 1 if dtypes.kind(x.dtype) != "c" else signal)
    params = ((*outer[x.ndim - len(axes) :], signal), inverse)
    spec = make_spec(Kind.CALL, FFT, layout_of(x._layout.backend, result, shape), (moved._layout,), (x.dtype,), params)
    transformed = record(spec, [moved])
    return transformed if trailing else permute(transformed, tuple(map(order.index, range(x.ndim))))
