"""The emulated counterpart of cuFFT, which like the library destroys the source of a transform to real numbers."""

import ctypes

from baracuda_array._primitives.fft.cpu import transform


class EmulatedFft:
    errors = ()

    def __init__(self, enqueue):
        self._enqueue = enqueue

    def workspace_size(self, problem):
        return 64

    def run(self, problem, stream, source, result, workspace):
        assert not (source | result) % max(problem.source.itemsize, problem.result.itemsize)

        def work():
            transform(problem, (source, result))
            ctypes.memset(workspace, 0xFF, 64)
            if problem.result.kind == "f":
                ctypes.memset(source, 0xFF, problem.traffic()[0])

        self._enqueue(stream, work)
