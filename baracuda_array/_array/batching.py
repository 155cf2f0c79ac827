"""The state of one call of `vmap`, and the translation of an op on one example into an op on all of them.

Inside `vmap` an array has the shape of one example. Its Value is *batched*: it has no buffer and no recipe, and refers
to a storage in which the examples' storages lie one after another. So views need no rules. An op on a batched value is
done at once as an op on *stacks*, which have a first axis for the examples. Tapes that were opened inside the call see
the op on one example, and those around it see the op on the stacks.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from .._core import reduce_ops, scalar_ops, trees
from .._core.backend import Context
from .._core.layout import Box, Layout, layout_of
from .._core.scalar_ops import ScalarOp
from .._core.scope import open_tapes
from .._core.spec import Kind, Spec, make_spec
from .._runtime.value import BatchedStorage, Value, batched_value, next_epoch
from .array import Array, broadcast_view, from_value, get_layout, get_storage, make_view, view
from .assign import assign
from .index_spec import IndexSpec
from .picked_views import picked_views
from .record import batcher_of, clone, copy_to_layout, defer, iota, join_pieces, reshape_to
from .reduce import reduce
from .tape import (
    Backward,
    Tape,
    alias,
    covers_storage,
    is_inexact,
    record_write,
    save_for_backward,
    unbroadcast,
    use_tapes,
)
from .ufuncs import apply

#: The open calls of this thread, outermost first.
open_batchers: ContextVar[tuple[Batcher, ...]] = ContextVar("baracuda_batchers", default=())


@functools.lru_cache(maxsize=4096)
def _stacked_layout(layout: Layout, size: int, step: int) -> Layout:
    """That of `size` views which are `step` bytes apart."""
    if step % layout.itemsize:
        raise NotImplementedError(f"vmap: a storage of {step} bytes cannot be viewed as {layout.dtype}; copy the part")
    return layout.as_strided((size, *layout.shape), (step // layout.itemsize, *layout.strides))


@functools.lru_cache(maxsize=4096)
def _stacked_spec(spec: Spec, size: int, steps: tuple[int, ...]) -> Spec:
    """That of a map, a reduction or a join of all examples."""
    views = tuple([x and _stacked_layout(x, size, step) for x, step in zip(spec.inputs, steps, strict=True)])
    params = spec.params
    if spec.kind is Kind.REDUCE:
        params = tuple([axis + 1 for axis in params])
    elif spec.kind is Kind.JOIN:
        params = tuple([((0, size), *box) for box in params])
    result = _stacked_layout(spec.layout, size, spec.layout.nbytes)
    return make_spec(spec.kind, spec.op, result, views, spec.dtypes, params)


class Batcher:
    """One call of `vmap`, over `size` examples. Its `number` orders it among other calls and among tapes."""

    __slots__ = ("active", "draws", "number", "refusal", "size")

    def __init__(self, size: int, draws: object) -> None:
        #: If each example gets random numbers of its own, `draws` stands for the user's call; otherwise it is None.
        self.number, self.size, self.draws = next_epoch(), size, draws
        #: Why its arrays cannot be used now.
        self.refusal: str | None = None
        #: In a branch that only some examples take, a boolean scalar that tells which.
        self.active: Array | None = None

    def around(self) -> use_tapes:
        """A block for ops on stacks, in which only the tapes around this call record."""
        if self.refusal is not None:
            raise TypeError(self.refusal)
        return use_tapes(tuple([tape for tape in open_tapes() if tape.number < self.number]))

    def inner_tapes(self) -> tuple[Tape, ...]:
        """The open tapes that see ops on one example."""
        return tuple([tape for tape in open_tapes() if tape.number > self.number])

    def _batch_of(self, value: Value) -> BatchedStorage | None:
        batch = value.batch
        return batch if batch is not None and batch.batcher is self else None

    def varies(self, x: Array) -> bool:
        """Whether `x` can differ between the examples."""
        return self._batch_of(get_storage(x).value) is not None

    def where_active(self, x: Array, fill: Any) -> Array:
        """`x`, with a harmless `fill` for the examples that do not take the present branch."""
        return x if self.active is None else _where(self.active, x, fill)

    def zero_inactive(self, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
        """The inputs of an op whose pullback could make NaN of a zero cotangent, in a branch that is not taken."""
        if (flag := active_flag()) is None:
            return arrays
        return tuple([_where(flag, x, 0) if x is not None and is_inexact(x) and self.varies(x) else x for x in arrays])

    def guard(self, residuals: Any, backward: Backward) -> tuple[Any, Backward]:
        """Those of a call with a derivative of its own, such that it too takes only the present branch."""
        flag = active_flag()
        return (residuals, backward) if flag is None else ((residuals, flag), functools.partial(_guarded, backward))

    def stack(self, x: Array) -> Array:
        """A view of `x` for all examples. If they share it, the first axis has stride zero."""
        batch = self._batch_of(get_storage(x).value)
        storage, step = (get_storage(x), 0) if batch is None else (batch.storage, batch.step)
        return make_view(storage, _stacked_layout(get_layout(x), self.size, step), x._offset, x._access)

    def unstack(self, stack: Array) -> Array:
        """The batched array for a stack that nothing else will write. Each example keeps its order of axes."""
        whole = get_layout(stack)
        layout = whole.as_strided(whole.shape[1:], whole.strides[1:]).compact()
        wanted = _stacked_layout(layout, self.size, layout.nbytes)
        if not (covers_storage(stack) and whole.matches(wanted)) or get_storage(stack).value.owner() is not get_storage(
            stack
        ):
            stack = copy_to_layout(stack, wanted)
        return from_value(batched_value(BatchedStorage(self, get_storage(stack), layout.nbytes)), layout)

    def _dense(self, layout: Layout) -> Layout:
        return _stacked_layout(layout, self.size, layout.nbytes)

    def record(self, spec: Spec, operands: tuple[Any, ...], home: Context) -> Array:
        """`defer` for batched operands."""
        batches = [None if offset is None else self._batch_of(item) for item, offset in operands]
        pairs = zip(batches, operands, strict=True)
        sources = tuple([pair if batch is None else (batch.storage.value, pair[1]) for batch, pair in pairs])
        steps = tuple([0 if batch is None else batch.step for batch in batches])
        with self.around():
            stack = defer(_stacked_spec(spec, self.size, steps), sources, home)
        return self._noted(spec, operands, stack)

    def join(self, spec: Spec, operands: tuple[Any, ...], pieces: Sequence[tuple[Box, Array]], most: int) -> Array:
        """`join_pieces` for batched pieces."""
        stacks = [(((0, self.size), *box), self.stack(piece)) for box, piece in pieces]
        with self.around():
            stack = join_pieces(self._dense(spec.layout), stacks, most)
        return self._noted(spec, operands, stack)

    def _noted(self, spec: Spec, operands: tuple[Any, ...], stack: Array) -> Array:
        value = batched_value(BatchedStorage(self, get_storage(stack), spec.layout.nbytes))
        result = from_value(value, spec.layout)
        for tape in self.inner_tapes():
            tape.recorded(spec, operands, value)
        return result

    def call(self, rule: Callable[..., Any], arrays: Sequence[Array | None], params: dict[str, Any]) -> Any:
        """The results of an op's `vmap` rule, or None if that declines."""
        with self.around():
            results = rule(*[None if x is None else self.stack(x) for x in arrays], **params)
            return results if results is None else [None if x is None else self.unstack(x) for x in results]

    def prepare_write(self, target: Array) -> None:
        """Give the storage of `target` a new batched value with the same elements, whose stack can be written."""
        storage, layout = get_storage(target), get_layout(target)
        old = storage.value
        batch = self._batch_of(old)
        if batch is None and storage.born < self.number:
            raise ValueError(
                "vmap: values that differ between the examples cannot be written to an array from outside the mapped "
                "function, or to a view of it; return them, write to a copy, or pass that array as a mapped argument"
            )
        if batch is None or old.shared:
            flat = layout_of(layout.backend, layout.dtype, (storage.nbytes // layout.itemsize,))
            stack = self.stack(make_view(storage, flat))
            with self.around():
                own = alias(stack) if batch else clone(stack, row_major=True)
            batch = BatchedStorage(self, get_storage(own), storage.nbytes)
        storage.hold(batched_value(batch))
        storage.value.rewritten = True

    def write(self, target: Array, note: Callable[[Tape], Any], work: Callable[[], object]) -> None:
        """`record_write` for `work`, which writes the stack of `target`."""
        storage, around = get_storage(target), self.around()

        def on_stacks() -> None:
            old = storage.value
            with use_tapes(tapes):
                self.prepare_write(target)
            try:
                with around:
                    work()
            except BaseException:
                storage.hold(old)
                raise
            storage.value.faults = storage.value.batch.storage.value.faults  # type: ignore[union-attr]

        tapes, picked = open_tapes(), picked_views.get(storage)
        if picked is not None:
            picked.check_current()
        with use_tapes(self.inner_tapes()):
            record_write(storage, note, on_stacks)
        if picked is not None:
            picked.write_back(storage)

    def assign(self, target: Array, source: Any, caller: str) -> None:
        """`assign` of a Python number, or of an array of the target's shape."""
        given = source if type(source) is Array else None

        def work() -> None:
            assign(self.stack(target), source if given is None else self.stack(given), caller)

        self.write(target, lambda tape: tape.assigning(target, given), work)

    def _stack_picks(self, picks: IndexSpec) -> IndexSpec:
        """The picks of all examples."""
        index = with_rank(compact(self.stack(picks.index)), picks.origin.ndim + 1)
        return picks._replace(within=self.stack(picks.within), origin=self.stack(picks.origin), index=index)

    def scatter(
        self, op: ScalarOp | None, picks: IndexSpec, values: Array, run: Callable[[IndexSpec, Array], Any]
    ) -> None:
        """A scatter that combines with `op`, or with None overwrites. `run` does it for all examples."""
        spread = broadcast_view(values, picks.origin.shape)
        picks = picks._replace(index=self.where_active(picks.index, 0)) if self.varies(picks.index) else picks
        self.write(
            picks.origin,
            lambda tape: tape.scattering(op, picks, spread),
            lambda: run(self._stack_picks(picks), self.stack(spread)),
        )

    def lift_call(
        self, inputs: Sequence[Array | None], results: Sequence[Array], residuals: Any, backward: Backward | None
    ) -> tuple[list[Array | None], list[Array], Any, Backward | None]:
        """The arguments of a call with a derivative of its own, as that of all examples. Its results are new."""
        for x in results:
            if x.size and not self.varies(x):
                self.prepare_write(x)
        leaves = trees.tree_leaves(residuals)
        varied = [type(x) is Array and self.varies(x) for x in leaves]
        with self.around():
            kept = [save_for_backward(self.stack(x)) if v else x for x, v in zip(leaves, varied, strict=True)]
        lifted = backward and functools.partial(_map_backward, backward, self.size, varied)
        stacks = [None if x is None else self.stack(x) for x in inputs]
        return stacks, [self.stack(x) for x in results], trees.tree_unflatten(residuals, kept), lifted


@contextlib.contextmanager
def batching(size: int, *, draws: object = None) -> Iterator[Batcher]:
    """A call of `vmap`."""
    batcher = Batcher(size, draws)
    try:
        # Shortcuts that record several ops at once are taken only outside all blocks.
        with use_batchers((*open_batchers.get(), batcher)), use_tapes(open_tapes()):
            yield batcher
    finally:
        batcher.refusal = (
            "vmap: this array was made in a mapped function that has returned; return it from there, or make it a "
            "residual if the bwd of a custom_vjp uses it"
        )


@contextlib.contextmanager
def use_batchers(batchers: tuple[Batcher, ...]) -> Iterator[None]:
    """A block in which these calls count as open."""
    outer = open_batchers.get()
    try:
        open_batchers.set(batchers)
        yield
    finally:
        open_batchers.set(outer)


def _where(flag: Array, x: Array, fill: Any) -> Array:
    return broadcast_view(apply(scalar_ops.where, flag, unbroadcast(x), fill), x.shape)


def active_flag() -> Array | None:
    """Whether an example takes the present branch, in all open calls; None if all do."""
    flags = [batcher.active for batcher in open_batchers.get() if batcher.active is not None]
    return functools.reduce(operator.and_, flags) if flags else None


@contextlib.contextmanager
def use_flags(flags: dict[Batcher, Array | None]) -> Iterator[None]:
    """A block in which these calls have this `active`."""
    outer = {batcher: batcher.active for batcher in flags}
    try:
        for batcher, flag in flags.items():
            batcher.active = flag
        yield
    finally:
        for batcher, flag in outer.items():
            batcher.active = flag


def only_for(chosen: Array | None) -> contextlib.AbstractContextManager[None]:
    """A block that only the `chosen` examples take. That of an outer call takes it if any of its own does."""
    flags: dict[Batcher, Array | None] = {}
    while chosen is not None and (batcher := batcher_of((chosen,))) is not None:
        flags[batcher] = chosen = chosen if batcher.active is None else chosen & batcher.active
        stack = batcher.stack(chosen)
        chosen = reduce(reduce_ops.any, stack, (0,), False, stack.dtype, stack.dtype, "vmap")
    return use_flags(flags)


def _guarded(backward: Backward, residuals: Any, *given: Any) -> list[Array | None]:
    own, flag = residuals
    with only_for(flag):
        found = backward(own, *given)
    return [None if g is None else _where(flag, g, 0) for g in found]


def drawing() -> list[Batcher]:
    """The open calls whose examples get random numbers of their own."""
    return [batcher for batcher in open_batchers.get() if batcher.draws is not None]


def _map_backward(
    backward: Backward, size: int, varied: Sequence[bool], residuals: Any, wanted: Any, *given: Array | None
) -> list[Array | None]:
    with batching(size) as batcher:
        leaves = [batcher.unstack(x) if v else x for x, v in zip(trees.tree_leaves(residuals), varied, strict=True)]
        seeds = [None if g is None else batcher.unstack(alias(g)) for g in given]
        found = backward(trees.tree_unflatten(residuals, leaves), wanted, *seeds)
        return [None if g is None else batcher.stack(g) for g in found]


def with_rank(stack: Array, rank: int) -> Array:
    """A stack with axes of length one after its first, so that its examples broadcast as they would alone."""
    (size, *shape), (step, *strides), more = stack.shape, get_layout(stack).strides, rank - stack.ndim
    return view(stack, (size, *[1] * more, *shape), (step, *[0] * more, *strides))


def is_shared(stack: Array) -> bool:
    """Whether all examples have the same elements in a stack."""
    return not get_layout(stack).strides[0]


def compact(stack: Array) -> Array:
    """A stack that the examples share, with a first axis of length one; any other as it is."""
    return view(stack, (1, *stack.shape[1:]), get_layout(stack).strides) if is_shared(stack) else stack


def merge_first(stack: Array) -> Array:
    """A stack with the examples one after another along their own first axis."""
    return reshape_to(stack, (stack.shape[0] * stack.shape[1], *stack.shape[2:]))


def split_first(x: Array, size: int) -> Array:
    """The inverse of `merge_first`."""
    return reshape_to(x, (size, len(x) // size, *x.shape[1:]))


def draw_indices(layout: Layout, home: Context, batchers: Sequence[Batcher]) -> Array:
    """The positions of the elements of a row-major draw, counted on through the examples of `batchers`."""
    shape = (*[batcher.size for batcher in batchers], *layout.shape)
    whole = layout_of(layout.backend, layout.dtype, shape)
    indices = make_view(get_storage(iota(whole.size, layout.backend, home)), whole)
    for batcher in batchers:
        indices = batcher.unstack(indices)
    return indices
