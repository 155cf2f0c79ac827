"""Matrix factorisations, which the libraries do in place, on copies. _standard/ has their derivatives."""

import functools
import math
from collections.abc import Sequence

from ..._array.array import Array, broadcast_view, permute, unpermute
from ..._array.batching import Batcher
from ..._array.bind import bind
from ..._array.record import arange_like, batcher_of, cast, clone, context_of, copy_to_layout, new_full, reshape_to
from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Layout, Shape, dense_strides, layout_of
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from . import cpu, cuda
from .descriptor import ROUTINES, LinalgDescriptor, is_batched
from .small.op import small_op


@functools.lru_cache(maxsize=1024)
def _column_major(like: Layout, dtype: DType, shape: Shape) -> Layout:
    """A stack of column-major operands of `shape`, one for each matrix of `like`."""
    rank = len(like.shape) - 2
    whole = (*like.shape[:rank], *shape)
    order = (*range(rank), *reversed(range(rank, len(whole))))
    return layout_of(like.backend, dtype, whole, dense_strides(whole, order))


def _descriptor(routine: str, a: Layout, dtype: DType, width: int) -> LinalgDescriptor:
    *batch, rows, columns = a.shape
    return LinalgDescriptor(routine, dtype, math.prod(batch), rows, columns, width)


def _describe(routine: str, a: ArraySpec, *others: ArraySpec, width: int) -> KernelCall:
    problem = _descriptor(routine, a.layout, a.layout.dtype, width)
    shapes = problem.shapes()
    return KernelCall(problem, tuple([_column_major(a.layout, *shapes[name]) for name in ROUTINES[routine][1]]))


def _vmap(routine: str, *stacks: Array, width: int) -> Sequence[Array]:
    return bind(OPS[routine], *stacks, width=width)


OPS = {
    routine: Op(
        routine,
        (*cuda.ALGORITHMS, Algorithm.on_cpu(cpu.plan)),
        functools.partial(_describe, routine),
        inputs=(*given, "status"),
        results=made,
        mutates=(*given, "status"),
        consumes=True,
        vmap=functools.partial(_vmap, routine),
    )
    for routine, (given, made) in ROUTINES.items()
}


def _solve_for_all(batcher: Batcher, routine: str, inputs: Sequence[Array], dtype: DType) -> list[Array]:
    """The examples of `vmap` share the matrices, so their right-hand sides stand side by side."""
    a, b, *others = inputs
    with batcher.around():
        order = (*range(1, b.ndim), 0, b.ndim)
        sides = permute(batcher.stack(b), order)
        columns = reshape_to(sides, (*b.shape[:-1], batcher.size * b.shape[-1]))
        factors, found, *rest = factorize(routine, [a, columns, *others], dtype, columns.shape[-1])
        return [factors, batcher.unstack(unpermute(reshape_to(found, sides.shape), order)), *rest]


def factorize(routine: str, inputs: Sequence[Array], dtype: DType, width: int = 0) -> list[Array]:
    """The operands of a LinalgDescriptor after it has run on copies of `inputs`, which are the first of them.

    The inputs have the same leading axes. Where there is nothing to factorise, the results are zeros. Of solve and inv
    only `b` and the status mean anything, and of reflect only `a`.
    """
    batcher = batcher_of(inputs)
    if inputs[0].size and "b" in ROUTINES[routine][0] and batcher is not batcher_of((inputs[0], *inputs[2:])):
        return _solve_for_all(batcher, routine, inputs, dtype)
    if routine in _SMALL:
        return list(bind(_SMALL[routine], *[cast(x, dtype) for x in inputs], width=width))
    return _in_place(routine, inputs, dtype, width)


def _in_place(routine: str, inputs: Sequence[Array], dtype: DType, width: int) -> list[Array]:
    first = inputs[0]

    def zeros(kind: DType, shape: Shape) -> Array:
        return new_full(_column_major(first._layout, kind, shape), 0, routine, context_of(first))

    if not first.size:
        return [zeros(*operand) for operand in _descriptor(routine, first._layout, dtype, width).shapes().values()]
    copies = [
        copy_to_layout(x, _column_major(x._layout, dtype, x.shape[-2:]))
        if x.ndim == first.ndim
        else clone(x, row_major=True)
        for x in inputs
    ]
    status = zeros(dtypes.int32, ())
    return [*copies, *bind(OPS[routine], *copies, status, width=width), status]


def _by_library(routine: str, a: Array, *others: Array, width: int) -> list[Array]:
    if routine == "inv" and not is_batched(math.prod(a.shape[:-2]), width):
        steps = arange_like(width, a)
        routine, others = "solve", (broadcast_view(steps[:, None] == steps, a.shape),)
    return _in_place(routine, [a, *others], a.dtype, width)


_SMALL = {
    name: small_op(name, functools.partial(_by_library, name)) for name in ("lu", "solve", "inv", "qr", "reflect")
}
