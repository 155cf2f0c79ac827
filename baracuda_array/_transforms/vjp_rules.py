"""The derivatives of the primitives that make a new value.

A rule runs when its op is recorded, saves what it will need, and returns for each operand a function from the result's
cotangent to that operand's: None if there is no derivative, or ZERO if it is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from .._array.array import Array, broadcast_view, permute
from .._array.record import cast, constant, context_of, iota, reshape_to, to_compute_dtype
from .._array.slicing import cut
from .._array.ufuncs import mul_no_nan
from .._array.vjp import Call, Transpose
from .._core import dtypes, reduce_ops
from .._core.layout import Layout, Shape
from .._core.spec import Kind
from .._numpy.indexing import put_along_axis
from .._primitives.conv import op as conv
from .._primitives.fft import op as fourier
from .._primitives.gather_scatter import compaction, gather
from .._primitives.matmul import op as matmul
from .._primitives.scan import op as scan
from .._primitives.sort import op as sort
from .._standard.creation import zeros_like
from .._standard.elementwise import conjugate_if_complex, maximum, real
from .._standard.manipulation import concat, flip
from .._standard.searching import where
from .._standard.statistical import cumulative_prod, cumulative_sum, mean, others_product, sum
from .scalar_rules import map_vjp


def _join(call: Call, number: int) -> Transpose:
    key = tuple(slice(*bounds) for bounds in call.spec.params[number])
    return lambda g: g[*key, ...]


def _reduce(call: Call, number: int) -> Transpose | None:
    op, axes, shape, wide = call.spec.op, call.spec.params, call.view(0).shape, call.spec.dtypes[0]
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    if op is reduce_ops.sum:
        return lambda g: broadcast_view(reshape_to(g, kept), shape)
    if op not in (reduce_ops.max, reduce_ops.min, reduce_ops.prod, reduce_ops.deviations):
        return None
    operand = call.operand(0)
    extreme = call.output() if op in (reduce_ops.max, reduce_ops.min) else None

    def transpose(g: Array) -> Array:
        x, g = cast(operand, wide), cast(reshape_to(g, kept), wide)
        if extreme is not None:
            chosen = (x == cast(reshape_to(extreme, kept), wide)) | (x != x)
            return where(chosen, g / sum(chosen, axes, wide, keepdims=True), 0)
        if op is reduce_ops.prod:
            return mul_no_nan(g, others_product(x, axes))
        return mul_no_nan(2 * g, x - mean(x, axes, keepdims=True))

    return transpose


def _scan(call: Call, number: int) -> Transpose | None:
    op, axis, initial, _ = call.spec.params
    if op is reduce_ops.sum:
        return lambda g: flip(cumulative_sum(flip(cut(g, axis, initial, None), axis), axis=axis), axis)
    if op is not reduce_ops.prod:
        return None
    operand = call.operand(0)

    def transpose(g: Array) -> Array:
        # With t[i] = g[i] + x[i + 1] * t[i + 1], the answer is t times the product before i. The recurrence is solved
        # by doubling its reach, which does not divide, so zeros need no care.
        total = to_compute_dtype(cut(g, axis, initial, None))
        x, n = cast(operand, total.dtype), total.shape[axis]

        def ahead(y: Array, step: int) -> Array:
            return concat([cut(y, axis, step, None), zeros_like(cut(y, axis, step))], axis=axis)

        factor = ahead(x, 1)
        for step in (1 << k for k in range((n - 1).bit_length())):
            total, factor = total + mul_no_nan(ahead(total, step), factor), mul_no_nan(ahead(factor, step), factor)
        return mul_no_nan(total, cut(cumulative_prod(x, axis=axis, include_initial=True), axis, -1))

    return transpose


def _summed_product(left: Array, right: Array, target: Layout) -> Array:
    """`left @ right` for an operand's layout. The axes along which that is broadcast join the inner one."""
    if target.strides[-2] == 1:
        (*batch, rows, columns), (*steps, down, across) = target.shape, target.strides
        flipped = target.as_strided((*batch, columns, rows), (*steps, across, down))
        return _product_over(right.mT, left.mT, flipped).mT
    return _product_over(left, right, target)


