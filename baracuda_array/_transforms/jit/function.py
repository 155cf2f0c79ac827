"""The public `jit`, and its cache of captures."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

from ..._array.array import as_read_only
from ..._array.batching import open_batchers
from ..._array.record import context_of
from ..._array.transfer import as_array
from ..._backends.devices import default_backend
from ..._core.arguments import as_integers, check_callable
from ..._core.backend import Context
from ..._core.scope import Jitted, enter_scope, is_tracing, jitted_call, leave_scope, open_tapes, resolve_context
from ..._primitives.gather_scatter.moving_views import MovingViews
from ..._runtime import pending
from ..._runtime.arena import release_arenas
from ..._runtime.capture import Capture
from .kinds import OBJECT, fingerprint, kind_of
from .replay import NoRoomError, Replay, has_escapes, store_results
from .results import Results
from .signature import Signature, Vocabulary, signature_of
from .variables import Variables

__all__ = ["jit"]

P = ParamSpec("P")
T = TypeVar("T")
#: A function keeps so many captures, those that it has used last.
MOST_CAPTURES = 64
_clock = itertools.count()
#: Held while a capture has put traced numbers in outer variables, where another capture must not put its own.
_lending = threading.Lock()


class _Entry:
    """One capture. Its key has the `id` of some objects, so it is void once one of those has gone."""

    def __init__(self, replay: Replay, results: Results, known: Iterable[Any]) -> None:
        self.replay, self.results, self.used = replay, results, next(_clock)
        #: Not empty once it is void.
        self.lost: list[Any] = []
        self._references = [_reference_to(item, self.lost.append) for item in known]


def _reference_to(item: Any, callback: Callable[[Any], None]) -> Any:
    return weakref.ref(item, callback) if type(item).__weakrefoffset__ else item


def _static_parameters(f: Callable[..., Any], argnums: Any, argnames: Any) -> tuple[set[int], set[str]]:
    """The positions and the names of the static arguments, which can be passed either way."""
    numbers = set(as_integers(() if argnums is None else argnums, "static_argnums", "jit"))
    is_one = isinstance(argnames, str) or not isinstance(argnames, Iterable)
    given = [] if argnames is None else [argnames] if is_one else list(argnames)
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"jit: static_argnames must be a string or several, got {argnames!r}")
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:
        return numbers, set(given)
    kinds = {parameter.kind for parameter in parameters}
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        if outside := [n for n in numbers if not -len(positional) <= n < len(positional)]:
            raise ValueError(f"jit: static_argnums has {outside[0]}, of {len(positional)} positional parameters")
        numbers = {n % len(positional) for n in numbers}
    if inspect.Parameter.VAR_KEYWORD not in kinds and (unknown := set(given) - {each.name for each in parameters}):
        raise ValueError(f"jit: static_argnames has {unknown.pop()!r}, which is no parameter of the function")
    names = {*given, *[name for n, name in enumerate(positional) if n in numbers]}
    return numbers | {n for n, name in enumerate(positional) if name in names}, names


class _Function:
    """A function under `jit`."""

    def __init__(self, f: Callable[..., Any], static_argnums: Any, static_argnames: Any) -> None:
        self._f, self._vocabulary = f, Vocabulary()
        self._name: str = getattr(f, "__name__", type(f).__name__)
        self._numbers, self._names = _static_parameters(f, static_argnums, static_argnames)
        self._entries: dict[tuple[Any, ...], list[_Entry]] = {}
        #: What the latest capture did that would, if every call did it, leave nothing to replay.
        self._drifts: set[tuple[Any, str]] = set()

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if jitted_call() is not None:
            return self._f(*args, **kwargs)
        given: list[Any] = [args, kwargs]
        static: dict[Any, Any] = {}
        if self._numbers or self._names:
            static = {n % len(args): args[n] for n in self._numbers if -len(args) <= n < len(args)}
            static |= {name: item for name, item in kwargs.items() if name in self._names}
            given[0] = tuple([None if n in static else item for n, item in enumerate(args)])
            given[1] = {name: None if name in static else item for name, item in kwargs.items()}
        signature = signature_of(self._f, self._vocabulary, given, static)
        like = signature.arrays[0] if signature.arrays else None
        hosts = [as_read_only(as_array(host, "jit", like)) for host in signature.hosts]
        for x in hosts:
            signature.add_array(x)
        context = resolve_context(default_backend().default_context if like is None else context_of(like))
        if context.on_host or open_tapes() or open_batchers.get() or is_tracing():
            return self._plain(signature, hosts, static)
        key = (context, default_backend(), *signature.key)
        try:
            for entry in self._entries.get(key, ()):
                if not entry.lost and (found := entry.replay(signature)) is not None:
                    entry.used, self._drifts = next(_clock), set()
                    return entry.results.again(signature, *found)
        except NoRoomError:
            release_arenas()  # A plain call frees its temporaries as it goes.
        else:
            if self._vocabulary.notice(signature.outer_numbers()):
                return self(args, kwargs)
            if not signature.outer:
                return self._capture(key, signature, hosts, static, context)
            if not _lending.locked():
                with _lending:
                    return self._capture(key, signature, hosts, static, context)
        return self._plain(signature, hosts, static)

    def _call(self, jitted: Jitted, variables: Variables, static: dict[Any, Any], finish: Callable[[Any], T]) -> T:
        args = [static.get(n, item) for n, item in enumerate(variables.given[0])]
        kwargs = {name: static.get(name, item) for name, item in variables.given[1].items()}
        lends = type(jitted) is Capture and bool(variables.signature.outer)
        try:
            enter_scope(jitted, jitted=jitted)
            variables.begin(lends)
            return finish(self._f(*args, **kwargs))
        finally:
            leave_scope(jitted)
            jitted.close()
            if lends:
                variables.end()

    def _error(self, what: str, advice: str = "do that outside the function") -> TypeError:
        code = getattr(inspect.unwrap(self._f), "__code__", None)
        place = "" if code is None else f" at {code.co_filename}:{code.co_firstlineno}"
        return TypeError(f"jit: {self._name}{place} {what}, which cannot be captured; {advice}")

    def _check(self, results: Results, variables: Variables) -> None:
        if (refusal := variables.refusal()) is not None:
            raise self._error(refusal)
        if results.foreign is not None:
            advice = "return arrays and numbers, in nests that `tree` knows"
            raise self._error(f"returns a new {results.foreign.__name__}", advice)
        again, self._drifts = results.drifts & self._drifts, results.drifts
        for _, what in again:
            raise self._error(f"{what} at each call", "keep its state in arrays or nests of a fixed size")

    def _plain(self, signature: Signature, hosts: list[Any], static: dict[Any, Any]) -> Any:
        variables = Variables(signature, iter(signature.numbers), iter(hosts))

        def finish(result: Any) -> Results:
            results = Results(result, variables)
            for x in results.arrays:
                len(x.shape)  # This counts a selection, as a capture would have to.
            return results

        results = self._call(Jitted(), variables, static, finish)
        result = results.first(signature)
        self._check(results, variables)
        return result

    def _capture(
        self, key: tuple[Any, ...], signature: Signature, hosts: list[Any], static: dict[Any, Any], context: Context
    ) -> Any:
        # A recipe could be read through its operands, which a later call need not have.
        pending.evaluate([storage.value for storage in signature.storages])
        capture = Capture(context.stream, signature.numbers, signature.generators)
        capture.wrote = views = MovingViews()
        for storage in signature.storages:
            capture.add_input(storage)
        variables = Variables(signature, map(capture.numbers.traced, itertools.count()), iter(hosts))
        on_host = list(map(fingerprint, signature.objects))

        def finish(result: Any) -> tuple[Results, Any, Replay | None]:
            results, replay = Results(result, variables), None
            results.settle(views, capture.epoch)
            inside = [x._storage for x in results.arrays if x._storage.born >= capture.epoch]
            for x in results.arrays:
                if x._storage.born < capture.epoch:
                    capture.add_input(x._storage)
            made = store_results(capture, list(dict.fromkeys([*capture.changed, *inside])), context)
            result = results.first(signature)
            # Such a call may be making its own state, which the next one with these arguments will find.
            owners = [id(item) for item in variables.given[0] if kind_of(item) == OBJECT]
            call = key, repr(signature.numbers), *owners
            if has_escapes(capture, made) or results.assigns_foreign:
                results.drifts.add((call, "keeps a new array or object where no replay could"))
            elif list(map(fingerprint, signature.objects)) != on_host:
                results.drifts.add((call, "changes a NumPy array or a set"))
            elif capture.refusal is None:
                replay = Replay(self._name, capture, signature, made, context)
                results.generalize(signature, replay.places)
                replay.forget_storages(capture)
            return results, result, replay

        results, result, replay = self._call(capture, variables, static, finish)
        self._check(results, variables)
        if replay is not None:
            self._keep(key, _Entry(replay, results, signature.known_by_identity))
        return result

    def _keep(self, key: tuple[Any, ...], entry: _Entry) -> None:
        pairs = [(key, entry), *[(key, other) for key, others in list(self._entries.items()) for other in others]]
        entries: dict[tuple[Any, ...], list[_Entry]] = {}
        for key, kept in sorted(pairs, key=lambda pair: -pair[1].used)[:MOST_CAPTURES]:
            if not kept.lost:
                entries.setdefault(key, []).append(kept)
        self._entries = entries


def jit(
    f: Callable[P, T], static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[P, T]:  # fmt: skip
    """A function that does what `f` does, and on a GPU replays its launches in place of running its Python again.

    The first call with a signature runs `f`. Later ones launch the same kernels, as CUDA graphs. They read and write
    their arguments and the arrays that `f` closes over as those are then, draw new random numbers, and return new
    arrays. A Python number is an ordinary argument, unless `f` uses it as a shape or in a branch. On the CPU, and
    under another transform, `f` is simply called.

    Args:
        f: A function whose results are arrays, numbers or nests of them. It raises TypeError if it does what cannot be
            replayed, such as reading an array on the host. Printing happens only when its Python runs.
        static_argnums: The positions of arguments that `f` gets exactly as they are. Each value takes a capture.
        static_argnames: Their names.

    Returns:
        A function with the arguments and results of `f`.

    >>> @xp.jit
    ... def descend(w, rate):
    ...     w -= rate * xp.grad(lambda w: xp.sum(w**2))(w)
    >>> w = xp.ones(2)
    >>> for rate in (0.25, 0.1):
    ...     descend(w, rate)
    >>> print(w)
    [0.4 0.4]
    """
    check_callable("jit", f=f)
    jitted = _Function(f, static_argnums, static_argnames)

    @functools.wraps(f, updated=())
    def function(*args: P.args, **kwargs: P.kwargs) -> T:
        return jitted(args, kwargs)  # type: ignore[no-any-return]

    return function
