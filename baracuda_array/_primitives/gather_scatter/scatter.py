"""Recording scatters: writes to the elements that an index picks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._array.array import Array, alignment, broadcast_view, operand, region, view
from ..._array.assign import fit_to_shape
from ..._array.checks import error_flag
from ..._array.index_spec import IndexSpec
from ..._array.record import arange_like, cast, clone, constant, current_context, reshape_to
from ..._array.tape import detach, record_write, requires_grad
from ..._array.ufuncs import apply
from ..._core import dtypes, scalar_ops
from ..._core.backend import Buffer
from ..._core.cache import bounded_put
from ..._core.device_errors import Check
from ..._core.layout import dense_strides
from ..._core.scope import current_scope, running_tapes, scope
from ..._core.spec import Kind
from ..._fusion.schedule import Stage
from ..._planning import plan as planning
from ..._runtime import pending, writes
from ..._runtime.launch import NeedsData, run_stage
from ..._runtime.value import faults_of
from ..sort.op import SORT
from .compaction import COMPACT
from .descriptor import AccumulateDescriptor, IndexDescriptor
from .gather import describe, gather, has_work, is_at, nothing_picked

#: The descriptor of each call of `scatter_by`, and what to blame for a bad index.
_scatters: dict[tuple[Any, ...], tuple[IndexDescriptor, str | Check | None]] = {}


def is_distinct(index: Array) -> bool:
    """Whether the op that made an index array shows that no two of its elements are equal."""
    spec, layout = index._storage.value.spec, index._layout
    if spec.kind is Kind.INPUT or spec.layout.dtype is not layout.dtype or layout.distinct < layout.size:
        return False
    ranks = spec.op is SORT and spec.params[1] and spec.layout.size == spec.layout.shape[-1]
    return spec.kind is Kind.IOTA or ranks or (spec.op is COMPACT and len(spec.inputs) == 2)


def scatter(picks: IndexSpec, values: Array, *, repeats: bool = True) -> None:
    """Store `values`, which broadcast to the picks' shape, in the picked elements. The last value for a place wins.

    Without `repeats` the caller knows that no place is picked twice. Picks with unlike indices must not overlap.
    """
    if current_scope().tracing:
        raise NeedsData
    if has_work(picks):
        write_picked(*_prepared(picks, values, repeats))
    else:
        nothing_picked(picks, picks.within)


def scatter_by(
    pick: Callable[[Array, Any, int], IndexSpec], x: Array, index: Array, values: Array, caller: str
) -> None:
    """`scatter` of `values`, which are yet to be fitted, to `pick(x, index, 0)`. It looks the layouts up."""
    arrays, repeats = (x, index, values), not is_distinct(index)
    key = (pick, x._layout, index._layout, values._layout, alignment(x), alignment(values), repeats)
    plain = scope.get() is None and not running_tapes and not _may_change(index, x) and not _may_change(values, x)
    if plain and (known := _scatters.get(key)):
        pending.evaluate([part._storage.value for part in arrays])
        write_picked(known[0], IndexSpec(x, x, index, known[0].length, known[0].step, known[1]), values)
        return
    picks = pick(x, index, 0)
    values = fit_to_shape(values, picks.origin.shape, caller)
    if not (plain and picks.origin.size and picks.length):
        return scatter(picks, values, repeats=repeats)
    descriptor, picks, values = _prepared(picks, values, repeats)
    if all(map(is_at, (picks.origin, picks.index, values), arrays)):
        bounded_put(_scatters, key, (descriptor, picks.error_context))
    write_picked(descriptor, picks, values)


def _prepared(picks: IndexSpec, values: Array, repeats: bool) -> tuple[IndexDescriptor, IndexSpec, Array]:
    """The arguments of `write_picked`."""
    origin = picks.origin
    # Picks that differ along these axes can have one place.
    rivals = [axis for axis, n in enumerate(origin.shape) if repeats and n > 1 and not origin._layout.strides[axis]]
    if rivals and requires_grad(values):
        values = _winners_alone(picks, values)
    plain = broadcast_view(apart(cast(values, origin.dtype), origin), origin.shape)
    # The host stores in order anyway, and any order will do for equal values.
    ordered = not origin._layout.backend.host_memory and any(plain._layout.strides[axis] for axis in rivals)
    index = broadcast_view(apart(_in_order(picks) if ordered else picks.index, origin), origin.shape)
    views = (origin._layout, index._layout, plain._layout)
    pending.evaluate([x._storage.value for x in (index, plain, origin)])
    descriptor = describe("scatter", views, picks.length, picks.step, (alignment(origin), alignment(plain)), ordered)
    return descriptor, picks._replace(index=index), plain


def _in_order(picks: IndexSpec) -> Array:
    """The index as an ordered scatter takes it: row-major, with an element for each pick of a whole row."""
    origin = picks.origin._layout
    index = broadcast_view(picks.index, origin.shape)
    steps = index._layout.strides
    shape = tuple(
        [1 if across and not step else n for n, across, step in zip(origin.shape, origin.strides, steps, strict=True)]
    )
    index = view(index, shape, steps)
    return index if index._layout.strides == dense_strides(shape) else clone(index, row_major=True)


def _winners_alone(picks: IndexSpec, values: Array) -> Array:
    """`values`, of which only the last for each place is tracked."""
    numbers = reshape_to(arange_like(picks.origin.size, picks.origin), picks.origin.shape)
    board = picks.onto(constant(0, picks.span().shape, dtypes.int64, picks.origin))
    scatter(board, numbers)
    return apply(scalar_ops.where, gather(board) == numbers, values, detach(values))


def write_picked(descriptor: IndexDescriptor | AccumulateDescriptor, picks: IndexSpec, values: Array) -> None:
    """Launch a scatter of any kind. The index and `values` are stored, and apart from the picked elements."""
    origin, context = picks.origin, current_context(picks.origin)
    plan = planning.select(origin._layout.backend, descriptor, context.preferences)
    plan.compile()
    sources = [operand(x) for x in (picks.index, values)]
    flag = error_flag(context, picks.error_context)
    op = descriptor.op if isinstance(descriptor, AccumulateDescriptor) else None
    scratch = []
    if isinstance(descriptor, IndexDescriptor) and descriptor.ordered:
        scratch.append(pending.allocate(context.stream, descriptor.last_pick_table.nbytes))
    # A kernel for sorted runs overwrites its values, and a tape may save them.
    noted = clone(values) if getattr(descriptor, "in_runs", False) and requires_grad(values, origin) else values
    if noted is not values:
        pending.evaluate([noted._storage.value])

    def run(target: Buffer) -> None:
        index, plain, fault = (
            writes.address_for_reading(value, context) + offset for value, offset in (*sources, (flag, 0))
        )
        stage = Stage.alone(plan, descriptor, descriptor.family)
        operands = (target.address + origin._offset, index, fault, plain, *(buffer.address for buffer in scratch))
        run_stage(stage, context.stream, operands)

    def write() -> None:
        writes.with_exclusive_access([region(picks.within)], context, run, faults=faults_of([*sources, (flag, 0)]))

    record_write(origin._storage, lambda tape: tape.scattering(op, picks, noted), write)


def apart(x: Array, target: Array) -> Array:
    """`x`, or a copy if writing to `target` could change it."""
    return clone(x) if _may_change(x, target) else x


def _may_change(x: Array, target: Array) -> bool:
    shared = x._storage is target._storage or (x._storage.value.exported and target._storage.value.exported)
    return shared or target._layout.backend.host_memory
