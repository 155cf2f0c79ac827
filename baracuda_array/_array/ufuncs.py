"""Applying a scalar op to arrays: promotion, broadcasting, and the fast paths that skip both on a cache hit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes, scalar_ops
from .._core.dtypes import DType
from .._core.layout import Layout, broadcast_shapes, result_layout
from .._core.scalar_ops import ScalarOp
from .._core.spec import Kind, Spec, make_spec
from .array import Array, is_scalar
from .checks import require
from .record import clone, defer, record
from .transfer import OPERANDS, as_array, first_array

_KIND_NAMES = {"b": "boolean", "i": "integer", "f": "real floating-point", "c": "complex"}
_MOST_SIGNATURES = 2048


def _add_signature(op: ScalarOp, operands: Sequence[Any], spec: Spec) -> None:
    """Keep the op's Spec for a signature: the layout of each array operand and the type of each scalar.

    The table has one level for each operand, which is quicker than making and hashing a tuple, and its count under
    None. Empty results are left out, so that the fast paths need not look for them.
    """
    level = op.signatures
    if level.get(None, 0) >= _MOST_SIGNATURES:
        level.clear()
    level[None] = level.get(None, 0) + 1
    *path, last = [item._layout if type(item) is Array else type(item) for item in operands]
    for key in path:
        level = level.setdefault(key, {})
    level[last] = spec


def scalar_type(scalar: Any) -> type | DType | None:
    """The Python type of a Python scalar, the dtype of a NumPy scalar, and None for anything else."""
    if isinstance(scalar, np.generic):
        return dtypes.as_dtype(scalar.dtype, "operand")
    return next((base for base in dtypes.DEFAULTS if isinstance(scalar, base)), None)


def common_dtype(operands: Sequence[Any]) -> DType:
    """The promoted dtype of arrays and scalars."""
    types = [item.dtype if isinstance(item, Array) else scalar_type(item) for item in operands]
    return dtypes.promote(
        tuple(t for t in types if isinstance(t, np.dtype)), tuple(t for t in types if isinstance(t, type))
    )


def describe_kinds(op: ScalarOp) -> str:
    """The dtypes that an op takes, in words."""
    samples = (dtypes.bool_, dtypes.int64, dtypes.float64, dtypes.complex128)
    return ", ".join(
        _KIND_NAMES[dtypes.kind(dtype)] for dtype in samples if op.cuda_expression(dtypes.kind(op.rule(dtype)[0]))
    )


def _resolve(op: ScalarOp, operands: Sequence[Any], caller: str) -> Spec:
    layouts: list[Layout] = [item._layout for item in operands if isinstance(item, Array)]
    promoted = operands[1:] if op is scalar_ops.where else operands
    common, result = op.rule(common_dtype(promoted))
    targets = (dtypes.bool_,) * (len(operands) - len(promoted)) + (common,) * len(promoted)
    if op.cuda_expression(dtypes.kind(common)) is None:
        given = " and ".join(str(getattr(item, "dtype", type(item).__name__)) for item in operands)
        raise TypeError(f"{caller}: got {given}, but it takes {describe_kinds(op)} arrays; convert with astype")
    kinds = [dtypes.kind(item.dtype) if isinstance(item, Array | np.generic) else "" for item in operands]
    if op.cuda_expression("m") and common is dtypes.float64 and sorted(kinds) == ["i", "u"]:
        targets = tuple(dtypes.int64 if kind == "i" else dtypes.uint64 for kind in kinds)
    shape = broadcast_shapes([layout.shape for layout in layouts], caller)
    views = tuple(item._layout.broadcast(shape) if isinstance(item, Array) else None for item in operands)
    return make_spec(Kind.MAP, op, result_layout(layouts[0].backend, result, shape, layouts), views, targets)


def prepare(op: ScalarOp, operands: Sequence[Any], caller: str) -> tuple[Spec, list[Array | bytes]]:
    """The Spec of an op on the user's operands, and the operands in the form that `record` takes."""
    if op is scalar_ops.pow and (special := _special_power(*operands)):
        op, operands = special, operands[:1]
    elif op is scalar_ops.pow:
        operands = operands[0], _check_exponent(operands[0], operands[1], caller)
    spec: Any = op.signatures
    try:
        for item in operands:
            spec = spec[item._layout if type(item) is Array else type(item)]
        return spec, [item if type(item) is Array else spec.encoders[i](item) for i, item in enumerate(operands)]
    except Exception:
        pass  # The signature is new, or a scalar needs the careful encoder.
    operands = as_arrays_or_scalars(operands, caller)
    if not any(isinstance(item, Array) for item in operands):
        # A NumPy scalar has a dtype, and a Python number must stay weak beside it.
        strong = next((n for n, item in enumerate(operands) if isinstance(item, np.generic)), 0)
        operands[strong] = as_array(operands[strong], caller)
    spec = _resolve(op, operands, caller)
    if spec.layout.size:
        _add_signature(op, operands, spec)
    try:
        return spec, [
            item if isinstance(item, Array) else dtypes.encode(item, dtype, caller)
            for item, dtype in zip(operands, spec.dtypes, strict=True)
        ]
    except OverflowError:
        if not op.cuda_expression("m") or dtypes.kind(spec.dtypes[0]) not in "iu":
            raise
    # An integer beyond the array's range compares with every element as an infinity does.
    operands = [item if isinstance(item, Array) else math.inf if item > 0 else -math.inf for item in operands]
    return prepare(op, operands, caller)


