"""The emulated counterpart of cuSOLVER, which like the library leaves rubbish where it promises nothing."""

import ctypes

from baracuda_array._primitives.linalg.cpu import factorize
from baracuda_array._primitives.linalg.descriptor import is_batched


class EmulatedSolver:
    errors = ()

    def __init__(self, enqueue):
        self._enqueue = enqueue

    def prepare(self, problem, table_writer):
        batch, step = problem.batch, problem.sizes()[0]
        write_table = table_writer(batch, step)
        destroys = problem.routine in ("solve", "inv", "eig", "svd")

        def work(addresses, workspace):
            table = (ctypes.c_uint64 * batch).from_address(workspace)
            assert list(table) == [addresses[0] + i * step for i in range(batch)]
            factorize(problem, addresses)
            ctypes.memset(workspace, 0xFF, 8 * batch)
            if destroys or (problem.routine == "eigh" and not problem.width):
                ctypes.memset(addresses[0], 0xFF, problem.traffic()[0])
            if problem.routine == "lu" and problem.rows == problem.columns and is_batched(batch, problem.rows):
                for i, singular in enumerate((ctypes.c_int32 * batch).from_address(addresses[-1])):
                    if singular:
                        ctypes.memset(addresses[0] + i * step, 0xFF, step)

        def run(stream, operands):
            write_table(stream, (operands[-1], operands[0]))
            self._enqueue(stream, lambda: work(operands[:-1], operands[-1]))

        return run, 8 * batch
