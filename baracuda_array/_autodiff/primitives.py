"""The derivatives of the primitives that make a new value.

A rule runs when its op is recorded, saves what it will need, and returns for each operand a function from the result's
cotangent to that operand's: None if there is no derivative, or ZERO if it is zero.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import dtypes, reduce_ops, scalar_ops
from .._core.layout import Layout, Shape, layout_of
from .._core.scalar_ops import ZERO, Partial
from .._core.value import Kind, Spec, Value
from .._extras.placing import put_along_axis
from .._ops import compaction, conv, fourier, indexed, matmul, scan, sort
from .._ops.apply import apply
from .._ops.array import Array, permuted, stretched
from .._ops.record import constant, converted, filled, home_of, iota, reshaped, widened
from .._ops.slicing import cut
from .._ops.tape import frozen
from .._standard.creation import zeros_like
from .._standard.elementwise import conjugated, maximum, real
from .._standard.manipulation import concat, flip
from .._standard.searching import where
from .._standard.statistical import cumulative_prod, cumulative_sum, mean, others_product, sum

Transpose: TypeAlias = Callable[[Array], Array]


class Call(NamedTuple):
    """A primitive as it is recorded."""

    spec: Spec
    operands: Sequence[Any]
    result: Value

    def operand(self, number: int) -> Array:
        """Save an operand that is an array."""
        layout = self.spec.inputs[number]
        assert layout is not None
        return frozen(self.operands[number][0], layout, self.operands[number][1])

    def output(self) -> Array:
        """Save the result."""
        return frozen(self.result, self.spec.layout)

    def view(self, number: int) -> Layout:
        """The layout of an operand that is an array."""
        layout = self.spec.inputs[number]
        assert layout is not None
        return layout


def chained(g: Array, partial: Any) -> Array:
    """`g * partial`, and zero wherever either is."""
    return apply(scalar_ops.chain, g, partial)


@functools.cache
def _parameters(partial: Partial) -> tuple[str, ...]:
    """The names by which a partial asks for what it needs: operands, the result `y`, the cotangent `g` or `xp`."""
    code = partial.__code__
    return code.co_varnames[: code.co_argcount]


def _map(call: Call, number: int) -> Transpose | None:
    spec, derivative = call.spec, call.spec.op.derivative
    partial = derivative[number] if derivative else None
    if partial is None or partial is ZERO:
        return partial
    names = _parameters(partial)
    kept: dict[str, tuple[Any, dtypes.DType]] = {}
    for position, (name, layout, dtype) in enumerate(zip(scalar_ops.OPERAND_NAMES, spec.inputs, spec.dtypes)):  # noqa: B905
        if name in names:
            scalar = call.operands[position][0]
            kept[name] = (call.operand(position) if layout else np.frombuffer(scalar, dtype)[0].item()), dtype
    if "y" in names:
        kept["y"] = call.output(), spec.layout.dtype
    passes_on = names == ("g",)

    def transpose(g: Array) -> Array:
        g = g if passes_on else widened(g)
        # The namespace is built on this module, so it cannot be imported here.
        given: dict[str, Any] = {"xp": sys.modules[__name__.partition(".")[0]], "g": g}
        for name, (item, dtype) in kept.items():
            if not isinstance(item, Array):
                item = filled(layout_of(g._layout.backend, dtype, ()), item, "vjp", home_of(g))
            given[name] = widened(converted(item, dtype))
        result = partial(*[given[name] for name in names])
        return result if "g" in names else chained(g, result)

    return transpose


def _join(call: Call, number: int) -> Transpose:
    key = tuple(slice(*bounds) for bounds in call.spec.params[number])
    return lambda g: g[*key, ...]


def _reduce(call: Call, number: int) -> Transpose | None:
    op, axes, shape, wide = call.spec.op, call.spec.params, call.view(0).shape, call.spec.dtypes[0]
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
    if op is reduce_ops.sum:
        return lambda g: stretched(reshaped(g, kept), shape)
    if op not in (reduce_ops.max, reduce_ops.min, reduce_ops.prod, reduce_ops.deviations):
        return None
    operand = call.operand(0)
    extreme = call.output() if op in (reduce_ops.max, reduce_ops.min) else None

    def transpose(g: Array) -> Array:
        x, g = converted(operand, wide), converted(reshaped(g, kept), wide)
        if extreme is not None:
            chosen = (x == converted(reshaped(extreme, kept), wide)) | (x != x)
            return where(chosen, g / sum(chosen, axes, wide, keepdims=True), 0)
        if op is reduce_ops.prod:
            return chained(g, others_product(x, axes))
        return chained(2 * g, x - mean(x, axes, keepdims=True))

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
        total = widened(cut(g, axis, initial, None))
        x, n = converted(operand, total.dtype), total.shape[axis]

        def ahead(y: Array, step: int) -> Array:
            return concat([cut(y, axis, step, None), zeros_like(cut(y, axis, step))], axis=axis)

        factor = ahead(x, 1)
        for step in (1 << k for k in range((n - 1).bit_length())):
            total, factor = total + chained(ahead(total, step), factor), chained(ahead(factor, step), factor)
        return chained(total, cut(cumulative_prod(x, axis=axis, include_initial=True), axis, -1))

    return transpose


def _summed_product(left: Array, right: Array, target: Layout) -> Array:
    """`left @ right` for an operand's layout. The axes along which that is broadcast join the inner one."""
    if target.strides[-2] == 1:
        (*batch, rows, columns), (*steps, down, across) = target.shape, target.strides
        flipped = target.viewed((*batch, columns, rows), (*steps, across, down))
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
    left = reshaped(permuted(left, (*rest, rank, *summed, rank + 1)), (*batch, left.shape[-2], inner))
    return left @ reshaped(permuted(right, (*rest, *summed, rank, rank + 1)), (*batch, inner, right.shape[-1]))


