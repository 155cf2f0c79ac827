"""What the core's source says about machine types. Compiled, it takes these from native.pxd instead."""

import array
import ctypes
import gc
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

#: An integer that fits 64 bits. Compiled code keeps it in a register, and raises OverflowError for any other.
Int: TypeAlias = int
#: An `array.array` of such integers, which compiled code reads in place.
Words: TypeAlias = "array.array[int]"

_LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3)


def is_compiled() -> bool:
    """Whether the caller is. Nothing then interrupts it but the Python code that it calls."""
    return False


def weak(item: Any) -> Callable[[], Any]:
    """A weak reference to `item`."""
    return weakref.ref(item)


def follow(reference: Callable[[], Any] | None) -> Any:
    """What a weak reference refers to; None if that is gone, or there is no reference."""
    return reference and reference()


def untrack(item: object) -> None:
    """Hide an object that can be in no cycle from the collector, whose full runs the cached ones would bring on."""


def is_finalized(item: object) -> bool:
    """`gc.is_finalized`."""
    return gc.is_finalized(item)


def value_in(variable: ContextVar[Any]) -> Any:
    """`variable.get()`."""
    return variable.get()


def clamp(number: int, low: Int, high: Int) -> Int:
    """An integer of any size, brought into a range."""
    return max(low, min(number, high))


def slice_range(index: slice, length: Int) -> tuple[Int, Int, Int]:
    """The first position, the count and the step of a slice. A step that is never taken may be wrong."""
    positions = range(length)[index]
    return positions.start, len(positions), positions.step


def mix(a: object, b: object, c: object, number: Int) -> Int:
    """A hash, not negative, of three identities and a number."""
    return abs(hash((id(a), id(b), id(c), number))) >> 20


def integer_at(items: Sequence[int], position: Int) -> Int:
    """`items[position]`."""
    return items[position]


def put_integer(target: Any, position: Int, value: Int) -> None:
    """`target[position] = value`, for a list or a memoryview."""
    target[position] = value


def roomy_list() -> list[Any]:
    """An empty list that takes its first few dozen items without growing."""
    return []


def bytes_at(address: Int, count: Int) -> bytes:
    """A copy of some of the host's memory."""
    return ctypes.string_at(address, count)


def copy_bytes(data: bytearray) -> bytearray:
    """`data.copy()`."""
    return data.copy()


def put_operand(arguments: bytearray, at: Int, size: Int, operand: Any, shift: Int) -> None:
    """Write an encoded scalar, or an address plus `shift`, over `size` zeros."""
    data = operand[:size] if isinstance(operand, bytes) else int(operand + shift).to_bytes(8, "little")
    arguments[at : at + len(data)] = data


def launch_kernel(entry: Int, function: int, stream: Int, shape: Sequence[int], data: bytearray) -> Int:
    """Call cuLaunchKernel, which is at the address `entry`, for a kernel of one parameter. Returns its status."""
    (blocks, layers, threads, shared), parameters = shape, (ctypes.c_char_p * 1)(bytes(data))
    return int(_LAUNCH(entry)(function, blocks, layers, 1, threads, 1, 1, shared, stream, parameters, None))


def new_queue(entry: Int, set_context: Int, context: Int) -> Int:
    """The address of a queue of launch_queue.h, or 0. Interpreted code is too slow to gain from one, and has none."""
    return 0


def push_launch(queue: Int, function: int, stream: Int, shape: Sequence[int], data: bytearray) -> bool:
    """Whether a queue has taken this launch."""
    return False


def drain(queue: Int) -> Int:
    """Make the launches of a queue, or of none. Returns the status of one that failed, or 0."""
    return 0
