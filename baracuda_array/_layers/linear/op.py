"""`x @ w.T + bias`, with the bias in the epilogue of a matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._array.array import Array, permute
from ..._array.record import reshape_to
from ..._array.reduce import reduce
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes, reduce_ops
from ..._core.layout import layout_of, reshaped_strides
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.matmul import cuda
from ..._primitives.matmul.descriptor import MatmulDescriptor
from ..._primitives.matmul.op import matmul
from ..._runtime import pending


def _describe(a: ArraySpec, b: ArraySpec, bias: ArraySpec | None) -> KernelCall | None:
    """The kernel needs the leading axes of `a` to be one run of rows."""
    x, w = a.layout, b.layout
    if bias is None or x.dtype not in dtypes.FLOATS or len(w.shape) != 2 or bias.layout.shape != w.shape[:1]:
        return None
    n, k = w.shape
    if (
        not (x.size and n and bias.layout.dense)
        or bias.alignment
        or not (strides := reshaped_strides(x, (x.size // k, k)))
    ):
        return None
    alignments = a.alignment, b.alignment
    problem = MatmulDescriptor(x.dtype, (), x.size // k, n, k, strides, w.strides[::-1], alignments, bias=True)
    return KernelCall(problem, (layout_of(x.backend, x.dtype, (*x.shape[:-1], n)),))


def _composite(x: Array, w: Array, bias: Array | None) -> Array:
    product = matmul(x, permute(w, (1, 0)) if w.ndim == 2 else w)
    return product if bias is None else product + bias


def _as_matrix(x: Array) -> Array:
    return x if x.ndim == 2 else reshape_to(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _weight_gradient(x: Array, g: Array, transposed: bool) -> Array:
    """It lies as the weight does, which saves a copy."""
    return matmul(x.T, g).T if transposed else matmul(g.T, x)


def _bias_gradient(g: Array) -> Array:
    """Launched at once: the kernel that stores a pending `g` then sums it too, and no recipe keeps `g` alive."""
    total = reduce(reduce_ops.sum, g, 0, False, dtypes.compute_dtype(g.dtype), g.dtype, "linear")
    pending.evaluate([g._storage.value, total._storage.value])
    return total


def _vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, w: Array, bias: Array | None) -> Pullback:
    transposed = w._layout.strides[0] == 1
    x, w = save_for_backward((x if wanted[1] else None, w if wanted[0] else None))

    def pullback(g: Array) -> list[Array | None]:
        rows = _as_matrix(g)
        for_bias = _bias_gradient(rows) if wanted[2] else None
        return [
            reshape_to(matmul(rows, w), (*g.shape[:-1], w.shape[1])) if wanted[0] else None,
            _weight_gradient(_as_matrix(x), rows, transposed) if wanted[1] else None,
            for_bias,
        ]

    return pullback


def _is_unusual(x: Array, w: Array, bias: Array | None) -> bool:
    return w.ndim == 1 or (bias is not None and bias.shape != w.shape[:1])


LINEAR = Op(
    "linear", cuda.ALGORITHMS, _describe, inputs=("a", "b", "bias"), results=("c",), composite=_composite,
    composite_shares_algorithms=True, vjp=Vjp(_vjp, after_composite=True, any_order=True, unless=_is_unusual),
)  # fmt: skip
