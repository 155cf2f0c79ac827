"""The emulated counterpart of cuFFT, which like the library destroys the source of a transform to real numbers."""

import ctypes

from baracuda_array._backends.cpu.fft import transform


class EmulatedFft:
    def __init__(self, enqueue):
        self._enqueue = enqueue

    def workspace_size(self, problem):
        return 64

    def run(self, problem, stream, source, result, workspace):
        assert source % 16 == result % 16 == 0

        def work():
            transform(problem, (source, result))
            ctypes.memset(workspace, 0xFF, 64)
            if problem.result.kind == "f":
                ctypes.memset(source, 0xFF, problem.traffic()[0])

        self._enqueue(stream, work)
