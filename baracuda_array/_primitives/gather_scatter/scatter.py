"""Scatters: writes to the elements that an index picks."""

import functools
from collections.abc import Callable
from typing import Any

from ..._array.array import Array, broadcast_view, make_view, view
from ..._array.assign import fit_to_shape
from ..._array.bind import bind
from ..._array.index_spec import IndexSpec
from ..._array.postponing import postpone_write
from ..._array.record import arange_like, batcher_of, cast, clone, constant, reshape_to
from ..._array.tape import Tape, detach, no_grad, record_write, requires_grad, unbroadcast
from ..._array.ufuncs import apply
from ..._core import dtypes, scalar_ops
from ..._core.cache import Cache
from ..._core.device_errors import Check
from ..._core.layout import dense_strides, layout_of
from ..._core.scope import current_scope, open_capture, running_tapes, scope
from ..._core.spec import Kind
from ..._planning.op import ArraySpec, KernelCall, Op
from ..._planning.plan import Algorithm
from ..._runtime import pending
from ..._runtime.launch import NeedsData
from ..._runtime.sharing import should_postpone
from . import cpu
from .cuda import indexed as kernels
from .gather import check_indices, describe_move, gather_inside, has_work, is_at, nothing_picked, parameters

#: For each call of `scatter_by`: the layouts of the origin, the index and the values, and the parameters.
_scatters = Cache()


def _describe(
    within: ArraySpec, indexed: ArraySpec, index: ArraySpec, plain: ArraySpec, *, length: int, step: int,
    error_context: str | Check | None, ordered: bool,
) -> KernelCall:  # fmt: skip
    layouts, alignments = (indexed.layout, index.layout, plain.layout), (indexed.alignment, plain.alignment)
    problem = describe_move(True, *layouts, length, step, *alignments)._replace(ordered=ordered)
    if error_context is None and indexed.layout.backend.host_memory:
        problem = problem._replace(drop=True)
    scratch = layout_of(indexed.layout.backend, dtypes.uint8, (problem.last_pick_table.nbytes,)) if ordered else None
    return KernelCall(problem, (scratch,), error_context=error_context)


#: Takes the arrays of an IndexSpec and the values. As for any write, its derivative is a node of the tape itself.
SCATTER = Op(
    "scatter", (kernels.SCATTER, Algorithm.on_cpu(cpu.move)), _describe, inputs=("within", "indexed", "index", "plain"),
    results=("scratch",), mutates=("within",),
)  # fmt: skip


def is_distinct(index: Array) -> bool:
    """Whether the op that made an index array shows that no two of its elements are equal."""
    value, layout = index._storage.value, index._layout
    spec = value.spec
    if value.context.capture is not open_capture():
        return False  # A replay can be given another index.
    if (
        spec.kind not in (Kind.IOTA, Kind.CALL)
        or spec.layout.dtype is not layout.dtype
        or layout.distinct < layout.size
    ):
        return False
    return spec.kind is Kind.IOTA or getattr(spec.params, "gives_distinct", False)


def scatter(picks: IndexSpec, values: Array, *, repeats: bool = True) -> None:
    """Store `values`, which broadcast to the picks' shape, in the picked elements. The last value for a place wins.

    If the picks have no error_context, an index out of range is passed over. Without `repeats` the caller knows that
    no place is picked twice. Picks with unlike indices must not overlap.
    """
    if current_scope().tracing:
        raise NeedsData
    if not has_work(picks):
        nothing_picked(picks, picks.within)
    elif (batcher := batcher_of((picks.origin, picks.index, values))) is None:
        _write(*_prepare(picks, values, repeats))
    else:
        if _rivals(picks, repeats) and any(tape.tracks(values) for tape in batcher.inner_tapes()):
            values = _track_winners_only(picks, values)
        batcher.scatter(None, picks, cast(values, picks.origin.dtype), functools.partial(scatter, repeats=repeats))


def scatter_by(pick: Callable[[Array, Any, int], IndexSpec], x: Array, index: Array, axis: int, values: Array) -> None:
    """`scatter` of an assignment's `values` to `pick(x, index, axis)`, which must depend on the layouts alone."""
    arrays, repeats = (x, index, values), not is_distinct(index)
    key = (pick, x._layout, index._layout, axis, values._layout, repeats)
    plain = scope.get() is None and not running_tapes and not _may_change(index, x) and not _may_change(values, x)
    if plain and not should_postpone(x._storage, 0) and (known := _scatters.get(key)):
        views = [make_view(a._storage, layout, a._offset) for a, layout in zip(arrays, known[0], strict=True)]
        bind(SCATTER, x, *views, **known[1])
        return
    picks = pick(x, index, axis)
    values = fit_to_shape(values, picks.origin.shape, "assignment")
    if not (plain and picks.origin.size and picks.length):
        return scatter(picks, values, repeats=repeats)
    picks, values, ordered = _prepare(picks, values, repeats)
    if all(map(is_at, views := [picks.origin, picks.index, values], arrays)):
        _scatters.put(key, (tuple([a._layout for a in views]), parameters(picks) | {"ordered": ordered}))
    _write(picks, values, ordered)


