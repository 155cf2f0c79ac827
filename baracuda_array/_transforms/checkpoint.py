"""Computing a function again in the backward pass, in place of saving what it computes.

Both calls record on a stand-in for the tape, which has that tape's number and so sees its marks. The first one's nodes
are dropped as they come. The second one's add their cotangents to the totals of the backward pass that is under way.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from .._array.array import Array, get_layout, get_storage
from .._array.batching import Batcher, only_for, open_batchers, use_batchers, use_flags
from .._array.tape import Node, Place, Source, Tape, covers_storage, new_source, notice, open_tapes, use_tapes
from .._core import trees
from .._core.arguments import check_callable
from .._core.layout import Layout
from .._runtime import pending
from .._runtime.value import Storage, Value
from .forward_tape import ForwardTape
from .recorder import GradientTape
from .recording import run_backwards
from .vectorize import map_over
from .watching import Repeater, Watcher, not_repeated, whole

__all__ = ["checkpoint"]

P = ParamSpec("P")
T = TypeVar("T")


class _StandIn(GradientTape):
    def __init__(self, tape: Tape) -> None:
        self.number, self.nodes, self.tape = tape.number, [], tape

    def __del__(self) -> None:
        """The number is that of `tape`, which this keeps alive."""

    def place_of(self, storage: Storage) -> Place | None:
        """Where the present contents come from."""
        return (storage.value.marks or {}).get(self.number)


class _Forgetful(_StandIn):
    """Keeps only the places that its nodes make, and those of the tape that they read."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape)
        self.made: set[Place] = set()
        self.read: dict[Place, Source] = {}
        # A node with no derivative answers for those places, in case the function lets one of their arrays escape.
        self._stub = Node()
        tape.add(self._stub, "checkpoint, for an array that its function stores away and does not return", [None])
        self._start = len(tape.nodes)

    def add(self, node: Node, name: str, sources: list[Source | None]) -> None:
        """See Tape."""
        super().add(node, name, sources)
        self.nodes.clear()
        for source in sources:
            if source is not None and source.place not in self.made:
                self.read[source.place] = source

    def mark(self, node: Node | None, value: Value, nbytes: int) -> Place:
        """See Tape."""
        place = super().mark(node, value, nbytes)
        self.made.add(place)
        self._stub.places.append(place)
        return place

    def check_threads(self, results: Sequence[Storage]) -> None:
        """Another thread records on the tape itself, which would be closed by the time of the second call."""
        theirs = {place for node in self.tape.nodes[self._start :] for place in node.places}
        if not theirs.isdisjoint([*self.read, *map(self.place_of, results)]):
            raise NotImplementedError("checkpoint: the function cannot hand differentiated work to other threads")


def _copy_host_data(leaves: list[Any]) -> list[Any]:
    return [leaf.copy(order="K") if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]


