"""A convolution and its two gradients. They are three roles of one descriptor, and each other's derivatives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import context_of, new_full
from ..._array.reduce import reduce
from ..._array.slicing import along
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes, reduce_ops
from ..._core.layout import Layout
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
    )
    for role, order in ORDERS.items()
}


def convolve(role: Role, a: Array, b: Array, bias: Array | None, params: ConvParams, result: Layout) -> Array:
    """The result of a role in a dense layout, from (x, w), (y, w) or (x, y)."""
    if a._layout.size and b._layout.size:
        return bind(OPS[role], a, b, bias, params=params, result=result)[0]
    zeros = new_full(result, 0, "conv", context_of(a))
    return zeros if bias is None else zeros + along(bias, 1, zeros.ndim)