def _product_over(left: Array, right: Array, target: Layout) -> Array:
    rank = len(target.shape) - 2
    summed = [axis for axis in range(rank) if target.shape[axis] > 1 and not target.strides[axis]]
    if not summed:
        return left @ right
    rest = [axis for axis in range(rank) if axis not in summed]
    batch: Shape = tuple(1 if axis in summed else target.shape[axis] for axis in range(rank))
    inner = left.shape[-1] * math.prod(target.shape[axis] for axis in summed)
    left = reshape_to(permute(left, (*rest, rank, *summed, rank + 1)), (*batch, left.shape[-2], inner))
    return left @ reshape_to(permute(right, (*rest, *summed, rank, rank + 1)), (*batch, inner, right.shape[-1]))


def _matmul(call: Call, number: int) -> Transpose:
    target, other = call.view(number), call.operand(1 - number)
    shape = (*call.view(0).shape[:-1], call.view(1).shape[-1])
    if number:
        return lambda g: _summed_product(other.mT, reshape_to(g, shape), target)
    return lambda g: _summed_product(reshape_to(g, shape), other.mT, target)


def _convolution(call: Call, number: int) -> Transpose:
    if number == 2:
        axes = (0, *range(2, len(call.spec.layout.shape)))
        return lambda g: sum(g, axes)
    other, (spec, cotangent_first) = call.operand(1 - number), conv.adjoint(call.spec, number)
    return lambda g: conv.convolved(spec, g, other) if cotangent_first else conv.convolved(spec, other, g)


def _sort(call: Call, number: int) -> Transpose:
    rows, (descending, _) = call.operand(0), call.spec.params

    def transpose(g: Array) -> Array:
        result = zeros_like(g)
        put_along_axis(result, sort.sort_along(rows, g.ndim - 1, descending=descending, positions=True), g, -1)
        return result

    return transpose


def _compact(call: Call, number: int) -> Transpose:
    mask, shape = call.operand(0), call.view(2).shape

    def transpose(g: Array) -> Array:
        return reshape_to(where(mask, gather.take_slices(g, maximum(cumulative_sum(mask) - 1, 0), 0), 0), shape)

    return transpose


def _fft(call: Call, number: int) -> Transpose:
    (lengths, inverse), source, result = call.spec.params, call.view(0), call.spec.layout.dtype
    axes, n = tuple(range(len(source.shape)))[-len(lengths) :], lengths[-1]

    def transpose(g: Array) -> Array:
        if dtypes.kind(result) != "c":
            # Every frequency but the two ends stood for its mirror image as well.
            spectrum = conjugate_if_complex(fourier.transform(g, axes, source.dtype, inverse=False))
            frequency = iota(n // 2 + 1, source.backend, context_of(g))
            return where((frequency == 0) | (2 * frequency == n), spectrum, 2 * spectrum)
        if dtypes.kind(source.dtype) == "c":
            return fourier.transform(g, axes, result, inverse=inverse)
        whole = concat([g, constant(0, (*g.shape[:-1], n - g.shape[-1]), result, g)], axis=-1)
        return real(fourier.transform(whole, axes, result, inverse=inverse))

    return transpose


_Rule: TypeAlias = Callable[[Call, int], Transpose | None]
_BY_KIND: dict[Kind, _Rule] = {Kind.MAP: map_vjp, Kind.JOIN: _join, Kind.REDUCE: _reduce}
_BY_OP: dict[Any, _Rule] = {
    scan.SCAN: _scan,
    scan.FUSING_SCAN: _scan,
    matmul.MATMUL: _matmul,
    conv.CONVOLUTION: _convolution,
    sort.SORT: _sort,
    compaction.COMPACT: _compact,
    fourier.FFT: _fft,
}


def vjp_rule(call: Call, number: int) -> Transpose | None:
    """The rule's function for one operand."""
    rule = _BY_KIND.get(call.spec.kind) or _BY_OP.get(call.spec.op)
    return rule and rule(call, number)