def _with_own_variables(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of a closure that does not see its variables being assigned, as those of a loop around it are."""
    if type(function) is not types.FunctionType or not function.__closure__:
        return function
    cells = list(function.__closure__)
    for number, cell in enumerate(cells):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            cells[number] = types.CellType(cell.cell_contents)
    copy = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _arrays(tree: Any) -> list[Array]:
    return [leaf for leaf in trees.tree_leaves(tree) if type(leaf) is Array]


def _store(arrays: list[Array]) -> None:
    """A recipe would keep all that it is made from."""
    pending.evaluate([get_storage(x).value for x in arrays if get_storage(x).value.buffer is None])


def _watched_call(function: Callable[..., T], arguments: Any, watcher: Watcher, tapes: Sequence[Tape]) -> T:
    # An op that hides its work from a tape hides it from those after it, so the watcher comes first.
    with use_tapes((watcher, *tapes)):
        for x in _arrays(arguments):
            notice(x)
        result = function(*arguments[0], **arguments[1])
    watcher.finish()
    return result


class _Call:
    """What it takes to make a call again."""

    def __init__(self, function: Callable[..., Any], arguments: Any) -> None:
        leaves, self.structure = trees.tree_flatten(arguments)
        self.function, self.leaves, self.watcher = _with_own_variables(function), _copy_host_data(leaves), Watcher()
        self.shapes: list[Any] = []
        self.flags = {batcher: batcher.active for batcher in open_batchers.get()}


class _Recomputation(Node):
    """Its results are the storages that the function has returned or written."""

    call: _Call
    tape: Tape
    #: For each result, the outside storage that it is, or the number, layout and offset of an array of the value
    #: that shows it, and whether that covers it.
    results: list[Storage | tuple[int, Layout, int, bool]]

    def pull(self, cotangents: Any) -> None:
        if not any(place in cotangents for place in self.places):
            return
        tape = _StandIn(self.tape)
        try:
            ends = self._record(tape, cotangents)
            nodes = tape.close(ends)
        finally:
            tape.nodes.clear()
        known = {place for node in nodes for place in node.places} | {source.place for source in self.sources if source}
        for sources in (ends, *(node.sources for node in nodes)):
            if any(source.place not in known for source in sources if source):
                raise not_repeated("uses a differentiated array that it did not use the first time")
        for place, result, end in zip(self.places, self.results, ends, strict=True):
            if end is not None and isinstance(result, tuple) and result[3]:
                cotangents.add(end, cotangents.take(place, result[1]))
            elif end is not None:
                cotangents.add_whole(end.place, cotangents.take_writable(place), owned=True)
        run_backwards(nodes, cotangents)

    def _record(self, tape: _StandIn, cotangents: Any) -> list[Source | None]:
        """Call the function again, and find each result that has a cotangent."""
        call = self.call
        arguments = trees.tree_unflatten(call.structure, _copy_host_data(call.leaves))
        with use_tapes(tapes := (*open_tapes(), tape)):
            repeater = Repeater(call.watcher)
        try:
            repeater.rewind()
            with use_batchers(tuple(call.flags)), use_flags(call.flags):
                outputs = _arrays(_watched_call(_with_own_variables(call.function), arguments, repeater, tapes))
            if [(x.shape, x.dtype) for x in outputs] != call.shapes:
                raise not_repeated("returns other shapes or dtypes")
            repeater.check()
            pairs = zip(self.places, self.results, strict=True)
            return [_find(tape, place, result, outputs) if place in cotangents else None for place, result in pairs]
        finally:
            repeater.restore()


def _find(tape: _StandIn, first: Place, result: Any, outputs: list[Array]) -> Source:
    """A result of the first call, in the second."""
    if isinstance(result, tuple):
        number, layout, offset, covers = result
        x = outputs[number]
        if not (
            covers or (get_layout(x).matches(layout), x._offset, x._storage.nbytes) == (True, offset, first.nbytes)
        ):
            raise not_repeated("returns a view with other strides")
        storage, layout, offset = get_storage(x), get_layout(x), x._offset
    else:
        storage, layout, offset = result, get_layout(whole(result)), 0
    if (place := tape.place_of(storage)) is None:
        raise not_repeated("gives a constant in place of a differentiated array")
    return new_source(place, layout, offset)


def _add_node(stand_in: _Forgetful, call: _Call, outputs: list[Array]) -> None:
    found: dict[Storage, Any] = {storage: storage for storage in call.watcher.contents}
    for number, x in enumerate(outputs):
        found.setdefault(get_storage(x), (number, get_layout(x), x._offset, covers_storage(x)))
    stand_in.check_threads(list(found))
    if results := [storage for storage in found if stand_in.place_of(storage) in stand_in.made]:
        node, tape = _Recomputation(), stand_in.tape
        node.call, node.tape, node.results = call, tape, [found[storage] for storage in results]
        tape.add(node, "checkpoint", list(stand_in.read.values()))
        for storage in results:
            tape.mark(node, storage.value, storage.nbytes)


def _on_stacks(batcher: Batcher, f: Callable[..., T], arguments: Any) -> T:
    """A checkpoint inside `vmap`, as one of the mapped function."""
    leaves = trees.tree_leaves(arguments := (*arguments, batcher.active))
    axes = [0 if type(x) is Array and batcher.varies(x) else None for x in leaves]
    stacks = [x if axis is None else batcher.stack(x) for x, axis in zip(leaves, axes, strict=True)]
    f, size, draws = _with_own_variables(f), batcher.size, batcher.draws

    def example(args: Any, kwargs: Any, active: Array | None) -> Any:
        with only_for(active):
            return f(*args, **kwargs)

    def mapped(given: Any) -> Any:
        return map_over(example, given, axes, 0, size, draws=draws)

    with batcher.around(), use_batchers(open_batchers.get()[:-1]):
        try:
            batcher.refusal = "checkpoint: inside vmap, pass the function each array that differs between the examples"
            result = checkpoint(mapped)(trees.tree_unflatten(arguments, stacks))
        finally:
            batcher.refusal = None
        outputs = [batcher.unstack(y) if type(y) is Array else y for y in trees.tree_leaves(result)]
    return trees.tree_unflatten(result, outputs)  # type: ignore[no-any-return]


def checkpoint(f: Callable[P, T]) -> Callable[P, T]:
    """A function that does what `f` does, and for its derivative saves only what `f` reads.

    The backward pass calls `f` again, which trades time for memory. That call gets the same random draws, and sees its
    arguments and the arrays that it closes over as they were. Its writes to them are undone, so running statistics
    move once. It raises RuntimeError if it does anything else differently. Outside a derivative `f` is simply called.

    Args:
        f: A function of any arguments. Its results are arrays or nests of them. Its effects on Python's objects, such
            as printing, happen in each call.

    Returns:
        A function with the arguments and results of `f`.

    >>> block = xp.checkpoint(lambda x: xp.sum(xp.sin(x) ** 2))
    >>> print(xp.round(xp.grad(block)(xp.asarray([0.0, xp.pi / 4])), 6))
    [0. 1.]
    """
    check_callable("checkpoint", f=f)

    @functools.wraps(f, updated=())
    def function(*args: P.args, **kwargs: P.kwargs) -> T:
        given = open_tapes()
        # A call of `jvp` or `vmap` is over by the backward pass of a tape around it, which so cannot call `f` again.
        transforms: list[Any] = [*open_batchers.get(), *[tape for tape in given if type(tape) is ForwardTape]]
        last = max(transforms, key=lambda transform: transform.number, default=None)
        reverse = [tape for tape in given if isinstance(tape, GradientTape)]
        inner = [tape for tape in reverse if last is None or tape.number > last.number]
        if not inner:
            return _on_stacks(last, f, (args, kwargs)) if reverse and type(last) is Batcher else f(*args, **kwargs)
        _store(_arrays((args, kwargs)))
        call = _Call(f, (args, kwargs))
        # The first call of an enclosing checkpoint keeps nothing anyway.
        tapes = [_Forgetful(t) if t in inner and type(t) is not _Forgetful else t for t in given]
        result = _watched_call(f, (args, kwargs), call.watcher, tapes)
        _store(outputs := _arrays(result))
        call.shapes = [(x.shape, x.dtype) for x in outputs]
        for tape in tapes:
            if isinstance(tape, _Forgetful) and tape not in given:
                _add_node(tape, call, outputs)
        return result

    return function
