"""The CPU's maps, reductions and writes, each of which is a call of NumPy with no schedule behind it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backends.cpu.memory import HostBuffer
from .._backends.cpu.operations import apply, cast, castable, reduce, ufunc_of, widens_as_it_goes
from .._core import dtypes, nvtx, profiling, scalar_ops
from .._core.backend import Context
from .._core.dtypes import DType
from .._core.layout import Layout, layout_of
from .._core.native import Int
from .._core.spec import Kind, Spec, copy_spec, write_spec
from .claims import with_claim
from .dispatch import dispatch
from .launch import launch, stage_of
from .value import Operand, Storage, Value, is_shared, lazy_value, stored_value

#: Some of NumPy's functions take no more axes than this. A schedule drops those of length one.
_MOST_AXES: Int = 32
#: Up to this many bytes are moved without NumPy, and so without letting other threads run.
_FEW_BYTES: Int = 4096
_MAP = Kind.MAP
_REDUCE = Kind.REDUCE
_IOTA = Kind.IOTA
_WRITE = Kind.WRITE
_COPY = scalar_ops.copy
_ndarray = np.ndarray
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
#: `quietly().run(f, ...)` is `f(...)` with no floating-point warnings, at a tenth of the cost of `np.errstate`.
quietly = _quiet.copy


def compute(value: Value) -> bool:
    """Store a recipe of the CPU, if it takes no schedule; and say whether it did."""
    reads = _buffers_read(value)
    if reads is None:
        return False
    context, layout = value.context, value.spec.layout
    try:
        buffer: HostBuffer = context.stream.allocate(layout.nbytes)  # type: ignore[assignment]
        arguments = value, buffer, layout, 0, False
        if is_watched():
            with_claim(reads, (), _described, (value, arguments))
        else:
            with_claim(reads, (), _run, arguments)
    except MemoryError:
        return False  # A launch frees what it can, and tries again.
    value.buffer, value.operands, value.cost, value.eager = buffer, (), 0, False
    return True


def write(
    storage: Storage, layout: Layout, offset: Int, operand: Operand, view: Layout | None, context: Context
) -> None:
    """`writes.write` for the CPU."""
    recipe: Value | None = None
    if view is not None:
        source: Value = operand[0]  # type: ignore[assignment]
        if source.buffer is None:
            # The right side of `x += y` goes straight to its place.
            spec = source.spec
            is_whole: bool = spec.kind is _MAP and spec.op is not _COPY and view is spec.layout and not operand[1]
            if is_whole and source.owner() is None and _buffers_read(source) is not None:
                recipe = source
            else:
                _store(source)
    if recipe is None:
        recipe = lazy_value(write_spec(layout, view), (operand,), context)
    reads = _buffers(recipe)
    while True:
        buffer = _unshared_buffer(storage, context)
        if with_claim(reads, (buffer,), _write, (storage, buffer, layout, offset, recipe, reads, operand, view)):
            return


def _write(
    storage: Storage, buffer: HostBuffer, layout: Layout, offset: Int, recipe: Value, reads: list[Any],
    operand: Operand, view: Layout | None,
) -> bool:  # fmt: skip
    old = storage.value
    if not _is_own(old, buffer):
        return False
    new = stored_value(buffer, recipe.context, exported=old.exported, faults=old.faults)
    new.rewritten = layout.nbytes < storage.nbytes
    overlaps = any_overlap(reads, buffer)
    if is_watched():
        writing = lazy_value(write_spec(layout, view), ((old, offset), operand), recipe.context)
        _described(writing, (recipe, buffer, layout, offset, overlaps))
    else:
        _run(recipe, buffer, layout, offset, overlaps)
    storage.hold(new)
    return True


def with_storages(storages: Sequence[Storage], reads: Sequence[Any], context: Context, work: Callable[[], Any]) -> Any:
    """Call `work` while nothing else uses the buffers of `storages` or writes those in `reads`."""
    while True:
        buffers = [_unshared_buffer(storage, context) for storage in storages]
        if (results := with_claim(reads, buffers, _if_own, (storages, buffers, work))) is not None:
            return results[0]


def _if_own(storages: Sequence[Storage], buffers: list[Any], work: Callable[[], Any]) -> list[Any] | None:
    are_own = [_is_own(storage.value, buffer) for storage, buffer in zip(storages, buffers, strict=True)]
    return [work()] if all(are_own) else None


def _is_own(value: Value, buffer: HostBuffer | None) -> bool:
    """Whether a buffer may be written. While its claim waited, another thread can have shared or replaced it."""
    return buffer is not None and value.buffer is buffer and not is_shared(value)


def _unshared_buffer(storage: Storage, context: Context) -> Any:
    """That of a storage, after moving it to a copy if a tape or an alias needs the old elements."""
    old = storage.value
    if old.buffer is None:
        _store(old)
    assert old.buffer is not None
    if is_shared(old):
        flat = layout_of(context.stream.backend, dtypes.uint8, (storage.nbytes,))
        copy = lazy_value(copy_spec(flat, flat), ((old, 0),), context)
        copy.marks = old.marks
        _store(copy)
        with_claim((), (old.buffer,), _replace, (storage, old, copy))
    return storage.value.buffer


def _replace(storage: Storage, old: Value, new: Value) -> None:
    if storage.value is old:
        storage.hold(new)


def _store(value: Value) -> None:
    if not compute(value):
        launch((value,))


def is_watched() -> bool:
    """Whether a profile, ours or NVIDIA's, is to be told of each launch."""
    return bool(profiling.active) or nvtx.enabled


