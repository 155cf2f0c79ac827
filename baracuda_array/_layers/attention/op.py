"""Attention and its gradients, on arrays with the four axes of the descriptor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._array.array import Array
from ..._array.batching import Batcher, draw_indices, merge_first, split_first
from ..._array.bind import bind
from ..._array.record import context_of
from ..._array.tape import Pullback, save_for_backward
from ..._core import dtypes
from ..._core.backend import Backend
from ..._core.layout import layout_of
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.operands import Tensor
from . import composite, cuda
from .composite import Inputs
from .descriptor import AttentionDescriptor


def _descriptor(inputs: Sequence[ArraySpec | None], scale: float, causal: bool, dropout: float) -> AttentionDescriptor:
    q, k, v, mask, slopes = (x and Tensor(x.layout.shape, x.layout.strides, x.alignment) for x in inputs)
    dtype, _, _, mask_dtype, _ = (x.layout.dtype if x else None for x in inputs)
    assert q and k and v and dtype is not None
    return AttentionDescriptor(dtype, q, k, v, scale, causal, mask, mask_dtype, slopes is not None, dropout)


def _call(problem: AttentionDescriptor, backend: Backend, results: Sequence[str]) -> KernelCall:
    layouts = {
        name: layout_of(backend, item[1], item[0].shape, item[0].strides)
        for name, item in problem.tensors.items()
        if item and name not in ("q", "k", "v", "mask")
    }
    return KernelCall(problem, tuple(map(layouts.get, results)), layouts)


def _describe(q: ArraySpec, *others: ArraySpec | None, statistic: bool = False, **options: Any) -> KernelCall | None:
    problem = _descriptor((q, *others), **options)._replace(statistic=statistic)
    return _call(problem, q.layout.backend, ATTENTION.results) if q.layout.size else None


def _describe_backward(q: ArraySpec, *others: ArraySpec | None, wanted: tuple[bool, ...], **options: Any) -> KernelCall:
    problem = _descriptor((q, *others[:4]), **options)._replace(statistic=True, backward=True)
    return _call(problem, q.layout.backend, ATTENTION_BACKWARD.results)


def _composite_arguments(
    arrays: Sequence[Any], key: bytes, position: bytes, scale: float, causal: bool, dropout: float
) -> tuple[AttentionDescriptor, Inputs, Sequence[bytes]]:
    specs = [None if x is None else ArraySpec(x._layout, 0) for x in arrays]
    return _descriptor(specs, scale, causal, dropout), Inputs(*arrays), (key, position)


def _composite(*inputs: Array, statistic: bool = False, **params: Any) -> tuple[Array, None]:
    problem, arrays, stream = _composite_arguments(inputs, **params)
    return composite.attend(problem, arrays, stream, inputs[0]._layout.as_strided(*problem.out[:2])), None


def attend(batchers: Sequence[Batcher], *inputs: Any, **params: Any) -> Array:
    """The first result of ATTENTION. The heads of each example of `batchers` get draws of their own."""
    if not batchers:
        return bind(ATTENTION, *inputs, **params)[0]
    problem, arrays, stream = _composite_arguments(inputs, **params)
    q = inputs[0]._layout
    heads = draw_indices(layout_of(q.backend, dtypes.int64, q.shape[:2]), context_of(inputs[0]), batchers)
    return composite.attend(problem, arrays, (*stream, heads), q.as_strided(*problem.out[:2]))


def _vmap(*stacks: Array | None, **params: Any) -> list[Array] | None:
    """The examples are more of the batch."""
    q = stacks[0]
    assert q is not None
    if params["dropout"] or any(x is not None and x.shape[1] != q.shape[1] for x in stacks):
        return None
    return [split_first(bind(ATTENTION, *[None if x is None else merge_first(x) for x in stacks], **params)[0], len(q))]


def _backward_composite(*inputs: Array, wanted: tuple[bool, ...], **params: Any) -> list[Array | None]:
    return composite.gradients(*_composite_arguments(inputs[:5], **params), wanted, inputs[6])


def _vjp(wanted: Sequence[bool], results: Sequence[Any], *inputs: Array, statistic: bool, **params: Any) -> Pullback:
    # Only the kernels make and use the statistic. The composite starts from the inputs alone.
    *given, out, totals = save_for_backward((*inputs, *((None, None) if results[1] is None else results)))
    of_main, of_bias = (*wanted[:3], False, False), (False, False, False, *wanted[3:])

    def pullback(g: Array) -> Sequence[Array | None]:
        arrays = *given, out, g, totals
        if totals is None or not any(of_main):
            return _backward_composite(*arrays, wanted=tuple(wanted), **params)
        found = bind(ATTENTION_BACKWARD, *arrays, wanted=of_main, **params)[:3]
        return [*found, *_backward_composite(*arrays, wanted=of_bias, **params)[3:]] if any(of_bias) else found

    return pullback


ATTENTION = Op(
    "attention", cuda.ALGORITHMS, _describe, inputs=Inputs._fields, results=("out", "statistic"),
    scalars=("key", "position"), composite=_composite, vjp=Vjp(_vjp, {"statistic": True}, after_composite=True),
    vmap=_vmap,
)  # fmt: skip
ATTENTION_BACKWARD = Op(
    "attention_backward", cuda.ALGORITHMS, _describe_backward,
    inputs=(*Inputs._fields, "out", "cotangent", "statistic"), results=("dq", "dk", "dv"), scalars=ATTENTION.scalars,
    composite=_backward_composite,
)  # fmt: skip
