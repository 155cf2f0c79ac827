"""The emulated counterpart of cuBLASLt: NumPy on the same column-major descriptions, with the library's rules."""

import numpy as np

from baracuda_array._backends.cuda.vendor.cublas import Candidate
from baracuda_array._core import dtypes
from baracuda_array._core.host_memory import numpy_view


class EmulatedBlas:
    version = "emulated"

    def __init__(self, enqueue):
        self._enqueue = enqueue

    def candidates(self, gemm, workspace_limit, most):
        matrices = gemm.a, gemm.b, gemm.c
        assert all(x.leading >= x.rows and x.batch_stride >= 0 for x in matrices)
        assert gemm.count <= 65535

        def multiply(addresses, bias):
            assert all(address % alignment == 0 for address, alignment in zip(addresses, gemm.alignments, strict=True))
            assert (bias is not None) == gemm.bias and not (bias or 0) % 16
            wide = dtypes.compute_dtype(gemm.dtype)
            types = gemm.dtype, gemm.dtype, wide if gemm.wide else gemm.dtype
            a, b, c = (
                numpy_view(address, dtype, (gemm.count, x.rows, x.columns), (x.batch_stride, 1, x.leading))
                for address, dtype, x in zip(addresses, types, matrices, strict=True)
            )
            a, b = (a.mT if gemm.a.transposed else a).astype(wide), (b.mT if gemm.b.transposed else b).astype(wide)
            with np.errstate(all="ignore"):
                c[...] = a @ b + numpy_view(bias, gemm.dtype, (gemm.c.rows, 1), (1, 0)) if gemm.bias else a @ b

        def run(stream, a, b, c, workspace, bias=None):
            self._enqueue(stream, lambda: multiply((a, b, c), bias))

        return [Candidate(run, 0)] * most
