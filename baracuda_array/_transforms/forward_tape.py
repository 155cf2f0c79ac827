"""The tape of forward mode. It keeps no nodes: each op's tangent is computed when the op is recorded.

A tangent belongs to a whole storage and is laid out like it, so the tangent of a view is the same view of that.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .._array.array import Array, broadcast_view, get_layout, get_storage, make_view, view
from .._array.assign import assign
from .._array.index_spec import IndexSpec
from .._array.record import cast, constant, context_of, copy_to_layout, join_pieces, new_full, record
from .._array.reduce import reduce
from .._array.tape import (
    INEXACT,
    Place,
    Pullback,
    Source,
    Tape,
    alias,
    covers_storage,
    is_inexact,
    transposing,
    use_tapes,
)
from .._array.ufuncs import apply, mul_no_nan
from .._core import dtypes, reduce_ops, scalar_ops
from .._core.layout import Layout, layout_of
from .._core.scalar_ops import IDENTITY, ZERO, Partial, ScalarOp
from .._core.scope import open_tapes
from .._core.spec import Kind, Spec
from .._primitives.gather_scatter.accumulate import accumulate
from .._primitives.gather_scatter.scatter import scatter
from .._runtime.value import Value, is_shared
from . import scatter_rules
from .recording import Recording
from .vjp_rules import RULES, RecordedOp

#: A pullback is transposed by differentiating it at cotangents of this size. At zero, those that avoid 0 / 0 by a
#: branch would lose terms. At one, a user's rule that clips would be cut off.
PROBE = 2**-10


class ForwardTape(Tape):
    """See Tape. The tapes around this one see the ops that make its tangents."""

    __slots__ = ("_places",)

    def __init__(self) -> None:
        super().__init__()
        self._places: weakref.WeakSet[Place] = weakref.WeakSet()

    def close(self) -> None:
        """Let go of the tangents. One that is a recipe can read the value that it belongs to, which is a cycle."""
        for place in list(self._places):
            place.tangent = None

    def _keep(self, value: Value, nbytes: int, tangent: Array | str) -> None:
        place = self.mark(None, value, nbytes)
        place.tangent = tangent
        self._places.add(place)

    def _around(self) -> use_tapes:
        return use_tapes(tuple([tape for tape in open_tapes() if tape.number < self.number]))

    def seed(self, x: Array, tangent: Array) -> None:
        """Give a new array that covers its storage a copy of `tangent`."""
        self._give(get_storage(x).value, get_layout(x), copy_to_layout(tangent, get_layout(x)))

    def _give(self, value: Value, layout: Layout, tangent: Array | str) -> None:
        """`tangent` is new, and has the shape of `layout`. A string names the op that has no derivative."""
        if not isinstance(tangent, str) and not (covers_storage(tangent) and get_layout(tangent).matches(layout)):
            tangent = copy_to_layout(tangent, layout)
        self._keep(value, layout.nbytes, tangent)

    def tangent_of(self, x: Array) -> Array | None:
        """That of a result, or None if it is zero. Raises if an op behind it has no derivative."""
        source = self.source(x)
        if (name := _fault([source])) is not None:
            raise NotImplementedError(
                f"{name}: it has no derivative with respect to an operand that depends on a differentiated argument; "
                "use lax.stop_gradient if none is wanted, or give one with custom_vjp"
            )
        return None if source is None else _tangent(source)

    def recorded(self, spec: Spec, operands: Sequence[Any], result: Value) -> None:
        """See Tape."""
        if spec.kind not in RULES or spec.layout.dtype not in INEXACT:
            return
        sources = {
            number: source
            for number, (layout, (value, offset)) in enumerate(zip(spec.inputs, operands, strict=True))
            if layout is not None and layout.dtype in INEXACT and spec.dtypes[number] in INEXACT
            if (source := self.seen(value, layout, offset)) is not None
        }
        if not sources:
            return
        call = RecordedOp(spec, operands, result, False)
        rules = {number: RULES[spec.kind](call, number) for number in sources}
        sources = {number: source for number, source in sources.items() if rules[number] is not ZERO}
        if not sources:
            return
        with self._around():
            tangent: Array | str | None = spec.name if None in rules.values() else _fault(list(sources.values()))
            if tangent is None:
                tangent = _TANGENTS[spec.kind](spec, {n: _tangent(source) for n, source in sources.items()}, rules)
            self._give(result, spec.layout, tangent)

    def assigning(self, target: Array, source: Array | None) -> Callable[[], object] | None:
        """See Tape."""
        given = self.source(source) if is_inexact(target) else None

        def work(total: Array) -> None:
            assign(_like(total, target), 0 if given is None else _tangent(given), "jvp")

        return self._writing(target, given, work, keeps=not covers_storage(target))

    def scattering(self, op: ScalarOp | None, picks: IndexSpec, values: Array) -> Callable[[], object] | None:
        """See Tape."""
        origin = picks.origin
        if not is_inexact(origin):
            old = self.seen(get_storage(origin).value, get_layout(origin), 0)
            return None if old is None else lambda: self._replace(origin, "view")
        given = self.source(values)
        if given is None and not self.tracks(origin):
            return None
        if op is None or op is scalar_ops.add:
            return self._writing(origin, given, functools.partial(_scatter_tangent, op, picks, given), keeps=True)
        with self._around():
            finish = scatter_rules.scatter_vjp(op, picks, values)

        def work(total: Array) -> None:
            before = scatter_rules.whole(_like(total, origin))
            pullback, tangents = finish(), [before, *_tangents([given])]
            assign(before, transposed(pullback, [get_layout(before)], tangents, total)[0], "jvp")

        return self._writing(origin, given, work, keeps=True)

    def _writing(
        self, target: Array, given: Source | None, work: Callable[[Array], object], *, keeps: bool
    ) -> Callable[[], object] | None:
        """What follows a write with `work` on the tangent of the storage, which `keeps` some of its elements."""
        storage, layout = get_storage(target), get_layout(target)
        old = self.seen(storage.value, layout, 0) if keeps else None
        if old is None and given is None:
            return None
        # An alias or a saved array has the same place, and so the same tangent.
        has_twin = is_shared(storage.value)

        def finish() -> None:
            total: Any = _fault([old, given])
            with self._around():
                if total is None:
                    if old is not None:
                        total = alias(old.place.tangent) if has_twin else old.place.tangent
                    else:
                        flat = layout_of(layout.backend, layout.dtype, (storage.nbytes // layout.itemsize,))
                        total = new_full(flat, 0, "jvp", context_of(target))
                    work(total)
            self._replace(target, total)

        return finish

    def _replace(self, target: Array, tangent: Array | str) -> None:
        self._keep(get_storage(target).value, get_storage(target).nbytes, tangent)

    def needs_composite(self, op: Any) -> bool:
        """See Tape."""
        return op.jvp is None

    def applied(
        self, op: Any, sources: list[Source | None], outputs: list[Array], results: Any, arrays: Any, params: Any
    ) -> None:
        """See Tape."""
        with self._around():
            found = None
            if op.jvp is not None and _fault(sources) is None:
                found = op.jvp(_tangents(sources), *arrays, **params)
            if found is None:
                super().applied(op, sources, outputs, results, arrays, params)
            for x, tangent in zip(outputs, found or (), strict=False):
                self._give(get_storage(x).value, get_layout(x), tangent)

    def called(self, name: str, sources: list[Source | None], results: list[Array], pullback: Pullback | None) -> None:
        """See Tape."""
        fault = name if pullback is None else _fault(sources)
        with self._around():
            found: Sequence[Any] = [fault] * len(results)
            if fault is None:
                assert pullback is not None
                tangents = _tangents(sources)
                found = transposed(pullback, [get_layout(x) for x in results], tangents, results[0])
            for x, tangent in zip(results, found, strict=True):
                if tangent is not None:
                    self._give(get_storage(x).value, get_layout(x), tangent)


def _fault(sources: Sequence[Source | None]) -> str | None:
    """The name of an op behind these that has no derivative."""
    return next((s.place.tangent for s in sources if s is not None and isinstance(s.place.tangent, str)), None)


def _tangent(source: Source) -> Array:
    whole, dtype = source.place.tangent, source.layout.dtype
    if whole.dtype is not dtype and dtypes.real_part(whole.dtype) is not dtypes.real_part(dtype):
        raise NotImplementedError(f"view: seeing {whole.dtype} as {dtype} has no derivative; convert with astype")
    return make_view(get_storage(whole), source.layout, source.offset)


def _tangents(sources: Sequence[Source | None]) -> list[Array | None]:
    return [None if source is None else _tangent(source) for source in sources]


def _like(total: Array, x: Array) -> Array:
    """The view of a storage's tangent that `x` is of that storage."""
    return make_view(get_storage(total), get_layout(x), x._offset)


