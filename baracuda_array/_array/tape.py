"""The record of a function that is being differentiated, and how an op supplies a derivative of its own.

A tape knows values, not arrays: a value that depends on the function's inputs is marked with its place on the tape.
A cotangent belongs to a whole storage, so views need no nodes, and each write makes one.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from .._core import dtypes, forking, native, trees
from .._core.layout import Layout
from .._core.native import Int
from .._core.preferences import Preferences
from .._core.scalar_ops import ScalarOp
from .._core.scope import Scope, current_scope, leave_scope, scope
from .._core.scope import open_tapes as open_tapes
from .._core.spec import Spec
from .._runtime import pending, sharing
from .._runtime.value import BatchedStorage, Storage, Value, batched_value, borrowed_storage, is_saved, next_epoch
from .array import (
    READ_ONLY,
    Array,
    broadcast_view,
    from_value,
    get_layout,
    get_storage,
    make_view,
    match_scalarness,
    view,
)
from .index_spec import IndexedSlices, IndexSpec
from .record import batcher_of, clone

#: Takes the residuals, whether each input needs a cotangent, and one cotangent for each result, which is None where it
#: is zero. Gives one for each input, of its shape, or None.
Backward: TypeAlias = Callable[..., Sequence[Array | None]]
#: Takes the cotangents alone. It can give IndexedSlices too, and leave zeros off the end.
Pullback: TypeAlias = Callable[..., Sequence[Array | IndexedSlices | None]]

#: The numbers of the tapes that may still record.
_alive: set[int] = set()
INEXACT = frozenset(dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in "fc")
#: Held through each write while a tape is open, and the storages of those writes, the outermost first.
_writing = forking.held_across_fork(threading.RLock())
_being_written: list[Storage] = []
_UNMARKED: dict[int, Place] = {}
#: Whether the pullbacks that are running have made-up cotangents, and are wanted for their transposes.
transposing: ContextVar[bool] = ContextVar("baracuda_transposing", default=False)


class Place:
    """One result of one node. It is known by its identity."""

    __slots__ = ("__weakref__", "is_needed", "nbytes", "tangent")

    #: Of the whole storage.
    nbytes: Int
    #: Set when the tape is closed, if the function's value depends on it.
    is_needed: bool
    #: In forward mode, an array that covers a storage laid out like the value's; or the name of an op behind the value
    #: that has no derivative.
    tangent: Any


class Source:
    """A view through which a node reads a result of an earlier node. `new_source` makes one."""

    __slots__ = ("layout", "offset", "place")

    place: Place
    layout: Layout
    offset: Int


def new_source(place: Place, layout: Layout, offset: Int) -> Source:
    """These elements of the result at `place`."""
    source: Source = Source.__new__(Source)
    source.place, source.layout, source.offset = place, layout, offset
    native.untrack(source)
    return source


class Node:
    """One op on a tape, which `Tape.add` fills in. Only its subclasses have derivatives."""

    __slots__ = ("name", "places", "preferences", "sources")

    name: str
    sources: list[Source | None]
    places: list[Place]
    preferences: Preferences

    def pull(self, cotangents: Any) -> None:
        """Move the cotangents of the results to the sources, in a backward pass's Cotangents."""
        raise NotImplementedError


