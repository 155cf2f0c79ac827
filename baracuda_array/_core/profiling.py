"""The record of launches, compiles and host copies behind `profile`."""

from __future__ import annotations

import inspect
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from . import chrome_trace
from .profile_events import Caller, Compile, HostCopy, Launch

_PACKAGE = __name__.partition(".")[0]
#: These only pass a call on, so the function that they call says more about it.
_DISPATCHERS = (f"{_PACKAGE}._interop.functions",)


def request() -> tuple[str, Caller, int]:
    """What of ours was called, from where, and the `stacklevel` of that place for whoever calls this."""
    frame, how, depth = inspect.currentframe(), "", 0
    while frame is not None:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        package = module.partition(".")[0]
        if package not in (_PACKAGE, "numpy"):
            return how, Caller(code.co_filename, frame.f_lineno, code.co_name), depth
        if package == _PACKAGE and module not in _DISPATCHERS:
            how = code.co_name
        frame, depth = frame.f_back, depth + 1
    return how, Caller("<unknown>", 0, "<unknown>"), depth


def _table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map("{:{}{}}".format, row, alignments, widths)).rstrip() for row in rows]


class Profile:
    """What happened inside a `with profile()` block, in all threads. Print it for a table."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.compiles: list[Compile] = []
        self.host_copies: list[HostCopy] = []
        self._start = time.perf_counter()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the launches, compiles and host copies as a JSON timeline for Perfetto. Waits for the launches."""
        trace = {"traceEvents": list(chrome_trace.events(self.launches, self.compiles, self.host_copies, self._start))}
        Path(path).write_text(json.dumps(trace), encoding="utf-8")

    def __str__(self) -> str:
        rows = [("plan", "ms", "MB read", "MB written", "ops", "ended because")]
        for launch in self.launches:
            traffic = (f"{nbytes / 1e6:.3f}" for nbytes in (launch.bytes_read, launch.bytes_written))
            ops = " ".join(launch.ops) if len(launch.ops) <= 4 else f"{len(launch.ops)} ops"
            plan = launch.sku + " (interpreted)" * launch.interpreted
            rows.append((plan, f"{launch.seconds * 1e3:.3f}", *traffic, ops, launch.reason))  # type: ignore[arg-type]
        lines = _table(rows, "<>>><<")
        places: dict[tuple[str, Caller], list[int]] = {}
        for copy in self.host_copies:
            places.setdefault((copy.how, copy.caller), []).append(copy.nbytes)
        if places:
            copies = [(how, str(len(sizes)), str(sum(sizes)), str(caller)) for (how, caller), sizes in places.items()]
            lines += _table([("host copy by", "times", "bytes", "from"), *copies], "<>><")
        compiling = sum(entry.seconds for entry in self.compiles)
        copied = sum(entry.nbytes for entry in self.host_copies)
        lines.append(
            f"launches: {len(self.launches)}, compiles: {len(self.compiles)} ({compiling * 1e3:.0f} ms), "
            f"host copies: {len(self.host_copies)} ({copied} bytes)"
        )
        return "\n".join(lines)

    __repr__ = __str__


#: The profiles that are recording.
active: list[Profile] = []
