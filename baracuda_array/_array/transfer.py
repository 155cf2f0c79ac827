"""Moving elements between the host and a device, and accepting host data as an operand."""

import functools
import reprlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from .._backends.devices import default_backend
from .._core import dtypes, profiling
from .._core.backend import Backend, Buffer, Context
from .._core.device_errors import raise_for_value
from .._core.dtypes import DType, HostArray
from .._core.host_memory import address_of, view_of
from .._core.layout import MAX_AXES, Layout, layout_of
from .._core.scope import current_scope, jitted_call, open_capture, resolve_context, uncapturable, without_jit
from .._core.traced import is_traced
from .._runtime.claims import with_claim
from .._runtime.dispatch import counts
from .._runtime.launch import NeedsData, lock
from .._runtime.pending import evaluate
from .._runtime.reads import launch_and_read
from .._runtime.sharing import save
from .._runtime.value import Value, check_not_batched, new_storage, stored_value
from .array import MUTABLE, READ_ONLY, Array, get_layout, get_storage, is_writable, make_view
from .record import batcher_of, clone, context_of, join_pieces, new_empty, new_full
from .tape import notice, requires_grad, tapes_of, with_custom_vjp

#: Reading less than this share of a pending value computes only that part.
SMALL_SHARE = 0.5
#: What is accepted as an operand.
OPERANDS = (Array, int, float, complex, np.generic, np.ndarray, list, tuple, range)
_INT64_END = 2**63
_SEQUENCES = (list, tuple)
_HOLDERS = frozenset({Array, list, tuple})
_NUMBERS = frozenset({*dtypes.DEFAULTS, *(dtype.type for dtype in dtypes.ALL)})


def adopt(layout: Layout, address: int, owner: object, *, writable: bool) -> Array:
    """An array over another library's memory, which `owner` keeps valid."""
    if open_capture() is not None:
        raise uncapturable("takes another library's memory", "convert its array outside the function")
    context = resolve_context(layout.backend.default_context)
    low, high = layout.reach
    value = stored_value(context.stream.adopt(address + low, high - low, owner), context, exported=True)
    return make_view(new_storage(value, high - low), layout, -low, MUTABLE if writable else READ_ONLY)


def screen_host_data(data: Any, caller: str, depth: int = 0) -> Array | None:
    """The first of our arrays in `data`, if any. Refuses masked elements, and sequences that are nested too deep.

    NumPy's conversion would drop a mask without a word, and may never return from a list that contains itself.
    """
    if not isinstance(data, _SEQUENCES):
        if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
            raise TypeError(
                f"{caller}: arrays have no mask, got a masked array with {np.ma.getmaskarray(data).sum()} of "
                f"{data.size} elements masked; replace them with its method filled"
            )
        return data if isinstance(data, Array) else None
    if depth == MAX_AXES:
        raise ValueError(f"{caller}: a sequence contains itself, or is nested deeper than the limit of {MAX_AXES} axes")
    first = None
    if not _NUMBERS.issuperset(map(type, data)):
        for item in data:
            found = screen_host_data(item, caller, depth + 1)
            first = found if first is None else first
    return first


