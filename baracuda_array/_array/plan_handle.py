"""The public Plan: a traced call that the user runs by hand."""

import contextlib
from collections.abc import Sequence
from typing import Any

from .._core import dtypes
from .._core.backend import Context
from .._core.layout import Layout, layout_of
from .._core.profiling import Candidate
from .._core.scope import current_scope
from .._planning.plan import BOUNDARY, Precision
from .._runtime.calls import call
from .._runtime.launch import NeedsData
from .._runtime.overlap import footprint
from .._runtime.value import faults_of
from .._runtime.writes import Region, new_region
from .array import Array, alignment, make_view, operand, region
from .assign import assign, check_writable
from .record import current_context, new_empty
from .streams import Stream
from .tape import check_no_grad, covers_storage
from .tracing import Trace


class Plan:
    """The way in which one call is run, for arrays of certain shapes, dtypes and layouts. `select` makes one."""

    __module__ = "baracuda_array.plans"

    def __init__(self, trace: Trace) -> None:
        self._trace, self._plan = trace, trace.stage.plan

    @property
    def sku(self) -> str:
        """The name of the algorithm and its variant, as `profile` shows it."""
        return self._plan.sku

    @property
    def workspace_size(self) -> int:
        """The bytes of scratch memory that a run needs."""
        return self._plan.workspace_size

    @property
    def precision(self) -> Precision:
        """`math` (the arithmetic's type), `accumulator`, `deterministic` and `bit_stable`."""
        return self._plan.precision

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """What was considered, the best first.

        After autotuning that is every candidate, with its `seconds` on the first problem of this bucket of sizes, or
        its `reason` for declining. After a choice by rule it is the chosen one and those that declined before it.
        """
        return self._plan.candidates

    def __repr__(self) -> str:
        return f"<Plan {self.sku}, workspace {self.workspace_size} bytes>"

    def run(
        self, *arrays: Array, out: Array | None = None, stream: Stream | None = None, workspace: Array | None = None
    ) -> Array:
        """Launch on `arrays`, which must be laid out like the array arguments of `select`, and return the result.

        `out` takes the result in place of a new array. `stream` defaults as for any op. `workspace` is a
        contiguous array of at least `workspace_size` bytes that on a GPU starts at a multiple of 256, as a new array
        does. Its elements are lost; by default one is allocated.
        """
        self._check_inputs(arrays, stream, [x for x in (out, workspace) if x is not None])
        self._check_outputs(arrays, out, workspace)
        if current_scope().tracing:
            raise NeedsData
        for x in (*arrays, out):
            check_no_grad(x, "Plan.run")
        stage, _, _, view, offset, again = self._trace
        if again is not None:
            with stream or contextlib.nullcontext():
                result = again(arrays)
                if out is not None:
                    assign(out, result, "Plan.run")
            return result if out is None else out
        *others, last = (node.spec.layout for node in stage.results)
        with stream or contextlib.nullcontext():
            context = current_context(arrays[0])
            if out is not None and view.dense and view.size == last.size and _can_take(out, view, arrays):
                result = out
            else:
                result = new_empty(last, context)
            written = [*(new_empty(layout, context) for layout in others), result]
            if self.workspace_size:
                scratch = layout_of(view.backend, dtypes.uint8, (self.workspace_size,))
                written.append(new_empty(scratch, context) if workspace is None else workspace)
            self._launch(arrays, written, context)
            if result is not out:
                result = make_view(result._storage, view, offset)
                if out is not None:
                    assign(out, result, "Plan.run")
        return result if out is None else out

    def _launch(self, arrays: Sequence[Array], written: Sequence[Array], context: Context) -> None:
        stage, regions, faults = self._trace.stage, [region(x) for x in written], faults_of(map(operand, arrays))
        data: list[bytes | Region] = []
        for item in self._trace.data:
            if isinstance(item, bytes):
                data.append(item)
            else:
                x = arrays[item[0]]
                data.append(new_region(x._storage, x._layout, x._offset + item[1]))
        data += regions
        call(stage, context, [data[slot] for slot in stage.slots], regions, faults)
        for x in written:
            if covers_storage(x) and x._storage.value.faults:
                x._storage.value.faults = faults

    def _check_inputs(self, arrays: Sequence[Any], stream: Any, others: Sequence[Any]) -> None:
        inputs, backend = self._trace.inputs, self._trace.view.backend
        if len(arrays) != len(inputs):
            raise TypeError(f"Plan.run: the plan takes {len(inputs)} arrays, got {len(arrays)}")
        for x in (*arrays, *others):
            if not isinstance(x, Array):
                raise TypeError(f"Plan.run: expected an array, got {type(x).__name__}")
            if x._layout.backend is not backend:
                raise ValueError(f"Plan.run: the plan is for {backend.name}, got an array on {x.device}")
        for number, (x, (layout, remainder)) in enumerate(zip(arrays, inputs, strict=True)):
            if not x._layout.matches(layout) or (alignment(x) != remainder and not backend.host_memory):
                raise ValueError(
                    f"Plan.run: array {number} must be {_describe(layout, remainder)}, "
                    f"got {_describe(x._layout, alignment(x))}; select a plan for it"
                )
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"Plan.run: stream must be a Stream, got {type(stream).__name__}")
        if stream is not None and stream._impl.backend is not backend:
            raise ValueError(f"Plan.run: the plan is for {backend.name}, got a stream on {stream.device}")

    def _check_outputs(self, arrays: Sequence[Array], out: Array | None, workspace: Array | None) -> None:
        view = self._trace.view
        if out is not None:
            check_writable(out, "Plan.run")
            if (out.shape, out.dtype) != (view.shape, view.dtype):
                raise ValueError(f"Plan.run: out must be {view.dtype} of {view.shape}, got {out.dtype} of {out.shape}")
        if workspace is not None:
            check_writable(workspace, "Plan.run")
            layout, others = workspace._layout, [*arrays] if out is None else [*arrays, out]
            if not layout.dense or layout.nbytes < self.workspace_size or not _can_take(workspace, layout, others):
                raise ValueError(
                    f"Plan.run: workspace must be {self.workspace_size} or more contiguous, aligned bytes that no "
                    f"other argument shares, got {_describe(layout, alignment(workspace))}"
                )
            # Our own buffers start at a boundary, and another library's anywhere.
            value = workspace._storage.value
            start = workspace._offset + (value.buffer.address if value.exported and value.buffer else 0)
            if start % BOUNDARY and not layout.backend.host_memory:
                raise ValueError(
                    f"Plan.run: workspace must start at a multiple of {BOUNDARY} bytes, got one {start % BOUNDARY} "
                    "bytes past that; pass a new array"
                )


def _can_take(x: Array, layout: Layout, others: Sequence[Array]) -> bool:
    """Whether a kernel can write `layout` straight into `x` while it uses `others`."""
    shared = any(y._storage is x._storage or _share_bytes(x, y) for y in others)
    return x._layout.matches(layout) and not alignment(x) and not shared


def _share_bytes(x: Array, y: Array) -> bool:
    mine, theirs = x._storage.value, y._storage.value.buffer
    if mine.buffer is None or theirs is None:
        return False
    return footprint(mine, x._layout, x._offset).meets(y._layout, theirs.address + y._offset)


def _describe(layout: Layout, remainder: int) -> str:
    return f"{layout.dtype} of shape {layout.shape} and strides {layout.strides}, at {remainder} modulo 16"
