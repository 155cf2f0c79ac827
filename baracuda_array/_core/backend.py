"""What a device provides: memory, ordered queues of work, and algorithms."""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from .context import Context, Preferences
from .dtypes import DType
from .interning import interned
from .layout import Layout

if TYPE_CHECKING:
    from .scalar_ops import ScalarOp

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: A buffer remembers, and so keeps alive, at most this many queues that have read it.
MOST_READERS = 16


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes: held by arrays, kept for reuse, and the most that arrays have held at once."""

    in_use: int
    cached: int
    peak: int


class Buffer:
    """A block of a device's memory, and the queues whose work on it may still be running."""

    __slots__ = ("address", "nbytes", "queue", "readers", "shared")

    address: int
    nbytes: int
    #: The queue that wrote last.
    queue: Queue
    #: Other queues that have read since then.
    readers: tuple[Queue, ...]
    #: Set only with `Value.shared`. After a write in place, an older value can be in the same buffer as the newest.
    shared: bool

    def read_on(self, queue: Queue) -> None:
        """Order the next work on `queue` after the last write."""
        if queue is not self.queue and queue not in self.readers:
            if len(self.readers) >= MOST_READERS:
                self.write_on(self.queue)
            queue.wait(self.queue)
            self.readers += (queue,)

    def write_on(self, queue: Queue) -> None:
        """Order the next work on `queue` after every read and write so far."""
        for other in (self.queue, *self.readers):
            if other is not queue:
                queue.wait(other)
        self.queue, self.readers = queue, ()


class Timer(abc.ABC):
    """When some work ran on a device. Asking waits for it."""

    @abc.abstractmethod
    def seconds(self) -> float:
        """How long it took."""

    @abc.abstractmethod
    def since(self, other: Self) -> float:
        """The seconds from the start of other work on the same device to the start of this."""


class Queue(abc.ABC):
    """An ordered sequence of work on a device; the inside of a public `Stream`."""

    def __init__(self, backend: Backend, handle: int) -> None:
        self.backend, self.handle = backend, handle
        self._contexts: weakref.WeakValueDictionary[Preferences, Context] = weakref.WeakValueDictionary()

    def context(self, preferences: Preferences) -> Context:
        """The one context of this queue with `preferences`."""
        return self._contexts.get(preferences) or interned(self._contexts, preferences, Context(self, preferences))

    @abc.abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """Uninitialised memory, aligned to 16 bytes or more, for work on this queue."""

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
    def wait(self, other: Queue) -> None:
        """Make later work on this queue wait for the work that is on `other` now."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for the work on this queue."""

    @abc.abstractmethod
    def timed(self, work: Callable[[], None]) -> Timer:
        """Call `work`, and time what it puts on this queue."""

    def wait_for_stream(self, handle: int) -> None:
        """Make later work on this queue wait for the work that is now on another library's CUDA stream."""
        raise ValueError(f"{self.backend.name} has no CUDA streams")

    @abc.abstractmethod
    def dlpack_stream(self) -> int | None:
        """This queue as the `stream` argument of `__dlpack__`."""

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
    #: The algorithms of each family of descriptors, best first.
    algorithms: dict[str, list[Any]]
    #: A stored operand adds one to a recipe's weight for each so many bytes.
    weight_unit: int
    #: The weight of the memory allocated since the fuser last looked at what recipes hold.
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
    def new_queue(self) -> Queue:
        """A queue that runs independently of the others."""

    @abc.abstractmethod
    def foreign_queue(self, handle: int, owner: object) -> Queue:
        """The queue of another library's stream, valid while `owner` lives."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait for the work on every queue."""

    @abc.abstractmethod
    def memory_info(self) -> MemoryInfo:
        """The state of this device's allocator."""

    @abc.abstractmethod
    def free_cached_memory(self) -> None:
        """Give unused blocks back to the system."""

    @abc.abstractmethod
    def describe(self) -> dict[str, str]:
        """The hardware and libraries in use, for people to read."""


class _Span:
    """Offers memory to NumPy, which keeps this object, and so `owner`, alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def numpy_view(
    address: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int], owner: object = None
) -> HostArray:
    """A NumPy array over the memory at `address`, with strides in elements. Making it reads nothing."""
    size = dtype.itemsize
    # bfloat16 has no `typestr` of its own, and NumPy 2.1.0 crashes on a void one that comes without a `descr`.
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|S{size}",
        "shape": tuple(shape),
        "strides": tuple([stride * size for stride in strides]),
    }
    return np.asarray(_Span(interface, owner)).view(dtype)


def view_of(layout: Layout, address: int, owner: object = None) -> HostArray:
    """`numpy_view` for a layout."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    return numpy_view(address, layout.dtype, layout.shape, layout.strides, owner)


def address_of(host: HostArray) -> int:
    """The address of a NumPy array's first element."""
    return host.ctypes.data
