"""Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._array.array import Array, alignment, permute, unpermute
from ..._array.bind import bind
from ..._array.record import arange_like, clone, constant
from ..._array.tape import Pullback
from ..._array.ufuncs import apply
from ..._core import dtypes, scalar_ops
from ..._core.dtypes import DType
from ..._core.layout import Layout, Shape, dense_strides, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import MAX_RANK, MOST_ELEMENTS, FftDescriptor

#: For each dtype, the longest columns that cuFFT reads where they lie at a good speed.
LONGEST_INTERLEAVED = {dtypes.float32: 1024, dtypes.complex64: 4096, dtypes.complex128: 2048}
#: Complex columns of up to this length are also written as columns.
LONGEST_KEPT = 256


def _describe(source: ArraySpec, *, lengths: Shape, dtype: DType, inverse: bool) -> KernelCall:
    x = source.layout
    batch = x.shape[: -len(lengths)]
    problem = FftDescriptor(x.dtype, dtype, math.prod(batch), lengths, inverse)
    if x.size and x.strides != dense_strides(x.shape):
        if x.dtype is dtype and lengths[0] <= LONGEST_KEPT:
            return KernelCall(problem._replace(interleaved=(True, True)), (x,))
        problem = problem._replace(interleaved=(True, False))
    return KernelCall(problem, (layout_of(x.backend, dtype, (*batch, *problem.shape(dtype)[1:])),))


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, *, lengths: Shape, dtype: DType, inverse: bool
) -> Pullback:
    source, axes, n = x.dtype, tuple(range(x.ndim))[-len(lengths) :], lengths[-1]

    def pullback(g: Array) -> list[Array]:
        xp = g.__array_namespace__()
        if dtypes.kind(dtype) != "c":
            # Every frequency but the two ends stood for its mirror image as well.
            spectrum = xp.conj(transform(g, axes, source, inverse=False))
            frequency = arange_like(n // 2 + 1, g)
            return [xp.where((frequency == 0) | (2 * frequency == n), spectrum, 2 * spectrum)]
        if dtypes.kind(source) != "c":
            g = xp.concat([g, constant(0, (*g.shape[:-1], n - g.shape[-1]), dtype, g)], axis=-1)
        return [transform(g, axes, dtype, inverse=inverse)]

    return pullback


def _over_last_axes(x: Array, *, lengths: Shape, dtype: DType, inverse: bool) -> list[Array]:
    return [transform(x, tuple(range(x.ndim))[-len(lengths) :], dtype, inverse=inverse, length=lengths[-1])]


#: Over the last axes of an aligned source that is row-major or `_is_interleaved`.
FFT = Op(
    "fft", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe, ("source",), vjp=Vjp(_vjp),
    jvp=lambda tangents, x, **params: _over_last_axes(tangents[0], **params), vmap=_over_last_axes,
)  # fmt: skip


def transform(
    x: Array, axes: Shape, result: DType, *, inverse: bool, length: int | None = None, scale: float = 1
) -> Array:
    """`scale` times the transform over distinct `axes`. One to real numbers takes one axis, and its `length`."""
    if len(axes) > MAX_RANK:
        inner = transform(x, axes[-MAX_RANK:], result, inverse=inverse)
        return transform(inner, axes[:-MAX_RANK], result, inverse=inverse, scale=scale)
    order = (*[axis for axis in range(x.ndim) if axis not in axes], *axes)
    trailing = order == tuple(range(x.ndim))
    moved = x if trailing else permute(x, order)
    to_real = dtypes.kind(result) != "c"
    fits = moved._layout.strides == dense_strides(moved.shape)
    fits = fits or (scale == 1 and len(axes) == 1 and _is_interleaved(moved._layout))
    if to_real or alignment(moved) or not fits:
        moved, scale = clone(_scaled(moved, scale), row_major=True), 1  # In the copy, scaling takes no pass.
    lengths = (*moved.shape[-len(axes) : -1], moved.shape[-1] if length is None else length)
    (transformed,) = bind(FFT, moved, lengths=lengths, dtype=result, inverse=inverse)
    return _scaled(transformed if trailing else unpermute(transformed, order), scale)


def _is_interleaved(x: Layout) -> bool:
    """Whether the last axis comes first in memory, and cuFFT reads it there sooner than it could be copied."""
    order = (len(x.shape) - 1, *range(len(x.shape) - 1))
    short = x.shape[-1] <= LONGEST_INTERLEAVED.get(x.dtype, 0)
    return short and x.size <= MOST_ELEMENTS and x.strides == dense_strides(x.shape, order)


def _scaled(x: Array, scale: float) -> Array:
    return x if scale == 1 else apply(scalar_ops.scale, x, scale)