class Tape:
    """The nodes in the order of their ops. A subclass has the derivatives of the primitives."""

    __slots__ = ("__weakref__", "nodes", "number")

    nodes: list[Node]

    def __init__(self) -> None:
        self.number, self.nodes = next_epoch(), []
        _alive.add(self.number)

    def __del__(self) -> None:
        _alive.discard(self.number)

    def seen(self, value: Value, layout: Layout, offset: Int) -> Source | None:
        """A view of `value`, or None if that does not depend on the inputs."""
        place: Place | None = _marks(value).get(self.number)
        return None if place is None else new_source(place, layout, offset)

    def tracks(self, x: Array) -> bool:
        """Whether a cotangent can flow to the present contents of `x`."""
        layout = get_layout(x)
        value: Value = get_storage(x).value
        while value.batch is not None and value.batch.batcher.number > self.number:
            value = value.batch.storage.value
        return self.number in _marks(value) and layout.size > 0 and layout.dtype in INEXACT

    def source(self, x: Array | None) -> Source | None:
        """The present contents of `x`, or None if no cotangent can flow to them."""
        if x is None or not get_layout(x).size or not is_inexact(x):
            return None
        return self.seen(get_storage(x).value, get_layout(x), x._offset)

    def add(self, node: Node, name: str, sources: list[Source | None]) -> None:
        """Append a new node. Its results are marked afterwards, so that any which reads them comes later."""
        node.name, node.sources, node.places, node.preferences = name, sources, [], current_scope().preferences
        self.nodes.append(node)

    def mark(self, node: Node | None, value: Value, nbytes: Int) -> Place:
        """Give `value`, in a storage of so many bytes, a new place, which is the next result of any `node`."""
        place: Place = Place.__new__(Place)
        place.nbytes, place.is_needed = nbytes, False
        if node is not None:
            node.places.append(place)
        marks: dict[int, Place] = {}
        if earlier := value.marks:
            # State that each step of a loop writes or hands on would otherwise gather the marks of all their tapes.
            marks = {tape: mark for tape, mark in earlier.items() if tape in _alive}
        marks[self.number] = place
        value.marks = marks
        return place

    def watches(self) -> bool:
        """Whether this tape stays open where no derivative is recorded."""
        return False

    def noticed(self, data: Any) -> None:
        """Note an array, ours or NumPy's, that is read by no op."""

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """Note a map, a reduction or a join."""
        raise NotImplementedError

    def assigning(self, target: Array, source: Array | None) -> Callable[[], object] | None:
        """Note a write of an array of the target's shape, or of a scalar. Call any result once it is done."""
        raise NotImplementedError

    def scattering(self, op: ScalarOp | None, picks: IndexSpec, values: Array) -> Callable[[], object] | None:
        """`assigning` for a scatter that combines with `op`, or with None overwrites."""
        raise NotImplementedError

    def called(self, name: str, sources: list[Source | None], results: list[Array], pullback: Pullback | None) -> None:
        """Note an op that is differentiated as a whole; with no `pullback` it has no derivative."""
        raise NotImplementedError

    def applied(
        self, op: Any, sources: list[Source | None], outputs: list[Array], results: Any, arrays: Any, params: Any
    ) -> None:
        """Note an Op, of whose `results` the `outputs` are differentiable."""
        pullback = op.vjp and op.vjp.rule([source is not None for source in sources], results, *arrays, **params)
        self.called(op.name, sources, outputs, pullback)

    def needs_composite(self, op: Any) -> bool:
        """Whether a named op lacks the rule that this tape would use."""
        return op.vjp is None


def _marks(value: Value) -> dict[int, Place]:
    """Those of a value, once any write that has just made it has been noted."""
    if _being_written and value.owner() in _being_written:
        with _writing:
            pass
    return value.marks or _UNMARKED


def record_write(
    storage: Storage, note: Callable[[Tape], Callable[[], object] | None], write: Callable[[], object]
) -> None:
    """Call `write`, with each open tape's `note` before it and what that returns after it.

    To other threads the three are one step. Otherwise one could build on a value that lacks its marks, and lose them.
    """
    if not (tapes := open_tapes()):
        write()
        return
    with _writing:
        depth = len(_being_written)
        try:
            _being_written.append(storage)
            notes = [note(tape) for tape in tapes]
            write()
            for finish in filter(None, notes):
                finish()
        finally:
            del _being_written[depth:]


def is_inexact(x: Array) -> bool:
    """Whether `x` has a dtype that can be differentiated."""
    return get_layout(x).dtype in INEXACT


def covers_storage(x: Array) -> bool:
    """Whether `x` has each element of its storage once, in ascending memory."""
    return get_layout(x).dense and get_layout(x).nbytes == get_storage(x).nbytes


def requires_grad(*arrays: Any) -> bool:
    """Whether some of these arrays depend on the inputs of an open tape."""
    return len(tapes_of(arrays)) > 0


