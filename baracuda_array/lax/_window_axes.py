"""The axes along which a window slides, from the arguments that convolutions and `reduce_window` share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.arguments import as_integers, as_per_axis
from .._core.layout import Shape

Padding: TypeAlias = str | Sequence[Sequence[int]]


class Axis(NamedTuple):
    """One spatial axis."""

    length: int
    taps: int
    stride: int
    spacing: int
    dilation: int
    low: int = 0
    high: int = 0

    @property
    def reach(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation

    @property
    def padded_length(self) -> int:
        """The length once it is spaced out and padded."""
        return self.low + max(0, (self.length - 1) * self.spacing + 1) + self.high

    @property
    def positions(self) -> int:
        """How many windows fit."""
        return max(0, (self.padded_length - self.reach - 1) // self.stride + 1)


def as_steps(values: Any, count: int, name: str, caller: str, *, optional: bool = False) -> Shape:
    """A positive integer for each of `count` axes. If they are `optional`, None stands for ones."""
    return (1,) * count if optional and values is None else as_per_axis(values, count, name, caller, broadcast=False)


def as_pairs(padding: Any, count: int, caller: str) -> list[Shape]:
    """(low, high) for each of `count` axes."""
    rows = padding if hasattr(padding, "__len__") and not isinstance(padding, str) else [()]
    pairs = [as_integers(row, "padding", caller) for row in rows]
    if len(pairs) != count or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"{caller}: padding must be 'SAME', 'VALID' or (low, high) for each of {count} axes, got {padding!r}"
        )
    return pairs


def resolve_padding(axes: Sequence[Axis], padding: Any, caller: str) -> list[Axis]:
    """`axes` with a padding that is named or in numbers."""
    word = padding.upper() if isinstance(padding, str) else None
    if word not in ("SAME", "SAME_LOWER", "VALID"):
        pairs = as_pairs(padding, len(axes), caller)
    elif any(axis.spacing > 1 for axis in axes):
        raise ValueError(
            f"{caller}: with lhs_dilation the padding must be numbers, got {padding!r}; see conv_transpose"
        )
    else:
        totals = [0 if word == "VALID" else max(0, axis.reach - (axis.length - 1) % axis.stride) for axis in axes]
        lows = [total // 2 if word == "SAME" else total - total // 2 for total in totals]
        pairs = [(low, total - low) for low, total in zip(lows, totals, strict=True)]
    result = [axis._replace(low=low, high=high) for axis, (low, high) in zip(axes, pairs, strict=True)]
    if any(axis.padded_length < 0 for axis in result):
        raise ValueError(f"{caller}: padding {padding} cuts more than there is of lengths {[a.length for a in axes]}")
    return result
