"""Triangular systems that are not empty and have the same leading axes. _numpy/triangular.py is the way in."""

import math
from collections.abc import Sequence

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import arange_like
from ..._array.ufuncs import apply
from ..._core import scalar_ops
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..linalg.op import factorize
from ..linalg.small.op import describe_stacks
from . import cuda
from .descriptor import MOST_ORDER, SubstitutionDescriptor


def _composite(a: Array, b: Array, *, lower: bool, unit: bool) -> Array:
    if unit:
        rows = arange_like(a.shape[-1], a)
        a = apply(scalar_ops.where, rows[:, None] == rows, 1, a)
    return factorize("lower" if lower else "upper", [a, b], a.dtype, b.shape[-1])[1]


def _describe(a: ArraySpec, b: ArraySpec, *, lower: bool, unit: bool) -> KernelCall:
    backend, dtype, batch = b.layout.backend, b.layout.dtype, b.layout.shape[:-2]
    strides, copied = describe_stacks((a, b))
    n, sides = b.layout.shape[-2:]
    problem = SubstitutionDescriptor(dtype, math.prod(batch), n, sides, strides[0], strides[1], lower, unit)
    return KernelCall(problem, (layout_of(backend, dtype, b.layout.shape),), copied)


def _vmap(a: Array, b: Array, **params: bool) -> Sequence[Array] | None:
    """The composite uses a matrix that the examples share only once."""
    return bind(SUBSTITUTION, a, b, **params) if a._layout.strides[0] and a.shape[-1] <= MOST_ORDER else None


SUBSTITUTION = Op(
    "triangular_solve", cuda.ALGORITHMS, _describe, inputs=("a", "b"), results=("x",), composite=_composite, vmap=_vmap
)