def _described(recipe: Value, arguments: tuple[Any, ...]) -> None:
    """`_run` as the launch of a recipe. Only its description comes from a schedule, so a profile changes no result."""
    stage = stage_of(recipe)
    dispatch(nvtx.with_range(_runner, stage.ops, stage.plan.sku), stage, recipe.context.stream, arguments)


def _runner(stream: int, arguments: Sequence[Any]) -> None:
    _run(*arguments)


def _buffers(recipe: Value) -> list[Any]:
    buffers = []
    for item, offset in recipe.operands:
        if offset is not None:
            source: Value = item
            buffers.append(source.buffer)
    return buffers


def _buffers_read(recipe: Value) -> list[Any] | None:
    """None unless a recipe is one call of NumPy on stored operands."""
    spec = recipe.spec
    if spec.kind is _MAP or spec.kind is _IOTA:
        widest: Layout | None = spec.layout
    else:
        widest = spec.inputs[0] if spec.kind is _REDUCE else None
    if widest is None or len(widest.shape) > _MOST_AXES:
        return None
    buffers = _buffers(recipe)
    for buffer in buffers:
        if type(buffer) is not HostBuffer:
            return None
    return buffers


def any_overlap(buffers: Sequence[Any], target: HostBuffer) -> bool:
    """Whether any of `buffers` has bytes of `target`. Another library's memory can be in several."""
    buffer: HostBuffer
    low: Int = target.address
    for buffer in buffers:
        start: Int = buffer.address
        if start < low + target.nbytes and low < start + buffer.nbytes:
            return True
    return False


def numpy_of(value: Value, layout: Layout, offset: Int) -> Any:
    """A view of a stored value of the CPU. It must not outlive the value, nor reach the user."""
    buffer: HostBuffer = value.buffer  # type: ignore[assignment]
    return buffer.block.view(layout, offset)