def _scatter_tangent(op: ScalarOp | None, picks: IndexSpec, given: Source | None, total: Array) -> None:
    places = picks._replace(within=_like(total, picks.within), origin=_like(total, picks.origin))
    if op is None:
        scatter(places, constant(0, (), places.origin.dtype, total) if given is None else _tangent(given))
    elif given is not None:
        accumulate(op, places, _tangent(given), drop=True)


def _real(x: Array) -> Array:
    return apply(scalar_ops.real, x) if x.dtype.kind == "c" else x


def _map_tangent(spec: Spec, tangents: dict[int, Array], pullbacks: dict[int, Any]) -> Array:
    """An element depends on one element of each operand, so a real or holomorphic op's pullback serves as it is."""
    terms, is_complex = [], spec.layout.dtype.kind == "c"
    for number, given in tangents.items():
        rule, pull = spec.op.derivative[number], pullbacks[number]
        t = cast(given, spec.dtypes[number])
        if rule is IDENTITY or isinstance(rule, Partial) or not (is_complex or t.dtype.kind == "c"):
            term = pull(t)
        else:
            # The real part of g times the tangent is that of pull(g) times t, for g = 1 and for g = 1j.
            term = _real(mul_no_nan(t, pull(constant(1, t.shape, spec.layout.dtype, t))))
            if is_complex:
                term = term - 1j * _real(mul_no_nan(t, pull(constant(1j, t.shape, spec.layout.dtype, t))))
        terms.append(term if is_complex else _real(term))
    total: Array = functools.reduce(operator.add, terms)
    is_old = any(get_storage(total) is get_storage(t) for t in tangents.values())
    return copy_to_layout(total, spec.layout) if is_old else total


