"""A convolution and its two gradients. They are three roles of one descriptor, and each other's derivatives."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..._array.array import Array, broadcast_view, permute
from ..._array.batching import is_shared
from ..._array.bind import bind
from ..._array.record import context_of, new_full, reshape_to
from ..._array.reduce import reduce
from ..._array.slicing import along
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes, reduce_ops
from ..._core.layout import Layout, image_layout, is_channels_last, with_length
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.operands import Tensor
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import ORDERS, ConvDescriptor, Role

#: The inputs of each role. The data comes before the weight, so that the result belongs to its stream.
_INPUTS: dict[Role, tuple[str, str]] = {
    "forward": ("x", "w"),
    "input_gradient": ("y", "w"),
    "weight_gradient": ("x", "y"),
}


class ConvParams(NamedTuple):
    """How a weight moves over an input; see ConvDescriptor."""

    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]
    groups: int


def _describe(
    role: Role, a: ArraySpec, b: ArraySpec, bias: ArraySpec | None, *, params: ConvParams, result: Layout,
    activation: str | None = None,
) -> KernelCall | None:  # fmt: skip
    if not (a.layout.size and b.layout.size):
        return None
    specs = zip((*_INPUTS[role], ORDERS[role][2]), (a, b, ArraySpec(result, 0)), strict=True)
    tensors = {name: Tensor(layout.shape, layout.strides, remainder) for name, (layout, remainder) in specs}
    x, w, y = (tensors[name] for name in "xwy")
    problem = ConvDescriptor(role, result.dtype, x, w, y, *params, bias is not None, activation)
    return KernelCall(problem, (result,), {"bias": bias.layout.compact()} if bias else {})


def _vjp(
    role: Role, wanted: Sequence[bool], results: Sequence[Array], a: Array, b: Array, bias: Array | None, *,
    params: ConvParams, result: Layout,
) -> Pullback:  # fmt: skip
    names, layouts = _INPUTS[role], (a._layout.compact(), b._layout.compact())
    saved = save_for_backward((a if wanted[1] else None, b if wanted[0] else None))

    def pullback(g: Array) -> list[Array | None]:
        known = {names[0]: saved[0], names[1]: saved[1], ORDERS[role][2]: g}
        cotangents: list[Array | None] = [None, None, None]
        for number, name in enumerate(names):
            if wanted[number]:
                other = _ROLE_OF_RESULT[name]
                first, second = _INPUTS[other]
                cotangents[number] = convolve(other, known[first], known[second], None, params, layouts[number])
        if wanted[2]:
            axes = (0, *range(2, g.ndim))
            cotangents[2] = reduce(reduce_ops.sum, g, axes, False, dtypes.compute_dtype(g.dtype), g.dtype, "conv")
        return cotangents

    return pullback


def _jvp(
    role: Role, tangents: Sequence[Array | None], a: Array, b: Array, bias: Array | None, *, params: ConvParams,
    result: Layout,
) -> list[Array]:  # fmt: skip
    pairs = [(x, y) for x, y in ((tangents[0], b), (a, tangents[1])) if x is not None and y is not None]
    terms = [convolve(role, x, y, None, params, result) for x, y in pairs]
    if tangents[2] is not None:
        terms.append(broadcast_view(along(tangents[2], 1, len(result.shape)), result.shape))
    return [functools.reduce(operator.add, terms)]


def _vmap(
    role: Role, a: Array, b: Array, bias: Array | None, *, params: ConvParams, result: Layout
) -> list[Array]:  # fmt: skip
    """Examples that share the weight are more samples. Otherwise each is a set of groups."""
    size, shares = len(a), role != "weight_gradient" and is_shared(b) and (bias is None or is_shared(bias))
    names = (*_INPUTS[role], ORDERS[role][2])
    # The axis of each array that the examples are merged into.
    axes = [0 if shares or name == "w" else 1 for name in names]

    def swapped(x: Array, axis: int) -> Array:
        return permute(x, (1, 0, *range(2, x.ndim))) if axis else x

    def merged(x: Array, axis: int) -> Array:
        return reshape_to(swapped(x, axis), with_length(x.shape[1:], axis, size * x.shape[1 + axis]))

    if shares:
        operands = merged(a, 0), b[0], None if bias is None else bias[0]
    else:
        operands = merged(a, axes[0]), merged(b, axes[1]), None if bias is None else merged(bias, 0)
        params = params._replace(groups=size * params.groups)
    axis, shape = axes[2], result.shape
    whole = image_layout(result, with_length(shape, axis, size * shape[axis]), is_channels_last(result))
    (y,) = bind(OPS[role], *operands, params=params, result=whole)
    return [swapped(reshape_to(y, (*shape[:axis], size, *shape[axis:])), axis)]


_ROLE_OF_RESULT = {order[2]: role for role, order in ORDERS.items()}
#: With the parameter `activation` they have no derivative; see nn/_convolution.py.
OPS = {
    role: Op(
        "conv",
        (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)),
        functools.partial(_describe, role),
        inputs=(*_INPUTS[role], "bias"),
        results=(order[2],),
        vjp=Vjp(functools.partial(_vjp, role)),
        jvp=functools.partial(_jvp, role),
        vmap=functools.partial(_vmap, role),
    )
    for role, order in ORDERS.items()
}


def convolve(role: Role, a: Array, b: Array, bias: Array | None, params: ConvParams, result: Layout) -> Array:
    """The result of a role in a dense layout, from (x, w), (y, w) or (x, y)."""
    if a._layout.size and b._layout.size:
        return bind(OPS[role], a, b, bias, params=params, result=result)[0]
    zeros = new_full(result, 0, "conv", context_of(a))
    return zeros if bias is None else zeros + along(bias, 1, zeros.ndim)
