"""The tape that knows the primitives' derivatives, and its backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, make_view
from .._array.assign import assign
from .._array.index_spec import IndexedSlices, IndexSpec
from .._array.record import clone
from .._array.tape import Node, Pullback, Source, Tape, covers_storage, is_inexact
from .._core import dtypes
from .._core.layout import layout_of
from .._core.preferences import DEFAULT_PREFERENCES
from .._core.scalar_ops import ZERO, ScalarOp
from .._core.scope import enter_scope, leave_scope
from .._core.spec import Spec
from .._runtime.value import Value
from . import scatter_rules
from .cotangents import Cotangents, view_cotangent
from .vjp_rules import RULES, RecordedOp


class Recorder(Tape):
    """See Tape. No node refers to an array that it has not saved, so the others are freed as usual."""

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """See Tape."""
        layout = spec.layout
        if spec.kind not in RULES or dtypes.kind(layout.dtype) not in "fc":
            return
        edges, call = [], RecordedOp(spec, operands, result)
        for number, ((value, offset), view) in enumerate(zip(operands, spec.inputs, strict=True)):
            if view is not None and (source := self.seen(value, view, offset)) and dtypes.kind(view.dtype) in "fc":
                pullback = RULES[spec.kind](call, number)
                if dtypes.kind(spec.dtypes[number]) in "fc" and pullback is not ZERO:
                    edges.append((source, pullback))

        def pull(cotangents: Cotangents, number: int) -> None:
            if (g := cotangents.take((number, 0), layout)) is not None:
                for source, pullback in edges:
                    assert pullback is not None
                    cotangents.add(source, pullback(g))

        if edges:
            known = all(pullback for _, pullback in edges)
            self.add(spec.name, [s for s, _ in edges], pull if known else None, [(result, layout.nbytes)])

    def _previous(self, target: Array) -> Source | None:
        """The whole storage that is about to be written. A view of any dtype can overwrite a tracked value."""
        return self.seen(target._storage.value, target._layout, target._offset)

    def assigning(self, target: Array, source: Array | None) -> Callable[[], object] | None:
        """See Tape."""
        storage, layout, offset = target._storage, target._layout, target._offset
        old = None if covers_storage(target) else self._previous(target)
        given = self.source(source) if is_inexact(target) else None
        if old is None and given is None:
            return None

        def pull(cotangents: Cotangents, number: int) -> None:
            if (number, 0) not in cotangents:
                return
            if old is None:
                size = (nbytes // layout.dtype.itemsize,)
                total = cotangents.take((number, 0), layout_of(layout.backend, layout.dtype, size))
                assert given is not None and total is not None
                cotangents.add(given, view_cotangent(total, layout, offset))
                return
            total = cotangents.take_writable((number, 0))
            part = None if given is None else clone(view_cotangent(total, layout, offset))
            assign(make_view(total._storage, layout, offset), 0, "vjp")
            cotangents.add_whole(old.place, total, owned=True)
            if given is not None and part is not None:
                cotangents.add(given, part)

        nbytes = storage.nbytes
        return lambda: self.add("assignment", [old, given], pull, [(storage.value, nbytes)])

    def scattering(self, op: ScalarOp | None, picks: IndexSpec, values: Array) -> Callable[[], object] | None:
        """See Tape."""
        storage, dtype = picks.origin._storage, picks.origin.dtype
        if not is_inexact(picks.origin):
            return None if self._previous(picks.origin) is None else self._unknown("view", picks.origin)
        old, given = self._previous(picks.origin), self.source(values)
        if old is None and given is None:
            return None
        rule = scatter_rules.scatter_vjp(op, picks, values)

        def finish() -> None:
            pullback = rule()

            def pull(cotangents: Cotangents, number: int) -> None:
                if (number, 0) in cotangents:
                    before, picked = pullback(cotangents.take_writable((number, 0), dtype))
                    if old is not None:
                        cotangents.add_whole(old.place, before, owned=True)
                    if given is not None:
                        cotangents.add(given, picked)

            self.add("scatter", [old, given], pull, [(storage.value, storage.nbytes)])

        return finish

    def _unknown(self, name: str, target: Array) -> Callable[[], object]:
        old, storage = self._previous(target), target._storage
        return lambda: self.add(name, [old], None, [(storage.value, storage.nbytes)])

    def called(
        self, name: str, sources: Sequence[Source | None], results: Sequence[Array], pullback: Pullback | None
    ) -> None:
        """See Tape."""
        layouts = [x._layout for x in results]

        def pull(cotangents: Cotangents, number: int) -> None:
            given = [cotangents.take((number, position), layout) for position, layout in enumerate(layouts)]
            if pullback is not None and any(g is not None for g in given):
                for source, g in zip(sources, pullback(*given), strict=False):
                    if source is not None and isinstance(g, IndexedSlices):
                        cotangents.add_slices(source, g)
                    elif source is not None and isinstance(g, Array):
                        cotangents.add(source, g)

        self.add(name, sources, pullback and pull, [(x._storage.value, x._storage.nbytes) for x in results])

    def close(self, outputs: Sequence[Source | None]) -> list[tuple[int, Node]]:
        """The nodes that lead to `outputs`, with their numbers, in the order of their ops. The rest are let go."""
        needed = {source.place[0] for source in outputs if source}
        kept = []
        for number in reversed(range(len(self.nodes))):
            node = self.nodes[number]
            if number in needed and node.sources:
                if node.pull is None:
                    raise NotImplementedError(
                        f"{node.name}: it has no derivative with respect to an operand that depends on a "
                        "differentiated argument; use lax.stop_gradient if none is wanted, or give one with custom_vjp"
                    )
                needed.update(source.place[0] for source in node.sources if source)
                kept.append((number, node))
        self.nodes.clear()
        return kept[::-1]


def pull_back(nodes: list[tuple[int, Node]], cotangents: Cotangents) -> None:
    """Run the nodes backwards, and empty the list on the way, so that what only it has saved is freed early."""
    while nodes:
        number, (_, _, pull, preferences) = nodes.pop()
        assert pull is not None
        if preferences is DEFAULT_PREFERENCES:
            pull(cotangents, number)
            continue
        enter_scope(pull, preferences=preferences.changes())
        try:
            pull(cotangents, number)
        finally:
            leave_scope(pull)