def as_arrays_or_scalars(operands: Sequence[Any], caller: str, like: Array | None = None) -> list[Any]:
    """Scalars as they are, and other operands as arrays on the device of `like`, or else of the first array."""
    like = first_array(operands) if like is None else like
    return [item if scalar_type(item) is not None else as_array(item, caller, like) for item in operands]


def _check_exponent(base: Any, exponent: Any, caller: str) -> Any:
    """`exponent`, of which an integer power takes no negative one. One on the host raises now, and not at a read."""
    if not (isinstance(base, OPERANDS) and isinstance(exponent, OPERANDS)) or type(exponent) is float:
        return exponent
    operands = as_arrays_or_scalars((base, exponent), caller)
    ours = operands[1]
    if dtypes.kind(common_dtype(operands)) not in "iu" or dtypes.kind(common_dtype((ours,))) != "i":
        return ours
    message = f"{caller}: integers cannot be raised to a negative power; convert with astype"
    if first_array((exponent,)) is not None:
        return require(ours >= 0, message, clone(ours), together=False) if getattr(operands[0], "size", 1) else ours
    if (host := np.asarray(exponent)).size and host.min() < 0:
        raise ValueError(f"{message}, got {host.min()}")
    return ours


def _special_power(base: Any, exponent: Any) -> ScalarOp | None:
    """The cheaper op for a scalar exponent, if it has one."""
    if type(base) is Array and type(exponent) in (int, float) and base._layout.dtype in dtypes.FLOATS:
        return scalar_ops.FIXED_POWERS.get(exponent)
    if not isinstance(exponent, int | float | np.integer | np.floating) or not isinstance(base, Array | int):
        return None
    dtype = common_dtype((base, exponent))
    if not isinstance(base, Array) or dtype is not base.dtype:
        return None
    if dtype in dtypes.FLOATS:
        return scalar_ops.FIXED_POWERS.get(float(exponent))
    return scalar_ops.square if exponent == 2 else None


def apply(op: ScalarOp, *operands: Any, caller: str | None = None) -> Array:
    """Record `op`, whatever the operands. Errors name `caller`, or else the op."""
    spec, prepared = prepare(op, operands, caller or op.name)
    return record(spec, prepared)


def _refuse_options(op: ScalarOp, *rest: Any) -> Array:
    raise TypeError(f"{op.name}: it takes its operands alone, and no out, where or dtype")


