"""The emulated counterpart of cuSOLVER, which like the library leaves rubbish where it promises nothing."""

import ctypes

from baracuda_array._backends.cpu.linalg import factorize


class EmulatedSolver:
    def __init__(self, enqueue):
        self._enqueue = enqueue

    def prepare(self, problem):
        destroys = problem.routine in ("solve", "inv", "eig", "svd", "jacobi_svd")

        def work(addresses, workspace):
            factorize(problem, addresses)
            ctypes.memset(workspace, 0xFF, 64)
            if destroys or (problem.routine.endswith("eigh") and not problem.width):
                ctypes.memset(addresses[0], 0xFF, problem.traffic()[0])

        return lambda stream, operands: self._enqueue(stream, lambda: work(operands[:-1], operands[-1])), 64
