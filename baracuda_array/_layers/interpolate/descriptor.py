"""The descriptor of a resizing: a banded matrix applied along each spatial axis."""

import enum
import math
from typing import NamedTuple

from ..._core.dtypes import DType
from ..._core.layout import Shape, Strides
from ..._planning.operands import Operands, in_order, read, written

#: The parameter of Keys's cubic filter. With antialiasing it is Pillow's.
CUBIC_PARAMETER, ANTIALIASED_CUBIC_PARAMETER = -0.75, -0.5


class Filter(enum.IntEnum):
    """How the weights fall off. Up to CUBIC the value is how far they reach, in pixels."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2
    AREA = 3


class Axis(NamedTuple):
    """Output `o` lies at the position `(o + lead) * scale - lag` of the input.

    NEAREST takes the element at the floor of that. LINEAR and CUBIC weigh the elements nearer than `support`. Those off
    the axis are replaced by its ends, or with `antialias` are left out, and the weights normalised. AREA averages from
    `floor(o * inputs / outputs)` up to `ceil((o + 1) * inputs / outputs)`. A weight of zero hides even NaN.
    """

    inputs: int
    outputs: int
    filter: Filter
    scale: float
    lead: float = 0.0
    lag: float = 0.0
    antialias: bool = False
    #: Whether positions are rounded to float32.
    single: bool = False

    @property
    def support(self) -> float:
        """The distance at which the weights of LINEAR or CUBIC end."""
        return self.filter * (max(self.scale, 1.0) if self.antialias else 1.0)

    def taps(self, transposed: bool = False) -> int:
        """A bound on the run of inputs that one output takes, or if `transposed` of outputs that take one input."""
        many, few = (self.outputs, self.inputs) if transposed else (self.inputs, self.outputs)
        if self.filter is Filter.AREA:
            return min(-(-many // few) + bool(many % few and few % many), many)
        width = 2 * self.support or 1
        return self.spread(width, transposed) if transposed else math.ceil(width)

    def spread(self, distance: float, transposed: bool) -> int:
        """A bound on how far the run moves over `distance` outputs, or if `transposed` inputs."""
        length = self.outputs if transposed else self.inputs
        if transposed and not self.scale:
            return length
        rounding = 0 if math.frexp(self.scale)[0] == 0.5 else length * 2.0 ** (-21 if self.single else -50)
        return min(math.ceil((distance / self.scale if transposed else distance * self.scale) + rounding), length)


class InterpolateDescriptor(NamedTuple):
    """From a source to a dense result, both (batch, channels, *space)."""

    dtype: DType
    shape: Shape
    strides: Strides
    #: Of the source's address, modulo 16.
    alignment: int
    #: Whether the result is.
    channels_last: bool
    axes: tuple[Axis, ...]
    #: Whether the matrices go from outputs to inputs, which gives the gradient.
    transposed: bool

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(source=read(self.dtype), result=written(self.dtype))

    @property
    def lengths(self) -> Shape:
        """Of the result's spatial axes."""
        return tuple([axis.inputs if self.transposed else axis.outputs for axis in self.axes])

    def traffic(self) -> tuple[int, int]:
        """The bytes of the source and of the result."""
        each = self.shape[0] * self.shape[1] * self.dtype.itemsize
        return each * math.prod(self.shape[2:]), each * math.prod(self.lengths)
