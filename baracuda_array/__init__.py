"""GPU arrays that follow the Array API standard, and fuse ordinary eager code into CUDA kernels.

>>> import baracuda_array as xp
>>> x = xp.linspace(0, 1, 1001)
>>> round(float(xp.sqrt(xp.mean((x - 0.5) ** 2))), 4)
0.289
"""

import sys as _sys
from math import e, inf, nan, pi

from . import _compiled  # noqa: F401 (it must come before any module of the core)

# isort: split
from . import fft, lax, lib, linalg, nn, plans, random, special, testing, tree
from ._array.array import Array
from ._array.control import *
from ._array.host_copy_policy import HostCopyError, HostCopyWarning, on_host_copy
from ._array.streams import Stream
from ._array.user_kernel import Kernel
from ._array.user_op import ElementwiseOp
from ._backends.cuda.runtime.compiler import CompileError
from ._backends.devices import Device
from ._core.dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from ._core.dtypes import bool_ as bool
from ._interop import method_table as _method_table
from ._interop import namespace as _namespace
from ._interop import public_paths as _public_paths
from ._interop import scipy_fft as _scipy_fft
from ._interop import ufuncs as _ufuncs
from ._interop.pickling import _load_array, _load_device  # noqa: F401 (pickles name them here)
from ._numpy.aliases import *
from ._numpy.axes import *
from ._numpy.calculus import *
from ._numpy.convolution import *
from ._numpy.diagonals import *
from ._numpy.elementwise import *
from ._numpy.files import *
from ._numpy.functional import *
from ._numpy.grids import *
from ._numpy.histograms import *
from ._numpy.indexing import *
from ._numpy.joining import *
from ._numpy.logic import *
from ._numpy.memory_overlap import *
from ._numpy.nan_reductions import *
from ._numpy.npy import *
from ._numpy.padding import *
from ._numpy.polynomials import *
from ._numpy.products import *
from ._numpy.quantiles import *
from ._numpy.set_routines import *
from ._numpy.sorting import *
from ._numpy.statistics import *
from ._numpy.text import *
from ._numpy.windows import *
from ._special.elementary import sinc
from ._standard.conversion import *
from ._standard.creation import *
from ._standard.data_types import *
from ._standard.elementwise import *
from ._standard.facades import *
from ._standard.indexing import *
from ._standard.inspection import *
from ._standard.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from ._standard.manipulation import *
from ._standard.ranges import *
from ._standard.repetition import *
from ._standard.searching import *
from ._standard.sets import *
from ._standard.sorting import *
from ._standard.statistical import *
from ._standard.utility import *
from ._transforms.checkpoint import *
from ._transforms.forward_mode import *
from ._transforms.jacobians import *
from ._transforms.jit.function import *
from ._transforms.reverse_mode import *
from ._transforms.vectorize import *

__version__ = "0.1.0"
__array_api_version__ = _namespace.API_VERSIONS[-1]

#: In an index, adds an axis of length one.
newaxis = None

_namespace.set_package(_sys.modules[__name__])
_method_table.attach_methods(_sys.modules[__name__])
_ufuncs.add_ufunc_methods()
_scipy_fft.register()

#: The names that are imported one by one, for type checkers, and then those that their own modules list.
__all__ = [
    "Array", "CompileError", "Device", "ElementwiseOp", "HostCopyError", "HostCopyWarning", "Kernel", "Stream",
    "__array_namespace_info__", "bfloat16", "bool", "complex64", "complex128", "e", "fft", "float16", "float32",
    "float64", "inf", "int8", "int16", "int32", "int64", "lax", "lib", "linalg", "matmul", "matrix_transpose", "nan",
    "nn", "on_host_copy", "pi", "plans", "random", "sinc", "special", "tensordot", "testing", "tree", "uint8",
    "uint16", "uint32", "uint64", "vecdot",
]  # fmt: skip
__all__ += [name for name in dir() if not name.startswith("_") and name not in __all__]


_public_paths.publish(_sys.modules[__name__])
