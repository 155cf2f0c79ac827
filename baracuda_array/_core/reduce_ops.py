"""The table of reductions."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import HostArray, Scalar, complex64, complex128, float32, float64

#: NumPy adds fewer than eight neighbours from left to right, at the cost of a call for each row.
_SHORT_ROW, _MANY_ROWS = 7, 1024
_WIDER = {float32: float64, complex64: complex128}


@dataclasses.dataclass(frozen=True, eq=False)
class ReduceOp:
    """A way to combine many elements into one."""

    name: str
    #: The accumulator template in kernels/include/accumulators.cuh.
    cuda: str
    #: Reduces the last axis if `positional`; otherwise takes `axis`, a tuple.
    numpy: Callable[..., Any]
    #: The result for no elements; None where that is an error.
    identity: Scalar | None = None
    #: Whether the result is the position of an element.
    positional: bool = False
    #: Whether a floating-point result depends on the order of the elements.
    rounds: bool = False
    #: How many numbers the accumulator holds.
    fields: int = 1


def _squared_deviations(x: HostArray, axis: tuple[int, ...]) -> Any:
    wide = x.astype(np.float64)
    wide -= wide.mean(axis=axis, keepdims=True)
    return np.square(wide, out=wide).sum(axis=axis)


def _sum(x: HostArray, axis: tuple[int, ...]) -> Any:
    # NumPy adds pairwise only along a contiguous axis; along any other, float32 would stall at 2**24.
    wide = _WIDER.get(x.dtype)
    if x.size < _MANY_ROWS * _SHORT_ROW or len(axis) != 1 or x.shape[axis[0]] > _SHORT_ROW or x.dtype.kind != "f":
        return np.add.reduce(x, axis, wide)
    first, *others = np.moveaxis(x, axis[0], 0)
    total = np.add(first, 0, dtype=wide)
    for column in others:
        total += column
    return total


sum = ReduceOp("sum", "Sum", _sum, 0, rounds=True)
prod = ReduceOp("prod", "Product", lambda x, axis: x.prod(axis=axis, dtype=x.dtype), 1, rounds=True)
max = ReduceOp("max", "Max", np.maximum.reduce)
min = ReduceOp("min", "Min", np.minimum.reduce)
any = ReduceOp("any", "Max", np.logical_or.reduce, False)
all = ReduceOp("all", "Min", np.logical_and.reduce, True)
bitwise_or = ReduceOp("bitwise_or", "Union", np.bitwise_or.reduce, 0)
argmax = ReduceOp("argmax", "ArgMax", lambda x: x.argmax(-1), positional=True, fields=2)
argmin = ReduceOp("argmin", "ArgMin", lambda x: x.argmin(-1), positional=True, fields=2)
#: The logarithm of the sum of exponentials. Only scans take it, so it has no accumulator.
logaddexp = ReduceOp("logaddexp", "", np.logaddexp.reduce, -np.inf, rounds=True)
#: The sum of squared distances from the mean.
deviations = ReduceOp("deviations", "Deviations", _squared_deviations, 0, rounds=True, fields=3)
