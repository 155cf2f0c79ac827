"""Applying a scalar op to arrays: promotion, broadcasting, and the caches that skip both."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes, scalar_ops
from .._core.cache import Cache
from .._core.dtypes import QUICK_ENCODERS, DType
from .._core.layout import Layout, broadcast_shapes, result_layout
from .._core.native import Int
from .._core.scalar_ops import ScalarOp
from .._core.spec import Kind, Spec, recent_specs, specs
from .._core.traced import decide, is_traced, pinned, value_of
from .._runtime.value import Value
from .array import Array, get_layout, is_scalar, operand
from .checks import require
from .record import clone, record_operands
from .transfer import OPERANDS, as_array, first_array

_KIND_NAMES = {"b": "boolean", "i": "integer", "f": "real floating-point", "c": "complex"}
#: The dtypes of the result and of the converted operands, by op and by the devices and dtypes of the operands.
_promotions: Cache = Cache()
_POWER = scalar_ops.pow
_COPY = scalar_ops.copy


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


def _promote(op: ScalarOp, operands: Sequence[Any], caller: str) -> tuple[DType, tuple[DType, ...]]:
    promoted = operands[1:] if op is scalar_ops.where else operands
    common, result = op.rule(common_dtype(promoted))
    targets = (dtypes.bool_,) * (len(operands) - len(promoted)) + (common,) * len(promoted)
    if op.cuda_expression(dtypes.kind(common)) is None:
        given = " and ".join(str(getattr(item, "dtype", type(item).__name__)) for item in operands)
        raise TypeError(f"{caller}: got {given}, but it takes {describe_kinds(op)} arrays; convert with astype")
    kinds = [dtypes.kind(item.dtype) if isinstance(item, Array | np.generic) else "" for item in operands]
    if op.cuda_expression("m") and common is dtypes.float64 and sorted(kinds) == ["i", "u"]:
        targets = tuple(dtypes.int64 if kind == "i" else dtypes.uint64 for kind in kinds)
    return result, targets


def _promotion_key(op: ScalarOp, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    key: list[Any] = [op]
    for item in operands:
        if type(item) is Array:
            key.append(get_layout(item).backend)
            key.append(get_layout(item).dtype)
        else:
            key.append(type(item))
    return tuple(key)


def _find_spec(op: ScalarOp, operands: tuple[Any, ...], caller: str) -> Spec | None:
    """None unless the op has been applied to such dtypes before."""
    key = tuple([op] + [_signature(item) for item in operands])
    spec: Spec | None = specs.get(key)
    if spec is not None or (promotion := _promotions.get(_promotion_key(op, operands))) is None:
        return spec
    layout: Layout
    layouts = [get_layout(item) for item in operands if type(item) is Array]
    first: Layout = layouts[0]
    shape = first.shape
    for layout in layouts:
        if layout.shape != shape:
            shape = broadcast_shapes([other.shape for other in layouts], caller)
            break
    views = tuple([get_layout(item).broadcast(shape) if type(item) is Array else None for item in operands])
    layout = result_layout(first.backend, promotion[0], shape, layouts)
    return specs.put(key, Spec(Kind.MAP, op, layout, views, promotion[1]))


def _signature(item: Any) -> object:
    return get_layout(item) if type(item) is Array else type(item)


def encode(scalar: Any, dtype: DType, caller: str) -> bytes:
    """`dtypes.encode`, which is slower."""
    try:
        if type(scalar) is float or type(scalar) is int or type(scalar) is scalar.__class__:  # It is not traced.
            return QUICK_ENCODERS[dtype](scalar)
    except Exception:
        pass  # The careful encoder has the last word.
    return dtypes.encode(scalar, dtype, caller)


def prepare(op: ScalarOp, operands: tuple[Any, ...], caller: str) -> tuple[Any, ...]:
    """The Spec of an op on the user's operands, and those in the form that a recipe has."""
    if op is _POWER:
        if special := _special_power(operands[0], operands[1]):
            op, operands = special, operands[:1]
        else:
            operands = operands[0], _check_exponent(operands[0], operands[1], caller)
    count: Int = len(operands)
    first, last = _signature(operands[0]), _signature(operands[count - 1])
    spec: Spec | None = recent_specs.get(op, first, last, count)
    if spec is None:
        spec = _find_spec(op, operands, caller)
        if spec is None:
            operands = _with_an_array(operands, caller)
            _promotions.put(_promotion_key(op, operands), _promote(op, operands, caller))
            spec = _find_spec(op, operands, caller)
            assert spec is not None
        elif count <= 2:
            recent_specs.put(op, first, last, count, spec)
    try:
        if count == 2:
            return spec, (_as_operand(operands, 0, spec, caller), _as_operand(operands, 1, spec, caller))
        return spec, tuple([_as_operand(operands, position, spec, caller) for position in range(count)])
    except OverflowError:
        if not op.cuda_expression("m") or dtypes.kind(spec.dtypes[0]) not in "iu":
            raise
    # An integer beyond the array's range compares with every element as an infinity does.
    operands = tuple([item if isinstance(item, Array) else math.inf if item > 0 else -math.inf for item in operands])
    return prepare(op, operands, caller)


