"""The descriptor of a sliding dot product of two vectors."""

from typing import NamedTuple

from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, written


class CorrelateDescriptor(NamedTuple):
    """`out[s, i]` is the sum of `signal[first + i + j] * taps[j]` over the `j` of share `s` that stay on the signal.

    `out` is row-major.
    """

    #: Not a half-precision one.
    dtype: DType
    signal_length: int
    signal_stride: int
    tap_count: int
    tap_stride: int
    first: int
    #: Of a row of out.
    length: int
    #: The taps for each row of out.
    share: int

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        return in_order(signal=read(self.dtype), taps=read(self.dtype), out=written(self.dtype))

    @property
    def shares(self) -> int:
        """The rows of out."""
        return -(-self.tap_count // self.share)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result."""
        itemsize = self.dtype.itemsize
        return (self.signal_length + self.tap_count) * itemsize, self.shares * self.length * itemsize
