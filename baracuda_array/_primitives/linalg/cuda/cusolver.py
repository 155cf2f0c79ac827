"""Matrix factorisations in cuSOLVER, and in cuBLAS for triangular systems and batches of LU factors and inverses."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._backends.cuda.runtime.driver import Driver
from ...._backends.cuda.vendor.cublas import DATA_TYPES
from ...._backends.cuda.vendor.libraries import Caller
from ...._core import dtypes
from ...._core.host_memory import address_of
from ...._planning.plan import Runner
from ..descriptor import LinalgDescriptor, is_batched

_PREFIXES = {dtypes.float32: "s", dtypes.float64: "d", dtypes.complex64: "c", dtypes.complex128: "z"}
# cublasFillMode_t, cublasOperation_t, cusolverEigMode_t, cublasSideMode_t and cublasDiagType_t
_LOWER = _NO_TRANSPOSE = _NO_VECTORS = _LEFT = _NON_UNIT = 0
_UPPER = _TRANSPOSE = 1

#: The most matrices in one call of a batched routine, whose kernels may count them along a grid's short axis.
MOST_MATRICES = 1 << 15
#: The same for the batched eigensolver of larger matrices, which needs much workspace for each.
MOST_EIGENPROBLEMS = 1 << 10
#: A workspace holds the tables of addresses, so many bytes for a status that nobody reads, and the routine's part.
_SPARE = 256


class _Routine(NamedTuple):
    """A way to factorise up to `step` matrices at a time."""

    #: Takes the number of matrices, the address of the workspace, and those of the operands.
    call: Callable[..., None]
    workspace_size: int = 0
    step: int = 1
    #: The operands that are passed as tables of addresses, one address for each matrix.
    tables: tuple[int, ...] = ()


class CuSolver:
    """The libraries on one GPU."""

    def __init__(self, driver: Driver) -> None:
        from nvmath.bindings import cublas, cusolver, cusolverDn

        self._dn: Any = cusolverDn
        self._blas: Any = cublas
        self.errors = (cusolver.cuSOLVERError, OverflowError)
        self._in_context, self._synchronize = driver.in_context, driver.synchronize
        self._call = call = Caller(driver, "cuSOLVER")
        self._handle, self._blas_handle = call(cusolverDn.create), call(cublas.create)
        self._params = call(cusolverDn.create_params)
        # Some routines wait for the device, so they run without the graph's lock. This one guards the handles.
        self._lock = threading.Lock()
        # Between runs the handles are on the legacy stream, because any other can be destroyed.
        self._stream = 0

    def prepare(self, problem: LinalgDescriptor, table_writer: Callable[[int, int], Runner]) -> tuple[Runner, int]:
        """What runs `problem`, and the bytes of workspace that it needs. `table_writer` takes a count and a step."""
        with self._lock:
            routine: _Routine = self._call(getattr(self, f"_{problem.routine}"), problem)
        if routine.workspace_size < 0:
            raise OverflowError("the length of its workspace does not fit in 32 bits")
        tables = -(-8 * problem.batch * len(routine.tables) // _SPARE) * _SPARE
        writers = [table_writer(problem.batch, problem.sizes()[i]) for i in routine.tables]
        run = functools.partial(self._call.once, self._run, problem, routine, writers, tables)
        return run, tables + _SPARE + routine.workspace_size

    def _use(self, stream: int) -> None:
        self._in_context(self._dn.set_stream, self._handle, stream)
        self._in_context(self._blas.set_stream, self._blas_handle, stream)
        self._stream = stream

    def _run(
        self,
        problem: LinalgDescriptor,
        routine: _Routine,
        writers: list[Runner],
        skip: int,
        stream: int,
        operands: Sequence[int],
    ) -> None:
        (*addresses, workspace), sizes, batch = operands, problem.sizes(), problem.batch
        with self._lock:
            for position, (i, write_table) in enumerate(zip(routine.tables, writers, strict=True)):
                table = workspace + 8 * batch * position
                write_table(stream, (table, addresses[i]))
                addresses[i], sizes[i] = table, 8
            self._use(stream)
            try:
                for first in range(0, batch, routine.step):
                    parts = [address + first * size for address, size in zip(addresses, sizes, strict=True)]
                    routine.call(min(routine.step, batch - first), workspace + skip + _SPARE, *parts)
            finally:
                self._use(0)

    def _solver_call(self, problem: LinalgDescriptor, name: str) -> Any:
        """cuSOLVER's routine for the problem's dtype, given its handle."""
        return functools.partial(getattr(self._dn, _PREFIXES[problem.dtype] + name), self._handle)

    def _with_workspace(self, problem: LinalgDescriptor, name: str, *query: int) -> tuple[Any, int, int]:
        """Such a routine, and the elements and bytes of workspace that it asks for when given `query`."""
        length = self._solver_call(problem, f"{name}_buffer_size")(*query)
        return self._solver_call(problem, name), length, length * problem.dtype.itemsize

    def _blas_call(self, problem: LinalgDescriptor, name: str) -> Any:
        return functools.partial(getattr(self._blas, _PREFIXES[problem.dtype] + name), self._blas_handle)

    def _generic(self, name: str, arguments: Callable[..., tuple[int, ...]], operands: int, step: int = 0) -> _Routine:
        """A routine of the untyped interface, batched if it has a `step`. It may need workspace on the host too."""
        function, query = getattr(self._dn, name), getattr(self._dn, f"{name}_buffer_size")
        handles = (self._handle, self._params)
        size, host_size = query(*handles, *arguments(*[0] * operands), *([step] if step else []))

        def call(count: int, work: int, *addresses: int) -> None:
            host = np.empty(host_size, np.uint8)
            rest = (work, size, address_of(host), host_size, addresses[-1], *([count] if step else []))
            try:
                function(*handles, *arguments(*addresses[:-1]), *rest)
            finally:
                if host_size:
                    self._synchronize(self._stream)

        return _Routine(call, size, step or 1)

    def _cholesky(self, problem: LinalgDescriptor) -> _Routine:
        n = problem.rows
        if is_batched(problem.batch, n):
            many = self._solver_call(problem, "potrf_batched")
            return _Routine(lambda count, _, a, status: many(_LOWER, n, a, n, status, count), 0, MOST_MATRICES, (0,))
        potrf, length, size = self._with_workspace(problem, "potrf", _LOWER, n, 0, n)
        return _Routine(lambda _, work, a, status: potrf(_LOWER, n, a, n, work, length, status), size)

    def _lu(self, problem: LinalgDescriptor) -> _Routine:
        m, n = problem.rows, problem.columns
        if m == n and is_batched(problem.batch, n):
            many = self._blas_call(problem, "getrf_batched")
            return _Routine(lambda count, _, a, p, status: many(n, a, n, p, status, count), 0, MOST_MATRICES, (0,))
        getrf, _, size = self._with_workspace(problem, "getrf", m, n, 0, m)
        return _Routine(lambda _, work, a, pivots, status: getrf(m, n, a, m, work, pivots, status), size)

    def _substitute(self, problem: LinalgDescriptor, operation: int = _NO_TRANSPOSE) -> _Routine:
        n, batched = problem.rows, is_batched(problem.batch, problem.rows)
        getrs = self._blas_call(problem, "getrs_batched") if batched else self._solver_call(problem, "getrs")
        host_status = np.zeros(1, np.int32)

        def call(count: int, work: int, a: int, b: int, pivots: int, status: int) -> None:
            rest = (address_of(host_status), count) if batched else (work - _SPARE,)
            getrs(operation, n, problem.width, a, n, pivots, b, n, *rest)

        return _Routine(call, 0, MOST_MATRICES, (0, 1)) if batched else _Routine(call)

    _substitute_transposed = functools.partialmethod(_substitute, operation=_TRANSPOSE)

    def _solve(self, problem: LinalgDescriptor) -> _Routine:
        lu, substitute = self._lu(problem), self._substitute(problem)

        def call(count: int, work: int, a: int, b: int, pivots: int, status: int) -> None:
            lu.call(count, work, a, pivots, status)
            substitute.call(count, work, a, b, pivots, status)

        return lu._replace(call=call, tables=substitute.tables)

    def _triangular(self, problem: LinalgDescriptor, fill: int) -> _Routine:
        n, batched = problem.rows, is_batched(problem.batch, problem.rows)
        trsm, one = self._blas_call(problem, "trsm_batched" if batched else "trsm"), np.ones(1, problem.dtype)

        def call(count: int, work: int, a: int, b: int, status: int) -> None:
            rest = (count,) if batched else ()
            trsm(_LEFT, fill, _NO_TRANSPOSE, _NON_UNIT, n, problem.width, address_of(one), a, n, b, n, *rest)

        return _Routine(call, 0, MOST_MATRICES, (0, 1)) if batched else _Routine(call)

    _lower = functools.partialmethod(_triangular, fill=_LOWER)
    _upper = functools.partialmethod(_triangular, fill=_UPPER)

    def _inv(self, problem: LinalgDescriptor) -> _Routine:
        n, lu, getri = problem.rows, self._lu(problem), self._blas_call(problem, "getri_batched")

        def call(count: int, work: int, a: int, b: int, pivots: int, status: int) -> None:
            lu.call(count, work, a, pivots, status)
            getri(n, a, n, pivots, b, n, work, count)  # Its own statuses must not replace those of the LU.

        return _Routine(call, 4 * min(problem.batch, lu.step), lu.step, (0, 1))

    def _qr(self, problem: LinalgDescriptor) -> _Routine:
        m, n = problem.rows, problem.columns
        geqrf, length, size = self._with_workspace(problem, "geqrf", m, n, 0, m)
        return _Routine(lambda _, work, a, scales, status: geqrf(m, n, a, m, scales, work, length, status), size)

    def _reflect(self, problem: LinalgDescriptor) -> _Routine:
        m, n, k = problem.rows, problem.columns, problem.width
        name = "ungqr" if dtypes.kind(problem.dtype) == "c" else "orgqr"
        orgqr, length, size = self._with_workspace(problem, name, m, n, k, 0, m, 0)
        return _Routine(lambda _, work, a, scales, status: orgqr(m, n, k, a, m, scales, work, length, status), size)

    def _eigh(self, problem: LinalgDescriptor) -> _Routine:
        n, job = problem.rows, int(problem.width > 0)
        kind, real = DATA_TYPES[problem.dtype], DATA_TYPES[dtypes.real_part(problem.dtype)]

        def arguments(a: int, values: int) -> tuple[int, ...]:
            return job, _LOWER, n, kind, a, n, real, values, kind

        step = min(problem.batch, MOST_EIGENPROBLEMS, 2**27 // n**2)
        return self._generic("xsyev_batched", arguments, 2, step) if step > 1 else self._generic("xsyevd", arguments, 2)

    def _eig(self, problem: LinalgDescriptor) -> _Routine:
        n, job = problem.rows, int(problem.width > 0)
        kind, value_kind = (DATA_TYPES[dtype] for dtype, _ in [*problem.shapes().values()][:2])

        def arguments(a: int, values: int, vectors: int) -> tuple[int, ...]:
            return _NO_VECTORS, job, n, kind, a, n, value_kind, values, kind, vectors, n, kind, vectors, n, kind

        return self._generic("xgeev", arguments, 3)

    def _svd(self, problem: LinalgDescriptor) -> _Routine:
        m, n = problem.rows, problem.columns
        left, right = map(ord, "NN" if not problem.width else "AA" if problem.width == m else "SS")
        gesvd, length, size = self._with_workspace(problem, "gesvd", m, n)

        def call(count: int, work: int, a: int, values: int, u: int, vh: int, status: int) -> None:
            gesvd(left, right, m, n, a, m, values, u, m, vh, n, work, length, 0, status)

        return _Routine(call, size)
