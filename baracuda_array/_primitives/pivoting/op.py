"""Factorisations with pivots, and their permutations, for stacks that are not empty. They have no derivatives here."""

import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.bind import bind
from ..._core import dtypes
from ..._core.layout import dense_strides, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import LdlDescriptor, LuDescriptor, PermutationDescriptor


def _describe_lu(a: ArraySpec) -> KernelCall:
    dense, (*batch, m, n) = layout_of(a.layout.backend, a.layout.dtype, a.layout.shape), a.layout.shape
    return KernelCall(LuDescriptor(dense.dtype, math.prod(batch), m, n), (dense,), {"a": dense})


def _describe_ldl(a: ArraySpec, *, hermitian: bool) -> KernelCall:
    backend, dtype, shape = a.layout.backend, a.layout.dtype, a.layout.shape
    rank = len(shape) - 2
    factors = layout_of(backend, dtype, shape, dense_strides(shape, (*range(rank), rank + 1, rank)))
    results = factors, layout_of(backend, dtypes.int32, shape[:-1]), layout_of(backend, dtypes.int32, shape[:-2])
    problem = LdlDescriptor(dtype, math.prod(shape[:-2]), shape[-1], hermitian)
    return KernelCall(problem, results, {"a": layout_of(backend, dtype, shape)})


def _describe_permutation(pivots: ArraySpec, *, size: int) -> KernelCall:
    backend, (*batch, steps) = pivots.layout.backend, pivots.layout.shape
    dense, result = (layout_of(backend, dtypes.int32, (*batch, length)) for length in (steps, size))
    return KernelCall(PermutationDescriptor(math.prod(batch), steps, size), (result,), {"pivots": dense})


def _declare(name: str, algorithm: Algorithm, describe: Any, given: str, *results: str) -> Op:
    def vmap(stack: Array, **params: Any) -> Sequence[Array]:
        return bind(op, stack, **params)

    op = Op(name, (algorithm, Algorithm.on_cpu(cpu.plan)), describe, inputs=(given,), results=results, vmap=vmap)
    return op


LU = _declare("unpivoted_lu", cuda.LU, _describe_lu, "a", "factors")
LDL = _declare("ldl_factor", cuda.LDL, _describe_ldl, "a", "factors", "pivots", "status")
PERMUTATION = _declare("permutation", cuda.PERMUTATION, _describe_permutation, "pivots", "permutations")