def host_array(data: Any, dtype: DType | None, caller: str, *, screen: bool = True) -> HostArray:
    """`data` as a NumPy array of a supported dtype, copied only if it must be.

    A caller that has had it `screen_host_data` passes `screen=False`, which saves a pass over a list.
    """
    if type(data) is np.ndarray and (data.dtype is dtype or (dtype is None and id(data.dtype) in dtypes.BY_IDENTITY)):
        return data
    if open_capture() is not None and hasattr(data, "__array__") and not isinstance(data, OPERANDS):
        raise uncapturable(f"reads a {type(data).__name__}", "convert it with asarray outside the function")
    if screen:
        screen_host_data(data, caller)
    try:
        with np.errstate(all="ignore"):
            host = np.asarray(data)
            if host is not data and host.dtype.kind in "fO" and hasattr(data, "isna"):
                host = _replace_missing_with_nan(data, host, dtype)
            if host.dtype.kind not in "biufc" and host.dtype != dtypes.bfloat16:
                _check_objects(data, host, dtype)
            if dtype is not None and host.dtype != dtype:
                # Python numbers are converted afresh, since NumPy checks their range.
                return np.asarray(data if isinstance(data, list | tuple | int | float | complex) else host, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{caller}: {error}") from None
    return host.astype(dtypes.as_dtype(host.dtype, caller), copy=False)


def _check_objects(data: Any, host: HostArray, dtype: DType | None) -> None:
    """Data with no numeric dtype passes only as objects that are all numbers, with a `dtype` to convert them to."""
    given = f"{type(data).__name__} data of dtype {host.dtype}"
    if host.dtype != object:
        raise TypeError(f"expected numbers, got {given}")
    elements = host.ravel()
    for element in elements:
        if not isinstance(element, int | float | complex | np.number | np.bool_):
            raise TypeError(f"expected numbers, got {given} with {reprlib.repr(element)} ({type(element).__name__})")
    if dtype is None:
        if any(isinstance(element, int) and not -(2**63) <= element < 2**64 for element in elements):
            raise OverflowError("an integer is too large for any integer dtype")
        raise TypeError(f"expected numbers of one dtype, got {given}; convert it with asarray(data, dtype)")


def _replace_missing_with_nan(data: Any, host: HostArray, dtype: DType | None) -> HostArray:
    """pandas marks what is missing with an object of its own, or with NaN even in a column of integers."""
    if dtype is None:
        columns = data.dtypes if host.ndim == 2 else [data.dtype]
        floats: HostArray = np.array([column.kind in "fc" for column in columns], bool)
    else:
        floats = np.array(dtypes.kind(dtype) in "fc")
    if host.dtype != object and floats.all():
        return host
    missing = np.asarray(data.isna())
    if refused := np.count_nonzero(missing & ~floats):
        raise ValueError(
            f"this {type(data).__name__} has missing values, {refused} of {host.size}; "
            "replace them with fillna, or ask for a float dtype to get NaN"
        )
    return np.where(missing, np.nan, host) if host.dtype == object else host


def host_layout(host: HostArray, backend: Backend) -> Layout | None:
    """The layout of a NumPy array, or None if its strides are not whole elements."""
    if not host.flags.aligned or any(stride % host.itemsize for stride in host.strides):
        return None
    strides = tuple(stride // host.itemsize for stride in host.strides)
    return layout_of(backend, dtypes.as_dtype(host.dtype, "asarray"), host.shape, strides)


def from_host(host: HostArray, backend: Backend, home: Context | None = None) -> Array:
    """A new array with a copy of a NumPy array, in the same order of axes."""
    dtype = dtypes.as_dtype(host.dtype, "asarray")
    layout = layout_of(backend, dtype, host.shape) if host.flags.c_contiguous else host_layout(host, backend)
    if layout is None or not layout.dense:
        return from_host(host.copy(order="K"), backend, home)
    if layout.size == 1:
        return new_full(layout, host.item(), "asarray", home)
    notice(host)
    if open_capture() is None:
        return _upload(host, layout, home)
    constant: Array = without_jit(_upload, host, layout, resolve_context(home or backend.default_context))
    save(get_storage(constant).value)  # The replays keep it, and each gets a copy.
    return clone(constant)


def _upload(host: HostArray, layout: Layout, home: Context | None) -> Array:
    x = new_empty(layout, home)
    buffer = x._storage.value.buffer
    if buffer is not None and layout.size:
        buffer.stream.upload(buffer.address, host)
    return x


def is_plain_number(data: Any) -> bool:
    """Whether `data` is a real Python number that its default dtype holds."""
    kind = data.__class__
    return kind is float or kind is bool or (kind is int and -_INT64_END <= data < _INT64_END)


def from_number(number: Any, dtype: DType | None, backend: Backend, home: Context | None, caller: str) -> Array:
    """A scalar with a Python number, by default in that number's own dtype."""
    layout = layout_of(backend, dtypes.DEFAULTS[number.__class__] if dtype is None else dtype, ())
    return new_full(layout, number, caller, home)


def _host_buffer(value: Value) -> Buffer | None:
    check_not_batched(value)
    if value.postponed is not None:
        evaluate((value,))
    return value.buffer


def host_view(x: Array) -> HostArray:
    """A NumPy array over the memory of an array on the CPU."""
    buffer = _host_buffer(get_storage(x).value)
    if buffer is None or current_scope().tracing:
        raise NeedsData
    host = view_of(x._layout, buffer.address + x._offset, buffer)
    host.flags.writeable = is_writable(x)
    return host


def check_may_read() -> None:
    """Raise inside a function under `jit`."""
    if jitted_call() is not None:
        raise uncapturable(
            "needs an array's elements on the host, for a number, a branch, a shape or a check",
            "return the array and read it outside the function, or use where",
        )


def to_host(x: Array) -> HostArray:
    """A new NumPy array with the elements of `x`."""
    check_may_read()
    layout, value = get_layout(x), get_storage(x).value
    if value.context.on_host:
        return with_claim((_host_buffer(value),), (), functools.partial(host_view(x).copy, order="K"))
    if not layout.size:
        raise_for_value(value.faults)
        return np.empty(layout.shape, layout.dtype)
    raw = _read(x)
    if raw is None:
        return to_host(clone(x))
    strides = [stride * layout.itemsize for stride in layout.strides] if len(layout.shape) > 1 else None
    return np.ndarray(layout.shape, layout.dtype, bytearray(raw) if type(raw) is bytes else raw, 0, strides)


def to_number(x: Array) -> Any:
    """The only element of `x`, as a Python number."""
    check_may_read()
    if get_storage(x).value.context.on_host:
        return to_host(x).item()
    raw = _read(x)
    return to_number(clone(x)) if raw is None else dtypes.decode(raw, get_layout(x).dtype)


def _read(x: Array) -> Any:
    """A buffer with the bytes of a GPU array that is not empty; None if a copy of it must be read instead."""
    layout, value = get_layout(x), get_storage(x).value
    check_not_batched(value)
    if not layout.dense or (value.buffer is None and layout.nbytes < SMALL_SHARE * get_storage(x).nbytes):
        return None
    raw: Any = None if value.buffer is not None else launch_and_read(value, layout, x._offset)
    if raw is None:
        raw = _download(x, value)
    counts.asked_at = counts.launches
    if raw is not None and value.faults is not None:
        raise_for_value(value.faults)
    return raw


def _download(x: Array, value: Value) -> HostArray | None:
    """The bytes of a dense view; None if another thread has written it, perhaps in the middle of the copy."""
    if value.buffer is None:
        evaluate((value,))
    layout, buffer = get_layout(x), value.buffer
    if buffer is None or not buffer.nbytes:  # A traced function's stand-in has no bytes.
        raise NeedsData
    raw = np.empty(layout.nbytes, dtypes.uint8)
    start = time.perf_counter() if profiling.active else 0.0
    buffer.stream.download(raw, buffer.address + x._offset)
    if start:
        profiling.note_host_copy(layout.shape, layout.dtype.name, layout.nbytes, start)
    with lock:
        return raw if get_storage(x).value is value else None


def copy_to_device(x: Array, backend: Backend) -> Array:
    """A copy of `x` on another device."""
    if (batcher := batcher_of((x,))) is not None and not any(map(tapes_of((x,)).count, batcher.inner_tapes())):
        with batcher.around():
            moved: Array = batcher.unstack(copy_to_device(batcher.stack(x), backend))
        return moved
    if requires_grad(x):
        home = x._layout.backend
        return with_custom_vjp(
            "to_device",
            [x],
            lambda: ([clone(copy_to_device(x, backend))], None),
            lambda *given: [copy_to_device(given[-1], home)],
        )[0]
    if x._layout.backend.host_memory:
        return from_host(host_view(x), backend)
    host = to_host(x)
    layout = host_layout(host, backend)
    if backend.host_memory and layout is not None and layout.size > 1:
        return adopt(layout, address_of(host), host, writable=True)
    return from_host(host, backend)


def first_array(items: Sequence[Any]) -> Array | None:
    """The first array among operands, which may be nested sequences. It decides the device."""
    if items and type(items[0]) is Array:
        first: Array = items[0]
        return first
    if not _HOLDERS.isdisjoint(map(type, items)):
        for item in items:
            found = screen_host_data(item, "operand") if isinstance(item, _SEQUENCES) else item
            if isinstance(found, Array):
                return found
    return None


def stack_arrays(parts: Sequence[Array], caller: str) -> Array:
    """The arrays of a list, which are on one device, along a new first axis."""
    first = parts[0]
    if shapes := {part.shape for part in parts} - {first.shape}:
        raise ValueError(f"{caller}: the items of a list must have one shape, got {first.shape} and {shapes.pop()}")
    dtype = dtypes.promote(tuple({part.dtype for part in parts}))
    layout, whole = layout_of(first._layout.backend, dtype, (len(parts), *first.shape)), [(0, n) for n in first.shape]
    return join_pieces(layout, [(((i, i + 1), *whole), part[None]) for i, part in enumerate(parts)])


def as_array(data: Any, caller: str, like: Array | None = None) -> Array:
    """An operand as an array. Host data is copied to the device of `like`, or to the default device."""
    if isinstance(data, Array):
        if like is not None and get_layout(data).backend is not get_layout(like).backend:
            raise ValueError(
                f"{caller}: the arrays are on {like.device} and {data.device}; move one of them with to_device"
            )
        return data
    if is_plain_number(data):
        if like is None:
            return from_number(data, None, default_backend(), None, caller)
        return from_number(data, None, get_layout(like).backend, context_of(like), caller)
    if is_traced(data) and hasattr(data, "dtype"):
        backend, home = (default_backend(), None) if like is None else (get_layout(like).backend, context_of(like))
        return from_number(data.item(), dtypes.as_dtype(data.dtype, caller), backend, home, caller)
    if not isinstance(data, OPERANDS):
        given = type(data).__name__
        if hasattr(data, "__array__"):
            advice = "pass its chunks with map_blocks" if is_dask_array(data) else "convert it with asarray"
            given += f" of {type(data).__module__.partition('.')[0]}; {advice}"
        raise TypeError(f"{caller}: expected an array or a number, got {given}")
    if (first := screen_host_data(data, caller)) is not None:
        assert isinstance(data, list | tuple)
        return stack_arrays([as_array(item, caller, first if like is None else like) for item in data], caller)
    host = host_array(data, None, caller, screen=False)
    return (
        from_host(host, default_backend()) if like is None else from_host(host, like._layout.backend, context_of(like))
    )


def as_arrays(items: Sequence[Any], caller: str) -> list[Array]:
    """Operands as arrays on one device."""
    like = first_array(items)
    return [as_array(item, caller, like) for item in items]
