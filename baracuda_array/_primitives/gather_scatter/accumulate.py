"""Scatters in which every value for a place counts."""

import functools
import math
from collections.abc import Callable, Sequence

from ..._array.array import Array, alignment, broadcast_view, permute, view
from ..._array.assign import assign
from ..._array.index_spec import IndexSpec
from ..._array.record import arange_like, batcher_of, cast, clone, current_context, depends_on, record, reshape_to
from ..._array.tape import requires_grad
from ..._array.ufuncs import apply, describe_kinds
from ..._core import dtypes, scalar_ops
from ..._core.device_errors import Check
from ..._core.dtypes import DType
from ..._core.scalar_ops import ScalarOp
from ..._core.scope import current_scope
from ..._core.spec import Kind, make_spec
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from ..._runtime import pending
from ..._runtime.launch import NeedsData
from ..sort.op import sort_along
from . import cpu
from .cuda import accumulate as kernels
from .descriptor import AccumulateDescriptor, order_matters
from .gather import check_indices, describe_move, has_work, nothing_picked, take_slices
from .scatter import SCATTER, unaliased, write_picked

OPS = (scalar_ops.add, scalar_ops.multiply, scalar_ops.minimum, scalar_ops.maximum)
_FOR_BOOLEANS = {scalar_ops.add: scalar_ops.maximum, scalar_ops.multiply: scalar_ops.minimum}
#: Single-precision sums are made in double precision where one element can get more than LONG_SUM values, if the copy
#: is no larger than the work. Beyond STALLING_SUM values they always are, since a running sum could stop growing.
LONG_SUM, STALLING_SUM = 1 << 16, 1 << 22


def _describe(
    within: ArraySpec, indexed: ArraySpec, index: ArraySpec, plain: ArraySpec, *, length: int, step: int,
    error_context: str | Check | None, op: ScalarOp, drop: bool, in_runs: bool,
) -> KernelCall:  # fmt: skip
    layouts = indexed.layout, index.layout, plain.layout
    places = describe_move(True, *layouts, length, step, index.alignment, plain.alignment)
    problem = AccumulateDescriptor(op, places, plain.layout.dtype, drop or in_runs, in_runs)
    return KernelCall(problem, (), error_context=error_context)


#: Takes the inputs of SCATTER.
ACCUMULATE = Op(
    "accumulate", (*kernels.ALGORITHMS, Algorithm.on_cpu(cpu.accumulate)), _describe, inputs=SCATTER.inputs, results=(),
    mutates=SCATTER.mutates,
)  # fmt: skip


def check_accumulates(op: ScalarOp, dtype: DType, caller: str) -> None:
    """Raise unless `accumulate` takes this op for an array of `dtype`."""
    if op not in OPS:
        raise TypeError(f"{caller}: only {', '.join(known.name for known in OPS)} can accumulate, got {op.name}")
    if op.cuda_expression(dtypes.kind(dtype)) is None:
        raise TypeError(f"{caller}: got {dtype}, but it takes {describe_kinds(op)} arrays")


def narrowest_index(largest: int) -> DType:
    """The smallest dtype for indices from zero to `largest`."""
    choices = ((8, dtypes.uint8), (16, dtypes.uint16), (31, dtypes.int32))
    return next((dtype for bits, dtype in choices if largest < 1 << bits), dtypes.int64)


def accumulate(op: ScalarOp, picks: IndexSpec, values: Array, *, drop: bool = False) -> None:
    """Combine `values`, which broadcast to the picks' shape, into the picked elements with one of OPS.

    With `drop` an index out of range is passed over, and the picks need no error_context.
    """
    if current_scope().tracing:
        raise NeedsData
    if drop and not picks.length:
        return
    if not has_work(picks):
        nothing_picked(picks, picks.within)
        return
    if (batcher := batcher_of((picks.origin, picks.index, values))) is not None:
        batcher.scatter(op, picks, values, functools.partial(accumulate, op, drop=drop))
        return
    within, origin = picks.within, picks.origin
    if origin.dtype is dtypes.bool_:
        op, values = _FOR_BOOLEANS.get(op, op), cast(values, dtypes.bool_)
    sorts = _sorts(op, origin)
    dtype = _working_dtype(op, picks, values.dtype, sorts)
    if dtype is not origin.dtype:
        # The index counts in strides, so the temporary must keep the gaps of a strided array.
        picks = picks.onto(clone(picks.span(), dtype))
    if dtypes.promote((dtype, values.dtype)) is not dtype:
        values = cast(values, dtype)
    target = picks.within
    if sorts:
        picks, values = _in_runs(picks, values, drop)
    index, plain = (broadcast_view(unaliased(x, target), picks.origin.shape) for x in (picks.index, values))
    picks, noted = picks._replace(index=index), plain
    if sorts and requires_grad(
        plain, target
    ):  # The kernel for sorted runs overwrites its values, which a tape may save.
        noted = clone(plain)
        pending.evaluate([x._storage.value for x in (plain, noted)])
    write_picked(
        ACCUMULATE, picks, plain, lambda tape: tape.scattering(op, picks, noted), op=op, drop=drop, in_runs=sorts
    )
    if target is not within:
        assign(within, target, op.name)


