"""The public Kernel: the user's CUDA source, launched on our arrays."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backends.devices import default_backend
from .._core import dtypes
from .._core.arguments import as_integer, as_integers
from .._core.backend import Backend, Context
from .._core.scope import current_scope, resolve_context
from .._fusion.schedule import Stage
from .._planning.user_kernel import LoadedKernel, Parameter, UserKernelDescriptor
from .._runtime.calls import call
from .._runtime.value import faults_of
from .array import Array, operand, region
from .assign import check_writable
from .outputs import is_contiguous
from .record import current_context
from .tape import check_no_grad, open_tapes
from .transfer import as_arrays
from .ufuncs import scalar_type
from .user_op import as_source_text

#: CUDA's limits on every GPU that we support.
_LARGEST_GRID, _LARGEST_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
#: These choose another GPU, or an output that would need linking.
_REFUSED_OPTION = re.compile(
    r"\s*--?(arch|gpu-architecture|dc|device-c|rdc|relocatable-device-code|dlto|dlink-time-opt|optix-ir)\b"
)
#: The kinds of scalar that each kind of parameter takes.
_TAKES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
_pointer = struct.Struct("Q").pack


class Kernel:
    """The `__global__` function `name` of some CUDA C++. A template is named with its arguments, as "scale<float>".

    Call it with an argument for each parameter, and the size of the launch. A pointer takes a row-major contiguous
    array of its type, or None, and the kernel may write it unless the pointer is to const. `options` go to NVRTC.
    The first call on a GPU compiles it, and raises `CompileError` if the source is wrong. It cannot run on the CPU.

    >>> source = "__global__ void twice(float* x, int n) { int i = threadIdx.x; if (i < n) x[i] *= 2; }"
    >>> twice, x = xp.Kernel(source, "twice"), xp.ones(5, dtype=xp.float32)
    >>> if x.device != xp.Device("cpu"):
    ...     twice(x, x.size, grid=1, block=32)
    ...     assert float(xp.sum(x)) == 10
    """

    __module__ = "baracuda_array"

    def __init__(self, source: str, name: str, *, options: Sequence[str] = ()) -> None:
        self._source, self._name = as_source_text(source, "source", "Kernel"), as_source_text(name, "name", "Kernel")
        if not re.fullmatch(r"[\w:].*", self._name):
            raise ValueError(f"Kernel: name must be that of a __global__ function in the source, got {name!r:.80}")
        if isinstance(options, str) or not isinstance(options, Sequence):
            raise TypeError(f"{name}: options must be a sequence of strings, got {options!r}")
        self._options = tuple(as_source_text(option, "each option", name) for option in options)
        if refused := next(filter(_REFUSED_OPTION.match, self._options), None):
            raise ValueError(f"{name}: a kernel is compiled whole, for the GPU that runs it; leave out {refused}")
        self._loaded: dict[Backend, LoadedKernel] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"source": self._source, "name": self._name, "options": self._options}

    def __setstate__(self, definition: dict[str, Any]) -> None:
        Kernel.__init__(self, **definition)

    def __repr__(self) -> str:
        return f"<Kernel {self._name}>"

    def __call__(
        self, *arguments: Any, grid: int | Sequence[int], block: int | Sequence[int], shared_memory: int = 0
    ) -> None:
        """Launch `grid` blocks of `block` threads, each with `shared_memory` bytes of dynamic shared memory.

        It runs on the stream of the open `with` block, or else on that of the first array, and does not wait.
        """
        name = self._name
        blocks = _dimensions(grid, "grid", 0, _LARGEST_GRID, name)
        threads = _dimensions(block, "block", 1, _LARGEST_BLOCK, name)
        shared = as_integer(shared_memory, "shared_memory", name)
        context = _context(as_arrays([x for x in arguments if isinstance(x, Array)], name))
        backend = context.stream.backend
        if (loaded := self._loaded.get(backend)) is None:
            loaded = self._loaded[backend] = backend.load_user_kernel(self._source, name, self._options)
        if math.prod(threads) > loaded.most_threads:
            raise ValueError(f"{name}: a block of this kernel has at most {loaded.most_threads} threads, got {block}")
        if not 0 <= shared <= loaded.most_shared_memory:
            raise ValueError(f"{name}: shared_memory must be from 0 to {loaded.most_shared_memory} bytes, got {shared}")
        if len(arguments) != len(loaded.parameters):
            raise TypeError(f"{name}: it takes {len(loaded.parameters)} arguments, got {len(arguments)}")
        prepared = [
            (_for_pointer if parameter.pointer else _for_value)(item, parameter, f"{name}, argument {number}")
            for number, (item, parameter) in enumerate(zip(arguments, loaded.parameters, strict=True), 1)
        ]
        if math.prod(blocks):
            self._launch(loaded, (blocks, threads, shared), prepared, context)

    def _launch(
        self, loaded: LoadedKernel, shape: tuple[Any, ...], prepared: Sequence[Array | bytes], context: Context
    ) -> None:
        arrays = {n: x for n, x in enumerate(prepared) if isinstance(x, Array)}
        written = [x for n, x in arrays.items() if loaded.parameters[n].writes]
        nbytes = sum(x.nbytes for x in written)
        problem = UserKernelDescriptor(sum(x.nbytes for x in arrays.values()) - nbytes, nbytes)

        def pack(data: list[Any]) -> tuple[Any, ...]:
            for n in arrays:
                if remainder := data[n] % (alignment := loaded.parameters[n].size):
                    raise ValueError(
                        f"{self._name}, argument {n + 1}: its type needs an address that is a multiple of {alignment}, "
                        f"got a view that starts {remainder} bytes after one; pass a copy"
                    )
                data[n] = _pointer(data[n])
            return *shape, data

        stage, faults = Stage.alone(loaded.plan, problem, self._name), faults_of(map(operand, arrays.values()))
        operands = [region(x) if isinstance(x, Array) else x for x in prepared]
        call(stage, context, operands, [region(x) for x in written], faults, arrange=pack)


def _dimensions(given: Any, what: str, least: int, largest: tuple[int, ...], caller: str) -> tuple[int, ...]:
    sizes = as_integers(given, what, caller)
    if not 1 <= len(sizes) <= 3 or not all(least <= n <= most for n, most in zip(sizes, largest, strict=False)):
        raise ValueError(f"{caller}: {what} must be one to three sizes, from {least} up to {largest}, got {given}")
    return sizes + (1,) * (3 - len(sizes))


def _context(arrays: Sequence[Array]) -> Context:
    if arrays:
        return current_context(arrays[0])
    entered = current_scope().streams
    return resolve_context((entered[0].backend if entered else default_backend()).default_context)


def _for_pointer(x: Any, parameter: Parameter, caller: str) -> Array | bytes:
    """The array, or a null pointer where there are no elements."""
    if x is None:
        return _pointer(0)
    if not isinstance(x, Array):
        raise TypeError(f"{caller}: a pointer takes an array of ours or None, got {type(x).__name__}; use asarray")
    if parameter.dtypes and x.dtype not in parameter.dtypes:
        wanted = " or ".join(map(str, parameter.dtypes))
        raise TypeError(f"{caller}: the pointer is to {wanted}, got an array of {x.dtype}; convert with astype or view")
    if not is_contiguous(x._layout, "C"):
        raise ValueError(
            f"{caller}: the array must be contiguous in row-major order, got shape {x.shape} with strides "
            f"{x._layout.strides} in elements; pass a copy made with ascontiguousarray"
        )
    check_no_grad(x, caller)
    if parameter.writes:
        check_writable(x, caller)
        if any(tape.seen(x._storage.value, x._layout, x._offset) for tape in open_tapes()):
            raise NotImplementedError(f"{caller}: this is a view of an array that is being differentiated; pass a copy")
    return x if x.size else _pointer(0)


def _for_value(item: Any, parameter: Parameter, caller: str) -> bytes:
    """The bytes of a scalar in the parameter's type."""
    given = type(item).__name__
    if not parameter.dtypes:
        if not isinstance(item, np.void) or item.dtype.hasobject or item.nbytes != parameter.size:
            given += f" of {item.nbytes} bytes" if isinstance(item, np.void) else ""
            raise TypeError(f"{caller}: a struct takes a NumPy record of its {parameter.size} bytes, got {given}")
        if not item.dtype.isnative:
            raise TypeError(f"{caller}: the record must be in native byte order, got {item.dtype}")
        return item.tobytes()
    dtype, found = parameter.dtypes[0], None if isinstance(item, np.flexible) else scalar_type(item)
    if found is None or dtypes.kind(dtypes.as_dtype(found, caller)) not in _TAKES[dtypes.kind(dtype)]:
        raise TypeError(f"{caller}: the parameter takes one number that converts to {dtype}, got {given}")
    return dtypes.encode(item.item() if isinstance(item, np.generic) else item, dtype, caller)
