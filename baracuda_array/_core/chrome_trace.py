"""A profile in the Trace Event Format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .profile_events import Compile, HostCopy, Launch, Span

_HOST = 0


def events(
    launches: Sequence[Launch], compiles: Sequence[Compile], host_copies: Sequence[HostCopy], origin: float
) -> Iterator[dict[str, Any]]:
    """A track for each thread of the host and each stream of a device, in microseconds since `origin`."""

    def interval(name: str, kind: str, track: tuple[int, int], start: float, seconds: float, **args: Any) -> Any:
        times = {"ts": (start - origin) * 1e6, "dur": seconds * 1e6}
        return {"ph": "X", "name": name, "cat": kind, "pid": track[0], "tid": track[1], **times, "args": args}

    def on_host(name: str, kind: str, span: Span, **args: Any) -> Any:
        return interval(name, kind, (_HOST, span.thread), span.start, span.end - span.start, **args)

    yield _title("process_name", _HOST, 0, "host")
    for entry in compiles:
        yield on_host(f"compile {entry.sku}", "compile", entry._span)
    for copy in host_copies:
        details = {"shape": copy.shape, "dtype": copy.dtype, "bytes": copy.nbytes, "caller": str(copy.caller)}
        yield on_host(f"copy to the host by {copy.how}", "host_copy", copy._span, **details)
    by_device: dict[str, list[Launch]] = {}
    for launch in launches:
        by_device.setdefault(launch._place[0], []).append(launch)
        yield on_host(f"launch {launch.sku}", "call", launch._span)
    for process, (device, launches) in enumerate(by_device.items(), _HOST + 1):
        yield _title("process_name", process, 0, device)
        tracks = {stream: number for number, stream in enumerate(dict.fromkeys(each._place[1] for each in launches))}
        for stream, number in tracks.items():
            yield _title("thread_name", process, number, f"stream {stream:#x}" if stream else "default stream")
        for launch, start in zip(launches, _starts(launches), strict=True):
            yield interval(
                " ".join(dict.fromkeys(launch.ops)), "launch", (process, tracks[launch._place[1]]), start,
                launch.seconds, plan=launch.sku, ops=launch.ops, reason=launch.reason, bytes_read=launch.bytes_read,
                bytes_written=launch.bytes_written, interpreted=launch.interpreted,
            )  # fmt: skip


def _title(what: str, process: int, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": what, "pid": process, "tid": thread, "args": {"name": name}}


def _starts(launches: Sequence[Launch]) -> list[float]:
    """When one device's launches began, by the host's clock: as early as can be with none before its call."""
    offsets = [launch._timer.since(launches[0]._timer) for launch in launches]
    shift = max(launch._span.start - offset for launch, offset in zip(launches, offsets, strict=True))
    return [offset + shift for offset in offsets]