def _rivals(picks: IndexSpec, repeats: bool) -> list[int]:
    """The axes along which picks can differ and have one place."""
    origin = picks.origin._layout
    return [axis for axis, n in enumerate(origin.shape) if repeats and n > 1 and not origin.strides[axis]]


def _prepare(picks: IndexSpec, values: Array, repeats: bool) -> tuple[IndexSpec, Array, bool]:
    """The arguments of `_write`."""
    origin, rivals = picks.origin, _rivals(picks, repeats)
    if rivals and requires_grad(values):
        values = _track_winners_only(picks, values)
    plain = broadcast_view(unaliased(cast(values, origin.dtype), origin), origin.shape)
    # The host stores in order anyway, and any order will do for equal values.
    ordered = not origin._layout.backend.host_memory and any(plain._layout.strides[axis] for axis in rivals)
    index = broadcast_view(unaliased(_row_major_index(picks) if ordered else picks.index, origin), origin.shape)
    return picks._replace(index=index), plain, ordered


def _row_major_index(picks: IndexSpec) -> Array:
    """The index as an ordered scatter takes it: row-major, with an element for each pick of a whole row."""
    origin = picks.origin._layout
    index = broadcast_view(picks.index, origin.shape)
    steps = index._layout.strides
    shape = tuple(
        [1 if across and not step else n for n, across, step in zip(origin.shape, origin.strides, steps, strict=True)]
    )
    index = view(index, shape, steps)
    return index if index._layout.strides == dense_strides(shape) else clone(index, row_major=True)


def _track_winners_only(picks: IndexSpec, values: Array) -> Array:
    """`values`, of which only the last for each place is tracked."""
    numbers = reshape_to(arange_like(picks.origin.size, picks.origin), picks.origin.shape)
    board = picks.onto(constant(0, picks.span().shape, dtypes.int64, picks.origin))
    scatter(board, numbers)
    # A pick that is out of range finds another's number.
    return apply(scalar_ops.where, gather_inside(board) == numbers, values, detach(values))


def _write(picks: IndexSpec, values: Array, ordered: bool) -> None:
    write_picked(SCATTER, picks, values, lambda tape: tape.scattering(None, picks, values), ordered=ordered)


def write_picked(op: Op, picks: IndexSpec, values: Array, note: Callable[[Tape], Any], /, **params: Any) -> None:
    """Run a scatter of any kind, whose index and `values` are `unaliased`. See `record_write` for `note`."""
    targets, data = (picks.within, picks.origin), (picks.index, values)
    params |= parameters(picks)

    def write() -> None:
        with no_grad():
            if not should_postpone(picks.origin._storage, picks.origin.nbytes):
                bind(op, *targets, *data, **params)
                return
            # The indices are checked now, so that the error comes from this call.
            context = None if params.get("drop") else picks.error_context
            checks = [check_indices(unbroadcast(picks.index), picks.length, context)] if context else []
            run: Any = functools.partial(bind, op, **params | {"error_context": None})
            if op is not SCATTER:
                run = functools.partial(_repeatably, run, [], picks.length, picks.step)
            postpone_write(run, targets, data, checks)

    waits = should_postpone(picks.origin._storage, picks.origin.nbytes)
    pending.evaluate([x._storage.value for x in (data if waits else (picks.origin, *data))])
    record_write(picks.origin._storage, note, write)


def _repeatably(run: Callable[..., Any], before: list[Array], length: int, step: int, *arrays: Array) -> None:
    """`run(*arrays)`, which accumulates, on the elements that it found `before` any call that was interrupted."""
    within, origin, index, values = arrays
    picks = IndexSpec(within, origin, index, length, step, None)
    if before:
        bind(SCATTER, within, origin, index, before[0], **parameters(picks), ordered=False)
    else:
        found = gather_inside(picks._replace(index=unbroadcast(index)))
        pending.evaluate([found._storage.value])
        before.append(found)
    # The kernel for sorted runs overwrites its values.
    run(within, origin, index, broadcast_view(clone(unbroadcast(values)), values.shape))


def unaliased(x: Array, target: Array) -> Array:
    """`x`, or a copy if writing to `target` could change it."""
    return clone(x) if _may_change(x, target) else x


def _may_change(x: Array, target: Array) -> bool:
    shared = x._storage is target._storage or (x._storage.value.exported and target._storage.value.exported)
    return shared or target._layout.backend.host_memory