def accumulate_into_copy(
    op: ScalarOp, x: Array, locate: Callable[[Array], IndexSpec], values: Array, sources: Sequence[Array]
) -> Array:
    """A copy of `x`, with `values` combined into the elements that `locate` picks from it.

    To `plans.select` this is one op of `x` and `sources`, the arrays from which the indices and the values were made.
    """
    result = clone(x)
    picks = locate(result)
    if not current_scope().tracing or not picks.origin.size or not picks.length:
        accumulate(op, picks, values)
        return result
    if x.dtype is dtypes.bool_:
        op = _FOR_BOOLEANS.get(op, op)
    sorts = _sorts(op, x)
    views = picks.origin._layout, picks.index._layout, values._layout
    places = describe_move(True, *views, picks.length, picks.step, alignment(picks.index), alignment(values))
    places = places._replace(dtype=_working_dtype(op, picks, values.dtype, sorts))
    problem, operands = AccumulateDescriptor(op, places, values.dtype, sorts, sorts), [x, *sources]
    # This stands for all the launches while they are traced, and is never launched itself.
    inputs, types = tuple(part._layout for part in operands), tuple(part.dtype for part in operands)
    return record(make_spec(Kind.CALL, ACCUMULATE, result._layout, inputs, types, problem), operands)


def _sorts(op: ScalarOp, x: Array) -> bool:
    """Whether to sort the values by place. The host is in order anyway; no GPU has an atomic complex product."""
    return not x._layout.backend.host_memory and (
        (current_context(x).preferences.deterministic and order_matters(op, x.dtype))
        or (op is scalar_ops.multiply and dtypes.kind(x.dtype) == "c")
    )


def _working_dtype(op: ScalarOp, picks: IndexSpec, value_dtype: DType, sorts: bool) -> DType:
    """The dtype in which to accumulate. If it is not that of the picks, the work goes through a temporary."""
    origin = picks.origin
    dtype = dtypes.compute_dtype(origin.dtype)
    if dtypes.kind(dtype) in "biu":
        common = dtypes.promote((dtype, value_dtype))
        # Sums and products wrap alike at any width, but a value that has wrapped would compare wrongly.
        if op in (scalar_ops.minimum, scalar_ops.maximum) and dtypes.kind(common) in "iu":
            dtype = common
        return dtype if dtype.itemsize >= 4 else dtypes.int32
    if op is scalar_ops.add and not sorts:
        repeats = math.prod(n for n, stride in zip(origin.shape, origin._layout.strides, strict=True) if not stride)
        if repeats > STALLING_SUM or (repeats > LONG_SUM and picks.span().size <= origin.size):
            return dtypes.promote((dtype, dtypes.float64))
    return dtype


def _in_runs(picks: IndexSpec, values: Array, drop: bool) -> tuple[IndexSpec, Array]:
    """The same work as rows of values in the stable order of their places, with those out of range last."""
    checks = [check_indices(picks.index, picks.length, picks.error_context)] if picks.error_context and not drop else []
    origin, length, step = picks.origin, picks.length, picks.step
    shape, strides, index = origin.shape, origin._layout.strides, broadcast_view(picks.index, origin.shape)
    # Along these axes the elements of a row go to different places, so they need no sorting.
    across = [axis for axis in range(origin.ndim) if strides[axis] and not index._layout.strides[axis]]
    down = [axis for axis in range(origin.ndim) if axis not in across]
    index = permute(index, (*down, *across))[..., *[0] * len(across)]
    reaches = [(length - 1) * step, *((shape[axis] - 1) * strides[axis] for axis in down)]
    unit = math.gcd(step, *(strides[axis] for axis in down)) or 1
    lowest, places = sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) // unit + 1

    wide = cast(index, dtypes.int64)
    keys = apply(scalar_ops.where, wide < 0, wide + length, wide) * (step // unit) - lowest // unit
    for position, axis in enumerate(down):
        if strides[axis]:
            offsets = arange_like(shape[axis], origin) * (strides[axis] // unit)
            keys = keys + offsets[:, *[None] * (len(down) - position - 1)]
    keys = apply(scalar_ops.where, (index >= -length) & (index < length), keys, places)
    keys = reshape_to(cast(keys, narrowest_index(places)), (index.size,))
    order = sort_along(keys, 0, descending=False, positions=True)

    table = (index.size, *(shape[axis] for axis in across))
    rows = reshape_to(permute(broadcast_view(values, shape), (*down, *across)), table)
    start = view(origin, table, (0, *(strides[axis] for axis in across)), lowest)
    ascending = take_slices(keys, order, 0)[:, *[None] * len(across)]
    rows = cast(take_slices(rows, order, 0), origin.dtype)
    return IndexSpec(picks.within, start, ascending, places, unit, None), depends_on(rows, *checks)
