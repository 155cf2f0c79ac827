"""Fully connected layers."""

from __future__ import annotations

import functools
import math
from typing import Any

from .._array.arguments import placement
from .._array.array import Array, ArrayLike, alignment, permute
from .._array.named import has_kernel, run_kernel
from .._array.record import cast, reshape_to, to_compute_dtype
from .._array.reduce import reduce
from .._array.tape import open_tapes, requires_grad, with_custom_vjp
from .._array.transfer import as_array
from .._core import dtypes, reduce_ops
from .._core.layout import Layout, broadcasts_to, layout_of, reshaped_strides
from .._layers.catalog import listed
from .._primitives.matmul.descriptor import MatmulDescriptor
from .._primitives.matmul.op import matmul
from .._runtime import pending
from .._standard.statistical import sum

__all__ = ["bilinear", "linear"]


def _operands(caller: str, *given: ArrayLike | None) -> list[Array]:
    """Those of the arguments that are not None, as arrays of one dtype on one device."""
    first = as_array(given[0], caller, placement(*given))
    arrays = [first, *[as_array(x, caller, first) for x in given[1:] if x is not None]]
    for x in arrays:
        if x._layout.dtype is not first._layout.dtype or x._layout.dtype is dtypes.bool_:
            names = ", ".join(x.dtype.name for x in arrays)
            raise TypeError(f"{caller}: the arrays must have one numeric dtype, got {names}; convert with astype")
    return arrays


@functools.lru_cache(maxsize=1024)
def _described(x: Layout, w: Layout, b: Layout, alignments: tuple[int, ...]) -> tuple[MatmulDescriptor, Layout] | None:
    """The product with the bias in its epilogue and its result, if the leading axes of `x` are one run of rows."""
    if x.dtype not in dtypes.FLOATS or len(w.shape) != 2 or b.shape != w.shape[:1]:
        return None
    if not (x.size and b.size and b.dense) or alignments[2]:
        return None
    n, k = w.shape
    strides = reshaped_strides(x, (x.size // k, k))
    if strides is None:
        return None
    problem = MatmulDescriptor(x.dtype, (), x.size // k, n, k, strides, w.strides[::-1], alignments[:2], bias=True)
    return problem, layout_of(x.backend, x.dtype, (*x.shape[:-1], n))


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else reshape_to(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _forward(x: Array, w: Array, b: Array | None = None) -> Array:
    if b is not None and not requires_grad(x, w, b):
        fused = _described(x._layout, w._layout, b._layout, (alignment(x), alignment(w), alignment(b)))
        if fused and has_kernel(fused[0], x, optional=True):
            return run_kernel(fused[0], [x, w, b], fused[1])
    product = matmul(x, permute(w, (1, 0)) if w.ndim == 2 else w)
    return product if b is None else product + b


def _weight_gradient(x: Array, g: Array, transposed: bool) -> Array:
    """It lies as the weight does, which saves a copy."""
    return matmul(x.T, g).T if transposed else matmul(g.T, x)


def _bias_gradient(g: Array) -> Array:
    """Launched at once: the kernel that stores a pending `g` then sums it too, and no recipe keeps `g` alive."""
    total = reduce(reduce_ops.sum, g, 0, False, dtypes.compute_dtype(g.dtype), g.dtype, "linear")
    pending.evaluate([g._storage.value, total._storage.value])
    return total


def _backward(transposed: bool, saved: tuple[Any, Any], wanted: tuple[bool, ...], g: Array) -> list[Array | None]:
    x, w = saved
    rows = _rows(g)
    for_bias = _bias_gradient(rows) if wanted[2] else None
    return [
        reshape_to(matmul(rows, w), (*g.shape[:-1], w.shape[1])) if wanted[0] else None,
        _weight_gradient(_rows(x), rows, transposed) if wanted[1] else None,
        for_bias,
    ]


@listed("numbers", "input, weight, bias", ("cublaslt", "tiled_matmul"))
def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`, for `input` of (..., features) and `weight` of (outputs, features) or (features,).

    All have one dtype. On a GPU a real `bias` of (outputs,) is added in the product's own kernel, before its one
    rounding, if the arrays are contiguous and the bias starts at a multiple of 16 bytes. Otherwise it is added after.

    >>> print(xp.nn.linear(xp.ones((1, 3)), xp.ones((2, 3)), xp.asarray([0.0, 0.5])))
    [[3.  3.5]]
    """
    if weight is None:
        raise TypeError("linear: weight must be an array, got None")
    x, w, *rest = _operands("linear", input, weight, bias)
    b = rest[0] if rest else None
    if not x.ndim or w.ndim not in (1, 2) or x.shape[-1] != w.shape[-1]:
        raise ValueError(
            f"linear: input must be (..., features) and weight (outputs, features), got {x.shape} and {w.shape}"
        )
    if b is not None and b.shape != w.shape[:-1] and not broadcasts_to(b.shape, x.shape[:-1] + w.shape[:-1]):
        raise ValueError(f"linear: bias must have shape {w.shape[:-1]} or broadcast to the result, got {b.shape}")
    if w.ndim == 1 or (b is not None and b.shape != w.shape[:1]) or not requires_grad(x, w, b):
        return _forward(x, w, b)
    saved = x if requires_grad(w) else None, w if requires_grad(x) else None
    backward = functools.partial(_backward, w._layout.strides[0] == 1)
    forward = linear if len(open_tapes()) > 1 else _forward
    return with_custom_vjp("linear", [x, w, b], lambda: ([forward(x, w, b)], saved), backward)[0]


@listed("numbers", "input1, input2, weight, bias")
def bilinear(input1: ArrayLike, input2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input1 @ weight[o] @ input2 + bias[o]` for each output `o`, along the last axes of inputs whose others agree.

    >>> print(xp.nn.bilinear(xp.ones(2), xp.ones(3), xp.ones((1, 2, 3))))
    [6.]
    """
    if input2 is None or weight is None:
        raise TypeError("bilinear: input2 and weight must be arrays, got None")
    a, b, w, *rest = _operands("bilinear", input1, input2, weight, bias)
    if not (a.ndim and b.ndim) or a.shape[:-1] != b.shape[:-1] or w.shape[1:] != (a.shape[-1], b.shape[-1]):
        raise ValueError(
            "bilinear: the inputs must be (..., m) and (..., n), and weight (outputs, m, n), "
            f"got {a.shape}, {b.shape} and {w.shape}"
        )
    outputs, m, n = w.shape
    if rest and rest[0].shape != (outputs,):
        raise ValueError(f"bilinear: bias must have shape {(outputs,)}, got {rest[0].shape}")
    halfway = reshape_to(
        linear(to_compute_dtype(b), reshape_to(to_compute_dtype(w), (outputs * m, n))), (*b.shape[:-1], outputs, m)
    )
    total = sum(halfway * to_compute_dtype(a)[..., None, :], -1, dtype=halfway.dtype)
    return cast(total + rest[0] if rest else total, a.dtype)
