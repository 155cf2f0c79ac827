"""Where and how an op runs: its queue and the user's preferences."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from contextvars import ContextVar
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .backend import Queue

#: A recipe is looked at more closely once its weight, an estimate of its size in ops, passes this.
WEIGHT_LIMIT = 128


@dataclasses.dataclass(frozen=True, eq=False)
class Preferences:
    """The settings of `plans.prefer`. Interned by `updated`, and hashed by identity."""

    backend: str | None = None
    algorithm: str | None = None
    deterministic: bool = False
    tf32: bool = False
    max_workspace_bytes: int | None = None
    #: None tunes large convolutions alone.
    autotune: bool | None = None
    fuse: bool = True
    interpret: bool = True

    def updated(self, **changes: Any) -> Preferences:
        """These preferences with `changes` applied."""
        return _interned(**(vars(self) | changes))

    def changes(self) -> dict[str, Any]:
        """The settings that differ from the defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(DEFAULT_PREFERENCES, name)}


_interned = functools.lru_cache(maxsize=256)(Preferences)
DEFAULT_PREFERENCES = Preferences().updated()


class Context:
    """A queue with preferences. Ops fuse only with ops of the same context. Get one from `Queue.context`."""

    __slots__ = ("__weakref__", "limit", "on_host", "plain", "preferences", "queue")

    def __init__(self, queue: Queue, preferences: Preferences) -> None:
        self.queue, self.preferences = queue, preferences
        #: Whether work is done by the call that asks for it. Its recipes are then private to their threads.
        self.on_host = queue.backend.host_memory
        #: The context of an op on this context's results when no `with` block is open.
        self.plain: Context = self if preferences is DEFAULT_PREFERENCES else queue.context(DEFAULT_PREFERENCES)
        #: The weight up to which a recipe waits; zero launches every op at its call.
        self.limit = WEIGHT_LIMIT if preferences.fuse and queue.backend.defers(preferences) else 0


class Scope(NamedTuple):
    """What the open `with` blocks of this thread have set."""

    #: (owner, settings) of each block, outermost first.
    blocks: tuple[tuple[object, dict[str, Any]], ...] = ()
    #: The streams entered, innermost first.
    queues: tuple[Queue, ...] = ()
    preferences: Preferences = DEFAULT_PREFERENCES
    #: While `plans.select` traces a call nothing is launched, and each recorded op is reported to this function.
    tracing: Callable[[Any], None] | None = None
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
    """Open a block that sets `queue`, `tracing`, `tapes` with their chooser, or a dictionary of `preferences`."""
    _open((*current_scope().blocks, (owner, settings)))


def leave_scope(owner: object) -> None:
    """Close the latest block of `owner`. A suspended generator can make that other than the innermost."""
    blocks = current_scope().blocks
    position = max((i for i, (opener, _) in enumerate(blocks) if opener is owner), default=len(blocks))
    _open(blocks[:position] + blocks[position + 1 :])


def _open(blocks: tuple[tuple[object, dict[str, Any]], ...]) -> None:
    queues: tuple[Queue, ...] = ()
    preferences, tracing, (tapes, chooser) = DEFAULT_PREFERENCES, None, (None, 0)
    for _, settings in blocks:
        if "queue" in settings:
            queues = (settings["queue"], *queues)
        if "preferences" in settings:
            preferences = preferences.updated(**settings["preferences"])
        tracing, (tapes, chooser) = settings.get("tracing", tracing), settings.get("tapes", (tapes, chooser))
    scope.set(Scope(blocks, queues, preferences, tracing, tapes, chooser) if blocks else None)


def current_scope() -> Scope:
    """The scope of this thread."""
    return scope.get() or _OUTSIDE


def open_tapes() -> tuple[Any, ...]:
    """The tapes that are recording on this thread, outermost first."""
    inside = scope.get()
    if inside is None or inside.tapes is None or inside.chooser != get_ident():
        return tuple(running_tapes)
    return inside.tapes


def context_from(home: Context) -> Context:
    """The context of an op recorded now, whose first operand belongs to `home`."""
    current = scope.get()
    if current is None:
        return home.plain
    queue = home.queue
    for entered in current.queues:
        if entered.backend is queue.backend:
            return entered.context(current.preferences)
    return queue.context(current.preferences)


_OUTSIDE = Scope()