def _as_operand(operands: tuple[Any, ...], position: Int, spec: Spec, caller: str) -> Any:
    item = operands[position]
    return operand(item) if type(item) is Array else (encode(item, spec.dtypes[position], caller), None)


def _with_an_array(operands: Sequence[Any], caller: str) -> tuple[Any, ...]:
    """Arrays and scalars, of which at least one is an array."""
    converted = as_arrays_or_scalars(operands, caller)
    if not any(isinstance(item, Array) for item in converted):
        # A NumPy scalar has a dtype, and a Python number must stay weak beside it.
        strong = next((n for n, item in enumerate(converted) if isinstance(item, np.generic)), 0)
        converted[strong] = as_array(converted[strong], caller)
    return tuple(converted)


def as_arrays_or_scalars(operands: Sequence[Any], caller: str, like: Array | None = None) -> list[Any]:
    """Scalars as they are, and other operands as arrays on the device of `like`, or else of the first array."""
    like = first_array(operands) if like is None else like
    return [item if scalar_type(item) is not None else as_array(item, caller, like) for item in operands]


def _check_exponent(base: Any, exponent: Any, caller: str) -> Any:
    """`exponent`, of which an integer power takes no negative one. One on the host raises now, and not at a read."""
    if not (isinstance(base, OPERANDS) and isinstance(exponent, OPERANDS)) or exponent.__class__ is float:
        return exponent
    operands = as_arrays_or_scalars((base, exponent), caller)
    ours = operands[1]
    if dtypes.kind(common_dtype(operands)) not in "iu" or dtypes.kind(common_dtype((ours,))) != "i":
        return ours
    message = f"{caller}: integers cannot be raised to a negative power; convert with astype"
    if first_array((exponent,)) is not None:
        return require(ours >= 0, message, clone(ours), together=False) if getattr(operands[0], "size", 1) else ours
    if is_traced(exponent) and decide(operator.ge, exponent, 0):
        return ours
    if (host := np.asarray(exponent)).size and host.min() < 0:
        raise ValueError(f"{message}, got {host.min()}")
    return ours


def _special_power(base: Any, exponent: Any) -> ScalarOp | None:
    """The cheaper op for a scalar exponent, if it has one."""
    if type(base) is Array and type(exponent) in (int, float) and base.dtype in dtypes.FLOATS:
        return scalar_ops.FIXED_POWERS.get(exponent)
    if is_traced(exponent) and not decide(scalar_ops.FIXED_POWERS.__contains__, exponent):
        return None
    base, exponent = base if type(base) is Array else value_of(base), pinned(exponent)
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
    return apply_to(op, operands, caller or op.name)


def apply_to(op: ScalarOp, operands: tuple[Any, ...], caller: str) -> Array:
    """`apply` for a tuple."""
    selected: Array | None = apply_to_selections(op, operands, caller)
    if selected is not None:
        return selected
    spec, prepared = prepare(op, operands, caller)
    return _record_on_sources(spec, prepared) if len(prepared) == 2 else record_operands(spec, prepared)


