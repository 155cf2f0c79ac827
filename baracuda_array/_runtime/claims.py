"""Turns at the host's memory. Its work takes as long as the call, so threads wait only for those that use the same."""

import os
from collections.abc import Callable, Collection
from threading import Lock, get_ident
from typing import Any, TypeVar

T = TypeVar("T")

#: The thread, reads and writes of each claim, by a lock that is held until its work is done, however that ends. They
#: are in the order of arrival. A claim waits only for earlier ones, so there is no deadlock and no starvation.
_claims: dict[Any, tuple[Any, ...]] = {}
os.register_at_fork(after_in_child=_claims.clear)


def with_claim(
    reads: Collection[object], writes: Collection[object], work: Callable[..., T], arguments: tuple[Any, ...] = ()
) -> T:
    """Call `work` while no other thread's claim writes a buffer that it reads, or uses one that it writes.

    Claims do not nest. This is no context manager, because an interrupt can leave one open.
    """
    busy = Lock()
    try:
        with busy:
            _claims[busy] = get_ident(), reads, writes
            if len(_claims) > 1:
                _wait_for_earlier(busy, reads, writes)
            return work(*arguments)
    finally:
        _claims.pop(busy, None)


def _wait_for_earlier(busy: Any, reads: Collection[object], writes: Collection[object]) -> None:
    for other, (thread, read, written) in _claims.copy().items():
        if other is busy:
            break
        clash = not (set(written).isdisjoint([*reads, *writes]) and set(read).isdisjoint(writes))
        if clash and thread != get_ident():
            with other:
                _claims.pop(other, None)