def grad_order(*arrays: Any) -> int:
    """The number of open tapes on which some of these arrays depend on the inputs: the order of derivative wanted."""
    return len(tapes_of(arrays))


def tapes_of(arrays: tuple[Any, ...]) -> tuple[Tape, ...]:
    """The open tapes that track some of these arrays, outermost first."""
    found: tuple[Tape, ...] = ()
    tape: Tape
    for tape in open_tapes():
        for x in arrays:
            if type(x) is Array and tape.tracks(x):
                found += (tape,)
                break
    return found


def check_no_grad(x: Any, caller: str) -> None:
    """Raise if a function that takes `x` out of the tape's sight would lose a gradient."""
    if requires_grad(x):
        raise NotImplementedError(
            f"{caller}: it has no derivative, and this array depends on an argument that is being differentiated; "
            "use lax.stop_gradient if none is wanted, or give one with custom_vjp"
        )


class use_tapes:
    """Record on these tapes and no others.

    Every layer under a tape opens such a block, so this spells out `enter_scope` and the usual case of `leave_scope`.
    """

    __slots__ = ("_inside", "_outside", "_tapes")

    def __init__(self, tapes: tuple[Tape, ...]) -> None:
        self._tapes = tapes

    def __enter__(self) -> None:
        self._outside, (blocks, streams, preferences, tracing, jitted, _, _) = scope.get(), current_scope()
        choice = self._tapes, threading.get_ident()
        blocks = (*blocks, (self, {"tapes": choice}))
        self._inside: Scope | None = Scope(blocks, streams, preferences, tracing, jitted, *choice)
        scope.set(self._inside)

    def __exit__(self, *failure: object) -> None:
        inside, self._inside = self._inside, None  # It refers to this block, and the cycle would keep the tapes.
        if scope.get() is inside:
            scope.set(self._outside)
        else:
            leave_scope(self)


def no_grad() -> use_tapes:
    """A block in which no derivative is recorded."""
    return use_tapes(tuple([tape for tape in open_tapes() if tape.watches()]))


def notice(data: Any) -> None:
    """See `Tape.noticed`."""
    tape: Tape
    for tape in open_tapes():
        tape.noticed(data)


def detach(x: Array) -> Array:
    """A copy that is a constant on every tape."""
    with no_grad():
        return clone(x)


def straight_through(smooth: Array, value: Array) -> Array:
    """`value`, with the derivatives of `smooth`, from which it differs by rounding."""
    return detach(value) + (smooth - detach(smooth)) if requires_grad(smooth) else value


def unbroadcast(x: Array) -> Array:
    """`x` with length one along the axes over which it is broadcast."""
    strides = get_layout(x).strides
    return view(x, tuple([n if stride else min(n, 1) for n, stride in zip(x.shape, strides, strict=True)]), strides)


def borrow(value: Value, layout: Layout, offset: Int = 0) -> Array:
    """A read-only array that shows these elements of `value` until the next write."""
    # Only a tape and `vmap` look at the storage beyond the view.
    place: Place | None = next(iter(value.marks.values())) if value.marks else None
    nbytes: Int = offset + layout.high if place is None else place.nbytes
    return make_view(
        borrowed_storage(value, nbytes if value.batch is None else value.batch.step), layout, offset, READ_ONLY
    )


def snapshot(value: Value, layout: Layout, offset: Int = 0) -> Array:
    """A read-only array that shows these elements of `value` whatever is written later."""
    x = borrow(value, layout, offset)
    # Saving all of an array that is being written piece by piece would make each of those writes copy it.
    is_piece: bool = value.rewritten and sharing.is_small_part(
        layout.distinct * layout.itemsize, sharing.nbytes_of(value)
    )
    if value.exported or (is_piece and not is_saved(value)):
        copy = broadcast_view(clone(unbroadcast(x)), x.shape)
        return snapshot(get_storage(copy).value, get_layout(copy))
    if len(value.operands) and not value.shared and sharing.pins_much(value):
        pending.evaluate([value], True)
    sharing.save(value)
    return x


