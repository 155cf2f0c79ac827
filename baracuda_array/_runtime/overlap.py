"""Which recipes read the memory that a write is about to change."""

from typing import Any

from .._core import native
from .._core.backend import Buffer
from .._core.layout import Layout
from .._core.native import Int
from .._core.spec import Kind
from .value import Value, next_visit

_MAP = Kind.MAP


class Footprint:
    """The bytes that a view of a stored value touches. `footprint` makes one."""

    __slots__ = ("address", "buffer", "is_read", "layout", "visit")

    #: Of the first element.
    address: Int
    buffer: Buffer
    layout: Layout
    #: The number of the traversal that is looking for them, and whether `find_hazard` has met a read of any.
    visit: Int
    is_read: bool

    def meets(self, view: Layout, address: Int) -> bool:
        """False if a view whose first element is at `address` is known to touch none of these bytes."""
        mine = self.layout
        if address + view.low >= self.address + mine.high or self.address + mine.low >= address + view.high:
            return False
        if mine.dense and view.dense:
            return True
        # Two columns, or two blocks side by side, take turns within each step of some stride.
        return not (_interleaves(mine, self.address, view, address) or _interleaves(view, address, mine, self.address))


def footprint(value: Value, layout: Layout, offset: Int) -> Footprint:
    """That of a view of a stored value, for one traversal."""
    assert value.buffer is not None
    found: Footprint = Footprint.__new__(Footprint)
    found.address = value.buffer.address + offset
    found.buffer, found.layout, found.visit, found.is_read = value.buffer, layout, next_visit(), False
    return found


def _is_off_beat(step: Int, period: Int) -> bool:
    """Whether `step` is no multiple of `period`. It seldom takes a division."""
    return step < period or (step != period and step % period != 0)


def _reach_within(view: Layout, period: Int, direction: Int) -> Int:
    """How many bytes a view goes up, or down, along the axes whose strides are not multiples of `period`."""
    reach: Int = 0
    axis: Int
    for axis in range(len(view.shape)):
        step: Int = native.integer_at(view.strides, axis)
        length: Int = native.integer_at(view.shape, axis)
        if step * direction > 0 and _is_off_beat(step * direction * view.itemsize, period):
            reach += step * direction * view.itemsize * (length - 1)
    return reach


def _take_turns(a: Layout, a_address: Int, b: Layout, b_address: Int, period: Int) -> bool:
    """Whether the addresses of two views, modulo `period`, lie in two separate ranges."""
    a_down: Int = _reach_within(a, period, -1) if a.low else 0
    b_down: Int = _reach_within(b, period, -1) if b.low else 0
    gap: Int = (b_address - b_down - a_address + a_down) % period
    a_span: Int = a_down + _reach_within(a, period, 1) + a.itemsize
    return a_span <= gap and gap + b_down + _reach_within(b, period, 1) + b.itemsize <= period


def _interleaves(a: Layout, a_address: Int, b: Layout, b_address: Int) -> bool:
    """Whether two views take turns within each step of some stride of the first."""
    axis: Int
    for axis in range(len(a.strides)):
        step: Int = native.integer_at(a.strides, axis)
        if abs(step) > 1 and _take_turns(a, a_address, b, b_address, abs(step) * a.itemsize):
            return True
    return False


def reads(recipe: Value, written: Footprint) -> bool:
    """Whether launching a recipe can read any of these bytes."""
    if recipe.visit == written.visit:
        return recipe.note > 0
    found: bool = False
    position: Int
    for position in range(len(recipe.operands)):
        item, offset = recipe.operands[position]
        if offset is not None and not found:
            source: Value = item
            if source.buffer is None:
                found = reads(source, written)
            elif source.buffer is written.buffer:
                view: Any = recipe.spec.inputs[position]
                start: Int = offset
                found = written.meets(view, source.buffer.address + start)
    recipe.visit, recipe.note = written.visit, found
    return found


def find_hazard(source: Value, offset: Int, view: Layout, written: Footprint, in_step: bool) -> Value | None:
    """None if each element of an operand reads no element of `written` but its own. Else the value to blame: the
    earliest recipe on the way that is smaller than the write, or failing that `source`."""
    if source.buffer is not None:
        # Only memory that another library can see is ever in two buffers.
        if source.buffer is not written.buffer and not source.exported:
            return None
        address: Int = source.buffer.address + offset
        own: bool = in_step and address == written.address and view.matches(written.layout)
        if not own and not written.meets(view, address):
            return None
        written.is_read = True
        return None if own else source
    spec = source.spec
    in_step = in_step and not offset and spec.kind is _MAP and view.matches(spec.layout)
    # A visit out of step finds all that one in step would.
    if source.visit == written.visit and (in_step or not source.note):
        return None
    source.visit, source.note = written.visit, in_step
    position: Int
    for position in range(len(source.operands)):
        item, start = source.operands[position]
        if start is not None:
            inner: Any = spec.inputs[position]
            found = find_hazard(item, start, inner, written, in_step)
            if found is not None:
                is_small: bool = found.buffer is None and found.spec.layout.size < written.layout.size
                return found if is_small else source
    return None
