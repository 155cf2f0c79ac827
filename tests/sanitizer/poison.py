"""Fills the results and the workspace of a call of the vendor's libraries with NaN beforehand.

initcheck misses writes through a tensor map, as cuBLASLt and cuDNN make them on Hopper, and then reports each read of
the results. cuSOLVER reads parts of its workspace that it has not written. After the fill initcheck takes all of it as
written, and a value that really depends on such memory gives a wrong answer.
"""

import functools

from baracuda_array._backends import devices
from baracuda_array._backends.cuda.vendor.cublas import CublasLt
from baracuda_array._backends.cuda.vendor.cudnn import CuDnn
from baracuda_array._core import dtypes
from baracuda_array._primitives.linalg.cuda.cusolver import CuSolver

#: All their operands but the matrix and the status are results.
_DECOMPOSITIONS = ("qr", "eigh", "eig", "svd")


def _fill(stream, address, width, rows=1, pitch=None):
    driver = devices.opened["cuda:0"].driver
    if width and (rows == 1 or pitch == width):
        driver._call(driver._cu.cuMemsetD8Async, address, 0xFF, width * rows, stream)
    elif width:
        driver._call(driver._cu.cuMemsetD2D8Async, address, pitch, 0xFF, width, rows, stream)


def _product(gemm, candidate, stream, a, b, c, workspace, *bias):
    size = (dtypes.compute_dtype(gemm.dtype) if gemm.wide else gemm.dtype).itemsize
    rows, columns, leading, step, _ = gemm.c
    if leading == rows or columns == 1:
        _fill(stream, c, rows * columns * size, gemm.count, step * size)
    else:
        for number in range(gemm.count):
            _fill(stream, c + number * step * size, rows * size, columns, leading * size)
    _fill(stream, workspace, candidate.workspace_size)
    candidate.run(stream, a, b, c, workspace, *bias)


def _graph(operation, engine, stream, operands):
    for port, address in zip(operation.ports, operands, strict=False):
        if port.name in operation.results:
            last = sum((length - 1) * stride for length, stride in zip(port.shape, port.strides, strict=True))
            _fill(stream, address, (last + 1) * port.dtype.itemsize)
    _fill(stream, operands[-1], engine.workspace_size)
    engine.run(stream, operands)


def _factorization(library, prepare, problem, table_writer):
    run, workspace_size = prepare(library, problem, table_writer)

    def poisoned(stream, operands):
        if problem.routine in _DECOMPOSITIONS:
            for address, size in zip(operands[1:], problem.sizes()[1:-1], strict=False):
                _fill(stream, address, size * problem.batch)
        _fill(stream, operands[-1], workspace_size)
        run(stream, operands)

    return poisoned, workspace_size


def install(patch):
    def poisoned(method, run):
        def wrapped(library, problem, *args):
            found = method(library, problem, *args)
            changed = (one._replace(run=functools.partial(run, problem, one)) for one in found)
            return list(changed) if isinstance(found, list) else changed

        return wrapped

    patch.setattr(CublasLt, "candidates", poisoned(CublasLt.candidates, _product))
    patch.setattr(CuDnn, "engines", poisoned(CuDnn.engines, _graph))
    patch.setattr(CuSolver, "prepare", functools.partialmethod(_factorization, CuSolver.prepare))
