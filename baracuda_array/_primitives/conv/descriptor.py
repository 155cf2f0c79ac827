"""The descriptor of a convolution and of its two gradients."""

import math
from typing import Literal, NamedTuple, TypeAlias

from ..._core.dtypes import DType
from ..._core.layout import memory_order
from ..._planning.operands import Operands, Tensor, in_order, read, written

Role: TypeAlias = Literal["forward", "input_gradient", "weight_gradient"]
#: The names of the two operands of each role, and then of its result.
ORDERS: dict[Role, tuple[str, ...]] = {
    "forward": ("x", "w", "y"),
    "input_gradient": ("w", "y", "x"),
    "weight_gradient": ("x", "y", "w"),
}
#: Numbered as in kernels/gemm/activation.cuh.
ACTIVATIONS = (None, "relu", "gelu", "silu")


class ConvDescriptor(NamedTuple):
    """`y[n, k, o]` is the sum of `x[n, c, o * stride + r * dilation - padding] * w[k, c - first, r]` over the taps `r`
    and over the channels `c` of the group of `k`, which start at `first`. Outside its bounds x holds zeros.

    `role` says which of the three arrays is the result: y, or the cotangent of x or of w given that of y. A transposed
    convolution is an input gradient. The result is dense and aligned, and no array is empty.
    """

    role: Role
    dtype: DType
    #: (samples, channels, *positions).
    x: Tensor
    #: (channels of y, channels of x in a group, *taps).
    w: Tensor
    #: (samples, channels, *positions). Their number implies the padding at the far end.
    y: Tensor
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    #: Before the first position; never negative.
    padding: tuple[int, ...]
    groups: int
    #: Whether a contiguous and aligned vector of `dtype` is added along the result's channels. Not for a weight.
    bias: bool = False
    #: One of ACTIVATIONS, applied after the bias. Not for a weight.
    activation: str | None = None

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        (a, b, result), dtype = self.order, self.dtype
        return in_order(**{a: read(dtype), b: read(dtype)}, bias=read(dtype, self.bias), **{result: written(dtype)})

    @property
    def order(self) -> tuple[str, ...]:
        """The names of the two operands, and then of the result."""
        return ORDERS[self.role]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The two operands, and then the result."""
        return tuple(getattr(self, name) for name in self.order)

    @property
    def views(self) -> list[Tensor]:
        """What lies at each address that a plan gets."""
        *operands, result = self.tensors
        return [*operands, *[Tensor((1, result.shape[1]), (0, 1))] * self.bias, result]

    @property
    def products(self) -> int:
        """How many multiplications it takes."""
        return math.prod(self.y.shape) * math.prod(self.w.shape[1:])

    @property
    def products_at_stake(self) -> int:
        """All of them, since no rule tells which algorithm is the fastest."""
        return self.products

    @property
    def largest_index(self) -> int:
        """A bound on the elements of each array, and on the coordinates of the taps, in the padding too."""
        axes = zip(self.y.shape[2:], self.stride, self.w.shape[2:], self.dilation, self.padding, strict=True)
        spans = (n * stride + taps * dilation + padding for n, stride, taps, dilation, padding in axes)
        return max(*spans, *(math.prod(tensor.shape) for tensor in self.tensors))

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the result."""
        a, b, result = (math.prod(tensor.shape) * self.dtype.itemsize for tensor in self.tensors)
        return a + b, result

    def bucket(self) -> object:
        """What problems have in common that share the autotuner's choice."""
        sizes = [n.bit_length() for n in (self.x.shape[0], *self.x.shape[2:])]
        layouts = [(memory_order(tensor.strides), tensor.alignment) for tensor in self.tensors]
        settings = self.stride, self.dilation, self.padding, self.groups, self.bias, self.activation
        return self.role, self.dtype.name, sizes, layouts, self.w.shape, *settings
