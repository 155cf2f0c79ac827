"""Which recipes read the memory that a write is about to change."""

from typing import Any

from .._core.layout import Layout
from .._core.native import Int
from .._core.spec import Kind
from .value import Value


class Footprint:
    """The bytes that a view of a stored value touches."""

    __slots__ = ("address", "buffer", "layout")

    #: Of the first element.
    address: Int
    layout: Layout

    def __init__(self, value: Value, layout: Layout, offset: int) -> None:
        assert value.buffer is not None
        self.address, self.buffer, self.layout = value.buffer.address + offset, value.buffer, layout

    def meets(self, view: Layout, address: Int) -> bool:
        """False if a view whose first element is at `address` is known to touch none of these bytes."""
        mine = self.layout
        if address + view.low >= self.address + mine.high or self.address + mine.low >= address + view.high:
            return False
        # Two columns, or two blocks side by side, take turns within each step of some stride.
        stride: Int
        for stride in mine.strides:
            if stride and _take_turns(mine, self.address, view, address, abs(stride) * mine.itemsize):
                return False
        for stride in view.strides:
            if stride and _take_turns(mine, self.address, view, address, abs(stride) * view.itemsize):
                return False
        return True


def _reach_within(view: Layout, period: Int, direction: Int) -> Int:
    """How many bytes a view goes up, or down, along the axes whose strides are not multiples of `period`."""
    reach: Int = 0
    axis: Int
    for axis in range(len(view.shape)):
        step: Int = view.strides[axis]
        length: Int = view.shape[axis]
        if step * direction > 0 and step * view.itemsize % period:
            reach += step * direction * view.itemsize * (length - 1)
    return reach


def _take_turns(a: Layout, a_address: Int, b: Layout, b_address: Int, period: Int) -> bool:
    """Whether the addresses of two views, modulo `period`, lie in two separate ranges."""
    a_down, b_down = _reach_within(a, period, -1), _reach_within(b, period, -1)
    gap: Int = (b_address - b_down - a_address + a_down) % period
    a_span: Int = a_down + _reach_within(a, period, 1) + a.itemsize
    return a_span <= gap and gap + b_down + _reach_within(b, period, 1) + b.itemsize <= period


def reads(recipe: Value, written: Footprint, known: dict[Value, bool]) -> bool:
    """Whether launching a recipe can read any of these bytes. `known` has the answers so far."""
    answer = known.get(recipe)
    if answer is not None:
        return answer
    found: bool = False
    position: Int
    for position in range(len(recipe.operands)):
        item, offset = recipe.operands[position]
        if offset is not None and not found:
            source: Value = item
            if source.buffer is None:
                found = reads(source, written, known)
            elif source.buffer is written.buffer:
                found = written.meets(recipe.spec.inputs[position], source.buffer.address + offset)  # type: ignore[arg-type]
    known[recipe] = found
    return found


def find_hazard(
    source: Value, offset: Int, view: Layout, written: Footprint, in_step: bool, seen: set[Any]
) -> Value | None:
    """None if each element of an operand reads no element of `written` but its own. Else the value to blame: the
    earliest recipe on the way that is smaller than the write, or failing that `source`."""
    if source.buffer is not None:
        address: Int = source.buffer.address + offset
        own: bool = in_step and address == written.address and view.matches(written.layout)
        return None if own or not written.meets(view, address) else source
    spec = source.spec
    in_step = in_step and not offset and view.matches(spec.layout) and spec.kind is Kind.MAP
    visit = source if in_step else (source,)
    if visit in seen:
        return None
    seen.add(visit)
    position: Int
    for position in range(len(source.operands)):
        item, start = source.operands[position]
        if start is not None:
            found = find_hazard(item, start, spec.inputs[position], written, in_step, seen)  # type: ignore[arg-type]
            if found is not None:
                is_small: bool = found.buffer is None and found.spec.layout.size < written.layout.size
                return found if is_small else source
    return None
