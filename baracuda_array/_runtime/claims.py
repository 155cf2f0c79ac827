"""Turns at the host's memory. Its work takes as long as the call, so threads wait only for those that use the same."""

import os
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class _Claim(NamedTuple):
    #: Held until the work is done, however that ends.
    busy: threading.Lock
    thread: int
    reads: Collection[object]
    writes: Collection[object]


#: In the order of arrival. A claim waits only for earlier ones, so there is no deadlock and no starvation.
_claims: dict[threading.Lock, _Claim] = {}
os.register_at_fork(after_in_child=_claims.clear)


def with_claim(reads: Collection[object], writes: Collection[object], work: Callable[[], T]) -> T:
    """Call `work` while no other thread's claim writes what it reads, or uses what it writes.

    Work that has claimed storages may go on to claim buffers, and nothing else nests. This is no context manager,
    because an interrupt can leave one open.
    """
    busy, thread = threading.Lock(), threading.get_ident()
    try:
        with busy:
            _claims[busy] = _Claim(busy, thread, reads, writes)
            for other in list(_claims.values()):
                if other.busy is busy:
                    break
                clash = any(item in other.writes for item in (*reads, *writes)) or any(i in other.reads for i in writes)
                if other.thread != thread and clash:
                    with other.busy:
                        _claims.pop(other.busy, None)
            return work()
    finally:
        _claims.pop(busy, None)