def _record_on_sources(spec: Spec, operands: tuple[Any, ...]) -> Array:
    """`record_operands`, which reads an element such as `x[i]` where it lies and not through its pending copy."""
    first, second = _element_copy(operands[0], spec.inputs[0]), _element_copy(operands[1], spec.inputs[1])
    if first is not None or second is not None:
        left = operands[:1] if first is None else first.operands
        right = operands[1:] if second is None else second.operands
        result = record_operands(spec, left + right) if left and right else None
        # Another thread that has written the element meanwhile has had the copy stored first.
        if result is not None and (first is None or first.buffer is None) and (second is None or second.buffer is None):
            return result
    return record_operands(spec, operands)


def _element_copy(pair: tuple[Any, ...], view: Layout | None) -> Value | None:
    """The operand's value, if that only copies one element and its source would do as well."""
    if view is None:
        return None
    value: Value = pair[0]
    spec, sources = value.spec, value.operands
    if spec.op is not _COPY or not sources or spec.layout.shape or spec.inputs[0] is not spec.layout:
        return None
    source: Value = sources[0][0]
    is_alike: bool = value.faults is None and value.marks is None and source.marks is None
    return value if is_alike and source.context is value.context and view.dtype is spec.layout.dtype else None


def apply_to_selections(op: ScalarOp, operands: tuple[Any, ...], caller: str) -> Array | None:
    """The result, if an operand is a selection and none has to be counted."""
    for item in operands:
        if type(item) is Array:
            x: Array = item
            if (selection := x._selection) is not None:
                result: Array | None = selection.combine(op, operands, caller)
                return result
    return None


def _refuse_options(op: ScalarOp, *rest: Any) -> Array:
    raise TypeError(f"{op.name}: it takes its operands alone, and no out, where or dtype")


def make_unary(op: ScalarOp, with_options: Callable[..., Array] = _refuse_options) -> Callable[..., Array]:
    """`apply` for an op of one operand. `with_options` gets op, operands, out, where and dtype if any is set."""
    name = op.name

    def function(x: Any, /, out: Array | None = None, where: Any = True, dtype: Any = None) -> Array:
        if out is not None or where is not True or dtype is not None:
            return with_options(op, (x,), out, where, dtype)
        return apply_to(op, (x,), name)

    return function


def make_binary(op: ScalarOp, with_options: Callable[..., Array] = _refuse_options) -> Callable[..., Array]:
    """`make_unary` for two operands."""
    name = op.name

    def function(x1: Any, x2: Any, /, out: Array | None = None, where: Any = True, dtype: Any = None) -> Array:
        if out is not None or where is not True or dtype is not None:
            return with_options(op, (x1, x2), out, where, dtype)
        return apply_to(op, (x1, x2), name)

    return function


def make_operator(op: ScalarOp) -> Callable[[Array, Any], Any]:
    """The operator for `array <op> other`."""
    name = op.name

    def function(x: Array, other: Any, /) -> Any:
        return apply_to(op, (x, other), name) if _accepts_operand(op, x, other) else _delegate_to(other, op, x)

    return function


def _accepts_operand(op: ScalarOp, x: Array, other: Any) -> bool:
    """Whether an operator of `x` takes `other`. An integer scalar leaves a list to Python, which repeats it."""
    if type(other) is Array or type(other) is float or type(other) is int:
        return True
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


def make_reflected(op: ScalarOp) -> Callable[[Array, Any], Any]:
    """The operator for `other <op> array`."""
    name = op.name

    def function(x: Array, other: Any, /) -> Any:
        return apply_to(op, (other, x), name) if _accepts_operand(op, x, other) else NotImplemented

    return function


def mul_no_nan(g: Array, partial: Any) -> Array:
    """`g * partial`, and zero wherever either is."""
    return apply(scalar_ops.mul_no_nan, g, partial)
