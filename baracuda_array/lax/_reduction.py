"""Reductions, by our own kernels or by any function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._array import reduce as primitive
from .._array.array import Array, ArrayLike, broadcast_view
from .._array.control import evaluate
from .._array.record import cast, clone, constant
from .._array.tape import alias, with_custom_vjp
from .._array.transfer import as_array, as_arrays
from .._array.ufuncs import apply
from .._core import dtypes, reduce_ops
from .._core import scalar_ops as ops
from .._core.arguments import as_axis, check_callable, check_kind
from .._core.dtypes import DType, DTypeLike, Scalar, extreme_value
from .._core.scalar_ops import ScalarOp
from .._core.trees import tree_leaves, tree_structure, tree_unflatten
from .._layers.catalog import listed
from .._numpy.reduction_rows import as_rows, reduced_shape
from .._standard import elementwise as standard
from . import _bits, _elementwise
from ._arguments import (
    ALL,
    BITS,
    INTEGERS,
    NUMBERS,
    REAL,
    as_dimensions,
    as_operand,
    as_operands,
    check_matches,
    flatten_like,
    require_same_shape,
    require_scalar,
)
from ._declare import publish

__all__ = [
    "argmax", "argmin", "reduce", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum",
    "reduce_xor",
]  # fmt: skip

#: An associative function of two lists of arrays, which it leaves as they are.
Merge: TypeAlias = Callable[[list[Array], list[Array]], list[Array]]

#: The dtypes for which each op has a reduction, and the functions that are known to be that op.
_KNOWN: dict[ScalarOp, tuple[str, tuple[Any, ...]]] = {
    ops.add: (NUMBERS, (_elementwise.add, standard.add, operator.add)),
    ops.multiply: (NUMBERS, (_elementwise.mul, standard.multiply, operator.mul)),
    ops.maximum: (REAL, (_elementwise.max, standard.maximum)),
    ops.minimum: (REAL, (_elementwise.min, standard.minimum)),
    ops.bitwise_and: (BITS, (_bits.bitwise_and, standard.bitwise_and, operator.and_)),
    ops.bitwise_or: (BITS, (_bits.bitwise_or, standard.bitwise_or, operator.or_)),
    ops.bitwise_xor: (BITS, (_bits.bitwise_xor, standard.bitwise_xor, operator.xor)),
}
_KERNELS = {
    ops.add: reduce_ops.sum,
    ops.multiply: reduce_ops.prod,
    ops.maximum: reduce_ops.max,
    ops.minimum: reduce_ops.min,
}
_FOR_BOOLEANS = {ops.bitwise_and: reduce_ops.all, ops.bitwise_or: reduce_ops.any}


def as_merge(function: Any, model: Any, name: str, caller: str) -> Merge:
    """A user's function of two nests like `model`. It gets copies, since `a += b` changes nothing in JAX."""
    check_callable(caller, **{name: function})
    what = f"the result of {name}"

    def merge(left: list[Array], right: list[Array]) -> list[Array]:
        nests = [tree_unflatten(model, map(clone, side)) for side in (left, right)]
        results = flatten_like(model, function(*nests), what, caller)
        return [check_matches(as_array(y, caller, x), x, what, caller) for x, y in zip(left, results, strict=True)]

    return merge


def store_level(arrays: list[Array]) -> list[Array]:
    """One level of a tree of merges. It is stored, and so are its cotangents, so that all levels share kernels."""

    def backward(_: None, __: Any, *cotangents: Array | None) -> Sequence[Array | None]:
        evaluate(*[g for g in cotangents if g is not None])
        return cotangents

    evaluate(*arrays)
    return with_custom_vjp("level", arrays, lambda: ([alias(x) for x in arrays], None), backward)


def reduce_pairwise(merge: Merge, arrays: list[Array], axes: tuple[int, ...]) -> list[Array]:
    """Merge neighbours, and so on until one is left. The elements, of which there are some, keep their order."""
    rows, spare = [as_rows(x, tuple(sorted(axes))) for x in arrays], []
    while (n := rows[0].shape[-1]) > 1:
        if n % 2:
            spare.append([clone(x[..., -1]) for x in rows])
        rows = store_level(merge([x[..., : n - 1 : 2] for x in rows], [x[..., 1::2] for x in rows]))
    totals = [clone(x[..., 0]) for x in rows]
    for rest in reversed(spare):
        totals = merge(totals, rest)
    return totals


def identity_element(op: ScalarOp, dtype: DType) -> Scalar:
    """The value that `op` combines with any other to give that other."""
    if op in (ops.maximum, ops.minimum):
        return extreme_value(dtype, lowest=op is ops.maximum)
    if op is ops.bitwise_and:
        return -1 if dtypes.kind(dtype) == "i" else extreme_value(dtype, lowest=False)
    return int(op is ops.multiply)


