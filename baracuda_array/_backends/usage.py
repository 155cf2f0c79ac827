"""Counts of bytes that any thread can change, also from a destructor.

They take no lock. The garbage collector runs destructors wherever a thread happens to be, so one could need the lock
that its own thread holds, or hold it while it waits for a device.
"""

from __future__ import annotations

import collections
import sys
import threading
from typing import TYPE_CHECKING

from .._core.native import Int


class SerialUsage:
    """For an interpreter with a GIL, which changes threads and collects garbage only at calls and in loops."""

    __slots__ = ("in_use", "peak")

    in_use: Int
    peak: Int

    def __init__(self) -> None:
        self.in_use = self.peak = 0

    def count(self, nbytes: Int) -> None:
        """Add to the bytes in use, or with a negative number take away."""
        self.in_use += nbytes
        if self.in_use > self.peak:
            self.peak = self.in_use


class ParallelUsage:
    """For an interpreter without one. Each thread writes only its own entries, and a reader adds them up."""

    def __init__(self) -> None:
        self._balances: collections.defaultdict[int, int] = collections.defaultdict(int)
        self._peaks: collections.defaultdict[int, int] = collections.defaultdict(int)

    def count(self, nbytes: int) -> None:
        """Add to the bytes in use, or with a negative number take away."""
        thread = threading.get_ident()
        self._balances[thread] += nbytes
        if nbytes > 0 and (in_use := self.in_use) > self._peaks[thread]:
            self._peaks[thread] = in_use

    @property
    def in_use(self) -> int:
        """The sum of all that has been counted."""
        return sum(dict.copy(self._balances).values())

    @property
    def peak(self) -> int:
        """The most that has been in use."""
        return max(dict.copy(self._peaks).values(), default=0)

    @peak.setter
    def peak(self, nbytes: int) -> None:
        self._peaks = collections.defaultdict(int, {threading.get_ident(): nbytes})


if TYPE_CHECKING:
    Usage = SerialUsage
else:
    # An extension can turn the GIL on later, but nothing can turn it off.
    Usage = SerialUsage if getattr(sys, "_is_gil_enabled", lambda: True)() else ParallelUsage
