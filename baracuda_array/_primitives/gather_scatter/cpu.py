"""Gathers, scatters and compactions with NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from ..._backends.cpu.programs import set_fault
from ..._core import dtypes
from ..._core.host_memory import numpy_view
from ..._core.preferences import Preferences
from ..._planning.plan import Plan, Precision
from .descriptor import AccumulateDescriptor, CompactDescriptor, IndexDescriptor


def move(problem: IndexDescriptor, preferences: Preferences) -> Plan:
    """The plan for a gather or a scatter."""
    dtype, index_dtype = problem.dtype, problem.index_dtype
    length, step = problem.length, problem.step
    # Without the axes of length one there is room for another, however many the arrays have.
    shape, indexed_strides, index_strides, plain_strides = (
        [value for value, n in zip(values, problem.shape, strict=True) if n != 1]
        for values in (problem.shape, problem.indexed_strides, problem.index_strides, problem.plain_strides)
    )
    indexed_shape, index_shape = (
        [n if stride else 1 for n, stride in zip(shape, strides, strict=True)]
        for strides in (indexed_strides, index_strides)
    )

    def run(stream: int, operands: Sequence[int]) -> None:
        indexed = numpy_view(operands[0], dtype, (*indexed_shape, length), (*indexed_strides, step))
        index = numpy_view(operands[1], index_dtype, index_shape, index_strides)
        plain = numpy_view(operands[3], dtype, shape, plain_strides)[..., None]
        bad = index[(index < -length) | (index >= length)]
        if bad.size and problem.drop:
            good = np.broadcast_to((index >= -length) & (index < length), shape).reshape(shape or 1)
            whole = np.broadcast_to(index, shape).reshape(good.shape)
            places = [at if n > 1 else 0 for at, n in zip(np.nonzero(good), indexed_shape, strict=False)]
            indexed[*places, whole[good].astype(np.int64)] = plain.reshape(good.shape)[good]
        elif bad.size:
            set_fault(operands[2], bad)
        elif not problem.scatters:
            plain[...] = np.take_along_axis(indexed, index.astype(np.int64)[..., None], -1)
        else:
            np.put_along_axis(indexed, np.broadcast_to(index.astype(np.int64), shape)[..., None], plain, -1)

    return Plan.of_runner(f"{problem.name}.numpy", Precision.exact(problem.dtype), run)


def accumulate(problem: AccumulateDescriptor, preferences: Preferences) -> Plan:
    """The plan for an accumulating scatter, which takes the values in row-major order."""
    _, dtype, index_dtype, shape, indexed_strides, index_strides, plain_strides, length, step, *_ = problem.places
    lowest, span = problem.reach

    def run(stream: int, operands: Sequence[int]) -> None:
        given = numpy_view(operands[1], index_dtype, shape, index_strides)
        good = (given >= -length) & (given < length)
        whole = good.all()
        if not whole and not problem.drop:
            set_fault(operands[2], given[~good])
            return
        index = given.astype(np.int64)
        offsets = np.where(index < 0, index + length, index) * step - lowest
        for axis, (n, stride) in enumerate(zip(shape, indexed_strides, strict=True)):
            if stride:
                offsets += np.arange(n).reshape(-1, *[1] * (len(shape) - axis - 1)) * stride
        values = numpy_view(operands[3], problem.value_dtype, shape, plain_strides).astype(dtype)
        flat = numpy_view(operands[0] + lowest * dtype.itemsize, dtype, (span,), (1,))
        with np.errstate(all="ignore"):
            cast(np.ufunc, problem.op.numpy).at(flat, *(np.ravel(a) if whole else a[good] for a in (offsets, values)))

    return Plan.of_runner("accumulate.numpy", problem.precision(ordered=True), run)


def compact(problem: CompactDescriptor, preferences: Preferences) -> Plan:
    """The plan for a compaction."""
    dtype, length, chunk, axes, counts = problem

    def run(stream: int, operands: Sequence[int]) -> None:
        mask = numpy_view(operands[0], dtypes.bool_, (length,), (1,))
        if counts:
            chosen = np.array([np.count_nonzero(mask[start : start + chunk]) for start in range(0, length, chunk)])
        elif axes:
            shape, strides = zip(*axes, strict=True)
            chosen = numpy_view(operands[2], dtype, shape, strides)[mask.reshape(shape)]
        else:
            chosen = np.flatnonzero(mask)
        numpy_view(operands[-1], dtype, chosen.shape, (1,))[:] = chosen

    return Plan.of_runner("compact.numpy", Precision.exact(problem.dtype), run)