def _matmul(call: Call, number: int) -> Transpose:
    target, other = call.view(number), call.operand(1 - number)
    shape = (*call.view(0).shape[:-1], call.view(1).shape[-1])
    if number:
        return lambda g: _summed_product(other.mT, reshaped(g, shape), target)
    return lambda g: _summed_product(reshaped(g, shape), other.mT, target)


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
        return reshaped(where(mask, indexed.take_within(g, maximum(cumulative_sum(mask) - 1, 0), 0), 0), shape)

    return transpose


def _fft(call: Call, number: int) -> Transpose:
    (lengths, inverse), source, result = call.spec.params, call.view(0), call.spec.layout.dtype
    axes, n = tuple(range(len(source.shape)))[-len(lengths) :], lengths[-1]

    def transpose(g: Array) -> Array:
        if dtypes.kind(result) != "c":
            # Every frequency but the two ends stood for its mirror image as well.
            spectrum = conjugated(fourier.transform(g, axes, source.dtype, inverse=False))
            frequency = iota(n // 2 + 1, source.backend, home_of(g))
            return where((frequency == 0) | (2 * frequency == n), spectrum, 2 * spectrum)
        if dtypes.kind(source.dtype) == "c":
            return fourier.transform(g, axes, result, inverse=inverse)
        whole = concat([g, constant(0, (*g.shape[:-1], n - g.shape[-1]), result, g)], axis=-1)
        return real(fourier.transform(whole, axes, result, inverse=inverse))

    return transpose


_Rule: TypeAlias = Callable[[Call, int], Transpose | None]
_BY_KIND: dict[Kind, _Rule] = {Kind.MAP: _map, Kind.JOIN: _join, Kind.REDUCE: _reduce}
_BY_OP: dict[Any, _Rule] = {
    scan.SCAN: _scan,
    scan.FUSING_SCAN: _scan,
    matmul.MATMUL: _matmul,
    conv.CONVOLUTION: _convolution,
    sort.SORT: _sort,
    compaction.COMPACT: _compact,
    fourier.FFT: _fft,
}


def transpose_of(call: Call, number: int) -> Transpose | None:
    """The rule's function for one operand."""
    rule = _BY_KIND.get(call.spec.kind) or _BY_OP.get(call.spec.op)
    return rule and rule(call, number)
