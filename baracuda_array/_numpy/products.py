"""`einsum`, and NumPy's other products."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any, NamedTuple

from .._array.array import Array, ArrayLike, view
from .._array.outputs import dtype_for_out, to_order, write_out
from .._array.record import cast, clone, current_context, flatten, reshape_to, to_compute_dtype
from .._array.reduce import reduce
from .._array.transfer import as_arrays
from .._core import dtypes, reduce_ops
from .._core.arguments import as_axis
from .._core.casting import check_cast
from .._core.dtypes import DTypeLike
from .._core.layout import broadcast_shapes
from .._primitives.matmul.op import matmul
from .._standard import matrices
from .._standard.elementwise import conjugate_if_complex
from .._standard.linear_algebra import sum_products, tensordot
from .._standard.manipulation import atleast_nd, insert_repeat_axes, moveaxis
from .einsum_path import Label, Labels, plan_contraction, sublist_to_subscripts

__all__ = ["cross", "dot", "einsum", "inner", "kron", "matvec", "outer", "vdot", "vecmat"]

#: A stack of matrix products with at most this many multiplications each fills no tile of a matmul kernel.
TINY_PRODUCT = 64


class _Term(NamedTuple):
    """An array with a distinct label for each axis. No axis has length one, so any label that it lacks broadcasts."""

    array: Array
    labels: Labels

    def transpose_to(self, labels: Labels) -> Array:
        """A view with these axes, which include all of its own."""
        layout = self.array._layout
        axes = dict(zip(self.labels, zip(layout.shape, layout.strides, strict=True), strict=True))
        pairs = [axes.get(label, (1, 0)) for label in labels]
        return view(self.array, tuple(n for n, _ in pairs), tuple(stride for _, stride in pairs))

    def widen(self) -> _Term:
        return _Term(to_compute_dtype(self.array), self.labels)

    def sum_except(self, kept: Container[Label]) -> _Term:
        """The sum over all axes but those `kept`."""
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        if not axes:
            return self
        wide = dtypes.compute_dtype(self.array.dtype)
        op = reduce_ops.any if wide is dtypes.bool_ else reduce_ops.sum
        labels = tuple(label for label in self.labels if label in kept)
        return _Term(reduce(op, self.array, axes, False, wide, wide, "einsum"), labels)


def _make_term(x: Array, labels: Labels) -> _Term:
    """The axes that share a label become their diagonal."""
    axes: dict[Label, tuple[int, int]] = {}
    for label, n, stride in zip(labels, x.shape, x._layout.strides, strict=True):
        if n != 1:
            axes[label] = n, stride + axes.get(label, (n, 0))[1]
    return _Term(view(x, tuple(n for n, _ in axes.values()), tuple(step for _, step in axes.values())), tuple(axes))


def _contract_pair(a: _Term, b: _Term, kept: Labels, lengths: dict[Label, int], *, last: bool) -> _Term:
    """The product of two terms, summed over the labels that are not `kept`."""
    a, b = a.sum_except(kept + b.labels), b.sum_except(kept + a.labels)
    batch = tuple(label for label in kept if label in a.labels and label in b.labels)
    rows, columns = (tuple(label for label in x.labels if label not in y.labels) for x, y in ((a, b), (b, a)))
    inner = tuple(label for label in a.labels if label not in kept)
    stack = tuple(lengths[label] for label in batch)
    m, n, k = (math.prod(lengths[label] for label in labels) for labels in (rows, columns, inner))
    # A product with a vector reads its matrix once, so a fused pass loses nothing, and the matrix need not be stored.
    light = not rows or not columns or (batch and m * n * k <= TINY_PRODUCT)
    if not inner or not (rows or columns) or (light and current_context(a.array).limit):
        labels = (*(label for label in kept if label in a.labels or label in b.labels), *inner)
        return _Term(a.widen().transpose_to(labels) * b.widen().transpose_to(labels), labels).sum_except(kept)
    if not last:
        a, b = a.widen(), b.widen()
    if rows and columns and kept.index(columns[0]) < kept.index(rows[0]):
        a, b, rows, columns, m, n = b, a, columns, rows, n, m
    left = reshape_to(a.transpose_to(batch + rows + inner), (*stack, m, k))
    right = reshape_to(b.transpose_to(batch + inner + columns), (*stack, k, n))
    labels = batch + rows + columns
    return _Term(reshape_to(matmul(left, right), tuple(lengths[label] for label in labels)), labels)


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list | tuple) else value


def einsum(
    *operands: Any, out: Array | None = None, optimize: Any = False, dtype: DTypeLike | None = None,
    order: str | None = "K", casting: str = "safe",
) -> Array:  # fmt: skip
    """The sum of products that the subscripts describe: `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2])`.

    Axes with one label go together, and broadcast between operands; labels that the output lacks are summed. Without
    `->` the output has the labels that appear once, in order. `...` stands for further axes. One operand with nothing
    to sum gives a view. Operands are always multiplied in pairs, in a cheap order, which `optimize` can set: "greedy",
    "optimal" or a path from `numpy.einsum_path`. They are converted to `dtype` first, if `casting` allows.

    >>> print(xp.einsum("ij,ij->i", xp.ones((2, 3)), xp.ones((2, 3))))
    [3. 3.]
    """
    if operands and isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        given = operands[: len(operands) // 2 * 2 : 2]
        subscripts = ",".join(map(sublist_to_subscripts, operands[1::2]))
        if len(operands) % 2:
            subscripts += f"->{sublist_to_subscripts(operands[-1])}"
    arrays = as_arrays(given, "einsum")
    inputs, output, lengths, path = plan_contraction(subscripts, tuple([x.shape for x in arrays]), _to_tuples(optimize))
    result = dtypes.promote(tuple([x.dtype for x in arrays])) if dtype is None else dtypes.as_dtype(dtype, "einsum")
    result = dtype_for_out(result, out, "einsum") if dtype is None else result
    if dtype is not None or casting != "safe":
        for x in arrays:
            check_cast(x.dtype, result, casting, "einsum")
    terms = [_make_term(cast(x, result), labels) for x, labels in zip(arrays, inputs, strict=True)]
    for step in path:
        term, *factors = (terms[i] for i in step)
        terms = [other for i, other in enumerate(terms) if i not in step]
        while factors:
            factor, *factors = factors
            kept = tuple(dict.fromkeys([*output, *(label for other in terms + factors for label in other.labels)]))
            term = _contract_pair(term, factor, kept, lengths, last=not terms and not factors)
        terms.append(term)
    total = cast(terms[0].sum_except(output).transpose_to(output), result)
    # A sum is a new array, even over one element, and a scalar is no view.
    is_new = len(output) < len(lengths) or not total.ndim
    total = clone(total) if is_new and total._storage is arrays[0]._storage else total
    return write_out(total if order == "K" else to_order(total, order, "einsum", copy=None), out, "einsum")


def _dot_along(a: Array, b: Array, axis: int, caller: str) -> Array:
    """The sum of products over the last axis of `a` and `axis` of `b`; with a 0-d operand, the plain product."""
    left, right = a.shape, b.shape
    if not left or not right:
        return a * b
    axis = max(axis, -len(right))
    if left[-1] != right[axis]:
        raise ValueError(f"{caller}: the last axis of {left} must have the length of axis {axis} of {right}")
    if len(right) > 2:
        return tensordot(a, b, axes=(-1, axis))
    if len(right) == 2:
        return matmul(a, b.T if axis == -1 else b)
    if len(left) > 1:
        return matmul(a, b)
    # A sum starts from zero, which would take the sign off a lone product of -0.0.
    return a[0] * b[0] if left == (1,) else sum_products(a, b, caller)


def dot(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one.

    For vectors and matrices this is `a @ b`, and with a number it is `a * b`.
    """
    a, b = as_arrays((a, b), "dot")
    return write_out(_dot_along(a, b, -2, "dot"), out, "dot")


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axes, without conjugation; with a number, `a * b`."""
    a, b = as_arrays((a, b), "inner")
    return _dot_along(a, b, -1, "inner")


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of `conj(a) * b` over the flattened arrays."""
    a, b = as_arrays((a, b), "vdot")
    if a.size != b.size:
        raise ValueError(f"vdot: the arrays must have one size, got shapes {a.shape} and {b.shape}")
    return _dot_along(conjugate_if_complex(flatten(a)), flatten(b), -1, "vdot")


