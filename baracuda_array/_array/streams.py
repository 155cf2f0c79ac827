"""The public Stream."""

from __future__ import annotations

from typing import Any

from .._backends.devices import Device, DeviceLike, backend_of
from .._core.backend import StreamImpl
from .._core.device_errors import raise_unmet
from .._core.scope import enter_scope, leave_scope
from .._runtime import pending


class Stream:
    """An ordered sequence of work on a device, by default the default device.

    Inside `with stream:` ops on that device run on the stream, and their results belong to it. Reads, writes and
    the reuse of memory across streams are ordered for you. Leaving the block launches the stream's pending values.

    >>> stream = xp.Stream()
    >>> with stream:
    ...     y = xp.arange(4) * 2
    >>> y.stream == stream, int(xp.sum(y))
    (True, 12)
    """

    __slots__ = ("_impl",)
    __module__ = "baracuda_array"

    def __init__(self, device: DeviceLike | None = None) -> None:
        self._impl = backend_of(device, "Stream").new_stream()

    @staticmethod
    def wrap(stream: Any, /, device: DeviceLike | None = None) -> Stream:
        """Use CuPy's or PyTorch's stream, or any object with `__cuda_stream__`, which is kept alive.

        Do not close it while arrays that were made on it exist. `device` defaults to the one that the stream names,
        else `cuda:0`.
        """
        if isinstance(stream, Stream):
            if device is not None and Device(device) != stream.device:
                raise ValueError(f"Stream.wrap: the stream is on {stream.device}, not on {device}")
            return stream
        if hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        else:
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
        if not isinstance(handle, int):
            raise TypeError(f"Stream.wrap: expected a CUDA stream of another library, got {type(stream).__name__}")
        if device is None:
            index = getattr(stream, "device_index", getattr(stream, "device_id", 0))
            device = f"cuda:{max(index or 0, 0)}"
        return stream_of(backend_of(device, "Stream.wrap").wrap_stream(handle, stream))

    @property
    def device(self) -> Device:
        """The device that the stream is on."""
        return Device(self._impl.backend.name)

    def synchronize(self) -> None:
        """Launch this stream's pending values, and wait for all its work."""
        self._launch()
        self._impl.synchronize()
        raise_unmet(self._impl)

    def wait(self, other: Stream, /) -> None:
        """Make later work on this stream wait for everything recorded on `other` so far. The host does not wait."""
        if not isinstance(other, Stream):
            raise TypeError(f"Stream.wait: expected a Stream, got {type(other).__name__}; Stream.wrap converts one")
        if other._impl.backend is self._impl.backend:
            other._launch()
            self._impl.wait(other._impl)
        else:
            raise ValueError(f"Stream.wait: the streams are on {self.device} and {other.device}")

    def _launch(self) -> None:
        pending.count_selections()
        pending.evaluate([value for value in pending.live_recipes() if value.context.stream is self._impl])
        self._impl.flush()

    def __cuda_stream__(self) -> tuple[int, int]:
        if self._impl.backend.host_memory:
            raise TypeError(f"a stream on {self.device} is not a CUDA stream")
        self._launch()
        return 0, self._impl.handle

    def __enter__(self) -> Stream:
        enter_scope(self, stream=self._impl)
        return self

    def __exit__(self, error_type: object, *rest: object) -> None:
        leave_scope(self)
        if error_type is None:
            self._launch()

    def __eq__(self, other: object) -> bool:
        return self._impl is other._impl if isinstance(other, Stream) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._impl)

    def __repr__(self) -> str:
        return f"<Stream {self._impl.handle:#x} on {self.device}>"


def stream_of(impl: StreamImpl) -> Stream:
    """The public Stream for a device's own."""
    stream = object.__new__(Stream)
    stream._impl = impl
    return stream
