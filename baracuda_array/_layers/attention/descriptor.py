"""The descriptor of attention and of its gradients."""

import math
from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.layout import Shape, dense_strides
from ..._planning.operands import KernelOperand, Operands, Tensor


def _dense_as(model: Tensor, shape: Shape) -> Tensor:
    """The width runs fastest, and the other axes are in the order of `model`'s, after any that it broadcasts."""
    order = sorted(range(3), key=lambda axis: -(abs(model.strides[axis]) or math.inf))
    return Tensor(shape, dense_strides(shape, (*order, 3)))


class AttentionDescriptor(NamedTuple):
    """`out = softmax(scale * q @ k.mT + bias) @ v` for each sample and head, or with `backward` the cotangents of q, k
    and v. Query head `h` uses key and value head `h // group`. No array is empty, and an axis of length one has stride
    zero. q, k, v and the mask may have any strides and alignment; all other arrays are dense and aligned.

    The *statistic* is the natural logarithm of the sum of the exponentials of a query's scaled and masked scores,
    before any dropout: row-major (batch, heads, queries), in float32, or float64 for float64. A query that sees no key
    has -inf there, zeros in `out`, and no part in any gradient.

    `key` and `position` place the random numbers of `dropout`.
    """

    dtype: DType
    #: (batch, heads, queries, width).
    q: Tensor
    #: (batch, key heads, keys, width).
    k: Tensor
    #: (batch, key heads, keys, value width).
    v: Tensor
    scale: float
    #: Whether query `i` sees only the keys up to `i`, both counted from the first. There may be a mask as well.
    causal: bool = False
    #: Four axes, each of length one or as in (batch, heads, queries, keys).
    mask: Tensor | None = None
    #: bool, where True lets a query see a key; or `dtype` or its widening, for a mask that is added to the scores.
    mask_dtype: DType | None = None
    #: Whether ALiBi's slopes are given, as row-major (batch, heads) in the statistic's dtype. The score of query `i`
    #: and key `j` loses `slope * abs(i + shift - j)`.
    slopes: bool = False
    #: The probability of dropping a weight; kernels/attention/scores.cuh says which are kept.
    dropout: float = 0.0
    #: Whether the forward pass writes the statistic. Always set with `backward`.
    statistic: bool = False
    backward: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        made = ("dk", "dv", "dq") if self.backward else ("statistic", "out")
        return {
            name: KernelOperand("write" if name in made else "read", item[1])
            if item
            else KernelOperand("scalar", dtypes.uint64)
            for name, item in self.tensors.items()
        }

    @property
    def group(self) -> int:
        """The number of query heads that share a key head."""
        return self.q.shape[1] // self.k.shape[1]

    @property
    def shift(self) -> int:
        """The position of the first query among the keys, for ALiBi."""
        return 0 if self.causal else self.k.shape[2] - self.q.shape[2]

    @property
    def out(self) -> Tensor:
        """(batch, heads, queries, value width), in q's order of axes. Its cotangent is laid out alike."""
        return _dense_as(self.q, (*self.q.shape[:3], self.v.shape[3]))

    @property
    def gradients(self) -> tuple[Tensor, ...]:
        """dq, dk and dv, each in its primal's order of axes."""
        return tuple(_dense_as(x, x.shape) for x in (self.q, self.k, self.v))

    @property
    def tensors(self) -> dict[str, tuple[Tensor, DType] | None]:
        """What lies at the address of each operand, or None for a scalar."""
        wide, rows = dtypes.compute_dtype(self.dtype), self.q.shape[:3]
        found: dict[str, tuple[Tensor, DType] | None] = {name: (getattr(self, name), self.dtype) for name in "qkv"}
        out, statistic = (self.out, self.dtype), (Tensor(rows, dense_strides(rows)), wide)
        if self.mask is not None and self.mask_dtype is not None:
            found["mask"] = self.mask, self.mask_dtype
        if self.slopes:
            found["slopes"] = Tensor(rows[:2], dense_strides(rows[:2])), wide
        if self.dropout:
            found |= {"key": None, "position": None}
        if not self.backward:
            return found | ({"statistic": statistic} if self.statistic else {}) | {"out": out}
        dq, dk, dv = ((tensor, self.dtype) for tensor in self.gradients)
        return found | {"out": out, "cotangent": out, "statistic": statistic, "dk": dk, "dv": dv, "dq": dq}

    def traffic(self) -> tuple[int, int]:
        """The bytes of the operands and of the results."""
        sizes = [math.prod(item[0].shape) * item[1].itemsize for item in self.tensors.values() if item]
        results = 3 if self.backward else 1 + self.statistic
        return sum(sizes[:-results]), sum(sizes[-results:])
