"""The descriptor of the norms."""

from __future__ import annotations

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..rows.descriptor import Rows


class NormDescriptor(NamedTuple):
    """Scaling each row to a mean square of one. The operands are those that exist of

    forward:  x, weight, bias, statistics, the running mean and variance, their momentum, eps, the result
    backward: x, the cotangent, weight, statistics, the gradients of the weight, of the bias and of x
    """

    rows: Rows
    #: Whether the mean is taken off first.
    centred: bool
    #: Whether weight and bias have an element for each channel, and not for each position in a plane.
    per_channel: bool
    #: Of the weight and the bias, which are contiguous and aligned: the dtype of x or of the arithmetic.
    parameters: DType
    weight: bool
    bias: bool
    backward: bool = False
    #: Whether the pass has its lesser results: forward the statistics, backward the gradients of weight and bias.
    extras: bool = False
    #: Of a running mean and variance, with an element for each row, if the forward pass is to update them in place.
    running: DType | None = None

    @property
    def family(self) -> str:
        """Names the algorithms that apply."""
        return "norm"

    @property
    def statistics(self) -> tuple[tuple[int, int], DType]:
        """The shape and dtype of the rows' inverse deviations, any means, and if `per_channel` variances."""
        return (1 + self.centred + self.per_channel, self.rows.count), dtypes.compute_dtype(self.rows.dtype)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the large operands and of the result."""
        return self.rows.nbytes * (1 + self.backward), self.rows.nbytes
