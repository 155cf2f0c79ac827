"""The memory for the temporaries of replays. Those of one stream run in turn, so they all share one buffer."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Sequence

from .._core.backend import Buffer, StreamImpl
from .._planning.plan import round_to_boundary


class Arena:
    """It lives as long as some replay on its stream does."""

    __slots__ = ("__weakref__", "buffer")

    def __init__(self) -> None:
        self.buffer: Buffer | None = None


arenas: weakref.WeakValueDictionary[StreamImpl, Arena] = weakref.WeakValueDictionary()


def release_arenas() -> None:
    """Free their memory. The next replay takes it again."""
    for arena in list(arenas.values()):
        arena.buffer = None


def lay_out(lives: Sequence[tuple[int, int, int]]) -> tuple[list[int], int]:
    """An offset for each (first launch, last launch, bytes), and the bytes in all. Each takes the best gap there is."""
    events = [(life[is_end], is_end, -life[2], n) for n, life in enumerate(lives) for is_end in (0, 1)]
    offsets, top, most = [0] * len(lives), 0, 0
    #: The gaps below `top`: (size, start) in order, the size by the start, and the start by the end.
    gaps: list[tuple[int, int]] = []
    sizes: dict[int, int] = {}
    starts: dict[int, int] = {}

    def add(start: int, size: int) -> None:
        bisect.insort(gaps, (size, start))
        sizes[start], starts[start + size] = size, start

    def remove(start: int) -> int:
        size = sizes.pop(start)
        del gaps[bisect.bisect_left(gaps, (size, start))], starts[start + size]
        return size

    for _, is_end, nbytes, n in sorted(events):
        size = round_to_boundary(max(-nbytes, 1))
        if is_end:
            start, end = offsets[n], offsets[n] + size
            end += remove(end) if end in sizes else 0
            start -= remove(starts[start]) if start in starts else 0
            if end == top:
                top = start
            else:
                add(start, end - start)
        elif (found := bisect.bisect_left(gaps, (size, 0))) < len(gaps):
            offsets[n] = start = gaps[found][1]
            if rest := remove(start) - size:
                add(start + size, rest)
        else:
            offsets[n], top = top, top + size
            most = max(most, top)
    return offsets, most
