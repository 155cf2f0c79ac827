"""The tape that knows the primitives' derivatives, and its backward pass."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, get_layout, get_storage, make_view
from .._array.assign import assign
from .._array.index_spec import IndexedSlices, IndexSpec
from .._array.record import clone
from .._array.tape import INEXACT, Node, Place, Pullback, Source, Tape, covers_storage, is_inexact
from .._core.dtypes import DType
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.preferences import DEFAULT_PREFERENCES
from .._core.scalar_ops import ZERO, ScalarOp
from .._core.scope import enter_scope, leave_scope
from .._core.spec import Spec
from .._runtime.value import Storage, Value
from . import scatter_rules
from .cotangents import Cotangents, view_cotangent
from .vjp_rules import RULES, OperandVjp, RecordedOp


class _Recipe(Node):
    """A map, a reduction or a join, with a function for each source."""

    __slots__ = ("layout", "pullbacks")

    layout: Layout
    pullbacks: list[OperandVjp]

    def pull(self, cotangents: Any) -> None:
        totals: Cotangents = cotangents
        g = totals.take(self.places[0], self.layout)
        if g is not None:
            number: Int
            for number in range(len(self.sources)):
                source: Any = self.sources[number]
                totals.add(source, self.pullbacks[number](g))


class _Call(Node):
    """An op that is differentiated as a whole."""

    __slots__ = ("layouts", "pullback")

    layouts: list[Layout]
    pullback: Pullback

    def pull(self, cotangents: Any) -> None:
        totals: Cotangents = cotangents
        number: Int
        is_zero: bool = True
        given = []
        for number in range(len(self.places)):
            given.append(totals.take(self.places[number], self.layouts[number]))
            is_zero = is_zero and given[number] is None
        if is_zero:
            return
        found = self.pullback(*given)
        for number in range(min(len(self.sources), len(found))):
            source, g = self.sources[number], found[number]
            if source is not None and type(g) is Array:
                totals.add(source, g)
            elif source is not None and isinstance(g, IndexedSlices):
                totals.add_slices(source, g)


class _Write(Node):
    """Its sources are the storage as it was and the right side, and its result is the storage."""

    __slots__ = ("rule",)

    #: Takes the Cotangents, a place that has one, and the sources.
    rule: Callable[..., None]

    def pull(self, cotangents: Any) -> None:
        if self.places[0] in cotangents:
            self.rule(cotangents, self.places[0], *self.sources)


def _pull_assignment(
    layout: Layout, offset: Int, cotangents: Cotangents, place: Place, old: Source | None, given: Source | None
) -> None:
    if old is None:
        total = cotangents.take(place, layout_of(layout.backend, layout.dtype, (place.nbytes // layout.itemsize,)))
        assert given is not None and total is not None
        cotangents.add(given, view_cotangent(total, layout, offset))
        return
    total = cotangents.take_writable(place)
    part = None if given is None else clone(view_cotangent(total, layout, offset))
    assign(make_view(get_storage(total), layout, offset), 0, "vjp")
    cotangents.add_whole(old.place, total, owned=True)
    if given is not None and part is not None:
        cotangents.add(given, part)


def _pull_scatter(
    pullback: Any, dtype: DType, cotangents: Cotangents, place: Place, old: Source | None, given: Source | None
) -> None:
    before, picked = pullback(cotangents.take_writable(place, dtype))
    if old is not None:
        cotangents.add_whole(old.place, before, owned=True)
    if given is not None:
        cotangents.add(given, picked)


class GradientTape(Tape):
    """See Tape. No node refers to an array that it has not saved, so the others are freed as usual."""

    __slots__ = ()

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """See Tape."""
        rule = RULES.get(spec.kind)
        if rule is None or spec.layout.dtype not in INEXACT:
            return
        sources: list[Source | None] = []
        pullbacks: list[Any] = []
        call = RecordedOp(spec, operands, result, True)
        number: Int
        for number in range(len(spec.inputs)):
            view: Layout | None = spec.inputs[number]
            source = None if view is None else self.seen(operands[number][0], view, operands[number][1])
            if source is not None and source.layout.dtype in INEXACT:
                pullback = rule(call, number)
                if spec.dtypes[number] in INEXACT and pullback is not ZERO:
                    sources.append(source)
                    pullbacks.append(pullback)
        if sources:
            recipe: _Recipe = _Recipe.__new__(_Recipe)
            recipe.layout, recipe.pullbacks = spec.layout, pullbacks
            node: Node = Node() if None in pullbacks else recipe
            self.add(node, spec.name, sources)
            self.mark(node, result, spec.layout.nbytes)

    def _previous(self, target: Array) -> Source | None:
        """The whole storage that is about to be written. A view of any dtype can overwrite a tracked value."""
        return self.seen(get_storage(target).value, get_layout(target), target._offset)

    def _written(self, name: str, sources: list[Source | None], storage: Storage, rule: Any) -> None:
        """Note a write that is done. With no `rule` it has no derivative."""
        write: _Write = _Write.__new__(_Write)
        write.rule = rule
        node: Node = Node() if rule is None else write
        self.add(node, name, sources)
        self.mark(node, storage.value, storage.nbytes)

    def assigning(self, target: Array, source: Array | None) -> Callable[[], object] | None:
        """See Tape."""
        old = None if covers_storage(target) else self._previous(target)
        given = self.source(source) if is_inexact(target) else None
        if old is None and given is None:
            return None
        rule = functools.partial(_pull_assignment, get_layout(target), target._offset)
        return functools.partial(self._written, "assignment", [old, given], get_storage(target), rule)

    def scattering(self, op: ScalarOp | None, picks: IndexSpec, values: Array) -> Callable[[], object] | None:
        """See Tape."""
        storage, old = get_storage(picks.origin), self._previous(picks.origin)
        if not is_inexact(picks.origin):
            return None if old is None else functools.partial(self._written, "view", [old], storage, None)
        given = self.source(values)
        if old is None and given is None:
            return None
        rule = scatter_rules.scatter_vjp(op, picks, values)
        return functools.partial(self._scattered, [old, given], storage, rule, picks.origin.dtype)

    def _scattered(self, sources: list[Source | None], storage: Storage, rule: Any, dtype: DType) -> None:
        self._written("scatter", sources, storage, functools.partial(_pull_scatter, rule(), dtype))

    def called(self, name: str, sources: list[Source | None], results: list[Array], pullback: Pullback | None) -> None:
        """See Tape."""
        node: Node
        if pullback is None:
            node = Node()
        else:
            call: _Call = _Call.__new__(_Call)
            call.layouts, call.pullback = [get_layout(x) for x in results], pullback
            node = call
        self.add(node, name, sources)
        for x in results:
            self.mark(node, get_storage(x).value, get_storage(x).nbytes)

    def close(self, outputs: list[Source | None]) -> list[Node]:
        """The nodes that lead to `outputs`, in the order of their ops. The rest are let go."""
        _need(outputs)
        kept = []
        node: Node
        for node in self.nodes[::-1]:
            if node.sources and _is_needed(node):
                if type(node) is Node:
                    raise NotImplementedError(
                        f"{node.name}: it has no derivative with respect to an operand that depends on a "
                        "differentiated argument; use lax.stop_gradient if none is wanted, or give one with custom_vjp"
                    )
                _need(node.sources)
                kept.append(node)
        self.nodes.clear()
        return kept[::-1]


def _need(sources: list[Source | None]) -> None:
    source: Source | None
    for source in sources:
        if source is not None:
            source.place.is_needed = True


def _is_needed(node: Node) -> bool:
    place: Place
    for place in node.places:  # noqa: SIM110
        if place.is_needed:
            return True
    return False


def pull_back(nodes: list[Node], cotangents: Cotangents) -> None:
    """Run the nodes backwards, and empty the list on the way, so that what only it has saved is freed early."""
    while nodes:
        node: Node = nodes.pop()
        if node.preferences is DEFAULT_PREFERENCES:
            node.pull(cotangents)
            continue
        enter_scope(node, preferences=node.preferences.changes())
        try:
            node.pull(cotangents)
        finally:
            leave_scope(node)
