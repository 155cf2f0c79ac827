"""`x[mask]` before the mask has been counted.

Counting waits for the device. Until something needs the length, an elementwise op on a selection is applied to all the
elements, so that `x[m] = f(x[m])` is a `where` and `mean(x[m])` a masked reduction.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

from ..._array.array import Array, get_layout, get_storage, make_view, uncounted
from ..._array.assign import assign
from ..._array.batching import open_batchers
from ..._array.record import batcher_of, cast, clone, context_of, new_full, reshape_to
from ..._array.ufuncs import apply_to, scalar_type
from ..._core import native, scalar_ops
from ..._core.dtypes import DType
from ..._core.layout import Axes
from ..._core.native import Int
from ..._core.scalar_ops import ScalarOp
from ..._core.scope import is_tracing, jitted_call, open_tapes, resolve_context, scope
from ..._runtime import pending
from ..._runtime.launch import lock
from ..._runtime.value import borrowed_storage
from .compaction import CountedMask
from .gather import take_slices

#: The most instructions to spend on each element that may not be chosen.
MOST_WORK = 400
#: A selection of rows reads the others too, which for more bytes than this takes longer than the wait that it saves.
MOST_ROW_BYTES = 32 << 20


class Mask:
    """The elements that a boolean array had when it was used as an index."""

    __slots__ = ("__weakref__", "_counted", "_layout", "_offset", "_value", "flags", "scope", "variables")

    flags: Array
    #: With whether it reads the original of the flags.
    _counted: tuple[CountedMask, bool] | None

    def __init__(self, flags: Array) -> None:
        self.flags, self._counted = clone(flags), None
        self._value, self._offset, self._layout = get_storage(flags).value, flags._offset, get_layout(flags)
        #: Counting happens as if at that call, whatever blocks are open by then.
        self.scope, self.variables = native.value_in(scope), contextvars.copy_context()

    def is_of(self, flags: Array) -> bool:
        """Whether an array is known to have these elements. A value never changes."""
        is_same: bool = get_storage(flags).value is self._value and get_layout(flags) is self._layout
        return is_same and flags._offset == self._offset and self.is_in_scope()

    def is_in_scope(self) -> bool:
        """Whether an op would now be recorded as the selection was."""
        return native.value_in(scope) is self.scope and not open_tapes()

    def pick(self, copy: Array) -> Array:
        """The chosen elements of a private copy. This waits for the device the first time."""
        while True:
            flags, x, known = _original(self.flags), _original(copy), self._counted
            if known is None or (known[1] and flags is self.flags):
                known = self._counted = CountedMask.of(flags), flags is not self.flags
            counted, is_borrowed = known
            if x.ndim == flags.ndim:
                result = counted.compact(x)
            else:
                result = take_slices(reshape_to(x, (flags.size, *x.shape[flags.ndim :])), counted.compact(), 0)
            # Another thread that has written an original meanwhile has had its copy stored first.
            if not (is_borrowed and _is_stored(self.flags)) and not (x is not copy and _is_stored(copy)):
                return result


def _is_stored(x: Array) -> bool:
    return get_storage(x).value.buffer is not None


def _original(copy: Array) -> Array:
    """What a private copy shows: the memory that it is to be copied from, for as long as that is unchanged."""
    value = get_storage(copy).value
    with lock:
        if value.buffer is not None:
            return copy
        ((source, offset),), (view,) = value.operands, value.spec.inputs
        assert view is not None
        return copy if source.buffer is None else make_view(borrowed_storage(source, offset + view.high), view, offset)


class Term:
    """How to make a selection from counted ones: `op` of terms and other operands, or with no op one array's part."""

    __slots__ = ("op", "operands", "work")

    op: ScalarOp | None
    operands: list[Any]
    work: Int


class Selection:
    """The elements of `values`, a private array, at which a mask is true. `_new_selection` makes one."""

    __slots__ = ("mask", "ndim", "term", "values")

    mask: Mask
    values: Array
    term: Term
    #: Of the array that it will be.
    ndim: Int

    def compact(self) -> Array:
        """That array. Its ops are done again on the chosen elements, which may be few."""
        return self.mask.variables.copy().run(self._evaluate, self.term, {})

    def _evaluate(self, term: Term, done: dict[int, Array]) -> Array:
        if id(term) not in done:
            if term.op is None:
                done[id(term)] = self.mask.pick(term.operands[0])
            else:
                given = [self._evaluate(item, done) if type(item) is Term else item for item in term.operands]
                done[id(term)] = apply_to(term.op, tuple(given), term.op.name)
        return done[id(term)]

    def combine(self, op: ScalarOp, operands: tuple[Any, ...], caller: str) -> Array | None:
        """An op of operands among which this is, as another selection; None if they have to be counted."""
        whole: list[Any] = []
        terms: list[Any] = []
        work: Int = max(op.cost, 1)
        for item in operands:
            other = _selection_of(item)
            if other is not None and other.mask is self.mask and other.ndim == self.ndim:
                whole.append(other.values)
                terms.append(other.term)
                work += other.term.work
            elif type(item) is Array and other is None and item.ndim < self.ndim and not get_storage(item).value.eager:
                whole.append(item)
                terms.append(clone(item))
            elif type(item) is float or type(item) is int or scalar_type(item) is not None:
                whole.append(item)
                terms.append(item)
            else:
                return None
        # An op that checks its operands, or that is the user's, must not see the elements that were not chosen.
        checks = op is scalar_ops.pow and type(operands[1]) is Array
        if checks or op.user_code or work > MOST_WORK or not self.mask.is_in_scope():
            return None
        try:
            values = apply_to(op, tuple(whole), caller)
        except ValueError:
            return None  # The message must give the shapes that the user's arrays have.
        return _new_selection(self.mask, values, op, terms, work) if get_layout(values).size else None


