"""The cross entropy of logits whose classes lie along axis 1, or the only one."""

from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import arange_like, cast
from ..._array.slicing import along
from ..._array.tape import Pullback, requires_grad, save_for_backward
from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, dense_strides, layout_of, memory_order
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.gather import check_range
from ..._standard.elementwise import exp, log
from ..._standard.manipulation import expand_dims
from ..._standard.searching import where
from ..._standard.statistical import sum
from ..._transforms.reverse_mode import vjp
from ..losses import reduce_losses
from ..rows.descriptor import rows_along
from ..softmax.composite import peak_of
from . import cuda
from .descriptor import CrossEntropyDescriptor


def without_axis(values: Shape, axis: int) -> Shape:
    """`values` less one."""
    return values[:axis] + values[axis + 1 :]


def class_error_context(caller: str, count: int) -> str:
    """What to say of a class that is out of range."""
    return f"{caller} with {count} classes"


def mask_ignored(classes: Array, ignored: int) -> tuple[Array, Array]:
    """Which rows count, and the classes with zero for the others."""
    kept = cast(classes, dtypes.int64) != ignored
    return kept, where(kept, classes, 0)


def _composite(
    x: Array,
    target: Array,
    weight: Array | None,
    *,
    dtype: DType,
    reduction: str,
    smoothing: float,
    ignored: int,
    **_: Any,
) -> Array:
    axis = min(x.ndim - 1, 1)
    wide, count = cast(x, dtypes.compute_dtype(dtype)), x.shape[axis]
    shifted = wide - peak_of(wide, (axis,))
    log_total = log(sum(exp(shifted), axis))
    weights = None if weight is None else along(weight, axis, x.ndim)

    def expected(masses: Array) -> Array:
        """The sum of `masses` times the negative log-probabilities. Its sums do not wait for `log_total`."""
        return sum(masses, axis) * log_total - sum(masses * shifted, axis)

    if target.dtype in dtypes.FLOATS:
        masses = cast(target, wide.dtype)
        masses = masses * (1 - smoothing) + smoothing / count if smoothing else masses
        return reduce_losses(expected(masses if weights is None else masses * weights), reduction, dtype)
    kept, classes = mask_ignored(target, ignored)
    narrow = dtypes.int32 if count < 2**31 else dtypes.int64
    hit = along(cast(arange_like(count, x), narrow), axis, x.ndim) == expand_dims(cast(classes, narrow), axis)
    hit = check_range(classes, count, class_error_context("cross_entropy", count), hit)
    losses, shares = log_total - sum(where(hit, shifted, 0), axis), cast(kept, wide.dtype)
    if weights is not None:
        shares = where(kept, sum(where(hit, weights, 0), axis), 0)
        losses = losses * shares
    if smoothing:
        spread = count * log_total - sum(shifted, axis) if weights is None else expected(weights)
        losses = losses * (1 - smoothing) + spread * (smoothing / count)
    return reduce_losses(where(kept, losses, 0), reduction, dtype, sum(shares) if reduction == "mean" else None)


def _describe(
    x: ArraySpec, target: ArraySpec, weight: ArraySpec | None, *, dtype: DType, reduction: str, smoothed: bool,
    saves: bool = False,
) -> KernelCall | None:  # fmt: skip
    logits, backend = x.layout.compact(), x.layout.backend
    if not logits.size or dtype is not logits.dtype:
        return None
    axis, classes = min(len(logits.shape) - 1, 1), None if target.layout.dtype in dtypes.FLOATS else target.layout.dtype
    problem = CrossEntropyDescriptor(rows_along(*x, (axis,)), classes, weight is not None, smoothed, reduction, saves)
    shape, (summaries, wide) = without_axis(logits.shape, axis), problem.summaries
    losses = layout_of(backend, dtype, shape, dense_strides(shape, memory_order(without_axis(logits.strides, axis))))
    result = losses if reduction == "none" else layout_of(backend, dtype, ())
    layouts = {"target": logits if classes is None else losses.compact(classes)}
    layouts["weight"] = layout_of(backend, wide, (logits.shape[axis],))
    context = None if classes is None else class_error_context("cross_entropy", logits.shape[axis])
    return KernelCall(problem, (result, layout_of(backend, wide, summaries) if saves else None), layouts, context)


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], x: Array, target: Array, weight: Array | None, **params: Any
) -> Pullback:
    saved = save_for_backward((x, target, weight, results[1]))
    return lambda g: bind(CROSS_ENTROPY_BACKWARD, *saved, g, **params)


def _describe_backward(
    x: ArraySpec, target: ArraySpec, weight: ArraySpec | None, summaries: ArraySpec, g: ArraySpec, **params: Any
) -> KernelCall:
    forward = _describe(x, target, weight, **params)
    assert forward is not None and forward.results[0] is not None
    layouts = {**forward.layouts, **({"cotangent": forward.results[0]} if g.layout.shape else {})}
    return KernelCall(forward.descriptor._replace(backward=True), (x.layout.compact(),), layouts)


def _backward_composite(
    x: Array, target: Array, weight: Array | None, summaries: Array, g: Array, **params: Any
) -> Any:
    return vjp(lambda logits: _composite(logits, target, weight, **params), x)[1](g)


#: The target holds int32 or int64 classes, or probabilities of `dtype`, which is that of the result.
CROSS_ENTROPY = Op(
    "cross_entropy", cuda.ALGORITHMS, _describe, inputs=("x", "target", "weight"), results=("result", "summaries"),
    scalars=("smoothing", "ignored"), composite=_composite,
    vjp=Vjp(_vjp, {"saves": True}, unless=lambda x, target, weight, **_: requires_grad(target, weight)),
)  # fmt: skip
CROSS_ENTROPY_BACKWARD = Op(
    "cross_entropy_backward", cuda.BACKWARD_ALGORITHMS, _describe_backward,
    inputs=(*CROSS_ENTROPY.inputs, "summaries", "cotangent"), scalars=CROSS_ENTROPY.scalars,
    composite=_backward_composite,
)  # fmt: skip
