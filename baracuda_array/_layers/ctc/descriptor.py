"""The descriptor of the CTC loss."""

from typing import NamedTuple

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._planning.operands import FLAG, Operands, in_order, read, scalar, written


class CtcDescriptor(NamedTuple):
    """The sum over the alignments of labels with frames, which is the CTC loss.

    All arrays but the log-probabilities `x` are dense, and `labels` is (samples, labels). Input lengths are in range; a
    sample whose target is longer than `labels` has no alignment.
    """

    dtype: DType
    #: (frames, samples, classes).
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    gradient_strides: tuple[int, ...]
    labels: int
    #: Whether there are alphas, of shape (samples, frames, states).
    saves: bool = False
    backward: bool = False

    @property
    def operands(self) -> Operands:
        """What a plan gets."""
        wide, length = dtypes.compute_dtype(self.dtype), read(dtypes.int32)
        shared = in_order(
            x=read(self.dtype), labels=read(dtypes.int64), input_lengths=length, target_lengths=length,
            blank=scalar(dtypes.int32), alphas=written(wide, self.saves),
        )  # fmt: skip
        if self.backward:
            return shared | in_order(losses=read(wide), cotangent=read(wide), gradient=written(self.dtype))
        return shared | in_order(fault=FLAG, losses=written(wide))

    @property
    def states(self) -> int:
        """The labels, with a blank on either side of each."""
        return 2 * self.labels + 1

    def traffic(self) -> tuple[int, int]:
        """The bytes of the log-probabilities that are used, and of the result."""
        (frames, samples, classes), itemsize = self.shape, self.dtype.itemsize
        used = frames * samples * min(classes, self.labels + 1)
        return used * itemsize, samples * (frames * classes if self.backward else 1) * itemsize