def _selection_of(item: Any) -> Selection | None:
    x: Array | None = item if type(item) is Array else None
    selection: Selection | None = None if x is None else x._selection
    return selection


def _rank(x: Array) -> Int:
    return len(get_layout(x).shape)


def _new_selection(mask: Mask, values: Array, op: ScalarOp | None, operands: list[Any], work: Int) -> Array:
    term: Term = Term.__new__(Term)
    term.op, term.operands, term.work = op, operands, work
    selection: Selection = Selection.__new__(Selection)
    selection.mask, selection.values, selection.term = mask, values, term
    selection.ndim = _rank(values) - _rank(mask.flags) + 1
    x = uncounted(selection)
    pending.add_selection(x)
    return x


_latest: Callable[[], Mask | None] | None = None


def select(x: Array, flags: Array) -> Array | None:
    """`x[flags]` for a mask of the leading axes of `x`, not yet counted; None where it has to be."""
    global _latest
    layout, value = get_layout(x), get_storage(x).value
    waits = resolve_context(value.context).limit > value.cost and not (value.eager or get_storage(flags).value.eager)
    waits = waits or (value.context.on_host and jitted_call() is not None)  # So the CPU refuses only what a GPU does.
    if not waits or not layout.size or (_rank(flags) < _rank(x) and layout.nbytes > MOST_ROW_BYTES):
        return None
    # Counting a mask that may have an error behind it raises that, which must happen at this call.
    if get_storage(flags).value.faults and jitted_call() is None:
        return None
    if batcher_of((x, flags)) is not None or open_batchers.get():
        return None
    if open_tapes() or is_tracing() or get_layout(flags).backend is not layout.backend:
        return None
    mask: Mask | None = native.follow(_latest)
    if mask is None or not mask.is_of(flags):
        mask = Mask(flags)
        _latest = native.weak(mask)
    values = clone(x)
    return _new_selection(mask, values, None, [values], 0)


def assign_selection(x: Array, flags: Array, source: Array) -> bool:
    """`x[flags] = source`, if that is a selection by the same mask; and whether it was."""
    selection: Selection | None = source._selection
    if selection is None or not selection.mask.is_of(flags) or selection.values.shape != x.shape:
        return False
    values = selection.values
    drops_imaginary = get_layout(values).dtype.kind == "c" != get_layout(x).dtype.kind
    if drops_imaginary or get_layout(values).backend is not get_layout(x).backend:
        return False
    assign_where(x, selection.mask.flags, values)
    return True


def assign_where(x: Array, flags: Array, values: Array) -> None:
    """Write `values`, which broadcast to `x`, wherever a mask of its leading axes is true."""
    operands = _as_condition(flags, x), cast(values, x.dtype), x
    assign(x, apply_to(scalar_ops.where, operands, "assignment"), "assignment")


def _as_condition(flags: Array, x: Array) -> Array:
    """A mask of the leading axes of `x`, with an axis for each of its others."""
    extra = _rank(x) - _rank(flags)
    return flags[..., *(None,) * extra] if extra else flags


def full_like_selection(x: Any, number: Any, dtype: DType | None, caller: str) -> Array | None:
    """`full_like` as a selection by the same mask, if `x` is one."""
    selection = _selection_of(x)
    if selection is None or selection.ndim > 1 or not selection.mask.is_in_scope():
        return None
    values = clone(new_full(get_layout(selection.values).compact(dtype), number, caller, context_of(selection.values)))
    return _new_selection(selection.mask, values, None, [values], 0)


def as_masked(x: Any, axis: Axes | None, keepdims: bool, where: Any) -> tuple[Any, Axes | None, Any]:
    """The array, axes and `where` of a reduction. For one along a selection, they are those of all the elements."""
    selection = _selection_of(x)
    if selection is None or keepdims or where is not True or not selection.mask.is_in_scope():
        return x, axis, where
    mask, values = selection.mask, selection.values
    if axis is not None and not (type(axis) is int and axis in (0, -selection.ndim)):
        return x, axis, where
    return values, None if axis is None else tuple(range(mask.flags.ndim)), _as_condition(mask.flags, values)
