"""Gathers, and checks of indices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._array.array import Array, alignment, from_value, get_layout, get_storage, make_view, operand, view
from ..._array.batching import compact, with_rank
from ..._array.bind import bind
from ..._array.checks import error_flag
from ..._array.index_spec import IndexedSlices, IndexSpec
from ..._array.record import cast, context_of, defer, depends_on, new_empty
from ..._array.slicing import select
from ..._array.tape import Pullback, save_for_backward, unbroadcast
from ..._array.ufuncs import apply
from ..._core import dtypes, scalar_ops
from ..._core.cache import Cache
from ..._core.device_errors import Check, Flag, postpone
from ..._core.layout import Layout, layout_of
from ..._core.scope import current_scope, open_tapes, resolve_context
from ..._core.spec import Kind, Spec, make_spec
from ..._fusion.materialize import LARGE
from ..._planning.op import ArraySpec, KernelCall, Op, Vjp
from ..._planning.plan import Algorithm
from ..._runtime import pending
from ..._runtime.value import lazy_value
from . import cpu
from .cuda import indexed as kernels
from .descriptor import IndexDescriptor

#: For each call of `gather_by`: the layouts of the origin and the index, and the parameters.
_gathers: Cache = Cache()


def describe_move(
    scatters: bool, indexed: Layout, index: Layout, plain: Layout, length: int, step: int, *alignments: int
) -> IndexDescriptor:
    """The descriptor for operands that broadcast to the shape of `indexed`."""
    shape, aligned = indexed.shape, math.gcd(16, *alignments)
    strides = indexed.strides, index.broadcast(shape).strides, plain.broadcast(shape).strides
    return IndexDescriptor(scatters, indexed.dtype, index.dtype, shape, *strides, length, step, aligned)


def _describe(
    indexed: ArraySpec, index: ArraySpec, *, length: int, step: int, error_context: str | Check | None
) -> KernelCall:
    origin = indexed.layout
    result = layout_of(origin.backend, origin.dtype, origin.shape)
    problem = describe_move(False, origin, index.layout, result, length, step, indexed.alignment)
    return KernelCall(problem, (result,), error_context=error_context)


def _vjp(
    wanted: Sequence[bool], results: Sequence[Array], indexed: Array, index: Array, *, length: int, step: int, **_: Any
) -> Pullback:
    index = save_for_backward(unbroadcast(index))
    return lambda g: [IndexedSlices(g, index, length, step)]


def _jvp(tangents: Sequence[Any], indexed: Array, index: Array, **params: Any) -> list[Array]:
    return [_gather(tangents[0], index, **params)]


def _vmap(indexed: Array, index: Array, **params: Any) -> list[Array]:
    return [_gather(indexed, with_rank(compact(index), indexed.ndim), **params)]


#: Takes the origin and the index of an IndexSpec.
GATHER = Op(
    "gather", (kernels.GATHER, Algorithm.on_cpu(cpu.move)), _describe, ("indexed", "index"), ("plain",), vjp=Vjp(_vjp),
    jvp=_jvp, vmap=_vmap, reads_beyond=True,
)  # fmt: skip


@functools.lru_cache(maxsize=1024)
def _recipes(origin: Layout, aligned: int, index: Layout, length: int, step: int) -> tuple[Spec, Spec] | None:
    """Those of a gather that fuses and of its check alone; None if it needs its own kernel's order of visits."""
    backend = origin.backend
    result, flag = layout_of(backend, origin.dtype, origin.shape), layout_of(backend, dtypes.int64, (2,))
    problem = describe_move(False, origin, index, result, length, step, aligned)
    if origin.size >= LARGE and kernels.goes_in_blocks(*backend.resources, problem):  # type: ignore[call-arg, arg-type]
        return None
    # The source's view has every element that could be picked, so a later write to any of them launches the recipe.
    axes = [(n, stride) for n, stride in zip(origin.shape, origin.strides, strict=True) if stride] + [(length, step)]
    views = (origin.as_strided(*zip(*axes, strict=True)), index.broadcast(origin.shape), flag)
    types = tuple([view.dtype for view in views])
    lengths = tuple([n if stride else 1 for n, stride in zip(index.shape, index.strides, strict=True)])
    checked, verdicts = index.as_strided(lengths, index.strides), layout_of(backend, dtypes.bool_, lengths)
    return (
        make_spec(Kind.GATHER, GATHER, result, views, types, problem),
        make_spec(Kind.CHECK, None, verdicts, (checked, flag), types[1:], length),
    )


def _gather(origin: Array, index: Array, length: int, step: int, error_context: str | Check | None) -> Array:
    """Record a gather that waits to be fused, or else launch it.

    Under a tape it is launched, since saving its recipe would make each later write to the source take a copy.
    """
    index = _where_active(index)
    source, indices = operand(origin), operand(index)
    home = source[0].context
    context = resolve_context(home)
    waits = context.limit and not (context.on_host or source[0].eager or indices[0].eager)
    fuses = waits and not (context.preferences.algorithm or current_scope().tracing or open_tapes())
    fuses = fuses and source[0].batch is None and indices[0].batch is None
    specs = _recipes(get_layout(origin), alignment(origin), get_layout(index), length, step) if fuses else None
    if specs is None:
        return bind(GATHER, origin, index, length=length, step=step, error_context=error_context)[0]
    flag = error_flag(context, error_context)
    if flag.faults:
        assert isinstance(flag.buffer, Flag)
        # The check is a live recipe until some kernel has made it, so it too is launched before its index is written.
        check = from_value(lazy_value(specs[1], (indices, (flag, 0)), context), specs[1].layout)
        pending.registry.append(get_storage(check).value.owned_by)
        postpone(flag.buffer, flag.faults, functools.partial(_launch_check, check))
    return defer(specs[0], (source, indices, (flag, 0)), home)


