"""Matrix products."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._array.array import Array, make_view, permute
from ..._array.bind import bind
from ..._array.on_host import multiply
from ..._array.outputs import write_out
from ..._array.record import clone, context_of, new_full, reshape_to
from ..._array.tape import Pullback, save_for_backward
from ..._array.transfer import as_arrays
from ..._core import dtypes
from ..._core.cache import Cache
from ..._core.dtypes import DType
from ..._core.layout import MAX_AXES, Layout, Shape, broadcast_shapes, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import MatmulDescriptor, lies_by_rows
from .fused import can_fuse, is_light, multiply_and_sum, saves_a_pass

#: From this many elements, a matrix that multiplies a vector takes longer to read than two ops take to record.
LARGE_MATRIX = 1 << 22
#: A sum across the rows of a matrix takes two kernels. On an H100, in half precision, the library's one is 7% to 30%
#: quicker up to so many elements.
MOST_ACROSS = 1 << 25
#: What `_resolve` gives for each pair of layouts that can be multiplied as they are.
_products: Cache = Cache()
#: What `_vector_product` gives for each pair of layouts that has one.
_vector_products: Cache = Cache()


def _describe(a: ArraySpec, b: ArraySpec, *, shape: Shape) -> KernelCall:
    left, right = a.layout, b.layout
    (*batch, m, k), alignments = left.shape, (a.alignment, b.alignment)
    problem = MatmulDescriptor(left.dtype, tuple(batch), m, right.shape[-1], k, left.strides, right.strides, alignments)
    return KernelCall(problem, (layout_of(left.backend, left.dtype, shape),))


def _vjp(wanted: Sequence[bool], results: Sequence[Array], a: Array, b: Array, *, shape: Shape) -> Pullback:
    first, second, whole = a._layout, b._layout, (*a.shape[:-1], b.shape[-1])
    left, right = save_for_backward((a if wanted[1] else None, b if wanted[0] else None))

    def pullback(g: Array) -> tuple[Array | None, ...]:
        g = reshape_to(g, whole)
        return (
            None if right is None else _cotangent(g, right.mT, first),
            None if left is None else _cotangent(left.mT, g, second),
        )

    return pullback


def _cotangent(left: Array, right: Array, target: Layout) -> Array:
    """`left @ right` in the order in memory of an operand."""
    if target.strides[-2] == 1:
        (*batch, rows, columns), (*steps, down, across) = target.shape, target.strides
        flipped = target.as_strided((*batch, columns, rows), (*steps, across, down))
        return _sum_of_products(right.mT, left.mT, flipped).mT
    return _sum_of_products(left, right, target)


def _sum_of_products(left: Array, right: Array, target: Layout) -> Array:
    """The axes along which `target` is broadcast join the inner one."""
    rank = len(target.shape) - 2
    summed = [axis for axis in range(rank) if target.shape[axis] > 1 and not target.strides[axis]]
    if not summed:
        return matmul(left, right)
    rest = [axis for axis in range(rank) if axis not in summed]
    batch: Shape = tuple(1 if axis in summed else target.shape[axis] for axis in range(rank))
    inner = left.shape[-1] * math.prod(target.shape[axis] for axis in summed)
    left = reshape_to(permute(left, (*rest, rank, *summed, rank + 1)), (*batch, left.shape[-2], inner))
    return matmul(left, reshape_to(permute(right, (*rest, *summed, rank, rank + 1)), (*batch, inner, right.shape[-1])))


def _jvp(tangents: Sequence[Array | None], a: Array, b: Array, *, shape: Shape) -> list[Array]:
    left, right = tangents
    terms = [*([] if left is None else [matmul(left, b)]), *([] if right is None else [matmul(a, right)])]
    return [reshape_to(functools.reduce(operator.add, terms), shape)]


def _vmap(a: Array, b: Array, *, shape: Shape) -> list[Array]:
    """Where the examples share one matrix, theirs become the rows of another, so there is one large product."""

    def is_one_matrix(x: Array) -> bool:
        return not any(x._layout.strides[:-2])

    first = (0,) * (a.ndim - 2)
    if is_one_matrix(b):
        product = matmul(reshape_to(a, (a.size // a.shape[-1], a.shape[-1])), b[first])
    elif is_one_matrix(a) and b.shape[-1] == 1:
        product = matmul(reshape_to(b, (b.size // b.shape[-2], b.shape[-2])), a[first].mT)
    else:
        product = matmul(a, b)
    return [reshape_to(product, (len(a), *shape))]


#: Takes stacks of matrices with the same batch axes. `shape` is that of the row-major result.
MATMUL = Op(
    "matmul", (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)), _describe, ("a", "b"), ("c",), vjp=Vjp(_vjp), jvp=_jvp,
    vmap=_vmap,
)  # fmt: skip


def _is_usable(x: Layout, dtype: DType) -> bool:
    """Whether an operand can be multiplied without a copy. Floats need contiguous rows or columns, as BLAS does."""
    if x.dtype is not dtype or dtypes.kind(dtype) not in "fc":
        return x.dtype is dtype
    shape, strides = (1, *x.shape)[-2:], (0, *x.strides)[-2:]
    return min(x.strides) >= 0 and (lies_by_rows(shape, strides) or lies_by_rows(shape[::-1], strides[::-1]))


@functools.lru_cache(maxsize=256)
def _resolve(a: Layout, b: Layout) -> tuple[Layout, Layout, Shape]:
    """Both operands as stacks of matrices, and the shape of the result."""
    if not a.shape or not b.shape:
        raise ValueError(f"matmul: both operands need at least one axis, got shapes {a.shape} and {b.shape}; use *")
    left = a if len(a.shape) > 1 else a.as_strided((1, *a.shape), (0, *a.strides))
    right = b if len(b.shape) > 1 else b.as_strided((*b.shape, 1), (*b.strides, 0))
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(
            f"matmul: inner dimensions differ, got {a.shape} and {b.shape}; "
            f"the last axis of x1 must match axis {-min(2, len(b.shape))} of x2"
        )
    batch = broadcast_shapes([left.shape[:-2], right.shape[:-2]], f"matmul of {a.shape} and {b.shape}")
    shape = batch + a.shape[-2:-1] + b.shape[1:][-1:]
    return left.broadcast(batch + left.shape[-2:]), right.broadcast(batch + right.shape[-2:]), shape


class _VectorProduct(NamedTuple):
    """A large matrix times a vector."""

    dtype: DType
    #: The number of the operand that is the matrix, if the library is quicker once that has been stored.
    for_library: int | None


def _vector_product(a: Layout, b: Layout, dtype: DType) -> _VectorProduct | None:
    number = 0 if b.shape[-1] == 1 else 1 if a.shape[-2] == 1 else None
    if (
        number is None
        or dtype is dtypes.bool_
        or len(a.shape) == MAX_AXES  # The products need an axis.
        or not (matrix := (a, b)[number]).size == matrix.distinct >= LARGE_MATRIX
    ):
        return None
    kept, inner = matrix.strides[-2:][:: 1 - 2 * number]
    suits = a.dtype is b.dtype and dtype in dtypes.HALVES and kept == 1 and inner > 0 and inner % 8 == 0
    return _VectorProduct(dtype, number if suits and matrix.size <= MOST_ACROSS else None)


def _fuses(product: _VectorProduct, x1: Array, x2: Array) -> bool:
    number = product.for_library
    return can_fuse(x1, x2) and (number is None or (x1, x2)[number]._storage.value.buffer is None)


def matmul(x1: Any, x2: Any, /, out: Array | None = None) -> Array:
    """The matrix product, `x1 @ x2`. `out` takes the result.

    The last two axes are matrices and the others broadcast. A 1-D `x1` is a row and a 1-D `x2` is a column, and
    that axis is dropped from the result. Transposed and broadcast operands are not copied. float32 keeps all its
    bits unless `plans.prefer(tf32=True)` is in force; half-precision products are summed in float32.

    >>> xp.matmul(xp.ones((5, 2, 3)), xp.ones(3)).shape
    (5, 2)
    """
    if out is not None:
        return write_out(matmul(x1, x2), out, "matmul")
    product = None
    if type(x1) is type(x2) is Array:
        direct = multiply(x1, x2)
        if direct is not None:
            return direct
        if is_light(x1, x2) and can_fuse(x1, x2):
            return multiply_and_sum(x1, x2, x1.dtype)
        key = x1._layout, x2._layout
        if (known := _vector_products.get(key)) is not None and _fuses(known, x1, x2):
            return multiply_and_sum(x1, x2, known.dtype)
        product = _products.get(key)
    if product is None:
        x1, x2 = as_arrays((x1, x2), "matmul")
        dtype, product = dtypes.promote((x1.dtype, x2.dtype)), _resolve(x1._layout, x2._layout)
        result = layout_of(x1._layout.backend, dtype, product[2])  # Refuses a vast one before any operand is copied.
        if not (x1.size and x2.size):
            return new_full(result, 0, "matmul", context_of(x1))
        key, known = (x1._layout, x2._layout), _vector_product(*product[:2], dtype)
        if known is not None and _fuses(_vector_products.put(key, known), x1, x2):
            return multiply_and_sum(x1, x2, dtype)
        if not (_is_usable(x1._layout, dtype) and _is_usable(x2._layout, dtype)):
            return matmul(*[x if _is_usable(x._layout, dtype) else clone(x, dtype, row_major=True) for x in (x1, x2)])
        _products.put(key, product)
    left, right, shape = product
    if 2 < len(shape) < MAX_AXES and saves_a_pass(x1, x2) and can_fuse(x1, x2):
        return multiply_and_sum(x1, x2, x1.dtype)
    a = x1 if left is x1._layout else make_view(x1._storage, left, x1._offset)
    b = x2 if right is x2._layout else make_view(x2._storage, right, x2._offset)
    return bind(MATMUL, a, b, shape=shape)[0]
