"""Finding the one plan that a call would run, and running it by hand."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from .._core import dtypes, profiling
from .._core.backend import Buffer
from .._core.context import Context, current_scope, enter_scope, leave_scope
from .._core.layout import Layout, layout_of
from .._core.value import Storage, stored
from .._fusion import pending, schedule, writes
from .._fusion.graph import OtherContext, walk
from .._fusion.launch import NeedsData, lock, run_profiled
from .._planning.plan import Precision, counters
from .array import Array, array_of, region
from .assign import assign, check_writable
from .record import context_for, uninitialized
from .streams import Stream
from .transfer import as_array

#: The stand-in for argument n lies in the middle of the (n + 1)th span of this many bytes, above any real address.
_SPAN = 1 << 65


def _alignment(x: Array) -> int:
    buffer = x._storage.value.buffer
    return ((buffer.address if buffer else 0) + x._offset) % 16


def _stand_in(x: Array, number: int, context: Context) -> Array:
    buffer, storage = Buffer(), Storage()
    buffer.address = (number + 1) * _SPAN + _SPAN // 2 + _alignment(x)
    buffer.nbytes, buffer.queue, buffer.readers = 0, context.queue, ()
    storage.nbytes = x._storage.nbytes
    storage.hold(stored(buffer, context))
    return array_of(storage, x._layout)


class Plan:
    """The way in which one call is run, for arrays of certain shapes, dtypes and layouts. `select` makes one."""

    __module__ = "baracuda_array.plans"

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        name = getattr(function, "__name__", repr(function))
        arrays = [item for item in (*args, *kwargs.values()) if isinstance(item, Array)]
        if not arrays:
            raise TypeError(f"select: at least one argument of {name} must be an array")
        self._inputs = [(as_array(x, "select", arrays[0])._layout, _alignment(x)) for x in arrays]
        context = context_for(arrays[0])
        stand_ins = iter([_stand_in(x, number, context) for number, x in enumerate(arrays)])
        args = [next(stand_ins) if isinstance(item, Array) else item for item in args]
        kwargs = {key: next(stand_ins) if isinstance(item, Array) else item for key, item in kwargs.items()}
        key: list[Any] = []
        data: list[Any] = []
        enter_scope(tracing=True)
        try:
            result = function(*args, **kwargs)
            if not isinstance(result, Array) or result._storage.value.buffer is not None:
                raise ValueError(f"select: {name} launches nothing for these arguments, or does not return one array")
            with lock:
                key.append(walk(result._storage.value, context, key, {}, data, []))
        except (NeedsData, OtherContext):
            raise ValueError(f"select: {name} reads, writes or moves elements, so it has no single plan") from None
        finally:
            leave_scope()
        stages, _ = schedule.stages(key, context.preferences)
        if len(stages) > 1:
            raise ValueError(f"select: {name} is a composite of {len(stages)} plans here; `profile` shows them")
        if any(isinstance(item, int) and item < _SPAN for item in data):
            raise ValueError(f"select: {name} uses an array that is not among its arguments")
        (self._stage,) = stages
        counters.uses += 1
        #: Each operand: an encoded scalar, or (argument number, byte offset).
        self._operands = [item if isinstance(item, bytes) else self._locate(item) for item in data]
        self._result: Layout = result._storage.value.spec.layout
        self._view = result._layout, result._offset

    def _locate(self, address: int) -> tuple[int, int]:
        number, position = divmod(address - _SPAN, _SPAN)
        return number, position - _SPAN // 2 - self._inputs[number][1]

    @property
    def sku(self) -> str:
        """The name of the algorithm and its variant, as `profile` shows it."""
        return self._stage.plan.sku

    @property
    def workspace_size(self) -> int:
        """The bytes of scratch memory that a run needs."""
        return self._stage.plan.workspace_size

    @property
    def precision(self) -> Precision:
        """`math` (the arithmetic's type), `accumulator`, `deterministic` and `bit_stable`."""
        return self._stage.plan.precision

    def __repr__(self) -> str:
        return f"<Plan {self.sku}, workspace {self.workspace_size} bytes>"

    def run(
        self, *arrays: Array, out: Array | None = None, stream: Stream | None = None, workspace: Array | None = None
    ) -> Array:
        """Launch on `arrays`, which must be laid out like the array arguments of `select`, and return the result.

        `out` takes the result in place of a new array. `stream` defaults as for any op. `workspace` is a
        contiguous array of at least `workspace_size` bytes, whose elements are lost; by default one is allocated.
        """
        self._check(arrays, out, stream, workspace)
        if current_scope().tracing:
            raise NeedsData
        run = self._stage.plan.executable.run
        with contextlib.ExitStack() as stack:
            if stream is not None:
                stack.enter_context(stream)
            context, (view, offset) = context_for(arrays[0]), self._view
            values = [x._storage.value for x in arrays]
            pending.evaluate(values)
            direct = out is not None and self._writes_directly(out, arrays)
            result = out if out is not None and direct else uninitialized(self._result, context)
            if self.workspace_size and workspace is None:
                workspace = uninitialized(_bytes(self._result, self.workspace_size), context)
            written = [result, workspace] if self.workspace_size and workspace is not None else [result]
            for x in written:
                with writes.exclusive(region(x), context):
                    pass  # Whatever must be launched first is launched now, while the lock is free.
            with contextlib.ExitStack() as held:
                targets = [
                    held.enter_context(writes.exclusive(region(x), context)).address + x._offset for x in written
                ]
                starts = []
                for x, value in zip(arrays, values, strict=True):
                    assert value.buffer is not None
                    value.buffer.read_on(context.queue)
                    starts.append(value.buffer.address + x._offset)
                data = [item if isinstance(item, bytes) else starts[item[0]] + item[1] for item in self._operands]
                operands = [(data + targets)[slot] for slot in self._stage.slots]
                if profiling.active:
                    run_profiled(self._stage, context.queue, operands)
                else:
                    run(context.queue.handle, operands)
            if not direct:
                result = array_of(result._storage, view, offset)
                if out is not None:
                    assign(out, result, "Plan.run")
        return result if out is None else out

    def _writes_directly(self, out: Array, arrays: Sequence[Array]) -> bool:
        whole = self._view[0].dense and self._view[0].size == self._result.size
        return whole and out._layout.matches(self._view[0]) and not _alignment(out) and not _shares(out, arrays)

    def _check(self, arrays: Sequence[Any], out: Any, stream: Any, workspace: Any) -> None:
        backend, view = self._result.backend, self._view[0]
        if len(arrays) != len(self._inputs):
            raise TypeError(f"Plan.run: the plan takes {len(self._inputs)} arrays, got {len(arrays)}")
        for x in (*arrays, *(item for item in (out, workspace) if item is not None)):
            if not isinstance(x, Array):
                raise TypeError(f"Plan.run: expected an array, got {type(x).__name__}")
            if x._layout.backend is not backend:
                raise ValueError(f"Plan.run: the plan is for {backend.name}, got an array on {x.device}")
        for number, (x, (layout, alignment)) in enumerate(zip(arrays, self._inputs, strict=True)):
            if not x._layout.matches(layout) or (_alignment(x) != alignment and not backend.host_memory):
                raise ValueError(
                    f"Plan.run: array {number} must be {_described(layout, alignment)}, "
                    f"got {_described(x._layout, _alignment(x))}; select a plan for it"
                )
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"Plan.run: stream must be a Stream, got {type(stream).__name__}")
        if stream is not None and stream._queue.backend is not backend:
            raise ValueError(f"Plan.run: the plan is for {backend.name}, got a stream on {stream.device}")
        if out is not None:
            check_writable(out, "Plan.run")
            if (out.shape, out.dtype) != (view.shape, view.dtype):
                raise ValueError(
                    f"Plan.run: out must be {view.dtype} of shape {view.shape}, got {out.dtype} of {out.shape}"
                )
        if workspace is not None and self.workspace_size:
            check_writable(workspace, "Plan.run")
            layout, others = workspace._layout, [*arrays, *([] if out is None else [out])]
            if (
                not layout.dense
                or layout.nbytes < self.workspace_size
                or _alignment(workspace)
                or _shares(workspace, others)
            ):
                raise ValueError(
                    f"Plan.run: workspace must be {self.workspace_size} or more contiguous, aligned bytes that no "
                    f"other argument shares, got {_described(layout, _alignment(workspace))}"
                )


def _bytes(like: Layout, count: int) -> Layout:
    return layout_of(like.backend, dtypes.uint8, (count,))


def _shares(x: Array, others: Sequence[Array]) -> bool:
    """Whether `x` may have memory in common with any of `others`."""

    def span(y: Array) -> range:
        value = y._storage.value
        return writes.addresses(value, y._layout, y._offset) if value.buffer else range(0)

    return any(y._storage is x._storage or writes.intersect(span(x), span(y)) for y in others)


def _described(layout: Layout, alignment: int) -> str:
    return (
        f"{layout.dtype} of shape {layout.shape} and strides {layout.strides}, {alignment} bytes past a multiple of 16"
    )
