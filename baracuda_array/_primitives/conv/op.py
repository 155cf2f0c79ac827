"""Recording convolutions."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ..._array.array import Array
from ..._array.record import context_of, defer, new_full
from ..._core.layout import Layout
from ..._core.spec import Kind, Primitive, Spec, make_spec
from ..._planning.tensor import Tensor
from .descriptor import ORDERS, ConvDescriptor, Role

#: The algorithms that a GPU has, by the names that `plans.prefer` takes.
ALGORITHMS = ("cudnn", "implicit_gemm", "im2col", "direct_conv")


class ConvParams(NamedTuple):
    """How a weight moves over an input; see Convolution."""

    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]
    groups: int


def _convolution(spec: Spec, alignments: tuple[int, ...]) -> ConvDescriptor:
    role, sliding, activation = spec.params
    views = zip(ORDERS[role], (*spec.inputs[:2], spec.layout), (*alignments[:2], 0), strict=True)
    tensors = {name: Tensor(view.shape, view.strides, remainder) for name, view, remainder in views if view}
    x, w, y = (tensors[name] for name in "xwy")
    return ConvDescriptor(role, spec.layout.dtype, x, w, y, *sliding, len(spec.inputs) > 2, activation)  # type: ignore[call-arg]


CONVOLUTION = Primitive("conv", _convolution)


def specified(
    role: Role, sliding: ConvParams, operands: tuple[Layout, ...], result: Layout, activation: str | None = None
) -> Spec:
    """The Spec for two operands in the order of the role, and any bias. One with an activation has no derivative."""
    dtypes = (result.dtype,) * len(operands)
    return make_spec(Kind.CALL, CONVOLUTION, result, operands, dtypes, (role, sliding, activation))


def convolved(spec: Spec, a: Array, b: Array, bias: Array | None = None) -> Array:
    """The result of a Spec. Any `bias` is contiguous and aligned, and needs operands that are not empty."""
    if not (a._layout.size and b._layout.size and spec.layout.size):
        return new_full(spec.layout, 0, "conv", context_of(a))
    first, second = (a._storage.value, a._offset), (b._storage.value, b._offset)
    operands = (first, second) if bias is None else (first, second, (bias._storage.value, bias._offset))
    # A layer's weight may come first, and the result belongs on the stream of its data.
    return defer(spec, operands, (second if spec.params[0] == "input_gradient" else first)[0].context)


@functools.lru_cache(maxsize=1024)
def adjoint(spec: Spec, number: int) -> tuple[Spec, bool]:
    """The Spec of the cotangent of one of the two operands, which is laid out like that operand, and whether the
    result's cotangent comes before the other operand in it."""
    role, sliding, _ = spec.params
    names = ORDERS[role]
    views = {name: view for name, view in zip(names, (*spec.inputs[:2], spec.layout), strict=True) if view}
    other, (a, b, wanted) = next(item for item in ORDERS.items() if item[1][2] == names[number])
    return specified(other, sliding, (views[a], views[b]), views[wanted].compact()), a == names[2]
