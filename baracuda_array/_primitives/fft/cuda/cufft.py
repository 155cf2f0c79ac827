"""Fourier transforms in cuFFT."""

from __future__ import annotations

import ctypes
from typing import Any

from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.vendor.cublas import DATA_TYPES
from ...._backends.cuda.vendor.libraries import Caller
from ...._core import dtypes
from ...._core.cache import Cache
from ..descriptor import FftDescriptor

#: The library's plans hold tables in device memory, so only this many are kept.
MOST_PLANS = 64


class _Handle:
    """One of the library's plans. It allocates no workspace of its own."""

    def __init__(self, library: CuFft, problem: FftDescriptor) -> None:
        self._library, cufft = library, library.cufft
        self.handle = cufft.create()
        cufft.set_auto_allocation(self.handle, 0)
        lengths = (ctypes.c_int64 * len(problem.lengths))(*problem.lengths)
        source, result = DATA_TYPES[problem.source], DATA_TYPES[problem.result]
        execution = DATA_TYPES[dtypes.promote((problem.source, problem.result))]
        sides: tuple[int, ...] = (0, 1, 0, source, 0, 1, 0, result)
        if any(problem.interleaved):
            # For each side: its extent, the step within a signal, and that between signals.
            read, written = (
                (ctypes.addressof(lengths), *((problem.batch, 1) if interleaved else (1, problem.shape(dtype)[1])))
                for dtype, interleaved in zip((problem.source, problem.result), problem.interleaved, strict=True)
            )
            sides = (*read, source, *written, result)
        self.workspace_size: int = cufft.xt_make_plan_many(
            self.handle, len(lengths), ctypes.addressof(lengths), *sides, problem.batch, execution
        )

    def __del__(self) -> None:
        if hasattr(self, "handle") and self._library.finish():
            self._library.in_context(self._library.cufft.destroy, self.handle)


class CuFft:
    """The library on one GPU."""

    def __init__(self, driver: Driver) -> None:
        from nvmath.bindings import cufft

        self.cufft: Any = cufft
        self.errors = (cufft.cuFFTError,)
        self.in_context, self.finish, self._call = driver.in_context, driver.drain, Caller(driver, "cuFFT")
        cufft.get_version()  # Loads the library, so that its absence shows here.
        self._handles = Cache(MOST_PLANS // 2, most=0)

    def _handle(self, problem: FftDescriptor) -> _Handle:
        found: _Handle | None = self._handles.get(problem)
        try:
            return found or self._handles.put(problem, self._call(_Handle, self, problem))
        except MemoryError:
            self._handles.clear()  # Their tables may be what is in the way.
            raise

    def workspace_size(self, problem: FftDescriptor) -> int:
        """The bytes of scratch memory that `run` needs."""
        return self._handle(problem).workspace_size

    def run(self, problem: FftDescriptor, stream: int, source: int, result: int, workspace: int) -> None:
        """Launch the transform."""
        plan, cufft = self._handle(problem), self.cufft
        cufft.set_stream(plan.handle, stream)
        if workspace:
            cufft.set_work_area(plan.handle, workspace)
        self._call.once(cufft.xt_exec, plan.handle, source, result, 1 if problem.inverse else -1)
