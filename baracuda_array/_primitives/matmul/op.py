"""Recording matrix products."""

from __future__ import annotations

import functools
from typing import Any

from ..._array.array import Array
from ..._array.outputs import write_out
from ..._array.record import cast, clone, context_of, current_context, defer, new_full
from ..._array.reduce import reduce
from ..._array.transfer import as_arrays
from ..._core import dtypes, reduce_ops
from ..._core.cache import bounded_put
from ..._core.dtypes import DType
from ..._core.layout import Layout, broadcast_shapes, layout_of
from ..._core.spec import Kind, Primitive, Spec, make_spec
from .descriptor import MatmulDescriptor, lies_by_rows

#: From this many elements, a matrix that multiplies a vector takes longer to read than two ops take to record.
LARGE_MATRIX = 1 << 22
#: The Spec for each pair of layouts that can be multiplied as they are.
_specs: dict[tuple[Layout, Layout], Spec] = {}


def _matmul(spec: Spec, alignments: tuple[int, ...]) -> MatmulDescriptor:
    a, b = spec.inputs
    assert a is not None and b is not None
    *batch, m, k = a.shape
    return MatmulDescriptor(spec.layout.dtype, tuple(batch), m, b.shape[-1], k, a.strides, b.strides, alignments)


MATMUL = Primitive("matmul", _matmul)


def _usable(x: Layout, dtype: DType) -> bool:
    """Whether an operand can be multiplied without a copy. Floats need contiguous rows or columns, as BLAS does."""
    if x.dtype is not dtype or dtypes.kind(dtype) not in "fc":
        return x.dtype is dtype
    shape, strides = (1, *x.shape)[-2:], (0, *x.strides)[-2:]
    return min(x.strides) >= 0 and (lies_by_rows(shape, strides) or lies_by_rows(shape[::-1], strides[::-1]))


@functools.lru_cache(maxsize=256)
def _resolve(a: Layout, b: Layout, dtype: DType) -> Spec:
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
    views = (left.broadcast(batch + left.shape[-2:]), right.broadcast(batch + right.shape[-2:]))
    return make_spec(Kind.CALL, MATMUL, layout_of(a.backend, dtype, shape), views, (dtype, dtype))


def _is_large_vector_product(spec: Spec) -> bool:
    a, b = spec.inputs
    assert a is not None and b is not None
    matrix = a if b.shape[-1] == 1 else b if a.shape[-2] == 1 else None
    return matrix is not None and matrix.size == matrix.distinct >= LARGE_MATRIX and matrix.dtype is not dtypes.bool_


def _fuses(x1: Array, x2: Array) -> bool:
    """Whether the products would be summed without being stored, and no way to multiply has been asked for."""
    context = current_context(x1)
    wishes = context.preferences
    waits = not (x1._storage.value.eager or x2._storage.value.eager) and context.limit > 0
    return waits and not (wishes.deterministic or wishes.backend or wishes.algorithm)


def _multiplied_and_summed(x1: Array, x2: Array, dtype: DType) -> Array:
    """A product with a vector is bound by memory. As a reduction it runs at that bound, and fuses on both sides."""
    wide = dtypes.compute_dtype(dtype)
    a, b = cast(x1, wide), cast(x2, wide)
    if b.ndim == 1:
        return reduce(reduce_ops.sum, a * b, -1, False, wide, dtype, "matmul")
    products = a[..., None] * (b[..., None, :, :] if a.ndim > 1 else b)
    return reduce(reduce_ops.sum, products, -2, False, wide, dtype, "matmul")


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
    spec = _specs.get((x1._layout, x2._layout)) if type(x1) is type(x2) is Array else None
    if spec is None:
        x1, x2 = as_arrays((x1, x2), "matmul")
        dtype = dtypes.promote((x1.dtype, x2.dtype))
        spec = _resolve(x1._layout, x2._layout, dtype)
        if not (x1.size and x2.size):
            return new_full(spec.layout, 0, "matmul", context_of(x1))
        vector_product = _is_large_vector_product(spec)
        if vector_product and _fuses(x1, x2):
            return _multiplied_and_summed(x1, x2, dtype)
        if not (_usable(x1._layout, dtype) and _usable(x2._layout, dtype)):
            return matmul(*(x if _usable(x._layout, dtype) else clone(x, dtype, row_major=True) for x in (x1, x2)))
        if not vector_product:  # A later call with these layouts may be able to fuse.
            bounded_put(_specs, (x1._layout, x2._layout), spec)
    first = x1._storage.value
    return defer(spec, ((first, x1._offset), (x2._storage.value, x2._offset)), first.context)