def make_unary(op: ScalarOp, with_options: Callable[..., Array] = _refuse_options) -> Callable[..., Array]:
    """`apply` for an op of one operand. `with_options` gets op, operands, out, where and dtype if any is set."""
    table = op.signatures

    # Keyword-only parameters would keep CPython from specialising the call.
    def function(x: Any, /, out: Array | None = None, where: Any = True, dtype: Any = None) -> Array:
        if out is not None or where is not True or dtype is not None:
            return with_options(op, (x,), out, where, dtype)
        if type(x) is Array and (spec := table.get(x._layout)) is not None:
            value = x._storage.value
            return defer(spec, ((value, x._offset),), value.context)
        return apply(op, x)

    return function


def make_binary(
    op: ScalarOp, with_options: Callable[..., Array] = _refuse_options, *, operator: bool = False
) -> Callable[..., Array]:
    """`make_unary` for two operands. An `operator` returns NotImplemented for an operand that we do not know."""
    table = op.signatures
    # The value of a scalar exponent decides which op is recorded, and integer exponents must be checked.
    by_type = op is not scalar_ops.pow

    def function(x1: Any, x2: Any, /, out: Array | None = None, where: Any = True, dtype: Any = None) -> Array:
        if out is not None or where is not True or dtype is not None:
            return with_options(op, (x1, x2), out, where, dtype)
        spec = None
        operands: tuple[Any, ...]
        try:
            first = x1._storage.value
            if type(x2) is Array:
                operands = (first, x1._offset), (x2._storage.value, x2._offset)
                spec = table[x1._layout][x2._layout]
                if not by_type and spec.layout.dtype.kind == "i":
                    spec = None
            elif by_type:
                found = table[x1._layout][type(x2)]
                operands = (first, x1._offset), (found.encoders[1](x2), None)
                spec = found
        except Exception:
            pass  # `x1` is no array, the signature is new, or the scalar needs the careful encoder.
        if spec is not None:
            return defer(spec, operands, first.context)
        if operator and not _accepts_operand(op, x1, x2):
            return _delegate_to(x2, op, x1)  # type: ignore[no-any-return]
        return apply(op, x1, x2)

    return function


def _accepts_operand(op: ScalarOp, x: Array, other: Any) -> bool:
    """Whether an operator of `x` takes `other`. An integer scalar leaves a list to Python, which repeats it."""
    if op is scalar_ops.multiply and isinstance(other, list | tuple):
        return not (is_scalar(x) and x.dtype.kind in "iu")
    return isinstance(other, OPERANDS)


def _delegate_to(other: Any, op: ScalarOp, x: Array) -> Any:
    """What an operator returns for an operand that we do not know.

    Where both sides decline `==`, Python compares their identities. For two arrays that is a wrong answer.
    """
    if op not in (scalar_ops.equal, scalar_ops.not_equal) or not hasattr(other, "__dlpack_device__"):
        return NotImplemented
    answer = other.__eq__(x) if op is scalar_ops.equal else other.__ne__(x)
    return apply(op, x, other) if answer is NotImplemented else answer


def make_reflected(op: ScalarOp) -> Callable[[Array, Any], Array]:
    """The operator for `other <op> array`."""
    table, is_power = op.signatures, op is scalar_ops.pow

    def function(x: Array, other: Any, /) -> Array:
        try:
            spec = table[type(other)][x._layout]
            scalar = spec.encoders[0](other)
        except Exception:
            spec = None
        if spec is None or (is_power and spec.layout.dtype.kind == "i"):
            return apply(op, other, x) if _accepts_operand(op, x, other) else NotImplemented
        value = x._storage.value
        return defer(spec, ((scalar, None), (value, x._offset)), value.context)

    return function


def mul_no_nan(g: Array, partial: Any) -> Array:
    """`g * partial`, and zero wherever either is."""
    return apply(scalar_ops.mul_no_nan, g, partial)
