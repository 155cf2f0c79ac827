"""`x @ w.T + bias`, with the bias in the epilogue of a matrix product."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ..._array.array import Array, get_layout, get_storage, make_view, view
from ..._array.record import current_context, reshape_to
from ..._array.reduce import reduce
from ..._array.tape import Pullback, covers_storage, save_for_backward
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


def _transpose(x: Array) -> Array:
    return view(x, get_layout(x).shape[::-1], get_layout(x).strides[::-1])


def _composite(x: Array, w: Array, bias: Array | None) -> Array:
    product = matmul(x, _transpose(w))
    return product if bias is None else product + bias


def _as_matrix(x: Array) -> Array:
    shape = get_layout(x).shape
    return x if len(shape) == 2 else reshape_to(x, (math.prod(shape[:-1]), shape[-1]))


def _weight_gradient(x: Array, g: Array, transposed: bool) -> Array:
    """It lies as the weight does, which saves a copy."""
    return _transpose(matmul(_transpose(x), g)) if transposed else matmul(_transpose(g), x)


def _bias_gradient(g: Array) -> Array:
    """Launched at once: the kernel that stores a pending `g` then sums it too, and no recipe keeps `g` alive."""
    terms, layout = _with_axes_of_recipe(g), get_layout(g)
    strides = get_layout(terms).strides
    axes = 0 if terms is g else tuple([axis for axis, stride in enumerate(strides) if stride >= layout.shape[1]])
    total = reduce(reduce_ops.sum, terms, axes, False, dtypes.compute_dtype(g.dtype), g.dtype, "linear")
    pending.evaluate([get_storage(g).value, get_storage(total).value])
    return total if len(get_layout(total).shape) == 1 else view(total, layout.shape[1:], (1,))


def _with_axes_of_recipe(g: Array) -> Array:
    """A row-major matrix as its recipe sees it, if that splits its rows, as into heads; else `g`.

    One kernel can store and sum it only if both have their axes in one order. The choice shows in the last bits.
    """
    value, layout = get_storage(g).value, get_layout(g)
    if not value.operands or layout.strides[1] != 1 or not covers_storage(g):
        return g
    recipe, columns = value.spec.layout, layout.shape[1]
    splits = recipe.dtype is layout.dtype and columns in recipe.strides and columns not in recipe.shape[-1:]
    return make_view(get_storage(g), recipe) if splits and not current_context(g).preferences.deterministic else g


def _vjp(wanted: Sequence[bool], results: Sequence[Array], x: Array, w: Array, bias: Array | None) -> Pullback:
    saved = save_for_backward((x if wanted[1] else None, w if wanted[0] else None))
    return functools.partial(_pullback, saved[0], saved[1], wanted[2], get_layout(w).strides[0] == 1)


def _pullback(x: Array | None, w: Array | None, has_bias: bool, transposed: bool, g: Array) -> list[Array | None]:
    rows = _as_matrix(g)
    for_bias = _bias_gradient(rows) if has_bias else None
    return [
        None if w is None else reshape_to(matmul(rows, w), get_layout(g).shape[:-1] + get_layout(w).shape[1:]),
        None if x is None else _weight_gradient(_as_matrix(x), rows, transposed),
        for_bias,
    ]


def _is_unusual(x: Array, w: Array, bias: Array | None) -> bool:
    shape = get_layout(w).shape
    return len(shape) == 1 or (bias is not None and get_layout(bias).shape != shape[:1])


LINEAR = Op(
    "linear", cuda.ALGORITHMS, _describe, inputs=("a", "b", "bias"), results=("c",), composite=_composite,
    composite_shares_algorithms=True, vjp=Vjp(_vjp, after_composite=True, any_order=True, unless=_is_unusual),
)  # fmt: skip
