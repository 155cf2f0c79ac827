"""The descriptor of the norms."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import Operands, in_order, read, scalar, written
from ..rows.descriptor import Rows


class NormDescriptor(NamedTuple):
    """Scaling each row to a mean square of one. Going `backward`, `g` is the cotangent."""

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
    #: Whether the forward pass has a result, and not only statistics.
    applies: bool = True
    #: Whether `g` is the cotangent of the result's ReLU.
    rectified: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        dtype, wide, parameter = self.rows.dtype, self.statistics[1], self.parameters
        if self.backward:
            return in_order(
                x=read(dtype), g=read(dtype), weight=read(parameter, self.weight),
                bias=read(parameter, self.rectified and self.bias), statistics=read(wide),
                weight_gradient=written(parameter, self.extras and self.weight),
                bias_gradient=written(parameter, self.extras and self.bias), result=written(dtype),
            )  # fmt: skip
        return in_order(
            x=read(dtype), weight=read(parameter, self.weight), bias=read(parameter, self.bias),
            statistics=written(wide, self.extras), running_mean=written(self.running),
            running_variance=written(self.running), momentum=scalar(wide, self.running is not None), eps=scalar(wide),
            result=written(dtype, self.applies),
        )  # fmt: skip

    @property
    def name(self) -> str:
        """Of the pass, for a plan's."""
        if self.per_channel:
            op = "batch_norm" if self.rows.by_channel else "group_norm"
        else:
            op = "layer_norm" if self.centred else "rms_norm"
        return op + "_statistics" * (not self.applies) + "_relu" * self.rectified + "_backward" * self.backward

    @property
    def types(self) -> dict[str, DType]:
        """Those that the kernels name, other than T."""
        return {"Parameter": self.parameters} | ({} if self.running is None else {"Running": self.running})

    @property
    def statistics(self) -> tuple[tuple[int, int], DType]:
        """The shape and dtype of the rows' inverse deviations, any means, and if `per_channel` variances."""
        return (1 + self.centred + self.per_channel, self.rows.count), dtypes.compute_dtype(self.rows.dtype)

    def traffic(self) -> tuple[int, int]:
        """The bytes of the large operands and of the result."""
        return self.rows.nbytes * (1 + self.backward), self.rows.nbytes * self.applies