def save_for_backward(nest: Any) -> Any:
    """`nest`, with each array in its tuples, lists and dictionaries kept as it is now. That seldom takes a copy."""
    if nest is None:
        return None
    if type(nest) is Array:
        x: Array = nest
        return snapshot(get_storage(x).value, get_layout(x), x._offset)
    if type(nest) is tuple:
        return tuple([save_for_backward(item) for item in nest])
    if isinstance(nest, list | tuple | dict):
        return trees.tree_unflatten(nest, map(save_for_backward, trees.tree_leaves(nest)))
    return nest.copy(order="K") if isinstance(nest, np.ndarray) else nest


def alias(x: Array) -> Array:
    """A new array with the elements of `x`, in a value of its own. They share memory until either is written."""
    notice(x)
    value = get_storage(x).value
    twin: Value
    if value.batch is not None and covers_storage(x):
        batcher = value.batch.batcher
        with batcher.around():
            twin = batched_value(BatchedStorage(batcher, get_storage(alias(batcher.stack(x))), value.batch.step))
        value.shared = twin.shared = True
        twin.marks = value.marks
        return match_scalarness(from_value(twin, get_layout(x)), x)
    # A copy adds up its own cotangents first, so the order of that sum must not hang on whether `x` has been stored.
    copies: bool = not covers_storage(x) or (current_scope().preferences.deterministic and requires_grad(x))
    storage = None if copies else sharing.twin_of(get_storage(x))
    return match_scalarness(clone(x) if storage is None else make_view(storage, get_layout(x)), x)


def with_custom_vjp(
    name: str, inputs: Sequence[Array | None], forward: Callable[[], tuple[Sequence[Array], Any]],
    backward: Backward | None,
) -> list[Array]:  # fmt: skip
    """The results of an op that is differentiated as a whole. `forward` gives them, and the residuals for `backward`.

    The innermost tape that tracks an input does not see `forward`, but the tapes around it do. So if `forward` calls
    the op's own function, and `backward` is made of differentiable ops, the op has derivatives of every order.
    The results must be new arrays. `backward` must use no array but the residuals, which are saved; with None the op
    has no derivative.
    """
    tapes = open_tapes()
    tape: Tape
    for depth in reversed(range(len(tapes))):
        tape = tapes[depth]
        if any([tape.tracks(x) for x in inputs if x is not None]):  # noqa: C419
            break
    else:
        return list(forward()[0])
    sources = [tape.source(x) for x in inputs]
    with use_tapes(tapes[:depth]):
        given, residuals = forward()
        taken = {get_storage(x) for x in inputs if x is not None}
        results = []
        for x in given:
            results.append(x if covers_storage(x) and get_storage(x) not in taken else clone(x))
            taken.add(get_storage(x))
        if backward is not None and (batcher := batcher_of((*inputs, *results))) is not None:
            residuals, backward = batcher.guard(residuals, backward)
        residuals = save_for_backward(residuals)
        outputs = results
        # The calls of `vmap` inside the tape show it one call on their stacks.
        while (batcher := batcher_of((*inputs, *outputs, *trees.tree_leaves(residuals)))) is not None:
            if batcher.number < tape.number:
                break
            inputs, outputs, residuals, backward = batcher.lift_call(inputs, outputs, residuals, backward)
            sources = [tape.source(x) for x in inputs]
    wanted = tuple([source is not None for source in sources])
    tape.called(name, sources, outputs, backward and functools.partial(backward, residuals, wanted))
    return results


def alias_for(tapes: Sequence[Tape], x: Array) -> Array:
    """An `alias` that is a constant on all but these tapes."""
    twin = alias(x)
    value: Value | None = get_storage(twin).value
    while value is not None:
        if marks := value.marks:
            value.marks = {tape.number: marks[tape.number] for tape in tapes if tape.number in marks}
        value = None if value.batch is None else value.batch.storage.value
    return twin


def stored_alias(x: Array) -> Array:
    """`alias`, after storing `x`, so that an op that does not fuse reads it with no copy."""
    if get_storage(x).value.buffer is None and covers_storage(x):
        pending.evaluate([get_storage(x).value])
    # An argument that each step of a loop hands on would otherwise gather the marks of all their tapes.
    return alias_for(open_tapes(), x)
