"""An emulated GPU: the real planner, code generator and kernels, compiled by g++ and run on the host.

It replaces the driver and the vendor's libraries, and nothing else. It does not model memory ordering or CUDA's math
library, so a result here is no GPU result.
"""

import functools

from baracuda_array._backends import devices
from baracuda_array._backends.cuda.backend import CudaBackend

from .driver import EmulatedDriver


@functools.cache
def device():
    """Open the emulated GPU, and give its name."""
    backend = CudaBackend(EmulatedDriver())
    devices.opened[backend.name] = backend
    return backend.name
