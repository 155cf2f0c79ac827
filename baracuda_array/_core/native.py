"""What the core's source says about machine types. Compiled, it takes these from native.pxd instead."""

import array
import ctypes
import weakref
from collections.abc import Callable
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


def value_in(variable: ContextVar[Any]) -> Any:
    """`variable.get()`."""
    return variable.get()


def clamp(number: int, low: Int, high: Int) -> Int:
    """An integer of any size, brought into a range."""
    return max(low, min(number, high))


def remainder_of_16(address: int) -> Int:
    """`address % 16`."""
    return address % 16


def slice_range(index: slice, length: Int) -> tuple[Int, Int, Int]:
    """The first position, the count and the step of a slice. A step that is never taken may be wrong."""
    positions = range(length)[index]
    return positions.start, len(positions), positions.step


def mix(a: object, b: object, c: object, number: Int) -> Int:
    """A hash, not negative, of three identities and a number."""
    return abs(hash((id(a), id(b), id(c), number))) >> 20


def launch_kernel(
    entry: Int, function: Int, blocks: Int, layers: Int, threads: Int, shared: Int, stream: Int, data: bytes
) -> Int:
    """Call cuLaunchKernel, which is at the address `entry`, for a kernel of one parameter. Returns its status."""
    parameters = (ctypes.c_char_p * 1)(data)
    return int(_LAUNCH(entry)(function, blocks, layers, 1, threads, 1, 1, shared, stream, parameters, None))
