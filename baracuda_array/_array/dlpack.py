"""Sharing memory with other libraries through DLPack."""

import ctypes
from typing import Any

from .._backends.devices import backend_of_dlpack
from .._core import dtypes
from .._core.backend import Backend, Buffer
from .._core.device_errors import raise_for_value
from .._core.host_memory import numpy_view
from .._core.layout import MAX_AXES, Layout, dense_strides, layout_of
from .._core.scope import jitted_call, uncapturable
from .._runtime import writes
from . import dlpack_quirks, host_copy_policy
from .array import Array, all_bytes, is_writable
from .record import clone, context_of, new_empty
from .tape import check_no_grad
from .transfer import adopt, copy_to_device, to_host

VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_TYPES = {d: (4 if d is dtypes.bfloat16 else _TYPE_CODES[d.kind], 8 * d.itemsize, 1) for d in dtypes.ALL}
_DTYPES = {description: dtype for dtype, description in _TYPES.items()}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _ManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", _Deleter))


class _ManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# A capsule keeps a pointer to its name, so the names for used capsules must outlive every capsule.
_FORMATS = (
    (b"dltensor_versioned", b"used_dltensor_versioned", _ManagedTensorVersioned),
    (b"dltensor", b"used_dltensor", _ManagedTensor),
)


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((f"PyCapsule_{name}", ctypes.pythonapi))


_is_valid = _capsule_function("IsValid", ctypes.c_int)
_get_pointer = _capsule_function("GetPointer", ctypes.c_void_p)
_set_name = _capsule_function("SetName", ctypes.c_int)


def _open_capsule(capsule: Any) -> tuple[Any, bytes]:
    """The struct inside a capsule, and the name that marks the capsule as used."""
    for name, used, struct in _FORMATS:
        if _is_valid(capsule, name):
            return struct.from_address(_get_pointer(capsule, name)), used
    raise BufferError(f"from_dlpack: __dlpack__ returned {capsule!r}, which is not an unused DLPack capsule")


def export(
    x: Array, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
) -> Any:
    """A DLPack capsule for this array, ready for work on the consumer's `stream`.

    Unless the export is a copy, the array's memory is shared from now on, and ops on it launch at their calls.
    """
    for name, pair in (("max_version", max_version), ("dl_device", dl_device)):
        if pair is not None and not (isinstance(pair, tuple) and len(pair) == 2):
            raise TypeError(f"__dlpack__: {name} must be None or a pair of integers, got {pair!r}")
    backend = x._layout.backend if dl_device is None else backend_of_dlpack(dl_device, "__dlpack__")
    elsewhere = backend is not x._layout.backend
    if elsewhere and copy is not None and not copy:
        raise BufferError(
            f"__dlpack__: exporting an array on {x.device} to {backend.name} needs a copy, but copy=False"
        )
    if elsewhere:
        host_copy_policy.check_host_copy(x)
    versioned, dtype = max_version is not None and max_version[0] >= 1, x.dtype
    stand_in = dtypes.uint16 if dtype is dtypes.bfloat16 else dtype
    # NumPy builds the capsule, and its destructor in C is safe during exceptions and at exit, as one in Python is not.
    # It never reads the elements, so the address may be a GPU's; then the device and the dtype are put right.
    if elsewhere and backend.host_memory and stream is None and 1 not in x.shape:
        carrier, writable = to_host(x).view(stand_in), True
    else:
        x = copy_to_device(x, backend) if elsewhere else clone(x) if copy else x
        layout, writable = x._layout, is_writable(x)
        if not versioned and not writable and layout.distinct == layout.size and not _is_unversioned_import(x):
            raise BufferError("__dlpack__: the array is read-only, which needs max_version=(1, 0) or copy=True")
        dlpack_quirks.check_export(layout)
        buffer = export_buffer(x, stream)
        carrier = numpy_view(buffer.address + x._offset, stand_in, layout.shape, canonical_strides(layout), buffer)
    capsule = carrier.__dlpack__(max_version=VERSION if versioned else None)
    managed, _ = _open_capsule(capsule)
    managed.tensor.device_type, managed.tensor.device_id = backend.dlpack_device
    managed.tensor.code = _TYPES[dtype][0]
    if versioned:
        managed.flags = _READ_ONLY * (not writable) | _IS_COPIED * bool(elsewhere or copy)
    return capsule