def outer(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """The matrix of the products of each element of the flattened `a` with each of the flattened `b`."""
    a, b = as_arrays((a, b), "outer")
    return write_out(flatten(a)[:, None] * flatten(b), out, "outer")


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a block `element * b` for each element of `a`."""
    a, b = as_arrays((a, b), "kron")
    a, b = atleast_nd(a, b.ndim), atleast_nd(b, a.ndim)
    blocks = insert_repeat_axes(a, b.shape, after=True) * insert_repeat_axes(b, a.shape, after=False)
    return reshape_to(blocks, tuple(m * n for m, n in zip(a.shape, b.shape, strict=True)))


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross products of the vectors of three elements along `axisa` and `axisb`, along `axisc` of the result.

    `axis` stands for all three.
    """
    a, b = as_arrays((a, b), "cross")
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    result = matrices.cross(*(moveaxis(x, as_axis(i, x.ndim, "cross"), -1) for x, i in ((a, axisa), (b, axisb))))
    return moveaxis(result, -1, as_axis(axisc, result.ndim, "cross"))


def _check_stacks(matrix: Array, axis: int, vector: Array, caller: str) -> None:
    if matrix.ndim < 2 or vector.shape[-1:] != (matrix.shape[axis],):
        raise ValueError(
            f"{caller}: the vectors must have the length of axis {axis} of the matrices, got shapes {vector.shape} "
            f"and {matrix.shape}"
        )
    broadcast_shapes([matrix.shape[:-2], vector.shape[:-1]], caller)


def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Each matrix of `x1` times each vector of `x2`; the stacks broadcast."""
    matrix, vector = as_arrays((x1, x2), "matvec")
    _check_stacks(matrix, -1, vector, "matvec")
    return einsum("...ij,...j->...i", matrix, vector)


def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The conjugate of each vector of `x1` times each matrix of `x2`; the stacks broadcast."""
    vector, matrix = as_arrays((x1, x2), "vecmat")
    _check_stacks(matrix, -2, vector, "vecmat")
    return einsum("...i,...ij->...j", conjugate_if_complex(vector), matrix)