def _reduce_tangent(spec: Spec, tangents: dict[int, Array], pullbacks: dict[int, Any]) -> Array:
    t, wide, result = tangents[0], spec.dtypes[0], spec.layout
    if spec.op is not reduce_ops.sum:
        t = mul_no_nan(cast(t, wide), pullbacks[0](constant(1, result.shape, result.dtype, t)))
    t = t if result.dtype.kind == "c" else _real(t)
    wide = wide if result.dtype.kind == "c" else dtypes.real_part(wide)
    return reduce(reduce_ops.sum, t, spec.params, len(result.shape) == t.ndim, wide, result.dtype, "jvp")


def _join_tangent(spec: Spec, tangents: dict[int, Array], pullbacks: dict[int, Any]) -> Array:
    like = next(iter(tangents.values()))
    if None in spec.inputs:  # One piece, and a number around it.
        return record(spec, [tangents.get(n, bytes(dtype.itemsize)) for n, dtype in enumerate(spec.dtypes)])
    zero = constant(0, (), spec.layout.dtype, like)
    pieces = [tangents[n] if n in tangents else broadcast_view(zero, x.shape) for n, x in enumerate(spec.inputs) if x]
    return join_pieces(spec.layout, list(zip(spec.params, pieces, strict=True)))


_TANGENTS = {Kind.MAP: _map_tangent, Kind.REDUCE: _reduce_tangent, Kind.JOIN: _join_tangent}


def record_pullback(pullback: Callable[..., Any], probes: tuple[Any, ...], caller: str) -> Recording:
    """A call of a pullback, whose own pullback is then its transpose."""
    token = transposing.set(True)
    try:
        return Recording(pullback, probes, False, caller)
    finally:
        transposing.reset(token)


def transposed(
    pullback: Pullback, layouts: Sequence[Layout], tangents: Sequence[Array | None], like: Array
) -> list[Array | None]:
    """The tangents of an op's results, which have these layouts, from its pullback and the tangents of its inputs."""
    inexact = [n for n, layout in enumerate(layouts) if layout.dtype in INEXACT and layout.size]
    if not inexact:
        return [None] * len(layouts)
    seeds: list[Array] = []

    def pull(*given: Array) -> list[Array]:
        cotangents, found = dict(zip(inexact, given, strict=True)), []
        for g, t in zip(pullback(*map(cotangents.get, range(len(layouts)))), tangents, strict=False):
            if type(g) is Array and t is not None:
                # A cotangent can have been summed along the axes over which its input is broadcast.
                seeds.append(view(t, g.shape, get_layout(t).strides))
                found.append(g if g.dtype.kind == "c" or t.dtype.kind != "c" else cast(g, t.dtype))
        return found

    home = context_of(like) if get_layout(like).backend is layouts[0].backend else None
    probes = tuple([new_full(layouts[n], PROBE, "jvp", home) for n in inexact])
    results = dict(zip(inexact, record_pullback(pull, probes, "jvp").pull(seeds, False), strict=True))
    return [results.get(n) for n in range(len(layouts))]