def _is_unversioned_import(x: Array) -> bool:
    """Whether the producer of this memory hands it out with no read-only flag, so that we may do the same."""
    owner = getattr(x._storage.value.buffer, "owner", None)
    return isinstance(owner, _TensorOwner) and not owner.versioned


def export_buffer(x: Array, stream: Any) -> Buffer:
    """The memory of `x`, from now on shared, and ready for work on the consumer's `stream`."""
    if jitted_call() is not None:
        raise uncapturable("hands an array to another library")
    check_no_grad(x, "sharing memory with another library")
    raise_for_value(x._storage.value.faults)
    region = writes.new_region(x._storage, all_bytes(x)._layout, 0)
    return writes.with_exclusive_access(
        [region], context_of(x), lambda buffer: buffer.stream.hand_over(buffer, stream), export=True
    )[0]


def cuda_array_interface(x: Array) -> dict[str, Any]:
    """Version 3 of the CUDA Array Interface. The array's memory is shared from now on, as after `__dlpack__`."""
    layout = x._layout
    if layout.backend.host_memory or layout.dtype is dtypes.bfloat16:
        raise AttributeError(f"a {x.dtype} array on {x.device} has no __cuda_array_interface__")
    buffer = export_buffer(x, -1)
    row_major = layout.strides == dense_strides(layout.shape)
    return {
        "version": 3,
        "shape": layout.shape,
        "typestr": layout.dtype.str,
        "data": (buffer.address + x._offset if layout.size else 0, not is_writable(x)),
        "strides": None if row_major else tuple(step * layout.dtype.itemsize for step in canonical_strides(layout)),
        "stream": buffer.stream.dlpack_stream(),
    }


def canonical_strides(layout: Layout) -> list[int]:
    """Some consumers test for contiguity without skipping the axes of length one."""
    strides, step = list(layout.strides), 1
    for axis in reversed(range(len(strides))):
        if layout.shape[axis] <= 1:
            strides[axis] = step
        step = abs(strides[axis]) * max(layout.shape[axis], 1)
    return strides


class _TensorOwner:
    """Tells the producer when we have finished with its memory."""

    def __init__(self, managed: Any) -> None:
        self._deleter, self._address = managed.deleter, ctypes.addressof(managed)
        self.versioned = isinstance(managed, _ManagedTensorVersioned)

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


def borrow(producer: Any, backend: Backend, stream: int | None, **options: Any) -> Array:
    """An array over the memory of a producer on `backend`, ready for work on `stream`."""
    dlpack_quirks.check_import(producer)
    try:
        capsule = producer.__dlpack__(stream=stream, max_version=VERSION, **options)
    except TypeError:
        # A producer from before DLPack 1.0 takes no other keywords.
        capsule = producer.__dlpack__(stream=stream)
    managed, used = _open_capsule(capsule)
    if getattr(managed, "major", VERSION[0]) != VERSION[0]:
        raise BufferError(f"from_dlpack: DLPack version {managed.major}.{managed.minor} is not supported, only 1.x")
    tensor = managed.tensor
    layout = _parse_layout(tensor, backend)
    if not layout.size:
        return new_empty(layout)
    address = (tensor.data or 0) + tensor.byte_offset
    if not address or (address % layout.dtype.itemsize and not backend.host_memory):
        raise BufferError(f"from_dlpack: the address {address:#x} is null or not aligned for {layout.dtype}")
    read_only = getattr(managed, "flags", 0) & _READ_ONLY or dlpack_quirks.is_immutable(producer)
    _set_name(capsule, used)
    return adopt(layout, address, _TensorOwner(managed), writable=not read_only)


def _parse_layout(tensor: _Tensor, backend: Backend) -> Layout:
    if backend_of_dlpack((tensor.device_type, tensor.device_id), "from_dlpack") is not backend:
        raise BufferError(f"from_dlpack: expected memory on {backend.name}, but the capsule is for another device")
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise BufferError(
            f"from_dlpack: no dtype has DLPack code {tensor.code}, {tensor.bits} bits, {tensor.lanes} lanes"
        )
    if not 0 <= tensor.ndim <= MAX_AXES or (tensor.ndim and not tensor.shape):
        raise BufferError(f"from_dlpack: the capsule has no valid shape for its {tensor.ndim} axes")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    if min(shape, default=0) < 0:
        raise BufferError(f"from_dlpack: the capsule has the negative shape {shape}")
    return layout_of(backend, dtype, shape, tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None)
