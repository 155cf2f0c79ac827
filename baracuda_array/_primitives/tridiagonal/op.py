"""Tridiagonal systems that are not empty. lax/_solvers.py has their derivative."""

import math
from collections.abc import Sequence

from ..._array.array import Array
from ..._array.bind import bind
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import TridiagonalDescriptor

_DIAGONALS = ("below", "diagonal", "above")


def _describe(below: ArraySpec, diagonal: ArraySpec, above: ArraySpec, b: ArraySpec) -> KernelCall:
    backend, dtype, shape = b.layout.backend, b.layout.dtype, b.layout.shape
    dense, problem = layout_of(backend, dtype, shape), TridiagonalDescriptor(dtype, math.prod(shape[:-2]), *shape[-2:])
    return KernelCall(
        problem, (dense,), dict.fromkeys(_DIAGONALS, layout_of(backend, dtype, shape[:-1])) | {"b": dense}
    )


def _vmap(*stacks: Array) -> Sequence[Array]:
    return bind(TRIDIAGONAL, *stacks)


TRIDIAGONAL = Op(
    "tridiagonal_solve", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe,
    inputs=(*_DIAGONALS, "b"), results=("x",), vmap=_vmap,
)  # fmt: skip
