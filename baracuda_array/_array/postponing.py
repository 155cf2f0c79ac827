"""Putting off a write to an alias. See _runtime/sharing.py."""

import contextvars
import functools
import threading
from collections.abc import Callable, Sequence

from .._core.backend import Context
from .._core.device_errors import merge_faults
from .._core.scope import enter_scope
from .._runtime import sharing
from .._runtime.value import Storage, of_all_examples
from .array import Array, broadcast_view, get_layout, get_storage, make_view
from .record import clone, current_context
from .tape import unbroadcast, use_tapes


def postpone_write(
    write: Callable[..., object], targets: Sequence[Array], data: Sequence[Array], checks: Sequence[Array] = ()
) -> None:
    """Arrange for `write(*targets, *data)`, as they are now. The targets are views of one storage.

    The storage raises at once whatever errors on the device the `data` and the `checks` do.
    """
    storage, context = get_storage(targets[0]), current_context(targets[0])
    faults = storage.value.faults
    for x in () if context.on_host else (*data, *checks):
        faults = merge_faults(faults, get_storage(x).value.faults)
    with use_tapes(()):
        copies = [broadcast_view(clone(unbroadcast(x)), x.shape) for x in data]
    views = [(get_layout(x), x._offset) for x in targets]

    def work(private: Storage) -> None:
        arrays = [make_view(private, layout, offset) for layout, offset in views]
        contextvars.Context().run(_as_at_its_call, context, functools.partial(write, *arrays, *copies))

    sharing.postpone(storage, views[0][0], work, context, faults)
    if context.capture is not None:
        context.capture.wrote(storage)


def is_postponed(x: Array) -> bool:
    """Whether a write to `x` waits, which storing `x` now could turn into a copy."""
    return of_all_examples(get_storage(x).value).postponed is not None


def _as_at_its_call(context: Context, write: Callable[[], object]) -> None:
    """The tapes have been told of the write already. The scope goes with the new set of context variables."""
    tapes = (), threading.get_ident()
    preferences = context.preferences.changes()
    enter_scope(write, stream=context.stream, preferences=preferences, tapes=tapes, jitted=context.capture)
    write()
