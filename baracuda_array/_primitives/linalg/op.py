"""Running matrix factorisations. They have several results and can fail, so they launch at the call."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._array.array import Array
from ..._array.record import clone, current_context, depends_on, new_empty, new_full
from ..._array.tape import requires_grad, with_custom_vjp
from ..._core.dtypes import DType
from ..._core.layout import Shape, dense_strides, layout_of
from ..._fusion.schedule import Stage
from ..._planning import plan as planning
from ..._runtime import pending
from ..._runtime.launch import run_stage
from .descriptor import LinalgDescriptor


def factorize(routine: str, inputs: Sequence[Array], dtype: DType, width: int = 0) -> list[Array]:
    """The operands of a Factorization after it has run on copies of `inputs`, which are the first of them.

    The inputs have the same leading axes. Where there is nothing to factorise, the results are zeros.
    """
    if requires_grad(*inputs):
        return with_custom_vjp(routine, inputs, lambda: (factorize(routine, inputs, dtype, width), None), None)
    first = inputs[0]
    (*batch, rows, columns), backend, context = first.shape, first._layout.backend, current_context(first)
    problem = LinalgDescriptor(routine, dtype, math.prod(batch), rows, columns, width)

    def new(kind: DType, shape: Shape) -> Array:
        whole = (*batch, *shape)
        order = (*range(len(batch)), *reversed(range(len(batch), len(whole))))
        layout = layout_of(backend, kind, whole, dense_strides(whole, order))
        return new_empty(layout, context) if shape and first.size else new_full(layout, 0, routine, context)

    if not first.size:
        return [new(*operand) for operand in problem.operands()]
    plan = planning.select(backend, problem, context.preferences)
    operands = [_column_major(x, dtype) if x.ndim == first.ndim else clone(x, row_major=True) for x in inputs]
    operands += [new(*operand) for operand in problem.operands()[len(inputs) :]]
    values = [x._storage.value for x in operands]
    pending.evaluate(values)
    workspace = [pending.allocate(context.stream, plan.workspace_size)] if plan.workspace_size else []
    addresses = []
    for x, value in zip(operands, values, strict=True):
        assert value.buffer is not None
        value.buffer.write_on(context.stream)
        value.context = context
        depends_on(x, *inputs)
        addresses.append(value.buffer.address if x.size else 0)
    # Nothing else can reach these buffers yet, so the routine, which may wait for the device, needs no lock.
    stage = Stage.alone(plan, problem, routine)
    run_stage(stage, context.stream, (*addresses, *(buffer.address for buffer in workspace)))
    return operands


def _column_major(x: Array, dtype: DType) -> Array:
    return clone(x.mT, dtype, row_major=True).mT
