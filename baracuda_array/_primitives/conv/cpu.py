"""Convolutions with NumPy, as products of the weight with a matrix of windows, a box of positions at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._core import dtypes
from ..._core.dtypes import HostArray
from ..._core.host_memory import numpy_view
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import ConvDescriptor

#: The elements of a matrix of windows, unless one window has more.
MOST_ELEMENTS = 1 << 20


class _Piece:
    """A box of the samples and positions of y, and the slab of padded x under it. Arrays have their channels first."""

    def __init__(self, problem: ConvDescriptor, box: Sequence[range]) -> None:
        self._problem, self._counts = problem, [len(part) for part in box]
        self.of_y = (slice(None), *(slice(part.start, part.stop) for part in box))
        self._shape, of_x, of_slab = [problem.x.shape[1], len(box[0])], [*self.of_y[:2]], [slice(None)] * 2
        sizes = zip(box[1:], problem.x.shape[2:], problem.w.shape[2:], strict=True)
        for axis, (part, length, taps) in enumerate(sizes):
            start = part.start * problem.stride[axis] - problem.padding[axis]
            span = (len(part) - 1) * problem.stride[axis] + (taps - 1) * problem.dilation[axis] + 1
            low = max(start, 0)
            high = max(low, min(start + span, length))
            self._shape.append(span)
            of_x.append(slice(low, high))
            of_slab.append(slice(low - start, high - start))
        self._of_x, self._of_slab = tuple(of_x), tuple(of_slab)

    def _slab(self) -> tuple[HostArray, HostArray]:
        """Zeros, and a view of them as (channels, *taps, samples, *positions)."""
        problem = self._problem
        slab = np.zeros(self._shape, dtypes.compute_dtype(problem.dtype))
        channel, sample, *steps = slab.strides
        strides = (channel, *np.multiply(steps, problem.dilation), sample, *np.multiply(steps, problem.stride))
        return slab, np.ndarray((len(slab), *problem.w.shape[2:], *self._counts), slab.dtype, slab, 0, strides)

    def windows(self, x: HostArray) -> HostArray:
        """For each group, a matrix with a column for each position."""
        slab, windows = self._slab()
        slab[self._of_slab] = x[self._of_x]
        return self._matrices(windows)

    def part(self, y: HostArray) -> HostArray:
        """Likewise, of y."""
        return self._matrices(y[self.of_y])

    def _matrices(self, a: HostArray) -> HostArray:
        dense = np.ascontiguousarray(a, dtypes.compute_dtype(self._problem.dtype))
        return dense.reshape(self._problem.groups, -1, math.prod(self._counts))

    def add_windows(self, x: HostArray, matrices: HostArray) -> None:
        """The transpose of `windows`."""
        slab, windows = self._slab()
        terms = matrices.reshape(windows.shape)
        for tap in np.ndindex(self._problem.w.shape[2:]):
            windows[:, *tap] += terms[:, *tap]
        x[self._of_x] += slab[self._of_slab]


def _pieces(problem: ConvDescriptor) -> Iterator[_Piece]:
    window = problem.x.shape[1] * max(math.prod(problem.w.shape[2:]), math.prod(problem.stride))
    room, cuts = MOST_ELEMENTS // max(window, problem.y.shape[1]), []
    for length in reversed((problem.y.shape[0], *problem.y.shape[2:])):
        step = max(1, min(length, room))
        cuts.append([range(start, min(start + step, length)) for start in range(0, length, step)])
        room //= length
    return (_Piece(problem, box) for box in itertools.product(*reversed(cuts)))


def _apply_epilogue(sums: HostArray, bias: HostArray | None, activation: str | None) -> HostArray:
    if bias is not None:
        sums += bias.astype(sums.dtype).reshape(-1, *[1] * (sums.ndim - 1))
    if activation == "relu":
        np.maximum(sums, 0, out=sums)
    elif activation == "silu":
        sums /= 1 + np.exp(-sums)
    elif activation == "gelu":
        from scipy.special import ndtr

        sums *= ndtr(sums)
    return sums


def _convolve(problem: ConvDescriptor, x: HostArray, w: HostArray, y: HostArray, bias: HostArray | None) -> None:
    wide, groups = dtypes.compute_dtype(problem.dtype), problem.groups
    if problem.role == "weight_gradient":
        total = np.zeros((groups, len(w) // groups, w[0].size), wide)
        for piece in _pieces(problem):
            total += piece.part(y) @ piece.windows(x).mT
        w[...] = total.reshape(w.shape)
        return
    weights = np.ascontiguousarray(w, wide).reshape(groups, len(w) // groups, -1)
    if problem.role == "forward":
        for piece in _pieces(problem):
            target = y[piece.of_y]
            target[...] = _apply_epilogue((weights @ piece.windows(x)).reshape(target.shape), bias, problem.activation)
        return
    # NumPy's matmul is slow at outer products.
    product = np.multiply if len(w) == groups else np.matmul
    sums = x if wide is problem.dtype else np.empty_like(x, wide)
    sums[...] = 0
    for piece in _pieces(problem):
        piece.add_windows(sums, product(weights.mT, piece.part(y)))
    x[...] = _apply_epilogue(sums, bias, problem.activation)


def plan(problem: ConvDescriptor, preferences: Preferences) -> Plan:
    """The plan for any convolution."""

    def run(stream: int, operands: Sequence[int]) -> None:
        places = zip(operands, problem.views, strict=True)
        a, b, *bias, result = (numpy_view(address, problem.dtype, *tensor[:2]) for address, tensor in places)
        x, w, y = (dict(zip(problem.order, (a, b, result), strict=True))[name] for name in "xwy")
        with np.errstate(all="ignore"):
            _convolve(problem, x.swapaxes(0, 1), w, y.swapaxes(0, 1), bias[0] if bias else None)

    return Plan.of_runner("conv.numpy", Precision.of_products(problem.dtype), run)
