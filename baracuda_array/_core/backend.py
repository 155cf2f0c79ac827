"""What a device provides: memory, ordered streams of work, and algorithms."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .cache import intern
from .dtypes import DType, HostArray
from .native import Int
from .preferences import DEFAULT_PREFERENCES, Preferences

if TYPE_CHECKING:
    from .scalar_ops import ScalarOp

#: A buffer remembers, and so keeps alive, at most this many streams that have read it.
MOST_READERS = 16
#: The most blocks that one launch copies.
MOST_COPIES = 64


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes: held by arrays, kept for reuse, and the most that arrays have held at once."""

    in_use: int
    cached: int
    peak: int


class Buffer:
    """A block of a device's memory, and the streams whose work on it may still be running."""

    __slots__ = ("__weakref__", "address", "nbytes", "readers", "shared", "stream")

    address: Int
    nbytes: Int
    #: The stream that wrote last.
    stream: StreamImpl
    #: Other streams that have read since then.
    readers: tuple[StreamImpl, ...]
    #: Set with `Value.shared`. After a write in place, an older value can be in the same buffer as the newest.
    shared: bool

    def place(self, address: Int, nbytes: Int, stream: StreamImpl) -> None:
        """Make a new buffer these bytes, which only `stream` has used."""
        self.address, self.nbytes, self.stream, self.readers, self.shared = address, nbytes, stream, (), False

    def read_on(self, stream: StreamImpl) -> None:
        """Order the next work on `stream` after the last write."""
        if stream is not self.stream and stream not in self.readers:
            if len(self.readers) >= MOST_READERS:
                self.write_on(self.stream)
            stream.wait(self.stream)
            self.readers += (stream,)

    def write_on(self, stream: StreamImpl) -> None:
        """Order the next work on `stream` after every read and write so far."""
        if stream is not self.stream or self.readers:
            for other in (self.stream, *self.readers):
                if other is not stream:
                    stream.wait(other)
            self.stream, self.readers = stream, ()


class Timer(abc.ABC):
    """When some work ran on a device. Asking waits for it."""

    @abc.abstractmethod
    def seconds(self) -> float:
        """How long it took."""

    @abc.abstractmethod
    def since(self, other: Self) -> float:
        """The seconds from the start of other work on the same device to the start of this."""


class Starter:
    """A Runner as the host path calls it, on the data of a whole schedule. This one calls any other Runner."""

    __slots__ = ("run",)

    def __init__(self, run: Callable[..., None]) -> None:
        self.run = run

    def __call__(self, stream: int, operands: Sequence[Any]) -> None:
        self.start(stream, list(operands), None, None, False)

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """Launch on the operands at the `slots` of `data`, or on all, with any `shifts` added to their addresses.

        If the launch `may_wait`, it need not be made before the stream's `flush`.
        """
        self.run(stream, operands_in(data, slots, shifts))


class Relay(Starter):
    """The Runner of a plan that starts others. Its `run` also takes `may_wait`, to hand on."""

    __slots__ = ()

    def start(
        self, stream: Int, data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None, may_wait: bool
    ) -> None:
        """See Starter."""
        self.run(stream, operands_in(data, slots, shifts), may_wait)


def operands_in(data: list[Any], slots: tuple[int, ...] | None, shifts: list[int] | None) -> list[Any]:
    """Those that `Starter.start` is given."""
    operands = data if slots is None else [data[slot] for slot in slots]
    if shifts is not None:
        operands = [item + shift if shift else item for item, shift in zip(operands, shifts, strict=True)]
    return operands


def starter_of(run: Callable[[int, Sequence[Any]], None]) -> Starter:
    """A Runner in the form that the host path calls."""
    return run if isinstance(run, Starter) else Starter(run)