def _run(recipe: Value, buffer: HostBuffer, layout: Layout, offset: Int, overlaps: bool) -> None:
    """Compute a recipe into a view of `buffer`, which its operands are apart from unless it `overlaps`."""
    spec = recipe.spec
    if spec.op is _COPY or spec.kind is _WRITE:
        for item, start in recipe.operands:
            _copy(item, start, spec.inputs[-1], spec.layout.dtype, buffer, layout, offset, overlaps)
    elif spec.kind is _MAP:
        _map(spec, recipe, buffer.block.view(layout, offset), layout.dtype, overlaps)
    elif spec.kind is _REDUCE:
        for item, start in recipe.operands:
            quietly().run(_reduce, spec, item, start, buffer.block.view(layout, offset))
    else:
        buffer.block.view(layout, offset)[...] = np.arange(layout.size)


def _copy(
    item: Any, start: Any, view: Layout | None, dtype: DType, buffer: HostBuffer, layout: Layout, offset: Int,
    overlaps: bool,
) -> None:  # fmt: skip
    if view is None:
        if layout.size == 1:
            buffer.block.memory[offset : offset + layout.nbytes] = item
        else:
            buffer.block.view(layout, offset)[...] = _ndarray((), dtype, item)
    elif view is layout and layout.dense and layout.nbytes <= _FEW_BYTES:
        source: HostBuffer = item.buffer
        first: Int = start
        buffer.block.memory[offset : offset + layout.nbytes] = source.block.memory[first : first + layout.nbytes]
    else:
        _assign(buffer.block.view(layout, offset), numpy_of(item, view, start), overlaps)


def _assign(out: Any, x: Any, overlaps: bool) -> None:
    # NumPy makes such a copy itself, but not for every pair of vectors.
    if overlaps and np.may_share_memory(out, x):
        x = x.copy(order="K")
    if x.dtype is out.dtype:
        out[...] = x
    else:
        quietly().run(_convert, out, x)


def _convert(out: Any, x: Any) -> None:
    out[...] = castable(x, out.dtype)


def _unrepeated(x: Any, view: Layout) -> Any:
    """`x` with length one along the axes on which its view does not move."""
    if view.distinct == view.size:
        return x
    return x[tuple([slice(None) if stride else slice(1) for stride in view.strides])]


def _map(spec: Spec, recipe: Value, out: Any, dtype: DType, overlaps: bool) -> None:
    ufunc = ufunc_of(spec.op, spec.dtypes[-1]) if dtype is spec.layout.dtype else None
    operands: list[Any] = []
    for item, start in recipe.operands:
        view: Layout | None = spec.inputs[len(operands)]
        wanted = spec.dtypes[len(operands)]
        if view is None:
            operands.append(_ndarray((), wanted, item))
        elif view.dtype is wanted and ufunc is not None:
            operands.append(numpy_of(item, view, start))
        else:
            x = _unrepeated(numpy_of(item, view, start), view)
            # NumPy's functions turn a 0-d array into a scalar, which cannot be assigned to.
            operands.append(quietly().run(cast, x if view.shape or ufunc is not None else x[None], wanted))
    if ufunc is None:
        # The function can be the user's, and must see the caller's context variables.
        with np.errstate(all="ignore"):
            result = cast(np.asarray(apply(spec.op, operands)), spec.layout.dtype)
        _assign(out if spec.layout.shape else out[None], result, overlaps)
    elif len(operands) == 2:
        quietly().run(ufunc, operands[0], operands[1], out=out)
    else:
        quietly().run(ufunc, *operands, out=out)


def _reduce(spec: Spec, source: Value, start: Int, out: Any) -> None:
    view: Layout = spec.inputs[0]  # type: ignore[assignment]
    x, wide = numpy_of(source, view, start), spec.dtypes[0]
    if view.dtype is not wide and not widens_as_it_goes(spec.op, view.dtype, wide):
        x = np.broadcast_to(cast(_unrepeated(x, view), wide), view.shape)
    result = np.asarray(reduce(spec.op, x, spec.params))
    result = cast(result if spec.op.positional else cast(result, wide), spec.layout.dtype)
    out[...] = result.reshape(spec.layout.shape)