def reduce_with_op(op: ScalarOp, x: Array, axes: tuple[int, ...]) -> Array:
    """`x` reduced with one of the known ops, in single precision or more."""
    wide = dtypes.compute_dtype(x.dtype)
    if not x.size:
        return constant(identity_element(op, wide), reduced_shape(x.shape, axes, False), wide, x)
    if kernel := _KERNELS.get(op) or (_FOR_BOOLEANS.get(op) if wide is dtypes.bool_ else None):
        return primitive.reduce(kernel, x, axes, False, wide, wide, "reduce")
    if wide is dtypes.bool_:
        return reduce_with_op(ops.add, cast(x, dtypes.uint32), axes) & 1 == 1
    return reduce_pairwise(lambda a, b: [apply(op, *a, *b)], [x], axes)[0]


def flatten_with_init(
    operands: Any, values: Any, names: tuple[str, str], caller: str
) -> tuple[list[Array], list[Array]]:
    """The leaves of a nest of arrays of one shape, and those of a nest of scalars of their dtypes."""
    arrays = as_arrays(tree_leaves(operands), caller)
    if not arrays:
        raise TypeError(f"{caller}: {names[0]} must hold at least one array")
    require_same_shape(arrays, caller)
    pairs = zip(arrays, flatten_like(operands, values, names[1], caller), strict=True)
    return arrays, [require_scalar(as_operands(pair, ALL, caller)[1], f"each of {names[1]}", caller) for pair in pairs]


def known_op(computation: Any, operands: Any, dtype: DType) -> ScalarOp | None:
    """The op that `computation` is known to be, if `operands` is one array of a dtype that it reduces."""
    found = (
        op for op, (kinds, functions) in _KNOWN.items() if computation in functions and dtypes.kind(dtype) in kinds
    )
    return next(found, None) if tree_structure(operands).is_leaf() else None


@listed("all", "operands, init_values")
def reduce(operands: Any, init_values: Any, computation: Callable[[Any, Any], Any], dimensions: Sequence[int]) -> Any:
    """Combine the elements along `dimensions`, starting from a scalar, with an associative function.

    `operands` is an array, or nested lists, tuples and dictionaries of arrays of one shape. `init_values`, and the
    arguments and result of `computation`, are nested alike. `add`, `mul`, `max` and `min` take one pass. Any other
    function is called on whole arrays, once or twice for each halving of their length, so it must be elementwise.

    >>> int(xp.lax.reduce(xp.asarray([12, 18, 30]), 0, xp.gcd, (0,)))
    6
    """
    arrays, starts = flatten_with_init(operands, init_values, ("operands", "init_values"), "reduce")
    x, merge = arrays[0], as_merge(computation, operands, "computation", "reduce")
    axes = as_dimensions(x.ndim, dimensions, "dimensions", "reduce")
    kept = reduced_shape(x.shape, axes, False)
    starts = [broadcast_view(start, kept) for start in starts]
    if op := known_op(computation, operands, x.dtype):
        return cast(apply(op, starts[0], reduce_with_op(op, x, axes)), x.dtype)
    return tree_unflatten(
        operands, map(clone, merge(starts, reduce_pairwise(merge, arrays, axes)) if x.size else starts)
    )


def _make_reduction(name: str, op: ScalarOp, summary: str) -> Callable[[ArrayLike, Sequence[int]], Array]:
    kinds = _KNOWN[op][0]

    def function(operand: ArrayLike, axes: Sequence[int]) -> Array:
        x = as_operand(operand, kinds, "operand", name)
        return cast(reduce_with_op(op, x, as_dimensions(x.ndim, axes, "axes", name)), x.dtype)

    return publish(function, name, summary, kinds, "operand")


reduce_sum = _make_reduction("reduce_sum", ops.add, "The sum along `axes`, in the operand's dtype.")
reduce_prod = _make_reduction("reduce_prod", ops.multiply, "The product along `axes`, in the operand's dtype.")
reduce_max = _make_reduction("reduce_max", ops.maximum, "The maximum along `axes`; of nothing, the lowest value.")
reduce_min = _make_reduction("reduce_min", ops.minimum, "The minimum along `axes`; of nothing, the highest value.")
reduce_and = _make_reduction("reduce_and", ops.bitwise_and, "The AND of booleans or of bits along `axes`.")
reduce_or = _make_reduction("reduce_or", ops.bitwise_or, "The OR of booleans or of bits along `axes`.")
reduce_xor = _make_reduction("reduce_xor", ops.bitwise_xor, "The XOR of booleans or of bits along `axes`.")


def _arg_reduce(op: reduce_ops.ReduceOp, operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    x, dtype = as_operand(operand, REAL, "operand", op.name), dtypes.as_dtype(index_dtype, op.name)
    check_kind(dtype, INTEGERS, "index_dtype", op.name, "")
    axis = as_axis(axis, x.ndim, op.name)
    if x.shape[axis] - 1 > np.iinfo(dtype).max:
        raise ValueError(f"{op.name}: {dtype} cannot number {x.shape[axis]} elements; use a wider index_dtype")
    return cast(primitive.reduce(op, x, axis, False, dtypes.compute_dtype(x.dtype), dtypes.int64, op.name), dtype)


@listed("real", "")
def argmax(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first NaN along `axis`, or else of the first largest element."""
    return _arg_reduce(reduce_ops.argmax, operand, axis, index_dtype)


@listed("real", "")
def argmin(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first NaN along `axis`, or else of the first smallest element."""
    return _arg_reduce(reduce_ops.argmin, operand, axis, index_dtype)