class StreamImpl:
    """An ordered sequence of work on a device; the inside of a public `Stream`."""

    __slots__ = ("__weakref__", "_contexts", "backend", "handle")

    handle: Int

    def __init__(self, backend: Backend, handle: int) -> None:
        self.backend, self.handle = backend, handle
        self._contexts: weakref.WeakValueDictionary[Preferences, Context] = weakref.WeakValueDictionary()

    def context(self, preferences: Preferences) -> Context:
        """The one context of this stream with `preferences`."""
        return self._contexts.get(preferences) or intern(self._contexts, preferences, Context(self, preferences))

    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised memory, aligned to 16 bytes or more, for work on this stream."""
        raise NotImplementedError

    @abc.abstractmethod
    def adopt(self, address: int, nbytes: int, owner: object) -> Buffer:
        """Another library's memory, valid while `owner` lives."""

    @abc.abstractmethod
    def upload(self, address: int, host: HostArray) -> None:
        """Copy a contiguous host array to `address`. The array can be changed as soon as this returns."""

    @abc.abstractmethod
    def download(self, host: HostArray, address: int) -> None:
        """Fill a vector of bytes from `address`, and wait for it."""

    @abc.abstractmethod
    def wait(self, other: StreamImpl) -> None:
        """Make later work on this stream wait for the work that is on `other` now."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for the work on this stream."""

    @abc.abstractmethod
    def timed(self, work: Callable[[], None]) -> Timer:
        """Call `work`, and time what it puts on this stream."""

    def can_wait(self) -> bool:
        """Whether a launch may be left until the next `flush`."""
        return False

    def can_batch(self) -> bool:
        """Whether, if so, the runners that `Plan.batched_runner` gives can be used here now."""
        return False

    def flush(self) -> None:
        """Make the launches that have been left waiting on this device."""
        return None

    def has_graphs(self) -> bool:
        """Whether it has `graph` and `copier`."""
        return False

    def graph(self, work: Callable[[int], None]) -> Starter | None:
        """What repeats the launches that `work` puts on the stream whose handle it gets; None if that cannot be."""
        raise NotImplementedError

    def copier(self, sizes: Sequence[int]) -> Starter:
        """What copies blocks of these sizes, given each one's target and source. All are multiples of 16."""
        raise NotImplementedError

    def take_mailbox(self, nbytes: int) -> int:
        """The address of so many bytes that both kernels and the host can reach; 0 if there are none."""
        return 0

    def return_mailbox(self, address: int) -> None:
        """Let such bytes be taken again."""
        return None

    def wait_for_stream(self, handle: int) -> None:
        """Make later work on this stream wait for the work that is now on another library's CUDA stream."""
        raise ValueError(f"{self.backend.name} has no CUDA streams")

    @abc.abstractmethod
    def dlpack_stream(self) -> int | None:
        """This stream as the `stream` argument of `__dlpack__`."""

    @abc.abstractmethod
    def hand_over(self, buffer: Buffer, stream: Any) -> None:
        """Make `buffer` safe to use on a consumer's `stream`, the argument of `__dlpack__`."""


class Backend(abc.ABC):
    """One device."""

    #: As the user writes it: "cpu" or "cuda:0".
    name: str
    #: The device type and number in DLPack.
    dlpack_device: tuple[int, int]
    #: Whether the host can read this device's addresses.
    host_memory: bool
    #: The context of arrays made outside all `with` blocks.
    default_context: Context
    #: Whether its algorithms are NumPy's, or all the others.
    runs_numpy: bool = False
    #: What an algorithm needs of this device to build a plan.
    resources: tuple[object, ...] = ()
    #: A stored operand adds one to a recipe's cost for each so many bytes.
    cost_unit: int
    #: The bytes allocated since the fuser last looked at what recipes hold, without the small blocks that were reused.
    growth: int = 0

    @abc.abstractmethod
    def defers(self, preferences: Preferences) -> bool:
        """Whether maps and reductions may wait to be fused."""

    def tuned(self, algorithms: Sequence[Any], descriptor: Any, preferences: Preferences) -> Any:
        """The plan that timing picks from `algorithms`; None where the choice goes by rule."""
        return None

    def check_user_op(self, op: ScalarOp, dtype: DType) -> None:
        """Raise if this device cannot compile a user's op for operands of `dtype`."""
        return None

    def load_user_kernel(self, source: str, name: str, options: tuple[str, ...]) -> Any:
        """The LoadedKernel for a user's CUDA source."""
        raise ValueError(f"{name}: a CUDA kernel cannot run on {self.name}; move its arrays to a GPU with to_device")

    @abc.abstractmethod
    def new_stream(self) -> StreamImpl:
        """A stream that runs independently of the others."""

    @abc.abstractmethod
    def wrap_stream(self, handle: int, owner: object) -> StreamImpl:
        """The stream of another library's stream, valid while `owner` lives."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for the work on every stream."""

    @abc.abstractmethod
    def memory_info(self) -> MemoryInfo:
        """The state of this device's allocator."""

    @abc.abstractmethod
    def free_cached_memory(self) -> None:
        """Give unused blocks back to the system."""

    @abc.abstractmethod
    def describe(self) -> dict[str, str]:
        """The hardware and libraries in use, for people to read."""


#: A recipe is looked at more closely once its cost, an estimate of its size in ops, passes this.
COST_LIMIT: Int = 128


class Context:
    """A stream with preferences. Ops fuse only with ops of the same context. Get one from `StreamImpl.context`."""

    __slots__ = ("__weakref__", "capture", "cost_unit", "limit", "on_host", "plain", "preferences", "resizes", "stream")

    #: Whether work is done by the call that asks for it. Its recipes are then private to their threads.
    on_host: bool
    #: The context of an op on this context's results when no `with` block is open.
    plain: Context
    stream: StreamImpl
    #: The cost up to which a recipe waits; zero launches every op at its call.
    limit: Int
    cost_unit: Int
    #: Whether a schedule may be adapted to other sizes. Its sums can then run in another order than a new one's.
    resizes: bool
    #: The open Capture that has made this context, and that logs its launches; or None.
    capture: Any

    def __init__(self, stream: StreamImpl, preferences: Preferences) -> None:
        backend = stream.backend
        self.stream, self.preferences, self.capture = stream, preferences, None
        self.on_host, self.cost_unit = backend.host_memory, backend.cost_unit
        self.plain = self if preferences is DEFAULT_PREFERENCES else stream.context(DEFAULT_PREFERENCES)
        self.limit = COST_LIMIT if preferences.fuse and backend.defers(preferences) else 0
        self.resizes = not (backend.runs_numpy or preferences.deterministic)
