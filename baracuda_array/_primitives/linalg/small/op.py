"""The records of the routines for small matrices. Each caller supplies the composite, which takes any size."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ...._array.array import Array
from ...._array.bind import bind
from ...._core.layout import Layout, Strides, layout_of, merge_axes
from ...._planning.op import ArraySpec, KernelCall, Op
from . import cuda
from .descriptor import RESULTS, TAKE_TWO, SmallDescriptor


def describe_stacks(inputs: Sequence[ArraySpec]) -> tuple[list[Strides], dict[str, Layout]]:
    """For the inputs `a` and any `b`: the steps between their matrices, rows and columns, and the layouts of those
    that must be copied, as their matrices are not evenly spaced. A vector for each matrix counts as one row."""
    batch = inputs[0].layout.shape[:-2]
    strides: list[Strides] = []
    copied = {}
    for name, (layout, _) in zip("ab", inputs, strict=False):
        if len(merge_axes(batch, layout.strides[: len(batch)])) > 1:
            layout = copied[name] = layout_of(layout.backend, layout.dtype, layout.shape)
        ((_, step),) = merge_axes(batch, layout.strides[: len(batch)]) or [(1, 0)]
        strides.append((step, *(0, *layout.strides[len(batch) :])[-2:]))
    return strides, copied


def _describe(routine: str, *inputs: ArraySpec, width: int = 0) -> KernelCall | None:
    first = inputs[0].layout
    *batch, rows, columns = first.shape
    if not all(x.layout.size for x in inputs):
        return None
    strides, copied = describe_stacks(inputs)
    problem = SmallDescriptor(routine, first.dtype, math.prod(batch), rows, columns, width, *strides)
    made = {
        name: layout_of(first.backend, dtype, (*batch, *shape)) for name, (dtype, shape) in problem.shapes().items()
    }
    return KernelCall(problem, tuple([made.get(name) for name in RESULTS[routine]]), copied)


def small_op(routine: str, composite: Callable[..., Any]) -> Op:
    """The op for a routine of SmallDescriptor. It takes stacks in the working dtype, and any `width` as a parameter."""

    def vmap(*stacks: Array, **params: int) -> Any:
        return bind(op, *stacks, **params)

    op = Op(
        routine,
        cuda.ALGORITHMS[routine],
        functools.partial(_describe, routine),
        inputs=("a", "b") if routine in TAKE_TWO else ("a",),
        results=RESULTS[routine],
        composite=composite,
        vmap=vmap,
    )
    return op