def _where_active(index: Array) -> Array:
    batch = get_storage(index).value.batch
    return index if batch is None else batch.batcher.where_active(index, 0)


def _launch_check(check: Array) -> None:
    pending.evaluate([get_storage(check).value])


def parameters(picks: IndexSpec) -> dict[str, Any]:
    """Those that the ops of this family take from an IndexSpec."""
    return {"length": picks.length, "step": picks.step, "error_context": picks.error_context}


def check_indices(index: Array, length: int, error_context: str | Check) -> Array:
    """An array that raises for a bad index as a gather from `length` elements would. See `depends_on`."""
    if not length:
        raise IndexError(f"every index is out of bounds in {error_context}")
    # Every index picks the same byte, which may as well be the first of the index itself.
    layout = layout_of(index._layout.backend, dtypes.uint8, index.shape, (0,) * index.ndim)
    origin = make_view(index._storage, layout, index._offset)
    return bind(GATHER, origin, _where_active(index), length=length, step=0, error_context=error_context)[0]


def gather_inside(picks: IndexSpec) -> Array:
    """`gather`, in which an index out of range counts as zero."""
    return gather(picks._replace(index=apply(scalar_ops.where, picks.is_inside(), picks.index, 0)))


def has_work(picks: IndexSpec) -> bool:
    """Whether any element is picked. If not, the caller goes on to `nothing_picked`."""
    if picks.index.size and not picks.length and (picks.error_context or picks.origin.size):
        raise IndexError(f"every index is out of bounds in {picks.error_context or 'an empty axis'}")
    return bool(picks.origin.size)


def nothing_picked(picks: IndexSpec, result: Array) -> Array:
    """`result`, which raises for a bad index even though that picks no element."""
    if not picks.index.size or not picks.error_context:
        return result
    return depends_on(result, check_indices(picks.index, picks.length, picks.error_context))


def gather(picks: IndexSpec) -> Array:
    """A new array of the picked elements."""
    origin = picks.origin
    if not has_work(picks):
        layout = layout_of(origin._layout.backend, origin.dtype, origin.shape)
        return nothing_picked(picks, new_empty(layout, context_of(origin)))
    return _gather(origin, picks.index, picks.length, picks.step, picks.error_context)


def gather_by(pick: Callable[[Array, Any, int], IndexSpec], x: Array, index: Any, axis: int) -> Array:
    """`gather(pick(x, index, axis))`. For an Array of indices, the picks must depend on the layouts alone."""
    if type(index) is not Array:
        return gather(pick(x, index, axis))
    known = _gathers.get(key := (pick, get_layout(x), get_layout(index), axis))
    if known is None:
        picks = pick(x, index, axis)
        if picks.origin.size and picks.length and all(map(is_at, (picks.origin, picks.index), (x, index))):
            _gathers.put(
                key, (picks.origin._layout, picks.index._layout, picks.length, picks.step, picks.error_context)
            )
        return gather(picks)
    origin, spread, length, step, error_context = known
    source, indices = make_view(get_storage(x), origin, x._offset), make_view(get_storage(index), spread, index._offset)
    return _gather(source, indices, length, step, error_context)


def is_at(part: Array, x: Array) -> bool:
    """Whether `part` is a view that starts where `x` does."""
    return part._storage is x._storage and part._offset == x._offset


def along_axis(x: Array, index: Array, axis: int, error_context: str | None = None) -> IndexSpec:
    """The slices of `x` at `index` along `axis`. Without a `error_context` the indices are known to be in range."""
    shape, strides, after = x.shape, x._layout.strides, axis + 1
    origin = view(
        x, (*shape[:axis], *index.shape, *shape[after:]), (*strides[:axis], *[0] * index.ndim, *strides[after:])
    )
    return IndexSpec(
        x, origin, select(index, (..., *[None] * (x.ndim - after))), shape[axis], strides[axis], error_context
    )


def take_slices(x: Array, index: Array, axis: int, error_context: str | None = None) -> Array:
    """A new array of the slices that `along_axis` picks."""
    return gather(along_axis(x, index, axis, error_context))


def as_unsigned(index: Array, length: int) -> Array:
    """Indices seen as unsigned, so that negative ones lie beyond `length` and no kernel counts them from the end."""
    if dtypes.kind(index.dtype) == "u":
        return index
    if index.dtype is not dtypes.int32 or length >= 1 << 31:
        index = cast(index, dtypes.int64)
    layout, dtype = index._layout, dtypes.uint32 if index.dtype is dtypes.int32 else dtypes.uint64
    return make_view(index._storage, layout_of(layout.backend, dtype, layout.shape, layout.strides), index._offset)


def check_range(index: Array, length: int, error_context: str, result: Array) -> Array:
    """`result`, a new array, which now raises IndexError unless every index is from zero up to `length`."""
    if not index.size:
        return result
    return depends_on(result, check_indices(as_unsigned(index, length), length, error_context))
