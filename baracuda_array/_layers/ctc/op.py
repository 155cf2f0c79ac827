"""The CTC loss of each sample, in the dtype of the arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.bind import bind
from ..._array.record import arange_like, cast, constant, to_compute_dtype
from ..._array.tape import Pullback, requires_grad, save_for_backward, with_custom_vjp
from ..._core import dtypes
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._primitives.gather_scatter.gather import check_range, take_slices
from ..._standard.elementwise import clip, logaddexp, maximum
from ..._standard.indexing import take_along_axis
from ..._standard.manipulation import concat
from ..._standard.searching import where
from ..._standard.statistical import sum
from ..._transforms.reverse_mode import vjp
from . import cuda
from .descriptor import CtcDescriptor


def _error_context(classes: int) -> str:
    return f"ctc_loss with {classes} classes"


def _sum_paths(x: Array, labels: Array, used: Array, counts: Array, blank: int) -> Array:
    """Minus the logarithm of the sum over all alignments. kernels/ctc/ctc.cuh explains the states."""
    wide = to_compute_dtype(x)
    labels = where(arange_like(labels.shape[1], x) < counts[:, None], labels, blank)
    labels = check_range(labels, x.shape[2], _error_context(x.shape[2]), clip(labels, 0, x.shape[2] - 1))
    states, ends = arange_like(2 * labels.shape[1] + 1, x), 2 * cast(counts, dtypes.int64)[:, None]
    classes = where(states % 2 == 1, take_slices(labels, maximum(states - 1, 0) // 2, 1), blank)
    skips = classes != take_slices(classes, maximum(states - 2, 0), 1)
    emissions = take_along_axis(wide, classes[None], axis=2)
    never = constant(-math.inf, (len(labels), 2), wide.dtype, x)
    alpha = where(states == 0, 0, never[:, :1])
    for frame in range(len(x)):
        earlier = concat([never, alpha], axis=1)
        arriving = logaddexp(logaddexp(alpha, earlier[:, 1:-1]), where(skips, earlier[:, :-2], -math.inf))
        alpha = where(used[:, None] > frame, arriving + emissions[frame], alpha)
    last, before = (sum(where(states == end, alpha, 0), 1) for end in (ends, ends - 1))
    total = logaddexp(last, where(counts > 0, before, -math.inf))
    return where(counts > labels.shape[1], math.inf, -total)


def _composite(x: Array, labels: Array, used: Array, counts: Array, *, blank: int, **_: Any) -> Array:
    """`_sum_paths`, with a gradient of NaN in every frame of a sample whose loss is not finite."""
    losses = _sum_paths(x, labels, used, counts, blank)
    if not requires_grad(x):
        return losses
    finite = abs(losses) < math.inf

    def backward(saved: tuple[Array, Array], _: object, g: Array) -> list[Array]:
        finite, used = saved
        spoiled = ~finite & (g != 0) & (arange_like(len(x), g)[:, None] < used)
        return [where(finite, g, 0), where(spoiled[..., None], math.nan, constant(0, x.shape, x.dtype, g))]

    return with_custom_vjp("ctc_loss", [losses, x], lambda: ([losses], (finite, used)), backward)[0]


def _describe(x: ArraySpec, labels: ArraySpec, *lengths: ArraySpec, saves: bool = False) -> KernelCall | None:
    source = x.layout
    if not source.size:
        return None
    (frames, samples, classes), wide, width = source.shape, dtypes.compute_dtype(source.dtype), labels.layout.shape[1]
    problem = CtcDescriptor(source.dtype, source.shape, source.strides, source.compact().strides, width, saves)
    dense = functools.partial(layout_of, source.backend)
    results = dense(wide, (samples,)), dense(wide, (samples, frames, problem.states)) if saves else None
    layouts = dict.fromkeys(("input_lengths", "target_lengths"), dense(dtypes.int32, (samples,)))
    layouts |= {"labels": dense(dtypes.int64, (samples, width)), "cotangent": results[0]}
    return KernelCall(problem, results, layouts, _error_context(classes))


def _vjp(wanted: Sequence[bool], results: Sequence[Array], *inputs: Array, blank: int, **_: Any) -> Pullback:
    saved = save_for_backward((*inputs, *results))
    return lambda g: bind(CTC_BACKWARD, *saved, g, blank=blank)


def _describe_backward(x: ArraySpec, labels: ArraySpec, *others: ArraySpec) -> KernelCall:
    forward = _describe(x, labels, saves=True)
    assert forward is not None
    return KernelCall(forward.descriptor._replace(backward=True), (x.layout.compact(),), forward.layouts)


def _backward_composite(x: Array, labels: Array, used: Array, counts: Array, *rest: Array, blank: int) -> Any:
    return vjp(lambda log_probs: _composite(log_probs, labels, used, counts, blank=blank), x)[1](rest[-1])


CTC = Op(
    "ctc", cuda.ALGORITHMS, _describe, inputs=("x", "labels", "input_lengths", "target_lengths"),
    results=("losses", "alphas"), scalars=("blank",), composite=_composite, vjp=Vjp(_vjp, {"saves": True}),
)  # fmt: skip
CTC_BACKWARD = Op(
    "ctc_backward", cuda.ALGORITHMS, _describe_backward, inputs=(*CTC.inputs, *CTC.results, "cotangent"),
    results=("gradient",), scalars=("blank",), composite=_backward_composite,
)  # fmt: skip
