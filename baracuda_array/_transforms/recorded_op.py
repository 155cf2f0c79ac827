"""What the rule of a map, a join or a reduction is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._array.array import Array
from .._array.tape import snapshot
from .._core.layout import Layout
from .._core.spec import Spec
from .._runtime.value import Value

OperandVjp: TypeAlias = Callable[[Array], Array]


class RecordedOp(NamedTuple):
    """An op as it is recorded."""

    spec: Spec
    operands: Sequence[Any]
    result: Value

    def operand(self, number: int) -> Array:
        """Save an operand that is an array."""
        layout = self.spec.inputs[number]
        assert layout is not None
        return snapshot(self.operands[number][0], layout, self.operands[number][1])

    def output(self) -> Array:
        """Save the result."""
        return snapshot(self.result, self.spec.layout)

    def view(self, number: int) -> Layout:
        """The layout of an operand that is an array."""
        layout = self.spec.inputs[number]
        assert layout is not None
        return layout
