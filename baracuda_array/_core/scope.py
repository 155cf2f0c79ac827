"""Where and how an op runs: its stream and the user's preferences."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from . import native, profiling
from .backend import Context
from .preferences import DEFAULT_PREFERENCES, Preferences

if TYPE_CHECKING:
    from .backend import StreamImpl


class Jitted:
    """A call of a function under `jit`. This one is not captured, and only refuses what a capture would."""

    def __init__(self) -> None:
        #: Another thread can have inherited its scope, and keep that after the call.
        self.is_open = True
        #: What it has done that cannot be replayed.
        self.refusal: str | None = None

    def context(self, home: StreamImpl, entered: StreamImpl | None, preferences: Preferences) -> Context:
        """That of an op whose first operand is on the stream `home`, in a block that has `entered` one, or None."""
        return (entered or home).context(preferences)

    def close(self) -> None:
        """Note that the call is over."""
        self.is_open = False


class Scope(NamedTuple):
    """What the open `with` blocks of this thread have set."""

    #: (owner, settings) of each block, outermost first.
    blocks: tuple[tuple[object, dict[str, Any]], ...] = ()
    #: The streams entered, innermost first.
    streams: tuple[StreamImpl, ...] = ()
    preferences: Preferences = DEFAULT_PREFERENCES
    #: While `plans.select` traces a call nothing is launched, and each recorded op is reported to this function.
    tracing: Callable[[Any], None] | None = None
    #: The outermost call under `jit`.
    jitted: Jitted | None = None
    #: The tapes of the functions that are being differentiated, outermost first; None for `running_tapes`.
    tapes: tuple[Any, ...] | None = None
    #: The thread that chose them. Another thread can have inherited this scope, and keep it long after they are closed.
    chooser: int = 0


#: None outside all blocks, which is the case that the host path is tuned for.
scope: ContextVar[Scope | None] = ContextVar("baracuda_scope", default=None)
#: The tapes of all threads' functions that are being differentiated. Any thread may be working for one of those, so
#: a thread that has chosen no tapes records on these.
running_tapes: list[Any] = []


def enter_scope(owner: object, **settings: Any) -> None:
    """Open a block that sets `stream`, `tracing`, `jitted`, `tapes` and their chooser, or some `preferences`."""
    _open((*current_scope().blocks, (owner, settings)))


def leave_scope(owner: object) -> None:
    """Close the latest block of `owner`. A suspended generator can make that other than the innermost."""
    blocks = current_scope().blocks
    position = max((i for i, (opener, _) in enumerate(blocks) if opener is owner), default=len(blocks))
    _open(blocks[:position] + blocks[position + 1 :])


def _open(blocks: tuple[tuple[object, dict[str, Any]], ...]) -> None:
    streams: tuple[StreamImpl, ...] = ()
    preferences, tracing, jitted, (tapes, chooser) = DEFAULT_PREFERENCES, None, None, (None, 0)
    for _, settings in blocks:
        if "stream" in settings:
            streams = (settings["stream"], *streams)
        if "preferences" in settings:
            preferences = preferences.replace(**settings["preferences"])
        tracing, (tapes, chooser) = settings.get("tracing", tracing), settings.get("tapes", (tapes, chooser))
        jitted = settings.get("jitted", jitted)
    scope.set(Scope(blocks, streams, preferences, tracing, jitted, tapes, chooser) if blocks else None)


def current_scope() -> Scope:
    """The scope of this thread."""
    return native.value_in(scope) or _OUTSIDE


def is_tracing() -> bool:
    """Whether `plans.select` is tracing a call on this thread."""
    inside: Scope | None = native.value_in(scope)
    return inside is not None and inside.tracing is not None


def jitted_call() -> Jitted | None:
    """The call under `jit` that this thread is in."""
    inside: Scope | None = native.value_in(scope)
    jitted = None if inside is None else inside.jitted
    return jitted if jitted is not None and jitted.is_open else None


def open_capture() -> Any:
    """That call, if it is being captured."""
    jitted = jitted_call()
    return None if type(jitted) is Jitted else jitted


def uncapturable(what: str, advice: str = "do that outside the function") -> TypeError:
    """The error for something that a function under `jit` does, at the user's present line."""
    if (jitted := jitted_call()) is not None:
        jitted.refusal = what  # The function may catch the error.
    return TypeError(f"jit: {profiling.request()[1]} {what}, which cannot be captured; {advice}")


def without_jit(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` as if no call under `jit` were open."""
    block = object()
    try:
        enter_scope(block, jitted=None)
        return function(*arguments)
    finally:
        leave_scope(block)


def is_plain() -> bool:
    """Whether no block is open on this thread, and no tape on any."""
    return native.value_in(scope) is None and not running_tapes


def open_tapes() -> tuple[Any, ...]:
    """The tapes that are recording on this thread, outermost first."""
    inside: Scope | None = native.value_in(scope)
    if inside is None and not running_tapes:
        return ()
    if inside is None or inside.tapes is None or inside.chooser != get_ident():
        return tuple(running_tapes)
    return inside.tapes


def resolve_context(home: Context) -> Context:
    """The context of an op recorded now, whose first operand belongs to `home`."""
    current: Scope | None = native.value_in(scope)
    if current is None:
        return home.plain
    jitted, chosen = current.jitted, None
    if jitted is None and not current.streams and current.preferences is DEFAULT_PREFERENCES:
        return home.plain
    for entered in current.streams:
        if chosen is None and entered.backend is home.stream.backend:
            chosen = entered
    if jitted is not None and jitted.is_open:
        return jitted.context(home.stream, chosen, current.preferences)
    return (chosen or home.stream).context(current.preferences)


_OUTSIDE = Scope()
